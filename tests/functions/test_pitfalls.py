"""Kinds of fault that users have met in other libraries, across every function they can touch.

Overlaps and refusals before the first write are in test_out.py, transposed inputs in test_sweep.py
and sums of broadcast inputs in test_sums.py.
"""

import cases
import numpy as np
import pytest
from cases import call, check, truths
from paths import BLOCK, MAIN_PATHS, each, running, verify

import pxops as px

SHAPES = [(2, 3), (37, 41), (131, 2 * BLOCK // 131)]
pytestmark = pytest.mark.parametrize("shape", SHAPES, ids=str)


@pytest.mark.parametrize("dtype", cases.FLOATS + cases.COMPLEX, ids=str)
def test_nan_and_infinity_stay_on_their_side(rng, dtype, shape):
    mask = truths(rng, shape)
    poison = np.where(truths(rng, shape), np.nan, np.inf)
    inside, outside = (np.where(m, poison, 1).astype(dtype) for m in (mask, ~mask))
    for own in (shape, shape[1:], (shape[0], 1), ()):
        x = np.empty(own)
        calls = [
            call("where_grad", mask, x, x, inside, needs=(False, True)),
            call("where_grad", mask, x, x, outside, needs=(True, False)),
            call("masked_fill_grad", x, mask, x, inside, needs=(True, False)),
            call("masked_fill_grad", x, mask, x, outside, needs=(False, True)),
            call("masked_scatter_grad", x, mask, mask, inside, needs=(True, False)),
            call("masked_scatter_grad", x, mask, mask, outside, needs=(False, True)),
            call("where", mask, outside, inside),
        ]
        for case in calls:
            assert all(np.isfinite(r).all() for r in each(case.expected) if r is not None)
        verify(calls)


@pytest.mark.parametrize("dtype", cases.FLOATS + cases.COMPLEX, ids=str)
def test_negative_zero_survives_and_made_zeros_are_positive(rng, dtype, shape):
    zeros, mask = -np.zeros(shape, dtype), truths(rng, (shape[0], 1))
    infinities = np.full(shape[1], -np.inf, dtype)
    verify(
        [
            call("where", mask, zeros, infinities),
            call("masked_fill", infinities, mask, -0.0),
            call("where_grad", mask, zeros, zeros, zeros),
            call("masked_select", infinities, mask, size=zeros.size, fill_value=-0.0),
            call("Mask.decompress", mask[:, 0], zeros[mask[:, 0]], -0.0),
            call("diag_embed", zeros[0], 1),
            call("unstack_grad", [zeros, None], -1),
        ]
    )


@pytest.mark.parametrize("layout", ["c", "stepped", "fortran"])
def test_true_is_any_byte_but_zero(rng, shape, layout):
    def smudged(array):
        if array.dtype != bool:
            return array
        values = rng.choice(np.array([1, 2, 64, 127, 128, 254, 255], np.uint8), array.shape)
        return cases.laid_out(np.asarray(values * array), layout, rng).view(bool)

    names = [*cases.MASK_POSITION, "Mask.to_bits", "Mask.or", "Mask.xor"]
    for case in cases.calls("i2", shape, names=names):
        args = cases.mapped(smudged, case.args)
        for path in MAIN_PATHS:
            with running(path):
                check(case.function(*args, **case.kwargs), case.expected, (case, path))

    left, right = truths(rng, shape), truths(rng, shape)
    for path in MAIN_PATHS:
        with running(path):
            check(px.Mask.compare(smudged(left), "==", True), left)
            check(px.Mask.compare(smudged(left), "<", smudged(right)), left < right)
            check(px.where_grad(True, left[0], left, smudged(left))[0], left.any(0))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f8", "c8", "m8[s]"])
def test_numbers_are_masks_by_truthiness(rng, shape, dtype):
    for case in cases.calls("f4", shape, names=list(cases.MASK_POSITION)):
        place = cases.MASK_POSITION[case.name]
        args, mask = list(case.args), case.args[place]
        if mask.dtype != bool:
            continue
        true, false = {"u1": (128, 0), "i8": (2**40, 0), "m8[s]": ("NaT", 0), "c8": (1j, -0.0)}.get(
            dtype, (np.nan, -0.0)
        )
        args[place] = np.where(mask, np.array(true, dtype), np.array(false, dtype))
        check(case.function(*args, **case.kwargs), case.expected, case)


def fills(x, mask, value):
    """The element that each function with a value to convert makes of it."""
    nothing = np.zeros_like(mask)
    yield lambda: px.masked_fill(x, ~nothing, value).flat[-1]
    yield lambda: px.masked_fill(x, px.Mask(~nothing), value, out=x.copy()).flat[-1]
    yield lambda: px.masked_select(x, mask, size=x.size + 1, fill_value=value)[-1]
    yield lambda: px.Mask(nothing).decompress(x[nothing], value).flat[-1]


def test_values_convert_as_in_assignment(rng, shape):
    mask = truths(rng, shape)
    for dtype in cases.NUMBERS:
        for value in (True, 0, 100, 2.75, -0.0, 0.1, np.float64(3.5), np.int8(7), np.array(2.5)):
            expected = np.empty((), dtype)
            expected[...] = value
            for fill in fills(np.ones(shape, dtype), mask, value):
                check(fill(), expected, (dtype, value))
    for dtype, value, expected in [
        ("M8[D]", "2020-02-29", "2020-02-29"),
        ("M8[D]", 0, "1970-01-01"),
        ("m8[s]", np.timedelta64(2, "m"), 120),
        ("u8", 2**64 - 1, 2**64 - 1),
        ("i8", 2**53 + 1, 2**53 + 1),
    ]:
        for fill in fills(np.ones(shape, dtype), mask, value):
            check(fill(), np.array(expected, dtype))


def test_values_that_do_not_fit_warn_or_raise(rng, shape):
    mask = truths(rng, shape)
    for dtype, value in (("f2", -1e9), ("f2", -70000), ("f4", -1e300)):
        for fill in fills(np.ones(shape, dtype), mask, value):
            with pytest.warns(RuntimeWarning, match="overflow"):
                check(fill(), np.array(-np.inf, dtype))
    for dtype, value in (("u1", -1), ("u2", -9999), ("i1", 128), ("i8", 2**63), ("u8", -1)):
        for fill in fills(np.ones(shape, dtype), mask, value):
            with pytest.raises(OverflowError):
                fill()


def test_empty_input_with_unwanted_gradients(shape):
    empty = np.ones((0, *shape))
    mask, needs, count = empty > 0, (False, True), shape[-1]
    verify(
        [
            call("stack_grad", empty, -1, needs=[n % 2 for n in range(count)]),
            call("stack_grad", empty, 0, needs=[]),
            call("concatenate_grad", [empty[..., :1], empty[..., 1:]], empty, -1, needs=needs),
            call("where_grad", mask, empty, np.ones(shape), empty, needs=needs),
            call("masked_fill_grad", empty, mask, 0.0, empty, needs=needs),
            call("masked_scatter_grad", empty, mask, np.ones(shape), empty, needs=needs),
            call("masked_select_grad", np.ones(shape), np.zeros(shape, bool), np.ones(0)),
        ],
        outs=["c"],
    )


def test_diagonal_axes_are_resolved_before_they_are_compared(shape):
    square = np.ones((shape[0], shape[0]))
    for first, second in ((-1, 1), (0, -2)):
        for case in [
            call("diag_embed", square[0], 0, first, second),
            call("diag_embed_grad", square, 0, first, second),
            call("diagonal", square, 0, first, second),
            call("diagonal", square, 0, first, second, copy=True),
            call("diagonal_grad", square, square[0], 0, first, second),
        ]:
            with pytest.raises(ValueError, match="cannot be the same"):
                case.run()
    x = np.arange(1.0, shape[1])
    check(px.diag_embed(x, 1, -1, 0), np.diag(x, -1))
    check(px.diag_embed(x[:0], 2), np.zeros((2, 2)))
