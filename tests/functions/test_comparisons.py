"""Fused comparisons and truthiness give NumPy's answers for the values at which they could not."""

import datetime
from itertools import product

import cases
import numpy as np
import pytest
from cases import COMPARISONS, call, check
from paths import BLOCK, DEFAULT_AND_FORCED, SHIPPED, verify

import pxops as px


def edges(dtype):
    """The values of a dtype around zero, its limits, and where other dtypes lose precision."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "mM":
        return edges(np.dtype("i8")).view(dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 1.0, -1.0, np.inf, np.nan]
        return np.array([complex(*pair) for pair in product(parts, parts)], dtype)
    powers = [
        sign * (2**n + d)
        for n in (7, 8, 11, 24, 31, 53, 63)
        for d in (-1, 0, 1)
        for sign in (1, -1)
    ]
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = {low, low + 1, high // 2, high // 2 + 1, high - 1, high, -1, 0, 1, *powers}
        return np.array(sorted(value for value in values if low <= value <= high), dtype)
    with np.errstate(over="ignore"):
        values = np.array([0, 0.1, 1, np.inf, np.nan, 2**11, 2**24, 2**53, 2**63]).astype(dtype)
    words = values.view(f"u{dtype.itemsize}")
    words = np.concatenate([words, words + 1, words[1:] - 1])
    return np.concatenate([words, words ^ (1 << (8 * dtype.itemsize - 1))]).view(dtype)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_all_pairs_of_edge_values(dtype):
    values = edges(dtype)
    left, right = np.repeat(values, values.size), np.tile(values, values.size)
    filled = np.resize(values, 150)
    calls = [call("Mask.isnan", filled), call("Mask", filled), call("count_nonzero", filled)]
    calls.append(call("Mask.between", left, right, np.roll(right, 3)))
    for op in COMPARISONS:
        calls.append(call("Mask.compare", left, op, right))
        calls.append(call("Mask.compare", values[:, None], op, values))
        calls += [call("Mask.compare", filled, op, value) for value in values]
        calls += [call("Mask.compare", value, op, filled) for value in values[:4]]
    calls += [
        call("Mask.between", filled, *ends)
        for ends in zip(values, np.roll(values, -3), strict=True)
    ]
    verify(calls)


@pytest.mark.parametrize("dtype", [d for d in cases.DTYPES[1:] if d.itemsize <= 2], ids=str)
def test_every_value_of_a_narrow_dtype(rng, dtype):
    values = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    others = [rng.permutation(values), np.roll(values, 1), values[0], values[values.size // 3]]
    calls = [call("Mask.compare", values, op, other) for op in COMPARISONS for other in others]
    verify([*calls, call("Mask.isnan", values), call("Mask", values)], SHIPPED)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_any_single_bit_decides_truth(dtype):
    bits = np.packbits(np.eye(8 * dtype.itemsize, dtype=bool), axis=1)
    values = np.tile(bits.view(dtype).ravel(), 9)
    verify(call(name, values) for name in ("Mask", "flatnonzero", "count_nonzero"))


@pytest.mark.parametrize("dtype", cases.NUMBERS, ids=str)
def test_mixed_dtypes(dtype):
    x, calls = edges(dtype), []
    for other in cases.NUMBERS:
        values = edges(other)
        calls += [call("Mask.compare", x[:, None], op, values) for op in ("<", "==", ">=")]
        ops = list(COMPARISONS) * len(values)
        calls += [call("Mask.compare", x, op, v) for op, v in zip(ops, values, strict=False)]
    with np.errstate(all="ignore"):
        verify(calls, DEFAULT_AND_FORCED[:1])


@pytest.mark.parametrize("dtype", cases.NUMBERS, ids=str)
def test_python_numbers(dtype):
    x = edges(dtype)
    numbers = [True, 0, -1, 255, 256, -129, 2049, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63)]
    numbers += [0.1, -0.0, 1.5, 1e9, 1e300, 2.0**63, float("inf"), float("nan"), 1 + 0j, 1j]
    # By way of a double, this one rounds to another float32.
    numbers.append(2**53 + 2**29 + 1)
    if dtype.kind in "iuf":
        numbers += [2**63, 2**64 - 1, 2**64, -(2**70)]
    calls = [call("Mask.compare", x, op, number) for op in COMPARISONS for number in numbers]
    calls += [call("Mask.between", x, *ends) for ends in product(numbers[2::3], numbers[1::3])]
    with np.errstate(all="ignore"):
        verify(calls, DEFAULT_AND_FORCED[:1])


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_every_tail_length(rng, dtype):
    x, y = cases.mixed(rng, (2, 130), dtype)
    calls, ops = [], list(COMPARISONS)
    for length in range(131):
        calls.append(call("Mask.compare", x[:length], ops[length % 6], y[:length]))
        calls.append(call("Mask.compare", x[:length], ops[length % 5], y[0]))
    verify(calls, SHIPPED)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_around_the_longest_array_that_goes_straight_to_a_kernel(rng, dtype):
    calls = []
    for length in (BLOCK - 1, BLOCK, BLOCK + 1):
        x, y = cases.mixed(rng, (2, length), dtype)
        calls.append(call("Mask.compare", x, ">", y[:1]))
        calls.append(call("Mask.between", x, y[0], y))
        calls.append(call("Mask.isnan", x))
    verify(calls, SHIPPED)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_columns_of_a_table_across_blocks(rng, dtype):
    table = cases.mixed(rng, (2 * BLOCK + 50, 3), dtype)
    low, high = np.sort(cases.small(rng, (2,), dtype))
    verify(
        [
            call("Mask.compare", table[:, 1], ">", low),
            call("Mask.compare", table[::-1, 0], "<=", table[:, 2]),
            call("Mask.compare", table.T, "!=", table[:, 0]),
            call("Mask.between", table[:, 2], low, high),
            call("Mask.between", table, table[0], table[:, :1]),
            call("Mask.isnan", table),
        ]
    )


def test_mixed_dtypes_across_blocks(rng):
    x = cases.small(rng, (131, 257), "i4")
    verify(
        [
            call("Mask.compare", x, "<", 0.5),
            call("Mask.compare", x.T, "==", cases.small(rng, (131,), "f4")),
            call("Mask.between", x, cases.small(rng, (131, 1), "u8"), 2),
        ]
    )


def test_times_in_other_units():
    days = np.array(["2020-01-01", "NaT", "2020-01-03"], "M8[D]")
    noon = np.datetime64("2020-01-01T12")
    verify(call("Mask.compare", days, op, noon) for op in COMPARISONS)
    verify(call("Mask.compare", days - days[0], op, np.timedelta64(48, "h")) for op in COMPARISONS)
    check(px.Mask.compare(days[::2], ">", datetime.date(2020, 1, 2)), np.array([False, True]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "u1", "i8", "c8"])
@pytest.mark.parametrize("number", [0.1, 1, -1, 300, True])
def test_a_python_number_on_the_left_is_weak(dtype, number):
    values = np.resize(np.array([0.1, 0, 1, 2, 255]).astype(dtype), 150)
    for op, holds in COMPARISONS.items():
        check(np.asarray(px.Mask.compare(number, op, values)), holds(number, values), op)
    between = px.Mask.between(number, values, values[::-1])
    check(np.asarray(between), (values <= number) & (number <= values[::-1]), "between")
    check(np.asarray(px.Mask.between(number, values, 2)), (values <= number) & (number <= 2), "2")


@pytest.mark.parametrize("unit", ["ns", "us", "D"])
def test_pandas_times_compare_as_with_the_operators(unit):
    pandas = pytest.importorskip("pandas")
    dates = np.resize(np.array(["2019", "2020", "NaT", "2022"], f"M8[{unit}]"), 70_000)
    pairs = [(dates, pandas.Timestamp("2020")), (dates - dates[0], pandas.Timedelta(days=365))]
    for (times, scalar), (op, holds) in product(pairs, COMPARISONS.items()):
        check(np.asarray(px.Mask.compare(times, op, scalar)), holds(times, scalar), op)
        check(np.asarray(px.Mask.compare(scalar, op, times)), holds(scalar, times), op)
        assert px.Mask.between(times, scalar, scalar).count == times.size // 4
