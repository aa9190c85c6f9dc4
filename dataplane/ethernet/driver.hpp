// What a DPDK device string says about its driver, where that differs from what the driver reports.
#pragma once

#include <optional>
#include <string>

#include <isthmus/types.hpp>

#include "lib/base/result.hpp"

namespace isthmus {

class Driver {
public:
    explicit Driver(std::string device) : device_(std::move(device)) {}

    bool is_pci() const;
    /// In full, as sysfs spells it.
    std::optional<std::string> pci_address() const;
    bool is_tap() const { return is("net_tap"); }
    /// It has no descriptors, filters or MTU setting: it moves whatever frames it is given.
    bool is_software() const;
    /// Its queues come from the device string, and frames for one that nobody polls would be lost.
    bool has_fixed_queues() const;
    /// Both ends must have the same number of queues, and only one is safe without being told.
    bool prefers_one_queue() const { return is("net_memif"); }

    /// Of a PCI device, if the machine says.
    std::optional<unsigned> numa_node() const;
    /// No IOMMU translates for it.
    bool needs_physical_addresses() const;

    /// The smallest mbuf that the driver accepts, whatever the MTU.
    unsigned least_buffer_size() const;

    /// What can be told before probing: the link layer, the kernel interface, the privilege, the MTU, and who
    /// else uses the port.
    Result<> check(unsigned mtu, bool carries_roce) const;
    /// Makes room for the Unix socket that it will listen on, if any: a killed gateway leaves that behind.
    Result<> clear_socket_path() const;
    /// What to try when probing fails.
    std::string probe_remedy() const;

    /// Gives the kernel's end of a tap a MAC other than ours, or a bridge would keep our frames for itself.
    void separate_kernel_mac(unsigned if_index, const MacAddress& ours) const;
    /// The link state, where the kernel knows it and the driver does not.
    std::optional<bool> kernel_link_state() const;

private:
    bool is(std::string_view driver) const;
    std::optional<std::string> argument(std::string_view key) const;
    unsigned number(std::string_view key, unsigned otherwise) const;
    /// The existing kernel interface that it sends through.
    std::optional<std::string> kernel_interface() const;
    std::optional<std::string> listening_path() const;
    Result<> check_af_packet(unsigned mtu) const;

    std::string device_;
};

}  // namespace isthmus
