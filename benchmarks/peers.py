"""How each library spells the workloads. A library is imported when it is first asked for.

Each entry of `LIBRARIES` returns a function that converts a NumPy array to the library's own kind,
and the workloads that the library has, as functions of the converted arguments.
"""

import numpy as np
import pytest

from pxops._cli._workloads import WORKLOADS


def pxops():
    return np.asarray, {name: workload.pxops for name, workload in WORKLOADS.items()}


def numpy():
    return np.asarray, {name: workload.numpy for name, workload in WORKLOADS.items()}


def torch():
    t = pytest.importorskip("torch")

    def spread_rows(mask, points, rows, axis=0):
        return t.zeros_like(points).index_put_((mask,), rows)

    return t.from_numpy, {
        "where": t.where,
        "where_grad": lambda mask, x, y, grad: (t.where(mask, grad, 0), t.where(mask, 0, grad)),
        "masked_fill": t.masked_fill,
        "masked_fill_grad": lambda x, mask, value, grad: (
            t.where(mask, 0, grad),
            t.where(mask, grad, 0).sum(),
        ),
        "masked_select": t.masked_select,
        "masked_select_grad": lambda x, mask, grad: t.zeros_like(x).masked_scatter_(mask, grad),
        "masked_scatter": t.masked_scatter,
        "masked_scatter_grad": lambda x, mask, source, grad: (
            t.where(mask, 0, grad),
            t.masked_select(grad, mask),
        ),
        "masked_sum": lambda x, mask: t.where(mask, x, 0).sum(),
        "masked_mean": lambda x, mask: t.where(mask, x, 0).sum(0) / mask.sum(0),
        "compress": lambda mask, points, axis: points.index_select(axis, mask.nonzero()[:, 0]),
        "compress_grad": spread_rows,
        "take": lambda table, rows, axis: table.index_select(axis, rows),
        "take_grad": lambda table, rows, grad: t.zeros_like(table).index_add_(0, rows, grad),
        "take_along_axis": lambda a, picks, axis: a.gather(axis, picks),
        "take_along_axis_grad": lambda a, picks, grad: t.zeros_like(a).scatter_add_(1, picks, grad),
        "nonzero": lambda mask: t.nonzero(mask, as_tuple=True),
        "flatnonzero": lambda mask: t.nonzero(mask)[:, 0],
        "count_nonzero": t.count_nonzero,
        "stack": t.stack,
        "stack_first": t.stack,
        "stack_grad": t.unbind_copy,
        "unstack": lambda table: t.unbind_copy(table, -1),
        "unstack_grad": t.stack,
        "concatenate": t.cat,
        "concatenate_grad": lambda pieces, grad, axis: t.split_with_sizes_copy(
            grad, [piece.shape[axis] for piece in pieces], axis
        ),
        "diag_embed": t.diag_embed,
        "diag_embed_grad": lambda grad: t.diagonal_copy(grad, 0, -2, -1),
        "diagonal": t.diagonal_copy,
        "diagonal_grad": lambda squares, grad, *place: t.diag_embed(grad, *place),
        "Mask.compress": lambda mask, columns: [t.masked_select(c, mask) for c in columns],
        "Mask.decompress": spread_rows,
        "Mask.compare": lambda x, limit: t.masked_select(x, x > limit),
        "Mask.between": lambda x, low, high: (x >= low) & (x <= high),
        "Mask.isnan": lambda x, mask: ~x.isnan() & mask,
    }


def paddle():
    p = pytest.importorskip("paddle")
    return p.to_tensor, {
        "where": p.where,
        "where_grad": p._C_ops.where_grad,
        "masked_fill": p.masked_fill,
        "masked_select": p.masked_select,
        "masked_select_grad": p._C_ops.masked_select_grad,
        "masked_scatter": p.masked_scatter,
        "compress": lambda mask, points, axis: p.index_select(points, mask.nonzero()[:, 0], axis),
        "nonzero": lambda mask: p.nonzero(mask).unbind(1),
        "flatnonzero": lambda mask: p.nonzero(mask)[:, 0],
        "count_nonzero": p.count_nonzero,
        "stack": p.stack,
        "stack_first": p.stack,
        "stack_grad": p.unstack,
        "unstack": lambda table: p.unstack(table, -1),
        "unstack_grad": p.stack,
        "concatenate": p.concat,
        "diag_embed": p.diag_embed,
        "diag_embed_grad": lambda grad: p.diagonal(grad, 0, -2, -1).contiguous(),
        "diagonal": lambda squares, *place: p.diagonal(squares, *place).contiguous(),
    }


def polars():
    """From NumPy arrays, so that packing the mask into bits is timed, as it is for pxops."""
    pl = pytest.importorskip("polars")

    def cut(mask, columns):
        table = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
        return table.filter(pl.Series(mask)).get_columns()

    def above(x, limit):
        series = pl.Series(x)
        return series.filter(series > limit)

    return np.asarray, {
        "where": lambda mask, x, y: pl.Series(x).zip_with(pl.Series(mask), pl.Series(y)),
        "masked_fill": lambda x, mask, value: pl.Series(x).set(pl.Series(mask), value),
        "masked_select": lambda x, mask: pl.Series(x).filter(pl.Series(mask)),
        "flatnonzero": lambda mask: pl.Series(mask).arg_true().cast(pl.Int64),
        "Mask.compress": cut,
        "Mask.compare": above,
        "Mask.between": lambda x, low, high: pl.Series(x).is_between(low, high),
        "Mask.isnan": lambda x, mask: pl.Series(x).is_not_nan() & pl.Series(mask),
    }


# Paddle comes last: importing it sets OMP_NUM_THREADS=1, which a later import would obey.
LIBRARIES = {library.__name__: library for library in (pxops, numpy, polars, torch, paddle)}
