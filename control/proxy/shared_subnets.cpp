#include "control/proxy/shared_subnets.hpp"

#include <algorithm>

#include "dataplane/ip/partitions.hpp"

namespace isthmus {

bool SharedSubnet::has(InterfaceId side) const {
    return std::ranges::count(sides, side) != 0;
}

void SharedSubnets::update() {
    std::map<std::pair<std::uint16_t, Prefix>, std::set<InterfaceId>> holders;
    for (const Interface& interface : interfaces_) {
        for (const Prefix& own : interface.addresses) {
            if (interface.duties.proxies_neighbors && !own.address.is_link_local()) {
                holders[{static_cast<std::uint16_t>(interface.vrf), own.network()}].insert(interface.id);
            }
        }
    }
    all_.clear();
    by_vrf_.clear();
    for (const auto& [subnet, sides] : holders) {
        if (sides.size() > 1) {
            by_vrf_[subnet.first].insert(subnet.second, all_.size());
            all_.push_back({subnet.first, subnet.second, {sides.begin(), sides.end()}});
        }
    }
}

const SharedSubnet* SharedSubnets::find(const HostKey& key) const {
    const auto index = by_vrf_.find(key.vrf);
    const auto position = index != by_vrf_.end() ? index->second.find(key.address) : std::nullopt;
    return position ? &all_[*position] : nullptr;
}

bool SharedSubnets::is_open(InterfaceId from, InterfaceId to) const {
    return from != to && partitions_allow(tables_, from, to);
}

std::vector<InterfaceId> SharedSubnets::beyond(const SharedSubnet& subnet, InterfaceId side) const {
    std::vector<InterfaceId> others = subnet.sides;
    std::erase_if(others, [&](InterfaceId other) { return !is_open(side, other); });
    return others;
}

bool SharedSubnets::stands_by(const SharedSubnet& subnet) const {
    return std::ranges::any_of(subnet.sides, [&](InterfaceId side) { return interfaces_[side].stands_by; });
}

bool SharedSubnets::gives_way(const SharedSubnet& subnet) const {
    const auto is_leaving = [&](InterfaceId side) {
        const std::vector<VirtualAddress>& held = interfaces_[side].virtual_addresses;
        return !held.empty() && std::ranges::all_of(held, &VirtualAddress::is_leaving);
    };
    return stands_by(subnet) || std::ranges::any_of(subnet.sides, is_leaving);
}

std::vector<IpAddress> SharedSubnets::own_addresses(const SharedSubnet& subnet, InterfaceId side) const {
    std::vector<IpAddress> own;
    std::ranges::transform(interfaces_[side].addresses, std::back_inserter(own), &Prefix::address);
    std::ranges::transform(interfaces_[side].virtual_addresses, std::back_inserter(own), &VirtualAddress::address);
    std::erase_if(own, [&](const IpAddress& address) { return !subnet.prefix.contains(address); });
    return own;
}

}  // namespace isthmus
