// Protection domains, memory regions, and the adapter's access to memory through them.
#pragma once

#include "work_queue.h"

// These copy out of and into a request's buffer, which the caller has found long enough. They fail if a segment's key
// does not allow it.
bool iblab_memory_read(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, void *to, u32 length);
bool iblab_memory_write(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, const void *from,
                        u32 length);

extern const struct ib_device_ops iblab_memory_ops;
