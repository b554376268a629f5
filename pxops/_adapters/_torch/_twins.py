"""Each function in torch's own operations, under the name and with the arguments of its wrapper.

These are what compilers, `vmap` and devices without kernels see, so they are plain Python over
tensors. A mask is a bool tensor, a shape is a tuple, and there is no `out`. Only a result whose
length is a mask's count depends on data for its shape.
"""

# mypy: allow-untyped-calls, disable-error-code="no-any-return"

from __future__ import annotations

import operator
from math import prod
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch._masks import places
from pxops._backend import Shape

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def is_exact(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _widest(x: Tensor) -> torch.dtype:
    """What sums of `x` run in. Apple's GPUs have no double precision."""
    if is_exact(x.dtype):
        return torch.int64
    return torch.promote_types(x.dtype, torch.float32 if x.is_mps else torch.float64)


def _like(value: Any, x: Tensor) -> Tensor:
    """As it is stored into `x`. Torch would refuse to round to infinity, and let -1 wrap."""
    if isinstance(value, Tensor):
        return value.to(x.dtype)
    if is_exact(x.dtype) and x.dtype is not torch.bool:
        if not torch.iinfo(x.dtype).min - 1 < value < torch.iinfo(x.dtype).max + 1:
            raise OverflowError(f"pxops: {value} does not fit {x.dtype}")
    elif x.dtype is not torch.bool:
        wide = torch.promote_types(x.dtype, torch.float32)
        return torch.full((), value, dtype=wide, device=x.device).to(x.dtype)
    return torch.full((), value, dtype=x.dtype, device=x.device)


def _spread(x: Tensor, shape: Any) -> Tensor:
    """`x` broadcast, so that autograd sums its gradient in double precision."""
    # TorchScript checks that a trace is the same without gradients.
    if torch.jit.is_tracing():  # type: ignore[attr-defined]
        return x.expand(shape)
    if x.shape == shape:
        return x
    if x.requires_grad and torch.is_grad_enabled():
        return x.to(_widest(x)).expand(shape).to(x.dtype)
    return x.expand(shape)


def _together(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    mask = torch.broadcast_tensors(x, mask)[1]
    return _spread(x, mask.shape), mask


def _zero_outside(mask: Tensor, x: Tensor) -> Tensor:
    return torch.where(mask, x, torch.zeros((), dtype=x.dtype, device=x.device))


def _summed(x: Tensor, axes: Any, keepdims: Any = False) -> Tensor:
    # To torch, no axes are all of them.
    return x.sum(axes, keepdim=bool(keepdims), dtype=_widest(x)) if axes else x.to(_widest(x))


def _summed_to(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x.contiguous()
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis in range(x.ndim) if padded[axis] == 1]
    return _summed(x, axes).to(x.dtype).reshape(shape).contiguous()


def _owned(parts: Any, needs: Any = None) -> tuple[Any, ...]:
    return tuple(
        part.clone(memory_format=torch.contiguous_format) if needs is None or needs[at] else None
        for at, part in enumerate(parts)
    )


def _axes(ndim: int, axis: Any) -> list[int]:
    if axis is None or not ndim:
        return list(range(ndim))
    return sorted([each % ndim for each in (axis if isinstance(axis, tuple) else (axis,))])


def _taken(flat: Tensor, mask: Tensor, size: Any, fill: Any) -> Tensor:
    """The first `size` selected elements, and then `fill`."""
    ranks, numbers = (
        mask.flatten().cumsum(0),
        torch.arange(1, flat.shape[0] + 1, device=flat.device),
    )
    # What is not taken meets at place 0, and number 0 stands for the padding.
    slots = ranks * (mask.flatten() & (ranks <= size))
    index = ranks.new_zeros(size + 1).scatter(0, slots, numbers)[1:]
    found = torch.cat([flat.new_zeros(1), flat]).index_select(0, index)
    return torch.where(index > 0, found, _spread(_like(fill, flat), found.shape))


def _placed(rows: Tensor, mask: Tensor, is_cut: bool = False) -> Tensor:
    """The rows at the selected places, and zeros elsewhere. With `is_cut` they may run out."""
    ranks = mask.flatten().cumsum(0)
    index = ranks * (mask.flatten() & (ranks <= rows.shape[0]) if is_cut else mask.flatten())
    padded = torch.cat([rows.new_zeros((1, *rows.shape[1:])), rows])
    return padded.index_select(0, index).view((*mask.shape, *rows.shape[1:]))


def where(condition: Tensor, x: Any, y: Any) -> Any:
    if isinstance(x, Tensor) != isinstance(y, Tensor):
        tensor, number = (x, y) if isinstance(x, Tensor) else (y, x)
        is_whole = isinstance(number, int) and tensor.dtype is not torch.bool
        if is_whole or (not is_exact(tensor.dtype) and not isinstance(number, complex)):
            x, y = _like(x, tensor), _like(y, tensor)
    result = torch.where(condition, x, y)
    if torch.jit.is_tracing():  # type: ignore[attr-defined]
        return result
    if any(getattr(a, "requires_grad", False) and a.shape != result.shape for a in (x, y)):
        x, y = _spread(_like(x, result), result.shape), _spread(_like(y, result), result.shape)
        return torch.where(condition, x, y)
    return result


def where_grad(condition: Tensor, x: Shape, y: Shape, grad: Tensor, needs: Any) -> Any:
    return tuple(
        _summed_to(_zero_outside(~condition if at else condition, grad), shape)
        if needs is None or needs[at]
        else None
        for at, shape in enumerate((x, y))
    )


def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    x, mask = _together(x, mask)
    return torch.where(mask, _spread(_like(value, x), x.shape), x).contiguous()


def masked_fill_grad(x: Shape, mask: Tensor, value: Shape, grad: Tensor, needs: Any) -> Any:
    return where_grad(~mask, x, value, grad, needs)


def masked_select(x: Tensor, mask: Tensor, size: Any, fill_value: Any) -> Tensor:
    x, mask = _together(x, mask)
    if size is None:
        return x.flatten().index_select(0, places(mask))
    return _taken(x.flatten(), mask, size, fill_value)


def masked_select_grad(x: Shape, mask: Tensor, grad: Tensor, size: Any) -> Tensor:
    mask = mask.expand(torch.broadcast_shapes(x, mask.shape))
    return _summed_to(_placed(grad, mask, size is not None), x)


def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = _together(x, mask)
    return torch.where(mask, _placed(source.to(x.dtype).flatten(), mask), x).contiguous()


def masked_scatter_grad(x: Shape, mask: Tensor, source: Shape, grad: Tensor, needs: Any) -> Any:
    x_grad = _summed_to(_zero_outside(~mask, grad), x) if needs is None or needs[0] else None
    if needs is not None and not needs[1]:
        return x_grad, None
    return x_grad, masked_select(grad, mask, prod(source), 0).view(source)


def compress(condition: Tensor, a: Tensor, axis: Any) -> Tensor:
    a = a.flatten() if axis is None or not a.ndim else a
    return a.index_select(axis or 0, places(condition))


def compress_grad(condition: Tensor, a: Shape, grad: Tensor, axis: Any) -> Tensor:
    length = prod(a) if axis is None or not a else a[axis]
    fitted = torch.cat([condition, condition.new_zeros(length)])[:length]
    slices = _placed(grad.movedim(axis or 0, 0), fitted)
    return slices.movedim(0, axis or 0).contiguous().view(a)


def compress_rows(mask: Tensor, a: Tensor) -> Tensor:
    rows = a.reshape((mask.numel(), *a.shape[mask.ndim :]))
    return rows.index_select(0, places(mask))


def decompress_rows(mask: Tensor, rows: Tensor, fill_value: Any) -> Tensor:
    placed = _placed(rows, mask)
    if type(fill_value) is int and fill_value == 0:
        return placed
    return masked_fill(placed, ~mask.reshape((*mask.shape, *[1] * (rows.ndim - 1))), fill_value)


def nonzero(a: Tensor) -> Any:
    flat = places(a)
    return tuple(flat // prod(a.shape[axis + 1 :]) % a.shape[axis] for axis in range(a.ndim))


def flatnonzero(a: Tensor, size: Any, fill_value: Any) -> Tensor:
    if size is None:
        return places(a)
    return _taken(torch.arange(a.numel(), device=a.device), a, size, fill_value)


def count_nonzero(a: Tensor, axis: Any, keepdims: Any) -> Tensor:
    return _summed(a, _axes(a.ndim, axis), keepdims)


def reduced_dtype(dtype: torch.dtype, is_mean: bool) -> torch.dtype:
    if is_exact(dtype):
        return torch.get_default_dtype() if is_mean else torch.int64
    return dtype


def masked_sum(x: Tensor, mask: Tensor, axis: Any, keepdims: Any, is_mean: bool = False) -> Tensor:
    dtype = reduced_dtype(x.dtype, is_mean)
    x, mask = _together(x, mask)
    axes = _axes(x.ndim, axis)
    if is_mean and is_exact(x.dtype):
        x = x.to(torch.float32 if x.is_mps else torch.float64)
    total = _summed(_zero_outside(mask, x), axes, keepdims)
    total = _over(total, _summed(mask, axes, keepdims)) if is_mean else total
    return total.to(dtype).contiguous()


def _over(total: Tensor, counts: Tensor) -> Tensor:
    """Torch's complex division would round twice."""
    if total.is_complex():
        return torch.complex(total.real / counts, total.imag / counts)
    return total / counts


def masked_mean(x: Tensor, mask: Tensor, axis: Any, keepdims: Any) -> Tensor:
    return masked_sum(x, mask, axis, keepdims, True)


def masked_sum_grad(
    x: Shape, mask: Tensor, grad: Tensor, axis: Any, keepdims: Any, is_mean: bool = False
) -> Tensor:
    mask = mask.expand(torch.broadcast_shapes(x, mask.shape))
    axes = _axes(mask.ndim, axis)
    dtype = reduced_dtype(grad.dtype, True) if is_mean else grad.dtype
    grad = grad.reshape([1 if at in axes else mask.shape[at] for at in range(mask.ndim)])
    if is_mean:
        grad = _over(grad.to(_widest(grad.to(dtype))), _summed(mask, axes, True).clamp(min=1))
    return _summed_to(_zero_outside(mask, _spread(grad, mask.shape)), x).to(dtype)


def masked_mean_grad(x: Shape, mask: Tensor, grad: Tensor, axis: Any, keepdims: Any) -> Tensor:
    return masked_sum_grad(x, mask, grad, axis, keepdims, True)


def stack(arrays: Any, axis: Any, dtype: Any, casting: Any) -> Tensor:
    return torch.stack([a if dtype is None else a.to(dtype) for a in arrays], axis)


def stack_grad(grad: Tensor, axis: Any, needs: Any) -> Any:
    return _owned(grad.unbind(axis), needs)


def unstack(x: Tensor, axis: Any, copy: Any) -> Any:
    return _owned(x.unbind(axis)) if copy else x.unbind(axis)


def unstack_grad(grads: Any, axis: Any) -> Tensor:
    zeros = torch.zeros_like([grad for grad in grads if grad is not None][0])  # noqa: RUF015
    return torch.stack([zeros if grad is None else grad for grad in grads], axis).contiguous()


def concatenate(arrays: Any, axis: Any, dtype: Any, casting: Any) -> Tensor:
    arrays = [a if dtype is None else a.to(dtype) for a in arrays]
    return torch.cat([a.flatten() for a in arrays]) if axis is None else torch.cat(arrays, axis)


def concatenate_grad(arrays: Any, grad: Tensor, axis: Any, needs: Any) -> Any:
    lengths = [prod(own) if axis is None or len(own) < grad.ndim else own[axis] for own in arrays]
    parts = grad.split(lengths, axis or 0)
    return _owned([parts[at].reshape(own) for at, own in enumerate(arrays)], needs)


def diag_embed(x: Tensor, offset: Any, dim1: Any, dim2: Any) -> Tensor:
    return torch.diag_embed(x, offset, dim1, dim2).contiguous()


def diag_embed_grad(grad: Tensor, offset: Any, dim1: Any, dim2: Any) -> Tensor:
    return diagonal(grad, offset, dim1, dim2, True)


def diagonal(a: Tensor, offset: Any, axis1: Any, axis2: Any, copy: Any) -> Tensor:
    view = a.diagonal(offset, axis1, axis2)
    return _owned([view])[0] if copy else view


def diagonal_grad(a: Shape, grad: Tensor, offset: Any, axis1: Any, axis2: Any) -> Tensor:
    zeros = grad.new_zeros(a)
    zeros.diagonal(offset, axis1, axis2).copy_(grad)
    return zeros


# These give a Mask's truth values.


def pack(condition: Tensor) -> Tensor:
    return condition.clone(memory_format=torch.contiguous_format)


def compare(x: Any, symbol: str, value: Any) -> Tensor:
    if isinstance(value, int) and is_exact(x.dtype):
        # Torch would let a value wrap that does not fit.
        limits = torch.iinfo(torch.int8 if x.dtype is torch.bool else x.dtype)
        if not limits.min <= value <= limits.max:
            return torch.full_like(x, _OPERATORS[symbol](0, value), dtype=torch.bool)
    return _OPERATORS[symbol](x, value)


def between(x: Any, low: Any, high: Any) -> Tensor:
    return compare(x, ">=", low) & compare(x, "<=", high)


def _combine(symbol: str, left: Tensor, right: Tensor) -> Tensor:
    return _OPERATORS[symbol](left, right)


isnan, isfinite, invert = torch.isnan, torch.isfinite, torch.logical_not


def from_bits(bits: Tensor, shape: Any) -> Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=bits.device)
    return (bits[:, None] >> shifts & 1).bool().flatten()[: prod(shape)].view(shape)


def to_bits(mask: Tensor) -> Tensor:
    padded = torch.cat([mask.flatten(), mask.new_zeros(-mask.numel() % 8)]).to(torch.uint8)
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (padded.view(padded.shape[0] // 8, 8) << shifts).sum(1, dtype=torch.uint8)
