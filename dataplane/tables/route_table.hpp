#pragma once

#include <optional>
#include <vector>

#include "lib/net/address.hpp"
#include "lib/net/ids.hpp"
#include "lib/route/prefix_trie.hpp"

namespace isthmus {

struct NextHop {
    InterfaceId interface{};
    bool is_ipoib = false;
    std::optional<IpAddress> via;  // absent: the destination is on the link

    auto operator<=>(const NextHop&) const = default;
};

/// Where a route leads. Routes with the same next hops share one group.
struct NextHopGroup {
    enum class Kind : std::uint8_t { forward, local, broadcast };

    Kind kind = Kind::forward;
    std::vector<NextHop> hops;  // of equal cost

    auto operator<=>(const NextHopGroup&) const = default;
};

/// The routes of one VRF.
class RouteTable {
public:
    explicit RouteTable(Collector& collector) : ipv4_(collector), ipv6_(collector) {}

    /// A null group removes the route. A group must outlive the grace period after its last route.
    void set(const Prefix& prefix, const NextHopGroup* group) {
        if (prefix.address.is_ipv4()) {
            ipv4_.set(prefix.address.ipv4().value(), prefix.length, group);
        } else {
            ipv6_.set(to_number(prefix.address.bytes), prefix.length, group);
        }
    }

    const NextHopGroup* find(Be32 ipv4) const { return static_cast<const NextHopGroup*>(ipv4_.find(ipv4.value())); }
    const NextHopGroup* find(const IpAddress& ipv6) const {
        return static_cast<const NextHopGroup*>(ipv6_.find(to_number(ipv6.bytes)));
    }

private:
    PrefixTrie<std::uint32_t> ipv4_;
    PrefixTrie<Uint128> ipv6_;
};

}  // namespace isthmus
