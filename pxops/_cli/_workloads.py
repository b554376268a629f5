"""What `pxops bench` and the benchmarks time: a use of each function, and its NumPy spelling.

A workload of `n` elements has about that many in its largest array. Data is float32 and masks are
half true at random, unless the summary says otherwise.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pxops import _ops as px

# Random draws repeat after this many: a prime, and far beyond what a branch predictor learns.
_PERIOD = 999_983
_ONE = np.float32(1)


class Workload(NamedTuple):
    summary: str
    arguments: Callable[[int], tuple[Any, ...]]
    pxops: Callable[..., Any]
    numpy: Callable[..., Any]
    # Only for sums, which NumPy accumulates in float32.
    tolerance: float = 0.0

    def agrees(self, result: Any, expected: Any) -> bool:
        if isinstance(expected, (tuple, list)):
            return len(result) == len(expected) and all(map(self.agrees, result, expected))
        result, expected = np.asarray(result), np.asarray(expected)
        if (result.shape, result.dtype) != (expected.shape, expected.dtype):
            return False
        if self.tolerance and (not expected.ndim or self.arguments is _layers):
            return np.allclose(result, expected, rtol=self.tolerance, atol=0)
        return np.array_equal(result, expected)


@cache
def _draws(seed: int) -> Any:
    return np.random.default_rng(seed).random(_PERIOD, np.float32)


def _repeated(period: Any, shape: tuple[int, ...]) -> Any:
    array = np.empty(shape, period.dtype)
    flat = array.reshape(-1)
    for start in range(0, flat.size, period.size):
        flat[start : start + period.size] = period[: flat.size - start]
    return array


def values(*shape: int, seed: int = 1) -> Any:
    """Uniform in [0, 1). Arrays that must not be taken for each other get different seeds."""
    return _repeated(_draws(seed), shape)


def scattered(*shape: int) -> Any:
    return _repeated(_draws(0)[: prod(shape)] < 0.5, shape)


def _rows(n: int, width: int) -> int:
    return max(n // width, 1)


def _masked(n: int) -> tuple[Any, ...]:
    return values(n), scattered(n)


def _choice(n: int) -> tuple[Any, ...]:
    return scattered(n), values(n), values(n, seed=2)


def _masked_with_source(n: int) -> tuple[Any, ...]:
    x, mask = _masked(n)
    return x, mask, values(int(np.count_nonzero(mask)), seed=2)


def _layers(n: int) -> tuple[Any, ...]:
    mask = scattered(8, _rows(n, 8))
    mask[0] = True
    return values(*mask.shape), mask


def _points(n: int) -> tuple[Any, ...]:
    return scattered(_rows(n, 3)), values(_rows(n, 3), 3)


def _points_with_rows(n: int) -> tuple[Any, ...]:
    mask, points = _points(n)
    return mask, points, values(int(np.count_nonzero(mask)), 3, seed=2)


def _columns(n: int, count: int) -> list[Any]:
    return [values(_rows(n, count), seed=seed) for seed in range(1, count + 1)]


def _unequal_pieces(n: int) -> list[Any]:
    return [values(_rows(n, 4), 3), values(_rows(n, 4), 1, seed=2)]


def _squares(n: int) -> Any:
    return values(_rows(n, 16), 4, 4)


def _with_nans(n: int) -> Any:
    period = _draws(1)[:n]
    return _repeated(np.where(period < 0.1, np.nan, period), (n,))


def _gapped_table(n: int, width: int) -> Any:
    """No row or column is all NaN."""
    table = _with_nans(_rows(n, width) * width).reshape(-1, width)
    table[0] = table[:, 0] = 0.5
    return table


def _skipping_nan(name: str, summary: str, width: int, axis: int | None) -> Workload:
    functions = getattr(px, name), getattr(np, name)
    return Workload(summary, lambda n: (_gapped_table(n, width), axis), *functions)


def _replaced(x: Any, mask: Any, value: Any) -> Any:
    result = x.copy()
    result[mask] = value
    return result


def _spread(x: Any, mask: Any, selected: Any) -> Any:
    result = np.zeros(x.shape, selected.dtype)
    result[mask] = selected
    return result


def _scatter_grads(x: Any, mask: Any, source: Any, grad: Any) -> Any:
    return np.where(mask, 0, grad), grad[mask]


def _copied_columns(table: Any) -> Any:
    return [column.copy() for column in table.T]


def _on_diagonals(rows: Any) -> Any:
    count, side = rows.shape
    result = np.zeros((count, side, side), rows.dtype)
    result.reshape(count, -1)[:, :: side + 1] = rows
    return result


def _cut(mask: Any, columns: Any) -> Any:
    scanned = px.Mask(mask)
    return [scanned.compress(column) for column in columns]


def _anywhere(length: int, *shape: int) -> Any:
    return (values(*shape, seed=4).astype(float) * length).astype(np.intp)


def _eighths(*shape: int) -> Any:
    """Their sums are exact in float32 too."""
    return np.floor(8 * values(*shape, seed=2)) / 8


def _lookup(n: int) -> tuple[Any, ...]:
    rows = _rows(n, 16)
    return values(_rows(rows, 4), 16), _anywhere(_rows(rows, 4), rows), _eighths(rows, 16)


def _picks(n: int) -> tuple[Any, ...]:
    rows = _rows(n, 16)
    return values(rows, 16), _anywhere(16, rows, 8), _eighths(rows, 8)


def _added_at(a: Any, index: Any, grad: Any) -> Any:
    sums = np.zeros_like(a)
    np.add.at(sums, index, grad)
    return sums


WORKLOADS = {
    "where": Workload("two arrays", _choice, px.where, np.where),
    "where_grad": Workload(
        "both sides",
        lambda n: (*_choice(n), values(n, seed=3)),
        px.where_grad,
        lambda mask, x, y, grad: (np.where(mask, grad, 0), np.where(mask, 0, grad)),
    ),
    "masked_fill": Workload(
        "with a scalar",
        lambda n: (*_masked(n), -1.0),
        px.masked_fill,
        lambda x, mask, value: np.where(mask, value, x),
    ),
    "masked_fill_grad": Workload(
        "the scalar's is a sum",
        lambda n: (*_masked(n), -1.0, values(n, seed=2)),
        px.masked_fill_grad,
        lambda x, mask, value, grad: (np.where(mask, 0, grad), grad[mask].sum()),
        tolerance=1e-5,
    ),
    "masked_select": Workload("x[mask]", _masked, px.masked_select, operator.getitem),
    "masked_select_grad": Workload(
        "zeros[mask] = grad", _masked_with_source, px.masked_select_grad, _spread
    ),
    "masked_scatter": Workload(
        "copy[mask] = source", _masked_with_source, px.masked_scatter, _replaced
    ),
    "masked_scatter_grad": Workload(
        "both sides",
        lambda n: (*_masked_with_source(n), values(n, seed=3)),
        px.masked_scatter_grad,
        _scatter_grads,
    ),
    "masked_sum": Workload(
        "x[mask].sum()", _masked, px.masked_sum, lambda x, mask: x[mask].sum(), tolerance=1e-5
    ),
    "masked_sum_grad": Workload(
        "of a total",
        _masked,
        lambda x, mask: px.masked_sum_grad(x, mask, _ONE),
        lambda x, mask: np.where(mask, _ONE, 0),
    ),
    "masked_mean": Workload(
        "over 8 layers",
        _layers,
        partial(px.masked_mean, axis=0),
        lambda x, mask: np.where(mask, x, 0).sum(0) / mask.sum(0, np.float32),
        tolerance=1e-5,
    ),
    "masked_mean_grad": Workload(
        "over 8 layers",
        _layers,
        lambda x, mask: px.masked_mean_grad(x, mask, x[0], 0),
        lambda x, mask: np.where(mask, x[0] / mask.sum(0, np.float32), 0),
    ),
    "nansum": _skipping_nan("nansum", "a total", 100, None),
    "nanmean": _skipping_nan("nanmean", "of 1000 columns", 1000, 0),
    "nanvar": _skipping_nan("nanvar", "of rows of 100", 100, 1),
    "nanstd": _skipping_nan("nanstd", "of 30 columns", 30, 0),
    "nanmin": _skipping_nan("nanmin", "of rows of 10", 10, 1),
    "nanmax": _skipping_nan("nanmax", "of 30 columns", 30, 0),
    "compress": Workload("rows of 3", lambda n: (*_points(n), 0), px.compress, np.compress),
    "compress_grad": Workload(
        "rows of 3",
        lambda n: (*_points_with_rows(n), 0),
        px.compress_grad,
        lambda mask, points, grad, axis: _spread(points, mask, grad),
    ),
    "take": Workload("rows of 16", lambda n: (*_lookup(n)[:2], 0), px.take, np.take),
    "take_grad": Workload("rows of 16", _lookup, partial(px.take_grad, axis=0), _added_at),
    "take_along_axis": Workload(
        "8 of each 16", lambda n: (*_picks(n)[:2], 1), px.take_along_axis, np.take_along_axis
    ),
    "take_along_axis_grad": Workload(
        "8 of each 16",
        _picks,
        px.take_along_axis_grad,
        lambda a, picks, grad: _added_at(a, (np.arange(len(a))[:, None], picks), grad),
    ),
    "nonzero": Workload(
        "bool, 2 axes", lambda n: (scattered(_rows(n, 100), min(n, 100)),), px.nonzero, np.nonzero
    ),
    "flatnonzero": Workload("bool", lambda n: (scattered(n),), px.flatnonzero, np.flatnonzero),
    "count_nonzero": Workload(
        "float32", lambda n: (scattered(n).astype(np.float32),), px.count_nonzero, np.count_nonzero
    ),
    "stack": Workload("3 on the last axis", lambda n: (_columns(n, 3), -1), px.stack, np.stack),
    "stack_first": Workload(
        "4 on the first axis", lambda n: (_columns(n, 4), 0), px.stack, np.stack
    ),
    "stack_grad": Workload(
        "3 from the last axis",
        lambda n: (values(_rows(n, 3), 3), -1),
        px.stack_grad,
        lambda grad, axis: _copied_columns(grad),
    ),
    "unstack": Workload(
        "8 from the last axis, copied",
        lambda n: (values(_rows(n, 8), 8),),
        partial(px.unstack, axis=-1, copy=True),
        _copied_columns,
    ),
    "unstack_grad": Workload(
        "8 on the last axis", lambda n: (_columns(n, 8), -1), px.unstack_grad, np.stack
    ),
    "concatenate": Workload(
        "3 columns and 1", lambda n: (_unequal_pieces(n), 1), px.concatenate, np.concatenate
    ),
    "concatenate_grad": Workload(
        "3 columns and 1",
        lambda n: (_unequal_pieces(n), values(_rows(n, 4), 4, seed=3), 1),
        px.concatenate_grad,
        lambda pieces, grad, axis: (grad[:, :3].copy(), grad[:, 3:].copy()),
    ),
    "diag_embed": Workload(
        "4 x 4 squares", lambda n: (values(_rows(n, 16), 4),), px.diag_embed, _on_diagonals
    ),
    "diag_embed_grad": Workload(
        "4 x 4 squares",
        lambda n: (_squares(n),),
        px.diag_embed_grad,
        lambda grad: grad.diagonal(0, 1, 2).copy(),
    ),
    "diagonal": Workload(
        "4 x 4 squares, offset 1, copied",
        lambda n: (_squares(n), 1, 1, 2),
        partial(px.diagonal, copy=True),
        lambda squares, *place: squares.diagonal(*place).copy(),
    ),
    "diagonal_grad": Workload(
        "4 x 4 squares",
        lambda n: (_squares(n), values(_rows(n, 16), 4, seed=2), 0, 1, 2),
        px.diagonal_grad,
        lambda squares, grad, *place: _on_diagonals(grad),
    ),
    "Mask.compress": Workload(
        "one mask, 8 columns",
        lambda n: (scattered(_rows(n, 8)), _columns(n, 8)),
        _cut,
        lambda mask, columns: [column[mask] for column in columns],
    ),
    "Mask.decompress": Workload(
        "rows of 3",
        _points_with_rows,
        lambda mask, points, rows: px.Mask(mask).decompress(rows),
        lambda mask, points, rows: _spread(points, mask, rows),
    ),
    "Mask.compare": Workload(
        "x[x > t]",
        lambda n: (values(n), 0.5),
        lambda x, limit: px.Mask.compare(x, ">", limit).compress(x),
        lambda x, limit: x[x > limit],
    ),
    "Mask.between": Workload(
        "(x >= low) & (x <= high)",
        lambda n: (values(n), 0.25, 0.75),
        px.Mask.between,
        lambda x, low, high: (x >= low) & (x <= high),
    ),
    "Mask.isnan": Workload(
        "~isnan(x) & mask",
        lambda n: (_with_nans(n), scattered(n)),
        lambda x, mask: ~px.Mask.isnan(x) & mask,
        lambda x, mask: ~np.isnan(x) & mask,
    ),
    "Mask.any": Workload(
        "isnan(x).any(1), rows of 10",
        lambda n: (_gapped_table(n, 10),),
        lambda x: px.Mask.isnan(x).any(1),
        lambda x: np.isnan(x).any(1),
    ),
    "Mask.isfinite": Workload(
        "isfinite(x)", lambda n: (_with_nans(n),), px.Mask.isfinite, np.isfinite
    ),
    "Mask.to_bits": Workload(
        "packbits",
        lambda n: (scattered(n),),
        lambda mask: px.Mask(mask).to_bits(),
        partial(np.packbits, bitorder="little"),
    ),
    "Mask.from_bits": Workload(
        "x[unpackbits(bits)]",
        lambda n: (values(n), np.packbits(scattered(n), bitorder="little")),
        lambda x, bits: px.Mask.from_bits(bits, x.shape).compress(x),
        lambda x, bits: x[np.unpackbits(bits, count=x.size, bitorder="little").view(bool)],
    ),
}
