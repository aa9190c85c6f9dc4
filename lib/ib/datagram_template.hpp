// The headers of a UD packet, made once for each destination. Sending copies them and fills in a few fields.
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

class DatagramTemplate {
public:
    /// write() may overwrite this many bytes in front of the payload.
    static constexpr std::size_t headroom = 96;

    static DatagramTemplate for_roce(const GidKey& source, const AddressVector& to, const DatagramRoute& route);

    /// Native InfiniBand, in an Ethernet frame for the lab's switch.
    static DatagramTemplate for_lab(const MacAddress& mac, const Gid& source, Lid source_lid, const AddressVector& to,
                                    const DatagramRoute& route);

    static constexpr std::size_t pad_for(std::size_t payload_size) { return -payload_size % 4; }

    NetworkType network_type() const { return type_; }
    std::size_t size() const { return size_; }
    /// What comes before the first byte that the ICRC covers.
    std::size_t link_header_size() const { return link_size_; }

    /// Writes the headers so that they end at `payload`. `flow` spreads flows over the underlay's paths.
    void write(std::uint8_t* __restrict payload, std::size_t payload_size, std::uint32_t flow, Psn psn) const {
        // A copy of fixed size is a few vector moves, and most templates fit the shorter one.
        constexpr std::size_t short_copy = 64;
        std::memcpy(payload - short_copy, bytes_.end() - short_copy, short_copy);
        if (size_ > short_copy) {
            std::memcpy(payload - headroom, bytes_.begin(), headroom - short_copy);
        }
        const std::size_t pad = pad_for(payload_size);
        auto& bth = *reinterpret_cast<Bth*>(payload - transport_size);
        bth.flags = pad << 4;
        bth.ack_request_and_psn = psn.value;

        std::uint8_t* const network = payload - size_ + link_size_;
        std::uint16_t length = transport_size + payload_size + pad + icrc_size;
        if (type_ == NetworkType::roce_v2_ipv4 || type_ == NetworkType::roce_v2_ipv6) {
            length += sizeof(UdpHeader);
            auto& udp = *reinterpret_cast<UdpHeader*>(payload - transport_size - sizeof(UdpHeader));
            udp.source_port = 0xc000 | (flow & 0x3fff);
            udp.length = length;
        }
        if (type_ == NetworkType::roce_v2_ipv4) {
            auto& ip = *reinterpret_cast<Ipv4Header*>(network);
            const Be16 total_length{static_cast<std::uint16_t>(length + sizeof ip)};
            ip.total_length = total_length;
            ip.checksum = with_word(ipv4_checksum_, total_length);
        } else if (type_ != NetworkType::infiniband) {
            reinterpret_cast<Grh*>(network)->payload_length = length;
        } else {
            auto& lrh = *reinterpret_cast<Lrh*>(network);
            lrh.words = (size_ - link_size_ - transport_size + length) / 4;
            if (lrh.next() == Lrh::Next::grh) {
                reinterpret_cast<Grh*>(network + sizeof lrh)->payload_length = length;
            }
        }
    }

private:
    static constexpr std::size_t transport_size = sizeof(Bth) + sizeof(Deth);

    DatagramTemplate(NetworkType type, const DatagramRoute& route);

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
