// A ring of send or receive requests.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_ring;
struct mminfo;

struct iblab_send {
    ktime_t posted_at;
    enum ib_wr_opcode opcode;
    bool signalled;
    bool solicited;
    bool is_malformed;  // a process cannot be told so when it posts
    bool is_begun;
    enum ib_wc_status failure;  // it completes with this once those before it have completed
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
    bool is_inline;          // the data itself is in the place of the segments
    u32 segment_count;
    struct ib_sge segments[];
};

// A slot is free again only when the consumer has polled its completion, or that of a later request.
struct iblab_work_queue {
    void *slots;
    struct iblab_ring *ring;  // where a process posts; null for a consumer in the kernel
    u32 depth;
    u32 max_segments;
    u32 max_inline;
    u64 retired;  // <= executed <= posted
    u64 executed;
    u64 posted;
};

// These three are called without the lock. In a shared queue's ring, each buffer follows a header of the given size.
int iblab_work_queue_init(struct iblab_work_queue *queue, u32 depth, u32 max_segments, u32 max_inline);
int iblab_work_queue_share(struct iblab_work_queue *queue, struct ib_udata *udata, size_t header_size,
                           struct mminfo *place);
void iblab_work_queue_free(struct iblab_work_queue *queue);

static inline u32 iblab_work_queue_room(const struct iblab_work_queue *queue) {
    return queue->depth - (queue->posted - queue->retired);
}

// Returns the new request, or an error pointer: -ENOMEM if the queue is full.
struct iblab_request *iblab_work_queue_post(struct iblab_work_queue *queue, u64 id, const struct ib_sge *segments,
                                            int segment_count);

// The caller has found that the queue has room, and that the data fits.
struct iblab_request *iblab_work_queue_post_inline(struct iblab_work_queue *queue, u64 id, const u8 *data, u32 length);

// Null if nothing is posted there yet.
struct iblab_request *iblab_work_queue_at(const struct iblab_work_queue *queue, u64 position);

// The oldest request that is not executed yet, or null.
const struct iblab_request *iblab_work_queue_next(const struct iblab_work_queue *queue);

// Frees the slots before that position.
void iblab_work_queue_retire(struct iblab_work_queue *queue, u64 position);

void iblab_work_queue_clear(struct iblab_work_queue *queue);
