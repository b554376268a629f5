"""Which dtypes have kernels, and how Python values become elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops._backend import DType

# Adapters describe a framework's bfloat16 with this, so that they need no ml_dtypes.
RAW_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
PYTHON_NUMBERS = (bool, int, float, complex)

_NUMBERS_WITH_KERNELS = frozenset(np.dtype(code).num for code in "?bBhHiIlLqQefdFDmM")


def is_bfloat16(dtype: DType) -> bool:
    return dtype.itemsize == 2 and (dtype.type.__name__ == "bfloat16" or dtype == RAW_BFLOAT16)


def shown(dtype: DType) -> str:
    return "bfloat16" if is_bfloat16(dtype) else str(dtype)


def has_kernel(dtype: DType) -> bool:
    return dtype.isnative and (dtype.num in _NUMBERS_WITH_KERNELS or is_bfloat16(dtype))


def weak_scalar(value: complex, dtype: DType) -> np.ndarray[Any, Any]:
    """A Python number in the dtype that promotion chose; an int that does not fit is refused."""
    if dtype.kind in "iu":
        return np.array(value, dtype)
    if type(value) is int and dtype.kind in "fc":
        # NumPy's releases round a large int differently, so ask the installed one.
        return np.where(False, np.zeros((), dtype), value)
    return np.asarray(value).astype(dtype)


def assigned(value: Any, dtype: DType) -> np.ndarray[Any, Any]:
    """`value` as `array[...] = value` would store it, but None and text are not numbers."""
    seen = np.asarray(value)
    if seen.dtype.kind in "OSUT" and (dtype.kind in "biufc" or is_bfloat16(dtype)):
        for item in seen.flat:
            if item is None or isinstance(item, (str, bytes)):
                raise TypeError(f"{item!r} is not a number")
    is_record = dtype.names is not None and isinstance(value, tuple)
    converted = np.empty(() if is_record else seen.shape, dtype)
    converted[...] = value
    return converted
