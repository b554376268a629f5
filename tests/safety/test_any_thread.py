"""Calls in another floating-point mode, on a small stack, and in a sub-interpreter."""

import ctypes
import ctypes.util
import platform
import sys
import threading

import cases
import numpy as np
import pytest
from children import EMULATOR, UNDER_ASAN, python, returned
from paths import CodePath, running

import pxops as px
from pxops._cpu import _core

# Where glibc's `fenv_t` has its control register, and the bits that flush subnormal numbers.
FLUSHING = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}
with_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or platform.machine() not in FLUSHING,
    reason="sets the floating-point mode through glibc",
)


def answers(x, threads):
    with running(CodePath(_core.current_isa(), threads)):
        wide = x.astype("f8") / 3
        return (
            px.masked_sum(x, np.ones(x.size, bool)).tobytes(),
            px.masked_mean(wide.reshape(3, -1), True, 0).tobytes(),
            px.concatenate([wide], dtype="f4").tobytes(),
            int(px.count_nonzero(x)),
            px.Mask.compare(x, ">", 0).count,
        )


def in_another_mode(flushes):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    x = np.full(3 << 16, 1e-40 if flushes else 0.1, "f4")
    usual, own = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    before = answers(x, 3)
    libm.fegetenv(usual)
    libm.fegetenv(own)
    if flushes:
        word, bits = FLUSHING[platform.machine()]
        own[word] |= bits
        libm.fesetenv(own)
    else:
        libm.fesetround(UPWARD[platform.machine()])
    alone, together, count = answers(x, 1), answers(x, 3), int(np.count_nonzero(x != 0))
    libm.fesetenv(usual)
    return alone != before, together == alone, alone[3] == count, answers(x, 3) == before


@with_glibc
@pytest.mark.parametrize("flushes", [True, False], ids=["flushing", "rounding up"])
def test_workers_compute_in_the_callers_mode(flushes):
    assert returned(in_another_mode, flushes) == (True,) * 4


def calls_on_a_small_stack():
    done = []
    calls = [
        case
        for shape in [(5, 7), (3000, 50)]
        for layout in ("c", "fortran")
        for pattern in ("half", "sparse")
        for case in cases.calls(np.dtype("f4"), shape, layout, pattern)
    ]
    expected = [case.expected for case in calls]
    for size in (32, 48, 64, 128, 256):
        try:
            threading.stack_size(size << 10)
            break
        except ValueError:
            pass
    thread = threading.Thread(target=lambda: done.extend([case.run() for case in calls]))
    thread.start()
    thread.join()
    for result, wanted in zip(done, expected, strict=True):
        cases.check(result, wanted)
    return len(done)


@pytest.mark.skipif(UNDER_ASAN, reason="ASan's frames are several times as large")
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python guards the stack by itself")
def test_the_smallest_stack_is_enough():
    assert returned(calls_on_a_small_stack) > 100


@pytest.mark.skipif(EMULATOR == "wine", reason="under Wine, importing NumPy there hangs")
def test_a_sub_interpreter_is_refused_at_import():
    if not hasattr(pytest.importorskip("_testcapi"), "run_in_subinterp"):
        pytest.skip("needs _testcapi.run_in_subinterp")
    child = python("import _testcapi; _testcapi.run_in_subinterp('import pxops')")
    assert "ImportError" in child.stderr
    assert "interpreter" in child.stderr or "more than once" in child.stderr
