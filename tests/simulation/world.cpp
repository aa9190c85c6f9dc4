#include "tests/simulation/world.hpp"

#include "lib/base/hash.hpp"
#include "lib/net/link_address.hpp"
#include "tests/simulation/trace.hpp"
#include "tests/virtual/check.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::simulation {
namespace {

Frame as_frame(Buffer bytes) {
    const Tag tag = Ledger::tag_in(bytes);
    return {std::make_shared<const Buffer>(std::move(bytes)), tag};
}

}  // namespace

World::World(const FabricPlan& fabric_plan) : fabric(fabric_plan), manager(fabric.nodes), nodes(fabric.nodes) {
    manager.has_send_only_joins = timeline().chance(80);
    for (NodeId node = 0; node < nodes.size(); ++node) {
        nodes[node].plan = NodePlan::draw(fabric);
        manager.set_link(node, false);
    }
    tell_ports();
}

void World::start(NodeId node) {
    const auto on_turn = [this, node](Machine& machine, bool of_workers) {
        trace_drops(node, machine);
        ledger.audit(node, machine, nodes[node].account, of_workers);
    };
    nodes[node].account = {};
    ++nodes[node].starts;
    nodes[node].plan.has_interfaces = true;  // or it would set nothing aside for connections
    // In a large fabric the workers sleep longer, and so take the broadcasts of many nodes at a time.
    nodes[node].machine = std::make_unique<Machine>(Machine::Settings{
        configuration_of(node, fabric, nodes[node].plan), std::bind_front(&World::on_send, this, node), on_turn,
        fabric.is_large() ? Duration{10ms} : 100us});
    set_link(node, true);
}

void World::stop(NodeId node) {
    Machine& machine = *nodes[node].machine;
    machine.take_turn([&] { machine.gateway().stop(); });
}

void World::switch_off(NodeId node) {
    nodes[node].machine.reset();
    manager.set_link(node, false);
}

void World::set_link(NodeId node, bool is_up) {
    nodes[node].has_link = is_up;
    if (nodes[node].machine) {
        nodes[node].machine->nics[fabric_device].has_link = is_up;
        manager.set_link(node, is_up);
        tell_port(node);
    }
}

void World::reload(NodeId node) {
    const auto errors = nodes[node].machine->reload(configuration_of(node, fabric, nodes[node].plan));
    require(errors.empty(), "node {} refuses a reload: {}", node, fmt::join(errors, "; "));
}

void World::tell_ports() {
    for (NodeId node = 0; node < nodes.size(); ++node) {
        tell_port(node);
    }
    status_timer_.set(2s);
}

void World::tell_port(NodeId node) {
    if (is_infiniband() && nodes[node].machine) {
        nodes[node].machine->receive(fabric_device, as_frame(manager.status_frame(node)));
    }
}

Tag World::send(NodeId from, const IpAddress& to, std::size_t size) {
    const Buffer packet = ledger.make_packet(from, {host_address(from, to.family()), to}, size);
    const MacAddress mac = to.is_multicast() ? multicast_mac(to) : mac_of(from, lan_device);
    nodes[from].machine->receive(lan_device,
                                 as_frame(ethernet_frame({mac, host_mac}, ether_type_of(to.family()), packet)));
    return ledger.last_tag();
}

void World::on_send(NodeId from, std::size_t device, Buffer bytes) {
    const Frame frame = as_frame(std::move(bytes));
    const Bytes all = *frame.bytes;
    ++frames_;
    trace_frame(from, device == lan_device ? "lan" : "fabric", frame);
    // Behind its link header, a frame for the fabric ends with a sum of all the rest.
    digest_ = mix(digest_ ^ timeline().elapsed().count(), load<std::uint64_t>(all.last(8).data()) + from);
    if (device == fabric_device) {
        is_infiniband() ? cross_infiniband(from, frame) : cross_ethernet(from, frame);
    } else if (parse_ethernet(all).vlan.is_tagged()) {
        carry([this, from, frame] { hand_over(1 - from, lan_device, frame); });  // the election
    } else if (frame.tag != 0) {
        ledger.on_delivered(from, frame.tag, all);
    }
}

void World::cross_infiniband(NodeId from, const Frame& frame) {
    const Lid to = header_at<Lrh>(*frame.bytes, sizeof(EthernetHeader))->destination();
    if (to == manager.lid()) {
        ask_manager(from, frame);
        return;
    }
    carry_from(from, frame, [this, from, to, frame] {
        if (const auto port = manager.port_at(to)) {
            hand_over(*port, fabric_device, frame);
        }
        for (const NodeId listener : manager.listeners(to)) {
            if (listener != from && !timeline().chance(weather.loss)) {
                hand_over(listener, fabric_device, frame);
            }
        }
    });
}

void World::cross_ethernet(NodeId from, const Frame& frame) {
    carry_from(from, frame, [this, from, frame] {
        const MacAddress& to = header_at<EthernetHeader>(*frame.bytes)->destination;
        for (NodeId node = 0; node < nodes.size(); ++node) {
            if (to.is_multicast() ? node != from : to == mac_of(node, fabric_device)) {
                hand_over(node, fabric_device, frame);
            }
        }
    });
}

// A gateway cannot know what an earlier one joined, so here a join does not outlive its gateway. A leave may.
void World::ask_manager(NodeId from, const Frame& frame) {
    carry_from(from, frame, [this, from, frame, starts = nodes[from].starts] {
        const Lrh& lrh = *header_at<Lrh>(*frame.bytes, sizeof(EthernetHeader));
        const Mad& request = *mad_in(*frame.bytes);
        if (timeline().now() >= manager_absent_until && lrh.destination() == manager.lid() &&
            lrh.source() == manager.lid_of(from) &&
            (starts == nodes[from].starts || !SubnetManager::is_join(request))) {
            const Mad verdict = manager.answer(from, request);
            trace_membership(from, request, verdict);
            const Frame answer = as_frame(manager.answer_frame(from, verdict));
            carry([this, from, answer] { hand_over(from, fabric_device, answer); });
        }
    });
}

void World::carry_from(NodeId from, const Frame& frame, const std::function<void()>& arrive) {
    const unsigned copies = is_reachable(from) ? carry(arrive) : 0;
    if (frame.tag != 0) {
        ledger.on_fabric(frame.tag, *frame.bytes, copies);
    }
}

unsigned World::carry(const std::function<void()>& arrive) {
    Timeline& time = timeline();
    const unsigned copies = time.chance(weather.loss) ? 0 : time.chance(weather.duplication) ? 2 : 1;
    for (unsigned copy = 0; copy < copies; ++copy) {
        time.after(5us + (time.chance(weather.lateness) ? time.up_to(weather.longest_delay) : 0us), arrive);
    }
    return copies;
}

void World::hand_over(NodeId to, NodeDevice device, const Frame& frame) {
    if (nodes[to].machine && (device == lan_device || is_reachable(to))) {
        nodes[to].machine->receive(device, frame);
    }
}

bool World::is_reachable(NodeId node) const {
    return nodes[node].has_link && !nodes[node].is_cut_off;
}

}  // namespace isthmus::simulation
