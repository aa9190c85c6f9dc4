#pragma once

#include "dataplane/packet.hpp"

namespace isthmus {

class Worker;

/// Takes a VRRP packet that is sent to a group. Only a valid advertisement for one of the interface's elections goes to
/// the control thread, so nothing else uses up the rate that the master's need.
void vrrp_input(Worker& worker, const Packet& packet);

}  // namespace isthmus
