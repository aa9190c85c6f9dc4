// Runs the neighbour state machine: its actions go to the links, and its requests out as ARP or neighbour
// solicitations.
#pragma once

#include "control/ip/interface.hpp"
#include "lib/neighbor/cache.hpp"

namespace isthmus {

class Neighbors {
public:
    Neighbors(const Services& services, const Interfaces& interfaces);

    /// Called when a neighbour is gone, or could not be found. It must not call back.
    std::function<void(const NeighborKey&)> on_withdraw;

    /// Before anything else, and again at any time.
    void configure(const NeighborCache::Settings& settings) { cache_.configure(settings); }
    void add_permanent(const NeighborKey& key, const Station& station);
    void forget(const NeighborKey& key);
    void forget(InterfaceId interface);
    void resolve(const NeighborKey& key);
    /// False if the neighbour is not known, even now.
    bool hear(const NeighborKey& key, const NeighborCache::Claim& claim);

    std::optional<Station> find(const NeighborKey& key) const;
    const NeighborCache& cache() const { return cache_; }

private:
    void apply(const NeighborCache::Actions& actions);
    void solicit(const NeighborCache::Solicit& request) const;

    const Interfaces& interfaces_;
    NeighborCache cache_;
    Trigger timer_;
};

}  // namespace isthmus
