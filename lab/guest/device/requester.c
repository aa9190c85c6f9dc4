#include "requester.h"

#include <asm/unaligned.h>
#include <rdma/ib_pack.h>

#include "engine.h"
#include "memory.h"

enum {
    WINDOW = 64,  // packets. It stands in for the link's credits, as the lab drops where InfiniBand would push back
    ACK_REQUEST_INTERVAL = 16,
    ACK_TIMEOUT_UNIT_NS = 4096,
    UNLIMITED_RNR_RETRIES = 7,
};

static const u32 rnr_wait_us[] = {655360, 10,    20,    30,    40,    60,     80,     120,    160,    240,   320,
                                  480,    640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240, 15360,
                                  20480,  30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520};

static void count(const struct iblab_qp *qp, enum iblab_counter counter) {
    adapter_of(qp->ib.device)->counters[counter]++;
}

static u32 packets_in(const struct iblab_qp *qp, const struct iblab_request *request) {
    return max_t(u32, 1, DIV_ROUND_UP(request->length, iblab_connection_mtu(&qp->connection)));
}

void iblab_requester_start(struct iblab_qp *qp) {
    qp->connection.requester = (struct iblab_requester){
        .oldest_request_psn = qp->send_psn,
        .unacknowledged_psn = qp->send_psn,
        .unsent_psn = qp->send_psn,
        .position = qp->sends.executed,
        .request_psn = qp->send_psn,
    };
}

static void restart_timer(struct iblab_qp *qp) {
    struct iblab_requester *requester = &qp->connection.requester;
    const bool runs = qp->connection.timeout && qp->send_psn != requester->unacknowledged_psn;

    requester->awaits_receiver = false;
    requester->deadline = runs ? ktime_add_ns(ktime_get(), (u64)ACK_TIMEOUT_UNIT_NS << qp->connection.timeout) : 0;
}

static void resume_at_unacknowledged(struct iblab_qp *qp) {
    struct iblab_requester *requester = &qp->connection.requester;

    requester->position = qp->sends.executed;
    requester->request_psn = requester->oldest_request_psn;
    qp->send_psn = requester->unacknowledged_psn;
    restart_timer(qp);
}

static void retry(struct iblab_qp *qp) {
    if (qp->connection.requester.retries++ == qp->connection.retry_count) {
        count(qp, IBLAB_TX_RC_RETRIES_EXCEEDED);
        iblab_complete_send(qp, IB_WC_RETRY_EXC_ERR);
    } else {
        resume_at_unacknowledged(qp);
    }
}

