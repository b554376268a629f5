"""Joining arrays and taking them apart: `stack`, `unstack`, `concatenate` and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from pxops import _reference
from pxops._backend import Array, DType, Shape
from pxops._call import Call, cast
from pxops._cpu import _copy_shortcut
from pxops._dtypes import PYTHON_NUMBERS, has_kernel
from pxops._order import c_strides, is_c_contiguous, joined_order
from pxops._outputs import all_delivered, delivered, listed, output, outputs, safe_from, writable
from pxops._shapes import concatenated, replaced, require_shape, stacked, unstacked, wanted

_ShapeRule = Callable[[str, Sequence[Shape], Any], "tuple[Shape, int | None]"]


def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Join arrays of one shape along a new axis, as `numpy.stack`. `out` may overlap them.

    >>> px.stack([np.array([1, 2]), np.array([3, 4])], axis=-1)
    array([[1, 3],
           [2, 4]])
    """
    if dtype is None and casting == "same_kind":
        if (result := _copy_shortcut.join(arrays, axis, out, True)) is not None:
            return result
    return _join("stack", stacked, arrays, axis, out, dtype, casting)


def stack_grad(out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None) -> Any:
    """The gradients of `stack`: owned, C-contiguous slices of `out_grad` along `axis`.

    `needs` holds one bool per slice; an unneeded one is None.

    >>> px.stack_grad(np.array([[1, 3], [2, 4]]), axis=-1)
    (array([1, 2]), array([3, 4]))
    """
    if needs is None and out is None:
        if (result := _copy_shortcut.slices(out_grad, axis)) is not None:
            return result
    call = Call("stack_grad", out_grad, *listed(out))
    if call.adapter:
        return call.adapter.stack_grad(out_grad, axis, needs=needs, out=out)
    return _slices(call, call.array("out_grad", out_grad), axis, needs, out)


