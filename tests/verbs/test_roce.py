"""The verbs port on a RoCE adapter, which is Soft-RoCE. All tests share one guest, and those of a class one gateway."""
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import ip_address

import pytest

from guest_gateway import isthmus_in
from harness import packets
from harness.namespace import transfer
from harness.packets import VERSIONS
from harness.roce import Datagram, Framing, gid_of, link_address, mgid, underlay_group
from harness.site import with_prefix
from harness.waiting import wait_for_value, wait_until
from roce_site import DEVICE, FABRIC_MAC, FABRIC_MTU, IPV4, IPV6, LINKS, TAGGED, Link, RoceSite

IPOIB_MTU = 2044
BAD_INPUT = 2
CHANGE_TO_INCLUDE, CHANGE_TO_EXCLUDE = 3, 4
SILENT, IDLE = 120, 121  # static neighbours; the kernel knows the MAC of the second only
IDLE_MAC = "02:00:00:00:77:78"
PLAIN = Link("plain", 5)
LINK_LOCAL = "fe80::ff:fe00:f01"


@pytest.fixture(scope="module")
def site(shared_lab):
    return RoceSite(shared_lab, lan_mtu=2100)


@pytest.fixture(autouse=True)
def healthy_guest(site):
    yield
    site.guest.check_health()


@contextmanager
def changed(site, change, undo):
    site.run(change)
    try:
        yield
    finally:
        site.run(undo)


def twin(address, vlan=999):
    """The commands that make and remove another VLAN with this address."""
    return (f"ip link add vlan{vlan} link {DEVICE} up type vlan id {vlan}\nip address add {address} dev vlan{vlan}",
            f"ip link delete vlan{vlan}")


def query(site, kind, **more):
    return site.gateway.ask(query=kind, port="fabric", **more)


def wait_for_mirror(site):
    def shown():
        return {row["index"]: (ip_address(row["gid"]), row["mac"], row["vlan"])
                for row in site.gateway.show("gids") if row["index"] is not None}

    wait_for_value(shown, site.kernel_gids())


def converse(peer):
    """By broadcast, by a solicited-node group and by unicast."""
    for version in VERSIONS:
        peer.resolve(version)
        peer.ping(version)


@contextmanager
def traffic_that_resumes(site, lab, nodes):
    """Pings cross these links meanwhile. Afterwards they do so again, and groups work."""
    for node in nodes.values():
        assert site.near.host.ping(node.host_address[4])
        lab.background(site.near.host, "ping", "-q", "-i", 0.1, node.host_address[4])
    yield
    site.wait_until_up(*nodes)
    for link, node in nodes.items():
        wait_until(lambda: site.near.host.ping(node.host_address[4], "-W", 0.5), f"{link} carries traffic again")
        converse(site.peer(link))


@contextmanager
def counting_calls(site, function):
    """Of a function in the guest's kernel."""
    enable = "/sys/kernel/tracing/events/kprobes/counted/enable"
    start = f"""mount -t tracefs none /sys/kernel/tracing
        echo p:counted {function} >/sys/kernel/tracing/kprobe_events
        echo 1 >{enable}"""
    with changed(site, start, f"echo 0 >{enable}\n: >/sys/kernel/tracing/kprobe_events\numount /sys/kernel/tracing"):
        yield lambda: int(site.guest.read("/sys/kernel/tracing/kprobe_profile").split()[1])


