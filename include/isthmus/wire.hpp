// InfiniBand's headers as they stand on the wire. All have alignment 1, so they can be laid over any byte of a packet.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>

#include <isthmus/types.hpp>

namespace isthmus {

/// Converts between host and network byte order, either way.
template <std::unsigned_integral T>
constexpr T network_order(T value) {
    if constexpr (std::endian::native == std::endian::big || sizeof(T) == 1) {
        return value;
    } else if constexpr (sizeof(T) == 2) {
        return __builtin_bswap16(value);
    } else if constexpr (sizeof(T) == 4) {
        return __builtin_bswap32(value);
    } else {
        static_assert(sizeof(T) == 8);
        return __builtin_bswap64(value);
    }
}

template <std::unsigned_integral T>
class BigEndian {
public:
    constexpr BigEndian() = default;
    constexpr BigEndian(T host) : bytes_(std::bit_cast<Storage>(network_order(host))) {}

    constexpr T value() const { return network_order(std::bit_cast<T>(bytes_)); }
    constexpr bool operator==(const BigEndian& other) const {
        return std::bit_cast<T>(bytes_) == std::bit_cast<T>(other.bytes_);
    }

private:
    using Storage = std::array<std::uint8_t, sizeof(T)>;
    Storage bytes_{};
};
using Be16 = BigEndian<std::uint16_t>;
using Be32 = BigEndian<std::uint32_t>;
using Be64 = BigEndian<std::uint64_t>;

template <class T>
concept WireFormat = std::is_trivially_copyable_v<T> && alignof(T) == 1;

/// The header at `offset`, or null if the packet ends before the header does.
template <WireFormat T>
const T* header_at(Bytes packet, std::size_t offset = 0) {
    return offset + sizeof(T) <= packet.size() ? reinterpret_cast<const T*>(packet.data() + offset) : nullptr;
}

template <WireFormat T>
Bytes bytes_of(const T& header) {
    return {reinterpret_cast<const std::uint8_t*>(&header), sizeof(T)};
}

inline constexpr std::uint16_t roce_v2_udp_port = 4791;
inline constexpr std::size_t icrc_size = 4;
inline constexpr std::size_t vcrc_size = 2;

/// Local route header: native InfiniBand only.
struct Lrh {
    enum class Next : std::uint8_t { raw, raw_ipv6, bth, grh };

    std::uint8_t lane_and_version = 0;
    std::uint8_t level_and_next = 0;
    Be16 dlid;
    Be16 words;
    Be16 slid;

    std::uint8_t virtual_lane() const { return lane_and_version >> 4; }
    std::uint8_t service_level() const { return level_and_next >> 4; }
    Next next() const { return static_cast<Next>(level_and_next & 3); }
    Lid destination() const { return {dlid.value()}; }
    Lid source() const { return {slid.value()}; }
    /// From this header through the ICRC.
    std::size_t packet_size() const { return std::size_t{4} * (words.value() & 0x7ff); }
};

/// Global route header. It has the layout of an IPv6 header.
struct Grh {
    static constexpr std::uint8_t next_is_bth = 0x1b;

    Be32 version_class_flow;
    Be16 payload_length;  // from the BTH through the ICRC
    std::uint8_t next_header = next_is_bth;
    std::uint8_t hop_limit = 0;
    Gid source;
    Gid destination;

    unsigned version() const { return version_class_flow.value() >> 28; }
};

enum class Opcode : std::uint8_t { ud_send_only = 0x64, ud_send_only_with_immediate = 0x65 };

/// Base transport header.
struct Bth {
    Opcode opcode{};
    std::uint8_t flags = 0;  // solicited event, MigReq, pad count (2 bits), version (4 bits)
    Be16 partition_key;
    Be32 congestion_and_qpn;
    Be32 ack_request_and_psn;

    unsigned pad_count() const { return (flags >> 4) & 3; }
    unsigned version() const { return flags & 0xf; }
    Pkey pkey() const { return {partition_key.value()}; }
    Qpn destination() const { return {congestion_and_qpn.value() & 0xffffff}; }
    bool ack_requested() const { return (ack_request_and_psn.value() >> 31) != 0; }
    Psn psn() const { return {ack_request_and_psn.value() & 0xffffff}; }
};

/// Datagram extended transport header.
struct Deth {
    Be32 queue_key;
    Be32 source_qpn;

    Qkey qkey() const { return {queue_key.value()}; }
    Qpn source() const { return {source_qpn.value() & 0xffffff}; }
};

/// What precedes the packet in every IPoIB message (RFC 4391 section 6).
struct IpoibHeader {
    Be16 ether_type;
    Be16 reserved;
};

static_assert(sizeof(Lrh) == 8 && sizeof(Grh) == 40 && sizeof(Bth) == 12 && sizeof(Deth) == 8);

}  // namespace isthmus
