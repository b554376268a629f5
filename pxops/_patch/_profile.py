"""`pxops run --profile`: which lines' calls were taken over, which were not, and their times."""

from __future__ import annotations

import os
import site
import sys
from _thread import get_ident
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import perf_counter
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from pxops._patch._hooks import Declined, Entry, observe, probe
from pxops._patch._operands import Array, is_array

_ROWS = 25
# NumPy is timed on this much of a call's arrays. All of them would raise the peak of memory.
_SAMPLE_BYTES = 2 << 20
_CALLS = {"__getitem__": "x[{}]", "__setitem__": "x[{}] = v", "pandas_take": "pandas' take"}
_CALLS["reduce"] = "sum/any/all"
# Where a call may have indices. The array that they index comes before them.
_KEY_AT = {"__getitem__": 1, "__setitem__": 1, "take": 1, "at": 2, "pandas_take": 2}
# Through these, `np.nonzero` and its like call the method, and the hooks call us.
_GO_BETWEENS = "numpy._core.fromnumeric", "numpy._core._methods", "torch._dynamo.eval_frame"
_FOLDERS = os.path.dirname(os.__file__), site.getusersitepackages(), *site.getsitepackages()
_LIBRARIES = "<frozen ", *[os.path.join(folder, "") for folder in (*_FOLDERS, *np.__path__)]


class _Tally:
    calls: int = 0
    seconds: float = 0.0
    # Of the calls that NumPy has repeated: their time on the kernels, and NumPy's.
    sampled: float = 0.0
    repeated: float = 0.0

    @property
    def by_numpy(self) -> float:
        return self.seconds * self.repeated / self.sampled if self.sampled else self.seconds


# By line, call, library function and reason.
_Rows = dict[tuple[str, str, str, str], _Tally]


class Profile:
    """Listens to the hooks from the next patch on, in this process alone."""

    def __init__(self, start: float) -> None:
        self.rows: _Rows = defaultdict(_Tally)
        self.start, self.thread = start, get_ident()
        observe(self.record)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=partial(observe, None))

    def record(self, entry: Entry, reason: str | None, seconds: float, call: Any) -> None:
        start, (line, inside) = perf_counter(), _place(sys._getframe().f_back)
        name = _CALLS.get(entry.name, entry.name).format(
            "indices" if _indices(entry, call) else "mask"
        )
        name = f"{call[0][0].__name__}.at" if name == "at" else name
        tally = self.rows[line, name, inside, reason or ""]
        tally.calls += 1
        tally.seconds += seconds
        if not reason and tally.calls.bit_count() == 1 and (theirs := _estimate(entry, call)):
            tally.repeated += theirs
            tally.sampled += seconds
        if get_ident() == self.thread:
            # The program's time leaves out the profile's own.
            self.start += perf_counter() - start

    def __str__(self) -> str:
        rows, whole = dict(self.rows), perf_counter() - self.start
        return "\n".join([*_summary(rows, whole), *_table(rows)])


def _indices(entry: Entry, call: Any) -> list[Any]:
    """The integer arrays and lists in a call's key."""
    at = _KEY_AT.get(entry.name)
    key = () if at is None else call[0][at] if at < len(call[0]) else call[1].get("indices")
    items = key if type(key) is tuple else (key,)
    return [i for i in items if type(i) is list or (is_array(i) and np.asarray(i).dtype != bool)]


