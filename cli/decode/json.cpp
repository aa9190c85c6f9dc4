#include "cli/decode/json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "lib/ib/opcodes.hpp"

namespace isthmus::decoder {
namespace {

using Json = nlohmann::ordered_json;

// Many readers hold JSON's numbers as doubles, which would round these.
std::string as_hex(Be64 number) {
    return fmt::format("{:#018x}", number.value());
}

void add_path(Json& object, const Packet& packet) {
    const Framing& framing = packet.framing;
    object["network"] = to_string(framing.type);
    for (const VlanId vlan : packet.vlans) {
        object["vlans"].push_back(vlan.value);
    }
    if (const Lrh* lrh = framing.lrh) {
        object["source_lid"] = lrh->source().value;
        object["dest_lid"] = lrh->destination().value;
        object["service_level"] = lrh->service_level();
        object["virtual_lane"] = lrh->virtual_lane();
    }
    if (const auto& addresses = framing.addresses) {
        object["source"] = address_text(framing.type, addresses->source);
        object["dest"] = address_text(framing.type, addresses->destination);
    }
    if (framing.udp != nullptr) {
        object["source_port"] = framing.udp->source_port.value();
    }
}

void add_bth(Json& object, const Bth& bth) {
    object["opcode"] = static_cast<unsigned>(bth.opcode);
    object["opcode_name"] = to_string(bth.opcode);
    object["dest_qp"] = bth.destination().value;
    object["psn"] = bth.psn().value;
    object["pkey"] = bth.pkey().value;
    object["ack_request"] = bth.ack_requested();
}

void add_extensions(Json& object, const Packet& packet) {
    if (const Deth* deth = packet.deth) {
        object["qkey"] = deth->qkey().value;
        object["source_qp"] = deth->source().value;
    }
    if (const Reth* reth = packet.reth) {
        object["virtual_address"] = as_hex(reth->virtual_address);
        object["rkey"] = reth->rkey.value();
        object["dma_length"] = reth->dma_length.value();
    }
    if (const AtomicEth* atomic = packet.atomic) {
        object["virtual_address"] = as_hex(atomic->virtual_address);
        object["rkey"] = atomic->rkey.value();
        object["swap_or_add"] = as_hex(atomic->swap_or_add);
        object["compare"] = as_hex(atomic->compare);
    }
    if (const Aeth* aeth = packet.aeth) {
        object["syndrome"] = aeth->syndrome();
        object["msn"] = aeth->msn();
    }
    if (packet.atomic_ack != nullptr) {
        object["original_value"] = as_hex(packet.atomic_ack->original_value);
    }
    if (packet.immediate != nullptr) {
        object["immediate"] = packet.immediate->data.value();
    }
    if (packet.ieth != nullptr) {
        object["invalidate_rkey"] = packet.ieth->rkey.value();
    }
}

void add_payload(Json& object, const Packet& packet) {
    if (packet.payload_size) {
        object["payload_length"] = *packet.payload_size;
    }
    if (const MadHeader* mad = packet.mad) {
        Json& fields = object["mad"];
        fields["class"] = mad->management_class;
        fields["method"] = mad->method;
        fields["attribute"] = mad->attribute.value();
        fields["status"] = mad->status.value();
        fields["transaction_id"] = as_hex(mad->transaction_id);
    }
    if (packet.ipoib) {
        Json& fields = object["ipoib"];
        fields["ether_type"] = static_cast<unsigned>(packet.ipoib->ether_type);
        if (const auto& ip = packet.ipoib->ip) {
            fields["source"] = to_string(ip->source);
            fields["dest"] = to_string(ip->destination);
            fields["protocol"] = static_cast<unsigned>(ip->protocol);
        }
    }
}

}  // namespace

std::string to_json_line(std::uint64_t frame_number, const Packet& packet) {
    Json object;
    object["frame"] = frame_number;
    add_path(object, packet);
    add_bth(object, *packet.bth);
    add_extensions(object, packet);
    add_payload(object, packet);
    object["icrc"] = to_string(packet.icrc);
    if (packet.vcrc) {
        object["vcrc"] = to_string(*packet.vcrc);
    }
    return object.dump();
}

}  // namespace isthmus::decoder
