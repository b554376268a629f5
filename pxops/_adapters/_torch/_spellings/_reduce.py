"""Counts, sums and means."""

from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch import _dtypes
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import is_exact, rounded, torch_dtype
from pxops._adapters._torch._masks import truth
from pxops._adapters._torch._spellings._shared import (
    K,
    M,
    Spelling,
    spread,
    summed,
    summed_to,
    together,
    whole,
    widened,
    zero_outside,
)
from pxops._backend import Shape


@Spelling(16 * K, 16 * M)
def count_nonzero(call: Context, a: Tensor, axis: Any, keepdims: Any) -> Tensor:
    # As in NumPy, a tuple is the only sequence.
    axis = axis if axis is None or isinstance(axis, tuple) else check.integer(call, "axis", axis)
    return summed(truth(call, a), check.axes(call, axis, a.ndim), keepdims)


def _sum_dtype(own: torch.dtype, asked: Any) -> Any:
    return asked or (torch.int64 if is_exact(own) else own)


def _mean_dtype(own: torch.dtype, asked: Any = None) -> Any:
    return asked or (torch.get_default_dtype() if is_exact(own) else own)


def _total(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any) -> Tensor:
    # Integers wrap in any width. Nothing else may lose its kind.
    if not (is_exact(x.dtype) and is_exact(dtype) and dtype is not torch.bool):
        _dtypes.require_cast(call, "a sum", x.dtype, dtype)
    wide, mask = together(call, widened(x, dtype), mask)
    return summed(zero_outside(mask, wide), check.axes(call, axis, mask.ndim), keepdims)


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
    total, mask = _total(call, x, mask, axis, dtype, keep), whole(call, x.shape, mask)
    counts = summed(mask, check.axes(call, axis, mask.ndim), keep)
    # No derivative of any order passes through the division by zero.
    mean = torch.where(counts > 0, _over(total, counts.clamp(min=1)), _over(total.detach(), counts))
    return rounded(mean, dtype).contiguous()


@Spelling()
def masked_sum_grad(call: Context, x: Shape, mask: Any, *rest: Any, is_mean: bool = False) -> Any:
    mask, (grad, axis, keep, _) = whole(call, x, mask), rest
    axes, dtype = check.axes(call, axis, mask.ndim), grad.dtype
    kept = [1 if at in axes else n for at, n in enumerate(mask.shape)]
    check.shape(call, "out_grad", grad, [n for a, n in enumerate(kept) if keep or a not in axes])
    grad = grad.reshape(kept)
    if is_mean:
        dtype = _mean_dtype(dtype)
        grad = _over(widened(grad, dtype), summed(mask, axes, True).clamp(min=1))
    return summed_to(zero_outside(mask, spread(grad, mask.shape)), x, dtype)


# On the kernels its own gradient would be a mean too, and the shares of integers float64.
@Spelling(prefers_torch=lambda tracked, *a: tracked or is_exact(torch_dtype("", "", a[2].dtype)))
def masked_mean_grad(call: Context, *arguments: Any) -> Tensor:
    return masked_sum_grad(call, *arguments, is_mean=True)
