// The failures that a test injects.
#include <errno.h>

#include "checks.h"

static void recover(struct bench *bench) {
    REQUIRE(state_of(bench->qp) == IBV_QPS_ERR && move_to(bench->qp, IBV_QPS_RESET) == 0);
    make_ready(bench->qp);
    expect_round_trip(bench);
}

static void broken_qp(struct bench *bench) {
    struct ibv_qp *spared = create_qp(bench, (struct ibv_qp_cap){1, 1, 1, 1, 0});
    REQUIRE(spared && post_receive(bench) == 0);
    ask_test_to("break_first_qp");
    expect_event(bench, IBV_EVENT_QP_FATAL);
    expect_completion(bench->receive_cq, IBV_WC_WR_FLUSH_ERR);
    REQUIRE(state_of(spared) == IBV_QPS_RESET);
    recover(bench);

    ask_test_to("break_qp");
    REQUIRE(state_of(bench->qp) == IBV_QPS_ERR && state_of(spared) == IBV_QPS_ERR);
}

static void failed_send(struct bench *bench) {
    ask_test_to("fail_next_send");
    REQUIRE(post_send(bench, 8, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_GENERAL_ERR);
    REQUIRE(state_of(bench->qp) == IBV_QPS_SQE && move_to(bench->qp, IBV_QPS_RTS) == 0);
    expect_round_trip(bench);
}

static void failed_receive(struct bench *bench) {
    ask_test_to("fail_next_receive");
    REQUIRE(post_receive(bench) == 0 && post_send(bench, 8, 0) == 0);
    expect_completion(bench->receive_cq, IBV_WC_GENERAL_ERR);
    recover(bench);
}

static void refused_registration(struct bench *bench) {
    ask_test_to("refuse_registration");
    REQUIRE(!register_memory(bench, bench->memory, 1) && errno == ENOMEM);
    ask_test_to("allow_registration");
    REQUIRE(register_memory(bench, bench->memory, 1));
}

static void broken_device(struct bench *bench) {
    REQUIRE(post_receive(bench) == 0);
    ask_test_to("break_device");
    expect_event(bench, IBV_EVENT_DEVICE_FATAL);
    REQUIRE(post_send(bench, 8, IBV_SEND_SIGNALED) == 0);
    expect_silence(bench->send_cq);
    REQUIRE(move_to(bench->qp, IBV_QPS_ERR) == EIO && !ibv_alloc_pd(bench->context));
    REQUIRE(!ibv_open_device(bench->context->device));

    ask_test_to("remove");
    expect_event(bench, IBV_EVENT_DEVICE_FATAL);
    REQUIRE(post_send(bench, 8, 0) == EIO);
    REQUIRE(ibv_destroy_ah(bench->ah) == 0 && ibv_dereg_mr(bench->mr) == 0);
    expect_silence(bench->receive_cq);

    ask_test_to("add");
    REQUIRE(post_send(bench, 8, 0) == EIO);
    open_bench(bench);
    expect_round_trip(bench);
}

const struct check failure_checks[] = {
    CHECK(broken_qp), CHECK(failed_send), CHECK(failed_receive), CHECK(refused_registration), CHECK(broken_device), {},
};
