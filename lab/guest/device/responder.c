#include "responder.h"

#include <asm/unaligned.h>
#include <rdma/ib_pack.h>

#include "engine.h"
#include "memory.h"
#include "shared_queue.h"

// A packet of a Send.
struct part {
    bool is_first;
    bool is_last;
    u32 immediate_length;
};

static const struct part parts[] = {
    [IB_OPCODE_RC_SEND_FIRST] = {.is_first = true},
    [IB_OPCODE_RC_SEND_MIDDLE] = {},
    [IB_OPCODE_RC_SEND_LAST] = {.is_last = true},
    [IB_OPCODE_RC_SEND_LAST_WITH_IMMEDIATE] = {.is_last = true, .immediate_length = sizeof(__be32)},
    [IB_OPCODE_RC_SEND_ONLY] = {.is_first = true, .is_last = true},
    [IB_OPCODE_RC_SEND_ONLY_WITH_IMMEDIATE] = {.is_first = true, .is_last = true, .immediate_length = sizeof(__be32)},
};

static void respond(const struct iblab_qp *qp, u8 syndrome, u32 psn) {
    const struct iblab_bth bth = {.opcode = IB_OPCODE_RC_ACKNOWLEDGE, .psn = psn};
    struct sk_buff *skb = iblab_connection_begin_packet(qp, bth, sizeof(struct iblab_aeth));
    if (!skb) {
        return;
    }
    struct iblab_aeth *aeth = skb_put(skb, sizeof(*aeth));
    aeth->syndrome = syndrome;
    put_unaligned_be24(qp->connection.responder.msn, aeth->msn);
    iblab_packet_seal(skb);
    __skb_queue_tail(&adapter_of(qp->ib.device)->responses, skb);
}

static void acknowledge_all(const struct iblab_qp *qp) {
    adapter_of(qp->ib.device)->counters[IBLAB_TX_RC_ACKS]++;
    respond(qp, IBLAB_ACK_WITHOUT_CREDITS, qp->connection.responder.expected_psn - 1);
}

static void refuse(struct iblab_qp *qp, u8 syndrome) {
    adapter_of(qp->ib.device)->counters[IBLAB_TX_RC_NAKS]++;
    qp->connection.responder.has_refused = true;
    respond(qp, syndrome, qp->connection.responder.expected_psn);
}

static enum iblab_counter refuse_as_invalid(struct iblab_qp *qp, enum iblab_counter reason) {
    refuse(qp, IBLAB_NAK_INVALID_REQUEST);
    iblab_engine_break(qp, IB_EVENT_QP_REQ_ERR);
    return reason;
}

static bool has_right_length(const struct iblab_qp *qp, const struct part *part, u32 body_length) {
    const u32 mtu = iblab_connection_mtu(&qp->connection);
    const u32 least = part->is_first ? 0 : 1;

    if (!part->is_last) {
        return body_length == mtu;
    }
    return body_length >= part->immediate_length + least && body_length <= part->immediate_length + mtu;
}

static enum ib_wc_status store(struct iblab_qp *qp, const u8 *payload, u32 length) {
    const struct iblab_request *request = iblab_work_queue_next(&qp->receives);
    const struct ib_pd *pd = qp->ib.srq ? qp->ib.srq->pd : qp->ib.pd;
    const u32 offset = qp->connection.responder.received;

    if (offset + length > min_t(u64, request->length, IBLAB_MAX_MESSAGE)) {
        return IB_WC_LOC_LEN_ERR;
    }
    qp->connection.responder.received += length;
    return iblab_memory_write(pd, request, offset, payload, length) ? IB_WC_SUCCESS : IB_WC_LOC_PROT_ERR;
}

static enum iblab_counter accept(struct iblab_qp *qp, const struct iblab_packet *packet, const struct part *part) {
    struct iblab_responder *responder = &qp->connection.responder;
    const enum ib_wc_status stored =
        store(qp, packet->body + part->immediate_length, packet->body_length - part->immediate_length);

    if (part->is_last || stored != IB_WC_SUCCESS) {
        struct ib_wc completion = {
            .status = stored,
            .byte_len = responder->received,
            .src_qp = qp->connection.remote_qpn,
            .slid = packet->slid,
            .sl = packet->sl,
            .wc_flags = part->immediate_length ? IB_WC_WITH_IMM : 0,
        };
        memcpy(&completion.ex.imm_data, packet->body, part->immediate_length);
        responder->received = 0;
        iblab_complete_receive(qp, &completion, packet->bth.solicited);
    }
    if (qp->state == IB_QPS_ERR) {
        refuse(qp, stored == IB_WC_LOC_LEN_ERR ? IBLAB_NAK_INVALID_REQUEST : IBLAB_NAK_OPERATION);
        return stored == IB_WC_SUCCESS ? IBLAB_RX_QP_NOT_READY : IBLAB_RX_BAD_BUFFER;
    }

    responder->expected_psn++;
    responder->has_refused = false;
    responder->msn += part->is_last;
    adapter_of(qp->ib.device)->counters[IBLAB_RX_RC_MESSAGES] += part->is_last;
    if (packet->bth.requests_ack) {
        acknowledge_all(qp);
    }
    return IBLAB_RX_RC_PACKETS;
}

static enum iblab_counter receive_expected(struct iblab_qp *qp, const struct iblab_packet *packet) {
    if (packet->bth.opcode >= ARRAY_SIZE(parts)) {
        return refuse_as_invalid(qp, IBLAB_RX_BAD_RC_UNSUPPORTED);
    }
    const struct part *part = &parts[packet->bth.opcode];
    if (part->is_first != (qp->connection.responder.received == 0)) {
        return refuse_as_invalid(qp, IBLAB_RX_BAD_RC_ORDER);
    }
    if (!has_right_length(qp, part, packet->body_length)) {
        return refuse_as_invalid(qp, IBLAB_RX_BAD_RC_LENGTH);
    }
    if (part->is_first && qp->ib.srq) {
        iblab_srq_hand_over(qp->ib.srq, &qp->receives);
    }
    if (!iblab_work_queue_next(&qp->receives)) {
        refuse(qp, IBLAB_NAK_RNR | qp->connection.rnr_timer);
        return IBLAB_RX_RC_NO_BUFFER;
    }
    return accept(qp, packet, part);
}

// ib_ipoib, the kernel's only user of connections here, gives those that it accepts a single send slot, for draining.
// It would take a message on any other for one of those, and corrupt its memory.
static bool is_ipoib_initiator(const struct iblab_qp *qp) {
    return !iblab_qp_is_users(qp) && qp->sends.depth > 1;
}

enum iblab_counter iblab_responder_receive(struct iblab_qp *qp, const struct iblab_packet *packet) {
    struct iblab_responder *responder = &qp->connection.responder;
    const s32 ahead = iblab_psn_distance(packet->bth.psn, responder->expected_psn);

    if (is_ipoib_initiator(qp)) {
        return IBLAB_RX_BAD_RC_TO_INITIATOR;
    }
    if (qp->state == IB_QPS_RTR && !responder->is_established) {
        responder->is_established = true;
        iblab_engine_raise(qp, IB_EVENT_COMM_EST);
    }
    if (ahead < 0) {
        acknowledge_all(qp);
        return IBLAB_RX_RC_DUPLICATES;
    }
    if (ahead > 0) {
        if (!responder->has_refused) {
            refuse(qp, IBLAB_NAK_SEQUENCE);
        }
        return IBLAB_RX_RC_OUT_OF_SEQUENCE;
    }
    return receive_expected(qp, packet);
}
