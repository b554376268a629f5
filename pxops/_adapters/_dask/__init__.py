"""Dask arrays. Each primitive needs its own graph, so there is a builder for each function.

A builder takes the function's name and then its arguments but `out`, and computes nothing.
"""

from __future__ import annotations

from typing import Any

from pxops._adapters._dask import _choose, _compress, _diagonal, _join, _nonzero, _select
from pxops._adapters._dask._grid import operand, refuse_lazy, shaped
from pxops._ops._declare import Operation
from pxops._rules import Role, is_number

_BUILDERS = {
    name: builder
    for family in (_choose, _compress, _diagonal, _join, _nonzero, _select)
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
    if operation.out_at >= 0 and arguments[operation.out_at] is not None:
        raise TypeError(
            f"{function}: a lazy result cannot be written to out=; use the returned array, or "
            "write it with dask.array.store"
        )
    triples = zip(operation.roles, operation.names, arguments, strict=True)
    operands = [_converted(function, *triple) for triple in triples if triple[0] is not Role.OUT]
    return _BUILDERS[operation.key](function, *operands)


def _converted(function: str, role: Role, name: str, value: Any) -> Any:
    if role is Role.SETTING:
        refuse_lazy(function, **{name: value})
    if role in (Role.SETTING, Role.VALUE) or (role is Role.PROMOTED and is_number(value)):
        return value
    convert = shaped if role in (Role.SHAPED, Role.SHAPES) else operand
    if role < Role.PIECES:
        return convert(function, name, value)
    return [
        None if role is Role.GAPPED and a is None else convert(function, name, a) for a in value
    ]
