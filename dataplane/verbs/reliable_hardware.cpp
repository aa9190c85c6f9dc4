#include "dataplane/verbs/reliable_hardware.hpp"

#include <algorithm>

#include "dataplane/fabric/reliable_settings.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {

Result<SharedHardware> SharedHardware::create(const Adapter& adapter) {
    const Adapter::Limits& limits = adapter.limits();
    SharedHardware shared{adapter};
    // The stated depth counts the smallest requests, and ours take up to eight times their room.
    Capacity& capacity =
        shared.capacity_ = {.receives = std::min({most_receives, limits.shared_depth, limits.completions}),
                            .send_depth = std::clamp(limits.queue_depth / 8, 1U, deepest_send_queue),
                            .gathered = std::min(most_gathered, limits.segments),
                            .queued_buffers = std::min(ReliableSettings::queued_buffers, limits.completions / 2)};
    if (capacity.receives == 0) {
        return fail("the adapter has no shared receive queues; use 'mode: datagram'");
    }
    // A peer may send the largest message whatever MTU we name.
    if (const unsigned segments = std::min(limits.shared_segments, limits.segments); segments < scattered) {
        return fail("the adapter's requests have at most {} segments, and a message needs {}; use 'mode: datagram'",
                    segments, scattered);
    }
    // Every send may complete. As many again may be left over from pairs that have gone.
    const auto sends = static_cast<int>(2 * capacity.queued_buffers);
    shared.sent_.reset(ibv_create_cq(adapter.context(), sends, nullptr, nullptr, 0));
    shared.received_.reset(ibv_create_cq(adapter.context(), static_cast<int>(capacity.receives), nullptr, nullptr, 0));
    if (!shared.sent_ || !shared.received_) {
        return fail("cannot create the completion queues for connections: {}", system_cause());
    }
    ibv_srq_init_attr wanted{.attr = {.max_wr = capacity.receives, .max_sge = scattered}};
    shared.receives_.reset(ibv_create_srq(adapter.domain(), &wanted));
    if (!shared.receives_) {
        return fail("cannot create a shared receive queue: {}", system_cause());
    }
    return shared;
}

Result<Owned<ibv_qp>> SharedHardware::create_pair(std::uint16_t pkey_index) const {
    ibv_qp_init_attr wanted{.send_cq = sent(),
                            .recv_cq = received(),
                            .srq = receives(),
                            .cap = {.max_send_wr = capacity_.send_depth, .max_send_sge = capacity_.gathered},
                            .qp_type = IBV_QPT_RC};
    Owned<ibv_qp> pair{ibv_create_qp(adapter_->domain(), &wanted), ibv_destroy_qp};
    if (!pair) {
        return fail("cannot create a reliable queue pair: {}", system_cause());
    }
    // No access: the peer may neither read nor write our memory.
    ibv_qp_attr first{.qp_state = IBV_QPS_INIT, .pkey_index = pkey_index, .port_num = adapter_->name().port_number};
    constexpr int fields = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    if (const int status = ibv_modify_qp(pair.get(), &first, fields); status != 0) {
        return fail("cannot start a reliable queue pair: {}", system_cause(status));
    }
    return pair;
}

int connect_pair(ibv_qp* pair, const ibv_ah_attr& to, const rc::Parameters& parameters) {
    constexpr std::uint8_t rnr_delay = 12;  // 0.64 ms
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR,
                           .path_mtu = static_cast<ibv_mtu>(code_of_mtu(parameters.mtu)),
                           .rq_psn = parameters.first_expected.value,
                           .sq_psn = parameters.first_sent.value,
                           .dest_qp_num = parameters.remote.value,
                           .ah_attr = to,
                           .min_rnr_timer = rnr_delay,
                           .timeout = parameters.ack_timeout,
                           .retry_cnt = parameters.retry_count,
                           .rnr_retry = parameters.rnr_retry_count};
    const int status = ibv_modify_qp(pair, &attributes,
                                     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (status != 0) {
        return status;
    }
    attributes.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(
        pair, &attributes,
        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void halt_pair(ibv_qp* pair) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(pair, &attributes, IBV_QP_STATE);
}

}  // namespace isthmus::verbs
