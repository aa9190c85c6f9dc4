// One port of an RDMA adapter, opened through libibverbs. Whatever is made on it keeps it open.
#pragma once

#include "dataplane/verbs/owned.hpp"
#include "lib/ib/adapter_name.hpp"
#include "lib/ib/management.hpp"
#include "lib/ib/port_info.hpp"
#include "lib/roce/kernel_gids.hpp"

struct ibv_context;
struct ibv_device;
struct ibv_pd;

namespace isthmus::verbs {

class Adapter {
public:
    struct Limits {
        unsigned queue_depth = 0;
        unsigned segments = 0;  // of one request
        unsigned groups = 0;
        unsigned completions = 0;
        unsigned shared_depth = 0;  // zero without shared receive queues
        unsigned shared_segments = 0;
    };

    static Result<std::shared_ptr<Adapter>> open(const AdapterName& name);
    /// Every port of every device, or why a device cannot be opened.
    static std::vector<Result<std::shared_ptr<Adapter>>> open_all();

    /// As it is now. On RoCE only the state and the MTU mean anything. P_Keys that are given are not read again.
    Result<PortInfo> query_port(const std::vector<Pkey>* pkeys = nullptr) const;
    /// RoCE: the kernel's whole table, in the order of its indexes.
    Result<std::vector<KernelGid>> query_gids() const;
    /// RoCE: that of its network interface.
    unsigned ethernet_mtu() const;

    /// By device and number.
    const AdapterName& name() const { return name_; }
    Guid guid() const { return guid_; }
    LinkLayer link_layer() const { return link_layer_; }
    const Limits& limits() const { return limits_; }
    /// Virtual functions are told apart by GID alone, so each of their packets needs a GRH.
    bool needs_grh() const { return needs_grh_; }
    /// The kernel's. Empty if the adapter is not a device on a bus.
    std::string driver() const;
    std::optional<unsigned> numa_node() const;

    ibv_context* context() const { return context_.get(); }
    ibv_pd* domain() const { return domain_.get(); }

private:
    Adapter(Owned<ibv_context> context, AdapterName name);
    /// With the number of ports that the device has.
    static Result<std::shared_ptr<Adapter>> open(ibv_device* device, std::uint8_t number, unsigned& port_count);
    Result<> identify();

    Owned<ibv_context> context_;
    Owned<ibv_pd> domain_;
    AdapterName name_;
    Guid guid_;
    LinkLayer link_layer_{};
    Limits limits_;
    bool needs_grh_ = false;
};

/// Whether the kernel's IPoIB driver is loaded, and so may use any InfiniBand port at any time.
bool is_ipoib_loaded();
/// Whether the kernel's connection manager is, which leaves no connection requests for us.
bool is_kernel_cm_loaded();
inline constexpr const char* kernel_cm_obstacle =
    "the kernel's module ib_cm takes all connection requests; unload it with the modules that pull it in (`modprobe -r "
    "ib_ipoib rdma_ucm rdma_cm ib_cm`), which costs this host its own IPoIB interfaces and all that uses rdma_cm, such "
    "as NFS and NVMe over RDMA";

}  // namespace isthmus::verbs
