// Builds frames to decode.
#pragma once

#include <vector>

#include "cli/decode/transport.hpp"

namespace isthmus::decoder {

using Buffer = std::vector<std::uint8_t>;

enum class Shape : std::uint8_t { native, native_with_grh, roce_v1, roce_v2_ipv4, roce_v2_ipv6 };
inline constexpr std::array all_shapes{Shape::native, Shape::native_with_grh, Shape::roce_v1, Shape::roce_v2_ipv4,
                                       Shape::roce_v2_ipv6};

struct Frame {
    Encapsulation encapsulation{};
    Buffer bytes;

    Contents dissected() const { return dissect(encapsulation, {bytes, bytes.size()}); }
};

inline constexpr Qpn test_qpn{0x123456};
inline constexpr Psn test_psn{0xabcdef};

/// With correct CRCs. `body` holds the extension headers and the payload, and gets padded.
Frame make_frame(Shape shape, Opcode opcode, Buffer body, Qpn destination = test_qpn);

template <WireFormat... Headers>
Buffer join(const Headers&... headers) {
    Buffer bytes;
    (std::ranges::copy(bytes_of(headers), std::back_inserter(bytes)), ...);
    return bytes;
}

}  // namespace isthmus::decoder
