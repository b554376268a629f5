"""`where` and `masked_fill`, block by block on a common grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pxops import _ops as px
from pxops._adapters._dask._arguments import probe, require_within, stored_value
from pxops._adapters._dask._grid import (
    common_chunks,
    grid_shape,
    mapped,
    on_grid,
    require_fit,
)
from pxops._adapters._dask._summed import gradient
from pxops._rules import wanted


def where(name: str, condition: Any, x: Any, y: Any) -> Any:
    sides = {"x": x, "y": y}
    arrays = {name: value for name, value in sides.items() if hasattr(value, "shape")}
    chunks = common_chunks(name, condition=condition, **arrays)
    operands = [condition, *sides.values()]
    dtype = px.where(*map(probe, operands)).dtype
    return mapped(name, px.where, [on_grid(value, chunks) for value in operands], chunks, dtype)


def where_grad(name: str, condition: Any, x: Any, y: Any, out_grad: Any, needs: Any) -> Any:
    shape = grid_shape(common_chunks(name, condition=condition, x=x, y=y))
    return picked(name, condition, {True: x, False: y}, shape, out_grad, wanted(name, needs, 2))


def masked_fill(name: str, x: Any, mask: Any, value: Any) -> Any:
    value = stored_value(name, "value", value, x.dtype)
    require_within(name, "value", value, common_chunks(name, x=x, mask=mask))
    chunks = common_chunks(name, x=x, mask=mask, value=value)
    operands = [on_grid(array, chunks) for array in (x, mask, value)]
    return mapped(name, px.masked_fill, operands, chunks, x.dtype)


def masked_fill_grad(name: str, x: Any, mask: Any, value: Any, out_grad: Any, needs: Any) -> Any:
    chunks = common_chunks(name, x=x, mask=mask)
    require_within(name, "value", value, chunks)
    sides = {False: x, True: value}
    return picked(name, mask, sides, grid_shape(chunks), out_grad, wanted(name, needs, 2))


def picked(
    function: str,
    mask: Any,
    sides: dict[bool, Any],
    shape: Sequence[Any],
    grad: Any,
    needs: Sequence[bool],
) -> tuple[Any, ...]:
    """`sides` maps the mask's value that picks an input to that input."""
    require_fit(function, "out_grad", grad.shape, shape)
    chunks = common_chunks(function, out_grad=grad, mask=mask)
    mask, grad = on_grid(mask, chunks), on_grid(grad, chunks)
    return tuple(
        gradient(function, partial(pick, side), mask, grad, chunks, own) if need else None
        for (side, own), need in zip(sides.items(), needs, strict=True)
    )


def pick(side: bool, summed: Any, mask: Any, grad: Any) -> Any:
    if side:
        return px.where_grad(mask, summed(grad.shape), grad, grad, needs=(True, False))[0]
    return px.where_grad(mask, grad, summed(grad.shape), grad, needs=(False, True))[1]
