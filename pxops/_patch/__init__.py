"""NumPy's own entry points, routed to the kernels on request."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from pxops._patch import _functions, _indexing
from pxops._patch._hooks import REFUSALS, Entry, unhooked

# For each entry: what serves it, and from how many elements of work (see work.pxi) that is faster.
SERVED: dict[str, tuple[Callable[..., Any], int]] = {
    "__getitem__": (_indexing.get, 1 << 15),
    "__setitem__": (_indexing.assign, 1 << 15),
    "where": (_functions.where, 1 << 15),
    "copyto": (_functions.copyto, 1 << 15),
    "putmask": (_functions.putmask, 1 << 15),
    "place": (_functions.place, 1 << 15),
    "extract": (_functions.extract, 1 << 15),
    "compress": (_functions.compress, 1 << 15),
    "choose": (_functions.choose, 1 << 15),
    "nonzero": (_functions.nonzero, 1 << 16),
    "count_nonzero": (_functions.count_nonzero, 1 << 16),
    "concatenate": (_functions.concatenate, 1 << 19),
}

_lock = threading.RLock()
_depth = 0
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
    """Run NumPy's own masking, selecting and joining on pxops's kernels, in the whole process.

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
        news = {name: why for name, why in _unfit.items() if name not in _told}
        _told.update(news)
    if news:
        listed = "; ".join(f"{name}, since {why}" for name, why in news.items())
        try:
            warnings.warn(f"pxops leaves to NumPy {np.__version__}: {listed}", RuntimeWarning, 2)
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


def numpy_is_patched() -> bool:
    """Whether a call of `patch_numpy` is in force.

    >>> with px.patch_numpy():
    ...     px.numpy_is_patched()
    True
    """
    return _depth > 0


@cache
def entries() -> list[Entry]:
    """Those that this NumPy and this interpreter allow."""
    fit = []
    for name, (serve, least) in SERVED.items():
        try:
            entry = Entry(name, serve, least)
        except LookupError as error:
            _unfit[name] = str(error)
            continue
        if unhooked(_agrees, entry):
            fit.append(entry)
        else:
            _unfit[name] = "its result on a sample is not the expected one"
    return fit


def _agrees(entry: Entry) -> bool:
    """A later NumPy may lay out or promote differently from those that the tests have met."""
    try:
        ours, theirs = (list(_outcomes(entry.name, call)) for call in (entry.serve, entry.numpys))
    except REFUSALS:
        return False
    return ours == theirs


def _outcomes(name: str, call: Callable[..., Any]) -> Iterator[object]:
    x = np.arange(24, dtype=np.int16).reshape(4, 3, 2).T
    mask = x % 3 == 0
    samples: dict[str, tuple[Any, ...]] = {
        "__getitem__": (x, (slice(None), mask[0, :, 0] | True)),
        "__setitem__": (x, (..., mask[0]), [[7], [8]]),
        "where": (mask, x, 0.5),
        "copyto": (x, 7, "same_kind", mask),
        "putmask": (x, mask, -x),
        "place": (x, mask, -x),
        "extract": (mask, x),
        "compress": (x, mask[0, 0], 2),
        "choose": (x % 2, (x, 0.5)),
        "nonzero": (mask,),
        "count_nonzero": (mask, 1),
        "concatenate": ((x, mask), 1),
    }
    result = call(*samples[name])
    for array in (x, *(result if type(result) is tuple else [result])):
        yield array is not None and (array.dtype, array.strides, array.tolist())
