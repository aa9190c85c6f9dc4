#include "control/management/probe_requests.hpp"

#include "control/gateway.hpp"
#include "control/ipoib/ipoib_link.hpp"
#include "control/management/request_fields.hpp"
#include "control/management/topic_parts.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

Row text_or_null(std::string_view text) {
    return text.empty() ? Row() : Row(text);
}

Row address_or_null(const std::optional<IpAddress>& address) {
    return address ? Row(to_string(*address)) : Row();
}

/// Absent if it is there and wrong.
template <class T>
std::optional<T> number_or(const Row& request, const std::string& key, T usual, T least = 0,
                           T most = std::numeric_limits<T>::max()) {
    return request.contains(key) ? number_in<T>(request, key, least, most) : usual;
}

Result<Question> packet_in(const Row& request, const std::string& command) {
    const auto to = IpAddress::parse(text_in(request, command));
    const auto source = IpAddress::parse(text_in(request, "source"));
    if (!to || (request.contains("source") && (!source || source->family() != to->family()))) {
        return fail("the request needs an IP address, and a source of the same version or none");
    }
    const std::uint16_t smallest = ping::smallest_size(to->family());
    const auto size = number_or<std::uint16_t>(request, "size", ping::usual_size(to->family()), smallest);
    if (!size) {
        return fail("the size is from {} to {}", smallest, UINT16_MAX);
    }
    return Question{.destination = *to,
                    .vrf = text_in(request, "vrf"),
                    .egress = text_in(request, "interface"),
                    .source = source,
                    .size = *size,
                    .dont_fragment = request.contains("dont_fragment") && request["dont_fragment"] == true};
}

Result<Question> add_transit(Question question, const Row& request) {
    const std::map<std::string, IpProtocol> protocols{
        {"icmp", question.destination.is_ipv4() ? IpProtocol::icmp : IpProtocol::icmpv6},
        {"tcp", IpProtocol::tcp},
        {"udp", IpProtocol::udp},
        {"sctp", IpProtocol::sctp},
        {"ospf", IpProtocol::ospf}};
    const auto protocol = protocols.find(text_in(request, "protocol"));
    const auto hop_limit = number_or<std::uint8_t>(request, "ttl", question.hop_limit);
    const auto source_port = number_or<std::uint16_t>(request, "source_port", 0);
    const auto destination_port = number_or<std::uint16_t>(request, "destination_port", 0);
    question.ingress = text_in(request, "from");
    if (!hop_limit || !source_port || !destination_port ||
        (request.contains("protocol") && protocol == protocols.end()) ||
        (!question.ingress.empty() && !question.egress.empty())) {
        return fail("the request has a wrong ttl, protocol or port, or both from and interface");
    }
    question.hop_limit = *hop_limit;
    question.protocol = protocol == protocols.end() ? std::nullopt : std::optional{protocol->second};
    question.source_port = *source_port;
    question.destination_port = *destination_port;
    return question;
}

Row describe(const Pinger::Outcome& outcome) {
    constexpr std::array results{"reply", "corrupt", "icmp_error", "timeout", "not_sent"};
    return {{"result", results.at(static_cast<std::size_t>(outcome.kind))},
            {"reason", text_or_null(outcome.reason)},
            {"description", text_or_null(outcome.description)},
            {"mtu", mtu_or_null(outcome.mtu)},
            {"from", address_or_null(outcome.from)},
            {"interface", text_or_null(outcome.interface)},
            {"source", address_or_null(outcome.source)},
            {"ttl", outcome.from ? Row(outcome.hop_limit) : Row()},
            {"round_trip_ns", outcome.from ? Row(outcome.time.count()) : Row()}};
}

Row describe(const Fate& fate) {
    constexpr std::array verdicts{"forward", "resolve", "local", "drop", "by_flow", "search"};
    return {{"verdict", verdicts.at(static_cast<std::size_t>(fate.verdict))},
            {"reason", fate.reason ? Row(name_of(*fate.reason)) : Row()}};
}

/// Its row of `show gids`.
Row describe_entry(const Gateway& gateway, const Interface& interface, GidIndex entry) {
    const Row name = gid_name(gateway, interface, entry);
    Row found;
    list_gids(gateway, [&](const Row& row) {
        if (!name.is_null() && row["name"] == name && row["port"] == gateway.config().ports[interface.port].name) {
            found = row;
        }
    });
    return found;
}

