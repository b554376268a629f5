"""`masked_select` beside Dask's `x[mask]`, on chunks in memory and the threaded scheduler.

pytest benchmarks/test_dask.py

The time covers building the graph and computing every chunk of the result.
"""

import numpy as np
import pytest

import pxops as px

da = pytest.importorskip("dask.array")

SELECT = {"pxops": px.masked_select, "dask": lambda x, mask: x[mask]}
# The shape and the chunks of 64M float32 elements.
GRIDS = {
    "1-D": ((64_000_000,), 4_000_000),
    "rows": ((8000, 8000), (500, 8000)),
    "tiles": ((8000, 8000), (2000, 2000)),
}


@pytest.mark.parametrize("density", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("library", SELECT)
def test_masked_select(benchmark, library, grid, density):
    shape, chunks = GRIDS[grid]
    values = np.random.default_rng(0).random(shape, np.float32)
    x = da.from_array(values, chunks, name=False).map_blocks(np.copy).persist()
    mask = (x < density).persist()
    benchmark.group = f"masked_select, {grid}, {density:.0%} true at random"
    result = benchmark(lambda: SELECT[library](x, mask).persist(scheduler="threads"))
    assert np.array_equal(result.compute(), values[values < density])
