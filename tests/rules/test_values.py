"""A value is accepted, refused or warned about as the same Python number, however it arrives."""

import warnings

import numpy as np
import pytest
from cases import check

import pxops as px

ONE = np.array([True, False])
FORMS = [
    lambda v: [v],
    lambda v: (v,),
    np.array,
    lambda v: np.array(v)[()],
    lambda v: [np.array(v)[()]],
]
NUMBERS = [7, -1, 300, 2**40, 2**70, True, 1.5, 1e3, 1e39, np.nan, -np.inf, 2j, None, "1"]
DTYPES = ["?", "u1", "i1", "i8", "f2", "f4", "c8", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


def dtype_of(name):
    return getattr(pytest.importorskip("ml_dtypes"), name) if "float" in name else name


def outcome(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return function(*args, **kwargs).tobytes(), {w.category for w in caught}
        except (TypeError, ValueError, OverflowError) as error:
            return type(error)


@pytest.mark.parametrize("name", DTYPES)
def test_every_form_of_a_number_fares_alike(name):
    x = np.zeros(2, dtype_of(name))
    for number in NUMBERS:
        filled, scattered = (
            outcome(f, x, ONE, number) for f in (px.masked_fill, px.masked_scatter)
        )
        assert scattered in (filled, TypeError), number
        for form in FORMS:
            value = form(number)
            assert outcome(px.masked_fill, x, ONE, value) == filled, value
            assert outcome(px.Mask(~ONE).decompress, x[:1], value) == filled, value
            assert outcome(px.masked_scatter, x, ONE, value) == scattered, value


@pytest.mark.parametrize(("name", "value"), [("bfloat16", -3.4e38), ("float8_e4m3fn", 1000)])
def test_small_floats_warn_of_overflow(name, value):
    x = np.zeros(2, dtype_of(name))
    with pytest.warns(RuntimeWarning, match="overflow"):
        px.masked_fill(x, ONE, value)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        px.masked_scatter(x, ONE, [value])
    with pytest.raises(TypeError, match="not a number"):
        px.masked_fill(x, ONE, "1")


def test_a_list_as_source_is_weak():
    check(px.masked_scatter(np.arange(2), [False, False], []), [0, 1])
    check(px.masked_scatter(np.zeros(2, "u1"), ONE, [7]), np.array([7, 0], "u1"))
    with pytest.raises(OverflowError, match="masked_scatter: cannot store source as int8"):
        px.masked_scatter(np.zeros(2, "i1"), ONE, [300])
    with pytest.raises(TypeError, match="same_kind"):
        px.masked_scatter(np.zeros(2, "i1"), ONE, [1.5])


def test_objects_are_filled_in_place_as_if_copied_first():
    x = np.arange(4).astype(object)
    assert px.masked_fill(x, [True, False, False, True], x[::-1], out=x) is x
    assert x.tolist() == [3, 1, 2, 0]
    assert px.masked_scatter(x, [False, True, True, True], x, out=x) is x
    assert x.tolist() == [3, 3, 1, 2]
    assert px.masked_fill(x, [True, False, False, False], None, out=x).tolist() == [None, 3, 1, 2]


def test_a_constant_that_overflows_warns_each_time():
    x = np.zeros(2, np.float32)
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert px.masked_fill(x, ONE, 1e39).tolist() == [np.inf, 0]


def test_constants_in_turn_keep_their_own_bits_and_dtypes():
    for value in [0.0, -0.0, 0.0, 0, 0.1, 0.1, True, 1, 255] * 2:
        for dtype in ("f2", "f4", "f8", "c8", ">f4"):
            expected = np.array([value, 7], dtype)
            result = px.masked_fill(np.full(2, 7, dtype), ONE, value)
            assert result.tobytes() == expected.tobytes()
            result[...] = 3


@pytest.mark.parametrize("container", [list, np.array, lambda v: np.array(v, ">i4")[::-1][::-1]])
@pytest.mark.parametrize("large", [128, -129, 2**31 - 1])
def test_only_a_selected_integer_has_to_fit(container, large):
    x, ends = np.zeros(3, "i1"), np.array([True, False, True])
    middle, last = container([1, large, 2]), container([1, 2, large])
    assert px.masked_fill(x, ends, middle).tolist() == [1, 0, 2]
    assert px.masked_scatter(x, ends, last).tolist() == [1, 0, 2]
    assert px.Mask(~ends).decompress(x[:1], middle).tolist() == [1, 0, 2]
    for refused in (
        lambda: px.masked_fill(x, ends, last, out=x),
        lambda: px.masked_fill(x, px.Mask(ends), last, out=x),
        lambda: px.masked_scatter(x, ends, middle, out=x),
        lambda: px.Mask(~ends).decompress(x[:1], last, out=x),
    ):
        with pytest.raises(OverflowError, match=f"cannot store .* as int8: integer {large} out"):
            refused()
        assert not x.any()


def test_integers_that_are_broadcast_or_of_the_other_sign_have_to_fit():
    x, rows = np.zeros((2, 3), "u8"), np.array([[False], [True]])
    assert px.masked_fill(x, rows, np.array([[-1], [5]])).tolist() == [[0] * 3, [5] * 3]
    assert px.masked_fill(x[:0], True, np.array([-1, 1, 1])).shape == (0, 3)
    with pytest.raises(OverflowError, match="integer -1 out of bounds for uint64"):
        px.masked_fill(x, rows, np.array([1, -1, 1]))
    source = np.broadcast_to(np.array([[1], [2**63]], "u8"), (2, 3))
    assert px.masked_scatter(x.astype("i8"), rows, source).tolist() == [[0] * 3, [1] * 3]
    with pytest.raises(OverflowError, match=f"integer {2**63} out of bounds for int64"):
        px.masked_scatter(x.astype("i8"), True, source)
