// A scripted host in connected mode, on the site's InfiniBand fabric. It acknowledges only when it is told to.
#pragma once

#include "lib/rc/header.hpp"
#include "tests/limits/site.hpp"

namespace isthmus::simulation {

class ScriptedPeer {
public:
    /// The gateway takes each of its packets into one buffer.
    static constexpr std::size_t path_mtu = 2048;

    /// For a site that has the peers from 1 to `count` as neighbours.
    static std::string configuration(unsigned count);
    /// So many, from 1, each with a connection that the gateway sends on.
    static std::vector<ScriptedPeer> connected(Site& site, unsigned count);

    ScriptedPeer(Site& site, unsigned number) : site_(site), number_(number) {}

    IpAddress address() const { return ip("198.19.1.0", number_); }
    /// Asks for a new connection. Returns the reason if it is rejected.
    std::optional<cm::Reason> connect();
    /// Whether the gateway has sent a DREQ.
    bool is_disconnected() const;

    /// An IPv4 packet, as one message.
    void send(Bytes packet);
    /// The first packet of a message.
    void begin_message();
    void end_message();
    /// About the gateway's packet with this number, from 0.
    void answer(rc::Syndrome syndrome, std::uint32_t packet);
    /// What the gateway has sent on the connection since the site's frames were last cleared.
    std::vector<rc::Header> received() const;

private:
    void send_cm(const cm::Message& message);
    void send_packet(const rc::Header& header, Bytes payload);

    Site& site_;
    unsigned number_;
    cm::Id id_ = 0;  // also its QPN
    Qpn remote_qpn_;
    Psn next_psn_;
};

}  // namespace isthmus::simulation
