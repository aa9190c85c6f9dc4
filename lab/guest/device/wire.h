// The Ethernet link to the switch. These functions are called without the lock.
#pragma once

#include "adapter.h"

int iblab_wire_open(struct iblab_adapter *adapter, const char *name);
void iblab_wire_close(struct iblab_adapter *adapter);

// Empties a list of sealed packets.
void iblab_wire_send(struct iblab_adapter *adapter, struct sk_buff_head *packets);
