"""Holds back the answer to a join or leave until the switch forwards accordingly.

OpenSM answers first and programs the switch afterwards. On hardware the gap is too short to matter, but here the table
has to be read back, and a joiner's first packets would be lost. What is noted here never decides where a packet goes.
"""
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from iblab.mads import SaRequest, group_in

# Seconds. The answer is let go after this, whatever the table says.
LONGEST_HOLD = 0.25


class _Held(NamedTuple):
    since: float
    mlid: int | None
    release: Callable[[], None]


class Groups:
    def __init__(self) -> None:
        self._join_states: defaultdict[int, dict[int, int]] = defaultdict(dict)  # by MLID, then by switch port
        self._mlid_of: dict[bytes, int] = {}
        self._held: deque[_Held] = deque()

    @property
    def mlids(self) -> list[int]:
        """Only these can have entries, as every join passes through the switch."""
        return list(self._join_states)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def hold(self, request: SaRequest, answer: bytes, switch_port: int, release: Callable[[], None]) -> None:
        """A refusal waits its turn too, so that the answers keep their order."""
        mlid = self._note(request, answer, switch_port) if request.status == 0 else None
        self._held.append(_Held(time.monotonic(), mlid, release))

    def release(self, table: Mapping[int, int], read_at: float) -> None:
        """Lets go, in order, the answers that the multicast table has caught up with."""
        while self._held and (oldest := self._held[0]).since < read_at:
            if oldest.mlid and not self._is_programmed(oldest.mlid, mask := table.get(oldest.mlid, 0)):
                if read_at < oldest.since + LONGEST_HOLD:
                    return
                self._drop_members_outside(oldest.mlid, mask)
            self._held.popleft().release()

    def forget(self, switch_port: int) -> None:
        """The SA has dropped the port's memberships."""
        for members in self._join_states.values():
            members.pop(switch_port, None)

    def _note(self, request: SaRequest, answer: bytes, switch_port: int) -> int | None:
        mgid, granted_mlid = group_in(answer)
        if request.is_join:  # the answer to a leave only echoes the request
            self._mlid_of[mgid] = granted_mlid
        if mlid := self._mlid_of.get(mgid):
            members = self._join_states[mlid]
            before, named = members.pop(switch_port, 0), request.join_state or 0
            if after := before | named if request.is_join else before & ~named:
                members[switch_port] = after
        return mlid

    def _is_programmed(self, mlid: int, mask: int) -> bool:
        members = self._join_states[mlid]
        expected = sum(1 << port for port in members)
        return mask == expected or (len(members) == 1 and mask == 0)  # a lone member gets no entry

    def _drop_members_outside(self, mlid: int, mask: int) -> None:
        """OpenSM evicts members without telling them, and they must not hold up every later answer."""
        self._join_states[mlid] = {port: state for port, state in self._join_states[mlid].items() if mask >> port & 1}
