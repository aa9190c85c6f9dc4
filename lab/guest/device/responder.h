// The receiving side of a connection: order, reassembly, ACKs and NAKs.
#pragma once

#include "queue_pair.h"

// Takes a request from the peer, and adds any answer to the adapter's `responses`.
enum iblab_counter iblab_responder_receive(struct iblab_qp *qp, const struct iblab_packet *packet);
