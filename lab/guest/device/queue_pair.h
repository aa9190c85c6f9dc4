// Queue pairs: their life and their states.
#pragma once

#include <linux/hrtimer.h>

#include "adapter.h"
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
    bool owes_fatal_event;
};

static inline struct iblab_qp *qp_of(struct ib_qp *qp) {
    return container_of(qp, struct iblab_qp, ib);
}

extern const struct ib_device_ops iblab_qp_ops;
