// A worker's short cut through a RoCE port's receive stage, for datagrams that are addressed like ones which it has
// taken the long way. It makes every check that the long way does, but may take a NIC's word on the IPv4 checksum.
#pragma once

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/fabric/transport_state.hpp"
#include "lib/roce/datagram_pattern.hpp"

namespace isthmus {

class alignas(64) FamiliarDatagrams {
public:
    /// The number of queue pairs, each with one GID entry, that it knows at a time.
    static constexpr std::size_t capacity = 8;

    /// `trusted_flags` is as for ip_input.
    explicit FamiliarDatagrams(std::uint64_t trusted_flags) : trusted_flags_(trusted_flags) {}

    /// Before each burst. What was learnt under another state is forgotten.
    void keep_to(const TransportState& state) {
        if (version_ != state.version) [[unlikely]] {
            version_ = state.version;
            learnt_ = 0;
        }
    }
    void learn(const Precedent& precedent);

    /// Completes or drops the leading frames that are familiar, and returns their number.
    std::size_t take(Worker& worker, std::span<rte_mbuf* const> frames, Burst<Completion>& completions) const;
    /// How many of the leading frames are not.
    std::size_t count_strangers(std::span<rte_mbuf* const> frames) const;

private:
    struct Known {
        DatagramPattern pattern;
        std::uint32_t context = 0;
        GidIndex entry;

        bool operator==(const Known&) const = default;
    };

    std::span<const Known> known() const { return std::span{known_}.first(std::min(learnt_, capacity)); }
    bool fits(const Known& known, const rte_mbuf* frame) const;
    const Known* find(const rte_mbuf* frame) const;

    std::array<Known, capacity> known_;  // used in turn
    std::size_t learnt_ = 0;
    std::uint64_t version_ = 0;
    std::uint64_t trusted_flags_;
};

}  // namespace isthmus
