#include "bench.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PORT = 1, POLL_INTERVAL_US = 200, SILENCE_US = 50000 };

static struct ibv_context *open_adapter(void) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;

    for (struct ibv_device **device = devices; device && *device; device++) {
        if (strcmp(ibv_get_device_name(*device), "iblab0") == 0) {
            context = ibv_open_device(*device);
        }
    }
    REQUIRE(context);
    ibv_free_device_list(devices);
    return context;
}

void open_bench(struct bench *bench) {
    bench->context = open_adapter();
    bench->pd = ibv_alloc_pd(bench->context);
    bench->channel = ibv_create_comp_channel(bench->context);
    bench->send_cq = ibv_create_cq(bench->context, DEPTH, NULL, NULL, 0);
    bench->receive_cq = ibv_create_cq(bench->context, DEPTH, NULL, bench->channel, 0);
    bench->memory = calloc(1, MEMORY_SIZE);
    REQUIRE(bench->pd && bench->channel && bench->send_cq && bench->receive_cq && bench->memory);

    bench->mr = register_memory(bench, bench->memory, MEMORY_SIZE);
    bench->ah = create_own_ah(bench);
    bench->qp = create_qp(bench, (struct ibv_qp_cap){DEPTH, DEPTH, SEGMENTS, SEGMENTS, INLINE_SIZE});
    REQUIRE(bench->mr && bench->ah && bench->qp);
    make_ready(bench->qp);
}

struct ibv_qp *create_qp(const struct bench *bench, struct ibv_qp_cap capacity) {
    struct ibv_qp_init_attr attributes = {
        .send_cq = bench->send_cq, .recv_cq = bench->receive_cq, .cap = capacity, .qp_type = IBV_QPT_UD};
    return ibv_create_qp(bench->pd, &attributes);
}

struct ibv_ah *create_own_ah(const struct bench *bench) {
    struct ibv_port_attr port;
    REQUIRE(ibv_query_port(bench->context, PORT, &port) == 0);
    return ibv_create_ah(bench->pd, &(struct ibv_ah_attr){.dlid = port.lid, .port_num = PORT});
}

struct ibv_mr *register_memory(const struct bench *bench, void *memory, size_t size) {
    return ibv_reg_mr(bench->pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
}

void make_ready(struct ibv_qp *qp) {
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT, .port_num = PORT, .qkey = QKEY};
    REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
    REQUIRE(move_to(qp, IBV_QPS_RTR) == 0);
    attributes.qp_state = IBV_QPS_RTS;
    REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state) {
    return ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE);
}

enum ibv_qp_state state_of(struct ibv_qp *qp) {
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr initial;
    REQUIRE(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &initial) == 0);
    return attributes.qp_state;
}

struct ibv_sge segment_of(const struct ibv_mr *mr, size_t offset, uint32_t length) {
    return (struct ibv_sge){.addr = (uintptr_t)mr->addr + offset, .length = length, .lkey = mr->lkey};
}

struct ibv_send_wr send_request(const struct bench *bench, struct ibv_sge *segments, int count, unsigned int flags) {
    return (struct ibv_send_wr){
        .sg_list = segments,
        .num_sge = count,
        .opcode = IBV_WR_SEND,
        .send_flags = flags,
        .wr.ud = {.ah = bench->ah, .remote_qpn = bench->qp->qp_num, .remote_qkey = QKEY},
    };
}

int post(const struct bench *bench, struct ibv_send_wr request) {
    struct ibv_send_wr *refused;
    return ibv_post_send(bench->qp, &request, &refused);
}

int post_send(const struct bench *bench, uint32_t length, unsigned int flags) {
    struct ibv_sge segment = segment_of(bench->mr, 0, length);
    return post(bench, send_request(bench, &segment, 1, flags));
}

int post_scatter(const struct bench *bench, struct ibv_sge *segments, int count) {
    struct ibv_recv_wr *refused;
    return ibv_post_recv(bench->qp, &(struct ibv_recv_wr){.sg_list = segments, .num_sge = count}, &refused);
}

int post_receive(const struct bench *bench) {
    struct ibv_sge segment = segment_of(bench->mr, INBOX, MEMORY_SIZE - INBOX);
    return post_scatter(bench, &segment, 1);
}

struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status) {
    struct ibv_wc completion;
    while (ibv_poll_cq(cq, 1, &completion) == 0) {
        usleep(POLL_INTERVAL_US);
    }
    if (completion.status != status) {
        errx(1, "a completion has '%s', not '%s'", ibv_wc_status_str(completion.status), ibv_wc_status_str(status));
    }
    return completion;
}

void expect_event(const struct bench *bench, enum ibv_event_type type) {
    struct ibv_async_event event;
    REQUIRE(ibv_get_async_event(bench->context, &event) == 0);
    if (event.event_type != type) {
        errx(1, "the event is '%s', not '%s'", ibv_event_type_str(event.event_type), ibv_event_type_str(type));
    }
    ibv_ack_async_event(&event);
}

void expect_silence(struct ibv_cq *cq) {
    struct ibv_wc completion;
    usleep(SILENCE_US);
    REQUIRE(ibv_poll_cq(cq, 1, &completion) == 0);
}

void expect_round_trip(const struct bench *bench) {
    REQUIRE(post_receive(bench) == 0 && post_send(bench, 8, IBV_SEND_SIGNALED) == 0);
    expect_completion(bench->send_cq, IBV_WC_SUCCESS);
    REQUIRE(expect_completion(bench->receive_cq, IBV_WC_SUCCESS).byte_len == GRH_SIZE + 8);
}

void ask_test_to(const char *step) {
    sigset_t taken;
    sigemptyset(&taken);
    sigaddset(&taken, SIGUSR1);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    puts(step);
    fflush(stdout);
    sigwaitinfo(&taken, NULL);
}
