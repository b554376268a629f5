"""A call as torch's own operations, in Python that torch.compile can trace."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch import _twins
from pxops._ops._declare import Operation
from pxops._rules import Role

# torch.compile cannot trace the comparisons of an IntEnum in every release.
_SETTING, _OUT, _PIECES = int(Role.SETTING), int(Role.OUT), int(Role.PIECES)
_MASKS = int(Role.MASK), int(Role.SEARCHED)
_SHAPES = int(Role.SHAPED), int(Role.SHAPES)
_WEAK = int(Role.PROMOTED), int(Role.COMPARED), int(Role.VALUE)


def device_of(tensors: list[Tensor]) -> torch.device:
    """A scalar on the CPU may join any other device."""
    return [*[tensor for tensor in tensors if not tensor.is_cpu], *tensors][0].device


def by_twin(operation: Operation, arguments: list[Any], device: torch.device) -> Any:
    operands, out = [], None
    for role, value in zip(operation.role_numbers, arguments):  # noqa: B905
        if role == _OUT:
            out = value
        elif role >= _PIECES:
            operands.append([_operand(role, item, device) for item in value])
        else:
            operands.append(value if role == _SETTING else _operand(role, value, device))
    if operation.joins and isinstance(out, Tensor):
        operands[0] = [piece if piece is None else piece.to(out.dtype) for piece in operands[0]]
    twin = getattr(_twins, operation.key)
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        # Autocast refuses to join the kind of half that is not its own.
        with torch.autocast(device.type, enabled=False):
            result = twin(*operands)
    else:
        result = twin(*operands)
    return result if out is None else delivered(operation.name, result, out)


def _operand(role: int, value: Any, device: torch.device) -> Any:
    is_number = isinstance(value, (int, float, complex, torch.SymInt, torch.SymFloat))
    if role in _SHAPES:
        return (
            () if is_number else tuple(value.shape if hasattr(value, "shape") else np.shape(value))
        )
    if value is None or (is_number and role in _WEAK):
        return value
    if not isinstance(value, Tensor):
        value = torch.as_tensor(np.asarray(value), device=device)
    elif not value.ndim and value.device != device:
        value = value.to(device)
    return value.bool() if role in _MASKS else value


def delivered(function: str, result: Any, out: Any) -> Any:
    """The result copied to `out`, so that autograd and compilers see the write."""
    is_many = isinstance(result, tuple)
    results, targets = (result, out) if is_many else ((result,), (out,))
    if not isinstance(targets, (list, tuple)):
        raise TypeError(f"{function}: out must be a list or tuple with an entry for each result")
    if len(targets) != len(results):
        raise ValueError(f"{function}: out has {len(targets)} entries for {len(results)} results")
    written = [at for at, own in enumerate(results) if own is not None and targets[at] is not None]
    for at in written:
        own, target = results[at], targets[at]
        if not isinstance(target, Tensor):
            raise TypeError(f"{function}: out must be a tensor here, got {type(target).__name__}")
        if target.shape != own.shape:
            raise ValueError(
                f"{function}: out has the wrong shape: {tuple(target.shape)}, expected "
                f"{tuple(own.shape)}"
            )
        if any(target.stride(a) == 0 and target.shape[a] > 1 for a in range(target.ndim)):
            raise ValueError(f"{function}: out overlaps itself")
        if target.dtype is not own.dtype or target.device != own.device:
            raise TypeError(
                f"{function}: out has dtype {target.dtype} on {target.device}, expected "
                f"{own.dtype} on {own.device}"
            )
    done = [targets[at].copy_(own) if at in written else own for at, own in enumerate(results)]
    return tuple(done) if is_many else done[0]
