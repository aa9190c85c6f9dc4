// Rates, from two readings of a gateway's counters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/time.hpp"

namespace isthmus::top {

struct Counter {
    std::uint64_t total = 0;
    std::optional<double> rate;  // a second; absent if there is nothing to compare with
};

/// A port or an interface.
struct Traffic {
    std::string name;
    std::string state;
    Counter rx_packets;
    Counter rx_bytes;
    Counter tx_packets;
    Counter tx_bytes;
};

struct Drops {
    std::string name;
    Counter packets;
};

struct Load {
    std::string name;  // the worker's number
    unsigned cpu = 0;
    Counter packets;  // from devices and from other workers
    std::optional<double> busy_share;
    std::optional<double> cycles_per_packet;
    std::optional<double> burst_size;
    std::uint64_t held_packets = 0;
};

struct Reading {
    Instant time;
    std::vector<Traffic> ports;
    std::vector<Traffic> interfaces;
    std::vector<Drops> drops;
    std::vector<Load> workers;
};

/// Rows are matched by name. One that is new or has begun to count anew gets no rates, and after a restart none does.
void add_rates(Reading& now, const Reading& before);

}  // namespace isthmus::top
