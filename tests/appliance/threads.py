"""Makes one thread of a gateway hang."""
import ctypes
import os
from contextlib import contextmanager
from pathlib import Path

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


def thread_named(gateway, name):
    return next(int(task.name) for task in Path(f"/proc/{gateway.process.pid}/task").iterdir()
                if (task / "comm").read_text().strip() == name)


@contextmanager
def frozen(thread):
    """Stops one thread wherever it is, as a debugger would."""
    def ptrace(request):
        assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0

    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH)
