"""Selecting by index, and adding back."""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import is_exact, rounded
from pxops._adapters._torch._masks import chosen, numbered, taken
from pxops._adapters._torch._spellings._shared import Spelling, spread, widened
from pxops._adapters._torch._state import is_jit_tracing, is_onnx_export, surely
from pxops._ops._take import mode_of, resolved

# Torch cannot index these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _places(call: Context, shape: Any, indices: Tensor, axis: Any, mode: str) -> Any:
    """The shape as it is indexed, its axis, places that are safe to read, and which are meant."""
    at = 0 if axis is None else check.axis(call, axis, len(shape) or 1)
    shape = (prod(shape),) if axis is None or not shape else tuple(shape)
    is_empty, length = surely(indices.numel() == 0), shape[at]
    words = "Cannot cast indices from {} to integers"
    check.that(call, is_empty or is_exact(indices.dtype), words, indices.dtype, kind=TypeError)
    if mode != "fill" and surely(length == 0):
        check.that(call, is_empty, "cannot do a non-empty take from an empty axes", kind=IndexError)
        mode = "raise"
    places, inside = resolved(indices.long(), indices.dtype is torch.uint64, length, mode)
    if mode != "raise":
        return shape, at, places, inside

    def details() -> str:
        values, fits = [torch.func.debug_unwrap(a).flatten() for a in (indices[None], inside[None])]
        return f" with size {length}: index {values[int(fits.byte().argmin())].item()}"

    check.values(call, inside, IndexError, f"an index is out of bounds for axis {at}", details)
    # An ONNX model loses that check, and has to fail on the index.
    return shape, at, places + ~inside * prod(shape) if is_onnx_export() else places, None


def _numbers(call: Context, shape: Any, indices: Tensor, axis: Any) -> Tensor:
    """What `take_along_axis` takes, as flat indices."""
    is_integer = is_exact(indices.dtype) and indices.dtype is not torch.bool
    words = "`indices` must be an integer array, got {}"
    check.that(call, is_integer, words, indices.dtype, kind=IndexError)
    at = 0 if axis is None else check.axis(call, axis, len(shape))
    shape = (prod(shape),) if axis is None else tuple(shape)
    words = "`indices` {} and `arr` {} must have the same number of dimensions"
    check.that(call, indices.ndim == len(shape), words, indices.shape, shape)
    line = (*shape[:at], 1, *shape[at + 1 :])
    whole = check.broadcast(call, "arr indices", line, indices.shape, kind=IndexError)
    numbers = _places(call, shape, indices.expand(whole), at, "raise")[2] * prod(shape[at + 1 :])
    for other, length in enumerate(line):
        later = shape[other + 1 :]
        numbers = numbers + (numbered(indices, length) - 1).view(length, *[1] * len(later)) * prod(
            later
        )
    return numbers


@Spelling()
def take(call: Context, a: Any, indices: Any, axis: Any, _: Any, mode: Any, fill: Any) -> Tensor:
    if (signed := _SIGNED.get(a.dtype)) is not None:
        fill = fill if fill is None else fill.to(signed)
        return take(call, a.view(signed), indices, axis, None, mode, fill).view(a.dtype)
    shape, at, places, inside = _places(call, a.shape, indices, axis, mode_of(call.name, mode))
    before, after = shape[:at], shape[at + 1 :]
    # So that autograd adds up its gradient in double precision.
    is_tracked = a.requires_grad and torch.is_grad_enabled() and not is_jit_tracing()
    source = (widened(a, a.dtype) if is_tracked else a).reshape(shape)
    if surely(shape[at] == 0):
        source = torch.cat([source, source.new_zeros((*before, 1, *after))], at)
    found = (
        taken(source, at, places.flatten()).to(a.dtype).reshape((*before, *places.shape, *after))
    )
    if inside is not None:
        check.shape(call, "fill_value", fill, ())
        inside = inside.reshape((*places.shape, *[1] * len(after)))
        found = chosen(inside, found, spread(fill, found.shape))
    return found.contiguous()


@Spelling()
def take_grad(call: Context, a: Any, indices: Any, grad: Any, axis: Any, mode: Any, _: Any) -> Any:
    shape, at, places, inside = _places(call, a, indices, axis, mode_of(call.name, mode))
    before, after = shape[:at], shape[at + 1 :]
    check.shape(call, "out_grad", grad, (*before, *indices.shape, *after))
    # What was filled goes to one more slice, which is dropped.
    places = (places if inside is None else places + ~inside * shape[at]).flatten()
    terms = widened(grad, grad.dtype).reshape((*before, places.shape[0], *after))
    spots = places.reshape((places.shape[0], *[1] * len(after))).expand(terms.shape)
    sums = terms.new_zeros((*before, shape[at] + 1, *after)).scatter_add(at, spots, terms)
    return rounded(sums.narrow(at, 0, shape[at]), grad.dtype).reshape(a).contiguous()


@Spelling()
def take_along_axis(call: Context, arr: Tensor, indices: Tensor, axis: Any, _: Any) -> Tensor:
    return take(call, arr, _numbers(call, arr.shape, indices, axis), None, None, "raise", None)


@Spelling()
def take_along_axis_grad(
    call: Context, arr: Any, indices: Any, grad: Any, axis: Any, _: Any
) -> Any:
    return take_grad(call, arr, _numbers(call, arr, indices, axis), grad, None, "raise", None)
