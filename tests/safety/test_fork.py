"""Child processes neither hang nor go wrong, whatever threads their parent has run."""

import os
from importlib.util import find_spec

import pytest
from children import returned
from forking import failed_steps

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_after_threaded_work_in_pxops():
    steps = ("fork", "pxops", "fork", "spawn", "grandchild", "busy thread", "pxops")
    assert returned(failed_steps, *steps) == []


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize(
    "steps",
    [
        ("torch", "fork", "loader", "grandchild", "pxops", "torch", "loader"),
        ("import pxops", "torch", "loader", "pxops", "fork"),
    ],
    ids=["torch first, and pxops first in the child", "pxops first"],
)
def test_beside_torch(steps):
    assert returned(failed_steps, *steps, "torch", "pxops") == []
