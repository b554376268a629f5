"""The wrappers' checks for the spellings, in Python that a compiler traces and then folds away.

A length may be symbolic, so it enters a message only once the call has failed. A check of values
goes into the graph.
"""

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch
from numpy.exceptions import AxisError
from torch import Tensor

from pxops._adapters._torch._state import is_jit_tracing, is_transformed, surely, values_of


class Context:
    """What a spelling knows of its call, and the checks that it makes.

    A trial is an eager call on plain tensors of fewer than `limit` elements. The kernels take it
    over if the spelling raises, so it may skip the checks that torch makes itself, and declines
    with NotImplementedError. With `keeps_mask`, autograd may keep a mask that the caller changes.
    """

    def __init__(self, name: str, keeps_mask: bool = False, limit: float = 0) -> None:
        self.name, self.keeps_mask, self.limit, self.is_trial = name, keeps_mask, limit, limit > 0

    def require(self, holds: Any, words: str, *details: Any, kind: type = ValueError) -> None:
        """Else an error, with the details formatted into its words. A tuple is a shape."""
        if not holds:
            raise kind(f"{self.name}: " + words.format(*[_shown(detail) for detail in details]))

    def integer(self, name: str, value: Any) -> Any:
        if type(value) in (int, torch.SymInt) or (isinstance(value, Tensor) and is_jit_tracing()):
            return value
        if not hasattr(value, "__index__"):
            raise TypeError(f"{self.name}: {name} must be an integer, got {type(value).__name__}")
        return operator.index(value)

    def axis(self, value: Any, ndim: int, name: str = "axis") -> int:
        index = operator.index(self.integer(name, value))
        # The compiler cannot make an AxisError. It raises one when it falls back on eager mode.
        kind = IndexError if torch.compiler.is_dynamo_compiling() else AxisError
        words = "axis {} is out of bounds for array of dimension {}"
        self.require(-ndim <= index < ndim, words, index, ndim, kind=kind)
        return index % ndim

    def axes(self, value: Any, ndim: int) -> list[int]:
        if value is None:
            return list(range(ndim))
        if not isinstance(value, Sequence) and not getattr(value, "ndim", 0):
            # NumPy's reductions let a 0-d array have one axis.
            return [self.axis(value, ndim or 1)][:ndim]
        found = [self.axis(each, ndim) for each in value]
        self.require(len(set(found)) == len(found), "duplicate value in 'axis' {}", found)
        return sorted(found)

    def along(self, shape: Any, axis: Any) -> tuple[Any, int]:
        """The shape that `take` and `compress` see, flat without an axis, and that axis."""
        index = 0 if axis is None else self.axis(axis, len(shape) or 1)
        return (prod(shape),) if axis is None or not shape else tuple(shape), index

    def size(self, value: Any) -> Any:
        length = self.integer("size", value)
        self.require(not surely(length < 0), "size must not be negative, got {}", length)
        return length

    def needs(self, value: Any, results: int) -> Any:
        value = [True] * results if value is None else value
        is_sequence = not isinstance(value, (str, int)) and hasattr(value, "__len__")
        self.require(is_sequence, "needs must be a sequence, got {}", value, kind=TypeError)
        self.require(len(value) == results, "needs has {} entries for {}", len(value), results)
        return value

    def same(self, own: Any, other: Any, words: str, *details: Any) -> None:
        """Of shapes. Lengths that depend on data are left for the graph to compare."""
        differ = len(own) != len(other) or any(surely(n != own[at]) for at, n in enumerate(other))
        self.require(not differ, words, tuple(own), tuple(other), *details)
        for at, length in enumerate(other if torch.compiler.is_compiling() else ()):
            torch._check(own[at] == length)

    def shape(self, name: str, value: Tensor, expected: Any) -> None:
        self.same(value.shape, expected, name + " has the wrong shape: {}, expected {}")

    def broadcast(self, names: str, *shapes: Any, kind: type = ValueError) -> Any:
        """The common shape. `names` has a word for each."""
        common, words = [], "could not broadcast together " + names.replace(" ", " {}, ") + " {}"
        for back in range(max([len(own) for own in shapes]), 0, -1):
            lengths = [own[-back] for own in shapes if len(own) >= back]
            first, *rest = [length for length in lengths if not surely(length == 1)] or lengths
            self.require(not any(surely(n != first) for n in rest), words, *shapes, kind=kind)
            common.append(first)
        return tuple(common)

    def broadcast_to(self, name: str, own: Any, whole: Any) -> None:
        words = "could not broadcast " + name + ", which makes {} of {}"
        self.same(self.broadcast("result " + name, whole, own), whole, words)

    def values(self, holds: Any, kind: type, words: str, details: Callable[[], str] = str) -> None:
        """A graph makes this check when it runs, and raises a RuntimeError."""
        if (seen := values_of(holds)) is None:
            whole = torch._is_all_true(holds) if is_transformed() else holds.all()
            torch._assert_async(whole, f"{self.name}: {words}")
        elif not seen.all():
            raise kind(f"{self.name}: {words}{details()}")

    def count(self, name: str, own: Any, mask: Tensor, relation: Any, at: int = 0) -> None:
        """An argument of shape `own` suits the mask if `relation(its count, own[at])` holds."""

        def details() -> str:
            fitting = *own[:at], torch.func.debug_unwrap(mask.sum()).max(), *own[at + 1 :]
            return f": its shape is {_shown(own)}, and the mask makes it {_shown(fitting)}"

        self.values(relation(mask.sum(), own[at]), ValueError, f"{name} does not fit", details)


def _shown(detail: Any) -> str:
    return str(tuple(map(operator.index, detail)) if isinstance(detail, tuple) else detail)
