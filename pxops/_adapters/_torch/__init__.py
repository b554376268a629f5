"""Torch tensors: promote as torch does, and choose between the kernels and torch's operations."""

# mypy: allow-untyped-calls

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._linear import keep_shapes
from pxops._adapters._torch import _cpu, _kernels, _small, _twins
from pxops._adapters._torch._checks import validate
from pxops._adapters._torch._compile import by_twin, delivered, device_of
from pxops._adapters._torch._dtypes import aligned, comparable, operand, torch_dtype
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._state import (
    PLAIN_TYPES,
    eager,
    has_memory,
    is_jit_tracing,
    is_traced,
    is_tracked,
)
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import Call, MaskBase, Role, as_array, listed

# For integers, NumPy's dtype of these is not torch's. True marks a mean.
_REDUCTIONS = {"masked_sum": False, "masked_mean": True, "masked_mean_grad": True}


@eager
def run(operation: Operation, arguments: list[Any]) -> Any:
    if (result := _small.run(operation, arguments)) is not None:
        return result
    name = operation.name
    if operation.gives_view(arguments):
        # Views are torch's own, so that autograd follows writes through them.
        with suppress(RuntimeError, TypeError, ValueError, IndexError):
            return getattr(_twins, operation.key)(*arguments)
        return _by_twin(operation, arguments, arguments[:1])
    keep_shapes(operation, arguments, Tensor)
    tensors, on_gpu = _tensors(name, operation, arguments)
    is_abstract = not all(map(has_memory, tensors)) or is_traced(tensors)
    if operation.compared_at and (bits := _compare_apart(operation, arguments)) is not None:
        return bits
    out = arguments[operation.out_at] if operation.out_at >= 0 else None
    is_recorded_write = out is not None and _is_recorded_write(operation, arguments, out)
    aligned(operation, arguments)
    data = operation.data_of(arguments)
    if is_abstract or _is_torchs(operation, arguments, data, out):
        return _by_twin(operation, arguments, tensors)
    for place in operation.masks_at:
        if isinstance(mask := arguments[place], MaskBase) and type(mask._bits) is TensorBits:
            arguments[place] = _kernels.packed(mask._bits)
    if out is not None and not is_recorded_write and operation.key not in _REDUCTIONS:
        return _kernels.write(operation, arguments, on_gpu)
    if out is not None:
        arguments[operation.out_at] = None
    if operation.transpose is None or not is_tracked(data):
        result = _kernels.compute(operation, arguments, on_gpu)
    elif operation.places(Role.PROMOTED) and (order := _memory_order(arguments)):
        result = _in_order(operation, arguments, order)
    else:
        result = _kernels.record(operation, arguments, data, on_gpu)
    if operation.key in _REDUCTIONS:
        dtype = operand(name, "x", data[0])[1]
        result = result.to(_twins.reduced_dtype(dtype, _REDUCTIONS[operation.key]))
    return result if out is None else delivered(name, result, out)


def _tensors(function: str, operation: Operation, arguments: list[Any]) -> tuple[list[Any], bool]:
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
                    raise TypeError(f"{function}: Sparse and nested tensors are not supported")
                tensors.append(item)
                on_gpu = on_gpu or item.is_cuda
    return tensors, on_gpu


def _is_recorded_write(operation: Operation, arguments: list[Any], out: Any) -> bool:
    """Whether autograd has to see the write. As in torch, only one in place can be seen."""
    given, data = listed(out), operation.data_of(arguments)
    if not torch.is_inference_mode_enabled() and any(
        isinstance(target, Tensor) and target.is_inference() for target in given
    ):
        raise RuntimeError(f"{operation.name}: out is an inference tensor, outside inference mode")
    if not is_tracked([*data, *given]):
        return False
    is_in_place = not operation.joins and any(out is item for item in data)
    if not (is_in_place and isinstance(out, Tensor)) or (out.is_leaf and out.requires_grad):
        raise RuntimeError(
            f"{operation.name}: out= does not support automatic differentiation, unless out is an "
            "input that is not a leaf; drop out=, or use torch.no_grad()"
        )
    return True


