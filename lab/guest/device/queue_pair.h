// Queue pairs: their life and their states.
#pragma once

#include <linux/hrtimer.h>

#include "adapter.h"
#include "connection.h"
#include "transport.h"
#include "work_queue.h"

struct iblab_qp {
    struct ib_qp ib;
    const struct iblab_transport *transport;
    enum ib_qp_state state;
    bool signals_all;
    u16 pkey_index;
    u32 qkey;
    u32 send_psn;
    struct iblab_work_queue sends;
    struct iblab_work_queue receives;
    struct hrtimer engine;
    unsigned long owed_events;  // a bit for each ib_event_type
    bool has_left_srq;
    struct iblab_connection connection;
};

static inline struct iblab_qp *qp_of(struct ib_qp *qp) {
    return container_of(qp, struct iblab_qp, ib);
}

static inline bool iblab_qp_is_users(const struct iblab_qp *qp) {
    return qp->sends.ring;
}

// After a fatal error of the device, a process's requests are not even flushed.
static inline bool iblab_qp_is_dead(const struct iblab_qp *qp) {
    return iblab_qp_is_users(qp) && adapter_of(qp->ib.device)->injected.is_dead;
}

enum { IBLAB_SEND_FLAGS = IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_FENCE };

// What the sends of all transports have in common.
static inline struct iblab_send iblab_send_begin(const struct iblab_qp *qp, enum ib_wr_opcode opcode, u32 flags,
                                                 __be32 immediate) {
    return (struct iblab_send){
        .posted_at = ktime_get(),
        .opcode = opcode,
        .signalled = qp->signals_all || (flags & IB_SEND_SIGNALED),
        .solicited = flags & IB_SEND_SOLICITED,
        .immediate = immediate,
    };
}

extern const struct ib_device_ops iblab_qp_ops;
