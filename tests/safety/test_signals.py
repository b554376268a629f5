"""A call that would take days yields to Ctrl-C, and signal handlers may do as they like."""

import os
import signal

import numpy as np
import pytest
from children import returned

import pxops as px

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")


def endless_calls():
    row = np.arange(4096, dtype="f4")
    # Neither axis repeats, so no shortcut can multiply a small answer.
    memory = np.ones(2**26, np.uint8)
    windows = np.lib.stride_tricks.as_strided(memory, (2**25, 2**25), (1, 1), writeable=False)
    rows = np.broadcast_to(row, (2**38, row.size))
    return [
        lambda: px.count_nonzero(windows),
        lambda: px.count_nonzero(windows.reshape(2, 2**24, 2**25), axis=(1, 2)),
        lambda: px.where_grad(row > 9, rows, 0.0, rows, needs=[False, True]),
        lambda: px.masked_fill_grad(rows, row > 9, row, rows, needs=[False, True]),
    ]


def is_right():
    x = np.arange(2**22, dtype="f4")
    return np.array_equal(px.where(x > 9, x, 0), x * (x > 9))


def on_a_timer(handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)


def interrupted_calls(threads):
    px.set_num_threads(threads)
    outcomes = []
    for call in endless_calls():
        try:
            on_a_timer(signal.default_int_handler)
            call()
        except KeyboardInterrupt:
            outcomes.append(is_right())
    return outcomes


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_ctrl_c_ends_a_huge_call_and_later_calls_work(threads):
    assert returned(interrupted_calls, threads) == [True] * 4


def with_a_handler_that_calls_pxops():
    answers = []

    def handler(*_):
        answers.append(is_right())
        if len(answers) == 2:
            raise TimeoutError
        on_a_timer(handler)

    px.set_num_threads(3)
    call = endless_calls()[0]
    on_a_timer(handler)
    with pytest.raises(TimeoutError):
        call()
    return answers


def test_a_call_goes_on_after_a_handler_that_returns():
    assert returned(with_a_handler_that_calls_pxops) == [True, True]


def with_a_handler_that_forks():
    def handler(*_):
        if os.fork():
            raise TimeoutError

    px.set_num_threads(2)
    call = endless_calls()[0]
    try:
        on_a_timer(handler)
        call()
    except TimeoutError:
        return os.waitstatus_to_exitcode(os.wait()[1])
    except RuntimeError as error:
        os._exit(7 if "forked" in str(error) and is_right() else 1)


@pytest.mark.skipif(not px.show_config("dicts")["openmp"], reason="built without OpenMP")
def test_a_child_that_a_handler_forks_does_not_wait_for_its_parents_threads():
    assert returned(with_a_handler_that_forks) == 7
