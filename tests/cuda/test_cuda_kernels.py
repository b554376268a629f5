"""Sizes and shapes that reach each kernel's seams. These also suit compute-sanitizer."""

import cases
import numpy as np
import pytest
from cases import call, noise, small, truths
from gpus import check

import pxops as px

SELECTING = ("where", "masked_select", "masked_select_grad", "masked_scatter", "flatnonzero")
each_width = pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)


@each_width
def test_seams_between_packs_segments_and_groups(gpu, dtype):
    sizes = [*range(1, 18), 511, 1023, 1024, 1025, 8191, 8193, 16384, 16385, 50_001]
    for turn, size in enumerate(sizes):
        pattern = cases.PATTERNS[turn % len(cases.PATTERNS)]
        for case in cases.calls(dtype, (size,), "c", pattern, names=SELECTING, seed=turn):
            check(gpu, case)


@each_width
@pytest.mark.parametrize("pattern", cases.PATTERNS)
def test_patterns_over_several_groups(gpu, dtype, pattern):
    names = (*SELECTING, "compress", "compress_grad", "nonzero", "Mask.decompress")
    for case in cases.calls(dtype, (37, 1000), ("c", "shifted"), pattern, names=names):
        check(gpu, case)


def test_more_groups_than_one_pass_of_the_scan(gpu):
    truth = np.zeros(140_000_001, bool)
    truth[::1_000_003] = truth[-1] = True
    cases.check(px.flatnonzero(gpu.send(truth)), np.flatnonzero(truth), to_numpy=gpu.fetch)


@each_width
@pytest.mark.parametrize("count", [2, 3, 4, 7, 16, 17, 33, 230])
def test_pieces_on_the_last_axis(gpu, rng, dtype, count):
    whole = noise(rng, (2100 if count < 17 else 600, count), dtype)
    pieces = [column.copy() for column in whole.T]
    check(gpu, call("stack", pieces, -1))
    check(gpu, call("stack_grad", whole, -1))
    check(gpu, call("stack_grad", whole, -1, needs=[n % 3 != 1 for n in range(count)]))
    check(gpu, call("unstack_grad", [None, *pieces[1:]], -1))


@each_width
@pytest.mark.parametrize(
    "lengths", [(3, 1), (2, 0, 4, 6), (5, 1, 9, 4), (100, 1), (64, 128)], ids=str
)
def test_unequal_pieces(gpu, rng, dtype, lengths):
    for layout in ("c", "shifted"):
        pieces = [cases.laid_out(noise(rng, (700, n), dtype), layout, rng) for n in lengths]
        check(gpu, call("concatenate", pieces, 1))
        check(gpu, call("concatenate_grad", pieces, noise(rng, (700, sum(lengths)), dtype), 1))


def test_more_pieces_than_one_table(gpu, rng):
    pieces = [noise(rng, (n * 37 % 3000,), "f4") for n in range(300)]
    check(gpu, call("concatenate", pieces))
    check(gpu, call("concatenate_grad", pieces, np.concatenate(pieces)))


@each_width
@pytest.mark.parametrize(
    "shape", [(9000, 1), (3000, 3), (2, 150, 16), (2, 190), (3, 5, 4, 7)], ids=str
)
def test_diagonals_across_tiles(gpu, rng, dtype, shape):
    x = noise(rng, shape, dtype)
    for place in [(0, -2, -1), (1, 0, -1), (-2, 1, 0), (3, -1, 1)]:
        check(gpu, call("diag_embed", x, *place))


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
@pytest.mark.parametrize("shape", [(70_001,), (3000, 24), (3, 30_000), (40, 50, 33)], ids=str)
def test_sums_along_each_set_of_axes(gpu, rng, dtype, shape):
    mask, grad = truths(rng, shape), small(rng, shape, dtype)
    for kept in list(np.ndindex((2,) * len(shape)))[:-1]:
        x = np.empty([n if keep else 1 for n, keep in zip(shape, kept, strict=True)], dtype)
        check(gpu, call("where_grad", mask, x, grad, grad, needs=(True, False)))
        check(gpu, call("masked_select_grad", x, mask, grad[mask]))
        check(gpu, call("count_nonzero", grad, tuple(a for a, k in enumerate(kept) if not k)))


def test_sums_are_deterministic_and_round_once(gpu, rng):
    grad = rng.standard_normal((20_000, 12)).astype("f4")
    case = call("where_grad", truths(rng, grad.shape), grad[0], 0.0, grad)
    first, *others = (tuple(map(gpu.fetch, case.run(gpu.send))) for _ in range(4))
    for other in others:
        cases.check(other, first)
    for got, expected in zip(first, case.expected, strict=True):
        np.testing.assert_array_max_ulp(got, expected, 1)


def test_many_axes(gpu, rng):
    x = noise(rng, (2,) * 12 + (1,) * 8, "f4").transpose(rng.permutation(20))
    check(gpu, call("masked_select", x, truths(rng, x.shape)))
    check(gpu, call("masked_fill", x, truths(rng, x.shape).T.copy().T, 1.0))
