"""Turning the patch on and off: nested, after fork, under threads, and where it does not fit."""

import ctypes
import mmap
import os
import pickle
import sys
import threading
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from children import printed, python, returned
from eager import eagerly_patched, taken

import pxops as px

X = np.arange(200_000.0)
M = X % 3 > 0
SUBSCRIPT, ASSIGN_SUBSCRIPT = 5, 3


def is_taken_over(call=lambda: X[M]):
    before = taken()
    call()
    return taken() != before


def slots(cls):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    return [
        get(("PyType_GetSlot", ctypes.pythonapi))(cls, n) for n in (SUBSCRIPT, ASSIGN_SUBSCRIPT)
    ]


def test_importing_does_not_patch():
    assert printed("import pxops; print(pxops.numpy_is_patched())") is False


def test_the_first_patch_may_come_from_any_thread():
    code = "import pxops, threading; threading.Thread(target=pxops.patch_numpy).start()"
    child = python(code, PYTHONWARNINGS="error")
    assert (child.returncode, child.stderr) == (0, "")


def test_calls_nest():
    px.unpatch_numpy()
    with px.patch_numpy():
        px.patch_numpy()
        px.unpatch_numpy()
        assert px.numpy_is_patched()
        assert is_taken_over()
    assert not px.numpy_is_patched()
    assert not is_taken_over()


def test_an_exception_undoes_the_patch():
    with pytest.raises(KeyError), px.patch_numpy():
        raise KeyError
    assert not px.numpy_is_patched()


def test_numpys_objects_stay_the_same():
    def objects():
        return [*vars(np).values(), *vars(np.ndarray).values()]

    before, where = objects(), np.where
    with px.patch_numpy():
        assert all(old is new for old, new in zip(before, objects(), strict=True))
        assert pickle.loads(pickle.dumps(np.where)) is where
        assert is_taken_over(lambda: where(M, X, 0))


def test_subclasses_are_patched_and_restored_whenever_they_were_made():
    class Early(np.ndarray):
        pass

    original = slots(np.ndarray)
    with px.patch_numpy():

        class Late(Early):
            pass

        assert slots(np.ndarray) != original
        assert is_taken_over(lambda: X.view(Early)[M])
        assert is_taken_over(lambda: X.view(Late)[M])
    assert slots(np.ndarray) == slots(Early) == slots(Late) == original


def test_an_error_has_only_the_callers_frame():
    with px.patch_numpy(), pytest.raises(ValueError, match="cannot assign 2 input") as caught:
        X.copy()[M] = [1, 2]
    assert len(traceback.extract_tb(caught.tb)) == 1
    assert caught.value.__context__ is None


def test_deleting_is_numpys_error():
    with px.patch_numpy(), pytest.raises(ValueError, match="cannot delete"):
        del X[M]


def test_no_reference_is_kept_or_lost():
    x, m, value, i = X.copy(), M.copy(), np.zeros(1), np.arange(9)
    counts = [sys.getrefcount(each) for each in (x, m, value, i)]
    with eagerly_patched():
        for _ in range(3):
            x[m], x[m, None] = value, value
            x[m], x.compress(m), m.nonzero(), m.choose([x, value]), np.concatenate([x, value])
            np.where(m, x, value), np.where(m, x, None), np.copyto(x, value, where=m)
            x[i], x.take(i, axis=0), np.add.at(x[:, None], i, value)
            x[i] = value
    assert [sys.getrefcount(each) for each in (x, m, value, i)] == counts


def switch_under_threads():
    sys.setswitchinterval(1e-5)
    expected, done = X[M], threading.Event()

    def compute():
        rounds = 0
        while not done.is_set() or not rounds:
            subclass, x = type("Made", (np.ndarray,), {}), X.copy()
            x.view(subclass)[~M] = 0
            assert np.array_equal(x[M.nonzero()], expected)
            assert np.array_equal(X.view(subclass)[M], expected)
            assert np.array_equal(np.where(M, X, 0), x)
            rounds += 1

    def switch():
        while sum(taken().values()) < 200:
            with px.patch_numpy():
                X[M]

    with ThreadPoolExecutor(5) as pool:
        workers = [pool.submit(compute) for _ in range(3)]
        try:
            for switcher in [pool.submit(switch) for _ in range(2)]:
                switcher.result()
        finally:
            done.set()
        for worker in workers:
            worker.result()
    return px.numpy_is_patched(), is_taken_over()


def test_switching_while_threads_compute():
    assert returned(switch_under_threads) == (False, False)


