"""Joining arrays and taking them apart: `stack`, `unstack`, `concatenate` and their gradients."""

from typing import Any

from pxops._ops._declare import op
from pxops._rules import (
    Call,
    NoKernel,
    PythonNumber,
    concatenated,
    fill_of,
    joined_dtype,
    joined_output,
    joined_shape,
    output,
    outputs,
    require_shape,
    slice_outputs,
    stacked,
    unstacked,
    view,
)

__all__ = ["concatenate", "concatenate_grad", "stack", "stack_grad", "unstack", "unstack_grad"]


@op(
    pieces="arrays",
    like_numpy=True,
    transpose=lambda s, grad, needs: stack_grad(grad, s.axis, needs=needs),
)
def stack(
    call: Call,
    arrays: Any,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    """Join arrays of one shape along a new axis, as `numpy.stack`. `out` may overlap them.

    >>> px.stack([np.array([1, 2]), np.array([3, 4])], axis=-1)
    array([[1, 3],
           [2, 4]])
    """
    arrays = tuple(arrays)
    index = stacked(call, arrays, axis)
    result = joined_output(call, out, arrays, index, True, dtype, casting)
    call.backend.join(arrays, index, result)
    return result


@op(data="out_grad", transpose=lambda s, grads, _: unstack_grad(grads, s.axis))
def stack_grad(
    call: Call, out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `stack`: owned, C-contiguous slices of `out_grad` along `axis`.

    `needs` holds one bool per slice; an unneeded one is None.

    >>> px.stack_grad(np.array([[1, 3], [2, 4]]), axis=-1)
    (array([1, 2]), array([3, 4]))
    """
    index = unstacked(call, out_grad, axis)
    results = slice_outputs(call, out, out_grad, index, needs)
    call.backend.split(out_grad, index, results, None)
    return results


@op(data="x", like_numpy=True, transpose=lambda s, grads, _: unstack_grad(grads, s.axis))
def unstack(call: Call, x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    """The slices of `x` along `axis`: views as in `numpy.unstack`, or owned arrays with `copy`.

    >>> px.unstack(np.array([[1, 3], [2, 4]]), axis=1, copy=True)
    (array([1, 2]), array([3, 4]))
    """
    if copy:
        return stack_grad.operation.wrapper(call, x, axis, None, None)  # type: ignore[attr-defined]
    return call.backend.slices(x, unstacked(call, x, axis))


@op(gapped="out_grads", transpose=lambda s, grad, needs: stack_grad(grad, s.axis, needs=needs))
def unstack_grad(call: Call, out_grads: Any, /, axis: Any = 0, *, out: Any = None) -> Any:
    """The gradient of `unstack`: the slices' gradients stacked, where None counts as zeros.

    >>> px.unstack_grad([np.array([1, 2]), None])
    array([[1, 2],
           [0, 0]])
    """
    grads = tuple(out_grads)
    if not (given := tuple([grad for grad in grads if grad is not None])):
        raise ValueError(f"{call}: out_grads holds no array, so the shape is unknown")
    models = tuple([given[0] if grad is None else grad for grad in grads])
    index = stacked(call, models, axis)
    result = output(call, out, joined_shape(call, models, index, True), joined_dtype(call, given))
    if len(given) < len(grads):
        zeros = view(fill_of(call, 0, result.dtype), given[0].shape, (0,) * given[0].ndim)
        grads = tuple([zeros if grad is None else grad for grad in grads])
    call.backend.join(grads, index, result)
    return result


@op(
    pieces="arrays",
    like_numpy=True,
    transpose=lambda s, grad, needs: concatenate_grad(s.arrays, grad, s.axis, needs=needs),
)
def concatenate(
    call: Call,
    arrays: Any,
    /,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    """Join arrays along an existing axis, as `numpy.concatenate`. `out` may overlap them.

    >>> px.concatenate([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    arrays = tuple(arrays)
    index = concatenated(call, arrays, axis)
    if index is None and PythonNumber in map(type, arrays):
        # NumPy promotes them weakly.
        raise NoKernel("Python numbers")
    result = joined_output(call, out, arrays, index, False, dtype, casting)
    call.backend.join(arrays, index, result)
    return result


@op(shapes="arrays", data="out_grad", transpose=lambda s, grads, _: concatenate(grads, s.axis))
def concatenate_grad(
    call: Call, arrays: Any, out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None
) -> Any:
    """The gradients of `concatenate`: `out_grad` cut into owned arrays shaped like `arrays`.

    >>> px.concatenate_grad([np.ones(2), np.ones(1)], np.array([5, 6, 7]))
    (array([5, 6]), array([7]))
    """
    arrays = tuple(arrays)
    index = concatenated(call, arrays, axis)
    require_shape(call, "out_grad", out_grad, joined_shape(call, arrays, index, False))
    results = outputs(call, out, arrays, out_grad.dtype, needs)
    call.backend.split(out_grad, index, results, arrays)
    return results