def _is_torchs(operation: Operation, arguments: list[Any], data: Sequence[Any], out: Any) -> bool:
    """Whether only torch's own operations give the result's type, shape, layout or views."""
    for item in data if out is None and operation.transpose else ():
        if type(item) not in PLAIN_TYPES and isinstance(item, Tensor):
            return True
    if not operation.joins or "dtype" not in operation.names:
        return False
    if len({len(piece.shape) for piece in data}) > 1 and any(a.shape == (0,) for a in data):
        return True
    return out is None and (
        (type(arguments[1]) is int and arguments[1] == 0 and is_tracked(data))
        or not all(
            a.is_contiguous() if isinstance(a, Tensor) else a.flags.c_contiguous for a in data
        )
    )


def _by_twin(operation: Operation, arguments: list[Any], tensors: list[Tensor]) -> Any:
    name = operation.name
    for place in operation.masks_at:
        mask = arguments[place]
        if isinstance(mask, MaskBase) and mask._bits.adapter is not None:
            bits = mask._bits
            mask = bits.tensors()[0] if type(bits) is TensorBits else _kernels.Unpacked.apply(mask)
            tensors = [*tensors, mask]
        elif not isinstance(mask, Tensor):
            mask = np.asarray(mask if isinstance(mask, MaskBase) else Mask(mask))
        elif operation.transpose and torch.is_grad_enabled() and not is_jit_tracing():
            # Autograd may keep it, and the caller may change it.
            mask = mask.clone()
        arguments[place] = mask
    for place in operation.data_at:
        if operation.roles[place] is Role.DATA and not isinstance(arguments[place], Tensor):
            arguments[place] = as_array(Call(name), operation.names[place], arguments[place])
    validate(operation, arguments, may_count=not torch.compiler.is_compiling())
    device = device_of(tensors)
    for place in operation.read_at:
        if place != operation.out_at:
            items = [_on(name, operation.names[place], a, device) for a in listed(arguments[place])]
            arguments[place] = items if operation.roles[place] >= Role.PIECES else items[0]
    if "dtype" in operation.names and arguments[at := operation.names.index("dtype")] is not None:
        arguments[at] = torch_dtype(name, "the result", arguments[at])
    result = by_twin(operation, arguments, device)
    return TensorBits(result) if operation.makes_bits else result


def _on(function: str, name: str, value: Any, device: torch.device) -> Any:
    """An array as a tensor. Only a scalar moves to another device."""
    if isinstance(value, np.ndarray):
        value = _cpu.wrapped(function, np.array(value, order="K"))
        value = value.to(device) if device.type == "meta" else value
    if isinstance(value, Tensor) and value.device != device and (value.ndim or not value.is_cpu):
        place = "the host" if value.is_cpu else value.device
        raise TypeError(f"{function}: {name} is on {place}, and other arguments are on {device}")
    return value


def _compare_apart(operation: Operation, arguments: list[Any]) -> Any:
    """Align the sides of a comparison. Bounds that promote x differently are compared here."""
    name, (x_at, *bounds_at) = operation.name, operation.compared_at
    pairs = [
        comparable(name, arguments[x_at], operation.names[at], arguments[at]) for at in bounds_at
    ]
    if pairs[0][0].dtype != pairs[-1][0].dtype:
        first, second = (
            Mask.compare(x, operator, bound)
            for (x, bound), operator in zip(pairs, operation.bounds, strict=True)
        )
        return (first & second)._bits
    for place, (x, bound) in zip(bounds_at, pairs, strict=True):
        arguments[x_at], arguments[place] = x, bound
    return None


def _memory_order(arguments: list[Any]) -> list[int] | None:
    """The axes of the first whole operand from its longest step on, unless that is C order."""
    if not all(isinstance(a, Tensor) or not getattr(a, "shape", 0) for a in arguments):
        return None
    tensors = [a for a in arguments if isinstance(a, Tensor)]
    model = max(tensors, key=lambda a: (a.ndim, 0 not in a.stride(), a.numel()))
    order = sorted(range(model.ndim), key=lambda axis: -model.stride()[axis])
    return None if model.is_contiguous() or 0 in model.stride() or order == sorted(order) else order


def _in_order(operation: Operation, arguments: list[Any], order: list[int]) -> Any:
    """Both passes run along the memory, so that the result and the gradients keep its layout."""
    validate(operation, arguments)
    turned = [
        a[(None,) * (len(order) - a.ndim)].permute(order) if isinstance(a, Tensor) and a.ndim else a
        for a in arguments
    ]
    on_gpu = any(isinstance(a, Tensor) and a.is_cuda for a in turned)
    result = _kernels.record(operation, turned, operation.data_of(turned), on_gpu)
    return result.permute([order.index(axis) for axis in range(len(order))])
