"""Each function in torch's own operations, under the name and with the arguments of its wrapper.

They serve small tensors, compilers, `vmap`, subclasses and devices without kernels. Data arrives in
one dtype, but for integers that are yet to be `fitted`, and `out` is left to the caller. Only in a
trial may a mask be a Mask, and data a number.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, prod
from operator import and_, eq, ge, gt, le, lt, ne, or_, xor
from typing import Any, TypeVar

import torch
from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch import _cuda, _dtypes, _masks
from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import element, fitted, is_exact, rounded, torch_dtype
from pxops._adapters._torch._masks import chosen, gathered, placed, places, taken, truth
from pxops._adapters._torch._state import is_onnx_export, surely
from pxops._backend import Shape
from pxops._ops import _packing

_Function = TypeVar("_Function", bound=Callable[..., Any])
_K, _M = 1 << 10, 1 << 20
_COMPARISONS = {"<": lt, "<=": le, "==": eq, "!=": ne, ">=": ge, ">": gt}
_CONNECTIVES = {"&": and_, "|": or_, "^": xor}
_BIT_VALUES = [1, 2, 4, 8, 16, 32, 64, 128]
SPELLINGS: dict[str, Spelling] = {}


@dataclass
class Spelling:
    """A decorator, with all that the adapter needs to know beyond the function's declaration.

    - `cpu` and `gpu` are the elements from which a kernel wins there, forward and backward. A
      smaller call is tried here first.
    - `prefers_torch(is_tracked, *arguments)` claims a call of any size.
    - `dtype(the data's, the one asked for)` is the one to ask the kernels for.
    - `makes_bits` says that the result is a Mask's truth values.
    """

    cpu: float = 0
    gpu: float = 0
    prefers_torch: Callable[..., bool] = lambda *_: False
    dtype: Callable[[Any, Any], Any] = lambda _, asked: asked
    makes_bits: bool = False

    def __call__(self, function: _Function) -> _Function:
        self.function: Callable[..., Any] = function
        # By device, and by whether autograd records. Without it a kernel starts sooner.
        self.trials = [
            (Context("", False, limit / sooner), Context("", True, limit))
            for limit, sooner in ((self.cpu, 4), (self.gpu, 16))
        ]
        SPELLINGS[function.__name__] = self
        return function


def _widened(x: Tensor, result: torch.dtype) -> Tensor:
    """As it is added up for a result of that dtype. Apple's GPUs have no double precision."""
    widest = torch.int64 if is_exact(result) else torch.float32 if x.is_mps else torch.float64
    return x.to(torch.promote_types(result, widest) if result.is_complex else widest)


def _spread(x: Tensor, shape: Any) -> Tensor:
    """`x`, whose gradient autograd sums in double precision if it is broadcast to that shape."""
    # TorchScript checks that a trace is the same without gradients.
    if state.is_jit_tracing() or not (x.requires_grad and torch.is_grad_enabled()):
        return x
    if x.ndim == len(shape) and all(surely(n == shape[at]) for at, n in enumerate(x.shape)):
        return x
    return _widened(x, x.dtype).expand(shape).to(x.dtype)


def _whole(call: Context, x: Any, mask: Any) -> Tensor:
    """The mask, broadcast against a shape."""
    shape = x if call.is_trial else check.broadcast(call, "x mask", x, mask.shape)
    return truth(call, mask).expand(shape)


def _together(call: Context, x: Tensor, mask: Any) -> tuple[Tensor, Any]:
    if call.is_trial and mask.shape == x.shape:
        return x, mask
    mask = _whole(call, x.shape, mask)
    return x if call.is_trial else _spread(x, mask.shape).expand(mask.shape), mask


def _stored(call: Context, name: str, value: Tensor, shape: Any, dtype: Any, used: Any) -> Tensor:
    check.broadcast_to(call, name, value.shape, shape)
    return value if call.is_trial else _spread(fitted(call, name, value, dtype, used), shape)


def _zero_outside(mask: Tensor, x: Tensor) -> Tensor:
    return chosen(mask, x, x.new_zeros(()))


def _summed(x: Tensor, axes: Any, keepdims: Any = False) -> Tensor:
    # To torch, no axes are all of them. Each sum starts from +0.
    wide = _widened(x, x.dtype)
    return wide.sum(axes, keepdim=bool(keepdims)) if axes else wide + 0


