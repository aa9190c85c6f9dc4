# A gateway on both ports of a ConnectX adapter in Ethernet mode, through DPDK's mlx5 driver. See docs/nics.md.
# The ports stay bound to mlx5_core, and the kernel must have no addresses on them. Turn the fabric port's own RoCE
# engine off after each boot:
#
#   devlink dev param set pci/0000:3b:00.1 name enable_roce value false cmode driverinit
#   devlink dev reload pci/0000:3b:00.1
#
# `isthmus doctor -c FILE` checks all of that, and tells the adapter's NUMA node and the hugepages to reserve.
version: 1
name: gw1
cpus: {control: 1, workers: [2, 3, 4, 5]}   # on the adapter's NUMA node; each worker gets a queue on each port
hugepages: true

ports:
  lan:
    type: ethernet
    device: "0000:3b:00.0"
  fabric:
    type: roce
    device: "0000:3b:00.1"
    mtu: 4200                      # room for an InfiniBand MTU of 4096
    gids:
      main: {address: 192.0.2.1/24, roce: v2}   # RSS cannot spread RoCEv1

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/25, "2001:db8:a::1/64"]
  ib0:
    port: fabric
    gid: main
    qpn: 0x48                      # keeps the link address over restarts
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]

routes:
  - {to: 198.51.100.128/25, via: 203.0.113.2}
  - {to: "2001:db8:b::/64", via: "2001:db8:f::2"}
  - {to: default, via: 198.51.100.126}
