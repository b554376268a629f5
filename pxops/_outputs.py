"""The rules of `out=`: what it must be, and how inputs are kept safe from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pxops._backend import Array, DeviceArray, DType, Shape
from pxops._call import Call, backend_of, rebuilt
from pxops._dtypes import shown
from pxops._overlap import any_overlap, overlap, overlaps_itself, same_elements
from pxops._shapes import require_shape


def writable(call: Call, out: Any) -> Array:
    if not isinstance(out, (np.ndarray, DeviceArray)):
        raise TypeError(f"{call.name}: out must be an array, got {type(out).__name__}")
    if isinstance(out, np.ndarray):
        if backend_of(out) is not call.backend:
            raise TypeError(f"{call.name}: out is on the host, and other arguments are on a GPU")
        if not out.flags.writeable:
            raise ValueError(f"{call.name}: out is read-only")
    if overlaps_itself(out):
        raise ValueError(
            f"{call.name}: out overlaps itself (shape {out.shape}, strides {out.strides})"
        )
    return out


def checked(call: Call, out: Any, shape: Shape, dtype: DType) -> Array:
    call.refuse_masked("out", out)
    array = writable(call, out)
    require_shape(call.name, "out", array.shape, shape)
    if array.dtype != dtype:
        raise TypeError(f"{call.name}: out has dtype {shown(array.dtype)}, expected {shown(dtype)}")
    return array


def output(call: Call, out: Any, shape: Shape, dtype: DType) -> Array:
    """The array to write: `out` if it is fit, or a new one for None."""
    return call.backend.empty(shape, dtype) if out is None else checked(call, out, shape, dtype)


def listed(out: Any) -> Sequence[Any]:
    """The arrays in the `out=` of a function with several results."""
    return out if isinstance(out, (list, tuple)) else (out,)


def outputs(
    call: Call, out: Any, shapes: Sequence[Shape], dtype: DType, needs: Sequence[bool]
) -> list[Array | None]:
    """As `output` for several results, with None for those that are not needed."""
    if out is None:
        out = [None] * len(shapes)
    if not isinstance(out, (list, tuple)):
        raise TypeError(
            f"{call.name}: out must be a list or tuple with an array or None for each result, "
            f"got {type(out).__name__}"
        )
    if len(out) != len(shapes):
        raise ValueError(f"{call.name}: out has {len(out)} entries for {len(shapes)} results")
    results = [
        output(call, given, shape, dtype) if need else None
        for given, shape, need in zip(out, shapes, needs, strict=True)
    ]
    written = [a for a, need in zip(out, needs, strict=True) if need and a is not None and a.size]
    if any_overlap(written):
        raise ValueError(f"{call.name}: the arrays in out overlap each other")
    return results


def _copied(array: Array) -> Array:
    backend = backend_of(array)
    copy = backend.empty(array.shape, array.dtype)
    backend.copy(array, copy)
    return copy


def safe_from(out: Any, operand: Any, *, in_place: bool = False) -> Any:
    """`operand`, or a copy of it if writing the checked `out=` argument could change it.

    With `in_place`, each element is read just before its own place is written, so `out` may be
    the operand itself.
    """
    if out is None or not isinstance(operand, (np.ndarray, DeviceArray)):
        return operand
    for array in listed(out):
        if array is None or (in_place and same_elements(operand, array)):
            continue
        if overlap(operand, array):
            return rebuilt(operand, _copied)
    return operand


def delivered(call: Call, result: Any, out: Any) -> Any:
    """A result that NumPy made, moved into `out` if there is one."""
    if out is None:
        return result
    checked(call, out, result.shape, result.dtype)
    out[...] = result
    return out


def all_delivered(results: Sequence[Any], outs: Sequence[Any]) -> tuple[Any, ...]:
    """Results that NumPy made, moved into the arrays from `outputs`."""
    for result, out in zip(results, outs, strict=True):
        if out is not None:
            out[...] = result
    return tuple(outs)
