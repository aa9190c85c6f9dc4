"""The connection manager's messages, written from the specification, and a scripted RoCE station that speaks them.

    cm = ScriptedCm(site.node)
    request, reply = cm.connect(ipoib_service(0x48), private=ipoib_private(0x49))
    cm.disconnect(request, reply)
"""
import itertools
import struct
from ipaddress import ip_address
from types import SimpleNamespace

from harness import roce

GENERAL_SERVICES_QKEY = 0x80010000
DATA_BITS = 232 * 8
NO_RESOURCES, TIMEOUT, UNKNOWN_ID, NO_LISTENER, BAD_TRANSPORT, STALE, BAD_GID = 3, 4, 6, 8, 9, 10, 12
BAD_MTU, CONSUMER = 26, 28
ABOUT_REQ, ABOUT_REP, ABOUT_OTHER = range(3)

# The attribute, and the fields with their widths in bits. Private data takes the rest.
_IDS = "sender:32 recipient:32 "
LAYOUTS = {
    "REQ": (0x10, "sender:32 _:32 service:64 guid:64 _:64 qpn:24 responder_resources:8 _:24 initiator_depth:8 _:24 "
                  "recipient_timeout:5 transport:2 flow_control:1 psn:24 sender_timeout:5 retry_count:3 pkey:16 "
                  "mtu_code:4 _:1 rnr_retry_count:3 retries:4 srq:1 _:3 sender_lid:16 recipient_lid:16 sender_gid:128 "
                  "recipient_gid:128 flow_label:20 _:6 rate:6 traffic_class:8 hop_limit:8 service_level:4 "
                  "subnet_local:1 _:3 ack_timeout:5 _:3 alternate:352"),
    "MRA": (0x11, _IDS + "about:2 _:6 timeout:5 _:3"),
    "REJ": (0x12, _IDS + "about:2 _:6 information_size:7 _:1 reason:16 guid:64 _:512"),
    "REP": (0x13, _IDS + "_:32 qpn:24 _:40 psn:24 _:8 responder_resources:8 initiator_depth:8 ack_delay:5 failover:2 "
                         "flow_control:1 rnr_retry_count:3 srq:1 _:4 guid:64"),
    "RTU": (0x14, _IDS),
    "DREQ": (0x15, _IDS + "qpn:24 _:8"),
    "DREP": (0x16, _IDS),
    "SIDR_REQ": (0x17, "sender:32 pkey:16 _:16 service:64"),
    "SIDR_REP": (0x18, "sender:32 status:8 _:24 qpn:24 _:8 service:64 qkey:32 _:576"),
    "LAP": (0x19, _IDS + "_:448"),
    "APR": (0x1A, _IDS + "information_size:8 status:8 _:592"),
}
_HEADER = struct.Struct("!4s4xQH6x")
_CM_SEND = bytes([1, 0x07, 2, 0x03])


def _fields(kind):
    return [(name, int(width)) for name, width in (field.split(":") for field in LAYOUTS[kind][1].split())]


