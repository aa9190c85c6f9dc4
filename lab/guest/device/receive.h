// From a frame to the queue pairs that it addresses.
#pragma once

#include "adapter.h"

// Returns the counter for what became of the packet.
enum iblab_counter iblab_receive(struct iblab_adapter *adapter, const u8 *frame, u32 length);
