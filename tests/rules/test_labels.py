"""Labels that agree leave a call on the kernels, and those that disagree are refused."""

import numpy as np
import pytest
from cases import check

import pxops as px

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
X = np.arange(9.0).reshape(3, 3)
ENDS = np.array([True, False, True])

# Each takes data, a mask, and more data, all of one shape.
CALLS = {
    "masked_select": lambda x, m, _: px.masked_select(x, m),
    "masked_select_grad": lambda x, m, _: px.masked_select_grad(x, m, np.ones(2), size=2),
    "masked_fill": lambda x, m, _: px.masked_fill(x, m, 0),
    "masked_fill value": lambda x, _, v: px.masked_fill(x, True, v),
    "masked_fill_grad": lambda g, m, _: px.masked_fill_grad(np.zeros(g.shape), m, 0.0, g),
    "where_grad": lambda g, m, _: px.where_grad(m, 0.0, 0.0, g),
    "masked_scatter": lambda x, m, _: px.masked_scatter(x, m, X),
    "masked_scatter source": lambda x, _, v: px.masked_scatter(x, np.ones(x.shape), v),
    "masked_scatter_grad": lambda g, m, _: px.masked_scatter_grad(g, m, X, g),
    "masked_sum": lambda x, m, _: px.masked_sum(x, m),
    "masked_mean": lambda x, m, _: px.masked_mean(x, m, 0),
    "masked_mean_grad": lambda x, m, _: px.masked_mean_grad(x, m, 1.0),
    "unstack_grad": lambda x, _, v: px.unstack_grad([x, None, v]),
    "masked_select Mask": lambda x, m, _: px.masked_select(x, ~px.Mask(m)),
    "masked_sum Mask": lambda x, _, v: px.masked_sum(x, px.Mask.compare(v, ">", 3) & True),
    "masked_fill Mask": lambda x, _, v: px.masked_fill(x, px.Mask.isfinite(v), 0),
    "Mask ^": lambda x, _, v: np.asarray(px.Mask.isnan(x) ^ px.Mask.between(v, 2, 5)),
    "Mask.compress": lambda x, m, _: px.Mask(m).compress(x),
    "Mask.decompress": lambda x, m, _: px.Mask(m).decompress(np.ones(int(np.asarray(m).sum())), x),
    "Mask.compare": lambda x, _, v: np.asarray(px.Mask.compare(x, "<", v)),
    "Mask.between": lambda x, _, v: np.asarray(px.Mask.between(1, x, v)),
}
# How to label an array, and how to put it in another order.
KINDS = {
    "index": (lambda a: pd.Series(a[1], list("abc")), lambda a: a.iloc[::-1]),
    "rows": (pd.DataFrame, lambda a: a.iloc[::-1]),
    "columns": (pd.DataFrame, lambda a: a.iloc[:, ::-1]),
    "dimensions": (lambda a: xr.DataArray(a, dims=("y", "x")), lambda a: a.T),
    "coordinates": (lambda a: xr.DataArray(a[1], {"x": [5, 6, 7]}), lambda a: a[::-1]),
    "polars": (lambda a: pytest.importorskip("polars").DataFrame(a), lambda a: a[:, ::-1]),
}


@pytest.fixture(autouse=True)
def _strict(monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CALLS)
def test_masks_and_values(name, kind):
    (label, reorder), call = KINDS[kind], CALLS[name]
    x, mask, values = map(label, (X, X % 4 > 0, X.T))
    check(call(x, mask, values), call(*map(np.asarray, (x, mask, values))))
    with pytest.raises(ValueError, match=f"^{name.split()[0]}: .* disagree"):
        call(x, reorder(mask), reorder(values))


def test_a_mask_over_one_axis():
    raster, table = xr.DataArray(X, dims=("y", "x")), pd.DataFrame(X, list("pqr"), list("abc"))
    for x, columns, rows in [
        (raster, xr.DataArray(ENDS, dims="x"), xr.DataArray(ENDS, dims="y")),
        (table, pd.Series(ENDS, table.columns), pd.Series(ENDS, table.index)),
    ]:
        check(px.masked_fill(x, columns, 0), X * ~ENDS)
        check(px.compress_grad(rows, x, x[::2], 0), X * ENDS[:, None])
        check(px.masked_sum_grad(x, columns, rows * 2.0, 1), np.outer(ENDS, ENDS) * 2.0)
        for attempt in [
            lambda x=x, rows=rows: px.masked_fill(x, rows, 0),
            lambda x=x, columns=columns: px.compress_grad(columns, x, X[::2], 0),
            lambda x=x, columns=columns: px.masked_sum_grad(x, True, columns * 2.0, 1),
        ]:
            with pytest.raises(ValueError, match="disagree"):
                attempt()


def test_a_gradient_has_the_labels_of_its_indices():
    indices, table = pd.Series([1, 1, 0], list("pqr")), pd.DataFrame(X, list("pqr"), list("abc"))
    check(px.take_grad(X, indices, table, 0), px.take_grad(X, [1, 1, 0], X, 0))
    for grad, axis in (table[::-1], 0), (table, 1):
        with pytest.raises(ValueError, match="disagree"):
            px.take_grad(X, indices, grad, axis)


def test_rows_have_the_labels_of_what_is_selected():
    x = pd.Series([1.0, 2.0, 3.0], list("abc"))
    check(px.masked_scatter(x, ENDS, -x[ENDS]), [-1.0, 2, -3])
    check(px.masked_select_grad(x, ENDS, x[ENDS]), [1.0, 0, 3])
    check(px.Mask(ENDS).decompress(-x[ENDS], x), [-1.0, 2, -3])
    check(px.masked_scatter(pd.DataFrame(X), X < 1, x), np.maximum(X, 1))
    for source in (x, x[ENDS].iloc[::-1], pd.Series([7.0, 8.0])):
        with pytest.raises(ValueError, match="masked_scatter: source and x disagree"):
            px.masked_scatter(x, ENDS, source)


def test_a_mask_keeps_the_labels_of_the_leading_axes():
    table = pd.DataFrame(X, list("pqr"), list("abc"))
    rows = px.Mask(table % 6 == 0).any(1)
    check(rows.compress(table), X[ENDS])
    check(rows.decompress(table[ENDS]), X * ENDS[:, None])
    check(px.Mask(table >= 0).decompress(pd.DataFrame(np.ones((9, 2)))), np.ones((3, 3, 2)))
    check(rows.reshape(3).compress(table.iloc[::-1]), X[ENDS][::-1])
    for attempt in [
        lambda: rows.compress(table.iloc[::-1]),
        lambda: rows.decompress(table[ENDS].iloc[::-1]),
        lambda: px.masked_fill(table, rows, 0),
    ]:
        with pytest.raises(ValueError, match="disagree"):
            attempt()


def test_numpys_functions_go_by_position():
    x = pd.Series([1, 2, 3], list("abc"))
    check(px.where(x > 1, x.iloc[::-1], 0), [0, 2, 1])


def test_labels_count_beside_units_and_nulls():
    ids = pd.Series([1, None, 3], dtype="Int64")
    lengths = xr.DataArray(X * pytest.importorskip("astropy.units").m, dims=("y", "x"))
    for x, mask in [(ids, (ids > 1).iloc[::-1]), (lengths, xr.DataArray(ENDS, dims="y"))]:
        with pytest.raises(ValueError, match="masked_sum: x and mask disagree"):
            px.masked_sum(x, mask)
