"""What the processes of test_fork.py run. Nothing imports pxops or torch before it is told to."""

import builtins
import ctypes
import io
import multiprocessing
import os
import threading

import numpy as np

SIZE = 2**19


def pxops_is_right(_=None):
    """Large calls, as shipped and then on a forced team, so that threads are certain to start."""
    import pxops as px
    from pxops._cpu import _team

    x = np.arange(SIZE, dtype=np.float32)
    mask = np.arange(SIZE) % 3 == 0
    answers, regions = [], _team.regions()
    for forced in (False, True):
        px.set_num_threads(3 if forced else None)
        _team.force(forced)
        answers.append(np.array_equal(px.masked_select(x, mask), x[::3]))
        answers.append(np.array_equal(px.where(mask, x, 0), x * mask))
        answers.append(np.array_equal(px.stack([x, -x], -1)[:, 1], -x))
    _team.force(False)
    px.set_num_threads(None)
    used_threads = _team.regions() > regions and _team.last_team_size() == 3
    return all(answers) and used_threads


def torch_is_right():
    import torch

    torch.set_num_threads(2)
    return bool((torch.ones(SIZE) + 1).sum() == 2 * SIZE)


def in_a_pool(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return all(pool.map(pxops_is_right, range(2), 1))


def _exit_with(function, *args):
    raise SystemExit(0 if function(*args) else 1)


def _in_a_child(function, *args):
    child = multiprocessing.get_context("fork").Process(target=_exit_with, args=(function, *args))
    child.start()
    child.join()
    return child.exitcode == 0


def _here_and_below():
    return pxops_is_right() and _in_a_child(pxops_is_right) and pxops_is_right()


def in_a_grandchild():
    return _in_a_child(_here_and_below)


def while_another_thread_computes():
    stop, answers = threading.Event(), []

    def compute():
        while not stop.is_set():
            answers.append(pxops_is_right())

    thread = threading.Thread(target=compute)
    thread.start()
    children = [_in_a_child(pxops_is_right) for _ in range(5)]
    stop.set()
    thread.join()
    return all(children + answers)


def in_data_loader_workers():
    from torch.utils.data import DataLoader

    loader = DataLoader(
        range(2), num_workers=2, collate_fn=pxops_is_right, multiprocessing_context="fork"
    )
    return list(loader) == [True] * 2


def _other_library():
    return ctypes.CDLL(os.environ["OTHER_LIBRARY"])


def _other_around_pxops():
    return _other_library().write_private() and pxops_is_right() and _other_library().read_private()


def hide_the_fork(flags):
    """As sandboxes do: the status in /proc cannot be read, or its flags are 0."""

    def opened(path, *rest, real=builtins.open, **options):
        if path != f"/proc/self/task/{os.getpid()}/stat":
            return real(path, *rest, **options)
        if flags is None:
            raise PermissionError(path)
        return io.BytesIO(b"1 (python) R 0 0 0 0 0 %d 0 0" % flags)

    builtins.open = opened
    return True


def a_long_call_has_threads():
    import pxops as px
    from pxops._cpu import _team

    px.set_num_threads(2)
    x, regions = np.ones(2**23, np.float32), _team.regions()
    return px.concatenate([x, x]).all() and _team.regions() > regions


STEPS = {
    "import pxops": lambda: bool(__import__("pxops")),
    "pxops": pxops_is_right,
    "torch": torch_is_right,
    "fork": lambda: in_a_pool("fork"),
    "spawn": lambda: in_a_pool("spawn"),
    "grandchild": in_a_grandchild,
    "busy thread": while_another_thread_computes,
    "loader": in_data_loader_workers,
    "other writes": lambda: _other_library().write_private() == 4,
    "other reads": lambda: _other_library().read_private() == 4,
    "other in a child": lambda: _in_a_child(_other_around_pxops),
    "no stat": lambda: hide_the_fork(None),
    "no flags": lambda: hide_the_fork(0),
    "long call in a child": lambda: _in_a_child(a_long_call_has_threads),
}


def failed_steps(*steps):
    failed = []
    for step in steps:
        print("step:", step, flush=True)
        if not STEPS[step]():
            failed.append(step)
    return failed
