"""`where`, `masked_fill` and their gradients."""

from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _steps as steps
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import element
from pxops._adapters._torch._masks import chosen, truth
from pxops._adapters._torch._steps import K, M, Spelling, summed_to, zero_outside


def _keeps_layout(is_tracked: bool, *arguments: Any) -> bool:
    """Whether axes are permuted, as in `channels_last`. The kernels' gradients are in C order."""
    loose = [a for a in arguments if is_tracked and isinstance(a, Tensor) and not a.is_contiguous()]
    strides = [[step for step in a.squeeze().stride() if step] for a in loose]
    return any(own != sorted(own, reverse=True) for own in strides)


def _chosen(call: Context, mask: Any, x: Any, y: Any) -> Tensor:
    result = (torch.where if call.is_trial else chosen)(truth(call, mask), x, y)
    for side in (x, y) if call.is_trial and call.keeps_mask else ():
        if isinstance(side, Tensor) and side.requires_grad and side.numel() != result.numel():
            # They sum its gradient without a copy in float64.
            raise NotImplementedError
    return result


@Spelling(24 * K, 72 * M, prefers=_keeps_layout)
def where(call: Context, condition: Any, x: Any, y: Any, _: Any) -> Tensor:
    if not call.is_trial:
        shape = call.broadcast("condition x y", condition.shape, x.shape, y.shape)
        x, y = steps.spread(x, shape), steps.spread(y, shape)
    elif not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        dtype = torch.result_type(x, y)
        x = x if isinstance(x, Tensor) else element(call, "x", x, dtype)
        y = y if isinstance(y, Tensor) else element(call, "y", y, dtype)
    return _chosen(call, condition, x, y)


@Spelling()
def where_grad(call: Context, mask: Any, x: Any, y: Any, grad: Any, needs: Any, _: Any) -> Any:
    call.shape("out_grad", grad, call.broadcast("condition x y", mask.shape, x, y))
    mask, needs = truth(call, mask), call.needs(needs, 2)
    x_grad = summed_to(zero_outside(mask, grad), x) if needs[0] else None
    return x_grad, summed_to(zero_outside(~mask, grad), y) if needs[1] else None


@Spelling(24 * K, 64 * M, prefers=_keeps_layout)
def masked_fill(call: Context, x: Tensor, mask: Any, value: Any, _: Any) -> Tensor:
    if isinstance(value, Tensor):
        x, mask = steps.together(call, x, mask)
        value = steps.stored(call, "value", value, x.shape, x.dtype, mask)
    else:
        value = element(call, "value", value, x.dtype)
    return _chosen(call, mask, value, x).contiguous()


@Spelling()
def masked_fill_grad(call: Context, x: Any, mask: Tensor, value: Any, *rest: Any) -> Any:
    mask = steps.whole(call, x, mask)
    call.broadcast_to("value", value, mask.shape)
    return where_grad(call, ~mask, x, value, *rest)
