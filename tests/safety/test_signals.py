"""A signal's handler runs between calls, as with NumPy's, so no write is left half done."""

import signal

import numpy as np
import pytest
from children import returned

import pxops as px

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer")


def states_after_interruptions(threads):
    px.set_num_threads(threads)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    x, mask = np.zeros(1 << 24, "f4"), np.resize([True, False], 1 << 24)
    source, halves = np.ones(x.size // 2, "f4"), np.ones((2, x.size // 2), "f4")
    calls = [
        lambda: px.masked_fill(x, mask, 1, out=x),
        lambda: px.masked_scatter(x, mask, source, out=x),
        lambda: px.where(mask, np.float32(1), np.float32(0), out=x),
    ]
    whole = []
    for call in calls:
        for delay in (1e-4, 1e-3, 4e-3):
            x[:] = 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    call()
            except KeyboardInterrupt:
                whole.append(int(np.count_nonzero(x)) in (0, x.size // 2))
    # This gradient is written slab by slab.
    for delay in (1e-4, 1e-3, 4e-3, 2e-2):
        out = x.reshape(2, -1)
        out[...] = 0
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                px.masked_mean_grad(halves, halves, source, 0, out=out)
        except KeyboardInterrupt:
            whole.append(int(np.count_nonzero(x)) in (0, x.size))
    return whole


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_leaves_out_untouched_or_whole(threads):
    assert returned(states_after_interruptions, threads) == [True] * 13
