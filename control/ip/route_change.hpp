// The way from the routes as they are to a blueprint's. Learned ones are left alone.
#pragma once

#include "control/blueprint.hpp"
#include "control/ip/routes.hpp"

namespace isthmus {

/// For each of a blueprint's VRFs and interfaces, which one it is in the tables, unless it has yet to be made.
struct Places {
    std::vector<std::optional<std::size_t>> vrfs;
    std::vector<std::optional<InterfaceId>> interfaces;
};

/// An address that has the same way before and after has it throughout. For that all routes come before any goes, the
/// longest prefixes and lowest metrics come first, and the shortest and highest go first.
///
/// The blueprint must outlive it, and no other change may begin until it has ended.
class RouteChange {
public:
    RouteChange(const Routes::Table& table, const Blueprint& blueprint, const Places& places);

    /// Does about a millisecond's work, once everything has its place. False when it has ended.
    bool advance(Routes& routes, const Places& places);

    /// Positions in the blueprint.
    const std::vector<std::size_t>& added() const { return added_; }
    const std::vector<Routes::Table::const_iterator>& removed() const { return removed_; }

private:
    const Blueprint& blueprint_;
    std::vector<std::size_t> added_;
    std::vector<Routes::Table::const_iterator> removed_;
    std::size_t done_ = 0;
};

}  // namespace isthmus
