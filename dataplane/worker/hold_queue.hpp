// The packets that one worker holds while their destinations are being resolved. It allocates nothing after it is made.
#pragma once

#include "dataplane/tables/destination_map.hpp"
#include "dataplane/worker/counters.hpp"
#include "dataplane/worker/limits.hpp"

namespace isthmus {

class Worker;

class HoldQueue {
public:
    explicit HoldQueue(Worker& worker);

    /// Asks the control thread for a destination that is new. When the queue is full an old destination gives way,
    /// so that dead addresses cannot occupy it. Those of a sender that waits for many go first.
    void hold(const Destination& destination, const Packet& packet);

    /// Sends what is held for a destination that is in the tables. Anything newer must not be sent before this.
    void release(const Destination& destination) {
        if (packet_count() != 0) [[unlikely]] {
            release_held(destination);
        }
    }

    /// Sends what is held if the destination is in the tables, and otherwise reports it unreachable.
    void settle(const Destination& destination);

    /// Makes up for lost messages: asks again, and gives up in the end.
    void tick();

    std::size_t packet_count() const { return packet_count_.load(std::memory_order_relaxed); }

private:
    struct Node {
        Packet packet;
        Node* next = nullptr;
    };
    struct Slot : MapEntry {
        Node* first = nullptr;
        Node* last = nullptr;
        unsigned size = 0;
        unsigned buffers = 0;
        std::uint16_t sender = 0;  // of the first packet: a place in open_by_sender_
        bool is_own = false;       // asked for by a packet of ours, which a scan must not hold up
        std::uint64_t since = 0;
        std::uint64_t ask_at = 0;
    };

    void release_held(const Destination& destination);
    /// Routes again what has waited for the neighbour's interface to be found, if it has been.
    void release_sought(const Destination& neighbor);
    bool is_found(const Slot& sought) const;
    std::uint16_t sender_of(const Packet& packet) const;
    /// Whether it was opened by a sender that waits for few destinations, and so is not scanning.
    bool is_rare(const Slot& slot) const;
    bool is_spared(const Slot& slot) const { return slot.size != 0 && is_rare(slot); }
    Slot& open(const Destination& destination, const Packet& packet);
    /// The oldest destinations give way.
    void make_room(unsigned buffers, const Slot& taker);
    void ask(Slot& slot);
    void discard(Slot& slot, Drop reason);
    template <class Sink>
    void drain(Slot& slot, Sink sink);

    Worker& worker_;
    DestinationMap<Slot> slot_of_;
    std::array<Slot, limits::held_destinations> slots_;  // used in turn, so the next is the oldest
    std::size_t next_slot_ = 0;
    std::array<std::uint16_t, 1024> open_by_sender_{};  // slots in use, by a hash of the source address
    Destination::Seed seed_{random_seed(), random_seed()};
    std::array<Node, limits::held_packets> nodes_;
    Node* free_nodes_ = nullptr;
    std::atomic<std::size_t> packet_count_{0};
    unsigned buffer_count_ = 0;
    unsigned sought_count_ = 0;  // of slots
    std::uint64_t next_tick_ = 0;
};

}  // namespace isthmus
