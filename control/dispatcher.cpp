#include "control/dispatcher.hpp"

#include "control/proxy/neighbor_proxy.hpp"
#include "dataplane/capture/taps.hpp"
#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/fabric/ib_lab_port.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/neighbor/router_messages.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// A busy worker does not ring the bell. The slow rate only has to notice that one has become busy.
constexpr Duration busy_interval = 1ms;
constexpr Duration idle_interval = 20ms;

}  // namespace

Dispatcher::Dispatcher(EventLoop& loop, Dataplane& dataplane, Network& network, std::function<void()> on_port_news)
    : loop_(loop),
      dataplane_(dataplane),
      network_(network),
      on_port_news_(std::move(on_port_news)),
      interfaces_(network.interfaces()),
      neighbors_(network.neighbors()),
      responder_(dataplane.channel(), neighbors_, network.announcer(), network.roles()),
      pinger_({loop, dataplane.tables(), dataplane.channel()}, network),
      host_(dataplane.channel(), dataplane.tables(), interfaces_, neighbors_, responder_, pinger_,
            network.host_stack()),
      reassembly_(dataplane.channel().drops()),
      timer_(loop, [this] { poll(); }),
      bell_(Trigger::when_readable(loop, dataplane.channel().bell().descriptor(), [this] {
          dataplane_.channel().bell().reset();
          poll();
      })) {
    timer_.fire_in({});
}

void Dispatcher::poll() {
    const Overloaded dispatch{
        [&](const event::Arrived& arrived) { on_arrived(arrived.packet); },
        [&](const event::Undeliverable& undeliverable) { on_undeliverable(undeliverable); },
        [&](const event::Miss& miss) { on_miss(miss); },
        [&](const event::MadArrived& mad) {
            const OwnedMbuf mbuf{mad.mbuf};
            const Buffer bytes = copy_from_mbuf(mbuf.get());
            if (const auto reason = bytes.size() < sizeof(ReceivedMad)
                                        ? Drop::mad_malformed
                                        : network_.on_mad(*mad.port, load<ReceivedMad>(bytes.data()))) {
                capture::drop_in_control(dataplane_, mbuf.get(), *reason);
            }
        },
        [&](const event::LabStatusArrived& status) {
            if (!status.port->on_status(copy_from_mbuf(OwnedMbuf{status.mbuf}.get()))) {
                dataplane_.channel().drops().add(Drop::lab_status_malformed);
            }
            on_port_news_();
        },
        [&](const event::PortNews& /*news*/) { on_port_news_(); },
        [&](const event::ConnectionChanged& changed) { network_.on_connection_news(*changed.port, changed.news); },
        [&](const event::WorkDone& done) {
            const Buffer bytes = copy_from_mbuf(OwnedMbuf{done.mbuf}.get());
            network_.on_work_done(*done.port, done.qpn, load<WorkResult>(bytes.data()),
                                  Bytes{bytes}.subspan(sizeof(WorkResult)));
        },
    };
    const std::size_t handled = dataplane_.channel().receive([&](const Event& event) {
        std::visit(dispatch, event);
        loop_.run_posted();  // a reply to the next packet must see what this one has changed, such as a path
    });
    reassembly_.expire(EventLoop::now());
    Reclaimer& reclaimer = dataplane_.tables().reclaimer;
    reclaimer.collect();
    const bool busy = workers_were_busy() || !reclaimer.is_empty();
    timer_.fire_in(handled != 0 ? 0ms : busy ? busy_interval : idle_interval);
}

bool Dispatcher::workers_were_busy() {
    std::uint64_t packets = 0;
    for (std::size_t worker = 0; worker < dataplane_.worker_count(); ++worker) {
        packets += dataplane_.counters(worker).packets.get();
    }
    return std::exchange(packets_seen_, packets) != packets;
}

void Dispatcher::on_arrived(Packet packet) {
    const bool in_fragments = Reassembly::is_fragment(packet);
    const OwnedMbuf mbuf{in_fragments ? reassembly_.add(packet, EventLoop::now()) : packet.mbuf};
    if (const auto reason = mbuf ? receive(packet, copy_from_mbuf(mbuf.get()), in_fragments) : std::nullopt) {
        capture::drop_in_control(dataplane_, mbuf.get(), *reason);
    }
}

std::optional<Drop> Dispatcher::receive(const Packet& packet, Bytes bytes, bool in_fragments) {
    if (!interfaces_.contains(packet.interface)) {
        return Drop::interface_down;
    }
    if (packet.type == EtherType::arp) {
        return responder_.on_arp(ingress_of(packet), bytes);
    }
    const auto ip = parse_ip(bytes);
    if (ip && in_fragments && (is_discovery(*ip) || is_router_solicitation(*ip))) {
        return Drop::nd_malformed;  // RFC 6980
    }
    if (!ip) {
        return Drop::ip_bad_header;
    }
    const Ingress ingress = ingress_of(packet);
    const Reception reception = ip->is_fragment ? Reception{} : network_.roles().receive(ingress, *ip);
    return reception.is_taken ? reception.drop : host_.receive(ingress, *ip);
}

void Dispatcher::on_undeliverable(const event::Undeliverable& event) {
    const OwnedMbuf mbuf{event.packet.mbuf};
    const Buffer bytes = copy_from_mbuf(mbuf.get());
    if (const auto offender = parse_ip(bytes); offender && interfaces_.contains(event.packet.interface)) {
        host_.report(ingress_of(event.packet), *offender, event.error, event.mtu);
    }
}

void Dispatcher::on_miss(const event::Miss& miss) {
    const Destination& destination = miss.destination;
    if (destination.is_sought()) {
        network_.roles().get<NeighborProxy>().on_miss(destination, miss.is_from_scan);
    } else if (destination.is_group()) {
        interfaces_[destination.interface()].link->on_group_miss(destination);
    } else if (dataplane_.tables().endpoints.find(destination) != nullptr ||
               !interfaces_.contains(destination.interface())) {
        dataplane_.channel().settle(destination);
    } else {
        neighbors_.resolve({destination.interface(), destination.address()});
    }
}

}  // namespace isthmus
