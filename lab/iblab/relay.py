"""Carries one host's management datagrams into ibsim, and ibsim's back."""
import itertools
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple

from iblab import mads, packets
from iblab.mads import SaRequest
from iblab.sim_client import Delivery, SimClient

MAX_BACKLOG = 16384
REMEMBERED_TRANSACTIONS = 65536


class _Transaction(NamedTuple):
    original_id: int
    request: SaRequest | None


class Relay:
    """ibsim writes over the top half of a transaction ID, and two agents of a host may differ in that half only.

    So each request travels under a number of ours, and its answer gets the host's ID back.
    """

    def __init__(self, host: str, node: str, drops: Counter[str], log: deque[SaRequest],
                 deliver: Callable[[Delivery, SaRequest | None], None]) -> None:
        self.client = SimClient(node, self._from_ibsim)
        self._host = host
        self._drops = drops
        self._log = log
        self._deliver = deliver
        self._numbers = itertools.count(1)
        self._transactions: OrderedDict[int, _Transaction] = OrderedDict()

    def send(self, packet: bytes) -> None:
        mad = packets.mad_in(packet)
        if objection := packets.objection_to_mad(packet):
            self._drops[objection] += 1
        elif mads.class_of(mad) in mads.QP0_CLASSES:
            self._drops["not_a_mad"] += 1
        elif self.client.backlog >= MAX_BACKLOG:
            self._drops["manager_busy"] += 1
        else:
            if not mads.is_response(mad):
                mad = mads.with_transaction(mad, self._remember(mad))
            self.client.send(mad, packets.destination_lid(packet), packets.source_lid(packet), packets.GSI_QPN)

    def _remember(self, mad: bytes) -> int:
        request = SaRequest.parse(self._host, mad) if mads.class_of(mad) == mads.SA_CLASS else None
        if request:
            self._log.append(request)
        number = next(self._numbers) & 0xFFFFFFFF
        self._transactions[number] = _Transaction(mads.transaction_of(mad), request)
        if len(self._transactions) > REMEMBERED_TRANSACTIONS:
            self._transactions.popitem(last=False)
        return number

    def _from_ibsim(self, delivery: Delivery) -> None:
        if delivery.returned:
            self._drops["no_manager"] += 1
        elif not mads.is_response(delivery.mad):
            self._deliver(delivery, None)
        elif transaction := self._transactions.pop(mads.transaction_of(delivery.mad) & 0xFFFFFFFF, None):
            if transaction.request:
                transaction.request.status = mads.status_of(delivery.mad)
            restored = mads.with_transaction(delivery.mad, transaction.original_id)
            self._deliver(delivery._replace(mad=restored), transaction.request)
        else:
            self._drops["stray_answer"] += 1
