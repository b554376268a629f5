"""The nan-functions against NumPy's: bits, types, strides, warnings and errors."""

import inspect
import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
from paths import EVERY_PATH, FORCED, running

import pxops as px
from pxops._ops._nan import _PARAMETERS

NAMES = ["nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax"]
# Around a vector, a leaf of NumPy's tree, a block, NumPy's buffer and a task.
LENGTHS = [1, 1, 2, 3, 7, 8, 9, 20, 127, 129, 300, 1000, 2049, 4097, 8193, 8300, 25_000, 70_001]


def outcome(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            return type(error), str(error)
    # Which NaN is not promised.
    values = np.where(np.isnan(result), np.nan, result).tobytes()
    said = [(each.category, str(each.message)) for each in heard]
    return type(result), result.dtype, result.shape, result.strides, said, values


def assert_like_numpy(name, x, **keywords):
    ours, theirs = (outcome(getattr(module, name), x, **keywords) for module in (px, np))
    assert ours == theirs, (name, x.dtype, x.shape, x.strides, keywords)


def with_gaps(rng, shape, dtype="f8", share=0.1):
    x = (rng.standard_normal(shape) + 0.3).astype(dtype)
    x[rng.random(shape) < share] = np.nan
    return x


def random_array(rng, most):
    shape = []
    for _ in range(rng.integers(1, 6)):
        shape.append(rng.choice([n for n in LENGTHS if n * np.prod(shape) <= most]))
    x = with_gaps(rng, rng.permutation(shape), rng.choice(["f4", "f8"]), rng.choice([0, 0.1, 0.9]))
    for value in [np.inf, -np.inf, np.inf][: rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]:
        x.flat[rng.integers(x.size)] = value
    if rng.random() < 0.15:
        x = x.astype(x.dtype.newbyteorder())
    if rng.random() < 0.1:
        x = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    if rng.random() < 0.3:
        cuts = [np.s_[:], np.s_[::-1], np.s_[1:], np.s_[::2]]
        x = x[tuple(cuts[rng.integers(4) if n > 2 else 0] for n in x.shape)]
    if rng.random() < 0.15:
        x = np.broadcast_to(x, [3 if n == 1 else n for n in x.shape])
    if rng.random() < 0.05 and x.shape[-1] > 3:
        x = np.lib.stride_tricks.sliding_window_view(x, 3, -1)
    return x.transpose(rng.permutation(x.ndim)) if rng.random() < 0.5 else x


def random_call(rng, most=150_000):
    name, x = str(rng.choice(NAMES)), random_array(rng, most)
    axes = [int(axis) for axis in rng.permutation(x.ndim)]
    some = tuple(axes[: rng.integers(x.ndim + 1)])
    keywords = {"axis": [None, axes[0], axes[0] - x.ndim, some, some][rng.integers(5)]}
    if rng.random() < 0.3:
        keywords["keepdims"] = True
    if name not in ("nanmin", "nanmax") and rng.random() < 0.2:
        keywords["dtype"] = np.float64
    if name in ("nanvar", "nanstd") and rng.random() < 0.5:
        keywords[rng.choice(["ddof", "correction"])] = [1, 2, 0.5, -1][rng.integers(4)]
    return name, x, keywords


@pytest.mark.parametrize("path", EVERY_PATH, ids=str)
def test_random_calls(path):
    rng = np.random.default_rng(EVERY_PATH.index(path))
    with running(path):
        for index in range(120):
            name, x, keywords = random_call(rng, 150_000 if index % 2 else 3000)
            assert_like_numpy(name, x, **keywords)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((300_007,), None), ((3, 2, 50_001), (0, 2)), ((150, 2000), 0), ((5, 9, 9000), (0, 1))],
)
def test_rows_and_columns_that_threads_share(rng, shape, axis, dtype):
    x = with_gaps(rng, shape, dtype)
    with running(FORCED):
        for name in NAMES:
            assert_like_numpy(name, x, axis=axis)


def test_every_length_of_a_short_tree(rng):
    x = with_gaps(rng, (4, 600), "f4")
    for length in range(1, 600):
        assert_like_numpy("nansum", x[:, :length], axis=1)


@pytest.mark.parametrize("size", [16, 8192, 20_000])
def test_numpys_buffer_size_has_its_say(rng, size):
    x = with_gaps(rng, (4, 50_000), "f4")
    with np.errstate():
        np.setbufsize(size)
        for dtype in (None, np.float64):
            assert_like_numpy("nanvar", x, axis=1, dtype=dtype)


SPECIAL_ROWS = {
    "all NaN": [np.nan, np.nan],
    "one value": [1, np.nan],
    "infinite": [np.inf, 1],
    "only infinite": [np.inf, np.inf],
    "cancelling": [np.inf, -np.inf],
    "sum overflows": [3e38, 3e38],
    "square overflows": [1e30, -1e30],
    "square underflows": [1e-30, -1e-30],
    "mean underflows": [1e-45, 0],
}


