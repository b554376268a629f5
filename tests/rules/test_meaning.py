"""A type that carries more than its values gets its own result, or a refusal by name."""

from datetime import UTC, date, datetime

import cases
import numpy as np
import pytest
from cases import check

import pxops as px

need = pytest.importorskip
ENDS, ALL = np.array([True, False, True]), np.ones(3, bool)
BIG = 2**53 + 1


@pytest.fixture(autouse=True)
def _lenient(monkeypatch):
    monkeypatch.delenv("PXOPS_STRICT", raising=False)


class Scaled(np.ndarray):
    """Stores `values / scale`, and converts what is assigned to it."""

    def __array_finalize__(self, parent):
        self.scale = getattr(parent, "scale", 1.0)

    def __setitem__(self, index, value):
        physical = np.asarray(value) * getattr(value, "scale", 1.0)
        super().__setitem__(index, physical / self.scale)

    def __gt__(self, other):
        return np.asarray(self) * self.scale > other


def scaled(values, scale=0.5):
    array = np.asarray(np.divide(values, scale)).view(Scaled)
    array.scale = scale
    return array


def physical(array):
    assert type(array) is Scaled
    return np.asarray(np.asarray(array) * array.scale)


def column(library, values):
    if library in ("polars", "pyarrow"):
        return getattr(need(library), "array" if library == "pyarrow" else "Series")(values)
    pd, arrow = need("pandas"), need("pyarrow").array(values)
    dtype = pd.ArrowDtype(arrow.type) if "pyarrow" in library else None
    return pd.Series(pd.array(values, dtype), range(len(values), 0, -1))


def items(array):
    values = array.to_pylist() if hasattr(array, "to_pylist") else list(array)
    return [None if str(value) in ("<NA>", "nan") else value for value in values]


COLUMNS = ["pandas numpy_nullable", "pandas pyarrow", "polars", "pyarrow"]
NUMPY_LACKS = [
    name
    for name in [*cases.FUNCTIONS, "Mask.compress", "Mask.decompress"]
    if not hasattr(np, name) and not name.startswith(("masked_sum", "masked_mean"))
]


def carriers():
    yield pytest.param(lambda: (scaled, physical), id="subclass")
    yield pytest.param(
        lambda: _quantities(need("astropy.units").Quantity, "to_value"), id="astropy"
    )
    yield pytest.param(lambda: _quantities(need("pint").UnitRegistry().Quantity, "m_as"), id="pint")


def _quantities(make, read):
    return (lambda values: make(values, "m")), (lambda q: np.asarray(getattr(q, read)("m")))


@pytest.mark.parametrize("kind", list(carriers()))
@pytest.mark.parametrize("name", NUMPY_LACKS)
def test_every_function_keeps_the_type(name, kind):
    wrap, unwrap = kind()
    served = 0
    for case in cases.calls("f8", (4, 5), names=name):
        args = cases.mapped(
            lambda a: np.arange(a.size, dtype=float).reshape(a.shape) if a.dtype == float else a,
            case.args,
        )
        expected = cases.Case(name, args, case.kwargs).expected
        args = cases.mapped(lambda a: wrap(a) if a.dtype == float else a, args)
        try:
            result = case.function(*args, **case.kwargs)
        except (TypeError, ValueError) as error:
            # Either the unit refuses a bare number, or the gradient is a sum.
            is_own = type(error).__module__ != "builtins"
            assert is_own or str(error).startswith(f"{name}: "), case  # noqa: PT017
        else:
            served += 1
            check(result, expected, case, unwrap)
    assert served


@pytest.mark.parametrize("kind", list(carriers()))
def test_a_plain_result_or_out_does_not_swallow_what_is_carried(kind):
    wrap, _ = kind()
    x, plain = wrap(np.arange(3.0)), np.zeros(3)
    for attempt, start in [
        (lambda: px.masked_fill(plain, ENDS, x), "masked_fill: value is a"),
        (lambda: px.masked_scatter(plain, ENDS, x), "masked_scatter: source is a"),
        (lambda: px.masked_scatter(plain, ENDS, [x[:1], x[1:2]]), "masked_scatter: source is a"),
        (lambda: px.Mask.compare([x, plain], "==", 1), "Mask.compare: x is a list"),
        (lambda: px.masked_select([x, plain], True), "masked_select: x is a list"),
        (lambda: px.masked_fill(x, ENDS, x, out=plain), "masked_fill: the result for a plain"),
        (
            lambda: px.flatnonzero(ENDS, size=3, fill_value=x[1:2].reshape(())),
            "flatnonzero: fill_value",
        ),
    ]:
        with pytest.raises(TypeError, match=f"^{start}.*would be lost"):
            attempt()
    assert not plain.any()


