"""Compiling and caching kernels, which needs NVRTC and no GPU."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import cases
import numpy as np
import pytest

from pxops._cuda import _compiler, _driver, _queue
from pxops._cuda._backend import CudaBackend
from pxops._cuda._compiler import Kernel
from pxops._rules import embedding

SCAN = Kernel("pack.cu", "Scan", 2, 1024)


@pytest.fixture
def nvrtc():
    pytest.importorskip("cuda.core")


@pytest.fixture
def dry_run(monkeypatch):
    """A back end without memory, and the kernels that it has asked for."""
    kernels = {}
    gpu = SimpleNamespace(function=kernels.setdefault, context=None, is_capturing=bool)
    monkeypatch.setattr(_queue, "Launch", lambda *_: SimpleNamespace(run=lambda *_: None))
    monkeypatch.setattr(_queue, "gpu", lambda _: gpu)
    allocator = SimpleNamespace(
        name="none", maker=lambda *_: tuple, address=lambda _: 4096, stream=int, stream_owner=int
    )
    return CudaBackend(allocator, 0), kernels


def use_every_kernel(backend, dtype):
    shape, zero, width = (5000, 4), np.zeros((), dtype), dtype.itemsize
    x, indices = backend.empty(shape, dtype), backend.empty((9,), np.dtype(np.intp))
    unaligned, row = backend.view(x, shape, (width, 5000 * width), 1), backend.empty((4,), dtype)
    bits, few = backend.pack(x), backend.pack(row)
    backend.compare([(x, "<", zero), (backend.cast(x, np.dtype("f2")), ">", x)], shape)
    backend.resize(backend.combine("~", few, few, (4,)), (7,))
    backend.from_bytes(backend.to_bytes(bits), shape)
    backend.blend(x, unaligned, zero, shape, x)
    backend.compress(few, x, shape, row, zero)
    backend.indices(bits, shape, [indices, indices])
    backend.expand(bits, x, zero, shape, x)
    backend.expand(bits, x, None, shape, row)
    backend.count(bits, backend.view(indices, (1, 1), (0, 0)))
    backend.embed(x, embedding("", shape, 0, -2, -1), None)
    for rows, count in [(5000, 3), (5000, 40), (1, 3)]:
        pieces = [backend.empty((rows,), dtype) for _ in range(count)]
        backend.join(pieces, 1, backend.empty((rows, count), dtype))
        backend.split(backend.empty((rows, count), dtype), 1, pieces, pieces)


def compile_all(kernels, arch):
    for kernel in kernels:
        assert _compiler.compiled(kernel, arch).startswith(b"\x7fELF"), kernel


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_every_kernel_compiles(nvrtc, dry_run, arch):
    backend, kernels = dry_run
    use_every_kernel(backend, np.dtype("f4"))
    source = "".join(p.read_text() for p in Path(_compiler.__file__).parent.glob("_kernels/*.cu*"))
    structs = re.findall(r"struct (\w+) \{\n(.*?)\n\};", source, re.DOTALL)
    jobs = {name for name, body in structs if re.search(r" (run|load|test)\(.*\) const \{", body)}
    assert jobs <= set(re.findall(r"\w+", " ".join(kernel.job for kernel in kernels)))
    assert len(jobs) > 20
    compile_all(kernels, arch)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_every_kernel_compiles_for_every_dtype(nvrtc, dry_run, arch):
    backend, kernels = dry_run
    for dtype in cases.NUMBERS:
        use_every_kernel(backend, dtype)
    compile_all(kernels, arch)


def test_the_cache_spares_the_compiler_and_survives_damage(nvrtc, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiles, compiled = [], _compiler.compiled
    monkeypatch.setattr(_compiler, "compiled", lambda *a: compiles.append(a) or compiled(*a))
    cubin = _compiler.cached(SCAN, "sm_90")
    assert (_compiler.cached(SCAN, "sm_90"), len(compiles)) == (cubin, 1)
    [path] = (tmp_path / "pxops").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert (_compiler.cached(SCAN, "sm_90"), len(compiles)) == (cubin, 2)
    assert _compiler.cached(SCAN, "sm_80") != cubin
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert _compiler.cached(SCAN, "sm_90") == cubin


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(ImportError, match=r"pxops\[cuda12\].*pxops\[cuda13\]"):
        _driver.Gpu(0)


def test_a_missing_driver_is_named(monkeypatch):
    no_driver = SimpleNamespace(name="CUDA_ERROR_INSUFFICIENT_DRIVER")
    api = SimpleNamespace(cuInit=lambda _: (no_driver,))
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", api)
    with pytest.raises(RuntimeError, match="install an NVIDIA driver"):
        _driver.Gpu(0)


@pytest.fixture
def old_toolkit(monkeypatch):
    nvrtc = SimpleNamespace(nvrtcGetSupportedArchs=lambda: (0, [50, 61, 70, 75, 80, 86, 90]))
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", nvrtc)
    monkeypatch.setattr(_compiler, "_nvrtc_version", lambda: (12, 0))
    return nvrtc


@pytest.mark.parametrize(
    ("capability", "arch"), [(70, "sm_70"), (90, "sm_90"), (89, "compute_86"), (120, "compute_90")]
)
def test_a_gpu_that_nvrtc_does_not_know_gets_ptx(old_toolkit, capability, arch):
    assert _compiler.target(capability) == arch


def test_a_gpu_that_is_too_old_is_named(old_toolkit):
    with pytest.raises(RuntimeError, match=r"too old.* 6\.1, .*need 7\.0$"):
        _compiler.target(61)
    old_toolkit.nvrtcGetSupportedArchs = lambda: (0, [75, 80])
    with pytest.raises(RuntimeError, match=r"too old.* 7\.0, .*need 7\.5.*cuda12"):
        _compiler.target(70)


def test_every_kernel_compiles_to_ptx(nvrtc, dry_run, monkeypatch):
    # cuda.core asks the driver whether it can load the PTX, and there may be no driver.
    driver = pytest.importorskip("cuda.bindings.driver")
    version = driver.CUresult.CUDA_SUCCESS, 99000
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: version)
    backend, kernels = dry_run
    use_every_kernel(backend, np.dtype("f4"))
    for kernel in kernels:
        assert f".entry {kernel.entry}(".encode() in _compiler.compiled(
            kernel, _compiler.target(79)
        )


@pytest.mark.parametrize(
    ("module", "flags"),
    [("torch.version", {"hip": "6.4"}), ("cupy.cuda.runtime", {"is_hip": True})],
)
def test_rocm_is_named(monkeypatch, module, flags):
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(**flags))
    with pytest.raises(RuntimeError, match=f"{module.partition('.')[0]} is built for ROCm"):
        _driver.Gpu(0)


@pytest.mark.parametrize(("is_captured", "counts"), [(False, [3, 3]), (True, [3, 8])])
def test_only_a_mask_outside_a_graph_keeps_its_count(dry_run, is_captured, counts):
    backend, _ = dry_run
    totals = iter([3, 8])
    backend.gpu.is_capturing = lambda _: is_captured
    backend.gpu.read_counts = lambda *_: [next(totals)]
    bits = backend.pack(backend.empty((9,), np.dtype(bool)))
    backend.close()
    assert [bits.count, bits.count] == counts
