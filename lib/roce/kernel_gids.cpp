#include "lib/roce/kernel_gids.hpp"

#include <algorithm>

#include "lib/base/format.hpp"
#include "lib/net/address.hpp"

namespace isthmus {
namespace {

std::string version_and_vlan(const GidKey& key) {
    return fmt::format("RoCE{}, {}", key.version,
                       key.vlan.is_tagged() ? fmt::format("VLAN {}", key.vlan.value) : "no VLAN");
}

bool has_address(const GidSelector& selector, const KernelGid& row) {
    return row.key.gid == (selector.is_default ? GidEntry::link_local(row.key.mac) : selector.entry).key.gid;
}

bool matches(const GidSelector& selector, const KernelGid& row) {
    const GidKey& wanted = selector.entry.key;
    return !row.is_hidden() && has_address(selector, row) && row.key.vlan == wanted.vlan &&
           row.key.version == wanted.version && (wanted.mac == MacAddress{} || row.key.mac == wanted.mac);
}

/// Unicast is told apart by its destination, and multicast only by whether its source is within reach.
bool resembles(const SelectedGid& own, const KernelGid& other) {
    if (other.key.network_type() != own.kernel.key.network_type() || other.index == own.kernel.index) {
        return false;
    }
    if (other.key.gid == own.kernel.key.gid) {
        return true;
    }
    if (other.is_hidden()) {
        return other.key.gid.is_link_local() == own.entry.key.gid.is_link_local();  // its subnet may be any
    }
    const bool shares_wire = other.key.vlan == own.kernel.key.vlan;
    return !shares_wire && (takes_multicast_from(own.entry, other.key.gid) ||
                            GidEntry{other.key, other.prefix_length}.is_on_link(own.entry.key.gid));
}

}  // namespace

Result<KernelGid> select_gid(const GidSelector& selector, std::span<const KernelGid> table) {
    const KernelGid* found = nullptr;
    const KernelGid* near_miss = nullptr;
    for (const KernelGid& row : table) {
        if (matches(selector, row) && (found == nullptr || row.interface_index < found->interface_index)) {
            found = &row;
        }
        near_miss = near_miss == nullptr && has_address(selector, row) ? &row : near_miss;
    }
    if (found != nullptr) {
        return *found;
    }
    const GidKey& key = selector.entry.key;
    return fail("the kernel's GID table has no entry for {} ({}{}); {}",
                selector.is_default ? "the port's link-local address" : to_string(IpAddress::from_gid(key.gid)),
                version_and_vlan(key), key.mac == MacAddress{} ? "" : fmt::format(", MAC {}", key.mac),
                near_miss != nullptr ? fmt::format("it has {}", *near_miss)
                                     : "give that address to the adapter's network interface, or to a VLAN on it");
}

Result<> check_distinct(std::span<const SelectedGid> accepted, std::span<const KernelGid> table, bool has_own_qkey) {
    for (const SelectedGid& own : accepted) {
        for (const KernelGid& other : table) {
            if (!resembles(own, other)) {
                continue;
            }
            const bool is_accepted = std::ranges::any_of(
                accepted, [&](const SelectedGid& selected) { return selected.kernel.index == other.index; });
            if (is_accepted || !has_own_qkey) {
                return fail("the adapter cannot tell packets for {} from those for {}; {}", own.kernel, other,
                            is_accepted ? "put the two on interfaces of their own, each with its own 'qkey'"
                                        : "give the link a 'qkey' of its own, on all of its nodes");
            }
        }
    }
    return {};
}

std::string to_string(const KernelGid& row) {
    const IpAddress address = IpAddress::from_gid(row.key.gid);
    return row.is_hidden() ? fmt::format("{} (RoCE{}) in another network namespace", address, row.key.version)
                           : fmt::format("{} ({}) on {}", address, version_and_vlan(row.key), row.interface);
}

}  // namespace isthmus
