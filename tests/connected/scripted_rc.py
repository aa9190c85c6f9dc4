"""The packets of a reliable connection, written from the specification, for a scripted RoCE station."""
import struct
from typing import NamedTuple

from scapy.contrib.roce import BTH
from scapy.packet import Raw

from harness import roce
from scripted_cm import ScriptedCm, ipoib_private, ipoib_service

FIRST, MIDDLE, LAST, LAST_WITH_IMMEDIATE, ONLY = range(5)
WRITE_ONLY, READ_REQUEST, ACKNOWLEDGE, FETCH_AND_ADD, CNP = 0x0A, 0x0C, 0x11, 0x14, 0x81
ACK, SEQUENCE_ERROR, INVALID_REQUEST, ACCESS_ERROR = 0x1F, 0x60, 0x61, 0x62
IPV4_HEADER = struct.pack("!H2x", 0x0800)
RECEIVES_ON_ITS_OWN = b"ISTH\1"
PSNS = 1 << 24


class Packet(NamedTuple):
    opcode: int
    psn: int
    wants_ack: bool
    body: bytes  # what follows the BTH, without the pad
    bth: bytes
    ecn: int
    frame: object


class ScriptedConnection:
    """It asks the gateway's IPoIB interface for a connection, and says that it receives on it too."""

    def __init__(self, node, mtu=1024, first_psn=PSNS - 2, **fields):
        self.node, self.mtu = node, mtu
        self.cm = ScriptedCm(node)
        self.request, self.reply = self.cm.connect(
            ipoib_service(node.gateway_qpn), private=ipoib_private(node.qpn) + RECEIVES_ON_ITS_OWN,
            mtu_code=mtu.bit_length() - 8, psn=first_psn, **{"ack_timeout": 20} | fields)
        self.cm.settle()
        self.next_psn, self.expected_psn, self.messages = self.reply.psn, first_psn, 0

    def packet(self, opcode, body=b"", skip=0, wants_ack=True):
        """Unsealed, with the next PSN, or one `skip` away from it that is not used up."""
        packet = self.node.datagram(b"")
        pad, psn = -len(body) % 4, (self.next_psn + skip) % PSNS
        packet[BTH].remove_payload()
        packet[BTH].fields.update(opcode=opcode, padcount=pad, dqpn=self.reply.qpn, psn=psn, ackreq=wants_ack)
        self.next_psn = (self.next_psn + (skip == 0)) % PSNS
        return packet / Raw(body + bytes(pad))

    def send(self, *packets):
        self.node.wire.send(*map(self.node.sealed, packets))

    def segments(self, message):
        pieces = [message[start:start + self.mtu] for start in range(0, len(message), self.mtu)] or [b""]
        opcodes = [ONLY] if len(pieces) == 1 else [FIRST, *[MIDDLE] * (len(pieces) - 2), LAST]
        return list(zip(opcodes, pieces))

    def send_message(self, message):
        self.send(*(self.packet(opcode, piece, wants_ack=opcode in (LAST, ONLY))
                    for opcode, piece in self.segments(message)))

    def read(self, frame):
        framing = self.node.framing
        if frame.destination != self.node.mac or roce.Framing.of(frame) is not framing:
            return None
        bth, rest = frame.payload[framing.bth_offset:][:12], frame.payload[framing.bth_offset + 12:-4]
        if int.from_bytes(bth[5:8], "big") != self.request.qpn:
            return None
        assert frame.payload[-4:] == roce.icrc(framing, frame.payload[:-4]) and len(rest) % 4 == 0, frame
        ecn = frame.payload[1] if framing is roce.Framing.V2_IPV4 else frame.payload[1] >> 4
        return Packet(bth[0], int.from_bytes(bth[9:], "big"), bool(bth[8] >> 7), rest[:len(rest) - (bth[1] >> 4 & 3)],
                      bth, ecn & 3, frame)

    def expect(self, *opcodes):
        __tracebackhide__ = True
        return self.node.wire.take(lambda frame: (seen := self.read(frame)) and seen.opcode in opcodes and seen,
                                   f"an opcode among {opcodes}")

    def expect_answer(self):
        """The syndrome, how far the PSN is from our next, and the MSN."""
        __tracebackhide__ = True
        seen = self.expect(ACKNOWLEDGE)
        return seen.body[0], (seen.psn - self.next_psn + 100) % PSNS - 100, int.from_bytes(seen.body[1:], "big")

    def answer(self, syndrome, psn):
        packet = self.packet(ACKNOWLEDGE, struct.pack("!I", syndrome << 24 | self.messages), skip=1, wants_ack=False)
        packet[BTH].psn = psn % PSNS
        self.send(packet)

    def receive_message(self):
        """Returns its packets, which are in order, and acknowledges it."""
        __tracebackhide__ = True
        received = []
        while not received or received[-1].opcode not in (LAST, ONLY):
            received.append(self.expect(FIRST, MIDDLE, LAST, ONLY))
            assert received[-1].psn == self.expected_psn
            self.expected_psn = (self.expected_psn + 1) % PSNS
        assert received[-1].wants_ack
        self.messages += 1
        self.answer(ACK, received[-1].psn)
        return received