def _summed_to(x: Tensor, shape: Shape, dtype: Any = None) -> Tensor:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [at for at, n in enumerate(padded) if surely(n == 1) and not surely(x.shape[at] == 1)]
    return rounded(_summed(x, axes) if axes else x, dtype or x.dtype).reshape(shape).contiguous()


def _owned(part: Tensor) -> Tensor:
    return part.clone(memory_format=torch.contiguous_format)


# Choosing


def _keeps_layout(is_tracked: bool, *arguments: Any) -> bool:
    """Whether axes are permuted, as in `channels_last`. The kernels' gradients are in C order."""
    loose = [a for a in arguments if is_tracked and isinstance(a, Tensor) and not a.is_contiguous()]
    steps = [[step for step in a.squeeze().stride() if step] for a in loose]
    return any(own != sorted(own, reverse=True) for own in steps)


def _chosen(call: Context, mask: Any, x: Any, y: Any) -> Tensor:
    result = (torch.where if call.is_trial else chosen)(truth(call, mask), x, y)
    for side in (x, y) if call.is_trial and call.keeps_mask else ():
        if isinstance(side, Tensor) and side.requires_grad and side.numel() != result.numel():
            # They sum its gradient without a copy in float64.
            raise NotImplementedError
    return result


@Spelling(24 * _K, 72 * _M, prefers_torch=_keeps_layout)
def where(call: Context, condition: Any, x: Any, y: Any, _: Any) -> Tensor:
    if not call.is_trial:
        shape = check.broadcast(call, "condition x y", condition.shape, x.shape, y.shape)
        x, y = _spread(x, shape), _spread(y, shape)
    elif not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        dtype = torch.result_type(x, y)
        x = x if isinstance(x, Tensor) else element(call, "x", x, dtype)
        y = y if isinstance(y, Tensor) else element(call, "y", y, dtype)
    return _chosen(call, condition, x, y)


@Spelling()
def where_grad(call: Context, mask: Any, x: Shape, y: Shape, grad: Any, needs: Any, _: Any) -> Any:
    check.shape(call, "out_grad", grad, check.broadcast(call, "condition x y", mask.shape, x, y))
    mask, needs = truth(call, mask), check.needs(call, needs, 2)
    x_grad = _summed_to(_zero_outside(mask, grad), x) if needs[0] else None
    return x_grad, _summed_to(_zero_outside(~mask, grad), y) if needs[1] else None


@Spelling(24 * _K, 64 * _M, prefers_torch=_keeps_layout)
def masked_fill(call: Context, x: Tensor, mask: Any, value: Any, _: Any) -> Tensor:
    if isinstance(value, Tensor):
        x, mask = _together(call, x, mask)
        value = _stored(call, "value", value, x.shape, x.dtype, mask)
    else:
        value = element(call, "value", value, x.dtype)
    return _chosen(call, mask, value, x).contiguous()


@Spelling()
def masked_fill_grad(call: Context, x: Shape, mask: Tensor, value: Shape, *rest: Any) -> Any:
    mask = _whole(call, x, mask)
    check.broadcast_to(call, "value", value, mask.shape)
    return where_grad(call, ~mask, x, value, *rest)


# Selecting


def _padded(call: Context, found: Tensor, numbers: Tensor, fill: Tensor) -> Tensor:
    check.shape(call, "fill_value", fill, ())
    return chosen(numbers > 0, found, _spread(fill, found.shape))


@Spelling(12 * _K, 56 * _M)
def masked_select(call: Context, x: Tensor, mask: Any, size: Any, fill: Any, _: Any) -> Tensor:
    x, mask = _together(call, x, mask)
    if size is None:
        return taken(x.flatten(), 0, places(mask))
    numbers = _masks.first_places(mask, check.size(call, size))
    return _padded(call, gathered(x.flatten(), numbers), numbers, fill)


@Spelling()
def masked_select_grad(call: Context, x: Shape, mask: Any, grad: Any, size: Any, _: Any) -> Tensor:
    mask = _whole(call, x, mask)
    length = grad.numel() if size is None else check.size(call, size)
    check.shape(call, "out_grad" if size is None else "for this size, out_grad", grad, [length])
    return _summed_to(placed(call, "out_grad", grad, mask, None, eq if size is None else None), x)


