// Bounds what peers can make us keep and send, such that no single one uses up the share of the others.
#pragma once

#include <map>

#include "lib/base/pace.hpp"
#include "lib/cm/peer.hpp"

namespace isthmus::cm {

/// Counts something for each peer, and for all.
class Tally {
public:
    void add(const Peer& peer);
    void remove(const Peer& peer);
    std::size_t of(const Peer& peer) const;
    std::size_t total() const { return total_; }

private:
    std::map<Peer, std::size_t> counts_;
    std::size_t total_ = 0;
};

struct Quota {
    std::size_t each = 0;
    std::size_t shared = 0;  // beyond this there is room only for peers that have nothing
    std::size_t total = 0;

    bool has_room(const Tally& tally, const Peer& peer) const {
        const std::size_t held = tally.of(peer);
        return held < each && tally.total() < (held == 0 ? total : shared);
    }
};

/// For the answers that belong to no connection.
class AnswerLimiter {
public:
    explicit AnswerLimiter(std::uint64_t seed) : seed_(seed) {}

    bool admit(const Peer& peer, Instant now);

private:
    std::uint64_t seed_;
    std::array<Pace<1000, 256>, 256> by_peer_;  // hashed, so that forged sources take no memory
    Pace<10'000, 1024> overall_;
};

}  // namespace isthmus::cm
