"""The patch without its size thresholds. As a plugin it runs any suite so: `pytest -p eager`."""

import contextlib

import pxops as px
from pxops._patch import entries


@contextlib.contextmanager
def eagerly_patched():
    thresholds = {entry: entry.least for entry in entries()}
    for entry in thresholds:
        entry.least = 0
    try:
        with px.patch_numpy():
            yield
    finally:
        for entry, least in thresholds.items():
            entry.least = least


def taken():
    """How many calls each entry has taken over so far."""
    return {entry.name: entry.taken for entry in entries()}


def pytest_configure(config):
    stack = contextlib.ExitStack()
    stack.enter_context(eagerly_patched())
    config.add_cleanup(stack.close)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"pxops took over {sum(taken().values())} calls: {taken()}")
