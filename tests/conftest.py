"""Settings for all tests. Being here also puts this folder, with its helpers, on `sys.path`."""

import os
import re
from collections import Counter, defaultdict

import numpy as np
import pytest

# The tests force teams larger than the machine onto tiny jobs, where a thread that spins at a
# barrier costs its team a whole time slice. OpenMP reads this when it is loaded.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

pytest.register_assert_rewrite("paths", "children")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


# What pip needs for a module that is not in the `integrations` group, or that has an extra.
PROVIDERS = {
    "torch": '".[torch]"',
    "dask": '".[dask]"',
    "cuda": '".[cuda13]"  # or cuda12; most also need a GPU, and CuPy or torch',
    "cupy": "cupy-cuda13x  # or cupy-cuda12x; they also need a GPU",
    "ml_dtypes": '".[test]"',
    "threadpoolctl": '".[test]"',
    "mypy": "--group lint",
    "Cython": "Cython",
}


def pytest_terminal_summary(terminalreporter):
    """Say what to install to run the tests that were skipped for want of a module."""
    skipped = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        if missing := re.search(r"could not import '([A-Za-z]\w*)", report.longrepr[2]):
            provider = PROVIDERS.get(missing[1], "--group integrations")
            skipped[provider]["whole file" if report.when == "collect" else "test"] += 1
    if skipped:
        terminalreporter.section("to run skipped tests")
    for provider, counts in sorted(skipped.items()):
        what = ", ".join(f"{n} {unit}{'s' * (n > 1)}" for unit, n in sorted(counts.items()))
        terminalreporter.line(f"{what + ':':28} pip install {provider}")
