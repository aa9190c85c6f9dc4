#pragma once

#include <optional>
#include <vector>

#include "dataplane/burst.hpp"
#include "dataplane/packet.hpp"
#include "dataplane/tables/shortcut.hpp"
#include "lib/route/prefix_trie.hpp"

namespace isthmus {

struct Endpoint;

struct NextHop {
    InterfaceId interface{};
    std::optional<IpAddress> via;  // absent: the destination is on the link

    auto operator<=>(const NextHop&) const = default;
};

/// Where a route leads. Routes with the same next hops share one group.
struct NextHopGroup {
    /// With `search` the destination is on the link of one of the hops, and the control thread finds out which.
    enum class Kind : std::uint8_t { forward, search, local, broadcast, blackhole, unreachable, prohibit };

    Kind kind = Kind::forward;
    std::vector<NextHop> hops;    // of equal cost; none in the last three kinds
    Shortcut<Endpoint> endpoint;  // spares the lookup of its only_neighbor()

    /// The router that takes all its packets, if there is one.
    std::optional<Destination> only_neighbor() const {
        if (kind != Kind::forward || hops.size() != 1 || !hops.front().via) {
            return std::nullopt;
        }
        return Destination::neighbor(hops.front().interface, *hops.front().via);
    }
    bool operator==(const NextHopGroup&) const = default;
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

    /// `Address` is Be32 for IPv4, and IpAddress for IPv6.
    template <class Address>
    const NextHopGroup* find(const Address& address) const {
        return static_cast<const NextHopGroup*>(finger_on(trie_for(address)).find(&address));
    }
    /// For an address of either version.
    const NextHopGroup* find_either(const IpAddress& address) const {
        return address.is_ipv4() ? find(address.ipv4()) : find(address);
    }

    /// Sets the `route` of each item of a burst. `address_of(item)` gives a reference to its address.
    template <class Item>
    void find_each(std::span<Item> items, auto address_of) const {
        const auto& trie = trie_for(std::remove_cvref_t<decltype(address_of(items.front()))>{});
        if (!trie.is_large()) {
            auto finger = finger_on(trie);
            for (Item& item : items) {
                item.route = static_cast<const NextHopGroup*>(finger.find(&address_of(item)));
            }
            return;
        }
        trie.template find_together<Burst<Item>::capacity, &Item::route>(
            items, [&](const Item& item) { return &address_of(item); });
        for (const Item& item : items) {
            if (item.route != nullptr) {
                __builtin_prefetch(&item.route->endpoint);
            }
        }
        for (const Item& item : items) {
            if (item.route != nullptr) {
                const void* const endpoint = item.route->endpoint.get();
                __builtin_prefetch(endpoint != nullptr ? endpoint : item.route->hops.data());
            }
        }
    }

private:
    template <class Trie>
    static typename Trie::Finger finger_on(const Trie& trie) {
        return typename Trie::Finger{trie};
    }
    const PrefixTrie<std::uint32_t>& trie_for(Be32 /*address*/) const { return ipv4_; }
    const PrefixTrie<Uint128>& trie_for(const IpAddress& /*address*/) const { return ipv6_; }

    PrefixTrie<std::uint32_t> ipv4_;
    PrefixTrie<Uint128> ipv6_;
};

}  // namespace isthmus
