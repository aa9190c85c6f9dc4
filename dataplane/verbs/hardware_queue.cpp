#include "dataplane/verbs/hardware_queue.hpp"

#include <infiniband/verbs.h>

#include "lib/base/format.hpp"

namespace isthmus::verbs {
namespace {

constexpr unsigned least_depth = 2;
// No adapter says how much it can inline: one has to ask until it agrees. These fill ConnectX's 64-byte blocks.
constexpr std::array<unsigned, 3> inline_sizes{124, 60, 0};

}  // namespace

std::string to_string(const Fault& fault) {
    constexpr std::array actions{"posting a send", "posting a receive", "polling a completion queue", "a send",
                                 "a receive"};
    const char* const action = actions.at(static_cast<std::size_t>(fault.kind));
    if (fault.kind < Fault::Kind::send) {
        return fmt::format("{} failed: {}", action, system_cause(fault.code));
    }
    return fmt::format("{} failed: {} (vendor code 0x{:x})", action,
                       ibv_wc_status_str(static_cast<ibv_wc_status>(fault.code)), fault.vendor_code);
}

HardwareQueue::HardwareQueue(const Adapter& adapter)
    : adapter_(&adapter),
      sent_(nullptr, ibv_destroy_cq),
      received_(nullptr, ibv_destroy_cq),
      pair_(nullptr, ibv_destroy_qp) {}

Result<HardwareQueue> HardwareQueue::create(const Adapter& adapter, unsigned depth, void* owner) {
    depth = std::bit_floor(std::min(depth, adapter.limits().queue_depth));
    if (depth < least_depth || adapter.limits().segments == 0) {
        return fail("the adapter's queues hold {} requests of {} segments, which is too few",
                    adapter.limits().queue_depth, adapter.limits().segments);
    }
    // After an error every request completes, signalled or not, so each completion queue is as deep as its work queue.
    HardwareQueue queue{adapter};
    for (Owned<ibv_cq>* completions : {&queue.sent_, &queue.received_}) {
        completions->reset(ibv_create_cq(adapter.context(), static_cast<int>(depth), owner, nullptr, 0));
        if (!*completions) {
            return fail("cannot create a completion queue of {} entries: {}", depth, system_cause());
        }
    }
    const unsigned segments = std::min(most_segments, adapter.limits().segments);
    // The stated depth is for the smallest requests, and ours are larger.
    for (; depth >= least_depth; depth /= 2) {
        for (const unsigned inline_size : inline_sizes) {
            ibv_qp_init_attr wanted{.qp_context = owner,
                                    .send_cq = queue.sent_.get(),
                                    .recv_cq = queue.received_.get(),
                                    .cap = {depth, depth, segments, 1, inline_size},
                                    .qp_type = IBV_QPT_UD};
            queue.pair_.reset(ibv_create_qp(adapter.domain(), &wanted));
            if (queue.pair_) {
                queue.capacity_ = {depth, segments, inline_size};
                return queue;
            }
        }
    }
    return fail("cannot create a queue pair: {}", system_cause());
}

Qpn HardwareQueue::qpn() const {
    return {pair_->qp_num};
}

Result<> HardwareQueue::start(const Keys& keys) {
    constexpr std::array<std::pair<ibv_qp_state, int>, 3> steps{
        {{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
         {IBV_QPS_RTR, 0},
         {IBV_QPS_RTS, IBV_QP_SQ_PSN}}};
    for (const auto& [state, fields] : steps) {
        ibv_qp_attr attributes{.qp_state = state,
                               .qkey = keys.qkey.value,
                               .pkey_index = keys.pkey_index,
                               .port_num = adapter_->name().port_number};
        const int status = ibv_modify_qp(pair(), &attributes, IBV_QP_STATE | fields);
        if (status == EPERM && keys.qkey.value >> 31 != 0) {
            return fail(
                "Q_Key {} is a controlled one, which needs CAP_NET_RAW; grant that, or use one below 0x80000000",
                keys.qkey);
        }
        if (status != 0) {
            return fail("cannot start queue pair {}: {}", qpn(), system_cause(status));
        }
    }
    return {};
}

HardwareQueue::Leftovers HardwareQueue::take_leftovers() {
    Leftovers left;
    for (const Fault::Kind kind : {Fault::Kind::send, Fault::Kind::receive}) {
        const bool is_send = kind == Fault::Kind::send;
        for (ibv_wc work{}; ibv_poll_cq(is_send ? sent_.get() : received_.get(), 1, &work) == 1;) {
            if (work.status == IBV_WC_SUCCESS) {
                left.arrivals += is_send ? 0 : 1;
            } else if (work.status != IBV_WC_WR_FLUSH_ERR) {
                ++(is_send ? left.failed_sends : left.failed_receives);
                left.fault = Fault{kind, work.status, work.vendor_err};
            }
        }
    }
    return left;
}

Result<> HardwareQueue::reset() {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
    if (const int status = ibv_modify_qp(pair(), &attributes, IBV_QP_STATE); status != 0) {
        return fail("cannot reset queue pair {}: {}", qpn(), system_cause(status));
    }
    // Not every provider discards them.
    for (ibv_cq* completions : {sent_.get(), received_.get()}) {
        std::array<ibv_wc, 64> stale;
        int count = 0;
        do {
            count = ibv_poll_cq(completions, stale.size(), stale.data());
        } while (count > 0);
        if (count < 0) {
            return fail("a completion queue of queue pair {} cannot be read", qpn());
        }
    }
    return {};
}

Result<> HardwareQueue::attach(const Gid& group, Lid lid) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    const int status = ibv_attach_mcast(pair(), &gid, lid.value);
    if (status == ENOMEM) {
        return fail("the adapter has no room for another attachment; it holds {} groups for all its users",
                    adapter_->limits().groups);
    }
    return status == 0 ? Result<>{} : fail("the adapter refuses the attachment: {}", system_cause(status));
}

void HardwareQueue::detach(const Gid& group, Lid lid) {
    const auto gid = std::bit_cast<ibv_gid>(group);
    ibv_detach_mcast(pair(), &gid, lid.value);
}

}  // namespace isthmus::verbs
