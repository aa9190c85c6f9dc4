"""A redundant pair in front of stock Linux ib_ipoib, in two partitions of a fabric that OpenSM manages."""
import json

import pytest

from failover_pair import FABRIC_MTU, MAIN, ON_LAN, VIRTUAL, Lan, drain, group, state_of, wait_for_states
from harness.gateway import af_packet
from harness.packets import VERSIONS, solicited_node
from harness.roce import mgid
from harness.site import addresses, lan_addresses, with_prefix
from harness.waiting import wait_for_value, wait_until
from iblab.fabric import Fabric
from iblab.guest import Guest
from linux_site import BETWEEN_MANAGERS, take_complaints
from scripted_host import FULL_MEMBER

PKEYS = {"ib0": 0xFFFF, "blue": 0x8010}
PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\nblue=0x0010, ipoib : {members};"
GUEST = 2


def addresses_on(link, number):
    subnet = PKEYS[link] & 0xFF
    return addresses(f"198.18.{subnet}", f"2001:db8:{subnet}", number)


class InfinibandPair:
    def __init__(self, lab):
        self.fabric = lab.enter_context(Fabric(lab.folder, ["first", "second", "guest"],
                                               PARTITIONS.format(members="ALL=full")))
        self.guest = lab.enter_context(Guest(lab.folder, self.fabric.namespace, self.fabric.tap("guest")))
        self.lan = Lan(lab)
        self.first, self.second = self._gateway("first", 11, 200), self._gateway("second", 12, 100)
        self.guest.run(f"ip link add link ib0 name blue type ipoib pkey {PKEYS['blue']:#x}")
        for table, link in enumerate(PKEYS, start=1):
            own, router = addresses_on(link, GUEST), addresses_on(link, VIRTUAL)
            self.guest.bring_up(*map(with_prefix, own.values()), device=link)
            # It answers in the partition that it was asked in. Only an announcement can change what it has resolved.
            self.guest.run(" && ".join(
                f"ip -{version} rule add from {own[version]} table {table} && "
                f"ip route add default via {router[version]} table {table} && "
                f"echo 3600 >/proc/sys/net/ipv{version}/neigh/{link}/delay_first_probe_time" for version in VERSIONS))
        self.guest.run("dmesg --clear")

    def _gateway(self, name, number, priority):
        gateway = self.lan.gateway(name, number, {
            "ports": {"fabric": {"type": "ib-lab", "device": af_packet(1, "fabric", FABRIC_MTU)}},
            "interfaces": {link: {"port": "fabric", "pkey": pkey,
                                  "addresses": list(map(with_prefix, addresses_on(link, number).values()))}
                           for link, pkey in PKEYS.items()},
        }, MAIN, group(priority=priority,
                       addresses={link: list(addresses_on(link, VIRTUAL).values()) for link in PKEYS}))
        self.fabric.connect(name, gateway.namespace.name, "fabric")
        gateway.launch()
        return gateway

    def routers_of_guest(self):
        """By interface, the link addresses that it has for the virtual addresses."""
        rows = json.loads(self.guest.run("ip -json neighbor").stdout)
        return {link: {row.get("lladdr") for row in rows if row["dst"] in addresses_on(link, VIRTUAL).values()}
                for link in PKEYS}

    def assert_forwards_by(self, gateway):
        """The guest is first seen to have changed its mind unasked."""
        __tracebackhide__ = True
        expected = {link: {gateway.row("interfaces", name=link)["link_address"]} for link in PKEYS}
        wait_for_value(lambda: {link: known or expected[link] for link, known in self.routers_of_guest().items()},
                       expected)
        for link in PKEYS:
            for address in addresses_on(link, GUEST).values():
                wait_until(lambda: self.lan.host.ping(address, "-W", 1), f"{address} answers")
        assert self.routers_of_guest() == expected


@pytest.fixture(scope="module")
def shared_pair(shared_lab):
    return InfinibandPair(shared_lab)


@pytest.fixture
def pair(shared_pair):
    """Every test also shows that the guest's kernel had no complaint."""
    for gateway in shared_pair.first, shared_pair.second:
        gateway.wait_until_up()
    wait_for_states((shared_pair.first, "master"), (shared_pair.second, "backup"))
    shared_pair.assert_forwards_by(shared_pair.first)
    yield shared_pair
    shared_pair.guest.check_health()
    assert [line for line in take_complaints(shared_pair.guest) if not BETWEEN_MANAGERS.search(line)] == []


def test_linux_follows_the_addresses_in_every_partition(pair):
    pair.first.kill()
    wait_for_states((pair.second, "master"))
    pair.assert_forwards_by(pair.second)
    pair.first.start()
    wait_for_states((pair.first, "master"))
    pair.assert_forwards_by(pair.first)
    assert drain(pair.first).returncode == 0
    pair.assert_forwards_by(pair.second)
    assert drain(pair.first, "--undo").returncode == 0


def test_backup_has_joined_what_it_will_need(pair):
    for link, pkey in PKEYS.items():
        solicitations = mgid(solicited_node(addresses_on(link, VIRTUAL)[6]), pkey)
        wait_until(lambda: pair.fabric.members(solicitations).get(pair.fabric.port("second").gid, 0) & FULL_MEMBER,
                   f"the backup is in {solicitations}")


def test_master_that_loses_one_partition_gives_up_all(pair):
    pair.fabric.set_partitions(PARTITIONS.format(members="{second}=full, {guest}=full"))
    wait_for_states((pair.first, "fault"), (pair.second, "master"))
    assert pair.first.row("failover")["problem"].startswith("blue is down")
    pair.assert_forwards_by(pair.second)
    pair.fabric.set_partitions(PARTITIONS.format(members="ALL=full"))


def test_outage_of_the_subnet_manager_makes_no_second_master(pair):
    pair.fabric.stop_manager()
    for name in "first", "second":
        pair.fabric.reregister(name)  # so that they notice
    for gateway in pair.first, pair.second:
        wait_until(lambda: "does not answer" in gateway.log, f"{gateway.name} misses the manager")
    wait_for_states((pair.first, "master"), (pair.second, "backup"))
    assert pair.lan.host.ping(ON_LAN[4])
    pair.assert_forwards_by(pair.first)
    assert drain(pair.first).returncode == 0
    assert [state_of(pair.first), state_of(pair.second)] == ["drained", "master"]
    pair.fabric.start_manager()
    pair.assert_forwards_by(pair.second)
    assert pair.first.row("failover")["master"] == lan_addresses(12)[4]
    drain(pair.first, "--undo")
