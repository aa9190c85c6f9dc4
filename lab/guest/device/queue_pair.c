#include "queue_pair.h"

#include <rdma/ib_mad.h>

#include "completion_queue.h"
#include "context.h"
#include "engine.h"
#include "shared_queue.h"
#include "user_limits.h"
#include "user_post.h"

static const struct iblab_transport *transport_for(enum ib_qp_type type) {
    switch (type) {
    case IB_QPT_GSI:
    case IB_QPT_UD:
        return &iblab_datagram_transport;
    case IB_QPT_RC:
        return &iblab_connection_transport;
    default:
        return NULL;
    }
}

static void account(const struct iblab_qp *qp, int change) {
    u64 *counters = adapter_of(qp->ib.device)->counters;

    if (iblab_qp_is_users(qp)) {
        counters[IBLAB_LIVE_USER_QPS] += change;
    }
    if (qp->ib.qp_type == IB_QPT_RC) {
        counters[iblab_qp_is_users(qp) ? IBLAB_LIVE_USER_RC_QPS : IBLAB_LIVE_KERNEL_RC_QPS] += change;
    }
}

static int give_number(struct iblab_qp *qp) {
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);

    guard(spinlock_irqsave)(&adapter->lock);
    if (qp->ib.qp_type == IB_QPT_GSI) {
        qp->ib.qp_num = 1;
        return xa_insert(&adapter->queue_pairs.objects, qp->ib.qp_num, qp, GFP_ATOMIC);
    }
    const int error = iblab_table_add(&adapter->queue_pairs, qp, &qp->ib.qp_num);
    account(qp, !error);
    return error;
}

static void free_queues(struct iblab_qp *qp) {
    iblab_work_queue_free(&qp->sends);
    iblab_work_queue_free(&qp->receives);
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attributes, struct ib_udata *udata) {
    struct iblab_qp *qp = qp_of(ib);
    const struct ib_qp_cap *wanted = &attributes->cap;

    qp->transport = transport_for(attributes->qp_type);
    if (!qp->transport || attributes->create_flags || (attributes->srq && attributes->qp_type != IB_QPT_RC)) {
        return -EOPNOTSUPP;
    }
    if (!attributes->send_cq || !attributes->recv_cq ||
        (udata ? !iblab_limits_allow(wanted) : wanted->max_inline_data > 0)) {
        return -EINVAL;
    }
    qp->state = IB_QPS_RESET;
    qp->signals_all = attributes->sq_sig_type == IB_SIGNAL_ALL_WR;
    iblab_engine_init(qp);

    int error = iblab_check_alive(ib->device, udata);
    if (!error) {
        error = iblab_work_queue_init(&qp->sends, wanted->max_send_wr, wanted->max_send_sge, wanted->max_inline_data);
    }
    if (!error) {
        error = attributes->srq ? iblab_work_queue_init(&qp->receives, 1, iblab_srq_max_segments(attributes->srq), 0)
                                : iblab_work_queue_init(&qp->receives, wanted->max_recv_wr, wanted->max_recv_sge, 0);
    }
    if (!error && udata) {
        error = iblab_user_share_queues(qp, udata);
    }
    if (!error) {
        error = give_number(qp);
    }
    if (error) {
        free_queues(qp);
    }
    return error;
}

// Requests vanish without a completion, and so do the completions that were not polled.
static void reset(struct iblab_qp *qp) {
    qp->state = IB_QPS_RESET;
    qp->owed_events = 0;
    qp->has_left_srq = false;
    qp->connection = (struct iblab_connection){};
    iblab_work_queue_clear(&qp->sends);
    iblab_work_queue_clear(&qp->receives);
    iblab_cq_purge(qp->ib.send_cq, &qp->ib);
    iblab_cq_purge(qp->ib.recv_cq, &qp->ib);
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(ib->device);
    struct iblab_qp *qp = qp_of(ib);

    scoped_guard (spinlock_irqsave, &adapter->lock) {
        xa_erase(&adapter->queue_pairs.objects, ib->qp_num);
        account(qp, -1);
        reset(qp);
    }
    iblab_engine_stop(qp);
    free_queues(qp);
    return 0;
}

