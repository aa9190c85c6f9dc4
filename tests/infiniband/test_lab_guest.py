"""The lab's Linux guest: stock ib_ipoib under real OpenSM, on an adapter that is as strict as hardware."""
import signal
import socket
import struct
import subprocess
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace
from ipaddress import IPv6Address
from typing import NamedTuple

import pytest
from scapy.utils import RawPcapReader

from harness import packets
from harness.environment import require_tool, run
from harness.namespace import Namespace
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from harness.wire import Frame
from iblab.fabric import Fabric
from iblab.guest import PORT_FOLDER, SELF_TEST_MODULE, Guest
from iblab.status import PortState
from iblab.waiting import LabError
from scripted_host import (FULL_MEMBER, GSI_QKEY, GSI_QPN, MULTICAST_QPN, PACKET_TYPE, STATUS_TYPE, Datagram,
                           IpoibInterface, ScriptedHost, with_crcs)

PARTITIONS = """Default=0x7fff, ipoib : ALL=full;
blue=0x0010, ipoib, mtu=3, Q_Key=0x1234 : {guest}=limited, {peer}=full;"""
BLUE, LIMITED_BLUE = 0x8010, 0x0010
GUEST, PEER = {4: "198.18.0.1", 6: "2001:db8::1"}, {4: "198.18.0.2", 6: "2001:db8::2"}
BLUE_GUEST, BLUE_PEER = "198.18.1.1", "198.18.1.2"
BROADCAST_MGID = mgid(packets.BROADCAST)
ERF_HEADER_SIZE = 16


class Site(NamedTuple):
    fabric: Fabric
    guest: Guest
    peer: IpoibInterface
    blue_peer: IpoibInterface
    tap: socket.socket  # what is sent here reaches the guest as if from the switch
    qpns: dict

    def inject(self, payload, ether_type=PACKET_TYPE):
        self.tap.send(bytes(Frame("ff:ff:ff:ff:ff:ff", "02:00:00:00:00:01", ether_type, bytes(payload))))

    def datagram(self, device="ib0"):
        """One that the guest accepts. Linux discards its payload, which has an experimental EtherType."""
        sender = self.peer if device == "ib0" else self.blue_peer
        return Datagram(sender.host.status.lid, self.fabric.port("guest").lid, sender.qpn, self.qpns[device],
                        sender.broadcast.qkey, bytes.fromhex("88b50000") + bytes(60), sender.pkey)

    def broadcast(self):
        return self.datagram()._replace(dlid=self.peer.broadcast.mlid, qpn=MULTICAST_QPN,
                                        sgid=self.peer.host.status.gid, dgid=BROADCAST_MGID)

    def wait_until_joined(self):
        """Asks the SA, since traffic can flow on a forwarding entry that is left over."""
        gid = self.fabric.port("guest").gid
        wait_for_value(lambda: self.fabric.members(BROADCAST_MGID).get(gid), FULL_MEMBER)
        self.guest.wait_for_carrier()


@pytest.fixture(scope="module")
def shared_site(shared_lab):
    require_tool("qemu-system-x86_64")
    fabric = shared_lab.enter_context(Fabric(shared_lab.folder, ["guest", "peer", "other"], PARTITIONS,
                                             capture=shared_lab.folder / "fabric.pcap"))
    guest = shared_lab.enter_context(Guest(shared_lab.folder, fabric.namespace, fabric.tap("guest")))
    guest.bring_up(f"{GUEST[4]}/24", f"{GUEST[6]}/64")
    guest.run(f"ip link add link ib0 name blue type ipoib pkey {BLUE:#x}")
    guest.bring_up(f"{BLUE_GUEST}/24", device="blue")

    host = ScriptedHost.on(shared_lab, fabric, "peer")
    switch_side = Namespace("fabric")
    switch_side.name = fabric.namespace
    tap = shared_lab.enter_context(switch_side.socket(socket.AF_PACKET, socket.SOCK_RAW))
    tap.bind((fabric.tap("guest"), 0))
    qpns = {device: int(guest.read(f"/sys/class/net/{device}/address").replace(":", "")[2:8], 16)
            for device in ("ib0", "blue")}
    return Site(fabric, guest, IpoibInterface(host, list(PEER.values())),
                IpoibInterface(host, [BLUE_PEER], BLUE, qpn=0x101), tap, qpns)


@pytest.fixture
def site(shared_site):
    shared_site.peer.host.take_all()
    yield shared_site
    shared_site.guest.check_health()


@contextmanager
def expecting_faults(guest, *names):
    before = guest.faults()
    yield
    wait_for_value(lambda: guest.faults() - before, Counter(names))


