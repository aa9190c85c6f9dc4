// Two queue pairs of the port, connected to each other. The receiver draws on a shared receive queue.
#include <string.h>

#include "checks.h"

enum {
    PORT = 1,
    MOST_SEGMENTS = 30,
    FIRST_PSN = 0xfffffe,
    RETRIES = 3,
    SHORT_TIMEOUT = 10,  // 4 ms
    RNR_TIMER = 14,      // 1.28 ms
    UNLIMITED = 7,
};

struct pair {
    struct bench sender;
    struct ibv_qp *receiver;
    struct ibv_srq *srq;
};

static struct ibv_qp *create_end(const struct bench *bench, struct ibv_srq *srq) {
    struct ibv_qp_init_attr initial = {.send_cq = bench->send_cq,
                                       .recv_cq = bench->receive_cq,
                                       .srq = srq,
                                       .cap = {DEPTH, 0, MOST_SEGMENTS, 0, INLINE_SIZE},
                                       .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(bench->pd, &initial);
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT, .port_num = PORT};
    REQUIRE(qp);
    REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    return qp;
}

static void listen_to(struct ibv_qp *qp, const struct ibv_qp *peer) {
    struct ibv_port_attr port;
    REQUIRE(ibv_query_port(qp->context, PORT, &port) == 0);
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .ah_attr = {.dlid = port.lid, .port_num = PORT},
                                     .path_mtu = IBV_MTU_256,
                                     .dest_qp_num = peer->qp_num,
                                     .rq_psn = FIRST_PSN,
                                     .min_rnr_timer = RNR_TIMER};
    REQUIRE(ibv_modify_qp(qp, &attributes,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
}

// The receiver stays in RTR.
static struct pair connect_pair(const struct bench *bench, uint8_t timeout, uint8_t rnr_retries) {
    struct pair pair = {.sender = *bench};
    pair.srq = ibv_create_srq(bench->pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, MOST_SEGMENTS, 0}});
    REQUIRE(pair.srq);
    pair.sender.qp = create_end(bench, NULL);
    pair.receiver = create_end(bench, pair.srq);
    listen_to(pair.sender.qp, pair.receiver);
    listen_to(pair.receiver, pair.sender.qp);

    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTS,
                                     .sq_psn = FIRST_PSN,
                                     .timeout = timeout,
                                     .retry_cnt = RETRIES,
                                     .rnr_retry = rnr_retries};
    REQUIRE(ibv_modify_qp(pair.sender.qp, &attributes,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_MAX_QP_RD_ATOMIC) == 0);
    return pair;
}

static void share_segments(const struct pair *pair, struct ibv_sge *segments, int count) {
    struct ibv_recv_wr *refused;
    REQUIRE(ibv_post_srq_recv(pair->srq, &(struct ibv_recv_wr){.sg_list = segments, .num_sge = count}, &refused) == 0);
}

static void share_buffer(const struct pair *pair, uint32_t length) {
    struct ibv_sge segment = segment_of(pair->sender.mr, INBOX, length);
    share_segments(pair, &segment, 1);
}

static void rc_messages(struct bench *bench) {
    enum { GATHERED = 101, SCATTERED = 103, LENGTH = MOST_SEGMENTS * GATHERED, IMMEDIATE = 0x12345678 };
    const struct pair pair = connect_pair(bench, 0, 0);
    struct ibv_sge gather[MOST_SEGMENTS];
    struct ibv_sge scatter[MOST_SEGMENTS];

    for (size_t i = 0; i < LENGTH; i++) {
        bench->memory[i] = (char)(i % 251);
    }
    for (size_t i = 0; i < MOST_SEGMENTS; i++) {
        gather[i] = segment_of(bench->mr, i * GATHERED, GATHERED);
        scatter[i] = segment_of(bench->mr, INBOX + i * SCATTERED, SCATTERED);
    }
    share_segments(&pair, scatter, MOST_SEGMENTS);
    struct ibv_send_wr request = send_request(bench, gather, MOST_SEGMENTS, 0);
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = IMMEDIATE;
    REQUIRE(post(&pair.sender, request) == 0);
    const struct ibv_wc received = expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    REQUIRE(received.byte_len == LENGTH && received.qp_num == pair.receiver->qp_num);
    REQUIRE((received.wc_flags & IBV_WC_WITH_IMM) && received.imm_data == IMMEDIATE);
    REQUIRE(memcmp(bench->memory, bench->memory + INBOX, LENGTH) == 0);
    expect_event(bench, IBV_EVENT_COMM_EST);

    share_buffer(&pair, INLINE_SIZE);
    share_buffer(&pair, 0);
    REQUIRE(post_send(&pair.sender, INLINE_SIZE, IBV_SEND_INLINE) == 0);
    REQUIRE(post_send(&pair.sender, 0, IBV_SEND_SIGNALED) == 0);
    REQUIRE(expect_completion(bench->receive_cq, IBV_WC_SUCCESS).byte_len == INLINE_SIZE);
    REQUIRE(expect_completion(bench->receive_cq, IBV_WC_SUCCESS).byte_len == 0);
    expect_completion(bench->send_cq, IBV_WC_SUCCESS);
    expect_silence(bench->send_cq);
}

static void rc_retries(struct bench *bench) {
    const struct pair pair = connect_pair(bench, SHORT_TIMEOUT, 0);
    REQUIRE(move_to(pair.receiver, IBV_QPS_ERR) == 0);
    expect_event(bench, IBV_EVENT_QP_LAST_WQE_REACHED);
    REQUIRE(post_send(&pair.sender, 8, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_RETRY_EXC_ERR);
    REQUIRE(post_send(&pair.sender, 8, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_WR_FLUSH_ERR);
}

static void rc_rnr_retries(struct bench *bench) {
    const struct pair pair = connect_pair(bench, 0, RETRIES);
    REQUIRE(post_send(&pair.sender, 300, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void rc_late_short_buffer(struct bench *bench) {
    const struct pair pair = connect_pair(bench, 0, UNLIMITED);
    REQUIRE(post_send(&pair.sender, 300, 0) == 0);
    expect_silence(bench->send_cq);
    share_buffer(&pair, 299);
    expect_completion(bench->receive_cq, IBV_WC_LOC_LEN_ERR);
    expect_completion(bench->send_cq, IBV_WC_REM_INV_REQ_ERR);
}

static void rc_injected_failures(struct bench *bench) {
    struct pair pair = connect_pair(bench, 0, 0);
    ask_test_to("fail_next_send");
    REQUIRE(post_send(&pair.sender, 8, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_GENERAL_ERR);
    REQUIRE(state_of(pair.sender.qp) == IBV_QPS_ERR);

    pair = connect_pair(bench, 0, 0);
    ask_test_to("fail_next_receive");
    share_buffer(&pair, 8);
    REQUIRE(post_send(&pair.sender, 8, 0) == 0);
    expect_completion(bench->receive_cq, IBV_WC_GENERAL_ERR);
    expect_completion(bench->send_cq, IBV_WC_REM_OP_ERR);
}

const struct check connection_checks[] = {
    CHECK(rc_messages),          CHECK(rc_retries),           CHECK(rc_rnr_retries),
    CHECK(rc_late_short_buffer), CHECK(rc_injected_failures), {0},
};
