// The size of each place where packets wait. Pools are sized from these.
#pragma once

#include "dataplane/dpdk/pool.hpp"

namespace isthmus::limits {

// For each worker.
inline constexpr unsigned held_destinations = 512;
inline constexpr unsigned held_per_destination = 64;
inline constexpr unsigned held_packets = 1024;
inline constexpr unsigned events_per_worker = 2048;
inline constexpr unsigned commands_per_worker = 4096;

// For each port and worker without a send queue on it.
inline constexpr unsigned handover_frames = 1024;

// Of a device's queue, unless its driver wants another number.
inline constexpr unsigned descriptors = 1024;

/// Every place where packets wait is bounded, so a port's pool is made to fill them all at once and still receive.
constexpr std::size_t buffers_beyond_receiving(std::size_t workers) {
    constexpr std::size_t per_worker = held_packets + events_per_worker + handover_frames + Pool::cached_per_thread;
    return workers * (per_worker + descriptors) + std::size_t{2} * descriptors;
}

}  // namespace isthmus::limits
