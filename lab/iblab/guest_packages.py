"""Debian's kernel and busybox: downloaded and unpacked, never installed. None of this needs root."""
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from iblab.waiting import LabError

_PACKAGE_OF_TOOL = {"apt-cache": "apt", "apt-get": "apt", "dpkg-deb": "dpkg", "depmod": "kmod", "modprobe": "kmod",
                    "qemu-system-x86_64": "qemu-system-x86", "ip": "iproute2", "setpriv": "util-linux"}
_PATIENCE = 1800  # seconds, for a download over a slow line
_XZ_MAGIC = b"\xfd7zXZ\x00"
# Most of the bulk, and of no use under QEMU.
_UNWANTED_MODULES = ("sound", "drivers/gpu", "drivers/iio", "drivers/media", "drivers/net/ethernet",
                     "drivers/net/wireless", "drivers/scsi", "drivers/staging", "drivers/usb")


def find_tool(tool: str) -> str:
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if path is None:
        raise LabError(f"{tool} is missing: install the package {_PACKAGE_OF_TOOL.get(tool, tool)}")
    return path


def run_tool(tool: str, *arguments: Path | str, folder: Path | None = None, stdin: str = "") -> str:
    # A make or a ninja above us must not pass on its jobs and flags, and apt's words are parsed.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")} | {"LC_ALL": "C"}
    try:
        result = subprocess.run([find_tool(tool), *arguments], cwd=folder, env=environment, input=stdin,
                                capture_output=True, text=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired as error:
        raise LabError(str(error)) from None
    if result.returncode != 0:
        raise LabError(f"`{tool} {' '.join(map(str, arguments))}` failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@dataclass(frozen=True)
class Kernel:
    """A folder that is named after the release."""

    folder: Path

    @property
    def release(self) -> str:
        return self.folder.name

    @property
    def executable(self) -> Path:
        return self.folder / "vmlinux"

    @property
    def busybox(self) -> Path:
        return self.folder / "busybox"

    @property
    def modules(self) -> Path:
        return self.folder / "lib/modules" / self.release

    def files_of(self, modules: Sequence[str]) -> list[Path]:
        """With their dependencies, in the order in which they load."""
        plan = run_tool("modprobe", "--config", os.devnull, "--dirname", self.folder, "--set-version", self.release,
                        "--show-depends", "--all", *modules)
        return [Path(name) for name in dict.fromkeys(re.findall(r"^insmod (.*\.ko)", plan, re.MULTILINE))]

    @contextmanager
    def headers(self) -> Iterator[Path]:
        """The folder to run Kbuild in. It is temporary because Kbuild cannot bear blanks in the checkout's path."""
        with tempfile.TemporaryDirectory(prefix="iblab-headers-") as root:
            for package in self.folder.glob("*.deb"):
                run_tool("dpkg-deb", "--extract", package, root)
            folder = Path(root, f"usr/src/linux-headers-{self.release}")
            makefile = folder / "Makefile"
            makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
            yield folder


def _dependencies(package: str, apt_options: Sequence[str]) -> list[str]:
    listing = run_tool("apt-cache", *apt_options, "depends", package)
    return re.findall(r"Depends: (linux-(?:image|headers|kbuild)-\S+)", listing)


def _download_by_lists(folder: Path, apt_options: Sequence[str]) -> str:
    images = _dependencies("linux-image-amd64", apt_options)
    if not images:
        raise LabError("apt knows no linux-image-amd64; the lab's guest needs Debian 12 on x86-64")
    release = images[0].removeprefix("linux-image-")
    headers = f"linux-headers-{release}"
    run_tool("apt-get", *apt_options, "download", images[0], headers, *_dependencies(headers, apt_options),
             "busybox-static", folder=folder)
    return release


def _download(folder: Path) -> str:
    """The system's package lists may be absent, or name a kernel that has left the mirrors. They are left alone."""
    try:
        return _download_by_lists(folder, [])
    except LabError:
        for partial in folder.iterdir():
            partial.unlink()
    with tempfile.TemporaryDirectory(prefix="iblab-apt-") as lists:
        Path(lists, "partial").mkdir()
        options = ["-o", f"Dir::State::Lists={lists}", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
        complaint = ""
        try:
            run_tool("apt-get", *options, "update")
        except LabError as error:
            complaint = f"\nBefore that, {error}"  # it may be about a source that we do not need
        try:
            return _download_by_lists(folder, options)
        except LabError as error:
            raise LabError(f"cannot download the guest's kernel: {error}{complaint}") from None


def _unpack(folder: Path, release: str) -> None:
    unpacked = folder / "unpacked"
    for package in *folder.glob("linux-image-*.deb"), *folder.glob("busybox-static_*.deb"):
        run_tool("dpkg-deb", "--extract", package, unpacked)
        package.unlink()
    (unpacked / "bin/busybox").rename(folder / "busybox")
    (unpacked / "lib").rename(folder / "lib")
    for unwanted in _UNWANTED_MODULES:
        shutil.rmtree(folder / "lib/modules" / release / "kernel" / unwanted, ignore_errors=True)
    run_tool("depmod", "--basedir", folder, release)

    # QEMU can start the bare kernel, which saves the seconds that an emulated CPU takes to decompress it.
    compressed = (unpacked / f"boot/vmlinuz-{release}").read_bytes()
    payload = compressed[compressed.index(_XZ_MAGIC + b"\x00"):]
    (folder / "vmlinux").write_bytes(lzma.LZMADecompressor().decompress(payload))
    shutil.rmtree(unpacked)


def fetch_kernel(folder: Path) -> str:
    """Fills an empty folder with what a Kernel needs, and returns the release."""
    release = _download(folder)
    _unpack(folder, release)
    return release
