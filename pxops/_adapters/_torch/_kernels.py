"""Run a call on the kernels, and record it for autograd."""

import operator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._linear import Linear
from pxops._adapters._torch import _cuda, _spelled
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import find_dtype, unwrapped, wrapped
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._state import eager, is_concrete, is_tracked
from pxops._ops import Mask, _packing, where
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, listed, mask_of

_PACK: Operation = _packing.pack.operation  # type: ignore[attr-defined]
_WHERE: Operation = where.operation  # type: ignore[attr-defined]
# As in torch, a sum overflows in silence: float16 gradients under a GradScaler do so by design.
_quietly = np.errstate(all="ignore")(operator.call)


def compute(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    """New arrays come back as tensors, and `out` as it came."""
    if on_gpu and "indices" in operation.roles:
        # No kernel of ours goes by index there.
        tensors = [value for value in arguments if isinstance(value, Tensor)]
        dtype = find_dtype(operation.data_of(arguments)[0].dtype)
        return _spelled.run(Context(operation.name), operation, arguments, tensors, dtype)
    if on_gpu:
        return _cuda.run(operation, arguments)
    name, out_at = operation.name, operation.out_at
    out = arguments[out_at] if out_at >= 0 else None
    arrays = [unwrapped(name, value, place == out_at) for place, value in enumerate(arguments)]
    result = _quietly(operation.apply, operation.call, arrays)
    if type(result) is not tuple:
        return wrapped(name, result) if out is None else out
    return tuple(
        wrapped(name, array) if given is None or array is None else given
        for array, given in zip(result, out or [None] * len(result), strict=True)
    )


def packed(bits: TensorBits) -> Mask:
    """A Mask for the kernels, which on a GPU need not wait for a count that is known."""
    truth, *places = bits.tensors()
    own = compute(_PACK, [truth], truth.is_cuda)
    if places and truth.is_cuda:
        own.storage.count = len(places[0])
    return mask_of(Mask, own)


def unpacked(mask: MaskBase) -> Tensor:
    """A GPU Mask as a bool tensor. Inside a transform, a new tensor would have no memory."""
    with torch._C._DisableFuncTorch():
        return _cuda.run(_WHERE, [mask, True, False, None])


def record(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    """The graph keeps the mask packed, counted at most once, and safe from later writes."""
    mask: Any = None if operation.mask_at is None else arguments[operation.mask_at]
    if isinstance(mask, Tensor) and mask.is_cuda == on_gpu:
        mask = mask_of(Mask, compute(_PACK, [mask], on_gpu))
    elif operation.mask_at is not None and not isinstance(mask, MaskBase):
        mask = Mask(mask)
        # A scalar may join tensors on a GPU, and a host Mask may not.
        mask = mask if mask.shape else np.asarray(mask)
    elif "indices" in operation.roles:
        mask = operation.argument(arguments, "indices")
        is_far = isinstance(mask, Tensor) and mask.is_cuda
        mask = mask.clone() if is_far else deepcopy(unwrapped(operation.name, mask))
    data = operation.data_of(arguments)
    return Pxops.apply((Linear(operation, arguments, data), mask, on_gpu), *data)


def write(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    targets, result = listed(arguments[operation.out_at]), compute(operation, arguments, on_gpu)
    for target, written in zip(targets, listed(result), strict=True):
        if isinstance(target, Tensor) and written is not None:
            torch.autograd.graph.increment_version(target)
    return result


def _is_final(grad: Any) -> bool:
    """Whether it is a plain CPU tensor that nothing differentiates further."""
    is_plain = type(grad) is Tensor and grad.is_cpu and grad.layout is torch.strided
    return is_plain and is_concrete(grad) and not is_tracked([grad])


class Pxops(torch.autograd.Function):
    """Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Linear, Any, bool], *data: Any) -> Any:
        linear, mask, on_gpu = call
        output = compute(linear.operation, linear.arguments(mask, data), on_gpu)
        ctx.kept = linear, mask, type(output) is tuple
        return output

    @staticmethod
    @eager
    def backward(ctx: Any, *grads: Any) -> Any:
        linear, mask, has_many = ctx.kept
        grad, needs = grads if has_many else grads[0], ctx.needs_input_grad[1:]
        if _is_final(grad):
            # So the adapter is spared a second visit.
            arrays = _quietly(linear.transposed, mask, unwrapped("", grad), needs, np.zeros)
            return None, *[wrapped("", array) for array in arrays]
        model = next(each for each in grads if each is not None)
        return None, *linear.transposed(mask, grad, needs, lambda s: model.new_zeros(()).expand(s))
