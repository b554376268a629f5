"""Selecting by index: `take` and `take_along_axis`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pxops import _rules as rules
from pxops._backend import Shape
from pxops._ops._choose import where_grad
from pxops._ops._declare import op
from pxops._rules import RAW_BFLOAT16, Call, axis_index, output, replaced, size_of, view

__all__ = ["take", "take_along_axis", "take_along_axis_grad", "take_grad"]

# NumPy also knows its modes by number.
_MODES: dict[Any, str] = {None: "raise", 0: "clip", 1: "wrap", 2: "raise"}
_MODES |= {name: name for name in ("raise", "wrap", "clip", "fill")}


def mode_of(function: Any, mode: Any) -> str:
    if mode not in _MODES:
        raise ValueError(
            f"{function}: mode must be one of 'clip', 'raise', 'wrap' or 'fill', got {mode!r}"
        )
    return _MODES[mode]


def indices_of(call: Call, given: Any, is_along: bool) -> Any:
    """As NumPy reads them: `take` also casts bools, and any numbers in a list."""
    is_listed = isinstance(given, (list, tuple, int, float))
    indices = rules.as_array(call, "indices", given) if is_listed else given
    if indices.dtype.kind in ("iu" if is_along else "iub"):
        return indices
    if is_listed and not (is_along and indices.size):
        return np.array(given, np.intp)
    if is_along:
        raise IndexError(f"{call}: `indices` must be an integer array, got {indices.dtype}")
    raise TypeError(f"{call}: Cannot cast indices from {indices.dtype} to integers")


def along_shape(function: Any, own: Shape, indices: Shape, axis: Any) -> tuple[Shape, Any]:
    """The result of `take_along_axis`, and its axis."""
    index = None if axis is None else axis_index(function, axis, len(own))
    if len(indices) != (1 if index is None else len(own)):
        raise ValueError(
            f"{function}: `indices` {indices} and `arr` {own} must have the same number of "
            "dimensions, or with axis=None `indices` a single dimension"
        )
    if index is None:
        return indices, None
    try:
        return rules.broadcast(function, "arr indices", replaced(own, index, (1,)), indices), index
    except ValueError as error:
        raise IndexError(f"{error}: shape mismatch outside axis {index}") from None


def resolved(index: Any, is_uint64: bool, length: Any, mode: str) -> tuple[Any, Any]:
    """For another library's int64 indices: places within the axis, and which of them are meant."""

    # Torch cannot export bools times a length to ONNX.
    def if_negative(number: Any) -> Any:
        return index.clip(-1, 0) * -number

    if mode == "clip":
        places = index.clip(0, length - 1)
        return places + if_negative(length - 1) if is_uint64 else places, None
    if mode == "wrap":
        # It cannot export a remainder by a plain length either.
        places = index % (0 * index + length)
        return (places + if_negative(2**64 % length)) % length if is_uint64 else places, None
    inside = (index >= (0 if is_uint64 or mode == "fill" else -length)) & (index < length)
    return (index + if_negative(length)) * inside, inside


def rotated(array: Any, middle: int, end: int) -> Any:
    """With the axes from `middle` to `end` first."""
    return array.transpose([*range(middle, end), *range(middle), *range(end, array.ndim)])


def _first_stray(backend: Any, indices: Any, length: int) -> Any:
    room, small = (
        np.iinfo(indices.dtype if indices.dtype.kind != "b" else "u1"),
        rules.compact(indices),
    )
    if not (length and small.size):
        return int(small.flat[0]) if small.size else None
    low, high = [
        np.array(end, room.dtype.type)
        for end in (max(room.min, -length), min(room.max, length - 1))
    ]
    inside = backend.compare(((small, ">=", low), (small, "<=", high)), small)
    if inside.count == inside.size:
        return None
    first = np.empty(1, indices.dtype)
    backend.compress(
        backend.combine("~", inside, inside, small), small, small, first, first[0, ...]
    )
    return int(first[0])


