// A queue pair that sends to itself, with what it needs, as any kernel consumer would make it.
#pragma once

#include <rdma/ib_verbs.h>

enum {
    DEPTH = 4,  // of both work queues
    QKEY = 0x1234,
    GRH_BYTES = sizeof(struct ib_grh),
    MESSAGE_BYTES = 13,  // needs a pad
    BUFFER_BYTES = 8192,
};

struct bench {
    struct ib_pd *pd;
    struct ib_cq *send_cq;
    struct ib_cq *receive_cq;
    struct ib_qp *qp;
    struct ib_ah *ah;
    struct ib_port_attr port;
    atomic_t interrupts;   // of the receive completion queue
    unsigned long events;  // a bit for each ib_event_type seen
    u8 outgoing[BUFFER_BYTES];
    u8 incoming[BUFFER_BYTES];

    // A check may change these before it posts.
    struct ib_sge send_segment;
    struct ib_sge receive_segment;
    struct ib_ud_wr send;
};

// The queue pair is left in the reset state. Close the bench even if this fails.
int bench_open(struct bench *bench, struct ib_device *device, int send_completions);
void bench_close(struct bench *bench);

int bench_make_ready(struct bench *bench);
int bench_move_to(struct bench *bench, enum ib_qp_state state);
enum ib_qp_state bench_state(struct bench *bench);

// Sends go to this LID from now on, with a GRH if there is a GID.
int bench_aim(struct bench *bench, u16 lid, const union ib_gid *gid);

int bench_send(struct bench *bench, u64 id, unsigned int flags);
int bench_receive(struct bench *bench, u64 id);

// Waits for the next completion, and tells whether it is this one.
bool bench_completes(struct ib_cq *cq, u64 id, enum ib_wc_status status, struct ib_wc *completion);
bool bench_is_empty(struct ib_cq *cq);

struct check {
    const char *name;
    bool (*passes)(struct bench *bench);
    int send_completions;  // the size of that queue
};

extern const struct check checks[];  // ends with an empty one

#define EXPECT(condition)                                                          \
    do {                                                                           \
        if (!(condition)) {                                                        \
            pr_err("iblab_selftest: line %d expected %s\n", __LINE__, #condition); \
            return false;                                                          \
        }                                                                          \
    } while (0)

#define EVENTUALLY(condition)                               \
    ({                                                      \
        const unsigned long deadline = jiffies + 20UL * HZ; \
        bool holds = false;                                 \
        while (!holds && time_before(jiffies, deadline)) {  \
            schedule_timeout_uninterruptible(1);            \
            holds = (condition);                            \
        }                                                   \
        holds;                                              \
    })