def unstack(x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    """The slices of `x` along `axis`: views as in `numpy.unstack`, or owned arrays with `copy`.

    >>> px.unstack(np.array([[1, 3], [2, 4]]), axis=1, copy=True)
    (array([1, 2]), array([3, 4]))
    """
    if copy and (result := _copy_shortcut.slices(x, axis)) is not None:
        return result
    call = Call("unstack", x)
    if call.adapter:
        return call.adapter.unstack(x, axis=axis, copy=copy)
    if call.left_to_numpy(x) if copy else call.has_custom:
        return _reference.unstack(x, axis=axis, copy=copy)
    x = call.array("x", x)
    if copy:
        return _slices(call, x, axis, None, None)
    index = unstacked(call.name, x.shape, axis)
    return tuple(x.transpose(index, *range(index), *range(index + 1, x.ndim)))


def unstack_grad(out_grads: Any, /, axis: Any = 0, *, out: Any = None) -> Any:
    """The gradient of `unstack`: the slices' gradients stacked, where None counts as zeros.

    >>> px.unstack_grad([np.array([1, 2]), None])
    array([[1, 2],
           [0, 0]])
    """
    if (result := _copy_shortcut.join(out_grads, axis, out, True)) is not None:
        return result
    out_grads = _sequence("unstack_grad", "out_grads", out_grads)
    call = Call("unstack_grad", *out_grads, out)
    if call.adapter:
        return call.adapter.unstack_grad(out_grads, axis, out=out)
    grads = [None if grad is None else call.array("out_grads", grad) for grad in out_grads]
    given = [grad for grad in grads if grad is not None]
    if not given:
        raise ValueError("unstack_grad: out_grads holds no array, so the shape is unknown")
    own, dtype = given[0].shape, _promoted(given)
    shape, index = stacked(call.name, [own if g is None else g.shape for g in grads], axis)
    if not has_kernel(dtype):
        call.leave_to_numpy(dtype)
        return delivered(call, _reference.unstack_grad(grads, index), out)
    result = output(call, out, shape, dtype)
    zeros = np.broadcast_to(np.zeros((), dtype), own)
    pieces = [zeros if grad is None else safe_from(out, cast(grad, dtype)) for grad in grads]
    call.backend.join(pieces, index, result)
    return result


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Join arrays along an existing axis, as `numpy.concatenate`. `out` may overlap them.

    >>> px.concatenate([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    if dtype is None and casting == "same_kind":
        if (result := _copy_shortcut.join(arrays, axis, out, False)) is not None:
            return result
    return _join("concatenate", concatenated, arrays, axis, out, dtype, casting)


def concatenate_grad(
    arrays: Any, out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `concatenate`: `out_grad` cut into owned arrays shaped like `arrays`.

    >>> px.concatenate_grad([np.ones(2), np.ones(1)], np.array([5, 6, 7]))
    (array([5, 6]), array([7]))
    """
    if needs is None and out is None:
        if (result := _copy_shortcut.concatenate_grad(arrays, out_grad, axis)) is not None:
            return result
    arrays = _sequence("concatenate_grad", "arrays", arrays)
    call = Call("concatenate_grad", out_grad, *listed(out))
    if call.adapter:
        return call.adapter.concatenate_grad(arrays, out_grad, axis, needs=needs, out=out)
    shapes = [call.shape("arrays", array) for array in arrays]
    shape, index = concatenated(call.name, shapes, axis)
    grad = call.array("out_grad", out_grad)
    require_shape(call.name, "out_grad", grad.shape, shape)
    results = outputs(call, out, shapes, grad.dtype, wanted(call.name, needs, len(shapes)))
    if not has_kernel(grad.dtype):
        call.leave_to_numpy(grad.dtype)
        return all_delivered(_reference.concatenate_grad(arrays, grad, index), results)
    grad = safe_from(out, grad)
    if index is not None:
        call.backend.split(grad, index, results, [own[index] for own in shapes])
        return tuple(results)
    for part, result in zip(_flat_parts(call, grad, shapes), results, strict=True):
        if result is not None:
            call.backend.copy(part, result)
    return tuple(results)


def _sequence(function: str, name: str, arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, dict):
        raise TypeError(
            f'{function}: {name} to {function} must be passed as a "sequence" type such as list '
            f"or tuple (the first input argument needs to be a sequence), got "
            f"{type(arrays).__name__}"
        )
    return list(arrays)


def _promoted(arrays: Sequence[Array]) -> DType:
    return np.result_type(*dict.fromkeys(array.dtype for array in arrays))


def _join(
    function: str, rule: _ShapeRule, arrays: Any, axis: Any, out: Any, dtype: Any, casting: Any
) -> Any:
    items = _sequence(function, "arrays", arrays)
    call = Call(function, *items, out)
    if call.adapter:
        return getattr(call.adapter, function)(items, axis, out, dtype=dtype, casting=casting)
    if out is not None:
        writable(call, out)
        if dtype is not None:
            raise TypeError(f"{function}: only takes `out` or `dtype` as an argument, not both")
    by_numpy = getattr(_reference, function)
    if call.left_to_numpy(*items, out):
        return by_numpy(arrays, axis, out, dtype=dtype, casting=casting)
    pieces = [call.array("arrays", item) for item in items]
    shape, index = rule(function, [piece.shape for piece in pieces], axis)
    if out is not None:
        require_shape(function, "out", out.shape, shape)
        target = out.dtype
    else:
        target = _promoted(pieces) if dtype is None else np.dtype(dtype)
    # NumPy finds a missing time unit, and promotes Python numbers weakly, from the data.
    lacks_unit = dtype is not None and target.kind in "mM" and "[" not in target.name
    has_numbers = index is None and any(type(item) in PYTHON_NUMBERS for item in items)
    if not has_kernel(target) or lacks_unit or has_numbers:
        call.leave_to_numpy("Python numbers" if has_numbers else target)
        return by_numpy(items, axis, out, dtype=dtype, casting=casting)
    for own in {piece.dtype for piece in pieces}:
        if not np.can_cast(own, target, casting):
            raise TypeError(
                f"{function}: Cannot cast array data from {own!r} to {target!r} according to the "
                f"rule {casting!r}"
            )

    result = out
    if out is None:
        order = None if index is None else joined_order(pieces, index, len(shape))
        result = call.backend.empty(shape, target, order)
    pieces = [safe_from(out, cast(piece, target)) for piece in pieces]
    if index is not None:
        call.backend.join(pieces, index, result)
    elif all(map(is_c_contiguous, pieces)):
        flat = [call.backend.view(piece, (piece.size,), (target.itemsize,)) for piece in pieces]
        call.backend.join(flat, 0, result)
    else:
        parts = _flat_parts(call, result, [piece.shape for piece in pieces])
        for piece, part in zip(pieces, parts, strict=True):
            call.backend.copy(piece, part)
    return result


def _flat_parts(call: Call, whole: Array, shapes: Sequence[Shape]) -> list[Array]:
    """Successive stretches of a 1-D array, seen at these shapes."""
    parts, start, step = [], 0, whole.strides[0]
    for shape in shapes:
        parts.append(call.backend.view(whole, shape, c_strides(shape, step), start * step))
        start += prod(shape)
    return parts


def _slices(call: Call, source: Array, axis: Any, needs: Any, out: Any) -> tuple[Any, ...]:
    index = unstacked(call.name, source.shape, axis)
    count = source.shape[index]
    shapes = [replaced(source.shape, index)] * count
    results = outputs(call, out, shapes, source.dtype, wanted(call.name, needs, count))
    if not has_kernel(source.dtype):
        call.leave_to_numpy(source.dtype)
        return all_delivered(_reference.stack_grad(source, index), results)
    call.backend.split(safe_from(out, source), index, results, [1] * count)
    return tuple(results)