static void wait_for_receiver(struct iblab_qp *qp, u8 timer) {
    struct iblab_requester *requester = &qp->connection.requester;
    const u8 allowed = qp->connection.rnr_retry_count;

    if (allowed != UNLIMITED_RNR_RETRIES && requester->rnr_retries++ == allowed) {
        count(qp, IBLAB_TX_RC_RNR_RETRIES_EXCEEDED);
        iblab_complete_send(qp, IB_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    requester->awaits_receiver = true;
    requester->deadline = ktime_add_us(ktime_get(), rnr_wait_us[timer]);
}

struct iblab_request *iblab_requester_next(struct iblab_qp *qp) {
    const struct iblab_requester *requester = &qp->connection.requester;

    if (requester->deadline && !ktime_before(ktime_get(), requester->deadline)) {
        if (requester->awaits_receiver) {
            resume_at_unacknowledged(qp);
        } else {
            count(qp, IBLAB_TX_RC_TIMEOUTS);
            retry(qp);
        }
    }
    if (qp->state != IB_QPS_RTS) {
        return NULL;
    }
    if (requester->deadline) {
        iblab_engine_run_by(qp, requester->deadline);
    }
    if (requester->awaits_receiver || iblab_psn_distance(qp->send_psn, requester->unacknowledged_psn) >= WINDOW) {
        return NULL;
    }
    return iblab_work_queue_at(&qp->sends, requester->position);
}

static u8 opcode_for(bool is_first, bool is_last, bool has_immediate) {
    if (!is_last) {
        return is_first ? IB_OPCODE_RC_SEND_FIRST : IB_OPCODE_RC_SEND_MIDDLE;
    }
    if (has_immediate) {
        return is_first ? IB_OPCODE_RC_SEND_ONLY_WITH_IMMEDIATE : IB_OPCODE_RC_SEND_LAST_WITH_IMMEDIATE;
    }
    return is_first ? IB_OPCODE_RC_SEND_ONLY : IB_OPCODE_RC_SEND_LAST;
}

// Returns false if the buffer cannot be read.
static bool emit(const struct iblab_qp *qp, const struct iblab_request *request, u32 index,
                 struct sk_buff_head *packets) {
    const u32 mtu = iblab_connection_mtu(&qp->connection);
    const u32 offset = index * mtu;
    const u32 length = min_t(u32, mtu, request->length - offset);
    const bool is_last = index + 1 == packets_in(qp, request);
    const bool has_immediate = is_last && request->send.opcode == IB_WR_SEND_WITH_IMM;
    const struct iblab_bth bth = {
        .opcode = opcode_for(index == 0, is_last, has_immediate),
        .solicited = is_last && request->send.solicited,
        .requests_ack = is_last || (index + 1) % ACK_REQUEST_INTERVAL == 0,
        .psn = qp->send_psn,
    };

    struct sk_buff *skb = iblab_connection_begin_packet(qp, bth, length + (has_immediate ? sizeof(__be32) : 0));
    if (!skb) {
        return true;
    }
    if (has_immediate) {
        skb_put_data(skb, &request->send.immediate, sizeof(__be32));
    }
    if (!iblab_memory_read(qp->ib.pd, request, offset, skb_put(skb, length), length)) {
        dev_kfree_skb_any(skb);
        return false;
    }
    iblab_packet_seal(skb);
    __skb_queue_tail(packets, skb);
    return true;
}

void iblab_requester_send(struct iblab_qp *qp, struct iblab_request *request, struct sk_buff_head *packets) {
    struct iblab_requester *requester = &qp->connection.requester;
    const u32 index = qp->send_psn - requester->request_psn;

    if (request->length > IBLAB_MAX_MESSAGE) {
        count(qp, IBLAB_TX_BAD_REQUEST);
        request->send.failure = IB_WC_LOC_LEN_ERR;
        return;
    }
    if (!emit(qp, request, index, packets)) {
        count(qp, IBLAB_TX_BAD_BUFFER);
        request->send.failure = IB_WC_LOC_PROT_ERR;
        return;
    }
    const bool is_new = qp->send_psn == requester->unsent_psn;
    count(qp, is_new ? IBLAB_TX_RC_PACKETS : IBLAB_TX_RC_RETRANSMISSIONS);
    requester->unsent_psn += is_new;
    qp->send_psn++;
    if (index + 1 == packets_in(qp, request)) {
        requester->position++;
        requester->request_psn = qp->send_psn;
    }
    if (!requester->deadline) {
        restart_timer(qp);
    }
}

static void acknowledge(struct iblab_qp *qp, u32 packets) {
    struct iblab_requester *requester = &qp->connection.requester;

    if (packets == 0) {
        return;
    }
    requester->unacknowledged_psn += packets;
    requester->retries = 0;
    requester->rnr_retries = 0;
    while (requester->oldest_request_psn != requester->unacknowledged_psn) {
        const u32 size = packets_in(qp, iblab_work_queue_next(&qp->sends));
        if (requester->unacknowledged_psn - requester->oldest_request_psn < size) {
            break;
        }
        requester->oldest_request_psn += size;
        requester->messages++;
        count(qp, IBLAB_TX_RC_MESSAGES);
        iblab_complete_send(qp, IB_WC_SUCCESS);
    }
    if (requester->awaits_receiver || iblab_psn_distance(qp->send_psn, requester->unacknowledged_psn) < 0) {
        resume_at_unacknowledged(qp);
    } else {
        restart_timer(qp);
    }
}

static enum ib_wc_status status_for(u8 fatal_syndrome) {
    switch (fatal_syndrome) {
    case IBLAB_NAK_INVALID_REQUEST:
        return IB_WC_REM_INV_REQ_ERR;
    case IBLAB_NAK_ACCESS:
        return IB_WC_REM_ACCESS_ERR;
    default:
        return IB_WC_REM_OP_ERR;
    }
}

// The NAK is for the oldest packet that is not acknowledged.
static enum iblab_counter obey_nak(struct iblab_qp *qp, u8 syndrome) {
    if (syndrome > IBLAB_NAK_SEQUENCE) {
        iblab_complete_send(qp, status_for(syndrome));
        return IBLAB_RX_RC_FATAL_NAKS;
    }
    if (qp->connection.requester.awaits_receiver) {
        return IBLAB_RX_RC_STALE_ACKS;  // it answers a packet that was already on its way
    }
    if (syndrome == IBLAB_NAK_SEQUENCE) {
        retry(qp);
        return IBLAB_RX_RC_SEQUENCE_NAKS;
    }
    wait_for_receiver(qp, syndrome & IBLAB_SYNDROME_VALUE);
    return IBLAB_RX_RC_RNR_NAKS;
}

static bool is_known(u8 syndrome) {
    return syndrome <= (IBLAB_NAK_RNR | IBLAB_SYNDROME_VALUE) ||
           (syndrome >= IBLAB_NAK_SEQUENCE && syndrome <= IBLAB_NAK_OPERATION);
}

enum iblab_counter iblab_requester_receive(struct iblab_qp *qp, const struct iblab_packet *packet) {
    const struct iblab_requester *requester = &qp->connection.requester;
    const struct iblab_aeth *aeth = (const void *)packet->body;

    if (packet->body_length != sizeof(*aeth) || !is_known(aeth->syndrome)) {
        return IBLAB_RX_BAD_RC_RESPONSE;
    }
    if (qp->state != IB_QPS_RTS) {
        return IBLAB_RX_BAD_RC_ACK_PSN;
    }
    const s32 ahead = iblab_psn_distance(packet->bth.psn, requester->unacknowledged_psn);
    if (ahead < 0) {
        return IBLAB_RX_RC_STALE_ACKS;
    }
    if (ahead >= iblab_psn_distance(requester->unsent_psn, requester->unacknowledged_psn)) {
        return IBLAB_RX_BAD_RC_ACK_PSN;
    }

    const bool is_ack = (aeth->syndrome & IBLAB_SYNDROME_KIND) == IBLAB_ACK;
    iblab_engine_run_by(qp, ktime_get());
    acknowledge(qp, ahead + is_ack);
    if (!is_ack) {
        return obey_nak(qp, aeth->syndrome);
    }
    const bool msn_agrees = get_unaligned_be24(aeth->msn) == (requester->messages & IB_QPN_MASK);
    return msn_agrees ? IBLAB_RX_RC_ACKS : IBLAB_RX_BAD_RC_MSN;
}
