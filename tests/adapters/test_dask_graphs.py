"""Dask arrays: the results that NumPy arrays give, on any grid of chunks, and lazily."""

from itertools import pairwise
from types import SimpleNamespace

import cases
import numpy as np
import pytest
from children import printed, python

import pxops as px
from pxops._cpu import _team

da = pytest.importorskip("dask.array")

import dask  # noqa: E402

from pxops._adapters._dask import _runs  # noqa: E402

LAZY = (*cases.FUNCTIONS, "Mask.compress", "Mask.decompress")
SHAPES = ((), (0,), (1,), (23,), (3, 0, 2), (1, 1), (6, 7), (3, 4, 5))


def refuse(*_, **__):
    raise AssertionError("something was computed while the graph was built")


@pytest.fixture(autouse=True)
def _nothing_computes_by_itself(monkeypatch):
    # With the real floor, arrays this small would always be merged into whole rows.
    monkeypatch.setattr(_runs, "_RUN_FLOOR", 1)
    with dask.config.set(scheduler=refuse):
        yield


def computed(array, scheduler="synchronous"):
    """The array's value, after checking that each block is what the graph declares."""
    assert isinstance(array, da.Array)
    whole, blocks = dask.compute(array, array.to_delayed().ravel().tolist(), scheduler=scheduler)
    for place, block in zip(np.ndindex(array.numblocks), blocks, strict=True):
        assert block.dtype == array.dtype
        for cuts, index, length in zip(array.chunks, place, block.shape, strict=True):
            assert np.isnan(cuts[index]) or cuts[index] == length
    return np.asarray(whole)


def chunked(array, rng):
    """On a random grid of uneven chunks."""
    chunks = []
    for length in array.shape:
        inner = rng.permutation(np.arange(1, length))[: rng.integers(3)]
        chunks.append(tuple(b - a for a, b in pairwise([0, *sorted(inner.tolist()), length])))
    return da.from_array(array, tuple(chunks))


def forgotten(array):
    """The same blocks, with unknown lengths on the first axis."""
    return array[da.ones(len(array), dtype=bool, chunks=(array.chunks[0],))]


def check(got, expected, label=""):
    cases.check(got, expected, label, computed)


def check_case(case, rng, share=1.0):
    """Each array is lazy with probability `share`, and the last that is read always."""
    args = cases.mapped(lambda a: chunked(a, rng) if rng.random() < share else a, case.args)
    if case.name.startswith("Mask"):
        args = (case.args[0], chunked(case.args[1], rng), *args[2:])
    got = case.function(*args, **case.kwargs)
    if share < 1 and not any(
        isinstance(r, da.Array) for r in (got if type(got) is tuple else [got])
    ):
        cases.check(got, case.expected, case)
    else:
        check(got, case.expected, (case, args))


@pytest.mark.parametrize("name", LAZY)
def test_every_function_on_random_grids(name, rng, monkeypatch):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    for case in cases.calls("f4", (3, 4, 5), names=name):
        check_case(case, rng)
    for case in cases.calls("i2", (6, 7), names=name):
        check_case(case, rng, share=0.6)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAZY)
def test_every_function_dtype_and_shape(name, rng):
    for case in cases.sweep(cases.DTYPES, ("c", "fortran"), SHAPES, names=name):
        check_case(case, rng, share=rng.choice([0.6, 1]))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("index_shape", [(), (1,), (1, 2), (2, 1, 3)], ids=str)
def test_take_grad_takes_indices_of_any_shape(index_shape, axis, rng):
    a, indices = np.empty((2, 4, 3)), rng.integers(2, size=index_shape)
    grad = rng.integers(9, size=a.take(indices, axis).shape).astype("f8")
    lazy = px.take_grad(a, indices, da.from_array(grad, 2), axis)
    check(lazy, px.take_grad(a, indices, grad, axis))


