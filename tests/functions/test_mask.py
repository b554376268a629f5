"""`Mask` as an object: a snapshot with operators, bits and a stable pickle."""

import abc
import copy
import operator
import pickle

import cases
import numpy as np
import pytest
from cases import call, check, truths
from paths import BLOCK, verify

import pxops as px

LENGTHS = (0, 1, 7, 8, 63, 64, 65, BLOCK, 2 * BLOCK + 3)
# Format 1, which every later release must load.
FORMAT_1 = b"\x80\x02cpxops\nMask\n\x89\x85RK\x01K\x02K\x05\x86C\x02\x4d\x02\x87b."
STORED = np.array([[1, 0, 1, 1, 0], [0, 1, 0, 0, 1]], bool)


def test_attributes():
    mask = px.Mask(STORED)
    assert (mask.shape, mask.count) == ((2, 5), 5)
    assert type(mask.count) is int
    assert repr(mask) == "Mask(shape=(2, 5), count=5)"


@pytest.mark.parametrize("size", [100 * BLOCK, 300 * BLOCK])
def test_it_takes_about_a_bit_an_element(size):
    assert size // 8 <= px.Mask(np.ones(size, bool)).nbytes <= size // 8 * 1.02


@pytest.mark.parametrize(
    "condition",
    [True, 0.0, [], [0, 2], [[None, "a"]], ["", "a"], np.array([0, 1], ">f4")],
    ids=repr,
)
def test_any_condition_is_read_by_truthiness(condition):
    check(px.Mask(condition), np.asarray(condition).astype(bool))


@pytest.mark.parametrize("metaclass", [type, abc.ABCMeta])
def test_a_subclass_makes_its_own_kind(metaclass):
    class Named(px.Mask, metaclass=metaclass):
        pass

    mask = Named(STORED)
    for made in (mask, ~mask, mask & STORED, STORED | mask, Named.isnan(STORED)):
        assert type(made) is Named
    check(~mask, ~STORED)


def test_an_abstract_subclass_is_refused():
    class Abstract(px.Mask, abc.ABC):
        @abc.abstractmethod
        def name(self): ...

    with pytest.raises(TypeError, match="abstract"):
        Abstract(STORED)


def test_it_is_a_snapshot():
    condition, bits = STORED.copy(), np.array([0x4D, 0x02], np.uint8)
    masks = [px.Mask(condition), px.Mask.from_bits(bits, (2, 5)), px.Mask(px.Mask(condition))]
    condition[...] = bits[...] = 0
    for mask in masks:
        mask.to_bits()[...] = 0
        np.asarray(mask)[...] = False
        check(mask, STORED)


def test_it_is_immutable():
    mask = alias = px.Mask(STORED)
    for name in ("shape", "count", "other"):
        with pytest.raises(AttributeError):
            setattr(mask, name, 1)
    alias &= ~mask
    assert alias.count == 0
    check(mask, STORED)
    check(copy.copy(mask), STORED)
    check(copy.deepcopy(mask), STORED)


@pytest.mark.parametrize(
    "use",
    [
        bool,
        hash,
        lambda m: m == m,
        lambda m: m != m,
        lambda m: m == STORED,
        lambda m: operator.eq(STORED, m),
    ],
)
def test_it_has_no_truth_value_or_equality(use):
    with pytest.raises(TypeError):
        use(px.Mask(STORED))


def test_conversion_to_an_array(rng):
    for shape in [(), (3, 0), *((length,) for length in LENGTHS), (131, 139)]:
        condition = truths(rng, shape)
        check(np.asarray(px.Mask(condition)), condition)
    check(np.asarray(px.Mask(STORED), "f4"), STORED.astype("f4"))
    check(np.arange(10).reshape(2, 5)[px.Mask(STORED)], np.flatnonzero(STORED))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(px.Mask(STORED), copy=False)