static int check_change(const struct iblab_qp *qp, enum ib_qp_state next, const struct ib_qp_attr *attributes,
                        int mask) {
    if (iblab_qp_is_dead(qp)) {
        return -EIO;
    }
    if ((mask & ~IB_QP_ATTR_STANDARD_BITS) || next == IB_QPS_SQD) {
        return -EOPNOTSUPP;
    }
    if (next > IB_QPS_ERR || !ib_modify_qp_is_ok(qp->state, next, qp->ib.qp_type, mask) ||
        ((mask & IB_QP_CUR_STATE) && attributes->cur_qp_state != qp->state) ||
        ((mask & IB_QP_PORT) && attributes->port_num != IBLAB_PORT_NUMBER) ||
        ((mask & IB_QP_PKEY_INDEX) && attributes->pkey_index >= IBLAB_PKEY_SLOTS)) {
        return -EINVAL;
    }
    return iblab_connection_check(qp, attributes, mask);
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attributes, int mask, struct ib_udata *udata) {
    struct iblab_qp *qp = qp_of(ib);

    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    const enum ib_qp_state next = mask & IB_QP_STATE ? attributes->qp_state : qp->state;
    const int error = check_change(qp, next, attributes, mask);
    if (error) {
        return error;
    }
    if (mask & IB_QP_PKEY_INDEX) {
        qp->pkey_index = attributes->pkey_index;
    }
    if (mask & IB_QP_QKEY) {
        qp->qkey = attributes->qkey;
    }
    if (mask & IB_QP_SQ_PSN) {
        qp->send_psn = attributes->sq_psn;
    }
    iblab_connection_modify(qp, attributes, mask);

    if (qp->state == IB_QPS_SQE && next == IB_QPS_RTS) {
        iblab_flush_sends(qp);  // what was posted in the error state must not go out after all
        if (qp->state != IB_QPS_SQE) {
            return -EINVAL;  // that overflowed the completion queue
        }
    }
    qp->state = next;
    if (next == IB_QPS_RESET) {
        reset(qp);
    } else if (next == IB_QPS_ERR) {
        iblab_engine_wake(qp);
    }
    return 0;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attributes, int mask, struct ib_qp_init_attr *initial) {
    const struct iblab_qp *qp = qp_of(ib);
    const struct ib_qp_cap capacity = {
        .max_send_wr = qp->sends.depth,
        .max_recv_wr = ib->srq ? 0 : qp->receives.depth,
        .max_send_sge = qp->sends.max_segments,
        .max_recv_sge = ib->srq ? 0 : qp->receives.max_segments,
        .max_inline_data = qp->sends.max_inline,
    };

    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    *attributes = (struct ib_qp_attr){
        .qp_state = qp->state,
        .cur_qp_state = qp->state,
        .qkey = qp->qkey,
        .sq_psn = qp->send_psn & IB_QPN_MASK,
        .pkey_index = qp->pkey_index,
        .port_num = IBLAB_PORT_NUMBER,
        .cap = capacity,
    };
    iblab_connection_describe(qp, attributes);
    *initial = (struct ib_qp_init_attr){
        .send_cq = ib->send_cq,
        .recv_cq = ib->recv_cq,
        .srq = ib->srq,
        .cap = capacity,
        .sq_sig_type = qp->signals_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
        .qp_type = ib->qp_type,
    };
    return 0;
}

const struct ib_device_ops iblab_qp_ops = {
    .create_qp = create_qp,
    .destroy_qp = destroy_qp,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    INIT_RDMA_OBJ_SIZE(ib_qp, iblab_qp, ib),
};
