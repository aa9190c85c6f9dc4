# The gateway of `scripts/demo infiniband`: joins a LAN to the default partition of the lab's fabric.
version: 1
name: demo-infiniband
hugepages: false

ports:
  lan:
    type: ethernet
    device: net_af_packet0,iface=lan0
  fabric:
    type: ib-lab                       # wired to the lab's switch: see docs/lab.md
    device: net_af_packet1,iface=ib0wire,framesz=4096

interfaces:
  eth0:
    port: lan
    addresses: [198.18.1.1/24, "2001:db8:a::1/64"]
  ib0:                                 # its Q_Key and MTU come from the subnet manager
    port: fabric
    qpn: 0x48                          # keeps the link address over restarts
    addresses: [203.0.113.1/24, "2001:db8:f::1/64"]
