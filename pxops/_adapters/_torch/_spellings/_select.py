"""Selecting elements and slices, putting them back, and finding their places."""

from math import inf, prod
from operator import eq, le
from typing import Any

from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch import _cuda, _masks
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import element, fitted
from pxops._adapters._torch._masks import chosen, gathered, placed, places, taken, truth
from pxops._adapters._torch._spellings._choose import where_grad
from pxops._adapters._torch._spellings._shared import (
    K,
    M,
    Spelling,
    spread,
    stored,
    summed_to,
    together,
    whole,
)
from pxops._backend import Shape


def _padded(call: Context, found: Tensor, numbers: Tensor, fill: Tensor) -> Tensor:
    check.shape(call, "fill_value", fill, ())
    return chosen(numbers > 0, found, spread(fill, found.shape))


@Spelling(12 * K, 56 * M)
def masked_select(call: Context, x: Tensor, mask: Any, size: Any, fill: Any, _: Any) -> Tensor:
    x, mask = together(call, x, mask)
    if size is None:
        return taken(x.flatten(), 0, places(mask))
    numbers = _masks.first_places(mask, check.size(call, size))
    return _padded(call, gathered(x.flatten(), numbers), numbers, fill)


@Spelling()
def masked_select_grad(call: Context, x: Shape, mask: Any, grad: Any, size: Any, _: Any) -> Tensor:
    mask = whole(call, x, mask)
    length = grad.numel() if size is None else check.size(call, size)
    check.shape(call, "out_grad" if size is None else "for this size, out_grad", grad, [length])
    return summed_to(placed(call, "out_grad", grad, mask, None, eq if size is None else None), x)


@Spelling(12 * K, 36 * M)
def masked_scatter(call: Context, x: Tensor, mask: Any, source: Tensor, _: Any) -> Tensor:
    if call.is_trial and x.is_cuda and source.numel() >= x.numel():
        # So large a source promises not to wait for the count.
        raise NotImplementedError
    (x, mask), source = together(call, x, mask), source.flatten()
    if source.dtype is not x.dtype:
        is_used = _masks.numbered(source, source.shape[0]) <= mask.sum()
        source = fitted(call, "source", source, x.dtype, is_used)
    return placed(call, "source", source, mask, x, le).contiguous()


@Spelling()
def masked_scatter_grad(call: Context, x: Shape, mask: Tensor, source: Shape, *rest: Any) -> Any:
    mask, grad, needs = whole(call, x, mask), rest[0], check.needs(call, rest[1], 2)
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


@Spelling(256 * K, 64 * M)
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


@Spelling(512 * K, inf)
def compress_rows(call: Context, mask: Any, a: Tensor, _: Any) -> Tensor:
    start = a.shape[: len(shape := mask.shape)]
    is_covered = start == shape if call.is_trial else check.same(start, shape)
    check.that(call, is_covered, "a has shape {}, which must start with {}", a.shape, shape)
    rows, index = a.flatten(0, len(shape) - 1) if shape else a[None], places(mask)
    if call.is_trial and call.keeps_mask and _cuda.are_wide(rows, rows.shape[0]):
        return _cuda.WideRows.apply(rows, index, None)
    return taken(rows, 0, index).contiguous()


@Spelling(512 * K, inf)
def decompress_rows(call: Context, mask: Any, rows: Tensor, fill: Any, _: Any) -> Tensor:
    check.that(call, rows.ndim, "rows must have at least one dimension, got shape ()")
    if not call.is_trial:
        mask = truth(call, mask)
        shape, gaps = (*mask.shape, *rows.shape[1:]), ~_masks.by_rows(mask, rows)
        fill = stored(call, "fill_value", fill, shape, rows.dtype, gaps)
    elif isinstance(fill, Tensor) or mask.size * rows.shape[1:].numel() >= call.limit:
        raise NotImplementedError
    else:
        fill = None if type(fill) is int and not fill else element(call, "", fill, rows.dtype)
    return placed(call, "rows", rows, mask, fill).contiguous()


@Spelling(8 * K, 16 * M)
def nonzero(call: Context, a: Tensor) -> Any:
    check.that(call, a.ndim, "Calling nonzero on 0d arrays is not allowed")
    found = _masks.coordinates(a if call.is_trial else truth(call, a))
    return tuple([found.select(1, axis) for axis in range(a.ndim)])


@Spelling(8 * K, 16 * M)
def flatnonzero(call: Context, a: Any, size: Any, fill: Any) -> Tensor:
    mask = a if call.is_trial else truth(call, a)
    if size is None:
        return places(mask)
    numbers = _masks.first_places(mask, check.size(call, size))
    return _padded(call, numbers - 1, numbers, fill)
