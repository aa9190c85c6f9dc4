#pragma once

#include "lib/ib/address_vector.hpp"

namespace isthmus::cm {

/// Another port, as far as the headers of its packets tell: by its LID on InfiniBand, and by its GID on RoCE.
struct Peer {
    GidIndex entry;  // ours, that it is reached through
    Lid lid;
    Gid gid;

    static Peer at(GidIndex entry, Lid lid, const Gid& gid) { return {entry, lid, lid == Lid{} ? gid : Gid{}}; }
    static Peer at(const AddressVector& address) { return at(address.entry, address.lid, address.gid); }

    auto operator<=>(const Peer&) const = default;
};

}  // namespace isthmus::cm
