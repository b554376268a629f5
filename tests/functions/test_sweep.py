"""Every function against the reference, over dtype x layout x shape x path."""

import cases
import numpy as np
import pytest
from paths import EVERY_PATH, FORCED, running, team_of, verify


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_every_dtype_in_every_layout(dtype):
    turn = cases.DTYPES.index(dtype) % len(cases.SHAPES)
    verify(cases.sweep([dtype], shapes=cases.SHAPES[turn:] + cases.SHAPES[:turn]))


@pytest.mark.parametrize("name", cases.NAMES)
def test_every_path_with_out_and_packed_masks(name):
    shapes = ((1100,), (37, 41), (5, 9, 23))
    calls = cases.sweep(cases.WIDTHS, ["c", "stepped"], shapes, names=name)
    verify(calls, EVERY_PATH, outs=cases.OUT_LAYOUTS, packed=True)


@pytest.mark.parametrize("dtype", cases.WIDTHS, ids=str)
def test_arguments_that_need_converting(dtype):
    """Only exact ndarrays are operands as they come."""
    with running(FORCED):
        for case in cases.sweep([dtype], ["c"], [(133,), (9, 70)], rounds=2):
            cases.check(case.run(lambda array: array.view(np.memmap)), case.expected, case)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
def test_the_whole_product(dtype):
    verify(cases.sweep([dtype], rounds=len(cases.SHAPES)))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (0, 3), (3, 0, 2), (1, 1, 1)])
def test_scalar_and_empty_arrays(shape):
    calls = cases.sweep([np.dtype("f4")], ["c"], [shape], rounds=2)
    verify(calls, outs=cases.OUT_LAYOUTS, packed=True)


@pytest.mark.parametrize("shape", [(2,) * 11, (1, 3) * 3 + (1,) * 22 + (2, 2)])
def test_many_axes(shape):
    calls = cases.sweep([np.dtype("i2")], ["permuted"], [shape])
    verify(calls, outs=cases.OUT_LAYOUTS, packed=True)


def test_as_many_axes_as_numpy_allows(rng):
    shape = (2, 1, 1, 1, 1, 1, 1, 1) * 7 + (1,) * 7 + (3,)
    x, mask = cases.small(rng, shape, "f4").T, cases.truths(rng, shape[::-1])
    kept, part = x.ravel()[mask.ravel()], x[..., 0]
    verify(
        [
            cases.call("where", mask, x, part[..., None]),
            cases.call("where_grad", mask, x, part[..., None], x),
            cases.call("masked_fill", x, mask, 2),
            cases.call("masked_select", x, mask),
            cases.call("masked_select_grad", x, mask, kept),
            cases.call("masked_scatter", x, mask, kept),
            cases.call("compress", np.array([True, False, True]), x, 0),
            cases.call("nonzero", x),
            cases.call("count_nonzero", x, (0, 63)),
            cases.call("stack", [part, part], 63),
            cases.call("stack_grad", x, 63),
            cases.call("concatenate", [x, x], 63),
            cases.call("diagonal", x, 0, 0, 63, copy=True),
            cases.call("Mask.compare", x, "<", part[..., None]),
        ]
    )


@pytest.mark.parametrize("name", [n for n in cases.FUNCTIONS if n not in ("unstack", "diagonal")])
def test_a_forced_team_runs_the_function(name):
    case = next(cases.calls("f4", (300, 300), names=name))
    with running(FORCED):
        assert team_of(case.run) == FORCED.threads
