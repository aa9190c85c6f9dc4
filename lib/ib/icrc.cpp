#include <initializer_list>

#include <isthmus/icrc.hpp>
#include <isthmus/wire.hpp>

#include "lib/ib/crc32.hpp"

namespace isthmus {
namespace {

constexpr std::uint32_t fresh_state = 0xffffffff;
// Every packet with a network header is summed as if eight 0xff bytes stood in place of an LRH.
constexpr std::uint32_t state_after_lrh = 0xdebb20e3;

constexpr CrcMask mask_of(std::uint8_t first_byte, std::initializer_list<std::size_t> whole_bytes) {
    CrcMask mask{first_byte};
    for (const std::size_t offset : whole_bytes) {
        mask.at(offset) = 0xff;
    }
    return mask;
}

// The last offset of each is the BTH's congestion byte.
constexpr CrcMask lrh_mask = mask_of(0xf0, {12});                       // virtual lane
constexpr CrcMask grh_mask = mask_of(0x0f, {1, 2, 3, 7, 44});           // class, flow label, hop limit
constexpr CrcMask ipv6_mask = mask_of(0x0f, {1, 2, 3, 7, 46, 47, 52});  // the same, and the UDP checksum
constexpr CrcMask ipv4_mask = mask_of(0, {1, 8, 10, 11, 26, 27, 32});   // TOS, TTL, both checksums

// Options push the UDP header and the BTH out of the mask's reach.
std::uint32_t sum_ipv4_with_options(Bytes head, std::size_t ip_size) {
    constexpr CrcMask ip_mask = mask_of(0, {1, 8, 10, 11});
    constexpr CrcMask udp_mask = mask_of(0, {6, 7, 12});
    return crc32(crc32(state_after_lrh, head.first(ip_size), ip_mask), head.subspan(ip_size), udp_mask);
}

std::uint32_t sum_head(NetworkType type, Bytes head) {
    switch (type) {
    case NetworkType::roce_v2_ipv4: {
        const std::size_t ip_size = head.empty() ? 0 : 4 * (head[0] & 0xf);
        return ip_size > 20 && ip_size <= head.size() ? sum_ipv4_with_options(head, ip_size)
                                                      : crc32(state_after_lrh, head, ipv4_mask);
    }
    case NetworkType::roce_v2_ipv6:
        return crc32(state_after_lrh, head, ipv6_mask);
    case NetworkType::roce_v1:
        return crc32(state_after_lrh, head, grh_mask);
    case NetworkType::infiniband:
        break;
    }
    const Lrh* lrh = header_at<Lrh>(head);
    return lrh != nullptr && lrh->next() == Lrh::Next::grh ? crc32(state_after_lrh, head.subspan(sizeof(Lrh)), grh_mask)
                                                           : crc32(fresh_state, head, lrh_mask);
}

}  // namespace

Icrc::Icrc(NetworkType type, Bytes head) : state_(sum_head(type, head)) {}

void Icrc::add(Bytes more) {
    state_ = crc32(state_, more);
}

}  // namespace isthmus
