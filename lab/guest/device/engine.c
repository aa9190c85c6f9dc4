#include "engine.h"

#include <linux/moduleparam.h>

#include "completion_queue.h"
#include "user_post.h"
#include "wire.h"

// How often the engine looks for what no doorbell announces: the end of a stall, or a receive to flush.
enum { LOOK_AGAIN_MS = 4 };

// A send's buffer and address handle are read only after this time, so that a consumer that reuses them early shows.
static unsigned int send_delay_us = 200;
module_param(send_delay_us, uint, 0644);
MODULE_PARM_DESC(send_delay_us, "How long a posted send waits before the adapter looks at it");

static ktime_t after_delay(ktime_t time) {
    return ktime_add_us(time, READ_ONCE(send_delay_us));
}

// Pinned, so that a consumer that disables bottom halves knows that nothing happens meanwhile.
void iblab_engine_run_by(struct iblab_qp *qp, ktime_t time) {
    if (!hrtimer_is_queued(&qp->engine) || ktime_before(time, hrtimer_get_expires(&qp->engine))) {
        hrtimer_start(&qp->engine, time, HRTIMER_MODE_ABS_PINNED_SOFT);
    }
}

void iblab_engine_wake(struct iblab_qp *qp) {
    iblab_engine_run_by(qp, after_delay(ktime_get()));
}

static void look_again(struct iblab_qp *qp) {
    iblab_engine_run_by(qp, ktime_add_ms(ktime_get(), LOOK_AGAIN_MS));
}

void iblab_engine_raise(struct iblab_qp *qp, enum ib_event_type event) {
    qp->owed_events |= BIT(event);
    iblab_engine_wake(qp);
}

void iblab_engine_break(struct iblab_qp *qp, enum ib_event_type event) {
    qp->state = IB_QPS_ERR;
    iblab_engine_raise(qp, event);
}

static void report(struct iblab_qp *qp, struct ib_cq *cq, struct iblab_work_queue *queue, struct ib_wc *completion,
                   bool solicited) {
    completion->qp = &qp->ib;
    completion->port_num = IBLAB_PORT_NUMBER;
    if (!iblab_cq_add(cq, completion, queue, solicited) && qp->state != IB_QPS_ERR) {
        iblab_engine_break(qp, IB_EVENT_QP_FATAL);
    }
}

void iblab_complete_send(struct iblab_qp *qp, enum ib_wc_status status) {
    const struct iblab_request *request = iblab_work_queue_next(&qp->sends);
    struct ib_wc completion = {.wr_id = request->id, .status = status, .opcode = IB_WC_SEND};

    if (status != IB_WC_SUCCESS && qp->state == IB_QPS_RTS) {
        qp->state = qp->transport->state_after_failed_send;
    }
    qp->sends.executed++;
    if (request->send.signalled || status != IB_WC_SUCCESS) {
        report(qp, qp->ib.send_cq, &qp->sends, &completion, false);
    }
}

void iblab_complete_receive(struct iblab_qp *qp, struct ib_wc *completion, bool solicited) {
    completion->wr_id = iblab_work_queue_next(&qp->receives)->id;
    completion->opcode = IB_WC_RECV;
    if (completion->status == IB_WC_SUCCESS) {
        completion->status = iblab_take_failure(&adapter_of(qp->ib.device)->injected.receive, qp);
    }

    qp->receives.executed++;
    // Nothing would tell of a process's poll in time, and the slot for a shared request is not the consumer's.
    if (iblab_qp_is_users(qp) || qp->ib.srq) {
        iblab_work_queue_retire(&qp->receives, qp->receives.executed);
    }
    report(qp, qp->ib.recv_cq, &qp->receives, completion, solicited);
    if (completion->status != IB_WC_SUCCESS && qp->state != IB_QPS_ERR) {
        qp->state = IB_QPS_ERR;
        iblab_engine_wake(qp);
    }
}

