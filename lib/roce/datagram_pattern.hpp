// What the frames of ordinary datagrams to one queue pair, through one GID entry, have in common. Comparing a frame
// with it under a mask settles at once what parsing and lookups settle field by field. It never refuses a frame: one
// that does not fit goes the long way, which names the fault, if there is one.
#pragma once

#include "lib/ib/header_template.hpp"

namespace isthmus {

class DatagramPattern {
public:
    /// No shorter frame is compared. Every IP packet over IPoIB with a transport header makes a longer one.
    static constexpr std::size_t reach = 96;

    DatagramPattern() = default;
    /// The route's source is ignored. Its keys must be ones that the queue pair admits.
    DatagramPattern(const GidEntry& entry, const DatagramRoute& route, std::uint16_t mtu);

    /// Whether all but the ICRC is in order. `frame` has at least `reach` bytes, and no padding after the ICRC.
    bool fits(Bytes frame, bool ipv4_checksum_is_good) const {
        const std::uint8_t* const network = frame.data() + link_size_;
        const std::size_t packet_size = frame.size() - link_size_;
        Lane difference = differences<0, 4>(frame.data());
        if (type_ == NetworkType::roce_v2_ipv4) [[likely]] {
            const auto& ip = *reinterpret_cast<const Ipv4Header*>(network);
            if (!is_zero(difference) || ip.packet_size() != packet_size ||
                !udp_agrees(network + sizeof ip, packet_size - sizeof ip) ||
                !(ipv4_checksum_is_good || Checksum{}.add(bytes_of(ip)).verifies())) [[unlikely]] {
                return false;
            }
        } else {
            const auto& grh = *reinterpret_cast<const Grh*>(network);
            difference |= differences<4, reach / sizeof(Lane)>(frame.data());
            if (!is_zero(difference) || grh.payload_length.value() != packet_size - sizeof grh ||
                (type_ != NetworkType::roce_v1 && !udp_agrees(network + sizeof grh, packet_size - sizeof grh))) {
                return false;
            }
        }
        return payload_size(frame) <= mtu_ && (!is_routed_ || has_unicast_source(network));
    }

    NetworkType network_type() const { return type_; }
    std::size_t link_header_size() const { return link_size_; }
    std::size_t headers_size() const { return size_; }

    // Of a frame that fits.
    std::size_t payload_size(Bytes frame) const {
        return frame.size() - size_ - icrc_size - transport<Bth>(frame, sizeof(Bth) + sizeof(Deth)).pad_count();
    }
    Qpn source(Bytes frame) const { return transport<Deth>(frame, sizeof(Deth)).source(); }

    bool operator==(const DatagramPattern&) const = default;

private:
    using Lane [[gnu::vector_size(16)]] = std::uint64_t;

    template <std::size_t first, std::size_t end>
    Lane differences(const std::uint8_t* frame) const {
        Lane all{};
        for (std::size_t at = first * sizeof all; at < end * sizeof all; at += sizeof all) {
            all |= (load<Lane>(frame + at) ^ reinterpret_cast<const Lane&>(expected_[at])) &
                   reinterpret_cast<const Lane&>(mask_[at]);
        }
        return all;
    }
    static bool is_zero(Lane lane) { return (lane[0] | lane[1]) == 0; }
    static bool udp_agrees(const std::uint8_t* udp, std::size_t size) {
        return reinterpret_cast<const UdpHeader*>(udp)->length.value() == size;
    }
    template <class Header>
    const Header& transport(Bytes frame, std::size_t before_payload) const {
        return *reinterpret_cast<const Header*>(frame.data() + size_ - before_payload);
    }
    bool has_unicast_source(const std::uint8_t* network) const;

    alignas(Lane) std::array<std::uint8_t, reach> expected_{};
    alignas(Lane) std::array<std::uint8_t, reach> mask_{};
    std::uint16_t mtu_ = 0;
    NetworkType type_{};
    std::uint8_t link_size_ = 0;
    std::uint8_t size_ = 0;
    bool is_routed_ = false;  // the entry has a gateway, so the mask says nothing of the source
};

}  // namespace isthmus
