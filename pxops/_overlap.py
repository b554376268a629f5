"""Whether arrays share memory, decided from addresses and strides alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import inf
from types import SimpleNamespace
from typing import Any

import numpy as np

from pxops import _cpu
from pxops._backend import Array, DeviceArray

# The exact question is NP-complete; past this many candidates the answer is "they may".
_MAX_WORK = 10_000
# Trying every pair of so few arrays is quicker than sorting them out.
_FEW = 8


def address(array: Array) -> int:
    return array.address if isinstance(array, DeviceArray) else _cpu.address(array)


def bounds(array: Array, period: float = inf) -> tuple[int, int]:
    """Its first address and the one past its last, along axes with strides below `period`."""
    low = high = address(array)
    for length, stride in zip(array.shape, array.strides, strict=True):
        if -period < stride < 0:
            low += (length - 1) * stride
        elif 0 < stride < period:
            high += (length - 1) * stride
    return low, high + array.dtype.itemsize


def _phantom(array: Array) -> np.ndarray[Any, Any]:
    """A NumPy array over the same addresses, for NumPy's solver. It must never be read."""
    interface = {
        "data": (address(array), True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _solve(first: np.ndarray[Any, Any], second: np.ndarray[Any, Any]) -> bool:
    try:
        return np.shares_memory(first, second, _MAX_WORK)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def overlap(first: Array, second: Array) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return _solve(first, second)
    if not (isinstance(first, DeviceArray) and isinstance(second, DeviceArray)):
        return False
    (low, high), (other_low, other_high) = bounds(first), bounds(second)
    return low < other_high and other_low < high and _solve(_phantom(first), _phantom(second))


def any_overlap(arrays: Sequence[Array], period: float = inf) -> bool:
    """Whether two of them overlap. Slices of one array along any axis take n log n steps."""
    if len(arrays) <= _FEW:
        return _any_pair_overlaps(arrays)
    for chain in _chains(arrays, period):
        steps = (abs(s) for a in chain for n, s in zip(a.shape, a.strides, strict=True) if n > 1)
        row = max((step for step in steps if step < period), default=0)
        lows, highs = zip(*(bounds(array, row) for array in chain), strict=True)
        # If their first rows lie within one stride, the other rows only repeat that pattern.
        repeats = max(highs) - min(lows) <= row
        if any_overlap(chain, row) if repeats else _any_pair_overlaps(chain):
            return True
    return False


def _any_pair_overlaps(arrays: Sequence[Array]) -> bool:
    return any(overlap(*pair) for pair in combinations(arrays, 2))


def _chains(arrays: Sequence[Array], period: float) -> Iterator[list[Array]]:
    """The groups of two or more arrays whose bounds run into each other."""
    chains: list[list[Array]] = []
    end = -inf
    for (low, high), index in sorted((bounds(a, period), i) for i, a in enumerate(arrays)):
        if low >= end:
            chains.append([])
        chains[-1].append(arrays[index])
        end = max(end, high)
    return (chain for chain in chains if len(chain) > 1)


def same_elements(first: Array, second: Array) -> bool:
    return (
        address(first) == address(second)
        and first.shape == second.shape
        and first.dtype.itemsize == second.dtype.itemsize
        and all(
            length == 1 or own == other
            for length, own, other in zip(first.shape, first.strides, second.strides, strict=True)
        )
    )


def overlaps_itself(array: Array) -> bool:
    if array.size == 0 or (isinstance(array, np.ndarray) and array.flags.forc):
        return False
    reach = array.dtype.itemsize
    for step, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and step < reach:
            break
        reach += (length - 1) * step
    else:
        return False
    # Two elements that collide differ first on some axis, where one of them can be moved to 0.
    rest = _phantom(array)
    while rest.ndim:
        if _solve(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False