Row describe_fabric(const Gateway& gateway, const Interface& interface, const IpoibLink& link, const Station& station) {
    const auto& address = std::get<IpoibAddress>(station.address);
    // A connection that does not exist yet is made for the first packet.
    const bool connects =
        accepts_connections(address) && link.connections().is_listening() &&
        link.connections().way_to({station.entry, address.gid, address.qpn()}) != Peering::Way::datagram;
    const PathRecord* const path = link.path_of(station);
    return {{"path", path != nullptr ? describe_path(path->destination, link.pkey(), path->mtu) : Row()},
            {"mode", connects ? "connected" : "datagram"},
            {"gid_entry", describe_entry(gateway, interface, station.entry)}};
}

Row describe(const Gateway& gateway, const Way::Hop& hop, std::uint16_t size, const Row& is_chosen) {
    const Interface& interface = *hop.interface;
    Row row{{"interface", interface.name}, {"via", address_or_null(hop.via)}, {"chosen", is_chosen}};
    row.update(describe(hop.fate));
    row.update(Row{{"problem", interface.link->is_up() ? Row() : Row(interface.link->problem())},
                   {"mtu", mtu_or_null(hop.mtu)},
                   {"fragmented", !hop.fate.reason && size > hop.mtu},
                   {"neighbor", nullptr},
                   {"path", nullptr},
                   {"mode", nullptr},
                   {"gid_entry", nullptr}});
    const auto& neighbors = gateway.network().neighbors().cache().entries();
    if (const auto known = neighbors.find({interface.id, hop.neighbor}); known != neighbors.end()) {
        const std::optional<Station>& station = known->second.station;
        row["neighbor"] = {{"address", to_string(hop.neighbor)},
                           {"link_address", station ? Row(to_string(station->address)) : Row()},
                           {"state", to_string(known->second.state)}};
        if (const auto* link = dynamic_cast<const IpoibLink*>(interface.link.get()); link != nullptr && station) {
            row.update(describe_fabric(gateway, interface, *link, *station));
        }
    }
    return row;
}

Row describe(const Gateway& gateway, const Question& question, const Way& way) {
    Row row{{"address", to_string(question.destination)},
            {"vrf", gateway.network().vrfs().at(way.vrf)},
            {"from", text_or_null(question.ingress)},
            {"source", address_or_null(way.source)},
            {"size", question.size}};
    row.update(describe(way.fate));
    row["description"] = way.fate.reason ? Row(describe(*way.fate.reason)) : Row();
    row["access_rule"] = text_or_null(way.access_rule);
    row["route"] = way.route != nullptr ? describe_route(gateway, way.prefix, *way.route) : Row();
    row["next_hops"] = Row::array();
    for (std::size_t index = 0; index < way.hops.size(); ++index) {
        row["next_hops"].push_back(
            describe(gateway, way.hops[index], question.size, way.chosen ? Row(index == way.chosen) : Row()));
    }
    return row;
}

}  // namespace

void answer_ping(Gateway& gateway, const Row& request, const RowAnswer& answer) {
    const auto timeout = number_or<std::uint32_t>(request, "timeout_ms", 1000, 1, ping::longest_timeout.count());
    const auto send = [&](const Question& question) -> Result<> {
        if (!timeout || !question.destination.is_unicast()) {
            return fail("the request needs a unicast address, and a timeout_ms from 1 to {}",
                        ping::longest_timeout.count());
        }
        return gateway.pinger().send(question, std::chrono::milliseconds{*timeout},
                                     [answer](const Pinger::Outcome& outcome) { answer(describe(outcome)); });
    };
    if (const Result<> sent = packet_in(request, "ping").and_then(send); !sent) {
        answer(failure_of(sent));
    }
}

Result<Row> answer_explain(const Gateway& gateway, const Row& request) {
    const auto question =
        packet_in(request, "explain").and_then([&](const Question& packet) { return add_transit(packet, request); });
    if (!question) {
        return failure_of(question);
    }
    return find_way(gateway.dataplane().tables(), gateway.network(), *question).map([&](const Way& way) {
        return describe(gateway, *question, way);
    });
}

}  // namespace isthmus
