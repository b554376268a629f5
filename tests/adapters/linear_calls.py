"""A call of each differentiable function: its data's shapes, and `call(pxops, mask, *data)`."""

from types import SimpleNamespace

import numpy as np

MASK = np.array([[True, False, True], [False, True, True]])
AT = np.array([[2, 2], [0, 1]])
FULL, COLUMN = SimpleNamespace(shape=(2, 3)), SimpleNamespace(shape=(2, 1))

CALLS = {
    "where": ([(2, 3), (3,)], lambda px, m, x, y: px.where(m, x, y)),
    "where-number": ([(2, 1)], lambda px, m, y: px.where(m, 2.0, y)),
    "where_grad": ([(2, 3)], lambda px, m, g: px.where_grad(m, FULL, COLUMN, g)),
    "where_grad-needs": ([(2, 3)], lambda px, m, g: px.where_grad(m, FULL, 0, g, needs=(0, 1))),
    "masked_fill": ([(2, 3), ()], lambda px, m, x, v: px.masked_fill(x, m, v)),
    "masked_fill_grad": ([(2, 3)], lambda px, m, g: px.masked_fill_grad(FULL, m, 0.0, g)),
    "masked_select": ([(3,)], lambda px, m, x: px.masked_select(x, m)),
    "masked_select-padded": (
        [(2, 3), ()],
        lambda px, m, x, fill: px.masked_select(x, m, size=6, fill_value=fill),
    ),
    "masked_select_grad": ([(4,)], lambda px, m, g: px.masked_select_grad(FULL, m, g)),
    "masked_scatter": ([(2, 3), (5,)], lambda px, m, x, s: px.masked_scatter(x, m, s)),
    "masked_scatter_grad": ([(2, 3)], lambda px, m, g: px.masked_scatter_grad(FULL, m, FULL, g)),
    "masked_sum": ([(2, 3)], lambda px, m, x: px.masked_sum(x, m)),
    "masked_sum_grad": ([(2,)], lambda px, m, g: px.masked_sum_grad(COLUMN, m, g, 1)),
    "masked_mean": ([(2, 3)], lambda px, m, x: px.masked_mean(x, m, 1, keepdims=True)),
    "masked_mean_grad": ([()], lambda px, m, g: px.masked_mean_grad(FULL, m, g)),
    "compress": ([(2, 3)], lambda px, m, a: px.compress(m[0], a, 1)),
    "compress_grad": ([(2, 2)], lambda px, m, g: px.compress_grad(m[0], FULL, g, 1)),
    "take": ([(2, 3)], lambda px, m, a: px.take(a, [[2, 0], [2, -2]], 1)),
    "take-filled": (
        [(2, 3), ()],
        lambda px, m, a, v: px.take(a, AT - 1, mode="fill", fill_value=v),
    ),
    "take_grad": ([(2, 2, 3)], lambda px, m, g: px.take_grad(FULL, AT, g, 0, mode="wrap")),
    "take_along_axis": ([(1, 3)], lambda px, m, a: px.take_along_axis(a, AT)),
    "take_along_axis_grad": ([(2, 2)], lambda px, m, g: px.take_along_axis_grad(FULL, AT, g)),
    "Mask.compress": ([(2, 3, 2)], lambda px, m, a: px.Mask(m).compress(a)),
    "Mask.decompress": ([(4, 2), (2,)], lambda px, m, r, fill: px.Mask(m).decompress(r, fill)),
    "stack": ([(2, 3), (2, 3)], lambda px, m, *xs: px.stack(xs, -1)),
    "stack_grad": ([(3, 2)], lambda px, m, g: px.stack_grad(g, needs=(True, False, True))),
    "unstack": ([(2, 3)], lambda px, m, x: px.unstack(x, axis=1)),
    "unstack-copy": ([(2, 3)], lambda px, m, x: px.unstack(x, copy=True)),
    "unstack_grad": ([(3,), (3,)], lambda px, m, g, h: px.unstack_grad([g, None, h], 1)),
    "concatenate": ([(2, 3), (2, 1)], lambda px, m, *xs: px.concatenate(xs, 1)),
    "concatenate_grad": ([(2, 4)], lambda px, m, g: px.concatenate_grad([FULL, COLUMN], g, 1)),
    "diag_embed": ([(2, 3)], lambda px, m, x: px.diag_embed(x, 1)),
    "diag_embed_grad": ([(3, 3)], lambda px, m, g: px.diag_embed_grad(g, -1)),
    "diagonal": ([(2, 3)], lambda px, m, a: px.diagonal(a, 1)),
    "diagonal-copy": ([(2, 3)], lambda px, m, a: px.diagonal(a, 1, copy=True)),
    "diagonal_grad": ([(2,)], lambda px, m, g: px.diagonal_grad(FULL, g, 1)),
}


def inputs(shapes, seed=0):
    """Multiples of four, whose sums and means are exact in any dtype."""
    rng = np.random.default_rng(seed)
    return [np.asarray(4.0 * rng.integers(-2, 3, shape)) for shape in shapes]


def results(value):
    return [each for each in (value if isinstance(value, tuple) else [value]) if each is not None]
