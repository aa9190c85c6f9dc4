# A gateway between one Ethernet LAN and one IPoIB link on RoCEv2.
# Check it with `isthmus check -c FILE`. Every key is described in docs/configuration.md.
version: 1
name: gw1                          # names the management socket
cpus: {control: 0, workers: [1]}

ports:
  lan:
    type: ethernet
    device: net_tap0,iface=lan0    # any DPDK device string, or a PCI address
  fabric:
    type: roce
    device: net_af_packet0,iface=roce0,framesz=4096
    mac: "02:00:00:00:01:01"
    mtu: 2200                      # IPv6 on the IPoIB link needs at least 2144
    gids:
      main:
        address: 192.0.2.1/24      # the underlay: where RoCE packets come from and go to
        roce: v2

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/25, "2001:db8:a::1/64"]
  ib0:
    port: fabric
    gid: main
    pkey: 0xffff
    qpn: 0x48                      # keeps the link address over restarts
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]

routes:
  # The LAN behind the gateway at the other end of the link.
  - {to: 198.51.100.128/25, via: 203.0.113.2}
  - {to: "2001:db8:b::/64", via: "2001:db8:f::2"}
  - {to: default, via: 198.51.100.126}
