"""Run a wrapper on CPU tensors, seen as NumPy arrays over the same memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pxops._adapters._torch_dtypes import torch_dtype
from pxops._dtypes import RAW_BFLOAT16, is_bfloat16


def run(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function` on the unwrapped arguments, with new arrays as tensors and `out` as it came."""
    name, out = function.__name__, kwargs.get("out")
    for key, value in kwargs.items():
        if value is not None:
            kwargs[key] = _unwrapped(name, value)
    result = function(*[_unwrapped(name, value) for value in args], **kwargs)
    if type(result) is not tuple:
        return _wrapped(name, result) if out is None else out
    return tuple(
        _wrapped(name, array) if given is None or array is None else given
        for array, given in zip(result, out or [None] * len(result), strict=True)
    )


def _unwrapped(function: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if not value.is_cpu:
            raise TypeError(f"{function}: tensors on {value.device} are not supported")
        try:
            # On the CPU, `force` only detaches and resolves a lazy negation or conjugation.
            if value.dtype is torch.bfloat16:
                return value.resolve_neg().view(torch.int16).numpy(force=True).view(RAW_BFLOAT16)
            return value.numpy(force=True)
        except (TypeError, RuntimeError) as error:
            raise TypeError(
                f"{function}: cannot read the memory of a {type(value).__name__} of {value.dtype} "
                "as a dense array. Sparse, quantized and fake tensors are not supported, nor is "
                f"batching other than torch.func's. Torch says: {error}"
            ) from None
    if isinstance(value, (list, tuple)):
        items = [_unwrapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if type(value) is np.ndarray and is_bfloat16(value.dtype):
        return value.view(RAW_BFLOAT16)
    return value


def _wrapped(function: str, result: Any) -> Any:
    if isinstance(result, (int, np.generic)):
        result = np.asarray(result)
    elif not isinstance(result, np.ndarray):
        return result
    if torch_dtype(function, "the result", result.dtype) is torch.bfloat16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    if not result.dtype.isnative:
        result = result.astype(result.dtype.newbyteorder("="))
    return torch.from_numpy(result)
