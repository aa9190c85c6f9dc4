#include "lib/cm/admission.hpp"

#include "lib/base/hash.hpp"

namespace isthmus::cm {

void Tally::add(const Peer& peer) {
    ++counts_[peer];
    ++total_;
}

void Tally::remove(const Peer& peer) {
    if (--counts_.at(peer) == 0) {
        counts_.erase(peer);
    }
    --total_;
}

std::size_t Tally::of(const Peer& peer) const {
    const auto found = counts_.find(peer);
    return found == counts_.end() ? 0 : found->second;
}

bool AnswerLimiter::admit(const Peer& peer, Instant now) {
    const std::uint64_t hash = mix(mix(peer.gid.bytes, seed_), std::uint64_t{peer.entry.value} << 16 | peer.lid.value);
    return by_peer_[hash % by_peer_.size()].admit(now) && overall_.admit(now);
}

}  // namespace isthmus::cm
