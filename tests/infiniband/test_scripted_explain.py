"""`isthmus explain` on InfiniBand, held to the packets that the scripted fabric gets."""
from ipaddress import ip_address

from harness.probes import explain, failure_of, ping
from harness.waiting import wait_until
from scripted_host import EXACTLY
from scripted_sa import from_sa
from scripted_site import ScriptedSite

SERVICE_LEVEL, MTU_1024 = 5, 3


def test_the_path_is_the_packets_and_a_link_that_is_not_joined_takes_none(lab):
    site = ScriptedSite(lab)
    gateway = site.configure({"interfaces": {"barred": {"port": "fabric", "pkey": 0x8010, "link-local": [],
                                                        "addresses": ["10.16.0.1/12"]}}})
    gateway.launch()
    gateway.wait_until_ready()
    wait_until(lambda: gateway.show("interfaces", name="ib0", state="up"), "ib0 is up")
    peer = site.new_peer()
    assert explain(gateway, peer.ip, "--from", "eth0")["verdict"] == "resolve"

    def narrow(_, answer):
        record = answer.record[:53] + bytes([SERVICE_LEVEL, EXACTLY | MTU_1024]) + answer.record[55:]
        return [from_sa(answer._replace(record=record))]

    with site.sa.answering(narrow, "path"):
        datagram = site.reach(peer)
    [hop] = explain(gateway, peer.ip, "--from", "eth0")["next_hops"]
    assert (hop["verdict"], hop["mode"], hop["mtu"], datagram.sl) == ("forward", "datagram", 1020, SERVICE_LEVEL)
    assert hop["path"].items() >= {"gid": str(ip_address(peer.gid)), "lid": datagram.dlid, "service_level": datagram.sl,
                                   "ib_mtu": 1024, "mac": None}.items()
    assert hop["gid_entry"].items() >= {"gid": site.sa.status.gid, "network": "InfiniBand"}.items()

    for address, reason in (peer.ip, "too_big"), ("10.16.0.2", "interface_down"):
        assert explain(gateway, address, "--from", "eth0", "--size", 1021, "--dont-fragment")["reason"] == reason
        assert failure_of(ping(gateway, address, "--size", 1021, "--dont-fragment"), "reason") == (reason,)
        before = gateway.drops()
        site.host.send(site.host.udp(address, size=1021, flags="DF"))
        wait_until(lambda: (gateway.drops() - before)[reason] == 1, f"it is dropped as {reason}")
    problem = gateway.row("interfaces", name="barred")["problem"]
    assert explain(gateway, "10.16.0.2")["next_hops"][0]["problem"] == problem
