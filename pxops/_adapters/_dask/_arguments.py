"""Check and convert arguments without computing them."""

from typing import Any

import dask.array.core as da
import numpy as np

from pxops._adapters._dask._grid import (
    Chunks,
    grid_shape,
    is_known,
    operand,
    refuse_lazy,
    require_fit,
    shape_of,
)
from pxops._backend import DType
from pxops._rules import Call, fill_of, is_number, require_broadcast_to, stored


def probe(value: Any) -> Any:
    """An empty stand-in, on which a wrapper checks and promotes dtypes."""
    return value if is_number(value) else np.empty(0, value.dtype)


def stored_value(function: str, name: str, value: Any, dtype: DType) -> Any:
    """An argument that is stored into an array of `dtype`."""
    if isinstance(value, da.Array):
        return operand(function, name, value)
    refuse_lazy(function, **{name: value})
    call = Call(function)
    return fill_of(call, value, dtype) if name == "fill_value" else stored(call, name, value, dtype)


def padding(function: str, value: Any, dtype: DType, size: int | None) -> Any:
    if size is None:
        return None
    fill = stored_value(function, "fill_value", value, dtype)
    require_fit(function, "fill_value", fill.shape, ())
    return fill


def require_within(function: str, name: str, value: Any, chunks: Chunks) -> None:
    """`value` broadcasts to the grid without enlarging it."""
    own = shape_of(value)
    # The grid's unknown lengths are taken to be those of the value.
    padded = (*(1,) * len(chunks), *own)[len(own) :]
    grid = [n if is_known([n]) else m for n, m in zip(grid_shape(chunks), padded, strict=True)]
    require_broadcast_to(function, name, own, tuple(grid))


def require_count(function: str, name: str, length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"{function}: {name} has length {length}, but the mask selects {count}")
