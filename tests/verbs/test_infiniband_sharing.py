"""The kernel's own IPoIB interface on the gateway's port. The SA has one membership for both, and counts no users."""
from harness.packets import BROADCAST
from harness.roce import mgid
from harness.waiting import wait_for_value, wait_until
from infiniband_site import KERNEL_ADDRESS
from linux_site import IB0, LAN, assert_reachable, wait_until_both_are_members
from scripted_host import FULL_MEMBER

GROUP = "239.4.5.6"


def membership(ib, group):
    return ib.fabric.members(mgid(group)).get(ib.fabric.port("gateway").gid, 0)


def leaves(ib):
    return [request for request in ib.fabric.sa_requests("gateway") if request.is_leave]


def assert_kernel_is_found_by_broadcast(ib):
    ib.guest.run(f"ip neighbor flush dev ib0 && ping -c 1 -W 15 {KERNEL_ADDRESS}")


def test_kernel_interface_works_beside_the_gateway_and_after_it(ib):
    with ib.kernel_interface():
        assert ib.port()["adapter"]["shared"]
        assert_kernel_is_found_by_broadcast(ib)
        assert_reachable(ib)
        ib.machine.run(f"ip route add {LAN.node[4]} via {IB0.gateway[4]} && ping -c 1 -W 15 {LAN.node[4]}")

        ib.fabric.clear_records()
        ib.gateway.stop()
        assert membership(ib, BROADCAST) == FULL_MEMBER and not leaves(ib)
        assert_kernel_is_found_by_broadcast(ib)
        ib.start_gateway()


def test_group_that_the_kernel_holds_too_is_only_detached(ib):
    with ib.kernel_interface():
        ib.machine.run(f"ip address add {GROUP}/32 dev ib0 autojoin")
        wait_for_value(lambda: membership(ib, GROUP), FULL_MEMBER)
        wait_until_both_are_members(ib)
        attached = ib.live_objects()["live_user_attachments"]
        ib.gateway.ask(multicast="join", group=GROUP, interface="ib0")
        wait_for_value(lambda: ib.live_objects()["live_user_attachments"], attached + 1)
        ib.fabric.clear_records()
        ib.gateway.ask(multicast="leave", group=GROUP, interface="ib0")
        wait_for_value(lambda: ib.gateway.show("multicast", group=mgid(GROUP)), [])
        assert ib.live_objects()["live_user_attachments"] == attached
        assert membership(ib, GROUP) == FULL_MEMBER and not leaves(ib)


def test_membership_that_the_kernel_cancels_is_repaired(ib):
    with ib.kernel_interface():
        ib.fabric.clear_records()
    broadcast = lambda request: str(request.gid) == mgid(BROADCAST)  # noqa: E731
    cancelled = wait_until(lambda: list(filter(broadcast, leaves(ib))), "the kernel leaves the broadcast group")[0]
    wait_until(lambda: any(request.is_join and broadcast(request) and request.time > cancelled.time
                           for request in ib.fabric.sa_requests("gateway")), "the gateway joins it again")
    ib.wait_for_warning("when the kernel's interface leaves a group")
    wait_until_both_are_members(ib)
    ib.guest.run("ip neighbor flush dev ib0")
    assert_reachable(ib)


def test_solicitations_make_no_membership_that_could_not_be_given_up(ib):
    ib.fabric.clear_records()
    sent = ib.machine.counters()["user_sends"]
    ib.hosts[LAN].run("ping", "-c", 1, "-W", 0.1, "2001:db8:3::dead", check=False)
    wait_until(lambda: ib.neighbor("2001:db8:3::dead", "state") and ib.machine.counters()["user_sends"] > sent,
               "the gateway solicits")
    assert not [each for each in ib.fabric.sa_requests("gateway") if each.is_join and str(each.gid).endswith("dead")]


def test_port_that_is_not_shared_leaves_its_groups(ib):
    ib.machine.run("rmmod ib_ipoib")
    try:
        ib.restart_gateway()
        assert not ib.port()["adapter"]["shared"]
        ib.wait_until_forwarding()
        wait_until_both_are_members(ib)
        ib.gateway.stop()
        assert membership(ib, BROADCAST) == 0
    finally:
        ib.machine.run("modprobe ib_ipoib")
    ib.start_gateway()
