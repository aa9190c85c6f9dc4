// Failures that a test orders. They strike only the objects of processes, and end when the adapter is removed.
#pragma once

#include <rdma/ib_verbs.h>

struct iblab_qp;

struct iblab_planted_failure {
    u32 qpn;  // 0 for whichever queue pair comes first
    enum ib_wc_status status;
};

struct iblab_injected {
    struct iblab_planted_failure send;
    struct iblab_planted_failure receive;
    bool stalls_sends;
    bool refuses_registration;
    bool is_dead;
};

// The status for this queue pair's next completion. A failure is used up by that.
enum ib_wc_status iblab_take_failure(struct iblab_planted_failure *failure, const struct iblab_qp *qp);
