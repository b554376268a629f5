"""pandas' own take, behind `df[mask]`, `iloc`, `sort_values`, `merge` and their kin.

pandas picks a compiled loop for the dtypes and the axis by one private function, which is rebound
here. Its checks, promotion and allocation stay its own. The loop is called through a hook like
NumPy's functions, so a small call meets no Python of ours.
"""

from __future__ import annotations

import operator
import sys
from functools import cache, partial
from types import MethodType
from typing import Any

import numpy as np

from pxops._patch._functions import take_into
from pxops._patch._hooks import Entry, probe, unhooked
from pxops._patch._operands import Array, data, is_exact_cast, require, stored

MODULE = "pandas.core.array_algos.take"
_CHOOSER = "_get_take_nd_function_cached"
_SAMPLES = ("f8", "f8", np.nan), ("i4", "f8", np.nan), ("?", "?", True), ("m8[ns]", "m8[ns]", "NaT")


def _take(
    loop: Any, arr: Array, indexer: Array, out: Array, fill_value: Any, allow_fill: Any = True
) -> None:
    """An index of -1 gives the fill value, or without `allow_fill` anything. `out` is new."""
    x, dtype = data(arr), out.dtype
    require(x.dtype.isnative and dtype.isnative, "byte order")
    is_usual = type(indexer) is np.ndarray and indexer.dtype == np.intp and indexer.ndim == 1
    require(x.size and is_usual, "unusual call")
    fill = stored(fill_value, dtype, lambda: probe(np.array, fill_value, dtype), "no")
    # Releases differ in whether they convert a time of another unit.
    is_same = dtype.kind not in "mM" or fill.tobytes() == np.asarray(fill_value).tobytes()
    require(is_same, "another unit")
    take_into(out, x, indexer, loop.axis, "fill", fill)


@cache
def entry() -> Entry:
    return Entry("pandas_take", _take, partial(operator.call))


def switch(is_on: bool) -> str | None:
    """Once the module is imported. Returns why pandas is left alone, if it is."""
    module, choosers = sys.modules[MODULE], _choosers(sys.modules[MODULE])
    if choosers is None:
        return "it is not built as expected"
    if getattr(module, _CHOOSER, None) not in choosers:
        return "something else has patched it"
    setattr(module, _CHOOSER, choosers[is_on])
    return None


@cache
def _choosers(module: Any) -> tuple[Any, Any] | None:
    """pandas' function and ours, if they agree on samples."""
    theirs: Any = getattr(module, _CHOOSER, None)

    @cache
    def ours(ndim: int, arr_dtype: Any, out_dtype: Any, axis: int) -> Any:
        loop = theirs(ndim, arr_dtype, out_dtype, axis)
        if loop is None or out_dtype.hasobject or not is_exact_cast(arr_dtype, out_dtype):
            return loop
        loop = partial(loop)
        loop.axis = axis  # type: ignore[attr-defined]
        return MethodType(entry().numpys, loop)

    try:
        agrees = all(unhooked(_agrees, module, ours, axis, *s) for s in _SAMPLES for axis in (0, 1))
    except Exception:
        # An unknown release may fail in any way, and its import must not.
        agrees = False
    return (theirs, ours) if agrees and entry().fits else None


def _agrees(module: Any, ours: Any, axis: int, source: str, target: str, fill: Any) -> bool:
    x, indexer = np.arange(9).reshape(3, 3).astype(source), np.array([2, -1, 0], np.intp)
    results, value = np.zeros((2, 3, 3), target), np.array(fill, target)[()]
    dtypes = x.dtype, results.dtype
    loop, own = module._get_take_nd_function(2, *dtypes, axis), ours(2, *dtypes, axis).__self__
    loop(x, indexer, results[0], value)
    _take(own, x, indexer, results[1], value)
    return own.func is loop and results[0].tobytes() == results[1].tobytes()