void iblab_flush_sends(struct iblab_qp *qp) {
    while (iblab_work_queue_next(&qp->sends)) {
        iblab_complete_send(qp, IB_WC_WR_FLUSH_ERR);
    }
}

static void flush_receives(struct iblab_qp *qp) {
    iblab_user_fetch_receives(&qp->receives);
    while (iblab_work_queue_next(&qp->receives)) {
        iblab_complete_receive(qp, &(struct ib_wc){.status = IB_WC_WR_FLUSH_ERR}, false);
    }
    if (qp->receives.ring) {
        look_again(qp);
    }
    if (qp->ib.srq && !qp->has_left_srq) {
        qp->has_left_srq = true;
        qp->owed_events |= BIT(IB_EVENT_QP_LAST_WQE_REACHED);
    }
}

static void begin_send(struct iblab_qp *qp, struct iblab_send *send) {
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);

    send->is_begun = true;
    send->failure = iblab_take_failure(&adapter->injected.send, qp);
    if (send->failure == IB_WC_SUCCESS && send->is_malformed) {
        adapter->counters[IBLAB_TX_BAD_REQUEST]++;
        send->failure = IB_WC_LOC_QP_OP_ERR;
    }
}

// If it is not, the engine comes back to it.
static bool is_due(struct iblab_qp *qp, const struct iblab_send *send) {
    if (iblab_qp_is_users(qp) && adapter_of(qp->ib.device)->injected.stalls_sends) {
        look_again(qp);
        return false;
    }
    const ktime_t due = after_delay(send->posted_at);
    if (ktime_before(ktime_get(), due)) {
        iblab_engine_run_by(qp, due);
        return false;
    }
    return true;
}

static void execute_sends(struct iblab_qp *qp, struct sk_buff_head *packets) {
    while (qp->state == IB_QPS_RTS) {
        struct iblab_request *request = qp->transport->next_send(qp);
        if (!request) {
            return;
        }
        if (!request->send.is_begun) {
            if (!is_due(qp, &request->send)) {
                return;
            }
            begin_send(qp, &request->send);
        }
        if (request->send.failure == IB_WC_SUCCESS) {
            qp->transport->send(qp, request, packets);
        } else if (request == iblab_work_queue_next(&qp->sends)) {
            iblab_complete_send(qp, request->send.failure);
        } else {
            return;
        }
    }
}

static void deliver_events(struct iblab_qp *qp, unsigned long events) {
    unsigned int type;

    for_each_set_bit(type, &events, BITS_PER_LONG) {
        struct ib_event event = {.device = qp->ib.device, .element.qp = &qp->ib, .event = type};
        qp->ib.event_handler(&event, qp->ib.qp_context);
    }
}

static enum hrtimer_restart run(struct hrtimer *timer) {
    struct iblab_qp *qp = container_of(timer, struct iblab_qp, engine);
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);
    struct sk_buff_head packets;
    unsigned long events = 0;

    __skb_queue_head_init(&packets);
    scoped_guard (spinlock_irqsave, &adapter->lock) {
        if (iblab_qp_is_dead(qp)) {
            return HRTIMER_NORESTART;
        }
        execute_sends(qp, &packets);
        if (qp->state == IB_QPS_SQE || qp->state == IB_QPS_ERR) {
            iblab_flush_sends(qp);
        }
        if (qp->state == IB_QPS_ERR) {
            flush_receives(qp);
        }
        swap(events, qp->owed_events);
    }

    iblab_wire_send(adapter, &packets);
    if (qp->ib.event_handler) {
        deliver_events(qp, events);
    }
    return HRTIMER_NORESTART;
}

void iblab_engine_init(struct iblab_qp *qp) {
    hrtimer_init(&qp->engine, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_PINNED_SOFT);
    qp->engine.function = run;
}

void iblab_engine_stop(struct iblab_qp *qp) {
    hrtimer_cancel(&qp->engine);
}
