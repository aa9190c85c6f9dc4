// A ring of send or receive requests.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_send {
    ktime_t posted_at;
    enum ib_wr_opcode opcode;
    bool signalled;
    bool solicited;
    __be32 immediate;
    struct {
        u32 address_handle;
        u32 qpn;
        u32 qkey;
        u16 pkey_index;  // on QP1 only
    } datagram;
};

struct iblab_request {
    u64 id;
    u64 length;              // of all the segments
    struct iblab_send send;  // on a send queue only
    u32 segment_count;
    struct ib_sge segments[];
};

// A slot is free again only when the consumer has polled its completion, or that of a later request.
struct iblab_work_queue {
    void *slots;
    u32 depth;
    u32 max_segments;
    u64 retired;  // <= executed <= posted
    u64 executed;
    u64 posted;
};

// These two are called without the lock.
int iblab_work_queue_init(struct iblab_work_queue *queue, u32 depth, u32 max_segments);
void iblab_work_queue_free(struct iblab_work_queue *queue);

// Returns the new request, or an error pointer: -ENOMEM if the queue is full.
struct iblab_request *iblab_work_queue_post(struct iblab_work_queue *queue, u64 id, const struct ib_sge *segments,
                                            int segment_count);

// The oldest request that is not executed yet, or null.
const struct iblab_request *iblab_work_queue_next(const struct iblab_work_queue *queue);

void iblab_work_queue_clear(struct iblab_work_queue *queue);
