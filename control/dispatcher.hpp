// Takes the workers' events off their rings and gives each to the part that it concerns.
#pragma once

#include "control/ip/host.hpp"
#include "control/network.hpp"
#include "control/probe/pinger.hpp"
#include "dataplane/dataplane.hpp"
#include "dataplane/ip/reassembly.hpp"

namespace isthmus {

class Dispatcher {
public:
    /// `on_port_news` is called when a port may have an event to report.
    Dispatcher(EventLoop& loop, Dataplane& dataplane, Network& network, std::function<void()> on_port_news);

    Pinger& pinger() { return pinger_; }

private:
    void poll();
    bool workers_were_busy();
    void on_arrived(Packet packet);
    std::optional<Drop> receive(const Packet& packet, Bytes bytes, bool in_fragments);
    void on_undeliverable(const event::Undeliverable& event);
    void on_miss(const event::Miss& miss);
    Ingress ingress_of(const Packet& packet) const {
        return {interfaces_[packet.interface], packet.entry, packet.origin, packet.source_lid};
    }

    EventLoop& loop_;
    Dataplane& dataplane_;
    Network& network_;
    std::function<void()> on_port_news_;
    const Interfaces& interfaces_;
    Neighbors& neighbors_;
    Responder responder_;
    Pinger pinger_;
    Host host_;
    Reassembly reassembly_;
    std::uint64_t packets_seen_ = 0;
    Trigger timer_;
    std::unique_ptr<Trigger> bell_;
};

}  // namespace isthmus
