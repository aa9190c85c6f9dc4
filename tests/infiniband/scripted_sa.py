"""A scripted subnet administrator, which also plays the switch and every peer, on the far end of a gateway's wire.

It is not OpenSM. It does what ibsim cannot: thousands of ports, an MTU of 4096, and answers that are wrong on purpose.
A thread serves the wire, so that the port stays active while a test waits. GIDs and addresses are packed, for speed.
"""
import functools
import select
import socket
import struct
import threading
import time
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple

from harness.wire import SO_RCVBUFFORCE
from scripted_host import (ACTIVE, CREATE_MASK, DELETE, EXACTLY, GET, GSI_QKEY, GSI_QPN, INSUFFICIENT_COMPONENTS,
                           INVALID_REQUEST, MEMBER_RECORD, NO_RECORDS, PACKET_TYPE, PATH_RECORD, RESPONSE, SET,
                           STATUS_TYPE, Datagram, Group, SaMad, Status)

SA_LID, GATEWAY_LID, FIRST_PEER_LID, FIRST_MLID = 1, 4, 0x100, 0xC000
QKEY, RATE, MTU_2048, MTU_4096 = 0x0B1B, 3, 4, 5
BUSY = 0x0001
CLASS_PORT_INFO, SEND_ONLY_CAPABILITY = 0x01, 1 << 12
STATUS_INTERVAL = 0.1

KINDS = {(GET, CLASS_PORT_INFO): "capabilities", (GET, PATH_RECORD): "path", (GET, MEMBER_RECORD): "group",
         (SET, MEMBER_RECORD): "join", (DELETE, MEMBER_RECORD): "leave"}
HAS_PORT_GID = 1 << 1
ARP_REQUEST, ARP_REPLY = (struct.pack("!H2xHHBBH", 0x0806, 32, 0x0800, 20, 4, operation) for operation in (1, 2))
PATH_LAYOUT = struct.Struct("!8x16s16sHHIxBHHBB144x")


def _frame(ether_type, payload):
    return b"\xff" * 6 + b"\x02\0\0\0\0\x01" + struct.pack("!H", ether_type) + payload


def status_bytes(status):
    *fields, gid, pkeys = status
    return struct.pack("!BBBBHHBB6x16s128s", 1, *fields, ip_address(gid).packed, struct.pack(f"!{len(pkeys)}H", *pkeys))


def from_sa(mad):
    """The Datagram that carries a SaMad, or any bytes, to the gateway."""
    return Datagram(SA_LID, GATEWAY_LID, GSI_QPN, GSI_QPN, GSI_QKEY, bytes(mad))


@functools.cache
def _crc_changes():
    """For each byte of a transaction ID and each value of it, how the ICRC and VCRC differ from those with zero."""
    def crcs(position, value):
        return int.from_bytes(bytes(from_sa(bytes(8 + position) + bytes([value]) + bytes(247 - position)))[-6:], "big")

    zero = crcs(0, 0)
    return [[crcs(position, value) ^ zero for value in range(256)] for position in range(8)]


def _with_transaction(frame, transaction):
    """Fills in the ID in a MAD's frame. CRCs are linear, so this is much quicker than computing them again."""
    octets = transaction.to_bytes(8, "big")
    crcs = int.from_bytes(frame[-6:], "big")
    for changes, octet in zip(_crc_changes(), octets):
        crcs ^= changes[octet]
    return frame[:50] + octets + frame[58:-6] + crcs.to_bytes(6, "big")


class Peer(NamedTuple):
    """An IPv4 address on a pretended port. Several may share a port."""
    address: bytes
    gid: bytes
    lid: int
    pkey: int = 0xFFFF
    qpn: int = 0x100
    hop_limit: int = 0

    @property
    def ip(self):
        return socket.inet_ntoa(self.address)


