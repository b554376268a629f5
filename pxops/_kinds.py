"""Tell kinds of array apart by their type, without importing the libraries that define them."""

from __future__ import annotations

import importlib
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

from pxops._backend import Bits, DeviceArray

PLAIN = "plain"
# NumPy's own functions treat it specially: a subclass, or a type with `__array_function__`.
CUSTOM = "custom"
MASK = "Mask"
# Already unwrapped by an adapter; it names its back end.
UNWRAPPED = "unwrapped"
PADDLE = "paddle"
ADAPTED = frozenset({"torch", "cupy", "dask"})

_BASE_CLASSES = {
    ("torch", "Tensor"): "torch",
    ("cupy", "ndarray"): "cupy",
    ("dask", "Array"): "dask",
    ("paddle", "Tensor"): PADDLE,
}


class MaskBase:
    """What the layers below `Mask` need of it."""

    __slots__ = ("_bits",)
    _bits: Bits


@lru_cache(maxsize=256)
def kind_of(cls: type) -> str:
    if cls is np.ndarray or cls is np.memmap:
        return PLAIN
    if issubclass(cls, MaskBase):
        return MASK
    if issubclass(cls, (DeviceArray, Bits)):
        return UNWRAPPED
    for base in cls.__mro__:
        if kind := _BASE_CLASSES.get((str(base.__module__).partition(".")[0], base.__name__)):
            return kind
    return CUSTOM if hasattr(cls, "__array_function__") else PLAIN


@lru_cache(maxsize=256)
def sole_adapter(types: frozenset[type]) -> Any:
    """The adapter, if these are one library's arrays and plain values; otherwise None."""
    kinds = set(map(kind_of, types)) - {PLAIN}
    return adapter(kinds.pop()) if len(kinds) == 1 and kinds <= ADAPTED else None


@cache
def adapter(kind: str) -> Any:
    """The module that has every function for one of the ADAPTED kinds."""
    if kind == "torch" and sys.modules["torch"].version.cuda:
        kind = "torch_cuda"
    return importlib.import_module(f"pxops._adapters._{kind}")
