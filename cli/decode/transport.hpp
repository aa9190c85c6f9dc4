// Reads a transport packet and verifies its CRCs.
#pragma once

#include <variant>

#include "cli/decode/framing.hpp"
#include "cli/decode/payload.hpp"
#include "lib/ib/extension_headers.hpp"

namespace isthmus::decoder {

enum class Verdict : std::uint8_t { ok, bad, truncated };
std::string to_string(Verdict verdict);

/// Points into its frame. A header that the packet lacks, or the capture lost, is null.
struct Packet {
    Framing framing;
    std::vector<VlanId> vlans;
    Verdict icrc = Verdict::bad;
    std::optional<Verdict> vcrc;  // many captures leave it out

    const Bth* bth = nullptr;
    const Deth* deth = nullptr;
    const Reth* reth = nullptr;
    const AtomicEth* atomic = nullptr;
    const Aeth* aeth = nullptr;
    const AtomicAckEth* atomic_ack = nullptr;
    const ImmediateData* immediate = nullptr;
    const Ieth* ieth = nullptr;

    std::optional<std::size_t> payload_size;  // unknown if the opcode is, or if the lengths do not add up
    const MadHeader* mad = nullptr;
    std::optional<IpoibSummary> ipoib;
};

struct OtherTraffic {};

/// A capture on an IPoIB interface has bare IPoIB messages: the adapter has taken the transport headers off.
using Contents = std::variant<OtherTraffic, Packet, IpoibSummary>;

Contents dissect(Encapsulation encapsulation, Captured frame);

}  // namespace isthmus::decoder
