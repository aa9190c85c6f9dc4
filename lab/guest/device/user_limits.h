// What the adapter reports as its limits. They are module parameters, and bind only the objects of processes, so that
// a test can shrink them without harm to the kernel's consumers.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_limits {
    u32 max_qp_wr;
    u32 max_sge;
    u32 max_inline;
    u32 max_cqe;
    u32 max_ah;
    u32 max_mcast_grp;
    u32 max_mcast_qp_attach;
    u32 max_total_mcast_qp_attach;
    u32 min_ack_timeout;
};

extern struct iblab_limits iblab_limits;

void iblab_limits_describe(struct ib_device_attr *attributes);
bool iblab_limits_allow(const struct ib_qp_cap *wanted);
