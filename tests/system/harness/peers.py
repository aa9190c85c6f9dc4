"""Scripted stations. They do nothing by themselves, and hear only what is properly addressed to them."""
import struct
from dataclasses import dataclass, replace
from functools import cached_property

from harness import packets, roce
from harness.packets import ALL_NODES, BROADCAST, ETHER_TYPES, HEADER_SIZE, icmp_message, multicast_mac, version_of
from harness.roce import MULTICAST_QPN, Datagram, Framing
from harness.wire import Frame, Wire


@dataclass
class Delivery:
    frame: Frame
    ether_type: int
    data: bytes
    datagram: Datagram | None = None

    @cached_property
    def packet(self):
        return packets.dissect(self.ether_type, self.data)


@dataclass(frozen=True, kw_only=True)
class Peer:
    """What Ethernet and IPoIB have in common. Addresses are by IP version."""
    wire: Wire
    address: dict
    gateway_address: dict
    mac: str
    gateway_mac: str
    vlan: int | None = None

    def but(self, **changes):
        return replace(self, **changes)

    def frame(self, packet, group=None):
        return self.frame_of_bytes(ETHER_TYPES[type(packet)], bytes(packet), group)

    def send(self, *sent, group=None):
        """To the gateway, or to everyone in an IP group."""
        self.wire.send(*(self.frame(packet, group) for packet in sent))

    def udp(self, destination, **fields):
        return packets.udp(self.address[version_of(destination)], destination, **fields)

    def expect(self, matches, what):
        __tracebackhide__ = True
        return self.wire.take(lambda frame: self._matching(frame, matches), what)

    def received(self, matches):
        """What has arrived so far."""
        return self.wire.take_all(lambda frame: self._matching(frame, matches))

    def _matching(self, frame, matches):
        addressed = frame.is_multicast or frame.destination == self.mac
        if addressed and (frame.source, frame.vlan) == (self.gateway_mac, self.vlan):
            delivery = self.unwrap(frame)
            return delivery if delivery and matches(delivery) else None

    def expect_forwarded(self, packet):
        __tracebackhide__ = True
        expected = packets.forwarded(packet)
        return self.expect(lambda seen: seen.data == expected and not seen.frame.is_multicast, packet.summary())

    def expect_message(self, message):
        __tracebackhide__ = True
        return self.expect(lambda seen: packets.same_message(seen.packet, message), message.summary())

    def expect_error(self, error, offender):
        """Returns the ICMP error that quotes the offender."""
        __tracebackhide__ = True
        version = offender.version
        start = bytes(offender.payload)[:16]
        report = self.expect(lambda seen: icmp_message(seen.packet)[8 + HEADER_SIZE[version]:].startswith(start),
                             f"{error.name} about {offender.summary()}").packet
        assert tuple(icmp_message(report)[:2]) == error.type_and_code(version)
        assert report.dst == offender.src and packets.has_valid_checksums(report)
        return report

    def reach(self, other, version=4, **fields):
        """Sends a packet through the gateway, and returns how it arrives."""
        __tracebackhide__ = True
        packet = self.udp(other.address[version], **fields)
        self.send(packet)
        return other.expect_forwarded(packet)

    def ping(self, version=4, destination=None, **fields):
        """The reply comes from the control thread, so all that it had to say about earlier packets has arrived."""
        __tracebackhide__ = True
        request = packets.echo_request(self.address[version], destination or self.gateway_address[version], **fields)
        self.send(request)
        expected = packets.echo_reply_to(request)
        return self.expect(lambda seen: icmp_message(seen.packet) == expected, f"a reply to {request.summary()}")

    def solicit(self, version, target=None):
        target = target or self.gateway_address[version]
        self.send(packets.solicitation(self.link_address, self.address[version], target),
                  group=BROADCAST if version == 4 else packets.solicited_node(target))

    def resolve(self, version, router=True):
        """Asks for the gateway's link address, and returns the answer, which is right in every byte."""
        __tracebackhide__ = True
        self.solicit(version)
        return self.expect_message(packets.advertisement(self.gateway_link_address, self.gateway_address[version],
                                                         self.link_address, self.address[version], router))

    def expect_solicitation(self, version):
        __tracebackhide__ = True
        address = self.address[version]
        return self.expect(lambda seen: packets.asks_for(seen.packet, address), f"a request for {address}")

    def solicitations(self, version):
        return self.received(lambda seen: packets.asks_for(seen.packet, self.address[version]))

    def advertise(self, version):
        self.send(packets.advertisement(self.link_address, self.address[version], self.gateway_link_address,
                                        self.gateway_address[version]))

    def announce(self, version):
        self.send(packets.announcement(self.link_address, self.address[version]),
                  group=BROADCAST if version == 4 else ALL_NODES)

    def expect_announcement(self, version, router=True):
        __tracebackhide__ = True
        return self.expect_message(packets.announcement(self.gateway_link_address, self.gateway_address[version],
                                                        router))


