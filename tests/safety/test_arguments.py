"""Arguments that change, or misstate themselves, give an error or a result of their values."""

import random
from types import SimpleNamespace

import cases
import numpy as np
import pytest
from cases import check
from children import printed, returned

import pxops as px

# Around every array's values. A result that holds it was read from outside.
OUTSIDE = -77.0
REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError)


def meddle(pick, arrays):
    array = pick.choice(arrays)
    shape = pick.choice([(-1,), (1, -1), (-1, 1), (1,) * 20 + (-1,), array.shape[::-1]])
    if array.flags.c_contiguous and array.size:
        np.ndarray.__setattr__(array, "shape", shape)


def disguised(pick, value, arrays):
    """`value`, or something that stands for it and meddles with the call's arrays when asked."""

    def answer(*_, **__):
        meddle(pick, arrays)
        return value

    if isinstance(value, (list, tuple)):
        return type(value)(disguised(pick, item, arrays) for item in value)
    if pick.random() < 0.5 or value is None:
        return value
    if isinstance(value, np.ndarray):
        odd = pick.choice([(-1,), (2**62, 4), (np.uint8(16),) * 2, (1.5,), 3, (1,) * 65, (2**70,)])
        lying = type("Lying", (np.ndarray,), {"shape": (1 << 16,), "size": 1 << 16})
        held = type("Held", (), {"__array__": answer})
        return pick.choice([held(), held(), value.view(lying), SimpleNamespace(shape=odd)])
    method = {bool: "__bool__", int: "__index__", float: "__float__"}.get(type(value))
    return type("Asked", (), {method: answer})() if method else value


def try_calls(seed):
    import warnings

    warnings.simplefilter("ignore")
    pick, served = random.Random(seed), 0
    usual = [c for n in cases.NAMES for c in cases.calls("f8", (4, 5), names=n, seed=seed)]
    for case in usual * 6:
        arrays, fences = [], []

        def fenced(array, arrays=arrays, fences=fences):
            fences.append(whole := np.full(array.size + 128, OUTSIDE))
            whole[64:-64] = 1
            own = whole[64:-64].reshape(array.shape) if array.dtype == float else array.copy()
            arrays.append(own)
            return own

        args, kwargs = cases.mapped(fenced, case.args), dict(case.kwargs)
        if case.takes_out and pick.random() < 0.3:
            kwargs["out"] = cases.mapped(fenced, case.expected)
        if not arrays:
            continue
        kwargs = {name: disguised(pick, value, arrays) for name, value in kwargs.items()}
        try:
            result = case.function(*disguised(pick, args, arrays), **kwargs)
        except REFUSALS:
            result = ()
        else:
            served += 1
        for each in result if isinstance(result, tuple) else (result,):
            assert not np.any(np.asarray(each) == OUTSIDE), case
        assert all((f[:64] == OUTSIDE).all() and (f[-64:] == OUTSIDE).all() for f in fences), case
    return served


@pytest.mark.parametrize("seed", range(3))
def test_no_argument_crashes_or_reaches_outside_its_arrays(seed):
    assert returned(try_calls, seed) > 100


def test_a_setting_that_reshapes_the_array_comes_too_late():
    class Reshaping:
        def __index__(self):
            x.resize(6)
            return 1

    for function, expected in [
        (lambda x: px.masked_select(x, x > 2, size=Reshaping()), [3]),
        (lambda x: px.unstack(x, axis=Reshaping())[2], [2, 5]),
        (lambda x: px.diagonal(x, 0, 0, Reshaping()), [0, 4]),
    ]:
        x = np.array([[0, 1, 2], [3, 4, 5]])
        check(function(x), expected)


@pytest.mark.parametrize("shape", [(-1,), (2**62, 4), (1.5,), 3, "3", (1,) * 65, range(2**60)])
def test_a_borrowed_shape_is_checked(shape):
    with pytest.raises((TypeError, ValueError), match=r"^masked_select_grad: "):
        px.masked_select_grad(SimpleNamespace(shape=shape), False, np.ones(0))


def test_a_shape_of_narrow_integers_does_not_wrap():
    like = SimpleNamespace(shape=(np.uint8(16), np.uint8(16)))
    check(px.masked_select_grad(like, True, np.ones(256)), np.ones((16, 16)))


def test_a_subclass_cannot_overstate_its_shape():
    wide = np.empty(3).view(type("Wide", (np.ndarray,), {"shape": (1 << 22,)}))
    with pytest.raises(ValueError, match="out has the wrong shape"):
        px.masked_fill(np.ones(1 << 22), True, 1.0, out=wide)


def test_a_list_that_holds_itself():
    endless = []
    endless += endless, endless
    with pytest.raises(ValueError, match="dimensions"):
        px.Mask(endless)


def test_huge_broadcast_views_are_answered_or_refused():
    huge, nothing = np.broadcast_to(1.0, 2**50), np.broadcast_to(False, 2**50)
    objects = np.broadcast_to(np.array(1, object), 2**50)
    assert px.count_nonzero(huge) == px.count_nonzero(objects) == 2**50
    for attempt in (
        lambda: px.masked_select(objects, nothing),
        lambda: px.masked_fill(1, 1, objects),
    ):
        with pytest.raises((MemoryError, ValueError)):
            attempt()
    assert px.masked_select(huge, nothing).size == px.flatnonzero(nothing).size == 0
    for function in (px.unstack, px.stack_grad, px.stack, px.concatenate, px.Mask):
        with pytest.raises(MemoryError):
            function(huge)
    with pytest.raises(ValueError, match="needs has"):
        px.stack_grad(np.ones(2), needs=nothing)


def test_a_second_import_keeps_masks_right():
    code = """
import sys, numpy as np
from unittest import mock
with mock.patch.dict(sys.modules):
    import pxops as first
import pxops as px
masks = first.Mask([1, 0, 1]), px.Mask([1, 0, 1])
print([own.where(m, np.arange(3), -1).tolist() for own in (first, px) for m in masks])
"""
    assert printed(code) == [[0, -1, 2]] * 4
