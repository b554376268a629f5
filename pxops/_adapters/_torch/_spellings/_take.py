"""Selecting by index, and adding back."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import is_exact, rounded
from pxops._adapters._torch._masks import numbered, taken
from pxops._adapters._torch._state import is_onnx_export, surely
from pxops._adapters._torch._steps import Spelling, filled, is_summed, widened
from pxops._ops._take import mode_of, resolved


def _places(call: Context, shape: Any, indices: Tensor, axis: Any, mode: str) -> Any:
    """The shape as it is indexed, its axis, places that are safe to read, and which are meant."""
    (shape, at), mode = call.along(shape, axis), mode_of(call.name, mode)
    is_empty, length = surely(indices.numel() == 0), shape[at]
    words = "Cannot cast indices from {} to integers"
    call.require(is_empty or is_exact(indices.dtype), words, indices.dtype, kind=TypeError)
    if mode != "fill" and surely(length == 0):
        call.require(is_empty, "cannot do a non-empty take from an empty axes", kind=IndexError)
        mode = "raise"
    places, inside = resolved(indices.long(), indices.dtype is torch.uint64, length, mode)
    if mode != "raise":
        return shape, at, places, inside

    def details() -> str:
        values, fits = [torch.func.debug_unwrap(a).flatten() for a in (indices[None], inside[None])]
        return f" with size {length}: index {values[int(fits.byte().argmin())].tolist()}"

    call.values(inside, IndexError, f"an index is out of bounds for axis {at}", details)
    # An ONNX model loses that check, and has to fail on the index.
    return shape, at, places + (~inside).long() * prod(shape) if is_onnx_export() else places, None


def _numbers(call: Context, shape: Any, indices: Tensor, axis: Any) -> Tensor:
    """What `take_along_axis` takes, as flat indices."""
    is_integer = is_exact(indices.dtype) and indices.dtype is not torch.bool
    words = "`indices` must be an integer array, got {}"
    call.require(is_integer, words, indices.dtype, kind=IndexError)
    shape, at = call.along(shape, axis if axis is None else call.axis(axis, len(shape)))
    words = "`indices` {} and `arr` {} must have the same number of dimensions"
    call.require(indices.ndim == len(shape), words, indices.shape, shape)
    line = (*shape[:at], 1, *shape[at + 1 :])
    whole = call.broadcast("arr indices", line, indices.shape, kind=IndexError)
    numbers = _places(call, shape, indices.expand(whole), at, "raise")[2] * prod(shape[at + 1 :])
    for other, length in enumerate(line):
        starts = (numbered(indices, length) - 1) * prod(shape[other + 1 :])
        numbers = numbers + starts.view(length, *[1] * (len(shape) - other - 1))
    return numbers


@Spelling()
def take(call: Context, a: Any, indices: Any, axis: Any, _: Any, mode: Any, fill: Any) -> Tensor:
    shape, at, places, inside = _places(call, a.shape, indices, axis, mode)
    before, after = shape[:at], shape[at + 1 :]
    source = (widened(a, a.dtype) if is_summed(a) else a).reshape(shape)
    if surely(shape[at] == 0):
        source = torch.cat([source, source.new_zeros((*before, 1, *after))], at)
    found = taken(source, at, places.flatten()).to(a.dtype)
    found = found.reshape((*before, *places.shape, *after))
    if inside is not None:
        found = filled(call, inside.reshape((*places.shape, *[1] * len(after))), found, fill)
    return found.contiguous()


@Spelling()
def take_grad(call: Context, a: Any, indices: Any, grad: Any, axis: Any, mode: Any, _: Any) -> Any:
    shape, at, places, inside = _places(call, a, indices, axis, mode)
    before, after = shape[:at], shape[at + 1 :]
    call.shape("out_grad", grad, (*before, *indices.shape, *after))
    # What was filled goes to one more slice, which is dropped.
    places = (places if inside is None else places + (~inside).long() * shape[at]).flatten()
    terms = widened(grad, grad.dtype).reshape((*before, places.shape[0], *after))
    spots = places.reshape((places.shape[0], *[1] * len(after))).expand(terms.shape)
    sums = terms.new_zeros((*before, shape[at] + 1, *after)).scatter_add(at, spots, terms)
    return rounded(sums.narrow(at, 0, shape[at]), grad.dtype).reshape(a).contiguous()


@Spelling()
def take_along_axis(call: Context, arr: Tensor, indices: Tensor, axis: Any, _: Any) -> Tensor:
    return take(call, arr, _numbers(call, arr.shape, indices, axis), None, None, "raise", None)


@Spelling()
def take_along_axis_grad(call: Context, a: Any, indices: Any, grad: Any, axis: Any, _: Any) -> Any:
    return take_grad(call, a, _numbers(call, a, indices, axis), grad, None, "raise", None)
