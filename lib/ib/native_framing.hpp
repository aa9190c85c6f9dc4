// Reads the route headers of a native InfiniBand packet.
#pragma once

#include "lib/base/bits.hpp"
#include "lib/base/drop.hpp"
#include "lib/ib/link_codes.hpp"
#include "lib/ib/network_header.hpp"

namespace isthmus {

/// What a native packet is matched on. Its link address is a LID, which takes the place of the MAC.
inline GidKey native_key(const Gid& gid, Lid lid) {
    GidKey key{.gid = gid, .version = RoceVersion::v1};
    store(&key.mac.bytes[4], Be16{lid.value});
    return key;
}

/// A port's one entry, until it is told its address. It reaches every GID.
inline GidEntry unassigned_native_entry() {
    return {.key = native_key({{0xfe, 0x80}}, {}), .prefix_length = 0};
}

/// `packet` begins with its LRH. One without a GRH names no GIDs, so both count as `port_gid`.
inline std::optional<Drop> read_native_header(Bytes packet, const Gid& port_gid, NetworkHeader& header) {
    const auto* lrh = header_at<Lrh>(packet);
    const auto* grh = header_at<Grh>(packet, sizeof(Lrh));
    const bool global = lrh != nullptr && lrh->next() == Lrh::Next::grh;
    if (lrh == nullptr || (global && grh == nullptr)) {
        return Drop::transport_truncated;
    }
    header.source = global ? grh->source : port_gid;
    header.source_lid = lrh->source();
    header.destination = native_key(global ? grh->destination : port_gid, lrh->destination());
    header.type = NetworkType::infiniband;
    header.bth_offset = sizeof *lrh + (global ? sizeof *grh : 0);
    header.packet_size = lrh->packet_size();

    const bool route_is_sound = global ? grh->version() == 6 && grh->next_header == Grh::next_is_bth &&
                                             header.bth_offset + grh->payload_length.value() == header.packet_size
                                       : lrh->next() == Lrh::Next::bth;
    const bool well_formed = route_is_sound && (lrh->lane_and_version & 0xf) == 0 && is_unicast(lrh->source());
    return well_formed ? std::nullopt : std::optional{Drop::transport_malformed};
}

}  // namespace isthmus
