// Which groups a router may forward, and what of one is wanted.
#pragma once

#include <algorithm>
#include <vector>

#include "lib/net/address.hpp"

namespace isthmus {

/// Whether it is a group whose scope is wider than a link (RFC 5771, RFC 4291 section 2.7).
inline bool is_routable_group(const IpAddress& address) {
    return address.is_multicast() &&
           (address.is_ipv4() ? address.ipv4().value() >> 8 != 0xe00000 : (address.bytes[1] & 0xf) > 2);
}

/// 232.0.0.0/8 and ff3x::/32, where a listener must name its sources (RFC 4607).
inline bool is_source_specific(const IpAddress& group) {
    return group.is_ipv4() ? group.bytes[12] == 232
                           : (load<Be32>(group.bytes.data()).value() & 0xfff0ffff) == 0xff300000;
}

struct Interest {
    bool takes_all = false;
    std::vector<IpAddress> sources;  // sorted; none if it takes all

    bool is_empty() const { return !takes_all && sources.empty(); }
    bool takes(const IpAddress& source) const { return takes_all || std::ranges::binary_search(sources, source); }

    void add(const Interest& other) {
        takes_all |= other.takes_all;
        std::vector<IpAddress> both;
        if (!takes_all) {
            std::ranges::set_union(sources, other.sources, std::back_inserter(both));
        }
        sources = std::move(both);
    }

    bool operator==(const Interest&) const = default;
};

}  // namespace isthmus
