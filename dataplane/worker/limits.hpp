// The size of each place where packets wait. Pools are sized from these.
#pragma once

namespace isthmus::limits {

// For each worker.
inline constexpr unsigned held_destinations = 512;
inline constexpr unsigned held_per_destination = 64;
inline constexpr unsigned held_packets = 1024;
inline constexpr unsigned events_per_worker = 1024;
inline constexpr unsigned commands_per_worker = 4096;

// For each port and worker without a send queue on it.
inline constexpr unsigned handover_frames = 1024;

}  // namespace isthmus::limits
