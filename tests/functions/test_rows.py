"""Masks that are broadcast over rows, columns or a middle axis, and selection of whole rows."""

from itertools import cycle, product

import cases
import numpy as np
import pytest
from cases import call, noise, truths
from paths import BLOCK, verify

ROW_LENGTHS = (*range(1, 10), 12, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 257, 1000, 4099)


def under_a_broadcast_mask(rng, x, mask):
    whole, y = np.broadcast_to(mask, x.shape), noise(rng, x.shape, x.dtype)
    yield call("where", mask, x, y)
    yield call("masked_fill", x, mask, noise(rng, (), x.dtype))
    yield call("masked_select", x, mask)
    yield call("masked_select_grad", x, mask, y[whole])
    yield call("masked_scatter", x, mask, y[whole])
    yield call("flatnonzero", whole)


@pytest.mark.parametrize("per", ["row", "column"])
@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_one_bit_for_each(rng, dtype, per):
    patterns, calls = cycle(["half", "sparse", "half", "dense", "runs"]), []
    for length in (*ROW_LENGTHS, BLOCK + 3):
        # Now and then enough rows for a block to end inside one.
        rows = max(3, (BLOCK + 2000 if length in (3, 5, 17, 100, 1000) else 1500) // length)
        mask = truths(rng, (rows, 1) if per == "row" else (length,), next(patterns))
        calls += under_a_broadcast_mask(rng, noise(rng, (rows, length), dtype), mask)
    verify(calls, outs=["c"], packed=True)


@pytest.mark.parametrize("shape", [(3, 70, 101), (70, 101, 3), (101, 3, 70), (5, 4, 3, 67)])
def test_every_choice_of_broadcast_axes(rng, shape):
    dtypes, calls = cycle(cases.WIDTHS), []
    for own in product(*((1, length) for length in shape)):
        x, mask = noise(rng, shape, next(dtypes)), truths(rng, own)
        calls += under_a_broadcast_mask(rng, x, mask)
        calls.append(call("nonzero", np.broadcast_to(mask, shape)))
        calls.append(call("Mask.xor", mask, truths(rng, shape[1:])))
        calls.append(call("where", truths(rng, shape), noise(rng, own, x.dtype), x))
        calls.append(call("masked_select", noise(rng, own, x.dtype), truths(rng, shape)))
    verify(calls, outs=["c", "permuted"])


def of_whole_rows(rng, a, mask):
    rows = noise(rng, (int(mask.sum()), *a.shape[1:]), a.dtype)
    yield call("Mask.compress", mask, a)
    yield call("compress", mask, a, 0)
    yield call("Mask.decompress", mask, rows)
    yield call("Mask.decompress", mask, rows, noise(rng, (), a.dtype))
    yield call("Mask.decompress", mask, rows, noise(rng, a.shape[1:], a.dtype))


def test_rows_of_every_number_of_bytes(rng):
    calls = []
    for width in range(1, 131):
        calls += of_whole_rows(
            rng, noise(rng, (70 + width, width), "u1"), truths(rng, (70 + width,))
        )
    verify(calls, outs=["c"])


@pytest.mark.parametrize("pattern", cases.PATTERNS)
@pytest.mark.parametrize("width", [3, 12, 16, 20, 3072, 20004])
def test_rows_across_blocks(rng, width, pattern):
    dtype = np.dtype("u1" if width % 4 else "f4")
    rows = BLOCK + 131 if width < 100 else 400_000 // width
    a = noise(rng, (rows, width // dtype.itemsize), dtype)
    verify(of_whole_rows(rng, a, truths(rng, (rows,), pattern)), outs=["c", "padded"])


@pytest.mark.parametrize("rows", [0, 1, 1023, 1024, 1025])
def test_around_the_most_rows_that_go_straight_to_a_kernel(rng, rows):
    calls = []
    for row, dtype in product([(), (0,), (3,), (4, 4), (17,)], ["u1", "f4", "c16"]):
        a, mask = noise(rng, (rows, *row), dtype), truths(rng, (rows,))
        calls += of_whole_rows(rng, a, mask)
        calls.append(call("compress_grad", mask, a, a[mask], 0))
        calls.append(call("compress_grad", mask, a, a[mask][::-1], 0))
    verify(calls)


def test_rows_of_hundreds_of_kilobytes(rng):
    a = noise(rng, (4, 2**16 + 3), "f4")
    verify(of_whole_rows(rng, a, np.array([True, False, True, True])), outs=["c"])


@pytest.mark.parametrize("pattern", ["half", "sparse"])
@pytest.mark.parametrize("width", [2, 3, 4, 8, 12, 16, 200])
def test_dense_rows_that_lie_apart(rng, width, pattern):
    table, calls = noise(rng, (70, 302 if width < 100 else 8, width + 5), "u1"), []
    dense = table[..., :width].copy()
    for a in (table[..., 1 : width + 1], dense[:, ::2], dense[::-1, 1:], dense.swapaxes(0, 1)):
        mask = truths(rng, a.shape[:2], pattern)
        calls.append(call("Mask.compress", mask, a))
        calls.append(call("compress", mask[0], a, 1))
        for change in (-width - 1, width + 1):
            size = max(int(mask.sum()) * width + change, 0)
            calls.append(call("masked_select", a, mask[..., None], size=size, fill_value=7))
    verify(calls, outs=["c", "stepped"])


@pytest.mark.parametrize("row_bytes", [1984, 2048, 3984, 4016, BLOCK + 80])
@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_rows_long_enough_to_be_read_where_they_lie(rng, dtype, row_bytes):
    length = row_bytes // dtype.itemsize
    x, row = noise(rng, (11, length + 5), dtype)[:, 2:-3], noise(rng, (length,), dtype)
    calls = []
    for mask in (truths(rng, x.shape), truths(rng, (11, 1)), truths(rng, (length,))):
        calls += under_a_broadcast_mask(rng, x, mask)
        calls.append(call("where", mask, row, x))
        calls.append(call("masked_select", row, mask, size=length + 9))
    verify(calls, outs=["c", "padded"], packed=True)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_compress_along_inner_axes(rng, dtype):
    calls = []
    for shape in product((1, 2, 50), (2, 3, 64, 131), (1, 2, 3, 40)):
        a, condition = noise(rng, shape, dtype), truths(rng, shape[1:2])
        calls.append(call("compress", condition, a, 1))
        calls.append(call("compress_grad", condition, a, a[:, condition].copy(), 1))
    verify(calls, outs=["c", "fortran"])


@pytest.mark.parametrize("pattern", ["half", "sparse", "runs"])
def test_coordinates_for_every_row_length(rng, pattern):
    shapes = [(20_000 // length + 2, length) for length in (*ROW_LENGTHS, BLOCK + 3)]
    shapes += [(7, 1, 3001), (3001, 7, 1), (41, 2, 3, 101), (2, 3, 4, 5, 6, 7, 8)]
    verify(call("nonzero", truths(rng, shape, pattern)) for shape in shapes)
