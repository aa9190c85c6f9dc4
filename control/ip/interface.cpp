#include "control/ip/interface.hpp"

#include <algorithm>

#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus {

bool Interface::owns(const IpAddress& address) const {
    return std::ranges::count(addresses, address, &Prefix::address) != 0 || find_virtual(address) != nullptr;
}

const VirtualAddress* Interface::find_virtual(const IpAddress& address) const {
    const auto found = std::ranges::find(virtual_addresses, address, &VirtualAddress::address);
    return found == virtual_addresses.end() ? nullptr : &*found;
}

LinkAddress Interface::link_address_for(const IpAddress& address, const Station& own) const {
    const VirtualAddress* const shared = find_virtual(address);
    return shared != nullptr && shared->mac ? LinkAddress{*shared->mac} : own.address;
}

bool Interface::has_address_in(Family family) const {
    return std::ranges::any_of(addresses, [&](const Prefix& own) { return own.address.family() == family; });
}

bool Interface::is_on_link(const IpAddress& address) const {
    return address.is_link_local() || std::ranges::any_of(addresses, [&](const Prefix& own) {
               return own.contains(address) && own.broadcast() != address;
           });
}

std::optional<IpAddress> Interface::source_for(const IpAddress& peer) const {
    const auto rank = [&](const Prefix& own) {
        return std::tuple{own.address.family() == peer.family(), own.contains(peer),
                          own.address.is_link_local() == peer.is_link_local()};
    };
    const auto best = std::ranges::max_element(addresses, {}, rank);
    if (best == addresses.end() || best->address.family() != peer.family()) {
        return std::nullopt;
    }
    return best->address;
}

Interface& Interfaces::add(Interface interface) {
    const InterfaceId id = interface.id;
    const auto index = static_cast<std::size_t>(id);
    removed_.erase(id);
    by_id_.resize(std::max(by_id_.size(), index + 1));
    by_id_[index] = &present_.emplace(id, std::move(interface)).first->second;
    return *by_id_[index];
}

void Interfaces::remove(InterfaceId id, std::unique_ptr<Link> dead_link) {
    Interface& interface = removed_.insert(present_.extract(id)).position->second;
    interface.addresses.clear();
    interface.virtual_addresses.clear();
    interface.open_to.clear();
    interface.duties = {};
    interface.link = std::move(dead_link);
}

const Interface* Interfaces::find(std::string_view name) const {
    const auto found = std::ranges::find(*this, name, &Interface::name);
    return found == end() ? nullptr : &*found;
}

Result<const Interface*> Interfaces::named(std::string_view name) const {
    const Interface* const found = find(name);
    if (found == nullptr || found->is_underlay) {
        return fail("there is no interface {}; `isthmus show interfaces` lists them", quote(name));
    }
    return found;
}

std::optional<IpAddress> Interfaces::source_for(const Interface& interface, const IpAddress& peer) const {
    const auto has_scope = [&](const std::optional<IpAddress>& source) {
        return source && (!source->is_link_local() || peer.is_link_local());
    };
    const auto own = interface.source_for(peer);
    if (has_scope(own) || peer.is_link_local()) {
        return own;
    }
    for (const Interface& other : *this) {
        if (const auto borrowed = other.vrf == interface.vrf ? other.source_for(peer) : std::nullopt;
            has_scope(borrowed)) {
            return borrowed;
        }
    }
    return own;
}

}  // namespace isthmus
