#include "counters.h"

#include "adapter.h"

#define DESCRIPTION(constant, text) [IBLAB_##constant] = {.name = (text)},
static const struct rdma_stat_desc descriptions[] = {IBLAB_COUNTERS(DESCRIPTION)};

static struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *device, u32 port) {
    const unsigned long lifespan = 0;  // a test must never read a cached value
    return rdma_alloc_hw_stats_struct(descriptions, IBLAB_COUNTER_COUNT, lifespan);
}

static int get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port, int index) {
    struct iblab_adapter *adapter = adapter_of(device);

    guard(spinlock_irqsave)(&adapter->lock);
    memcpy(stats->value, adapter->counters, sizeof(adapter->counters));
    return index;  // to answer that all were updated would let the core cache them until the next tick
}

const struct ib_device_ops iblab_counter_ops = {
    .alloc_hw_port_stats = alloc_hw_port_stats,
    .get_hw_stats = get_hw_stats,
};
