// The adapter: what every part of the device shares.
#pragma once

#include <linux/cleanup.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

#include "counters.h"
#include "injection.h"
#include "port.h"

enum {
    IBLAB_PORT_NUMBER = 1,
    IBLAB_MAX_OBJECTS = 65536,  // of each kind
    IBLAB_MAX_REQUESTS = 16384,
    IBLAB_MAX_SEGMENTS = 30,
    IBLAB_MAX_INLINE = 1024,
    IBLAB_MAX_COMPLETIONS = 1 << 20,
    IBLAB_MAX_ATTACHMENTS = 4096,
    IBLAB_MAX_TIMER_CODE = 31,
};

// Objects by number. A number is not soon used again, so a stale one finds nothing.
struct iblab_table {
    struct xarray objects;
    u32 next;
};

struct iblab_adapter {
    struct ib_device ib;
    struct net_device *wire;
    struct packet_type packet_hook;
    struct packet_type status_hook;

    // Guards what follows, and every object of the adapter. Functions named iblab_* expect it to be held unless they
    // say otherwise. It is never held while a consumer's handler runs.
    spinlock_t lock;
    struct iblab_port port;
    struct iblab_table queue_pairs;
    struct iblab_table regions;
    struct iblab_table address_handles;
    struct list_head attachments;
    struct sk_buff_head responses;  // to the packet that is being received; they leave once the lock is released
    struct iblab_injected injected;
    u64 counters[IBLAB_COUNTER_COUNT];
};

// Null while the adapter is removed. It is for the module's parameters, and their lock guards it.
extern struct iblab_adapter *iblab_present_adapter;

static inline struct iblab_adapter *adapter_of(struct ib_device *device) {
    return container_of(device, struct iblab_adapter, ib);
}

static inline int iblab_table_add(struct iblab_table *table, void *object, u32 *number) {
    const struct xa_limit numbers = XA_LIMIT(2, IB_MULTICAST_QPN - 1);  // those that a queue pair may have
    return min(xa_alloc_cyclic(&table->objects, number, object, numbers, &table->next, GFP_ATOMIC), 0);
}
