// `query` and `multicast`.
#include "cli/answers.hpp"
#include "lib/base/text.hpp"
#include "lib/net/address.hpp"

namespace isthmus::cli {

Exit query(const QueryOptions& options, const std::string& instance, bool json) {
    Json request{{"query", options.kind}, {"port", options.port}};
    if (!options.target.empty()) {
        const auto target = IpAddress::parse(options.target);
        if (options.kind == "port") {
            return complain("`query port` takes no address", Exit::bad_input);
        }
        if (options.kind == "path" && (!target || !target->gid().is_unicast())) {
            return complain(quote(options.target) + " is not a port's GID, such as fe80::2:c903:c:7811",
                            Exit::bad_input);
        }
        if (options.kind == "group" && (!target || !(target->is_multicast() || target->is_limited_broadcast()))) {
            return complain(quote(options.target) + " is neither an MGID nor an IP group", Exit::bad_input);
        }
        request["target"] = to_string(*target);
    }
    if (options.pkey != 0) {
        request["pkey"] = options.pkey;
    }
    return ask_and_print(instance, request, options.kind, json, [](const Json& row) { print_fields(row, ""); });
}

Exit multicast(const MulticastOptions& options, const std::string& instance) {
    const auto group = IpAddress::parse(options.group);
    if (!group || !group->is_multicast()) {
        return complain(quote(options.group) + " is not an IP multicast group, such as 239.1.2.3 or ff05::3",
                        Exit::bad_input);
    }
    const Json request{{"multicast", options.action}, {"group", to_string(*group)}, {"interface", options.interface}};
    return ask_and_print(instance, request, "subscriptions", false, [](const Json& /*groups*/) {});
}

}  // namespace isthmus::cli