@dataclass(frozen=True, kw_only=True)
class EthernetPeer(Peer):
    @property
    def link_address(self):
        return self.mac

    @property
    def gateway_link_address(self):
        return self.gateway_mac

    def frame_of_bytes(self, ether_type, data, group=None):
        return Frame(multicast_mac(group) if group else self.gateway_mac, self.mac, ether_type, data, self.vlan)

    def unwrap(self, frame):
        return Delivery(frame, frame.type, frame.payload)

    def is_to_group(self, delivery, group):
        return delivery.frame.destination == multicast_mac(group)


@dataclass(frozen=True, kw_only=True)
class IpoibPeer(Peer):
    """Its GIDs are written as the underlay's addresses."""
    framing: Framing
    gid: str
    gateway_gid: str
    qpn: int
    gateway_qpn: int
    pkey: int = roce.DEFAULT_PKEY
    qkey: int = roce.DEFAULT_QKEY
    group_range: str = roce.DEFAULT_GROUP_RANGE

    @property
    def link_address(self):
        return roce.link_address(self.qpn, self.gid)

    @property
    def gateway_link_address(self):
        return roce.link_address(self.gateway_qpn, self.gateway_gid)

    @property
    def underlay(self):
        """The same station, as a host on the Ethernet below."""
        version = version_of(self.gid)
        return EthernetPeer(wire=self.wire, address={version: self.gid}, gateway_address={version: self.gateway_gid},
                            mac=self.mac, gateway_mac=self.gateway_mac, vlan=self.vlan)

    def underlay_group(self, group):
        return roce.underlay_group(self.framing, roce.mgid(group, self.pkey), self.group_range)

    def datagram(self, payload, group=None):
        """Unsealed. The payload is an IP or ARP packet, or bytes that are sent with no IPoIB header."""
        if not isinstance(payload, bytes):
            payload = struct.pack("!H2x", ETHER_TYPES[type(payload)]) + bytes(payload)
        to, qpn = (self.underlay_group(group), MULTICAST_QPN) if group else (self.gateway_gid, self.gateway_qpn)
        return roce.build_datagram(self.framing, self.gid, to, self.qpn, qpn, self.pkey, self.qkey, payload)

    def sealed(self, datagram, group=None):
        return self.underlay.frame_of_bytes(self.framing.ether_type, roce.seal(self.framing, datagram),
                                            group and self.underlay_group(group))

    def send_datagram(self, datagram):
        self.wire.send(self.sealed(datagram))

    def frame_of_bytes(self, ether_type, data, group=None):
        return self.sealed(self.datagram(struct.pack("!H2x", ether_type) + data, group), group)

    def unwrap(self, frame):
        datagram = Datagram.parse(frame)
        if datagram is None or not self._accepts(datagram, frame.is_multicast):
            return None
        ether_type, reserved = struct.unpack_from("!HH", datagram.payload)
        assert reserved == 0, frame
        return Delivery(frame, ether_type, datagram.payload[4:], datagram)

    def _accepts(self, datagram, multicast):
        sender = datagram.framing, datagram.source, datagram.source_qpn
        return (sender == (self.framing, self.gateway_gid, self.gateway_qpn)
                and (datagram.pkey | 0x8000, datagram.qkey) == (self.pkey | 0x8000, self.qkey)
                and (datagram.destination_qpn == MULTICAST_QPN if multicast
                     else (datagram.destination, datagram.destination_qpn) == (self.gid, self.qpn)))

    def is_to_group(self, delivery, group):
        carrier = self.underlay_group(group)
        return (delivery.datagram.destination, delivery.frame.destination) == (carrier, multicast_mac(carrier))
