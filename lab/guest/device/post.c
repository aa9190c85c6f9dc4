#include "post.h"

#include "engine.h"
#include "user_post.h"

static int post_one_send(struct iblab_qp *qp, const struct ib_send_wr *posted) {
    if (qp->state < IB_QPS_RTS || (posted->send_flags & ~IBLAB_SEND_FLAGS)) {
        return -EINVAL;
    }
    struct iblab_send send = iblab_send_begin(qp, posted->opcode, posted->send_flags, posted->ex.imm_data);
    const int error = qp->transport->prepare(qp, posted, &send);
    if (error) {
        return error;
    }
    struct iblab_request *request = iblab_work_queue_post(&qp->sends, posted->wr_id, posted->sg_list, posted->num_sge);
    if (IS_ERR(request)) {
        if (PTR_ERR(request) == -ENOMEM) {
            adapter_of(qp->ib.device)->counters[IBLAB_TX_QUEUE_FULL]++;
        }
        return PTR_ERR(request);
    }
    request->send = send;
    iblab_engine_wake(qp);
    return 0;
}

static int post_one_receive(struct iblab_qp *qp, const struct ib_recv_wr *posted) {
    if (qp->state == IB_QPS_RESET || qp->ib.srq) {
        return -EINVAL;
    }
    if (qp->state == IB_QPS_ERR) {
        iblab_engine_wake(qp);
    }
    return PTR_ERR_OR_ZERO(iblab_work_queue_post(&qp->receives, posted->wr_id, posted->sg_list, posted->num_sge));
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *posted, const struct ib_send_wr **refused) {
    if (iblab_qp_is_users(qp_of(qp))) {
        *refused = posted;
        return posted ? -EINVAL : iblab_user_doorbell(qp_of(qp));
    }
    guard(spinlock_irqsave)(&adapter_of(qp->device)->lock);
    for (; posted; posted = posted->next) {
        const int error = post_one_send(qp_of(qp), posted);
        if (error) {
            *refused = posted;
            return error;
        }
    }
    return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *posted, const struct ib_recv_wr **refused) {
    guard(spinlock_irqsave)(&adapter_of(qp->device)->lock);
    for (; posted; posted = posted->next) {
        const int error = post_one_receive(qp_of(qp), posted);
        if (error) {
            *refused = posted;
            return error;
        }
    }
    return 0;
}

const struct ib_device_ops iblab_post_ops = {
    .post_send = post_send,
    .post_recv = post_recv,
};
