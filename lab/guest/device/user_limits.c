#include "user_limits.h"

#include <linux/moduleparam.h>

#include "adapter.h"

struct iblab_limits iblab_limits = {
    .max_qp_wr = IBLAB_MAX_REQUESTS,
    .max_sge = IBLAB_MAX_SEGMENTS,
    .max_inline = 512,
    .max_cqe = IBLAB_MAX_COMPLETIONS,
    .max_ah = IBLAB_MAX_OBJECTS,
    .max_mcast_grp = 1024,
    .max_mcast_qp_attach = 240,
    .max_total_mcast_qp_attach = IBLAB_MAX_ATTACHMENTS,
};

void iblab_limits_describe(struct ib_device_attr *attributes) {
    attributes->max_qp_wr = iblab_limits.max_qp_wr;
    attributes->max_send_sge = iblab_limits.max_sge;
    attributes->max_recv_sge = iblab_limits.max_sge;
    attributes->max_srq_wr = iblab_limits.max_qp_wr;
    attributes->max_srq_sge = iblab_limits.max_sge;
    attributes->max_cqe = iblab_limits.max_cqe;
    attributes->max_ah = iblab_limits.max_ah;
    attributes->max_mcast_grp = iblab_limits.max_mcast_grp;
    attributes->max_mcast_qp_attach = iblab_limits.max_mcast_qp_attach;
    attributes->max_total_mcast_qp_attach = iblab_limits.max_total_mcast_qp_attach;
}

bool iblab_limits_allow(const struct ib_qp_cap *wanted) {
    return max(wanted->max_send_wr, wanted->max_recv_wr) <= iblab_limits.max_qp_wr &&
           max(wanted->max_send_sge, wanted->max_recv_sge) <= iblab_limits.max_sge &&
           wanted->max_inline_data <= iblab_limits.max_inline;
}

struct limit {
    u32 *value;
    u32 ceiling;
};

static int set_limit(const char *text, const struct kernel_param *parameter) {
    const struct limit *limit = parameter->arg;
    u32 value;

    if (kstrtou32(text, 0, &value) || value > limit->ceiling) {
        return -EINVAL;
    }
    *limit->value = value;
    if (iblab_present_adapter) {
        iblab_limits_describe(&iblab_present_adapter->ib.attrs);  // the core answers ibv_query_device from this copy
    }
    return 0;
}

static int get_limit(char *text, const struct kernel_param *parameter) {
    const struct limit *limit = parameter->arg;
    return sysfs_emit(text, "%u\n", *limit->value);
}

static const struct kernel_param_ops limit_ops = {.set = set_limit, .get = get_limit};

#define LIMIT(name, ceiling)                                          \
    static struct limit limit_##name = {&iblab_limits.name, ceiling}; \
    module_param_cb(name, &limit_ops, &limit_##name, 0644)

LIMIT(max_qp_wr, IBLAB_MAX_REQUESTS);
LIMIT(max_sge, IBLAB_MAX_SEGMENTS);
LIMIT(max_inline, IBLAB_MAX_INLINE);
LIMIT(max_cqe, IBLAB_MAX_COMPLETIONS);
LIMIT(max_ah, IBLAB_MAX_OBJECTS);
LIMIT(max_mcast_grp, IBLAB_MAX_ATTACHMENTS);
LIMIT(max_mcast_qp_attach, IBLAB_MAX_ATTACHMENTS);
LIMIT(max_total_mcast_qp_attach, IBLAB_MAX_ATTACHMENTS);
LIMIT(min_ack_timeout, IBLAB_MAX_TIMER_CODE);
