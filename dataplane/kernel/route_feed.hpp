#pragma once

#include "dataplane/kernel/netlink.hpp"
#include "lib/route/table_mirror.hpp"

namespace isthmus::kernel {

/// Tells a mirror what Linux says about one routing table. Notices and listings share a socket, and so keep their
/// order.
class RouteFeed {
public:
    static Result<RouteFeed> open(std::uint32_t table);

    int descriptor() const { return netlink_.descriptor(); }
    Result<> begin_listing(TableMirror& mirror);
    /// Stops soon after `count` messages. An error ends the feed: Linux reports no second loss until the socket has
    /// been emptied, so only a new one can be trusted.
    Result<> read(TableMirror& mirror, std::size_t count);

private:
    RouteFeed(Netlink netlink, std::uint32_t table) : netlink_(std::move(netlink)), table_(table) {}

    Netlink netlink_;
    std::uint32_t table_;
};

}  // namespace isthmus::kernel
