#pragma once

#include <isthmus/gid_table.hpp>

#include "lib/base/hash.hpp"
#include "lib/net/headers.hpp"
#include "lib/net/ids.hpp"

struct rte_mbuf;

namespace isthmus {

enum class Origin : std::uint8_t { link_unicast, link_group, local };

/// An IP or ARP packet with its link headers off. It points into no table, so it may be held for any time.
struct Packet {
    rte_mbuf* mbuf = nullptr;
    GidIndex entry;           // IPoIB: the GID entry that it matched
    InterfaceId interface{};  // where it arrived; for our own packets, one in their VRF
    EtherType type{};
    Origin origin{};
    bool link_scoped = false;  // it has a link-local address
    Lid source_lid;            // InfiniBand
};

/// Names a neighbour or a multicast group in the workers' tables.
class Destination {
public:
    Destination() = default;

    static Destination neighbor(InterfaceId interface, const IpAddress& address) {
        return {address.bytes, static_cast<std::uint64_t>(interface)};
    }
    static Destination neighbor(InterfaceId interface, Be32 ipv4) {
        return {0, ipv4_gid_suffix(ipv4), static_cast<std::uint64_t>(interface)};
    }
    /// An interface joins a group once for each of its GID entries.
    static Destination group(InterfaceId interface, GidIndex entry, const Gid& mgid) {
        return {mgid.bytes, static_cast<std::uint64_t>(interface) | entry.slot() << 16 | group_bit};
    }

    bool is_group() const { return (scope_ & group_bit) != 0; }
    InterfaceId interface() const { return static_cast<InterfaceId>(scope_ & 0xffff); }
    IpAddress address() const { return std::bit_cast<IpAddress>(std::array{prefix_, suffix_}); }
    Gid mgid() const { return address().gid(); }

    std::uint64_t hash(std::uint64_t seed) const { return mix(prefix_ ^ scope_ ^ seed, suffix_ ^ seed); }
    auto operator<=>(const Destination&) const = default;

private:
    static constexpr std::uint64_t group_bit = 1U << 24;

    Destination(std::uint64_t prefix, std::uint64_t suffix, std::uint64_t scope)
        : prefix_(prefix), suffix_(suffix), scope_(scope) {}
    Destination(const std::array<std::uint8_t, 16>& address, std::uint64_t scope)
        : Destination(load<std::uint64_t>(address.data()), load<std::uint64_t>(&address[8]), scope) {}

    // Whole words, so that it is built, hashed and compared in registers.
    std::uint64_t prefix_ = 0;
    std::uint64_t suffix_ = 0;
    std::uint64_t scope_ = 0;
};

}  // namespace isthmus
