// The rules of an access list, compiled by DPDK's ACL library.
#pragma once

#include <cstring>
#include <memory>
#include <span>

#include "lib/access/access_list.hpp"
#include "lib/base/result.hpp"
#include "lib/net/ip_packet.hpp"

struct rte_acl_ctx;

namespace isthmus {

/// What the rules see of a packet. Each byte is a step through a trie, so all that is not an address or a port is
/// folded into the first.
template <class Header>
struct AccessKey {
    using Address = decltype(Header::source);

    std::uint8_t kind;
    alignas(4) Address source;
    Address destination;
    Be16 source_port;  // or ICMP's type and code
    Be16 destination_port;
};

class Classifier {
public:
    /// The most of DPDK's heap that compile() takes for these rules.
    static std::size_t memory_for(std::span<const AccessRule> rules);
    /// May take seconds. Any thread may call it.
    static Result<std::shared_ptr<const Classifier>> compile(std::span<const AccessRule> rules);

    /// False unless the transport header follows at once and is long enough. `size` bytes may be read from `ip` on.
    template <class Header>
    bool read_plain(const Header& ip, std::size_t size, AccessKey<Header>& key) const {
        const std::uint8_t code = codes_[static_cast<std::size_t>(ip.protocol)];
        if (size < sizeof ip + through_tcp_flags || !is_plain(ip, code)) [[unlikely]] {
            return false;
        }
        key.kind = code | state_of(reinterpret_cast<const std::uint8_t*>(&ip + 1));
        constexpr std::size_t start = offsetof(AccessKey<Header>, source);  // the rest lies as in the packet
        std::memcpy(reinterpret_cast<std::uint8_t*>(&key) + start, &ip.source, sizeof key - start);
        return true;
    }

    /// For any packet. False if it hides a part of its transport header from the rules (RFC 1858, RFC 7112).
    template <class Header>
    bool read(const IpPacket& packet, AccessKey<Header>& key) const;

    /// Gives each key the number of the first rule that it matches, counted from 1, or 0.
    template <class Header>
    void classify(std::span<const AccessKey<Header>> keys, std::uint32_t* rules) const;

private:
    // AccessKey::kind is the protocol's code, and these.
    static constexpr std::uint8_t code_bits = 0x3f;
    static constexpr std::uint8_t established = 0x40;
    static constexpr std::uint8_t later_fragment = 0x80;
    // A code is 0 for the protocols that no rule names.
    static constexpr std::uint8_t extension_code = code_bits;
    static_assert(AccessList::most_protocols < extension_code);

    static constexpr std::size_t through_tcp_flags = 14;

    struct FreeContext {
        void operator()(rte_acl_ctx* context) const;
    };
    using Context = std::unique_ptr<rte_acl_ctx, FreeContext>;

    static bool is_plain(const Ipv4Header& ip, std::uint8_t /*code*/) {
        return ip.version_and_length == Ipv4Header::without_options && !ip.is_fragment();
    }
    /// ICMPv6 may be neighbour discovery, which the caller must see.
    static bool is_plain(const Ipv6Header& ip, std::uint8_t code) {
        return code != extension_code && ip.protocol != IpProtocol::icmpv6;
    }
    /// Only rules for TCP look at it.
    static std::uint8_t state_of(const std::uint8_t* transport) {
        constexpr std::uint8_t ack_or_reset = 0x14;
        return (transport[through_tcp_flags - 1] & ack_or_reset) != 0 ? established : 0;
    }

    template <class Header>
    Result<> add_parts(std::span<const AccessRule> rules, std::span<const std::uint32_t> numbers);
    /// Returns the library's status, which is -ERANGE if they take more than their share of memory.
    template <class Header>
    int add_part(std::span<const AccessRule> rules, std::span<const std::uint32_t> numbers);

    std::array<std::uint8_t, 256> codes_{};      // by protocol
    std::array<std::vector<Context>, 2> parts_;  // for IPv4 and IPv6, in the order of their rules
};

}  // namespace isthmus
