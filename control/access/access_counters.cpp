#include "control/access/access_counters.hpp"

#include "control/access/access_lists.hpp"
#include "control/gateway.hpp"
#include "control/management/cursor.hpp"
#include "dataplane/access/guard.hpp"

namespace isthmus {
namespace {

const AccessLists::Guards& guards_of(const Gateway& gateway) {
    return gateway.network().roles().get<AccessLists>().guards();
}

std::string action_of(const Guard& guard, Guard::Ground ground) {
    return to_string(guard.allows(ground) ? AccessAction::allow : AccessAction::deny);
}

std::string match_of(const Guard& guard, Guard::Ground ground) {
    if (ground == guard.by_reverse_path()) {
        return guard.list().reverse_path == ReversePath::strict ? "no route back by this interface" : "no route back";
    }
    if (ground == guard.as_unreadable()) {
        return "transport header cut short";
    }
    return ground == Guard::by_default ? "any" : describe_match(guard.list().rules[ground - 1]);
}

template <Counter Traffic::* unit>
void matches(const Gateway& gateway, Samples& samples) {
    for (const auto& [interface, guard] : guards_of(gateway)) {
        for (const Guard::Ground ground : guard->grounds()) {
            samples.add(guard->total(ground, unit), {{"interface", interface},
                                                     {"rule", std::string{guard->name_of(ground)}},
                                                     {"action", action_of(*guard, ground)}});
        }
    }
}

constexpr auto access_metrics = std::to_array<MetricFamily>({
    {"isthmus_access_packets_total", metric::counter, "Packets that a rule of an access list decided.",
     matches<&Traffic::packets>},
    {"isthmus_access_bytes_total", metric::counter, "Their bytes, without link headers.", matches<&Traffic::bytes>},
});

}  // namespace

void list_access(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    struct Place {
        std::string interface;
        std::size_t rows = 0;
    };
    const Place last = cursor.last<Place>() != nullptr ? *cursor.last<Place>() : Place{};
    const AccessLists::Guards& guards = guards_of(gateway);
    std::size_t room = Cursor::rows_in_a_slice;
    for (const auto& [interface, guard] : std::ranges::subrange{guards.lower_bound(last.interface), guards.end()}) {
        const std::vector<Guard::Ground> grounds = guard->grounds();
        for (std::size_t row = interface == last.interface ? last.rows : 0; row < grounds.size(); ++row) {
            if (room-- == 0) {
                cursor.resume_after(Place{interface, row});
                return;
            }
            const Guard::Ground ground = grounds[row];
            emit({{"interface", interface},
                  {"rule", guard->name_of(ground)},
                  {"action", action_of(*guard, ground)},
                  {"match", match_of(*guard, ground)},
                  {"packets", guard->total(ground, &Traffic::packets)},
                  {"bytes", guard->total(ground, &Traffic::bytes)}});
        }
    }
}

std::span<const MetricFamily> access_families() {
    return access_metrics;
}

}  // namespace isthmus
