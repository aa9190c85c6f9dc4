// All the routes that are known. For each prefix the best one is published to the workers.
#pragma once

#include <map>

#include "control/ip/interface.hpp"

namespace isthmus {

class Routes {
public:
    enum class Type : std::uint8_t { local, broadcast, connected, configured };

    struct Key {
        std::uint16_t vrf = 0;
        Prefix to;

        auto operator<=>(const Key&) const = default;
    };
    struct Route {
        Type type{};
        std::uint32_t metric = 0;
        const NextHopGroup* hops = nullptr;
        const NextHopGroup* published = nullptr;  // those of its hops that are up, if it is the best route
    };

    Routes(Tables& tables, const Interfaces& interfaces) : tables_(tables), interfaces_(interfaces) {}

    void add(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric, std::vector<NextHop> hops);
    /// The local, broadcast and connected routes of its addresses.
    void add_addresses(const Interface& interface);
    NextHop next_hop(InterfaceId interface, const std::optional<IpAddress>& via) const;

    /// After links have gone up or down.
    void reselect();

    const std::multimap<Key, Route>& all() const { return routes_; }

private:
    using Iterator = std::multimap<Key, Route>::iterator;

    void select(Iterator first, Iterator last);
    const NextHopGroup* acquire(NextHopGroup group);
    void release(const NextHopGroup* group);

    Tables& tables_;
    const Interfaces& interfaces_;
    std::multimap<Key, Route> routes_;
    std::map<NextHopGroup, std::size_t> groups_;  // with the number of their users
};

}  // namespace isthmus
