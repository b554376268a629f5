"""Gradients of broadcast inputs, and counts along axes."""

from itertools import cycle, product

import cases
import numpy as np
import pytest
from cases import call, check, small, truths
from paths import BLOCK, EVERY_PATH, MAIN_PATHS, each, running, verify

import pxops as px

SUMMABLE = [dtype for dtype in cases.DTYPES if dtype.kind != "M"]
# Few and many elements on each side of a summed axis, which call for different loops.
SHAPES = [(2 * BLOCK + 77,), (6007, 3), (3, 6007), (131, 139), (5, 67, 53), (1201, 2, 7)]


def parts(shape):
    """Every shape that broadcasts to `shape` with the same number of axes, but itself."""
    return list(product(*((1, length) for length in shape)))[:-1]


def summing(mask, grad, own):
    x, whole = np.empty(own), np.broadcast_to(mask, grad.shape)
    yield call("where_grad", whole, x, x, grad)
    yield call("masked_select_grad", x, whole, grad[whole])


@pytest.mark.parametrize("dtype", SUMMABLE, ids=str)
def test_every_choice_of_summed_axes(rng, dtype):
    calls, patterns = [], cycle(["half", "sparse", "runs", "half", "dense"])
    for shape in (*SHAPES, (3, 4, 5, 6)):
        grad = small(rng, shape, dtype)
        for own in parts(shape):
            calls += summing(truths(rng, shape, next(patterns)), grad, own)
    verify(calls)


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_sums_in_every_layout_under_broadcast_masks(layout):
    make, calls = cases.Maker("f4", layout), []
    for shape in ((5, 67, 53), (3, 4, 5, 6)):
        for own in parts(shape):
            calls += summing(make.mask(make.smaller(shape)), make.data(shape, small), own)
    verify(calls, outs=cases.OUT_LAYOUTS)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "i1", "i8"])
def test_every_row_length(rng, dtype):
    calls = []
    for length in range(1, 70):
        grad, mask = small(rng, (23, length), dtype), truths(rng, (23, length))
        calls.append(call("where_grad", mask, np.empty(length), np.empty((23, 1)), grad))
    verify(calls)


def rough(rng, shape, dtype):
    """Values over many magnitudes, whose sum shows the order in which they were added."""
    values = rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 5, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.permutation(values)
    return values.astype(dtype)


@pytest.mark.parametrize("dtype", cases.FLOATS + cases.COMPLEX, ids=str)
def test_sums_are_accurate_and_the_same_on_every_path(rng, dtype):
    wide = np.result_type(dtype, np.float64)
    # bfloat16, which NumPy's finfo does not know, keeps eight bits.
    rounding = 2.0**-7 if dtype in cases.BFLOAT16 else float(np.finfo(dtype).eps)
    calls = []
    for shape in (*SHAPES, (19, 23), (5 * BLOCK + 1,)):
        grad, mask = rough(rng, shape, dtype), truths(rng, shape)
        for own in parts(shape):
            calls += summing(mask, grad, own)
    answers = [case.run() for case in calls]
    for case, answer in zip(calls, answers, strict=True):
        *args, grad = case.args
        exact = call(case.name, *args, grad.astype(wide)).expected
        scale = call(case.name, *args, abs(grad.astype(wide))).expected
        for got, wanted, size in zip(each(answer), each(exact), each(scale), strict=True):
            assert got.dtype == dtype
            allowed = rounding * abs(wanted) + 1e-13 * size + 2.0**-24 * (dtype == "f2")
            assert np.all(abs(got.astype(wide) - wanted) <= allowed), case
    for path in EVERY_PATH:
        with running(path):
            for case, answer in zip(calls, answers, strict=True):
                check(case.run(), answer, (case, path))


def totals(values):
    """The sum of `values`, as each kind of summing loop gives it on each path."""
    columns = np.repeat(values[:, None], 40, 1)
    for path in MAIN_PATHS:
        with running(path):
            yield px.where_grad(np.ones(values.shape, bool), 0, values, values)[0]
            yield px.masked_select_grad(0, np.ones(values.shape, bool), values)
            yield px.where_grad(True, columns[0], columns, columns)[0][-1]
            yield px.where_grad(True, columns.T[:, :1], columns.T, columns.T.copy())[0][-1, 0]


