"""More than 2**32 elements, and strides of more than 2**32 bytes. These need about 14 GB.

The huge operands repeat one row of prime length, so a result is known from the reference on that
row, and an index that wraps at 2**31 or 2**32 lands on other values.
"""

import ctypes
import itertools
import sys
import tempfile

import cases
import numpy as np
import pytest
from cases import check
from paths import MAIN_PATHS, running

import pxops as px
from pxops import _reference

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.maxsize < 2**32, reason="needs 64 bits")]

PERIOD = 65521
ROWS = 66_501
SIZE = ROWS * PERIOD
ROW = np.random.default_rng(0).integers(0, 256, PERIOD, np.uint8)
X, Y, MASK = ROW, np.roll(ROW, -1), np.roll(ROW, -2) != 0
COUNT = ROWS * int(MASK.sum())


@pytest.fixture(scope="module")
def operands():
    """x, y and a mask that selects more than 2**32 elements, as shifted views of one buffer."""
    assert COUNT > 2**32
    memory = np.tile(ROW, ROWS + 1)
    return memory[:SIZE], memory[1 : SIZE + 1], memory[2 : SIZE + 2].view(bool)


def check_repeats(result, row, times=ROWS):
    assert (result.size, result.dtype) == (times * row.size, row.dtype)
    rows, step = result.reshape(times, -1), 16
    slab = np.tile(row.ravel(), (step, 1))
    for start in range(0, times, step):
        part = rows[start : start + step]
        same = part.tobytes() == slab[: len(part)].tobytes()
        assert same, f"a row from {start} on differs"


def test_where_and_fill(operands):
    x, y, mask = operands
    result = px.where(mask, x, y)
    check_repeats(result, np.where(MASK, X, Y))
    px.masked_fill(result, ~px.Mask(mask), 7, out=result)
    check_repeats(result, np.where(MASK, X, 7))
    px.where(MASK, 9, y.reshape(ROWS, -1), out=result.reshape(ROWS, -1))
    check_repeats(result, np.where(MASK, 9, Y))


def test_gradients_of_where_and_fill(operands):
    x, y, mask = (array.reshape(ROWS, -1) for array in operands)
    whole, per_row = px.where_grad(mask, x, x[:, :1], y)
    check_repeats(whole, Y * MASK)
    check_repeats(per_row, Y[~MASK].sum(dtype=np.uint8))
    total = px.masked_fill_grad(x, mask, 0, y, out=(whole, None))[1]
    check_repeats(whole, Y * ~MASK)
    assert total == ROWS * int(Y[MASK].sum()) % 256
    per_column = px.where_grad(mask, X, x, y, needs=(True, False))[0]
    check(per_column, Y * MASK * np.uint8(ROWS % 256))


def test_select_and_scatter(operands):
    x, y, mask = operands
    kept = px.masked_select(x, mask)
    check_repeats(kept, X[MASK])
    result = px.masked_select_grad(x, mask, kept)
    check_repeats(result, X * MASK)
    px.masked_scatter(y, mask, kept, out=result)
    check_repeats(result, np.where(MASK, X, Y))
    summed = px.masked_select_grad(X, mask.reshape(ROWS, -1), kept)
    check(summed, X * MASK * np.uint8(ROWS % 256))
    px.masked_scatter_grad(x, mask, kept, y, out=(result, kept))
    check_repeats(result, Y * ~MASK)
    check_repeats(kept, Y[MASK])
    px.masked_select(x, mask, size=SIZE, fill_value=5, out=result)
    check_repeats(result[:COUNT], X[MASK])
    assert result[COUNT:].min() == result[COUNT:].max() == 5


def test_take(operands):
    x, y, _ = operands
    table, places = x.reshape(ROWS, -1), np.array([SIZE - 1, 2**32 + 5, -(2**31) - 9, 3])
    check(px.take(x, places), x[places])
    check(px.take(table.T, places), table.T.flat[places])
    result = px.take(X, y)
    check_repeats(result, X[Y])
    px.take_along_axis(table, y.reshape(ROWS, -1), out=result.reshape(ROWS, -1))
    check_repeats(result, X[Y])
    px.take(table, np.arange(ROWS)[::-1], 0, result.reshape(ROWS, -1))
    check_repeats(result, X)
    del result
    sums = np.bincount(Y, X, 256).astype(np.int64) * ROWS
    check(px.take_grad(X[:256], y, x), sums.astype(np.uint8))
    result = px.take_grad(x, places, np.array([1, 2, 3, 4], np.uint8))
    assert (result[places].tolist(), px.count_nonzero(result)) == ([1, 2, 3, 4], 4)


def test_compress(operands):
    x, _, mask = operands
    table, chosen = x.reshape(ROWS, -1), np.arange(ROWS) % 1000 != 0
    kept = px.compress(mask, x)
    check_repeats(kept, X[MASK])
    result = px.compress_grad(MASK, table, kept.reshape(ROWS, -1), 1)
    check_repeats(result, X * MASK)
    del kept
    rows = px.Mask(chosen).compress(table)
    check_repeats(rows, X, int(chosen.sum()))
    px.Mask(chosen).decompress(rows, Y, out=result)
    check_repeats(result[::1000].copy(), Y, int((~chosen).sum()))
    result[::1000] = X
    check_repeats(result, X)


