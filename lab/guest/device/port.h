// The port's attributes, which follow the switch's status frames.
#pragma once

#include <linux/completion.h>
#include <rdma/ib_verbs.h>

enum { IBLAB_PKEY_SLOTS = 64 };

// As on the wire.
struct iblab_status {
    u8 version;
    u8 state;  // enum ib_port_state
    u8 mtu;    // enum ib_mtu
    u8 rate;   // enum ib_rate
    __be16 lid;
    __be16 sm_lid;
    u8 sm_sl;
    u8 reregistrations;
    u8 reserved[6];
    union ib_gid gid;
    __be16 pkeys[IBLAB_PKEY_SLOTS];
};

struct iblab_port {
    struct iblab_status status;
    struct completion first_status;
    bool raises_events;  // only while the device is registered
    u32 capabilities;
};

struct iblab_adapter;

// These three take the lock themselves. Events begin with those for what has changed `since`.
void iblab_port_update(struct iblab_adapter *adapter, const u8 *frame, u32 length);
void iblab_port_start_events(struct iblab_adapter *adapter, const struct iblab_status *since);
void iblab_port_stop_events(struct iblab_adapter *adapter);

static inline u16 iblab_port_lid(const struct iblab_port *port) {
    return be16_to_cpu(port->status.lid);
}

static inline u32 iblab_port_mtu(const struct iblab_port *port) {
    return ib_mtu_enum_to_int(port->status.mtu);
}

static inline u16 iblab_port_pkey(const struct iblab_port *port, u16 index) {
    return be16_to_cpu(port->status.pkeys[index]);
}

bool iblab_port_has_gid(const struct iblab_port *port, const union ib_gid *gid);
bool iblab_pkey_is_valid(u16 pkey);

// Whether a packet with this P_Key may reach the user of that slot.
bool iblab_port_admits(const struct iblab_port *port, u16 index, u16 pkey);

extern const struct ib_device_ops iblab_port_ops;