def write_disjoint_parts(sharers):
    labels = np.random.default_rng(0).integers(0, 4, 1 << 20)
    x = np.frombuffer(mmap.mmap(-1, labels.nbytes), labels.dtype)
    writers = [
        np.ndarray.__setitem__,
        np.putmask,
        np.place,
        lambda x, m, v: np.copyto(x, v, where=m),
    ]
    make = threading.Thread if sharers == "threads" else get_context("fork").Process
    px.patch_numpy()
    for turn in range(5):
        jobs = [(write, (x, labels == k, k + turn)) for k, write in enumerate(writers)]
        workers = [make(target=write, args=arguments) for write, arguments in jobs[1:]]
        for worker in workers:
            worker.start()
        x[labels == 0] = turn
        for worker in workers:
            worker.join()
        assert np.array_equal(x, labels + turn)
    return is_taken_over(lambda: np.putmask(x, labels > 1, 0))


@pytest.mark.parametrize("sharers", ["threads", *["processes"] * hasattr(os, "fork")])
def test_writers_under_disjoint_masks_lose_nothing(sharers):
    assert returned(write_disjoint_parts, sharers) is True


def fork_while_a_thread_switches():
    warnings.simplefilter("ignore", DeprecationWarning)
    done, statuses = threading.Event(), []

    def switch():
        while not done.is_set():
            with px.patch_numpy():
                pass

    px.patch_numpy()
    X[M]
    threading.Thread(target=switch, daemon=True).start()
    for _ in range(10):
        if not (child := os.fork()):
            was_patched = is_taken_over()
            while px.numpy_is_patched():
                px.unpatch_numpy()
            os._exit(0 if was_patched and not is_taken_over() else 1)
        statuses.append(os.waitpid(child, 0)[1])
    done.set()
    return statuses


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_patched_and_can_switch():
    assert returned(fork_while_a_thread_switches) == [0] * 10


@pytest.mark.parametrize("initializer", [None, px.patch_numpy])
def test_spawned_workers_are_patched_by_an_initializer(initializer):
    with px.patch_numpy(), ProcessPoolExecutor(1, get_context("spawn"), initializer) as pool:
        assert pool.submit(px.numpy_is_patched).result() is (initializer is not None)


def patch_twice(misfit):
    from pxops import _patch

    if misfit == "rebound":
        np.putmask = lambda *arguments: None
    else:
        _patch.SERVED["putmask"] = (lambda *arguments: None), _patch.SERVED["putmask"][1]
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            with px.patch_numpy():
                reached = is_taken_over(lambda: np.putmask(X.copy(), M, 0)), is_taken_over()
    return reached, [(w.category.__name__, "putmask" in str(w.message)) for w in caught]


@pytest.mark.parametrize("misfit", ["rebound", "another result"])
def test_an_entry_that_does_not_fit_stays_unpatched_with_one_warning(misfit):
    assert returned(patch_twice, misfit) == ((False, True), [("RuntimeWarning", True)])


def left_if_numpy_buffered_otherwise():
    from pxops import _patch
    from pxops._ops import _nan

    _nan._IS_BEFORE_2_3 = not _nan._IS_BEFORE_2_3
    with warnings.catch_warnings(action="ignore"), px.patch_numpy():
        return sorted(_patch._unfit)


def test_another_order_of_addition_is_noticed():
    assert returned(left_if_numpy_buffered_otherwise) == ["nanmean", "nanstd", "nansum", "nanvar"]


def test_a_finalizer_may_mask_while_the_interpreter_ends():
    child = python(
        "import os, numpy as np, pxops\n"
        "class Last:\n"
        "    def __del__(self, x=np.ones(10**5), write=os.write): write(1, b'%d' % len(x[x > 0]))\n"
        "pxops.patch_numpy(); last = Last()"
    )
    assert (child.stdout, child.stderr) == ("100000", "")


def test_the_ipython_extension(tmp_path):
    pytest.importorskip("IPython")
    cells = ["import pxops", "%load_ext pxops", "%load_ext pxops", "%reload_ext pxops"]
    cells += ["import eager, numpy as np", "x = np.ones(10**6)", "x[::2] = 0", "x[x > 0] = 2"]
    cells += ["on = eager.taken()['__setitem__']", "%unload_ext pxops"]
    cells += ["print((on, pxops.numpy_is_patched()))"]
    arguments = ["--no-banner", "--colors=nocolor", "-c", "\n".join(cells)]
    code = f"import IPython; IPython.start_ipython({arguments!r})"
    assert printed(code, IPYTHONDIR=str(tmp_path)) == (1, False)
