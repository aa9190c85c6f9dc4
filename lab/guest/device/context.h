// A process's use of the adapter. The adapter passes for Soft-RoCE, so that stock libibverbs has a provider for it.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_context {
    struct ib_ucontext ib;
};

// Called without the lock, before an object is made or changed. `udata` is null for a consumer in the kernel.
int iblab_check_alive(struct ib_device *device, const struct ib_udata *udata);

// Called without the lock. Gives the provider its part of a command's answer.
int iblab_answer(struct ib_udata *udata, void *answer, size_t size);

extern const struct ib_device_ops iblab_context_ops;