@pytest.mark.parametrize("op", [operator.and_, operator.or_, operator.xor])
def test_operators_broadcast_with_bools_on_either_side(rng, op):
    shapes = [((n,), (n,)) for n in LENGTHS]
    shapes += [
        ((131, 1), (139,)),
        ((5, 1, 67), (61, 1)),
        ((), (9,)),
        ((0, 1), (3,)),
        ((1, 9), (9,)),
    ]
    for left, right in ((truths(rng, a), truths(rng, b)) for a, b in shapes):
        for pair in [
            (px.Mask(left), px.Mask(right)),
            (px.Mask(left), right),
            (left, px.Mask(right)),
        ]:
            result = op(*pair)
            assert isinstance(result, px.Mask)
            check(result, op(left, right))
    for scalar in (True, np.False_):
        check(op(scalar, px.Mask(STORED)), op(scalar, STORED))


def test_operators_refuse_other_dtypes_and_shapes():
    mask = px.Mask(STORED)
    for other in (1, STORED.astype("u1"), "a", None):
        with pytest.raises(TypeError, match="Mask or bool"):
            mask & other
    with pytest.raises(ValueError, match=r"\(2, 5\).*\(5, 2\)"):
        mask | STORED.T


@pytest.mark.parametrize("length", LENGTHS)
def test_padding_bits_are_never_selected(length):
    x = np.arange(length)
    full = px.Mask.from_bits(np.full(length // 8 + 9, 255, np.uint8), (length,))
    for mask in (full, ~px.Mask(np.zeros(length)), full ^ False, px.Mask.compare(x, "!=", -1)):
        check(mask, np.ones(length, bool))
        check(px.masked_select(x, mask), x)
        check(px.flatnonzero(~mask), x[:0])


def test_from_bits_takes_any_buffer_of_bytes():
    data = bytes([0x4D, 0xFE])
    for bits in (data, bytearray(data), memoryview(data), np.frombuffer(data[::-1], "u1")[::-1]):
        check(px.Mask.from_bits(bits, (2, 5)), STORED)
    check(px.Mask.from_bits(data, 10), STORED.ravel())
    check(px.Mask.from_bits(b"", (0, 4)), np.zeros((0, 4), bool))


def test_derived_masks_serve_every_function(rng):
    """Their block counts come from other code than those of a packed array."""
    x = cases.small(rng, (3 * BLOCK + 11,), "f4")
    condition = x > 0
    for mask in [
        ~px.Mask(x <= 0),
        px.Mask(x) & (x >= 0),
        px.Mask.between(x, 1, 3),
        px.Mask.compare(x, ">", np.float64(0.1)),
        px.Mask.from_bits(np.packbits(condition, bitorder="little"), x.shape),
        pickle.loads(pickle.dumps(px.Mask(condition))),
    ]:
        check(px.masked_select(x, mask), x[condition])
        check(mask.decompress(x[condition]), np.where(condition, x, 0))
        check(px.flatnonzero(mask), np.flatnonzero(condition))


def test_a_mask_over_no_axes():
    a = np.arange(6).reshape(2, 3)
    verify(call("Mask.compress", np.array(truth), a) for truth in (True, False))
    check(px.Mask(True).decompress(a[None]), a)
    check(px.Mask(False).decompress(a[None][:0], 7), np.full_like(a, 7))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_round_trip(rng, protocol):
    for shape in ((), (0, 3), (3, BLOCK + 1)):
        condition = truths(rng, shape)
        check(pickle.loads(pickle.dumps(px.Mask(condition), protocol)), condition)


def test_a_stored_pickle_loads():
    mask = pickle.loads(FORMAT_1)
    assert isinstance(mask, px.Mask)
    check(mask, STORED)


def test_a_pickle_holds_the_format_the_shape_and_the_bits_alone():
    assert px.Mask(STORED).__reduce__() == (px.Mask, (False,), (1, (2, 5), b"\x4d\x02"))
    assert b"pxops._" not in pickle.dumps(px.Mask(STORED))


def test_a_newer_or_cut_pickle_is_refused():
    with pytest.raises(ValueError, match="format 2"):
        pickle.loads(FORMAT_1.replace(b"RK\x01", b"RK\x02"))
    with pytest.raises(ValueError, match="2 bytes"):
        pickle.loads(FORMAT_1.replace(b"C\x02\x4d\x02", b"C\x01\x4d"))


def test_a_pandas_series_on_the_left_gives_a_mask():
    series = pytest.importorskip("pandas").Series([True, True, False])
    assert np.asarray(series & px.Mask([False, True, True])).tolist() == [False, True, False]


def test_bits_from_a_strided_buffer():
    mask = px.Mask.from_bits(memoryview(bytes([1, 255, 2, 255]))[::2], (16,))
    assert px.flatnonzero(mask).tolist() == [0, 9]


def test_from_bits_skips_an_offset(rng):
    condition = rng.random(300) < 0.5
    bits = np.packbits(condition, bitorder="little")
    for offset in (*range(18), 150, 294):
        expected = condition[offset : offset + 6].reshape(2, 3)
        check(px.Mask.from_bits(bits.tobytes(), (2, 3), offset=offset), expected, offset)
        check(px.Mask.from_bits(bits, np.array(300 - offset), offset=offset), condition[offset:])
    check(px.Mask.from_bits(bits, 0, offset=304), condition[:0])
    for offset, error in [
        (-1, ValueError),
        (299, ValueError),
        (2**70, ValueError),
        (1.0, TypeError),
    ]:
        with pytest.raises(error, match=r"Mask\.from_bits: .*offset"):
            px.Mask.from_bits(bits, 6, offset=offset)


def test_the_bitmap_of_a_sliced_arrow_array():
    column = pytest.importorskip("pyarrow").array([1, None, 3, None, None] * 9)[13:40]
    valid = px.Mask.from_bits(column.buffers()[0], len(column), offset=column.offset)
    check(valid, np.asarray(column.is_valid()))


@pytest.mark.parametrize("dtype", [*cases.DTYPES, ">f4", np.longdouble], ids=str)
def test_isfinite(dtype):
    x = np.resize(np.array([0, 1, 100]).astype(dtype), (7, 30))
    if x.dtype.kind in "mM":
        x[::2, 1] = "NaT"
    elif x.dtype.kind not in "biu":
        x[::2, 1], x[1, ::3], x[2, 5] = np.nan, np.inf, -np.inf
    if x.dtype.kind == "c":
        x[3, 3] = complex(1, np.inf)
    check(px.Mask.isfinite(x.T), np.isfinite(x.T))


def test_isfinite_needs_numbers():
    with pytest.raises(TypeError, match=r"Mask\.isfinite: x must hold numbers"):
        px.Mask.isfinite(["a"])


@pytest.mark.parametrize("condition", [STORED, STORED | True, STORED & False, STORED[:0], np.True_])
def test_a_mask_answers_as_its_array(condition):
    mask = px.Mask(condition)
    assert (mask.ndim, mask.size) == (condition.ndim, condition.size)
    assert mask.any() is bool(condition.any())
    assert mask.all() is bool(condition.all())
    for shape in [(-1,), ((-1, 1),), (1, condition.size)]:
        check(mask.reshape(*shape), condition.reshape(*shape))
    with pytest.raises(ValueError, match=r"Mask\.reshape: cannot reshape"):
        mask.reshape(7)


def test_isfinite_takes_complex_numbers_that_have_no_real_view():
    dtype = getattr(pytest.importorskip("ml_dtypes"), "complex32", None)
    if dtype is None:
        pytest.skip("this ml_dtypes has no complex32")
    x = np.array([1, np.inf, 2j]).astype(dtype)
    assert np.asarray(px.Mask.isfinite(x)).tolist() == [True, False, True]


@pytest.mark.parametrize("name", ["any", "all"])
@pytest.mark.parametrize("shape", [(7,), (300, 3), (2, 256), (2, 65536), (4, 1, 70), (0, 3)])
def test_any_and_all_along_axes(rng, shape, name):
    for share, order in [(0, "C"), (0.02, "F"), (0.5, "C"), (0.99, "C"), (1, "F")]:
        condition = np.asarray(rng.random(shape) < share, order=order)
        for axis in [*range(-1, len(shape)), (), tuple(range(len(shape)))[::2]]:
            result = getattr(px.Mask(condition), name)(axis=axis)
            assert type(result) is px.Mask
            assert np.array_equal(np.asarray(result), getattr(condition, name)(axis))


def test_any_refuses_a_bad_axis():
    with pytest.raises(np.exceptions.AxisError, match=r"Mask\.any"):
        px.Mask([True]).any(1)
