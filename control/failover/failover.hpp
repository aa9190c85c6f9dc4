// Shares virtual addresses with other gateways, by VRRP.
#pragma once

#include "control/failover/virtual_router.hpp"
#include "control/role.hpp"

namespace isthmus {

class Failover final : public Role {
public:
    using Routers = std::vector<std::unique_ptr<VirtualRouter>>;

    Failover(const Services& services, Network& network);

    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;
    void close() override;
    bool is_closed() const override;

    /// Stays out of all elections, and calls `done` once another master has been heard in each. If one is not, the
    /// drain is taken back.
    void drain(std::function<void(const Result<>&)> done);
    Result<> undo_drain();
    /// What keeps it from being master of any group. Empty if nothing does.
    void set_gateway_fault(const std::string& fault);

    /// In the order of the file.
    const Routers& routers() const { return routers_; }

private:
    /// A drain that waits for its peers.
    struct Handover {
        Instant began;
        Instant deadline;
        bool was_drained = false;
        std::vector<std::function<void(const Result<>&)>> clients;
    };

    void review();
    void review_routers();
    void publish();
    void check_handover();
    void end_handover(const Result<>& outcome);

    EventLoop& loop_;
    Network& network_;
    Holdings holdings_;
    Routers routers_;
    bool is_drained_ = false;
    std::string gateway_fault_;
    std::optional<Handover> handover_;
    std::optional<Instant> close_by_;
    Trigger review_timer_;
    Trigger handover_timer_;
};

}  // namespace isthmus
