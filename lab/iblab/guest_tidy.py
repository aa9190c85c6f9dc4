"""Runs clang-tidy on the guest's C, for scripts/lint. The modules need the kernel's headers and its way to compile."""
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from iblab.guest_image import SOURCES, VERBS_SELF_TEST_SOURCES, prepare_kernel
from iblab.guest_packages import run_tool
from iblab.waiting import LabError


def _kernel_flags(headers: Path) -> list[str]:
    common = headers.with_name(headers.name.replace("-amd64", "-common"))
    folders = [common / "arch/x86/include", headers / "arch/x86/include/generated", common / "include",
               headers / "include", common / "arch/x86/include/uapi", headers / "arch/x86/include/generated/uapi",
               common / "include/uapi", headers / "include/generated/uapi"]
    return ["-std=gnu11", "-nostdinc", "-w", "-D__KERNEL__", "-DMODULE", '-DKBUILD_MODNAME="iblab"',
            "-DCC_USING_FENTRY", *(f"-isystem{folder}" for folder in folders),
            "-include", "linux/kconfig.h", "-include", "linux/compiler_types.h"]


def _complaints(source: Path, flags: list[str]) -> str:
    try:
        run_tool("clang-tidy-19", "--quiet", source, "--", *flags)
    except LabError as error:
        return str(error).partition("\n")[2] or f"{error}\n"  # without the long command line
    return ""


def main() -> None:
    with prepare_kernel().headers() as headers, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        flags = _kernel_flags(headers)
        programs = [SOURCES / "agent.c", *VERBS_SELF_TEST_SOURCES]
        complaints = "".join(pool.map(lambda source: _complaints(source, [] if source in programs else flags),
                                      sorted(SOURCES.rglob("*.c"))))
    sys.exit(complaints or None)


if __name__ == "__main__":
    main()
