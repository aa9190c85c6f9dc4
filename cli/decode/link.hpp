// Takes the capture's own headers and the link's off a frame.
#pragma once

#include <optional>
#include <vector>

#include "cli/decode/captured.hpp"
#include "lib/net/headers.hpp"

namespace isthmus::decoder {

/// How the frames of a capture begin.
enum class Encapsulation : std::uint8_t { ethernet, linux_cooked_v1, linux_cooked_v2, raw_ip, erf, infiniband, ipoib };

struct LinkPayload {
    enum class Start : std::uint8_t { by_ether_type, lrh, ipoib_header };

    Start start{};
    Captured data;
    EtherType ether_type{};
    std::vector<VlanId> vlans;  // outermost first
};

/// Nothing if the frame ends within those headers, or is a record of a foreign kind.
std::optional<LinkPayload> strip_link(Encapsulation encapsulation, Captured frame);

}  // namespace isthmus::decoder
