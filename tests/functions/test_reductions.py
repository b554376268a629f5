"""`masked_sum`, `masked_mean` and their gradients, beyond what the sweeps check."""

import math
from datetime import timedelta

import cases
import numpy as np
import pytest
from cases import call
from paths import EVERY_PATH, running, verify

import pxops as px

SHAPES_AND_AXES = [
    ((300_000,), None),
    ((70_000, 3), 0),
    ((70_000, 3), 1),
    ((5, 9001), 0),
    ((300, 700), 0),
    ((300, 700), 1),
    ((3, 4, 5000), 1),
    ((2, 3, 2, 4200), (0, 2)),
    ((40, 50, 60), (0, 2)),
    ((9, 5000, 3), (0, 2)),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES_AND_AXES)
@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
def test_every_way_to_cut_a_sum(dtype, shape, axis, rng):
    x, mask = cases.small(rng, shape, dtype), cases.truths(rng, shape, "runs")
    pairs = (x, mask), (np.asfortranarray(x), mask), (x, mask[..., :1])
    calls = [call(name, *pair, axis) for name in ("masked_sum", "masked_mean") for pair in pairs]
    verify(calls, outs=["fortran", "stepped"])


@pytest.mark.parametrize(("shape", "axis"), SHAPES_AND_AXES)
def test_the_same_bits_on_every_path(shape, axis, rng):
    x, mask = rng.standard_normal(shape) * 10 ** rng.uniform(-9, 9, shape), rng.random(shape) < 0.7
    results = set()
    for path in EVERY_PATH:
        with running(path):
            results |= {px.masked_mean(x, m, axis).tobytes() for m in (mask, px.Mask(mask))}
    assert len(results) == 1


@pytest.mark.parametrize("dtype", [*cases.NUMBERS, ">f4", ">i2", "g", "G", "m8[s]"], ids=str)
def test_dtypes_are_numpys(dtype):
    x, mask = np.array([[1, 0, 1], [1, 1, 1]]).astype(dtype), np.array([True, True, False])
    with running(EVERY_PATH[0]):
        for ours, theirs in ((px.masked_sum, np.sum), (px.masked_mean, np.mean)):
            for axis in (None, 1):
                got, expected = ours(x, mask, axis), theirs(x[:, :2], axis)
                assert (type(got), got.dtype) == (type(expected), expected.dtype)
                assert np.array_equal(got, expected)


def test_objects_are_added_without_a_zero():
    days, mask = np.array([[timedelta(1), timedelta(3)], [None, timedelta(5)]]), [[1, 1], [0, 1]]
    assert px.masked_sum(days, mask) == timedelta(9)
    assert px.masked_mean(days, mask) == timedelta(3)
    assert px.masked_mean(days, mask, 1).tolist() == [timedelta(2), timedelta(5)]
    assert px.masked_sum(days, False, 0).tolist() == [0, 0]


@pytest.mark.parametrize("name", ["complex32", "float8_e4m3fn"])
def test_small_types_are_widened(name):
    if not (dtype := getattr(pytest.importorskip("ml_dtypes"), name, None)):
        pytest.skip("this ml_dtypes lacks it")
    x = np.full(64, 1 + 2j if "complex" in name else 1).astype(dtype)
    assert complex(px.masked_sum(x, True)) == 64 * complex(x[0])


def test_sums_are_rounded_once(rng):
    x = rng.random(1_000_000).astype("f4")
    assert px.masked_sum(x, True) == np.float32(math.fsum(x.tolist()))
    assert px.masked_mean(np.full(100_000, 60_000, "f2"), True) == 60_000
    assert px.masked_mean(np.full(4, 2**62), True) == 2.0**62


def test_what_is_not_selected_does_not_count():
    x, mask = np.array([[np.nan, 2], [np.inf, -np.inf]]), np.array([[False, True], [False, False]])
    assert px.masked_sum(x, mask, 1).tolist() == [2, 0]
    assert np.array_equal(px.masked_mean(x, mask, 1), [2, np.nan], equal_nan=True)
    for function in (px.masked_sum_grad, px.masked_mean_grad):
        assert function(x, mask, np.array([3, np.nan]), 1).tolist() == [[0, 3], [0, 0]]


@pytest.mark.parametrize("name", ["masked_sum", "masked_mean"])
@pytest.mark.parametrize("axis", [None, 0, (1, 2), ()])
@pytest.mark.parametrize("own", [(4, 5, 6), (5, 1)])
def test_gradients_are_transposes(name, axis, own, rng):
    x, mask = rng.standard_normal(own), rng.random((4, 5, 6)) < 0.6
    result = np.nan_to_num(getattr(px, name)(x, mask, axis))
    out_grad = rng.standard_normal(result.shape)
    x_grad = getattr(px, name + "_grad")(x, mask, out_grad, axis)
    assert np.sum(x_grad * x) == pytest.approx(np.sum(result * out_grad))


