// Shared receive queues.
#pragma once

#include "work_queue.h"

// Messages of several connections may be under way at once. So a queue pair has a receive queue of one slot, into
// which this moves the oldest shared request, if there is one, when a message begins.
void iblab_srq_hand_over(struct ib_srq *ib, struct iblab_work_queue *receives);

u32 iblab_srq_max_segments(struct ib_srq *ib);

extern const struct ib_device_ops iblab_srq_ops;
