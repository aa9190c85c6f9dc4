#include "dataplane/verbs/adapter.hpp"

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <filesystem>

#include "dataplane/kernel/netlink.hpp"
#include "dataplane/kernel/sysfs.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::verbs {
namespace {

class DeviceList {
public:
    DeviceList() {
        // Without this a provider keeps its memory for each object of a device that has been removed.
        [[maybe_unused]] static const int once = setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
        int count = 0;
        list_.reset(ibv_get_device_list(&count));
        devices_ = {list_.get(), list_ ? static_cast<std::size_t>(count) : 0};
    }

    auto begin() const { return devices_.begin(); }
    auto end() const { return devices_.end(); }

    std::string summary() const {
        std::string names;
        for (ibv_device* device : devices_) {
            names += (names.empty() ? "" : ", ") + printable(ibv_get_device_name(device));
        }
        return names.empty() ? "this machine has none that libibverbs can use" : "this machine has " + names;
    }

private:
    std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_{nullptr, ibv_free_device_list};
    std::span<ibv_device*> devices_;
};

std::filesystem::path sysfs_folder(const std::string& device) {
    return std::filesystem::path{"/sys/class/infiniband"} / device;
}

bool is_present(const std::filesystem::path& path) {
    std::error_code unreadable;
    return std::filesystem::exists(path, unreadable);
}

Rate rate_of(const ibv_port_attr& port) {
    constexpr std::array<double, 5> lanes_by_bit{1, 4, 8, 12, 2};
    constexpr std::array<double, 8> lane_speed_by_bit{2.5, 5, 10, 10, 14, 25, 50, 100};
    const unsigned width = std::countr_zero(port.active_width);
    const unsigned speed = std::countr_zero(port.active_speed);
    return width < lanes_by_bit.size() && speed < lane_speed_by_bit.size()
               ? Rate::of(lanes_by_bit[width] * lane_speed_by_bit[speed])
               : Rate{};
}

PortState state_of(const ibv_port_attr& port) {
    return static_cast<PortState>(std::clamp(port.state, IBV_PORT_DOWN, IBV_PORT_ACTIVE));
}

/// An index may be that of an interface in another namespace, so ours counts only if it has the address.
KernelGid describe(const ibv_gid_entry& entry, const std::map<unsigned, kernel::Interface>& interfaces) {
    KernelGid row{.index = entry.gid_index,
                  .key = {.gid = std::bit_cast<Gid>(entry.gid),
                          .version = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? RoceVersion::v2 : RoceVersion::v1},
                  .interface_index = entry.ndev_ifindex};
    const auto found = interfaces.find(entry.ndev_ifindex);
    if (found == interfaces.end()) {
        return row;
    }
    const kernel::Interface& interface = found->second;
    const GidEntry derived = GidEntry::link_local(interface.mac);
    const auto address = std::ranges::find(interface.addresses, IpAddress::from_gid(row.key.gid), &Prefix::address);
    if (address != interface.addresses.end() || derived.key.gid == row.key.gid) {
        row.key.mac = interface.mac;
        row.key.vlan = interface.vlan;
        row.prefix_length = address != interface.addresses.end() ? address->gid_length() : derived.prefix_length;
        row.interface = printable(interface.name);
        row.mtu = interface.mtu;
    }
    return row;
}

Result<std::map<unsigned, kernel::Interface>> list_interfaces() {
    return kernel::Netlink::for_requests().and_then([](kernel::Netlink&& netlink) { return netlink.interfaces(); });
}

}  // namespace

Adapter::Adapter(Owned<ibv_context> context, AdapterName name)
    : context_(std::move(context)), domain_(nullptr, ibv_dealloc_pd), name_(std::move(name)) {}

Result<std::shared_ptr<Adapter>> Adapter::open(const AdapterName& name) {
    if (name.guid) {
        std::string others;
        for (const auto& adapter : open_all()) {
            if (adapter && (*adapter)->guid() == name.guid) {
                return adapter;
            }
            others += "; " + (adapter ? fmt::format("{} has {}", (*adapter)->name(), (*adapter)->guid())
                                      : adapter.error().message);
        }
        return fail("no RDMA port has this GUID{}", others.empty() ? "; " + DeviceList{}.summary() : others);
    }
    const DeviceList devices;
    for (ibv_device* device : devices) {
        if (ibv_get_device_name(device) == name.device) {
            unsigned port_count = 0;
            return open(device, name.port_number, port_count);
        }
    }
    if (is_present(sysfs_folder(name.device))) {
        return fail(
            "the kernel has this device, but libibverbs cannot use it; load the module ib_uverbs, install "
            "ibverbs-providers, and in a container pass in /dev/infiniband");
    }
    return fail("there is no such RDMA device; {}. `isthmus doctor` lists them", devices.summary());
}

std::vector<Result<std::shared_ptr<Adapter>>> Adapter::open_all() {
    std::vector<Result<std::shared_ptr<Adapter>>> ports;
    for (ibv_device* device : DeviceList{}) {
        for (unsigned number = 1, port_count = 1; number <= port_count; ++number) {
            ports.push_back(open(device, number, port_count).map_error([&](const Error& cause) {
                return Error{fmt::format("{}/{}: {}", printable(ibv_get_device_name(device)), number, cause.message)};
            }));
        }
    }
    return ports;
}

