"""Whether arrays share memory, decided from addresses and strides alone."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from pxops import _cpu
from pxops._backend import Array, DeviceArray

# The exact question is NP-complete; past this many candidates the answer is "they may".
_MAX_WORK = 10_000


def address(array: Array) -> int:
    return array.address if isinstance(array, DeviceArray) else _cpu.address(array)


def bounds(array: Array) -> tuple[int, int]:
    low = high = address(array)
    for length, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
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
