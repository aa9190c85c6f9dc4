#include "lib/ib/management.hpp"

#include "lib/base/format.hpp"

namespace isthmus {

Result<> check_carried(LinkLayer link_layer, ManagementClass management_class) {
    if (carries(link_layer, management_class)) {
        return {};
    }
    return fail(
        "management class 0x{:02x} is not available: the port's link layer is {} (RoCE), which has no subnet manager "
        "and carries only connection management",
        static_cast<unsigned>(management_class), link_layer);
}

std::string to_string(LinkLayer link_layer) {
    return link_layer == LinkLayer::infiniband ? "InfiniBand" : "Ethernet";
}

}  // namespace isthmus
