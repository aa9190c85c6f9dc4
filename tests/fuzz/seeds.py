"""Writes the fuzzers' first inputs into FOLDER/TARGET/. They are addressed to the gateway of site.yaml.

The targets fill in the ICRC and the VCRC. steps.hpp has the format of a step.
"""
import ipaddress
import json
import pathlib
import struct
import sys

from scapy.contrib.igmp import IGMP
from scapy.contrib.igmpv3 import IGMPv3, IGMPv3gr, IGMPv3mq, IGMPv3mr
from scapy.contrib.roce import BTH
from scapy.layers import inet6
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, IPOption_RR, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.layers.vrrp import VRRPv3

HERE = pathlib.Path(__file__).parent
HOST_MAC = '02:00:00:00:00:02'
PEER_GID, OWN_GID = 'fe80::2:c903:0:1', 'fe80::2:c903:0:0'
PEER_LID, OWN_LID = 0x11, 0x10
IPOIB_QKEY = 0x0b1b
AT_ONCE, SOON, LATER = 4, 8, 12  # pauses
# The links of the targets that take IP packets.
ETH0, GUARDED, SHARED0, IB0, SHARED1, R4, UNDERLAY4, UNDERLAY6 = range(8)


def step(content=b'', choice=0, pause=0):
    return bytes([choice << 5 | pause | 1]) + bytes(content) + b'<;;>'


def packed(address):
    return ipaddress.ip_address(address).packed.rjust(6, b'\xff').rjust(16, b'\0')


def link_address(gid=PEER_GID, qpn=0x49):
    return struct.pack('!I', qpn) + packed(gid)


def udp(source, destination, size=100, **fields):
    return (IPv6 if ':' in source else IP)(src=source, dst=destination, **fields) / UDP(sport=9, dport=9) / bytes(size)


def ipoib(packet):
    packet = bytes(packet)
    return struct.pack('!HH', {4: 0x0800, 6: 0x86dd}.get(packet[0] >> 4, 0x0806), 0) + packet


def ipoib_arp(sender, target, gid=PEER_GID, operation=1):
    return (struct.pack('!HHBBH', 32, 0x0800, 20, 4, operation) + link_address(gid) + packed(sender)[12:] + bytes(20) +
            packed(target)[12:])


def transport(opcode, payload, qpn=0, psn=0, extensions=b''):
    pad = -len(payload) % 4
    return struct.pack('!BBHII', opcode, pad << 4, 0xffff, qpn, 1 << 31 | psn) + extensions + payload + bytes(pad)


def datagram(qpn, payload, qkey=IPOIB_QKEY):
    return transport(0x64, payload, qpn, extensions=struct.pack('!II', qkey, 0x49))


def grh(source, destination, rest):
    return struct.pack('!IHBB', 6 << 28, len(rest) + 4, 0x1b, 64) + packed(source) + packed(destination) + rest


def roce_ethernet(destination='02:00:00:00:01:01', **fields):
    return Ether(src='02:00:00:00:01:02', dst=destination, **fields)


def roce_v1(rest, to='fd00:1::1', mac='02:00:00:00:01:01'):
    return bytes(roce_ethernet(mac, type=0x8915)) + grh('fd00:1::2', to, rest) + bytes(4)


def roce_v2_ipv4(rest):
    return bytes(roce_ethernet() / IP(src='192.0.2.2', dst='192.0.2.1') / UDP(dport=4791) / (rest + bytes(4)))


def roce_v2_ipv6(rest):
    return bytes(roce_ethernet() / Dot1Q(vlan=6) / IPv6(src='fd00:6::2', dst='fd00:6::1') / UDP(dport=4791) /
                 (rest + bytes(4)))


