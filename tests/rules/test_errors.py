"""Bad arguments get an error of the right type, which names the function and what it saw."""

import numpy as np
import pytest
from cases import check
from mistakes import MISTAKES, impossible
from paths import DEFAULT_AND_FORCED, running

import pxops as px


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda m: f"{m.case.name}-{m.words[0]}")
def test_mistakes(mistake):
    for path in DEFAULT_AND_FORCED:
        with running(path), pytest.raises(mistake.kind) as caught:
            mistake.case.run()
        assert str(caught.value).startswith(f"{mistake.case.name}: ")
        for word in mistake.words:
            assert word in str(caught.value)


@pytest.mark.parametrize("bits", [60, 62, 64, 80])
def test_impossible_sizes(bits):
    for case in impossible(bits):
        with pytest.raises((ValueError, MemoryError)):
            case.run()


@pytest.mark.parametrize("offset", [2**31, 2**63 - 1, -(2**63), 2**80])
def test_an_offset_far_outside_gives_an_empty_diagonal(offset):
    a = np.ones((2, 3))
    check(px.diagonal(a, offset, copy=True), np.ones(0))
    check(px.diagonal_grad(a, np.ones(0), offset), np.zeros((2, 3)))


def test_a_result_cannot_have_more_axes_than_numpy_allows():
    x = np.ones((1,) * 64)
    for attempt in (lambda: px.stack([x, x]), lambda: px.diag_embed(x)):
        with pytest.raises((ValueError, IndexError), match=r"64|65"):
            attempt()


@pytest.mark.parametrize("axis", [2**31, -(2**31) - 1, 2**70])
def test_a_huge_axis_is_an_axis_error(axis):
    x = np.ones((2, 2))
    for function, *arguments in [
        (px.count_nonzero, x),
        (px.concatenate, [x]),
        (px.stack, [x]),
        (px.stack_grad, x),
        (px.compress, [True], x),
        (px.diag_embed, x, 0),
        (px.diagonal, x, 0),
    ]:
        with pytest.raises(np.exceptions.AxisError, match=function.__name__):
            function(*arguments, axis)


@pytest.mark.parametrize("offset", [2**31, -(2**31)])
def test_no_view_of_a_diagonal_leaves_the_array(offset):
    for a in (np.ones((2, 3)), np.ones((2, 3), object), np.ma.ones((2, 3))):
        with pytest.raises(OverflowError, match="diagonal: offset"):
            px.diagonal(a, offset)