def test_values_and_outs_convert_as_the_type_does():
    x = scaled([1.0, 2.0, 3.0])
    with pytest.raises(TypeError, match="where_grad: out_grad is a Scaled"):
        px.where_grad(ENDS, 0.0, x, x)
    check(physical(px.masked_fill(x, ENDS, 7)), [7.0, 2, 7])
    check(physical(px.masked_scatter(x, ENDS, scaled([8.0, 9.0], 4))), [8.0, 2, 9])
    check(physical(px.masked_select(x, ENDS, size=3, fill_value=5)), [1.0, 3, 5])
    check(px.Mask.compare(x, ">", 2), [False, False, True])
    out = scaled(np.zeros(3), 4)
    assert px.masked_fill(np.ones(3), ENDS, 8, out=out) is out
    check(physical(out), [8.0, 1, 8])
    with pytest.raises(ValueError, match="masked_fill: out has the wrong shape"):
        px.masked_fill(x, ENDS, 8, out=scaled(np.zeros((2, 3))))


@pytest.mark.parametrize("library", ["astropy", "pint"])
def test_units(library):
    is_pint = library == "pint"
    q = need("pint").UnitRegistry().Quantity if is_pint else need("astropy.units").Quantity
    metres, read = _quantities(q, "m_as" if is_pint else "to_value")
    x = metres(np.array([1.0, 2.0, 3.0]))
    check(px.Mask.between(x, q(150, "cm"), q(0.0025, "km")), [False, True, False])
    check(px.Mask.compare(q(150, "cm"), "<", x), [False, True, True])
    check(px.Mask.isfinite(x), ALL)
    check(read(px.masked_scatter(x, ENDS, [q(1.0, "km"), q(50.0, "cm")])), [1000, 2, 0.5])
    check(read(px.Mask(ENDS).decompress(x[:2], q(1, "km"))), [1.0, 1000, 2])
    check(px.masked_select(np.arange(3), x - x[0]), [1, 2])
    with pytest.raises((TypeError, ValueError), match="onvert"):
        px.masked_fill(x, ENDS, q(1, "s"), out=x)
    with pytest.raises(TypeError, match="where: the result for a plain out"):
        px.where(ENDS, x, x, out=np.zeros(3))
    assert px.masked_fill(x, ENDS, q(2, "km"), out=x) is x
    check(read(x), [2000.0, 2, 2000])
    labelled = need("xarray").DataArray(x)
    check(read(px.masked_select(labelled, ENDS)), [2000.0, 2000])
    check(read(px.where(ENDS, labelled, q(1.0, "km"))), [2000.0, 1000, 2000])


def test_masks_of_other_types():
    x = need("astropy.utils.masked").Masked(np.array([1.0, 999.0, 3.0]), mask=~ENDS)
    check(px.masked_select(x, ALL).mask, ~ENDS)
    check(px.diag_embed(x).mask, np.diag(~ENDS))
    check(px.Mask.compare(x, ">", 2), [False, False, True])
    check(px.masked_select(np.arange(3), x > 2), [2])
    check(px.masked_scatter(x, ENDS, x).mask, [False, True, True])
    with pytest.raises(TypeError, match="masked_fill: value is a MaskedConstant"):
        px.masked_fill(scaled(np.ones(3)), ENDS, np.ma.masked)
    px.masked_fill(np.zeros(3), ENDS, 1, out=x)
    assert not x.mask.any()


