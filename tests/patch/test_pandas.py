"""pandas' own take under the patch."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
from children import printed, returned
from eager import eagerly_patched, taken

import pxops as px
from pxops._patch import _hooks, _profile

pd = pytest.importorskip("pandas")

DTYPES = ["?", "i1", "u1", "i2", "u4", "i4", "i8", "u8", "f2", "f4", "f8", "c8", ">f8", "O"]
TIMES = ["M8[s]", "M8[ns]", "m8[ms]", "m8[ns]"]
FILLS = [np.nan, None, 0, -1, True, 2.5, 300, 1e300, pd.NaT, np.datetime64(3, "D"), pd.Timedelta(7)]


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 300_000
    columns = {name: rng.integers(0, 99, rows).astype(name) for name in ("i8", "f4", "?", "M8[s]")}
    gaps = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows))
    return pd.DataFrame({**columns, "gaps": gaps, "kind": pd.Categorical(columns["i8"])})


@pytest.mark.parametrize(
    "call",
    [
        lambda df: df[df.i8 > 20],
        lambda df: df.dropna(),
        lambda df: df.iloc[np.arange(len(df))[::-1]],
        lambda df: df.sort_values("f4"),
        lambda df: df.reindex(np.arange(-9, len(df))),
        lambda df: df.merge(pd.DataFrame({"i8": range(9, 99), "n": 1}), how="left"),
        lambda df: df.sample(frac=0.9, random_state=0),
    ],
)
def test_large_frames_are_taken_over(call, frame):
    expected, before = call(frame), taken()["pandas_take"]
    with px.patch_numpy():
        result = call(frame)
    assert taken()["pandas_take"] > before
    pd.testing.assert_frame_equal(result, expected, check_exact=True)


def outcome(context, x, indices, axis, fill):
    with warnings.catch_warnings(record=True, action="always") as caught, context():
        try:
            result = pd.api.extensions.take(x, indices, axis, True, fill)
        except Exception as error:
            return repr(error)
    values = repr(result.tolist()) if result.dtype == object else result.tobytes()
    return result.dtype, result.strides, values, [(str(w.message), w.lineno) for w in caught]


@pytest.mark.parametrize("dtype", DTYPES + TIMES)
def test_a_program_cannot_tell(dtype):
    whole = np.arange(48).reshape(6, 8).astype(dtype)
    arrays = [(whole[1], 0), *itertools.product([whole, whole.T, whole[::-1, ::2]], [0, 1])]
    for (x, axis), indices, fill in itertools.product(arrays, [[3, 0, 0], [1, -1, 2]], FILLS):
        call = x, np.array(indices), axis, fill
        # pandas caches its promotions, and so warns only once.
        outcome(contextlib.nullcontext, *call)
        assert outcome(eagerly_patched, *call) == outcome(contextlib.nullcontext, *call)


def test_the_profile_times_pandas_on_a_sample_that_is_in_bounds(frame):
    profile = _profile.Profile(0)
    try:
        with px.patch_numpy():
            frame.sample(frac=1, random_state=0)
    finally:
        _hooks.observe(None)
    rows = [
        tally for (_, call, _, why), tally in profile.rows.items() if "pandas" in call and not why
    ]
    assert rows
    assert all(tally.repeated for tally in rows)


def test_an_indexer_of_several_axes_is_refused_by_pandas():
    x, indexer = np.ones(10**6), np.zeros((10**6, 1, 1), np.intp)
    with px.patch_numpy(), pytest.raises(ValueError, match="wrong number of dimensions"):
        pd.api.extensions.take(x, indexer, allow_fill=True)


def test_unpatching_restores_pandas():
    before = dict(vars(pd.core.array_algos.take))
    with px.patch_numpy():
        assert vars(pd.core.array_algos.take) != before
    assert vars(pd.core.array_algos.take) == before


def test_it_waits_for_the_import():
    code = (
        "import sys, eager, pxops; pxops.patch_numpy(); is_early = 'pandas' in sys.modules\n"
        "import numpy as np, pandas as pd; pd.Series(np.ones(10**6)).sample(frac=1)\n"
        "print((is_early, eager.taken()['pandas_take']))"
    )
    assert printed(code, PYTHONWARNINGS="error::RuntimeWarning") == (False, 1)


def patch_unknown_releases():
    from pxops import _patch

    module, outcomes = pd.core.array_algos.take, []
    name = "_get_take_nd_function_cached"
    choose = getattr(module, name)

    def reversing(*kinds):
        return lambda x, i, *rest, **more: choose(*kinds)(x, i[::-1], *rest, **more)

    for changed in (reversing, lambda ndim: None, None):
        _patch._pandas._choosers.cache_clear()
        _patch._told.clear()
        setattr(module, name, changed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                with px.patch_numpy():
                    is_kept = getattr(module, name) is changed
        outcomes.append(
            (is_kept, [(w.category.__name__, "pandas" in str(w.message)) for w in caught])
        )
    return outcomes


def test_an_unknown_release_is_left_alone_with_one_warning():
    assert returned(patch_unknown_releases) == [(True, [("RuntimeWarning", True)])] * 3
