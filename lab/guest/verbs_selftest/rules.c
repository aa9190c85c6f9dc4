// What the adapter does and refuses by itself.
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checks.h"

enum { MLID = 0xc123, MULTICAST_QPN = 0xffffff };

static union ibv_gid group(uint8_t number) {
    return (union ibv_gid){.raw = {0xff, 0x12, [15] = number}};
}

static int attach(struct ibv_qp *qp, uint8_t number) {
    const union ibv_gid mgid = group(number);
    return ibv_attach_mcast(qp, &mgid, MLID);
}

static void tables(struct bench *bench) {
    struct ibv_gid_entry gids[2];
    __be16 pkey;
    REQUIRE(ibv_query_gid_table(bench->context, gids, 2, 0) == 1 && gids[0].gid_type == IBV_GID_TYPE_IB);
    REQUIRE(gids[0].gid.global.interface_id == ibv_get_device_guid(bench->context->device));
    REQUIRE(ibv_query_pkey(bench->context, 1, 0, &pkey) == 0 && pkey == 0xffff);
}

static void segments(struct bench *bench) {
    struct ibv_sge from[] = {segment_of(bench->mr, 4, 2), segment_of(bench->mr, 0, 3), segment_of(bench->mr, 3, 1)};
    struct ibv_sge to[] = {segment_of(bench->mr, INBOX, GRH_SIZE), segment_of(bench->mr, 100, 4),
                           segment_of(bench->mr, 200, 4)};
    strcpy(bench->memory, "cdefab");
    REQUIRE(post_scatter(bench, to, 3) == 0 && post(bench, send_request(bench, from, 3, 0)) == 0);

    const struct ibv_wc completion = expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    REQUIRE(completion.opcode == IBV_WC_RECV && completion.src_qp == bench->qp->qp_num && !completion.wc_flags);
    REQUIRE(strcmp(bench->memory + 100, "abcd") == 0 && strcmp(bench->memory + 200, "ef") == 0);
    expect_silence(bench->send_cq);
}

static void use_memory(struct bench *bench, size_t size, int flags, int file) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    REQUIRE(memory != MAP_FAILED);
    struct ibv_mr *mr = register_memory(bench, memory + 1, size - 1);
    REQUIRE(mr);
    struct ibv_sge from = segment_of(mr, size - 5, 4);
    struct ibv_sge to = segment_of(mr, size / 2 - GRH_SIZE - 3, GRH_SIZE + 4);  // the payload lies on two pages
    strcpy(memory + size - 4, "end");
    REQUIRE(post_scatter(bench, &to, 1) == 0 && post(bench, send_request(bench, &from, 1, 0)) == 0);
    expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    REQUIRE(strcmp(memory + size / 2 - 2, "end") == 0);
    REQUIRE(ibv_dereg_mr(mr) == 0 && munmap(memory, size) == 0);
}

