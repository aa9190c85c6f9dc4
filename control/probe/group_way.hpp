#pragma once

#include "control/probe/way.hpp"

namespace isthmus {

/// As ip_multicast(), with a hop for each interface that asks for the packet. Nothing if that would not take it.
std::optional<Fate> follow_group(const Tables& tables, const Interfaces& interfaces, const Interface& ingress,
                                 const Question& question, std::vector<Way::Hop>& hops);

}  // namespace isthmus
