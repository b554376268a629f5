"""The paths that a call can take through the CPU back end, and checking cases on all of them."""

import os
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
from cases import MASK_POSITION, check, laid_out

import pxops as px
from pxops._cpu import _core, _team

# Elements in a block of bits.
BLOCK = 16384


class CodePath(NamedTuple):
    """With `threads`, that team runs every job in the smallest chunks. None is what users get."""

    isa: str
    threads: int | None = None


ISAS = tuple(_core.available_isas())
TEAMS = (1, 2, 3)
EVERY_PATH = tuple(CodePath(isa, threads) for isa in ISAS for threads in (None, *TEAMS))
SHIPPED = tuple(CodePath(isa) for isa in ISAS)
FORCED = CodePath(_core.current_isa(), TEAMS[-1])
# For long lists of cases: each ISA, and the seams between threads.
MAIN_PATHS = (*SHIPPED, FORCED)
DEFAULT_AND_FORCED = (CodePath(_core.current_isa()), FORCED)


@contextmanager
def running(path):
    """Put a path in force, prove that it is, and forbid the fallback to NumPy."""
    previous = _core.current_isa()
    try:
        _core.use_isa(path.isa)
        px.set_num_threads(path.threads)
        _team.force(path.threads is not None)
        config = px.show_config(mode="dicts")
        assert ("avx512" if config["avx512"] else config["isa"]) == path.isa
        if path.threads:
            assert team_of(px.Mask, np.ones(3 * BLOCK, bool)) == path.threads
        with mock.patch.dict(os.environ, PXOPS_STRICT="1"):
            yield
    finally:
        _team.force(False)
        px.set_num_threads(None)
        _core.use_isa(previous)


def team_of(function, *args):
    """The number of threads that a call ran on."""
    before = _team.regions()
    function(*args)
    return _team.last_team_size() if _team.regions() > before else 1


def each(result):
    return result if isinstance(result, tuple) else (result,)


def verify(cases, paths=MAIN_PATHS, *, outs=(), packed=False):
    """Check each case on each path.

    Cases that can are also run with `out=` in a layout drawn from `outs`, and, with `packed`, with
    a Mask for their mask.
    """
    cases, rng = list(cases), np.random.default_rng(0)
    assert cases
    for path in paths:
        with running(path):
            for case in cases:
                try:
                    _check_new_result(case, case.run())
                    if packed and case.name in MASK_POSITION:
                        _check_new_result(case, case.run(packed=True))
                    if outs and case.takes_out:
                        check_out(case, outs[rng.integers(len(outs))], rng)
                except Exception as error:
                    error.add_note(f"in {case} on {path}")
                    raise


def _check_new_result(case, result):
    check(result, case.expected)
    # The next path may be handed this memory, and must not find the answer already there.
    for array in each(result):
        if isinstance(array, np.ndarray) and array.flags.owndata:
            array.ravel("K").view(np.uint8).fill(0xA5)


def unlike(array):
    """An array that differs from this one in every bit."""
    return np.ndarray(array.shape, array.dtype, ~np.frombuffer(array.tobytes(), np.uint8))


def check_out(case, layout, rng):
    """Run into arrays that must be returned, be right, and keep their surroundings."""
    outs = [None if e is None else laid_out(unlike(e), layout, rng) for e in each(case.expected)]
    before = [(out, out.copy(), out.base.tobytes()) for out in outs if out is not None]
    result = case.run(out=outs if isinstance(case.expected, tuple) else outs[0])
    assert all(got is out for got, out in zip(each(result), outs, strict=True))
    check(result, case.expected, f"{layout} out")
    for out, contents, memory in before:
        out[...] = contents
        untouched = out.base.tobytes() == memory
        assert untouched, f"bytes around a {layout} out were written"
