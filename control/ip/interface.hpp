#pragma once

#include <map>
#include <ranges>
#include <set>

#include "control/link/link.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

/// An address that gateways share, and that this one holds now.
struct VirtualAddress {
    IpAddress address;
    std::optional<MacAddress> mac;  // the virtual router's; absent if it goes by the interface's own link address
    bool is_leaving = false;        // another gateway has been asked to take it

    bool operator==(const VirtualAddress&) const = default;
};

/// An IP interface: a configured one, or the underlay of some GID entries.
struct Interface {
    InterfaceId id{};
    std::string name;
    std::size_t port = 0;
    std::size_t vrf = 0;  // its place in Tables::vrfs
    VlanId vlan;
    std::vector<Prefix> addresses;  // with the link-local one, if it speaks IPv6
    bool is_underlay = false;
    std::vector<InterfaceId> open_to;
    std::set<IpAddress> subscriptions;  // the operator's
    std::unique_ptr<Link> link;
    Duties duties;
    bool stands_by = false;  // it has virtual addresses, and another gateway holds them all
    std::vector<VirtualAddress> virtual_addresses;

    /// As its own, or as a virtual address that it holds now.
    bool owns(const IpAddress& address) const;
    /// Null unless it holds `address` as a virtual one.
    const VirtualAddress* find_virtual(const IpAddress& address) const;
    /// What neighbours are told to send to for one of its addresses. `own` is one of the link's stations.
    LinkAddress link_address_for(const IpAddress& address, const Station& own) const;
    bool has_address_in(Family family) const;
    bool is_on_link(const IpAddress& address) const;
    /// Its best address for talking to `peer`: in the same subnet, else of the same scope, else any of that family.
    std::optional<IpAddress> source_for(const IpAddress& peer) const;
};

class Interfaces {
public:
    Interface& add(Interface interface);
    /// Packets on their way may still name it, so it stays behind its id, without addresses, on a link that is down.
    void remove(InterfaceId id, std::unique_ptr<Link> dead_link);

    Interface& operator[](InterfaceId id) { return *by_id_.at(static_cast<std::size_t>(id)); }
    const Interface& operator[](InterfaceId id) const { return *by_id_.at(static_cast<std::size_t>(id)); }
    /// False once it has been removed.
    bool contains(InterfaceId id) const { return present_.contains(id); }
    /// Null if there is none. Underlays are found too.
    const Interface* find(std::string_view name) const;
    /// A configured one, for an operator who names it.
    Result<const Interface*> named(std::string_view name) const;
    /// In the order of their ids.
    auto begin() const { return std::views::values(present_).begin(); }
    auto end() const { return std::views::values(present_).end(); }

    /// As Interface::source_for(), but an interface with no address of that scope borrows one from its VRF.
    std::optional<IpAddress> source_for(const Interface& interface, const IpAddress& peer) const;

private:
    std::map<InterfaceId, Interface> present_;
    std::map<InterfaceId, Interface> removed_;
    std::vector<Interface*> by_id_;
};

}  // namespace isthmus