@Spelling(12 * _K, 36 * _M)
def masked_scatter(call: Context, x: Tensor, mask: Any, source: Tensor, _: Any) -> Tensor:
    if call.is_trial and x.is_cuda and source.numel() >= x.numel():
        # So large a source promises not to wait for the count.
        raise NotImplementedError
    (x, mask), source = _together(call, x, mask), source.flatten()
    if source.dtype is not x.dtype:
        is_used = _masks.numbered(source, source.shape[0]) <= mask.sum()
        source = fitted(call, "source", source, x.dtype, is_used)
    return placed(call, "source", source, mask, x, le).contiguous()


@Spelling()
def masked_scatter_grad(call: Context, x: Shape, mask: Tensor, source: Shape, *rest: Any) -> Any:
    mask, grad, needs = _whole(call, x, mask), rest[0], check.needs(call, rest[1], 2)
    x_grad, _ = where_grad(call, ~mask, x, (), grad, (needs[0], False), None)
    check.count(call, "source", (prod(source),), mask, le)
    if not needs[1]:
        return x_grad, None
    return x_grad, gathered(grad.flatten(), _masks.first_places(mask, prod(source))).reshape(source)


def _along(call: Context, condition: Any, shape: Any, axis: Any) -> tuple[Any, int]:
    """The condition of `compress`, no longer than the axis, and that axis."""
    index = 0 if axis is None else check.axis(call, axis, len(shape) or 1)
    length = prod(shape) if axis is None or not shape else shape[index]
    check.that(call, condition.ndim == 1, "condition must be a 1-d array: {}", condition.shape)
    if call.is_trial and condition.shape[0] <= length:
        return condition, index
    ones = truth(call, condition).long()
    kept, words = _masks.resized(ones, length), f"condition is out of bounds for axis {index}"
    check.values(call, kept.sum() == ones.sum(), IndexError, words, lambda: f" with size {length}")
    return kept > 0, index


@Spelling(256 * _K, 64 * _M)
def compress(call: Context, condition: Any, a: Tensor, axis: Any, _: Any) -> Tensor:
    mask, index = _along(call, condition, a.shape, axis)
    a = a.flatten() if axis is None or not a.ndim else a
    return taken(a, index, places(mask)).contiguous()


@Spelling()
def compress_grad(call: Context, condition: Any, a: Shape, grad: Any, axis: Any, _: Any) -> Tensor:
    (mask, at), shape = _along(call, condition, a, axis), (1,) if axis is None or not a else a
    count = grad.shape[at] if grad.ndim == len(shape) else shape[at]
    check.shape(call, "out_grad", grad, (*shape[:at], count, *shape[at + 1 :]))
    check.count(call, "out_grad", grad.shape, mask, eq, at)
    return placed(call, "out_grad", grad.movedim(at, 0), mask).movedim(0, at).contiguous().view(a)


@Spelling(512 * _K, inf)
def compress_rows(call: Context, mask: Any, a: Tensor, _: Any) -> Tensor:
    start = a.shape[: len(shape := mask.shape)]
    is_covered = start == shape if call.is_trial else check.same(start, shape)
    check.that(call, is_covered, "a has shape {}, which must start with {}", a.shape, shape)
    rows, index = a.flatten(0, len(shape) - 1) if shape else a[None], places(mask)
    if call.is_trial and call.keeps_mask and _cuda.are_wide(rows, rows.shape[0]):
        return _cuda.WideRows.apply(rows, index, None)
    return taken(rows, 0, index).contiguous()


@Spelling(512 * _K, inf)
def decompress_rows(call: Context, mask: Any, rows: Tensor, fill: Any, _: Any) -> Tensor:
    check.that(call, rows.ndim, "rows must have at least one dimension, got shape ()")
    if not call.is_trial:
        mask = truth(call, mask)
        shape, gaps = (*mask.shape, *rows.shape[1:]), ~_masks.by_rows(mask, rows)
        fill = _stored(call, "fill_value", fill, shape, rows.dtype, gaps)
    elif isinstance(fill, Tensor) or mask.size * rows.shape[1:].numel() >= call.limit:
        raise NotImplementedError
    else:
        fill = None if type(fill) is int and not fill else element(call, "", fill, rows.dtype)
    return placed(call, "rows", rows, mask, fill).contiguous()


