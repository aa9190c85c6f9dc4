# The gateway that the fuzzers' frames and requests go to. The seeds in seeds.py are addressed to it.
version: 1
cpus: {control: 0, workers: [1, 2]}
neighbor-cache: {size: 64, reachable-time: 2s, retransmit-time: 200ms, stale-time: 2s}
ports:
  lan: {type: ethernet, device: net_null0, mac: "02:00:00:00:00:01"}
  roce:
    type: roce
    device: net_null1
    mac: "02:00:00:00:01:01"
    mtu: 2200
    rping-server: true
    gids:
      v1: {address: "fd00:1::1/64", roce: v1, neighbors: {"fd00:1::2": "02:00:00:00:01:02"}}
      v4: {address: 192.0.2.1/24, gateway: 192.0.2.254, neighbors: {192.0.2.2: "02:00:00:00:01:02"}}
      v6: {address: "fd00:6::1/64", vlan: 6, neighbors: {"fd00:6::2": "02:00:00:00:01:02"}}
  ib: {type: ib-lab, device: net_null2, mac: "02:00:00:00:02:01"}
# The rest is what the reload target replaces.
interfaces:
  eth0:
    port: lan
    addresses: [198.18.0.1/24, "2001:db8::1/64", "fe80::1/64"]
    neighbors: {198.18.0.2: "02:00:00:00:00:02", "2001:db8::2": "02:00:00:00:00:02"}
    dhcp-relay: {servers: [198.18.8.2]}
    router-advertisements: {dns-servers: ["2001:db8::53"]}
  guarded:
    port: lan
    vlan: 10
    mtu: 1280
    addresses: [198.18.10.1/24, "2001:db8:10::1/64", "fe80::1/64"]
    access:
      reverse-path: loose
      default: allow
      rules:
        - {action: allow, protocol: tcp, established: true}
        - {action: deny, protocol: tcp, destination-port: 22-23}
        - {action: deny, protocol: icmpv6, icmp-type: 139}
  shared0:
    port: lan
    vlan: 20
    addresses: [198.18.20.1/24, "2001:db8:20::1/64", "fe80::1/64"]
    neighbor-proxy: {max-hosts: 8}
  shared1:
    port: ib
    pkey: 0x8001
    qpn: 0x20
    addresses: [198.18.20.254/24, "2001:db8:20::fe/64", "fe80::1/64"]
    neighbor-proxy: {max-hosts: 8, max-groups: 4}
  ib0:
    port: ib
    qpn: 0x48
    mode: connected
    max-connections: 4
    connection-idle-time: 2s
    send-only-time: 2s
    addresses: [198.18.8.1/24, "2001:db8:8::1/64", "fe80::1/64"]
    neighbors:
      198.18.8.2: "00:00:00:49:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:01"
      198.18.8.3: "80:00:00:4a:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:01"
    dhcp-relay: {servers: [198.18.0.2]}
    router-advertisements: {}
    forward-to: [r4]
  r1:
    port: roce
    gid: v1
    qpn: 0x41
    addresses: [198.18.1.1/24, "2001:db8:1::1/64", "fe80::1/64"]
    neighbors: {198.18.1.2: "00:00:00:49:fd:00:00:01:00:00:00:00:00:00:00:00:00:00:00:02"}
  r4:
    port: roce
    gid: v4
    qpn: 0x44
    mode: connected
    max-connections: 4
    connection-idle-time: 2s
    addresses: [198.18.4.1/24, "2001:db8:4::1/64", "fe80::1/64"]
    neighbors:
      198.18.4.2: "00:00:00:49:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02"
      198.18.4.3: "80:00:00:4a:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02"
  r6:
    port: roce
    gid: v6
    qpn: 0x46
    peers: ["fd00:6::2"]
    addresses: [198.18.6.1/24, "2001:db8:6::1/64", "fe80::1/64"]
    neighbors: {198.18.6.2: "00:00:00:49:fd:00:00:06:00:00:00:00:00:00:00:00:00:00:00:02"}
routes:
  - {to: 203.0.113.0/24, via: [198.18.0.2, 198.18.4.2]}
  - {to: "2001:db8:ff::/48", via: "2001:db8::2"}
failover:
  main:
    interface: guarded
    id: 51
    interval: 500ms
    addresses: {guarded: [198.18.10.250, "2001:db8:10::250"], r1: [198.18.1.250]}
multicast-forwarding:
  routes:
    - {group: 239.1.1.1, from: eth0, to: [r1, r4, r6, guarded]}
    - {group: 239.1.1.2, from: r4, to: [eth0]}
  proxies:
    - {upstream: eth0, downstream: [ib0, guarded], max-groups: 8, query-interval: 4s, query-response-time: 1s}
