# A gateway that speaks BGP with two routers on its LAN. BIRD's side is in bgp-gateway.bird.conf, and
# docs/routing.md explains both.
version: 1
name: gw1
cpus: {control: 0, workers: [1]}

vrfs:
  default: {kernel-table: 100}     # where BIRD puts what it learns

ports:
  lan:
    type: ethernet
    device: net_af_packet0,iface=lan0
  fabric:
    type: roce
    device: net_af_packet1,iface=roce0,framesz=4096
    mtu: 2200
    gids:
      main: {address: 192.0.2.1/24}

interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/24, "2001:db8:a::1/64"]
    host-interface: gw-eth0        # carries the BGP sessions
  ib0:
    port: fabric
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]
    host-interface: gw-ib0         # has a carrier while the fabric is up
