// What differs between the types of queue pair.
#pragma once

#include "packet.h"
#include "work_queue.h"

struct iblab_qp;
struct rxe_send_wr;

struct iblab_transport {
    enum ib_qp_state state_after_failed_send;

    // Checks a send as it is posted, and notes the fields that only this transport has.
    int (*prepare)(const struct iblab_qp *qp, const struct ib_send_wr *posted, struct iblab_send *send);

    // The same for a send that a process has posted. Returns false if it is malformed.
    bool (*adopt)(const struct rxe_send_wr *posted, struct iblab_send *send);

    // Executes the next send: appends its packets to `packets`, and completes it.
    void (*send)(struct iblab_qp *qp, const struct iblab_request *request, struct sk_buff_head *packets);

    // Returns the counter for what became of the packet.
    enum iblab_counter (*receive)(struct iblab_qp *qp, const struct iblab_packet *packet);
};

extern const struct iblab_transport iblab_datagram_transport;
