#include "receive.h"

#include "multicast.h"
#include "packet.h"
#include "user_post.h"

static enum iblab_counter deliver(struct iblab_qp *qp, const struct iblab_packet *packet) {
    if ((qp->state != IB_QPS_RTR && qp->state != IB_QPS_RTS && qp->state != IB_QPS_SQE) || iblab_qp_is_dead(qp)) {
        return IBLAB_RX_QP_NOT_READY;
    }
    iblab_user_fetch_receives(&qp->receives);
    return qp->transport->receive(qp, packet);
}

static enum iblab_counter receive_unicast(struct iblab_adapter *adapter, const struct iblab_packet *packet) {
    if (packet->dlid != iblab_port_lid(&adapter->port)) {
        return IBLAB_RX_BAD_DLID;
    }
    if (packet->grh && !iblab_port_has_gid(&adapter->port, &packet->grh->dgid)) {
        return IBLAB_RX_BAD_DGID;
    }
    struct iblab_qp *qp = xa_load(&adapter->queue_pairs.objects, packet->bth.dest_qpn);
    if (qp) {
        return deliver(qp, packet);
    }
    // Packets may still be on their way when a connection ends.
    return iblab_opcode_is_rc(packet->bth.opcode) ? IBLAB_RX_RC_NO_QP : IBLAB_RX_BAD_QPN;
}

// Each attached queue pair makes its own checks. The packet counts as delivered if any of them takes it.
static enum iblab_counter receive_multicast(struct iblab_adapter *adapter, const struct iblab_packet *packet) {
    if (!packet->grh || packet->grh->dgid.raw[0] != 0xff || packet->bth.dest_qpn != IB_MULTICAST_QPN) {
        return IBLAB_RX_BAD_MULTICAST;
    }
    enum iblab_counter outcome = IBLAB_RX_NOT_ATTACHED;
    const struct iblab_attachment *attachment;
    list_for_each_entry (attachment, &adapter->attachments, link) {
        if (memcmp(&attachment->mgid, &packet->grh->dgid, sizeof(attachment->mgid)) != 0) {
            continue;
        }
        const enum iblab_counter result =
            attachment->mlid == packet->dlid ? deliver(attachment->qp, packet) : IBLAB_RX_BAD_MLID;
        if (outcome != IBLAB_RX_DELIVERED) {
            outcome = result;
        }
    }
    return outcome;
}

enum iblab_counter iblab_receive(struct iblab_adapter *adapter, const u8 *frame, u32 length) {
    // An armed port receives, though it may not send yet.
    if (adapter->port.status.state < IB_PORT_ARMED) {
        return IBLAB_RX_PORT_DOWN;
    }
    struct iblab_packet packet;
    const enum iblab_counter outcome = iblab_packet_parse(&packet, frame, length);
    if (outcome != IBLAB_RX_DELIVERED) {
        return outcome;
    }
    return iblab_lid_is_multicast(packet.dlid) ? receive_multicast(adapter, &packet)
                                               : receive_unicast(adapter, &packet);
}
