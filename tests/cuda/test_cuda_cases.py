"""The shared cases and mistakes, on a GPU."""

import pickle

import adapted
import cases
import mistakes
import numpy as np
import pytest
from gpus import check

import pxops as px


@pytest.mark.parametrize("dtype", cases.NUMBERS, ids=str)
def test_every_dtype_in_every_layout(gpu, dtype):
    turn = cases.NUMBERS.index(dtype)
    shapes = cases.SHAPES[turn % 11 :] + cases.SHAPES[: turn % 11]
    for case in cases.sweep([dtype], gpu.layouts, shapes):
        check(gpu, case)


@pytest.mark.parametrize("name", cases.MASK_POSITION)
def test_a_mask_serves_as_the_condition(gpu, name):
    for shape in [(), (0,), (70,), (3, 5, 19)]:
        for case in cases.calls("f4", shape, ("c", "fortran"), names=name):
            check(gpu, case, packed=True)


@pytest.mark.parametrize("name", cases.WITH_OUT)
def test_out_in_every_layout(gpu, rng, name):
    def noisy(expected):
        values = cases.noise(rng, expected.shape, expected.dtype)
        return gpu.send(cases.laid_out(values, layout, rng))

    for case in cases.calls("i2", (5, 7, 9), names=name):
        for layout in (*gpu.out_layouts, "c"):  # noqa: B007
            out = cases.mapped(noisy, adapted.expected(case, gpu.name == "torch"))
            result = case.run(gpu.send, out=out)
            pairs = zip(result, out, strict=True) if type(out) is tuple else [(result, out)]
            assert all(own is given for own, given in pairs)
            adapted.check(result, case, gpu.fetch, gpu.name == "torch")


def test_out_may_overlap_the_inputs(gpu, rng):
    x, mask = cases.noise(rng, (40_000,), "f4"), cases.truths(rng, (40_000,))
    count, on_gpu = int(mask.sum()), gpu.send(mask)
    for use, expected in [
        (lambda a: px.where(on_gpu, a, 0.0, out=a), np.where(mask, x, 0)),
        (lambda a: px.masked_fill(a, on_gpu, 1.0, out=a), np.where(mask, 1, x)),
        (lambda a: px.masked_select(a, on_gpu, out=a[-count:]), x[mask]),
        (lambda a: px.masked_scatter(a, on_gpu, a, out=a), px.masked_scatter(x, mask, x)),
        (lambda a: px.concatenate([a[7:], a[:7]], out=a), np.roll(x, -7)),
    ]:
        cases.check(use(gpu.send(x)), expected, to_numpy=gpu.fetch)


def test_mistakes_raise_as_on_the_cpu(cupy_gpu):
    for kind, words, case in mistakes.MISTAKES:
        arrays = []
        cases.mapped(arrays.append, (case.args, case.kwargs))
        if all(type(array) is np.ndarray and array.dtype.kind != "M" for array in arrays):
            with pytest.raises(kind) as caught:
                case.run(cupy_gpu.send)
            assert all(word in str(caught.value) for word in words), case


def test_wrong_shapes_and_axes_raise_as_on_the_cpu(torch_gpu):
    for kind, words, case in mistakes.SHAPES + mistakes.AXES:
        with pytest.raises(kind) as caught:
            case.run(torch_gpu.send)
        assert all(word in str(caught.value) for word in words), case


@pytest.mark.parametrize("size", [2**50, 2**62, 2**70])
def test_impossible_sizes(gpu, size):
    x = gpu.send(np.ones(3, "f4"))
    with pytest.raises((ValueError, MemoryError)):
        px.masked_select(x, x, size=size)


def test_host_and_device_do_not_mix(gpu):
    host = np.ones(3, "f4")
    x, mask = gpu.send(host), px.Mask(gpu.send(host))
    for use in [
        lambda: px.where(host > 0, x, x),
        lambda: px.where(mask, host, host),
        lambda: px.where(x, x, x, out=host),
        lambda: px.masked_select(x, px.Mask(host)),
        lambda: px.stack([x, host]),
        lambda: px.stack([x, x], dtype=object),
        lambda: mask & px.Mask(host),
        lambda: np.asarray(mask),
    ]:
        with pytest.raises(TypeError):
            use()


def test_libraries_do_not_mix(cupy_gpu, torch_gpu):
    x, y = cupy_gpu.send(np.ones(3)), torch_gpu.send(np.ones(3))
    for first in (x, px.Mask(x)):
        with pytest.raises(TypeError, match="cannot mix cupy and torch"):
            px.where(first, y, y)


def test_a_pickled_mask_loads_on_the_host(gpu, rng):
    truth = cases.truths(rng, (7, 333))
    mask = px.Mask(gpu.send(truth))
    assert repr(mask) == f"Mask(shape=(7, 333), count={truth.sum()}, device='cuda')"
    cases.check(np.asarray(pickle.loads(pickle.dumps(mask))), truth)


@pytest.mark.parametrize("name", ["any", "all"])
def test_a_mask_along_an_axis_stays_on_its_gpu(gpu, rng, name):
    truth = cases.truths(rng, (3, 333))
    mask = getattr(px.Mask(gpu.send(truth)), name)(0)
    assert "cuda" in repr(mask)
    cases.check(np.asarray(pickle.loads(pickle.dumps(mask))), getattr(truth, name)(0))


def test_results_have_numpys_memory_order(gpu, rng):
    x = np.asfortranarray(cases.small(rng, (600, 3, 5), "f4"))
    for case in [
        cases.call("where", x > 0, x, x),
        cases.call("stack", [x, x], 1),
        cases.call("concatenate", [x, x], 0),
        cases.call("count_nonzero", x, 1),
    ]:
        check(gpu, case)
        if gpu.name == "cupy" or case.name not in ("stack", "concatenate"):
            assert gpu.strides(case.run(gpu.send)) == case.expected.strides


def test_views_share_memory(gpu):
    x = gpu.send(np.zeros((3, 3), "f4"))
    diagonal, columns = px.diagonal(x, 1), px.unstack(x, axis=1)
    x[1, 2] = 5
    assert gpu.fetch(diagonal).tolist() == [0, 5]
    assert gpu.fetch(columns[2]).tolist() == [0, 5, 0]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", cases.NUMBERS, ids=str)
def test_casts_and_mixed_comparisons(cupy_gpu, rng, source):
    x = cases.small(rng, (100,), source)
    for dtype in cases.NUMBERS:
        check(cupy_gpu, cases.call("stack", [x], dtype=dtype, casting="unsafe"))
        if source not in cases.BFLOAT16 and dtype not in cases.BFLOAT16:
            wide, other = cases.mixed(rng, (100,), source), cases.mixed(rng, (100,), dtype)
            check(cupy_gpu, cases.call("Mask.compare", wide, "<=", other))


def test_narrowing_rounds_once(cupy_gpu, rng):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), [np.nan, 1e9]])
    check(cupy_gpu, cases.call("stack", [x], dtype="f2"))


def test_uint64_and_int64_compare_exactly(cupy_gpu):
    signed, unsigned = (
        np.array([-1, 2**63 - 1, 2**62], "i8"),
        np.array([2**64 - 1, 2**63, 2**62], "u8"),
    )
    for operator in cases.COMPARISONS:
        check(cupy_gpu, cases.call("Mask.compare", signed, operator, unsigned))
        check(cupy_gpu, cases.call("Mask.compare", unsigned, operator, signed))
