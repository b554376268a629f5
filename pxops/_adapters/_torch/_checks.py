"""The wrappers' checks for the spellings, in Python that a compiler traces and then folds away.

A length may be symbolic, so it enters a message only once the call has failed. A check of values
goes into the graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.exceptions import AxisError
from torch import Tensor

from pxops._adapters._torch._state import is_jit_tracing, is_transformed, surely, values_of


class Context:
    """What a spelling knows of its call.

    A trial is an eager call on plain tensors of fewer than `limit` elements. The kernels take it
    over if the spelling raises, so it may skip the checks that torch makes itself, and declines
    with NotImplementedError. With `keeps_mask`, autograd may keep a mask that the caller changes.
    """

    def __init__(self, name: str, keeps_mask: bool = False, limit: float = 0) -> None:
        self.name, self.keeps_mask, self.limit, self.is_trial = name, keeps_mask, limit, limit > 0


def that(call: Context, holds: Any, words: str, *details: Any, kind: type = ValueError) -> None:
    """Else an error, with the details formatted into its words. A tuple is a shape."""
    if not holds:
        raise kind(f"{call.name}: " + words.format(*[_shown(detail) for detail in details]))


def _shown(detail: Any) -> str:
    return str(tuple(map(operator.index, detail)) if isinstance(detail, tuple) else detail)


def integer(call: Context, name: str, value: Any) -> Any:
    if type(value) in (int, torch.SymInt) or (isinstance(value, Tensor) and is_jit_tracing()):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"{call.name}: {name} must be an integer, got {type(value).__name__}")
    return operator.index(value)


def axis(call: Context, value: Any, ndim: int, name: str = "axis") -> int:
    index = operator.index(integer(call, name, value))
    # The compiler cannot make an AxisError. It raises one when it falls back on eager mode.
    kind = IndexError if torch.compiler.is_dynamo_compiling() else AxisError
    words = "axis {} is out of bounds for array of dimension {}"
    that(call, -ndim <= index < ndim, words, index, ndim, kind=kind)
    return index % ndim


def axes(call: Context, value: Any, ndim: int) -> list[int]:
    if value is None:
        return list(range(ndim))
    if not isinstance(value, Sequence) and not getattr(value, "ndim", 0):
        # NumPy's reductions let a 0-d array have one axis.
        return [axis(call, value, ndim or 1)][:ndim]
    found = [axis(call, each, ndim) for each in value]
    that(call, len(set(found)) == len(found), "duplicate value in 'axis' {}", found)
    return sorted(found)


def size(call: Context, value: Any) -> Any:
    length = integer(call, "size", value)
    that(call, not surely(length < 0), "size must not be negative, got {}", length)
    return length


def needs(call: Context, value: Any, results: int) -> Any:
    value = [True] * results if value is None else value
    is_sequence = not isinstance(value, (str, int)) and hasattr(value, "__len__")
    that(call, is_sequence, "needs must be a sequence of bools, got {}", value, kind=TypeError)
    that(call, len(value) == results, "needs has {} entries for {} results", len(value), results)
    return value


def same(own: Any, expected: Any) -> bool:
    """Of shapes. Lengths that depend on data are left for the graph to compare."""
    if len(own) != len(expected) or any(surely(n != expected[at]) for at, n in enumerate(own)):
        return False
    for at, length in enumerate(own if torch.compiler.is_compiling() else ()):
        torch._check(length == expected[at])
    return True


def shape(call: Context, name: str, value: Tensor, expected: Any) -> None:
    words = "{} has the wrong shape: {}, expected {}"
    that(call, same(value.shape, expected), words, name, value.shape, tuple(expected))


def broadcast(call: Context, names: str, *shapes: Any, kind: type = ValueError) -> Any:
    """The common shape. `names` has a word for each."""
    common, words = [], "could not broadcast together " + names.replace(" ", " {}, ") + " {}"
    for back in range(max([len(own) for own in shapes]), 0, -1):
        lengths = [own[-back] for own in shapes if len(own) >= back]
        long = [length for length in lengths if not surely(length == 1)] or lengths
        that(
            call,
            not any(surely(length != long[0]) for length in long[1:]),
            words,
            *shapes,
            kind=kind,
        )
        common.append(long[0])
    return tuple(common)


def broadcast_to(call: Context, name: str, own: Any, whole: Any) -> None:
    pairs = [
        (n, whole[at - len(own)]) for at, n in enumerate(own if len(own) <= len(whole) else ())
    ]
    fits = len(pairs) == len(own) and not any(surely(n != 1) and surely(n != m) for n, m in pairs)
    that(call, fits, "could not broadcast {} from shape {} to {}", name, own, whole)


def values(
    call: Context, holds: Tensor, kind: type, words: str, details: Callable[[], str] = str
) -> None:
    """A graph makes this check when it runs, and raises a RuntimeError."""
    if (seen := values_of(holds)) is None:
        whole = torch._is_all_true(holds) if is_transformed() else holds.all()
        torch._assert_async(whole, f"{call.name}: {words}")
    elif not seen.all():
        raise kind(f"{call.name}: {words}{details()}")


def count(call: Context, name: str, own: Any, mask: Tensor, relation: Any, at: int = 0) -> None:
    """An argument of shape `own` suits the mask if `relation(the mask's count, own[at])` holds."""

    def details() -> str:
        fitting = *own[:at], torch.func.debug_unwrap(mask.sum()).max(), *own[at + 1 :]
        return f": its shape is {_shown(own)}, and the mask makes it {_shown(fitting)}"

    values(call, relation(mask.sum(), own[at]), ValueError, f"{name} does not fit", details)
