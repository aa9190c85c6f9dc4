"""Network namespaces. They have no names, so each goes with its last process and none can be left behind."""
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gwbench.session import Command, Session


@dataclass(frozen=True)
class Namespace:
    session: Session
    pid: int

    def inside(self, command: Command) -> Command:
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net", *command]

    def run(self, *lines: str) -> None:
        for line in lines:
            self.session.run(self.inside(line.split()))


@contextmanager
def namespace(session: Session) -> Iterator[Namespace]:
    command = ["unshare", "--net", "sh", "-c", "echo made && exec sleep infinity"]
    with session.running("the holder of a network namespace", command) as holder:
        # Until then, entering it would mean entering the machine's own.
        if not session.eventually(lambda: holder.output() == "made\n"):
            raise holder.failure("did not start")
        yield Namespace(session, holder.child.pid)
