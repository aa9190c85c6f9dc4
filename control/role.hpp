// What the gateway does beside routing, once the configuration asks for it: failover, relaying DHCP, and the like.
#pragma once

#include "control/config/config.hpp"
#include "control/ip/ingress.hpp"

namespace isthmus {

struct NeighborMessage;
struct ReloadReport;

/// What has become of a packet that was offered to a role.
struct Reception {
    static Reception taken(std::optional<Drop> drop = std::nullopt) { return {true, drop}; }

    bool is_taken = false;
    std::optional<Drop> drop;  // why it was of no use
};

/// A role always exists, and does nothing until it is configured. Starting is a change from an empty configuration.
class Role {
public:
    Role() = default;
    Role(const Role&) = delete;
    Role& operator=(const Role&) = delete;
    virtual ~Role() = default;

    /// A reload's slow work, on the thread that reads the file. It touches only what the steps below alone change.
    virtual void read_ahead(const config::Config& /*next*/) {}
    /// Makes whatever may be refused, and changes nothing. Either apply() or abandon() follows in the same turn.
    virtual Result<> prepare(const config::Config& /*next*/) { return {}; }
    virtual void abandon() {}
    virtual void list_changes(const config::Config& running, const config::Config& next,
                              ReloadReport& report) const = 0;
    /// Once the interfaces are those of `config`, which has no routes and is gone afterwards. Any of them may have
    /// changed, or have been replaced by one with the same name and another id.
    virtual void apply(const config::Config& config) = 0;

    /// Its link, or its part in failover, may have changed. Not called while a configuration is being applied.
    virtual void on_interface_change(const Interface& /*interface*/) {}
    /// A whole packet for the control thread, before the gateway's own stack sees it.
    virtual Reception receive(const Ingress& /*ingress*/, const IpPacket& /*packet*/) { return {}; }
    /// Sound ARP or ND, before the neighbour cache learns from it.
    virtual Reception hear(const Ingress& /*ingress*/, const NeighborMessage& /*message*/) { return {}; }

    /// The gateway is stopping, and leaves the fabrics once what is sent here has gone out.
    virtual void close() {}
    /// After close(). The gateway forwards until all roles say so, which must not take much more than a second.
    virtual bool is_closed() const { return true; }
};

}  // namespace isthmus
