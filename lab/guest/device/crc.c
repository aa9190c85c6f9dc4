#include "crc.h"

#include <linux/crc32.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

enum { VCRC_POLYNOMIAL = 0xd008 };  // 0x100b, reflected

static u16 vcrc_table[256];

void iblab_crc_init(void) {
    for (u32 byte = 0; byte < ARRAY_SIZE(vcrc_table); byte++) {
        u16 crc = byte;
        for (int bit = 0; bit < BITS_PER_BYTE; bit++) {
            crc = (crc >> 1) ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
        }
        vcrc_table[byte] = crc;
    }
}

u16 iblab_vcrc(const u8 *packet, u32 length) {
    u16 crc = U16_MAX;
    for (u32 i = 0; i < length; i++) {
        crc = (crc >> 8) ^ vcrc_table[(crc ^ packet[i]) & 0xff];
    }
    return ~crc;
}

// What a switch or a router may rewrite counts as ones.
u32 iblab_icrc(const u8 *packet, u32 length, bool has_grh) {
    u8 headers[IB_LRH_BYTES + IB_GRH_BYTES + IB_BTH_BYTES];
    const u32 bth = IB_LRH_BYTES + (has_grh ? IB_GRH_BYTES : 0);
    const u32 masked = bth + IB_BTH_BYTES;

    memcpy(headers, packet, masked);
    if (has_grh) {
        u8 *grh = headers + IB_LRH_BYTES;
        memset(headers, 0xff, IB_LRH_BYTES);
        grh[0] |= 0x0f;  // traffic class and flow label
        memset(grh + 1, 0xff, 3);
        grh[offsetof(struct ib_grh, hop_limit)] = 0xff;
    } else {
        headers[0] |= 0xf0;  // virtual lane
    }
    headers[bth + 4] = 0xff;  // congestion marks
    return ~crc32_le(crc32_le(U32_MAX, headers, masked), packet + masked, length - masked);
}
