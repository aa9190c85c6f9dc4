#include "wire.h"

#include "packet.h"
#include "receive.h"

enum { ETHERTYPE_PACKET = 0x88b5, ETHERTYPE_STATUS = 0x88b6 };

static void count_loss(struct iblab_adapter *adapter) {
    guard(spinlock_irqsave)(&adapter->lock);
    adapter->counters[IBLAB_WIRE_DROPPED]++;
}

static void receive(struct iblab_adapter *adapter, const struct sk_buff *skb, struct sk_buff_head *responses) {
    adapter->counters[iblab_receive(adapter, skb->data, skb->len)]++;
    skb_queue_splice_tail_init(&adapter->responses, responses);
}

static int on_frame(struct sk_buff *skb, struct net_device *wire, struct packet_type *hook, struct net_device *origin) {
    struct iblab_adapter *adapter = hook->af_packet_priv;
    struct sk_buff_head responses;

    __skb_queue_head_init(&responses);
    skb = skb_share_check(skb, GFP_ATOMIC);
    if (!skb || skb_linearize(skb)) {
        count_loss(adapter);
    } else if (hook == &adapter->status_hook) {
        iblab_port_update(adapter, skb->data, skb->len);
    } else {
        guard(spinlock_irqsave)(&adapter->lock);
        receive(adapter, skb, &responses);
    }
    consume_skb(skb);
    iblab_wire_send(adapter, &responses);
    return NET_RX_SUCCESS;
}

static void add_hook(struct iblab_adapter *adapter, struct packet_type *hook, u16 ethertype) {
    *hook = (struct packet_type){
        .type = htons(ethertype),
        .dev = adapter->wire,
        .func = on_frame,
        .af_packet_priv = adapter,
    };
    dev_add_pack(hook);
}

int iblab_wire_open(struct iblab_adapter *adapter, const char *name) {
    adapter->wire = dev_get_by_name(&init_net, name);
    if (!adapter->wire) {
        return -ENODEV;
    }
    add_hook(adapter, &adapter->packet_hook, ETHERTYPE_PACKET);
    add_hook(adapter, &adapter->status_hook, ETHERTYPE_STATUS);
    return 0;
}

void iblab_wire_close(struct iblab_adapter *adapter) {
    dev_remove_pack(&adapter->status_hook);
    dev_remove_pack(&adapter->packet_hook);
    dev_put(adapter->wire);
}

// The switch never returns a packet, so the adapter delivers its own. Tells whether the packet goes out as well.
static bool loop_back(struct iblab_adapter *adapter, const struct sk_buff *skb, struct sk_buff_head *responses) {
    const u16 dlid = iblab_packet_dlid(skb);

    guard(spinlock_irqsave)(&adapter->lock);
    if (adapter->port.status.state != IB_PORT_ACTIVE) {
        adapter->counters[IBLAB_TX_PORT_DOWN]++;
        return false;
    }
    adapter->counters[IBLAB_TX_SENT]++;
    if (dlid == iblab_port_lid(&adapter->port)) {
        receive(adapter, skb, responses);
        return false;
    }
    if (iblab_lid_is_multicast(dlid)) {
        // Not counted: it is no fault that a send-only or a limited member does not hear itself.
        iblab_receive(adapter, skb->data, skb->len);
    }
    return true;
}

static void transmit(struct iblab_adapter *adapter, struct sk_buff *skb) {
    struct net_device *wire = adapter->wire;

    skb->dev = wire;
    skb->protocol = htons(ETHERTYPE_PACKET);
    skb_reset_network_header(skb);
    dev_hard_header(skb, wire, ETHERTYPE_PACKET, wire->broadcast, NULL, skb->len);
    if (dev_queue_xmit(skb) != NET_XMIT_SUCCESS) {
        count_loss(adapter);
    }
}

void iblab_wire_send(struct iblab_adapter *adapter, struct sk_buff_head *packets) {
    while (!skb_queue_empty(packets)) {
        struct sk_buff *skb = __skb_dequeue(packets);
        if (loop_back(adapter, skb, packets)) {
            transmit(adapter, skb);
        } else {
            consume_skb(skb);
        }
    }
}