class Request(NamedTuple):
    time: float
    kind: str  # one of KINDS, or "audit" for a question about one port's membership
    mad: SaMad

    @property
    def gid(self):
        """A path's destination, or the MGID."""
        return self.mad.record[8:24] if self.kind == "path" else self.mad.record[:16]

    @property
    def port_gid(self):
        return self.mad.record[24:40] if self.kind == "path" else self.mad.record[16:32]

    @property
    def pkey(self):
        return struct.unpack_from("!H", self.mad.record, 50 if self.kind == "path" else 40)[0]

    @property
    def join_state(self):
        return self.mad.record[48] & 0x0F


class ScriptedSa:
    def __init__(self, namespace, device, mtu=MTU_2048, pkeys=(0xFFFF,), send_only_joins=True):
        self.status = Status(ACTIVE, mtu, RATE, GATEWAY_LID, SA_LID, 0, 0, "fe80::10:1", pkeys)
        self.send_only_joins = send_only_joins
        self.answers_repetitions = True  # if not, a repetition that crosses its answer causes no second one
        self.log = []  # every Request, with the repetitions
        self.most_unanswered = 0  # it reads all that has come before it answers any
        self.solicited = set()  # the addresses of the peers that were asked for
        self.multicast = []  # packets from the LRH on, as are the next
        self.delivered = {}  # the latest IPv4 packet for each address
        self.on_first_delivery = lambda: None
        self.members = {}  # the JoinState by MGID and port GID
        self._mlids = {}
        self._peers, self._ports = {}, {}
        self._scripts = {}
        self._answered = set()
        self._arp_frame = functools.cache(self._arp_frame)
        self._mad_frame = functools.cache(lambda *fields: _frame(PACKET_TYPE, bytes(from_sa(SaMad(*fields)))))
        self._socket = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
        self._socket.bind((device, PACKET_TYPE))
        self._socket.settimeout(None)
        self._thread = threading.Thread(target=self._serve)
        self._stopping = False
        self._failure = None

    def __enter__(self):
        _crc_changes()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.join()
        self._socket.close()
        if self._failure:
            raise self._failure

    @property
    def cpu_seconds(self):
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread.ident))

    def add_peers(self, peers):
        for peer in peers:
            self._peers[peer.address, peer.pkey] = self._ports[peer.gid, peer.pkey] = peer
        return peers

    def prepare(self, peers, qpn, address):
        """Builds beforehand the frames that resolve these peers for the gateway's interface."""
        own_gid = ip_address(self.status.gid).packed
        for peer in peers:
            self._arp_frame(peer, struct.pack("!I", qpn) + own_gid + ip_address(address).packed)
            self._mad_frame(GET | RESPONSE, 0, 0, PATH_RECORD, 0, self._path_record(peer, own_gid))

    def requests(self, kind, since=0):
        """Without repetitions. `since` is an earlier length of the log."""
        return [attempts[0] for attempts in self.attempts(kind, since)]

    def attempts(self, kind, since=0):
        """A list for each transaction."""
        transactions = {}
        for request in self.log[since:]:
            if request.kind == kind:
                transactions.setdefault(request.mad.transaction, []).append(request)
        return list(transactions.values())

    @contextmanager
    def answering(self, script, kind=None):
        """Meanwhile it sends the Datagrams in `script(request, answer)` in place of the right answer, a SaMad."""
        self._scripts[kind] = script
        try:
            yield
        finally:
            del self._scripts[kind]

    def silent(self, kind=None):
        return self.answering(lambda request, answer: [], kind)

    def send(self, packet):
        """A Datagram, or any bytes."""
        self._socket.send(_frame(PACKET_TYPE, bytes(packet)))

    def send_status(self, payload):
        self._socket.send(_frame(STATUS_TYPE, payload))

    def _serve(self):
        next_status = 0
        try:
            while not self._stopping:
                if time.monotonic() >= next_status:
                    self.send_status(status_bytes(self.status))
                    next_status = time.monotonic() + STATUS_INTERVAL
                select.select([self._socket], [], [], STATUS_INTERVAL)
                unanswered = self._read_until(next_status)
                self.most_unanswered = max(self.most_unanswered, len(unanswered))
                for request in unanswered.values():
                    self._reply(request)
        except Exception as failure:
            self._failure = failure

    def _read_until(self, deadline):
        """Or until the wire is empty. Plays the peers, and returns the requests by transaction."""
        requests = {}
        while (now := time.monotonic()) < deadline:
            try:
                packet = self._socket.recv(8192, socket.MSG_DONTWAIT)[14:]
            except BlockingIOError:
                break
            bth = 48 if packet[1] & 1 else 8
            dlid, = struct.unpack_from("!H", packet, 2)
            payload = packet[bth + 20:]
            if dlid == SA_LID:
                mad = SaMad.parse(payload[:256])
                kind = KINDS[mad.method, mad.attribute]
                request = Request(now, "audit" if kind == "group" and mad.mask & HAS_PORT_GID else kind, mad)
                requests[mad.transaction] = request
                self.log.append(request)
                continue
            if dlid >= FIRST_MLID:
                self.multicast.append(packet)
            if payload.startswith(ARP_REQUEST):
                if peer := self._peers.get((payload[56:60], packet[bth + 2] << 8 | packet[bth + 3])):
                    self._socket.send(self._arp_frame(peer, payload[12:36]))
                    self.solicited.add(peer.address)
            elif payload.startswith(b"\x08\x00"):
                is_first = payload[20:24] not in self.delivered
                self.delivered[payload[20:24]] = packet
                if is_first:
                    self.on_first_delivery()
        return requests

    def _arp_frame(self, peer, asker):
        """`asker` is a link address and an IPv4 address."""
        reply = ARP_REPLY + struct.pack("!I", peer.qpn) + peer.gid + peer.address + asker
        qpn = int.from_bytes(asker[1:4], "big")
        return _frame(PACKET_TYPE, bytes(Datagram(peer.lid, GATEWAY_LID, peer.qpn, qpn, QKEY, reply, peer.pkey)))

    def _reply(self, request):
        mad = request.mad
        if not self.answers_repetitions and mad.transaction in self._answered:
            return
        self._answered.add(mad.transaction)
        method = (GET if mad.method == SET else mad.method) | RESPONSE
        status, record = self._decide(request)
        if script := self._scripts.get(request.kind) or self._scripts.get(None):
            for datagram in script(request, SaMad(method, status, mad.transaction, mad.attribute, 0, record)):
                self.send(datagram)
        else:
            frame = self._mad_frame(method, status, 0, mad.attribute, 0, record)
            self._socket.send(_with_transaction(frame, mad.transaction))

    def _decide(self, request):
        """The status and the record. Every group exists, and a request takes effect even if its answer is lost."""
        if request.kind == "path":
            peer = self._ports.get((request.gid, request.pkey))
            return (0, self._path_record(peer, request.port_gid)) if peer else (NO_RECORDS, b"")
        if request.kind == "capabilities":
            return 0, struct.pack("!BBHI", 1, 2, 0, SEND_ONLY_CAPABILITY * self.send_only_joins << 5)
        member = request.gid, request.port_gid
        held = self.members.get(member, 0)
        if request.kind == "join":
            if request.join_state & 8 and not self.send_only_joins:
                return INVALID_REQUEST, b""
            if not request.gid.endswith(b"\xff" * 4) and request.mad.mask != CREATE_MASK:
                return INSUFFICIENT_COMPONENTS, b""
            self.members[member] = held | request.join_state
        elif request.kind == "leave":
            self.members[member] = held & ~request.join_state
        elif request.kind == "audit" and not held:
            return NO_RECORDS, b""
        return 0, Group.LAYOUT.pack(*member, QKEY, self.mlid_of(request.gid), EXACTLY | self.status.mtu,
                                    int.from_bytes(request.gid[4:6], "big"), EXACTLY | RATE, 0, request.join_state)

    def mlid_of(self, mgid):
        return self._mlids.setdefault(mgid, FIRST_MLID + len(self._mlids))

    def _path_record(self, peer, source_gid):
        return PATH_LAYOUT.pack(peer.gid, source_gid, peer.lid, GATEWAY_LID, peer.hop_limit, 0x80, peer.pkey, 0,
                                EXACTLY | self.status.mtu, EXACTLY | RATE)
