"""The bound on memory beyond the result, and calls under a cap on memory."""

import ctypes
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from cases import call, check
from children import EMULATOR, UNDER_ASAN, returned
from mistakes import impossible
from paths import CodePath, each, running

import pxops as px
from pxops._cpu import _core

MIB = 2**20
real_allocator = pytest.mark.skipif(
    sys.platform != "linux" or UNDER_ASAN or EMULATOR == "qemu",
    reason="needs Linux's RLIMIT_AS, which qemu ignores and ASan exceeds",
)


def workloads(size):
    """Calls on `size` elements, one byte wide so that a bool or index array would stand out."""
    rng, columns = np.random.default_rng(0), 1000
    x = rng.integers(0, 256, (size // columns, columns), np.uint8)
    y, mask = x[::-1], x < 128
    kept, row, column, wide = x[mask], mask[0], mask[:, :1], x.view(np.float32)
    side = int(size**0.5)
    yield call("where", mask, x, y)
    yield call("where", x, y[0], 1)
    yield call("where", row, x.astype("f2")[0], x.view("f2")[:, :1])
    yield call("where_grad", mask, x, x, y)
    yield call("where_grad", mask, row, column, y)
    yield call("masked_fill", x.T, mask.T, 1)
    yield call("masked_fill_grad", x, mask, 0, y)
    yield call("masked_select", x, mask)
    yield call("masked_select", x.T, mask.T)
    yield call("masked_select", x[0], mask, size=size)
    yield call("masked_select", x, row)
    yield call("masked_select_grad", x, mask, kept)
    yield call("masked_select_grad", row, mask, kept)
    yield call("masked_scatter", x, mask, y)
    yield call("masked_scatter_grad", x, mask, kept, y)
    yield call("compress", mask.ravel(), y)
    yield call("compress", row, x, 1)
    yield call("compress_grad", mask.ravel(), x, kept)
    yield call("take", x[0, :256], y)
    yield call("take", y.T, x.view(">u2"))
    yield call("take_along_axis", y, x)
    yield call("take_grad", x[0, :256], y, x)
    yield call("take_along_axis_grad", x, y, x)
    yield call("nonzero", x < 4)
    yield call("flatnonzero", x.T < 4)
    yield call("count_nonzero", x)
    yield call("count_nonzero", x, 0)
    yield call("count_nonzero", y, 1)
    yield call("count_nonzero", x.reshape(2, -1), 0)
    yield call("count_nonzero", x.reshape(-1, 2, 10).T, 1)
    yield call("stack", [x, y], -1)
    yield call("stack_grad", x.reshape(-1, 4), -1)
    yield call("unstack_grad", [y, None])
    yield call("concatenate", [x, y], None)
    yield call("concatenate_grad", [x[:, :3], x[:, 3:]], y, 1)
    yield call("diag_embed", x.ravel()[:side])
    yield call("diagonal", x.reshape(-1, 2, 2), 0, 1, 2, copy=True)
    yield call("Mask.compare", x, "<", y)
    yield call("Mask.compare", x, "<", 0.5)
    yield call("where", mask[:, :250], x[:, :250], np.ones(250))
    yield call("where", mask[:, :500], x.view(">i2"), x.view("i2"))
    yield call("stack", [x.view("i1"), y], -1)
    yield call("concatenate", [x.view("i1"), y])
    yield call("masked_scatter", x.view("u2"), mask[:, ::2], y)
    yield call("masked_sum", x, mask)
    yield call("masked_sum", x.reshape(2, -1), mask.reshape(2, -1), 0)
    yield call("masked_mean", x, mask, 1)
    yield call("masked_mean", x.reshape(2, -1), mask.reshape(2, -1), 0)
    yield call("masked_mean", x.reshape(2, -1, 2), mask.reshape(2, -1, 2)[..., :1], 0)
    yield call(
        "masked_mean_grad", x.reshape(2, -1), mask.reshape(2, -1), np.ones(size // 2, "f2"), 0
    )
    yield call("masked_sum_grad", x, mask, x[0], 0)
    yield call("Mask.between", y, 1, 100)
    yield call("Mask.isnan", wide)
    yield call("Mask.compress", mask, y)
    yield call("Mask.decompress", mask, kept)
    yield call("where", mask, x, 0, out=x)
    yield call("masked_fill", y, mask, 0, out=y)
    yield call("masked_scatter", x, mask, kept, out=x)


def result_bytes(case, result):
    if case.name.startswith("take") and case.name.endswith("_grad"):
        # Of the integer that these may use for each place, they reserve one byte.
        return result.nbytes + result.size
    return 0 if "out" in case.kwargs else sum(getattr(r, "nbytes", 0) for r in each(result))


def test_traced_memory_keeps_the_bound():
    size = 8_000_000
    with running(CodePath(_core.current_isa())):
        px.set_num_threads(1)
        for case in workloads(size):
            tracemalloc.start()
            try:
                result = case.run()
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert peak - result_bytes(case, result) <= size // 8 + MIB, case


def status(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key + ":"))


def resident_beyond_results(size):
    px.set_num_threads(2)
    beyond = {}
    for case in workloads(size):
        Path("/proc/self/clear_refs").write_text("5")
        before = status("VmRSS")
        result = case.run()
        beyond[repr(case)] = status("VmHWM") - before - result_bytes(case, result)
        del result
    return beyond


# Freed memory goes straight back to the system, so that each call's needs show.
UNPOOLED = {"MALLOC_MMAP_THRESHOLD_": "16384", "NUMPY_MADVISE_HUGEPAGE": "0"}


@pytest.mark.slow
@real_allocator
@pytest.mark.parametrize("size", [10_000_000, 100_000_000])
def test_resident_memory_keeps_the_bound(size):
    """This also sees what the compiled code allocates for itself."""
    beyond = returned(resident_beyond_results, size, **UNPOOLED)
    assert {case: n for case, n in beyond.items() if n > size // 8 + 2 * MIB} == {}


def capped(function, room):
    """The result of a call that may map `room` more bytes, or None after a MemoryError."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + room, limits[1]))
    try:
        return function()
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def refusals_under_a_cap():
    return [capped(case.run, 64 * MIB) is None for case in impossible(34)]


@real_allocator
def test_a_result_beyond_the_cap_is_a_memory_error():
    assert all(returned(refusals_under_a_cap))


def failures_as_room_grows():
    """Give each call more room until it succeeds, so that each of its allocations fails once."""
    px.set_num_threads(1)
    calls = [case for case in workloads(400_000) if "out" not in case.kwargs]
    calls.append(call("stack", [np.ones(2, "u1")] * 5000))
    failures = 0
    for case in calls:
        print(case, flush=True)
        room = 0
        ctypes.CDLL(None).malloc_trim(0)
        while (result := capped(case.run, room)) is None:
            room, failures = room + 16384, failures + 1
        check(result, case.expected, case)
    return failures


@real_allocator
def test_every_allocation_is_checked():
    assert returned(failures_as_room_grows, **UNPOOLED) > 100


def count_without_room_for_threads():
    mask = np.ones(2**25, bool)
    px.set_num_threads(4)
    return int(capped(lambda: px.count_nonzero(mask), MIB) or -1)


@real_allocator
def test_a_cap_that_leaves_no_room_for_thread_stacks():
    """OpenMP ends the process when it cannot start a thread."""
    assert returned(count_without_room_for_threads) in (2**25, -1)
