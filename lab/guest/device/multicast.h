// The queue pairs that are attached to multicast groups.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_attachment {
    struct list_head link;
    struct iblab_qp *qp;
    union ib_gid mgid;
    u16 mlid;
};

extern const struct ib_device_ops iblab_multicast_ops;
