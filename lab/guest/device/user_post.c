#include "user_post.h"

#include "completion_queue.h"
#include "context.h"
#include "engine.h"
#include "ring.h"

// While a send queue has this much room, it does not matter that the process learns late of further room.
enum { LONGEST_CHAIN = 256 };

static_assert(sizeof(struct rxe_sge) == sizeof(struct ib_sge));

int iblab_user_share_queues(struct iblab_qp *qp, struct ib_udata *udata) {
    struct rxe_create_qp_resp answer = {};

    int error = iblab_work_queue_share(&qp->sends, udata, sizeof(struct rxe_send_wqe), &answer.sq_mi);
    if (!error && !qp->ib.srq) {
        error = iblab_work_queue_share(&qp->receives, udata, sizeof(struct rxe_recv_wqe), &answer.rq_mi);
    }
    return error ?: iblab_answer(udata, &answer, sizeof(answer));
}

// Null if there is none. Only a process that goes round its provider can post beyond the depth or the other bounds.
static const void *next_in_ring(const struct iblab_work_queue *queue) {
    const bool is_waiting = iblab_ring_produced(queue->ring, queue->posted) > queue->posted;
    return is_waiting && iblab_work_queue_room(queue) ? iblab_ring_slot(queue->ring, queue->posted) : NULL;
}

static struct iblab_request *post_segments(struct iblab_work_queue *queue, u64 id, const struct rxe_dma_info *buffer) {
    const u32 count = min_t(u32, READ_ONCE(buffer->num_sge), queue->max_segments);
    return iblab_work_queue_post(queue, id, (const struct ib_sge *)buffer->sge, count);
}

void iblab_user_fetch_receives(struct iblab_work_queue *queue) {
    if (!queue->ring) {
        return;
    }
    for (const struct rxe_recv_wqe *posted = next_in_ring(queue); posted; posted = next_in_ring(queue)) {
        post_segments(queue, posted->wr_id, &posted->dma);
    }
}

static void fetch_send(struct iblab_qp *qp, const struct rxe_send_wqe *posted) {
    u64 *counters = adapter_of(qp->ib.device)->counters;
    const struct rxe_send_wr header = posted->wr;
    const bool is_inline = header.send_flags & IB_SEND_INLINE;

    struct iblab_request *request =
        is_inline ? iblab_work_queue_post_inline(&qp->sends, header.wr_id, posted->dma.inline_data,
                                                 min_t(u32, READ_ONCE(posted->dma.length), qp->sends.max_inline))
                  : post_segments(&qp->sends, header.wr_id, &posted->dma);
    request->send = iblab_send_begin(qp, header.opcode, header.send_flags, header.ex.imm_data);
    request->send.is_malformed =
        (header.send_flags & ~(IBLAB_SEND_FLAGS | IB_SEND_INLINE)) || !qp->transport->adopt(&header, &request->send);

    counters[IBLAB_USER_SENDS]++;
    counters[IBLAB_USER_SENDS_INLINE] += is_inline;
    counters[IBLAB_USER_SENDS_SIGNALLED] += request->send.signalled;
}

static int fetch_sends(struct iblab_qp *qp) {
    if (qp->state < IB_QPS_RTS) {
        adapter_of(qp->ib.device)->counters[IBLAB_TX_BAD_STATE]++;
        iblab_work_queue_clear(&qp->sends);
        return -EINVAL;
    }
    for (const struct rxe_send_wqe *posted = next_in_ring(&qp->sends); posted; posted = next_in_ring(&qp->sends)) {
        fetch_send(qp, posted);
    }
    iblab_engine_wake(qp);
    return 0;
}

static void free_polled_slots(void *argument) {
    const struct iblab_qp *qp = argument;

    guard(spinlock_irqsave)(&adapter_of(qp->ib.device)->lock);
    iblab_cq_notice_polls(qp->ib.send_cq);
}

// A process polls and finds its send queue full without a system call. For a poll to free slots at once, as it does
// with a real provider, the adapter has to step in just before the next post. Every post ends here, even a refused one.
int iblab_user_doorbell(struct iblab_qp *qp) {
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);
    bool may_fill = false;
    int error = 0;

    scoped_guard (spinlock_irqsave, &adapter->lock) {
        adapter->counters[IBLAB_USER_DOORBELLS]++;
        iblab_cq_notice_polls(qp->ib.send_cq);
        error = fetch_sends(qp);
        may_fill = iblab_work_queue_room(&qp->sends) < min_t(u32, qp->sends.depth, LONGEST_CHAIN);
    }
    if (may_fill) {
        iblab_ring_intercept(qp->sends.ring, free_polled_slots, qp);
    }
    return error;
}
