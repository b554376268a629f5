"""What Linux and the environment say about this process, its CPUs and its threads."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

_FORKED_WITHOUT_EXEC = 0x40
_UNIT_SHIFTS = {"B": 0, "K": 10, "": 10, "M": 20, "G": 30}


def _read(*path: str) -> str:
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _cgroup_folders(root: str) -> Iterator[str]:
    """This process's CPU cgroups and their ancestors, any of which may hold a quota."""
    for line in _read(root, "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = [part for part in path.split("/") if part]
        for mount in {controllers, controllers and "cpu"}:
            for depth in range(len(parts) + 1):
                yield os.path.join(root, "sys/fs/cgroup", mount, *parts[:depth])


def quota(root: str = "/") -> int | None:
    """The container's CPU quota, rounded up."""
    quotas = []
    for folder in _cgroup_folders(root):
        text = _read(folder, "cpu.max") or " ".join(
            _read(folder, name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        )
        match text.split():
            case [allowed, period] if allowed.isdecimal() and period.isdecimal() and int(period):
                quotas.append(max(1, -(-int(allowed) // int(period))))
    return min(quotas, default=None)


def cpu_limit(has_openmp: bool) -> int:
    """The machine's CPUs, within the quota and, where no runtime reads them, OpenMP's variables."""
    names = () if has_openmp else ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT")
    asked = [re.match(r"\s*([1-9]\d*)", os.getenv(name, "")) for name in names]
    limits = [os.cpu_count(), quota(), *(int(count[1]) for count in asked if count)]
    return min(filter(None, limits), default=1)


def may_be_forked() -> bool:
    """Whether this process may be a copy of its parent. Sandboxes hide the flags, or give 0."""
    # qemu makes up the process's own file, but not that of its main thread.
    fields = _read(f"/proc/self/task/{os.getpid()}/stat").rpartition(")")[2].split()
    flags = int(fields[6]) if len(fields) > 6 else 0
    return bool(flags & _FORKED_WITHOUT_EXEC) if flags else sys.platform == "linux"


def openmp_stack_bytes() -> int:
    """The largest stack that a variable asks an OpenMP runtime for, or 0. None of them tells."""
    names = ("OMP_STACKSIZE", "OMP_STACKSIZE_ALL", "GOMP_STACKSIZE", "KMP_STACKSIZE")
    found = (re.match(r"\s*\+?(\d+)\s*([BKMG]?)", os.getenv(name, "").upper()) for name in names)
    sizes = (int(size[1]) << _UNIT_SHIFTS[size[2]] for size in found if size)
    return min(max(sizes, default=0), sys.maxsize)
