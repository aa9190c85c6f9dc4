// All the routes that are known. For each prefix the best one is published to the workers.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "control/ip/interface.hpp"
#include "control/ip/route_type.hpp"

namespace isthmus {

class Routes {
public:
    using Type = RouteType;

    struct Key {
        std::uint16_t vrf = 0;
        Prefix to;

        bool operator==(const Key&) const = default;
        /// The order of the fields, with the address compared as one number.
        bool operator<(const Key& other) const {
            return std::tuple{vrf, to_number(to.address.bytes), to.length} <
                   std::tuple{other.vrf, to_number(other.to.address.bytes), other.to.length};
        }
    };
    struct Route {
        Type type{};
        std::uint32_t metric = 0;
        const NextHopGroup* hops = nullptr;
        const NextHopGroup* published = nullptr;  // those of its hops that are up, if it is the best route
    };

    using Table = std::multimap<Key, Route>;

    Routes(const Services& services, const Interfaces& interfaces);
    ~Routes();

    /// A route of a `kind` that discards has no hops.
    void add(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric, std::vector<NextHop> hops,
             NextHopGroup::Kind kind = NextHopGroup::Kind::forward);
    /// To replace a route without a gap, add the new one first.
    void remove(Table::const_iterator route);
    /// The oldest route of the prefix that has this type and metric, if there is one.
    void remove(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric);

    /// After links have gone up or down. The work is done from the event loop, in slices.
    void reselect();

    const Table& all() const { return routes_; }

private:
    using Iterator = Table::iterator;

    struct GroupHash {
        std::size_t operator()(const NextHopGroup& group) const;
    };

    /// Whether the state of the links has a say in what is published for the prefix whose first route this is.
    bool has_choice(Iterator first) const;
    void reselect_slice();
    void select(Iterator first);
    const NextHopGroup* acquire(NextHopGroup group);
    void remove_shortcut(const NextHopGroup& group);
    void release(const NextHopGroup* group);

    Tables& tables_;
    const Interfaces& interfaces_;
    Table routes_;
    // With the number of their users.
    std::pmr::unordered_map<NextHopGroup, std::size_t, GroupHash> groups_{&table_memory()};
    // The prefixes with a choice. They are gone through in a circle, so that a link that keeps
    // changing does not keep the last ones waiting.
    std::set<Key> choices_;
    Key last_choice_;
    std::size_t outdated_choices_ = 0;
    Trigger reselect_timer_;
};

}  // namespace isthmus