@pytest.mark.parametrize(
    ("dtype", "half_step", "tiny"),
    [("f2", 2**-11, 2**-24), ("f4", 2**-24, 2**-50), ("c8", 2**-24, 2**-50)]
    + [(dtype, 2**-8, 2**-40) for dtype in cases.BFLOAT16],
)
def test_a_sum_is_rounded_once(dtype, half_step, tiny):
    """`tiny` breaks a tie, and is lost in any narrower step on the way."""
    for values, wanted in [
        ([1, half_step, tiny], 1 + 2 * half_step),
        ([1, half_step, 0], 1),
        ([1, 3 * half_step, 0], 1 + 4 * half_step),
        ([1, 3 * half_step, -tiny], 1 + 2 * half_step),
    ]:
        for total in totals(np.array(values).astype(dtype)):
            check(total, np.array(wanted).astype(dtype), values)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), *cases.BFLOAT16], ids=str)
def test_every_half_precision_value_survives_a_sum(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    grad = np.stack([values, np.zeros_like(values)])
    for path in MAIN_PATHS:
        with running(path), np.errstate(invalid="ignore"):
            total = px.where_grad(True, values, grad, grad)[0]
            np.testing.assert_array_equal(total.astype("f4"), values.astype("f4"))


@pytest.mark.parametrize(
    ("dtype", "values", "wanted"),
    [
        ("f2", [60000, 60000, -60000], 60000),
        ("f2", [-65504, -15], -65504),
        ("f2", [1] * 5000, 5000),
        ("f4", [3e38, 3e38, -3e38], 3e38),
        ("f4", [2**24] + [1] * 1000, 2**24 + 1000),
        ("f8", [np.inf, 1], np.inf),
        ("f8", [np.inf, -np.inf], np.nan),
        ("c16", [1j, complex(np.inf, 1)], complex(np.inf, 2)),
        ("i1", [127, 1], -128),
        ("u1", [1] * 300, 44),
        ("i8", [2**62 + 1, 2], 2**62 + 3),
        ("i8", [2**63 - 1, 1], -(2**63)),
        ("u8", [2**64 - 1, 3], 2),
        ("?", [True] * 256, True),
        ("?", [False] * 300, False),
        ("m8[s]", [5, -7], -2),
        ("m8[s]", [5, "NaT", "NaT"], "NaT"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_sums_at_the_limits_of_a_dtype(dtype, values, wanted):
    for total in totals(np.array(values, dtype)):
        assert total.dtype == dtype
        np.testing.assert_array_equal(total, np.array(wanted, dtype))


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("f2", [60000, 60000]), ("f2", [-65504, -16]), ("f4", [3e38, 3e38]), ("f8", [1e308, 1e308])]
    + [(dtype, [3e38, 3e38]) for dtype in ("c8", *cases.BFLOAT16)],
    ids=str,
)
def test_a_sum_that_overflows_is_infinite_and_says_so(dtype, values):
    with pytest.warns(RuntimeWarning, match="overflow encountered in reduce") as caught:
        found = list(totals(np.array(values).astype(dtype)))
    assert len(caught) == len(found)
    assert all(total == np.copysign(np.inf, values[0]) for total in found)


@pytest.mark.parametrize("dtype", cases.INTEGERS, ids=str)
def test_integer_sums_wrap(rng, dtype):
    grad, mask = cases.noise(rng, (131, 139), dtype), truths(rng, (131, 139))
    verify(case for own in parts(grad.shape) for case in summing(mask, grad, own))


def test_the_sum_of_nothing_is_zero():
    for dtype in SUMMABLE:
        for shape, own in [((0, 3), (3,)), ((3, 0), (3, 1)), ((0,), ())]:
            calls = list(summing(np.ones(shape, bool), np.ones(shape, dtype), own))
            check(calls[1].expected, np.zeros(own, dtype))
            verify(calls, outs=["c"])


@pytest.mark.parametrize("pattern", ["half", "all"])
@pytest.mark.parametrize("dtype", ["?", "u1", "f4", "c16"])
def test_counts_along_every_choice_of_axes(rng, dtype, pattern):
    calls = []
    # A counter of 8 or 16 bits would overflow along the last shapes.
    for shape in (*SHAPES, (3, 4, 5, 6), (300, 70), (70_000, 2), (2, 70_000)):
        a = truths(rng, shape, pattern).astype(dtype)
        for own in parts(shape):
            axes = tuple(axis for axis, length in enumerate(own) if length == 1)
            calls.append(call("count_nonzero", a, axes))
            calls.append(call("count_nonzero", a.T, axes, keepdims=True))
    verify(calls, packed=dtype == "?")
