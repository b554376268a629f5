"""Reading and writing a diagonal."""

from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._masks import gathered, numbered, places
from pxops._adapters._torch._state import is_onnx_export, surely
from pxops._adapters._torch._steps import M, Spelling, owned


def _place(call: Context, shape: Any, word: str, offset: Any, first: Any, second: Any) -> Any:
    call.require((ndim := len(shape)) > 1, "diag requires at least two dimensions: {}", shape)
    axes = call.axis(first, ndim, f"{word}1"), call.axis(second, ndim, f"{word}2")
    call.require(axes[0] != axes[1], f"{word}1 and {word}2 cannot be the same")
    return call.integer("offset", offset), *axes


def _diagonal_numbers(beside: Tensor, lengths: Any, offset: Any) -> Tensor:
    """A flat matrix that numbers the elements of a diagonal."""
    rows, columns = [numbered(beside, length) for length in lengths]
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


@Spelling(2 * M, 112 * M)
def diag_embed(call: Context, x: Tensor, offset: Any, dim1: Any, dim2: Any, _: Any) -> Tensor:
    call.require(x.ndim, "x must have at least one dimension, got shape ()")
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
    words = f"out_grad {{}} must be a square that holds offset {offset}"
    call.same(grad.shape, (*grad.shape[:dim1], grad.shape[dim2], *grad.shape[dim1 + 1 :]), words)
    call.require(not surely(grad.shape[dim1] < abs(offset)), words, grad.shape)
    return owned(_diagonal(grad, offset, dim1, dim2))


@Spelling()
def diagonal(call: Context, a: Tensor, offset: Any, axis1: Any, axis2: Any, copy: Any) -> Tensor:
    view = _diagonal(a, *_place(call, a.shape, "axis", offset, axis1, axis2))
    return owned(view) if copy else view


@Spelling()
def diagonal_grad(call: Context, a: Any, grad: Tensor, *rest: Any) -> Tensor:
    offset, axis1, axis2 = _place(call, a, "axis", *rest[:3])
    model = _diagonal(grad.new_zeros(()).expand(a), offset, axis1, axis2)
    call.shape("out_grad", grad, model.shape)
    return _embedded(grad, (a[axis1], a[axis2]), offset, axis1, axis2)
