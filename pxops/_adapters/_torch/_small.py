"""Calls that torch's own operations finish before a kernel could start.

Only calls whose arguments need no conversion come this way. Each spelling refuses all that its
wrapper would, by None or by an exception, and the wrapper then words the error. None of them makes
autograd keep an argument, or sum a gradient.
"""

# mypy: allow-untyped-calls, disable-error-code="no-any-return"

from __future__ import annotations

from contextlib import suppress
from math import inf
from struct import Struct
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops import _ops as px
from pxops._adapters._torch import _cpu, _twins
from pxops._adapters._torch._dtypes import DTYPES
from pxops._adapters._torch._masks import TensorBits, places
from pxops._adapters._torch._state import (
    PLAIN_TYPES,
    current_stream,
    has_memory,
    is_jit_tracing,
    is_traced,
    is_transformed,
)
from pxops._ops import _packing
from pxops._ops._declare import Operation
from pxops._rules import MaskBase

_K, _M = 1 << 10, 1 << 20
# The elements from which a kernel wins, forward and backward: on the CPU, and on a GPU.
LIMITS = {
    "where": (24 * _K, 72 * _M),
    "masked_fill": (24 * _K, 64 * _M),
    "masked_select": (12 * _K, 56 * _M),
    "masked_scatter": (12 * _K, 36 * _M),
    "compress": (256 * _K, 64 * _M),
    "compress_rows": (512 * _K, inf),
    "decompress_rows": (512 * _K, inf),
    "stack": (128 * _K, 24 * _M),
    "concatenate": (128 * _K, 64 * _M),
    "diag_embed": (2 * _M, 112 * _M),
    "nonzero": (8 * _K, 16 * _M),
    "flatnonzero": (8 * _K, 16 * _M),
    "count_nonzero": (32 * _K, 16 * _M),
    # On a GPU, a smaller Mask stays a bool tensor, which needs no plan for its shape.
    "pack": (inf, 16 * _M),
}
# Without autograd a kernel starts sooner, and the limits are this many times lower.
_UNTRACKED = (4, 16)
# Below this, torch's `masked_scatter` on the CPU beats the several steps of going by index.
_FEW = 4 * _K
# From so many elements on, a GPU gains more from `_WideRows` than its Python costs.
WIDE_ROWS = 80 * _M

_HALF = Struct("e")
_RANGES = {
    dtype: (info.min, info.max)
    for dtype in DTYPES - {torch.bool}
    for info in [torch.iinfo(dtype) if _twins.is_exact(dtype) else torch.finfo(dtype)]
}


def run(operation: Operation, arguments: list[Any]) -> Any:
    """The result, or None to leave the call to the general way."""
    key, mask_at = operation.key, operation.mask_at
    if key not in LIMITS or (operation.out_at >= 0 and arguments[operation.out_at] is not None):
        return None
    if is_jit_tracing():
        return None
    first, size, is_tracked = None, 0, False
    for item in operation.data_of(arguments):
        if type(item) in PLAIN_TYPES:
            if first is None:
                first = item
            elif item.dtype is not first.dtype:
                return None
            size = size + item.numel() if operation.joins else max(size, item.numel())
            is_tracked = is_tracked or item.requires_grad
        elif type(item) is not float and type(item) is not int and type(item) is not bool:
            return None
    mask: Any = None if mask_at is None else arguments[mask_at]
    if type(mask) is Tensor:
        first, size = mask if first is None else first, max(size, mask.numel())
    elif isinstance(mask, MaskBase):
        size = max(size, mask._bits.size)
    elif mask_at is not None:
        return None
    if first is None or first.dtype not in DTYPES:
        return None
    on_gpu, is_tracked = first.is_cuda, torch.is_grad_enabled() and (is_tracked or is_transformed())
    if key == "diag_embed" and first.ndim:
        size *= first.shape[-1]
    elif key == "decompress_rows" and first.ndim:
        size = mask._bits.size * first.shape[1:].numel()
    elif operation.joins and is_tracked and arguments[1] in (0, -first.ndim - (key == "stack")):
        # Along the first axis, torch's gradients are views that cost nothing.
        size = 0
    if not (on_gpu or first.is_cpu) or first.layout is not torch.strided or first.is_nested:
        return None
    if size * (1 if is_tracked else _UNTRACKED[on_gpu]) >= LIMITS[key][on_gpu]:
        return None
    # A captured graph costs the host nothing, and must not wait for `nonzero`.
    if on_gpu and (operation.counted or key == "pack") and torch.cuda.is_current_stream_capturing():
        return None
    try:
        return _SPELLINGS[key](is_tracked, *arguments)
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        return None