def test_counts(operands):
    mask = operands[2]
    assert px.count_nonzero(mask) == COUNT
    check(px.count_nonzero(mask.reshape(ROWS, -1), 0), MASK * ROWS)
    check_repeats(px.count_nonzero(mask.reshape(ROWS, -1), 1), MASK.sum())
    check(px.count_nonzero(mask[None], 1), np.array([COUNT]))
    assert px.count_nonzero(np.broadcast_to(np.float32(1), (2**32 + 5,))) == 2**32 + 5


def test_masks_and_indices(operands):
    x, y, mask = operands
    packed = px.Mask(mask)
    assert (packed.count, (~packed).count) == (COUNT, SIZE - COUNT)
    assert px.Mask.compare(x, "<", y).count == ROWS * int((X < Y).sum())
    assert (px.Mask.between(x, 3, 200) ^ packed).count == ROWS * int(
        (((X >= 3) & (X <= 200)) ^ MASK).sum()
    )
    check_repeats(np.asarray(px.Mask.from_bits(packed.to_bits(), (SIZE,))), MASK)

    columns = np.flatnonzero(~MASK)
    rows = np.repeat(np.arange(ROWS), columns.size)
    check(px.flatnonzero(~packed), rows * PERIOD + np.tile(columns, ROWS))
    check(px.nonzero(~px.Mask(mask.reshape(ROWS, -1))), (rows, np.tile(columns, ROWS)))


def test_joining(operands):
    x, y, _ = operands
    result = px.stack([x, y], -1)
    check_repeats(result, np.stack([X, Y], -1))
    px.unstack_grad([None, x], out=result.reshape(2, -1))
    check_repeats(result.reshape(2, -1)[0], 0 * X)
    check_repeats(result.reshape(2, -1)[1], X)
    px.concatenate([x.reshape(ROWS, -1), y.reshape(ROWS, -1)], 1, out=result.reshape(ROWS, -1))
    check_repeats(result, np.concatenate([X, Y]))


def test_splitting(operands):
    x = operands[0]
    for index, piece in enumerate(px.stack_grad(x.reshape(-1, 3), -1)):
        check_repeats(piece, np.tile(X, 3)[index::3], ROWS // 3)
    check_repeats(px.unstack(x[None], copy=True)[0], X)
    first, last = px.concatenate_grad([x[PERIOD:], X], x)
    check_repeats(first, X, ROWS - 1)
    check(last, X)


def test_diagonals(operands):
    x = operands[0]
    values = x[:66_000] | 1
    square = px.diag_embed(values, -3)
    assert np.count_nonzero(square) == values.size
    check(square.diagonal(-3), values)
    check(px.diag_embed_grad(square, -3), values)
    px.diagonal_grad(square, values, 3, out=square)
    assert np.count_nonzero(square) == values.size
    check(square.diagonal(3), values)
    del square

    pairs = x[: ROWS // 2 * 2 * PERIOD].reshape(-1, 2)
    squares = px.diag_embed(pairs)
    check_repeats(squares, _reference.diag_embed(np.tile(X, 2).reshape(-1, 2)), ROWS // 2)
    del squares
    check_repeats(px.diagonal(x.reshape(-1, 1, 1), 0, 1, 2, copy=True), X)


def sparse_map(size):
    """Bytes in a file that ends with the map, and has room on disk only for the pages written."""
    with tempfile.TemporaryFile() as file:
        if sys.platform == "win32":
            import msvcrt

            handle, set_sparse = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), 0x900C4
            control, written = ctypes.windll.kernel32.DeviceIoControl, ctypes.c_ulong()
            if not control(handle, set_sparse, None, 0, None, 0, ctypes.byref(written), None):
                pytest.skip("needs a file system with sparse files")
        return np.memmap(file, np.uint8, "w+", shape=(size,))


def test_a_huge_memory_map():
    x = sparse_map(2**32 + 2**20)
    places = np.array([0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, x.size - 1])
    x[places] = values = np.arange(1, 7, dtype=np.uint8)
    check(px.flatnonzero(x), places)
    check(px.masked_select(x, x), values)
    check(px.Mask.compare(x, ">", 3).compress(x), values[3:])
    result = px.where(x, x, 9)
    check(result[places], values)
    assert px.Mask.compare(result, "==", 9).count == x.size - places.size


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@pytest.mark.parametrize("shape", [(3,), (2, 67), (67, 2), (2, 9000)])
def test_huge_strides(dtype, shape):
    far = 2**32 + 2**24
    memory = sparse_map(6 * far)

    def spread(array):
        """A copy in which the shortest axis has a huge stride, forwards or backwards."""
        axes = [axis for axis, length in enumerate(array.shape) if 1 < length <= 5]
        if not axes or not array.size:
            return array
        slot, strides = next(slots), list(array.copy().strides)
        strides[axes[0]] = far
        copy = np.ndarray(array.shape, array.dtype, memory, slot * 2**21, strides)
        copy = np.flip(copy, axes[0]) if slot % 2 else copy
        copy[...] = array
        return copy

    for case, path in itertools.product(cases.calls(dtype, shape), MAIN_PATHS):
        slots = itertools.count()
        with running(path):
            check(case.run(spread), case.expected, (case, path))
            if case.takes_out:
                is_scalar = isinstance(case.expected, np.generic)
                expected = np.asarray(case.expected) if is_scalar else case.expected
                out = cases.mapped(lambda e: spread(np.ones_like(e)), expected)
                check(case.run(out=out), expected, (case, path))
