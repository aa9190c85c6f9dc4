# A gateway between one Ethernet LAN and two partitions of an InfiniBand fabric. See docs/infiniband.md.
version: 1
name: gw1

ports:
  lan:
    type: ethernet
    device: net_tap0,iface=lan0
  fabric:
    type: verbs                    # see docs/verbs.md
    device: mlx5_0

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/24, "2001:db8:a::1/64"]
  ib0:                             # its Q_Key and MTU come from the subnet manager
    port: fabric
    addresses: [203.0.113.1/25, "2001:db8:f::1/64"]
  storage:                         # down until the port has this P_Key
    port: fabric
    pkey: 0x8010
    addresses: [203.0.113.129/25]

routes:
  - {to: default, via: 198.51.100.254}
