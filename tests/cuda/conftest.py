"""Tests that take one of these fixtures are skipped without the library or a GPU."""

import gpus
import pytest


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
