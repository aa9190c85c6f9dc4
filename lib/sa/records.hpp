// What is asked of a subnet administrator, and what it answers.
#pragma once

#include "lib/ib/address_vector.hpp"

namespace isthmus {

struct PathQuery {
    GidIndex entry;
    Gid destination;
    Pkey pkey;
};

struct PathRecord {
    AddressVector destination;
    std::uint16_t mtu = 0;

    bool operator==(const PathRecord&) const = default;
};

/// The bits of an MCMemberRecord's JoinState.
enum class JoinState : std::uint8_t { none = 0, full_member = 1, send_only_full_member = 8 };

constexpr JoinState operator|(JoinState left, JoinState right) {
    return JoinState{static_cast<std::uint8_t>(static_cast<unsigned>(left) | static_cast<unsigned>(right))};
}

constexpr JoinState without(JoinState state, JoinState bits) {
    return JoinState{static_cast<std::uint8_t>(static_cast<unsigned>(state) & ~static_cast<unsigned>(bits))};
}

constexpr bool receives(JoinState state) {
    return (static_cast<unsigned>(state) & static_cast<unsigned>(JoinState::full_member)) != 0;
}

struct MemberRequest {
    GidIndex entry;
    Gid mgid;
    Pkey pkey;
    JoinState state = JoinState::none;
};

struct GroupRecord {
    AddressVector destination;  // its GID is the group's on the wire, which on RoCE may differ from the MGID
    Qkey qkey;
    std::uint16_t mtu = 0;

    bool operator==(const GroupRecord&) const = default;
};

}  // namespace isthmus
