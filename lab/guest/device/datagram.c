// The unreliable datagram transport, which QP1 uses too.
#include <rdma/ib_mad.h>
#include <rdma/ib_pack.h>
#include <rdma/rdma_user_rxe.h>

#include "address_handle.h"
#include "engine.h"
#include "memory.h"
#include "transport.h"

struct wire_deth {
    __be32 qkey;
    __be32 source_qpn;
} __packed;

#define QKEY_MEANS_OWN BIT(31)

static bool is_qp1(const struct iblab_qp *qp) {
    return qp->ib.qp_type == IB_QPT_GSI;
}

static u32 extensions_length(bool has_immediate) {
    return sizeof(struct wire_deth) + (has_immediate ? sizeof(__be32) : 0);
}

static int prepare_datagram(const struct iblab_qp *qp, const struct ib_send_wr *posted, struct iblab_send *send) {
    const struct ib_ud_wr *datagram = ud_wr(posted);

    if (!iblab_is_send(posted->opcode) || !datagram->ah || (is_qp1(qp) && datagram->pkey_index >= IBLAB_PKEY_SLOTS)) {
        return -EINVAL;
    }
    send->datagram.address_handle = ah_of(datagram->ah)->number;
    send->datagram.qpn = datagram->remote_qpn;
    send->datagram.qkey = datagram->remote_qkey;
    send->datagram.pkey_index = datagram->pkey_index;
    return 0;
}

static bool adopt_datagram(const struct rxe_send_wr *posted, struct iblab_send *send) {
    send->datagram.address_handle = posted->wr.ud.ah_num;
    send->datagram.qpn = posted->wr.ud.remote_qpn & IB_QPN_MASK;
    send->datagram.qkey = posted->wr.ud.remote_qkey;
    return iblab_is_send(posted->opcode);
}

static void put_extensions(struct sk_buff *skb, const struct iblab_qp *qp, const struct iblab_send *send) {
    const struct wire_deth deth = {
        .qkey = cpu_to_be32(send->datagram.qkey & QKEY_MEANS_OWN ? qp->qkey : send->datagram.qkey),
        .source_qpn = cpu_to_be32(qp->ib.qp_num),
    };
    skb_put_data(skb, &deth, sizeof(deth));
    if (send->opcode == IB_WR_SEND_WITH_IMM) {
        skb_put_data(skb, &send->immediate, sizeof(send->immediate));
    }
}

// A datagram that is merely lost completes with success.
static enum ib_wc_status emit(struct iblab_qp *qp, const struct iblab_request *request, struct sk_buff_head *packets) {
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);
    const struct iblab_send *send = &request->send;
    const bool has_immediate = send->opcode == IB_WR_SEND_WITH_IMM;

    const struct rdma_ah_attr *path = iblab_ah_find(qp->ib.pd, send->datagram.address_handle);
    if (!path) {
        adapter->counters[IBLAB_TX_BAD_ADDRESS_HANDLE]++;
        return IB_WC_LOC_QP_OP_ERR;
    }
    if (adapter->port.status.state != IB_PORT_ACTIVE) {
        adapter->counters[IBLAB_TX_PORT_DOWN]++;
        return IB_WC_SUCCESS;
    }
    if (request->length > iblab_port_mtu(&adapter->port)) {
        adapter->counters[IBLAB_TX_BAD_MTU]++;
        return IB_WC_LOC_LEN_ERR;
    }
    const struct iblab_bth bth = {
        .opcode = has_immediate ? IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE : IB_OPCODE_UD_SEND_ONLY,
        .solicited = send->solicited,
        .pkey = iblab_port_pkey(&adapter->port, is_qp1(qp) ? send->datagram.pkey_index : qp->pkey_index),
        .dest_qpn = send->datagram.qpn,
        .psn = qp->send_psn++,
    };
    if (!iblab_pkey_is_valid(bth.pkey)) {
        adapter->counters[IBLAB_TX_NO_PKEY]++;
        return IB_WC_SUCCESS;
    }

    struct sk_buff *skb =
        iblab_packet_begin(&adapter->port, path, &bth, extensions_length(has_immediate) + request->length);
    if (!skb) {
        adapter->counters[IBLAB_WIRE_DROPPED]++;
        return IB_WC_SUCCESS;
    }
    put_extensions(skb, qp, send);
    if (!iblab_memory_read(qp->ib.pd, request, 0, skb_put(skb, request->length), request->length)) {
        dev_kfree_skb_any(skb);
        adapter->counters[IBLAB_TX_BAD_BUFFER]++;
        return IB_WC_LOC_PROT_ERR;
    }
    iblab_packet_seal(skb);
    __skb_queue_tail(packets, skb);
    return IB_WC_SUCCESS;
}

