#include "control/management/queries.hpp"

#include "control/gateway.hpp"
#include "control/infiniband/fabric_administrator.hpp"
#include "control/ipoib/ipoib_link.hpp"
#include "lib/base/text.hpp"
#include "lib/ipoib/mgid.hpp"

namespace isthmus {
namespace {

/// Whom to ask, and in whose name.
struct Source {
    SubnetAdministrator& administrator;
    const IpoibLink* link;  // null if the port has no interface in the partition
    GidIndex entry;
    Pkey pkey;
};

Result<Source> find_source(const Gateway& gateway, std::size_t port, std::optional<Pkey> pkey) {
    for (const config::Interface& configured : gateway.config().interfaces) {
        if (configured.port == port && (!pkey || pkey->partition() == configured.ipoib.value().pkey.partition())) {
            const auto& link =
                static_cast<const IpoibLink&>(*gateway.network().interfaces().find(configured.name)->link);
            return Source{link.administrator(), &link, link.stations().at(0).entry, link.pkey()};
        }
    }
    if (auto* const administrator = gateway.network().administrator(port)) {
        return Source{*administrator, nullptr, gateway.ports()[port].gids.front(), pkey.value_or(default_pkey)};
    }
    return fail("on RoCE the answer comes from an interface's settings, and the port has none in this partition");
}

Row describe(const PortInfo& port, const SaSession& session) {
    Row pkeys = Row::array();
    for (const Pkey pkey : port.pkeys) {
        if (pkey.is_valid()) {
            pkeys.push_back(pkey.value);
        }
    }
    return {{"state", to_string(port.state)},
            {"gid", to_string(port.gid)},
            {"lid", port.lid.value},
            {"manager_lid", port.manager.value},
            {"ib_mtu", port.mtu},
            {"rate_gbps", port.rate.gigabits()},
            {"pkeys", pkeys},
            {"sa_silent", session.transactions().is_silent()},
            {"sa_requests", session.counters().requests},
            {"sa_tx_datagrams", session.counters().sent},
            {"sa_unanswered", session.counters().unanswered},
            {"sa_in_flight", session.transactions().in_flight()},
            {"sa_queued", session.transactions().queued()}};
}

void query_path(const Source& source, const Gid& destination, const RowAnswer& answer) {
    const auto station = source.link != nullptr ? source.link->locate(IpoibAddress{{}, destination}) : std::nullopt;
    source.administrator.query_path(
        {station ? station->entry : source.entry, destination, source.pkey},
        [answer, pkey = source.pkey](const Result<PathRecord>& result) {
            answer(result.map([&](const PathRecord& path) { return describe_path(path.destination, pkey, path.mtu); }));
        });
}

void query_group(const Source& source, const Gid& mgid, const RowAnswer& answer) {
    source.administrator.query_group({source.entry, mgid, source.pkey},
                                     [answer, mgid, pkey = source.pkey](const Result<GroupRecord>& result) {
                                         answer(result.map([&](const GroupRecord& group) {
                                             Row row{{"mgid", to_string(mgid)}, {"qkey", group.qkey.value}};
                                             row.update(describe_path(group.destination, pkey, group.mtu));
                                             return row;
                                         }));
                                     });
}

}  // namespace

Row describe_path(const AddressVector& to, Pkey pkey, std::uint16_t mtu) {
    const bool native = to.lid != Lid{};
    return {{"gid", to_string(to.gid)},
            {"pkey", pkey.as_full_member().value},
            {"lid", native ? Row(to.lid.value) : Row()},
            {"mac", native ? Row() : Row(to_string(to.mac))},
            {"ib_mtu", mtu},
            {"rate_gbps", native ? Row(to.rate.gigabits()) : Row()},
            {"service_level", to.service_level},
            {"traffic_class", to.traffic_class},
            {"hop_limit", to.hop_limit},
            {"answered_by", native ? "subnet-administrator" : "local"}};
}

void run_query(const Gateway& gateway, const Query& query, const RowAnswer& answer) {
    const std::vector<config::Port>& ports = gateway.config().ports;
    const std::size_t port = std::ranges::find(ports, query.port, &config::Port::name) - ports.begin();
    if (port == ports.size()) {
        answer(fail("there is no port {}; `isthmus show ports` lists them", quote(query.port)));
        return;
    }
    const FabricPort* const fabric = gateway.ports()[port].fabric.get();
    if (fabric == nullptr) {
        answer(fail("port {} is of type ethernet, which has no paths, groups or subnet manager", quote(query.port)));
        return;
    }
    if (query.kind == "port") {
        answer(fabric->query_port().map(
            [&](const PortInfo& info) { return describe(info, gateway.network().administrator(port)->session()); }));
        return;
    }
    const bool names_mgid = query.target && is_ipoib_mgid(query.target->gid());
    const auto source = find_source(gateway, port, names_mgid ? pkey_in(query.target->gid()) : query.pkey);
    if (!source) {
        answer(failure_of(source));
    } else if (query.kind == "path") {
        query_path(*source, query.target ? query.target->gid() : fabric->gids().find(source->entry)->key.gid, answer);
    } else if (!query.target) {
        query_group(*source, broadcast_mgid(source->pkey), answer);
    } else {
        query_group(*source, names_mgid ? query.target->gid() : mgid_for(*query.target, source->pkey), answer);
    }
}

}  // namespace isthmus
