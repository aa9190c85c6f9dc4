// The two checksums of a native packet. Both are stored with the least significant byte first.
#pragma once

#include <linux/types.h>

void iblab_crc_init(void);

// `length` runs from the LRH through the pad, and includes a BTH.
u32 iblab_icrc(const u8 *packet, u32 length, bool has_grh);

// `length` runs from the LRH through the ICRC.
u16 iblab_vcrc(const u8 *packet, u32 length);
