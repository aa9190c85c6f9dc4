#include "shared_queue.h"

#include <rdma/rdma_user_rxe.h>

#include "context.h"
#include "user_limits.h"
#include "user_post.h"

struct iblab_srq {
    struct ib_srq ib;
    struct iblab_work_queue receives;
};

static struct iblab_work_queue *queue_of(struct ib_srq *ib) {
    return &container_of(ib, struct iblab_srq, ib)->receives;
}

void iblab_srq_hand_over(struct ib_srq *ib, struct iblab_work_queue *receives) {
    struct iblab_work_queue *shared = queue_of(ib);

    iblab_user_fetch_receives(shared);
    const struct iblab_request *request = iblab_work_queue_next(shared);
    if (request) {
        iblab_work_queue_post(receives, request->id, request->segments, request->segment_count);
        iblab_work_queue_retire(shared, ++shared->executed);
    }
}

u32 iblab_srq_max_segments(struct ib_srq *ib) {
    return queue_of(ib)->max_segments;
}

static void account(struct ib_srq *ib, int change) {
    struct iblab_adapter *adapter = adapter_of(ib->device);

    guard(spinlock_irqsave)(&adapter->lock);
    adapter->counters[queue_of(ib)->ring ? IBLAB_LIVE_USER_SRQS : IBLAB_LIVE_KERNEL_SRQS] += change;
}

static int share(struct iblab_work_queue *queue, struct ib_udata *udata) {
    struct rxe_create_srq_resp answer = {};

    return iblab_work_queue_share(queue, udata, sizeof(struct rxe_recv_wqe), &answer.mi)
               ?: iblab_answer(udata, &answer, sizeof(answer));
}

static int create_srq(struct ib_srq *ib, struct ib_srq_init_attr *attributes, struct ib_udata *udata) {
    const struct ib_qp_cap wanted = {.max_recv_wr = attributes->attr.max_wr, .max_recv_sge = attributes->attr.max_sge};

    if (attributes->srq_type != IB_SRQT_BASIC) {
        return -EOPNOTSUPP;
    }
    if (wanted.max_recv_wr == 0 || (udata && !iblab_limits_allow(&wanted))) {
        return -EINVAL;
    }
    int error = iblab_check_alive(ib->device, udata)
                    ?: iblab_work_queue_init(queue_of(ib), wanted.max_recv_wr, wanted.max_recv_sge, 0);
    if (!error && udata) {
        error = share(queue_of(ib), udata);
    }
    if (error) {
        iblab_work_queue_free(queue_of(ib));
        return error;
    }
    account(ib, 1);
    return 0;
}

// The core refuses to destroy one that a queue pair still uses.
static int destroy_srq(struct ib_srq *ib, struct ib_udata *udata) {
    account(ib, -1);
    iblab_work_queue_free(queue_of(ib));
    return 0;
}

static int query_srq(struct ib_srq *ib, struct ib_srq_attr *attributes) {
    *attributes = (struct ib_srq_attr){.max_wr = queue_of(ib)->depth, .max_sge = queue_of(ib)->max_segments};
    return 0;
}

static int post_srq_recv(struct ib_srq *ib, const struct ib_recv_wr *posted, const struct ib_recv_wr **refused) {
    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    for (; posted; posted = posted->next) {
        const int error =
            PTR_ERR_OR_ZERO(iblab_work_queue_post(queue_of(ib), posted->wr_id, posted->sg_list, posted->num_sge));
        if (error) {
            *refused = posted;
            return error;
        }
    }
    return 0;
}

const struct ib_device_ops iblab_srq_ops = {
    .create_srq = create_srq,
    .destroy_srq = destroy_srq,
    .query_srq = query_srq,
    .post_srq_recv = post_srq_recv,
    INIT_RDMA_OBJ_SIZE(ib_srq, iblab_srq, ib),
};
