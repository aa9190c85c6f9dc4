// Address handles. A request names one by number, so a handle that was destroyed too early is an error, not a crash.
#pragma once

#include <rdma/ib_verbs.h>

enum { IBLAB_SERVICE_LEVELS = 16 };

struct iblab_ah {
    struct ib_ah ib;
    u32 number;
    bool is_users;
    struct rdma_ah_attr path;
};

static inline struct iblab_ah *ah_of(struct ib_ah *ah) {
    return container_of(ah, struct iblab_ah, ib);
}

// Null unless that protection domain has such a handle.
const struct rdma_ah_attr *iblab_ah_find(const struct ib_pd *pd, u32 number);

extern const struct ib_device_ops iblab_ah_ops;
