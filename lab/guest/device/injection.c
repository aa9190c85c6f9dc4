#include "injection.h"

#include <linux/moduleparam.h>

#include "engine.h"

static bool is_meant(const struct iblab_qp *qp, u32 qpn) {
    return iblab_qp_is_users(qp) && (qpn == 0 || qpn == qp->ib.qp_num);
}

enum ib_wc_status iblab_take_failure(struct iblab_planted_failure *failure, const struct iblab_qp *qp) {
    if (failure->status == IB_WC_SUCCESS || !is_meant(qp, failure->qpn)) {
        return IB_WC_SUCCESS;
    }
    const enum ib_wc_status status = failure->status;
    failure->status = IB_WC_SUCCESS;
    adapter_of(qp->ib.device)->counters[IBLAB_INJECTED_FAILURES]++;
    return status;
}

static int break_queue_pairs(struct iblab_adapter *adapter, u32 qpn) {
    int error = -ENOENT;
    unsigned long number;
    struct iblab_qp *qp;

    xa_for_each (&adapter->queue_pairs.objects, number, qp) {
        if (is_meant(qp, qpn)) {
            iblab_engine_break(qp, IB_EVENT_QP_FATAL);
            error = 0;
        }
    }
    return error;
}

static int plant(struct iblab_planted_failure *failure, u32 qpn, u32 status) {
    if (status > IB_WC_GENERAL_ERR) {
        return -EINVAL;
    }
    *failure = (struct iblab_planted_failure){.qpn = qpn, .status = status};
    return 0;
}

static int obey(const char *order, const struct kernel_param *parameter) {
    struct iblab_adapter *adapter = iblab_present_adapter;
    u32 qpn;
    u32 value;

    if (!adapter) {
        return -ENODEV;
    }
    guard(spinlock_irqsave)(&adapter->lock);
    if (sscanf(order, "break_qp %u", &qpn) == 1) {
        return break_queue_pairs(adapter, qpn);
    }
    if (sscanf(order, "fail_send %u %u", &qpn, &value) == 2) {
        return plant(&adapter->injected.send, qpn, value);
    }
    if (sscanf(order, "fail_receive %u %u", &qpn, &value) == 2) {
        return plant(&adapter->injected.receive, qpn, value);
    }
    if (sscanf(order, "stall_sends %u", &value) == 1) {
        adapter->injected.stalls_sends = value;
    } else if (sscanf(order, "refuse_registration %u", &value) == 1) {
        adapter->injected.refuses_registration = value;
    } else if (sysfs_streq(order, "break_device")) {
        adapter->injected.is_dead = true;
        ib_dispatch_event(&(struct ib_event){.device = &adapter->ib, .event = IB_EVENT_DEVICE_FATAL});
    } else {
        return -EINVAL;
    }
    return 0;
}

module_param_call(inject, obey, NULL, NULL, 0200);
MODULE_PARM_DESC(inject, "Takes an order for a failure");
