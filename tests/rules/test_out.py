"""The rules of `out=` and `needs=`."""

from types import SimpleNamespace

import cases
import numpy as np
import pytest
from cases import check, noise, truths
from numpy.lib.stride_tricks import as_strided
from paths import BLOCK, DEFAULT_AND_FORCED, check_out, each, running

import pxops as px

CASTS_INTO_OUT = ("compress", "take", "stack", "concatenate")
SEVERAL_RESULTS = (
    *("where_grad", "masked_fill_grad", "masked_scatter_grad", "stack_grad", "concatenate_grad"),
)


def first_call(name, shape=(6, 5), dtype="f4"):
    """A call in which every result is needed, and the last has several elements."""
    calls = cases.calls(dtype, shape, names=name)
    calls = (c if name in cases.REDUCTIONS else cases.Case(name, c.args) for c in calls)
    return next(case for case in calls if each(case.expected)[-1].size > 1)


def read_only(shape):
    out = np.full(shape, 7, "f4")
    out.flags.writeable = False
    return out


BAD_OUTS = {
    "longer": (ValueError, lambda shape: np.full((shape[0] + 1, *shape[1:]), 7, "f4")),
    "extra axis": (ValueError, lambda shape: np.full((1, *shape), 7, "f4")),
    "other dtype": (TypeError, lambda shape: np.full(shape, 7, "i4")),
    "wider dtype": (TypeError, lambda shape: np.full(shape, 7, "f8")),
    "swapped": (TypeError, lambda shape: np.full(shape, 7, np.dtype("f4").newbyteorder())),
    "list": (TypeError, lambda shape: np.full(shape, 7).tolist()),
    "read-only": (ValueError, read_only),
    "broadcast": (ValueError, lambda s: as_strided(np.full(1, 7, "f4"), s, (0,) * len(s))),
    "half steps": (ValueError, lambda s: as_strided(np.zeros(99, "f4"), s, (2,) * len(s))),
}


@pytest.mark.parametrize("name", cases.WITH_OUT)
def test_an_unfit_out_is_refused_before_any_write(name):
    case = first_call(name)
    *others, last = each(case.expected)
    for flaw, (kind, make) in BAD_OUTS.items():
        if name in CASTS_INTO_OUT and flaw in ("other dtype", "wider dtype", "swapped"):
            continue
        outs = [*(np.full_like(other, 7) for other in others), make(last.shape)]
        before = [np.array(out) for out in outs]
        with pytest.raises(kind, match=f"{name}: .*out"):
            case.run(out=outs if name in SEVERAL_RESULTS else outs[0])
        check(tuple(outs), tuple(before), flaw)


@pytest.mark.parametrize("name", cases.WITH_OUT)
def test_out_in_every_layout(rng, name):
    for case in cases.calls("i2", (5, 7, 9), names=name):
        for path in DEFAULT_AND_FORCED:
            with running(path):
                for layout in cases.OUT_LAYOUTS:
                    check_out(case, layout, rng)


def test_interleaved_axes_that_never_collide_are_a_valid_out():
    out = as_strided(np.zeros(20), (3, 3), (32, 24))
    x = np.arange(9.0).reshape(3, 3)
    check(px.where(True, x, 0.0, out=out), x)


@pytest.mark.parametrize("name", SEVERAL_RESULTS)
def test_several_results(name):
    case = first_call(name)
    count = len(case.expected)
    given, unused = np.empty_like(case.expected[0]), np.full_like(case.expected[0], 7)
    result = case.run(out=(given, *[None] * (count - 1)))
    assert result[0] is given
    check(result, case.expected)

    needs = np.arange(count) > 0
    check(case.run(needs=needs, out=[unused] + [None] * (count - 1)), (None, *case.expected[1:]))
    assert (unused == 7).all()
    assert case.run(needs=[False] * count) == (None,) * count

    with pytest.raises(TypeError, match="list or tuple"):
        case.run(out=given)
    with pytest.raises(ValueError, match=f"{count + 1} entries for {count}"):
        case.run(out=[None] * (count + 1))


def test_results_may_interleave_but_not_overlap():
    grad, table = np.arange(12.0).reshape(3, 4), np.zeros((4, 3))
    px.stack_grad(grad, out=list(table.T))
    check(table, grad.T)
    memory = np.zeros(24)
    for outs in [
        [memory[:4], memory[8:12], memory[:4]],
        [memory[:4], memory[8:12], memory[3:7]],
        # The two that collide are not neighbours in memory.
        [memory[0:16:4], memory[1:17:4], memory[4:20:4]],
        [memory[3::-1], memory[4:8], memory[7:11][::-1]],
    ]:
        with pytest.raises(ValueError, match="overlap"):
            px.stack_grad(grad, out=outs)
        assert not memory.any()


def sharing_memory(case, victim, shift):
    """The call's `convert` and `out`, with one operand and the first result in the same memory."""
    first = each(case.expected)[0]
    memory = np.zeros(max(victim.nbytes, first.nbytes) + 128, np.uint8)
    operand = np.ndarray(victim.shape, victim.dtype, memory, 64)
    operand[...] = victim
    out = np.ndarray(first.shape, first.dtype, memory, 64 + (shift or 0) * first.itemsize)
    if shift is None:
        out = np.flip(out) if out.ndim else out
    if case.name in SEVERAL_RESULTS:
        out = [out] + [None] * (len(case.expected) - 1)
    return (lambda array: operand if array is victim else array), out