def native(rest, lid=OWN_LID, gid=None):
    rest = grh(PEER_GID, gid, rest) if gid else rest
    return struct.pack('!BBHHH', 0, 3 if gid else 2, lid, (len(rest) + 12) // 4, PEER_LID) + rest + bytes(6)


def infiniband(rest, **where):
    return bytes(roce_ethernet(type=0x88b5)) + native(rest, **where)


def cm(attribute, *fields):
    """Each field is an offset in the message, and bytes."""
    body = bytearray(232)
    for offset, value in ((0, b'\0\0\0\7'), *fields):
        body[offset:offset + len(value)] = value
    return struct.pack('!BBBBIQHHI', 1, 7, 2, 3, 0, 77, attribute, 0, 0) + body


def cm_request(service, private_data, sender, recipient):
    return cm(0x10, (8, struct.pack('!QQ', service, 5)),
              (32, b'\0\0\x4b\2\0\0\0\2\0\0\0\x90\0\0\0\x97\xff\xff\x37\xf0'),
              (52, struct.pack('!HH', PEER_LID, OWN_LID) + packed(sender) + packed(recipient)), (95, b'\x70'),
              (140, private_data))


IPOIB_OFFER = struct.pack('!II', 0x4a, 65524) + b'ISTH\1'
CONNECT_TO_IB0 = cm_request(1 << 60 | 0x48, IPOIB_OFFER, PEER_GID, OWN_GID)
CONNECT_TO_R4 = cm_request(1 << 60 | 0x44, IPOIB_OFFER, '192.0.2.2', '192.0.2.1')


def ethernet_seeds():
    def frames(*packets, vlan=None, to='02:00:00:00:00:01'):
        head = Ether(src=HOST_MAC, dst=to)
        return b''.join(step((head / Dot1Q(vlan=vlan) if vlan else head) / each, pause=AT_ONCE) for each in packets)

    options = IPv6(src='2001:db8:10::2', dst='2001:db8::2') / inet6.IPv6ExtHdrDestOpt() / inet6.IPv6ExtHdrRouting()
    return {
        'transit': frames(*(udp('198.18.0.2', f'198.18.{net}.2') for net in (0, 1, 4, 6, 8)),
                          udp('198.18.0.2', '203.0.113.5'), udp('2001:db8::2', '2001:db8:ff::1')),
        'refused': frames(udp('198.18.0.2', '198.18.4.2', ttl=1), udp('198.18.0.2', '198.19.0.1'),
                          udp('2001:db8::2', '2001:db8:10::2', 1400), udp('198.18.0.2', '198.18.20.9'),
                          udp('198.18.0.2', '198.18.0.1')),
        'fragments': frames(udp('198.18.0.2', '239.1.1.1', 1400, options=IPOption_RR()), to='01:00:5e:01:01:01'),
        'guarded': frames(IP(src='198.18.10.2', dst='198.18.0.2') / TCP(dport=22), options / TCP(flags='A'),
                          *fragment(udp('198.18.10.2', '198.18.0.2'), 64), vlan=10),
    }


def framing_seeds(frame, qpn, net, gid):
    """What comes again takes the short cut for familiar datagrams."""
    transit = step(frame(datagram(qpn, ipoib(udp(f'198.18.{net}.2', '198.18.0.2')))))
    immediate = transport(0x65, ipoib(udp(f'2001:db8:{net}::2', '2001:db8::2')), qpn,
                          extensions=struct.pack('!III', IPOIB_QKEY, 0x49, 0))
    return {
        'transit': 3 * transit + step(frame(immediate)),
        'arp': step(frame(datagram(qpn, ipoib(ipoib_arp(f'198.18.{net}.7', f'198.18.{net}.1', gid))))),
        'management': step(frame(datagram(1, cm(0x17), 0x80010000))),
    }


def neighbors_seeds():
    def solicitation(source, target, option=inet6.ICMPv6NDOptSrcLLAddr(lladdr=HOST_MAC)):
        return IPv6(src=source, dst=target, hlim=255) / inet6.ICMPv6ND_NS(tgt=target) / option

    def advertisement(source, to, option):
        return IPv6(src=source, dst=to, hlim=255) / inet6.ICMPv6ND_NA(tgt=source, S=1) / option

    def arp(sender, target, operation=1):
        return ARP(op=operation, hwsrc=HOST_MAC, psrc=sender, pdst=target)

    long_echo = IPv6(src='2001:db8::2', dst='2001:db8::1') / inet6.IPv6ExtHdrFragment() / inet6.ICMPv6EchoRequest(
        data=bytes(200))
    return {
        'arp': step(arp('198.18.0.7', '198.18.0.1')) + step(ipoib_arp('198.18.8.7', '198.18.8.1'), IB0, LATER) +
        step(arp('192.0.2.254', '192.0.2.1'), UNDERLAY4) + step(arp('198.18.10.250', '198.18.10.250'), GUARDED),
        'discovery': step(solicitation('2001:db8::7', '2001:db8::1')) +
        step(solicitation('2001:db8:8::7', '2001:db8:8::1', b'\1\3\0\0' + link_address()), IB0) +
        step(advertisement('2001:db8::7', '2001:db8::1', inet6.ICMPv6NDOptDstLLAddr(lladdr=HOST_MAC))) +
        step(solicitation('fd00:6::7', 'fd00:6::1'), UNDERLAY6),
        'proxy': step(arp('198.18.20.7', '198.18.20.8'), SHARED0, SOON) +
        step(ipoib_arp('198.18.20.8', '198.18.20.254', operation=2), SHARED1) +
        step(solicitation('2001:db8:20::7', '2001:db8:20::8'), SHARED0, SOON) +
        step(advertisement('2001:db8:20::8', '2001:db8:20::fe', b'\2\3\0\0' + link_address()), SHARED1, LATER),
        'router': step(IPv6(src='fe80::7', dst='ff02::2', hlim=255) / inet6.ICMPv6ND_RS() /
                       inet6.ICMPv6NDOptSrcLLAddr(lladdr=HOST_MAC), pause=LATER),
        'echo': b''.join(map(step, [*fragment(IP(src='198.18.0.2', dst='198.18.0.1') / ICMP() / bytes(200), 64),
                                    *inet6.fragment6(long_echo, 160)])),
        'errors': step(IP(src='198.18.0.2', dst='198.18.0.1') / ICMP(type=11) /
                       IP(src='198.18.0.1', dst='203.0.113.1') / ICMP()),
    }


def dhcp_seeds():
    def message(source, destination, port, options, **fields):
        return (IP(src=source, dst=destination) / UDP(sport=port, dport=67) / BOOTP(xid=1, **fields) /
                DHCP(options=[*options, 'end']) / bytes(60))

    discover, offer = [('message-type', 'discover'), ('client_id', b'\xff' + bytes(19))], [('message-type', 'offer')]
    return {
        'ipoib': step(message('0.0.0.0', '255.255.255.255', 68, discover, htype=32, hlen=0, flags=0x8000), IB0) +
        step(message('198.18.0.2', '198.18.8.1', 67, offer, op=2, htype=32, hlen=0, giaddr='198.18.8.1',
                     yiaddr='198.18.8.9')),
        'ethernet': step(message('0.0.0.0', '255.255.255.255', 68, discover, chaddr=b'\2\0\0\0\0\7')) +
        step(message('198.18.8.2', '198.18.0.1', 67, offer, op=2, chaddr=b'\2\0\0\0\0\7', giaddr='198.18.0.1',
                     yiaddr='198.18.0.9'), IB0),
    }


def vrrp_seeds():
    def advertisement(head, address, priority):
        return step(head / VRRPv3(vrid=51, priority=priority, adv=10, ipcount=1, addrlist=[address]), GUARDED, SOON)

    ipv4, ipv6 = IP(src='198.18.10.2', dst='224.0.0.18', ttl=255), IPv6(src='fe80::2', dst='ff02::12', hlim=255)
    return {
        'ipv4': b''.join(advertisement(ipv4, '198.18.10.250', priority) for priority in (50, 200, 0)),
        'ipv6': b''.join(advertisement(ipv6, '2001:db8:10::250', priority) for priority in (100, 0)),
    }


def groups_seeds():
    def igmp(source, destination):
        return IP(src=source, dst=destination, ttl=1, options=IPOption_Router_Alert())

    def mld(destination):
        return IPv6(src='fe80::7', dst=destination, hlim=1) / inet6.IPv6ExtHdrHopByHop(options=inet6.RouterAlert())

    records = [IGMPv3gr(rtype=kind, maddr='239.2.2.2', srcaddrs=['198.18.0.2']) for kind in range(1, 7)]
    report = inet6.ICMPv6MLReport2(records=[inet6.ICMPv6MLDMultAddrRec(rtype=4, dst='ff05::2', sources=['2001:db8::2']),
                                            inet6.ICMPv6MLDMultAddrRec(rtype=4, dst='ff02::1:ff00:8')])
    return {
        'igmp3': step(igmp('198.18.8.7', '224.0.0.22') / IGMPv3(type=0x22) / IGMPv3mr(records=records), IB0, SOON) +
        step(igmp('198.18.0.2', '224.0.0.1') / IGMPv3(type=0x11, mrcode=1) / IGMPv3mq(), pause=LATER),
        'igmp2': step(igmp('198.18.10.7', '239.2.2.3') / IGMP(type=0x16, gaddr='239.2.2.3'), GUARDED) +
        step(igmp('198.18.10.7', '224.0.0.2') / IGMP(type=0x17, gaddr='239.2.2.3'), GUARDED) +
        step(igmp('192.0.2.2', '224.0.0.1') / IGMP(type=0x11), UNDERLAY4, LATER),
        'mld2': step(mld('ff02::16') / report, IB0) + step(mld('ff02::16') / report, SHARED1) +
        step(mld('ff02::1') / inet6.ICMPv6MLQuery2(mrd=100), pause=LATER),
        'mld1': step(mld('ff05::3') / inet6.ICMPv6MLReport(mladdr='ff05::3'), GUARDED) +
        step(mld('ff02::2') / inet6.ICMPv6MLDone(mladdr='ff05::3'), GUARDED) +
        step(mld('ff02::1') / inet6.ICMPv6MLQuery(mrd=100), GUARDED, LATER),
    }


def sa_seeds():
    unchanged, refused = step(bytes(112)), step(bytes(4) + b'\2')
    return {
        'registration': step(choice=6) + 20 * unchanged,
        'refusal': step(choice=6) + 3 * unchanged + 8 * refused + step(pause=LATER) + 8 * unchanged,
        'status': step(bytes(9) + b'\4' + bytes(30), 5) + 6 * unchanged,
        'queries': step(json.dumps({'query': 'path', 'port': 'ib', 'target': PEER_GID}).encode(), 7) +
        step(json.dumps({'query': 'group', 'port': 'ib', 'target': '224.0.0.1'}).encode(), 7) + 3 * unchanged,
    }


def cm_seeds():
    fresh, answering, data, traffic = 0, 2, 4, 6
    message = transport(4, ipoib(udp('198.18.8.3', '198.18.0.2')))
    reply = cm(0x13, (12, b'\0\0\x4b'), (27, b'\xe0'), (36, IPOIB_OFFER))
    rping = cm_request(0x0106 << 16 | 7174, b'\0\x40\0\1' + bytes(12) + packed('192.0.2.2')[12:] + bytes(12) +
                       packed('192.0.2.1')[12:], '192.0.2.2', '192.0.2.1')
    seeds = {'rping': step(rping, fresh + 1) + step(cm(0x14), answering + 1) +
             step(transport(4, struct.pack('!QII', 0x1000, 1, 64)), data + 1, SOON)}
    for port, request in enumerate((CONNECT_TO_IB0, CONNECT_TO_R4)):
        seeds[f'passive{port}'] = (step(request, fresh + port) + step(cm(0x14), answering + port) +
                                   step(message, data + port) + step(cm(0x19), answering + port) +
                                   step(cm(0x15), answering + port))
        seeds[f'active{port}'] = (step(bytes(9), traffic + port) + step(cm(0x11, (9, b'\x80')), answering + port) +
                                  step(reply, answering + port) + step(message, data + port, LATER))
        seeds[f'rejected{port}'] = step(b'', traffic + port) + step(cm(0x12, (10, b'\0\x1c')), answering + port)
    return seeds


def rc_seeds():
    message = ipoib(udp('198.18.8.3', '198.18.0.2', 600))
    sends = b''.join(step(transport(opcode, message[256 * psn:][:256], psn=psn)) for psn, opcode in enumerate(range(3)))
    place, acknowledged = struct.pack('!QI', 0x1000, 1), b'\x1f\0\0\1'
    memory = (step(transport(6, bytes(256), extensions=place + struct.pack('!I', 300))) +
              step(transport(9, bytes(44), psn=1, extensions=bytes(4))) +
              2 * step(transport(12, b'', psn=2, extensions=place + struct.pack('!I', 600))))
    responses = (step(bytes(10), 5) + step(bytes(300), 7) + step(transport(17, b'', extensions=acknowledged)) +
                 step(transport(13, bytes(256), psn=1, extensions=acknowledged)) +
                 step(transport(15, bytes(44), psn=2, extensions=acknowledged)) + step(bytes(600), 6) +
                 step(transport(17, b'', psn=3, extensions=b'\x21\0\0\2'), pause=SOON) +
                 step(transport(0x81, bytes(16))))
    return {'ipoib0': b'\0' + sends, 'ipoib1': b'\5' + sends, 'sends': b'\2' + sends, 'memory': b'\3' + memory,
            'responses': b'\3' + responses}


def management_seeds():
    def requests(*each, pause=0):
        return b''.join(step(json.dumps(request).encode(), 1, pause) for request in each)

    topics = ('ports interfaces gids routes neighbors neighbor-proxy multicast multicast-routes multicast-queriers '
              'connections access dhcp-relay router-advertisements failover drops pools workers').split()
    capture = {'capture': 'start', 'layout': 1, 'link_type': 1, 'snap_length': 200, 'buffer_size': 1 << 20,
               'direction': 'inout', 'drops': 'also', 'port': 'roce',
               'filter': '002800000000000c' '0015000100000800' '000600000000ffff' '0006000000000000'}
    return {
        **{f'show-{topic}': requests({'show': topic}) for topic in topics[::4]},
        'show': requests(*({'show': topic} for topic in topics)),
        'query': requests({'query': 'port', 'port': 'ib'},
                          {'query': 'path', 'port': 'ib', 'target': PEER_GID, 'pkey': 1},
                          {'query': 'group', 'port': 'roce', 'target': '224.0.0.1'}),
        'multicast': requests(*({'multicast': action, 'group': '239.3.3.3', 'interface': 'ib0'}
                                for action in ('join', 'leave'))),
        'reload': requests({'reload': 'plan'}, {'reload': 'apply'}),
        'drain': requests({'drain': 'start'}, {'drain': 'undo'}),
        'ping': requests({'ping': '198.18.4.2', 'size': 100, 'ttl': 3, 'dont_fragment': True, 'timeout_ms': 20},
                         {'ping': 'fe80::2', 'interface': 'ib0', 'timeout_ms': 20}, pause=SOON),
        'explain': requests({'explain': '203.0.113.1', 'from': 'guarded', 'source': '198.18.10.2', 'protocol': 'tcp',
                             'source_port': 1, 'destination_port': 22}, {'explain': '239.1.1.1', 'from': 'eth0'},
                            {'explain': '2001:db8:20::9', 'vrf': 'default'}),
        'rping': requests({'rping': 'start', 'address': '192.0.2.2', 'port': 'roce', 'gid_name': 'v4',
                           'service_port': 7174, 'count': 1, 'size': 64, 'timeout_ms': 1000}) +
        step(b'{"rping": "watch", ', 2, SOON) + step(b'{"rping": "stop", ', 2),
        'capture': requests({'capture': 'describe', 'layout': 1, 'interface': 'r4'}, capture),
    }


def decode_seeds():
    def capture(link_type, *frames):
        return struct.pack('<IHHIIII', 0xa1b2c3d4, 2, 4, 0, 0, 65535, link_type) + b''.join(
            struct.pack('<IIII', 0, 0, len(frame) - cut, len(frame)) + frame[:len(frame) - cut]
            for frame, cut in frames)

    # Where nothing else can work out an ICRC, the capture has cut it off.
    arp = datagram(0x48, ipoib(ipoib_arp('198.18.8.7', '198.18.8.1')))
    mad = native(datagram(1, CONNECT_TO_IB0, 0x80010000), gid=OWN_GID)
    read = roce_ethernet() / IP(src='192.0.2.2', dst='192.0.2.1') / UDP(dport=4791) / BTH(opcode=12) / bytes(16)
    erf = struct.pack('!QBBHHH', 0, 21, 4, 16 + len(mad), 0, len(mad)) + mad
    return {
        'roce': capture(1, (bytes(read), 0), (roce_v1(arp), 4), (roce_v2_ipv6(arp), 4), (infiniband(arp), 6)),
        'erf': capture(197, (erf, 6)),
        'native': capture(247, (mad, 6)),
        'ipoib': capture(242, (bytes(40) + ipoib(udp('2001:db8::1', '2001:db8::2')), 0)),
        'cooked': capture(113, (bytes(14) + bytes(read)[12:], 0)),
    }


def all_seeds():
    site = (HERE / 'site.yaml').read_bytes()
    rest = site[site.index(b'\ninterfaces:') + 1:]
    files = [*(HERE.parent.parent / 'configs').glob('*.yaml'), HERE.parent / 'appliance' / 'every_key.yaml']
    broadcast = datagram(0xffffff, ipoib(ipoib_arp('198.18.1.7', '198.18.1.1')))
    mgid = 'ff12:401b:ffff::ffff:ffff'
    return {
        'ethernet': ethernet_seeds(),
        'roce-v1': {**framing_seeds(roce_v1, 0x41, 1, 'fd00:1::2'),
                    'broadcast': step(roce_v1(broadcast, mgid, '33:33:ff:ff:ff:ff'))},
        'roce-v2-ipv4': {**framing_seeds(roce_v2_ipv4, 0x44, 4, '192.0.2.2'),
                         'connect': step(roce_v2_ipv4(datagram(1, CONNECT_TO_R4, 0x80010000)))},
        'roce-v2-ipv6': {**framing_seeds(roce_v2_ipv6, 0x46, 6, 'fd00:6::2'), 'copy': step(roce_v2_ipv6(broadcast))},
        'infiniband': {**framing_seeds(infiniband, 0x48, 8, PEER_GID),
                       'broadcast': step(infiniband(broadcast, lid=0xc000, gid=mgid))},
        'neighbors': neighbors_seeds(),
        'dhcp': dhcp_seeds(),
        'vrrp': vrrp_seeds(),
        'groups': groups_seeds(),
        'sa': sa_seeds(),
        'cm': cm_seeds(),
        'rc': rc_seeds(),
        'configuration': {file.stem: file.read_bytes() for file in files},
        'reload': {'site': rest, 'plain': rest[:rest.index(b'\nroutes:')].replace(b'0x48', b'0x58'),
                   'small': b'interfaces:\n  a: {port: lan, addresses: [198.18.0.1/24]}\n'
                            b'  b: {port: roce, gid: [v4, v6], mtu: 1400, addresses: [198.18.4.1/24]}\n'},
        'management': management_seeds(),
        'decode': decode_seeds(),
    }


if __name__ == '__main__':
    for target, seeds in all_seeds().items():
        folder = pathlib.Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for name, seed in seeds.items():
            (folder / name).write_bytes(seed)