class Variable:
    """As in a netCDF file."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_equal(self.values, -999)


def test_a_masked_array_from_dunder_array():
    holed = Variable([1, -999, 3])
    assert px.masked_select(holed, ALL).tolist() == [1, None, 3]
    assert px.where(ALL, holed, 0.5).tolist() == [1, None, 3]
    assert px.concatenate([np.array([0.5]), holed]).tolist() == [0.5, 1, None, 3]
    check(px.Mask.compare(holed, "<", 2), [True, False, False])
    check(px.flatnonzero(holed), [0, 2])
    assert type(px.masked_select(Variable([1, 2, 3]), ALL)) is np.ndarray


def same_masked(got, expected):
    assert type(got) is np.ma.MaskedArray
    assert (got.dtype, got.tolist()) == (expected.dtype, expected.tolist())


def test_masked_arrays_in_numpys_functions_are_as_in_np_ma():
    x = np.ma.array([[1, -999, 3], [4, 5, -999]], "i2", mask=[[0, 1, 0], [0, 0, 1]])
    plain = np.ones((2, 3), "f4")
    for name, *args in [
        ("where", ENDS, x, plain),
        ("where", ENDS, plain, x),
        ("where", x > 3, plain, plain),
        ("where", ENDS, x, np.ma.masked),
        ("concatenate", [plain, x], 1),
        ("concatenate", [x, x], None),
        ("concatenate", x),
        ("stack", [x, plain], -1),
        ("compress", ENDS, x, 1),
    ]:
        same_masked(getattr(px, name)(*args), getattr(np.ma, name)(*args))
    same_masked(px.stack([x], dtype="f8"), x[None].astype("f8"))
    same_masked(px.unstack(x, copy=True)[1], x[1])
    check(px.where(x), np.ma.where(x))
    assert px.count_nonzero(x) == 4
    out = np.ma.zeros((4, 3))
    assert px.concatenate([x, x], out=out) is out
    same_masked(out, np.ma.concatenate([x, x]).astype(float))
    with pytest.raises(TypeError, match="concatenate: the result for a plain out is a MaskedArray"):
        px.concatenate([x, x], out=out.data)
    with pytest.raises(TypeError, match="stack: Cannot cast"):
        px.stack([np.ma.ones(3)], out=np.zeros((1, 3), int))


def test_masked_arrays_in_the_other_functions():
    x = np.ma.array([1.0, -999.0, 3.0], mask=~ENDS, fill_value=-999)
    assert px.masked_select(x, ALL).filled().tolist() == [1, -999, 3]
    assert px.masked_fill(x, [1, 0, 0], np.ma.masked).tolist() == [None, None, 3]
    assert px.masked_scatter(np.zeros(3), ENDS, x).tolist() == [1, 0, None]
    assert px.masked_fill_grad(x, ALL, 0.0, x)[1].mask
    assert px.masked_select([x, x], ALL).tolist() == [1, None, 3] * 2
    assert px.masked_mean(x, ALL) == px.masked_mean([1.0, np.ma.masked, 3.0], ALL) == 2
    check(px.masked_select(np.arange(3), x < 2), [0])
    check(px.Mask.compare(x, "<", 2), [True, False, False])
    records = np.ma.array([(1, 2.0), (3, 4.0)], "i2,f4", mask=[(0, 1), (0, 0)])
    assert px.concatenate([records, records.data]).tolist() == [(1, None), (3, 4), (1, 2), (3, 4)]
    assert px.masked_fill(x, ~ENDS, 2, out=x) is x
    assert x.tolist() == [1, 2, 3]


def test_what_a_mask_hides_need_not_fit():
    for dtype, hidden in ("i2", -99999), ("f4", 1e300):
        x, values = np.ma.zeros(3, dtype), np.ma.masked_equal([1, hidden, 2], hidden)
        for store in (px.masked_fill, px.masked_scatter):
            same_masked(store(x, True, values), np.ma.array([1, 0, 2], dtype, mask=~ENDS))


def test_a_hard_mask_stays():
    x = np.ma.array([1, 2, 3], mask=~ENDS, hard_mask=True)
    for result in (px.masked_fill(x, True, 9), px.masked_scatter(x, True, [9, 9, 9])):
        assert (result.tolist(), result.hardmask) == ([9, None, 9], True)
    assert px.masked_select(x, ENDS, size=3, fill_value=9).tolist() == [1, 3, 9]
    assert px.take(x, [1, 0, 5], mode="fill", fill_value=9).tolist() == [None, 1, 9]
    assert px.Mask(ALL).decompress(x, 9).hardmask


def test_a_column_refuses_a_fraction_among_its_integers():
    with pytest.raises(TypeError, match="masked_fill: x is a Series"):
        px.masked_fill(need("pandas").Series([1, None, 3], dtype="Int64"), ENDS, 1.5)


# The mask leaves out the middle one of three.
LEAVING_OUT = {
    "masked_select": lambda x: px.masked_select(x, ENDS, size=3),
    "masked_fill": lambda x: px.masked_fill(x, ~ENDS, 5),
    "masked_fill's value": lambda x: px.masked_fill(np.zeros(3, "i4"), ENDS, x),
    "masked_scatter": lambda x: px.masked_scatter(x, ~ENDS, [5]),
    "masked_scatter's source": lambda x: px.masked_scatter(np.zeros(3, "i4"), ~ENDS, x),
    "where": lambda x: px.where(ENDS, x, 0),
    "where's y": lambda x: px.where(~ENDS, 0.5, x),
    "where_grad": lambda x: px.where_grad(ENDS, 0, 0, x, needs=(True, False))[0],
    "compress": lambda x: px.compress(ENDS, x, out=np.empty(2, "i4")),
    "Mask.compress": lambda x: px.Mask(ENDS).compress(x),
    "Mask.decompress": lambda x: px.Mask(~ENDS).decompress(np.ones(1, "i4"), x),
    "Mask.compare": lambda x: np.asarray(px.Mask.compare(x, ">", 2**31 - 1.5) & ENDS),
    "masked_sum": lambda x: px.masked_sum(x, ENDS),
    "masked_sum's dtype": lambda x: px.masked_sum(x, ENDS, [0], dtype="f4", keepdims=True),
    "masked_mean": lambda x: px.masked_mean(x, [ENDS, ENDS], 1),
}


@pytest.mark.parametrize("library", COLUMNS)
@pytest.mark.parametrize("name", LEAVING_OUT)
def test_a_null_that_is_not_selected_has_no_say(name, library, monkeypatch):
    full = np.array([2**31 - 1, 1, 2**31 - 2], "i4")
    x = need("pyarrow").array(full, mask=~ENDS)
    if library == "polars":
        x = need("polars").Series(x)
    elif library != "pyarrow":
        dtype = "int32[pyarrow]" if "pyarrow" in library else "Int32"
        x = need("pandas").Series(x.to_pylist(), dtype=dtype)
    monkeypatch.setenv("PXOPS_STRICT", "1")
    got, expected = LEAVING_OUT[name](x), LEAVING_OUT[name](full)
    assert type(got) is type(expected)
    check(got, expected)


@pytest.mark.parametrize("library", COLUMNS)
def test_text_with_nulls(library):
    words = column(library, ["a", None, "c"])
    check(px.Mask.compare(words, ">", "b"), [False, False, True])
    assert items(px.masked_fill(words, ~ENDS, "longer")) == ["a", "longer", "c"]
    assert items(px.masked_fill(column(library, ["a"]), True, "longer")) == ["longer"]


@pytest.mark.parametrize("library", COLUMNS)
def test_arrows_scalars_are_their_values(library):
    pa = need("pyarrow")
    x, two, null = np.array([1, 2, 3], "i1"), pa.scalar(2, pa.int8()), pa.scalar(None, pa.int8())
    for own in (x, column(library, [1, 2, None])):
        check(px.Mask.compare(own, "==", two), ~ENDS)
        check(px.Mask.between(own, pa.scalar(1.5), two), ~ENDS)
        check(px.Mask.compare(own, "!=", null), ~ALL)
    for words in (np.array(list("abc")), column(library, ["a", "b", None])):
        check(px.Mask.compare(words, "==", pa.scalar("b")), ~ENDS)
    check(px.Mask.compare(list(pa.array(x)), "==", 2), ~ENDS)
    check(px.where(ENDS, two, x), np.full(3, 2, "i1"))
    check(px.where(pa.scalar(0), 0, x), x)
    assert px.masked_fill(x, ENDS, null).tolist() == [None, 2, None]
    days = np.arange(3).astype("M8[ns]")
    check(px.Mask.compare(days, "==", pa.array(days)[1]), ~ENDS)
    with pytest.raises(TypeError, match="'a' is not a number"):
        px.masked_fill(x, ENDS, pa.scalar("a"))
    with pytest.raises(TypeError, match="value is a TimestampScalar, whose time zone"):
        px.Mask.compare(days, "==", pa.scalar(1, pa.timestamp("ns", "CET")))


@pytest.mark.parametrize(("dtype", "error"), [(float, FloatingPointError), (object, TypeError)])
def test_a_value_may_hold_none_or_nan_where_it_is_not_selected(dtype, error):
    values, x = np.array([1, None, 3], dtype), np.zeros((2, 3), "i2")
    with np.errstate(invalid="raise"):
        for value in (values, need("pandas").Series(values)):
            check(px.masked_fill(x, ENDS, value), np.array([[1, 0, 3]] * 2, "i2"))
            check(px.Mask(~ENDS).decompress(x[0, :1], value), np.array([1, 0, 3], "i2"))
        rows = px.Mask(~ENDS).decompress(x[:1, :2], values[:, None])
        check(rows, np.array([[1, 1], [0, 0], [3, 3]], "i2"))
        with pytest.raises(error):
            px.masked_fill(x, [ENDS, ~ENDS], values, out=x)
    assert not x.any()


@pytest.mark.parametrize("library", COLUMNS)
def test_a_selected_integer_has_to_fit(library):
    values, x = column(library, [1, None, 300]), np.zeros(3, "i1")
    check(px.masked_fill(x, [True, False, False], values), np.array([1, 0, 0], "i1"))
    with pytest.raises(OverflowError, match=r"masked_fill.*300"):
        px.masked_fill(x, ENDS, values)


@pytest.mark.parametrize("library", COLUMNS)
def test_missing_values(library):
    ids, flags = column(library, [BIG, None, 7]), column(library, [True, None, False])
    assert items(px.masked_select(ids, ALL)) == [BIG, None, 7]
    assert items(px.Mask(ENDS).compress(ids)) == items(px.compress(ENDS, ids)) == [BIG, 7]
    check(px.Mask.isnan(ids), ~ENDS)
    check(px.Mask.isfinite(ids), ENDS)
    check(px.Mask.compare(column(library, [1, None, 7]), "!=", 7), [True, False, False])
    check(px.masked_select(np.arange(3), flags), [0])
    check(px.Mask(ALL) & flags, [True, False, False])
    check(px.flatnonzero(column(library, [0.5, None, 0.0])), [0])
    with pytest.raises(TypeError, match=r"masked_fill: value is a \w+, whose missing values"):
        px.masked_fill(np.arange(3), ALL, column(library, [1, None, 3]))
    small = column(library, [1, None, 3])
    assert items(np.asarray(px.diag_embed(small), object)[2]) == [0, 0, 3]
    check(px.concatenate([small, [4]]), np.concatenate([small, [4]]))
    if library != "pyarrow":
        check(px.Mask.compare(ids, "==", BIG - 1), ~ALL)
        assert items(px.masked_fill(ids, [False, False, True], 9)) == [BIG, None, 9]
        assert items(px.masked_fill(ids, [False, False, True], None)) == [BIG, None, None]
        assert items(px.where(ENDS, ids, 0)) == [BIG, 0, 7]
        assert items(px.concatenate([ids, ids])) == [BIG, None, 7] * 2
        assert items(ids) == [BIG, None, 7]
    with pytest.raises(TypeError, match="concatenate: arrays is a"):
        px.concatenate([ids, np.ones(1, "i1")])
    objects = np.array(list("abc"), object)
    assert (
        px.masked_select(objects, flags).tolist() == px.compress(flags, objects).tolist() == ["a"]
    )
    assert px.where(flags, objects, None).tolist() == ["a", None, None]


@pytest.mark.parametrize("library", COLUMNS)
def test_full_columns_run_on_the_kernels(library, monkeypatch):
    ids, flags = column(library, [BIG, 0, 7]), column(library, ENDS.tolist())
    monkeypatch.setenv("PXOPS_STRICT", "1")
    result = px.masked_select(ids, flags)
    assert type(result) is np.ndarray
    check(result, [BIG, 7])


def test_a_subclass_that_adds_nothing_runs_on_the_kernels(monkeypatch):
    class Bare(np.ndarray):
        """Only a name."""

    monkeypatch.setenv("PXOPS_STRICT", "1")
    check(px.masked_select(np.arange(3).view(Bare), ENDS), [0, 2])
    with pytest.raises(NotImplementedError, match="Scaled"):
        px.masked_select(scaled(np.ones(3)), ENDS)


def test_category_order_and_time_zones():
    pd, pl = need("pandas"), need("polars")
    words, order = ["low", "high", "mid"], ["low", "mid", "high"]
    for x in (
        pd.Series(pd.Categorical(words, order, True)),
        pl.Series(words, dtype=pl.Enum(order)),
    ):
        check(px.Mask.compare(x, ">=", "mid"), [False, True, True])
        assert px.masked_select(x, ENDS).dtype == x.dtype
    with pytest.raises(TypeError, match=r"Mask\.compare: x is a Categorical, whose category order"):
        px.Mask.compare(pd.Categorical(words, order, True), ">", "other")
    times = pl.Series(pd.date_range("2020", periods=3, tz="CET"))
    assert px.masked_select(times, ENDS).dtype == times.dtype


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_tables(library):
    make = getattr(need(library), "table" if library == "pyarrow" else "DataFrame")
    mixed = make({"id": [BIG, 2, 3], "value": [0.5, 1.5, 2.5]})
    assert items(px.Mask(ENDS).compress(mixed)["id"]) == [BIG, 3]
    assert items(px.compress(ENDS, mixed, 0)["id"]) == [BIG, 3]
    assert px.count_nonzero(mixed) == px.Mask.isfinite(mixed).count == 6
    for attempt in [
        lambda: px.masked_select(mixed, True),
        lambda: px.masked_sum(mixed, True),
        lambda: px.masked_fill(np.ones((3, 2)), True, mixed),
        lambda: px.concatenate([mixed, np.ones((1, 2))]),
        lambda: px.stack_grad(mixed),
    ]:
        with pytest.raises(TypeError, match=r"is a \w+, whose columns' own dtypes would be lost"):
            attempt()
    with pytest.raises(TypeError, match="stack: arrays"):
        px.stack(mixed)
    check(px.masked_select(make({"a": [1, 2], "b": [3, 4]}), True), [1, 3, 2, 4])


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize("rows", [[{"id": BIG, "price": 0.5}] * 3, [[BIG], [None], [1, 2]]])
def test_nested_columns_stay_nested(library, rows):
    nested = column(library, rows)
    table = getattr(need(library), "table" if library == "pyarrow" else "DataFrame")({"a": nested})
    for picked in (px.masked_select(nested, ENDS), px.Mask(ENDS).compress(table)["a"]):
        assert (picked.to_arrow() if library == "polars" else picked).to_pylist() == rows[::2]
    with pytest.raises(TypeError, match=r"masked_sum: x is a \w+, whose nested values"):
        px.masked_sum(nested, ENDS)


def test_astropys_tables_and_times():
    table = need("astropy.table").QTable({"length": [1, 2, 3] * need("astropy.units").m})
    assert px.Mask(ENDS).compress(table)["length"].to_value("cm").tolist() == [100, 300]
    times = need("astropy.time").Time([1, 2, 3], format="mjd")
    assert px.masked_select(times, ENDS).mjd.tolist() == [1, 3]


def test_rows_of_one_length_are_an_array():
    pl = need("polars")
    rows = pl.Series([[1, 2], [3, 4], [5, 6]], dtype=pl.Array(pl.Int64, 2))
    check(px.Mask(ENDS).compress(rows), [[1, 2], [5, 6]])
    holed = pl.Series([[BIG, 2], [None, 4], [5, 6]], dtype=rows.dtype)
    assert px.Mask(ENDS).compress(holed).to_list() == [[BIG, 2], [5, 6]]


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_numpys_dates_compare_with_their_like_only(unit):
    days = np.array(["2024-02-28", "2024-02-29", "NaT"], f"M8[{unit}]")
    like = {"D": date(2024, 2, 29), "s": datetime(2024, 2, 29)}.get(unit, days[1])
    for value in (like, need("pandas").Timestamp("2024-02-29")):
        check(px.Mask.compare(days, ">=", value), ~ENDS)
        check(px.Mask.compare(value, "==", days), ~ENDS)
    unlike = ["2024-02-29", b"2024-02-29", date(2024, 2, 29), datetime(2024, 2, 29)]
    for value in [*unlike, datetime(2024, 2, 29, tzinfo=UTC)]:
        if type(value) is not type(like) or getattr(value, "tzinfo", None):
            # xarray has no unit of days.
            for x in (
                days,
                np.ma.array(days),
                days if unit == "D" else need("xarray").DataArray(days),
            ):
                with pytest.raises(TypeError, match=r"Mask\.compare: value .*np\.datetime64"):
                    px.Mask.compare(x, "==", value)
            with pytest.raises(TypeError, match=r"Mask\.compare: x holds"):
                px.Mask.compare([value] * 3, "!=", days)


@pytest.mark.parametrize("zone", [None, "CET"])
def test_dates_in_columns_compare_as_their_library_does(zone):
    pd, pl = need("pandas"), need("polars")
    index = pd.DatetimeIndex(["2024-02-28", "2024-02-29", None], tz=zone).as_unit("ns")
    moment = index[1].to_pydatetime()
    for x in (index, pd.Series(index), pd.Series(index).convert_dtypes(dtype_backend="pyarrow")):
        check(px.Mask.compare(x, "==", moment), ~ENDS)
    for x in (index, pd.Series(index)):
        check(px.Mask.between(x, "2024-02-29", "2024-03"), ~ENDS)
    table = pd.DataFrame({"day": index[:2]})
    check(px.Mask.compare(table, "==", "2024-02-29"), [[False], [True]])
    times = pl.Series(index)
    check(px.Mask.compare(times, ">=", moment), ~ENDS)
    with pytest.raises(TypeError, match=r"Mask\.compare: x is a Series"):
        px.Mask.compare(times, "==", "2024-02-29")
    if zone:
        assert px.concatenate([times, times]).to_list() == times.to_list() * 2
        with pytest.raises(TypeError, match=r"Mask.compare: x .* whose time zone"):
            px.Mask.compare(times.to_arrow(), "==", moment)


@pytest.mark.parametrize("far", [np.datetime64("9999-12-31"), np.timedelta64(146000, "D")])
def test_a_column_compares_with_a_time_beyond_its_unit(far):
    times = np.arange(3).astype(f"{far.dtype.char}8[ns]")
    series = need("pandas").Series(times)
    for bound in (far, need("pandas").Series([far] * 3)):
        check(px.Mask.compare(series, "<", bound), ALL)
        check(px.Mask.between(series, times[1], bound), [False, True, True])
    with pytest.raises(OverflowError, match=r"Mask\.compare: a time is out of bounds"):
        px.Mask.compare(need("pyarrow").array(times), "<", far)


STORES = [
    px.masked_fill,
    lambda x, mask, value: px.Mask(~mask).decompress(x[1:2], value),
    lambda x, mask, value: px.masked_select(x, ~mask, size=3, fill_value=value)[[1, 0, 2]],
]


@pytest.mark.parametrize("store", STORES)
def test_pandas_times_are_stored_whole(store):
    pd = need("pandas")
    for code, value in [("M", pd.Timestamp(1500)), ("m", pd.Timedelta(1500))]:
        x = np.arange(3).astype(f"{code}8[ns]")
        check(store(x, ENDS, value), np.array([1500, 1, 1500], x.dtype))
        check(store(x, ENDS, pd.NaT), np.array([None, 1, None], x.dtype))
        check(px.masked_fill(x, ENDS, [value, 5, 2**62]), np.array([1500, 1, 2**62], x.dtype))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("far", [np.datetime64("9999-12-31"), datetime(1600, 1, 1), "9999-12"])
def test_a_stored_time_has_to_fit(store, far):
    with pytest.raises(OverflowError, match=r"cannot store \w+ as datetime64\[ns\]"):
        store(np.zeros(3, "M8[ns]"), ENDS, far)
    assert store(np.zeros(3, "M8[us]"), ENDS, far)[0] == np.datetime64(far)


def test_only_selected_times_have_to_fit():
    x, days = np.zeros(3, "M8[ns]"), np.array(["2024-02-29", "9999-12-31", "NaT"], "M8[D]")
    check(px.masked_fill(x, ENDS, days), np.array(["2024-02-29", 0, "NaT"], x.dtype))
    check(px.masked_scatter(x, ~ENDS, days), np.array([0, "2024-02-29", 0], x.dtype))
    for store in (px.masked_fill, px.masked_scatter):
        with pytest.raises(OverflowError, match=store.__name__):
            store(x, ALL, days, out=x)
    assert not x.view("i8").any()


def test_a_dataframe_is_no_sequence_of_its_labels():
    with pytest.raises(TypeError, match=r"concatenate: .*DataFrame"):
        px.concatenate(need("pandas").DataFrame([[11, 12], [13, 14]]), axis=None)


@pytest.mark.parametrize("kind", ["csr_array", "csr_matrix", "lil_array"])
def test_sparse_arrays(kind):
    dense = np.array([[0.0, 2.0], [3.0, 0.0]])
    x = getattr(need("scipy.sparse"), kind)(dense)
    check(px.masked_select(x, x > 0), [2.0, 3])
    check(px.masked_select(x, dense > 9), np.empty(0))
    check(px.Mask.compare(x, ">", 2), dense > 2)
    check(px.Mask([False, True]).compress(x).toarray(), dense[1:])
    check(px.masked_fill(x, dense > 2, 9).toarray(), [[0.0, 2], [9, 0]])
    assert px.count_nonzero(x) == 2


@pytest.mark.parametrize("library", ["torch", "dask.array"])
def test_beside_other_kinds(library):
    x = need(library).arange(3.0)
    check(px.masked_select(x, column("polars", [True, None, False])), np.asarray(x)[:1])
    for value in (scaled(np.ones(3)), scaled(1), np.ma.masked, np.ma.masked_all(3)):
        for store in (px.masked_fill, px.masked_scatter):
            with pytest.raises(TypeError, match=rf"{store.__name__}: \w+ is a .* would be lost"):
                store(x, [True, False, False], value)


def test_sums_keep_units_and_skip_what_is_missing():
    rows = np.array([[True], [False]])
    for make, read in [
        (need("astropy.units").Quantity, "to_value"),
        (need("pint").UnitRegistry().Quantity, "m_as"),
    ]:
        metres, read = _quantities(make, read)
        x = metres(np.array([[1.0, 2.0, 4.0], [8.0, np.nan, 16.0]]))
        check(read(px.masked_sum(x, ENDS)), 29.0)
        check(read(px.masked_mean(x, ENDS, 1, keepdims=True)), [[2.5], [12]])
        check(read(px.masked_sum(x[0], rows, 0)), [1.0, 2, 4])
        check(read(px.masked_sum_grad(x[0], ENDS, x[0, 1])), [2.0, 0, 2])
        check(read(px.masked_mean_grad(x, ENDS, x[:, 0], 1)), [[0.5, 0, 0.5], [4, 0, 4]])
        check(read(px.where_grad(ENDS, 0.0, 0.0, x[0])[0]), 5.0)
    for library in COLUMNS:
        assert px.masked_sum(column(library, [BIG, None, 2]), ALL) == BIG + 2
        assert px.masked_mean(column(library, [1, None, 2]), ALL) == 1.5
        assert px.masked_sum(np.arange(1, 4), column(library, [True, None, True])) == 4


@pytest.mark.parametrize("axis", [None, 0, [1]])
@pytest.mark.parametrize("function", [px.masked_sum, px.masked_mean])
def test_sums_are_as_exact_as_those_of_plain_numbers(function, axis, rng):
    x, mask = rng.random((3000, 3), "f4"), rng.random((3000, 3)) < 0.9
    units, expected = need("astropy.units"), function(x, mask, axis)
    for wrap, unwrap in [
        (lambda a: a * units.m, lambda q: q.to_value("m")),
        (lambda a: need("pint").Quantity(a, "m"), lambda q: q.m_as("m")),
        (lambda a: scaled(a, 1), np.asarray),
        (lambda a: np.ma.array(a, mask=~mask), np.asarray),
        (need("scipy.sparse").csr_array, np.asarray),
    ]:
        check(np.asarray(unwrap(function(wrap(x), mask, axis))), np.asarray(expected))
        assert unwrap(function(wrap(x), mask, axis, dtype="f8")).dtype == "f8"


def test_a_unit_decides_whether_it_has_a_total():
    pint = need("pint")
    degrees = pint.Quantity(np.array([10.0, 0.0, 20.0]), "degC")
    assert px.masked_mean(degrees, ENDS) == pint.Quantity(15, "degC")
    with pytest.raises(pint.OffsetUnitCalculusError):
        px.masked_sum(degrees, ENDS)


@pytest.mark.parametrize(
    "listed",
    [
        [True, False],
        [[True], [False]],
        [[[True, False], [False, False]]] * 3,
        [True, 2, 0.0],
        [[True, False], (False, True)],
        [[True, False], np.array([False, True])],
        [False, np.True_],
        [],
        [[], []],
    ],
)
def test_a_list_is_the_condition_that_numpy_reads(listed):
    np.testing.assert_array_equal(px.where(listed, 1, 0), np.where(listed, 1, 0), strict=True)


@pytest.mark.parametrize(
    "ragged", [[[True], [True, False]], [[True, True], [True]], [[True], True]]
)
def test_a_ragged_list_is_refused(ragged):
    with pytest.raises(ValueError, match="inhomogeneous"):
        px.Mask(ragged)
