#include "memory.h"

#include "adapter.h"

struct iblab_pd {
    struct ib_pd ib;
};

struct iblab_region {
    struct ib_mr ib;
    int access;
};

// The device has no DMA of its own, so the core gives it kernel pointers for addresses.
static u8 *resolve(const struct ib_pd *pd, const struct ib_sge *segment, int access) {
    const struct iblab_region *region = xa_load(&adapter_of(pd->device)->regions.objects, segment->lkey);
    if (!region || region->ib.pd != pd || (region->access & access) != access) {
        return NULL;
    }
    return (u8 *)(uintptr_t)segment->addr;
}

static bool transfer(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, u8 *bytes, u32 length,
                     bool writes) {
    for (u32 i = 0; i < request->segment_count && length > 0; i++) {
        const struct ib_sge *segment = &request->segments[i];
        if (offset >= segment->length) {
            offset -= segment->length;
            continue;
        }
        u8 *memory = resolve(pd, segment, writes ? IB_ACCESS_LOCAL_WRITE : 0);
        if (!memory) {
            return false;
        }
        const u32 part = min(length, segment->length - offset);
        memcpy(writes ? memory + offset : bytes, writes ? bytes : memory + offset, part);
        bytes += part;
        length -= part;
        offset = 0;
    }
    return true;
}

bool iblab_memory_read(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, void *to, u32 length) {
    return transfer(pd, request, offset, to, length, false);
}

bool iblab_memory_write(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, const void *from,
                        u32 length) {
    return transfer(pd, request, offset, (u8 *)from, length, true);
}

// A domain is only an identity, and the core keeps count of its users.
static int accept_pd(struct ib_pd *pd, struct ib_udata *udata) {
    return 0;
}

// There is no key for the whole device, so the core makes one such region in each domain, and keys can be checked.
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access) {
    struct iblab_adapter *adapter = adapter_of(pd->device);
    struct iblab_region *region = kzalloc(sizeof(*region), GFP_KERNEL);
    if (!region) {
        return ERR_PTR(-ENOMEM);
    }
    region->access = access;

    guard(spinlock_irqsave)(&adapter->lock);
    const int error = iblab_table_add(&adapter->regions, region, &region->ib.lkey);
    if (error) {
        kfree(region);
        return ERR_PTR(error);
    }
    return &region->ib;
}

// The core offers a device to kernel consumers only if it has this operation.
static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
                                 struct ib_udata *udata) {
    return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(mr->device);

    guard(spinlock_irqsave)(&adapter->lock);
    kfree(xa_erase(&adapter->regions.objects, mr->lkey));
    return 0;
}

const struct ib_device_ops iblab_memory_ops = {
    .alloc_pd = accept_pd,
    .dealloc_pd = accept_pd,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .dereg_mr = dereg_mr,
    INIT_RDMA_OBJ_SIZE(ib_pd, iblab_pd, ib),
};
