"""No kernel touches a byte outside its arrays, which here lie against pages that fault."""

import ctypes
import mmap
import os
import signal
import sys
from itertools import cycle

import cases
import numpy as np
import pytest
from cases import call, check, noise, truths
from children import returned
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from paths import BLOCK, ISAS, unlike

import pxops as px
from pxops._cpu import _core, _team

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

_ROOM = 2**21


class Fence:
    """Copies arrays to the very start or the very end of memory between two guard pages."""

    def __init__(self):
        self.rooms, self.taken, self.at_end = [], 0, True

    def _room(self):
        if self.taken == len(self.rooms):
            memory = np.frombuffer(mmap.mmap(-1, _ROOM + 2 * mmap.PAGESIZE), np.uint8)
            protect = ctypes.CDLL(None).mprotect
            for start in (0, mmap.PAGESIZE + _ROOM):
                page = ctypes.c_void_p(memory.ctypes.data + start)
                assert protect(page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
            self.rooms.append(memory[mmap.PAGESIZE : -mmap.PAGESIZE])
        self.taken += 1
        return self.rooms[self.taken - 1]

    def __call__(self, array):
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        offset = array.ctypes.data - low + (_ROOM - (high - low) if self.at_end else 0)
        copy = np.ndarray(array.shape, array.dtype, self._room(), offset, array.strides)
        copy[...] = array
        return copy

    def verify(self, calls):
        checked = 0
        for case in calls:
            # The last line that a crash leaves behind.
            print(case, flush=True)
            for self.at_end in (False, True):
                self.taken = 0
                expected = case.expected
                expected = np.asarray(expected) if isinstance(expected, np.generic) else expected
                args, out = cases.mapped(self, (case.args, cases.mapped(unlike, expected)))
                for isa in ISAS:
                    _core.use_isa(isa)
                    for forced in (False, True):
                        _team.force(forced)
                        check(case.function(*args, **case.kwargs), case.expected, isa)
                        if case.takes_out:
                            check(case.function(*args, **case.kwargs, out=out), case.expected, isa)
                        checked += 1
        return checked


def masked(rng, dtype):
    patterns = cycle(["half", "all", "dense", "ends", "half", "sparse", "half"])
    for length in (*range(max(66, 130 // dtype.itemsize)), 1000, BLOCK, BLOCK + 33):
        mask, x = truths(rng, (length,), next(patterns)), noise(rng, (length,), dtype)
        yield call("where", mask, x, x[::-1].copy())
        yield call("masked_fill", x, mask, 1)
        yield call("masked_select", x, mask)
        yield call("masked_select_grad", x, mask, x[mask])
        yield call("masked_scatter", x, mask, x[mask])
        yield call("masked_select", x, mask, size=length // 3)
        yield call("masked_select_grad", x, mask, x[: length // 3], size=length // 3)


def joined(rng, dtype):
    for count in (2, 3, 4, 5, 8, 16, 17):
        for length in range(
            1, 32 // dtype.itemsize + 3 if count < 5 else 20, 1 if count < 5 else 3
        ):
            table = noise(rng, (length + 32, count), dtype)
            yield call("stack", list(table.T.copy()), -1)
            yield call("stack_grad", table, -1)


def moving(dtype):
    rng = np.random.default_rng(0)
    return Fence().verify([*masked(rng, np.dtype(dtype)), *joined(rng, np.dtype(dtype))])


def rows():
    rng, calls = np.random.default_rng(0), []
    for width in (*range(1, 36), 63, 65, 130):
        a, mask = noise(rng, (37, width), "u1"), truths(rng, (37,))
        mask[[0, -1]] = True
        calls.append(call("Mask.compress", mask, a))
        calls.append(call("Mask.decompress", mask, a[mask]))
        ends = np.array([36, 0, 5, -1, -37], "i1")
        calls.append(call("take", a, ends, 0))
        calls.append(call("take_grad", a, ends, cases.small(rng, (5, width), "f4"), 0))
        calls.append(call("masked_fill", a, mask[:, None], 1))
        calls.append(call("masked_select", a, truths(rng, (width,), "dense")))
        calls.append(call("concatenate", [a, a[:, :3].copy()], 1))
        calls.append(call("concatenate_grad", [a[:, :1], a[:, 1:]], a, 1))
        tall = noise(rng, (512 + width, width + 2), "u1")
        pieces = [tall[:, :2].copy(), tall[:, 2:].copy()]
        calls.append(call("concatenate", pieces, 1))
        calls.append(call("concatenate_grad", pieces, tall, 1))
    return Fence().verify(calls)


def reading():
    rng, calls = np.random.default_rng(0), []
    for length in range(1, 67):
        mask = truths(rng, (length,))
        calls.append(call("Mask.from_bits", noise(rng, (length,), "u1"), (8 * length - 3,)))
        calls.append(call("flatnonzero", mask))
        for dtype in map(np.dtype, ("?", "i1", "f2", "i4", "f4", "f8", "c16")):
            x = cases.small(rng, (length,), dtype)
            calls.append(call("count_nonzero", x))
            calls.append(call("Mask.compare", x, "<", x[::-1].copy()))
            calls.append(call("where_grad", mask, 0, 0, x))
    return Fence().verify(calls)


def in_layouts():
    shapes = ((67,), (9, 35), (35, 3))
    return Fence().verify(cases.sweep(cases.WIDTHS[::2], ("stepped", "reversed"), shapes))


def everything():
    px.set_num_threads(1)
    return [*(moving(dtype.str) for dtype in cases.WIDTHS), rows(), reading(), in_layouts()]


def test_kernels_stay_within_their_arrays():
    assert all(returned(everything))


def signals_of_a_byte_too_far():
    signals = []
    for at_end, step in ((True, 1), (False, -1)):
        if not (child := os.fork()):
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGSEGV, signal.SIGBUS):
                signal.signal(number, signal.SIG_DFL)
            fence = Fence()
            fence.at_end = at_end
            os._exit(as_strided(fence(np.zeros(1, "u1")), (2,), (step,))[1])
        signals.append(-os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return signals


def test_the_guards_do_fault():
    assert set(returned(signals_of_a_byte_too_far)) <= {signal.SIGSEGV, signal.SIGBUS}