@pytest.mark.parametrize("shape", [(), (3, 0, 2)], ids=str)
def test_zero_dimensions_and_zero_size(shape, rng):
    for case in cases.calls("f8", shape, names=LAZY):
        check_case(case, rng)


@pytest.mark.parametrize("floor", [1, 12, 1000])
@pytest.mark.parametrize("mask_chunks", [(2, 2, 2), (1, 1, 3), (4, 1, 6), None], ids=str)
def test_selection_keeps_c_order_and_its_gradient_takes_the_result(
    mask_chunks, floor, rng, monkeypatch
):
    monkeypatch.setattr(_runs, "_RUN_FLOOR", floor)
    x, mask = np.arange(120.0).reshape(4, 5, 6), cases.truths(rng, (4, 5, 6))
    lazy_x = da.from_array(x, (3, 5, 4))
    lazy_mask = px.Mask(mask) if mask_chunks is None else da.from_array(mask, mask_chunks)
    selected = px.masked_select(lazy_x, lazy_mask)
    assert np.isnan(selected.size) == (mask_chunks is not None)
    check(selected, x[mask])
    for like in (lazy_x, SimpleNamespace(shape=x.shape)):
        check(px.masked_select_grad(like, lazy_mask, selected * 2), np.where(mask, x * 2, 0))


def test_blocks_stay_as_small_as_the_chunks():
    x = da.ones((40, 30, 1000), chunks=(10, 10, 5))
    selected = px.masked_select(x, np.array(True))
    assert max(selected.chunks[0]) == 500


def test_one_block_of_a_gradient_needs_one_block_of_its_inputs():
    loaded = []

    def load(block):
        loaded.append(block[0])
        return block

    x = da.arange(40.0, chunks=10).map_blocks(load, meta=np.empty(0))
    mask = x % 3 == 0
    grad = px.masked_select_grad(x, mask, px.masked_select(x, mask) * 2)
    assert grad.blocks[1].compute(scheduler="synchronous").sum() == 2 * (12 + 15 + 18)
    assert loaded == [10]


def test_unknown_chunk_sizes_flow_through(rng):
    x = rng.normal(size=(12, 3))
    lazy, keep = da.from_array(x, (4, 2)), x[:, 0] > 0
    rows, kept = px.compress(lazy[:, 0] > 0, lazy, axis=0), x[keep]
    assert np.isnan(rows.shape[0])
    check(px.compress_grad(lazy[:, 0] > 0, lazy, rows, 0), np.where(keep[:, None], x, 0))
    check(px.where(rows > 1, rows, np.arange(3.0)), np.where(kept > 1, kept, np.arange(3.0)))
    check(px.masked_fill(rows, rows > 1, rows[:, :1]), px.masked_fill(kept, kept > 1, kept[:, :1]))
    check(
        px.where_grad(rows > 1, rows, 0.0, da.ones_like(rows)),
        ((kept > 1) * 1.0, np.sum(kept <= 1) * 1.0),
    )
    selected = px.masked_select(rows, rows > 1)
    check(selected, kept[kept > 1])
    check(px.masked_select_grad(rows, rows > 1, selected), np.where(kept > 1, kept, 0))
    check(px.masked_scatter(rows, rows > 1, -selected), np.where(kept > 1, -kept, kept))
    again = px.compress(rows[:, 1] > 0, rows, 0)
    check(again, kept[kept[:, 1] > 0])
    check(px.compress_grad(rows[:, 1] > 0, rows, again, 0), np.where(kept[:, 1:2] > 0, kept, 0))
    check(px.count_nonzero(rows > 1, 1), np.count_nonzero(kept > 1, 1))
    check(px.stack(px.unstack(rows, axis=1)[::-1], -1), kept[:, ::-1])
    check(px.unstack_grad([None, rows]), np.stack([np.zeros_like(kept), kept]))
    check(px.concatenate([rows, x]), np.concatenate([kept, x]))
    check(px.concatenate([rows, x], None), np.concatenate([kept, x], None))


