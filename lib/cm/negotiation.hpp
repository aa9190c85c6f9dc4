// What we offer in a REQ or a REP, and how far we follow what the peer offers.
#pragma once

#include "lib/cm/messages.hpp"
#include "lib/rc/parameters.hpp"

namespace isthmus::cm {

/// How a message is repeated until it is answered.
struct Patience {
    Duration interval{};
    std::uint8_t retries = 0;

    constexpr Duration in_all() const { return interval * (retries + 1); }
};

inline constexpr std::uint8_t own_timeout = 16;  // 268 ms
/// For a REQ and a DREQ.
inline constexpr Patience own_patience{rc::time_of_code(own_timeout), 15};

/// What one end brings.
struct Offer {
    Guid guid;
    Qpn qpn;
    Psn psn;
    std::uint8_t reads = 0;
};

/// The service, the path and the private data are left to fill in.
Request make_request(const Offer& own, std::uint16_t mtu);
Reply make_reply(const Offer& own, const Request& request);

rc::Parameters passive_parameters(const Offer& own, const Request& request);
rc::Parameters active_parameters(const Offer& own, std::uint16_t mtu, const Reply& reply);

Patience patience_for_reply(const Request& request);
Duration delay_granted(const Receipt& receipt);

}  // namespace isthmus::cm
