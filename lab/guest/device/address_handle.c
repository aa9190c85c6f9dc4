#include "address_handle.h"

#include <rdma/rdma_user_rxe.h>

#include "adapter.h"
#include "context.h"
#include "user_limits.h"

const struct rdma_ah_attr *iblab_ah_find(const struct ib_pd *pd, u32 number) {
    const struct iblab_ah *ah = xa_load(&adapter_of(pd->device)->address_handles.objects, number);
    return ah && ah->ib.pd == pd ? &ah->path : NULL;
}

static int give_number(struct iblab_ah *ah) {
    struct iblab_adapter *adapter = adapter_of(ah->ib.device);

    guard(spinlock_irqsave)(&adapter->lock);
    if (ah->is_users && adapter->counters[IBLAB_LIVE_USER_AHS] >= iblab_limits.max_ah) {
        return -ENOMEM;
    }
    const int error = iblab_table_add(&adapter->address_handles, ah, &ah->number);
    adapter->counters[IBLAB_LIVE_USER_AHS] += ah->is_users && !error;
    return error;
}

static int destroy_ah(struct ib_ah *ib, u32 flags) {
    struct iblab_adapter *adapter = adapter_of(ib->device);

    guard(spinlock_irqsave)(&adapter->lock);
    xa_erase(&adapter->address_handles.objects, ah_of(ib)->number);
    adapter->counters[IBLAB_LIVE_USER_AHS] -= ah_of(ib)->is_users;
    return 0;
}

static int create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *attributes, struct ib_udata *udata) {
    struct iblab_ah *ah = ah_of(ib);

    if (rdma_ah_get_sl(attributes->ah_attr) >= IBLAB_SERVICE_LEVELS) {
        return -EINVAL;
    }
    ah->is_users = udata;
    ah->path = *attributes->ah_attr;
    ah->path.grh.sgid_attr = NULL;  // the reference is the core's
    int error = iblab_check_alive(ib->device, udata) ?: give_number(ah);
    if (error || !udata) {
        return error;
    }
    struct rxe_create_ah_resp answer = {.ah_num = ah->number};
    error = iblab_answer(udata, &answer, sizeof(answer));
    if (error) {
        destroy_ah(ib, 0);
    }
    return error;
}

// The core's SA client fails every query on a device that lacks this.
static int query_ah(struct ib_ah *ib, struct rdma_ah_attr *path) {
    *path = ah_of(ib)->path;
    return 0;
}

const struct ib_device_ops iblab_ah_ops = {
    .create_ah = create_ah,
    .create_user_ah = create_ah,
    .query_ah = query_ah,
    .destroy_ah = destroy_ah,
    INIT_RDMA_OBJ_SIZE(ib_ah, iblab_ah, ib),
};
