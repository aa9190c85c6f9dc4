#include "completion_queue.h"

#include <linux/interrupt.h>

#include "adapter.h"

struct entry {
    struct ib_wc completion;
    struct iblab_work_queue *queue;
    u64 retires;  // polling this entry frees the queue's slots before that position
};

struct iblab_cq {
    struct ib_cq ib;
    struct entry *entries;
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

bool iblab_cq_add(struct ib_cq *ib, const struct ib_wc *completion, struct iblab_work_queue *queue, bool solicited) {
    struct iblab_cq *cq = cq_of(ib);

    if (!cq->overflowed && cq->added - cq->polled == ib->cqe) {
        cq->overflowed = true;
        adapter_of(ib->device)->counters[IBLAB_CQ_BAD_OVERFLOW]++;
        tasklet_schedule(&cq->error_interrupt);
    }
    if (cq->overflowed) {
        return false;
    }
    *entry_at(cq, cq->added++) = (struct entry){.completion = *completion, .queue = queue, .retires = queue->executed};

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
        if (entry_at(cq, position)->completion.qp != qp) {
            *entry_at(cq, kept++) = *entry_at(cq, position);
        }
    }
    cq->added = kept;
}

static int poll_cq(struct ib_cq *ib, int wanted, struct ib_wc *completions) {
    struct iblab_cq *cq = cq_of(ib);
    int count = 0;

    guard(spinlock_irqsave)(&adapter_of(ib->device)->lock);
    while (count < wanted && cq->polled < cq->added) {
        const struct entry *entry = entry_at(cq, cq->polled++);
        entry->queue->retired = entry->retires;
        completions[count++] = entry->completion;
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

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attributes, struct ib_udata *udata) {
    struct iblab_cq *cq = cq_of(ib);

    if (attributes->flags) {
        return -EOPNOTSUPP;
    }
    if (attributes->cqe < 1 || attributes->cqe > IBLAB_MAX_COMPLETIONS) {
        return -EINVAL;
    }
    cq->entries = kvmalloc_array(attributes->cqe, sizeof(*cq->entries), GFP_KERNEL);
    if (!cq->entries) {
        return -ENOMEM;
    }
    ib->cqe = attributes->cqe;
    tasklet_setup(&cq->completion_interrupt, report_completion);
    tasklet_setup(&cq->error_interrupt, report_overflow);
    return 0;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata) {
    struct iblab_cq *cq = cq_of(ib);

    tasklet_kill(&cq->completion_interrupt);
    tasklet_kill(&cq->error_interrupt);
    kvfree(cq->entries);
    return 0;
}

const struct ib_device_ops iblab_cq_ops = {
    .create_cq = create_cq,
    .destroy_cq = destroy_cq,
    .poll_cq = poll_cq,
    .req_notify_cq = req_notify_cq,
    INIT_RDMA_OBJ_SIZE(ib_cq, iblab_cq, ib),
};
