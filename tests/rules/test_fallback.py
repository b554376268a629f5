"""Whatever else NumPy accepts gives NumPy's result, and PXOPS_STRICT tells when NumPy made it."""

import re

import cases
import numpy as np
import pytest
from cases import call, check
from paths import each

import pxops as px

ODD_DTYPES = [
    np.dtype("f4").newbyteorder(),
    np.dtype("i2").newbyteorder(),
    *map(np.dtype, (object, "U3", "S2", "T", [("a", "i2"), ("b", "f8")])),
]
# Where a long double is a double, it may as well have kernels.
if np.dtype(np.longdouble).itemsize > 8:
    ODD_DTYPES.append(np.dtype(np.longdouble))
MOVING = [
    *(name for name in cases.FUNCTIONS if "nonzero" not in name),
    *("Mask.compress", "Mask.decompress"),
]
X = np.arange(6.0).reshape(2, 3)
MASK = X % 2 == 0


@pytest.fixture(autouse=True)
def _lenient(monkeypatch):
    monkeypatch.delenv("PXOPS_STRICT", raising=False)


def with_data(convert, case):
    """Its arguments converted, but for indices."""
    args = cases.mapped(convert, case.args)
    return (args[0], case.args[1], *args[2:]) if case.name.startswith("take") else args


def same_values(got, expected, label=""):
    """As `check`, for dtypes with padding or pointers among their bytes."""
    if isinstance(expected, tuple):
        assert isinstance(got, tuple), label
        for pair in zip(got, expected, strict=True):
            same_values(*pair, label)
        return
    assert type(got) is type(expected), label
    assert getattr(got, "dtype", None) == getattr(expected, "dtype", None), label
    assert np.shape(got) == np.shape(expected), label
    assert np.asanyarray(got).tolist() == np.asanyarray(expected).tolist(), label


@pytest.mark.parametrize("dtype", ODD_DTYPES, ids=str)
@pytest.mark.parametrize("name", MOVING)
def test_dtypes_without_kernels(name, dtype):
    def convert(array):
        return array if array.dtype == bool else np.asarray(array % 7).astype(dtype)

    calls = list(cases.calls("u1", (4, 5), names=name))
    if name in cases.ALWAYS_ADD and dtype.kind not in "fiO":
        one = np.ones((), dtype)
        args = (0.0, MASK, one) if name.endswith("grad") else (one, MASK)
        args = (X[0], [0], one[None]) if name.startswith("take") else args
        with pytest.raises(TypeError, match=f"^{name}: .*sum"):
            getattr(px, name)(*args)
        return
    # Only the first call of each function neither adds nor promotes its data.
    for usual in calls if dtype.kind in "fiO" else calls[:1]:
        case = cases.Case(name, with_data(convert, usual), usual.kwargs)
        same_values(case.run(), case.expected, case)
        if name in cases.MASK_POSITION:
            same_values(case.run(packed=True), case.expected, case)
        # A total is a scalar, which is no model for an `out`.
        if case.takes_out and isinstance(case.expected, (tuple, np.ndarray)):
            out = cases.mapped(np.empty_like, case.expected)
            result = case.run(out=out)
            assert all(a is b for a, b in zip(each(result), each(out), strict=True)), case
            same_values(result, case.expected, case)


@pytest.mark.parametrize("dtype", [d for d in ODD_DTYPES if d.names is None], ids=str)
def test_conditions_without_kernels(dtype):
    a = np.zeros(X.shape, dtype)
    a[MASK] = np.ones(1, dtype)
    for name in ("nonzero", "flatnonzero", "count_nonzero"):
        same_values(getattr(px, name)(a), getattr(np, name)(a))
    check(px.where(a, X, -1), np.where(MASK, X, -1))
    check(px.masked_select(X, a), X[MASK])
    check(px.Mask(a), MASK)


@pytest.mark.parametrize("dtype", [d for d in ODD_DTYPES if d.names is None], ids=str)
def test_comparisons_without_kernels(dtype):
    a = np.arange(40_000).reshape(200, 200).astype("i2").astype(dtype)
    check(px.Mask.compare(a, ">=", a[7]), a >= a[7])
    check(px.Mask.between(a, a[1, 1], a[9, 9]), (a >= a[1, 1]) & (a <= a[9, 9]))


@pytest.mark.parametrize("name", [*MOVING, "nonzero", "flatnonzero", "count_nonzero"])
def test_strict_mode_refuses_them_with_the_reason(monkeypatch, name):
    *_, usual = cases.calls("i2", (4, 5), names=name)
    if name in ("flatnonzero", "where"):
        usual = list(cases.calls("i2", (4, 5), names=name))[1]
    args = with_data(lambda a: a if a.dtype == bool else a.astype(object), usual)
    monkeypatch.setenv("PXOPS_STRICT", "1")
    with pytest.raises(NotImplementedError, match=f"{name}: .*object"):
        usual.function(*args, **usual.kwargs)
    monkeypatch.setenv("PXOPS_STRICT", "0")
    same_values(
        usual.function(*args, **usual.kwargs), cases.Case(name, args, usual.kwargs).expected
    )


