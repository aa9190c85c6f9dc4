#include "packet.h"

#include <asm/unaligned.h>
#include <linux/bitfield.h>
#include <linux/if_ether.h>
#include <rdma/ib_pack.h>

#include "crc.h"

struct wire_lrh {
    u8 lane_and_version;
    u8 level_and_next;
    __be16 dlid;
    __be16 words;  // from here through the ICRC
    __be16 slid;
} __packed;

struct wire_bth {
    u8 opcode;
    u8 flags;
    __be16 pkey;
    __be32 dest_qpn;
    __be32 psn;
} __packed;

#define LRH_LANE GENMASK(7, 4)
#define LRH_VERSION GENMASK(3, 0)
#define LRH_LEVEL GENMASK(7, 4)
#define LRH_NEXT GENMASK(1, 0)
#define LRH_WORDS GENMASK(10, 0)
#define GRH_VERSION GENMASK(31, 28)
#define GRH_CLASS GENMASK(27, 20)
#define GRH_FLOW GENMASK(19, 0)
#define BTH_SOLICITED BIT(7)
#define BTH_PAD GENMASK(5, 4)
#define BTH_VERSION GENMASK(3, 0)
#define BTH_ACK_REQUEST BIT(31)
#define BTH_NUMBER GENMASK(23, 0)

enum {
    NEXT_IS_BTH = 2,
    NEXT_IS_GRH = 3,
    MANAGEMENT_LANE = 15,
    GRH_VERSION_6 = 6,
    GRH_NEXT_IS_BTH = 0x1b,
    WORD = 4,
    ICRC_BYTES = 4,
    VCRC_BYTES = 2,
};

static bool has_grh(const struct wire_lrh *lrh) {
    return FIELD_GET(LRH_NEXT, lrh->level_and_next) == NEXT_IS_GRH;
}

static u32 length_of(const struct wire_lrh *lrh) {
    return FIELD_GET(LRH_WORDS, be16_to_cpu(lrh->words)) * WORD;
}

static u32 headers_length(bool with_grh) {
    return IB_LRH_BYTES + (with_grh ? IB_GRH_BYTES : 0) + IB_BTH_BYTES;
}

// Only a frame that would be too short for Ethernet may go on after the VCRC.
static bool fills_frame(const struct wire_lrh *lrh, u32 frame_length) {
    const u32 length = length_of(lrh) + VCRC_BYTES;
    return frame_length == length || (frame_length > length && frame_length <= ETH_ZLEN - ETH_HLEN);
}

// The management lane leads only to QP0, and raw packets lead nowhere.
static bool is_valid_lrh(const struct wire_lrh *lrh) {
    const u16 slid = be16_to_cpu(lrh->slid);
    return FIELD_GET(LRH_VERSION, lrh->lane_and_version) == 0 &&
           FIELD_GET(LRH_LANE, lrh->lane_and_version) != MANAGEMENT_LANE &&
           FIELD_GET(LRH_NEXT, lrh->level_and_next) >= NEXT_IS_BTH && slid != 0 &&
           slid < be16_to_cpu(IB_MULTICAST_LID_BASE);
}

static bool is_valid_grh(const struct ib_grh *grh, u32 packet_length) {
    return FIELD_GET(GRH_VERSION, be32_to_cpu(grh->version_tclass_flow)) == GRH_VERSION_6 &&
           grh->next_hdr == GRH_NEXT_IS_BTH && be16_to_cpu(grh->paylen) == packet_length - IB_LRH_BYTES - IB_GRH_BYTES;
}

enum iblab_counter iblab_packet_parse(struct iblab_packet *packet, const u8 *frame, u32 frame_length) {
    const struct wire_lrh *lrh = (const void *)frame;
    if (frame_length < sizeof(*lrh) || !fills_frame(lrh, frame_length)) {
        return IBLAB_RX_BAD_LENGTH;
    }
    const u32 length = length_of(lrh);
    if (iblab_vcrc(frame, length) != get_unaligned_le16(frame + length)) {
        return IBLAB_RX_BAD_VCRC;
    }
    if (!is_valid_lrh(lrh)) {
        return IBLAB_RX_BAD_HEADER;
    }
    const u32 body = headers_length(has_grh(lrh));
    if (length < body + ICRC_BYTES) {
        return IBLAB_RX_BAD_LENGTH;
    }
    const u32 icrc = length - ICRC_BYTES;
    if (iblab_icrc(frame, icrc, has_grh(lrh)) != get_unaligned_le32(frame + icrc)) {
        return IBLAB_RX_BAD_ICRC;
    }

