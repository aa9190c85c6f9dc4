"""OVS-DPDK doing the gateway's jobs, with VXLAN in the place of RoCE. It runs in a network namespace of its own."""
from collections.abc import Iterator
from contextlib import contextmanager

from gwbench.addresses import FAR_LAN, GATEWAY, SENDER, UNDERLAY, VNI, mac
from gwbench.bench import Bench
from gwbench.configs import FABRIC_MTU, Pair
from gwbench.namespaces import namespace
from gwbench.rivals import OVS
from gwbench.session import Process

SWITCH = OVS / "usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
_TOOLS = OVS / "usr/bin"
_IN, _OUT = 1, 2  # the OpenFlow ports of the bridge `router`


def _bridge(name: str, *settings: str) -> list[str]:
    return ["--", "add-br", name, "--", "set", "Bridge", name, "datapath_type=netdev", "fail_mode=secure", *settings]


def _port(bridge: str, name: str, number: int, *settings: str) -> list[str]:
    return ["--", "add-port", bridge, name, "--", "set", "Interface", name, f"ofport_request={number}", *settings]


def _layout(job: str, devices: Pair) -> list[str]:
    """The side that carries VXLAN has its device on the bridge `underlay`, and a tunnel on `router` in its stead."""
    words = _bridge("router")
    for name, number, device, tunnel_job in zip(("near", "far"), (_IN, _OUT), devices, ("decap", "encap")):
        dpdk = ["type=dpdk", f'options:dpdk-devargs="{device}"']
        if job == tunnel_job:
            remote = f"{UNDERLAY}.{SENDER}" if job == "encap" else "flow"
            words += _bridge("underlay", f'other_config:hwaddr="{mac(UNDERLAY, GATEWAY)}"')
            mtu = [f"mtu_request={FABRIC_MTU}"] if job == "encap" else []  # only what it sends is held to the MTU
            words += _port("underlay", name, 1, *dpdk, *mtu)
            words += _port("router", "tunnel", number, "type=vxlan", f"options:remote_ip={remote}",
                           f"options:key={VNI}")
        else:
            words += _port("router", name, number, *dpdk)
    return words


@contextmanager
def switch(bench: Bench, job: str, devices: Pair) -> Iterator[Process]:
    session = bench.session
    folder = session.new_folder()
    environment = {name: str(folder) for name in ("OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR")}
    environment["LD_LIBRARY_PATH"] = ":".join(map(str, OVS.glob("usr/lib/*-linux-*")))

    def tool(name: str, *arguments: str) -> None:
        session.run([_TOOLS / name, *arguments], environment)

    eal = f"--file-prefix {session.instance_of(folder)} --no-pci --no-huge --legacy-mem -m 3072"
    control_cpu = min(bench.cpus.control, 127)  # DPDK's masks end there, and OVS takes no --lcores
    settings = {"dpdk-init": "true", "dpdk-extra": f'"{eal}"', "dpdk-lcore-mask": f"{1 << control_cpu:x}",
                "pmd-cpu-mask": f"{1 << bench.cpus.worker:x}",
                "emc-insert-inv-prob": "1",  # every flow enters its fastest cache at once
                "max-idle": "3600000"}  # and stays there while other programs have their turns
    tool("ovsdb-tool", "create", f"{folder}/conf.db", f"{OVS}/usr/share/openvswitch/vswitch.ovsschema")
    database = [str(OVS / "usr/sbin/ovsdb-server"), f"{folder}/conf.db", f"--remote=punix:{folder}/db.sock"]
    with namespace(session) as place, session.running("ovsdb-server", database, environment=environment):
        session.eventually((folder / "db.sock").exists)
        tool("ovs-vsctl", "--retry", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
             *(f"other_config:{name}={value}" for name, value in settings.items()))
        command = place.inside([SWITCH, f"--unixctl={folder}/control"])
        with session.running("OVS", command, folder, environment) as process:
            tool("ovs-vsctl", *_layout(job, devices))
            if job != "route":
                place.run(f"ip address add {UNDERLAY}.{GATEWAY}/24 dev underlay", "ip link set underlay up")
                control = ["ovs-appctl", f"--target={folder}/control"]
                tool(*control, "ovs/route/add", f"{UNDERLAY}.0/24", "underlay")
                tool(*control, "tnl/neigh/aging", "3600")
                tool(*control, "tnl/neigh/set", "underlay", f"{UNDERLAY}.{SENDER}", mac(UNDERLAY, SENDER))
                tool("ovs-ofctl", "add-flow", "underlay", "in_port=LOCAL,actions=output:1")
                tool("ovs-ofctl", "add-flow", "underlay", "in_port=1,actions=LOCAL")
            tool("ovs-ofctl", "add-flow", "router", f"in_port={_IN},ip,nw_dst={FAR_LAN}.0/24,"
                 f"actions=dec_ttl,mod_dl_dst:{mac(FAR_LAN, SENDER)},output:{_OUT}")
            yield process
