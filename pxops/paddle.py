"""The functions of pxops for Paddle's CPU tensors, without copies and with autograd."""

# mypy: allow-untyped-calls, disable-error-code="import-not-found, misc, unused-ignore"

from __future__ import annotations

import functools as _functools
import inspect as _inspect
from typing import Any as _Any

from pxops import _ops
from pxops._adapters._paddle import run as _run
from pxops._ops import _compress, _packing
from pxops._rules import mask_of as _mask_of


def _for_tensors(function: _Any) -> _Any:
    signature = _inspect.signature(function)

    @_functools.wraps(function, ("__name__", "__qualname__", "__doc__"), ())
    def own(*arguments: _Any, **named: _Any) -> _Any:
        bound = signature.bind(*arguments, **named)
        bound.apply_defaults()
        return _run(function.operation, list(bound.arguments.values()))

    return own


def _maker(function: _Any) -> _Any:
    """Of a Mask, with the signature and the text of the method that it replaces."""
    own = _for_tensors(function)
    return classmethod(lambda cls, *arguments, **named: _mask_of(cls, own(*arguments, **named)))


class Mask(_ops.Mask):
    """A `pxops.Mask` that takes Paddle's tensors, and whose rows are tensors."""

    __slots__ = ()

    def __new__(cls, condition: _Any) -> Mask:
        return _mask_of(cls, _run(_packing.pack.operation, [condition]))  # type: ignore[attr-defined]

    @classmethod
    def compare(cls, x: _Any, op: str, value: _Any) -> Mask:
        return _mask_of(cls, _run(_packing.compare.operation, [x, op, value]))  # type: ignore[attr-defined]

    between, isnan, isfinite = map(_maker, (_packing.between, _packing.isnan, _packing.isfinite))
    compress = _for_tensors(_compress.compress_rows)
    decompress = _for_tensors(_compress.decompress_rows)


_FUNCTIONS = {name: own for name, own in vars(_ops).items() if hasattr(own, "operation")}
globals().update({name: _for_tensors(function) for name, function in _FUNCTIONS.items()})
__all__ = ["Mask", *sorted(_FUNCTIONS)]
del annotations
