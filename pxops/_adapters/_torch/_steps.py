"""How a spelling is declared, and the steps that several families take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import fitted, is_exact, rounded
from pxops._adapters._torch._masks import chosen, truth
from pxops._adapters._torch._state import is_jit_tracing, surely

K, M = 1 << 10, 1 << 20
SPELLINGS: dict[str, "Spelling"] = {}


@dataclass
class Spelling:
    """A decorator, with all that the adapter needs to know beyond the function's declaration.

    - `cpu` and `gpu` are the elements from which a kernel wins there, forward and backward. A
      smaller call is tried here first.
    - `prefers(is_tracked, *arguments)` claims a call of any size.
    - `makes_bits` says that the result is a Mask's truth values.
    """

    cpu: float = 0
    gpu: float = 0
    prefers: Callable[..., bool] = lambda *_: False
    makes_bits: bool = False

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.function, SPELLINGS[function.__name__] = function, self
        # By device, and by whether autograd records. Without it a kernel starts sooner.
        limits = (self.cpu / 4, self.cpu), (self.gpu / 16, self.gpu)
        self.trials = [(Context("", False, low), Context("", True, high)) for low, high in limits]
        return function


def widened(x: Tensor, result: torch.dtype) -> Tensor:
    """As it is added up for a result of that dtype. Apple's GPUs have no double precision."""
    widest = torch.int64 if is_exact(result) else torch.float32 if x.is_mps else torch.float64
    return x.to(torch.promote_types(result, widest) if result.is_complex else widest)


def is_summed(x: Tensor) -> bool:
    """Whether autograd adds up its gradient. TorchScript checks that this changes no trace."""
    return x.requires_grad and torch.is_grad_enabled() and not is_jit_tracing()


def spread(x: Tensor, shape: Any) -> Tensor:
    """`x`, whose gradient autograd sums in double precision if it is broadcast to that shape."""
    is_whole = x.ndim == len(shape) and all(surely(n == shape[a]) for a, n in enumerate(x.shape))
    return x if is_whole or not is_summed(x) else widened(x, x.dtype).expand(shape).to(x.dtype)


def whole(call: Context, x: Any, mask: Any) -> Tensor:
    """The mask, broadcast against a shape."""
    return truth(call, mask).expand(x if call.is_trial else call.broadcast("x mask", x, mask.shape))


def together(call: Context, x: Tensor, mask: Any) -> tuple[Tensor, Any]:
    mask = mask if call.is_trial and mask.shape == x.shape else whole(call, x.shape, mask)
    return x if call.is_trial else spread(x, mask.shape).expand(mask.shape), mask


def stored(call: Context, name: str, value: Tensor, shape: Any, dtype: Any, used: Any) -> Tensor:
    call.broadcast_to(name, value.shape, shape)
    return value if call.is_trial else spread(fitted(call, name, value, dtype, used), shape)


def filled(call: Context, is_found: Tensor, found: Tensor, fill: Tensor) -> Tensor:
    call.shape("fill_value", fill, ())
    return chosen(is_found, found, spread(fill, found.shape))


def zero_outside(mask: Tensor, x: Tensor) -> Tensor:
    return chosen(mask, x, x.new_zeros(()))


def summed(x: Tensor, axes: Any, keepdims: Any = False) -> Tensor:
    # To torch, no axes are all of them. Each sum starts from +0.
    wide = widened(x, x.dtype)
    return wide.sum(axes, keepdim=bool(keepdims)) if axes else wide + 0


def summed_to(x: Tensor, shape: Any, dtype: Any = None) -> Tensor:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [at for at, n in enumerate(padded) if surely(n == 1) and not surely(x.shape[at] == 1)]
    return rounded(summed(x, axes) if axes else x, dtype or x.dtype).reshape(shape).contiguous()


def owned(part: Tensor) -> Tensor:
    return part.clone(memory_format=torch.contiguous_format)
