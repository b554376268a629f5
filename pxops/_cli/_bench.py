"""`pxops bench`: check each workload against NumPy, time both, and print the row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from statistics import geometric_mean, median
from time import perf_counter

import numpy as np

import pxops._cpu._core as _core
from pxops._cli._workloads import WORKLOADS
from pxops._config import get_num_threads
from pxops._version import __version__

SIZES = (1000, 10_000_000)
SECONDS = 0.1
# Shorter calls are timed in batches, so that reading the clock does not count.
_SHORTEST_SAMPLE = 2e-4
_FEWEST_SAMPLES = 3
_ROW = "{:<21}{:<32}{:>10}{:>10}{:>8}  {}"


def seconds_per_call(call: Callable[[], object], budget: float) -> float:
    """The median over about `budget` seconds. The first calls are a warm-up."""

    def sample(calls: int) -> float:
        start = perf_counter()
        for _ in repeat(None, calls):
            call()
        return perf_counter() - start

    calls = 1
    while sample(calls) < _SHORTEST_SAMPLE:
        calls *= 2
    samples: list[float] = []
    deadline = perf_counter() + budget
    while len(samples) < _FEWEST_SAMPLES or perf_counter() < deadline:
        samples.append(sample(calls))
    return median(samples) / calls


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def setting() -> str:
    isa = "avx2 with AVX-512" if _core.current_isa() == "avx512" else _core.current_isa()
    return f"pxops {__version__} ({isa}), NumPy {np.__version__}"


def run(names: Sequence[str], sizes: Sequence[int], budget: float) -> bool:
    """Print a table for each size, and tell whether every result was right."""
    print(f"{setting()}, thread limit {get_num_threads()}. A ratio above 1 is a gain.")
    all_right = True
    for size in sizes:
        print("\n" + _ROW.format(f"{size:,} elements", "", "NumPy", "pxops", "ratio", "result"))
        ratios = []
        for name in names:
            workload = WORKLOADS[name]
            arguments = workload.arguments(size)
            right = workload.agrees(workload.pxops(*arguments), workload.numpy(*arguments))
            theirs = seconds_per_call(partial(workload.numpy, *arguments), budget)
            ours = seconds_per_call(partial(workload.pxops, *arguments), budget)
            ratios.append(theirs / ours)
            all_right &= right
            figures = duration(theirs), duration(ours), f"{ratios[-1]:.2f}"
            verdict = "right" if right else "WRONG"
            print(_ROW.format(name, workload.summary, *figures, verdict), flush=True)
        losses = f"slower than NumPy in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
        mean = f"{geometric_mean(ratios):.2f}"
        print(_ROW.format("geometric mean", losses, "", "", mean, "").rstrip())
    return all_right
