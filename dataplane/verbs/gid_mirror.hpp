// The GID entries of an adapter's port. Ours keep their indexes, while the kernel's come, go and move.
#pragma once

#include <map>

#include "lib/ib/port_info.hpp"
#include "lib/roce/kernel_gids.hpp"

namespace isthmus::verbs {

class GidMirror {
public:
    /// On InfiniBand there are no selectors, and one entry.
    explicit GidMirror(const std::vector<GidSelector>& selectors);

    /// RoCE. The table must have room for it, and no such entry.
    GidIndex add(const GidSelector& selector);
    void remove(GidIndex index);

    /// InfiniBand.
    void follow(const PortInfo& port);
    /// RoCE. False if nothing has changed.
    bool follow(std::vector<KernelGid> kernel_table);

    const GidTable& table() const { return table_; }
    /// In the order in which they were added.
    const std::vector<GidIndex>& indexes() const { return indexes_; }
    const std::vector<KernelGid>& kernel_table() const { return kernel_table_; }
    /// The kernel's entry that stands for ours now, or why there is none.
    Result<KernelGid> locate(GidIndex index) const;

private:
    void take_kernel_keys();

    GidTable table_;
    std::vector<GidIndex> indexes_;
    std::map<GidIndex, GidSelector> selectors_;
    std::vector<KernelGid> kernel_table_;
};

}  // namespace isthmus::verbs