static struct iblab_request *next_datagram(struct iblab_qp *qp) {
    return iblab_work_queue_at(&qp->sends, qp->sends.executed);
}

static void send_datagram(struct iblab_qp *qp, struct iblab_request *request, struct sk_buff_head *packets) {
    adapter_of(qp->ib.device)->counters[IBLAB_TX_QP1] += is_qp1(qp);
    iblab_complete_send(qp, emit(qp, request, packets));
}

// QP1 belongs to every partition of the port. Returns the slot that admits the packet, or -1.
static int admitting_slot(const struct iblab_qp *qp, const struct iblab_port *port, u16 pkey) {
    if (!is_qp1(qp)) {
        return iblab_port_admits(port, qp->pkey_index, pkey) ? qp->pkey_index : -1;
    }
    for (int index = 0; index < IBLAB_PKEY_SLOTS; index++) {
        if (iblab_port_admits(port, index, pkey)) {
            return index;
        }
    }
    return -1;
}

// Without a GRH the first 40 bytes are undefined. They are spoilt, so that a consumer cannot come to rely on them.
static enum ib_wc_status store(const struct iblab_qp *qp, const struct iblab_request *request, const struct ib_grh *grh,
                               const u8 *payload, u32 length) {
    static const u8 junk[IB_GRH_BYTES] = {[0 ... IB_GRH_BYTES - 1] = 0xff};

    if (request->length < IB_GRH_BYTES + length) {
        return IB_WC_LOC_LEN_ERR;
    }
    const bool stored = iblab_memory_write(qp->ib.pd, request, 0, grh ? (const u8 *)grh : junk, IB_GRH_BYTES) &&
                        iblab_memory_write(qp->ib.pd, request, IB_GRH_BYTES, payload, length);
    return stored ? IB_WC_SUCCESS : IB_WC_LOC_PROT_ERR;
}

static enum iblab_counter receive_datagram(struct iblab_qp *qp, const struct iblab_packet *packet) {
    const struct iblab_port *port = &adapter_of(qp->ib.device)->port;
    const bool has_immediate = packet->bth.opcode == IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE;
    const u32 extensions = extensions_length(has_immediate);

    if (packet->bth.opcode != IB_OPCODE_UD_SEND_ONLY && !has_immediate) {
        return IBLAB_RX_BAD_OPCODE;
    }
    if (packet->body_length < extensions) {
        return IBLAB_RX_BAD_LENGTH;
    }
    const struct wire_deth *deth = (const void *)packet->body;
    const u32 length = packet->body_length - extensions;
    if (length > iblab_port_mtu(port)) {
        return IBLAB_RX_BAD_MTU;
    }
    const int pkey_index = admitting_slot(qp, port, packet->bth.pkey);
    if (pkey_index < 0) {
        return IBLAB_RX_BAD_PKEY;
    }
    if (be32_to_cpu(deth->qkey) != qp->qkey) {
        return IBLAB_RX_BAD_QKEY;
    }
    if (is_qp1(qp) && length != IB_MGMT_MAD_SIZE) {
        return IBLAB_RX_BAD_MAD_SIZE;
    }
    const struct iblab_request *request = iblab_work_queue_next(&qp->receives);
    if (!request) {
        return IBLAB_RX_NO_BUFFER;
    }

    struct ib_wc completion = {
        .status = store(qp, request, packet->grh, packet->body + extensions, length),
        .byte_len = IB_GRH_BYTES + length,
        .src_qp = be32_to_cpu(deth->source_qpn) & IB_QPN_MASK,
        .slid = packet->slid,
        .sl = packet->sl,
        .pkey_index = pkey_index,
        .wc_flags = (packet->grh ? IB_WC_GRH : 0) | (has_immediate ? IB_WC_WITH_IMM : 0),
    };
    if (has_immediate) {
        memcpy(&completion.ex.imm_data, deth + 1, sizeof(completion.ex.imm_data));
    }
    const bool is_stored = completion.status == IB_WC_SUCCESS;
    iblab_complete_receive(qp, &completion, packet->bth.solicited);
    return is_stored ? IBLAB_RX_DELIVERED : IBLAB_RX_BAD_BUFFER;
}

const struct iblab_transport iblab_datagram_transport = {
    .state_after_failed_send = IB_QPS_SQE,  // receiving goes on
    .prepare = prepare_datagram,
    .adopt = adopt_datagram,
    .next_send = next_datagram,
    .send = send_datagram,
    .receive = receive_datagram,
};
