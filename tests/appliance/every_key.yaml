# Uses every key. test_schema.py puts other values into the first use of each.
version: 1
name: gw1
cpus: {control: 0, workers: [1]}
idle: sleep
hugepages: auto
eal: [--log-level=debug]
neighbor-cache: {size: 1000, reachable-time: 30s, retransmit-time: 1s, stale-time: 1m}
metrics: {address: 127.0.0.1, port: 9478}
vrfs:
  blue: {kernel-table: 100}
ports:
  lan: {type: ethernet, device: net_tap0, mac: "02:00:00:00:00:01", mtu: 1500, workers: [1], queues: 1}
  fabric:
    type: roce
    device: net_af_packet0,iface=roce0
    mtu: 2200
    rping-server: true
    faults: {loss: 1%, ack-loss: 1%, duplicate: 1%, reorder: 1%, congestion: 1%, first-psn: 5}
    gids:
      main:
        address: 192.0.2.1/24
        roce: v2
        vlan: 5
        mac: "02:00:00:00:01:01"
        gateway: 192.0.2.254
        neighbors: {192.0.2.2: "02:00:00:00:01:02"}
  named: {type: verbs, device: mlx5_0, port-number: 2, spare-interfaces: 3}
  numbered: {type: verbs, guid: "0x0002c90300a1b2c3"}
interfaces:
  ib0:
    port: fabric
    vrf: default
    gid: main
    pkey: 0xffff
    qpn: 0x48
    mode: connected
    mtu: 2000
    max-connections: 10
    connection-idle-time: 5m
    qkey: 0x0b1b
    ib-mtu: 2048
    traffic-class: 0
    group-range: 239.192.0.0/14
    peers: [192.0.2.2]
    send-only-time: 60s
    forward-to: [ib0]
    link-local: [ipv6]
    addresses: [203.0.113.1/24]
    host-interface: gw-ib0
    access:
      reverse-path: strict
      default: deny
      rules:
        - {name: replies, action: allow, protocol: tcp, source: 203.0.113.0/24, destination: 198.51.100.2,
           source-port: 22, destination-port: 1024-65535, established: true}
        - {action: allow, protocol: icmp, icmp-type: 8}
    multicast: [239.1.2.3]
    neighbors: {203.0.113.2: "00:00:00:49:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:02"}
  eth0: {port: lan, vlan: 7, addresses: [198.51.100.1/24, "2001:db8::1/64"]}
  nodes:
    port: lan
    vlan: 67
    addresses: [198.19.67.1/24, "2001:db8:67::1/64"]
    dhcp-relay: {servers: [198.51.100.67]}
    router-advertisements:
      interval: 10m
      default-router: true
      router-lifetime: 30m
      preference: medium
      autonomous: true
      valid-lifetime: 24h
      preferred-lifetime: 4h
      managed: false
      other-config: false
      advertise-mtu: true
      dns-servers: ["2001:db8::53"]
  flat0:
    port: lan
    vlan: 20
    addresses: ["2001:db8:20::1/64"]
    neighbor-proxy: {max-hosts: 100, max-groups: 100, listen-for: ["2001:db8:20::100/120"], answer-gateways: false}
  flat1: {port: lan, vlan: 21, addresses: ["2001:db8:20::2/64"], neighbor-proxy: true}
failover:
  main:
    interface: eth0
    id: 51
    priority: 200
    interval: 100ms
    preempt: true
    preempt-delay: 30s
    virtual-mac: true
    addresses: {eth0: [198.51.100.250]}
    track: [ib0]
routes:
  - {to: 198.18.0.0/24, via: 198.51.100.2, interface: eth0, vrf: default, metric: 1}
multicast-forwarding:
  routes:
    - {group: 239.1.2.4, source: 198.51.100.0/24, from: eth0, to: [ib0]}
  proxies:
    - upstream: eth0
      downstream: [ib0]
      max-groups: 100
      query-interval: 60s
      query-response-time: 5s
      last-member-interval: 500ms
      always-forward: false
