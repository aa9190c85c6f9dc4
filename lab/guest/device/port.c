#include "port.h"

#include <rdma/ib_mad.h>

#include "adapter.h"
#include "connection.h"

enum {
    STATUS_VERSION = 1,
    PKEY_FULL_MEMBER = 0x8000,
    PKEY_PARTITION = 0x7fff,
    SUBNET_TIMEOUT = 18,  // OpenSM's default; the status frame does not carry it
};

static const u64 DEFAULT_PREFIX = 0xfe80000000000000;

static_assert(sizeof(struct iblab_status) == 160);

bool iblab_pkey_is_valid(u16 pkey) {
    return pkey & PKEY_PARTITION;
}

bool iblab_port_admits(const struct iblab_port *port, u16 index, u16 pkey) {
    const u16 own = iblab_port_pkey(port, index);
    return iblab_pkey_is_valid(own) && !((own ^ pkey) & PKEY_PARTITION) && ((own | pkey) & PKEY_FULL_MEMBER);
}

// A port answers to the default prefix as well as to the subnet's.
bool iblab_port_has_gid(const struct iblab_port *port, const union ib_gid *gid) {
    const union ib_gid *own = &port->status.gid;
    return gid->global.interface_id == own->global.interface_id &&
           (gid->global.subnet_prefix == own->global.subnet_prefix ||
            gid->global.subnet_prefix == cpu_to_be64(DEFAULT_PREFIX));
}

static void raise_if(struct iblab_adapter *adapter, bool happened, enum ib_event_type type,
                     enum iblab_counter counter) {
    if (happened) {
        adapter->counters[counter]++;
        // This only queues the event, so the lock may be held.
        ib_dispatch_event(&(struct ib_event){
            .device = &adapter->ib,
            .element.port_num = IBLAB_PORT_NUMBER,
            .event = type,
        });
    }
}

// Keys and addresses come before the events on which consumers join again, as the core refreshes its cache by event.
static void raise_events(struct iblab_adapter *adapter, const struct iblab_status *old) {
    const struct iblab_status *now = &adapter->port.status;
    const bool was_active = old->state == IB_PORT_ACTIVE;
    const bool is_active = now->state == IB_PORT_ACTIVE;

    raise_if(adapter, was_active && !is_active, IB_EVENT_PORT_ERR, IBLAB_EVENT_PORT_ERR);
    raise_if(adapter, memcmp(&old->gid, &now->gid, sizeof(now->gid)) != 0, IB_EVENT_GID_CHANGE, IBLAB_EVENT_GID_CHANGE);
    raise_if(adapter, memcmp(old->pkeys, now->pkeys, sizeof(now->pkeys)) != 0, IB_EVENT_PKEY_CHANGE,
             IBLAB_EVENT_PKEY_CHANGE);
    raise_if(adapter, old->sm_lid != now->sm_lid || old->sm_sl != now->sm_sl, IB_EVENT_SM_CHANGE,
             IBLAB_EVENT_SM_CHANGE);
    raise_if(adapter, old->lid != now->lid, IB_EVENT_LID_CHANGE, IBLAB_EVENT_LID_CHANGE);
    raise_if(adapter, !was_active && is_active, IB_EVENT_PORT_ACTIVE, IBLAB_EVENT_PORT_ACTIVE);
    raise_if(adapter, old->reregistrations != now->reregistrations, IB_EVENT_CLIENT_REREGISTER,
             IBLAB_EVENT_CLIENT_REREGISTER);
}

static bool read_status(struct iblab_status *status, const u8 *frame, u32 length) {
    if (length < sizeof(*status)) {
        return false;
    }
    memcpy(status, frame, sizeof(*status));
    if (status->version != STATUS_VERSION || status->state < IB_PORT_DOWN || status->state > IB_PORT_ACTIVE) {
        return false;
    }
    // A link that is not trained yet need not have an MTU.
    if (status->state < IB_PORT_ARMED && status->mtu == 0) {
        status->mtu = IB_MTU_256;
    }
    return status->mtu >= IB_MTU_256 && status->mtu <= IB_MTU_4096;
}

void iblab_port_update(struct iblab_adapter *adapter, const u8 *frame, u32 length) {
    struct iblab_port *port = &adapter->port;
    struct iblab_status status;

    guard(spinlock_irqsave)(&adapter->lock);
    if (!read_status(&status, frame, length)) {
        adapter->counters[IBLAB_RX_BAD_STATUS]++;
        return;
    }
    const struct iblab_status old = port->status;
    port->status = status;
    if (port->raises_events) {
        raise_events(adapter, &old);
    }
    complete_all(&port->first_status);
}

void iblab_port_start_events(struct iblab_adapter *adapter, const struct iblab_status *since) {
    guard(spinlock_irqsave)(&adapter->lock);
    adapter->port.raises_events = true;
    raise_events(adapter, since);
}

void iblab_port_stop_events(struct iblab_adapter *adapter) {
    guard(spinlock_irqsave)(&adapter->lock);
    adapter->port.raises_events = false;
}

