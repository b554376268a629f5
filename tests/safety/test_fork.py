"""Child processes neither hang nor go wrong, whatever threads their parent has run."""

import os
import subprocess

import pytest
from children import EMULATOR, UNDER_ASAN, returned
from forking import failed_steps

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.skipif(EMULATOR == "qemu", reason="qemu aborts if the child starts a thread"),
]


def failed(*steps, **variables):
    if UNDER_ASAN and {"grandchild", "busy thread"} & set(steps):
        pytest.skip("a child inherits the locks that a running or ending thread holds in ASan")
    return returned(failed_steps, *steps, **variables)


@pytest.mark.parametrize("later", [("fork", "spawn"), ("grandchild", "busy thread")], ids=str)
def test_after_threaded_work_in_pxops(later):
    assert failed("fork", "pxops", *later, "pxops") == []


@pytest.mark.parametrize(
    "steps",
    [
        ("torch", "fork", "loader", "grandchild", "pxops", "torch", "loader"),
        ("import pxops", "torch", "loader", "pxops", "fork"),
    ],
    ids=["torch first, and pxops first in the child", "pxops first"],
)
def test_beside_torch(steps):
    pytest.importorskip("torch")
    assert failed(*steps, "torch", "pxops") == []


def test_a_child_has_threads_for_long_calls():
    steps = ("long call in a child", "import pxops", "long call in a child")
    assert failed(*steps) == []


OTHER_LIBRARY = """
static int own;
#pragma omp threadprivate(own)

int write_private(void) {
    int count = 0;
#pragma omp parallel num_threads(4) reduction(+ : count)
    count += own = 1;
    return count;
}

int read_private(void) {
    int count = 0;
#pragma omp parallel num_threads(4) reduction(+ : count)
    count += own;
    return count;
}
"""


@pytest.fixture(scope="module")
def other_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("openmp") / "other.so"
    command = ["cc", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", path]
    try:
        subprocess.run(command, input=OTHER_LIBRARY, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs a C compiler with OpenMP")
    return str(path)


@pytest.mark.parametrize(
    "steps",
    [
        ("other writes", "import pxops", "fork", "other reads"),
        ("pxops", "other writes", "fork", "other reads"),
        ("pxops", "other in a child"),
        ("other writes", "no stat", "fork", "grandchild"),
        ("other writes", "no flags", "fork", "grandchild"),
    ],
    ids=["its data stays", "also after a call", "it runs in a child", "no stat", "flags of 0"],
)
def test_beside_another_user_of_openmp(other_library, steps):
    assert failed(*steps, OTHER_LIBRARY=other_library) == []
