#include "dataplane/verbs/gid_mirror.hpp"

#include "lib/base/format.hpp"
#include "lib/ib/native_framing.hpp"

namespace isthmus::verbs {

GidMirror::GidMirror(const std::vector<GidSelector>& selectors) {
    if (selectors.empty()) {
        indexes_.push_back(table_.add(unassigned_native_entry()).value());
    }
    for (const GidSelector& selector : selectors) {
        add(selector);
    }
}

// Only as the file has them are the entries known to differ: one may since have taken the MAC that the new one names.
GidIndex GidMirror::add(const GidSelector& selector) {
    for (const auto& [index, known] : selectors_) {
        table_.readdress(index, known.entry.key);
    }
    selectors_.emplace(indexes_.emplace_back(table_.add(selector.entry).value()), selector);
    take_kernel_keys();
    return indexes_.back();
}

void GidMirror::remove(GidIndex index) {
    table_.remove(index);
    selectors_.erase(index);
    std::erase(indexes_, index);
}

void GidMirror::follow(const PortInfo& port) {
    table_.readdress(indexes_.front(), native_key(port.gid, port.lid));
}

bool GidMirror::follow(std::vector<KernelGid> kernel_table) {
    // An address leaves its interface a moment before it leaves this table, and would meanwhile look like a stranger's.
    for (KernelGid& row : kernel_table) {
        const auto known = std::ranges::find(kernel_table_, row.index, &KernelGid::index);
        if (row.is_hidden() && known != kernel_table_.end() && known->key.gid == row.key.gid &&
            known->key.version == row.key.version && known->interface_index == row.interface_index) {
            row = *known;
        }
    }
    if (kernel_table == kernel_table_) {
        return false;
    }
    kernel_table_ = std::move(kernel_table);
    take_kernel_keys();
    return true;
}

void GidMirror::take_kernel_keys() {
    for (const GidIndex index : indexes_) {
        if (const auto found = locate(index)) {
            table_.readdress(index, found->key);
        }
    }
}

Result<KernelGid> GidMirror::locate(GidIndex index) const {
    const GidEntry* const entry = table_.find(index);
    if (entry == nullptr) {
        return fail("the port has no GID entry {}", index.slot());
    }
    return selectors_.empty() ? KernelGid{.key = entry->key} : select_gid(selectors_.at(index), kernel_table_);
}

}  // namespace isthmus::verbs