def assert_answers(interface, address, size=None):
    """The peer resolves the guest and pings it. Scripted hosts check both CRCs of all that they receive."""
    source = next(own for own in interface.addresses if packets.version_of(own) == packets.version_of(address))
    request = packets.echo_request(source, address, size)
    interface.send(request, interface.resolve(address))
    interface.receive(lambda packet: packets.icmp_message(packet) == packets.echo_reply_to(request))


# Running commands.

def test_command_gives_its_output_and_status(site):
    result = site.guest.run("echo out; echo err >&2; exit 3", check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("out\n", "err\n", 3)
    with pytest.raises(subprocess.CalledProcessError, match="No such file"):
        site.guest.run("cat /absent")
    with pytest.raises(LabError, match="did not end"):
        site.guest.run("sleep 1000", timeout=0.1)


def test_background_command_ends_in_its_own_way(site):
    with site.guest.start("sh -c 'trap \"echo bye; exit 7\" INT; echo ready; while :; do sleep 1; done'") as job:
        job.wait_for_output("ready")
        assert job.returncode is None
        result = job.stop(signal.SIGINT)
    assert (result.stdout, result.returncode) == ("ready\nbye\n", 7)


def test_only_the_folder_is_written_through(site, tmp_path):
    shared, private = site.guest.folder / "note", tmp_path / "note"
    for text in "one", "another":
        shared.write_text(text)
        assert site.guest.run(f"test -r '{__file__}' && cat note").stdout == text
    site.guest.run(f"echo answer >'{shared}' && mkdir -p '{tmp_path}' && echo mine >'{private}'")
    assert shared.read_text() == "answer\n" and not private.exists()


# Stock IPoIB.

def test_port_is_as_the_manager_set_it(site):
    port = site.fabric.port("guest")
    seen = site.guest.run(f"cd {PORT_FOLDER} && cat link_layer state lid sm_lid gids/0 pkeys/0 pkeys/1").stdout
    assert seen.splitlines() == ["InfiniBand", "4: ACTIVE", hex(port.lid), hex(port.sm_lid), port.gid.exploded,
                                 "0xffff", f"{LIMITED_BLUE:#06x}"]
    site.wait_until_joined()
    assert site.guest.run("cat /sys/class/net/ib0/mtu /sys/class/net/blue/mtu").stdout.split() == ["2044", "1020"]


@pytest.mark.parametrize("version", [4, 6])
def test_guest_answers_at_every_pad_up_to_the_mtu(site, version):
    with expecting_faults(site.guest):
        for size in range(2041, 2045):
            assert_answers(site.peer, GUEST[version], size)


def test_child_interface_talks_in_its_partition(site):
    with expecting_faults(site.guest):
        assert_answers(site.blue_peer, BLUE_GUEST)
    site.blue_peer.solicit(BLUE_GUEST)
    assert site.peer.host.receive(lambda seen: seen.source_qpn == site.qpns["blue"]).pkey == LIMITED_BLUE


def test_two_guests_carry_tcp(site):
    with Guest(site.guest.folder, site.fabric.namespace, site.fabric.tap("other")) as other:
        other.bring_up("198.18.0.3/24")
        with expecting_faults(site.guest), other.start("iperf3 --server --one-off --forceflush") as server:
            server.wait_for_output("listening")
            site.guest.run("iperf3 --client 198.18.0.3 --bytes 2M")
            server.wait(check=True)
        assert not other.faults()

        other.run("rmmod iblab && ! test -e /sys/class/net/ib0")
        other.check_health()
        other.run("echo '<4>WARNING: planted' >/dev/kmsg")
        assert "planted" in other.kernel_log()
        with pytest.raises(LabError, match="planted"):
            other.check_health()
        with pytest.raises(LabError, match="Kernel panic"):
            other.run("echo c >/proc/sysrq-trigger")


def test_wireshark_finds_the_right_crcs(site):
    """It shows them but does not check them, so the scripted host's code says what they should be."""
    assert_answers(site.peer, GUEST[4])
    assert_answers(site.peer, GUEST[6])
    capture = site.guest.folder / "so-far.pcap"
    capture.write_bytes((site.guest.folder / "fabric.pcap").read_bytes())
    sent = f"infiniband.lrh.slid == {site.fabric.port('guest').lid} && (arp || icmp || icmpv6) && !_ws.malformed"
    # The last record may be cut short, which tshark takes for a failure.
    rows = run("tshark", "-n", "-r", capture, "-Y", sent, "-T", "fields", "-e", "frame.number", "-e",
               "infiniband.lrh.lnh", "-e", "infiniband.invariant.crc", "-e", "infiniband.variant.crc", check=False)
    rows = [[int(field, 0) for field in line.split()] for line in rows.stdout.splitlines()]
    with closing(RawPcapReader(str(capture))) as reader:
        captured = [record[ERF_HEADER_SIZE:] for record, _ in reader]

    assert {next_header for _, next_header, *_ in rows} == {2, 3}  # without a GRH and with one
    for number, _, icrc, vcrc in rows:
        assert struct.pack("!IH", icrc, vcrc) == with_crcs(captured[number - 1][:-6])[-6:]


# What the adapter refuses.

def changed(datagram, offset, value):
    """With CRCs that fit."""
    body = bytearray(bytes(datagram)[:-6])
    body[offset] = value
    return with_crcs(bytes(body))


def with_bad_icrc(datagram):
    """The VCRC fits, as after damage inside a switch."""
    packet = bytearray(bytes(datagram)[:-2])
    packet[-5] ^= 1
    register = 0xFFFF
    for byte in packet:
        register ^= byte
        for _ in range(8):
            register = register >> 1 ^ 0xD008 * (register & 1)
    return bytes(packet) + (register ^ 0xFFFF).to_bytes(2, "little")


def with_bad_vcrc(datagram):
    packet = bytes(datagram)
    return packet[:-1] + bytes([packet[-1] ^ 1])


def mad(site, size=256):
    return site.datagram()._replace(qpn=GSI_QPN, qkey=GSI_QKEY, payload=bytes(size))


BAD_PACKETS = {
    "rx_bad_icrc": lambda site: [with_bad_icrc(site.datagram()), with_bad_icrc(site.broadcast())],
    "rx_bad_vcrc": lambda site: [with_bad_vcrc(site.datagram())],
    "rx_bad_length": lambda site: [bytes(site.datagram())[:-1], bytes(site.datagram()) + b"\0", b"\0\2\0"],
    "rx_bad_header": lambda site: [changed(site.datagram(), 0, 0xF0), changed(site.datagram(), 0, 1),
                                   changed(site.datagram(), 9, 1), site.datagram()._replace(slid=0),
                                   changed(site.broadcast(), 13, 0), changed(site.broadcast(), 14, 17)],
    "rx_bad_dlid": lambda site: [site.datagram()._replace(dlid=999), site.datagram()._replace(dlid=0xFFFF)],
    "rx_bad_dgid": lambda site: [site.datagram()._replace(sgid="fe80::1", dgid="fe80::2")],
    "rx_bad_qpn": lambda site: [site.datagram()._replace(qpn=qpn) for qpn in (0, 7, MULTICAST_QPN)],
    "rx_bad_opcode": lambda site: [changed(site.datagram(), 8, 0x04)],
    "rx_bad_pkey": lambda site: [site.datagram()._replace(pkey=BLUE),  # in the table, but not the queue pair's
                                 site.datagram("blue")._replace(pkey=LIMITED_BLUE),
                                 site.broadcast()._replace(pkey=0x8000), mad(site)._replace(pkey=0x8077)],
    "rx_bad_qkey": lambda site: [each._replace(qkey=5) for each in (site.datagram(), site.broadcast(), mad(site))],
    "rx_bad_mtu": lambda site: [site.datagram()._replace(payload=bytes(2049))],
    "rx_bad_mad_size": lambda site: [mad(site, 252), mad(site, 260)],
    "rx_bad_multicast": lambda site: [site.broadcast()._replace(dgid=None), site.broadcast()._replace(qpn=7)],
    "rx_bad_mlid": lambda site: [site.broadcast()._replace(dlid=0xC777)],
}


@pytest.mark.parametrize("counter", BAD_PACKETS)
def test_bad_packets_are_dropped_and_counted(site, counter):
    bad_packets = BAD_PACKETS[counter](site)
    with expecting_faults(site.guest, *[counter] * len(bad_packets)):
        for packet in bad_packets:
            site.inject(packet)


def test_bad_packet_does_not_reach_linux(site):
    requests = [packets.echo_request(PEER[4], GUEST[4]) for _ in range(5)]
    first, second, third, fourth, good = (site.datagram()._replace(payload=bytes.fromhex("08000000") + bytes(request))
                                          for request in requests)
    for packet in with_bad_icrc(first), with_bad_vcrc(second), third._replace(pkey=BLUE), fourth._replace(qkey=5), good:
        site.inject(packet)
    reply = site.peer.receive(lambda packet: packets.icmp_message(packet)[:1] == b"\0")
    assert packets.icmp_message(reply) == packets.echo_reply_to(requests[-1])


def test_what_the_rules_allow_is_no_fault(site):
    before = site.guest.counters()
    allowed = [site.datagram()._replace(pkey=0x7FFF), site.datagram("blue"), changed(site.datagram(), 0, 0x10),
               site.datagram()._replace(sgid="fe80::1", dgid=str(site.fabric.port("guest").gid)),
               bytes(site.datagram()._replace(payload=bytes.fromhex("88b50000"))).ljust(46, b"\0"),
               mad(site)._replace(pkey=BLUE)]
    with expecting_faults(site.guest):
        for packet in *allowed, site.broadcast()._replace(dgid=mgid("239.1.2.3")):
            site.inject(packet)
        risen = wait_until(lambda: (now := site.guest.counters() - before)["rx_not_attached"] and now, "all arrive")
    assert risen["rx_delivered"] >= len(allowed)


def test_bad_status_is_ignored(site):
    status = bytes(replace(site.fabric.port("guest"), lid=999))
    with expecting_faults(site.guest, "rx_bad_status", "rx_bad_status"):
        site.inject(b"\2" + status[1:], STATUS_TYPE)
        site.inject(status[:-1], STATUS_TYPE)


@pytest.mark.parametrize("check, faults", {
    "loopback": [],
    "multicast_loopback": [],
    "late_read": [],
    "early_handle_destruction": ["tx_bad_address_handle"],
    "send_queue_depth": [],
    "receive_queue_depth": [],
    "completion_overflow": ["cq_bad_overflow"],
    "notification": [],
    "transitions": [],
    "error_flush": [],
    "send_queue_error": ["tx_bad_mtu"],
    "wrong_local_key": ["tx_bad_buffer"],
    "short_receive_buffer": ["rx_bad_buffer"],
}.items())
def test_verbs_are_strict(site, check, faults):
    """The checks are in lab/guest/selftest/checks.c."""
    with expecting_faults(site.guest, *faults):
        site.guest.run(f"insmod {SELF_TEST_MODULE} check={check} && rmmod iblab_selftest || (dmesg | tail; false)")


# Following the fabric.

def assert_answers_soon(site, interface, source, address, device):
    """Linux works off its events one by one, and loses packets meanwhile."""
    link_address = site.guest.read(f"/sys/class/net/{device}/address")
    request = packets.echo_request(source, address)

    def is_answered():
        interface.send(request, link_address)
        return any(seen.payload.endswith(packets.echo_reply_to(request)) for seen in interface.host.take_all())

    wait_until(is_answered, f"{address} answers")


def assert_recovered(site):
    site.wait_until_joined()
    site.peer.join_groups()
    site.blue_peer.join_groups()
    assert_answers_soon(site, site.peer, PEER[4], GUEST[4], "ib0")


def test_link_flap(site):
    site.fabric.unlink("guest")
    site.guest.wait_for_carrier(present=False)
    assert site.guest.read(f"{PORT_FOLDER}/state") == "1: DOWN"
    site.fabric.relink("guest")
    assert_recovered(site)


def test_lid_change(site):
    site.fabric.reregistering.discard("guest")  # the new LID alone must make it join again
    site.fabric.change_lid("guest", 77)
    site.fabric.reregistering.add("guest")
    assert_recovered(site)
    assert site.guest.read(f"{PORT_FOLDER}/lid") == hex(77)


def test_manager_failover(site):
    old_manager = site.fabric.port("guest").sm_lid
    site.fabric.fail_over()
    assert_recovered(site)
    assert int(site.guest.read(f"{PORT_FOLDER}/sm_lid"), 16) == site.fabric.port("guest").sm_lid != old_manager


def test_child_interface_follows_its_pkey(site):
    site.fabric.set_partitions(PARTITIONS.replace("{guest}=limited, ", ""))
    site.guest.wait_for_carrier("blue", present=False)
    site.fabric.set_partitions(PARTITIONS)
    site.guest.wait_for_carrier("blue")
    assert_answers_soon(site, site.blue_peer, BLUE_PEER, BLUE_GUEST, "blue")


def test_each_change_of_status_raises_its_event(site):
    """The switch's next status changes it back, so each event comes twice."""
    port = site.fabric.port("guest")
    for change, events in [
        ({"state": PortState.INIT}, ["port_error", "port_active"]),
        ({"lid": 999}, ["lid_change"] * 2),
        ({"sm_lid": 999}, ["sm_change"] * 2),
        ({"pkeys": (*port.pkeys[:-1], 0x8077)}, ["pkey_change"] * 2),
        ({"gid": IPv6Address(int(port.gid) | 1 << 64)}, ["gid_change"] * 2),
        ({"reregistrations": port.reregistrations + 1}, ["client_reregister"] * 2),
    ]:
        before = site.guest.counters()
        site.inject(replace(port, **change), STATUS_TYPE)
        wait_for_value(lambda: {name.removeprefix("event_"): count for name, count in
                                (site.guest.counters() - before).items() if name.startswith("event_")}, Counter(events))
    assert_recovered(site)
