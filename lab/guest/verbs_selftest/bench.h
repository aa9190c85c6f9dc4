// A queue pair that sends to itself through stock libibverbs. Whatever goes wrong here ends the program.
#pragma once

#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "%s:%d: not so: %s", __FILE__, __LINE__, #condition))

enum {
    DEPTH = 5,  // no ring has this size
    SEGMENTS = 3,
    INLINE_SIZE = 64,
    GRH_SIZE = 40,
    QKEY = 0x1234,
    MEMORY_SIZE = 1 << 14,
    INBOX = MEMORY_SIZE / 2,  // where in the memory a receive goes
};

struct bench {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq;
    struct ibv_cq *receive_cq;
    struct ibv_qp *qp;
    struct ibv_ah *ah;
    struct ibv_mr *mr;
    char *memory;
};

void open_bench(struct bench *bench);

// These three give null and an errno if the adapter refuses.
struct ibv_qp *create_qp(const struct bench *bench, struct ibv_qp_cap capacity);
struct ibv_ah *create_own_ah(const struct bench *bench);
struct ibv_mr *register_memory(const struct bench *bench, void *memory, size_t size);

void make_ready(struct ibv_qp *qp);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

struct ibv_sge segment_of(const struct ibv_mr *mr, size_t offset, uint32_t length);
struct ibv_send_wr send_request(const struct bench *bench, struct ibv_sge *segments, int count, unsigned int flags);

// These give an errno.
int post(const struct bench *bench, struct ibv_send_wr request);
int post_send(const struct bench *bench, uint32_t length, unsigned int flags);
int post_scatter(const struct bench *bench, struct ibv_sge *segments, int count);
int post_receive(const struct bench *bench);

// Each waits for the next one, which must be as given.
struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status);
void expect_event(const struct bench *bench, enum ibv_event_type type);

// For many times the adapter's delay.
void expect_silence(struct ibv_cq *cq);

void expect_round_trip(const struct bench *bench);

// Prints the step, and waits for SIGUSR1, with which the test says that it has taken it.
void ask_test_to(const char *step);
