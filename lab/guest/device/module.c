// An InfiniBand adapter with one port, whose cable is an Ethernet link to the lab's switch.
#include <linux/module.h>

#include "adapter.h"
#include "address_handle.h"
#include "completion_queue.h"
#include "context.h"
#include "crc.h"
#include "memory.h"
#include "multicast.h"
#include "post.h"
#include "queue_pair.h"
#include "shared_queue.h"
#include "user_limits.h"
#include "wire.h"

MODULE_DESCRIPTION("The InfiniBand adapter of the Isthmus lab");
MODULE_LICENSE("Dual BSD/GPL");

static char *wire = "eth0";
module_param(wire, charp, 0444);
MODULE_PARM_DESC(wire, "The Ethernet device that leads to the switch");

enum { FIRST_STATUS_PATIENCE = 20 * HZ };
enum { ACK_DELAY_CODE = 16 };  // 268 ms, as ConnectX announces

struct iblab_adapter *iblab_present_adapter;

static u64 counters_at_removal[IBLAB_COUNTER_COUNT];

static int query_device(struct ib_device *device, struct ib_device_attr *attributes, struct ib_udata *udata) {
    *attributes = (struct ib_device_attr){
        .sys_image_guid = device->node_guid,
        .device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR | IB_DEVICE_PORT_ACTIVE_EVENT |
                            IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN,
        .max_pd = IBLAB_MAX_OBJECTS,
        .max_mr = IBLAB_MAX_OBJECTS,
        .max_mr_size = U64_MAX,
        .page_size_cap = PAGE_MASK,
        .max_cq = IBLAB_MAX_OBJECTS,
        .max_qp = IBLAB_MAX_OBJECTS,
        .max_srq = IBLAB_MAX_OBJECTS,
        .local_ca_ack_delay = ACK_DELAY_CODE,
        .max_pkeys = IBLAB_PKEY_SLOTS,
    };
    iblab_limits_describe(attributes);
    return 0;
}

static const struct ib_device_ops device_ops = {
    .owner = THIS_MODULE,
    .query_device = query_device,
};

static const struct ib_device_ops *const parts[] = {
    &device_ops,   &iblab_port_ops, &iblab_counter_ops,   &iblab_memory_ops,  &iblab_ah_ops,  &iblab_cq_ops,
    &iblab_qp_ops, &iblab_post_ops, &iblab_multicast_ops, &iblab_context_ops, &iblab_srq_ops,
};

static struct iblab_adapter *create_adapter(void) {
    struct iblab_adapter *adapter = ib_alloc_device(iblab_adapter, ib);
    if (!adapter) {
        return NULL;
    }
    spin_lock_init(&adapter->lock);
    init_completion(&adapter->port.first_status);
    xa_init_flags(&adapter->queue_pairs.objects, XA_FLAGS_ALLOC);
    xa_init_flags(&adapter->regions.objects, XA_FLAGS_ALLOC);
    xa_init_flags(&adapter->address_handles.objects, XA_FLAGS_ALLOC);
    INIT_LIST_HEAD(&adapter->attachments);
    __skb_queue_head_init(&adapter->responses);
    memcpy(adapter->counters, counters_at_removal, sizeof(adapter->counters));

    adapter->ib.node_type = RDMA_NODE_IB_CA;
    adapter->ib.phys_port_cnt = 1;
    adapter->ib.num_comp_vectors = 1;
    adapter->ib.uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) | BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
    strscpy(adapter->ib.node_desc, "Isthmus lab adapter", sizeof(adapter->ib.node_desc));
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        ib_set_device_ops(&adapter->ib, parts[i]);
    }
    return adapter;
}

// A real adapter is made with its GUID. This one has to hear it from the switch before it can appear.
static int register_adapter(struct iblab_adapter *adapter) {
    if (!wait_for_completion_timeout(&adapter->port.first_status, FIRST_STATUS_PATIENCE)) {
        pr_err("iblab: no port status arrives on %s; is it wired to the switch?\n", wire);
        return -ETIMEDOUT;
    }
    struct iblab_status first;
    scoped_guard (spinlock_irqsave, &adapter->lock) {
        first = adapter->port.status;
        // Hosts get different queue pair numbers, or a peer could mix them up unnoticed.
        adapter->queue_pairs.next = 0x10000 | first.gid.raw[15] << 8;
    }
    adapter->ib.node_guid = first.gid.global.interface_id;
    adapter->ib.dev.parent = adapter->wire->dev.parent;

    const int error = ib_register_device(&adapter->ib, "iblab%d", NULL);
    if (!error) {
        iblab_port_start_events(adapter, &first);
    }
    return error;
}

static int add_adapter(void) {
    if (iblab_present_adapter) {
        return 0;
    }
    struct iblab_adapter *adapter = create_adapter();
    if (!adapter) {
        return -ENOMEM;
    }
    int error = iblab_wire_open(adapter, wire);
    if (error) {
        goto free_adapter;
    }
    error = register_adapter(adapter);
    if (error) {
        goto close_wire;
    }
    iblab_present_adapter = adapter;
    return 0;

close_wire:
    iblab_wire_close(adapter);
free_adapter:
    ib_dealloc_device(&adapter->ib);
    return error;
}

// The wire goes last, as consumers still leave their groups while the device is unregistered.
static int remove_adapter(void) {
    struct iblab_adapter *adapter = iblab_present_adapter;

    if (adapter) {
        iblab_present_adapter = NULL;
        iblab_port_stop_events(adapter);
        ib_unregister_device(&adapter->ib);
        iblab_wire_close(adapter);
        memcpy(counters_at_removal, adapter->counters, sizeof(counters_at_removal));
        ib_dealloc_device(&adapter->ib);
    }
    return 0;
}

static int set_presence(const char *text, const struct kernel_param *parameter) {
    bool is_wanted;

    if (THIS_MODULE->state != MODULE_STATE_LIVE || kstrtobool(text, &is_wanted)) {
        return -EINVAL;
    }
    return is_wanted ? add_adapter() : remove_adapter();
}

module_param_call(present, set_presence, NULL, NULL, 0200);
MODULE_PARM_DESC(present, "Takes 0 to remove the adapter, and 1 to bring it back");

static int __init load(void) {
    iblab_crc_init();
    kernel_param_lock(THIS_MODULE);
    const int error = add_adapter();
    kernel_param_unlock(THIS_MODULE);
    return error;
}

static void __exit unload(void) {
    kernel_param_lock(THIS_MODULE);
    remove_adapter();
    kernel_param_unlock(THIS_MODULE);
}

module_init(load);
module_exit(unload);