@Spelling(8 * _K, 16 * _M)
def nonzero(call: Context, a: Tensor) -> Any:
    check.that(call, a.ndim, "Calling nonzero on 0d arrays is not allowed")
    found = _masks.coordinates(a if call.is_trial else truth(call, a))
    return tuple([found.select(1, axis) for axis in range(a.ndim)])


@Spelling(8 * _K, 16 * _M)
def flatnonzero(call: Context, a: Any, size: Any, fill: Any) -> Tensor:
    mask = a if call.is_trial else truth(call, a)
    if size is None:
        return places(mask)
    numbers = _masks.first_places(mask, check.size(call, size))
    return _padded(call, numbers - 1, numbers, fill)


# Reducing


@Spelling(16 * _K, 16 * _M)
def count_nonzero(call: Context, a: Tensor, axis: Any, keepdims: Any) -> Tensor:
    # As in NumPy, a tuple is the only sequence.
    axis = axis if axis is None or isinstance(axis, tuple) else check.integer(call, "axis", axis)
    return _summed(truth(call, a), check.axes(call, axis, a.ndim), keepdims)


def _sum_dtype(own: torch.dtype, asked: Any) -> Any:
    return asked or (torch.int64 if is_exact(own) else own)


def _mean_dtype(own: torch.dtype, asked: Any = None) -> Any:
    return asked or (torch.get_default_dtype() if is_exact(own) else own)


def _total(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any) -> Tensor:
    # Integers wrap in any width. Nothing else may lose its kind.
    if not (is_exact(x.dtype) and is_exact(dtype) and dtype is not torch.bool):
        _dtypes.require_cast(call, "a sum", x.dtype, dtype)
    wide, mask = _together(call, _widened(x, dtype), mask)
    return _summed(_zero_outside(mask, wide), check.axes(call, axis, mask.ndim), keepdims)


def _loses_gradient(is_tracked: bool, x: Any, _: Any, axis: Any, dtype: Any, *rest: Any) -> bool:
    """The kernels' gradient has the result's dtype, and autograd casts it to x's."""
    if not is_tracked or dtype is None:
        return False
    return dtype.is_complex != x.is_complex() or not _dtypes.can_cast(x.dtype, dtype, "safe")


def _over(total: Tensor, counts: Tensor) -> Tensor:
    """Torch's complex division would round twice."""
    if total.is_complex():
        return torch.complex(total.real / counts, total.imag / counts)
    return total / counts.to(total.dtype)


@Spelling(dtype=_sum_dtype, prefers_torch=_loses_gradient)
def masked_sum(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keep: Any, _: Any) -> Any:
    dtype = _sum_dtype(x.dtype, dtype)
    return rounded(_total(call, x, mask, axis, dtype, keep), dtype).contiguous()


@Spelling(dtype=_mean_dtype, prefers_torch=_loses_gradient)
def masked_mean(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keep: Any, _: Any) -> Any:
    dtype = _mean_dtype(x.dtype, dtype)
    check.that(call, not is_exact(dtype), "Cannot cast a mean to dtype {}", dtype, kind=TypeError)
    total, mask = _total(call, x, mask, axis, dtype, keep), _whole(call, x.shape, mask)
    counts = _summed(mask, check.axes(call, axis, mask.ndim), keep)
    # No derivative of any order passes through the division by zero.
    mean = torch.where(counts > 0, _over(total, counts.clamp(min=1)), _over(total.detach(), counts))
    return rounded(mean, dtype).contiguous()


@Spelling()
def masked_sum_grad(call: Context, x: Shape, mask: Any, *rest: Any, is_mean: bool = False) -> Any:
    mask, (grad, axis, keep, _) = _whole(call, x, mask), rest
    axes, dtype = check.axes(call, axis, mask.ndim), grad.dtype
    kept = [1 if at in axes else n for at, n in enumerate(mask.shape)]
    check.shape(call, "out_grad", grad, [n for a, n in enumerate(kept) if keep or a not in axes])
    grad = grad.reshape(kept)
    if is_mean:
        dtype = _mean_dtype(dtype)
        grad = _over(_widened(grad, dtype), _summed(mask, axes, True).clamp(min=1))
    return _summed_to(_zero_outside(mask, _spread(grad, mask.shape)), x, dtype)


