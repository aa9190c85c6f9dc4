#include "work_queue.h"

#include "adapter.h"

static size_t slot_size(const struct iblab_work_queue *queue) {
    return sizeof(struct iblab_request) + queue->max_segments * sizeof(struct ib_sge);
}

static struct iblab_request *slot(const struct iblab_work_queue *queue, u64 position) {
    return queue->slots + position % queue->depth * slot_size(queue);
}

// The depth is not rounded up, so that a consumer that overruns what it asked for is caught.
int iblab_work_queue_init(struct iblab_work_queue *queue, u32 depth, u32 max_segments) {
    if (depth > IBLAB_MAX_REQUESTS || max_segments > IBLAB_MAX_SEGMENTS) {
        return -EINVAL;
    }
    *queue = (struct iblab_work_queue){.depth = depth, .max_segments = max_segments};
    queue->slots = kvmalloc_array(depth, slot_size(queue), GFP_KERNEL);
    return queue->slots ? 0 : -ENOMEM;
}

void iblab_work_queue_free(struct iblab_work_queue *queue) {
    kvfree(queue->slots);
}

struct iblab_request *iblab_work_queue_post(struct iblab_work_queue *queue, u64 id, const struct ib_sge *segments,
                                            int segment_count) {
    if (segment_count < 0 || segment_count > queue->max_segments) {
        return ERR_PTR(-EINVAL);
    }
    if (queue->posted - queue->retired == queue->depth) {
        return ERR_PTR(-ENOMEM);
    }
    struct iblab_request *request = slot(queue, queue->posted++);
    *request = (struct iblab_request){.id = id, .segment_count = segment_count};
    for (int i = 0; i < segment_count; i++) {
        request->segments[i] = segments[i];
        request->length += segments[i].length;
    }
    return request;
}

const struct iblab_request *iblab_work_queue_next(const struct iblab_work_queue *queue) {
    return queue->executed == queue->posted ? NULL : slot(queue, queue->executed);
}

void iblab_work_queue_clear(struct iblab_work_queue *queue) {
    queue->retired = queue->executed = queue->posted;
}
