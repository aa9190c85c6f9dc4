// The sending side of a connection: segmentation, acknowledgements and retries.
#pragma once

#include "queue_pair.h"

// Begins at the queue pair's `send_psn`.
void iblab_requester_start(struct iblab_qp *qp);

// These are the transport's `next_send` and `send`, which sends one packet, and its `receive` for an Acknowledge.
struct iblab_request *iblab_requester_next(struct iblab_qp *qp);
void iblab_requester_send(struct iblab_qp *qp, struct iblab_request *request, struct sk_buff_head *packets);
enum iblab_counter iblab_requester_receive(struct iblab_qp *qp, const struct iblab_packet *packet);
