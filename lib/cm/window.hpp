// Holds back REQs and DREQs, so that neither they nor their answers come faster than a worker passes MADs on.
#pragma once

#include <list>
#include <map>
#include <set>

#include "lib/base/pace.hpp"
#include "lib/cm/messages.hpp"
#include "lib/cm/peer.hpp"

namespace isthmus::cm {

/// Each peer has its own, so that a silent one delays no other. They take turns.
class Window {
public:
    /// A peer may get as many RTUs and REPs at the same time, and its worker takes a burst of 64.
    static constexpr std::size_t size = 16;

    void add(const Peer& peer, Id id);
    /// Whether it was waiting, unanswered or neither.
    void remove(const Peer& peer, Id id);
    /// One that may be sent now. It counts as unanswered from then on.
    std::optional<Id> take(Instant now);
    std::optional<Instant> next_turn() const;

    void note_answer(const Peer& peer, Instant now);
    /// For a peer that has a message here.
    Instant last_answer(const Peer& peer) const { return lanes_.at(peer).last_answer; }
    bool is_empty() const { return lanes_.empty(); }

private:
    struct Lane {
        std::list<Id> waiting;
        std::vector<Id> unanswered;
        Instant last_answer;
    };

    void review(const Peer& peer, const Lane& lane);

    std::map<Peer, Lane> lanes_;
    std::set<Peer> ready_;
    Peer last_served_;
    Pace<10'000, size> pace_;
};

}  // namespace isthmus::cm