class TestLinksWithSoftwareNodes:
    @pytest.fixture(scope="class", autouse=True)
    def gateway(self, site):
        with site.lab.nested() as lab:
            site.run(f"ip neighbour add {IPV4.gid(IDLE)} lladdr {IDLE_MAC} dev {DEVICE}")
            static = {IPV4.address(station)[4]: link_address(0x99, IPV4.gid(station)) for station in (SILENT, IDLE)}
            gateway = site.configure(lab, {"interfaces": {"ipv4": {"neighbors": static},
                                                          "plain": PLAIN.interface() | {"gid": "default"}}})
            gateway.launch()
            gateway.wait_until_ready()
            site.wait_until_up(*LINKS)
            yield gateway

    @pytest.fixture(scope="class")
    def nodes(self, site, gateway):
        with site.lab.nested() as lab:
            yield {link: site.start_node(lab, link) for link in LINKS}

    @pytest.fixture
    def traffic(self, site, lab, nodes):
        return lambda *links: traffic_that_resumes(site, lab, {link: nodes[link] for link in links})

    @pytest.mark.parametrize("first", ["verbs", "software"])
    @pytest.mark.parametrize("link", LINKS, ids=str)
    def test_hosts_talk_from_cold_caches(self, site, lab, link, first):
        node = site.start_node(lab, link)
        client, server = (site.near, node) if first == "verbs" else (node, site.near)
        for version in VERSIONS:
            assert not client.gateway.show("neighbors", address=(link.address() if server is site.near
                                                                 else node.ipoib_address)[version])
            address = server.host_address[version]
            assert client.host.ping(address, "-M", "do", "-s", IPOIB_MTU - packets.HEADER_SIZE[version] - 8)
            assert transfer(client.host, server.host, address, 1 << 17)
        assert site.interface(link)["mtu"] == IPOIB_MTU
        sent = site.wire.take_all(lambda frame: frame.source == FABRIC_MAC and Datagram.parse(frame))
        assert max(len(datagram.payload) for datagram in sent) == IPOIB_MTU + 4
        assert not [datagram for datagram in sent if datagram.destination_qpn in (0, 1)]

    @pytest.mark.parametrize("link", LINKS, ids=str)
    def test_kernel_reports_groups_to_switches(self, site, gateway, link):
        group = ip_address(underlay_group(link.framing, mgid("239.7.7.7")))
        for action, kind in ("join", CHANGE_TO_EXCLUDE), ("leave", CHANGE_TO_INCLUDE):
            assert "error" not in gateway.ask(multicast=action, group="239.7.7.7", interface=link.name)
            record = bytes([kind, 0, 0, 0]) + group.packed
            site.wire.take(lambda frame: (frame.source, frame.vlan) == (FABRIC_MAC, link.vlan)
                           and not Framing.of(frame) and record in frame.payload, f"a report of the {action}")

    @pytest.mark.parametrize("link", LINKS, ids=str)
    def test_own_multicast_is_not_taken(self, site, gateway, link):
        before = gateway.drops()["own_multicast"]
        nobody = site.peer(link)
        site.near.host.ping(nobody.address[4], "-W", 0.01)
        nobody.expect_solicitation(4)
        wait_until(lambda: gateway.drops()["own_multicast"] > before, "the request has come back")
        assert not gateway.show("neighbors", address=link.address()[4])
        nobody.advertise(4)

    @pytest.mark.parametrize("link, other", [(IPV4, IPV6), (IPV4, TAGGED), (TAGGED, IPV4)], ids=str)
    def test_packet_for_another_entry_is_not_accepted(self, site, gateway, link, other):
        peer = site.peer(link)
        stray = site.peer(other, interface=link)
        before = gateway.drops()["gid_not_accepted"]
        peer.resolve(4)
        stray.send(packets.echo_request(peer.address[4], peer.gateway_address[4], size=333))
        peer.ping()
        assert gateway.drops()["gid_not_accepted"] == before + 1
        assert not peer.received(lambda seen: len(seen.data) == 333)

    def test_default_entry_is_version_1_which_soft_roce_lacks(self, site):
        site.wait_for_problem(PLAIN, "no entry for the port's link-local address (RoCEv1", f"has {LINK_LOCAL} (RoCEv2")

    def test_there_is_no_subnet_manager_to_ask(self, site):
        assert "link layer is Ethernet (RoCE)" in query(site, "port")["error"]
        assert query(site, "group")["group"]["answered_by"] == "local"
        devices = set(re.findall(r"/dev/infiniband/([a-z]+)", site.run(f"ls -l /proc/{site.gateway.process.pid}/fd")))
        assert devices == {"uverbs"}

    def test_silent_neighbors_hold_up_nobody(self, site):
        """The kernel waits a second for one. A gateway that waited with it would lose every one of these races."""
        def live_one_overtakes():
            live = site.peer(IPV4)
            silent = live.but(gid=IPV4.gid(next(strangers))).underlay
            site.near.host.ping(IPV4.address(SILENT)[4], "-W", 0.01)
            with ThreadPoolExecutor(1) as background:
                path = background.submit(query, site, "path", target=silent.address[4])
                silent.expect_solicitation(4)
                live.resolve(4)
                assert query(site, "path", target=live.gid)["path"]["mac"] == live.mac
                has_overtaken = not path.done()
                assert "does not answer on the underlay" in path.result()["error"]
            return has_overtaken

        strangers = itertools.count(40)
        wait_until(live_one_overtakes, "a live neighbour is resolved while a silent one is waited for")

    def test_changed_mac_is_followed(self, site):
        """Hardware keeps the MAC in the address handle. Soft-RoCE does not, so a probe shows that one is made."""
        peer = site.peer(IPV4)
        moved = peer.but(mac="02:00:00:00:77:77")
        peer.resolve(4)
        assert query(site, "path", target=peer.gid)["path"]["mac"] == peer.mac
        site.run(f"ip neighbour replace {peer.gid} lladdr {peer.mac} dev {DEVICE} nud reachable")
        with counting_calls(site, "rxe_create_ah") as handles_made:
            wait_until(lambda: moved.underlay.announce(4) or handles_made(), "the address handle is made again")
        assert query(site, "path", target=peer.gid)["path"]["mac"] == moved.mac
        moved.ping()

    def test_next_hop_is_verified_although_the_kernel_sees_no_traffic(self, site):
        """The static neighbour's path is held, and nothing is sent along it."""
        hop = IPV4.gid(IDLE)
        site.run(f"ip neighbour replace {hop} lladdr {IDLE_MAC} dev {DEVICE} nud stale")
        wait_until(lambda: "STALE" not in site.run(f"ip neighbour show {hop}"), "the kernel is made to verify it")

    def test_table_is_mirrored(self, site, gateway):
        with changed(site, *twin("198.19.99.1/24")):
            wait_until(lambda: gateway.show("gids", vlan=999, name=None), "the new entry is shown")
            wait_for_mirror(site)
            assert [row["name"] for row in gateway.show("interfaces", state="down")] == [PLAIN.name]
        for link in LINKS:
            row = gateway.row("gids", name=link.name)
            assert (ip_address(row["gid"]), row["vlan"], row["roce"]) == (gid_of(link.gid()), link.vlan, "v2")

    @pytest.mark.parametrize("link", [IPV4, IPV6], ids=str)
    def test_address_comes_back_at_another_index(self, site, gateway, traffic, link):
        def is_taken():
            site.run(f"ip address add 198.19.{80 + link.number}.{next(fillers)}/32 dev {DEVICE}")
            return index in site.kernel_gids()

        fillers = itertools.count(1)
        index = gateway.row("gids", name=link.name)["index"]
        with traffic(link), changed(site, link.address_command("delete"), link.address_command("add")):
            site.wait_for_problem(link, f"no entry for {link.gid()}")
            assert site.interface(TAGGED)["state"] == "up"
            wait_until(is_taken, "another address has the index")
        assert gateway.row("gids", name=link.name)["index"] != index
        wait_for_mirror(site)

    def test_address_is_replaced_at_once(self, site, traffic):
        batch = "\n".join(TAGGED.address_command(verb).removeprefix("ip ") for verb in ("delete", "add"))
        with traffic(TAGGED):
            site.run(f"ip -batch - <<END\n{batch}\nEND")

    def test_link_flaps(self, site, traffic):
        with traffic(*LINKS), changed(site, f"ip link set {DEVICE} down", f"ip link set {DEVICE} up"):
            site.wait_for_problem(IPV4, "link is down")

    def test_vlan_is_made_again(self, site, traffic):
        with traffic(TAGGED), changed(site, f"ip link delete {TAGGED.device}", "\n".join(TAGGED.setup_commands())):
            site.wait_for_problem(TAGGED, f"no entry for {TAGGED.gid()}", f"VLAN {TAGGED.vlan}")
        wait_for_mirror(site)

    @pytest.mark.parametrize("address", [f"{TAGGED.gid()}/24", f"{TAGGED.gid(77)}/28"], ids=["same", "overlapping"])
    def test_twin_on_another_vlan_takes_the_interface_down(self, site, traffic, address):
        with traffic(TAGGED), changed(site, *twin(address)):
            site.wait_for_problem(TAGGED, "cannot tell", "vlan999", "'qkey' of its own")
            received = site.interface(TAGGED)["rx_packets"]
            intruder = site.peer(replace(TAGGED, vlan=999), 78)
            intruder.solicit(4)
            intruder.send(intruder.udp(site.near.host_address[4]))
            converse(site.peer(IPV4))
            assert site.interface(TAGGED)["rx_packets"] == received

    def test_twin_in_another_namespace_takes_the_interface_down(self, site, traffic):
        make = f"""ip netns add other
            ip link add vlan999 link {DEVICE} netns other type vlan id 999
            ip -n other link set vlan999 up
            ip -n other address add {TAGGED.gid()}/24 dev vlan999"""
        with traffic(TAGGED), changed(site, make, "ip -n other link delete vlan999\nip netns delete other"):
            site.wait_for_problem(TAGGED, "cannot tell", "in another network namespace")

    def test_lowered_mtu_takes_the_interface_down(self, site, traffic):
        restore = f"ip link set {DEVICE} mtu {FABRIC_MTU}\nip link set {TAGGED.device} mtu {FABRIC_MTU}"
        with traffic(IPV4), changed(site, f"ip link set {DEVICE} mtu 1500", restore):
            site.wait_for_problem(IPV4, "ib-mtu is 2048", "only 1024")

    def test_lowered_mtu_of_a_vlan_takes_its_interface_down(self, site, traffic):
        set_mtu = f"ip link set {TAGGED.device} mtu"
        with traffic(TAGGED), changed(site, f"{set_mtu} 1500", f"{set_mtu} {FABRIC_MTU}"):
            site.wait_for_problem(TAGGED, "ib-mtu is 2048", TAGGED.device)
            assert site.interface(IPV4)["state"] == "up"

    def test_device_is_deleted_and_added(self, site, gateway, traffic):
        with traffic(*LINKS), changed(site, "rdma link delete rxe0", f"rdma link add rxe0 type rxe netdev {DEVICE}"):
            site.wait_for_problem(IPV4, "out of service")
        assert gateway.row("ports", name="fabric")["adapter"]["reopenings"] == 1

    def test_no_buffer_is_lost(self, site, gateway):
        """After all the above. A queue pair whose link is down gives back those that it had for receiving."""
        with changed(site, f"ip link set {DEVICE} down", f"ip link set {DEVICE} up"):
            wait_for_value(lambda: [row["buffers_in_use"] for row in gateway.show("ports")], [0, 0])


