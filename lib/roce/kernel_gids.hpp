// The GID table of a RoCE adapter belongs to the kernel. Here is how entries are chosen from it, and when a queue pair
// could take another entry's packets for its own.
#pragma once

#include <isthmus/gid_table.hpp>

#include "lib/base/result.hpp"

namespace isthmus {

struct KernelGid {
    unsigned index = 0;  // holds only until the table next changes
    GidKey key;
    std::uint8_t prefix_length = 128;
    unsigned interface_index = 0;
    std::string interface;  // empty if it is in another network namespace, which hides its MAC, VLAN and prefix too
    unsigned mtu = 0;       // the interface's; zero is unknown

    bool is_hidden() const { return interface.empty(); }
    bool operator==(const KernelGid&) const = default;
};

struct GidSelector {
    GidEntry entry;           // as it is to be used; an all-zero MAC matches any
    bool is_default = false;  // the address is the link-local one that comes from the port's MAC
};

/// Of several that match, the one on the oldest interface.
Result<KernelGid> select_gid(const GidSelector& selector, std::span<const KernelGid> table);

/// An entry that a queue pair accepts, and where it stands in the kernel's table.
struct SelectedGid {
    GidEntry entry;
    KernelGid kernel;
};

/// Every VLAN has the link-local subnet, so such a source does not show that a packet came by this entry's.
inline bool takes_multicast_from(const GidEntry& entry, const Gid& source) {
    return entry.reaches(source) && (!source.is_link_local() || entry.key.gid.is_link_local());
}

/// A completion names no VLAN, MAC or GID index, and for multicast not even an address of ours. Fails if that leaves
/// the packets of another entry indistinguishable, unless the link's Q_Key is its own and so keeps them out.
Result<> check_distinct(std::span<const SelectedGid> accepted, std::span<const KernelGid> table, bool has_own_qkey);

std::string to_string(const KernelGid& row);

}  // namespace isthmus
