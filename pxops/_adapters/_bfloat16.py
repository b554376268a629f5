"""Storing values as a framework's bfloat16, which NumPy sees as RAW_BFLOAT16 and cannot convert."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops._backend import DType
from pxops._rules import RAW_BFLOAT16, Call, is_bfloat16, stored


def stored_as(call: Call, name: str, value: Any, dtype: DType) -> Any:
    """As `stored`, for RAW_BFLOAT16 too: rounded to the nearest, ties to even."""
    if dtype is not RAW_BFLOAT16:
        return stored(call, name, value, dtype)
    if type(value) is np.ndarray and is_bfloat16(value.dtype):
        return value.view(RAW_BFLOAT16)
    single = stored(call, name, value, np.dtype(np.float32))
    bits = single.view(np.uint32).astype(np.uint64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    warn_of_overflow(np.isfinite(single) & (rounded & 0x7FFF == 0x7F80))
    return np.where(np.isnan(single), 0x7FC0, rounded).astype(np.uint16).view(RAW_BFLOAT16)


def warn_of_overflow(places: Any) -> None:
    """By NumPy's own report, which follows `np.errstate`."""
    if places.any():
        np.array(np.finfo(float).max).astype(np.float32)
