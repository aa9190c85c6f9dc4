#include "bench.h"

enum { PORT = 1 };

static void note_event(struct ib_event *event, void *context) {
    set_bit(event->event, &((struct bench *)context)->events);
}

static void note_interrupt(struct ib_cq *cq, void *context) {
    atomic_inc(&((struct bench *)context)->interrupts);
}

static struct ib_sge segment_in(struct bench *bench, u8 *buffer, u32 length) {
    return (struct ib_sge){
        .addr = ib_dma_map_single(bench->pd->device, buffer, BUFFER_BYTES, DMA_BIDIRECTIONAL),
        .length = length,
        .lkey = bench->pd->local_dma_lkey,
    };
}

static struct ib_qp *create_qp(struct bench *bench) {
    struct ib_qp_init_attr attributes = {
        .event_handler = note_event,
        .qp_context = bench,
        .send_cq = bench->send_cq,
        .recv_cq = bench->receive_cq,
        .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
        .sq_sig_type = IB_SIGNAL_REQ_WR,
        .qp_type = IB_QPT_UD,
    };
    return ib_create_qp(bench->pd, &attributes);
}

int bench_open(struct bench *bench, struct ib_device *device, int send_completions) {
    bench->pd = ib_alloc_pd(device, 0);
    bench->send_cq = ib_create_cq(device, NULL, note_event, bench, &(struct ib_cq_init_attr){.cqe = send_completions});
    bench->receive_cq =
        ib_create_cq(device, note_interrupt, note_event, bench, &(struct ib_cq_init_attr){.cqe = DEPTH});
    if (IS_ERR(bench->pd) || IS_ERR(bench->send_cq) || IS_ERR(bench->receive_cq)) {
        return -ENOMEM;
    }
    bench->qp = create_qp(bench);
    if (IS_ERR(bench->qp)) {
        return PTR_ERR(bench->qp);
    }
    bench->send_segment = segment_in(bench, bench->outgoing, MESSAGE_BYTES);
    bench->receive_segment = segment_in(bench, bench->incoming, GRH_BYTES + MESSAGE_BYTES);
    bench->send = (struct ib_ud_wr){
        .wr = {.sg_list = &bench->send_segment, .num_sge = 1, .opcode = IB_WR_SEND},
        .remote_qpn = bench->qp->qp_num,
        .remote_qkey = QKEY,
    };
    const int error = ib_query_port(device, PORT, &bench->port);
    return error ? error : bench_aim(bench, bench->port.lid, NULL);
}

// The adapter maps no memory, so there is nothing to unmap.
void bench_close(struct bench *bench) {
    if (!IS_ERR_OR_NULL(bench->qp)) {
        ib_destroy_qp(bench->qp);
    }
    if (bench->ah) {
        rdma_destroy_ah(bench->ah, 0);
    }
    if (!IS_ERR(bench->receive_cq)) {
        ib_destroy_cq(bench->receive_cq);
    }
    if (!IS_ERR(bench->send_cq)) {
        ib_destroy_cq(bench->send_cq);
    }
    if (!IS_ERR(bench->pd)) {
        ib_dealloc_pd(bench->pd);
    }
}

int bench_move_to(struct bench *bench, enum ib_qp_state state) {
    return ib_modify_qp(bench->qp, &(struct ib_qp_attr){.qp_state = state}, IB_QP_STATE);
}

int bench_make_ready(struct bench *bench) {
    struct ib_qp_attr init = {.qp_state = IB_QPS_INIT, .port_num = PORT, .qkey = QKEY};
    int error = ib_modify_qp(bench->qp, &init, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
    if (!error) {
        error = bench_move_to(bench, IB_QPS_RTR);
    }
    if (!error) {
        error = ib_modify_qp(bench->qp, &(struct ib_qp_attr){.qp_state = IB_QPS_RTS}, IB_QP_STATE | IB_QP_SQ_PSN);
    }
    return error;
}

enum ib_qp_state bench_state(struct bench *bench) {
    struct ib_qp_attr attributes = {};
    struct ib_qp_init_attr initial;
    ib_query_qp(bench->qp, &attributes, IB_QP_STATE, &initial);
    return attributes.qp_state;
}

int bench_aim(struct bench *bench, u16 lid, const union ib_gid *gid) {
    struct rdma_ah_attr path = {.type = RDMA_AH_ATTR_TYPE_IB, .port_num = PORT, .ib.dlid = lid};
    if (gid) {
        path.ah_flags = IB_AH_GRH;
        path.grh.dgid = *gid;
    }
    struct ib_ah *ah = rdma_create_ah(bench->pd, &path, 0);
    if (IS_ERR(ah)) {
        return PTR_ERR(ah);
    }
    if (bench->ah) {
        rdma_destroy_ah(bench->ah, 0);
    }
    bench->ah = bench->send.ah = ah;
    return 0;
}

int bench_send(struct bench *bench, u64 id, unsigned int flags) {
    bench->send.wr.wr_id = id;
    bench->send.wr.send_flags = flags;
    return ib_post_send(bench->qp, &bench->send.wr, NULL);
}

int bench_receive(struct bench *bench, u64 id) {
    const struct ib_recv_wr request = {.wr_id = id, .sg_list = &bench->receive_segment, .num_sge = 1};
    return ib_post_recv(bench->qp, &request, NULL);
}

bool bench_completes(struct ib_cq *cq, u64 id, enum ib_wc_status status, struct ib_wc *completion) {
    struct ib_wc seen;
    if (!EVENTUALLY(ib_poll_cq(cq, 1, &seen) == 1)) {
        return false;
    }
    if (completion) {
        *completion = seen;
    }
    return seen.wr_id == id && seen.status == status;
}

bool bench_is_empty(struct ib_cq *cq) {
    struct ib_wc seen;
    return ib_poll_cq(cq, 1, &seen) == 0;
}