Result<std::shared_ptr<Adapter>> Adapter::open(ibv_device* device, std::uint8_t number, unsigned& port_count) {
    if (device->transport_type != IBV_TRANSPORT_IB) {
        return fail("the device is neither InfiniBand nor RoCE");
    }
    Owned<ibv_context> context{ibv_open_device(device), ibv_close_device};
    if (!context) {
        return fail("cannot open the device ({}); check the permissions of /dev/infiniband/{}", system_cause(),
                    printable(device->dev_name));
    }
    ibv_device_attr attributes{};
    if (const int status = ibv_query_device(context.get(), &attributes); status != 0) {
        return fail("cannot query the device: {}", system_cause(status));
    }
    port_count = attributes.phys_port_cnt;
    if (number > port_count) {
        return fail("the device has no port {}; 'port-number' goes up to {}", number, port_count);
    }
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    std::shared_ptr<Adapter> adapter{new Adapter{std::move(context), {ibv_get_device_name(device), number}}};
    adapter->limits_ = {static_cast<unsigned>(std::min(attributes.max_qp_wr, attributes.max_cqe)),
                        static_cast<unsigned>(attributes.max_sge),
                        static_cast<unsigned>(attributes.max_mcast_grp),
                        static_cast<unsigned>(attributes.max_cqe),
                        static_cast<unsigned>(attributes.max_srq == 0 ? 0 : attributes.max_srq_wr),
                        static_cast<unsigned>(attributes.max_srq_sge)};
    return adapter->identify().map([&] { return adapter; });
}

Result<> Adapter::identify() {
    ibv_port_attr port{};
    if (const int status = ibv_query_port(context(), name_.port_number, &port); status != 0) {
        return fail("cannot query the port: {}", system_cause(status));
    }
    link_layer_ = port.link_layer == IBV_LINK_LAYER_ETHERNET ? LinkLayer::ethernet : LinkLayer::infiniband;
    needs_grh_ = link_layer_ == LinkLayer::ethernet || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
    if (ibv_gid first{}; ibv_query_gid(context(), name_.port_number, 0, &first) == 0) {
        guid_ = guid_in(std::bit_cast<Gid>(first));
    }
    domain_.reset(ibv_alloc_pd(context()));
    return domain_ ? Result<>{} : fail("cannot allocate a protection domain: {}", system_cause());
}

Result<PortInfo> Adapter::query_port(const std::vector<Pkey>* pkeys) const {
    // A driver that cannot take a device from its users, such as rxe, sends no event and waits until they close it.
    if (const std::filesystem::path node = context()->device->dev_path;
        !is_present(node) && is_present(node.parent_path())) {
        return fail("the device is being removed");
    }
    ibv_port_attr port{};
    if (const int status = ibv_query_port(context(), name_.port_number, &port); status != 0) {
        return fail("cannot query the port: {}", system_cause(status));
    }
    PortInfo info{.state = state_of(port), .mtu = mtu_of_code(port.active_mtu)};
    if (link_layer_ == LinkLayer::ethernet) {
        info.pkeys = {default_pkey};
        return info;
    }
    ibv_gid gid{};
    if (ibv_query_gid(context(), name_.port_number, 0, &gid) != 0) {
        return fail("cannot read the port's GID: {}", system_cause());
    }
    info.gid = std::bit_cast<Gid>(gid);
    info.lid = {port.lid};
    info.manager = {port.sm_lid};
    info.manager_level = port.sm_sl;
    info.rate = rate_of(port);
    if (pkeys != nullptr) {
        info.pkeys = *pkeys;
        return info;
    }
    for (int index = 0; index < port.pkey_tbl_len; ++index) {
        __be16 pkey = 0;
        if (ibv_query_pkey(context(), name_.port_number, index, &pkey) != 0) {
            return fail("cannot read the port's P_Key table: {}", system_cause());
        }
        info.pkeys.push_back({be16toh(pkey)});
    }
    return info;
}

Result<std::vector<KernelGid>> Adapter::query_gids() const {
    // The call takes all ports of the device at once, and says only that there was too little room.
    constexpr std::size_t most_entries = 1 << 16;
    std::vector<ibv_gid_entry> entries;
    ssize_t count = -EINVAL;
    for (std::size_t room = 64; count == -EINVAL && room <= most_entries; room *= 4) {
        entries.resize(room);
        count = ibv_query_gid_table(context(), entries.data(), room, 0);
    }
    if (count < 0) {
        return fail("cannot read the GID table: {}", system_cause(static_cast<int>(-count)));
    }
    return list_interfaces().map([&](const auto& interfaces) {
        std::vector<KernelGid> table;
        for (const ibv_gid_entry& entry : std::span{entries}.first(count)) {
            if (entry.port_num == name_.port_number) {
                table.push_back(describe(entry, interfaces));
            }
        }
        return table;
    });
}

unsigned Adapter::ethernet_mtu() const {
    const unsigned carried = query_port().value_or(PortInfo{.mtu = smallest_ib_mtu}).mtu;
    const auto table = query_gids();
    const auto interfaces = list_interfaces();
    if (table && !table->empty() && interfaces && interfaces->contains(table->front().interface_index)) {
        if (const unsigned mtu = interfaces->at(table->front().interface_index).mtu; ib_mtu_within(mtu) <= carried) {
            return mtu;
        }
    }
    return carried + roce_overhead;
}

std::string Adapter::driver() const {
    return kernel::read_link(sysfs_folder(name_.device) / "device/driver");
}

std::optional<unsigned> Adapter::numa_node() const {
    return kernel::read_number(sysfs_folder(name_.device) / "device/numa_node");
}

// Its interfaces may be in any network namespace, where they cannot be seen from here.
bool is_ipoib_loaded() {
    return is_present("/sys/module/ib_ipoib") || !is_present("/sys/module");
}

bool is_kernel_cm_loaded() {
    return is_present("/sys/module/ib_cm");
}

}  // namespace isthmus::verbs
