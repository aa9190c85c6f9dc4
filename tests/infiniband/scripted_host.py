"""A scripted InfiniBand host on a link of the lab. It shares no code with the lab or the product.

It has no thread: it reads its link, and answers ARP and neighbour solicitations, while a test waits in one of its
methods. GIDs and link addresses are strings.
"""
import itertools
import select
import socket
import struct
import time
import zlib
from ipaddress import ip_address
from typing import NamedTuple

from scapy.layers.l2 import ARP

from harness import packets
from harness.roce import mgid
from harness.waiting import PATIENCE
from harness.wire import ETH_P_ALL, SO_RCVBUFFORCE, Frame

PACKET_TYPE, STATUS_TYPE = 0x88B5, 0x88B6
DOWN, INIT, ARMED, ACTIVE = 1, 2, 3, 4
UD_SEND_ONLY = 0x64
GSI_QPN, GSI_QKEY, MULTICAST_QPN = 1, 0x80010000, 0xFFFFFF
GET, SET, REPORT, DELETE, RESPONSE = 0x01, 0x02, 0x06, 0x15, 0x80
NOTICE, INFORM_INFO, PATH_RECORD, MEMBER_RECORD = 0x02, 0x03, 0x35, 0x38
FULL_MEMBER, NON_MEMBER, SEND_ONLY_NON_MEMBER, SEND_ONLY_FULL_MEMBER = 1, 2, 4, 8
INVALID_REQUEST, NO_RECORDS, INSUFFICIENT_COMPONENTS = 0x0200, 0x0300, 0x0600
JOIN_MASK, CREATE_MASK, PATH_MASK = 0x10083, 0x173F7, 0x300C
EXACTLY = 0x80


def _shifted_out(value):
    for _ in range(8):
        value = value >> 1 ^ 0xD008 * (value & 1)
    return value


_VCRC_TABLE = [_shifted_out(value) for value in range(256)]


def with_crcs(body):
    """Appends the ICRC and VCRC to a packet that ends with its pad."""
    masked = bytearray(body)
    if body[1] & 3 == 3:
        variant_bits = {**dict.fromkeys([*range(8), 9, 10, 11, 15, 52], 0xFF), 8: 0x0F}
    else:
        variant_bits = {0: 0xF0, 12: 0xFF}
    for offset, bits in variant_bits.items():
        masked[offset] |= bits
    return with_vcrc(body + struct.pack("<I", zlib.crc32(masked)))


def with_vcrc(body):
    register = 0xFFFF
    for byte in body:
        register = register >> 8 ^ _VCRC_TABLE[register & 0xFF ^ byte]
    return body + struct.pack("<H", register ^ 0xFFFF)


