#include "control/multicast/topics.hpp"

#include "control/gateway.hpp"
#include "control/ip/group_source.hpp"
#include "control/management/cursor.hpp"

namespace isthmus {
namespace {

using Part = MulticastForwarder::Part;

bool is_forwarder(const Part& downstream, Family family) {
    return !downstream.proxy_stands_by() && downstream.downstream->forwards(family);
}

Row describe(const std::map<InterfaceId, Part>& parts, const Part& part, const GroupRoutes::Route& route) {
    Row to = Row::array();
    bool is_active = false;
    for (const InterfaceId id : route.to) {
        to.push_back(parts.at(id).interface.name);
        is_active |= !part.stands_by() && !parts.at(id).stands_by();
    }
    return {{"group", to_string(route.group)},
            {"sources", route.source ? Row::array({to_string(*route.source)}) : Row()},
            {"type", "static"},
            {"from", part.interface.name},
            {"to", to},
            {"active", is_active},
            {"reporter", nullptr},
            {"expires_in_seconds", nullptr}};
}

Row describe(const Part& part, const IpAddress& address, const Listeners::Group& group) {
    Row sources;
    for (const IpAddress& source : group.interest().sources) {
        sources.push_back(to_string(source));
    }
    const Duration left = std::max(group.last_expiry() - EventLoop::now(), Duration{});
    return {{"group", to_string(address)},
            {"sources", sources},
            {"type", "proxy"},
            {"from", part.upstream->interface.name},
            {"to", Row::array({part.interface.name})},
            {"active", is_forwarder(part, address.family())},
            {"reporter", to_string(group.reporter)},
            {"expires_in_seconds", std::chrono::ceil<std::chrono::seconds>(left).count()}};
}

Row describe(const Part& part, Family family) {
    const Downstream& downstream = *part.downstream;
    const Querier& querier = downstream.querier(family);
    const char* state = part.proxy_stands_by() ? "standby" : "down";
    Row address;
    if (querier.state() == Querier::State::querier) {
        state = "querier";
        address = to_string(group_message_source(part.interface, family));
    } else if (querier.state() == Querier::State::non_querier) {
        state = "non-querier";
        address = to_string(querier.other());
    }
    return {{"interface", part.interface.name},
            {"protocol", family == Family::ipv4 ? "igmp" : "mld"},
            {"upstream", part.upstream->interface.name},
            {"state", state},
            {"querier", address},
            {"forwarding", part.interface.link->is_up() && is_forwarder(part, family)}};
}

}  // namespace

const std::map<InterfaceId, Part>& multicast_parts(const Gateway& gateway) {
    return gateway.network().roles().get<MulticastForwarder>().parts();
}

// A slice is an interface's routes, or some of its listened groups.
void list_multicast_routes(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    using Place = std::pair<InterfaceId, IpAddress>;  // the last listened group; at first one below them all
    const auto& parts = multicast_parts(gateway);
    const auto* const last = cursor.last<Place>();
    const auto next = last != nullptr ? parts.upper_bound(last->first) : parts.begin();

    if (const auto current = last != nullptr ? parts.find(last->first) : parts.end();
        current != parts.end() && current->second.downstream) {
        const auto& groups = current->second.downstream->listeners().groups();
        std::size_t count = 0;
        for (auto each = groups.upper_bound(last->second); each != groups.end(); ++each) {
            emit(describe(current->second, each->first, each->second));
            if (++count == Cursor::rows_in_a_slice) {
                cursor.resume_after(Place{current->first, each->first});
                return;
            }
        }
    }
    if (next != parts.end()) {
        for (const GroupRoutes::Route& route : next->second.routes) {
            emit(describe(parts, next->second, route));
        }
        cursor.resume_after(Place{next->first, {}});
    }
}

void list_multicast_queriers(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const auto& [id, part] : cursor.next_of(multicast_parts(gateway))) {
        for (const Family family : ip_versions) {
            if (part.downstream && part.interface.has_address_in(family)) {
                emit(describe(part, family));
            }
        }
    }
}

}  // namespace isthmus