def test_empty_chunks_flow_through():
    x = np.arange(12.0)
    selected = px.masked_select(da.from_array(x, 3), x % 9 == 1)
    assert selected.chunks == ((1, 0, 0, 1),)
    for case in cases.calls("f8", (2,), names=cases.FUNCTIONS):
        got = case.run(lambda a: da.from_array(a, selected.chunks if a.shape == (2,) else 1))
        check(got, case.expected, case)


def test_what_needs_sizes_says_how_to_learn_them():
    square = forgotten(da.ones((4, 4), chunks=2))
    vector, known = square[:, 0], da.ones(4, chunks=2)
    for call in (
        lambda: px.where(vector, known, 0),
        lambda: px.where(vector, forgotten(known.rechunk(1)), 0),
        lambda: px.masked_select(square.T, square.T),
        lambda: px.masked_select_grad(square, np.ones(4), vector),
        lambda: px.compress(np.ones(4), vector),
        lambda: px.flatnonzero(vector),
        lambda: px.stack([known, vector]),
        lambda: px.unstack(vector),
        lambda: px.concatenate([square, square], 1),
        lambda: px.concatenate_grad([vector], known),
        lambda: px.diag_embed(vector),
        lambda: px.diagonal(square),
        lambda: px.Mask(np.ones(4)).compress(vector),
    ):
        with pytest.raises(ValueError, match=r"unknown chunk sizes.*compute_chunk_sizes"):
            call()


def test_unknown_lengths_that_differ_are_an_error_when_computed():
    first, second = (forgotten(da.ones(4, chunks=(cuts,))) for cuts in [(1, 3), (3, 1)])
    for result in (
        px.where(first, second, 0),
        px.masked_select(first, second),
        px.compress(first, second),
        px.stack([first, second]),
        px.masked_scatter(first, first, second),
    ):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            computed(result)


def test_a_wrong_length_is_an_error_as_soon_as_it_is_known():
    x, mask = da.ones(6, chunks=2), np.arange(6) < 4
    for function, length in ((px.masked_select_grad, 3), (px.masked_select_grad, 5)):
        with pytest.raises(ValueError, match=f"length {length}, but the mask selects 4"):
            function(x, mask, da.ones(length))
        result = function(x, da.from_array(mask, 2), da.ones(length))
        with pytest.raises(ValueError, match=f"length {length}, but the mask selects 4"):
            computed(result)
    for result in (
        px.masked_scatter(x, da.from_array(mask, 2), np.ones(3)),
        px.masked_scatter_grad(x, da.from_array(mask, 2), np.ones(3), x)[1],
    ):
        with pytest.raises(ValueError, match="source has length 3, but the mask selects 4"):
            computed(result)
    with pytest.raises(IndexError, match="out of bounds"):
        px.compress(np.ones(7), x)
    with pytest.raises(IndexError, match="out of bounds"):
        computed(px.compress(da.ones(7), x))
    check(px.compress(da.arange(9) < 2, x), np.ones(2))


def test_a_quadratic_graph_is_refused():
    x = da.ones(1000, chunks=1)
    with pytest.raises(ValueError, match="Keep the chunks of the forward result"):
        px.masked_select_grad(x, x > 0, x)


def test_sums_across_chunks_are_rounded_once():
    grad = da.from_array(np.array([2048, 1, 1, 1, 1, 1], np.float16), 2)
    check(px.where_grad(True, 0.0, grad, grad)[0], np.float16(2053))
    check(px.masked_select_grad(0.0, grad > 0, grad), np.float16(2053))
    with pytest.raises(TypeError, match="sum"):
        px.where_grad(True, 0.0, grad, da.zeros(6, dtype="M8[s]"))


def test_a_diagonal_reads_only_the_blocks_that_it_crosses():
    loaded = []

    def load(block, block_id=None):
        loaded.append(block_id)
        return block

    square = da.ones((6, 6), chunks=2).map_blocks(load, meta=np.empty((0, 0)))
    assert px.diagonal(square, 2).compute(scheduler="synchronous").tolist() == [1] * 4
    assert sorted(loaded) == [(0, 1), (1, 2)]


