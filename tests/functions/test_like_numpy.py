"""What a result is, beyond its values: signatures, promotion, memory order, views and copies."""

import inspect
import warnings

import cases
import numpy as np
import pytest
from cases import call, check
from paths import DEFAULT_AND_FORCED, each, running, verify

import pxops as px

IN_NUMPY = (
    "where",
    "take",
    "take_along_axis",
    "compress",
    "flatnonzero",
    "count_nonzero",
    "stack",
    "concatenate",
)
VIEWS = ("unstack", "diagonal")
SKIP_NAN = ("nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax")
SETTINGS = ("get_num_threads", "set_num_threads", "show_config")
SETTINGS += ("patch_numpy", "unpatch_numpy", "numpy_is_patched")


def test_only_the_documented_names_are_public():
    public = {name for name in dir(px) if not name.startswith("_")}
    assert public == set(px.__all__) == {*cases.FUNCTIONS, *SKIP_NAN, *SETTINGS, "Mask"}


@pytest.mark.parametrize("name", [*IN_NUMPY[1:], *VIEWS, "nonzero"])
def test_signatures_add_only_keywords_to_numpy_s(name):
    try:
        theirs = inspect.signature(getattr(np, name)).parameters
    except ValueError:
        pytest.skip("this NumPy does not tell the signature")
    if name == "take_along_axis" and theirs["axis"].default is inspect.Parameter.empty:
        pytest.skip("this NumPy has no default for the axis yet")
    ours = inspect.signature(getattr(px, name)).parameters
    shared = [(p.name, p.kind, p.default) for p in ours.values() if p.name in theirs]
    assert shared == [(p.name, p.kind, p.default) for p in theirs.values()]
    assert all(p.kind == p.KEYWORD_ONLY for p in ours.values() if p.name not in theirs)


def telling_strides(array):
    return [s for s, n in zip(array.strides, array.shape, strict=True) if n > 1 and array.size]


def inputs_of(case):
    found = []
    cases.mapped(found.append, case.args)
    return found


@pytest.mark.parametrize("name", [*cases.FUNCTIONS, "Mask.compress", "Mask.decompress"])
def test_memory_order_and_ownership(name):
    shapes = (*cases.SHAPES, (2, 3, 4, 5), (4, 1, 3), (1, 6, 1, 2))
    for case in cases.sweep([np.dtype("f4")], shapes=shapes, names=name, rounds=3):
        for got, expected in zip(each(case.run()), each(case.expected), strict=True):
            assert type(got) is type(expected), case
            if not isinstance(got, np.ndarray):
                continue
            if name in VIEWS and not case.kwargs.get("copy"):
                assert got.__array_interface__ == expected.__array_interface__, case
                continue
            assert got.flags.writeable, case
            assert not any(np.may_share_memory(got, array) for array in inputs_of(case)), case
            if name in IN_NUMPY:
                assert telling_strides(got) == telling_strides(expected), case
            else:
                assert got.flags.c_contiguous, case
                assert got.flags.owndata or name == "nonzero", case


def test_where_with_one_argument_is_nonzero(rng):
    a = cases.mixed(rng, (5, 7), "f4")
    check(px.where(a), np.where(a))
    check(px.where(px.Mask(a)), np.where(a))


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_promotion_of_arrays(rng, dtype):
    mask, x = cases.truths(rng, (40,)), cases.small(rng, (40,), dtype)
    for other in [*cases.DTYPES, np.dtype("M8[s]"), np.dtype("m8[ms]")]:
        y = cases.small(rng, (40,), other)
        for case in (
            call("where", mask, x, y),
            call("where", mask, y[0], x),
            call("stack", [x, y], -1),
            call("concatenate", [x, y, x]),
        ):
            check_as_numpy(case)