static void kinds_of_memory(struct bench *bench) {
    const int file = memfd_create("memory", 0);
    REQUIRE(ftruncate(file, 16 << 20) == 0);
    use_memory(bench, 16 << 20, MAP_SHARED, file);
    use_memory(bench, 256 << 20, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    use_memory(bench, 4 << 20, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
    for (int i = 0; i < 500; i++) {
        bench->mr = register_memory(bench, bench->memory, MEMORY_SIZE);
        REQUIRE(bench->mr);
    }
    expect_round_trip(bench);
}

static void multicast(struct bench *bench) {
    const union ibv_gid mgid = group(1);
    struct ibv_ah_attr path = {.grh.dgid = mgid, .dlid = MLID, .is_global = 1, .port_num = 1};
    struct ibv_send_wr request = send_request(bench, NULL, 0, IBV_SEND_SIGNALED);
    request.wr.ud.ah = ibv_create_ah(bench->pd, &path);
    request.wr.ud.remote_qpn = MULTICAST_QPN;

    REQUIRE(request.wr.ud.ah && attach(bench->qp, 1) == 0 && post_receive(bench) == 0 && post(bench, request) == 0);
    REQUIRE(expect_completion(bench->receive_cq, IBV_WC_SUCCESS).wc_flags == IBV_WC_GRH);
    REQUIRE(memcmp(&((struct ibv_grh *)(bench->memory + INBOX))->dgid, &mgid, sizeof(mgid)) == 0);
    REQUIRE(ibv_destroy_qp(bench->qp) == EBUSY);
    REQUIRE(ibv_detach_mcast(bench->qp, &mgid, MLID) == 0 && post_receive(bench) == 0 && post(bench, request) == 0);
    expect_silence(bench->receive_cq);
}

// The kernel's ib0 solicits a neighbour in its broadcast group.
static void shared_port(struct bench *bench) {
    const union ibv_gid broadcast = {.raw = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff, 0xff}};
    REQUIRE(ibv_modify_qp(bench->qp, &(struct ibv_qp_attr){.qkey = 0xb1b}, IBV_QP_QKEY) == 0);
    REQUIRE(ibv_attach_mcast(bench->qp, &broadcast, 0xc000) == 0 && post_receive(bench) == 0);
    ask_test_to("solicit");
    const struct ibv_wc request = expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    REQUIRE(memcmp(bench->memory + INBOX + GRH_SIZE, "\x08\x06", 2) == 0);

    struct ibv_sge segment = segment_of(bench->mr, 0, 64);
    struct ibv_send_wr reply = send_request(bench, &segment, 1, IBV_SEND_SIGNALED);
    reply.wr.ud.remote_qpn = request.src_qp;
    reply.wr.ud.remote_qkey = 0xb1b;
    REQUIRE(post(bench, reply) == 0);
    expect_completion(bench->send_cq, IBV_WC_SUCCESS);
}

static void notification(struct bench *bench) {
    struct ibv_cq *cq;
    void *context;
    REQUIRE(ibv_req_notify_cq(bench->receive_cq, 0) == 0 && post_receive(bench) == 0 && post_send(bench, 8, 0) == 0);
    REQUIRE(ibv_get_cq_event(bench->channel, &cq, &context) == 0 && cq == bench->receive_cq);
    expect_completion(cq, IBV_WC_SUCCESS);
}

// Only an inline send has taken its data when the post returns.
static void late_read(struct bench *bench) {
    REQUIRE(post_receive(bench) == 0 && post_send(bench, INLINE_SIZE + 1, IBV_SEND_INLINE) == EINVAL);
    struct ibv_sge second = segment_of(bench->mr, 100, GRH_SIZE + 1);
    REQUIRE(post_scatter(bench, &second, 1) == 0);
    ask_test_to("stall_sends");
    bench->memory[0] = 'a';
    REQUIRE(post_send(bench, INLINE_SIZE, IBV_SEND_INLINE) == 0 && post_send(bench, 1, 0) == 0);
    bench->memory[0] = 'b';
    expect_silence(bench->receive_cq);
    ask_test_to("release_sends");
    expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
    REQUIRE(bench->memory[INBOX + GRH_SIZE] == 'a' && bench->memory[100 + GRH_SIZE] == 'b');
}

static void early_handle_destruction(struct bench *bench) {
    ask_test_to("stall_sends");
    REQUIRE(post_send(bench, 8, 0) == 0 && ibv_destroy_ah(bench->ah) == 0);
    ask_test_to("release_sends");
    expect_completion(bench->send_cq, IBV_WC_LOC_QP_OP_ERR);
}

static void early_deregistration(struct bench *bench) {
    ask_test_to("stall_sends");
    REQUIRE(post_send(bench, 8, 0) == 0 && ibv_dereg_mr(bench->mr) == 0);
    ask_test_to("release_sends");
    expect_completion(bench->send_cq, IBV_WC_LOC_PROT_ERR);
}

// Several rounds take both rings past their ends.
static void queue_depths(struct bench *bench) {
    for (int round = 0; round < 4; round++) {
        for (int i = 1; i <= DEPTH; i++) {
            REQUIRE(post_receive(bench) == 0);
        }
        REQUIRE(post_receive(bench) == ENOMEM);
        for (int i = 1; i <= DEPTH; i++) {
            REQUIRE(post_send(bench, 8, i == DEPTH ? IBV_SEND_SIGNALED : 0) == 0);
        }
        for (int i = 1; i <= DEPTH; i++) {
            expect_completion(bench->receive_cq, IBV_WC_SUCCESS);
        }
        REQUIRE(post_send(bench, 8, 0) == ENOMEM);  // all have gone, but no completion was polled
        expect_completion(bench->send_cq, IBV_WC_SUCCESS);
    }
}

static void completion_overflow(struct bench *bench) {
    for (int i = 0; i <= DEPTH; i++) {
        REQUIRE(post_receive(bench) == 0 && post_send(bench, 8, IBV_SEND_SIGNALED) == 0);
        expect_completion(bench->send_cq, IBV_WC_SUCCESS);
    }
    expect_event(bench, IBV_EVENT_CQ_ERR);
    expect_event(bench, IBV_EVENT_QP_FATAL);
    REQUIRE(state_of(bench->qp) == IBV_QPS_ERR);
}

static void expect_send_queue_error(struct bench *bench, enum ibv_wc_status status) {
    expect_completion(bench->send_cq, status);
    REQUIRE(state_of(bench->qp) == IBV_QPS_SQE && post_send(bench, 8, 0) == 0);
    expect_completion(bench->send_cq, IBV_WC_WR_FLUSH_ERR);
    REQUIRE(move_to(bench->qp, IBV_QPS_RTS) == 0);
    expect_round_trip(bench);
}

static void send_queue_errors(struct bench *bench) {
    REQUIRE(post_send(bench, 4097, 0) == 0);
    expect_send_queue_error(bench, IBV_WC_LOC_LEN_ERR);

    struct ibv_sge beyond = segment_of(bench->mr, MEMORY_SIZE - 7, 8);
    REQUIRE(post(bench, send_request(bench, &beyond, 1, 0)) == 0);
    expect_send_queue_error(bench, IBV_WC_LOC_PROT_ERR);

    struct ibv_send_wr write = send_request(bench, NULL, 0, 0);
    write.opcode = IBV_WR_RDMA_WRITE;
    REQUIRE(post(bench, write) == 0);
    expect_send_queue_error(bench, IBV_WC_LOC_QP_OP_ERR);
}

static void read_only_receive(struct bench *bench) {
    bench->mr = ibv_reg_mr(bench->pd, bench->memory, MEMORY_SIZE, 0);
    REQUIRE(bench->mr && post_receive(bench) == 0 && post_receive(bench) == 0 && post_send(bench, 8, 0) == 0);
    expect_completion(bench->receive_cq, IBV_WC_LOC_PROT_ERR);
    expect_completion(bench->receive_cq, IBV_WC_WR_FLUSH_ERR);
    REQUIRE(state_of(bench->qp) == IBV_QPS_ERR && post_receive(bench) == 0);
    expect_completion(bench->receive_cq, IBV_WC_WR_FLUSH_ERR);
}

static void reset(struct bench *bench) {
    ask_test_to("stall_sends");
    for (int i = 0; i < DEPTH; i++) {
        REQUIRE(post_receive(bench) == 0 && post_send(bench, 8, IBV_SEND_SIGNALED) == 0);
    }
    REQUIRE(move_to(bench->qp, IBV_QPS_RESET) == 0);
    REQUIRE(post_receive(bench) == EINVAL && post_send(bench, 8, IBV_SEND_SIGNALED) == EINVAL);
    ask_test_to("release_sends");
    make_ready(bench->qp);
    expect_silence(bench->send_cq);
    expect_silence(bench->receive_cq);
    queue_depths(bench);
}

static void expect_capacity_refused(const struct bench *bench, struct ibv_qp_cap capacity) {
    REQUIRE(!create_qp(bench, capacity) && errno == EINVAL);
}

static void limits(struct bench *bench) {
    struct ibv_device_attr device;
    ask_test_to("shrink_limits");
    REQUIRE(ibv_query_device(bench->context, &device) == 0);
    REQUIRE(device.max_qp_wr == 8 && device.max_sge == 2 && device.max_cqe == 9 && device.max_ah == 2);
    REQUIRE(device.max_mcast_grp == 2 && device.max_mcast_qp_attach == 2 && device.max_total_mcast_qp_attach == 3);

    expect_capacity_refused(bench, (struct ibv_qp_cap){9, 8, 2, 2, 0});
    expect_capacity_refused(bench, (struct ibv_qp_cap){8, 9, 2, 2, 0});
    expect_capacity_refused(bench, (struct ibv_qp_cap){8, 8, 3, 2, 0});
    expect_capacity_refused(bench, (struct ibv_qp_cap){8, 8, 2, 3, 0});
    expect_capacity_refused(bench, (struct ibv_qp_cap){8, 8, 2, 2, 1});
    REQUIRE(!ibv_create_cq(bench->context, 10, NULL, NULL, 0) && errno == EINVAL);
    REQUIRE(create_own_ah(bench));
    REQUIRE(!create_own_ah(bench) && errno == ENOMEM);

    struct ibv_qp *second = create_qp(bench, (struct ibv_qp_cap){8, 8, 2, 2, 0});
    struct ibv_qp *third = create_qp(bench, (struct ibv_qp_cap){8, 8, 2, 2, 0});
    const union ibv_gid first_group = group(1);
    REQUIRE(second && third && attach(bench->qp, 1) == 0 && attach(second, 1) == 0 && attach(third, 1) == ENOMEM);
    REQUIRE(attach(bench->qp, 2) == 0 && attach(second, 2) == ENOMEM);
    REQUIRE(ibv_detach_mcast(second, &first_group, MLID) == 0 && attach(second, 3) == ENOMEM && attach(second, 2) == 0);
}

const struct check rule_checks[] = {
    CHECK(tables),
    CHECK(segments),
    CHECK(kinds_of_memory),
    CHECK(multicast),
    CHECK(shared_port),
    CHECK(notification),
    CHECK(late_read),
    CHECK(early_handle_destruction),
    CHECK(early_deregistration),
    CHECK(queue_depths),
    CHECK(completion_overflow),
    CHECK(send_queue_errors),
    CHECK(read_only_receive),
    CHECK(reset),
    CHECK(limits),
    {},
};