def _estimate(entry: Entry, call: Any) -> float:
    """NumPy's time, scaled up from a copy of the middle of each array. 0 if those do not fit."""
    arrays: list[Array] = []
    _mapped(arrays.append, call)

    def middle(x: Array) -> Array:
        key: Any = ..., *[slice(max(n - side, 0) // 2, (n + side) // 2) for n in x.shape]
        return np.asarray(x[key])

    side = max(max(x.shape, default=1) for x in arrays)
    while side > 1 and sum(middle(x).size * max(x.itemsize, 8) for x in arrays) > _SAMPLE_BYTES:
        side = side * 3 // 4
    arguments, keywords = _mapped(lambda x: middle(x).copy("K"), call[:2])
    indices = _indices(entry, (arguments, keywords))
    for index in filter(is_array, indices):
        # Within every axis that it may index. pandas would not check.
        x = arguments[_KEY_AT[entry.name] - 1]
        index[...] = index % np.intp(
            min((n for n in x.shape if n == side or n > index.max()), default=1)
        )
    try:
        if entry.name == "__setitem__" and not indices and np.size(arguments[2]) > side // 8:
            x, key, value = arguments
            arguments = x, key, np.resize(value, probe(x.__getitem__, key).shape)
        numpys = _silenced(entry.name) if entry.name.startswith("nan") else entry.numpys
        start = perf_counter()
        probe(numpys, *arguments, **keywords)
    except Declined:
        return 0
    seconds = perf_counter() - start
    if indices:
        # The array that is indexed says little about the work.
        given = filter(is_array, [*_indices(entry, call), *call[0][_KEY_AT[entry.name] :], call[2]])
        return seconds * max(
            (x.size / max(middle(x).size, 1) for x in map(np.asarray, given)), default=1
        )
    return seconds * sum(x.size for x in arrays) / max(sum(middle(x).size for x in arrays), 1)


def _silenced(name: str) -> Any:
    """A nan-function that warns of nothing. Filters would be shared by all threads."""
    own = getattr(np, name.replace("std", "var"))._implementation
    scope = {**own.__globals__, "warnings": SimpleNamespace(warn=lambda *_, **__: None)}
    silent = FunctionType(own.__code__, scope, name, own.__defaults__)
    silent.__kwdefaults__ = own.__kwdefaults__
    return silent


def _mapped(change: Callable[[Array], Any], value: Any) -> Any:
    if type(value) is dict:
        return {name: _mapped(change, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(change, item) for item in value)
    return change(np.asarray(value)) if is_array(value) else value


def _place(innermost: FrameType | None) -> tuple[str, str]:
    """The program's own line, and the library's function that made the call, if one did."""
    if innermost is None:
        return "", ""
    while innermost.f_back and innermost.f_globals.get("__name__") in _GO_BETWEENS:
        innermost = innermost.f_back
    frame: FrameType | None = innermost
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    frame = frame or innermost
    line = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    library = str(innermost.f_globals.get("__name__")).partition(".")[0]
    return line, "" if frame is innermost else f"{library} {innermost.f_code.co_name}"


def _summary(rows: _Rows, whole: float) -> list[str]:
    taken = [tally for (*_, reason), tally in rows.items() if not reason]
    left = [tally for (*_, reason), tally in rows.items() if reason]
    ours, theirs = sum(t.seconds for t in taken), sum(t.by_numpy for t in taken)
    plain = whole + theirs - ours
    return [
        f"pxops: the program took {whole:.3f} s; without pxops, about {plain:.3f} s "
        f"({plain / whole:.2f} times as long)",
        f"  taken over: {sum(t.calls for t in taken)} calls in {ours:.3f} s, "
        f"for which NumPy needs about {theirs:.3f} s",
        f"  left to NumPy: {sum(t.calls for t in left)} calls in "
        f"{sum(t.seconds for t in left):.3f} s",
    ]


def _table(rows: _Rows) -> list[str]:
    ranked = sorted(rows.items(), key=lambda row: -max(row[1].seconds, row[1].by_numpy))
    cells = [("line", "call", "inside", "calls", "ms", "NumPy ms", "outcome")]
    for (line, call, inside, reason), tally in ranked[:_ROWS]:
        times = f"{tally.seconds * 1e3:.1f}", f"{tally.by_numpy * 1e3:.1f}"
        outcome = f"left to NumPy: {reason}" if reason else "taken over"
        cells.append((line, call, inside, str(tally.calls), *times, outcome))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>><", widths, strict=True))
    rest = [f"and {len(ranked) - _ROWS} rows with less time"] * (len(ranked) > _ROWS)
    return ["", *[layout.format(*row).rstrip() for row in cells], *rest] if rows else []
