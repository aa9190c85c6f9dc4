// Native packets: the headers up to the BTH, and the trailer. The body between them belongs to a transport.
#pragma once

#include <linux/skbuff.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

#include "counters.h"
#include "port.h"

struct iblab_bth {
    u8 opcode;
    bool solicited;
    bool requests_ack;
    u16 pkey;
    u32 dest_qpn;
    u32 psn;
};

// A received packet. The pointers lead into its frame.
struct iblab_packet {
    u8 sl;
    u16 dlid;
    u16 slid;
    const struct ib_grh *grh;  // null if it has none
    struct iblab_bth bth;
    const u8 *body;  // extension headers and payload
    u32 body_length;
};

// Returns IBLAB_RX_DELIVERED for a packet that is intact and well formed, or else what is wrong with it.
enum iblab_counter iblab_packet_parse(struct iblab_packet *packet, const u8 *frame, u32 frame_length);

// The caller appends exactly `body_length` bytes, and then seals the packet. Returns null if memory is short.
struct sk_buff *iblab_packet_begin(const struct iblab_port *port, const struct rdma_ah_attr *path,
                                   const struct iblab_bth *bth, u32 body_length);
void iblab_packet_seal(struct sk_buff *skb);

u16 iblab_packet_dlid(const struct sk_buff *skb);

static inline bool iblab_opcode_is_rc(u8 opcode) {
    return opcode < IB_OPCODE_UC;
}

static inline bool iblab_lid_is_multicast(u16 lid) {
    return lid >= be16_to_cpu(IB_MULTICAST_LID_BASE) && lid != be16_to_cpu(IB_LID_PERMISSIVE);
}
