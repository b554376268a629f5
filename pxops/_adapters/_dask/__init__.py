"""Dask arrays. Each primitive needs its own graph, so there is a builder for each function.

A builder takes the function's name and then its arguments but `out`, and computes nothing.
"""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from typing import Any

import dask.array
import numpy as np
from dask.array.core import Array

from pxops._adapters._dask import (
    _choose,
    _compress,
    _diagonal,
    _join,
    _nonzero,
    _reduce,
    _select,
    _take,
)
from pxops._adapters._dask._grid import assembled, is_known, keys, operand, refuse_lazy, shaped
from pxops._ops._declare import Operation
from pxops._rules import is_number

_BUILDERS = {
    name: builder
    for family in (_choose, _compress, _diagonal, _join, _nonzero, _reduce, _select, _take)
    for name, builder in vars(family).items()
    if getattr(builder, "__module__", None) == family.__name__
}


def run(operation: Operation, arguments: list[Any]) -> Any:
    function = operation.call.name
    if operation.key not in _BUILDERS:
        raise TypeError(
            "Mask: a Mask is a snapshot in memory, so making one would compute the Dask array. "
            "Pass the lazy condition itself to the functions, or call .compute() on it first"
        )
    if operation.argument(arguments, "out") is not None:
        raise TypeError(
            f"{function}: a lazy result cannot be written to out=; use the returned array, or "
            "write it with dask.array.store"
        )
    planned: list[Any] = []
    arguments = [_as_graph(value, planned) for value in arguments]
    triples = zip(operation.roles, operation.names, arguments, strict=True)
    operands = [_converted(function, *triple) for triple in triples if triple[0] != "out"]
    result = _BUILDERS[operation.key](function, *operands)
    return _as_expression(result, planned[0].__dask_postpersist__()[0]) if planned else result


def _as_graph(value: Any, planned: list[Any]) -> Any:
    """Under query planning an array is an expression, whose keys change as it is optimised."""
    if type(value) in (list, tuple):
        return type(value)([_as_graph(item, planned) for item in value])
    if not isinstance(value, dask.array.Array) or isinstance(value, Array):
        return value
    planned.append(value := value.optimize())
    return Array(value.__dask_graph__(), keys(value)[0][0], value.chunks, meta=value._meta)


def _as_expression(result: Any, from_graph: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(each if each is None else _as_expression(each, from_graph) for each in result)
    if not is_known(result.shape):
        # An expression of unknown size can only be computed if it is 1-D and in one chunk.
        if result.ndim > 1:
            return result
        name = f"{result.name}-whole"
        graph = {(name, 0): (np.concatenate, keys(result))}
        result = assembled(name, graph, [result], ((np.nan,),), result.dtype)
    return from_graph(dict(result.dask), result._meta, result.chunks, keys(result), result.name)


def _converted(function: str, role: str, name: str, value: Any) -> Any:
    if role == "setting":
        refuse_lazy(function, **{name: value})
    if role in ("setting", "value") or (role == "promoted" and is_number(value)):
        return value
    if name == "source" and role == "data" and isinstance(value, (list, tuple)):
        # It is converted once the dtype is known.
        refuse_lazy(function, source=value)
        return value
    if role in ("mask", "searched"):
        return operand(function, name, value, True)
    convert = shaped if role in ("shaped", "shapes") else operand
    if role not in ("pieces", "gapped", "shapes"):
        return convert(function, name, value)
    return [None if role == "gapped" and a is None else convert(function, name, a) for a in value]
