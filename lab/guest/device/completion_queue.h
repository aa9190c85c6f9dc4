// Completion queues and their notifications.
#pragma once

#include "work_queue.h"

// Adds the completion of the request that `queue` executed last. Returns false if the completion queue has overflowed.
bool iblab_cq_add(struct ib_cq *ib, const struct ib_wc *completion, struct iblab_work_queue *queue, bool solicited);

// Frees the slots of the requests whose completions a process has polled by now.
void iblab_cq_notice_polls(struct ib_cq *ib);

// Removes the completions of a queue pair that is reset or destroyed. Those that a process can already see remain.
void iblab_cq_purge(struct ib_cq *ib, const struct ib_qp *qp);

extern const struct ib_device_ops iblab_cq_ops;