# On the kernels its own gradient would be a mean too, and the shares of integers float64.
@Spelling(prefers_torch=lambda tracked, *a: tracked or is_exact(torch_dtype("", "", a[2].dtype)))
def masked_mean_grad(call: Context, *arguments: Any) -> Tensor:
    return masked_sum_grad(call, *arguments, is_mean=True)


# Joining


def _copies(call: Context, parts: Any, needs: Any) -> Any:
    needs = check.needs(call, needs, len(parts))
    return tuple(_owned(part) if needs[at] else None for at, part in enumerate(parts))


def _joins_better(added: int, is_tracked: bool, arrays: Any, axis: Any, out: Any, *_: Any) -> bool:
    """Whether only torch gives gradients that are views, or the result's shape or layout."""
    if out is None and is_tracked and axis in (0, -getattr(arrays[0], "ndim", 0) - added):
        return True
    tensors = [a for a in arrays if isinstance(a, Tensor)]
    if len({a.ndim for a in tensors}) > 1 and any(a.shape == (0,) for a in tensors):
        return True
    return out is None and not all(a.is_contiguous() for a in tensors)


@Spelling(128 * _K, 24 * _M, prefers_torch=partial(_joins_better, 1))
def stack(call: Context, arrays: Any, axis: Any, *_: Any) -> Tensor:
    if not call.is_trial:
        check.that(call, len(arrays), "need at least one array to stack")
        first, words = arrays[0].shape, "all input arrays must have the same shape, got {} and {}"
        for piece in arrays[1:]:
            check.that(call, check.same(piece.shape, first), words, first, piece.shape)
        axis = check.axis(call, axis, len(first) + 1)
    return torch.stack(arrays, axis)


@Spelling()
def stack_grad(call: Context, grad: Tensor, axis: Any, needs: Any, _: Any) -> Any:
    return _copies(call, unstack(call, grad, axis, False), needs)


@Spelling()
def unstack(call: Context, x: Tensor, axis: Any, copy: Any) -> Any:
    check.that(call, x.ndim, "Input array must be at least 1-d, got shape ()")
    parts = x.unbind(check.axis(call, axis, x.ndim))
    return _copies(call, parts, None) if copy else parts


@Spelling()
def unstack_grad(call: Context, grads: Any, axis: Any, _: Any) -> Tensor:
    given = [grad for grad in grads if grad is not None]
    check.that(call, len(given), "out_grads holds no array, so the shape is unknown")
    zeros = torch.zeros_like(given[0])
    return stack(call, [zeros if grad is None else grad for grad in grads], axis).contiguous()


def _joined_axis(call: Context, shapes: Any, axis: Any) -> int:
    has_axes = len(shapes) and len(shapes[0])
    check.that(call, has_axes, "need at least one array, and no zero-dimensional ones")
    check.that(call, not isinstance(axis, bool), "axis must be an integer", kind=TypeError)
    first, index = shapes[0], check.axis(call, axis, len(shapes[0]))
    for at, own in enumerate(shapes):
        words = "all arrays must have the same number of dimensions, got {} and, at index {}, {}"
        check.that(call, len(own) == len(first), words, first, at, own)
        for other, length in enumerate(own):
            words = "all dimensions but the axis must match exactly, got size {} and size {}"
            fits = other == index or check.same([length], [first[other]])
            check.that(call, fits, words, first[other], length)
    return index


@Spelling(128 * _K, 64 * _M, prefers_torch=partial(_joins_better, 0))
def concatenate(call: Context, arrays: Any, axis: Any, *_: Any) -> Tensor:
    if axis is None:
        arrays, axis = [a.flatten() for a in arrays], 0
    if not call.is_trial:
        # As in torch, a cache may start as `torch.tensor([])`.
        full = [a for a in arrays if a.ndim != 1 or not surely(a.shape[0] == 0)]
        arrays = full if any(a.ndim > 1 for a in full) else arrays
        axis = _joined_axis(call, [a.shape for a in arrays], axis)
    return torch.cat(arrays, axis)


