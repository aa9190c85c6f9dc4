"""A throw-away copy of this machine's files to install into. What is written there goes when its last process ends."""
import subprocess
from pathlib import Path

from harness.environment import require_root, run

# Gateways in there keep their sockets where the harness looks for them.
SET_UP = """
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
for folder in dev proc sys; do mount --rbind /$folder root/$folder; done
mount -t tmpfs tmpfs root/run
for folder in run/isthmus run/dpdk; do
    mkdir -p -m 700 /$folder root/$folder
    mount --bind /$folder root/$folder
done
shift
for hidden; do [ ! -d "root$hidden" ] || mount -t tmpfs tmpfs "root$hidden"; done
exec chroot root sh -c 'echo ready; read -r line'
"""


class Overlay:
    def __init__(self, folder, hidden):
        require_root()
        self._command = ["unshare", "--mount", "sh", "-ec", SET_UP, "sh", folder, *hidden]

    def __enter__(self):
        self._holder = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._holder.stdout.readline() == "ready\n", "cannot mount an overlay"
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def path(self, inside):
        """How a file of it is reached from outside. Absolute symbolic links lead out again."""
        return Path(f"/proc/{self._holder.pid}/root{inside}")

    def command(self, *words):
        return ["nsenter", f"--target={self._holder.pid}", "--mount", "--root", "--wd", *map(str, words)]

    def run(self, *words, **options):
        return run(*self.command(*words), **options)