@pytest.mark.parametrize("offset", [0, 3, -8])
def test_diag_embed_keeps_blocks_within_dasks_limit(offset):
    x = np.arange(14.0).reshape(2, 7)
    with dask.config.set({"array.chunk-size": 200}):
        result = px.diag_embed(da.from_array(x, (1, 7)), offset, 2, 0)
    assert np.prod(result.chunksize) * 8 <= 200
    check(result, px.diag_embed(x, offset, 2, 0))


def test_huge_arrays_cost_only_their_graphs():
    x = da.ones((10**6, 10**6), chunks=(10**4, 10**6))
    assert px.masked_select(x, np.arange(10**6) < 5).shape == (5 * 10**6,)
    assert px.compress([True, True], x).shape == (2,)


def test_tasks_start_no_threads():
    x = np.arange(100_000.0)
    lazy = da.from_array(x, 50_000)
    results = [
        px.where(lazy > 5, lazy, 0),
        px.masked_select_grad(lazy, lazy > 5, px.masked_select(lazy, lazy > 5, size=9), size=9),
        px.diagonal(px.diag_embed(lazy[:300])),
        px.count_nonzero(lazy),
    ]
    px.set_num_threads(2)
    _team.force(True)
    try:
        before = _team.regions()
        dask.compute(results, scheduler="threads")
        dask.compute(results, scheduler="synchronous")
        assert _team.regions() == before
        px.where(x > 5, x, 0)
        assert _team.regions() > before
    finally:
        _team.force(False)
        px.set_num_threads(None)


def test_equal_calls_share_keys_and_different_ones_do_not():
    x = da.arange(12.0, chunks=5)

    def names():
        return [
            result.name
            for result in (
                *(px.where(x > 3, x, value) for value in (1, 2)),
                *(px.masked_select(x, x > 3, size=9, fill_value=value) for value in (1, 2)),
                *(px.diag_embed(x, offset) for offset in (1, -1)),
                *px.where_grad(x > 3, x, x, x),
            )
        ]

    assert names() == names()
    assert len(set(names())) == len(names())


def test_what_would_compute_is_refused():
    x = da.ones(4, chunks=2)
    for call, advice in (
        (lambda: px.Mask(x), r"\.compute\(\)"),
        (lambda: px.Mask.compare(x, ">", 0), r"\.compute\(\)"),
        (lambda: px.Mask(np.ones(4)) & (x > 0), r"\.compute\(\)"),
        (lambda: (x > 0) | px.Mask(np.ones(4)), r"\.compute\(\)"),
        (lambda: px.masked_select(x, x, size=px.count_nonzero(x)), "size is a lazy Array"),
        (lambda: px.where(x, [x[0]] * 4, 0), "x is a lazy Array"),
        (lambda: px.masked_fill(x, x, dask.delayed(1)), "value is a lazy"),
        (lambda: px.where(x, x, x, out=np.ones(4)), "dask.array.store"),
        (lambda: px.stack([np.ones(4)], out=x[None]), "dask.array.store"),
        (lambda: px.masked_select(da.ma.masked_array(x), x), "plain NumPy arrays"),
    ):
        with pytest.raises(TypeError, match=advice):
            call()