class Message(SimpleNamespace):
    """What is not given is zero."""

    def __init__(self, kind, transaction=0, private=b"", **fields):
        zeros = {name: 0 for name, _ in _fields(kind) if name != "_"}
        assert fields.keys() <= zeros.keys(), f"{kind} lacks one of {list(fields)}"
        super().__init__(kind=kind, transaction=transaction, private=private, **zeros | fields)

    def but(self, **changes):
        return Message(**vars(self) | changes)

    def answer(self, kind, **fields):
        """From this message's recipient."""
        return Message(kind, **{"transaction": self.transaction, "sender": getattr(self, "recipient", 0),
                                "recipient": self.sender} | fields)

    def __bytes__(self):
        number = size = 0
        for name, width in _fields(self.kind):
            value = getattr(self, name, 0)
            assert 0 <= value < 1 << width, name
            number, size = number << width | value, size + width
        data = number.to_bytes(size // 8, "big") + self.private
        assert len(data) * 8 <= DATA_BITS
        return (_HEADER.pack(_CM_SEND, self.transaction, LAYOUTS[self.kind][0]) + data).ljust(256, b"\0")

    @classmethod
    def parse(cls, mad):
        start, transaction, attribute = _HEADER.unpack_from(mad)
        assert start == _CM_SEND and len(mad) == 256, mad.hex()
        kind = next(kind for kind, (known, _) in LAYOUTS.items() if known == attribute)
        number, left, fields = int.from_bytes(mad[_HEADER.size:], "big"), DATA_BITS, {}
        for name, width in _fields(kind):
            left -= width
            fields[name] = number >> left & (1 << width) - 1
        fields.pop("_", None)
        return cls(kind, transaction, mad[256 - left // 8:], **fields)


def ip_service(port):
    return 0x0106 << 16 | port


def ip_private(source, destination, source_port=40000):
    """rdma_cm's header."""
    ends = [ip_address(address) for address in (source, destination)]
    return struct.pack("!xBH16s16s", ends[0].version << 4, source_port, *(end.packed.rjust(16, b"\0") for end in ends))


def ipoib_service(qpn):
    return 1 << 60 | qpn


def ipoib_private(qpn, receive_mtu=65524):
    return struct.pack("!II", qpn, receive_mtu)


class ScriptedCm:
    """QP1 of an IpoibPeer's station. It does nothing by itself."""

    _numbers = itertools.count(0x10000)

    def __init__(self, node):
        self.node = node.but(qpn=1, gateway_qpn=1, qkey=GENERAL_SERVICES_QKEY)
        self.guid = int(node.mac.replace(":", ""), 16)

    def request(self, service, **fields):
        """As Linux would send it, with a new ID and QPN."""
        number = next(self._numbers)
        return Message("REQ", transaction=number << 8, sender=number, service=service, guid=self.guid, qpn=number,
                       psn=0x100, responder_resources=1, initiator_depth=1, recipient_timeout=20, sender_timeout=20,
                       retries=15, retry_count=7, rnr_retry_count=7, ack_timeout=17, pkey=self.node.pkey, mtu_code=3,
                       sender_lid=0xFFFF, recipient_lid=0xFFFF, sender_gid=int(roce.gid_of(self.node.gid)),
                       recipient_gid=int(roce.gid_of(self.node.gateway_gid)), hop_limit=64).but(**fields)

    def reply(self, request, **fields):
        """Likewise."""
        number = next(self._numbers)
        return request.answer("REP", sender=number, qpn=number, psn=0x100, guid=self.guid, ack_delay=15,
                              responder_resources=request.initiator_depth,
                              initiator_depth=request.responder_resources, rnr_retry_count=7).but(**fields)

    def frame(self, message):
        """Of a Message, or of any bytes."""
        return self.node.sealed(self.node.datagram(bytes(message)))

    def send(self, *messages):
        self.node.wire.send(*map(self.frame, messages))

    def read(self, frame):
        """None unless it is the gateway's message to this station."""
        node = self.node
        if ((frame.destination, frame.source, frame.vlan) != (node.mac, node.gateway_mac, node.vlan)
                or roce.Framing.of(frame) is not node.framing
                or not frame.payload.startswith(b"\0\0\1", node.framing.bth_offset + 5)):
            return None
        datagram = roce.Datagram.parse(frame)
        if (datagram.source, datagram.destination) != (node.gateway_gid, node.gid):
            return None
        assert (datagram.source_qpn, datagram.qkey, datagram.pkey | 0x8000) == (1, node.qkey, node.pkey | 0x8000), frame
        return Message.parse(datagram.payload)

    def _reader(self, wanted):
        def read(frame):
            message = self.read(frame)
            return message if message and wanted.items() <= vars(message).items() else None

        return read

    def expect(self, kind, **fields):
        __tracebackhide__ = True
        return self.node.wire.take(self._reader(fields | {"kind": kind}), f"a {kind} with {fields}")

    def received(self, **fields):
        """What has arrived so far."""
        return self.node.wire.take_all(self._reader(fields))

    def ask(self, message, kind):
        """Returns the answer."""
        __tracebackhide__ = True
        self.send(message)
        return self.expect(kind, transaction=message.transaction)

    def settle(self):
        """Returns once the gateway has dealt with all that was sent before."""
        self.ask(Message("SIDR_REQ", transaction=next(self._numbers)), "SIDR_REP")

    def connect(self, service, **fields):
        """Returns our REQ and the gateway's REP."""
        __tracebackhide__ = True
        request = self.request(service, **fields)
        reply = self.ask(request, "REP")
        self.send(reply.answer("RTU"))
        return request, reply

    def accept(self, request, **fields):
        """Returns our REP."""
        __tracebackhide__ = True
        reply = self.reply(request, **fields)
        self.ask(reply, "RTU")
        return reply

    def disconnect_request(self, ours, theirs):
        """Of the REQ and the REP, we sent one and the gateway the other."""
        return Message("DREQ", transaction=next(self._numbers), sender=ours.sender, recipient=theirs.sender,
                       qpn=theirs.qpn)

    def disconnect(self, ours, theirs):
        __tracebackhide__ = True
        return self.ask(self.disconnect_request(ours, theirs), "DREP")
