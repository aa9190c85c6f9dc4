"""Runs the switch in a process of its own, so that nothing a test does can hold it up, and calls its methods there."""
import asyncio
import inspect
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from iblab.processes import Processes
from iblab.switch import Switch
from iblab.topology import Topology
from iblab.waiting import PATIENCE, LabError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class SwitchProcess:
    def __init__(self, processes: Processes, topology: Topology, capture: Path | None) -> None:
        self._log = processes.folder / "switch.log"
        self._lock = threading.Lock()
        self._connection, theirs = Pipe()
        with theirs:
            processes.start([sys.executable, "-B", "-m", __name__], self._log, stdin=theirs.fileno(),
                            environment={"PYTHONPATH": str(Path(__file__).resolve().parents[1])})
        self._connection.send((topology, capture))

    def close(self) -> None:
        self._connection.close()

    def poll(self) -> None:
        """Returns once the switch has read ibsim's tables afresh, and told the hosts of any change."""
        self._exchange((Switch.poll, (), {}))

    def call(self, method: Callable[Concatenate[Switch, Arguments], Result], *arguments: Arguments.args,
             **keywords: Arguments.kwargs) -> Result:
        return cast(Result, self._exchange((method, arguments, keywords)))

    def _exchange(self, call: object) -> object:
        with self._lock:
            try:
                self._connection.send(call)
                if self._connection.poll(PATIENCE):
                    return self._connection.recv()
            except (EOFError, OSError):
                pass
        raise LabError(f"the switch does not answer; its log says:\n{self._log.read_text()}")


async def _answer_calls(switch: Switch, connection: Connection) -> None:
    readable = asyncio.Event()
    asyncio.get_running_loop().add_reader(connection.fileno(), readable.set)
    while await readable.wait():
        readable.clear()
        if connection.poll():
            method, arguments, keywords = connection.recv()
            result = method(switch, *arguments, **keywords)
            connection.send(await result if inspect.isawaitable(result) else result)


def _abort(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio would log the exception and carry on, with a switch that half works."""
    loop.default_exception_handler(context)
    os._exit(1)


async def _serve(connection: Connection) -> None:
    asyncio.get_running_loop().set_exception_handler(_abort)
    switch = Switch(*connection.recv())
    try:
        await asyncio.gather(switch.run(), _answer_calls(switch, connection))
    except EOFError:
        pass


if __name__ == "__main__":
    asyncio.run(_serve(Connection(sys.stdin.fileno())))
