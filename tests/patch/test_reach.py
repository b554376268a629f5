"""What is taken over at the real thresholds, and what is not."""

import numpy as np
import pytest
from eager import eagerly_patched, taken

import pxops as px

SHAPE = (600, 500, 4)
ROWS = np.random.default_rng(1).integers(-600, 600, 700)
PAIRS = tuple(np.random.default_rng(2).integers(0, 500, (2, 300_000)))


def assign(key, value):
    def call(x, m):
        x[key(m)] = value(x, m)
        return x

    return call


def increase(x, m):
    x[m] += 1
    return x


def in_place(function):
    return lambda x, m: function(x, m) or x


TAKEN = {
    "__getitem__": [
        lambda x, m: x[m],
        lambda x, m: x[m[..., 0]],
        lambda x, m: x[m[..., 0], 0],
        lambda x, m: x[None, m[..., 0], ...],
        lambda x, m: x.__getitem__(m),
        lambda x, m: np.ma.array(x, mask=~m)[m].filled(),
        lambda x, m: x[PAIRS],
        lambda x, m: x.reshape(4, -1)[:, PAIRS[0]],
        lambda x, m: x[np.ix_(ROWS, ROWS // 2)],
        lambda x, m: x[0, :2, :3][m.view("u1")],
        lambda x, m: np.take_along_axis(x, x.argsort(1), 1),
    ],
    "__setitem__": [
        assign(lambda m: m, lambda x, m: 0),
        assign(lambda m: m, lambda x, m: -x[m].astype("f8")),
        assign(lambda m: m[..., 0], lambda x, m: (255, 0, 0, 1)),
        assign(lambda m: (m[..., 0], 2), lambda x, m: np.nan),
        increase,
        assign(lambda m: PAIRS, lambda x, m: x.reshape(-1, 4) + 1),
        assign(lambda m: (*PAIRS, 1), lambda x, m: 0),
    ],
    "at": [
        in_place(lambda x, m: np.add.at(x, PAIRS, x.reshape(-1, 4) + 1)),
        in_place(lambda x, m: np.subtract.at(x, (*PAIRS, 0), 1)),
        # Floats stay with NumPy where it orders the two zeros, as on ARM.
        in_place(lambda x, m: np.minimum.at(x.view("i4"), ROWS[:600], (-x).view("i4"))),
    ],
    "take": [
        lambda x, m: np.take(x, ROWS // 2, axis=1),
        lambda x, m: x.take(PAIRS[0] * PAIRS[1]),
        lambda x, m: x.take(ROWS, 1, mode="wrap"),
    ],
    "where": [lambda x, m: np.where(m, x, 0), lambda x, m: np.where(m), lambda x, m: np.triu(x)],
    "copyto": [
        in_place(lambda x, m: np.copyto(x, 1, where=m)),
        lambda x, m: np.select([m, x > 0], [x, -x], 7),
        lambda x, m: np.nan_to_num(np.where(m, x, np.nan)),
        lambda x, m: np.ma.array(x, mask=m).filled(0),
    ],
    "nansum": [lambda x, m: np.nansum(np.where(m, x, np.nan), 0)],
    "nanmean": [lambda x, m: np.nanmean(x), lambda x, m: np.nanmean(x, axis=(0, 1), dtype=float)],
    "nanvar": [lambda x, m: np.nanvar(x, -1, ddof=1)],
    "nanstd": [lambda x, m: np.nanstd(x, axis=1, keepdims=True)],
    "nanmin": [lambda x, m: np.nanmin(x, -1)],
    "nanmax": [lambda x, m: np.nanmax(x, axis=(0, 1))],
    "reduce": [
        lambda x, m: m.sum(),
        lambda x, m: np.sum(m, axis=0),
        lambda x, m: m.any(-1),
        lambda x, m: np.all(m, axis=(0, 1)),
    ],
    "putmask": [in_place(lambda x, m: np.putmask(x, m, -x))],
    "place": [in_place(lambda x, m: np.place(x, m, -x[m]))],
    "extract": [lambda x, m: np.extract(m, x)],
    "compress": [
        lambda x, m: np.compress(m[0, :, 0], x, axis=1),
        lambda x, m: x.compress(m.ravel()),
        lambda x, m: np.ma.array(x, mask=m).compressed(),
    ],
    "choose": [lambda x, m: np.choose(m, [x, 0]), lambda x, m: (m + (x > 0) * 1).choose([1, x, 2])],
    "nonzero": [
        lambda x, m: np.nonzero(m),
        lambda x, m: x.nonzero(),
        lambda x, m: np.argwhere(m),
        lambda x, m: np.flatnonzero(m),
    ],
    "count_nonzero": [lambda x, m: np.count_nonzero(x), lambda x, m: np.count_nonzero(m, axis=0)],
    "concatenate": [
        lambda x, m: np.concatenate([x, x]),
        lambda x, m: np.concatenate(([0, 1], x.ravel().astype("i8"))),
        lambda x, m: np.stack([x, x], -1),
        lambda x, m: np.stack([x[..., 0], x[..., 1] + 1, x[..., 2] + 1], -1),
        lambda x, m: np.hstack([x, x]),
        lambda x, m: np.dstack([x, x]),
        lambda x, m: np.column_stack([x.ravel(), x.ravel()]),
        lambda x, m: np.ma.concatenate([np.ma.array(x, mask=m), x]).filled(),
    ],
}
LEFT = [
    # NumPy stops early.
    lambda x, m: m.any(),
    lambda x, m: np.all(m, axis=(1, 2)),
    lambda x, m: x.sum(-1),
    lambda x, m: x[:9, :9][m[:9, :9]],
    lambda x, m: x[3, m[0]],
    lambda x, m: x[:, m[0]],
    lambda x, m: x[np.arange(len(x)) < 2],
    assign(lambda m: np.arange(len(m)) < 2, lambda x, m: 0),
    assign(lambda m: (slice(None), np.arange(500) < 2), lambda x, m: x[:, 2:4] + 1),
    assign(lambda m: (..., np.arange(4) == 1), lambda x, m: 0),
    lambda x, m: np.concatenate([x.ravel(), *x[:9].reshape(-1, 2)]),
    lambda x, m: np.ones(m.shape, bool).nonzero(),
    in_place(lambda x, m: np.copyto(x, 1, where=np.ones(m.shape, bool, "F"))),
    lambda x, m: x[:2, m[0]],
    lambda x, m: x[np.zeros(len(x), bool)],
    lambda x, m: x[ROWS[:9]],
    lambda x, m: x.take(ROWS),
    in_place(lambda x, m: np.add.at(x.ravel(), PAIRS[0], x.dtype.type(1))),
    in_place(lambda x, m: np.add.at(x, PAIRS, 0.1)),
    in_place(lambda x, m: np.multiply.at(x, PAIRS, 1)),
    lambda x, m: x[m[:, 0, 0], m[:, 0, 0].cumsum()[m[:, 0, 0]] % 2],
    lambda x, m: x[..., 0].astype(object)[m[..., 0]],
    lambda x, m: np.concatenate(list(x.reshape(-1, 400))),
    in_place(lambda x, m: np.copyto(x, x[::-1], where=m)),
    in_place(lambda x, m: np.copyto(x, 1, casting="unsafe")),
]


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    return rng.standard_normal(SHAPE, np.float32), rng.random(SHAPE) < 0.5


def taken_by(call, x, m, patch=px.patch_numpy):
    """The entries that took a call over, once its result has proved to be NumPy's."""
    expected, before = call(x.copy("K"), m), taken()
    with patch():
        result = call(x.copy("K"), m)
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert getattr(result, "strides", None) == getattr(expected, "strides", None)
    return {name for name, count in taken().items() if count > before[name]}


@pytest.mark.parametrize(("name", "call"), [(name, c) for name in TAKEN for c in TAKEN[name]])
def test_large_calls_are_taken_over(name, call, arrays, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    assert name in taken_by(call, *arrays)


@pytest.mark.parametrize(("name", "call"), [(name, c) for name in TAKEN for c in TAKEN[name]])
def test_in_fortran_order_the_kernels_can_do_them_too(name, call, arrays, monkeypatch):
    """Whether they are asked to is a matter of cost."""
    monkeypatch.setenv("PXOPS_STRICT", "1")
    assert name in taken_by(call, *map(np.asfortranarray, arrays), patch=eagerly_patched)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [">f4", "S5", [("id", ">i2"), ("light", ">f4")]], ids=str)
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("__getitem__", lambda x, m: x[m]),
        ("__getitem__", lambda x, m: x[m[..., 0]]),
        ("__setitem__", assign(lambda m: (..., m[0]), lambda x, m: x[::-1, m[0]])),
        ("__setitem__", assign(lambda m: m, lambda x, m: x[m][::-1])),
        ("__setitem__", assign(lambda m: m[..., 0], lambda x, m: 3)),
        ("where", lambda x, m: np.where(m, x, x[::-1])),
        ("concatenate", lambda x, m: np.stack([x, x], -1)),
    ],
)
def test_the_kernels_can_do_other_dtypes(name, call, dtype, order, arrays, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    x, m = arrays[0][:150].astype("i1").astype(dtype, order=order), arrays[1][:150]
    assert name in taken_by(call, x, np.asarray(m, order=order), eagerly_patched)


@pytest.mark.parametrize("call", LEFT)
def test_other_calls_are_left_to_numpy_also_when_strict(call, arrays, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    assert taken_by(call, *arrays) == set()


def test_a_memmap_is_read_and_written(arrays, tmp_path):
    x, m = arrays
    mapped = np.memmap(tmp_path / "x", x.dtype, "w+", shape=x.shape)
    before = taken()
    with px.patch_numpy():
        mapped[m] = x[m]
        selected = mapped[m]
    assert [taken()[name] - before[name] for name in ("__getitem__", "__setitem__")] == [2, 1]
    assert type(selected) is type(mapped[m])
    np.testing.assert_array_equal(selected, x[m])
    np.testing.assert_array_equal(np.fromfile(tmp_path / "x", x.dtype), (x * m).ravel())


def test_a_column_keeps_its_name_and_unit(arrays):
    table = pytest.importorskip("astropy.table")
    column, m = table.Column(arrays[0].ravel(), "depth", unit="m"), arrays[1].ravel()
    assert taken_by(lambda x, m: x[m], column, m) == {"__getitem__"}
    assert taken_by(lambda x, m: x.take(PAIRS[0], axis=0), column, m) == {"take"}
    with px.patch_numpy():
        assert (column[m].name, column[m].unit) == ("depth", "m")
        assert (column.take(PAIRS[0]).name, column[PAIRS[0]].unit) == ("depth", "m")


def test_overrides_see_their_calls_first():
    units = pytest.importorskip("astropy.units")
    ones, before = np.ones(1 << 20), taken()["concatenate"]
    with px.patch_numpy():
        joined = np.concatenate([ones * units.m, ones * units.km])
    assert (joined[0], joined[-1]) == (1 * units.m, 1000 * units.m)
    assert taken()["concatenate"] == before + 1


def test_where_takes_series(arrays):
    pd = pytest.importorskip("pandas")
    x, m = (pd.Series(array.ravel()) for array in arrays)
    assert taken_by(lambda x, m: np.where(m, x, 0), x, m) == {"where"}


def test_pxops_own_fallback_reaches_numpy(arrays):
    x, m = arrays[0][:100].astype(object), arrays[1][:100]
    with px.patch_numpy():
        result = px.where(m, x, None)
    assert result.tolist() == np.where(m, x, None).tolist()
