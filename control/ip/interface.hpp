#pragma once

#include <deque>
#include <set>

#include "control/link/link.hpp"

namespace isthmus {

/// An IP interface: a configured one, or the underlay of some GID entries.
struct Interface {
    InterfaceId id{};
    std::string name;
    std::size_t port = 0;
    std::size_t vrf = 0;
    std::vector<Prefix> addresses;  // with the link-local one, if it speaks IPv6
    bool is_underlay = false;
    std::vector<InterfaceId> open_to;
    std::set<IpAddress> subscriptions;  // the operator's
    std::unique_ptr<Link> link;

    bool owns(const IpAddress& address) const;
    bool has_address_in(Family family) const;
    bool is_on_link(const IpAddress& address) const;
    /// Its best address for talking to `peer`: in the same subnet, else of the same scope, else any of that family.
    std::optional<IpAddress> source_for(const IpAddress& peer) const;
};

class Interfaces {
public:
    Interface& add(Interface interface) {
        interface.id = static_cast<InterfaceId>(all_.size());
        return all_.emplace_back(std::move(interface));
    }

    Interface& operator[](InterfaceId id) { return all_.at(static_cast<std::size_t>(id)); }
    const Interface& operator[](InterfaceId id) const { return all_.at(static_cast<std::size_t>(id)); }
    auto begin() const { return all_.begin(); }
    auto end() const { return all_.end(); }

    /// As Interface::source_for(), but an interface with no address of that scope borrows one from its VRF.
    std::optional<IpAddress> source_for(const Interface& interface, const IpAddress& peer) const;

private:
    std::deque<Interface> all_;
};

}  // namespace isthmus
