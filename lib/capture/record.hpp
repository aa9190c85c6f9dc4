// What the gateway and `isthmus capture` agree on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace isthmus::capture {

/// Changes with the layout of a Record or of the rings, since a gateway may outlive the version of its command.
inline constexpr unsigned layout_version = 1;

inline constexpr std::uint32_t longest_snap = 262144;  // tcpdump's
inline constexpr std::size_t smallest_buffer = 1 << 20;
inline constexpr std::size_t usual_buffer = 16 << 20;
inline constexpr std::size_t largest_buffer = 64 << 20;

/// What a packet's bytes begin with. The numbers are pcap's.
enum class DataLink : std::uint16_t { ethernet = 1, cooked = 113, infiniband = 247 };

/// The numbers are pcapng's.
enum class Direction : std::uint8_t { unknown, in, out };

/// In a ring it is followed by the packet's bytes, and then by the comment.
struct Record {
    std::uint64_t stamp = 0;  // the timestamp counter
    std::uint64_t lost = 0;   // by its ring, so far
    std::uint32_t size = 0;
    std::uint32_t wire_size = 0;
    std::uint16_t comment_size = 0;
    Direction direction{};
};

}  // namespace isthmus::capture
