"""What torch is doing, and what a tensor is."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

_Function = TypeVar("_Function", bound=Callable[..., Any])
PLAIN_TYPES = (Tensor, torch.nn.Parameter)

is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active
is_jit_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
# The public way builds an object, which takes longer than a launch. Only CUDA's builds have this.
current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)


def eager(function: _Function) -> _Function:
    """`function`, which breaks a compiled graph and runs uncompiled with all that it calls."""
    # `torch.compiler.disable` imports the compiler, which takes seconds, and costs time on each
    # call. Marking the code object does neither.
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skip)
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def is_traced() -> bool:
    """Whether a transform, a trace or forward mode is on, which would not see a kernel's work."""
    if is_transformed() or torch._C._is_tracing() or forward_ad._current_level >= 0:
        return True
    return torch._C._is_torch_function_mode_enabled() and _has_proxies()


def _has_proxies() -> bool:
    """Whether `make_fx` or `export` is running. Both have a mode for torch's functions."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(proxies and proxies.get_proxy_mode() is not None)


def is_onnx_export() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def values_of(tensor: Tensor) -> Tensor | None:
    """Something to look at, with all samples of a `vmap`. In a graph there is nothing."""
    if torch.compiler.is_compiling() or _has_proxies() or tensor.is_meta or is_fake(tensor):
        return None
    return torch.func.debug_unwrap(tensor)


def surely(condition: Any) -> bool:
    """A condition on lengths, which counts as false if it depends on data."""
    if not torch.compiler.is_compiling():
        return bool(condition)
    from torch.fx.experimental import symbolic_shapes as shapes

    # The second is torch 2.7's.
    name = "guard_or_false" if hasattr(shapes, "guard_or_false") else "guard_size_oblivious"
    return bool(getattr(shapes, name)(condition))


def has_memory(tensor: Tensor) -> bool:
    """Whether a kernel can read it: it is not meta, fake, batched, functional or a lazy zero."""
    own: Any = type(tensor)
    is_dispatched = own is not Tensor and own.__torch_dispatch__ is not Tensor.__torch_dispatch__
    if is_dispatched or not (tensor.is_cpu or tensor.is_cuda):
        return False
    try:
        return tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize or not tensor.numel()
    except RuntimeError:
        return False


def is_concrete(tensor: Tensor) -> bool:
    """Whether its values may be read behind torch's back."""
    return not (torch.compiler.is_dynamo_compiling() or is_traced()) and has_memory(tensor)


def is_tracked(values: Sequence[Any]) -> bool:
    """Whether a gradient or a tangent passes through them."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if torch.is_grad_enabled() and any(a.requires_grad for a in tensors):
        return True
    tangents = (forward_ad.unpack_dual(a).tangent for a in tensors)
    return forward_ad._current_level >= 0 and any(tangent is not None for tangent in tangents)
