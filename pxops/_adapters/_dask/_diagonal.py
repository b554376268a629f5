"""Read and write a diagonal in the blocks that it crosses, and touch no others."""

from functools import partial
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import dask.array.core as da
import numpy as np
from dask.base import tokenize

from pxops import _ops as px
from pxops._adapters._dask._grid import (
    Chunks,
    assembled,
    auto_chunks,
    on_grid,
    require_fit,
    require_known,
    shape_of,
    task,
)
from pxops._rules import Diagonal, diagonal_of, embedded, embedding


def diag_embed(name: str, x: Any, offset: Any, dim1: Any, dim2: Any) -> Any:
    require_known(name, "x", x.shape)
    return _embedded_in(name, x, embedding(name, x.shape, offset, dim1, dim2))


def diag_embed_grad(name: str, out_grad: Any, offset: Any, dim1: Any, dim2: Any) -> Any:
    require_known(name, "out_grad", out_grad.shape)
    return _extracted(
        name, "out_grad", out_grad, embedded(name, out_grad.shape, offset, dim1, dim2)
    )


def diagonal(name: str, a: Any, offset: Any, axis1: Any, axis2: Any, copy: Any) -> Any:
    place = diagonal_of(name, shape_of(a), offset, axis1, axis2)
    return _extracted(name, "a", a, place)


def diagonal_grad(name: str, a: Any, grad: Any, offset: Any, axis1: Any, axis2: Any) -> Any:
    require_known(name, "a", a.shape)
    require_known(name, "out_grad", grad.shape)
    place = diagonal_of(name, a.shape, offset, axis1, axis2)
    require_fit(name, "out_grad", grad.shape, place.view_shape)
    return _embedded_in(name, grad, place, a)


def _crossings(place: Diagonal, chunks: Chunks) -> dict[tuple[int, int], Diagonal]:
    """The part in each block that holds some, in order. An empty diagonal lies in the first."""
    rows, columns = chunks[place.axis1], chunks[place.axis2]
    lefts = list(accumulate(columns, initial=0))
    parts = {}
    for i, (height, top) in enumerate(zip(rows, accumulate(rows, initial=0), strict=False)):
        for j, width in enumerate(columns):
            offset = place.offset + top - lefts[j]
            if height and width and -height < offset < width:
                parts[i, j] = Diagonal((height, width), offset, 0, 1)
    return parts or {(0, 0): Diagonal((rows[0], columns[0]), max(columns[0], 1), 0, 1)}


def _with_square(place: Diagonal, others: Any, row: Any, column: Any) -> tuple[Any, ...]:
    """The inverse of `Diagonal.others`."""
    values = list(others)
    for axis, value in sorted({place.axis1: row, place.axis2: column}.items()):
        values.insert(axis, value)
    return tuple(values)


def _extracted(function: str, name: str, array: Any, place: Diagonal) -> Any:
    require_known(function, name, [array.shape[place.axis1], array.shape[place.axis2]])
    parts = _crossings(place, array.chunks)
    key = f"pxops-{function}-{tokenize(array.name, place.shape, place.arguments)}"
    graph = {}
    for k, ((i, j), part) in enumerate(parts.items()):
        # A view would keep the whole block alive.
        kernel = partial(
            px.diagonal, offset=part.offset, axis1=place.axis1, axis2=place.axis2, copy=True
        )
        for others in np.ndindex(place.others(array.numblocks)):
            block = array.name, *_with_square(place, others, i, j)
            graph[(key, *others, k)] = partial(task, kernel), block
    chunks = (*place.others(array.chunks), tuple(part.view_shape[0] for part in parts.values()))
    return assembled(key, graph, [array], chunks, array.dtype)


def _embedded_in(function: str, values: Any, place: Diagonal, model: Any = None) -> Any:
    """Zeros with `values` on the diagonal, chunked like a Dask `model` or as Dask sees fit."""
    if isinstance(model, da.Array):
        chunks = model.chunks
    else:
        given = _with_square(place, values.chunks[:-1], None, None)
        chunks = auto_chunks(place.shape, given, values.dtype)
    parts = _crossings(place, chunks)
    lengths = tuple(part.view_shape[0] for part in parts.values())
    values = on_grid(values, (*place.others(chunks), lengths))
    key = f"pxops-{function}-{tokenize(values.name, place.shape, place.arguments, chunks)}"
    crossed = {square: (k, part.offset) for k, (square, part) in enumerate(parts.items())}
    graph: dict[Any, Any] = {}
    for index in np.ndindex(tuple(map(len, chunks))):
        shape = tuple(cuts[i] for cuts, i in zip(chunks, index, strict=True))
        if (square := (index[place.axis1], index[place.axis2])) in crossed:
            k, offset = crossed[square]
            kernel = partial(_embed, Diagonal(shape, offset, place.axis1, place.axis2))
            graph[(key, *index)] = partial(task, kernel), (values.name, *place.others(index), k)
        else:
            graph[(key, *index)] = (partial(np.zeros, shape, values.dtype),)
    return assembled(key, graph, [values], chunks, values.dtype)


def _embed(place: Diagonal, values: Any) -> Any:
    return px.diagonal_grad(SimpleNamespace(shape=place.shape), values, *place.arguments)
