"""The oracle against NumPy's usual spellings, and against loops where NumPy has none."""

import cases
import numpy as np
import pytest
from cases import check

from pxops import _reference


def fitted(values, size, fill_value):
    if size is None:
        return values
    return np.concatenate([values, np.full(size, fill_value, values.dtype)])[:size]


def masked_fill(x, mask, value):
    return np.where(mask, np.asarray(value).astype(x.dtype), x)


def masked_select(x, mask, size=None, fill_value=0):
    x, mask = np.broadcast_arrays(x, mask)
    return fitted(np.extract(mask, x), size, fill_value)


def masked_scatter(x, mask, source):
    x, mask = (array.copy() for array in np.broadcast_arrays(x, mask))
    np.place(x, mask, source)
    return x


def take(a, indices, axis, mode="raise", fill_value=0):
    if mode != "fill":
        return np.take(a, indices, axis, mode=mode)
    rows = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
    fill, start = np.full(rows.shape[1:], fill_value, a.dtype), (axis or 0) % rows.ndim
    found = np.stack(
        [rows[i, ...] if 0 <= i < len(rows) else fill for i in indices.ravel().tolist()], start
    )
    return found.reshape(found.shape[:start] + indices.shape + found.shape[start + 1 :])


def flatnonzero(a, size=None, fill_value=0):
    return fitted(np.flatnonzero(a), size, fill_value)


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    side = x.shape[-1] + abs(offset)
    squares = np.zeros((*x.shape[:-1], side, side), x.dtype)
    for index in np.ndindex(x.shape[:-1]):
        squares[index] = np.diag(x[index], offset)
    return np.moveaxis(squares, (-2, -1), (dim1, dim2))


def decompress(mask, rows, fill_value):
    result = np.full(mask.shape + rows.shape[1:], fill_value, rows.dtype)
    for index, row in zip(np.argwhere(mask), rows, strict=True):
        result[tuple(index)] = row
    return result


SPELLINGS = {
    **{n: getattr(np, n) for n in ("where", "compress", "nonzero", "count_nonzero")},
    **{n: getattr(np, n) for n in ("stack", "concatenate", "take_along_axis")},
    "take": take,
    **{
        f.__name__: f for f in (masked_fill, masked_select, masked_scatter, flatnonzero, diag_embed)
    },
    "unstack": lambda x, axis=0, copy=False: np.unstack(x, axis=axis),
    "diagonal": lambda *args, copy=False: np.diagonal(*args),
    "Mask.compress": lambda mask, a: a[mask],
    "Mask.decompress": decompress,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_forward_functions(name):
    for case in cases.sweep(cases.WIDTHS, names=name):
        with np.errstate(invalid="ignore"):
            check(case.expected, SPELLINGS[name](*case.args, **case.kwargs), case)


def traced(forward, shapes, out_grad):
    """Gradients found by sending a label for each input element through the forward function."""
    ends = np.cumsum([1, *(np.prod(shape, dtype=int) for shape in shapes)])
    spans = [np.arange(*ends[n : n + 2]).reshape(shape) for n, shape in enumerate(shapes)]
    totals = np.zeros(ends[-1], out_grad.dtype)
    np.add.at(totals, np.ravel(forward(*spans)), out_grad.ravel())
    return tuple(totals[span] for span in spans)


def by_tracing(name, *args, needs=None, size=None, **options):
    forward = SPELLINGS[name.removesuffix("_grad")]
    match name, args:
        case "where_grad", (condition, x, y, g):
            grads = traced(lambda *v: forward(condition, *v), [np.shape(x), np.shape(y)], g)
        case "masked_fill_grad" | "masked_scatter_grad", (x, mask, other, g):
            grads = traced(lambda u, v: forward(u, mask, v), [x.shape, np.shape(other)], g)
        case "masked_select_grad", (x, mask, g):
            return traced(lambda v: forward(v, mask, size), [x.shape], g)[0]
        case "compress_grad", (condition, a, g, *axis):
            return traced(lambda v: forward(condition, v, *axis), [a.shape], g)[0]
        case "take_grad" | "take_along_axis_grad", (a, indices, g, axis):
            return traced(lambda v: forward(v, indices, axis, **options), [a.shape], g)[0]
        case "concatenate_grad", (arrays, g, axis):
            grads = traced(lambda *v: forward(v, axis), [a.shape for a in arrays], g)
        case "diagonal_grad", (a, g, *place):
            return traced(lambda v: forward(v, *place), [a.shape], g)[0]
        case "diag_embed_grad", (g, *place):
            return np.diagonal(g, *(place or (0, -2, -1)))
        case "stack_grad", (g, axis):
            grads = np.unstack(g, axis=axis)
        case "unstack_grad", (grads, axis):
            return np.stack([0 * grads[1] if g is None else g for g in grads], axis)
    return tuple(g if n else None for g, n in zip(grads, needs or [1] * len(grads), strict=True))


# The reductions' gradients are checked as transposes, beside their other tests.
@pytest.mark.parametrize(
    "name", [n for n in cases.FUNCTIONS if n.endswith("_grad") and n not in cases.REDUCTIONS]
)
def test_gradients(name):
    for case in cases.sweep([np.dtype("i8")], names=name, rounds=4):
        check(case.expected, by_tracing(name, *case.args, **case.kwargs), case)


def test_half_precision_is_summed_in_double():
    ones = np.ones((5000, 2), "f2")
    check(_reference.where_grad(True, ones[0], ones, ones)[0], np.array([5000, 5000], "f2"))
