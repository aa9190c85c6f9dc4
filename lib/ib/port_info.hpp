// An InfiniBand port, as its subnet manager has set it up.
#pragma once

#include <optional>
#include <vector>

#include "lib/ib/link_codes.hpp"

namespace isthmus {

enum class PortState : std::uint8_t { down = 1, init, armed, active };

struct PortInfo {
    PortState state = PortState::down;
    Gid gid;
    Lid lid;
    Lid manager;
    std::uint8_t manager_level = 0;  // the service level for reaching it
    std::uint16_t mtu = 0;
    Rate rate;
    std::vector<Pkey> pkeys;  // by index, empty slots too

    /// The table's key for the partition of `wanted`: a full member's, if it has both.
    std::optional<Pkey> find_pkey(Pkey wanted) const;
    /// Where that key stands in the table.
    std::optional<std::uint16_t> find_pkey_index(Pkey wanted) const;
};

std::string to_string(PortState state);

}  // namespace isthmus
