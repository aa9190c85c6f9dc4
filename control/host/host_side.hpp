// The host interfaces and the mirrors of kernel tables that the configuration asks for.
#pragma once

#include "control/host/host_interface.hpp"
#include "control/host/host_stack.hpp"
#include "control/host/kernel_routes.hpp"
#include "control/ip/route_change.hpp"

namespace isthmus {

class HostSide {
public:
    struct Parts {
        std::map<std::string, std::unique_ptr<HostInterface>> devices;
        std::map<std::pair<std::string, std::uint32_t>, std::unique_ptr<KernelRoutes>> mirrors;  // by VRF and table
    };

    HostSide(const Services& services, const Interfaces& interfaces, Routes& routes)
        : stack_(services, interfaces), interfaces_(interfaces), routes_(routes) {}

    /// Opens what the blueprint has and we lack. It does nothing until apply(), which must come in the same turn.
    Result<Parts> prepare(const config::Config& config, const Blueprint& blueprint);
    /// Once every interface and VRF has its place.
    void apply(Parts added, const Blueprint& blueprint, const Places& places);
    void on_link_change(const Interface& interface) const;

    const HostStack& stack() const { return stack_; }

private:
    HostStack stack_;
    const Interfaces& interfaces_;
    Routes& routes_;
    Parts parts_;
};

}  // namespace isthmus
