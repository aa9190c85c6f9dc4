// The nodes, each a gateway with a host behind it, and the wires and the subnet manager between them.
#pragma once

#include "tests/simulation/plan.hpp"
#include "tests/virtual/subnet_manager.hpp"

namespace isthmus::simulation {

/// What the wires do to a frame. Shares are in percent.
struct Weather {
    unsigned loss = 0;
    unsigned duplication = 0;
    unsigned lateness = 0;
    Duration longest_delay{};  // of a late one, which others overtake
};

struct Node {
    NodePlan plan;
    std::unique_ptr<Machine> machine;  // null while it is off
    Ledger::Account account;
    unsigned starts = 0;
    bool has_link = true;
    bool is_cut_off = false;  // its frames are lost both ways, though the link stays up
};

class World {
public:
    explicit World(const FabricPlan& fabric_plan);

    void start(NodeId node);
    /// As by SIGTERM. It runs until its loop has ended.
    void stop(NodeId node);
    /// The port goes down with it.
    void switch_off(NodeId node);
    void set_link(NodeId node, bool is_up);
    /// To the node's plan as it is now.
    void reload(NodeId node);
    /// Lets the ports know what the manager has changed.
    void tell_ports();
    /// From the node's host.
    Tag send(NodeId from, const IpAddress& to, std::size_t size);

    /// Of every frame, with its time. Two runs that agree in this were the same.
    std::uint64_t digest() const { return digest_; }
    std::uint64_t frames() const { return frames_; }
    bool is_infiniband() const { return fabric.type == NetworkType::infiniband; }

    const FabricPlan fabric;
    Weather weather;
    SubnetManager manager;
    Instant manager_absent_until;
    Ledger ledger;
    std::vector<Node> nodes;

private:
    void on_send(NodeId from, std::size_t device, Buffer bytes);
    void cross_infiniband(NodeId from, const Frame& frame);
    void cross_ethernet(NodeId from, const Frame& frame);
    void ask_manager(NodeId from, const Frame& frame);
    /// Calls `arrive` as often, and as late, as the weather has it. Returns how often.
    unsigned carry(const std::function<void()>& arrive);
    void carry_from(NodeId from, const Frame& frame, const std::function<void()>& arrive);
    void hand_over(NodeId to, NodeDevice device, const Frame& frame);
    bool is_reachable(NodeId node) const;
    void tell_port(NodeId node);

    std::uint64_t digest_ = 0;
    std::uint64_t frames_ = 0;
    Alarm status_timer_{[this] { tell_ports(); }};
};

}  // namespace isthmus::simulation