    const struct ib_grh *grh = has_grh(lrh) ? (const void *)(lrh + 1) : NULL;
    const struct wire_bth *bth = (const void *)(frame + body - IB_BTH_BYTES);
    if ((grh && !is_valid_grh(grh, length)) || FIELD_GET(BTH_VERSION, bth->flags) != 0) {
        return IBLAB_RX_BAD_HEADER;
    }
    const u32 pad = FIELD_GET(BTH_PAD, bth->flags);
    if (icrc < body + pad) {
        return IBLAB_RX_BAD_LENGTH;
    }

    *packet = (struct iblab_packet){
        .sl = FIELD_GET(LRH_LEVEL, lrh->level_and_next),
        .dlid = be16_to_cpu(lrh->dlid),
        .slid = be16_to_cpu(lrh->slid),
        .grh = grh,
        .bth.opcode = bth->opcode,
        .bth.solicited = bth->flags & BTH_SOLICITED,
        .bth.requests_ack = be32_to_cpu(bth->psn) & BTH_ACK_REQUEST,
        .bth.pkey = be16_to_cpu(bth->pkey),
        .bth.dest_qpn = FIELD_GET(BTH_NUMBER, be32_to_cpu(bth->dest_qpn)),
        .bth.psn = FIELD_GET(BTH_NUMBER, be32_to_cpu(bth->psn)),
        .body = frame + body,
        .body_length = icrc - pad - body,
    };
    return IBLAB_RX_DELIVERED;
}

static void put_grh(struct sk_buff *skb, const struct iblab_port *port, const struct ib_global_route *route,
                    u32 packet_length) {
    const struct ib_grh grh = {
        .version_tclass_flow =
            cpu_to_be32(FIELD_PREP(GRH_VERSION, GRH_VERSION_6) | FIELD_PREP(GRH_CLASS, route->traffic_class) |
                        FIELD_PREP(GRH_FLOW, route->flow_label)),
        .paylen = cpu_to_be16(packet_length - IB_LRH_BYTES - IB_GRH_BYTES),
        .next_hdr = GRH_NEXT_IS_BTH,
        .hop_limit = route->hop_limit,
        .sgid = port->status.gid,
        .dgid = route->dgid,
    };
    skb_put_data(skb, &grh, sizeof(grh));
}

struct sk_buff *iblab_packet_begin(const struct iblab_port *port, const struct rdma_ah_attr *path,
                                   const struct iblab_bth *bth, u32 body_length) {
    const bool with_grh = rdma_ah_get_ah_flags(path) & IB_AH_GRH;
    const u32 pad = -body_length % WORD;
    const u32 length = headers_length(with_grh) + body_length + pad + ICRC_BYTES;

    struct sk_buff *skb = alloc_skb(NET_SKB_PAD + length + VCRC_BYTES, GFP_ATOMIC);
    if (!skb) {
        return NULL;
    }
    skb_reserve(skb, NET_SKB_PAD);

    *(struct wire_lrh *)skb_put(skb, IB_LRH_BYTES) = (struct wire_lrh){
        .level_and_next = FIELD_PREP(LRH_LEVEL, rdma_ah_get_sl(path)) | (with_grh ? NEXT_IS_GRH : NEXT_IS_BTH),
        .dlid = cpu_to_be16(rdma_ah_get_dlid(path)),
        .words = cpu_to_be16(length / WORD),
        .slid = port->status.lid,
    };
    if (with_grh) {
        put_grh(skb, port, rdma_ah_read_grh(path), length);
    }
    *(struct wire_bth *)skb_put(skb, IB_BTH_BYTES) = (struct wire_bth){
        .opcode = bth->opcode,
        .flags = (bth->solicited ? BTH_SOLICITED : 0) | FIELD_PREP(BTH_PAD, pad),
        .pkey = cpu_to_be16(bth->pkey),
        .dest_qpn = cpu_to_be32(bth->dest_qpn & BTH_NUMBER),
        .psn = cpu_to_be32((bth->requests_ack ? BTH_ACK_REQUEST : 0) | (bth->psn & BTH_NUMBER)),
    };
    return skb;
}

void iblab_packet_seal(struct sk_buff *skb) {
    skb_put_zero(skb, -skb->len % WORD);
    const u32 icrc = iblab_icrc(skb->data, skb->len, has_grh((const void *)skb->data));
    put_unaligned_le32(icrc, skb_put(skb, ICRC_BYTES));
    const u16 vcrc = iblab_vcrc(skb->data, skb->len);
    put_unaligned_le16(vcrc, skb_put(skb, VCRC_BYTES));
}

u16 iblab_packet_dlid(const struct sk_buff *skb) {
    return be16_to_cpu(((const struct wire_lrh *)skb->data)->dlid);
}
