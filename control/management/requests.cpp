#include "control/management/requests.hpp"

#include <algorithm>

#include "control/management/topics.hpp"

namespace isthmus {
namespace {

struct Topic {
    std::string_view name;
    void (*list)(const Gateway&, const RowSink&);
};

constexpr std::array topics{
    Topic{"ports", list_ports},
    Topic{"interfaces", list_interfaces},
    Topic{"gids", list_gids},
    Topic{"routes", list_routes},
    Topic{"neighbors", list_neighbors},
    Topic{"multicast", list_groups},
    Topic{"connections", [](const Gateway&, const RowSink&) {}},  // datagram mode makes none
    Topic{"drops", list_drops},
    Topic{"workers", list_workers},
};

std::string to_text(const Row& row) {
    return row.dump(-1, ' ', false, Row::error_handler_t::replace);
}

}  // namespace

std::vector<std::string> show_topics() {
    std::vector<std::string> names;
    std::ranges::transform(topics, std::back_inserter(names),
                           [](const Topic& topic) { return std::string{topic.name}; });
    return names;
}

std::string answer_request(const Gateway& gateway, std::string_view request) {
    const Row parsed = Row::parse(request, nullptr, false);
    const bool is_show = parsed.is_object() && parsed.contains("show") && parsed["show"].is_string();
    const auto* topic =
        is_show ? std::ranges::find(topics, parsed["show"].get<std::string>(), &Topic::name) : topics.end();
    if (topic == topics.end()) {
        return to_text({{"error", "this gateway does not know the request; it may be older than this command"}});
    }
    // Row by row, because a tree of a million routes would take ten times the memory of its text.
    std::string answer = "{\"" + std::string{topic->name} + "\":[";
    topic->list(gateway, [&](const Row& row) { answer.append(answer.back() == '[' ? "" : ",").append(to_text(row)); });
    return answer + "]}";
}

}  // namespace isthmus
