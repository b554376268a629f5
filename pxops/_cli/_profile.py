"""`pxops run --profile`: which lines' calls were taken over, which were not, and their times."""

from __future__ import annotations

import atexit
import os
import site
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from types import FrameType
from typing import Any

import numpy as np

from pxops._cli import _run
from pxops._patch._hooks import Entry, observe

_ROWS = 25
_CALLS = {"__getitem__": "x[mask]", "__setitem__": "x[mask] = v"}
_FOLDERS = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
_LIBRARIES = "<frozen ", *[os.path.join(folder, "") for folder in (*_FOLDERS, *np.__path__)]


@dataclass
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
    """Listens to the hooks from the next patch on, and prints at exit."""

    def __init__(self) -> None:
        self.rows: _Rows = defaultdict(_Tally)
        self.process, self.start = os.getpid(), perf_counter()
        observe(self.record)
        atexit.register(self.print)

    def record(
        self,
        entry: Entry,
        reason: str | None,
        seconds: float,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
    ) -> None:
        start, (line, inside) = perf_counter(), _place(sys._getframe().f_back)
        tally = self.rows[line, _CALLS.get(entry.name, entry.name), inside, reason or ""]
        tally.calls += 1
        tally.seconds += seconds
        if reason is None and tally.calls.bit_count() == 1:
            with suppress(MemoryError):
                tally.repeated += _repeated(entry, arguments, keywords)
                tally.sampled += seconds
        if threading.get_ident() == threading.main_thread().ident:
            # The program's time leaves out the profile's own.
            self.start += perf_counter() - start

    def print(self) -> None:
        if os.getpid() == self.process:
            observe(None)
            rows, whole = dict(self.rows), perf_counter() - self.start
            print(*_summary(rows, whole), *_table(rows), sep="\n", file=sys.__stderr__)


def _repeated(entry: Entry, arguments: Sequence[Any], keywords: dict[str, Any]) -> float:
    """NumPy's time for a call that was taken over, and so reads nothing that it writes."""
    arguments, keywords = _plain(arguments), {name: _plain(v) for name, v in keywords.items()}
    start = perf_counter()
    _kept_beyond_the_timing = entry.numpys(*arguments, **keywords)
    return perf_counter() - start


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def _place(innermost: FrameType | None) -> tuple[str, str]:
    """The program's own line, and the library's function that made the call, if one did."""
    if innermost is None:
        return "", ""
    # Through that module, `np.nonzero` and its like call the method.
    while innermost.f_back and innermost.f_code.co_filename.endswith("fromnumeric.py"):
        innermost = innermost.f_back
    frame: FrameType | None = innermost
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        if frame.f_globals is vars(_run):
            break
        frame = frame.f_back
    if frame is None or frame.f_globals is vars(_run):
        frame = innermost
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
