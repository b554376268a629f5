"""Counts, sums and means."""

from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _steps as steps
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import can_cast, is_exact, require_cast, rounded, torch_dtype
from pxops._adapters._torch._masks import truth
from pxops._adapters._torch._steps import K, M, Spelling, summed, widened, zero_outside


@Spelling(16 * K, 16 * M)
def count_nonzero(call: Context, a: Tensor, axis: Any, keepdims: Any) -> Tensor:
    # As in NumPy, a tuple is the only sequence.
    axis = axis if axis is None or isinstance(axis, tuple) else call.integer("axis", axis)
    return summed(truth(call, a), call.axes(axis, a.ndim), keepdims)


def _total(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keepdims: Any) -> Tensor:
    # Integers wrap in any width. Nothing else may lose its kind.
    if not (is_exact(x.dtype) and is_exact(dtype) and dtype is not torch.bool):
        require_cast(call, "a sum", x.dtype, dtype)
    wide, mask = steps.together(call, widened(x, dtype), mask)
    return summed(zero_outside(mask, wide), call.axes(axis, mask.ndim), keepdims)


def _loses_gradient(is_tracked: bool, x: Any, _: Any, axis: Any, dtype: Any, *rest: Any) -> bool:
    """The kernels' gradient has the result's dtype, and autograd casts it to x's."""
    return is_tracked and not (x.is_complex() == dtype.is_complex and can_cast(x.dtype, dtype))


def _over(total: Tensor, counts: Tensor) -> Tensor:
    """Torch's complex division would round twice."""
    if total.is_complex():
        return torch.complex(total.real / counts, total.imag / counts)
    return total / counts.to(total.dtype)


@Spelling(prefers=_loses_gradient)
def masked_sum(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keep: Any, _: Any) -> Any:
    return rounded(_total(call, x, mask, axis, dtype, keep), dtype).contiguous()


@Spelling(prefers=_loses_gradient)
def masked_mean(call: Context, x: Any, mask: Any, axis: Any, dtype: Any, keep: Any, _: Any) -> Any:
    call.require(not is_exact(dtype), "Cannot cast a mean to dtype {}", dtype, kind=TypeError)
    total, mask = _total(call, x, mask, axis, dtype, keep), steps.whole(call, x.shape, mask)
    counts = summed(mask, call.axes(axis, mask.ndim), keep)
    # No derivative of any order passes through the division by zero.
    mean = torch.where(counts > 0, _over(total, counts.clamp(min=1)), _over(total.detach(), counts))
    return rounded(mean, dtype).contiguous()


@Spelling()
def masked_sum_grad(call: Context, x: Any, mask: Any, *rest: Any, is_mean: bool = False) -> Any:
    mask, (grad, axis, keep, _) = steps.whole(call, x, mask), rest
    axes, dtype = call.axes(axis, mask.ndim), grad.dtype
    kept = [1 if at in axes else n for at, n in enumerate(mask.shape)]
    call.shape("out_grad", grad, [n for a, n in enumerate(kept) if keep or a not in axes])
    grad = grad.reshape(kept)
    if is_mean:
        dtype = torch.get_default_dtype() if is_exact(dtype) else dtype
        grad = _over(widened(grad, dtype), summed(mask, axes, True).clamp(min=1))
    return steps.summed_to(zero_outside(mask, steps.spread(grad, mask.shape)), x, dtype)


# On the kernels its own gradient would be a mean too, and the shares of integers float64.
@Spelling(prefers=lambda tracked, *a: tracked or is_exact(torch_dtype("", "", a[2].dtype)))
def masked_mean_grad(call: Context, *arguments: Any) -> Tensor:
    return masked_sum_grad(call, *arguments, is_mean=True)
