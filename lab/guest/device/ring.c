#include "ring.h"

#include <linux/cleanup.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/vmalloc.h>
#include <rdma/uverbs_ioctl.h>

#include "context.h"

enum { OFFSET_SHIFT = 32 };  // a ring's offset in the device's file is its number, shifted by this

struct iblab_ring {
    struct kref references;  // the owner's, and one for each mapping
    u32 number;
    const struct iblab_context *context;
    struct rxe_queue_buf *shared;
    size_t size;
    u32 index_mask;
    u32 slot_shift;
    struct address_space *file;
    void (*prepare)(void *);
    void *argument;
};

static DEFINE_MUTEX(rings_lock);  // guards the table, and each ring's `file`, `prepare` and `argument`
static DEFINE_XARRAY_ALLOC1(rings);

static u64 offset_of(const struct iblab_ring *ring) {
    return (u64)ring->number << OFFSET_SHIFT;
}

static void free_ring(struct kref *references) {
    struct iblab_ring *ring = container_of(references, struct iblab_ring, references);
    vfree(ring->shared);
    kfree(ring);
}

struct iblab_ring *iblab_ring_create(struct ib_udata *udata, u32 depth, size_t slot_size, struct mminfo *place) {
    struct iblab_ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL);
    if (!ring) {
        return NULL;
    }
    kref_init(&ring->references);
    ring->context = rdma_udata_to_drv_context(udata, struct iblab_context, ib);
    ring->index_mask = roundup_pow_of_two(depth + 1) - 1;  // one slot is always empty
    ring->slot_shift = order_base_2(slot_size);
    ring->size = PAGE_ALIGN(sizeof(*ring->shared) + ((size_t)(ring->index_mask + 1) << ring->slot_shift));
    ring->shared = vmalloc_user(ring->size);

    guard(mutex)(&rings_lock);
    if (!ring->shared || xa_alloc(&rings, &ring->number, ring, xa_limit_31b, GFP_KERNEL)) {
        kref_put(&ring->references, free_ring);
        return NULL;
    }
    ring->shared->index_mask = ring->index_mask;
    ring->shared->log2_elem_size = ring->slot_shift;
    *place = (struct mminfo){.offset = offset_of(ring), .size = ring->size};
    return ring;
}

void iblab_ring_remove(struct iblab_ring *ring) {
    if (ring) {
        guard(mutex)(&rings_lock);
        xa_erase(&rings, ring->number);
        ring->prepare = NULL;
        kref_put(&ring->references, free_ring);
    }
}

static void open_area(struct vm_area_struct *area) {
    struct iblab_ring *ring = area->vm_private_data;
    __module_get(THIS_MODULE);
    kref_get(&ring->references);
}

static void close_area(struct vm_area_struct *area) {
    struct iblab_ring *ring = area->vm_private_data;
    kref_put(&ring->references, free_ring);
    module_put(THIS_MODULE);
}

static vm_fault_t supply_page(struct vm_fault *fault) {
    const struct iblab_ring *ring = fault->vma->vm_private_data;
    const u64 offset = ((u64)fault->pgoff << PAGE_SHIFT) - offset_of(ring);

    if (offset >= ring->size) {
        return VM_FAULT_SIGBUS;
    }
    guard(mutex)(&rings_lock);
    if (offset == 0 && ring->prepare) {
        ring->prepare(ring->argument);
    }
    fault->page = vmalloc_to_page((u8 *)ring->shared + offset);
    get_page(fault->page);
    return 0;
}

static const struct vm_operations_struct area_ops = {.open = open_area, .close = close_area, .fault = supply_page};

int iblab_ring_map(struct ib_ucontext *context, struct vm_area_struct *area) {
    guard(mutex)(&rings_lock);
    struct iblab_ring *ring = xa_load(&rings, area->vm_pgoff >> (OFFSET_SHIFT - PAGE_SHIFT));
    if (!ring || &ring->context->ib != context || !(area->vm_flags & VM_SHARED)) {
        return -EINVAL;
    }
    ring->file = area->vm_file->f_mapping;
    area->vm_ops = &area_ops;
    area->vm_private_data = ring;
    open_area(area);
    return 0;
}

// The indexes are on the first page, so it is enough to take that away.
void iblab_ring_intercept(struct iblab_ring *ring, void (*prepare)(void *), void *argument) {
    guard(mutex)(&rings_lock);
    ring->prepare = prepare;
    ring->argument = argument;
    if (ring->file) {
        unmap_mapping_range(ring->file, offset_of(ring), PAGE_SIZE, true);
    }
}

void *iblab_ring_slot(const struct iblab_ring *ring, u64 position) {
    return ring->shared->data + ((position & ring->index_mask) << ring->slot_shift);
}

static u64 position_of(const struct iblab_ring *ring, u32 index, u64 reached) {
    return reached + ((index - reached) & ring->index_mask);
}

u64 iblab_ring_produced(const struct iblab_ring *ring, u64 reached) {
    return position_of(ring, smp_load_acquire(&ring->shared->producer_index), reached);
}

// The provider stops one short of the consumer's index, and has no other use for it. So a depth need not fill the ring.
void iblab_ring_allow(struct iblab_ring *ring, u64 end) {
    smp_store_release(&ring->shared->consumer_index, (end + 1) & ring->index_mask);
}

u64 iblab_ring_consumed(const struct iblab_ring *ring, u64 reached) {
    return position_of(ring, smp_load_acquire(&ring->shared->consumer_index), reached);
}

void iblab_ring_offer(struct iblab_ring *ring, u64 end) {
    smp_store_release(&ring->shared->producer_index, end & ring->index_mask);
}
