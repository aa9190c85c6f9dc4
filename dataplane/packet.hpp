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

    bool is_plain_unicast() const { return (static_cast<unsigned>(origin) | static_cast<unsigned>(link_scoped)) == 0; }
    /// To compare both at once.
    std::uint32_t interface_and_type() const {
        static_assert(offsetof(Packet, type) == offsetof(Packet, interface) + 2);
        return load<std::uint32_t>(reinterpret_cast<const std::uint8_t*>(this) + offsetof(Packet, interface));
    }
};

/// Names a neighbour or a multicast group in the workers' tables.
class Destination {
public:
    Destination() = default;

    static Destination neighbor(InterfaceId interface, const IpAddress& address) {
        return {address.bytes, static_cast<std::uint32_t>(interface)};
    }
    static Destination neighbor(InterfaceId interface, Be32 ipv4) {
        return {0, ipv4_gid_suffix(ipv4), static_cast<std::uint32_t>(interface)};
    }
    /// An interface joins a group once for each of its GID entries.
    static Destination group(InterfaceId interface, GidIndex entry, const Gid& mgid) {
        return {mgid.bytes, static_cast<std::uint32_t>(interface) | entry.slot() << 16 | group_bit};
    }
    /// A host whose interface is not known yet.
    static Destination sought(std::uint16_t vrf, const IpAddress& address) { return {address.bytes, vrf | sought_bit}; }

    bool is_sought() const { return (scope_ & sought_bit) != 0; }
    /// Of a sought host, which has no interface().
    std::uint16_t vrf() const { return scope_ & 0xffff; }
    bool is_group() const { return (scope_ & group_bit) != 0; }
    InterfaceId interface() const { return static_cast<InterfaceId>(scope_ & 0xffff); }
    IpAddress address() const { return std::bit_cast<IpAddress>(std::array{prefix_, suffix_}); }
    Gid mgid() const { return address().gid(); }

    using Seed = std::array<std::uint64_t, 2>;
    std::uint64_t hash(const Seed& seed) const { return folded_product(prefix_ ^ scope_ ^ seed[0], suffix_ ^ seed[1]); }
    auto operator<=>(const Destination&) const = default;

private:
    static constexpr std::uint32_t group_bit = 1U << 24;
    static constexpr std::uint32_t sought_bit = 1U << 25;

    Destination(std::uint64_t prefix, std::uint64_t suffix, std::uint32_t scope)
        : prefix_(prefix), suffix_(suffix), scope_(scope) {}
    Destination(const std::array<std::uint8_t, 16>& address, std::uint32_t scope)
        : Destination(load<std::uint64_t>(address.data()), load<std::uint64_t>(&address[8]), scope) {}

    // Whole words, so that it is built, hashed and compared in registers.
    std::uint64_t prefix_ = 0;
    std::uint64_t suffix_ = 0;
    std::uint32_t scope_ = 0;
};

}  // namespace isthmus
