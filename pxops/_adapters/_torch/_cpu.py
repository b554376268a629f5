"""Run a wrapper on CPU tensors, seen as NumPy arrays over the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from pxops._adapters._torch._dtypes import torch_dtype
from pxops._adapters._torch._state import PLAIN_TYPES
from pxops._ops._declare import Operation
from pxops._rules import RAW_BFLOAT16, is_bfloat16


def run(operation: Operation, arguments: list[Any]) -> Any:
    """The call on the unwrapped arguments, with new arrays as tensors and `out` as it came."""
    name, out_at = operation.name, operation.out_at
    out = arguments[out_at] if out_at >= 0 else None
    arrays = [unwrapped(name, value, place == out_at) for place, value in enumerate(arguments)]
    result = operation.apply(operation.call, arrays)
    if type(result) is not tuple:
        return wrapped(name, result) if out is None else out
    return tuple(
        wrapped(name, array) if given is None or array is None else given
        for array, given in zip(result, out or [None] * len(result), strict=True)
    )


def unwrapped(function: str, value: Any, is_written: bool = False) -> Any:
    if isinstance(value, torch.Tensor):
        torch_dtype(function, "a tensor", value.dtype)
        if value.dtype is torch.bfloat16:
            return _array(value.resolve_neg().view(torch.int16), is_written).view(RAW_BFLOAT16)
        return _array(value, is_written)
    if isinstance(value, (list, tuple)):
        items = [unwrapped(function, item, is_written) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if type(value) is np.ndarray and is_bfloat16(value.dtype):
        return value.view(RAW_BFLOAT16)
    return value


class _Export:
    """A read-only export. `Tensor.__dlpack__` takes three times as long, and refuses autograd."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return to_dlpack(self.tensor)


def _array(tensor: torch.Tensor, is_written: bool) -> Any:
    # `numpy()` forbids resizing the storage ever after, so plain inputs go through DLPack.
    if is_written or tensor.is_conj() or tensor.is_neg() or type(tensor) not in PLAIN_TYPES:
        # On the CPU, `force` only detaches and resolves what is lazy.
        return tensor.numpy(force=True)
    return np.from_dlpack(_Export(tensor))


def wrapped(function: str, result: Any) -> Any:
    if isinstance(result, (int, np.generic)):
        result = np.asarray(result)
    elif not isinstance(result, np.ndarray):
        return result
    if torch_dtype(function, "the result", result.dtype) is torch.bfloat16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    if not result.dtype.isnative:
        result = result.astype(result.dtype.newbyteorder("="))
    return torch.from_numpy(result)
