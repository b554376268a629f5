"""NumPy's own installed tests of these functions, with pxops in their place."""

import os
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from children import returned

import pxops as px

FOLDER = Path(np.__file__).parent / "_core" / "tests"
SELECTED = {
    "test_multiarray.py": ("TestWhere", "TestCompress"),
    "test_numeric.py": ("TestNonzero",),
    "test_shape_base.py": (
        "TestConcatenate",
        "test_stack",
        "test_unstack",
        "test_stack_out_and_dtype",
    ),
}
MANY_GIGABYTES = ("test_huge_list_error", "test_large_concatenate_axis_None")
REPLACED = ("where", "compress", "nonzero", "count_nonzero", "stack", "unstack", "concatenate")


class PatchedNumpy:
    """A pytest plugin that is also the tests' `np`. NumPy itself, which pxops calls, is intact."""

    def __init__(self):
        self.calls, self.passed, self.failed = Counter(), set(), {}

    def __getattr__(self, name):
        if name not in REPLACED:
            return getattr(np, name)

        def counted(*args, **kwargs):
            self.calls[name] += 1
            return getattr(px, name)(*args, **kwargs)

        return counted

    def pytest_runtest_setup(self, item):
        item.module.np = self
        for name in REPLACED:
            if hasattr(item.module, name):
                setattr(item.module, name, getattr(self, name))

    def pytest_runtest_logreport(self, report):
        _, *names = report.nodeid.split("::")
        if report.failed:
            self.failed["::".join(names)] = report.longreprtext[-1500:]
        elif report.passed and report.when == "call":
            self.passed.add(names[0].partition("[")[0])


def run_patched():
    plugin = PatchedNumpy()
    tests = [f"{FOLDER / file}::{name}" for file, names in SELECTED.items() for name in names]
    options = ["-q", "--assert=plain", "--tb=short", "-p", "no:cacheprovider", "--noconftest"]

    options += ["-c", os.devnull, "--rootdir", str(FOLDER)]
    pytest.main([*tests, *options, "-k", f"not ({' or '.join(MANY_GIGABYTES)})"], [plugin])
    return dict(plugin.calls), sorted(plugin.passed), plugin.failed


@pytest.mark.skipif(
    not (FOLDER.is_dir() and find_spec("hypothesis")), reason="NumPy's tests are not installed"
)
def test_numpy_s_tests_pass():
    calls, passed, failed = returned(run_patched, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert failed == {}
    assert passed == sorted(name for names in SELECTED.values() for name in names)
    assert set(calls) == set(REPLACED)
