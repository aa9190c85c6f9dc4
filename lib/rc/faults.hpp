#pragma once

#include <optional>

#include <isthmus/types.hpp>

namespace isthmus::rc {

/// What a software port does to its own reliable connections, to show how they and their peers cope. Each is the
/// share of packets that it happens to, from 0 to 1.
struct Faults {
    double loss = 0;               // arriving and leaving
    double ack_loss = 0;           // likewise, of acknowledgements only
    double duplicate = 0;          // leaving
    double reorder = 0;            // leaving: it changes places with the one before it in its burst
    double congestion = 0;         // arriving on RoCEv2: it counts as marked
    std::optional<Psn> first_psn;  // that each peer is told to begin with

    bool any() const { return loss + ack_loss + duplicate + reorder + congestion > 0; }
    bool operator==(const Faults&) const = default;
};

}  // namespace isthmus::rc
