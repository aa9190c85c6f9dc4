// Finds the interface with the longest subnet around an address, in time that does not grow with their number.
#pragma once

#include <map>
#include <set>

#include "lib/net/address.hpp"

namespace isthmus::config {

class SubnetIndex {
public:
    /// The first interface to claim a subnet keeps it.
    void insert(const Prefix& subnet, std::size_t interface) {
        interfaces_.try_emplace(subnet.network(), interface);
        lengths_[static_cast<std::size_t>(subnet.address.family())].insert(subnet.length);
    }

    std::optional<std::size_t> find(const IpAddress& address) const {
        for (const std::uint8_t length : lengths_[static_cast<std::size_t>(address.family())]) {
            if (const auto found = interfaces_.find(Prefix{address, length}.network()); found != interfaces_.end()) {
                return found->second;
            }
        }
        return std::nullopt;
    }

private:
    std::map<Prefix, std::size_t> interfaces_;
    std::array<std::set<std::uint8_t, std::greater<>>, 2> lengths_;  // in use, by family
};

}  // namespace isthmus::config