def test_mistakes_are_found_while_the_graph_is_built():
    x = da.ones((2, 3), dtype=np.uint8, chunks=1)
    for call, error, words in (
        (lambda: px.where(x, x, np.ones(2)), ValueError, r"where: .*broadcast.*\(2, 3\)"),
        (lambda: px.where(x, x, -1), OverflowError, "where"),
        (lambda: px.where_grad(x, x, x, x.T), ValueError, "out_grad has the wrong shape"),
        (lambda: px.where_grad(x, (2, 3), x, x), TypeError, "tuple"),
        (lambda: px.masked_fill(x, x, None), TypeError, "masked_fill"),
        (lambda: px.masked_fill(x[0], x[0], x), ValueError, "could not broadcast value"),
        (lambda: px.masked_select(x, x, size=-1), ValueError, "negative"),
        (lambda: px.masked_select(x, x, size=2, fill_value=[1]), ValueError, "fill_value"),
        (lambda: px.masked_select_grad(x, x, x), ValueError, "out_grad has the wrong shape"),
        (lambda: px.masked_scatter(x, x, x * 0.5), TypeError, "same_kind"),
        (lambda: px.compress(x, x), ValueError, "1-d"),
        (lambda: px.compress([1], x, 2), np.exceptions.AxisError, "compress"),
        (lambda: px.nonzero(x[0, 0]), ValueError, "0d"),
        (lambda: px.stack([x, x.T]), ValueError, "same shape"),
        (lambda: px.stack([x], dtype=bool), TypeError, "same_kind"),
        (lambda: px.concatenate([x, x.T]), ValueError, "must match exactly"),
        (lambda: px.stack_grad(x, needs=[True]), ValueError, "needs"),
        (lambda: px.diag_embed_grad(x), ValueError, "square"),
        (lambda: px.Mask([1, 1, 1]).compress(x), ValueError, "Mask.compress"),
    ):
        with pytest.raises(error, match=words):
            call()


def test_dtypes_without_kernels():
    words = np.array(["a", "bb", "c", "dd"])
    for x in (words, words.astype(object)):
        lazy = da.from_array(x, 3)
        check(
            px.masked_select(lazy, lazy != "c", size=4, fill_value="-"), np.append(x[x != "c"], "-")
        )
        check(px.where(lazy == "c", "ccc", lazy), np.where(x == "c", "ccc", x))


def test_tensors_do_not_mix_with_dask_arrays():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="cannot mix dask and torch"):
        px.masked_select(da.ones(3), torch.ones(3))


def test_dask_is_loaded_on_demand():
    code = "import sys, pxops; pxops.where([True], [1], [2]); print('dask' in sys.modules)"
    assert printed(code) is False


@pytest.mark.parametrize("is_lazy", [False, True])
def test_xarray_recipe_keeps_uint16(is_lazy, rng):
    xr = pytest.importorskip("xarray")
    values, cloudy = rng.integers(1, 60_000, (3, 8, 6), np.uint16), cases.truths(rng, (8, 6))
    raster = xr.DataArray(
        values, {"band": ["r", "g", "b"]}, ("band", "y", "x"), attrs={"crs": 4326}
    )
    clouds = xr.DataArray(cloudy.T, dims=("x", "y"))
    if is_lazy:
        raster, clouds = raster.chunk(band=1, y=3), clouds.chunk(x=4)
    clear = xr.apply_ufunc(px.masked_fill, raster, clouds, 0, dask="allowed", keep_attrs=True)
    assert isinstance(clear.data, da.Array) == is_lazy
    expected = raster.copy(data=np.where(cloudy, 0, values))
    xr.testing.assert_identical(clear.compute(scheduler="synchronous"), expected)
    assert clear.dtype == np.uint16


def test_a_gradient_cut_for_another_grid_says_what_to_do():
    x = np.arange(12.0)
    mask = x % 3 > 0
    selected = px.masked_select(da.from_array(x, 4), da.from_array(mask, 4))
    other = da.from_array(x, ((5, 3, 4),))
    for gradient in (px.masked_select_grad, lambda x, m, grad: px.compress_grad(m, x, grad)):
        with pytest.raises(ValueError, match=r"a chunk of out_grad.*compute_chunk_sizes"):
            computed(gradient(other, mask, selected))
        with dask.config.set(scheduler="synchronous"):
            sized = selected.copy().compute_chunk_sizes()
        assert np.array_equal(computed(gradient(other, mask, sized)), x * mask)


