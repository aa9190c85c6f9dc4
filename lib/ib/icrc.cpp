#include <isthmus/icrc.hpp>

#include "lib/ib/icrc_job.hpp"

namespace isthmus {
namespace {

// Options push the UDP header and the BTH out of the mask's reach.
std::uint32_t sum_ipv4_with_options(Bytes head, std::size_t ip_size) {
    constexpr CrcMask ip_mask = mask_of(0, {1, 8, 10, 11});
    constexpr CrcMask udp_mask = mask_of(0, {6, 7, 12});
    return crc32(crc32(state_after_lrh, head.first(ip_size), ip_mask), head.subspan(ip_size), udp_mask);
}

std::uint32_t sum_head(NetworkType type, Bytes head) {
    const std::size_t ip_size = type != NetworkType::roce_v2_ipv4 || head.empty() ? 0 : 4 * (head[0] & 0xf);
    if (ip_size > 20 && ip_size <= head.size()) {
        return sum_ipv4_with_options(head, ip_size);
    }
    if (type != NetworkType::infiniband) {
        return crc32(state_after_lrh, head, icrc_mask(type));
    }
    if (const Lrh* lrh = header_at<Lrh>(head); lrh != nullptr && lrh->next() == Lrh::Next::grh) {
        return crc32(state_after_lrh, head.subspan(sizeof(Lrh)), icrc_mask(NetworkType::roce_v1));
    }
    return crc32(0xffffffff, head, icrc_mask(type));
}

}  // namespace

Icrc::Icrc(NetworkType type, Bytes head) : state_(sum_head(type, head)) {}

void Icrc::add(Bytes more) {
    state_ = crc32(state_, more);
}

}  // namespace isthmus
