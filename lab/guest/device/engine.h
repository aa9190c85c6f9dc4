// What the adapter does for a queue pair in its own time: it executes sends, completes requests and flushes them.
#pragma once

#include "queue_pair.h"

// These two are called without the lock. A queue pair is reset before its engine is stopped.
void iblab_engine_init(struct iblab_qp *qp);
void iblab_engine_stop(struct iblab_qp *qp);

// There is new work.
void iblab_engine_wake(struct iblab_qp *qp);

// The engine runs at that time or sooner. A run forgets all such wishes.
void iblab_engine_run_by(struct iblab_qp *qp, ktime_t time);

void iblab_engine_raise(struct iblab_qp *qp, enum ib_event_type event);

// Puts the queue pair in the error state, and raises the event.
void iblab_engine_break(struct iblab_qp *qp, enum ib_event_type event);

// Each of these finishes the next request of its queue. One that fails puts the queue pair in an error state.
void iblab_complete_send(struct iblab_qp *qp, enum ib_wc_status status);
void iblab_complete_receive(struct iblab_qp *qp, struct ib_wc *completion, bool solicited);

void iblab_flush_sends(struct iblab_qp *qp);
