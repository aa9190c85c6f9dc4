#include "address_handle.h"

#include "adapter.h"

enum { SERVICE_LEVELS = 16 };

const struct rdma_ah_attr *iblab_ah_find(const struct ib_pd *pd, u32 number) {
    const struct iblab_ah *ah = xa_load(&adapter_of(pd->device)->address_handles.objects, number);
    return ah && ah->ib.pd == pd ? &ah->path : NULL;
}

static int create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *attributes, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(ib->device);
    struct iblab_ah *ah = ah_of(ib);

    if (rdma_ah_get_sl(attributes->ah_attr) >= SERVICE_LEVELS) {
        return -EINVAL;
    }
    ah->path = *attributes->ah_attr;
    ah->path.grh.sgid_attr = NULL;  // the reference is the core's
    guard(spinlock_irqsave)(&adapter->lock);
    return iblab_table_add(&adapter->address_handles, ah, &ah->number);
}

// The core's SA client fails every query on a device that lacks this.
static int query_ah(struct ib_ah *ib, struct rdma_ah_attr *path) {
    *path = ah_of(ib)->path;
    return 0;
}

static int destroy_ah(struct ib_ah *ib, u32 flags) {
    struct iblab_adapter *adapter = adapter_of(ib->device);

    guard(spinlock_irqsave)(&adapter->lock);
    xa_erase(&adapter->address_handles.objects, ah_of(ib)->number);
    return 0;
}

const struct ib_device_ops iblab_ah_ops = {
    .create_ah = create_ah,
    .create_user_ah = create_ah,  // ib_umad makes its handles this way
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    INIT_RDMA_OBJ_SIZE(ib_ah, iblab_ah, ib),
};
