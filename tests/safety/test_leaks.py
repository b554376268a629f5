"""Many calls, failing ones included, leave no reference and no memory behind."""

import contextlib
import ctypes
import gc
import sys

import cases
import numpy as np
import pytest
from children import UNDER_ASAN, returned
from mistakes import MISTAKES, impossible


def assorted():
    """Calls through the direct path, the wrappers, the blocked loops and the errors."""
    yield from cases.calls("f4", (3, 4))
    # Unlike float32, this dtype object is never immortal, so its count tells.
    yield from cases.calls("m8[s]", (3, 4), ("c", "stepped"))
    yield from cases.calls("u1", (131, 139), ("c", "fortran"))
    yield from (mistake.case for mistake in MISTAKES)
    yield from impossible(62)


def run_all(calls, times):
    for case in calls:
        for _ in range(times):
            with contextlib.suppress(ValueError, TypeError, IndexError, OverflowError, MemoryError):
                case.run()
                if case.takes_out:
                    case.run(packed=case.name in cases.MASK_POSITION, out=case.run())
    gc.collect()


def test_reference_counts_are_unchanged():
    calls, arrays = list(assorted()), []
    cases.mapped(arrays.append, [case.args for case in calls])
    watched = [*arrays, *(array.dtype for array in arrays if array.dtype.kind == "m")]
    watched += [arg for case in calls for arg in case.args if isinstance(arg, list)]
    run_all(calls, 1)
    before = list(map(sys.getrefcount, watched))
    run_all(calls, 2)
    assert list(map(sys.getrefcount, watched)) == before


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


def growth_of_the_heap(times):
    library = ctypes.CDLL(None)
    library.mallinfo2.restype = MallocInfo
    calls, used = list(assorted()), np.zeros(4, int)
    for turn in range(len(used)):
        run_all(calls, times)
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        info = library.mallinfo2()
        used[turn] = info.uordblks + info.hblkhd
    # Caches fill once, whereas a leak shows in every turn.
    return int(np.diff(used).min())


@pytest.mark.skipif(
    sys.platform != "linux" or UNDER_ASAN or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="needs glibc's allocator",
)
@pytest.mark.parametrize("times", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_the_heap_does_not_grow(times):
    # A free-threaded Python has only its own allocator for objects; arrays' data still shows.
    allocator = {} if "t" in sys.abiflags else {"PYTHONMALLOC": "malloc"}
    # Freed blocks in a thread's cache would count as used.
    allocator["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    assert returned(growth_of_the_heap, times, **allocator) < 32 * times
