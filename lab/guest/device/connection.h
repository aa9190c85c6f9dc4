// The reliable connection transport: what its requester and its responder share. It carries only Sends.
#pragma once

#include <linux/bitops.h>

#include "packet.h"
#include "work_queue.h"

struct iblab_qp;

enum { IBLAB_MAX_MESSAGE = 1 << 30 };

struct iblab_aeth {
    u8 syndrome;
    u8 msn[3];
} __packed;

#define IBLAB_SYNDROME_KIND GENMASK(7, 5)
#define IBLAB_SYNDROME_VALUE GENMASK(4, 0)

enum iblab_syndrome {
    IBLAB_ACK = 0x00,
    IBLAB_ACK_WITHOUT_CREDITS = 0x1f,
    IBLAB_NAK_RNR = 0x20,
    IBLAB_NAK_SEQUENCE = 0x60,
    IBLAB_NAK_INVALID_REQUEST = 0x61,
    IBLAB_NAK_ACCESS = 0x62,
    IBLAB_NAK_OPERATION = 0x63,
};

// The next packet to go out has the queue pair's `send_psn`, which steps back for a retransmission.
struct iblab_requester {
    u32 oldest_request_psn;  // where the oldest request that is not complete begins
    u32 unacknowledged_psn;
    u32 unsent_psn;   // the first that has never gone out
    u64 position;     // of the request to which `send_psn` belongs
    u32 request_psn;  // where that request begins
    u32 messages;     // completed; the peer's MSN must agree
    u8 retries;       // since the last progress
    u8 rnr_retries;
    bool awaits_receiver;
    ktime_t deadline;  // for an acknowledgement, or the end of the RNR wait; 0 for none
};

struct iblab_responder {
    u32 expected_psn;
    u32 msn;
    u32 received;      // bytes of the message that is under way; 0 between messages
    bool has_refused;  // a NAK for `expected_psn` is out, so what lies ahead gets no other
    bool is_established;
};

struct iblab_connection {
    struct rdma_ah_attr path;
    enum ib_mtu mtu;
    u32 remote_qpn;
    int access;
    u8 timeout;
    u8 retry_count;
    u8 rnr_retry_count;
    u8 rnr_timer;
    struct iblab_requester requester;
    struct iblab_responder responder;
};

// Negative if `psn` is among the half of all numbers that lie behind `origin`.
static inline s32 iblab_psn_distance(u32 psn, u32 origin) {
    return sign_extend32(psn - origin, 23);
}

static inline u32 iblab_connection_mtu(const struct iblab_connection *connection) {
    return ib_mtu_enum_to_int(connection->mtu);
}

// The attributes that only a connection has. The core has checked that the mask suits the type of queue pair.
int iblab_connection_check(const struct iblab_qp *qp, const struct ib_qp_attr *attributes, int mask);
void iblab_connection_modify(struct iblab_qp *qp, const struct ib_qp_attr *attributes, int mask);
void iblab_connection_describe(const struct iblab_qp *qp, struct ib_qp_attr *attributes);

// Like iblab_packet_begin, and fills in the peer and the P_Key. Null means that the packet is lost, and counted.
struct sk_buff *iblab_connection_begin_packet(const struct iblab_qp *qp, struct iblab_bth bth, u32 body_length);
