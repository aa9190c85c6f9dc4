# Three tenants with the same addresses on one pair of ports. A packet's VLAN and RoCE version select a GID entry,
# the entry an interface, and the interface a VRF.
version: 1
name: tenants
vrfs: {blue: {}, green: {}, red: {}}

ports:
  lan:
    type: ethernet
    device: "0000:3b:00.0"
  fabric:
    type: roce
    device: "0000:3b:00.1"
    mtu: 4200
    gids:
      blue: {address: 192.0.2.1/24, vlan: 100, roce: v2}
      green: {address: 192.0.2.1/24, vlan: 200, roce: v2}
      red: {address: 192.0.2.1/24, vlan: 200, roce: v1}

interfaces:
  blue-eth: &lan
    port: lan
    vlan: 10
    vrf: blue
    addresses: [198.51.100.1/24]
  green-eth: {<<: *lan, vlan: 20, vrf: green}
  red-eth: {<<: *lan, vlan: 30, vrf: red}

  blue-ib: &fabric
    port: fabric
    gid: blue
    pkey: 0x8001
    vrf: blue
    addresses: [203.0.113.1/24]
  green-ib: {<<: *fabric, gid: green, pkey: 0x8002, vrf: green}
  red-ib: {<<: *fabric, gid: red, pkey: 0x8003, vrf: red}

routes:
  - {vrf: blue, to: default, via: 198.51.100.254}
  - {vrf: green, to: default, via: 198.51.100.254}
  - {vrf: red, to: default, via: [198.51.100.253, 198.51.100.254]}
