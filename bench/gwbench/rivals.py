"""Makes l3fwd and OVS-DPDK from Debian's packages, in the build folder. Run by itself as the user, before root runs."""
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gwbench import options, progress
from gwbench.errors import BenchError, exit_on_failure
from gwbench.session import Session

FOLDER = options.ROOT / "build/bench-rivals"
L3FWD = FOLDER / "l3fwd/l3fwd"
OVS = FOLDER / "ovs"

_EXAMPLES = Path("/usr/share/dpdk/examples")
# Installing them would start a switch on the machine.
_OVS_PACKAGES = ("openvswitch-common", "openvswitch-switch", "openvswitch-switch-dpdk")
_PATIENCE = 1800  # seconds, for a download over a slow line


@contextmanager
def _making(folder: Path) -> Iterator[Path]:
    """The folder appears whole or not at all."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as parent:
        unfinished = Path(parent, folder.name)
        unfinished.mkdir()
        yield unfinished
        if not folder.exists():
            unfinished.rename(folder)


def _compile_l3fwd(session: Session) -> None:
    if not (_EXAMPLES / "l3fwd").is_dir():
        raise BenchError(f"{_EXAMPLES}/l3fwd is missing: install the package dpdk-doc, or leave l3fwd out of --rivals")
    progress.step("compiling l3fwd from DPDK's examples")
    source = Path(shutil.copytree(_EXAMPLES / "l3fwd", session.new_folder() / "l3fwd"))
    # It asks every port for RSS and checksum offload, and the pcap and null drivers have neither.
    main = source / "main.c"
    main.write_text(re.sub(r"\.(mq_mode|offloads) = RTE_ETH_(MQ_RX_RSS|RX_OFFLOAD_CHECKSUM),", "", main.read_text()))
    flags = session.run(["pkg-config", "--cflags", "--libs", "libdpdk"]).split()
    with _making(L3FWD.parent) as folder:
        session.run(["gcc", "-O3", "-DALLOW_EXPERIMENTAL_API", f"-I{_EXAMPLES}/common", "-o", folder / L3FWD.name,
                     main, *sorted(source.glob("l3fwd_*.c")), *flags, "-march=native"],
                    {"TMPDIR": str(source)}, _PATIENCE)


def _unpack_ovs(session: Session) -> None:
    progress.step("downloading and unpacking Debian's Open vSwitch")
    downloads = session.new_folder()
    try:
        session.run(["env", f"--chdir={downloads}", "apt-get", "download", *_OVS_PACKAGES], patience=_PATIENCE)
    except BenchError as error:
        raise BenchError(f"{error}\nRun `apt-get update`, or leave ovs out of --rivals") from None
    with _making(OVS) as folder:
        for package in downloads.glob("*.deb"):
            session.run(["dpkg-deb", "--extract", package, folder])


def prepare(session: Session, chosen: options.Options) -> None:
    if "compare" in chosen.parts:
        if "l3fwd" in chosen.rivals and not L3FWD.exists():
            _compile_l3fwd(session)
        if "ovs" in chosen.rivals and not OVS.exists():
            _unpack_ovs(session)


if __name__ == "__main__":
    with exit_on_failure(), Session() as opened:
        prepare(opened, options.parse())
