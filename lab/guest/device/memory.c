#include "memory.h"

#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "adapter.h"
#include "context.h"

struct iblab_pd {
    struct ib_pd ib;
};

struct iblab_region {
    struct ib_mr ib;
    int access;
    struct ib_umem *pinned;  // a process's pages; null for a consumer in the kernel
    u8 *mapping;             // of those pages
};

// The device has no DMA of its own, so the core gives it kernel pointers for the kernel's addresses.
static u8 *resolve(const struct ib_pd *pd, const struct ib_sge *segment, int access) {
    const struct iblab_region *region = xa_load(&adapter_of(pd->device)->regions.objects, segment->lkey);
    if (!region || region->ib.pd != pd || (region->access & access) != access) {
        return NULL;
    }
    if (!region->pinned) {
        return (u8 *)(uintptr_t)segment->addr;
    }
    const u64 offset = segment->addr - region->ib.iova;
    if (offset > region->ib.length || segment->length > region->ib.length - offset) {
        return NULL;
    }
    return region->mapping + ib_umem_offset(region->pinned) + offset;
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
    if (request->is_inline) {
        memcpy(to, (const u8 *)request->segments + offset, length);
        return true;
    }
    return transfer(pd, request, offset, to, length, false);
}

bool iblab_memory_write(const struct ib_pd *pd, const struct iblab_request *request, u32 offset, const void *from,
                        u32 length) {
    return transfer(pd, request, offset, (u8 *)from, length, true);
}

// A domain is only an identity, and the core keeps count of its users.
static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata) {
    return iblab_check_alive(pd->device, udata);
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata) {
    return 0;
}

static struct iblab_region *new_region(struct ib_pd *pd, int access) {
    struct iblab_region *region = kzalloc(sizeof(*region), GFP_KERNEL);
    if (region) {
        region->ib.pd = pd;
        region->access = access;
    }
    return region;
}

static void free_region(struct iblab_region *region) {
    vunmap(region->mapping);
    ib_umem_release(region->pinned);
    kfree(region);
}

static int give_key(struct iblab_region *region) {
    struct iblab_adapter *adapter = adapter_of(region->ib.pd->device);

    guard(spinlock_irqsave)(&adapter->lock);
    const int error = iblab_table_add(&adapter->regions, region, &region->ib.lkey);
    if (!error && region->pinned) {
        region->ib.rkey = region->ib.lkey;
        adapter->counters[IBLAB_USER_REGISTRATIONS]++;
        adapter->counters[IBLAB_LIVE_USER_MRS]++;
    }
    return error;
}

static struct ib_mr *keep_unless(int error, struct iblab_region *region) {
    if (error) {
        free_region(region);
        return ERR_PTR(error);
    }
    return &region->ib;
}

// There is no key for the whole device, so the core makes one such region in each domain, and keys can be checked.
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access) {
    struct iblab_region *region = new_region(pd, access);
    return region ? keep_unless(give_key(region), region) : ERR_PTR(-ENOMEM);
}

// As with DMA, the adapter goes on using these pages whatever the process maps at their addresses later.
static int pin(struct iblab_region *region, u64 start) {
    struct ib_umem *pinned = ib_umem_get(region->ib.pd->device, start, region->ib.length, region->access);
    if (IS_ERR(pinned)) {
        return PTR_ERR(pinned);
    }
    region->pinned = pinned;

    struct page **pages = kvmalloc_array(ib_umem_num_pages(pinned), sizeof(*pages), GFP_KERNEL);
    if (!pages) {
        return -ENOMEM;
    }
    struct sg_page_iter cursor;
    size_t count = 0;
    for_each_sgtable_page (&pinned->sgt_append.sgt, &cursor, 0) {
        pages[count++] = sg_page_iter_page(&cursor);
    }
    region->mapping = vmap(pages, count, VM_MAP, PAGE_KERNEL);
    kvfree(pages);
    return region->mapping ? 0 : -ENOMEM;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
                                 struct ib_udata *udata) {
    const int error = iblab_check_alive(pd->device, udata);
    if (error) {
        return ERR_PTR(error);
    }
    const bool is_refused = READ_ONCE(adapter_of(pd->device)->injected.refuses_registration);
    struct iblab_region *region = is_refused ? NULL : new_region(pd, access);
    if (!region) {
        return ERR_PTR(-ENOMEM);
    }
    region->ib.iova = address;
    region->ib.length = length;
    return keep_unless(pin(region, start) ?: give_key(region), region);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata) {
    struct iblab_adapter *adapter = adapter_of(mr->device);
    struct iblab_region *region = container_of(mr, struct iblab_region, ib);

    scoped_guard (spinlock_irqsave, &adapter->lock) {
        xa_erase(&adapter->regions.objects, mr->lkey);
        adapter->counters[IBLAB_LIVE_USER_MRS] -= region->pinned != NULL;
    }
    free_region(region);
    return 0;
}

const struct ib_device_ops iblab_memory_ops = {
    .alloc_pd = alloc_pd,
    .dealloc_pd = dealloc_pd,
    .get_dma_mr = get_dma_mr,
    .reg_user_mr = reg_user_mr,
    .dereg_mr = dereg_mr,
    INIT_RDMA_OBJ_SIZE(ib_pd, iblab_pd, ib),
};
