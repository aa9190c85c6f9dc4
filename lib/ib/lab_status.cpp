#include "lib/ib/lab_status.hpp"

namespace isthmus {
namespace {

struct Wire {
    std::uint8_t version;
    PortState state;
    std::uint8_t mtu;
    Rate rate;
    Be16 lid;
    Be16 manager;
    std::uint8_t manager_level;
    std::uint8_t reregistrations;
    std::array<std::uint8_t, 6> reserved;
    Gid gid;
    std::array<Be16, 64> pkeys;
};
static_assert(sizeof(Wire) == 160);

}  // namespace

std::optional<LabStatus> parse_lab_status(Bytes payload) {
    const auto* wire = header_at<Wire>(payload);
    if (wire == nullptr || wire->version != 1 || wire->state < PortState::down || wire->state > PortState::active) {
        return std::nullopt;
    }
    PortInfo port{.state = wire->state,
                  .gid = wire->gid,
                  .lid = {wire->lid.value()},
                  .manager = {wire->manager.value()},
                  .manager_level = static_cast<std::uint8_t>(wire->manager_level & 0xf),
                  .mtu = mtu_of_code(wire->mtu),
                  .rate = wire->rate};
    for (const Be16 pkey : wire->pkeys) {
        port.pkeys.push_back({pkey.value()});
    }
    const bool usable = port.gid.is_unicast() && !port.gid.is_ipv4() && is_unicast(port.lid) &&
                        is_unicast(port.manager) && port.mtu != 0;
    return usable || port.state != PortState::active ? std::optional{LabStatus{port, wire->reregistrations}}
                                                     : std::nullopt;
}

}  // namespace isthmus
