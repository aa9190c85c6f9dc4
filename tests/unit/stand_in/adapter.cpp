// The stand-in's objects, behind the entry points of libibverbs and libibumad.
#include "tests/unit/stand_in/adapter.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

namespace isthmus::stand_in {
namespace {

Adapter* instance = nullptr;

Adapter& adapter() {
    return *instance;
}

template <class T>
T* make(T object) {
    ++adapter().objects;
    return new T{std::move(object)};
}

template <class T>
int destroy(T* object) {
    --adapter().objects;
    delete object;
    return 0;
}

std::nullptr_t refuse(int number) {
    errno = number;
    return nullptr;
}

/// A request has 64 bytes of headers, then its segments or its inlined data, and fills whole blocks.
unsigned request_size(const ibv_qp_cap& wanted) {
    const unsigned body = std::max(16 * wanted.max_send_sge, wanted.max_inline_data + 4);
    return (64 + body + 63) / 64 * 64;
}

int mask_to_enter(ibv_qp_state state) {
    return IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY : 0) |
           (state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0);
}

int modify_reliable(Pair& pair, const ibv_qp_attr& attributes, int mask) {
    static const std::map<ibv_qp_state, int> masks{
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                          IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC},
        {IBV_QPS_ERR, 0}};
    const ibv_qp_state state = attributes.qp_state;
    if (state == IBV_QPS_RTR) {
        const std::scoped_lock resolved{adapter().resolving};
        if (adapter().connect_error != 0) {
            return adapter().connect_error;
        }
    }
    const std::scoped_lock lock{adapter().mutex};
    if (!adapter().require(
            mask == (IBV_QP_STATE | masks.at(state)) && (state == IBV_QPS_ERR || state == pair.state + 1),
            "a transition that an RC queue pair does not have") ||
        !adapter().require(attributes.qp_access_flags == 0, "remote access")) {
        return EINVAL;
    }
    pair.state = state;
    if (state == IBV_QPS_INIT) {
        pair.pkey_index = attributes.pkey_index;
    } else if (state == IBV_QPS_ERR) {
        flush(pair);
        adapter().events.push_back({.element = {.qp = &pair}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
    } else {
        pair.connection = attributes;
    }
    return 0;
}

}  // namespace

Adapter::Adapter(LinkLayer link_layer)
    : port{.state = IBV_PORT_ACTIVE, .active_mtu = IBV_MTU_4096, .pkey_tbl_len = 2, .lid = 5, .sm_lid = 1},
      data_path(strict_data_path()) {
    port.link_layer = link_layer == LinkLayer::ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
    instance = this;
}

Adapter::~Adapter() {
    instance = nullptr;
}

Adapter& Adapter::current() {
    return adapter();
}

void Adapter::add_address(const Prefix& address, std::uint16_t vlan) {
    const unsigned index = 1 + vlan;
    interfaces.try_emplace(index, kernel::Interface{"roce0." + std::to_string(vlan), {{2}}, 4200, VlanId{vlan}})
        .first->second.addresses.push_back(address);
    for (const ibv_gid_type type : {IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2}) {
        gids.push_back(
            {std::bit_cast<ibv_gid>(address.address.gid()), static_cast<std::uint32_t>(gids.size()), 1, type, index});
    }
}

bool Adapter::require(bool condition, const char* misuse) {
    if (!condition) {
        misuses.emplace_back(misuse);
    }
    return condition;
}

}  // namespace isthmus::stand_in

