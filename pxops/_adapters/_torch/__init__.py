"""Torch tensors: choose between the kernels and a function's spelling in torch's operations."""

import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.jit._trace import TracerWarning

from pxops._adapters._linear import keep_shapes
from pxops._adapters._torch import _kernels, _spelled
from pxops._adapters._torch import _state as state
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import NUMBERS, TO_NUMPY, aligned, comparable
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._spellings import SPELLINGS, Spelling
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, listed, stored

# The wrappers word these better, or the kernels can do what torch cannot.
_DECLINED = (RuntimeError, TypeError, ValueError, IndexError, AttributeError, OverflowError)


@state.eager
def run(operation: Operation, arguments: list[Any]) -> Any:
    spelling, is_traced = SPELLINGS[operation.key], state.is_traced()
    if spelling.cpu and not is_traced and (call := _trial(operation, spelling, arguments)):
        try:
            return spelling.function(call, *arguments)
        except _DECLINED:
            pass
    call = Context(operation.name)
    if operation.gives_view(arguments):
        # Views are torch's own, so that autograd follows writes through them.
        return spelling.function(call, *arguments)
    tensors, on_gpu = _tensors(operation, arguments)
    out = arguments[operation.out_at] if operation.out_at >= 0 else None
    is_direct = out is not None and _can_write(operation, arguments, out)
    dtype = aligned(call, operation, arguments)
    if is_traced or not all(type(a) in state.PLAIN_TYPES and state.has_memory(a) for a in tensors):
        return _by_spelling(operation, arguments, tensors, dtype)
    is_recorded = operation.transpose is not None and state.is_tracked(operation.data_of(arguments))
    is_apart = operation.compared_at and (dtype := _compared_as(call, operation, arguments)) is None
    if is_apart or spelling.prefers_torch(is_recorded, *arguments):
        return _by_spelling(operation, arguments, tensors, dtype)
    _for_kernels(operation, arguments, dtype)
    if is_direct:
        return _kernels.write(operation, arguments, on_gpu)
    if out is not None:
        arguments[operation.out_at] = None
    result = (_kernels.record if is_recorded else _kernels.compute)(operation, arguments, on_gpu)
    return result if out is None else _spelled.delivered(call, result, out)


def _trial(operation: Operation, spelling: Spelling, arguments: list[Any]) -> Context | None:
    """Its context, for a call that needs no conversion and would end before a kernel started."""
    for place, default in operation.options:
        if arguments[place] is not default:
            return None
    first, size, is_tracked = None, 0, False
    for item in operation.data_of(arguments):
        if type(item) in state.PLAIN_TYPES:
            if first is None:
                first = item
            elif item.dtype is not first.dtype:
                return None
            size = size + item.numel() if operation.joins else max(size, item.numel())
            is_tracked = is_tracked or item.requires_grad
        elif type(item) is not float and type(item) is not int and type(item) is not bool:
            return None
    mask: Any = None if operation.mask_at is None else arguments[operation.mask_at]
    if type(mask) is Tensor:
        first, size = mask if first is None else first, max(size, mask.numel())
    elif isinstance(mask, MaskBase):
        size = max(size, mask._bits.size)
    elif operation.mask_at is not None:
        return None
    if first is None or first.dtype not in TO_NUMPY:
        return None
    on_gpu, is_tracked = first.is_cuda, is_tracked and torch.is_grad_enabled()
    if not (on_gpu or first.is_cpu) or first.layout is not torch.strided or first.is_nested:
        return None
    if not 0 < size < (call := spelling.trials[on_gpu][is_tracked]).limit:
        is_claimed = size and operation.joins and spelling.prefers_torch(is_tracked, *arguments)
        return call if is_claimed else None
    # A captured graph costs the host nothing, and must not wait for `nonzero`.
    may_wait = on_gpu and (operation.counted or spelling.makes_bits)
    return None if may_wait and torch.cuda.is_current_stream_capturing() else call


def _tensors(operation: Operation, arguments: list[Any]) -> tuple[list[Any], bool]:
    """Those that are read or written, and whether any of them, or a Mask, is on a GPU."""
    tensors, on_gpu = [], False
    for place in operation.read_at:
        for item in listed(arguments[place]):
            if isinstance(item, MaskBase):
                if type(item._bits) is not TensorBits:
                    on_gpu = on_gpu or item._bits.adapter is not None
                    continue
                item = item._bits.held[0]
            if isinstance(item, Tensor):
                if item.layout is not torch.strided or item.is_nested:
                    raise TypeError(f"{operation.name}: Sparse and nested tensors are unsupported")
                tensors.append(item)
                on_gpu = on_gpu or item.is_cuda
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
        mask = arguments[place]
        if isinstance(mask, MaskBase) and mask._bits.adapter is not None:
            bits = mask._bits
            mask = bits.tensors()[0] if type(bits) is TensorBits else _kernels.unpacked(mask)
            tensors = [*tensors, mask]
        elif not isinstance(mask, Tensor):
            mask = np.asarray(mask if isinstance(mask, MaskBase) else Mask(mask))
        arguments[place] = mask
    # In TorchScript's trace lengths are tensors, and a check of them is meant to stay out of it.
    quiet = warnings.catch_warnings(action="ignore", category=TracerWarning)
    is_jit, is_recorded = state.is_jit_tracing(), operation.transpose and torch.is_grad_enabled()
    call = Context(operation.name, keeps_mask=bool(is_recorded and not is_jit))
    with quiet if is_jit else nullcontext():
        result = _spelled.run(call, operation, arguments, tensors, dtype)
    if not SPELLINGS[operation.key].makes_bits:
        return result
    is_plain = result.is_cpu and state.is_concrete(result)
    return Mask(result.as_subclass(Tensor))._bits if is_plain else TensorBits(result)


def _compared_as(call: Context, operation: Operation, arguments: list[Any]) -> Any:
    """Align the sides of a comparison and return their dtype, unless its bounds differ in that."""
    x_at, *bounds_at = operation.compared_at
    found = [comparable(call, arguments[x_at], operation.names[a], arguments[a]) for a in bounds_at]
    if found[0][1] is not found[-1][1]:
        return None
    for place, (pair, _) in zip(bounds_at, found, strict=True):
        arguments[x_at], arguments[place] = pair
    return found[0][1]


def _for_kernels(operation: Operation, arguments: list[Any], dtype: Any) -> None:
    keep_shapes(operation, arguments, Tensor)
    for place in operation.masks_at:
        if isinstance(mask := arguments[place], MaskBase) and type(mask._bits) is TensorBits:
            arguments[place] = _kernels.packed(mask._bits)
    if "dtype" in operation.names:
        at = operation.names.index("dtype")
        arguments[at] = TO_NUMPY.get(SPELLINGS[operation.key].dtype(dtype, arguments[at]))
    places = operation.data_at or operation.compared_at
    numbers = [place for place in places if type(arguments[place]) in NUMBERS]
    # NumPy knows no bfloat16, and gives numbers alone another dtype.
    for place in numbers if dtype is torch.bfloat16 or len(numbers) == len(places) else ():
        arguments[place] = stored(operation.call, "", arguments[place], TO_NUMPY[dtype])
