#include "context.h"

#include "adapter.h"
#include "ring.h"

enum { RXE_ABI_VERSION = 2 };

int iblab_check_alive(struct ib_device *device, const struct ib_udata *udata) {
    return udata && READ_ONCE(adapter_of(device)->injected.is_dead) ? -EIO : 0;
}

int iblab_answer(struct ib_udata *udata, void *answer, size_t size) {
    return udata->outlen < size ? -EINVAL : ib_copy_to_udata(udata, answer, size);
}

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata) {
    return iblab_check_alive(context->device, udata);
}

// The core destroys a context's objects one by one, and its rings stay mapped, as a real provider's queues do.
static void forget_ucontext(struct ib_ucontext *context) {}

const struct ib_device_ops iblab_context_ops = {
    .driver_id = RDMA_DRIVER_RXE,
    .uverbs_abi_ver = RXE_ABI_VERSION,
    .alloc_ucontext = alloc_ucontext,
    .dealloc_ucontext = forget_ucontext,
    .disassociate_ucontext = forget_ucontext,  // with this, the device's removal does not wait for processes
    .mmap = iblab_ring_map,
    INIT_RDMA_OBJ_SIZE(ib_ucontext, iblab_context, ib),
};
