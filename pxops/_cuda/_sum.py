"""Summing a sequence of terms along the axes that an array broadcasts over."""

from math import gcd, prod
from typing import Any

import numpy as np

from pxops._backend import DType, Shape
from pxops._cuda._arrays import CudaArray, ceil_divide, empty
from pxops._cuda._compiler import THREADS, WARP
from pxops._cuda._operands import Operand, composed, layout, merged, number, view
from pxops._rules import c_strides

# Enough to fill a large GPU. It is the same on every card, so that the sums are too.
_BLOCKS = 1024
# The fewest packs that a thread adds up before more blocks share the sum.
_PACKS_PER_THREAD = 16


def sum_to(
    terms: Operand, dtype: DType, shape: Shape, out: CudaArray, counts: Any = None, repeats: int = 1
) -> None:
    """`terms` lists elements of `dtype` in the C order of `shape`. The rest is as in `total`."""
    if not out.size:
        return
    backend = out.backend
    if 0 in shape:
        zeros = view(np.zeros((), dtype), out.shape)
        return sum_to(zeros, dtype, out.shape, out, counts, repeats)
    axes = zip(shape, c_strides(shape, 1), (1,) * (len(shape) - out.ndim) + out.shape, strict=True)
    kept: list[tuple[int, int]] = []
    summed: list[tuple[int, int]] = []
    for length, stride, own in axes:
        (summed if own == 1 else kept).append((length, stride))
    kept, summed = merged(kept), merged(summed)
    length = prod(shape) // out.size

    is_along = not kept or kept[-1][1] != 1
    pack_length = terms.pack_length
    if kept:
        # A pack must not cross the end of the fastest axis.
        pack_length = gcd((summed if is_along else kept)[-1][0], pack_length)
    packs = ceil_divide(length, pack_length) if is_along else length
    slots = out.size if is_along else out.size // pack_length
    most_lanes = THREADS if is_along else THREADS // min(_power_of_two(slots), WARP)
    lanes = min(_power_of_two(ceil_divide(packs, 4)), most_lanes)
    blocks = ceil_divide(slots, THREADS // lanes)
    splits = max(min(_BLOCKS // blocks, packs // (lanes * _PACKS_PER_THREAD)), 1)

    total, divides = _total(out.dtype), counts is not None and splits == 1
    target = out if splits == 1 else empty(backend, (splits * out.size,), total)
    types = ",".join(map(number, (dtype, total, target.dtype)))
    job = composed(
        "Sum",
        terms,
        view(target),
        _layout(kept),
        _layout(summed),
        view(counts if divides else np.zeros((), np.uint8), out.shape),
        options=f",{types},{pack_length},{is_along:d},{divides:d}",
        more=(out.size, length, lanes, splits, repeats),
    )
    backend.launch("sum.cu", job.type, blocks * splits, job.fields)
    if splits > 1:
        sum_to(view(target), total, (splits, *out.shape), out, counts, repeats)


def _layout(axes: list[tuple[int, int]]) -> Operand:
    capacity, fields = layout(axes)
    return Operand(f"Layout<{capacity}>", fields)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _total(dtype: DType) -> DType:
    if dtype.kind in "biu":
        return np.dtype(np.uint64)
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
