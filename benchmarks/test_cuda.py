"""Each function on a GPU beside torch and CuPy. A time includes the wait for the result.

pytest benchmarks/test_cuda.py -k "masked_select and 65536"
"""

from functools import lru_cache

import numpy as np
import peers
import pytest

from pxops._cli._workloads import WORKLOADS

# The nan-functions have no kernels on a GPU.
PXOPS = {name: workload.pxops for name, workload in WORKLOADS.items() if name[:3] != "nan"}


def torch():
    t = pytest.importorskip("torch")
    if not t.cuda.is_available():
        pytest.skip("no GPU")
    return lambda array: t.from_numpy(array).cuda(), t.cuda.synchronize, peers.torch()[1]


def cupy():
    cp = pytest.importorskip("cupy")
    if not cp.cuda.is_available():
        pytest.skip("no GPU")

    def spread(x, mask, selected):
        result = cp.zeros(x.shape, selected.dtype)
        result[mask] = selected
        return result

    def on_diagonals(rows):
        count, side = rows.shape
        result = cp.zeros((count, side, side), rows.dtype)
        result.reshape(count, -1)[:, :: side + 1] = rows
        return result

    # NumPy's spellings that use only operators and methods serve CuPy as they are.
    shared = (
        *("masked_select", "stack_grad", "unstack", "concatenate_grad", "diag_embed_grad"),
        *("diagonal", "masked_scatter", "Mask.compress", "Mask.compare", "Mask.between"),
    )
    functions = {name: WORKLOADS[name].numpy for name in shared} | {
        "where": cp.where,
        "where_grad": lambda mask, x, y, grad: (cp.where(mask, grad, 0), cp.where(mask, 0, grad)),
        "masked_fill": lambda x, mask, value: cp.where(mask, value, x),
        "masked_fill_grad": lambda x, mask, value, grad: (
            cp.where(mask, 0, grad),
            cp.where(mask, grad, 0).sum(),
        ),
        "masked_select_grad": spread,
        "masked_scatter_grad": lambda x, mask, source, grad: (cp.where(mask, 0, grad), grad[mask]),
        "masked_sum": lambda x, mask: cp.where(mask, x, 0).sum(),
        "masked_mean": lambda x, mask: cp.where(mask, x, 0).sum(0) / mask.sum(0, cp.float32),
        "compress": cp.compress,
        "compress_grad": lambda mask, points, grad, axis: spread(points, mask, grad),
        "take": cp.take,
        "take_along_axis": cp.take_along_axis,
        "nonzero": cp.nonzero,
        "flatnonzero": cp.flatnonzero,
        "count_nonzero": cp.count_nonzero,
        "stack": cp.stack,
        "stack_first": cp.stack,
        "unstack_grad": cp.stack,
        "concatenate": cp.concatenate,
        "diag_embed": on_diagonals,
        "diagonal_grad": lambda squares, grad, *place: on_diagonals(grad),
        "Mask.decompress": lambda mask, points, rows: spread(points, mask, rows),
        "Mask.isnan": lambda x, mask: ~cp.isnan(x) & mask,
        "Mask.to_bits": lambda mask: cp.packbits(mask, bitorder="little"),
    }
    return cp.asarray, cp.cuda.runtime.deviceSynchronize, functions


LIBRARIES = {
    "pxops-torch": lambda: (*torch()[:2], PXOPS),
    "pxops-cupy": lambda: (*cupy()[:2], PXOPS),
    "torch": torch,
    "cupy": cupy,
}


@lru_cache(maxsize=1)
def arguments(name, size):
    return WORKLOADS[name].arguments(size)


def converted(argument, convert):
    if isinstance(argument, (tuple, list)):
        return [converted(item, convert) for item in argument]
    return convert(argument) if isinstance(argument, np.ndarray) else argument


def on_host(result):
    if isinstance(result, (tuple, list)):
        return [on_host(item) for item in result]
    if hasattr(result, "to_bits"):
        return np.unpackbits(on_host(result.to_bits()), bitorder="little").view(bool)
    return result.cpu().numpy() if hasattr(result, "cpu") else result.get()


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("size", [65536, 64 << 20])
@pytest.mark.parametrize("name", WORKLOADS)
def test_speed(benchmark, library, name, size):
    convert, synchronize, functions = LIBRARIES[library]()
    if name not in functions:
        pytest.skip(f"{library} has no such operation")
    workload, function = WORKLOADS[name], functions[name]
    own = converted(arguments(name, size), convert)
    assert workload.agrees(on_host(function(*own)), workload.numpy(*arguments(name, size)))
    benchmark.group = f"{name} ({workload.summary}), {size:,} elements"
    benchmark(lambda: (function(*own), synchronize()))
