"""Streams, waits, graphs, threads, memory, and calls that follow a plan."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import cases
import numpy as np
import pytest
from cases import call, noise, truths
from gpus import check

import pxops as px
from pxops._cuda import _compiler, _driver
from pxops._cuda._driver import Gpu


@pytest.fixture
def waits(monkeypatch):
    """Grows each time that pxops waits for a stream."""
    seen, read = [], Gpu.read_counts
    monkeypatch.setattr(Gpu, "read_counts", lambda *args: seen.append(args) or read(*args))
    return seen


def test_a_call_waits_at_most_once(gpu, waits):
    too_long = call("compress", np.array([True, False, False]), np.ones(2))
    for case in [*cases.calls("f4", (9, 70), names=cases.FUNCTIONS), too_long]:
        waits.clear()
        case.run(gpu.send), case.run(gpu.send)
        needs_a_count = any(w in case.name for w in ("select", "scatter", "compress", "nonzero"))
        is_free = "size" in case.kwargs or case.name == "count_nonzero" or not needs_a_count
        assert len(waits) <= (0 if is_free else 2), case


def test_a_known_count_is_not_read_again(gpu, rng, waits):
    x, mask = gpu.send(noise(rng, (99,), "f4")), px.Mask(gpu.send(truths(rng, (99,))))
    assert not waits
    assert mask.count + (~mask).count == 99
    rows = mask.compress(x)
    mask.decompress(rows), px.compress(mask, x), px.nonzero(mask), px.masked_select(x, ~mask)
    px.masked_select_grad(x, mask, rows), px.masked_scatter(x, mask, rows)
    assert len(waits) == 1


def test_a_graph_replays_on_new_values(gpu, rng):
    def work(x, truth, fixed):
        return (
            px.masked_select(x, truth, size=30_000, fill_value=-1),
            px.flatnonzero(truth, size=99),
            fixed.compress(x),
            px.stack([x, px.where(truth, x, 2.0)], -1),
            px.where_grad(truth, 0.0, x, x)[0],
            px.count_nonzero(x),
        )

    x, truth, fixed = cases.small(rng, (50_000,), "f4"), *truths(rng, (2, 50_000))
    own_x, own_truth, own_fixed = gpu.send(x * 0), gpu.send(~truth), px.Mask(gpu.send(fixed))
    assert own_fixed.count == fixed.sum()
    with gpu.capture() as replay:
        results = work(own_x, own_truth, own_fixed)
    own_x[...], own_truth[...] = gpu.send(x), gpu.send(truth)
    replay()
    gpu.synchronize()
    cases.check(results, work(x, truth, px.Mask(fixed)), to_numpy=gpu.fetch)


def test_a_mask_made_in_a_graph_follows_each_replay(gpu):
    x = np.arange(50_000, dtype="f4")
    own_x, own_truth = gpu.send(x), gpu.send(x < 1)
    with gpu.capture() as replay:
        # The second follows the plan of the first.
        masks = px.Mask(own_truth), px.Mask(own_truth), ~~px.Mask(own_truth)
    for count in (7, 30_000, 0, 7):
        own_truth[...] = gpu.send(x < count)
        replay()
        for mask in masks:
            assert (mask.count, (~mask).count) == (count, x.size - count)
            cases.check(mask.compress(own_x), x[:count], to_numpy=gpu.fetch)
            assert np.array_equal(pickle.loads(pickle.dumps(mask)), x < count)


def test_the_driver_loads_ptx(gpu, monkeypatch):
    monkeypatch.setattr(_driver, "target", lambda _: _compiler.target(79))
    device = Gpu(0)
    with device.made_current():
        assert device.function(_compiler.Kernel("pack.cu", "Scan", 2, 1024))


def test_a_graph_refuses_to_wait_for_a_count(gpu):
    x = gpu.send(np.ones(9, "f4"))
    with gpu.capture(), pytest.raises(RuntimeError, match="pass size="):
        px.masked_select(x, x)


def test_work_follows_the_current_stream(gpu):
    x, stream = gpu.send(np.zeros(1 << 24, "f4")), gpu.new_stream()
    everywhere = px.Mask(gpu.send(np.ones(x.shape, bool)))
    px.masked_select(x, x), px.where(x, x, x), everywhere.compress(x)
    gpu.synchronize()
    with gpu.on(stream):
        # On any other stream the calls would overtake these additions.
        for _ in range(200):
            x += 1
        results = px.where(x, x, x), everywhere.compress(x), px.masked_select(x, x)
    gpu.synchronize()
    cases.check(results, (np.full(1 << 24, 200, "f4"),) * 3, to_numpy=gpu.fetch)


def test_calls_from_new_threads(gpu):
    def work(case, args):
        for _ in range(20):
            result = case.function(*args, **case.kwargs)
        return result

    todo = list(cases.calls("f4", (9, 700), names=("where", "masked_select", "stack")))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(work, todo, [cases.mapped(gpu.send, case.args) for case in todo])
        for case, result in zip(todo, results, strict=True):
            cases.check(result, case.expected, case, gpu.fetch)


def test_memory_is_the_librarys_and_returns_at_once(gpu, rng):
    size = 1 << 20
    x, truth = gpu.send(noise(rng, (size,), "f4")), gpu.send(truths(rng, (size,)))
    gc.collect()
    gc.disable()
    try:
        before = gpu.allocated()
        for _ in range(2):
            mask = px.Mask(truth) & truth
            assert size // 8 <= mask.nbytes <= gpu.allocated() - before < size // 7
            del mask
            result = px.masked_select(x, truth, size=size)
            assert gpu.allocated() - before == 4 * size
            del result
            assert gpu.allocated() == before
    finally:
        gc.enable()


@pytest.mark.parametrize("layout", ["c", "shifted", "stepped"])
def test_plans_follow_each_masks_count(gpu, layout):
    names = [name for name in cases.MASK_POSITION if "where" not in name and "fill" not in name]
    for pattern in ("half", "dense", "none", "sparse", "ends", "all", "half"):
        for case in cases.calls("f4", (9, 70), layout, pattern, names=names):
            check(gpu, case)
            check(gpu, case, packed=True)


def test_plans_still_check_lengths(gpu):
    x = gpu.send(np.ones(9, "f4"))
    four, five = (gpu.send(np.arange(9) < count) for count in (4, 5))
    for use in [
        lambda mask, rows: px.masked_select_grad(x, mask, rows),
        lambda mask, rows: px.masked_scatter(x, mask, rows),
        lambda mask, rows: px.masked_scatter_grad(x, mask, rows, x),
        lambda mask, rows: px.compress_grad(mask, x, rows),
        lambda mask, rows: px.Mask(mask).decompress(rows),
    ]:
        for mask, rows in [(five, x[:4]), (four, x[:3]), (four, x[:0])]:
            use(four, x[:4])
            with pytest.raises(ValueError, match=r"selects|shape"):
                use(mask, rows)


def test_a_new_count_needs_no_new_plan(gpu, monkeypatch):
    def round_trip(count):
        truth = gpu.send(np.arange(99) < count)
        back = px.masked_select_grad(x, truth, px.masked_select(x, truth))
        assert gpu.fetch(back).sum() == count

    x = gpu.send(np.ones(99, "f4"))
    round_trip(50)
    monkeypatch.delattr(Gpu, "function")
    for count in (1, 7, 99):
        round_trip(count)


def test_plans_tell_equal_numbers_apart(gpu):
    truth, x = np.array([True, False]), np.ones(2, "f4")
    for value in (0, 0.0, -0.0, False, 1, True, np.float32(-0.0), np.float32(0), float("nan")):
        check(gpu, call("masked_fill", x, truth, value))
    for value in (True, 1):
        check(gpu, call("where", truth, truth, value))


def test_plans_tell_alignments_and_aliases_apart(gpu, rng):
    x = noise(rng, (4100,), "u1")
    own = gpu.send(x)
    for a, b in [(0, 0), (0, 16), (0, 1), (4, 0), (16, 0)]:
        got = px.stack([own[a : a + 4000], own[b : b + 4000]], -1)
        cases.check(got, np.stack([x[a : a + 4000], x[b : b + 4000]], -1), to_numpy=gpu.fetch)


def test_plans_follow_how_out_overlaps(gpu, rng):
    size = 1 << 20
    x, nowhere = noise(rng, (3 * size,), "f4"), gpu.send(np.array(False))
    for shift in (size, size, size - 4, 0, 0, 4, -4, -4, 4 - size, -size, 0):
        own, expected = gpu.send(x), x.copy()
        out = own[size + shift : 2 * size + shift]
        assert px.masked_fill(own[size : 2 * size], nowhere, 0, out=out) is out
        expected[size + shift : 2 * size + shift] = x[size : 2 * size]
        cases.check(own, expected, shift, gpu.fetch)


def test_an_overflow_warns_every_time(gpu):
    x = gpu.send(np.ones(2, "f2"))
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert gpu.fetch(px.masked_fill(x, x, -1e9)).tolist() == [-np.inf] * 2