def outcome(function):
    """What a call returns, or the kind of error or warning that it raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return function()
        except (TypeError, ValueError, OverflowError, Warning) as error:
            return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def check_as_numpy(case):
    expected = outcome(lambda: getattr(np, case.name)(*case.args, **case.kwargs))
    got = outcome(case.run)
    if isinstance(expected, type):
        assert got is expected, case
    else:
        check(got, expected, case)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_python_numbers_promote_weakly(rng, dtype):
    mask, x = cases.truths(rng, (40,)), cases.small(rng, (40,), dtype)
    # Whether an overflow into bfloat16 warns differs between NumPy releases.
    with np.errstate(over="ignore" if dtype in cases.BFLOAT16 else "warn"):
        for number in (True, 0, 100, -0.0, 0.1, 1e300, float("nan"), float("-inf"), 1 - 2j):
            check_as_numpy(call("where", mask, x, number))
            check_as_numpy(call("where", mask, number, x))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_python_ints_round_as_in_numpy(dtype):
    mask, x = np.array([True, False]), np.ones(2, dtype)
    for number in (2049, 70_000, 2**24 + 1, 2**53 + 2**29 + 1, 2**63, -(2**70), 10**400):
        check_as_numpy(call("where", mask, x, number))


def test_two_python_numbers():
    numbers, mask = (True, 2, 2**40, 0.5, 1j), np.array([True, False])
    verify(call("where", mask, x, y) for x in numbers for y in numbers)


@pytest.mark.parametrize("dtype", cases.INTEGERS, ids=str)
def test_a_python_int_must_fit(dtype):
    mask, x, limits = np.array([True, False]), np.ones(2, dtype), np.iinfo(dtype)
    for path in DEFAULT_AND_FORCED:
        with running(path):
            for fits, beyond in ((limits.min, limits.min - 1), (limits.max, limits.max + 1)):
                check(px.where(mask, x, fits), np.array([1, fits], dtype))
                with pytest.raises(OverflowError, match=f"where: y .*{dtype}"):
                    px.where(mask, x, beyond)


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
@pytest.mark.parametrize("name", ["stack", "concatenate"])
def test_dtype_and_casting(name, casting):
    for own in ("i2", "f8", ">f8", "c8"):
        pieces = [np.array([1, 2], own), np.array([3, 4], own)]
        for target in ("?", "u1", "i2", "f4", "f8", ">f8", "c16", "m8", "U", object):
            check_as_numpy(call(name, pieces, dtype=target, casting=casting))


@pytest.mark.parametrize("own", ["u1", "i4", "f8"])
def test_compress_casts_into_out_as_numpy_does(own):
    condition, a = np.array([True, False, True]), np.arange(3).astype(own)
    for target in ("?", "u1", "i4", "f4", "f8"):
        expected = outcome(lambda t=target: np.compress(condition, a, out=np.zeros(2, t)))
        got = outcome(lambda t=target: px.compress(condition, a, out=np.zeros(2, t)))
        if isinstance(expected, type):
            assert got is expected, target
        else:
            check(got, expected, target)


def test_compress_with_a_condition_of_another_length():
    a = np.arange(12).reshape(3, 4)
    conditions = ([], [1], [0, 2.5], [0, 1, 1, 0, 0, 0], [True] * 3 + [False] * 20)
    verify(call("compress", np.array(c), a, axis) for c in conditions for axis in (None, 0, 1))


def test_axes_may_be_numpy_integers():
    a, one = np.arange(24.0).reshape(2, 3, 4), np.int8(1)
    verify(
        [
            call("stack", [a, a], one),
            call("concatenate", [a, a], np.array(-1)),
            call("compress", np.array([True, False]), a, one),
            call("count_nonzero", a, (one, np.uint64(2))),
            call("diagonal", a, one, one, np.int64(2), copy=True),
            call("masked_select", a, a > 3, size=np.uint8(3)),
        ]
    )


@pytest.mark.parametrize("name", ["stack", "concatenate"])
def test_an_array_or_a_tuple_is_a_sequence_of_pieces(name):
    a = np.arange(24.0).reshape(2, 3, 4)
    verify([call(name, a, 1), call(name, tuple(a), 1), call(name, a.T)])


def test_an_empty_piece_has_a_say_in_the_memory_order():
    pieces = [np.ones((3, 4), order="F")[:0], np.ones((1, 4)), np.ones((1, 4))]
    assert px.concatenate(pieces).strides == np.concatenate(pieces).strides
