"""Run a call on the kernels, and record it for autograd."""

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._linear import Linear, keep_shapes, kept
from pxops._adapters._torch import _cuda, _spelled
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import NUMBERS, TO_NUMPY, find_dtype, unwrapped, wrapped
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._state import eager, is_concrete, is_tracked
from pxops._ops import Mask, _packing, where
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, listed, mask_of, stored

_PACK, _WHERE = _packing.pack.operation, where.operation  # type: ignore[attr-defined]
# As in torch, a sum overflows in silence: float16 gradients under a GradScaler do so by design.
_quietly = np.errstate(all="ignore")(operator.call)


def prepare(operation: Operation, arguments: list[Any], dtype: Any) -> None:
    keep_shapes(operation, arguments, Tensor)
    for place in operation.masks_at:
        if isinstance(mask := arguments[place], MaskBase) and type(mask._bits) is TensorBits:
            arguments[place] = _packed(*mask._bits.tensors())
    if "dtype" in operation.names:
        at = operation.names.index("dtype")
        arguments[at] = TO_NUMPY.get(arguments[at])
    places = operation.data_at or operation.compared_at
    numbers = [place for place in places if type(arguments[place]) in NUMBERS]
    # NumPy knows no bfloat16, and gives numbers alone another dtype.
    for place in numbers if dtype is torch.bfloat16 or len(numbers) == len(places) else ():
        arguments[place] = stored(operation.call, "", arguments[place], TO_NUMPY[dtype])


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
    pairs = zip(result, out or [None] * len(result), strict=True)
    return tuple([wrapped(name, own) if to is None or own is None else to for own, to in pairs])


def _packed(truth: Tensor, places: Tensor | None = None) -> Mask:
    """On a GPU, the kernels need not wait for a count that is known."""
    bits = compute(_PACK, [truth], truth.is_cuda)
    if places is not None and truth.is_cuda:
        bits.storage.count = len(places)
    return mask_of(Mask, bits)


def unpacked(mask: MaskBase) -> Tensor:
    """Inside a transform, a new tensor would have no memory."""
    if type(mask._bits) is TensorBits:
        return mask._bits.tensors()[0]
    with torch._C._DisableFuncTorch():
        return _cuda.run(_WHERE, [mask, True, False, None])


def record(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    """The graph keeps the mask packed, counted at most once, and safe from later writes."""
    mask, data = operation.selector_of(arguments), operation.data_of(arguments)
    if isinstance(mask, Tensor) and mask.is_cuda:
        mask = mask.clone() if operation.mask_at is None else _packed(mask)
    else:
        mask = kept(operation, unwrapped(operation.name, mask))
    return Pxops.apply((Linear(operation, arguments, data), mask, on_gpu), *data)


def write(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    targets, result = listed(arguments[operation.out_at]), compute(operation, arguments, on_gpu)
    for target, written in zip(targets, listed(result), strict=True):
        if isinstance(target, Tensor) and written is not None:
            torch.autograd.graph.increment_version(target)
    return result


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
        grad: Any = grads if has_many else grads[0]
        needs = ctx.needs_input_grad[1:]
        is_plain = type(grad) is Tensor and grad.is_cpu and grad.layout is torch.strided
        if is_plain and is_concrete(grad) and not is_tracked(grads):
            # Nothing differentiates further, so the adapter is spared a second visit.
            arrays = _quietly(linear.transposed, mask, unwrapped("", grad), needs, np.zeros)
            return None, *[wrapped("", array) for array in arrays]
        model = next(each for each in grads if each is not None)
        return None, *linear.transposed(mask, grad, needs, lambda s: model.new_zeros(()).expand(s))
