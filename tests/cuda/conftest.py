"""Tests that take one of these fixtures are skipped without the library or a GPU."""

from importlib.util import find_spec

import gpus
import pytest


@pytest.fixture(autouse=True)
def _on_kernels(request, monkeypatch):
    """Small tensors would go to torch's own operations. A test's `way` makes its own choice."""
    if "way" not in request.fixturenames and find_spec("torch"):
        monkeypatch.setattr("pxops._adapters._torch._trial", lambda *_: None)


@pytest.fixture(params=[gpus.CuPy, gpus.Torch], ids=["cupy", "torch"])
def gpu(request):
    pytest.importorskip("cuda.core")
    return request.param()


@pytest.fixture
def cupy_gpu():
    pytest.importorskip("cuda.core")
    return gpus.CuPy()


@pytest.fixture
def torch_gpu():
    pytest.importorskip("cuda.core")
    return gpus.Torch()
