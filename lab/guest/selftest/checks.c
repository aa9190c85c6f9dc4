// Each check does what a careless consumer would, and expects what hardware would answer.
#include "bench.h"

static bool sent(struct bench *bench, u64 id, enum ib_wc_status status) {
    return bench_completes(bench->send_cq, id, status, NULL);
}

static bool received(struct bench *bench, u64 id, enum ib_wc_status status) {
    return bench_completes(bench->receive_cq, id, status, NULL);
}

static bool loopback(struct bench *bench) {
    struct ib_wc completion;
    memcpy(bench->outgoing, "Hello, myself", MESSAGE_BYTES);
    bench->send.wr.opcode = IB_WR_SEND_WITH_IMM;
    bench->send.wr.ex.imm_data = cpu_to_be32(77);
    bench->send.remote_qkey = 0x80000000;  // stands for the queue pair's own

    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0 && bench_send(bench, 2, 0) == 0);
    EXPECT(bench_completes(bench->receive_cq, 1, IB_WC_SUCCESS, &completion));
    EXPECT(completion.byte_len == GRH_BYTES + MESSAGE_BYTES && completion.wc_flags == IB_WC_WITH_IMM);
    EXPECT(completion.slid == bench->port.lid && completion.src_qp == bench->qp->qp_num);
    EXPECT(be32_to_cpu(completion.ex.imm_data) == 77);
    EXPECT(memcmp(bench->incoming + GRH_BYTES, bench->outgoing, MESSAGE_BYTES) == 0);
    EXPECT(bench_is_empty(bench->send_cq));
    return true;
}

static bool multicast_loopback(struct bench *bench) {
    union ib_gid mgid = {.raw = {0xff, 0x12, [15] = 1}};
    const u16 mlid = 0xc123;
    struct ib_wc completion;
    bench->send.remote_qpn = IB_MULTICAST_QPN;

    EXPECT(bench_make_ready(bench) == 0 && bench_aim(bench, mlid, &mgid) == 0 && bench_receive(bench, 1) == 0);
    EXPECT(ib_attach_mcast(bench->qp, &mgid, mlid) == 0);
    const bool arrived =
        bench_send(bench, 2, 0) == 0 && bench_completes(bench->receive_cq, 1, IB_WC_SUCCESS, &completion);
    EXPECT(ib_detach_mcast(bench->qp, &mgid, mlid) == 0);
    EXPECT(arrived && completion.wc_flags == IB_WC_GRH);
    EXPECT(memcmp(&((struct ib_grh *)bench->incoming)->dgid, &mgid, sizeof(mgid)) == 0);
    EXPECT(ib_detach_mcast(bench->qp, &mgid, mlid) == -EINVAL);
    return true;
}

// With bottom halves disabled the adapter cannot run, however slow the machine is.
static bool late_read(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0);
    local_bh_disable();
    bench->outgoing[0] = 'a';
    const bool is_pending = bench_send(bench, 2, IB_SEND_SIGNALED) == 0 && bench_is_empty(bench->send_cq);
    bench->outgoing[0] = 'b';
    local_bh_enable();

    EXPECT(is_pending);
    EXPECT(sent(bench, 2, IB_WC_SUCCESS) && received(bench, 1, IB_WC_SUCCESS));
    EXPECT(bench->incoming[GRH_BYTES] == 'b');
    return true;
}

static bool early_handle_destruction(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0);
    local_bh_disable();
    const bool is_replaced = bench_send(bench, 1, 0) == 0 && bench_aim(bench, bench->port.lid, NULL) == 0;
    local_bh_enable();

    EXPECT(is_replaced && sent(bench, 1, IB_WC_LOC_QP_OP_ERR));
    return true;
}

static bool send_queue_depth(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0);
    for (int i = 0; i < DEPTH; i++) {
        EXPECT(bench_receive(bench, i) == 0 && bench_send(bench, i, i == 1 ? IB_SEND_SIGNALED : 0) == 0);
    }
    for (int i = 0; i < DEPTH; i++) {
        EXPECT(received(bench, i, IB_WC_SUCCESS));
    }
    EXPECT(bench_send(bench, 10, 0) == -ENOMEM);  // although all have gone out

    // That frees two slots. The unsignalled sends after it keep theirs.
    EXPECT(sent(bench, 1, IB_WC_SUCCESS));
    EXPECT(bench_receive(bench, 11) == 0 && bench_send(bench, 11, 0) == 0);
    EXPECT(bench_receive(bench, 12) == 0 && bench_send(bench, 12, 0) == 0);
    EXPECT(received(bench, 11, IB_WC_SUCCESS) && received(bench, 12, IB_WC_SUCCESS));
    EXPECT(bench_send(bench, 13, IB_SEND_SIGNALED) == -ENOMEM);
    return true;
}

static bool receive_queue_depth(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0);
    EXPECT(bench_send(bench, 0, IB_SEND_SIGNALED) == 0 && sent(bench, 0, IB_WC_SUCCESS));  // finds no buffer
    for (int i = 0; i < DEPTH; i++) {
        EXPECT(bench_receive(bench, i) == 0);
    }
    EXPECT(bench_receive(bench, 10) == -ENOMEM && bench_is_empty(bench->receive_cq));
    EXPECT(bench_send(bench, 1, 0) == 0 && received(bench, 0, IB_WC_SUCCESS));
    EXPECT(bench_receive(bench, 11) == 0);
    return true;
}

