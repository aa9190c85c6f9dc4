// With ISTHMUS_TRACE set, a run tells on standard error all that happens in it, between the gateways' own log lines.
#pragma once

#include "tests/simulation/ledger.hpp"

namespace isthmus::simulation {

bool is_tracing();
void trace(std::string_view line);
void trace_membership(NodeId from, const Mad& request, const Mad& answer);
void trace_frame(NodeId from, std::string_view port, const Frame& frame);
/// Those since the last call for this node.
void trace_drops(NodeId node, const Machine& machine);

}  // namespace isthmus::simulation
