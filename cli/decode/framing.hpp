// Finds the InfiniBand transport within each of its framings.
#pragma once

#include "cli/decode/link.hpp"

namespace isthmus::decoder {

/// GIDs, or the IP addresses that stand for them.
struct Addresses {
    Gid source;
    Gid destination;
};

/// What the headers before the BTH say. Offsets and sizes count from the LRH, the GRH or the IP header.
struct Framing {
    NetworkType type{};
    std::size_t bth_offset = 0;
    std::size_t claimed_size = 0;  // through the ICRC
    std::optional<Addresses> addresses;
    const Lrh* lrh = nullptr;
    const UdpHeader* udp = nullptr;
};

/// Nothing for other traffic. Asks no more of a packet than it takes to recognise it, so that damage shows as a bad
/// ICRC and not as a packet that has gone missing.
std::optional<Framing> find_framing(const LinkPayload& link);

/// An address of that framing as its users write it: only RoCEv2 has dotted IPv4 addresses.
std::string address_text(NetworkType type, const Gid& gid);

}  // namespace isthmus::decoder