def require_inside(call: Call, indices: Any, length: int, axis: int) -> None:
    """Name the first index that is out of bounds."""
    find = partial(_first_stray, call.backend) if call.is_on_host else call.backend.first_stray
    if (index := find(indices, length)) is not None:
        raise IndexError(
            f"{call}: index {index} is out of bounds for axis {axis} with size {length}"
        )


class _Aim:
    """Where a call's indices point in `a`, as the back ends take it."""

    def __init__(
        self, call: Call, a: Any, indices: Any, axis: Any, mode: Any, is_along: bool = False
    ) -> None:
        self.call, self.mode, indices = (
            call,
            mode_of(call, mode),
            indices_of(call, indices, is_along),
        )
        self.shape, self.source, self.indices = indices.shape, a, indices
        if is_along:
            self.shape, axis = along_shape(call, a.shape, indices.shape, axis)
        elif axis is not None:
            axis = axis_index(call, axis, a.ndim or 1)
        if axis is None or not a.ndim:
            self.axis, self.length, stride = 0, a.size, None
        else:
            self.axis, self.length, stride = axis, a.shape[axis], a.strides[axis]
            own, later = (1,) if is_along else (1,) * indices.ndim, a.ndim - axis - 1
            self.source = view(a, replaced(a, axis, own), replaced(a.strides, axis, own))
            if not is_along:
                self.shape = rules.possible(call, replaced(a, axis, indices.shape))
            if later and not is_along:
                indices = view(
                    indices, indices.shape + (1,) * later, indices.strides + (0,) * later
                )
        self.picks = ((indices, self.length, stride),)
        self.is_empty = not (self.length and size_of(self.shape))
        if not self.length and size_of(self.shape) and self.mode != "fill" and not is_along:
            raise IndexError(f"{call}: cannot do a non-empty take from an empty axes")
        # NumPy looks at the indices of empty slices too.
        self.is_strict = (
            self.mode == "raise" and 0 not in self.shape[: None if is_along else self.axis]
        )

    def check(self, out: Any) -> None:
        """A new result needs no pass of its own for this, since nobody sees it if that fails."""
        if self.is_strict and (out is not None or self.is_empty):
            require_inside(self.call, self.indices, self.length, self.axis)

    def confirm(self, were_inside: bool) -> None:
        if self.is_strict and not were_inside:
            require_inside(self.call, self.indices, self.length, self.axis)
            raise IndexError(f"{self.call}: an index was out of bounds, and has been changed since")

    def take(self, out: Any, result: Any, fill: Any = None) -> None:
        self.check(out)
        if not self.is_empty:
            self.confirm(self.call.backend.take(self.source, self.picks, result, self.mode, fill))
        elif fill is not None:
            self.call.backend.copy(fill, result)


def _added_back(call: Call, a: Any, grad: Any, out: Any, *aimed: Any) -> Any:
    # Nothing reads these bytes. Their strides number the elements.
    numbered = np.empty(rules.shape_of(a), np.uint8)
    aim, dtype = _Aim(call, numbered, *aimed), grad.dtype
    rules.require_shape(call, "out_grad", grad, aim.shape)
    rules.require_summable(call, dtype, ((),), (True,), (2,))
    rules.require_output(call, out, numbered, dtype)
    if dtype.char in "gG":
        raise rules.NoKernel(dtype)
    aim.check(out)
    # A result that stays mostly zero keeps its pages untouched.
    is_zero = out is None and call.is_on_host and 16 * grad.size < numbered.size
    result = np.zeros(numbered.shape, dtype) if is_zero else output(call, out, numbered, dtype)
    if not aim.is_empty:
        aim.confirm(call.backend.add_taken(grad, aim.source, aim.picks, result, aim.mode, is_zero))
    elif not is_zero:
        call.backend.copy(rules.fill_of(call, 0, dtype), result)
    return result