@Spelling()
def concatenate_grad(call: Context, arrays: Any, grad: Any, axis: Any, needs: Any, _: Any) -> Any:
    shapes = [(prod(own),) for own in arrays] if axis is None else arrays
    index = _joined_axis(call, shapes, 0 if axis is None else axis)
    lengths, first = [own[index] for own in shapes], shapes[0]
    check.shape(call, "out_grad", grad, (*first[:index], sum(lengths), *first[index + 1 :]))
    parts = [part.reshape(arrays[at]) for at, part in enumerate(grad.split(lengths, index))]
    return _copies(call, parts, needs)


# Diagonals


def _place(call: Context, shape: Any, word: str, offset: Any, first: Any, second: Any) -> Any:
    check.that(call, (ndim := len(shape)) > 1, "diag requires at least two dimensions: {}", shape)
    axes = check.axis(call, first, ndim, f"{word}1"), check.axis(call, second, ndim, f"{word}2")
    check.that(call, axes[0] != axes[1], f"{word}1 and {word}2 cannot be the same")
    return check.integer(call, "offset", offset), *axes


def _diagonal_numbers(beside: Tensor, lengths: Any, offset: Any) -> Tensor:
    """A flat matrix that numbers the elements of a diagonal."""
    rows, columns = [_masks.numbered(beside, length) for length in lengths]
    return ((columns - rows[:, None] == offset).long() * (rows[:, None] + min(offset, 0))).flatten()


def _embedded(x: Tensor, lengths: Any, offset: Any, first: int, second: int) -> Tensor:
    flat = gathered(x.movedim(x.ndim - 1, 0), _diagonal_numbers(x, lengths, offset))
    return flat.reshape((*lengths, *x.shape[:-1])).movedim((0, 1), (first, second)).contiguous()


def _diagonal(a: Tensor, offset: Any, first: int, second: int) -> Tensor:
    if not is_onnx_export():
        return a.diagonal(offset, first, second)
    # The exporters multiply by zeros and add, which spreads NaN and inf.
    index = places(_diagonal_numbers(a, (a.shape[first], a.shape[second]), offset) > 0)
    flat = a.movedim((first, second), (0, 1)).flatten(0, 1)
    return flat.index_select(0, index).movedim(0, a.ndim - 2)


@Spelling(2 * _M, 112 * _M)
def diag_embed(call: Context, x: Tensor, offset: Any, dim1: Any, dim2: Any, _: Any) -> Tensor:
    check.that(call, x.ndim, "x must have at least one dimension, got shape ()")
    if not call.is_trial:
        offset, dim1, dim2 = _place(call, (*x.shape, 1), "dim", offset, dim1, dim2)
        if is_onnx_export():
            return _embedded(x, [x.shape[-1] + abs(offset)] * 2, offset, dim1, dim2)
    elif x.numel() * x.shape[-1] >= call.limit:
        raise NotImplementedError
    return torch.diag_embed(x, offset, dim1, dim2).contiguous()


@Spelling()
def diag_embed_grad(call: Context, grad: Any, offset: Any, dim1: Any, dim2: Any, _: Any) -> Tensor:
    offset, dim1, dim2 = _place(call, grad.shape, "dim", offset, dim1, dim2)
    side = grad.shape[dim1]
    fits = check.same([side], [grad.shape[dim2]]) and not surely(side < abs(offset))
    check.that(call, fits, "out_grad {} must be a square that holds offset {}", grad.shape, offset)
    return _owned(_diagonal(grad, offset, dim1, dim2))


@Spelling()
def diagonal(call: Context, a: Tensor, offset: Any, axis1: Any, axis2: Any, copy: Any) -> Tensor:
    view = _diagonal(a, *_place(call, a.shape, "axis", offset, axis1, axis2))
    return _owned(view) if copy else view


@Spelling()
def diagonal_grad(call: Context, a: Shape, grad: Tensor, *rest: Any) -> Tensor:
    offset, axis1, axis2 = _place(call, a, "axis", *rest[:3])
    model = _diagonal(grad.new_zeros(()).expand(a), offset, axis1, axis2)
    check.shape(call, "out_grad", grad, model.shape)
    return _embedded(grad, (a[axis1], a[axis2]), offset, axis1, axis2)


