# One IPoIB link across a routed underlay that carries no multicast. RoCEv2 packets leave through the underlay's
# router, and each node in `peers` gets its own copy of every broadcast and multicast packet.
version: 1
name: site-a

ports:
  lan:
    type: ethernet
    device: "0000:3b:00.0"
  fabric:
    type: roce
    device: "0000:3b:00.1"
    mtu: 9000
    gids:
      main:
        address: 192.0.2.1/26
        gateway: 192.0.2.62

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/26]
  ib0:
    port: fabric
    ib-mtu: 4096          # all nodes of the link must agree on it
    traffic-class: 104    # DSCP 26
    addresses: [203.0.113.1/24]
    peers:                # may include this node, so that every site has the same list
      - 192.0.2.1
      - 192.0.2.65
      - 192.0.2.129

routes:
  - {to: 198.51.100.64/26, via: 203.0.113.2}
  - {to: 198.51.100.128/26, via: 203.0.113.3}
