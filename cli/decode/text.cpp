#include "cli/decode/text.hpp"

#include <fmt/format.h>

#include "lib/ib/opcodes.hpp"

namespace isthmus::decoder {
namespace {

template <class... Args>
void append(std::string& line, fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(line), format, std::forward<Args>(args)...);
}

std::string describe_path(const Packet& packet) {
    const Framing& framing = packet.framing;
    std::string line = to_string(framing.type);
    for (const VlanId vlan : packet.vlans) {
        append(line, " vlan {}", vlan.value);
    }
    if (const Lrh* lrh = framing.lrh) {
        append(line, " lid {} > {}", lrh->source().value, lrh->destination().value);
    }
    if (const auto& addresses = framing.addresses) {
        append(line, " {} > {}", address_text(framing.type, addresses->source),
               address_text(framing.type, addresses->destination));
    }
    return line;
}

std::string describe_syndrome(const Aeth& aeth) {
    constexpr std::array errors{"PSN sequence error", "invalid request", "remote access error",
                                "remote operational error", "invalid RD request"};
    if (aeth.kind() == Aeth::Kind::ack) {
        return "ACK";
    }
    if (aeth.kind() == Aeth::Kind::rnr_nak) {
        return fmt::format("RNR NAK (timer code {})", aeth.code());
    }
    if (aeth.kind() == Aeth::Kind::nak && aeth.code() < errors.size()) {
        return fmt::format("NAK ({})", errors.at(aeth.code()));
    }
    return fmt::format("syndrome {:#04x}", aeth.syndrome());
}

std::string describe_extensions(const Packet& packet) {
    std::string line;
    if (const Deth* deth = packet.deth) {
        append(line, " qkey {} from qp {}", to_string(deth->qkey()), to_string(deth->source()));
    }
    if (const Reth* reth = packet.reth) {
        append(line, " va {:#x} rkey {:#x} dma {}", reth->virtual_address.value(), reth->rkey.value(),
               reth->dma_length.value());
    }
    if (const AtomicEth* atomic = packet.atomic) {
        append(line, " va {:#x} rkey {:#x} operand {:#x} compare {:#x}", atomic->virtual_address.value(),
               atomic->rkey.value(), atomic->swap_or_add.value(), atomic->compare.value());
    }
    if (const Aeth* aeth = packet.aeth) {
        append(line, " {} msn {}", describe_syndrome(*aeth), aeth->msn());
    }
    if (packet.atomic_ack != nullptr) {
        append(line, " original {:#x}", packet.atomic_ack->original_value.value());
    }
    if (packet.immediate != nullptr) {
        append(line, " immediate {:#x}", packet.immediate->data.value());
    }
    if (packet.ieth != nullptr) {
        append(line, " invalidate {:#x}", packet.ieth->rkey.value());
    }
    return line;
}

std::string describe_transport(const Packet& packet) {
    const Bth* bth = packet.bth;
    if (bth == nullptr) {
        return "ends before its BTH does";
    }
    std::string line = fmt::format("{} qp {} psn {} pkey {}{}", to_string(bth->opcode), to_string(bth->destination()),
                                   bth->psn().value, to_string(bth->pkey()), describe_extensions(packet));
    if (packet.payload_size) {
        append(line, " len {}", *packet.payload_size);
    } else if (find_opcode(bth->opcode) != nullptr) {
        append(line, " impossible packet length {}", packet.framing.claimed_size);
    }
    return line;
}

}  // namespace

std::string to_text(const Packet& packet) {
    std::string line = fmt::format("{}  {}", describe_path(packet), describe_transport(packet));
    if (packet.mad != nullptr) {
        append(line, "  {}", to_string(*packet.mad));
    }
    if (packet.ipoib) {
        append(line, "  {}", to_string(*packet.ipoib));
    }
    append(line, "  icrc {}", to_string(packet.icrc));
    if (packet.vcrc) {
        append(line, " vcrc {}", to_string(*packet.vcrc));
    }
    return line;
}

}  // namespace isthmus::decoder
