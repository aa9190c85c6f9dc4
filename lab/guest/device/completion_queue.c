#include "completion_queue.h"

#include <linux/interrupt.h>

#include "adapter.h"
#include "context.h"
#include "ring.h"
#include "user_limits.h"

enum { UNDEFINED_OPCODE = 0x7f };

struct entry {
    struct ib_wc completion;
    struct iblab_work_queue *queue;  // null once it is reset
    u64 retires;                     // polling this entry frees the queue's slots before that position
};

struct iblab_cq {
    struct ib_cq ib;
    struct entry *entries;
    struct iblab_ring *ring;  // a process polls copies of the entries here
    u64 polled;
    u64 added;
    enum ib_cq_notify_flags armed;
    bool overflowed;
    struct tasklet_struct completion_interrupt;
    struct tasklet_struct error_interrupt;
};

static struct iblab_cq *cq_of(struct ib_cq *cq) {
    return container_of(cq, struct iblab_cq, ib);
}

static struct entry *entry_at(const struct iblab_cq *cq, u64 position) {
    return &cq->entries[position % cq->ib.cqe];
}

static void report_completion(struct tasklet_struct *tasklet) {
    struct ib_cq *cq = &container_of(tasklet, struct iblab_cq, completion_interrupt)->ib;
    if (cq->comp_handler) {
        cq->comp_handler(cq, cq->cq_context);
    }
}

static void report_overflow(struct tasklet_struct *tasklet) {
    struct ib_cq *cq = &container_of(tasklet, struct iblab_cq, error_interrupt)->ib;
    struct ib_event event = {.device = cq->device, .element.cq = cq, .event = IB_EVENT_CQ_ERR};
    if (cq->event_handler) {
        cq->event_handler(&event, cq->cq_context);
    }
}

static const struct ib_wc *take_entry(struct iblab_cq *cq) {
    const struct entry *entry = entry_at(cq, cq->polled++);
    if (entry->queue) {
        iblab_work_queue_retire(entry->queue, entry->retires);
    }
    return &entry->completion;
}

void iblab_cq_notice_polls(struct ib_cq *ib) {
    struct iblab_cq *cq = cq_of(ib);
    const u64 polled = cq->ring ? min(iblab_ring_consumed(cq->ring, cq->polled), cq->added) : 0;

    while (cq->polled < polled) {
        take_entry(cq);
    }
}

// A failed completion has no opcode or length. They are spoilt, so that a process cannot come to rely on them.
static void show_to_process(struct iblab_cq *cq, const struct ib_wc *completion) {
    const bool has_failed = completion->status != IB_WC_SUCCESS;

    *(struct ib_uverbs_wc *)iblab_ring_slot(cq->ring, cq->added - 1) = (struct ib_uverbs_wc){
        .wr_id = completion->wr_id,
        .status = completion->status,
        .opcode = has_failed ? UNDEFINED_OPCODE : completion->opcode,
        .byte_len = has_failed ? U32_MAX : completion->byte_len,
        .ex.imm_data = completion->ex.imm_data,
        .qp_num = completion->qp->qp_num,
        .src_qp = completion->src_qp,
        .wc_flags = completion->wc_flags,
        .pkey_index = completion->pkey_index,
        .slid = completion->slid,
        .sl = completion->sl,
        .port_num = completion->port_num,
    };
    iblab_ring_offer(cq->ring, cq->added);
}

