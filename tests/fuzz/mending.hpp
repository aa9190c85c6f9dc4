// Repairs what a mutation has broken, so that it gets past the checks which would stop nearly every input.
#pragma once

#include <isthmus/types.hpp>

namespace isthmus::fuzz {

/// The checksums of an IP packet and of its message. What is no IP packet is left alone.
void mend_ip(MutableBytes packet, bool keeps_lengths);
/// The same in a frame; for RoCE and InfiniBand also in the IPoIB datagram, and then the ICRC and the VCRC.
void mend_frame(MutableBytes frame, bool keeps_lengths);

}  // namespace isthmus::fuzz
