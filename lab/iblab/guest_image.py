"""The guest's kernel and initramfs, made on demand and kept in build/guest. Run this module to make them ahead."""
import fcntl
import hashlib
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from iblab.guest_packages import Kernel, fetch_kernel, find_tool, run_tool
from iblab.waiting import LabError

CHECKOUT = Path(__file__).resolve().parents[2]
SOURCES = CHECKOUT / "lab/guest"
CACHE = CHECKOUT / "build/guest"
COMPILER = "gcc-12"  # the kernel's own
PROGRAM_FLAGS = ("-O2", "-Wall", "-Wextra", "-Werror", "-s")
VERBS_SELF_TEST_SOURCES = sorted(SOURCES.glob("verbs_selftest/*.c"))

_MODULES_BY_STAGE = {"virtio": ("virtio_pci", "virtio_net", "virtio_console", "9pnet_virtio", "9p", "overlay"),
                     "verbs": ("ib_uverbs", "ib_umad"), "ipoib": ("ib_ipoib",)}


@dataclass(frozen=True)
class Image:
    kernel: Kernel
    initramfs: Path


def _hand_over(*paths: Path) -> None:
    """What root makes in a user's checkout must remain the user's to replace."""
    if os.geteuid() == 0:
        owner = CHECKOUT.stat()
        for path in paths:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


@contextmanager
def _locked(cache: Path) -> Iterator[None]:
    missing = [folder for folder in (cache, *cache.parents) if not folder.exists()]
    cache.mkdir(parents=True, exist_ok=True)
    _hand_over(*missing)
    descriptor = os.open(cache, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _draft(cache: Path) -> Iterator[Path]:
    """Results get their names only when they are whole, so an interrupted run leaves nothing that looks finished."""
    folder = cache / "draft"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    _hand_over(folder)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def prepare_kernel(cache: Path = CACHE) -> Kernel:
    """Once there is one it is kept, so that later runs need neither apt nor a network."""
    with _locked(cache):
        if kept := sorted(cache.glob("*-amd64")):
            return Kernel(kept[-1])
        with _draft(cache) as draft:
            release = fetch_kernel(draft)
            _hand_over(*draft.rglob("*"))
            return Kernel(draft.rename(cache / release))


def _digest_of_sources() -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(SOURCES.rglob("*")):
        if path.is_file() and not path.name.startswith("."):
            digest.update(b"%s\0%s\0" % (bytes(path.relative_to(SOURCES)), path.read_bytes()))
    return digest.hexdigest()[:16]


def _build_modules(kernel: Kernel, destination: Path) -> None:
    find_tool(COMPILER)
    with kernel.headers() as headers:
        sources = shutil.copytree(SOURCES, headers.parent / "iblab")
        # BTF would need pahole and the kernel's debug information.
        run_tool("make", "--silent", f"--jobs={len(os.sched_getaffinity(0))}", "-C", headers, f"M={sources}",
                 "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
        for module in sources.glob("*.ko"):
            shutil.copy(module, destination)


def _add_modules(kernel: Kernel, folder: Path) -> None:
    """A file for each stage tells init what to load, and in which order."""
    folder.mkdir()
    _build_modules(kernel, folder)
    for stage, names in _MODULES_BY_STAGE.items():
        modules = [module for module in kernel.files_of(names) if not (folder / module.name).exists()]
        for module in modules:
            shutil.copy(module, folder)
        (folder / stage).write_text("".join(f"{module.name}\n" for module in modules))


def _make_initramfs(kernel: Kernel, draft: Path) -> Path:
    root = draft / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(kernel.busybox, root / "bin")
    shutil.copyfile(SOURCES / "init", root / "init")
    (root / "init").chmod(0o755)
    run_tool(COMPILER, *PROGRAM_FLAGS, "-static", "-o", root / "agent", SOURCES / "agent.c")
    run_tool(COMPILER, *PROGRAM_FLAGS, "-o", root / "verbs_selftest", *VERBS_SELF_TEST_SOURCES, "-libverbs")
    _add_modules(kernel, root / "modules")

    archive = draft / "initramfs"
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    run_tool(str(kernel.busybox), "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive, folder=root, stdin=names)
    return archive


def prepare_image(cache: Path = CACHE) -> Image:
    """The first call downloads, so it must be made outside the lab's network namespaces."""
    kernel = prepare_kernel(cache)
    initramfs = kernel.folder / f"initramfs-{_digest_of_sources()}"
    with _locked(cache):
        if not initramfs.exists():
            with _draft(cache) as draft:
                _hand_over(_make_initramfs(kernel, draft).rename(initramfs))
    return Image(kernel, initramfs)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinding removes the temporary folders
    try:
        print(prepare_image().initramfs)
    except LabError as error:
        sys.exit(str(error))
