"""No kernel touches a byte outside its arrays, which here lie against pages that fault."""

import ctypes
import mmap
import sys
from itertools import cycle

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import cases
from cases import call, check, noise, truths
from children import python, returned
from paths import BLOCK, MAIN_PATHS, running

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
        calls = list(calls)
        for path in MAIN_PATHS:
            with running(path):
                for case in calls:
                    # The last line that a crash leaves behind.
                    print(case, path, flush=True)
                    for self.at_end in (False, True):
                        self.taken = 0
                        check(case.run(self), case.expected, (case, path))
                        if case.takes_out:
                            out = cases.mapped(lambda e: self(np.ones_like(e)), case.expected)
                            check(case.run(self, out=out), case.expected, (case, path))
        return len(calls)


def masked(rng, dtype):
    patterns = cycle(["half", "all", "dense", "ends", "half"])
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
        calls.append(call("masked_fill", a, mask[:, None], 1))
        calls.append(call("masked_select", a, truths(rng, (width,), "dense")))
        calls.append(call("concatenate", [a, a[:, :3].copy()], 1))
        calls.append(call("concatenate_grad", [a[:, :1], a[:, 1:]], a, 1))
    return Fence().verify(calls)


def reading():
    rng, calls = np.random.default_rng(0), []
    for length in range(1, 67):
        mask = truths(rng, (length,))
        calls.append(call("Mask.from_bits", noise(rng, (length,), "u1"), (8 * length - 3,)))
        calls.append(call("flatnonzero", mask))
        for dtype in cases.NUMBERS:
            x = cases.small(rng, (length,), dtype)
            calls.append(call("count_nonzero", x))
            calls.append(call("Mask.compare", x, "<", x[::-1].copy()))
            calls.append(call("where_grad", mask, 0, 0, x))
    return Fence().verify(calls)


def in_layouts():
    shapes = ((67,), (9, 35), (35, 3))
    return Fence().verify(cases.sweep(cases.WIDTHS[::2], ("c", "stepped", "reversed"), shapes))


def everything():
    return [*(moving(dtype.str) for dtype in cases.WIDTHS), rows(), reading(), in_layouts()]


def test_kernels_stay_within_their_arrays():
    assert all(returned(everything, OMP_WAIT_POLICY="passive"))


@pytest.mark.parametrize(("at_end", "step"), [(True, 1), (False, -1)])
def test_one_byte_too_far_does_fault(at_end, step):
    child = python(
        "import numpy as np, resource, test_guard_pages as guards\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"fence = guards.Fence(); fence.at_end = {at_end}\n"
        f"print(np.lib.stride_tricks.as_strided(fence(np.ones(1, 'u1')), (2,), ({step},)))"
    )
    assert child.returncode != 0
    assert "Segmentation fault" in child.stderr or "Bus error" in child.stderr
