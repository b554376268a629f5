"""The thread limit, the instruction set, and the environment variables that set them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import pxops._cpu._core as _core
from pxops._cpu import _team
from pxops._rules import integer
from pxops._version import __version__

# `show_config` gives this table as an extension of avx2, which it shares most of its steps with.
_AVX512 = "avx512"


def _isas() -> list[str]:
    return [name for name in _core.available_isas() if name != _AVX512]


def set_num_threads(n: int | None) -> None:
    """Use at most `n` threads in this process, in place of the usual limits. None resets.

    Other libraries' thread counts are left alone.

    >>> px.set_num_threads(1)
    >>> px.get_num_threads()
    1
    >>> px.set_num_threads(None)
    """
    count = 0 if n is None else integer("set_num_threads", "n", n)
    if n is not None and count < 1:
        raise ValueError(f"set_num_threads: n must be at least 1, got {count}")
    _team.set_limit(min(count, sys.maxsize))


def get_num_threads() -> int:
    """The thread limit now in force.

    It is the one from `set_num_threads` or `PXOPS_NUM_THREADS`. Without those it is OpenMP's,
    within the CPU affinity and the container's quota.
    An OpenMP runtime that knows `OMP_THREAD_LIMIT` caps them all by it.
    """
    return int(_team.get_limit())


def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Print the configuration, or return it for `mode="dicts"`.

    `avx512` tells whether the `avx2` kernels are extended with AVX-512.

    >>> px.show_config(mode="dicts")["isa"] in ("scalar", "avx2", "neon")
    True
    """
    config = {
        "version": __version__,
        "numpy": np.__version__,
        "isa": "avx2" if _core.current_isa() == _AVX512 else _core.current_isa(),
        "isas": _isas(),
        "avx512": _core.current_isa() == _AVX512,
        "threads": get_num_threads(),
        "openmp": _team.HAS_OPENMP,
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f"show_config: mode must be 'stdout' or 'dicts', got {mode!r}")
    config["isas"] = ", ".join(_isas())
    if not _team.HAS_OPENMP:
        config["openmp"] = "False (built without OpenMP: large calls start plain threads)"
    for key, value in config.items():
        print(f"{key + ':':9}{value}")
    return None


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's calls on this thread, for callers that already fill the cores."""
    previous = _team.set_serial(True)
    try:
        yield
    finally:
        _team.set_serial(previous)


def _read_environment() -> None:
    if isa := os.environ.get("PXOPS_ISA"):
        if isa not in (available := _core.available_isas()):
            raise ImportError(f"PXOPS_ISA={isa!r} is not one of this CPU's: {available}")
        _core.use_isa(isa)
    if threads := os.environ.get("PXOPS_NUM_THREADS", "").strip():
        if not threads.isdecimal() or int(threads) < 1:
            raise ValueError(f"PXOPS_NUM_THREADS must be a positive integer, got {threads!r}")
        set_num_threads(int(threads))


_read_environment()