@pytest.mark.parametrize("function", [px.masked_sum, px.masked_mean])
def test_errors_come_before_any_write(function):
    x, out = np.ones((2, 3)), np.full(2, 7.0)
    for error, words, arguments in [
        (np.exceptions.AxisError, "axis 2", (x, True, 2)),
        (ValueError, "duplicate", (x, True, (1, -1))),
        (TypeError, "integer", (x, True, 1.0)),
        (ValueError, "broadcast", (x, [True, False], 1)),
        (ValueError, "wrong shape", (x, True, 0)),
        (TypeError, "out has dtype", (x.astype("f4"), True, 1)),
        (TypeError, "cannot be summed", (x.astype("M8[s]"), True, 1)),
        (TypeError, "cannot be summed", (x.astype("U3"), True, 1)),
    ]:
        with pytest.raises(error, match=f"{function.__name__}.*{words}"):
            function(*arguments, out=out)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("own", "dtype"),
    [
        *[("?", "u1"), ("?", "?"), ("?", "f4"), ("i1", "i1"), ("i2", "u8"), ("u8", "i4")],
        *[("i8", "f4"), ("u8", "c8"), ("f2", "f8"), ("f8", "f2"), ("f4", "c16"), ("f4", ">f4")],
        *[("f8", "g"), ("g", "f4"), ("c16", "c8"), ("m8[s]", "m8[ms]"), ("i4", "O")],
        *[(own, dtype) for own in ("i4", "f8", "g") for dtype in cases.BFLOAT16],
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["masked_sum", "masked_mean"])
def test_dtype_is_the_results(name, own, dtype, rng):
    x, mask = cases.small(rng, (40, 7), own), cases.truths(rng, (40, 7))
    if name == "masked_mean" and np.dtype(dtype).kind in "biu":
        with pytest.raises(TypeError, match="masked_mean: Cannot cast a mean"):
            px.masked_mean(x, mask, dtype=dtype)
        return
    case = call(name, x, mask, 0, dtype=dtype)
    assert case.run().dtype == dtype
    assert np.array_equal(case.run(), case.expected)


def test_a_wider_dtype_keeps_what_the_usual_one_would_round_away():
    x = np.array([2**24, 1, 1], "f4")
    assert px.masked_sum(x, [True, True, False], dtype="f8") == 2**24 + 1
    mean = px.masked_mean(np.array([1, 2], "m8[s]"), True, dtype="m8[ms]")
    assert mean == np.timedelta64(1500, "ms")


@pytest.mark.parametrize(("own", "dtype"), [("f4", "i8"), ("c8", "f8"), ("i4", "?"), ("f4", "U3")])
def test_a_dtype_of_a_lower_kind_is_refused(own, dtype):
    with pytest.raises(TypeError, match="masked_sum: Cannot cast a sum"):
        px.masked_sum(np.ones(3, own), True, dtype=dtype)


@pytest.mark.parametrize("axis", [[0, 2], range(0, 3, 2), np.array([-1, 0])], ids=str)
def test_any_sequence_of_axes(axis, rng):
    x, mask = cases.small(rng, (3, 4, 5), "f8"), cases.truths(rng, (3, 4, 5))
    for name in ("masked_sum", "masked_mean"):
        expected = getattr(px, name)(x, mask, (0, 2))
        cases.check(getattr(px, name)(x, mask, axis), expected)
        assert getattr(px, name)(x.astype(object), mask, axis).tolist() == expected.tolist()
        gradient = getattr(px, name + "_grad")
        cases.check(gradient(x, mask, expected, axis), gradient(x, mask, expected, (0, 2)))
    with pytest.raises(TypeError, match="count_nonzero: axis must be an integer"):
        px.count_nonzero(mask, axis)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES_AND_AXES, ids=str)
def test_an_overflow_on_any_thread_obeys_errstate(shape, axis, dtype):
    x = np.ones(shape, dtype)
    np.moveaxis(x, axis if type(axis) is int else 0, -1)[(-1,) * (x.ndim - 1)] = np.finfo(dtype).max
    if type(axis) is tuple:
        x[...] = np.finfo(dtype).max
    for path in EVERY_PATH:
        with running(path), np.errstate(over="raise"):
            with pytest.raises(FloatingPointError, match="overflow"):
                px.masked_sum(x, True, axis)
            assert np.isfinite(px.masked_sum(x, x < 2, axis)).all()
            assert np.isinf(px.masked_sum(x * 0 + np.inf, True, axis)).all()
    with np.errstate(over="ignore"):
        assert np.isinf(px.masked_sum(x, True, axis)).any()


@pytest.mark.parametrize(("shape", "axis"), SHAPES_AND_AXES, ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_mean_of_durations_does_not_wrap(shape, axis, sign, rng):
    ticks = sign * rng.integers(2**62, 2**63, shape)
    mask = cases.truths(rng, shape)
    totals = np.asarray(np.where(mask, abs(ticks), 0).astype(object).sum(axis), object)
    counts = np.asarray(mask.sum(axis))
    means = np.asarray(totals // np.maximum(counts, 1).astype(object), np.int64)
    expected = np.where(counts, sign * means, -(2**63)).astype("m8[ns]")[()]
    case = call("masked_mean", ticks.astype("m8[ns]"), mask, axis)
    cases.check(case.expected, expected)
    verify([case])


@pytest.mark.parametrize(
    ("shape", "mask_shape", "axis"),
    [
        ((2, 70_001), (2, 70_001), 0),
        ((70_001, 3), (3,), 1),
        ((3, 2, 40_001), (2, 40_001), 1),
        ((40_001, 2, 3), (40_001, 2, 1), 1),
        ((201, 2, 203), (2, 1), 1),
    ],
    ids=str,
)
def test_means_with_many_results(shape, mask_shape, axis, rng):
    x, mask = cases.small(rng, shape, "f4"), cases.truths(rng, mask_shape)
    mean = call("masked_mean", x, mask, axis)
    verify([mean, call("masked_mean_grad", x, mask, x.sum(axis), axis)], packed=True, outs=["c"])
