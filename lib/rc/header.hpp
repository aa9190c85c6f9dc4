// The transport headers of a reliable connection's packet, apart from those that say where it goes.
#pragma once

#include <optional>

#include "lib/ib/extension_headers.hpp"

namespace isthmus::rc {

inline constexpr Opcode congestion_notification{0x81};

/// Whether a packet with this opcode is for the queue pair of a reliable connection.
constexpr bool is_reliable(Opcode opcode) {
    return static_cast<unsigned>(opcode) < 0x20 || opcode == congestion_notification;
}

constexpr Psn operator+(Psn psn, std::uint64_t count) {
    return {static_cast<std::uint32_t>((psn.value + count) & 0xffffff)};
}

/// Negative if `later` is in the half of the number space that lies behind `earlier`.
constexpr std::int32_t distance(Psn earlier, Psn later) {
    return static_cast<std::int32_t>((later.value - earlier.value) << 8) >> 8;
}

constexpr std::uint32_t packets_for(std::uint32_t size, std::uint32_t mtu) {
    return size == 0 ? 1 : (size - 1) / mtu + 1;
}

enum class Syndrome : std::uint8_t {
    ack = 0x1f,      // with no count of credits
    rnr_nak = 0x20,  // plus a timer code
    sequence_error = 0x60,
    invalid_request = 0x61,
    access_error = 0x62,
    operation_error = 0x63,
};

struct Header {
    enum class Kind : std::uint8_t {
        send,
        write,
        read_request,
        other_request,  // an atomic, a reserved opcode, or one that is too short for its headers
        read_response,
        acknowledgement,
        other_response,
        notification,  // of congestion
    };

    Kind kind{};
    bool is_first = true;  // of its message
    bool is_last = true;
    bool wants_ack = false;
    Syndrome syndrome = Syndrome::ack;
    Psn psn;
    std::uint32_t msn = 0;
    std::uint32_t payload_size = 0;
    std::optional<std::uint32_t> immediate;
    // The first packet of a Write, and a Read request.
    std::uint32_t key = 0;
    std::uint32_t length = 0;
    std::uint64_t address = 0;

    bool is_request() const { return kind <= Kind::other_request; }
    bool operator==(const Header&) const = default;

    /// Of the headers behind the BTH.
    std::size_t extension_size() const;
    /// Leaves the BTH's pad count, P_Key and QPN as they are. The extensions go behind it.
    void write(Bth& bth) const;

    /// `head` begins with the BTH, and `size` runs from there through the pad. Nothing for a malformed response.
    static std::optional<Header> parse(Bytes head, std::size_t size);
};

}  // namespace isthmus::rc
