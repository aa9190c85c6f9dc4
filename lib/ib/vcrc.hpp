// The variant CRC that follows the ICRC on a native InfiniBand link. Every hop computes it anew.
#pragma once

#include <isthmus/wire.hpp>

namespace isthmus {

/// The two bytes that follow `packet`, in wire order. `packet` runs from the LRH through the ICRC.
std::array<std::uint8_t, vcrc_size> vcrc_of(Bytes packet);

}  // namespace isthmus
