#include "connection.h"

#include <rdma/ib_pack.h>
#include <rdma/rdma_user_rxe.h>

#include "address_handle.h"
#include "queue_pair.h"
#include "requester.h"
#include "responder.h"
#include "user_limits.h"

enum { MAX_RETRY_COUNT = 7 };

int iblab_connection_check(const struct iblab_qp *qp, const struct ib_qp_attr *attributes, int mask) {
    const enum ib_mtu port_mtu = adapter_of(qp->ib.device)->port.status.mtu;

    if (mask & (IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE)) {
        return -EOPNOTSUPP;
    }
    if (((mask & IB_QP_PATH_MTU) && (attributes->path_mtu < IB_MTU_256 || attributes->path_mtu > port_mtu)) ||
        ((mask & IB_QP_AV) && (rdma_ah_get_sl(&attributes->ah_attr) >= IBLAB_SERVICE_LEVELS ||
                               iblab_lid_is_multicast(rdma_ah_get_dlid(&attributes->ah_attr)))) ||
        ((mask & IB_QP_TIMEOUT) && attributes->timeout > IBLAB_MAX_TIMER_CODE) ||
        ((mask & IB_QP_MIN_RNR_TIMER) && attributes->min_rnr_timer > IBLAB_MAX_TIMER_CODE) ||
        ((mask & IB_QP_RETRY_CNT) && attributes->retry_cnt > MAX_RETRY_COUNT) ||
        ((mask & IB_QP_RNR_RETRY) && attributes->rnr_retry > MAX_RETRY_COUNT)) {
        return -EINVAL;
    }
    return 0;
}

void iblab_connection_modify(struct iblab_qp *qp, const struct ib_qp_attr *attributes, int mask) {
    struct iblab_connection *connection = &qp->connection;

    if (mask & IB_QP_ACCESS_FLAGS) {
        connection->access = attributes->qp_access_flags;
    }
    if (mask & IB_QP_MIN_RNR_TIMER) {
        connection->rnr_timer = attributes->min_rnr_timer;
    }
    if (mask & IB_QP_RQ_PSN) {  // the step to RTR, which requires all of these
        connection->path = attributes->ah_attr;
        connection->path.grh.sgid_attr = NULL;  // the reference is the core's
        connection->mtu = attributes->path_mtu;
        connection->remote_qpn = attributes->dest_qp_num;
        connection->responder.expected_psn = attributes->rq_psn;
    }
    if (mask & IB_QP_TIMEOUT) {  // likewise, to RTS
        const u8 least = iblab_qp_is_users(qp) && attributes->timeout ? iblab_limits.min_ack_timeout : 0;
        connection->timeout = max(attributes->timeout, least);
        connection->retry_count = attributes->retry_cnt;
        connection->rnr_retry_count = attributes->rnr_retry;
        iblab_requester_start(qp);
    }
}

void iblab_connection_describe(const struct iblab_qp *qp, struct ib_qp_attr *attributes) {
    const struct iblab_connection *connection = &qp->connection;

    attributes->qp_access_flags = connection->access;
    attributes->min_rnr_timer = connection->rnr_timer;
    attributes->ah_attr = connection->path;
    attributes->path_mtu = connection->mtu;
    attributes->dest_qp_num = connection->remote_qpn;
    attributes->rq_psn = connection->responder.expected_psn & IB_QPN_MASK;
    attributes->timeout = connection->timeout;
    attributes->retry_cnt = connection->retry_count;
    attributes->rnr_retry = connection->rnr_retry_count;
}

struct sk_buff *iblab_connection_begin_packet(const struct iblab_qp *qp, struct iblab_bth bth, u32 body_length) {
    struct iblab_adapter *adapter = adapter_of(qp->ib.device);

    bth.dest_qpn = qp->connection.remote_qpn;
    bth.pkey = iblab_port_pkey(&adapter->port, qp->pkey_index);
    if (!iblab_pkey_is_valid(bth.pkey)) {
        adapter->counters[IBLAB_TX_NO_PKEY]++;
        return NULL;
    }
    struct sk_buff *skb = iblab_packet_begin(&adapter->port, &qp->connection.path, &bth, body_length);
    adapter->counters[IBLAB_WIRE_DROPPED] += !skb;
    return skb;
}

static int prepare_message(const struct iblab_qp *qp, const struct ib_send_wr *posted, struct iblab_send *send) {
    return iblab_is_send(posted->opcode) ? 0 : -EINVAL;
}

static bool adopt_message(const struct rxe_send_wr *posted, struct iblab_send *send) {
    return iblab_is_send(posted->opcode);
}

static bool has_peers_gid(const struct rdma_ah_attr *path, const struct ib_grh *grh) {
    if (!(rdma_ah_get_ah_flags(path) & IB_AH_GRH)) {
        return !grh;
    }
    return grh && memcmp(&grh->sgid, &rdma_ah_read_grh(path)->dgid, sizeof(grh->sgid)) == 0;
}

static enum iblab_counter receive_on_connection(struct iblab_qp *qp, const struct iblab_packet *packet) {
    const u8 opcode = packet->bth.opcode;

    if (!iblab_opcode_is_rc(opcode)) {
        return IBLAB_RX_BAD_OPCODE;
    }
    if (!iblab_port_admits(&adapter_of(qp->ib.device)->port, qp->pkey_index, packet->bth.pkey)) {
        return IBLAB_RX_BAD_PKEY;
    }
    if (packet->slid != rdma_ah_get_dlid(&qp->connection.path)) {
        return IBLAB_RX_BAD_RC_SLID;
    }
    if (!has_peers_gid(&qp->connection.path, packet->grh)) {
        return IBLAB_RX_BAD_RC_SGID;
    }
    if (opcode == IB_OPCODE_RC_ACKNOWLEDGE) {
        return iblab_requester_receive(qp, packet);
    }
    if (opcode >= IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST && opcode <= IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE) {
        return IBLAB_RX_BAD_RC_RESPONSE;  // the adapter never asks for one
    }
    return iblab_responder_receive(qp, packet);
}

const struct iblab_transport iblab_connection_transport = {
    .state_after_failed_send = IB_QPS_ERR,
    .prepare = prepare_message,
    .adopt = adopt_message,
    .next_send = iblab_requester_next,
    .send = iblab_requester_send,
    .receive = receive_on_connection,
};