def _truth(mask: Any, is_kept: bool = False) -> Tensor:
    if type(mask) is Tensor:
        if mask.dtype is not torch.bool:
            return mask.bool()
        # On a GPU this copy is quicker than `clone`.
        return (mask & mask if mask.is_cuda else mask.clone()) if is_kept else mask
    bits = mask._bits
    return bits.tensors()[0] if type(bits) is TensorBits else torch.from_numpy(np.asarray(mask))


def _places(mask: Any) -> Tensor:
    if type(mask) is Tensor:
        return places(mask)
    if mask._bits.adapter is None:
        return torch.from_numpy(px.flatnonzero(mask))
    return mask._bits.places()


def _element(value: Any, x: Tensor) -> Any:
    """A value that torch stores into `x` as the wrappers would."""
    if isinstance(value, Tensor) or type(value) is bool:
        return value
    low, high = _RANGES.get(x.dtype, (0, -1))
    if type(low) is int:
        fits = type(value) is int and low <= value <= high
    else:
        # Torch would round a large int, or a double on its way to float16, twice.
        fits = abs(value) <= (high if type(value) is float else min(high, 2**24))
        fits = fits or not abs(value) < inf
    if not fits:
        raise OverflowError
    return _HALF.unpack(_HALF.pack(value))[0] if x.dtype is torch.float16 else value


def _where(is_tracked: bool, mask: Any, x: Any, y: Any, _: None) -> Any:
    truth = _truth(mask, is_tracked)
    if not isinstance(x, Tensor):
        x = _element(x, y)
    elif not isinstance(y, Tensor):
        y = _element(y, x)
    result = torch.where(truth, x, y)
    if is_tracked:
        for side in (x, y):
            if isinstance(side, Tensor) and side.requires_grad and side.numel() != result.numel():
                return None
    return result


def _masked_fill(is_tracked: bool, x: Tensor, mask: Any, value: Any, _: None) -> Any:
    if isinstance(value, Tensor) or not x.is_contiguous():
        # Its gradient keeps the layout.
        result = _where(is_tracked, mask, value, x, None)
    else:
        result = x.masked_fill(_truth(mask, is_tracked), _element(value, x))
    return result.contiguous() if result.shape == x.shape else None


def _masked_select(is_tracked: bool, x: Tensor, mask: Any, size: Any, *_: Any) -> Any:
    if size is not None:
        return None
    index = _places(mask if mask.shape == x.shape else _truth(mask).expand(x.shape))
    return x.flatten().index_select(0, index)


def _masked_scatter(is_tracked: bool, x: Tensor, mask: Any, source: Tensor, _: None) -> Any:
    if x.is_cuda and source.numel() >= x.numel():
        # So large a source promises not to wait for the count.
        return None
    if x.is_cpu and x.numel() < _FEW and mask.shape == x.shape and not is_transformed():
        return x.masked_scatter(_truth(mask, is_tracked), source).contiguous()
    index = _places(mask if mask.shape == x.shape else _truth(mask).expand(x.shape))
    source = source.flatten()
    if source.shape != index.shape and (source := source[: index.shape[0]]).shape != index.shape:
        return None
    # On the CPU, `scatter` moves halves through float32, which changes NaNs.
    flat = x.flatten()
    result = flat.scatter(0, index, source) if x.is_cuda else flat.index_put((index,), source)
    return result if x.ndim == 1 else result.view(x.shape)


