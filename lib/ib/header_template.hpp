// The headers of a packet, made once for each destination. Sending copies them and fills in a few fields.
#pragma once

#include "lib/ib/address_vector.hpp"
#include "lib/net/checksum.hpp"
#include "lib/net/ethernet.hpp"

namespace isthmus {

/// The keys and queue pair numbers in a datagram's BTH and DETH.
struct DatagramRoute {
    Qpn source;
    Qpn destination;
    Pkey pkey;
    Qkey qkey;
};

class HeaderTemplate {
public:
    /// write() may overwrite this many bytes in front of the payload.
    static constexpr std::size_t headroom = 96;

    static HeaderTemplate for_roce(const GidKey& source, const AddressVector& to, const DatagramRoute& route);

    /// Native InfiniBand, in an Ethernet frame for the lab's switch.
    static HeaderTemplate for_lab(const MacAddress& mac, const Gid& source, Lid source_lid, const AddressVector& to,
                                  const DatagramRoute& route);

    static constexpr std::size_t pad_for(std::size_t payload_size) { return -payload_size % 4; }

    NetworkType network_type() const { return type_; }
    bool has_ip_header() const { return type_ == NetworkType::roce_v2_ipv4 || type_ == NetworkType::roce_v2_ipv6; }
    std::size_t size() const { return size_; }
    /// Without the fields that write() fills in.
    Bytes bytes() const { return Bytes{bytes_}.last(size_); }
    /// What comes before the first byte that the ICRC covers.
    std::size_t link_header_size() const { return link_size_; }

    /// Writes a datagram's headers so that they end at `payload`. `flow` spreads flows over the underlay's paths.
    void write(std::uint8_t* __restrict payload, std::size_t payload_size, std::uint32_t flow, Psn psn) const {
        // A copy of fixed size is a few vector moves, and most templates fit the shorter one.
        constexpr std::size_t short_copy = 64;
        std::memcpy(payload - short_copy, bytes_.end() - short_copy, short_copy);
        if (size_ > short_copy) {
            std::memcpy(payload - headroom, bytes_.begin(), headroom - short_copy);
        }
        fill_in(payload - transport_size, sizeof(Deth) + payload_size, flow).ack_request_and_psn = psn.value;
    }

    /// A connection's packets have no DETH.
    std::size_t size_through_bth() const { return size_ - sizeof(Deth); }
    /// Writes the headers so that the BTH ends at `rest`. Its opcode and PSN are left to the caller.
    Bth& write_through_bth(std::uint8_t* rest, std::size_t rest_size, std::uint32_t flow) const {
        std::memcpy(rest - (headroom - sizeof(Deth)), bytes_.data(), headroom - sizeof(Deth));
        return fill_in(rest - sizeof(Bth), rest_size, flow);
    }

private:
    static constexpr std::size_t transport_size = sizeof(Bth) + sizeof(Deth);

    /// The lengths, the pad count and the UDP port. `rest_size` is what follows the BTH, up to the pad.
    Bth& fill_in(std::uint8_t* __restrict transport, std::size_t rest_size, std::uint32_t flow) const {
        const std::size_t pad = pad_for(rest_size);
        auto& bth = *reinterpret_cast<Bth*>(transport);
        bth.flags = pad << 4;

        const std::uint16_t length = sizeof bth + rest_size + pad + icrc_size;
        if (type_ == NetworkType::roce_v2_ipv4) [[likely]] {
            auto& ip = before<Ipv4Header>(&fill_in_udp(transport, length, flow));
            const Be16 total_length{static_cast<std::uint16_t>(length + sizeof(UdpHeader) + sizeof ip)};
            ip.total_length = total_length;
            ip.checksum = with_word(ipv4_checksum_, total_length);
        } else if (type_ == NetworkType::roce_v2_ipv6) {
            before<Grh>(&fill_in_udp(transport, length, flow)).payload_length = length + sizeof(UdpHeader);
        } else if (type_ == NetworkType::roce_v1) {
            before<Grh>(transport).payload_length = length;
        } else {
            const std::size_t routing_size = size_ - link_size_ - transport_size;
            reinterpret_cast<Lrh*>(transport - routing_size)->words = (routing_size + length) / 4;
            if (routing_size > sizeof(Lrh)) {
                before<Grh>(transport).payload_length = length;
            }
        }
        return bth;
    }

    static UdpHeader& fill_in_udp(std::uint8_t* transport, std::uint16_t length, std::uint32_t flow) {
        auto& udp = before<UdpHeader>(transport);
        udp.source_port = static_cast<std::uint16_t>(0xc000 | flow);
        udp.length = length + sizeof udp;
        return udp;
    }

    template <WireFormat Header>
    static Header& before(void* next) {
        return *(static_cast<Header*>(next) - 1);
    }

    HeaderTemplate(NetworkType type, const DatagramRoute& route);

    void prepend(Bytes header);
    void prepend_grh(const Gid& source, const AddressVector& to, std::uint8_t next_header);
    void prepend_ethernet(const EthernetAddressing& ethernet, EtherType type);

    std::array<std::uint8_t, headroom> bytes_{};  // aligned to the end
    Be16 ipv4_checksum_;                          // of all but the length
    NetworkType type_{};
    std::uint8_t size_ = 0;
    std::uint8_t link_size_ = 0;
};

}  // namespace isthmus
