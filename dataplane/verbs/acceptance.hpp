// What is left to check of a datagram that an adapter has delivered. It has checked the CRCs and the keys, but it
// takes packets for every entry of the kernel's GID table, and gives a queue pair its own multicast back.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/fabric/fabric_port.hpp"
#include "lib/base/drop.hpp"
#include "lib/roce/header_area.hpp"
#include "lib/roce/kernel_gids.hpp"

namespace isthmus::verbs {

struct Acceptance {
    struct Entry {
        GidIndex index;
        GidEntry entry;
        NetworkType network{};
    };

    std::uint32_t context = 0;
    Qpn qpn;
    Lid lid;  // zero on RoCE
    std::uint16_t mtu = 0;
    std::vector<Entry> entries;  // never empty

    /// Fills in `completion` but for its mbuf, or says why the datagram goes nowhere.
    std::optional<Drop> check(const ibv_wc& work, const Grh& area, Completion& completion) const {
        if (work.byte_len - header_area_size > mtu) [[unlikely]] {
            return work.byte_len < header_area_size ? Drop::transport_truncated : Drop::payload_too_long;
        }
        completion.context = context;
        completion.source = {work.src_qp};
        const bool is_global = (work.wc_flags & IBV_WC_GRH) != 0;
        if (entries.front().network == NetworkType::infiniband) {
            completion.entry = entries.front().index;
            completion.network = NetworkType::infiniband;
            completion.multicast = is_global && area.destination.bytes[0] == 0xff;
            completion.source_lid = {work.slid};
            // Virtual functions share a LID.
            const bool is_own = completion.multicast && completion.source == qpn && completion.source_lid == lid &&
                                area.source == entries.front().entry.key.gid;
            return is_own ? std::optional{Drop::own_multicast} : std::nullopt;
        }
        HeaderArea header;
        if (!is_global || !read_header_area(area, header)) [[unlikely]] {
            return Drop::transport_malformed;
        }
        completion.network = header.type;
        completion.multicast = false;
        completion.source_lid = {};
        for (const Entry& own : entries) {
            if (own.network == header.type && own.entry.key.gid == header.destination) {
                completion.entry = own.index;
                return own.entry.reaches(header.source) ? std::nullopt : std::optional{Drop::source_unreachable};
            }
        }
        return header.destination.is_multicast() ? check_multicast(header, completion) : Drop::gid_not_accepted;
    }

private:
    /// It names none of our addresses, so it belongs to the entry that could answer: on the link, if there is one.
    std::optional<Drop> check_multicast(const HeaderArea& header, Completion& completion) const {
        const Entry* best = nullptr;
        for (const Entry& own : entries) {
            if (own.network != header.type) {
                continue;
            }
            if (completion.source == qpn && own.entry.key.gid == header.source) {
                return Drop::own_multicast;
            }
            if (takes_multicast_from(own.entry, header.source) &&
                (best == nullptr || (!best->entry.is_on_link(header.source) && own.entry.is_on_link(header.source)))) {
                best = &own;
            }
        }
        if (best == nullptr) {
            return Drop::source_unreachable;
        }
        completion.entry = best->index;
        completion.multicast = true;
        return std::nullopt;
    }
};

}  // namespace isthmus::verbs