// Linux wants a width and a lane speed. Where several pairs give one rate, this is the usual one.
static void describe_rate(enum ib_rate rate, struct ib_port_attr *attributes) {
    static const struct {
        u8 width;
        u16 speed;
    } links[] = {
        [IB_RATE_2_5_GBPS] = {IB_WIDTH_1X, IB_SPEED_SDR}, [IB_RATE_5_GBPS] = {IB_WIDTH_1X, IB_SPEED_DDR},
        [IB_RATE_10_GBPS] = {IB_WIDTH_4X, IB_SPEED_SDR},  [IB_RATE_20_GBPS] = {IB_WIDTH_4X, IB_SPEED_DDR},
        [IB_RATE_30_GBPS] = {IB_WIDTH_12X, IB_SPEED_SDR}, [IB_RATE_40_GBPS] = {IB_WIDTH_4X, IB_SPEED_QDR},
        [IB_RATE_56_GBPS] = {IB_WIDTH_4X, IB_SPEED_FDR},  [IB_RATE_100_GBPS] = {IB_WIDTH_4X, IB_SPEED_EDR},
        [IB_RATE_200_GBPS] = {IB_WIDTH_4X, IB_SPEED_HDR}, [IB_RATE_400_GBPS] = {IB_WIDTH_4X, IB_SPEED_NDR},
    };
    if (rate >= ARRAY_SIZE(links) || !links[rate].width) {
        rate = IB_RATE_10_GBPS;
    }
    attributes->active_width = links[rate].width;
    attributes->active_speed = links[rate].speed;
}

static int query_port(struct ib_device *device, u32 number, struct ib_port_attr *attributes) {
    struct iblab_adapter *adapter = adapter_of(device);
    const struct iblab_status *status = &adapter->port.status;

    guard(spinlock_irqsave)(&adapter->lock);
    *attributes = (struct ib_port_attr){
        .state = status->state,
        .phys_state = status->state == IB_PORT_DOWN ? IB_PORT_PHYS_STATE_POLLING : IB_PORT_PHYS_STATE_LINK_UP,
        .max_mtu = IB_MTU_4096,
        .active_mtu = status->mtu,
        .max_msg_sz = IBLAB_MAX_MESSAGE,
        .gid_tbl_len = 1,
        .pkey_tbl_len = IBLAB_PKEY_SLOTS,
        .port_cap_flags = adapter->port.capabilities,
        .bad_pkey_cntr = adapter->counters[IBLAB_RX_BAD_PKEY],
        .qkey_viol_cntr = adapter->counters[IBLAB_RX_BAD_QKEY],
        .lid = be16_to_cpu(status->lid),
        .sm_lid = be16_to_cpu(status->sm_lid),
        .sm_sl = status->sm_sl,
        .subnet_timeout = SUBNET_TIMEOUT,
        .max_vl_num = 1,
    };
    describe_rate(status->rate, attributes);
    return 0;
}

// The connection manager gives up on a port where it cannot announce itself.
static int modify_port(struct ib_device *device, u32 number, int mask, struct ib_port_modify *change) {
    struct iblab_adapter *adapter = adapter_of(device);

    if (mask) {
        return -EOPNOTSUPP;
    }
    guard(spinlock_irqsave)(&adapter->lock);
    adapter->port.capabilities |= change->set_port_cap_mask;
    adapter->port.capabilities &= ~change->clr_port_cap_mask;
    return 0;
}

static int query_gid(struct ib_device *device, u32 number, int index, union ib_gid *gid) {
    struct iblab_adapter *adapter = adapter_of(device);

    if (index != 0) {
        return -EINVAL;
    }
    guard(spinlock_irqsave)(&adapter->lock);
    *gid = adapter->port.status.gid;
    return 0;
}

static int query_pkey(struct ib_device *device, u32 number, u16 index, u16 *pkey) {
    struct iblab_adapter *adapter = adapter_of(device);

    if (index >= IBLAB_PKEY_SLOTS) {
        return -EINVAL;
    }
    guard(spinlock_irqsave)(&adapter->lock);
    *pkey = iblab_port_pkey(&adapter->port, index);
    return 0;
}

static int get_port_immutable(struct ib_device *device, u32 number, struct ib_port_immutable *immutable) {
    *immutable = (struct ib_port_immutable){
        .pkey_tbl_len = IBLAB_PKEY_SLOTS,
        .gid_tbl_len = 1,
        .core_cap_flags = RDMA_CORE_PORT_IBA_IB & ~RDMA_CORE_CAP_IB_SMI,  // QP0 and its agent are in ibsim
        .max_mad_size = IB_MGMT_MAD_SIZE,
    };
    return 0;
}

const struct ib_device_ops iblab_port_ops = {
    .query_port = query_port,
    .modify_port = modify_port,
    .query_gid = query_gid,
    .query_pkey = query_pkey,
    .get_port_immutable = get_port_immutable,
};
