// Posting by processes. Their requests are copied from rings into the same work queues that kernel consumers fill.
#pragma once

#include "queue_pair.h"

// These two are called without the lock.
int iblab_user_share_queues(struct iblab_qp *qp, struct ib_udata *udata);
int iblab_user_doorbell(struct iblab_qp *qp);

// Receives have no doorbell, so the adapter looks for them when it needs one. Does nothing to a kernel's queue.
void iblab_user_fetch_receives(struct iblab_work_queue *queue);
