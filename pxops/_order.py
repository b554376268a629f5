"""The memory order that NumPy gives a result: its axes, from the slowest to the fastest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pxops._backend import Array, Shape

# One operand's step along each axis of the result; None where it has no opinion.
_Steps = Sequence["int | None"]


def c_strides(shape: Shape, step: int) -> Shape:
    strides = []
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return tuple(reversed(strides))


def is_c_contiguous(array: Array) -> bool:
    dense = c_strides(array.shape, array.dtype.itemsize)
    return array.strides == dense or all(
        length == 1 or own == step
        for length, own, step in zip(array.shape, array.strides, dense, strict=True)
    )


def _vote(axes: Iterable[int], operands: Sequence[_Steps]) -> list[int]:
    """Insertion sort by rising step, where an axis passes another only if no operand objects."""
    order: list[int] = []
    for axis in axes:
        place = len(order)
        for earlier in reversed(range(len(order))):
            pairs = ((steps[axis], steps[order[earlier]]) for steps in operands)
            votes = [own < other for own, other in pairs if own is not None and other is not None]
            if not all(votes):
                break
            if votes:
                place = earlier
        order.insert(place, axis)
    return order


def elementwise_order(layouts: Iterable[tuple[Shape, Shape]], ndim: int) -> list[int] | None:
    """As NumPy's iterator orders operands of these shapes and strides."""
    if ndim < 2:
        return None
    operands = []
    for shape, strides in set(layouts):
        steps = [abs(s) if n != 1 and s else None for n, s in zip(shape, strides, strict=True)]
        operands.append([*[None] * (ndim - len(shape)), *steps])
    return _vote(reversed(range(ndim)), operands)[::-1]


def counted_order(array: Array) -> list[int] | None:
    """As `np.count_nonzero` orders its result. It copies all but bools first, sorted by stride."""
    if array.dtype.kind == "b":
        return elementwise_order([(array.shape, array.strides)], array.ndim)
    return sorted(range(array.ndim), key=lambda i: -abs(array.strides[i])) if array.size else None


def joined_order(pieces: Iterable[Array], axis: int, ndim: int) -> list[int] | None:
    """As `np.concatenate` orders its result. Pieces may lack `axis`, as in a stack."""
    if ndim < 2:
        return None
    operands = []
    for shape, strides in {(piece.shape, piece.strides) for piece in pieces}:
        steps = [-abs(s) if n != 1 else None for n, s in zip(shape, strides, strict=True)]
        if len(steps) < ndim:
            steps.insert(axis, None)
        operands.append(steps)
    return _vote(range(ndim), operands)
