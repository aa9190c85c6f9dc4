#include "control/proxy/solicited_groups.hpp"

#include <algorithm>

#include "lib/multicast/query_timing.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// The defaults of RFC 3810 section 9, but for a quicker start.
constexpr unsigned robustness = QueryTiming::robustness;
constexpr Duration query_interval = QueryTiming{}.interval;
constexpr Duration response_interval = QueryTiming{}.response_time;
constexpr Duration lease_time = robustness * query_interval + response_interval;
constexpr Duration startup_interval = 2s;
constexpr Duration startup_response_interval = 1s;

constexpr IpAddress mld_routers{{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x16}};
// The lowest address wins the election of a querier, so this one leaves a link's own querier in office.
constexpr IpAddress last_link_local{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

void add_groups_of(const Prefix& range, std::set<IpAddress>& groups) {
    const std::uint16_t first = load<Be16>(&range.address.bytes[14]).value();
    for (unsigned offset = 0; offset < 1U << (128 - range.length); ++offset) {
        IpAddress address = range.address;
        store(&address.bytes[14], Be16{static_cast<std::uint16_t>(first + offset)});
        groups.insert(solicited_node_group(address));
    }
}

}  // namespace

SolicitedGroups::SolicitedGroups(const Services& services, const Interfaces& interfaces, const SharedSubnets& subnets)
    : interfaces_(interfaces), subnets_(subnets), timer_(services.loop, [this] { on_timer(); }) {}

void SolicitedGroups::configure(const std::map<InterfaceId, Settings>& settings) {
    for (auto side = sides_.begin(); side != sides_.end();) {
        if (const InterfaceId id = (side++)->first; !settings.contains(id)) {
            set_standing(id, {});
            shrink(id, 0);
            queries_.cancel(id);
            sides_.erase(id);
        }
    }
    std::map<InterfaceId, std::set<InterfaceId>> listeners;
    for (const SharedSubnet& subnet : subnets_.all()) {
        for (const InterfaceId listener : subnet.sides) {
            if (!subnet.prefix.address.is_ipv4() && interfaces_[listener].link->type() == LinkType::ipoib) {
                std::ranges::for_each(subnets_.beyond(subnet, listener),
                                      [&](InterfaceId side) { listeners[side].insert(listener); });
            }
        }
    }
    for (const auto& [id, next] : settings) {
        Side& side = sides_[id];
        side.settings = next;
        shrink(id, next.proxy.max_groups);
        if (std::exchange(side.listeners, listeners[id]) != listeners[id]) {
            start_queries(id);
        }
    }
    for (const auto& [id, side] : sides_) {
        set_standing(id, standing_groups(id));
    }
}

// Its virtual addresses may have changed, or its link have come up.
void SolicitedGroups::on_interface_change(InterfaceId side) {
    for (const InterfaceId listener : sides_.at(side).listeners) {
        set_standing(listener, standing_groups(listener));
    }
    start_queries(side);
}

void SolicitedGroups::on_member(InterfaceId side, const IpAddress& group) {
    for (const InterfaceId id : sides_.at(side).listeners) {
        Side& listener = sides_.at(id);
        if (!listener.learned.contains(group) && listener.learned.size() >= listener.settings.proxy.max_groups) {
            listener.refusals += listener.standing.contains(group) ? 0 : 1;
            continue;
        }
        leases_.set({id, group}, EventLoop::now() + lease_time);
        if (listener.learned.insert(group).second) {
            interfaces_[id].link->subscribe(group);
        }
    }
    set_timer();
}

// Groups only run out, and leaves are ignored. So however hosts come and go, the subnet administrator gets at most
// `max-groups` joins in a lease's time.
void SolicitedGroups::on_report(InterfaceId side, const IpPacket& packet) {
    for (const GroupReport& report : parse_group_reports(packet).value_or(std::vector<GroupReport>{})) {
        if ((report.kind == GroupReport::Kind::current || report.kind == GroupReport::Kind::join) &&
            report.group == solicited_node_group(report.group)) {
            on_member(side, report.group);
        }
    }
}

std::set<IpAddress> SolicitedGroups::standing_groups(InterfaceId id) const {
    std::set<IpAddress> groups;
    for (const Prefix& range : sides_.at(id).settings.proxy.listen_for) {
        add_groups_of(range, groups);
    }
    if (!sides_.at(id).listeners.empty()) {
        groups.insert(mld_routers);
    }
    for (const SharedSubnet& subnet : subnets_.all()) {
        if (subnet.prefix.address.is_ipv4() || !subnet.has(id)) {
            continue;
        }
        for (const InterfaceId other : subnet.sides) {
            if (!sides_.at(other).listeners.contains(id)) {
                continue;
            }
            std::vector<IpAddress> known = subnets_.own_addresses(subnet, other);
            std::ranges::copy_if(sides_.at(other).settings.neighbors, std::back_inserter(known),
                                 [&](const IpAddress& neighbor) { return subnet.prefix.contains(neighbor); });
            std::ranges::transform(known, std::inserter(groups, groups.end()), solicited_node_group);
        }
    }
    return groups;
}

void SolicitedGroups::set_standing(InterfaceId id, const std::set<IpAddress>& groups) {
    std::set<IpAddress> former = std::exchange(sides_.at(id).standing, groups);
    for (const IpAddress& group : groups) {
        if (former.erase(group) == 0) {
            interfaces_[id].link->subscribe(group);
        }
    }
    for (const IpAddress& group : former) {
        interfaces_[id].link->unsubscribe(group);
    }
}

void SolicitedGroups::shrink(InterfaceId id, std::size_t size) {
    for (std::set<IpAddress>& learned = sides_.at(id).learned; learned.size() > size;) {
        const IpAddress group = learned.extract(learned.begin()).value();
        leases_.cancel({id, group});
        interfaces_[id].link->unsubscribe(group);
    }
}

void SolicitedGroups::start_queries(InterfaceId id) {
    sides_.at(id).startup_queries = robustness;
    queries_.set(id, EventLoop::now());
    set_timer();
}

// A link that is down starts again when it comes up.
void SolicitedGroups::query(InterfaceId id, Instant now) {
    Side& side = sides_.at(id);
    Link& link = *interfaces_[id].link;
    if (side.listeners.empty() || !link.is_up()) {
        return;
    }
    const Buffer packet =
        build_group_query({.longest_delay = side.startup_queries != 0 ? startup_response_interval : response_interval,
                           .robustness = robustness,
                           .interval = query_interval},
                          last_link_local);
    link.send_to_whole_group(all_nodes, EtherType::ipv6, packet);
    side.startup_queries -= side.startup_queries != 0 ? 1 : 0;
    queries_.set(id, now + (side.startup_queries != 0 ? startup_interval : query_interval));
}

// One of each in a turn of the loop, as many may be due together.
void SolicitedGroups::on_timer() {
    const Instant now = EventLoop::now();
    if (const auto lease = leases_.take_due(now)) {
        sides_.at(lease->interface).learned.erase(lease->address);
        interfaces_[lease->interface].link->unsubscribe(lease->address);
    }
    if (const auto id = queries_.take_due(now)) {
        query(*id, now);
    }
    set_timer();
}

void SolicitedGroups::set_timer() {
    const auto lease = leases_.earliest();
    const auto next_query = queries_.earliest();
    timer_.fire_at(lease && next_query ? std::min(lease, next_query) : std::max(lease, next_query));
}

}  // namespace isthmus
