"""Taking by index: every kind of index, rows of every width, and how the gradients add up."""

import warnings

import cases
import numpy as np
import pytest
from cases import call, check, noise, small
from paths import DEFAULT_AND_FORCED, EVERY_PATH, running, verify

import pxops as px
from pxops import _cpu

INDEX_DTYPES = [*cases.INTEGERS, *(dtype.newbyteorder() for dtype in cases.INTEGERS[2:])]


@pytest.mark.parametrize("dtype", INDEX_DTYPES, ids=str)
def test_indices_of_every_dtype_and_layout(rng, dtype):
    a, calls = noise(rng, (100, 3), "f4"), []
    for layout in cases.LAYOUTS:
        values = rng.integers(-100 * (dtype.kind == "i"), 100, (37, 41)).astype(dtype)
        indices = cases.laid_out(values, layout, rng)
        calls += [call("take", a, indices, 0), call("take", a.T, indices)]
        calls.append(call("take_grad", a, indices, small(rng, (37, 41, 3), "f4"), 0))
    verify(calls, DEFAULT_AND_FORCED, outs=["c"])


@pytest.mark.parametrize("dtype", INDEX_DTYPES, ids=str)
def test_the_extreme_indices(dtype):
    a, room = np.arange(1, 8), np.iinfo(dtype)
    given = [room.min, room.min + 1, 3, 7, room.max - 1, room.max]
    indices, out = np.array(given, dtype), np.full(6, -1)
    assert px.take(a, indices, mode="wrap").tolist() == [i % 7 + 1 for i in given]
    assert px.take(a, indices, mode="clip").tolist() == [min(max(i, 0), 6) + 1 for i in given]
    assert px.take(a, indices, mode="fill").tolist() == [(i + 1) * (0 <= i < 7) for i in given]
    words = f"index {room.min or 7} is out of bounds for axis 0 with size 7"
    for attempt in (
        lambda: px.take(a, indices),
        lambda: px.take(a, indices, out=out),
        lambda: px.take_along_axis(a, indices, out=out),
        lambda: px.take_grad(a, indices, a[1:], out=a),
    ):
        with pytest.raises(IndexError, match=words):
            attempt()
    assert out.tolist() == [-1] * 6
    assert a.tolist() == [*range(1, 8)]


def test_rows_of_every_width(rng):
    calls, indices = [], rng.integers(-2, 52, 1100)
    for width in (*range(1, 36), 63, 64, 65, 255, 256, 300):
        a = noise(rng, (50, width), "u1")
        calls.append(call("take", a, indices, 0, mode="fill", fill_value=7))
        calls.append(call("take_grad", a, indices, small(rng, (1100, width), "f2"), 0, mode="fill"))
    huge = small(rng, (3, 70_000), "f4")
    calls += [call("take", huge, [2, 0], 0), call("take_grad", huge, [2, 0, 2], huge, 0)]
    verify(calls, DEFAULT_AND_FORCED, outs=["c", "padded"])


@pytest.mark.parametrize(
    "use",
    [
        lambda xp, a: xp.take(a, 4),
        lambda xp, a: xp.take(a, np.int8(1), 1),
        lambda xp, a: xp.take(a, [], 1),
        lambda xp, a: xp.take(a, [[1.9], [0.0]]),
        lambda xp, a: xp.take(a, (True, False)),
        lambda xp, a: xp.take(a, np.array([255, 0], "u1").view(bool)),
        lambda xp, a: xp.take(a, range(2), 0),
        lambda xp, a: xp.take(a, [7, -9], None, None, 1),
        lambda xp, a: xp.take(a[0, 0], [0, -1], 0),
        lambda xp, a: xp.take(a[:0], [9], 1),
        lambda xp, a: xp.take(a[:, :0], [9], 0),
        lambda xp, a: xp.take(a[:0], [], 0),
        lambda xp, a: xp.take(a, [2**70]),
        lambda xp, a: xp.take(a, [1, 2], out=np.zeros(2, "f4")),
        lambda xp, a: xp.take(a, [1, 2], out=np.zeros(3)),
        lambda xp, a: xp.take(a, [2, 1, 0], 1, a),
        lambda xp, a: xp.take(a.astype(object), [1, 5]),
        lambda xp, a: xp.take(a.astype(object), [1, 6]),
        lambda xp, a: xp.take_along_axis(a[:0], np.full((1, 2), 9), 1),
        lambda xp, a: xp.take_along_axis(a[:, :0], np.zeros((2, 1), int), 1),
        lambda xp, a: xp.take_along_axis(a, np.zeros((2, 1), int), None),
    ],
)
def test_odd_arguments_are_read_as_by_numpy(use):
    def outcome(xp):
        try:
            result = use(xp, np.arange(6.0).reshape(2, 3))
        except Exception as error:
            return type(error)
        return type(result), result.dtype, result.shape, result.tolist()

    assert outcome(px) == outcome(np)