class Datagram(NamedTuple):
    """A UD Send. It has a GRH if it has a DGID."""
    slid: int
    dlid: int
    source_qpn: int
    qpn: int
    qkey: int
    payload: bytes
    pkey: int = 0xFFFF
    sl: int = 0
    sgid: str | None = None
    dgid: str | None = None

    def __bytes__(self):
        pad = -len(self.payload) % 4
        body = struct.pack("!BBHIIII", UD_SEND_ONLY, pad << 4, self.pkey, self.qpn, 0, self.qkey, self.source_qpn)
        body += self.payload + bytes(pad)
        if self.dgid:
            body = (struct.pack("!IHBB", 6 << 28, len(body) + 4, 0x1B, 0) + ip_address(self.sgid).packed
                    + ip_address(self.dgid).packed + body)
        next_header = 3 if self.dgid else 2
        return with_crcs(struct.pack("!xBHHH", self.sl << 4 | next_header, self.dlid, len(body) // 4 + 3, self.slid)
                         + body)

    @classmethod
    def parse(cls, data):
        """Fails the test on a wrong CRC. Gives None for any other opcode."""
        sl_and_next, dlid, words, slid = struct.unpack_from("!xBHHH", data)
        data = data[:4 * (words & 0x7FF) + 2]
        assert with_crcs(data[:-6]) == data, "wrong ICRC or VCRC"
        gids, rest = [], data[8:-6]
        if sl_and_next & 3 == 3:
            gids, rest = [str(ip_address(rest[8:24])), str(ip_address(rest[24:40]))], rest[40:]
        if rest[0] != UD_SEND_ONLY:
            return None
        flags, pkey, qpn, qkey, source_qpn = struct.unpack_from("!xBHI4xII", rest)
        payload = rest[20:len(rest) - (flags >> 4 & 3)]
        return cls(slid, dlid, source_qpn & 0xFFFFFF, qpn & 0xFFFFFF, qkey, payload, pkey, sl_and_next >> 4, *gids)


class Status(NamedTuple):
    state: int
    mtu: int
    rate: int
    lid: int
    sm_lid: int
    sm_sl: int
    reregistrations: int
    gid: str
    pkeys: tuple

    @classmethod
    def parse(cls, data):
        version, *fields, zeros, gid, pkeys = struct.unpack("!BBBBHHBB6s16s128s", data)
        assert (version, zeros) == (1, bytes(6))
        return cls(*fields, str(ip_address(gid)), struct.unpack("!64H", pkeys))


class SaMad(NamedTuple):
    method: int
    status: int
    transaction: int
    attribute: int
    mask: int
    record: bytes

    LAYOUT = struct.Struct("!BBBBH2xQH30xQ200s")

    def __bytes__(self):
        return self.LAYOUT.pack(1, 3, 2, *self)

    @classmethod
    def parse(cls, data):
        return cls(*cls.LAYOUT.unpack(data)[3:])


class Group(NamedTuple):
    """What an MCMemberRecord says of the group."""
    mgid: str
    pkey: int = 0xFFFF
    qkey: int = 0
    mlid: int = 0
    mtu: int = 0
    rate: int = 0
    sl: int = 0

    LAYOUT = struct.Struct("!16s16sIHBxHBxB3xB")

    def record(self, port_gid, join_state):
        return self.LAYOUT.pack(ip_address(self.mgid).packed, ip_address(port_gid).packed, self.qkey, 0,
                                EXACTLY | self.mtu, self.pkey, EXACTLY | self.rate, self.sl << 4, join_state)

    @classmethod
    def parse(cls, record):
        gid, _, qkey, mlid, mtu, pkey, rate, sl, _ = cls.LAYOUT.unpack_from(record)
        return cls(str(ip_address(gid)), pkey, qkey, mlid, mtu & 0x3F, rate & 0x3F, sl >> 4)


class Path(NamedTuple):
    dlid: int
    sl: int


class Refused(Exception):
    def __init__(self, status):
        super().__init__(f"the SA answered 0x{status:04x}")
        self.status = status


class ScriptedHost:
    """Unlike an adapter it takes every datagram that reaches it, whatever its keys, so that a test can look at them."""

    def __init__(self, namespace, device):
        self.interfaces = []
        self._status = None
        self._kept = []
        self._transactions = itertools.count(0xABCD1234_00000001)
        self._socket = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
        self._socket.bind((device, ETH_P_ALL))

    @classmethod
    def on(cls, lab, fabric, name):
        """The fabric's host of that name, in a namespace of its own. The lab closes it."""
        namespace = lab.namespace(name)
        fabric.connect(name, namespace.name, "wire")
        return lab.enter_context(cls(namespace, "wire"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    @property
    def status(self):
        """The latest that has arrived."""
        self.serve()
        return self.wait_until(lambda: self._status, "a port status arrives")

    def send(self, packet):
        """A Datagram, or any bytes."""
        self._socket.send(bytes(Frame("ff:ff:ff:ff:ff:ff", "02:00:00:00:00:01", PACKET_TYPE, bytes(packet))))

    def serve(self):
        """Deals with all that has arrived, without waiting."""
        while self._read(0):
            pass

    def wait_until(self, condition, what):
        """Serves the link until `condition()` gives a true value, which it returns."""
        __tracebackhide__ = True
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, f"waited in vain until {what}; kept: {self._kept[-5:]}"
            self._read(0.05)
        return value

    def receive(self, matches=lambda datagram: datagram.qpn != GSI_QPN):
        """The oldest datagram that matches, by default any but a MAD. The others are kept."""
        __tracebackhide__ = True
        datagram = self.wait_until(lambda: next(filter(matches, self._kept), None), "the datagram arrives")
        self._kept.remove(datagram)
        return datagram

    def take_all(self):
        self.serve()
        kept, self._kept = self._kept, []
        return kept

    def _read(self, timeout):
        if not select.select([self._socket], [], [], timeout)[0]:
            return False
        data, (_, _, packet_type, *_) = self._socket.recvfrom(1 << 14)
        frame = Frame.parse(data)
        if frame.type == STATUS_TYPE:
            self._status = Status.parse(frame.payload)
        elif frame.type == PACKET_TYPE and packet_type != socket.PACKET_OUTGOING:
            if datagram := Datagram.parse(frame.payload):
                self._kept.append(datagram)
                for interface in self.interfaces:
                    interface.answer_solicitation(datagram)
        return True

    # The subnet administrator.

    def datagram_to_sa(self, mad):
        status = self.status
        return Datagram(status.lid, status.sm_lid, GSI_QPN, GSI_QPN, GSI_QKEY, bytes(mad), sl=status.sm_sl)

    def request(self, method, attribute, mask, record):
        """Not sent yet."""
        return SaMad(method, 0, next(self._transactions), attribute, mask, record)

    def path_query(self, gid, pkey=0xFFFF):
        record = struct.pack("!8x16s16s9xBH", ip_address(gid).packed, ip_address(self.status.gid).packed, 1, pkey)
        return self.request(GET, PATH_RECORD, PATH_MASK, record)

    def answer_to(self, request):
        __tracebackhide__ = True
        transaction = bytes(request)[8:16]
        return SaMad.parse(self.receive(lambda seen: seen.qpn == GSI_QPN and seen.payload[8:16] == transaction).payload)

    def ask(self, request):
        """Sends it once, and returns the answer's record or raises Refused."""
        self.send(self.datagram_to_sa(request))
        answer = self.answer_to(request)
        if answer.status:
            raise Refused(answer.status)
        return answer.record

    def path_to(self, gid, pkey=0xFFFF):
        dlid, sl = struct.unpack_from("!40xH11xB", self.ask(self.path_query(gid, pkey)))
        return Path(dlid, sl & 0x0F)

    def join(self, group, join_state=FULL_MEMBER):
        """A Group with a Q_Key is created if need be. Returns the Group as the SA describes it."""
        mask = CREATE_MASK if group.qkey else JOIN_MASK
        return Group.parse(self.ask(self.request(SET, MEMBER_RECORD, mask, group.record(self.status.gid, join_state))))

    def join_broadcast(self, pkey=0xFFFF):
        return self.join(Group(mgid(packets.BROADCAST, pkey), pkey | 0x8000))

    def leave(self, group, join_state=FULL_MEMBER):
        self.ask(self.request(DELETE, MEMBER_RECORD, JOIN_MASK, group.record(self.status.gid, join_state)))


class IpoibInterface:
    """IPoIB in datagram mode on a scripted host, with Scapy packets. Its packets carry `pkey` as given."""

    def __init__(self, host, addresses, pkey=0xFFFF, qpn=0x100):
        self.host = host
        self.addresses = addresses
        self.pkey = pkey
        self.qpn = qpn
        self.join_groups()
        host.interfaces.append(self)

    @property
    def link_address(self):
        return (struct.pack("!I", self.qpn) + ip_address(self.host.status.gid).packed).hex(":")

    def join_groups(self):
        """Those of broadcast and of its solicited-node addresses. Call it again after the SA has forgotten them."""
        self.broadcast = self.host.join_broadcast(self.pkey)
        self.groups = {packets.BROADCAST: self.broadcast}
        for address in self.addresses:
            if packets.version_of(address) == 6:
                self.join(packets.solicited_node(address))

    def join(self, address, join_state=FULL_MEMBER):
        self.groups[address] = self.host.join(self.broadcast._replace(mgid=mgid(address, self.pkey)), join_state)
        return self.groups[address]

    def leave(self, address, join_state=FULL_MEMBER):
        self.host.leave(self.groups.pop(address), join_state)

    def send(self, packet, link_address):
        """Asks for the path every time, so it follows a change of LID."""
        address = bytes.fromhex(link_address.replace(":", ""))
        path = self.host.path_to(str(ip_address(address[4:])), self.pkey | 0x8000)
        self.host.send(self._datagram(packet, path.dlid, int.from_bytes(address[1:4], "big"), path.sl))

    def send_to_group(self, packet, address=packets.BROADCAST):
        group = self.groups.get(address) or self.join(address, SEND_ONLY_FULL_MEMBER)
        datagram = self._datagram(packet, group.mlid, MULTICAST_QPN, group.sl)
        self.host.send(datagram._replace(sgid=self.host.status.gid, dgid=group.mgid))

    def receive(self, matches=lambda packet: True):
        __tracebackhide__ = True
        return self._packet_in(self.host.receive(lambda seen: self._is_ours(seen) and matches(self._packet_in(seen))))

    def solicit(self, target):
        version = packets.version_of(target)
        source = next(address for address in self.addresses if packets.version_of(address) == version)
        self.send_to_group(packets.solicitation(self.link_address, source, target),
                           packets.BROADCAST if version == 4 else packets.solicited_node(target))

    def learn(self, target):
        """Waits for the answer to `solicit`, and returns the link address in it."""
        def answers(packet):
            if isinstance(packet, ARP):
                return packet.op == packets.ARP_REPLY and packet.psrc == target
            return packets.icmp_message(packet)[:1] == b"\x88" and packet.payload.tgt == target

        return _sender_link_address(self.receive(answers))

    def resolve(self, target):
        self.solicit(target)
        return self.learn(target)

    def answer_solicitation(self, datagram):
        if not self._is_ours(datagram):
            return
        packet = self._packet_in(datagram)
        for address in self.addresses:
            if packets.asks_for(packet, address):
                asker_link = _sender_link_address(packet)
                asker = packet.psrc if isinstance(packet, ARP) else packet.src
                if asker != "::":
                    self.send(packets.advertisement(self.link_address, address, asker_link, asker), asker_link)

    def _datagram(self, packet, dlid, qpn, sl):
        payload = struct.pack("!H2x", packets.ETHER_TYPES[type(packet)]) + bytes(packet)
        return Datagram(self.host.status.lid, dlid, self.qpn, qpn, self.broadcast.qkey, payload, self.pkey, sl)

    def _is_ours(self, datagram):
        keys_match = (datagram.pkey ^ self.pkey) & 0x7FFF == 0 and (datagram.pkey | self.pkey) & 0x8000
        return keys_match and datagram.qpn in (self.qpn, MULTICAST_QPN) and datagram.qkey == self.broadcast.qkey

    @staticmethod
    def _packet_in(datagram):
        return packets.dissect(int.from_bytes(datagram.payload[:2], "big"), datagram.payload[4:])


def _sender_link_address(packet):
    """From an ARP packet, or from a neighbour discovery message whose first option holds it."""
    return (bytes(packet)[8:28] if isinstance(packet, ARP) else packets.icmp_message(packet)[28:48]).hex(":")
