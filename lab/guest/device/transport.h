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

    // The send to work on now, or null. The engine asks whenever it runs in RTS, and again after each step.
    struct iblab_request *(*next_send)(struct iblab_qp *qp);

    // Takes a step with that send, and appends to `packets`. It completes the send, now or later, or sets its
    // `failure`.
    void (*send)(struct iblab_qp *qp, struct iblab_request *request, struct sk_buff_head *packets);

    // Returns the counter for what became of the packet.
    enum iblab_counter (*receive)(struct iblab_qp *qp, const struct iblab_packet *packet);
};

static inline bool iblab_is_send(enum ib_wr_opcode opcode) {
    return opcode == IB_WR_SEND || opcode == IB_WR_SEND_WITH_IMM;
}

extern const struct iblab_transport iblab_datagram_transport;
extern const struct iblab_transport iblab_connection_transport;
