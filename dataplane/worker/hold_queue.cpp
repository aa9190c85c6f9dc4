#include "dataplane/worker/hold_queue.hpp"

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

constexpr Duration tick_interval = 20ms;
constexpr Duration ask_interval = 500ms;
// The control thread answers sooner, either way, unless it is stalled.
constexpr Duration longest_hold = 10s;
// For a free slot, before a destination that still waits has to give way.
constexpr unsigned longest_search = 16;
// Of one sender's open destinations. With more it is taken for a scan.
constexpr unsigned few_destinations = 16;
constexpr unsigned buffers_per_destination = limits::held_packets / 2;

}  // namespace

HoldQueue::HoldQueue(Worker& worker) : worker_(worker), slot_of_(limits::held_destinations) {
    for (Node& node : nodes_) {
        node.next = std::exchange(free_nodes_, &node);
    }
}

template <class Sink>
void HoldQueue::drain(Slot& slot, Sink sink) {
    if (slot.size == 0) {
        return;
    }
    slot_of_.erase(slot.key);
    --open_by_sender_[slot.sender];
    sought_count_ -= slot.key.is_sought() ? 1 : 0;
    buffer_count_ -= std::exchange(slot.buffers, 0);
    packet_count_.store(packet_count() - std::exchange(slot.size, 0), std::memory_order_relaxed);
    for (Node* node = std::exchange(slot.first, nullptr); node != nullptr;) {
        const auto [packet, next] = *node;
        node->next = std::exchange(free_nodes_, node);  // first, as the sink may hold the packet again
        node = next;
        sink(packet);
    }
}

void HoldQueue::hold(const Destination& destination, const Packet& packet) {
    release_sought(destination);
    Slot* const known = slot_of_.find(destination);
    Slot& slot = known != nullptr ? *known : open(destination, packet);
    // A message of a connection is a long chain, and the pools are sized by buffers.
    const unsigned buffers = std::min<unsigned>(packet.mbuf->nb_segs, buffers_per_destination);
    if (slot.size == limits::held_per_destination || slot.buffers + buffers > buffers_per_destination) {
        worker_.drop(packet.mbuf, Drop::hold_queue_full);
        return;
    }
    make_room(buffers, slot);
    slot.buffers += buffers;
    buffer_count_ += buffers;
    Node* const node = std::exchange(free_nodes_, free_nodes_->next);
    *node = {packet};
    (slot.size++ == 0 ? slot.first : slot.last->next) = node;
    slot.last = node;
    packet_count_.store(packet_count() + 1, std::memory_order_relaxed);
}

void HoldQueue::settle(const Destination& destination) {
    Slot* const slot = slot_of_.find(destination);
    if (slot == nullptr) {
        return;
    }
    const bool has_route = destination.is_sought() && is_found(*slot);
    // The key is copied, because the slot may be used again meanwhile.
    drain(*slot, [&, key = destination](const Packet& packet) {
        if (has_route) {
            ip_forward(worker_, packet);
        } else if (key.is_sought() || !try_output(worker_, packet, key)) {
            worker_.reject(packet, Drop::unresolved, IcmpError::host_unreachable);
        }
    });
}

void HoldQueue::release_held(const Destination& destination) {
    settle(destination);
    release_sought(destination);
}

void HoldQueue::release_sought(const Destination& neighbor) {
    if (sought_count_ == 0 || neighbor.is_group() || neighbor.is_sought()) {
        return;
    }
    const auto sought = Destination::sought(worker_.tables().interface(neighbor.interface()).vrf, neighbor.address());
    if (const Slot* const slot = slot_of_.find(sought); slot != nullptr && is_found(*slot)) {
        settle(sought);
    }
}

bool HoldQueue::is_found(const Slot& sought) const {
    const RouteTable& routes = *worker_.tables().interface(sought.first->packet.interface).routes;
    const NextHopGroup* const route = routes.find_either(sought.key.address());
    return route == nullptr || route->kind != NextHopGroup::Kind::search;
}

void HoldQueue::tick() {
    const std::uint64_t now = worker_.now();
    if (packet_count() == 0 || now < next_tick_) [[likely]] {
        return;
    }
    next_tick_ = now + worker_.cycles_in(tick_interval);
    const std::uint64_t patience = worker_.cycles_in(longest_hold);
    for (Slot& slot : slots_) {
        if (slot.size != 0 && now - slot.since > patience) {
            settle(slot.key);
        } else if (slot.size != 0 && now >= slot.ask_at) {
            ask(slot);
        }
    }
}

std::uint16_t HoldQueue::sender_of(const Packet& packet) const {
    IpAddress source;
    if (const auto* ipv4 = header_at<Ipv4Header>(head_of(packet.mbuf));
        packet.type == EtherType::ipv4 && ipv4 != nullptr) {
        source = IpAddress::from_ipv4(ipv4->source);
    } else if (const auto* ipv6 = header_at<Ipv6Header>(head_of(packet.mbuf));
               packet.type == EtherType::ipv6 && ipv6 != nullptr) {
        source = ipv6->source;
    }
    return Destination::neighbor(packet.interface, source).hash(seed_) % open_by_sender_.size();
}

bool HoldQueue::is_rare(const Slot& slot) const {
    return open_by_sender_[slot.sender] <= few_destinations;
}

HoldQueue::Slot& HoldQueue::open(const Destination& destination, const Packet& packet) {
    // With fewer packets than slots, one is sure to be free.
    const std::size_t search = packet_count() < slots_.size() ? slots_.size() : longest_search;
    for (std::size_t passed = 0; passed < search && slots_[next_slot_].size != 0; ++passed) {
        next_slot_ = (next_slot_ + 1) % slots_.size();
    }
    for (unsigned passed = 0; passed < longest_search && is_spared(slots_[next_slot_]); ++passed) {
        next_slot_ = (next_slot_ + 1) % slots_.size();
    }
    Slot& slot = slots_[next_slot_];
    next_slot_ = (next_slot_ + 1) % slots_.size();
    discard(slot, Drop::hold_queue_full);
    slot.key = destination;
    slot.is_own = packet.origin == Origin::local;
    slot.sender = sender_of(packet);
    ++open_by_sender_[slot.sender];
    sought_count_ += destination.is_sought() ? 1 : 0;
    slot.since = slot.ask_at = worker_.now();
    slot_of_.insert(slot);
    ask(slot);
    return slot;
}

void HoldQueue::make_room(unsigned buffers, const Slot& taker) {
    unsigned passed = 0;
    for (std::size_t index = next_slot_; buffer_count_ + buffers > limits::held_packets;
         index = (index + 1) % slots_.size()) {
        if (is_spared(slots_[index]) && passed < longest_search) {
            ++passed;
        } else if (&slots_[index] != &taker) {
            discard(slots_[index], Drop::hold_queue_full);
        }
    }
}

void HoldQueue::ask(Slot& slot) {
    const event::Miss miss{slot.key, !slot.is_own && !is_rare(slot)};
    const auto tell = [&](EventClass event_class) { return !worker_.tell_control(event_class, miss); };
    if (slot.is_own ? tell(EventClass::own_miss)
                    : (is_rare(slot) && tell(EventClass::rare_miss)) || tell(EventClass::miss)) {
        slot.ask_at = worker_.now() + worker_.cycles_in(ask_interval);
    }
}

void HoldQueue::discard(Slot& slot, Drop reason) {
    drain(slot, [&](const Packet& packet) { worker_.drop(packet.mbuf, reason); });
}

}  // namespace isthmus
