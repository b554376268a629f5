"""Calls from many Python threads, the GIL, and masks that change during a call."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import cases
import numpy as np
import pytest
from cases import check
from children import printed, returned
from paths import BLOCK, DEFAULT_AND_FORCED, MAIN_PATHS, running

import pxops as px

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


@contextmanager
def switching_every(seconds):
    previous = sys.getswitchinterval()
    sys.setswitchinterval(seconds)
    try:
        yield
    finally:
        sys.setswitchinterval(previous)


def lets_another_thread_run(function, attempts):
    """With switching turned off, a waiting thread runs only if `function` lets go of the GIL."""
    go, ran = threading.Event(), []
    with switching_every(1000):
        thread = threading.Thread(target=lambda: ran.append(go.wait()))
        thread.start()
        go.set()
        for _ in range(attempts):
            function()
            if ran:
                break
        result = bool(ran)
        thread.join()
    return result


@pytest.mark.skipif(FREE_THREADED, reason="there is no GIL to release")
def test_large_calls_release_the_gil():
    assert not lets_another_thread_run(lambda: sum(range(10_000)), 100)
    names = [name for name in cases.NAMES if name not in ("unstack", "diagonal")]
    # Diagonals and whole Masks are little work at this size.
    names = [name for name in names if "diag" not in name and name != "Mask.from_bits"]
    x = np.ones((2**16, 4, 4), "f4")
    calls = [next(cases.calls("f4", (512, 1024), names=name)) for name in names]
    calls += [cases.call("diag_embed", x), cases.call("diag_embed_grad", x)]
    for case in calls:
        assert lets_another_thread_run(case.run, 2000), case


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_the_gil_stays_off():
    code = "import sys, pxops; pxops.where([True], 1, 2); print(sys._is_gil_enabled())"
    assert printed(code, PYTHON_GIL="") is False


@pytest.mark.parametrize("path", DEFAULT_AND_FORCED, ids=str)
def test_calls_from_many_threads_at_once(path):
    calls = [*cases.calls("f4", (7, 9)), *cases.calls("i2", (131, 257), cases.LAYOUTS)]
    expected = [case.expected for case in calls]
    x = np.arange(8 * BLOCK)
    shared = px.Mask(x % 3 == 0)
    start = threading.Barrier(4)

    def work(seed):
        start.wait()
        for index in np.random.default_rng(seed).permutation(len(calls)):
            check(calls[index].run(), expected[index], calls[index])
            if index % 8 == 0:
                check(shared.compress(x), x[::3])

    with running(path), switching_every(1e-5), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def use_a_changing_mask(mask, x):
    """Each result must be right for some mask, and stay within the memory that it is given."""
    for kept in (px.masked_select(x, mask), px.compress(mask, x), px.flatnonzero(mask) + 1):
        assert np.all(np.diff(kept, prepend=0, append=x.size + 1) > 0)
    assert np.all(abs(px.where(mask, x, -x)) == x)
    assert 0 <= px.count_nonzero(mask) <= x.size
    snapshot = px.Mask(mask)
    assert snapshot.count == np.count_nonzero(np.asarray(snapshot))

    memory = np.zeros(2 * x.size, x.dtype)
    px.masked_select(x, mask, size=x.size // 2, out=memory[: x.size // 2])
    assert not memory[x.size // 2 :].any()
    # A read past the end of these sources would bring in a negative number.
    memory[:] = -1
    source = memory[: x.size // 2]
    source[:] = 1
    for attempt in (
        lambda: px.masked_scatter(x, mask, source),
        lambda: px.masked_select_grad(x, mask, source),
    ):
        try:
            result = attempt()
        except ValueError:
            continue
        assert result.min() >= 0
        assert np.count_nonzero(result == 1) <= source.size + 1


def race():
    rounds = 0
    for size in (BLOCK, 5 * BLOCK + 3):
        x, mask, stop = np.arange(1, size + 1, dtype="i4"), np.zeros(size, bool), threading.Event()
        # One long copy without the GIL, which writes each state over the mask in turn.
        states = np.array([np.zeros(size), np.ones(size), np.arange(size) < size // 2] * 20, bool)
        target = np.lib.stride_tricks.as_strided(mask, states.shape, (0, 1))

        def rewrite(target=target, states=states, stop=stop):
            while not stop.is_set():
                np.copyto(target, states)

        thread = threading.Thread(target=rewrite, daemon=True)
        thread.start()
        for path in MAIN_PATHS:
            with running(path):
                for _ in range(30):
                    use_a_changing_mask(mask, x)
                    rounds += 1
        stop.set()
        thread.join()
    return rounds


def test_a_mask_that_is_rewritten_during_calls():
    assert returned(race, OMP_WAIT_POLICY="passive") == 60 * len(MAIN_PATHS)


def race_of_indices():
    """What is taken lies amid negative numbers, which a wrong read would bring in."""
    size, stop, outcomes = 3 * BLOCK, threading.Event(), 0
    memory, indices = np.full(3 * size, -1, "i4"), np.zeros(size, "i8")
    a, ones = memory[size : 2 * size], np.ones(size, "i4")
    a[:] = 1
    states = np.array([0, size - 1, size, 5, -size - 1, -size, 2**62, 7] * 8)[:, None]
    target = np.lib.stride_tricks.as_strided(indices, (len(states), size), (0, 8))

    def rewrite():
        while not stop.is_set():
            np.copyto(target, states)

    thread = threading.Thread(target=rewrite, daemon=True)
    thread.start()
    for path in DEFAULT_AND_FORCED:
        with running(path):
            for mode in ("raise", "wrap", "clip", "fill") * 15:
                with suppress(IndexError):
                    assert px.take(a, indices, mode=mode, fill_value=1).min() == 1
                with suppress(IndexError):
                    px.take_grad(a, indices, ones, mode=mode, out=a)
                a[:] = 1
                outcomes += memory.sum() == -size
    stop.set()
    thread.join()
    return int(outcomes)


def test_indices_that_are_rewritten_during_calls():
    assert returned(race_of_indices, OMP_WAIT_POLICY="passive") == 120
