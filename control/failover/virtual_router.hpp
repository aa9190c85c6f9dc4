// One failover group at work: its election, joined to its interfaces and to a timer.
#pragma once

#include "control/config/failover.hpp"
#include "control/failover/holdings.hpp"

namespace isthmus {

class VirtualRouter {
public:
    /// The names are promises.
    enum class State : std::uint8_t { master, backup, fault, draining, drained };
    static constexpr std::array state_names{"master", "backup", "fault", "draining", "drained"};

    struct Counts {
        std::uint64_t takeovers = 0;
        std::uint64_t sent = 0;  // advertisements
        std::uint64_t received = 0;
    };

    using InterfaceIds = std::map<std::string_view, InterfaceId>;

    /// It calls `on_change` when add_to() would give something else.
    VirtualRouter(EventLoop& loop, Network& network, std::function<void()> on_change);

    /// The caller then asks for its shares, and has it review().
    void configure(config::FailoverGroup settings, const InterfaceIds& ids);
    /// Stands in the election, or does not, as its interfaces, the workers and the operator now allow.
    void review(bool is_drained, const std::string& gateway_fault);
    /// Before it goes: lets a backup take over without waiting for its silence.
    void resign();
    std::optional<Drop> hear(const vrrp::Advertisement& heard);
    void add_to(Shares& shares) const;

    const config::FailoverGroup& settings() const { return settings_; }
    InterfaceId interface() const { return interface_; }
    const vrrp::Election& election() const { return election_; }
    State state() const;
    std::string_view state_name() const { return state_names.at(static_cast<std::size_t>(state())); }
    /// Why it cannot be master. Empty if it can.
    std::string fault() const;
    /// The fault, or else what is wrong with the other master. Empty if all is well.
    std::string problem() const;
    const Counts& counts() const { return counts_; }

private:
    /// Those that it advertises.
    std::vector<IpAddress> addresses_in(Family family) const;
    IpAddress source_in(Family family) const;
    void carry_out(const vrrp::Election::Actions& actions);
    void advertise(std::uint8_t priority);
    void log_state() const;

    Network& network_;
    std::function<void()> on_change_;
    config::FailoverGroup settings_;
    InterfaceId interface_{};
    std::map<InterfaceId, std::vector<IpAddress>> members_;  // every interface that it depends on
    vrrp::Election election_{{}};
    bool is_drained_ = false;
    std::string gateway_fault_;
    bool receives_on_virtual_mac_ = false;
    State last_state_ = State::fault;
    std::map<Family, IpAddress> dissenters_;  // who advertises other addresses than ours
    Counts counts_;
    Trigger timer_;
};

}  // namespace isthmus