@pytest.mark.parametrize("errors", ["warn", "raise", "ignore"])
@pytest.mark.parametrize("row", SPECIAL_ROWS)
@pytest.mark.parametrize("name", NAMES)
def test_warnings_and_floating_point_errors(name, row, errors):
    x = np.array([SPECIAL_ROWS[row], [2, 3]], "f4")
    with np.errstate(all=errors):
        for array in (x, x.T.copy().T, np.pad(x, [(0, 0), (0, 60_000)], constant_values=np.nan)):
            assert_like_numpy(name, array, axis=1)


@pytest.mark.parametrize("scale", [1e100, 1e-100])
def test_values_beyond_float32_raise_no_flag(rng, scale):
    with running(FORCED), np.errstate(all="raise"):
        for name, length, axis in itertools.product(NAMES, [3, 20], [0, 1]):
            assert_like_numpy(name, with_gaps(rng, (9, length)) * scale, axis=axis)


def test_a_signalling_nan_is_skipped_in_silence():
    x = np.ones(100)
    x.view("u8")[::3] = 0x7FF00000000007A2
    with running(FORCED), np.errstate(all="raise"):
        assert [getattr(px, name)(x) for name in NAMES] == [66, 1, 0, 0, 1, 1]


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_warning_names_the_line_that_numpys_does(name):
    with warnings.catch_warnings(record=True, action="always") as heard:
        for module in (px, np):
            getattr(module, name)(np.array([np.nan]))
    assert len({(each.filename, each.lineno) for each in heard}) == len(heard) - 1 == 1


@pytest.mark.parametrize("name", NAMES)
def test_out(rng, name):
    x = with_gaps(rng, (30, 20, 40), "f4")
    for shape, axis in [((30, 40), 1), ((20,), (0, 2)), ((), None)]:
        for array, dtype, order in itertools.product([x, x.T.copy().T], ["f4", "f8", "i4"], "CF"):
            outs = [np.zeros(shape, dtype, order) for _ in range(2)]
            ours = outcome(getattr(px, name), array, axis, out=outs[0])
            assert ours == outcome(getattr(np, name), array, axis, out=outs[1])
            assert outs[0].tobytes() == outs[1].tobytes()
    expected, out = getattr(np, name)(x, 0), x[0]
    with running(FORCED):
        assert getattr(px, name)(x, 0, out=out) is out
    assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_other_inputs_and_mistakes_get_numpys_answer(rng, name):
    x = with_gaps(rng, (4, 5))
    others = [x.tolist(), x.astype("f2"), x + 1j, np.arange(5), x[:0], x[0, 0], np.ma.array(x), "a"]
    for other in others:
        assert_like_numpy(name, other)
    options = [{"axis": axis} for axis in (2, -3, (0, 0), [0], 1.0, True, np.int8(-1), (0, None))]
    options += [{"dtype": dtype} for dtype in ("f4", int, complex, ">f8", "nonsense")]
    options += [{"where": x > 0}, {"initial": 1}, {"mean": 0.5}, {"keepdims": None}, {"a": x}]
    options += [{"ddof": 1, "correction": 1}, {"ddof": 50}, {"ddof": np.nan}, {"ddof": "1"}]
    options += [{"out": np.empty(3)}, {"out": np.broadcast_to(0.0, ())}, {"unknown": 1}]
    for keywords in options:
        assert_like_numpy(name, x, **keywords)
    assert outcome(getattr(px, name)) == outcome(getattr(np, name))


def test_what_numpy_does_is_refused_when_strict():
    with running(FORCED), pytest.raises(NotImplementedError, match=r"nansum.*float16"):
        px.nansum(np.ones(3, "f2"))


def test_a_memmap_runs_on_the_kernels(rng, tmp_path):
    x = np.memmap(tmp_path / "x", "f8", "w+", shape=(30, 20))
    x[:] = with_gaps(rng, x.shape)
    with running(FORCED):
        for name, axis in itertools.product(NAMES[:4], [None, 0]):
            assert_like_numpy(name, x, axis=axis)
    x[:, 0] = np.nan
    for name in NAMES:
        assert_like_numpy(name, x, axis=0)


@pytest.mark.parametrize("name", NAMES)
def test_the_table_of_parameters_is_numpy_s(name):
    theirs = inspect.signature(getattr(np, name)).parameters
    by_place = [own for own, p in theirs.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert _PARAMETERS[name] == (by_place, set(theirs))


@pytest.mark.parametrize("name", NAMES)
def test_where_may_be_a_mask(name):
    x, where = np.array([1.0, np.nan, 4.0, 9.0]), np.array([True, True, True, False])
    initial = {"initial": 2} if name in ("nanmin", "nanmax") else {}
    expected = getattr(np, name)(x, where=where, **initial)
    assert getattr(px, name)(x, where=px.Mask(where), **initial) == expected


def test_an_override_comes_first():
    class Own:
        def __array_function__(self, function, types, arguments, keywords):
            return function, keywords

    assert px.nanmean(Own(), axis=1) == (np.nanmean, {"axis": 1})


def test_a_tensor_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"nanmean.*masked_sum"):
        px.nanmean(torch.ones(3))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_nothing_of_the_inputs_size_is_allocated(axis):
    x = np.broadcast_to(np.arange(2000.0), (2000, 2000))
    tracemalloc.start()
    try:
        px.nanstd(x, axis)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.size // 8 + px.get_num_threads() * 2**18