// The adapter's network interfaces are as imaginary as it is.
namespace isthmus::kernel {

Netlink::Netlink(mnl_socket* socket) : socket_(socket, nullptr) {}

Result<Netlink> Netlink::for_requests() {
    return Netlink{nullptr};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
Result<std::map<unsigned, Interface>> Netlink::interfaces() {
    return stand_in::Adapter::current().interfaces;
}

}  // namespace isthmus::kernel

using namespace isthmus::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ibv_device** ibv_get_device_list(int* count) {
    static ibv_device device{.transport_type = IBV_TRANSPORT_IB};
    static std::array<ibv_device*, 2> list{&device};
    *count = adapter().is_present ? 1 : 0;
    return list.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

const char* ibv_get_device_name(ibv_device* /*device*/) {
    return device_name;
}

ibv_context* ibv_open_device(ibv_device* device) {
    adapter().events.clear();
    return make(ibv_context{.device = device, .ops = adapter().data_path, .async_fd = eventfd(0, EFD_CLOEXEC)});
}

int ibv_close_device(ibv_context* context) {
    close(context->async_fd);
    return destroy(context);
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* attributes) {
    *attributes = {.max_qp_wr = static_cast<int>(adapter().queue_blocks),
                   .max_sge = static_cast<int>(adapter().most_segments),
                   .max_cqe = 1 << 22,
                   .max_mcast_grp = static_cast<int>(adapter().most_groups),
                   .max_srq = 64,
                   .max_srq_wr = 32767,
                   .max_srq_sge = static_cast<int>(adapter().most_segments),
                   .phys_port_cnt = 1};
    return 0;
}

int(ibv_query_port)(ibv_context* /*context*/, std::uint8_t /*port*/, _compat_ibv_port_attr* attributes) {
    *reinterpret_cast<ibv_port_attr*>(attributes) = adapter().port;
    return adapter().is_present ? 0 : EIO;
}

int ibv_query_gid(ibv_context* /*context*/, std::uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
    *gid = std::bit_cast<ibv_gid>(adapter().gid);
    return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, std::uint8_t /*port*/, int index, __be16* pkey) {
    *pkey = htobe16(adapter().pkeys.at(index));
    return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* /*context*/, ibv_gid_entry* entries, std::size_t room,
                             std::uint32_t /*flags*/, std::size_t /*entry_size*/) {
    return room < adapter().gids.size() ? -EINVAL : std::ranges::copy(adapter().gids, entries).out - entries;
}

int ibv_get_async_event(ibv_context* /*context*/, ibv_async_event* event) {
    if (adapter().events.empty()) {
        errno = adapter().is_present ? EAGAIN : EIO;
        return -1;
    }
    *event = adapter().events.front();
    adapter().events.pop_front();
    ++adapter().unacknowledged;
    return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {
    --adapter().unacknowledged;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return make(ibv_pd{context});
}

int ibv_dealloc_pd(ibv_pd* domain) {
    adapter().require(std::ranges::count(adapter().regions, domain, &ibv_mr::pd) == 0, "a domain in use was destroyed");
    return destroy(domain);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t size, std::uint64_t iova, unsigned access) {
    if (adapter().refuses_memory) {
        return refuse(ENOMEM);
    }
    adapter().require(iova == reinterpret_cast<std::uintptr_t>(address), "a region with addresses of its own");
    adapter().require((access & ~IBV_ACCESS_OPTIONAL_RANGE) == IBV_ACCESS_LOCAL_WRITE, "not just local write access");
    const auto key = static_cast<std::uint32_t>(++adapter().registrations);
    return adapter().regions.emplace_back(make(ibv_mr{domain->context, domain, address, size, 0, key}));
}

int ibv_dereg_mr(ibv_mr* region) {
    adapter().require(adapter().pairs.empty(), "memory was deregistered under a queue pair");
    std::erase(adapter().regions, region);
    return destroy(region);
}

ibv_cq* ibv_create_cq(ibv_context* context, int size, void* owner, ibv_comp_channel* /*channel*/, int /*vector*/) {
    CompletionQueue* const queue = make(CompletionQueue{{.context = context, .cq_context = owner, .cqe = size}});
    queue->entries.reserve(size);
    return queue;
}

int ibv_destroy_cq(ibv_cq* queue) {
    const auto uses_it = [&](const Pair* pair) { return pair->send_cq == queue || pair->recv_cq == queue; };
    return adapter().require(std::ranges::none_of(adapter().pairs, uses_it), "a completion queue in use was destroyed")
               ? destroy(static_cast<CompletionQueue*>(queue))
               : EBUSY;
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
    if (wanted->attr.max_sge > adapter().most_segments) {
        return refuse(EINVAL);
    }
    SharedQueue* const queue = make(SharedQueue{{.context = domain->context, .pd = domain}, wanted->attr});
    queue->receives.reserve(wanted->attr.max_wr);
    return queue;
}

int ibv_destroy_srq(ibv_srq* queue) {
    return adapter().require(std::ranges::count(adapter().pairs, queue, &Pair::srq) == 0,
                             "a shared queue in use was destroyed")
               ? destroy(static_cast<SharedQueue*>(queue))
               : EBUSY;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
    static std::uint32_t last_number = 0x100;
    ibv_qp_cap& capacity = wanted->cap;
    const unsigned size = request_size(capacity);
    if (size > adapter().largest_request || capacity.max_send_sge > adapter().most_segments ||
        std::bit_ceil(capacity.max_send_wr * size) / 64 > adapter().queue_blocks) {
        return refuse(EINVAL);
    }
    capacity.max_inline_data = size - 64 - 4;
    Pair* const pair = make(Pair{{.context = domain->context,
                                  .qp_context = wanted->qp_context,
                                  .pd = domain,
                                  .send_cq = wanted->send_cq,
                                  .recv_cq = wanted->recv_cq,
                                  .srq = wanted->srq,
                                  .qp_num = ++last_number,
                                  .qp_type = wanted->qp_type},
                                 capacity});
    pair->sends.reserve(capacity.max_send_wr);
    pair->receives.reserve(capacity.max_recv_wr);
    const std::scoped_lock lock{adapter().mutex};
    return adapter().pairs.emplace_back(pair);
}

// A reset leaves the completions where they are, as some providers do.
int ibv_modify_qp(ibv_qp* queue_pair, ibv_qp_attr* attributes, int mask) {
    Pair& pair = *static_cast<Pair*>(queue_pair);
    if (pair.qp_type == IBV_QPT_RC) {
        return modify_reliable(pair, *attributes, mask);
    }
    const std::scoped_lock lock{adapter().mutex};
    const ibv_qp_state state = attributes->qp_state;
    const bool is_allowed = mask == mask_to_enter(state) && (state == IBV_QPS_RESET || state == pair.state + 1);
    if (!adapter().require(is_allowed, "a transition that a UD queue pair does not have")) {
        return EINVAL;
    }
    if (state == IBV_QPS_RESET) {
        if (std::exchange(adapter().refuses_reset, false)) {
            return EIO;
        }
        pair.sends.clear();
        pair.receives.clear();
        pair.executed = 0;
    } else if (state == IBV_QPS_INIT) {
        pair.pkey_index = attributes->pkey_index;
        pair.qkey = attributes->qkey;
    }
    pair.state = state;
    return 0;
}

int ibv_destroy_qp(ibv_qp* queue_pair) {
    const std::scoped_lock lock{adapter().mutex};
    auto* const pair = static_cast<Pair*>(queue_pair);
    if (!adapter().require(pair->groups.empty(), "an attached queue pair was destroyed") ||
        !adapter().require(adapter().unacknowledged == 0, "destroying would wait for an acknowledgement")) {
        return EBUSY;
    }
    std::erase_if(adapter().events, [&](const ibv_async_event& event) { return event.element.qp == pair; });
    // Its completions go too, and with them the shared receives that they name.
    for (ibv_cq* queue : {pair->send_cq, pair->recv_cq}) {
        std::erase_if(static_cast<CompletionQueue*>(queue)->entries,
                      [&](const ibv_wc& entry) { return entry.qp_num == pair->qp_num; });
    }
    std::erase(adapter().pairs, pair);
    return destroy(pair);
}

int ibv_attach_mcast(ibv_qp* pair, const ibv_gid* gid, std::uint16_t lid) {
    auto& groups = static_cast<Pair*>(pair)->groups;
    const std::pair group{std::bit_cast<isthmus::Gid>(*gid), lid};
    if (std::ranges::count(groups, group) == 0) {
        if (groups.size() >= adapter().most_groups) {
            return ENOMEM;
        }
        groups.push_back(group);
    }
    return 0;
}

int ibv_detach_mcast(ibv_qp* pair, const ibv_gid* gid, std::uint16_t lid) {
    const auto count = std::erase(static_cast<Pair*>(pair)->groups, std::pair{std::bit_cast<isthmus::Gid>(*gid), lid});
    return adapter().require(count == 1, "a detachment without an attachment") ? 0 : EINVAL;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* attributes) {
    const ibv_port_attr& port = adapter().port;
    if ((port.link_layer == IBV_LINK_LAYER_ETHERNET || (port.flags & IBV_QPF_GRH_REQUIRED) != 0) &&
        attributes->is_global == 0) {
        return refuse(EINVAL);
    }
    ++adapter().address_handles;
    return make(AddressHandle{{domain->context, domain}, *attributes});
}

int ibv_destroy_ah(ibv_ah* handle) {
    const std::scoped_lock lock{adapter().mutex};
    const auto names_it = [&](const Pair::Send& send) { return send.request.wr.ud.ah == handle; };
    for (const Pair* pair : adapter().pairs) {
        if (!adapter().require(std::ranges::none_of(pair->sends, names_it), "an address handle went before its send")) {
            return EBUSY;
        }
    }
    --adapter().address_handles;
    return destroy(static_cast<AddressHandle*>(handle));
}

// No subnet administrator ever answers.
int umad_open_port(const char* /*device*/, int /*port*/) {
    ++adapter().objects;
    return eventfd(0, EFD_CLOEXEC);
}

// The library would assume its old layout, as it has opened no port.
void* umad_get_mad(void* envelope) {
    return static_cast<ib_user_mad*>(envelope)->data;
}

int umad_close_port(int descriptor) {
    --adapter().objects;
    if (descriptor == adapter().connection_manager) {
        adapter().connection_manager = -1;
    }
    return close(descriptor);
}

int umad_register(int descriptor, int /*management_class*/, int /*version*/, std::uint8_t /*rmpp_version*/,
                  long methods[16 / sizeof(long)]) {  // NOLINT(modernize-avoid-c-arrays)
    if (methods != nullptr && adapter().has_connection_manager) {
        errno = EINVAL;
        return -EPERM;
    }
    if (methods != nullptr) {
        adapter().connection_manager = descriptor;
    }
    return 0;
}

int umad_send(int descriptor, int /*agent*/, void* mad, int /*size*/, int /*timeout*/, int /*retries*/) {
    const std::scoped_lock lock{adapter().mutex};
    adapter().require(descriptor != adapter().connection_manager, "a send that could keep the receiver waiting");
    if (adapter().duplicate_mads != 0) {
        --adapter().duplicate_mads;
        errno = EINVAL;
        return -EIO;
    }
    adapter().sent_mads.push_back({*umad_get_mad_addr(mad), *static_cast<isthmus::Mad*>(umad_get_mad(mad))});
    return 0;
}

int umad_recv(int descriptor, void* mad, int* /*size*/, int /*timeout*/) {
    if (auto& waiting = adapter().arriving_mads; descriptor == adapter().connection_manager && !waiting.empty()) {
        *umad_get_mad_addr(mad) = waiting.front().address;
        *static_cast<isthmus::Mad*>(umad_get_mad(mad)) = waiting.front().mad;
        waiting.pop_front();
        return 0;
    }
    errno = adapter().is_present ? EAGAIN : EIO;
    return -errno;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
