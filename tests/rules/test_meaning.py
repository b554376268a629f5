"""A type that carries more than its values gets its own result, or a refusal by name."""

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
        (lambda: px.masked_fill(x, ENDS, x, out=plain), "masked_fill: x is a"),
        (
            lambda: px.flatnonzero(ENDS, size=3, fill_value=x[1:2].reshape(())),
            "flatnonzero: fill_value",
        ),
        (lambda: px.where_grad(ENDS, 0.0, x, x), "where_grad: out_grad is a"),
    ]:
        with pytest.raises(TypeError, match=f"^{start}.*would be lost"):
            attempt()
    assert not plain.any()


def test_values_and_outs_convert_as_the_type_does():
    x = scaled([1.0, 2.0, 3.0])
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


def test_masked_arrays_are_refused_with_safe_advice():
    x = np.ma.array([1.0, 2.0, 3.0], mask=~ENDS)
    with pytest.raises(TypeError, match=r"mask is a MaskedArray.*False for a condition"):
        px.masked_select(x.data, x > 2)
    for hidden in ([x, x], [1.0, np.ma.masked, 3.0]):
        with pytest.raises(TypeError, match="masked_select: x is a list"):
            px.masked_select(hidden, ALL)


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
        assert items(px.where(ENDS, ids, 0)) == [BIG, 0, 7]
        assert items(px.concatenate([ids, ids])) == [BIG, None, 7] * 2
        assert items(ids) == [BIG, None, 7]
    with pytest.raises(TypeError, match="where: x is a"):
        px.where(ENDS, ids, 0.5)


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
    with pytest.raises(TypeError, match=r"masked_select: x is a \w+, whose large integers"):
        px.masked_select(mixed, True)
    check(px.masked_select(make({"id": [1, 2], "value": [0.5, 1.5]}), True), [1, 0.5, 2, 1.5])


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
    with pytest.raises(TypeError, match="masked_fill: value is a Scaled"):
        px.masked_fill(x, ENDS, scaled(np.ones(3)))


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
    for library in COLUMNS[:3]:
        assert px.masked_sum(column(library, [BIG, None, 2]), ALL) == BIG + 2
        assert px.masked_mean(column(library, [1, None, 2]), ALL) == 1.5
        assert px.masked_sum(np.arange(1, 4), column(library, [True, None, True])) == 4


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
