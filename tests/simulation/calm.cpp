#include "tests/simulation/calm.hpp"

#include "control/failover/failover.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "tests/virtual/check.hpp"

namespace isthmus::simulation {
namespace {

/// Empty if nothing is amiss.
using Finding = std::string;

constexpr Duration look_interval = 250ms;

Duration await(std::string_view goal, Duration patience, const std::function<Finding()>& look) {
    const Instant start = timeline().now();
    for (Finding amiss = look(); !amiss.empty(); amiss = look()) {
        require(timeline().now() - start < patience, "no {} after {} s: {}", goal, patience / 1s, amiss);
    }
    return timeline().now() - start;
}

/// Lets time pass, and then gives the first finding.
Finding look_at_nodes(World& world, const std::function<Finding(NodeId)>& look) {
    timeline().run_for(look_interval);
    for (NodeId node = 0; node < world.nodes.size(); ++node) {
        if (const Finding amiss = look(node); !amiss.empty()) {
            return fmt::format("node {} {}", node, amiss);
        }
    }
    return {};
}

std::string listed(const std::set<Gid>& groups) {
    std::string text;
    for (const Gid& group : groups) {
        text.append(text.empty() ? "" : " ").append(to_string(group));
    }
    return text;
}

Finding compare_groups(const World& world, NodeId node, const std::set<Gid>& wanted, bool are_exact) {
    const std::set<Gid> held = world.manager.groups_of(node, !are_exact);
    const bool agree = are_exact ? held == wanted : std::ranges::includes(held, wanted);
    return agree || !world.is_infiniband() ? ""
                                           : fmt::format("is in [{}], and needs [{}]", listed(held), listed(wanted));
}

/// It forwards no multicast.
bool is_backup(const World& world, NodeId node) {
    return world.fabric.has_failover && node == 1;
}

Finding check_election(const World& world, NodeId node) {
    if (!world.fabric.has_failover || node >= 2) {
        return {};
    }
    const VirtualRouter& router =
        *world.nodes[node].machine->gateway().network().roles().get<Failover>().routers().at(0);
    const auto expected = is_backup(world, node) ? VirtualRouter::State::backup : VirtualRouter::State::master;
    return router.state() == expected ? "" : fmt::format("is in the state {}", router.state_name());
}

struct Probe {
    Tag tag = 0;
    NodeId to = 0;
    bool needs_connection = false;
};

std::vector<Probe> send_probes(World& world, NodeId node) {
    std::vector<Probe> probes;
    const Tag to_group = world.send(node, host_group, 64);
    for (const NodeId partner : world.fabric.partners_of(node)) {
        const bool are_connected = world.nodes[node].plan.is_connected && world.nodes[partner].plan.is_connected;
        probes.push_back({world.send(node, host_address(partner, Family::ipv4), 3000), partner, are_connected});
        if (world.fabric.has_ipv6) {
            probes.push_back({world.send(node, host_address(partner, Family::ipv6), 64), partner, are_connected});
        }
        if (world.nodes[partner].plan.listens && !is_backup(world, node) && !is_backup(world, partner)) {
            probes.push_back({to_group, partner});
        }
    }
    return probes;
}

Finding check_probes(const World& world, const std::vector<Probe>& probes) {
    for (const auto& [tag, to, needs_connection] : probes) {
        if (!world.ledger.has_reached(tag, to)) {
            return fmt::format("does not get packet {} to node {}", tag, to);
        }
        if (needs_connection && !world.ledger.went_by_connection(tag)) {
            return fmt::format("has no connection to node {}", to);
        }
    }
    return {};
}

/// The table objects of a gateway that has never had an interface.
std::size_t count_bare_objects(const FabricPlan& fabric) {
    const Machine bare{{configuration_of(0, fabric, {.has_interfaces = false})}};
    bare.gateway().dataplane().tables().reclaimer.collect();
    return bare.table_objects;
}

Finding find_leftovers(const World& world, std::size_t bare_objects, NodeId node) {
    const Machine& machine = *world.nodes[node].machine;
    const Gateway& gateway = machine.gateway();
    const Tables& tables = gateway.dataplane().tables();
    const auto& port = dynamic_cast<const SoftTransport&>(*gateway.ports()[fabric_device].fabric);
    const NodePlan& plan = world.nodes[node].plan;
    const std::set<Gid> wanted = groups_of(node, world.fabric, plan);

    std::size_t endpoints = 0;
    std::set<Gid> groups;
    tables.endpoints.map().for_each([&](const Endpoint* /*each*/) { ++endpoints; });
    tables.groups.map().for_each([&](const Group* group) { groups.insert(group->key.mgid()); });
    const std::size_t own_endpoints = plan.has_interfaces ? ip_versions.size() : 0;  // the host's
    if (port.reliable().pair_count() != 0 || endpoints != own_endpoints || groups != wanted || machine.buffers != 0 ||
        (!plan.has_interfaces && (machine.table_objects != bare_objects || !port.is_free(plan.qpn)))) {
        return fmt::format("keeps {} reliable queue pairs, {} endpoints, groups [{}], {} buffers and {} table objects",
                           port.reliable().pair_count(), endpoints, listed(groups), machine.buffers,
                           machine.table_objects);
    }
    return compare_groups(world, node, wanted, true);
}

}  // namespace

// A peering that has failed often waits up to a minute before it tries again.
Duration await_convergence(World& world) {
    std::vector<std::vector<Probe>> probes(world.nodes.size());
    return await("convergence", 90s, [&] {
        for (NodeId node = 0; node < probes.size(); ++node) {
            probes[node] = send_probes(world, node);
            timeline().run_for(look_interval / probes.size());  // or a large fabric's requests would be one burst
        }
        return look_at_nodes(world, [&](NodeId node) {
            return check_probes(world, probes[node]) + check_election(world, node) +
                   compare_groups(world, node, groups_of(node, world.fabric, world.nodes[node].plan), false);
        });
    });
}

void await_rest(World& world) {
    const std::size_t bare = count_bare_objects(world.fabric);
    // Each has to be at rest once: of thousands, some always have a question to the manager on its way.
    std::vector<Finding> leftovers(world.nodes.size(), "has not been looked at");
    await("rest", 60s, [&] {
        for (NodeId node = 0; node < leftovers.size(); ++node) {
            leftovers[node] = leftovers[node].empty() ? "" : find_leftovers(world, bare, node);
        }
        return look_at_nodes(world, [&](NodeId node) { return leftovers[node]; });
    });
}

void check_departure(World& world) {
    for (NodeId node = 0; node < world.nodes.size(); node += 2) {
        world.nodes[node].plan.has_interfaces = false;
        world.reload(node);
    }
    await_rest(world);
    for (NodeId node = 0; node < world.nodes.size(); ++node) {
        world.stop(node);
    }
    await("stop", 3s, [&] {
        return look_at_nodes(world, [&](NodeId node) {
            return world.nodes[node].machine->has_loop_ended ? compare_groups(world, node, {}, true) : "still runs";
        });
    });
}

}  // namespace isthmus::simulation