bool iblab_cq_add(struct ib_cq *ib, const struct ib_wc *completion, struct iblab_work_queue *queue, bool solicited) {
    struct iblab_cq *cq = cq_of(ib);

    iblab_cq_notice_polls(ib);
    if (!cq->overflowed && cq->added - cq->polled == ib->cqe) {
        cq->overflowed = true;
        adapter_of(ib->device)->counters[IBLAB_CQ_BAD_OVERFLOW]++;
        tasklet_schedule(&cq->error_interrupt);
    }
    if (cq->overflowed) {
        return false;
    }
    *entry_at(cq, cq->added++) = (struct entry){.completion = *completion, .queue = queue, .retires = queue->executed};
    if (cq->ring) {
        show_to_process(cq, completion);
    }

    const bool is_urgent = solicited || completion->status != IB_WC_SUCCESS;
    if ((cq->armed & IB_CQ_NEXT_COMP) || ((cq->armed & IB_CQ_SOLICITED) && is_urgent)) {
        cq->armed = 0;
        tasklet_schedule(&cq->completion_interrupt);
    }
    return true;
}

void iblab_cq_purge(struct ib_cq *ib, const struct ib_qp *qp) {
    struct iblab_cq *cq = cq_of(ib);
    u64 kept = cq->polled;

    for (u64 position = cq->polled; position < cq->added; position++) {
        struct entry *entry = entry_at(cq, position);
        if (entry->completion.qp == qp) {
            entry->queue = NULL;
        }
        if (entry->queue || cq->ring) {
            *entry_at(cq, kept++) = *entry;
        }
    }
    cq->added = kept;
}

static int poll_cq(struct ib_cq *ib, int wanted, struct ib_wc *completions) {
    struct iblab_cq *cq = cq_of(ib);
    int count = 0;

    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    while (count < wanted && cq->polled < cq->added) {
        completions[count++] = *take_entry(cq);
    }
    return count;
}

// What the queue already holds raises no interrupt.
static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags) {
    struct iblab_cq *cq = cq_of(ib);

    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    cq->armed |= flags & IB_CQ_SOLICITED_MASK;
    return (flags & IB_CQ_REPORT_MISSED_EVENTS) && cq->polled < cq->added;
}

static int share(struct iblab_cq *cq, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(cq->ib.device);
    struct rxe_create_cq_resp answer = {};

    cq->ring = iblab_ring_create(udata, cq->ib.cqe, sizeof(struct ib_uverbs_wc), &answer.mi);
    const int error = cq->ring ? iblab_answer(udata, &answer, sizeof(answer)) : -ENOMEM;

    guard(spinlock_irqsave)(&adapter->lock);
    adapter->counters[IBLAB_LIVE_USER_CQS] += !error;
    return error;
}

static void free_entries(struct iblab_cq *cq) {
    iblab_ring_remove(cq->ring);
    kvfree(cq->entries);
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attributes, struct ib_udata *udata) {
    struct iblab_cq *cq = cq_of(ib);

    int error = iblab_check_alive(ib->device, udata);
    if (error) {
        return error;
    }
    if (attributes->flags) {
        return -EOPNOTSUPP;
    }
    if (attributes->cqe < 1 || attributes->cqe > (udata ? iblab_limits.max_cqe : IBLAB_MAX_COMPLETIONS)) {
        return -EINVAL;
    }
    cq->entries = kvmalloc_array(attributes->cqe, sizeof(*cq->entries), GFP_KERNEL);
    if (!cq->entries) {
        return -ENOMEM;
    }
    ib->cqe = attributes->cqe;
    tasklet_setup(&cq->completion_interrupt, report_completion);
    tasklet_setup(&cq->error_interrupt, report_overflow);
    error = udata ? share(cq, udata) : 0;
    if (error) {
        free_entries(cq);
    }
    return error;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(ib->device);
    struct iblab_cq *cq = cq_of(ib);

    tasklet_kill(&cq->completion_interrupt);
    tasklet_kill(&cq->error_interrupt);
    scoped_guard (spinlock_irqsave, &adapter->lock) {
        adapter->counters[IBLAB_LIVE_USER_CQS] -= cq->ring != NULL;
    }
    free_entries(cq);
    return 0;
}

const struct ib_device_ops iblab_cq_ops = {
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    INIT_RDMA_OBJ_SIZE(ib_cq, iblab_cq, ib),
};