@pytest.mark.parametrize("shape", [(9, 11), (131, 139)])
@pytest.mark.parametrize("name", cases.WITH_OUT)
def test_out_may_overlap_any_input(name, shape):
    for dtype in ("u1", "f4") if shape[0] < 100 else ("f4",):
        for case in cases.calls(dtype, shape, names=name):
            operands = []
            cases.mapped(operands.append, case.args)
            if each(case.expected)[0] is None:
                continue
            for path in DEFAULT_AND_FORCED:
                with running(path):
                    for victim in operands:
                        for shift in (0, 1, -3, None):
                            convert, out = sharing_memory(case, victim, shift)
                            check(case.run(convert, out=out), case.expected, (case, path, shift))


@pytest.mark.parametrize("side", [3, 200])
def test_out_is_the_transpose_or_the_broadcast_of_an_input(rng, side):
    x, mask = noise(rng, (side, side), "f4"), truths(rng, (side, side))
    a, b, c = x.copy(), x.copy(), mask.copy()
    check(px.where(mask, a.T, a, out=a), np.where(mask, x.T, x))
    check(px.masked_fill(b, mask, b[0], out=b), np.where(mask, x[0], x))
    check(px.where(c, c.T, ~c, out=c), np.where(mask, mask.T, ~mask))


@pytest.mark.parametrize("layout", cases.OUT_LAYOUTS)
def test_in_place_in_every_layout(rng, layout):
    shape = (3, BLOCK // 2 + 5)
    x, y = noise(rng, shape, "f4"), noise(rng, shape, "f4")
    for mask in (truths(rng, shape), truths(rng, shape[1:], "runs"), np.array([[1], [0], [1]])):
        whole = np.broadcast_to(mask, shape) != 0
        for path in DEFAULT_AND_FORCED:
            a, b, c = (cases.laid_out(x, layout, rng) for _ in range(3))
            with running(path):
                check(px.where(mask, y, a, out=a), np.where(mask, y, x))
                check(px.masked_fill(b, mask, 2, out=b), np.where(mask, 2, x))
                check(px.masked_scatter(c, mask, y[whole], out=c), np.where(mask, y, x))


def test_a_short_source_or_bad_value_leaves_out_alone():
    for length in (4, 3 * BLOCK):
        x, mask = np.zeros(length, "u1"), np.ones(length, bool)
        for kind, attempt in [
            (ValueError, lambda x, m: px.masked_scatter(x, m, np.ones(x.size - 1, "u1"), out=x)),
            (ValueError, lambda x, m: px.masked_select(x + 1, m, out=x[:-1])),
            (ValueError, lambda x, m: px.masked_select_grad(x, m, x[1:] + 1, out=x)),
            (ValueError, lambda x, m: px.Mask(m).decompress(x[1:] + 1, out=x)),
            (IndexError, lambda x, m: px.compress(m, x[1:] + 1, out=x[1:])),
            (OverflowError, lambda x, m: px.masked_fill(x, m, 256, out=x)),
            (OverflowError, lambda x, m: px.where(m, x + 1, -1, out=x)),
            (TypeError, lambda x, m: px.concatenate([x[1:] + 1, np.ones(1)], out=x)),
            (ValueError, lambda x, m: px.concatenate([x[1:] + 1, x[:2]], out=x)),
        ]:
            with pytest.raises(kind):
                attempt(x, mask)
            assert not x.any()


def test_gradients_read_only_the_shape_of_their_inputs():
    mask, grad = np.array([[True, False, True]] * 2), np.arange(6, dtype="f2").reshape(2, 3)
    expected = px.where_grad(mask, np.empty(3), np.empty(()), grad)
    check(expected, (np.array([3, 0, 7], "f2"), np.array(5, "f2")))
    for x, y in [(SimpleNamespace(shape=[3]), 1), (["a", "b", "c"], None), (range(3), np.int8(1))]:
        check(px.where_grad(mask, x, y, grad), expected)


def test_overlap_among_many_outs_is_found_exactly(rng):
    """Slices of one table along each axis, with one of them moved to a random place or not."""
    table, refused = np.zeros((12, 12, 12)), 0
    for trial in range(300):
        view = table.transpose(rng.permutation(3))[:, :: rng.choice([1, -1])]
        outs = [view[i, :2, :3] for i in range(12)]
        i, j, k = rng.integers(6, size=3)
        outs[-1] = (view[i, j : j + 4 : 2, k : k + 3], view[i : i + 2, j, k : k + 6 : 2])[trial % 2]
        grad = rng.random((12, 2, 3))
        if any(np.shares_memory(outs[-1], other) for other in outs[:-1]):
            refused += 1
            with pytest.raises(ValueError, match="overlap each other"):
                px.stack_grad(grad, out=outs)
        else:
            assert np.array_equal(px.stack_grad(grad, out=outs), grad)
    assert 20 < refused < 280


def test_many_columns_as_outs_are_not_compared_in_pairs(monkeypatch):
    monkeypatch.setattr(np, "shares_memory", None)
    table, grad = np.zeros((3, 500, 2)), np.arange(3000.0).reshape(3, 500, 2)
    px.stack_grad(grad, 1, out=list(np.unstack(table, axis=1)))
    assert np.array_equal(table, grad)


@pytest.mark.parametrize("dtype", [">f4", ">i2", ">c16", ">U3"])
@pytest.mark.parametrize("size", [5, 40_000])
def test_where_works_in_place_on_big_endian_data(rng, dtype, size):
    mask, values = rng.random(size) < 0.5, rng.integers(0, 99, size).astype(dtype)
    for other in (values[::-1].copy(), values[0], values[::-1].astype(dtype[1:])):
        x, y = values.copy(), values.copy()
        assert px.where(mask, x, other, out=x) is x
        assert px.where(mask, other, y, out=y) is y
        assert x.tolist() == np.where(mask, values, other).tolist()
        assert y.tolist() == np.where(mask, other, values).tolist()
