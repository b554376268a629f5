"""Selecting elements and slices, putting them back, and finding their places."""

from math import inf, prod
from operator import eq, le
from typing import Any

from torch import Tensor

from pxops._adapters._torch import _masks, _steps
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import element, fitted
from pxops._adapters._torch._masks import gathered, placed, places, taken, truth
from pxops._adapters._torch._spellings._choose import where_grad
from pxops._adapters._torch._steps import K, M, Spelling, filled, summed_to, together, whole


@Spelling(12 * K, 56 * M)
def masked_select(call: Context, x: Tensor, mask: Any, size: Any, fill: Any, _: Any) -> Tensor:
    x, mask = together(call, x, mask)
    if size is None:
        return taken(x.flatten(), 0, places(mask))
    numbers = _masks.first_places(mask, call.size(size))
    return filled(call, numbers > 0, gathered(x.flatten(), numbers), fill)


@Spelling()
def masked_select_grad(call: Context, x: Any, mask: Any, grad: Any, size: Any, _: Any) -> Tensor:
    mask = whole(call, x, mask)
    length = grad.numel() if size is None else call.size(size)
    call.shape("out_grad" if size is None else "for this size, out_grad", grad, [length])
    return summed_to(placed(call, "out_grad", grad, mask, 0, eq if size is None else None), x)


@Spelling(8 * K, 36 * M)
def masked_scatter(call: Context, x: Tensor, mask: Any, source: Tensor, _: Any) -> Tensor:
    (x, mask), source = together(call, x, mask), source.flatten()
    if call.is_trial and x.is_cpu:
        return x.masked_scatter(truth(call, mask), source).contiguous()
    if call.is_trial and source.numel() >= x.numel():
        # So large a source promises not to wait for the count.
        raise NotImplementedError
    if source.dtype is not x.dtype:
        is_used = _masks.numbered(source, source.shape[0]) <= mask.sum()
        source = fitted(call, "source", source, x.dtype, is_used)
    return placed(call, "source", source, mask, x, le).contiguous()


@Spelling()
def masked_scatter_grad(call: Context, x: Any, mask: Tensor, source: Any, *rest: Any) -> Any:
    mask, grad, needs = whole(call, x, mask), rest[0], call.needs(rest[1], 2)
    x_grad, _ = where_grad(call, ~mask, x, (), grad, (needs[0], False), None)
    call.count("source", (prod(source),), mask, le)
    if not needs[1]:
        return x_grad, None
    return x_grad, gathered(grad.flatten(), _masks.first_places(mask, prod(source))).reshape(source)


def _fitting(call: Context, condition: Any, length: Any, axis: int) -> Any:
    """The condition of `compress`, no longer than the axis."""
    call.require(condition.ndim == 1, "condition must be a 1-d array: {}", condition.shape)
    if call.is_trial and condition.shape[0] <= length:
        return condition
    ones = truth(call, condition).long()
    kept, words = _masks.resized(ones, length), f"condition is out of bounds for axis {axis}"
    call.values(kept.sum() == ones.sum(), IndexError, words, lambda: f" with size {length}")
    return kept > 0


@Spelling(256 * K, 64 * M)
def compress(call: Context, condition: Any, a: Tensor, axis: Any, _: Any) -> Tensor:
    shape, at = call.along(a.shape, axis)
    index = places(_fitting(call, condition, shape[at], at))
    return taken(a.reshape(shape), at, index).contiguous()


@Spelling()
def compress_grad(call: Context, condition: Any, a: Any, grad: Any, axis: Any, _: Any) -> Tensor:
    shape, at = call.along(a, axis)
    mask = _fitting(call, condition, shape[at], at)
    count = grad.shape[at] if grad.ndim == len(shape) else shape[at]
    call.shape("out_grad", grad, (*shape[:at], count, *shape[at + 1 :]))
    call.count("out_grad", grad.shape, mask, eq, at)
    return placed(call, "out_grad", grad.movedim(at, 0), mask).movedim(0, at).contiguous().view(a)


@Spelling(2 * M, inf)
def compress_rows(call: Context, mask: Any, a: Tensor, _: Any) -> Tensor:
    words = "a with shape {2} does not start with the mask's shape {1}"
    call.same(a.shape[: mask.ndim], mask.shape, words, a.shape)
    rows = a.flatten(0, mask.ndim - 1) if mask.ndim else a[None]
    return taken(rows, 0, places(mask)).contiguous()


@Spelling(2 * M, inf)
def decompress_rows(call: Context, mask: Any, rows: Tensor, fill: Any, _: Any) -> Tensor:
    call.require(rows.ndim, "rows must have at least one dimension, got shape ()")
    if not call.is_trial:
        mask = truth(call, mask)
        shape, gaps = (*mask.shape, *rows.shape[1:]), ~_masks.by_rows(mask, rows)
        fill = _steps.stored(call, "fill_value", fill, shape, rows.dtype, gaps)
    elif isinstance(fill, Tensor) or mask.size * rows.shape[1:].numel() >= call.limit:
        raise NotImplementedError
    else:
        fill = element(call, "", fill, rows.dtype)
    return placed(call, "rows", rows, mask, fill).contiguous()


@Spelling(8 * K, 16 * M)
def nonzero(call: Context, a: Tensor) -> Any:
    call.require(a.ndim, "Calling nonzero on 0d arrays is not allowed")
    found = _masks.coordinates(a if call.is_trial else truth(call, a))
    return tuple([found.select(1, axis) for axis in range(a.ndim)])


@Spelling(8 * K, 16 * M)
def flatnonzero(call: Context, a: Any, size: Any, fill: Any) -> Tensor:
    mask = a if call.is_trial else truth(call, a)
    if size is None:
        return places(mask)
    numbers = _masks.first_places(mask, call.size(size))
    return filled(call, numbers > 0, numbers - 1, fill)
