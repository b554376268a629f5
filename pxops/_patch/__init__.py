"""NumPy's own entry points, routed to the kernels on request."""

from __future__ import annotations

import os
import warnings
from _thread import RLock
from functools import cache

import numpy as np

from pxops._patch import _functions, _indexing, _pandas, _reductions  # noqa: F401
from pxops._patch._hooks import Entry, hide_from_torch
from pxops._patch._startup import when_imported
from pxops._patch._table import SERVED, checked_entry

_lock = RLock()
_depth = 0
_has_pandas = False
# Why an entry stays unpatched, by name, and of which the user has been told.
_unfit: dict[str, str] = {}
_told: set[str] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Patch:
    """Undoes one `patch_numpy()` at the end of a `with` block."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        unpatch_numpy()


def patch_numpy() -> Patch:
    """Run NumPy's own masking, indexing and joining on pxops's kernels, in the whole process.

    Results stay NumPy's in every respect. Calls nest, and `with` undoes one on leaving.

    >>> with px.patch_numpy():
    ...     x = np.arange(1e6)
    ...     x[x > 2] = 0
    >>> x[:5]
    array([0., 1., 2., 0., 0.])
    """
    global _depth
    with _lock:
        for entry in () if _depth else entries():
            if not entry.switch(True):
                _unfit[entry.name] = "something else has patched it"
        _depth += 1
        _switch_pandas()
    try:
        _tell(3)
    except RuntimeWarning:
        unpatch_numpy()
        raise
    return Patch()


def unpatch_numpy() -> None:
    """Undo one call of `patch_numpy`. It is harmless when there is none."""
    global _depth
    with _lock:
        for entry in entries() if _depth == 1 else ():
            entry.switch(False)
        _depth = max(_depth - 1, 0)
        _switch_pandas()


def numpy_is_patched() -> bool:
    """Whether a call of `patch_numpy` is in force.

    >>> with px.patch_numpy():
    ...     px.numpy_is_patched()
    True
    """
    return _depth > 0


def entries() -> list[Entry]:
    """Those that this NumPy and this interpreter allow."""
    with _lock:
        return _checked_entries()


@cache
def _checked_entries() -> list[Entry]:
    checked = {name: checked_entry(name) for name in SERVED}
    _unfit.update({name: why for name, why in checked.items() if isinstance(why, str)})
    when_imported("torch._dynamo", hide_from_torch)
    when_imported(_pandas.MODULE, _meet_pandas)
    return [entry for entry in checked.values() if isinstance(entry, Entry)] + [_pandas.entry()]


def _meet_pandas() -> None:
    global _has_pandas
    with _lock:
        _has_pandas = True
        if not _depth:
            return
        _switch_pandas()
    _tell(2)


def _switch_pandas() -> None:
    if _has_pandas and (why := _pandas.switch(_depth > 0)):
        _unfit["pandas' take"] = why


def _tell(level: int) -> None:
    """Warn once of each entry that stays unpatched."""
    with _lock:
        news = {name: why for name, why in _unfit.items() if name not in _told}
        _told.update(news)
    if news:
        listed = "; ".join(f"{name}, since {why}" for name, why in news.items())
        warnings.warn(
            f"pxops leaves alone, under NumPy {np.__version__}: {listed}", RuntimeWarning, level
        )
