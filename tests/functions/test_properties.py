"""Seeded Hypothesis properties: random calls, round trips, and each gradient as an adjoint."""

import cases
import numpy as np
import pytest
from cases import check, small
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from paths import EVERY_PATH, running, verify

import pxops as px

seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
shapes = st.one_of(
    arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5),
    arrays.array_shapes(max_dims=2, max_side=150),
)
paths = st.sampled_from(EVERY_PATH)
seeds = st.integers(0, 2**32)


def makers(dtypes):
    layouts = st.lists(st.sampled_from(cases.LAYOUTS), min_size=1, max_size=3)
    patterns = st.sampled_from(cases.PATTERNS)
    return st.builds(cases.Maker, st.sampled_from(dtypes), layouts, patterns, seeds)


@settings(seeded, max_examples=250)
@given(makers(cases.DTYPES), shapes, st.sampled_from(cases.NAMES), seeds, paths)
def test_any_call_matches_the_reference(make, shape, name, seed, path):
    calls = cases.calls(make.dtype, shape, make.layouts, make.pattern, names=name, seed=seed)
    verify(calls, [path], outs=cases.OUT_LAYOUTS, packed=True)


@seeded
@given(makers(cases.DTYPES), shapes, paths)
def test_round_trips(make, shape, path):
    x, y, mask = make.data(shape), make.data(shape), make.mask(make.smaller(shape))
    axis, offset = make.axis(len(shape) + 1), make.pick((-2, 0, 1))
    with running(path):
        check(px.masked_scatter(y, mask, px.masked_select(x, mask)), px.where(mask, x, y))
        check(px.stack_grad(px.stack([x, y], axis), axis), (x, y))
        check(px.concatenate_grad([x, y], px.concatenate([x, y], None), None), (x, y))
        check(px.diag_embed_grad(px.diag_embed(x[..., None], offset), offset), x[..., None])
        rows = px.Mask(make.mask(shape[:1]))
        check(rows.decompress(rows.compress(x), x), x)


def inner(left, right):
    pairs = zip(left, right, strict=True)
    return sum(np.vdot(a.astype(np.int64), b.astype(np.int64)) for a, b in pairs)


def linear_maps(make, shape):
    """For each function: its data arguments, itself on them, and its gradient given `g`."""

    def data(own):
        return make.data(own, small)

    x, part, other = data(shape), data(make.smaller(shape)), data(make.smaller(shape))
    mask, thin, size = make.mask(shape), make.mask(make.smaller(shape)), make.pick((None, 0, 5))
    a = data((*shape, 3, 4)[: max(len(shape), 2)])
    axis, new_axis = make.axis(a.ndim), make.axis(x.ndim + 1)
    place = (make.pick((-2, 0, 1)), *make.two_axes(a.ndim))
    cut, rows = make.mask((a.shape[axis],)), px.Mask(make.mask(a.shape[:1]))
    short, twin, b = a[..., :3], data(shape), data(a.shape)
    square = (place[0], *make.two_axes(a.ndim + 1))
    return {
        "where": (
            (part, other),
            lambda: px.where(mask, part, other),
            lambda g: px.where_grad(mask, part, other, g),
        ),
        "masked_fill": (
            (x, part),
            lambda: px.masked_fill(x, thin, part),
            lambda g: px.masked_fill_grad(x, thin, part, g),
        ),
        "masked_select": (
            (part,),
            lambda: px.masked_select(part, mask, size=size),
            lambda g: [px.masked_select_grad(part, mask, g, size=size)],
        ),
        "masked_scatter": (
            (part, x),
            lambda: px.masked_scatter(part, mask, x),
            lambda g: px.masked_scatter_grad(part, mask, x, g),
        ),
        "compress": (
            (a,),
            lambda: px.compress(cut, a, axis),
            lambda g: [px.compress_grad(cut, a, g, axis)],
        ),
        "Mask.compress": ((a,), lambda: rows.compress(a), lambda g: [rows.decompress(g)]),
        "stack": (
            (x, twin),
            lambda: px.stack([x, twin], new_axis),
            lambda g: px.stack_grad(g, new_axis),
        ),
        "unstack": (
            (np.stack([x, twin], new_axis),),
            lambda: np.array(px.unstack(np.stack([x, twin], new_axis), axis=new_axis, copy=True)),
            lambda g: [px.unstack_grad(list(g), new_axis)],
        ),
        "concatenate": (
            (a, b),
            lambda: px.concatenate([a, b], axis),
            lambda g: px.concatenate_grad([a, b], g, axis),
        ),
        "diag_embed": (
            (short,),
            lambda: px.diag_embed(short, *square),
            lambda g: [px.diag_embed_grad(g, *square)],
        ),
        "diagonal": (
            (a,),
            lambda: px.diagonal(a, *place, copy=True),
            lambda g: [px.diagonal_grad(a, g, *place)],
        ),
    }


@pytest.mark.parametrize("name", linear_maps(cases.Maker("i8"), ()))
@settings(seeded, max_examples=30)
@given(makers(["i4", "i8", "f4", "f8"]), shapes, paths)
def test_a_gradient_is_the_adjoint(name, make, shape, path):
    """<f(x), g> = <x, f_grad(g)>, exactly, since all values are small integers."""
    inputs, forward, backward = linear_maps(make, shape)[name]
    with running(path):
        result = forward()
        g = make.data(result.shape, small)
        grads = backward(g)
    assert [grad.shape for grad in grads] == [x.shape for x in inputs]
    assert inner([result], [g]) == inner(inputs, grads)