RED, BLUE = Link("red", 4, vlan=104, qkey=0x104), Link("blue", 4, vlan=105, qkey=0x105)
LATE, CROWDED = Link("late", 6, vlan=106), Link("crowded", 7, vlan=107)
FIRST, SECOND = Link("first", 8, vlan=108), Link("second", 9, vlan=109)
ROUTED = Link("routed", 10, vlan=110, qkey=0x110)
LOCAL, TAGGED_IPV6 = Link("local", 11, Framing.V2_IPV6, qkey=0x111), Link("tagged6", 12, Framing.V2_IPV6, vlan=112)


class TestChoiceOfEntries:
    @pytest.fixture(scope="class", autouse=True)
    def gateway(self, site):
        """It finds the port by its GUID."""
        present = RED, BLUE, CROWDED, FIRST, SECOND, ROUTED, TAGGED_IPV6
        site.run(*(command for link in present for command in link.setup_commands()), twin(f"{CROWDED.gid(9)}/24")[0],
                 f"ip route add 192.0.2.0/24 via {ROUTED.gid(250)}")
        guid = site.guest.read("/sys/class/infiniband/rxe0/node_guid")
        with site.lab.nested() as lab:
            gateway = site.configure(lab, *(link.config() for link in (*present, LATE)), {
                "vrfs": {"red": {}, "blue": {}},
                "ports": {"fabric": {"device": None, "guid": guid, "gids": {
                    "default": {"roce": "v2"}, "routed": {"gateway": ROUTED.gid(250)}}}},
                "interfaces": {"red": {"vrf": "red"}, "blue": {"vrf": "blue"}, "second": None,
                               "first": {"gid": ["first", "second"]},
                               "local": LOCAL.interface() | {"gid": "default"}},
            }, links=())
            gateway.launch()
            gateway.wait_until_ready()
            yield gateway

    def test_absent_entry_is_waited_for(self, site):
        site.wait_for_problem(LATE, f"no entry for {LATE.gid()} (RoCEv2, VLAN {LATE.vlan})", "give that address")
        wrong_vlan = twin(with_prefix(LATE.gid()), 998)
        with changed(site, *wrong_vlan):
            site.wait_for_problem(LATE, "no entry", "it has", "VLAN 998")
        site.run(*LATE.setup_commands())
        site.wait_until_up(LATE)
        converse(site.peer(LATE))

    def test_twin_that_was_there_first_keeps_the_interface_down(self, site):
        site.wait_for_problem(CROWDED, "cannot tell", "vlan999")
        site.run("ip link delete vlan999")
        site.wait_until_up(CROWDED)
        converse(site.peer(CROWDED))

    def test_own_qkeys_keep_equal_addresses_apart(self, site):
        site.wait_until_up(RED, BLUE)
        for link, other in (RED, BLUE), (BLUE, RED):
            peer = site.peer(link)
            received = site.interface(other)["rx_packets"]
            trespasser = site.peer(link, interface=other)
            trespasser.send(packets.echo_request(peer.address[4], peer.gateway_address[4]))
            converse(peer)
            assert site.interface(other)["rx_packets"] == received

    def test_interface_stays_up_on_one_of_two_entries(self, site, gateway):
        site.wait_until_up(FIRST)
        first = site.peer(FIRST)
        second = site.peer(SECOND, interface=FIRST).but(address=FIRST.address(251), gateway_address=FIRST.address())
        converse(first)
        converse(second)
        with changed(site, FIRST.address_command("delete"), FIRST.address_command("add")):
            wait_for_value(lambda: gateway.row("gids", name="first")["index"], None)
            assert site.interface(FIRST)["state"] == "up"
            converse(second)
        wait_until(lambda: gateway.row("gids", name="first")["index"], "the entry is back")
        converse(site.peer(FIRST))

    def test_default_entry_works_with_version_2(self, site):
        site.wait_until_up(LOCAL)
        peer = site.peer(LOCAL).but(gid="fe80::250", gateway_gid=LINK_LOCAL)
        site.run(f"ip neighbour replace {peer.gid} lladdr {peer.mac} dev {DEVICE}")
        converse(peer)

    def test_link_local_addresses_of_other_vlans_are_no_twins(self, site, gateway):
        """Every VLAN has one, so multicast from such a source is taken to be from elsewhere."""
        site.wait_until_up(TAGGED_IPV6)
        peer = site.peer(TAGGED_IPV6)
        intruder = peer.but(vlan=None, gid="fe80::66", address=TAGGED_IPV6.address(66))
        before = gateway.drops()["source_unreachable"]
        intruder.solicit(4)
        wait_until(lambda: gateway.drops()["source_unreachable"] > before, "it is dropped")
        converse(peer)
        assert not gateway.show("neighbors", address=intruder.address[4])

    def test_peer_behind_a_router(self, site):
        site.wait_until_up(ROUTED)
        converse(site.peer(ROUTED, 250).but(gid="192.0.2.9"))