def test_a_broadcast_numpy_operand_stays_small_in_the_graph():
    row = np.arange(300.0)
    result = px.where(da.zeros((200, 300), chunks=70), 1.0, np.broadcast_to(row, (200, 300)))
    held = [value for value in result.dask.values() if isinstance(value, np.ndarray)]
    assert sum(array.size for array in held) == row.size
    assert np.array_equal(computed(result), np.tile(row, (200, 1)))


def test_keys_tell_apart_what_dask_s_tokens_do_not():
    x, square = da.zeros((2, 2), chunks=1), np.array([[False, True], [False, False]])
    nans = np.array([0x7FF8000000000001, 0x7FF8000000000002], "u8").view(float)
    for build in (
        lambda x, i: px.where(square, float(nans[i]), x),
        lambda x, i: px.masked_fill(x, square, nans[i]),
        lambda x, i: px.masked_select(x, square, size=2, fill_value=float(nans[i])),
        lambda x, i: px.masked_fill(x, square.T if i else square, 1),
    ):
        together = da.compute(build(x, 0), build(x, 1), scheduler="sync")
        cases.check(together, tuple(build(np.zeros((2, 2)), i) for i in (0, 1)))


def test_a_list_as_source_is_weak():
    x = da.zeros(2, dtype="u1")
    check(px.masked_scatter(x, [True, False], [7]), np.array([7, 0], "u1"))
    with pytest.raises(OverflowError, match="source"):
        px.masked_scatter(x, [True, False], [300])


def test_query_planning():
    if python("import dask.array", DASK_ARRAY__QUERY_PLANNING="True").returncode:
        pytest.skip("this Dask cannot be imported with query planning")
    code = """
import cases, dask.array as da
lazy = lambda a: da.from_array(a, chunks=2).rechunk(3) if a.ndim else a
def computed(result):
    assert isinstance(result, da.Array) or (result.ndim > 1 and result.size != result.size)
    return result.compute(scheduler="sync")
count = 0
for name in cases.FUNCTIONS:
    calls = cases.calls("f4", (4, 5), names=name)
    # With one index nothing that is read is lazy, so neither is the result.
    for case in [c for c in calls if name != "take_grad" or c.args[1].ndim][:3]:
        cases.check(case.run(lazy), case.expected, case, computed)
        count += 1
print(count)
"""
    assert printed(code, DASK_ARRAY__QUERY_PLANNING="True") > 40


def test_a_sum_over_many_chunks_is_rounded_once():
    values = np.resize(np.array([2**24, 1, 1, np.nan], "f4"), 400)
    x = da.from_array(values, 3)
    kept = px.masked_select(x, x != 7)
    for lazy in (x, kept):
        check(px.masked_sum(lazy, lazy > 0), np.float32(100 * (2**24 + 2)))
        check(px.masked_mean(lazy, lazy > 0), np.float32((2**24 + 2) / 3))
        check(px.masked_mean(lazy, lazy < 0) != px.masked_mean(lazy, lazy < 0), np.True_)
        check(px.masked_mean_grad(lazy, lazy == 1, np.float32(200)), (values == 1).astype("f4"))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_mean_of_durations_is_exact_across_chunks(axis):
    waits = (2**62 - np.arange(60).reshape(6, 10)).astype("m8[ns]")
    waits[0, 0], waits[1, 1] = "NaT", "NaT"
    mask = np.arange(60).reshape(6, 10) % 7 > 0
    mean = px.masked_mean(da.from_array(waits, (2, 3)), mask, axis)
    check(mean, px.masked_mean(waits, mask, axis))


@pytest.mark.parametrize(("dtype", "chunks"), [("f4", 1), ("f8", 1), ("f8", 4)])
def test_a_sum_that_overflows_obeys_errstate(dtype, chunks):
    total = px.masked_sum(da.full(4, np.finfo(dtype).max, dtype=dtype, chunks=chunks), True)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        total.compute(scheduler="sync")
