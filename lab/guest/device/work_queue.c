#include "work_queue.h"

#include "adapter.h"
#include "ring.h"

static size_t buffer_size(const struct iblab_work_queue *queue) {
    return max_t(size_t, queue->max_segments * sizeof(struct ib_sge), ALIGN(queue->max_inline, sizeof(u64)));
}

static size_t slot_size(const struct iblab_work_queue *queue) {
    return sizeof(struct iblab_request) + buffer_size(queue);
}

static struct iblab_request *slot(const struct iblab_work_queue *queue, u64 position) {
    return queue->slots + position % queue->depth * slot_size(queue);
}

// The depth is not rounded up, so that a consumer that overruns what it asked for is caught.
int iblab_work_queue_init(struct iblab_work_queue *queue, u32 depth, u32 max_segments, u32 max_inline) {
    if (depth > IBLAB_MAX_REQUESTS || max_segments > IBLAB_MAX_SEGMENTS) {
        return -EINVAL;
    }
    *queue = (struct iblab_work_queue){.depth = depth, .max_segments = max_segments, .max_inline = max_inline};
    queue->slots = kvmalloc_array(depth, slot_size(queue), GFP_KERNEL);
    return queue->slots ? 0 : -ENOMEM;
}

int iblab_work_queue_share(struct iblab_work_queue *queue, struct ib_udata *udata, size_t header_size,
                           struct mminfo *place) {
    queue->ring = iblab_ring_create(udata, queue->depth, header_size + buffer_size(queue), place);
    if (!queue->ring) {
        return -ENOMEM;
    }
    iblab_ring_allow(queue->ring, queue->depth);
    return 0;
}

void iblab_work_queue_free(struct iblab_work_queue *queue) {
    iblab_ring_remove(queue->ring);
    kvfree(queue->slots);
}

struct iblab_request *iblab_work_queue_post(struct iblab_work_queue *queue, u64 id, const struct ib_sge *segments,
                                            int segment_count) {
    if (segment_count < 0 || segment_count > queue->max_segments) {
        return ERR_PTR(-EINVAL);
    }
    if (!iblab_work_queue_room(queue)) {
        return ERR_PTR(-ENOMEM);
    }
    struct iblab_request *request = slot(queue, queue->posted++);
    *request = (struct iblab_request){.id = id, .segment_count = segment_count};
    for (int i = 0; i < segment_count; i++) {
        request->segments[i] = segments[i];
        request->length += request->segments[i].length;
    }
    return request;
}

struct iblab_request *iblab_work_queue_post_inline(struct iblab_work_queue *queue, u64 id, const u8 *data, u32 length) {
    struct iblab_request *request = slot(queue, queue->posted++);
    *request = (struct iblab_request){.id = id, .length = length, .is_inline = true};
    memcpy(request->segments, data, length);
    return request;
}

struct iblab_request *iblab_work_queue_at(const struct iblab_work_queue *queue, u64 position) {
    return position == queue->posted ? NULL : slot(queue, position);
}

const struct iblab_request *iblab_work_queue_next(const struct iblab_work_queue *queue) {
    return iblab_work_queue_at(queue, queue->executed);
}

void iblab_work_queue_retire(struct iblab_work_queue *queue, u64 position) {
    queue->retired = max(queue->retired, position);
    if (queue->ring) {
        iblab_ring_allow(queue->ring, queue->retired + queue->depth);
    }
}

// A ring goes on from where it is, since the process keeps its index.
void iblab_work_queue_clear(struct iblab_work_queue *queue) {
    if (queue->ring) {
        queue->posted = iblab_ring_produced(queue->ring, queue->posted);
    }
    queue->executed = queue->posted;
    iblab_work_queue_retire(queue, queue->posted);
}
