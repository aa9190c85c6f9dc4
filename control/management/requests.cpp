#include "control/management/requests.hpp"

#include <algorithm>

#include "control/access/access_counters.hpp"
#include "control/advertising/reports.hpp"
#include "control/dhcp/reports.hpp"
#include "control/failover/requests.hpp"
#include "control/gateway.hpp"
#include "control/management/capture_requests.hpp"
#include "control/management/cursor.hpp"
#include "control/management/probe_requests.hpp"
#include "control/management/queries.hpp"
#include "control/management/request_fields.hpp"
#include "control/management/rping_requests.hpp"
#include "control/multicast/topics.hpp"
#include "control/proxy/proxy_status.hpp"
#include "control/reload/reloader.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus {
namespace {

struct Topic {
    std::string_view name;
    void (*list)(const Gateway&, const RowSink&, Cursor&);
};

template <auto list>
void whole(const Gateway& gateway, const RowSink& emit, Cursor& /*cursor*/) {
    list(gateway, emit);
}

// clang-format off
constexpr std::array topics{
    Topic{"ports", whole<list_ports>},
    Topic{"interfaces", list_interfaces},
    Topic{"gids", whole<list_gids>},
    Topic{"routes", list_routes},
    Topic{"neighbors", list_neighbors},
    Topic{"neighbor-proxy", list_neighbor_proxy},
    Topic{"multicast", list_groups},
    Topic{"multicast-routes", list_multicast_routes},
    Topic{"multicast-queriers", list_multicast_queriers},
    Topic{"connections", list_connections},
    Topic{"access", list_access},
    Topic{"dhcp-relay", list_dhcp_relays},
    Topic{"router-advertisements", list_router_advertisements},
    Topic{"failover", whole<list_failover>},
    Topic{"drops", whole<list_drops>},
    Topic{"pools", whole<list_pools>},
    Topic{"workers", whole<list_workers>},
};
// clang-format on

Slices show(const Gateway& gateway, const Topic& topic) {
    return [&gateway, &topic, cursor = Cursor{}, opening = fmt::format(R"({{"{}":[)", topic.name),
            separator = ""](std::string& text) mutable {
        text += std::exchange(opening, {});
        const auto append = [&](const Row& row) { text.append(std::exchange(separator, ",")).append(to_text(row)); };
        topic.list(gateway, append, cursor);
        const bool has_more = cursor.take_has_more();
        text += has_more ? "" : "]}";
        return has_more;
    };
}

// What lies deeper than any request goes is left out, as copying it would take quadratic time.
Row parse_request(std::string_view text) {
    constexpr int deepest = 8;
    return Row::parse(text, [](int depth, Row::parse_event_t, const Row&) { return depth <= deepest; }, false);
}

std::optional<Query> query_in(const Row& request) {
    Query query{text_in(request, "query"), text_in(request, "port"), IpAddress::parse(text_in(request, "target"))};
    if ((query.kind != "path" && query.kind != "group" && query.kind != "port") ||
        request.contains("target") != query.target.has_value()) {
        return std::nullopt;
    }
    if (request.contains("pkey")) {
        const auto pkey = number_in<std::uint16_t>(request, "pkey");
        if (!pkey) {
            return std::nullopt;
        }
        query.pkey = Pkey{*pkey};
    }
    return query;
}

Row describe(const ReloadReport& report) {
    constexpr std::array outcomes{"applied", "planned", "invalid", "refused"};
    Row changes = Row::array();
    for (const auto& [action, kind, subject] : report.changes) {
        changes.push_back({{"action", action}, {"kind", kind}, {"subject", subject}});
    }
    return {{"outcome", outcomes.at(static_cast<std::size_t>(report.outcome))},
            {"changes", changes},
            {"change_count", report.change_count},
            {"errors", report.errors},
            {"warnings", report.warnings}};
}

Result<Row> change_subscription(Network& network, const Row& request) {
    const std::string action = text_in(request, "multicast");
    const auto group = IpAddress::parse(text_in(request, "group"));
    if ((action != "join" && action != "leave") || !group || !group->is_multicast()) {
        return fail("{}", unknown_request);
    }
    const std::string name = text_in(request, "interface");
    const auto found = network.interfaces().named(name);
    if (!found) {
        return failure_of(found);
    }
    const Interface* const interface = *found;
    if (!group->is_ipv4() && !interface->has_address_in(Family::ipv6)) {
        return fail("IPv6 is off on interface {}", name);
    }
    std::set<IpAddress> groups = interface->subscriptions;
    if (action == "leave" && groups.erase(*group) == 0) {
        return fail("interface {} has no subscription to {}", name, *group);
    }
    if (action == "join" && groups.insert(*group).second && groups.size() > config::max_subscriptions) {
        return fail("an interface has at most {} subscriptions", config::max_subscriptions);
    }
    network.set_subscriptions(interface->id, std::move(groups));
    return subscriptions_of(*interface);
}

}  // namespace

std::vector<std::string> show_topics() {
    std::vector<std::string> names;
    std::ranges::transform(topics, std::back_inserter(names),
                           [](const Topic& topic) { return std::string{topic.name}; });
    return names;
}

void answer_request(Gateway& gateway, std::string_view request, const Reply& reply) {
    const Row parsed = parse_request(request);
    const auto* topic = std::ranges::find(topics, text_in(parsed, "show"), &Topic::name);
    if (topic != topics.end()) {
        reply.in_slices(show(gateway, *topic));
    } else if (const auto query = query_in(parsed)) {
        run_query(gateway, *query, [reply, kind = query->kind](const Result<Row>& row) { reply(to_text(kind, row)); });
    } else if (const std::string action = text_in(parsed, "reload"); action == "apply" || action == "plan") {
        gateway.reloader().request(action == "plan",
                                   [reply](const ReloadReport& report) { reply(to_text("reload", describe(report))); });
    } else if (parsed.contains("capture")) {
        answer_capture(gateway.captures(), gateway.dataplane().worker_count(), parsed, reply);
    } else if (parsed.contains("drain")) {
        answer_drain(gateway, parsed, reply);
    } else if (parsed.contains("ping")) {
        answer_ping(gateway, parsed, [reply](const Result<Row>& row) { reply(to_text("ping", row)); });
    } else if (parsed.contains("explain")) {
        reply(to_text("explain", answer_explain(gateway, parsed)));
    } else if (parsed.contains("rping")) {
        reply(to_text("rping", answer_rping(gateway.rping(), parsed)));
    } else {
        reply(to_text("subscriptions", change_subscription(gateway.network(), parsed)));
    }
}

}  // namespace isthmus
