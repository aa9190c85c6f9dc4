// Where a unicast packet on a software port belongs. It is replaced as a whole, so a worker never sees a queue pair
// whose GID entry is gone.
#pragma once

#include <algorithm>
#include <bitset>

#include <isthmus/gid_table.hpp>

namespace isthmus {

struct TransportState {
    struct Receiver {
        Qpn qpn;
        Pkey pkey;
        Qkey qkey;
        std::uint16_t mtu = 0;
        std::uint32_t context = 0;
        std::bitset<GidTable::capacity> accepts;  // by slot
    };

    std::uint64_t version = 0;  // how many came before it
    GidTable gids;
    std::vector<Receiver> receivers;  // by QPN

    const Receiver* receiver(Qpn qpn) const {
        const auto found = std::ranges::lower_bound(receivers, qpn, {}, &Receiver::qpn);
        return found != receivers.end() && found->qpn == qpn ? &*found : nullptr;
    }
    Receiver* receiver(Qpn qpn) { return const_cast<Receiver*>(std::as_const(*this).receiver(qpn)); }

    /// QP1 serves every partition that a queue pair is in.
    bool admits_anywhere(Pkey pkey) const {
        return std::ranges::any_of(receivers,
                                   [&](const Receiver& own) { return own.accepts.any() && own.pkey.admits(pkey); });
    }
    /// The port's key for the partition of `pkey`.
    std::optional<Pkey> own_key(Pkey pkey) const {
        const auto found = std::ranges::find_if(receivers, [&](const Receiver& own) {
            return own.accepts.any() && own.pkey.partition() == pkey.partition();
        });
        return found == receivers.end() ? std::nullopt : std::optional{found->pkey};
    }
};

/// Where an ordinary unicast datagram went.
struct Precedent {
    const GidTable::Row* gid = nullptr;
    const TransportState::Receiver* receiver = nullptr;
    Pkey pkey;  // the packet's
};

}  // namespace isthmus
