#include "control/host/host_side.hpp"

#include "control/error_at.hpp"

namespace isthmus {

Result<HostSide::Parts> HostSide::prepare(const config::Config& config, const Blueprint& blueprint) {
    Parts added;
    for (const Blueprint::Interface& drawn : blueprint.interfaces) {
        if (const std::string& name = drawn.host_interface; !name.empty() && !parts_.devices.contains(name)) {
            auto opened = HostInterface::open(stack_, name);
            if (!opened) {
                return tl::unexpected(error_at(config, drawn.position, "host interface " + name, opened.error()));
            }
            added.devices[name] = std::move(*opened);
        }
    }
    for (const Blueprint::Vrf& vrf : blueprint.vrfs) {
        if (vrf.kernel_table && !parts_.mirrors.contains({vrf.name, *vrf.kernel_table})) {
            auto opened = KernelRoutes::open(stack_, routes_, *vrf.kernel_table);
            if (!opened) {
                return tl::unexpected(error_at(config, vrf.position, "VRF " + vrf.name, opened.error()));
            }
            added.mirrors[{vrf.name, *vrf.kernel_table}] = std::move(*opened);
        }
    }
    return added;
}

void HostSide::apply(Parts added, const Blueprint& blueprint, const Places& places) {
    for (std::size_t position = 0; position < blueprint.vrfs.size(); ++position) {
        if (const Blueprint::Vrf& vrf = blueprint.vrfs[position]; vrf.kernel_table) {
            added.mirrors.insert(parts_.mirrors.extract({vrf.name, *vrf.kernel_table}));
            added.mirrors.at({vrf.name, *vrf.kernel_table})->set_vrf(places.vrfs[position].value());
        }
    }
    for (const Blueprint::Interface& drawn : blueprint.interfaces) {
        added.devices.insert(parts_.devices.extract(drawn.host_interface));
    }
    parts_.mirrors = std::move(added.mirrors);
    parts_.devices = std::move(added.devices);
    for (std::size_t position = 0; position < blueprint.interfaces.size(); ++position) {
        if (const std::string& name = blueprint.interfaces[position].host_interface; !name.empty()) {
            parts_.devices.at(name)->follow(interfaces_[places.interfaces[position].value()]);
        }
    }
}

void HostSide::on_link_change(const Interface& interface) const {
    if (HostInterface* const host = stack_.find(interface.id)) {
        host->follow(interface);
    }
}

}  // namespace isthmus
