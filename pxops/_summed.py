"""Gradients of broadcast inputs: another primitive, then a sum down to the input's shape."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from pxops._backend import Array, Bits, DType, Shape
from pxops._call import Call


def require_summable(call: Call, dtype: DType, shape: Shape, outs: Sequence[Array | None]) -> None:
    if dtype.kind == "M" and any(out is not None and out.size != prod(shape) for out in outs):
        raise TypeError(f"{call.name}: a broadcast input's gradient is a sum, and {dtype} has none")


def _at_shape(call: Call, out: Array, shape: Shape) -> Array:
    """`out`, which lacks only leading axes of length 1, seen at the full shape."""
    if out.shape == shape:
        return out
    return call.backend.view(out, shape, (0,) * (len(shape) - out.ndim) + out.strides)


def blend_gradient(call: Call, bits: Bits, side: bool, grad: Array, out: Array | None) -> None:
    """out = `grad` where `bits` equals `side`, else zero."""
    if out is None or out.size == 0:
        return
    zero = np.zeros((), grad.dtype)
    x, y = (grad, zero) if side else (zero, grad)
    if out.size == grad.size:
        call.backend.blend(bits, x, y, _at_shape(call, out, grad.shape))
    else:
        call.backend.sum_blend(bits, x, y, grad.shape, out)


def expand_gradient(call: Call, bits: Bits, grad: Array, shape: Shape, out: Array) -> None:
    """out = `grad` at the selected places of `shape`, else zero."""
    if out.size == 0:
        return
    if out.size == prod(shape):
        call.backend.expand(bits, grad, np.zeros((), grad.dtype), _at_shape(call, out, shape))
    else:
        call.backend.sum_expand(bits, grad, shape, out)
