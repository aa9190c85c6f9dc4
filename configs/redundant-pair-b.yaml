# The second of two gateways that share the addresses which hosts route through. See docs/failover.md.
# redundant-pair-a.yaml differs in its name, its own addresses and its priority.
version: 1
name: gw2

ports:
  lan:
    type: ethernet
    device: "0000:3b:00.0"
  fabric:
    type: verbs
    device: mlx5_0

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.12/24, "2001:db8:a::12/64"]
  ib0:
    port: fabric
    addresses: [203.0.113.12/25, "2001:db8:f::12/64"]
  storage:
    port: fabric
    pkey: 0x8010
    addresses: [203.0.113.142/25]

routes:
  - {to: default, via: 198.51.100.254}

failover:
  main:
    interface: eth0                # the master is elected over Ethernet
    id: 51
    priority: 100                  # the higher one is master
    interval: 100ms
    preempt-delay: 30s             # after a restart, leave the other one master for so long
    addresses:                     # these move together
      eth0: [198.51.100.1, "2001:db8:a::1"]     # the LAN's routes to the fabric lead here
      ib0: [203.0.113.1, "2001:db8:f::1"]       # and the default routes of the fabric's hosts here
      storage: [203.0.113.129]
