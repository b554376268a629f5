"""Joining and splitting at every piece count, and diagonals at every offset and pair of axes."""

from itertools import permutations, product

import cases
import numpy as np
import pytest
from cases import call, noise
from paths import BLOCK, DEFAULT_AND_FORCED, SHIPPED, verify


def there_and_back(rng, dtype, count, shape, axis):
    pieces = list(noise(rng, (count, *shape), dtype))
    yield call("stack", pieces, axis)
    yield call("stack_grad", np.stack(pieces, axis), axis)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_every_piece_count_on_the_last_axis(rng, dtype):
    calls = []
    for count in (*range(1, 71), 127, 128, 129, 300):
        for length in (67 + count % 32, 2 * BLOCK // count + 5):
            calls += there_and_back(rng, dtype, count, (length,), -1)
    verify(calls)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_every_tail_length_of_a_short_interleave(rng, dtype):
    calls = []
    for count in (2, 3, 4, 5, 8):
        for length in range(max(64 // dtype.itemsize, 8) + 2):
            calls += there_and_back(rng, dtype, count, (length,), -1)
    verify(calls, SHIPPED, outs=["shifted"])


@pytest.mark.parametrize("count", [2, 3, 4, 7, 17])
def test_pieces_of_every_number_of_bytes(rng, count):
    calls = []
    for width in (*range(1, 41), 48, 63, 64, 65, 255, 4096, BLOCK + 1):
        calls += there_and_back(rng, "u1", count, (max(3, 5000 // (width * count)), width), 1)
    verify(calls, outs=["c"])


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_unequal_widths(rng, dtype):
    choices = [(3, 1), (1, 3), (1, 2, 1), (0, 1, 0, 1), (4, 4, 3), (1, 700), (5000, 1, 0, 33)]
    choices += [rng.integers(0, top, count) for count, top in ((5, 40), (33, 3), (70, 40))]
    calls = []
    for widths in choices:
        for rows in (1, 2 * BLOCK // sum(widths) + 3):
            pieces = [noise(rng, (rows, width), dtype) for width in widths]
            whole, needs = np.concatenate(pieces, 1), list(rng.random(len(widths)) < 0.6)
            calls.append(call("concatenate", pieces, 1))
            calls.append(call("concatenate", pieces, None))
            calls.append(call("concatenate_grad", pieces, whole, 1))
            calls.append(call("concatenate_grad", pieces, whole, 1, needs=needs))
    verify(calls, outs=["c"])


@pytest.mark.parametrize("rows", [511, 512, 577, 40_001])
def test_several_rows_to_a_vector(rng, rows):
    calls = []
    for widths in (*product((1, 3, 12, 32), repeat=2), (4, 4, 4), (1, 8, 55), (6, 1, 9, 8)):
        pieces = [noise(rng, (rows, width), "u1") for width in widths]
        calls.append(call("concatenate", pieces, 1))
        calls.append(call("concatenate_grad", pieces, np.concatenate(pieces, 1), 1))
    verify(calls, outs=["shifted"])


@pytest.mark.parametrize(("count", "width"), [(5, 12), (40, 100), (3, 3000)])
def test_bands_beyond_the_cache(rng, count, width):
    verify(there_and_back(rng, "u1", count, (2**22 // (count * width) + 7, width), 1), SHIPPED)


@pytest.mark.parametrize("count", [2, 3, 4, 9, 40])
def test_pieces_in_mixed_layouts_or_left_out(count):
    calls = []
    for dtype in cases.WIDTHS:
        make = cases.Maker(dtype, ("c",) * 8 + cases.LAYOUTS, seed=count)
        for shape in ((301,), (67, 5)):
            pieces = [make.data(shape) for _ in range(count)]
            some = [pieces[0], *(make.pick((None, piece)) for piece in pieces[1:])]
            for axis in range(len(shape) + 1):
                whole = make.place(np.stack(pieces, axis).copy())
                calls.append(call("stack", pieces, axis))
                calls.append(call("unstack_grad", some, axis))
                calls.append(call("stack_grad", whole, axis, needs=make.needs(count)))
    verify(calls, outs=cases.OUT_LAYOUTS)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_hundred_thousand_pieces(rng, axis):
    verify(there_and_back(rng, "i2", 100_000, (3,), axis), DEFAULT_AND_FORCED)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_transposed_copies(rng, dtype):
    shapes = [(n, 131 - n) for n in (2, 3, 7, 8, 9, 16, 17, 33, 64, 128)] + [(256, 256), (300, 67)]
    arrays = [noise(rng, (2, *shape), dtype).transpose(0, 2, 1) for shape in shapes]
    verify((call("stack_grad", array) for array in arrays), outs=["c", "fortran", "reversed"])


@pytest.mark.parametrize("shape", [(0,), (1,), (4,), (3, 5), (2, 0), (2, 3, 4)])
def test_every_diagonal_of_small_arrays(rng, shape):
    x, calls = noise(rng, shape, "f4"), []
    for axes in permutations(range(len(shape) + 1), 2):
        for offset in range(-5, 6):
            a = noise(rng, (*shape, 3), "i2")
            embed = call("diag_embed", x, offset, *axes)
            calls += [embed, call("diag_embed_grad", embed.expected, offset, *axes)]
            calls.append(call("diagonal", a, offset, *axes, copy=True))
            calls.append(call("diagonal_grad", a, a.diagonal(offset, *axes).copy(), offset, *axes))
    verify(calls, outs=cases.OUT_LAYOUTS)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_diagonals_across_blocks(rng, dtype):
    calls = []
    for side in (1, 2, 3, 4, 5, 8, 16, 17, 64, 200):
        x = noise(rng, (2 * BLOCK // side**2 + 1, side), dtype)
        for place in ((), (1,), (-2,), (1, 0, 1), (-1, 2, 0)):
            embed = call("diag_embed", x, *place)
            calls += [embed, call("diag_embed_grad", embed.expected, *place)]
    for shape in ((2, BLOCK + 9), (BLOCK + 9, 2)):
        a = np.empty(shape)
        for offset in (0, BLOCK, -BLOCK):
            grad = noise(rng, a.diagonal(offset).shape, dtype)
            calls.append(call("diagonal_grad", a, grad, offset))
    verify(calls, outs=["c"])
