#include "cli/top/rates.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace isthmus::top {
namespace {

template <class Row>
constexpr std::array counters_of{&Row::packets};
template <>
constexpr std::array counters_of<Traffic>{&Traffic::rx_packets, &Traffic::rx_bytes, &Traffic::tx_packets,
                                          &Traffic::tx_bytes};

/// False if a counter has gone back.
template <class Row>
bool compare(std::vector<Row>& rows, const std::vector<Row>& earlier_rows, double seconds) {
    std::map<std::string_view, const Row*> by_name;
    for (const Row& row : earlier_rows) {
        by_name[row.name] = &row;
    }
    bool is_steady = true;
    for (Row& row : rows) {
        const Row* const earlier = by_name[row.name];
        if (earlier == nullptr) {
            continue;
        }
        const auto went_back = [&](auto counter) { return (row.*counter).total < (earlier->*counter).total; };
        if (std::ranges::any_of(counters_of<Row>, went_back)) {
            is_steady = false;
            continue;
        }
        for (const auto counter : counters_of<Row>) {
            (row.*counter).rate = static_cast<double>((row.*counter).total - (earlier->*counter).total) / seconds;
        }
    }
    return is_steady;
}

}  // namespace

// Workers last as long as the gateway. Interfaces come and go, and a device may reset its counters, drops included.
void add_rates(Reading& now, const Reading& before) {
    const double seconds = std::chrono::duration<double>{now.time - before.time}.count();
    std::vector<Load> workers = now.workers;
    if (seconds > 0 && compare(workers, before.workers, seconds)) {
        now.workers = std::move(workers);
        compare(now.ports, before.ports, seconds);
        compare(now.interfaces, before.interfaces, seconds);
        compare(now.drops, before.drops, seconds);
    }
}

}  // namespace isthmus::top
