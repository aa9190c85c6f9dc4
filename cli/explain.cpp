#include <fmt/format.h>

#include "cli/packet_request.hpp"
#include "lib/base/format.hpp"

namespace isthmus::cli {
namespace {

Json without(Json row, std::initializer_list<const char*> fields) {
    for (const char* const field : fields) {
        if (row.is_object()) {
            row.erase(field);
        }
    }
    return row;
}

void print_way(const Json& way) {
    Json head = without(way, {"next_hops"});
    head["route"] = without(way.at("route"), {"vrf", "active", "next_hops"});
    if (way.at("verdict") == "resolve") {
        head["description"] = "It is held while its next hop is resolved, and dropped as unresolved if that fails.";
    } else if (way.at("verdict") == "search") {
        head["description"] =
            "It is held while its destination is sought on these links, and then goes where that answers.";
    } else if (way.at("verdict") == "by_flow") {
        head["description"] = "It depends on the flow: give --source, --protocol and the ports.";
    }
    print_fields(head, "");
    const Json& hops = way.at("next_hops");
    for (std::size_t index = 0; index < hops.size(); ++index) {
        Json hop = hops.size() == 1 ? without(hops[index], {"chosen", "verdict", "reason"}) : hops[index];
        hop["path"] = without(hop.at("path"), {"answered_by"});
        hop["gid_entry"] = without(hop.at("gid_entry"), {"port", "interfaces"});
        fmt::print("next hop{}\n", hops.size() == 1 ? "" : fmt::format(" {} of {}", index + 1, hops.size()));
        print_fields(hop, "    ");
    }
}

Result<Json> make_request(const ExplainOptions& options) {
    auto request = make_packet_request("explain", options.packet);
    if (!request) {
        return failure_of(request);
    }
    Json& fields = request->fields;
    const std::string interface = fields.value("interface", "");
    if (!options.from.empty() && !interface.empty() && interface != options.from) {
        return fail("the address and --from name different interfaces");
    }
    if (request->address.is_link_local() && options.from.empty() && interface.empty()) {
        return fail("{} is link-local, so it needs --from or --interface", request->address);
    }
    if (!options.from.empty()) {
        fields.erase("interface");
        fields.update(Json{{"from", options.from}, {"ttl", options.ttl}});
    }
    if (!options.protocol.empty()) {
        fields.update(Json{{"protocol", options.protocol},
                           {"source_port", options.source_port},
                           {"destination_port", options.destination_port}});
    }
    return Result<Json>{tl::in_place, std::move(fields)};
}

}  // namespace

Exit explain(const ExplainOptions& options, const std::string& instance, bool json) {
    const auto request = make_request(options);
    return request ? ask_and_print(instance, *request, "explain", json, print_way)
                   : complain(request.error().message, Exit::bad_input);
}

}  // namespace isthmus::cli
