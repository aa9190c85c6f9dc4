#include "cli/decode/transport.hpp"

#include <isthmus/icrc.hpp>

#include "lib/ib/opcodes.hpp"
#include "lib/ib/vcrc.hpp"

namespace isthmus::decoder {
namespace {

bool has_possible_size(const Framing& framing, Captured data) {
    return framing.claimed_size >= framing.bth_offset + sizeof(Bth) + icrc_size &&
           framing.claimed_size <= data.wire_size;
}

Verdict check_icrc(NetworkType type, Captured packet) {
    if (!packet.is_whole()) {
        return Verdict::truncated;
    }
    return Icrc{type, packet.bytes}.verifies() ? Verdict::ok : Verdict::bad;
}

std::optional<Verdict> check_vcrc(Captured packet, Captured trailer) {
    if (trailer.wire_size < vcrc_size) {
        return std::nullopt;
    }
    const Captured vcrc = trailer.first(vcrc_size);
    if (!vcrc.is_whole()) {
        return Verdict::truncated;
    }
    return std::ranges::equal(Vcrc{}.add(packet.bytes).trailer(), vcrc.bytes) ? Verdict::ok : Verdict::bad;
}

void read_extensions(Packet& packet, Extensions extensions, Bytes body) {
    const auto find = [&]<class Header>(const Header*& header, Extension extension) {
        if (const auto offset = extensions.offset_of(extension)) {
            header = header_at<Header>(body, *offset);
        }
    };
    find(packet.deth, Extension::deth);
    find(packet.reth, Extension::reth);
    find(packet.atomic, Extension::atomic_eth);
    find(packet.aeth, Extension::aeth);
    find(packet.atomic_ack, Extension::atomic_ack_eth);
    find(packet.immediate, Extension::immediate);
    find(packet.ieth, Extension::ieth);
}

/// `body` is what lies between the BTH and the ICRC.
void read_body(Packet& packet, const OpcodeInfo& opcode, Captured body) {
    read_extensions(packet, opcode.extensions, body.bytes);

    const std::size_t overhead = opcode.extensions.size() + packet.bth->pad_count();
    if (overhead > body.wire_size) {
        return;
    }
    packet.payload_size = body.wire_size - overhead;

    const Bytes payload = body.after(opcode.extensions.size()).first(*packet.payload_size).bytes;
    const Qpn destination = packet.bth->destination();
    if (opcode.service == Service::ud &&
        (destination == subnet_management_qpn || destination == general_services_qpn)) {
        packet.mad = header_at<MadHeader>(payload);
    } else if (opcode.starts_send) {
        packet.ipoib = guess_ipoib(payload);
    }
}

Packet read_packet(const Framing& framing, const LinkPayload& link) {
    Packet packet{.framing = framing, .vlans = link.vlans, .bth = header_at<Bth>(link.data.bytes, framing.bth_offset)};
    if (!has_possible_size(framing, link.data)) {
        return packet;
    }

    // Padding and a frame check sequence may follow, so the frame's own size says nothing of where the ICRC is.
    const Captured data = link.data.first(framing.claimed_size);
    packet.icrc = check_icrc(framing.type, data);
    if (framing.type == NetworkType::infiniband) {
        packet.vcrc = check_vcrc(data, link.data.after(framing.claimed_size));
    }

    if (const OpcodeInfo* opcode = packet.bth != nullptr ? find_opcode(packet.bth->opcode) : nullptr) {
        read_body(packet, *opcode, data.first(data.wire_size - icrc_size).after(framing.bth_offset + sizeof(Bth)));
    }
    return packet;
}

}  // namespace

std::string to_string(Verdict verdict) {
    constexpr std::array names{"ok", "bad", "truncated"};
    return names.at(static_cast<std::size_t>(verdict));
}

Contents dissect(Encapsulation encapsulation, Captured frame) {
    const auto link = strip_link(encapsulation, frame);
    if (!link) {
        return OtherTraffic{};
    }
    if (link->start == LinkPayload::Start::ipoib_header) {
        if (const auto ipoib = read_ipoib(link->data.bytes)) {
            return *ipoib;
        }
    } else if (const auto framing = find_framing(*link)) {
        return read_packet(*framing, *link);
    }
    return OtherTraffic{};
}

}  // namespace isthmus::decoder
