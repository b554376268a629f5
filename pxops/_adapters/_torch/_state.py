"""What torch is doing, and what a tensor is. All of torch's private hooks are here, guarded."""

# mypy: allow-untyped-calls

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

_Function = TypeVar("_Function", bound=Callable[..., Any])
PLAIN_TYPES = (Tensor, torch.nn.Parameter)

# Without this hook every call takes torch's own operations, which are right under any transform.
is_transformed: Callable[[], bool] = getattr(
    torch._C, "_are_functorch_transforms_active", lambda: True
)
is_jit_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing", torch.jit.is_tracing)  # type: ignore[attr-defined]
# The public way builds an object, which takes longer than a launch.
current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)


def eager(function: _Function) -> _Function:
    """`function`, which breaks a compiled graph and runs uncompiled with all that it calls."""
    # `torch.compiler.disable` imports the compiler, which takes seconds, and costs time on each
    # call. Marking the code object does neither.
    with suppress(AttributeError, TypeError):
        frames: Any = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        frames.set_code_exec_strategy(function.__code__, skip)
        function._torchdynamo_disable = True  # type: ignore[attr-defined]
        return function
    return torch.compiler.disable(function)  # type: ignore[no-any-return]


def is_traced(tensors: Sequence[Tensor]) -> bool:
    """Whether a transform or a trace is running, which would not see a kernel's work."""
    if is_transformed() or is_jit_tracing():
        return True
    # `make_fx` and `export` always run under a mode for torch's functions.
    proxies = has_torch_function(tensors) and sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(proxies and proxies.get_proxy_mode() is not None)


def has_memory(tensor: Tensor) -> bool:
    """Whether a kernel can read it: it is not meta, fake, batched, functional or a lazy zero."""
    own: Any = type(tensor)
    if own is not Tensor and own.__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return False
    if not (tensor.is_cpu or tensor.is_cuda):
        return False
    try:
        return tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize or not tensor.numel()
    except RuntimeError:
        return False


def is_tracked(values: Sequence[Any]) -> bool:
    """Whether a gradient or a tangent passes through them."""
    if torch.is_grad_enabled():
        for value in values:
            if isinstance(value, Tensor) and value.requires_grad:
                return True
    return getattr(forward_ad, "_current_level", 0) >= 0 and any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None
        for value in values
    )