# Masks


# On a GPU, a smaller Mask stays a bool tensor, which needs no plan for its shape.
@Spelling(inf, 16 * _M, makes_bits=True)
def pack(call: Context, mask: Any) -> Any:
    if call.is_trial and mask.is_cpu and state.has_memory(mask):
        return _packing.pack(_dtypes.unwrapped("Mask", mask))
    copy = truth(Context(call.name, keeps_mask=True), mask).contiguous()
    return _masks.TensorBits(copy, copy.is_cuda) if call.is_trial else copy


@Spelling(makes_bits=True)
def compare(call: Context, x: Any, symbol: Any, value: Any, name: str = "value") -> Tensor:
    is_known = isinstance(symbol, str) and symbol in _COMPARISONS
    check.that(call, is_known, "the operator is one of {}, got '{}'", [*_COMPARISONS], symbol)
    check.broadcast(call, f"x {name}", getattr(x, "shape", ()), getattr(value, "shape", ()))
    (x, value), _ = _dtypes.comparable(call, x, name, value)
    x, test = _dtypes.as_tensor(call, "x", x), _COMPARISONS[symbol]
    x = x.byte() if x.dtype is torch.bool else x
    if type(value) in _dtypes.NUMBERS:
        low, high = _dtypes.RANGES[x.dtype]
        if is_exact(x.dtype) and not low <= value <= high:
            # Torch would let it wrap.
            return torch.full_like(x, int(test(0, value)), dtype=torch.bool)
        value = _dtypes.scalar(value, x.dtype, x.device)
    value = _dtypes.as_tensor(call, name, value)
    x, value = [side.to(torch.promote_types(x.dtype, value.dtype)) for side in (x, value)]
    if not x.is_complex() or test in (eq, ne):
        return test(x, value)
    # NumPy's order, which torch lacks.
    by_real = _COMPARISONS[symbol[0]](x.real, value.real) & ~(x.imag.isnan() | value.imag.isnan())
    return by_real | (x.real == value.real) & test(x.imag, value.imag)


@Spelling(makes_bits=True)
def between(call: Context, x: Any, low: Any, high: Any) -> Tensor:
    check.broadcast(call, "x low high", *[getattr(a, "shape", ()) for a in (x, low, high)])
    return compare(call, x, ">=", low, "low") & compare(call, x, "<=", high, "high")


@Spelling(makes_bits=True)
def isnan(call: Context, x: Tensor) -> Tensor:
    return (x.float() if is_exact(x.dtype) else x).isnan()


@Spelling(makes_bits=True)
def isfinite(call: Context, x: Tensor) -> Tensor:
    return (x.float() if is_exact(x.dtype) else x).isfinite()


@Spelling(makes_bits=True)
def invert(call: Context, mask: Tensor) -> Tensor:
    return ~mask


@Spelling(makes_bits=True)
def _combine(call: Context, symbol: str, left: Tensor, right: Tensor) -> Tensor:
    check.broadcast(call, "left right", left.shape, right.shape)
    return _CONNECTIVES[symbol](left, right)


@Spelling(makes_bits=True)
def from_bits(call: Context, bits: Tensor, shape: Shape) -> Tensor:
    words = "here and in Mask.reshape, an ONNX model would keep the example's shape"
    check.that(call, not is_onnx_export(), words, kind=NotImplementedError)
    if bits.dtype is not torch.uint8:
        raise TypeError(f"{call.name}: bits must be uint8, got {bits.dtype}")
    needed = (prod(shape) + 7) // 8
    fits = bits.ndim == 1 and not surely(bits.shape[0] < needed)
    check.that(call, fits, "shape {} needs {} bytes in 1-D, got {}", shape, needed, bits.shape)
    truths = bits[:, None] & bits.new_tensor(_BIT_VALUES) > 0
    return truths.flatten()[: prod(shape)].view(shape)


@Spelling()
def to_bits(call: Context, mask: Tensor) -> Tensor:
    count = (mask.numel() + 7) // 8
    padded = _masks.resized(mask.flatten().long(), 8 * count).view(count, 8)
    return (padded * padded.new_tensor(_BIT_VALUES)).sum(1).to(torch.uint8)
