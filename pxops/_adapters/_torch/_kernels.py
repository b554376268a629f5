"""Run a call on the kernels, and record it for autograd."""

from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._host import as_arrays, as_tensors, quietly
from pxops._adapters._linear import Linear, keep_shapes, kept
from pxops._adapters._torch import _cuda, _spelled
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import NUMBERS, TO_NUMPY, find_dtype, unwrapped, wrapped
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._state import eager, is_concrete, is_tracked
from pxops._ops import Mask, _packing, where
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, mask_of, stored

_PACK, _WHERE = _packing.pack.operation, where.operation  # type: ignore[attr-defined]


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
    out, read = operation.argument(arguments, "out"), partial(unwrapped, operation.name)
    arrays = as_arrays(arguments, Tensor, read)
    if out is not None:
        arrays[operation.out_at] = as_arrays(out, Tensor, partial(read, is_written=True))
    result = quietly(operation.apply, operation.call, arrays)
    return as_tensors(result, partial(wrapped, operation.name), out)


def _packed(truth: Tensor, places: Tensor | None = None) -> Mask:
    """A count that is known spares a GPU the wait, which a CUDA graph could not capture."""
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
        mask = kept(operation, as_arrays(mask, Tensor, partial(unwrapped, operation.name)))
    return Pxops.apply((Linear(operation, arguments, data), mask, on_gpu), *data)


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
        needs, operation = ctx.needs_input_grad[1:], linear.operation
        if "pieces" in operation.roles and operation.argument(linear.template, "axis") == 0:
            # As in torch, these are views. Those of `split` could not be changed in place.
            ends = accumulate((a.shape[0] for a in linear.like), initial=0)
            is_stacked = grad.ndim > len(linear.like[0].shape)
            places = range(len(needs)) if is_stacked else starmap(slice, pairwise(ends))
            return None, *[grad[place] if needs[at] else None for at, place in enumerate(places)]
        is_plain = type(grad) is Tensor and grad.is_cpu and grad.layout is torch.strided
        if is_plain and is_concrete(grad) and not is_tracked(grads):
            # Nothing differentiates further, so the adapter is spared a second visit.
            arrays = quietly(linear.transposed, mask, unwrapped("", grad), needs, np.zeros)
            return None, *as_tensors(tuple(arrays), partial(wrapped, ""))
        model = next(each for each in grads if each is not None)
        return None, *linear.transposed(mask, grad, needs, lambda s: model.new_zeros(()).expand(s))