@pytest.mark.parametrize("name", [n for n in cases.NAMES if n not in ("unstack", "Mask.from_bits")])
def test_lists_and_scalars_are_converted_even_in_strict_mode(monkeypatch, name):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    for case in cases.calls("i8", (4, 5), names=name, seed=1):
        operands = []
        cases.mapped(operands.append, case.args)
        # An empty list has lost its dtype.
        if all(array.size for array in operands):
            check(case.run(np.ndarray.tolist), case.expected, case)


def test_a_total_of_objects_goes_to_out():
    out = np.empty((), object)
    assert px.masked_sum(X.astype(object), MASK, out=out) is out
    assert out.item() == 6


class Tagged(np.ndarray):
    pass


def numpy_calls(a):
    return [
        call("where", MASK, a, 0.0),
        call("where", a),
        call("compress", [True, False], a, 0),
        call("nonzero", a),
        call("flatnonzero", a),
        call("count_nonzero", a, 0),
        call("concatenate", [a, a], 1),
        call("stack", [a, a], 0),
        call("unstack", a),
        call("diagonal", a),
    ]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [lambda: X.view(Tagged), lambda: np.matrix(X)])
def test_subclasses_get_numpy_s_result(kind):
    for case in numpy_calls(kind()):
        try:
            expected = getattr(np, case.name)(*case.args)
        except (ValueError, TypeError) as error:
            with pytest.raises(type(error), match=re.escape(str(error))):
                case.run()
        else:
            same_values(case.run(), expected, case)


def test_subclasses_are_data_for_the_other_functions():
    check(px.masked_select(X.view(Tagged), MASK.view(Tagged)), X[MASK])
    out = np.empty_like(X).view(Tagged)
    assert px.masked_fill(X, MASK, 9, out=out) is out
    check(out, np.where(MASK, 9, X))


def test_array_function_is_honoured(monkeypatch):
    class Duck:
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    for case in numpy_calls(Duck()):
        assert case.run() == getattr(np, case.name)(*case.args)
    monkeypatch.setenv("PXOPS_STRICT", "1")
    with pytest.raises(NotImplementedError, match="Duck"):
        px.where(MASK, Duck(), 0)


def test_objects_that_convert_to_arrays():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return X

    for kind in (Wrapped(), memoryview(X)):
        check(px.where(MASK, kind, 0), np.where(MASK, X, 0))
        check(px.masked_select(kind, MASK), X[MASK])
        check(px.stack([kind, kind]), np.stack([X, X]))


def test_memory_maps_use_the_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    mapped = np.memmap(tmp_path / "array", X.dtype, "w+", shape=X.shape)
    mapped[...] = X
    for case in numpy_calls(mapped):
        check(case.run(), getattr(np, case.name)(*case.args), case)
    assert px.masked_fill(mapped, MASK, -1, out=mapped) is mapped
    mapped.flush()
    check(np.fromfile(tmp_path / "array").reshape(X.shape), np.where(MASK, -1, X))


def test_pandas_objects():
    pandas = pytest.importorskip("pandas")
    series, frame = pandas.Series([3.0, 0.0, 5.0], list("abc")), pandas.DataFrame(X)
    for case in [
        call("where", series > 1, series, -1),
        call("where", frame > 1, frame, -1),
        call("where", series > 1, series.astype("category"), -1),
        call("compress", series > 1, series),
        call("flatnonzero", series),
        call("count_nonzero", frame, 0),
        call("stack", [series, series]),
        call("stack", pandas.Series([X, X], [5, 7])),
        call("concatenate", [frame, frame]),
        call("diagonal", frame),
    ]:
        same_values(case.run(), getattr(np, case.name)(*case.args), case)
    check(px.masked_select(series, series > 1), np.array([3.0, 5.0]))
    check(px.Mask(series > 1) & (series < 4), np.array([True, False, False]))
    check(px.masked_select_grad(frame, frame > 4, np.ones(1)), 1.0 * (X > 4))


def test_paddle_tensors():
    paddle = pytest.importorskip("paddle")
    x = paddle.to_tensor(X)
    same_values(px.masked_select(x, paddle.to_tensor(MASK)), X[MASK])
    same_values(px.where(MASK, x, 0), np.where(MASK, X, 0))
    with pytest.raises(TypeError, match="bfloat16"):
        px.masked_select(x.astype("bfloat16"), MASK)
    with pytest.raises(TypeError, match="gradient"):
        px.stack([paddle.to_tensor(X, stop_gradient=False)])
