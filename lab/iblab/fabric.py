"""A whole fabric, as tests and the command line use it. Every operation returns once it has taken effect."""
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ipaddress import IPv6Address
from pathlib import Path

from iblab import devices
from iblab.faults import Fault
from iblab.mads import SaRequest
from iblab.manager import TOP_PRIORITY, Manager
from iblab.processes import Processes, check_machine
from iblab.simulator import Simulator, shim_environment
from iblab.status import PortState, PortStatus
from iblab.switch import Switch
from iblab.switch_process import SwitchProcess
from iblab.topology import SWITCH_GUID, SWITCH_LID, Adapter, Topology
from iblab.waiting import LabError, wait_until

DEFAULT_PARTITIONS = "Default=0x7fff, ipoib : ALL=full;"
LID_LIMIT = 30720  # the size of ibsim's unicast forwarding table


class Fabric:
    """ibsim, OpenSM and the switch, in a network namespace of their own. Their files and logs go in `folder`."""

    def __init__(self, folder: Path | str, hosts: Sequence[str], partitions: str = DEFAULT_PARTITIONS,
                 capture: Path | str | None = None) -> None:
        self.folder = Path(folder).resolve()
        self._topology = Topology(hosts)
        self.hosts = list(hosts)
        # Those that a new master asks to reregister. Take a host out to see it cope without.
        self.reregistering = set(hosts)
        self._partitions = self._with_guids(partitions)
        self._partition_file = self.folder / "partitions.conf"
        self._capture = Path(capture).resolve() if capture else None
        self._lids = {SWITCH_GUID: SWITCH_LID} | {each.guid: each.first_lid for each in self._topology.adapters}
        self._processes = Processes(self.folder)
        self.namespace = self._processes.namespace
        self._master: Manager | None = None
        self._standby: Manager | None = None
        self._master_adapter = self._topology.managers[0]
        self._unlinked: set[str] = set()
        self._taps: set[str] = set()

    def __enter__(self) -> "Fabric":
        check_machine()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write_partitions()
        with ExitStack() as started:
            started.enter_context(self._processes)
            self._simulator = Simulator(self._processes, self._topology)
            self._switch = SwitchProcess(self._processes, self._topology, self._capture)
            started.callback(self._switch.close)
            self._master = self._new_manager(self._master_adapter, TOP_PRIORITY)
            self._wait_for_new_master()
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def check_health(self) -> None:
        """Raises LabError if the switch or a manager has ended by itself. The switch does not outlive ibsim."""
        self._switch.poll()
        for manager in self._master, self._standby:
            if manager:
                manager.check_health()

    # Hosts.

    def guid_of(self, host: str) -> int:
        return self._topology.host(host).guid

    def port(self, host: str) -> PortStatus:
        """What the host was last told."""
        return self._switch.call(Switch.statuses)[self._known(host)]

    def connect(self, host: str, namespace: str, device: str) -> None:
        """Wires the host to a new veth, `device` in `namespace`. That replaces any link it had."""
        own_end = self._clear_device(host)
        devices.add_veth(self.namespace, own_end, namespace, device)
        self._switch.call(Switch.attach, host, own_end)

    def tap(self, host: str) -> str:
        """The name of the host's tap in the fabric's namespace. The first call makes it."""
        if host not in self._taps:
            devices.add_tap(self.namespace, self._clear_device(host))
            self._switch.call(Switch.attach, host, self._device_of(host))
            self._taps.add(host)
        return self._device_of(host)

    def unlink(self, host: str) -> None:
        """Pulls the cable: the port goes down, and the SA forgets its memberships."""
        self._simulator.unlink(self._topology.host(host))
        self._unlinked.add(host)
        self._sweep()

    def relink(self, host: str) -> None:
        """Without a manager the port gets no further than INIT."""
        self._simulator.relink(self._topology.host(host))
        self._unlinked.discard(host)
        self._sweep()

    def reregister(self, host: str) -> None:
        self._switch.call(Switch.reregister, self._known(host))

    # Faults.

    def add_fault(self, fault: Fault) -> int:
        """Returns the number that remove_fault takes."""
        if fault.host is not None:
            self._known(fault.host)
        return self._switch.call(Switch.add_fault, fault)

    def remove_fault(self, number: int) -> None:
        self._switch.call(Switch.remove_fault, number)

    @contextmanager
    def faulty(self, fault: Fault) -> Iterator[None]:
        number = self.add_fault(fault)
        try:
            yield
        finally:
            self.remove_fault(number)

    @contextmanager
    def paused(self, host: str) -> Iterator[None]:
        """The port stays active, and its packets wait in both directions, as on a link without credits."""
        self._switch.call(Switch.pause, self._known(host))
        try:
            yield
        finally:
            self._switch.call(Switch.resume, host)

    # Managers.

    def set_partitions(self, partitions: str) -> None:
        """Replaces OpenSM's partition file, in which {HOST} stands for that host's port GUID."""
        self._partitions = self._with_guids(partitions)
        if self._processes.is_open:
            self._write_partitions()
            self._sweep()

    def start_standby(self) -> None:
        master = self._running_master()
        if self._standby:
            raise LabError("a standby is running already")
        if master.priority == 0:
            raise LabError("no priority is left below the master's: restart it first")
        # At a lower priority, or it might be handed the subnet at once.
        adapter = next(each for each in self._topology.managers if each != master.adapter)
        self._standby = self._new_manager(adapter, master.priority - 1)
        self._standby.wait_until_standby()
        master.sweep()

    def fail_over(self, lids: Mapping[str, int] | None = None) -> None:
        """Kills the master. The standby, started first if there is none, takes over and gives hosts these `lids`."""
        master = self._running_master()
        self._plan_lids(lids or {})
        if not self._standby:
            self.start_standby()
        assert self._standby
        self._standby.assign_lids(self._lids)
        self._switch.call(Switch.forget_memberships)  # now, as hosts join again the moment that they can
        self._standby.take_over_from(master)
        self._master, self._standby = self._standby, None
        self._master_adapter = self._master.adapter
        self._wait_for_new_master()
        self._ask_to_reregister()

    def stop_manager(self) -> None:
        """Kills the master and any standby. Ports and forwarding tables stay as they are."""
        for manager in self._standby, self._master:
            if manager:
                manager.kill()
        self._master = self._standby = None
        self._switch.call(Switch.forget_memberships)

    def start_manager(self) -> None:
        """On the last master's port, so the hosts see the same SM LID."""
        if self._master:
            raise LabError("a manager is running already")
        self._master = self._new_manager(self._master_adapter, TOP_PRIORITY)
        self._wait_for_new_master()
        self._ask_to_reregister()

    def restart_manager(self) -> None:
        self.stop_manager()
        self.start_manager()

    def change_lid(self, host: str, lid: int) -> None:
        """Restarts the manager, since a running OpenSM never changes its mind about a LID."""
        self._plan_lids({host: lid})
        self.restart_manager()

    # Evidence.

    def members(self, mgid: IPv6Address | str) -> dict[IPv6Address, int]:
        """The JoinState of each member by its port GID, from the SA. One query a port, as ibsim cuts tables short."""
        group, ports = IPv6Address(mgid), self._switch.call(Switch.statuses)
        # The SA shows a group only to a port in its partition, which an IPoIB MGID names.
        pkey = int.from_bytes(group.packed[4:6], "big")
        asker = next((host for host, port in ports.items() if port.is_active_in(pkey)), None)
        join_states = {}
        for port in ports.values():
            record = self.saquery("--smkey", "1", "--mgid", str(group), "--gid", str(port.gid), "MCMR", host=asker)
            if found := re.search(r"JoinState\.+(0x\w+)", record):
                join_states[port.gid] = int(found[1], 16)
        return join_states

    def saquery(self, *arguments: str, host: str | None = None) -> str:
        """Runs it on the host's port, or else on the master's. It bypasses the switch, with its faults and records."""
        master = self._running_master()
        adapter = master.adapter if host is None else self._topology.host(host)
        return self._processes.run(["saquery", *arguments], shim_environment(adapter))

    def sa_requests(self, host: str | None = None) -> list[SaRequest]:
        """Those that the switch has relayed, oldest first."""
        wanted = self.hosts if host is None else [self._known(host)]
        return [request for request in self._switch.call(Switch.sa_requests) if request.host in wanted]

    def drops(self) -> Counter[str]:
        """Packets that the switch has dropped, by reason."""
        return self._switch.call(Switch.drops)

    def clear_records(self) -> None:
        """Starts sa_requests and drops afresh."""
        self._switch.call(Switch.clear_records)

    def _known(self, host: str) -> str:
        self._topology.host(host)
        return host

    def _device_of(self, host: str) -> str:
        return f"port{self._topology.host(host).switch_port}"

    def _clear_device(self, host: str) -> str:
        devices.remove_if_present(self.namespace, self._device_of(host))
        self._taps.discard(host)
        return self._device_of(host)

    def _with_guids(self, partitions: str) -> str:
        return re.sub(r"\{(.*?)\}", lambda name: hex(self.guid_of(name[1])), partitions)

    def _write_partitions(self) -> None:
        draft = self._partition_file.with_suffix(".new")  # OpenSM may read the file at any moment
        draft.write_text(self._partitions + "\n")
        draft.replace(self._partition_file)

    def _plan_lids(self, lids: Mapping[str, int]) -> None:
        planned = self._lids | {self.guid_of(host): lid for host, lid in lids.items()}
        if not all(0 < lid < LID_LIMIT for lid in lids.values()):
            raise LabError(f"a LID lies between 1 and {LID_LIMIT - 1}")
        if len(set(planned.values())) != len(planned):
            raise LabError("another port has that LID")
        self._lids = planned

    def _new_manager(self, adapter: Adapter, priority: int) -> Manager:
        return Manager(self._processes, self._simulator, adapter, priority, self._partition_file, self._lids)

    def _running_master(self) -> Manager:
        if not self._master:
            raise LabError("no manager is running")
        return self._master

    def _sweep(self) -> None:
        if self._master:
            self._master.sweep()
        self._wait_for_ports()

    def _wait_for_new_master(self) -> None:
        self._running_master().wait_until_master()
        self._wait_for_ports()

    def _wait_for_ports(self) -> None:
        def is_configured(host: str) -> bool:
            port = self.port(host)
            return (port.state == PortState.ACTIVE and port.lid == self._lids[port.guid]
                    and port.sm_lid == self._master_adapter.first_lid and self._switch.call(Switch.is_routed, host))

        self._switch.poll()
        if self._master:
            linked = [host for host in self.hosts if host not in self._unlinked]
            wait_until(lambda: all(map(is_configured, linked)), f"every port is active; see the logs in {self.folder}")

    def _ask_to_reregister(self) -> None:
        for host in self.hosts:
            if host in self.reregistering and host not in self._unlinked:
                self.reregister(host)
