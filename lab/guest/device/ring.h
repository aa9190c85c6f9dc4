// Rings that are mapped into a process, laid out as the rxe provider of libibverbs expects. The process can write all
// of that memory, so the adapter keeps its own positions, which never wrap, and trusts nothing that it reads there.
#pragma once

#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe.h>

struct iblab_ring;

// These are called without the lock. `place` tells the process what to map. A ring's memory outlives its removal for
// as long as it is mapped. Null may be removed.
struct iblab_ring *iblab_ring_create(struct ib_udata *udata, u32 depth, size_t slot_size, struct mminfo *place);
void iblab_ring_remove(struct iblab_ring *ring);
int iblab_ring_map(struct ib_ucontext *context, struct vm_area_struct *area);

// The process's next access to the indexes waits for `prepare`. Both are called without the lock.
void iblab_ring_intercept(struct iblab_ring *ring, void (*prepare)(void *), void *argument);

void *iblab_ring_slot(const struct iblab_ring *ring, u64 position);

// For a ring that the process fills: how far it has come, given a position that it has reached, and where it must stop.
u64 iblab_ring_produced(const struct iblab_ring *ring, u64 reached);
void iblab_ring_allow(struct iblab_ring *ring, u64 end);

// For a ring that the process empties.
u64 iblab_ring_consumed(const struct iblab_ring *ring, u64 reached);
void iblab_ring_offer(struct iblab_ring *ring, u64 end);
