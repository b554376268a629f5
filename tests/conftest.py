"""Settings for all tests. Being here also puts this folder, with its helpers, on `sys.path`."""

import os

import numpy as np
import pytest

# The tests force teams larger than the machine onto tiny jobs, where a thread that spins at a
# barrier costs its team a whole time slice. OpenMP reads this when it is loaded.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

pytest.register_assert_rewrite("paths", "children")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
