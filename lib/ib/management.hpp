// Management datagrams, and which of them a link layer carries.
#pragma once

#include <isthmus/wire.hpp>

#include "lib/base/result.hpp"

namespace isthmus {

enum class LinkLayer : std::uint8_t { infiniband, ethernet };

enum class ManagementClass : std::uint8_t {
    subnet_lid_routed = 0x01,
    subnet_administration = 0x03,
    performance = 0x04,
    connection = 0x07,
    subnet_directed_route = 0x81,
};

struct Mad {
    std::uint8_t base_version = 1;
    ManagementClass management_class{};
    std::uint8_t class_version = 0;
    std::uint8_t method = 0;
    Be16 status;
    Be16 class_specific;
    Be64 transaction;
    Be16 attribute;
    Be16 reserved;
    Be32 attribute_modifier;
    std::array<std::uint8_t, 232> data{};
};
static_assert(sizeof(Mad) == 256);

/// RoCE has no subnet manager and no QP0, and its QP1 is for connection management alone.
constexpr bool carries(LinkLayer link_layer, ManagementClass management_class) {
    return link_layer == LinkLayer::infiniband || management_class == ManagementClass::connection;
}

/// The refusal to give a sender at once, where a request could only time out.
Result<> check_carried(LinkLayer link_layer, ManagementClass management_class);

std::string to_string(LinkLayer link_layer);

}  // namespace isthmus
