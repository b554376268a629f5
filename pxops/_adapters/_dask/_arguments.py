"""Check and convert arguments without computing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from pxops._adapters._dask._grid import (
    Chunks,
    grid_shape,
    is_known,
    operand,
    refuse_lazy,
    require_fit,
)
from pxops._backend import DType
from pxops._call import Call
from pxops._dtypes import PYTHON_NUMBERS
from pxops._shapes import require_broadcast_to


def check_options(function: str, out: Any = None, **options: Any) -> None:
    if out is not None:
        raise TypeError(
            f"{function}: a lazy result cannot be written to out=; use the returned array, or "
            "write it with dask.array.store"
        )
    refuse_lazy(function, **options)


def probe(value: Any) -> Any:
    """An empty stand-in, on which a wrapper checks and promotes dtypes."""
    return value if type(value) in PYTHON_NUMBERS else np.empty(0, value.dtype)


def stored(function: str, name: str, value: Any, dtype: DType) -> Any:
    """An argument that is stored into an array of `dtype`."""
    if isinstance(value, da.Array):
        return operand(function, name, value)
    refuse_lazy(function, **{name: value})
    call = Call(function)
    return call.fill_value(value, dtype) if name == "fill_value" else call.value(name, value, dtype)


def padding(function: str, value: Any, dtype: DType, size: int | None) -> Any:
    if size is None:
        return None
    fill = stored(function, "fill_value", value, dtype)
    require_fit(function, "fill_value", fill.shape, ())
    return fill


def require_within(function: str, name: str, value: Any, chunks: Chunks) -> None:
    """`value` broadcasts to the grid without enlarging it."""
    require_broadcast_to(
        function, name, tuple(value.shape), _known_as(grid_shape(chunks), value.shape)
    )


def _known_as(shape: Sequence[Any], other: Sequence[Any]) -> tuple[Any, ...]:
    """`shape`, where its unknown lengths are those of `other`; they align at the last axis."""
    padded = (*(1,) * len(shape), *other)[len(other) :]
    return tuple(n if is_known([n]) else m for n, m in zip(shape, padded, strict=True))


def require_count(function: str, name: str, length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"{function}: {name} has length {length}, but the mask selects {count}")
