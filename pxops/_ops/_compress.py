"""Selecting whole slices: `compress` along an axis, and a Mask over leading axes."""

from typing import Any

import numpy as np

from pxops._ops._choose import where_grad
from pxops._ops._declare import op
from pxops._rules import (
    RAW_BFLOAT16,
    Call,
    along_axis,
    expansion_output,
    fill_of,
    kept_rows,
    output,
    require_output,
    require_shape,
    restored_rows,
)

__all__ = ["compress", "compress_grad"]


@op(
    mask="condition",
    data="a",
    like_numpy=True,
    counted="result",
    transpose=lambda s, grad, _: compress_grad(s.condition, s.a, grad, s.axis),
)
def compress(call: Call, condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    """The slices of `a` along `axis` where the 1-D `condition` is true, as `numpy.compress`.

    Without `axis`, `a` is flattened. A condition that is too short is false for the rest.

    >>> px.compress([False, True], np.array([[1, 2], [3, 4]]), axis=1)
    array([[2],
           [4]])
    """
    bits, reached, shape = along_axis(call, condition, a, axis, True)
    dtype = a.dtype
    if (
        out is None
        or (target := getattr(out, "dtype", dtype)) == dtype
        or RAW_BFLOAT16 in (target, dtype)
    ):
        result = output(call, out, shape, dtype)
        call.backend.compress(bits, a, reached, result)
        return result
    require_output(call, out, shape, target)
    result = output(call, None, shape, dtype)
    # Which casts `out` allows differs between NumPy releases, so ask the installed one.
    np.empty(0, dtype).compress((), out=np.empty(0, target))
    call.backend.compress(bits, a, reached, result)
    call.backend.copy(result, out)
    return out


@op(
    mask="condition",
    shaped="a",
    data="out_grad",
    counted="out_grad",
    transpose=lambda s, grad, _: compress(s.condition, grad, s.axis),
)
def compress_grad(
    call: Call, condition: Any, a: Any, out_grad: Any, /, axis: Any = None, *, out: Any = None
) -> Any:
    """The gradient of `compress`: `out_grad` back at the selected slices, zero elsewhere.

    Only the shape of `a` is read.

    >>> px.compress_grad([False, True], np.ones((2, 2)), np.array([[5.0], [7.0]]), axis=1)
    array([[0., 5.],
           [0., 7.]])
    """
    bits, whole, shape = along_axis(call, condition, a, axis, False)
    require_shape(call, "out_grad", out_grad, shape)
    result, background = expansion_output(call, out, bits, a, out_grad)
    call.backend.expand(bits, out_grad, background, whole, result)
    return result


@op(
    name="Mask.compress",
    mask="mask",
    data="a",
    counted="result",
    transpose=lambda s, grad, _: decompress_rows(s.mask, grad),
)
def compress_rows(call: Call, mask: Any, a: Any, *, out: Any = None) -> Any:
    bits, kept = kept_rows(call, call.backend.pack(mask, True), a)
    result = output(call, out, kept, a)
    call.backend.compress(bits, a, a, result)
    return result


def _decompress_transpose(saved: Any, grad: Any, needs: Any) -> Any:
    mask = saved.mask
    rows_grad = compress_rows(mask, grad) if needs[0] else None
    if not needs[1]:
        return rows_grad, None
    over_rows = mask.from_bits(mask.to_bits(), mask.shape + (1,) * (grad.ndim - len(mask.shape)))
    return rows_grad, where_grad(over_rows, grad, saved.fill_value, grad, needs=(False, True))[1]


@op(
    name="Mask.decompress",
    mask="mask",
    data="rows",
    value="fill_value",
    in_place="fill_value",
    counted="rows",
    transpose=_decompress_transpose,
)
def decompress_rows(
    call: Call, mask: Any, rows: Any, fill_value: Any = 0, *, out: Any = None
) -> Any:
    (bits, shape), dtype = restored_rows(call, call.backend.pack(mask, True), rows), rows.dtype
    fill = fill_of(call, fill_value, dtype, shape, bits)
    result, fill = expansion_output(call, out, bits, shape, dtype, fill)
    call.backend.expand(bits, rows, fill, shape, result)
    return result