def _take_transpose(s: Any, grad: Any, needs: Any) -> Any:
    a_grad = take_grad(s.a, s.indices, grad, s.axis, mode=s.mode) if needs[0] else None
    if not needs[1] or s.mode != "fill":
        return a_grad, None
    filled = take(s.zeros(s.a.shape), s.indices, s.axis, mode="fill", fill_value=1)
    return a_grad, where_grad(filled, s.fill_value, grad, grad, needs=(True, False))[0]


@op(data="a", indices="indices", value="fill_value", like_numpy=True, transpose=_take_transpose)
def take(
    call: Call,
    a: Any,
    indices: Any,
    axis: Any = None,
    out: Any = None,
    mode: Any = "raise",
    *,
    fill_value: Any = 0,
) -> Any:
    """The slices of `a` at `indices` along `axis`, as `numpy.take`.

    Without `axis`, `a` is flattened. `mode` is NumPy's "raise", "wrap" or "clip", or else "fill":
    then an index outside 0 to n - 1 gives `fill_value`.

    >>> px.take(np.array([10, 20, 30]), [2, -1, 0], mode="fill", fill_value=99)
    array([30, 99, 10])
    """
    aim, dtype = _Aim(call, a, indices, axis, mode), a.dtype
    fill = rules.padding(call, 0, fill_value, dtype)[1] if aim.mode == "fill" else None
    target = getattr(out, "dtype", dtype)
    if target == dtype or RAW_BFLOAT16 in (target, dtype):
        aim.take(out, result := output(call, out, aim.shape, dtype), fill)
        return result[()] if out is None and call.is_on_host and not aim.shape else result
    rules.require_output(call, out, aim.shape, target)
    # Which casts `out` allows differs between NumPy releases, so ask the installed one.
    np.empty(0, dtype).take([], out=np.empty(0, target))
    aim.take(None, result := output(call, None, aim.shape, dtype), fill)
    call.backend.copy(result, out)
    return out


@op(
    shaped="a",
    indices="indices",
    data="out_grad",
    transpose=lambda s, grad, _: take(grad, s.indices, s.axis, mode=s.mode),
)
def take_grad(
    call: Call,
    a: Any,
    indices: Any,
    out_grad: Any,
    /,
    axis: Any = None,
    *,
    mode: Any = "raise",
    out: Any = None,
) -> Any:
    """The gradient of `take`: each slice gets the sum of the gradients that were taken from it.

    Only the shape of `a` is read.

    >>> px.take_grad(np.ones(3), [2, 0, 2], np.array([1.0, 2.0, 4.0]))
    array([2., 0., 5.])
    """
    return _added_back(call, a, out_grad, out, indices, axis, mode)


@op(
    data="arr",
    indices="indices",
    like_numpy=True,
    transpose=lambda s, grad, _: take_along_axis_grad(s.arr, s.indices, grad, s.axis),
)
def take_along_axis(call: Call, arr: Any, indices: Any, axis: Any = -1, *, out: Any = None) -> Any:
    """From each line of `arr` along `axis`, the elements at that line's `indices`.

    As `numpy.take_along_axis`, the other axes broadcast.

    >>> px.take_along_axis(np.array([[1, 2], [3, 4]]), np.array([[1], [0]]))
    array([[2],
           [3]])
    """
    aim = _Aim(call, arr, indices, axis, "raise", True)
    result = rules.elementwise_output(
        call, out, aim.shape, arr.dtype, aim.indices, aim.indices, aim.indices
    )
    aim.take(out, result)
    return result


@op(
    shaped="arr",
    indices="indices",
    data="out_grad",
    transpose=lambda s, grad, _: take_along_axis(grad, s.indices, s.axis),
)
def take_along_axis_grad(
    call: Call, arr: Any, indices: Any, out_grad: Any, /, axis: Any = -1, *, out: Any = None
) -> Any:
    """The gradient of `take_along_axis`, summed as in `take_grad`.

    Only the shape of `arr` is read.

    >>> px.take_along_axis_grad(np.ones((1, 3)), np.array([[2, 2]]), np.array([[1.0, 4.0]]))
    array([[0., 0., 5.]])
    """
    return _added_back(call, arr, out_grad, out, indices, axis, "raise", True)