@pytest.mark.parametrize("count", [1, 3, 8, 255, 257])
def test_the_same_few_indices_for_many_rows(rng, count):
    a, indices = noise(rng, (30, 40, 9), "f4"), rng.integers(-9, 9, count)
    calls = [call("take", own, indices, -1) for own in (a, a[::-1, ::-1], a[:, :7], a[..., ::-1])]
    calls.append(call("take_along_axis", a, indices[None, None]))
    verify(calls, DEFAULT_AND_FORCED, outs=["c", "fortran"])


def test_a_masked_array_keeps_its_mask():
    a = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert px.take(a, [1, 2]).tolist() == [None, 3]
    assert px.take(a, [1, 9], mode="fill", fill_value=7).tolist() == [None, 7]
    assert px.take_along_axis(a, np.array([[1], [1]])).tolist() == [[None], [4]]
    with pytest.raises(TypeError, match="indices"):
        px.take(a.data, np.ma.array([0, 1], mask=[0, 1]))


def test_the_back_end_takes_several_indices_and_casts(rng):
    a = small(rng, (40, 50, 3), "i4")
    rows, columns = rng.integers(-1, 40, (70, 1, 1)), rng.integers(0, 50, (30, 1), "u1")
    picks = (rows, 40, a.strides[0]), (columns, 50, a.strides[1])
    expected = np.where(rows < 0, np.nan, a[rows[..., 0], columns[:, 0]])
    for path in DEFAULT_AND_FORCED:
        for layout in cases.OUT_LAYOUTS:
            out = cases.laid_out(np.zeros(expected.shape), layout, rng)
            with running(path):
                assert not _cpu.take(a[0, 0], picks, out, "fill", np.array(np.nan))
            check(out, expected, layout)


@pytest.mark.parametrize(
    ("places", "count", "row"), [(7, 50_000, 1), (9, 9000, 5), (3000, 4000, 40)]
)
def test_the_bits_of_a_gradient_follow_only_the_shapes(rng, places, count, row):
    a, indices = np.empty((places, row)), rng.zipf(1.3, count) % places
    grad = rng.standard_normal((count, row)) * 10.0 ** rng.integers(-8, 8, (count, row))
    first = px.take_grad(a, indices, grad, 0)
    expected = call("take_grad", a, indices, grad, 0).expected
    np.testing.assert_allclose(first, expected, rtol=1e-9)
    for path in EVERY_PATH:
        with running(path):
            for own in (grad, np.asfortranarray(grad)):
                check(px.take_grad(a, indices.astype("i2"), own, 0), first, path)


@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("count", [5000, 60_000])
def test_a_gradient_is_rounded_once(dtype, count):
    sums = px.take_grad(np.empty(2), np.ones(count, "u1"), np.ones(count, dtype))
    check(sums, np.array([0, count], dtype))


def test_what_is_not_finite_stays_in_its_place():
    grad = np.array([np.nan, 1, np.inf, 6e4, 6e4], "f2")
    with warnings.catch_warnings(action="error"):
        found = px.take_grad(np.empty(3), [9, 0, 1], grad[:3], mode="fill")
    check(found, np.array([1, np.inf, 0], "f2"))
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        px.take_grad(np.empty(3), [0, 0], grad[3:])
    times = np.array([1, "NaT", 2, 3], "m8[s]")
    check(px.take_grad(np.empty(2), [0, 0, 0, 1], times), times[1::2])


def test_a_sparse_gradient(rng):
    a, indices = np.broadcast_to(0, (300_000, 3)), np.array([299_999, 5, 5, 150_000])
    verify([call("take_grad", a, indices, small(rng, (4, 3), "c8"), 0)], DEFAULT_AND_FORCED)
