"""Joining tensors and taking them apart."""

from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._state import surely
from pxops._adapters._torch._steps import K, M, Spelling, owned


def _copies(call: Context, parts: Any, needs: Any) -> Any:
    needs = call.needs(needs, len(parts))
    return tuple(owned(part) if needs[at] else None for at, part in enumerate(parts))


def _joins_better(added: int, is_tracked: bool, arrays: Any, axis: Any, out: Any, *_: Any) -> bool:
    """Whether torch only copies memory in both passes, or alone knows the shape or the layout."""
    tensors = [a for a in arrays if isinstance(a, Tensor)]
    axis = axis if type(axis) is int else None
    # A large result on the host gets new pages, which the kernels fault in bulk.
    is_large = axis == 0 and sum([a.numel() for a in tensors if a.is_cpu]) >= 4 * M
    if out is None and is_tracked and axis in (0, -tensors[0].ndim - added) and not is_large:
        return True
    if len({a.ndim for a in tensors}) > 1 and any(a.shape == (0,) for a in tensors):
        return True
    return out is None and not all(a.is_contiguous() for a in tensors)


@Spelling(128 * K, 24 * M, prefers=partial(_joins_better, 1))
def stack(call: Context, arrays: Any, axis: Any, *_: Any) -> Tensor:
    if not call.is_trial:
        call.require(len(arrays), "need at least one array to stack")
        first, words = arrays[0].shape, "all input arrays must have the same shape, got {} and {}"
        for piece in arrays[1:]:
            call.same(first, piece.shape, words)
        axis = call.axis(axis, len(first) + 1)
    return torch.stack(arrays, axis)


@Spelling()
def stack_grad(call: Context, grad: Tensor, axis: Any, needs: Any, _: Any) -> Any:
    return _copies(call, unstack(call, grad, axis, False), needs)


@Spelling()
def unstack(call: Context, x: Tensor, axis: Any, copy: Any) -> Any:
    call.require(x.ndim, "Input array must be at least 1-d, got shape ()")
    parts = x.unbind(call.axis(axis, x.ndim))
    return _copies(call, parts, None) if copy else parts


@Spelling()
def unstack_grad(call: Context, grads: Any, axis: Any, _: Any) -> Tensor:
    given = [grad for grad in grads if grad is not None]
    call.require(len(given), "out_grads holds no array, so the shape is unknown")
    zeros = torch.zeros_like(given[0])
    return stack(call, [zeros if grad is None else grad for grad in grads], axis).contiguous()


def _joined_axis(call: Context, shapes: Any, axis: Any) -> int:
    has_axes = len(shapes) and len(shapes[0])
    call.require(has_axes, "need at least one array, and no zero-dimensional ones")
    call.require(not isinstance(axis, bool), "axis must be an integer", kind=TypeError)
    first, index = shapes[0], call.axis(axis, len(shapes[0]))
    for at, own in enumerate(shapes):
        words = "all arrays must have the same number of dimensions, got {} and, at index {}, {}"
        call.require(len(own) == len(first), words, first, at, own)
        words = "all dimensions but the axis must match exactly, got size {} and size {}"
        for other in [other for other in range(len(own)) if other != index]:
            call.require(not surely(first[other] != own[other]), words, first[other], own[other])
    return index


@Spelling(128 * K, 64 * M, prefers=partial(_joins_better, 0))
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
    call.shape("out_grad", grad, (*first[:index], sum(lengths), *first[index + 1 :]))
    parts = [part.reshape(arrays[at]) for at, part in enumerate(grad.split(lengths, index))]
    return _copies(call, parts, needs)