class TestReload:
    ADDED = [Link(f"added{number}", number, vlan=100 + number) for number in (21, 22)]

    def test_entries_and_links_come_and_go_as_far_as_there_are_spares(self, site, lab):
        first, second = self.ADDED
        site.run(*first.setup_commands())
        gateway = site.configure(lab, "ports: {fabric: {spare-interfaces: 1}}", links=[IPV4]).start()
        assert gateway.reload(first.config()) == [f"add gid {first} on fabric", f"add interface {first}"]
        site.wait_until_up(first)
        converse(site.peer(first))

        [error] = gateway.try_reload(first.config(), second.config())["errors"]
        assert "having 3 interfaces, as it was opened for 2 (see `spare-interfaces`), needs a restart" in error

        site.run(*second.setup_commands())
        gateway.reload(second.config())
        site.wait_until_up(second)
        for link in second, IPV4:
            converse(site.peer(link))
        assert [row["name"] for row in gateway.show("gids") if row["interfaces"]] == [IPV4.name, second.name]


class TestMistakes:
    @pytest.mark.parametrize("key, value, cause", [("pkey", 0x8001, "only the default P_Key"),
                                                   ("ib-mtu", 4096, "ib-mtu 4096 does not fit")])
    def test_refused_at_start(self, site, lab, key, value, cause):
        path = site.configure(lab, {"interfaces": {"ipv4": {key: value}}}, links=[IPV4]).config_path
        line = next(number for number, text in enumerate(path.read_text().splitlines(), 1) if f" {key}:" in text)
        result = isthmus_in(site.guest, "run", "-c", path)
        assert result.returncode == BAD_INPUT
        assert re.search(rf"{path}:{line}:\d+: .*{cause}", result.stderr), result.stderr
