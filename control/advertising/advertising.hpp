// Sends IPv6 router advertisements on the interfaces that ask for them, so that hosts configure themselves.
#pragma once

#include "control/role.hpp"
#include "lib/base/deadlines.hpp"
#include "lib/neighbor/advertiser.hpp"

namespace isthmus {

class RouterAdvertising final : public Role {
public:
    /// The gateway as a router on one link.
    struct Router {
        Advertiser advertiser;
        std::shared_ptr<const config::RouterAdvertisements> settings;
        std::optional<IpAddress> virtual_source;  // while it advertises one
        std::uint64_t solicitations = 0;
        std::uint64_t advertisements = 0;

        bool is_advertising() const { return advertiser.next_deadline().has_value(); }
    };

    RouterAdvertising(EventLoop& loop, const Interfaces& interfaces);

    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;
    void close() override;

    const std::map<InterfaceId, Router>& routers() const { return routers_; }

private:
    void follow(const Interface& interface, Router& router);
    void schedule(InterfaceId id, const Router& router);
    void on_timer();

    const Interfaces& interfaces_;
    std::map<InterfaceId, Router> routers_;
    Deadlines<InterfaceId> deadlines_;
    Trigger timer_;
};

}  // namespace isthmus
