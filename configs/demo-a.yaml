# Gateway A of scripts/demo: joins host A's LAN to an IPoIB link on RoCEv2. demo-b.yaml is the other end.
version: 1
name: demo-a
hugepages: false

ports:
  lan:
    type: ethernet
    device: net_af_packet0,iface=lan0
  fabric:
    type: roce
    device: net_af_packet1,iface=roce0,framesz=4096
    mtu: 2200                          # IPv6 on the IPoIB link needs at least 2144
    gids:
      main: {address: 192.0.2.1/24}    # the underlay: where RoCE packets come from and go to

interfaces:
  eth0:
    port: lan
    addresses: [198.18.1.1/24, "2001:db8:a::1/64"]
  ib0:
    port: fabric
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]

routes:
  # Host B's LAN, behind gateway B.
  - {to: 198.18.2.0/24, via: 203.0.113.2}
  - {to: "2001:db8:b::/64", via: "2001:db8:f::2"}
