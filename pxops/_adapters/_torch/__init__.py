"""Torch tensors: choose between the kernels and a function's spelling in torch's operations."""

import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch import _dtypes, _kernels, _spelled, _spellings  # noqa: F401
from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._steps import SPELLINGS, Spelling
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, listed


@state.eager
def run(operation: Operation, arguments: list[Any]) -> Any:
    spelling, is_traced = SPELLINGS[operation.key], state.is_traced()
    try:
        if spelling.cpu and not is_traced and (call := _trial(operation, spelling, arguments)):
            return spelling.function(call, *arguments)
    except Exception:
        pass  # The wrappers word it better, or the kernels can do what torch cannot.
    call = Context(operation.name)
    if operation.gives_view(arguments):
        # Views are torch's own, so that autograd follows writes through them.
        return spelling.function(call, *arguments)
    tensors, on_gpu = _tensors(operation, arguments)
    out = arguments[operation.out_at] if operation.out_at >= 0 else None
    is_direct = out is not None and _can_write(operation, arguments, out)
    dtype = _dtypes.aligned(call, operation, arguments)
    is_plain = all(type(a) in state.PLAIN_TYPES and state.has_memory(a) for a in tensors)
    data = operation.data_of(arguments) if operation.transpose and not is_traced else ()
    is_recorded = state.is_tracked(data)
    if is_traced or not is_plain or dtype is None or spelling.prefers(is_recorded, *arguments):
        return _by_spelling(operation, arguments, tensors, dtype)
    _kernels.prepare(operation, arguments, dtype)
    if out is not None and not is_direct:
        arguments[operation.out_at] = None
    result = (_kernels.record if is_recorded else _kernels.compute)(operation, arguments, on_gpu)
    if is_direct:
        torch.autograd.graph.increment_version([a for a in listed(result) if isinstance(a, Tensor)])
    return result if out is None or is_direct else _spelled.delivered(call, result, out)


def _trial(operation: Operation, spelling: Spelling, arguments: list[Any]) -> Context | None:
    """Its context, for a call that needs no promotion and would end before a kernel started."""
    for place, default in operation.options:
        if arguments[place] is not default:
            return None
    first, size, is_tracked = None, 0, False
    for item in operation.data_of(arguments):
        if type(item) in state.PLAIN_TYPES and (first is None or item.dtype is first.dtype):
            size = size + item.numel() if operation.joins else max(size, item.numel())
            first, is_tracked = item, is_tracked or item.requires_grad
        elif type(item) is not float and type(item) is not int and type(item) is not bool:
            return None
    if type(mask := operation.selector_of(arguments)) is Tensor:
        first, size = mask if first is None else first, max(size, mask.numel())
    elif isinstance(mask, MaskBase):
        size = max(size, mask._bits.size)
    elif operation.mask_at is not None:
        return None
    if not size or first is None or first.dtype not in _dtypes.TO_NUMPY:
        return None
    on_gpu, is_tracked = first.is_cuda, is_tracked and torch.is_grad_enabled()
    if not (on_gpu or first.is_cpu) or first.layout is not torch.strided or first.is_nested:
        return None
    if size >= (call := spelling.trials[on_gpu][is_tracked]).limit:
        return call if operation.joins and spelling.prefers(is_tracked, *arguments) else None
    # A captured graph costs the host nothing, and must not wait for `nonzero`.
    may_wait = on_gpu and (operation.counted or spelling.makes_bits)
    return None if may_wait and torch.cuda.is_current_stream_capturing() else call


def _tensors(operation: Operation, arguments: list[Any]) -> tuple[list[Any], bool]:
    """Those that are read or written, and whether any of them, or a Mask, is on a GPU."""
    tensors, on_gpu = [], False
    for place in operation.read_at:
        for item in listed(arguments[place]):
            if isinstance(item, MaskBase) and type(item._bits) is TensorBits:
                item = item._bits.held[0]
            if isinstance(item, Tensor):
                if item.layout is not torch.strided or item.is_nested:
                    raise TypeError(f"{operation.name}: Sparse and nested tensors are unsupported")
                tensors.append(item)
                on_gpu = on_gpu or item.is_cuda
            elif isinstance(item, MaskBase):
                on_gpu = on_gpu or item._bits.adapter is not None
    return tensors, on_gpu


def _can_write(operation: Operation, arguments: list[Any], out: Any) -> bool:
    """Whether a kernel may: autograd need not see it, and no negation or conjugation is pending."""
    targets = [target for target in listed(out) if isinstance(target, Tensor)]
    if not torch.is_inference_mode_enabled() and any(a.is_inference() for a in targets):
        raise RuntimeError(f"{operation.name}: out is an inference tensor, outside inference mode")
    is_recorded = _spelled.is_recorded_write(operation, arguments)
    return not (is_recorded or any(a.is_conj() or a.is_neg() for a in targets))


def _by_spelling(operation: Operation, arguments: list[Any], tensors: Any, dtype: Any) -> Any:
    for place in operation.masks_at:
        if isinstance(mask := arguments[place], MaskBase) and mask._bits.adapter is not None:
            tensors.append(mask := _kernels.unpacked(mask))
        elif not isinstance(mask, Tensor):
            mask = np.asarray(mask if isinstance(mask, MaskBase) else Mask(mask))
        arguments[place] = mask
    # In TorchScript's trace lengths are tensors, and a check of them is meant to stay out of it.
    quiet = warnings.catch_warnings(action="ignore", category=torch.jit._trace.TracerWarning)
    is_jit, is_recorded = state.is_jit_tracing(), operation.transpose and torch.is_grad_enabled()
    call = Context(operation.name, keeps_mask=bool(is_recorded and not is_jit))
    with quiet if is_jit else nullcontext():
        result = _spelled.run(call, operation, arguments, tensors, dtype)
    if not SPELLINGS[operation.key].makes_bits:
        return result
    is_plain = result.is_cpu and state.is_concrete(result)
    return Mask(result.as_subclass(Tensor))._bits if is_plain else TensorBits(result)
