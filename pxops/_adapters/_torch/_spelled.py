"""Run a call by its spelling. Compilers trace this."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._dtypes import NUMBERS, as_tensor, scalar
from pxops._adapters._torch._state import is_onnx_export, is_tracked
from pxops._adapters._torch._steps import SPELLINGS
from pxops._ops._declare import Operation


def run(call: Context, operation: Operation, arguments: list[Any], tensors: Any, dtype: Any) -> Any:
    """After `aligned`. The spelling gets tensors on one device, and tuples for shapes."""
    # A scalar on the CPU may join any other device.
    device = [*[tensor for tensor in tensors if not tensor.is_cpu], *tensors][0].device

    def operand(place: int, value: Any) -> Any:
        name = operation.names[place]
        if place in operation.shaped_at:
            if isinstance(value, tuple):
                raise TypeError(f"{call.name}: {name} is a tuple, which could be data or a shape")
            is_listed = isinstance(value, list)
            return tuple(np.shape(value) if is_listed else getattr(value, "shape", ()))
        if isinstance(value, NUMBERS) and place in operation.data_at:
            return scalar(value, dtype, device)
        if value is None or (isinstance(value, NUMBERS) and place in operation.compared_at):
            return value
        tensor = as_tensor(call, name, value)
        if tensor.device == device:
            return tensor
        is_made_up = device.type == "meta" or torch.compiler.is_dynamo_compiling()
        if tensor.is_cpu and (not tensor.ndim or (is_made_up and tensor is not value)):
            return tensor.to(device)
        own = "the host" if tensor.is_cpu else tensor.device
        raise TypeError(f"{call.name}: {name} is on {own}, and other arguments are on {device}")

    for place in operation.read_at + operation.shaped_at:
        if operation.roles[place] in ("pieces", "gapped", "shapes"):
            arguments[place] = [operand(place, item) for item in arguments[place]]
        elif place != operation.out_at:
            arguments[place] = operand(place, arguments[place])
    is_exportable = not (any(tensor.is_complex() for tensor in tensors) and is_onnx_export())
    call.require(is_exportable, "ONNX has no complex numbers", kind=NotImplementedError)
    # Autocast refuses to join the kind of half that is not its own.
    is_cast = device.type != "meta" and torch.is_autocast_enabled(device.type)
    with torch.autocast(device.type, enabled=False) if is_cast else nullcontext():
        result = SPELLINGS[operation.key].function(call, *arguments)
    out = operation.argument(arguments, "out")
    return result if out is None else delivered(call, result, out)


def is_recorded_write(operation: Operation, arguments: list[Any]) -> bool:
    """Whether autograd has to see a write to `out`. As in torch, only one in place can be seen."""
    if operation.out_at < 0 or (out := arguments[operation.out_at]) is None:
        return False
    data = operation.data_of(arguments)
    if not is_tracked([*data, *(out if isinstance(out, (list, tuple)) else [out])]):
        return False
    is_in_place = not operation.joins and any(out is item for item in data)
    if not (is_in_place and isinstance(out, Tensor)) or (out.is_leaf and out.requires_grad):
        raise RuntimeError(
            f"{operation.name}: out= does not support automatic differentiation, unless out is an "
            "input that is not a leaf; drop out=, or use torch.no_grad()"
        )
    return True


def delivered(call: Context, result: Any, out: Any) -> Any:
    """The result copied to `out`, so that autograd and compilers see the write."""
    results, targets = (result, out) if isinstance(result, tuple) else ((result,), (out,))
    call.require(isinstance(targets, (list, tuple)), "out must be a sequence", kind=TypeError)
    lengths = len(targets), len(results)
    call.require(lengths[0] == lengths[1], "out has {} entries for {} results", *lengths)
    written = [at for at, own in enumerate(results) if own is not None and targets[at] is not None]
    for own, target in [(results[at], targets[at]) for at in written]:
        call.require(isinstance(target, Tensor), "out must be a tensor here", kind=TypeError)
        call.shape("out", target, own.shape)
        repeats = any(target.stride(a) == 0 and target.shape[a] > 1 for a in range(target.ndim))
        call.require(not repeats, "out overlaps itself")
        seen, words = [target.dtype, target.device], "out has dtype and device {}, expected {}"
        expected = [own.dtype, own.device]
        call.require(seen == expected, words, seen, expected, kind=TypeError)
    done = [targets[at].copy_(own) if at in written else own for at, own in enumerate(results)]
    return tuple(done) if isinstance(result, tuple) else done[0]
