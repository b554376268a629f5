"""A real cluster of two worker processes, on data that fits neither one's memory nor both."""

import numpy as np
import pytest

import pxops as px

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.slow

WORKER_MEMORY = 600 * 2**20
ROWS, COLUMNS = 2**16, 2**12
SIZE = ROWS * COLUMNS


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("spill")),
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def _no_worker_is_restarted(client):
    workers = client.nthreads()
    assert len(workers) == 2
    yield
    assert client.nthreads() == workers


def places(chunks):
    """Each element is its own place in C order."""
    rows, columns = da.arange(ROWS, chunks=chunks[:1]), da.arange(COLUMNS, chunks=chunks[1:])
    result = rows[:, None] * COLUMNS + columns
    assert result.nbytes > 1.5 * 2 * WORKER_MEMORY
    return result


def summary(block):
    """A block's length and ends, and whether it counts in threes."""
    return np.array([[len(block), block[0], block[-1], np.all(np.diff(block) == 3)]])


def assert_multiples_of_three(stream):
    parts = stream.map_blocks(summary, new_axis=1, chunks=(1, 4), meta=np.empty((0, 0), int))
    lengths, firsts, lasts, steady = parts.compute().T
    assert steady.all()
    assert firsts.tolist() == [0, *(lasts[:-1] + 3)]
    assert lengths.sum() == -(-SIZE // 3)


def test_selection_keeps_c_order_across_different_grids():
    x, mask = places((1024, 1024)), places((512, 2048)) % 3 == 0
    assert_multiples_of_three(px.masked_select(x, mask))


def test_indices():
    assert_multiples_of_three(px.flatnonzero(places((256, COLUMNS)) % 3 == 0))


def test_the_gradient_takes_unknown_chunk_sizes():
    x = places((1024, 1024))
    mask = x % 3 == 0
    grad = px.masked_select_grad(x, mask, px.masked_select(x, mask) + 1)
    own = places(grad.chunks)
    assert px.count_nonzero(grad != (own + 1) * (own % 3 == 0)).compute() == 0


def test_choosing_and_a_summed_gradient():
    x = places((1024, 1024))
    mask = x % 4 == 0
    filled = px.masked_fill(px.where(mask, 0, x), ~mask, 2)
    _, value_grad = px.masked_fill_grad(x, ~mask, 0, filled, needs=(False, True))
    assert value_grad.compute() == 2 * (SIZE - SIZE // 4)


def test_the_other_graphs_reach_the_workers(rng):
    x = rng.normal(size=(9, 9))
    lazy = da.from_array(x, 4)
    for function in (
        lambda x: px.masked_select(x, x > 0, size=70),
        lambda x: px.masked_scatter(x, x > 0, x.T),
        lambda x: px.compress(x[0, :7] > 0, x, 1),
        lambda x: px.diag_embed(px.diagonal(x, 1), -2),
        lambda x: px.concatenate(px.unstack(px.stack([x, -x], -1))),
    ):
        np.testing.assert_array_equal(function(lazy).compute(), function(x))
