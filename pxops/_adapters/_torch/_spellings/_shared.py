"""How a spelling is declared, and the steps that several families take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from pxops._adapters._torch import _checks as check
from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import fitted, is_exact, rounded
from pxops._adapters._torch._masks import chosen, truth
from pxops._adapters._torch._state import surely
from pxops._backend import Shape

_Function = TypeVar("_Function", bound=Callable[..., Any])
K, M = 1 << 10, 1 << 20
SPELLINGS: dict[str, Spelling] = {}


@dataclass
class Spelling:
    """A decorator, with all that the adapter needs to know beyond the function's declaration.

    - `cpu` and `gpu` are the elements from which a kernel wins there, forward and backward. A
      smaller call is tried here first.
    - `prefers_torch(is_tracked, *arguments)` claims a call of any size.
    - `dtype(the data's, the one asked for)` is the one to ask the kernels for.
    - `makes_bits` says that the result is a Mask's truth values.
    """

    cpu: float = 0
    gpu: float = 0
    prefers_torch: Callable[..., bool] = lambda *_: False
    dtype: Callable[[Any, Any], Any] = lambda _, asked: asked
    makes_bits: bool = False

    def __call__(self, function: _Function) -> _Function:
        self.function: Callable[..., Any] = function
        # By device, and by whether autograd records. Without it a kernel starts sooner.
        self.trials = [
            (Context("", False, limit / sooner), Context("", True, limit))
            for limit, sooner in ((self.cpu, 4), (self.gpu, 16))
        ]
        SPELLINGS[function.__name__] = self
        return function


def widened(x: Tensor, result: torch.dtype) -> Tensor:
    """As it is added up for a result of that dtype. Apple's GPUs have no double precision."""
    widest = torch.int64 if is_exact(result) else torch.float32 if x.is_mps else torch.float64
    return x.to(torch.promote_types(result, widest) if result.is_complex else widest)


def spread(x: Tensor, shape: Any) -> Tensor:
    """`x`, whose gradient autograd sums in double precision if it is broadcast to that shape."""
    # TorchScript checks that a trace is the same without gradients.
    if state.is_jit_tracing() or not (x.requires_grad and torch.is_grad_enabled()):
        return x
    if x.ndim == len(shape) and all(surely(n == shape[at]) for at, n in enumerate(x.shape)):
        return x
    return widened(x, x.dtype).expand(shape).to(x.dtype)


def whole(call: Context, x: Any, mask: Any) -> Tensor:
    """The mask, broadcast against a shape."""
    shape = x if call.is_trial else check.broadcast(call, "x mask", x, mask.shape)
    return truth(call, mask).expand(shape)


def together(call: Context, x: Tensor, mask: Any) -> tuple[Tensor, Any]:
    if call.is_trial and mask.shape == x.shape:
        return x, mask
    mask = whole(call, x.shape, mask)
    return x if call.is_trial else spread(x, mask.shape).expand(mask.shape), mask


def stored(call: Context, name: str, value: Tensor, shape: Any, dtype: Any, used: Any) -> Tensor:
    check.broadcast_to(call, name, value.shape, shape)
    return value if call.is_trial else spread(fitted(call, name, value, dtype, used), shape)


def zero_outside(mask: Tensor, x: Tensor) -> Tensor:
    return chosen(mask, x, x.new_zeros(()))


def summed(x: Tensor, axes: Any, keepdims: Any = False) -> Tensor:
    # To torch, no axes are all of them. Each sum starts from +0.
    wide = widened(x, x.dtype)
    return wide.sum(axes, keepdim=bool(keepdims)) if axes else wide + 0


def summed_to(x: Tensor, shape: Shape, dtype: Any = None) -> Tensor:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [at for at, n in enumerate(padded) if surely(n == 1) and not surely(x.shape[at] == 1)]
    return rounded(summed(x, axes) if axes else x, dtype or x.dtype).reshape(shape).contiguous()


def owned(part: Tensor) -> Tensor:
    return part.clone(memory_format=torch.contiguous_format)