def _compress(is_tracked: bool, mask: Any, a: Tensor, axis: Any, _: None) -> Any:
    a, axis = (a.flatten(), 0) if axis is None else (a, axis)
    if len(mask.shape) != 1 or mask.shape[0] > a.shape[axis]:
        return None
    return a.index_select(axis, _places(mask)).contiguous()


def _compress_rows(is_tracked: bool, mask: Any, a: Tensor, _: None) -> Any:
    shape = mask._bits.shape
    if not shape or a.shape[: len(shape)] != shape:
        return None
    rows, index = a.flatten(0, len(shape) - 1), _places(mask)
    if is_tracked and _are_wide(rows, rows.shape[0]):
        return _WideRows.apply(rows, index, None)
    return rows.index_select(0, index).contiguous()


def _decompress_rows(is_tracked: bool, mask: Any, rows: Tensor, fill: Any, _: None) -> Any:
    index, bits, (count, *row) = _places(mask), mask._bits, rows.shape
    # `index_put_` would take an index from another device.
    if count != index.shape[0] or isinstance(fill, Tensor) or index.device != rows.device:
        return None
    if type(fill) is int and not fill and _are_wide(rows, bits.size):
        result = _WideRows.apply(rows, index, bits.size)
    else:
        result = rows.new_full((bits.size, *row), _element(fill, rows))
        result = (
            result.index_put_((index,), rows)
            if rows.is_cuda
            else result.index_copy_(0, index, rows)
        )
    return result if len(bits.shape) == 1 else result.view((*bits.shape, *row))


def _are_wide(rows: Tensor, length: int) -> bool:
    return rows.is_cuda and length * rows.shape[1:].numel() >= WIDE_ROWS and not is_traced([rows])


class _WideRows(torch.autograd.Function):
    """Rows taken at `index`, or put there among `length` rows of zeros. Each undoes the other.

    Torch's own gradient adds atomically, and it puts one element with each thread, however narrow.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, length: int | None) -> Tensor:
        ctx.transposed = index, rows.shape[0] if length is None else None
        if length is None:
            return rows.index_select(0, index).contiguous()
        result = target = rows.new_zeros((length, *rows.shape[1:]))
        with suppress(RuntimeError, IndexError):
            target, rows = [a.flatten(1).view(torch.complex128) for a in (result, rows)]
        target.index_put_((index,), rows)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _WideRows.apply(grad, *ctx.transposed), None, None


def _join(join: Any) -> Any:
    def spelling(_: bool, arrays: Any, axis: Any, out: None, dtype: Any, casting: Any) -> Any:
        is_plain = dtype is None and casting == "same_kind" and type(axis) is int
        return join(arrays, axis) if is_plain else None

    return spelling


def _pack(_: bool, mask: Any) -> Any:
    if not has_memory(mask):
        return None
    if mask.is_cpu:
        return None if is_traced([mask]) else _packing.pack(_cpu.unwrapped("Mask", mask))
    return TensorBits(_truth(mask, True).contiguous(), current_stream(mask.get_device()))


_SPELLINGS: dict[str, Any] = {
    "where": _where,
    "masked_fill": _masked_fill,
    "masked_select": _masked_select,
    "masked_scatter": _masked_scatter,
    "compress": _compress,
    "compress_rows": _compress_rows,
    "decompress_rows": _decompress_rows,
    "stack": _join(torch.stack),
    "concatenate": _join(torch.cat),
    "diag_embed": lambda _, x, offset, dim1, dim2, out: _twins.diag_embed(x, offset, dim1, dim2),
    "nonzero": lambda _, a: a.nonzero(as_tuple=True) if a.ndim else None,
    "flatnonzero": lambda _, a, size, fill: places(a) if size is None else None,
    "count_nonzero": lambda _, a, axis, keep: (
        None if keep or axis is not None or is_transformed() else a.count_nonzero()
    ),
    "pack": _pack,
}
