#pragma once

#include <isthmus/wire.hpp>

namespace isthmus::decoder {

/// A record of Endace's Extensible Record Format, which ibdump writes.
struct ErfHeader {
    enum class Type : std::uint8_t {
        ethernet = 2,
        color_ethernet = 11,
        dsm_color_ethernet = 16,
        color_hash_ethernet = 20,
        infiniband = 21,
    };
    static constexpr std::uint8_t extension_follows = 0x80;
    static constexpr std::uint8_t varying_length = 0x04;
    static constexpr std::size_t ethernet_padding = 2;

    Be64 timestamp;  // in fact little-endian: seconds, with 32 bits of fraction
    std::uint8_t extension_and_type;
    std::uint8_t flags;
    Be16 record_length;
    Be16 loss_counter;
    Be16 wire_length;

    Type type() const { return static_cast<Type>(extension_and_type & ~extension_follows); }
};

}  // namespace isthmus::decoder
