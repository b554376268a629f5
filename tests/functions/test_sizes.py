"""Every tail length, the seams between blocks and chunks, and results beyond the caches."""

from itertools import cycle

import cases
import numpy as np
import pytest
from cases import call, check, noise, truths
from paths import (
    BLOCK,
    DEFAULT_AND_FORCED,
    EVERY_PATH,
    FORCED,
    MAIN_PATHS,
    SHIPPED,
    running,
    verify,
)

import pxops as px

# Just past the size from which results are streamed to memory or zeroed by the system.
LARGE_BYTES = 33 * 2**20


def primitives(rng, dtype, mask):
    """One call for each loop that moves contiguous data under a mask."""
    x, y, one = noise(rng, mask.shape, dtype), noise(rng, mask.shape, dtype), noise(rng, (), dtype)
    kept = y[mask]
    yield call("where", mask, x, y)
    yield call("where", mask, x, one)
    yield call("masked_fill", x, mask, one)
    yield call("where_grad", mask, x, y, x)
    yield call("masked_select", x, mask)
    yield call("masked_select_grad", x, mask, kept)
    yield call("masked_scatter", x, mask, kept)


def scans(mask):
    for name in ("flatnonzero", "count_nonzero", "Mask.to_bits", "Mask.invert"):
        yield call(name, mask)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_every_tail_length(rng, dtype):
    patterns = cycle(["half", "all", "half", "dense", "sparse"])
    masks = [truths(rng, (length,), next(patterns)) for length in range(131)]
    calls = [case for mask in masks for case in primitives(rng, dtype, mask)]
    verify(calls, SHIPPED, outs=["shifted"], packed=True)
    verify(calls, [FORCED])


def test_every_tail_length_of_a_scan(rng):
    masks = [truths(rng, (length,), p) for length in range(260) for p in ("half", "all")]
    verify(case for mask in masks for case in scans(mask))


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_every_tail_length_of_a_numeric_mask(rng, dtype):
    values = [cases.mixed(rng, (length,), dtype) for length in range(131)]
    verify((call(name, x) for x in values for name in ("Mask", "count_nonzero")), SHIPPED)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_every_pattern_of_sixteen_bits(rng, dtype):
    """Reaches each entry of the kernels' shuffle tables, beside each neighbour."""
    mask = np.unpackbits(np.arange(2**16, dtype=np.uint16).view(np.uint8)).view(bool)
    verify(primitives(rng, dtype, mask), SHIPPED)


@pytest.mark.parametrize("pattern", cases.PATTERNS)
@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_seams_between_blocks(rng, dtype, pattern):
    for length in (BLOCK - 1, BLOCK, BLOCK + 1, 4 * BLOCK + 77):
        mask = truths(rng, (length,), pattern)
        paths = EVERY_PATH if pattern == "half" else MAIN_PATHS
        verify([*primitives(rng, dtype, mask), *scans(mask)], paths)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_density_that_changes_from_block_to_block(rng, dtype):
    shares = [0, 1, 0.5, 1 / 17, 1 / 15, 1, 1, 0.001, 0, 0, 0.999, 0.25, 1e-4, 0.9]
    for stretch in (64, 200, BLOCK):
        mask = rng.random(len(shares) * stretch) < np.repeat(shares, stretch)
        verify([*primitives(rng, dtype, mask), *scans(mask)], outs=["shifted"], packed=True)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_size_cuts_anywhere(rng, dtype):
    mask = truths(rng, (2 * BLOCK + 100,))
    x, first, count = noise(rng, mask.shape, dtype), int(mask[:BLOCK].sum()), int(mask.sum())
    calls = []
    for size in (0, 1, 31, 33, first - 1, first, first + 1, count - 1, count, count + 1, 3 * BLOCK):
        calls.append(call("masked_select", x, mask, size=size, fill_value=x[0]))
        calls.append(call("masked_select_grad", x, mask, noise(rng, (size,), dtype), size=size))
        calls.append(call("flatnonzero", mask, size=size, fill_value=-1))
    verify(calls, outs=["c", "stepped"])


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_every_layout_across_blocks(layout):
    turn = cases.LAYOUTS.index(layout)
    shape = ((2 * BLOCK + 5,), (131, 257), (11003, 3), (3, 11003), (29, 31, 37))[turn % 5]
    dtype = ("f4", "u1", "f8", "i2")[turn % 4]
    verify(cases.calls(dtype, shape, layout, seed=turn), DEFAULT_AND_FORCED, outs=cases.OUT_LAYOUTS)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_every_layout_and_width_across_blocks(dtype):
    shapes = ((2 * BLOCK + 5,), (131, 257), (11003, 3), (3, 11003), (29, 31, 37))
    turn = cases.WIDTHS.index(dtype)
    for case in cases.sweep([dtype], shapes=shapes[turn:] + shapes[:turn]):
        # Sums of so many halves overflow.
        with np.errstate(over="ignore"):
            verify([case], outs=cases.OUT_LAYOUTS)


