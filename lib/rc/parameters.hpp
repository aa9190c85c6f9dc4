// What the two ends of a reliable connection agree on, and the ways in which it can fail.
#pragma once

#include <isthmus/types.hpp>

#include "lib/base/time.hpp"

namespace isthmus::rc {

/// An RNR retry count that never runs out.
inline constexpr std::uint8_t unlimited_retries = 7;

/// As seen from one end.
struct Parameters {
    Qpn remote;
    Psn first_sent;
    Psn first_expected;
    std::uint16_t mtu = 0;
    std::uint8_t ack_timeout = 0;  // a code; zero means none
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    std::uint8_t initiator_depth = 0;      // Reads that we may have open
    std::uint8_t responder_resources = 0;  // Reads that the peer may have open
};

/// The time that a five-bit timeout field stands for, here and in the connection manager.
constexpr Duration time_of_code(unsigned code) {
    return Duration{std::int64_t{4096} << code};
}

enum class Operation : std::uint8_t { send, write, read };

enum class Failure : std::uint8_t {
    // Of our requests
    retries_exceeded,
    rnr_retries_exceeded,
    refused_as_invalid,
    refused_access,
    remote_operation,
    bad_response,
    // Of the peer's
    invalid_request,
    access_violation,
    abandoned_message,
    // Neither
    adapter,
};

std::string to_string(Failure failure);

}  // namespace isthmus::rc
