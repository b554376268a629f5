"""Selecting by index, and adding back."""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import is_exact, rounded
from pxops._adapters._torch._masks import chosen, taken
from pxops._adapters._torch._spellings._shared import Spelling, spread, summed_to, widened
from pxops._ops._take import mode_of, resolved


def _places(call: Context, indices: Tensor, shape: Any, axis: int, mode: str, kind: type) -> Any:
    """int64 places that are safe to read, and in "fill" mode which of them are meant."""
    is_integer = is_exact(indices.dtype) and (kind is TypeError or indices.dtype is not torch.bool)
    words = "indices must be an integer array, got {}"
    check.that(
        call, is_integer or state.surely(indices.numel() == 0), words, indices.dtype, kind=kind
    )
    length = shape[axis]
    is_hopeless = mode in ("wrap", "clip") and state.surely(length == 0)
    places, inside = resolved(
        indices.long(), indices.dtype is torch.uint64, length, "raise" if is_hopeless else mode
    )
    if inside is None or mode == "fill":
        return places, inside

    def details() -> str:
        values, fits = torch.broadcast_tensors(*map(torch.func.debug_unwrap, (indices, inside)))
        first = values.flatten()[int(fits.flatten().byte().argmin())].item()
        return f" with size {length}: index {first}"

    check.values(call, inside, IndexError, f"an index is out of bounds for axis {axis}", details)
    # An ONNX model loses that check, and has to fail on the index.
    return places + ~inside * length if state.is_onnx_export() else places, None


def _across(call: Context, shape: Any, indices: Tensor, axis: Any, mode: Any) -> Any:
    """For `take`: a's shape as it is indexed, the axis, the places, and which are meant."""
    at = 0 if axis is None else check.axis(call, axis, len(shape) or 1)
    shape = (prod(shape),) if axis is None or not shape else tuple(shape)
    places, inside = _places(call, indices, shape, at, mode_of(call.name, mode), TypeError)
    if inside is not None:
        inside = inside.reshape((*indices.shape, *[1] * (len(shape) - at - 1)))
    return shape, at, places.flatten(), inside


def _along(call: Context, shape: Any, indices: Tensor, axis: Any) -> Any:
    """For `take_along_axis`: arr's shape as it is indexed, that broadcast, the axis, the places."""
    at = 0 if axis is None else check.axis(call, axis, len(shape))
    shape = (prod(shape),) if axis is None else tuple(shape)
    words = "`indices` {} and `arr` {} must have the same number of dimensions"
    check.that(call, indices.ndim == len(shape), words, indices.shape, shape)
    line = (*shape[:at], 1, *shape[at + 1 :])
    whole = check.broadcast(call, "arr indices", line, indices.shape, kind=IndexError)
    places, _ = _places(call, indices.expand(whole), shape, at, "raise", IndexError)
    return shape, (*whole[:at], shape[at], *whole[at + 1 :]), at, places


def _tracked(a: Tensor) -> Tensor:
    """Widened if autograd will add up its gradient."""
    is_tracked = a.requires_grad and torch.is_grad_enabled() and not state.is_jit_tracing()
    return widened(a, a.dtype) if is_tracked else a


@Spelling()
def take(
    call: Context, a: Tensor, indices: Tensor, axis: Any, _: Any, mode: Any, fill: Any
) -> Tensor:
    shape, at, places, inside = _across(call, a.shape, indices, axis, mode)
    result, source = (*shape[:at], *indices.shape, *shape[at + 1 :]), _tracked(a).reshape(shape)
    if state.surely(shape[at] == 0):
        source = torch.cat([source, source.new_zeros((*shape[:at], 1, *shape[at + 1 :]))], at)
    found = taken(source, at, places).to(a.dtype).reshape(result)
    if inside is not None:
        check.shape(call, "fill_value", fill, ())
        found = chosen(inside, found, spread(fill, result))
    return found.contiguous()


@Spelling()
def take_grad(
    call: Context, a: Any, indices: Tensor, grad: Tensor, axis: Any, mode: Any, _: Any
) -> Tensor:
    shape, at, places, inside = _across(call, a, indices, axis, mode)
    before, after = shape[:at], shape[at + 1 :]
    check.shape(call, "out_grad", grad, (*before, *indices.shape, *after))
    terms = widened(grad, grad.dtype).reshape((*before, places.shape[0], *after))
    # What was filled goes to one more slice, which is dropped.
    places = places if inside is None else places + ~inside.flatten() * shape[at]
    spots = places.reshape((places.shape[0], *[1] * len(after))).expand(terms.shape)
    sums = terms.new_zeros((*before, shape[at] + 1, *after)).scatter_add(at, spots, terms)
    return rounded(sums.narrow(at, 0, shape[at]), grad.dtype).reshape(a).contiguous()


@Spelling()
def take_along_axis(call: Context, arr: Tensor, indices: Tensor, axis: Any, _: Any) -> Tensor:
    shape, whole, at, places = _along(call, arr.shape, indices, axis)
    return _tracked(arr).reshape(shape).expand(whole).gather(at, places).to(arr.dtype)


@Spelling()
def take_along_axis_grad(
    call: Context, arr: Any, indices: Tensor, grad: Tensor, axis: Any, _: Any
) -> Tensor:
    shape, whole, at, places = _along(call, arr, indices, axis)
    check.shape(call, "out_grad", grad, places.shape)
    terms = widened(grad, grad.dtype)
    sums = terms.new_zeros(whole).scatter_add(at, places, terms)
    return summed_to(sums, shape, grad.dtype).reshape(arr)