def check_large(calls):
    """Each ISA, into new memory and into an `out` that starts off a vector's boundary."""
    for case in calls:
        for path in SHIPPED:
            with running(path):
                check(case.run(), case.expected, (case, path))
                if isinstance(case.expected, np.ndarray) and case.takes_out:
                    memory = np.full((case.expected.size + 2) * case.expected.itemsize, 0xA5, "u1")
                    out = memory.view(case.expected.dtype)[1:-1].reshape(case.expected.shape)
                    check(case.run(out=out), case.expected, (case, path, "out"))
                    assert memory[out.itemsize - 1] == memory[-out.itemsize] == 0xA5


def large_calls(rng, dtype):
    # Twice the size, so that what the mask selects is large too.
    quarter = LARGE_BYTES // dtype.itemsize // 2 + 13
    mask = np.concatenate([truths(rng, (quarter,), p) for p in ("dense", "sparse", "half", "all")])
    yield from primitives(rng, dtype, mask)
    length = 2 * quarter
    x, side = noise(rng, (length,), dtype), int(length**0.5)
    yield call("flatnonzero", mask[: LARGE_BYTES // 7])
    yield call("concatenate", [x[5:], x[:8]])
    for count in (2, 3, 20):
        table = x[: length // count * count].reshape(-1, count)
        yield call("stack", list(table.reshape(count, -1)), -1)
        yield call("stack_grad", table, -1)
        yield call("Mask.decompress", mask[: len(table)], table[mask[: len(table)]])
    yield call("diag_embed", x[:side], 1)
    yield call("diag_embed", x[: length // 35 * 7].reshape(-1, 7))


def test_large_results(rng):
    dtype = np.dtype("f8")
    mask = truths(rng, (LARGE_BYTES // dtype.itemsize + 13,), "runs")
    mask[: mask.size // 3] = truths(rng, (mask.size // 3,))
    x = noise(rng, mask.shape, dtype)
    check_large(
        [
            call("where", mask, x, x[0]),
            call("masked_select_grad", x, mask, x[mask]),
            call("stack", [x[: x.size // 2], x[-(x.size // 2) :]], -1),
            call("diag_embed", x[:2100], -1),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_large_results_at_every_width(rng, dtype):
    check_large(large_calls(rng, dtype))


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_in_place_at_every_density(rng, dtype):
    for length in (77, 1000, 2 * BLOCK + 9):
        for pattern in cases.PATTERNS:
            mask = truths(rng, (length,), pattern)
            x, y = noise(rng, (length,), dtype), noise(rng, (length,), dtype)
            for path in MAIN_PATHS:
                with running(path):
                    for condition in (mask, px.Mask(mask)):
                        a, b, c, d = x.copy(), y.copy(), x.copy(), x.copy()
                        check(px.where(condition, a, y, out=a), np.where(mask, x, y))
                        check(px.where(condition, x, b, out=b), np.where(mask, x, y))
                        check(px.masked_fill(c, condition, y[0], out=c), np.where(mask, y[0], x))
                        check(px.masked_scatter(d, condition, y[mask], out=d), np.where(mask, y, x))
