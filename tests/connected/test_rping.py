"""`isthmus rping` and its server, against rdma-core's rping on Soft-RoCE."""
from types import SimpleNamespace

import pytest

from guest_gateway import add_nic
from harness.environment import require_tool
from iblab.guest import Guest
from roce_site import DEVICE, FABRIC_MAC, IPV4, IPV6, LINKS
from rping_nodes import PATH_MTU, Node, make_switch

LARGEST = 65535  # that stock rping takes
SIZES = 64, PATH_MTU - 1, PATH_MTU, PATH_MTU + 1, 2 * PATH_MTU + 1, LARGEST
# Each has over 130 packets. That 1% loss spares them all has a chance below one in a million.
LOSSY_ITERATIONS = 11
SMALL_SERVER, NO_SERVER = 7001, 7002


@pytest.fixture(scope="module")
def site(shared_lab):
    require_tool("rping")
    switch = make_switch(shared_lab)
    nic = add_nic(switch, "guest", FABRIC_MAC)
    switch.ip("link set guest master switch")
    guest = shared_lab.enter_context(Guest(shared_lab.folder, switch.name, ethernet={DEVICE: nic}))
    guest.add_soft_roce(DEVICE)
    guest.run("\n".join(["set -e", f"ethtool --change {DEVICE} speed 10000 duplex full", "modprobe rdma_ucm",
                         *(command for link in LINKS for command in link.setup_commands())]))
    return SimpleNamespace(switch=switch, guest=guest)


def serve(guest, port, *options):
    job = guest.start(" ".join(map(str, ["exec rping -s -a :: -p", port, *options])))
    guest.wait_until(f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '")
    return job


@pytest.fixture(scope="module")
def stock_server(site):
    with serve(site.guest, 7174, "-P -S", LARGEST) as job:
        yield job


@pytest.fixture(autouse=True)
def healthy_guest(site):
    yield
    site.guest.check_health()


def start_node(lab, site, station, faults=None):
    node = Node(lab, site.switch, station, {"faults": faults})
    node.gateway.wait_until_ready()
    return node


@pytest.fixture(scope="module")
def clean(shared_lab, site):
    return start_node(shared_lab, site, 2)


@pytest.fixture(scope="module")
def lossy(shared_lab, site):
    return start_node(shared_lab, site, 3, {"loss": "1%"})


def start_stock_client(site, address, count, *sizes):
    """It exits with 0 even if the server hangs up half-way, so the iterations that it has validated are counted."""
    return site.guest.start(f"""set -e
        for size in {" ".join(map(str, sizes))}; do
            rping -c -V -v -a {address} -C {count} -S $size >/run/rping.$$
            grep -c '^ping data: rdma-ping-' /run/rping.$$
        done""")


def validated(job):
    return [int(line) for line in job.wait(check=True).stdout.split()]


def losses(node):
    return node.gateway.drops()["injected_fault"]


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_our_client(clean, stock_server, link):
    for size in 1, *SIZES:
        report = clean.report(link.gid(), "-C", 3, "-S", size)
        assert (report["gid_name"], report["source"]) == (link.name, link.gid(clean.station))
        assert report["ib_mtu"] == PATH_MTU


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_our_server(site, clean, link):
    sizes = SIZES if link is IPV4 else (PATH_MTU + 1, LARGEST)
    assert validated(start_stock_client(site, link.gid(clean.station), 3, *sizes)) == [3] * len(sizes)


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_our_client_with_loss(lossy, stock_server, link):
    before = losses(lossy)
    lossy.report(link.gid(), "-C", LOSSY_ITERATIONS, "-S", LARGEST)
    assert losses(lossy) > before


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_our_server_with_loss(site, lossy, link):
    before = losses(lossy)
    assert validated(start_stock_client(site, link.gid(lossy.station), LOSSY_ITERATIONS, LARGEST)) == [LOSSY_ITERATIONS]
    assert losses(lossy) > before


def test_two_clients_with_every_fault_across_the_wrap_of_the_psn(lab, site, stock_server):
    node = start_node(lab, site, 4, {"loss": "1%", "ack-loss": "5%", "duplicate": "1%", "reorder": "1%",
                                     "first-psn": 0xFFFFFC})  # a stock client uses only two in an iteration
    clients = [start_stock_client(site, link.gid(node.station), 6, LARGEST) for link in (IPV4, IPV6)]
    node.report(IPV4.gid(), "-C", 6, "-S", LARGEST)
    assert [validated(client) for client in clients] == [[6], [6]]
    assert {"injected_fault", "out_of_sequence"} <= node.gateway.drops().keys()


def test_linux_without_a_listener(clean):
    result = clean.rping(IPV4.gid(), "-p", NO_SERVER)
    assert result.returncode == 1 and "rejects" in result.stderr and "check that an rping server" in result.stderr


def test_stock_server_with_too_small_a_buffer(site, clean):
    with serve(site.guest, SMALL_SERVER):
        result = clean.rping(IPV4.gid(), "-p", SMALL_SERVER, "-S", 100, "-W", 2)
    assert result.returncode == 1 and "needs a -S of at least 100" in result.stderr
