#pragma once

#include <memory>

#include <isthmus/gid_table.hpp>

#include "lib/ib/link_codes.hpp"

namespace isthmus {

/// Everything needed to address a packet to a port or a group: verbs' ibv_ah_attr.
struct AddressVector {
    GidIndex entry;  // the local GID entry that it leaves through
    Gid gid;
    Lid lid;         // InfiniBand
    MacAddress mac;  // RoCE: the next hop's
    std::uint8_t service_level = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 0;  // InfiniBand: unicast has a GRH only if this is not zero
    Rate rate;                   // InfiniBand
    std::uint32_t flow_label = 0;
    /// A RoCE adapter's own handle for a unicast address, made ahead because that may wait for the network.
    std::shared_ptr<const void> resolved;

    bool operator==(const AddressVector&) const = default;
};

}  // namespace isthmus
