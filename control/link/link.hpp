// What IP needs from the layer below it, the same for Ethernet and IPoIB.
#pragma once

#include <functional>

#include "control/services.hpp"
#include "dataplane/tables/group_outlet.hpp"
#include "lib/multicast/group_messages.hpp"
#include "lib/neighbor/neighbor.hpp"
#include "lib/sa/records.hpp"

namespace isthmus {

struct GroupStatus {
    GidIndex entry;
    std::string group;    // an IP group, or on IPoIB an MGID
    std::string address;  // what it is sent to
    JoinState state = JoinState::none;
    Lid lid;  // InfiniBand
};

class Link {
public:
    Link(const Services& services, InterfaceId interface) : services_(services), interface_(interface) {}
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() = default;

    /// Called when is_up(), mtu() or stations() may have changed.
    std::function<void()> on_change;

    virtual LinkType type() const = 0;
    virtual bool is_up() const = 0;
    /// Why it is down, for the operator. Empty if it is up.
    virtual std::string problem() const { return is_up() ? "" : "the port's link is down"; }
    /// Zero while nothing can be sent.
    virtual std::uint16_t mtu() const = 0;
    /// What fits a neighbour whose endpoint is not known.
    virtual std::uint16_t safe_mtu() const { return mtu(); }
    /// Our own addresses: one on Ethernet, and on IPoIB one for each GID entry.
    virtual std::vector<Station> stations() const = 0;
    /// Whether a packet can get to the station through its entry.
    virtual bool reaches(const Station& station) const = 0;
    /// A configured address as met through the first entry that reaches it.
    std::optional<Station> locate(const LinkAddress& address) const {
        for (const Station& own : stations()) {
            if (const Station station{address, own.entry}; reaches(station)) {
                return station;
            }
        }
        return std::nullopt;
    }

    virtual void send_to(const Station& station, EtherType type, Bytes packet) = 0;
    /// `group` may be the limited broadcast.
    virtual void send_to_group(GidIndex entry, const IpAddress& group, EtherType type, Bytes packet) = 0;
    /// Through each entry, for a packet that does not name our link address.
    void send_to_whole_group(const IpAddress& group, EtherType type, Bytes packet) {
        for (const Station& own : stations()) {
            send_to_group(own.entry, group, type, packet);
        }
    }

    /// Makes the neighbour's endpoint, now or when its path is known.
    virtual void install(const IpAddress& neighbor, const Station& station) = 0;
    virtual void withdraw(const IpAddress& neighbor) = 0;
    /// A packet of the station's came from this LID. Only InfiniBand has any.
    virtual void on_heard(const Station& /*station*/, Lid /*source*/) {}
    /// The one that packets for the station go to, or zero.
    virtual Lid lid_of(const Station& /*station*/) const { return {}; }
    /// Whether anything has gone to the neighbour since this was last asked.
    virtual bool was_used(const IpAddress& neighbor) {
        return services_.tables.endpoints.take_use(Destination::neighbor(interface_, neighbor));
    }

    /// Subscriptions are counted.
    virtual void subscribe(const IpAddress& group) = 0;
    virtual void unsubscribe(const IpAddress& group) = 0;
    virtual std::vector<GroupStatus> groups() const = 0;
    /// For forwarding to groups. They stay good as long as the link.
    virtual std::vector<GroupOutlet> group_outlets() const { return {}; }
    /// An IGMP or MLD query. Only Ethernet needs an answer: a fabric knows its members.
    virtual void on_group_query(Family /*family*/, const GroupQuery& /*query*/) {}
    /// A worker holds packets for a group. Only IPoIB has to join one in order to send.
    virtual void on_group_miss(const Destination& group) { services_.channel.settle(group); }

    virtual void on_port_event(PortEvent event) = 0;
    /// For a link that goes while the gateway stays: gives up its groups and its place on the port. Only withdraw()
    /// may follow.
    virtual void close() = 0;

protected:
    const Services& services() const { return services_; }
    InterfaceId interface() const { return interface_; }

private:
    Services services_;
    InterfaceId interface_;
};

}  // namespace isthmus
