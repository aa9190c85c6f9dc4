// The headers that may follow the BTH, as they stand on the wire. The DETH is in <isthmus/wire.hpp>.
#pragma once

#include <isthmus/wire.hpp>

namespace isthmus {

/// RDMA extended transport header.
struct Reth {
    Be64 virtual_address;
    Be32 rkey;
    Be32 dma_length;  // of the whole message
};

struct AtomicEth {
    Be64 virtual_address;
    Be32 rkey;
    Be64 swap_or_add;
    Be64 compare;
};

/// Acknowledge extended transport header.
struct Aeth {
    enum class Kind : std::uint8_t { ack, rnr_nak, reserved, nak };

    Be32 syndrome_and_msn;

    std::uint8_t syndrome() const { return syndrome_and_msn.value() >> 24; }
    Kind kind() const { return static_cast<Kind>((syndrome() >> 5) & 3); }
    /// By kind: the credit count, the time to wait or the error, each in its own encoding.
    std::uint8_t code() const { return syndrome() & 0x1f; }
    /// Message sequence number: how many requests the responder has completed.
    std::uint32_t msn() const { return syndrome_and_msn.value() & 0xffffff; }
};

struct AtomicAckEth {
    Be64 original_value;
};

struct ImmediateData {
    Be32 data;
};

/// Invalidate extended transport header.
struct Ieth {
    Be32 rkey;
};

static_assert(sizeof(Reth) == 16 && sizeof(AtomicEth) == 28 && sizeof(Aeth) == 4 && sizeof(AtomicAckEth) == 8);

}  // namespace isthmus
