"""The shape of the fabric: one switch, with an adapter for each host and two for subnet managers."""
from collections.abc import Sequence
from dataclasses import dataclass

from iblab.waiting import LabError

# ibsim takes ten clients. Two managers, saquery and the reader of the forwarding tables leave six.
MAX_HOSTS = 6
SWITCH_NODE = "switch"
SWITCH_GUID = 0x200000
SWITCH_LID = 3
FIRST_PORT_GUID = 0x100001


@dataclass(frozen=True)
class Adapter:
    switch_port: int
    first_lid: int

    @property
    def node(self) -> str:
        """Its name in ibsim."""
        return f"hca{self.switch_port}"

    @property
    def guid(self) -> int:
        """ibsim numbers each node and then its port, in the order of the topology file."""
        return FIRST_PORT_GUID + 2 * (self.switch_port - 1)


class Topology:
    def __init__(self, hosts: Sequence[str]) -> None:
        if not 1 <= len(hosts) <= MAX_HOSTS:
            raise LabError(f"a fabric has 1 to {MAX_HOSTS} hosts, not {len(hosts)}")
        if len(set(hosts)) != len(hosts):
            raise LabError("two hosts have the same name")
        self.hosts = {name: Adapter(port, SWITCH_LID + port) for port, name in enumerate(hosts, 1)}
        self.managers = [Adapter(len(hosts) + lid, lid) for lid in (1, 2)]
        self.adapters = [*self.hosts.values(), *self.managers]

    def host(self, name: str) -> Adapter:
        if name not in self.hosts:
            raise LabError(f"there is no host '{name}'; the hosts are {', '.join(self.hosts)}")
        return self.hosts[name]

    def for_ibsim(self) -> str:
        lines = [f'Switch {len(self.adapters)} "{SWITCH_NODE}"']
        lines += [f'[{adapter.switch_port}] "{adapter.node}"[1]' for adapter in self.adapters]
        for adapter in self.adapters:
            lines += ["", f'Hca 1 "{adapter.node}"', f'[1] "{SWITCH_NODE}"[{adapter.switch_port}]']
        return "\n".join(lines) + "\n"
