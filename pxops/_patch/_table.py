"""The entries that pxops serves. A new one needs `@serves`, and its cost in costs.pxi.

What serves a call first decides, and declines only by `Declined`. It catches nothing, since any
exception may be a signal handler's: what NumPy might refuse goes through `probe`. Then it acts, by
running a subclass's hook or by one call of a kernel that writes, and after that it cannot decline.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pxops._patch._hooks import Declined, Entry, unhooked

Function = Callable[..., Any]
# By NumPy's name: what serves it, and what makes each sample's arguments from an array and a mask.
SERVED: dict[str, tuple[Function, tuple[Function, ...]]] = {}


def serves(name: str, *samples: Function) -> Callable[[Function], Function]:
    return lambda serve: SERVED.setdefault(name, (serve, samples))[0]


def checked_entry(name: str) -> Entry | str:
    """Or why this NumPy or this interpreter does not allow it."""
    entry = Entry(name, SERVED[name][0])
    if not entry.fits:
        return "it is not built as expected"
    # A later NumPy may lay out or promote differently from those that the tests have met.
    try:
        ours, theirs = (unhooked(list, _outcomes(name, f)) for f in (entry.serve, entry.numpys))
    except Declined as reason:
        return f"a sample is declined as {reason}"
    return entry if ours == theirs else "its result on a sample is not the expected one"


def _outcomes(name: str, call: Function) -> Iterator[object]:
    for sample in SERVED[name][1]:
        x = np.arange(24, dtype=np.int16).reshape(4, 3, 2).T
        result = call(*sample(x, x % 3 == 0))
        for array in (x, *(result if type(result) is tuple else [result])):
            yield array is not None and (array.dtype, array.strides, array.tolist())