static bool completion_overflow(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0 && bench_receive(bench, 2) == 0);
    EXPECT(bench_send(bench, 3, IB_SEND_SIGNALED) == 0 && received(bench, 1, IB_WC_SUCCESS));
    EXPECT(bench_send(bench, 4, IB_SEND_SIGNALED) == 0);
    EXPECT(EVENTUALLY(bench->events == (BIT(IB_EVENT_CQ_ERR) | BIT(IB_EVENT_QP_FATAL))));
    EXPECT(bench_state(bench) == IB_QPS_ERR && received(bench, 2, IB_WC_WR_FLUSH_ERR));
    return true;
}

static bool notification(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0 && bench_receive(bench, 2) == 0);
    EXPECT(ib_req_notify_cq(bench->receive_cq, IB_CQ_SOLICITED) == 0 && bench_send(bench, 3, 0) == 0);
    EXPECT(EVENTUALLY(ib_req_notify_cq(bench->receive_cq, IB_CQ_SOLICITED | IB_CQ_REPORT_MISSED_EVENTS) > 0));
    EXPECT(atomic_read(&bench->interrupts) == 0);
    EXPECT(bench_send(bench, 4, IB_SEND_SOLICITED) == 0 && EVENTUALLY(atomic_read(&bench->interrupts) == 1));
    return true;
}

static bool transitions(struct bench *bench) {
    EXPECT(bench_receive(bench, 1) == -EINVAL && bench_send(bench, 2, 0) == -EINVAL);
    EXPECT(bench_move_to(bench, IB_QPS_RTS) == -EINVAL);
    EXPECT(bench_move_to(bench, IB_QPS_INIT) == -EINVAL);  // without port and keys
    EXPECT(bench_make_ready(bench) == 0);
    EXPECT(bench_move_to(bench, IB_QPS_RTR) == -EINVAL && bench_state(bench) == IB_QPS_RTS);

    // A reset takes away the completions too.
    EXPECT(bench_receive(bench, 3) == 0 && bench_send(bench, 4, IB_SEND_SIGNALED) == 0);
    EXPECT(received(bench, 3, IB_WC_SUCCESS));
    EXPECT(bench_move_to(bench, IB_QPS_RESET) == 0 && bench_is_empty(bench->send_cq));
    return true;
}

static bool error_flush(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0 && bench_move_to(bench, IB_QPS_ERR) == 0);
    EXPECT(received(bench, 1, IB_WC_WR_FLUSH_ERR));
    EXPECT(bench_send(bench, 2, 0) == 0 && sent(bench, 2, IB_WC_WR_FLUSH_ERR));
    EXPECT(bench_receive(bench, 3) == 0 && received(bench, 3, IB_WC_WR_FLUSH_ERR));
    EXPECT(bench_move_to(bench, IB_QPS_RTS) == -EINVAL);

    EXPECT(bench_move_to(bench, IB_QPS_RESET) == 0 && bench_make_ready(bench) == 0);
    EXPECT(bench_receive(bench, 4) == 0 && bench_send(bench, 5, 0) == 0 && received(bench, 4, IB_WC_SUCCESS));
    return true;
}

static bool send_queue_error(struct bench *bench) {
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0);
    bench->send_segment.length = ib_mtu_enum_to_int(bench->port.active_mtu) + 1;
    EXPECT(bench_send(bench, 2, 0) == 0);
    bench->send_segment.length = MESSAGE_BYTES;
    EXPECT(bench_send(bench, 3, 0) == 0);
    EXPECT(sent(bench, 2, IB_WC_LOC_LEN_ERR) && sent(bench, 3, IB_WC_WR_FLUSH_ERR));
    EXPECT(bench_state(bench) == IB_QPS_SQE && bench_is_empty(bench->receive_cq));

    EXPECT(bench_move_to(bench, IB_QPS_RTS) == 0);
    EXPECT(bench_send(bench, 4, 0) == 0 && received(bench, 1, IB_WC_SUCCESS));
    return true;
}

static bool wrong_local_key(struct bench *bench) {
    bench->send_segment.lkey--;  // that of an earlier domain
    EXPECT(bench_make_ready(bench) == 0 && bench_send(bench, 1, 0) == 0 && sent(bench, 1, IB_WC_LOC_PROT_ERR));
    return true;
}

static bool short_receive_buffer(struct bench *bench) {
    bench->receive_segment.length--;
    EXPECT(bench_make_ready(bench) == 0 && bench_receive(bench, 1) == 0 && bench_receive(bench, 2) == 0);
    EXPECT(bench_send(bench, 3, 0) == 0);
    EXPECT(received(bench, 1, IB_WC_LOC_LEN_ERR) && received(bench, 2, IB_WC_WR_FLUSH_ERR));
    EXPECT(bench_state(bench) == IB_QPS_ERR && !memchr_inv(bench->incoming, 0, BUFFER_BYTES));
    return true;
}

#define CHECK(function, send_completions) {#function, function, send_completions}

const struct check checks[] = {
    CHECK(loopback, DEPTH),
    CHECK(multicast_loopback, DEPTH),
    CHECK(late_read, DEPTH),
    CHECK(early_handle_destruction, DEPTH),
    CHECK(send_queue_depth, DEPTH),
    CHECK(receive_queue_depth, DEPTH),
    CHECK(completion_overflow, 1),
    CHECK(notification, DEPTH),
    CHECK(transitions, DEPTH),
    CHECK(error_flush, DEPTH),
    CHECK(send_queue_error, DEPTH),
    CHECK(wrong_local_key, DEPTH),
    CHECK(short_receive_buffer, DEPTH),
    {},
};
