// Posting by kernel consumers. It only fills the queues; the engine does the work later.
#pragma once

#include <rdma/ib_verbs.h>

extern const struct ib_device_ops iblab_post_ops;
