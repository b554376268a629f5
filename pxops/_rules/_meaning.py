"""What an array of another type means beyond its values, told by protocols and not by library."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

MISSING, _ATTRIBUTES = "missing values", "unit, scale, mask or other attributes"
# What a class has without defining anything.
_BARE = {*vars(type("Bare", (np.ndarray,), {})), "__new__", "__firstlineno__"}
_BARE |= {"__slots__", "__static_attributes__"}


class Meaning(NamedTuple):
    # The values, if NumPy holds every one unchanged, with NaN, NaT or None where one is missing.
    array: Any
    # What converting would lose, and then the object whose indexing and operators keep it.
    lost: str = ""
    own: Any = None


def meaning(value: Any) -> Meaning:
    if isinstance(value, (list, tuple)):
        return _of_items(value)
    if isinstance(value, np.ndarray):
        if type(value) in (np.ndarray, np.memmap, np.matrix, np.recarray) or _is_bare(value):
            return Meaning(np.asarray(value))
        return Meaning(None, _ATTRIBUTES, value)
    if _has_functions(value):
        return Meaning(None, _ATTRIBUTES, value)
    # A labelled array may hold one that carries more, which its `__array__` would strip.
    if hasattr(type(value), "dims") and _has_functions(inner := getattr(value, "data", None)):
        return meaning(inner)
    array = np.asanyarray(value)
    if any(_is_unit(getattr(own, n, None)) for own, n in _places_of_units(value)):
        return Meaning(None, "unit", value)
    if type(array) is not np.ndarray:
        if type(array) is not np.ma.MaskedArray:
            return meaning(array)
        return Meaning(None, MISSING, array) if np.ma.is_masked(array) else Meaning(array.data)
    if array.dtype == object and not array.ndim and getattr(value, "shape", ()):
        return Meaning(None, "shape and sparsity", value)
    is_table = array.ndim == 2 and hasattr(type(value), "columns")
    return _of_table(value, array) if is_table else _of_column(value, array)


def _is_bare(array: Any) -> bool:
    added = [cls for cls in type(array).__mro__ if cls not in (np.ndarray, object)]
    return not getattr(array, "__dict__", None) and all(set(vars(cls)) <= _BARE for cls in added)


def _has_functions(value: Any) -> bool:
    """Whether it serves NumPy's functions itself. A lazy array only puts off the same values."""
    own = getattr(type(value), "__array_function__", None)
    is_own = own is not None and own is not np.ndarray.__array_function__
    return is_own and (not hasattr(value, "__dask_graph__") or value.__dask_graph__() is None)


def element_type(value: Any) -> Any:
    """Its dtype, which Arrow calls `type`, or None."""
    is_arrow = hasattr(type(value), "type") and not hasattr(type(value), "dtype")
    return getattr(value, "type" if is_arrow else "dtype", None)


def _places_of_units(value: Any) -> list[tuple[Any, str]]:
    own = [(value, name) for name in ("unit", "units") if hasattr(type(value), name)]
    return [*own, (element_type(value), "units")]


def _is_unit(unit: Any) -> bool:
    """Text is a remark, or a resolution of time, which the dtype keeps."""
    return unit is not None and not isinstance(unit, str)


def missing(column: Any) -> Any:
    """Where a nullable column has no value, or None if it has them all."""
    is_nullable = not isinstance(element_type(column), np.dtype)
    test = is_nullable and (getattr(column, "isna", None) or getattr(column, "is_null", None))
    return places if test and (places := np.asarray(test(), bool)).any() else None


def _is_rounded(column: Any, array: Any) -> bool:
    """Whether integers may have changed on becoming floats."""
    if array.dtype.kind not in "fc" or "int" not in repr(element_type(column)).lower():
        return False
    return bool((abs(array) >= 2.0 ** (np.finfo(array.dtype).nmant + 1)).any())


def _of_column(column: Any, array: Any) -> Meaning:
    dtype = element_type(column)
    if dtype is None or isinstance(dtype, np.dtype):
        return Meaning(array)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if getattr(dtype, "ordered", hasattr(dtype, "categories")):
        lost = "category order"
    elif array.dtype.kind == "M" and (getattr(dtype, "tz", 0) or getattr(dtype, "time_zone", 0)):
        lost = "time zone"
    elif missing(column) is not None:
        lost = MISSING
    else:
        return Meaning(array)
    return Meaning(None if _is_rounded(column, array) else array, lost, column)


def _of_table(table: Any, array: Any) -> Meaning:
    dtypes = getattr(table, "dtypes", [None])
    if all(isinstance(dtype, np.dtype) and dtype == array.dtype for dtype in dtypes):
        return Meaning(array)
    columns = [own for _, own in table.items()] if hasattr(table, "items") else list(table)
    if any(_is_rounded(column, array[:, place]) for place, column in enumerate(columns)):
        return Meaning(None, "large integers", table)
    return _together([meaning(column) for column in columns], lambda: array, table)


def _of_items(items: Any) -> Meaning:
    if items and all(map(_has_functions, items)):
        return meaning(np.stack(items))
    return _together([meaning(item) for item in items], lambda: np.asarray(items), None)


def _together(parts: list[Meaning], convert: Any, own: Any) -> Meaning:
    array = None if any(part.array is None for part in parts) else convert()
    return Meaning(array, next((part.lost for part in parts if part.lost), ""), own)


def truths(found: Meaning) -> Any:
    """A condition as a NumPy array that is false where a value is missing, or None."""
    own = found.own
    if not found.lost:
        return found.array
    if hasattr(own, "todense"):
        return np.asarray(own.todense())
    if isinstance(own, np.ndarray) or _has_functions(own):
        if hasattr(own, "filled"):
            return np.asarray(own.astype(bool).filled(False)) if hasattr(own, "astype") else None
        # A scale or an offset has a say in what zero is.
        return np.asarray(own != 0 if getattr(element_type(own), "kind", "f") in "iufc" else own)
    if own is None or (gaps := missing(own)) is None:
        return None if found.lost == MISSING else found.array
    result = np.zeros(gaps.shape, bool)
    result[~gaps] = np.asarray(own)[~gaps].astype(bool)
    return result


def refusal(function: Any, name: str, value: Any, lost: str) -> str:
    kind = type(value).__name__
    if isinstance(value, np.ma.MaskedArray):
        kind, lost = "MaskedArray", "mask"
        way = "use numpy.ma, or pass .filled(v), with v = False for a condition"
    elif "sparsity" in lost:
        way = "pass its .toarray()"
    elif lost == MISSING:
        way = "fill or drop them first, with False for a condition"
    else:
        way = "use its own library, or pass plain arrays that share one unit, scale and dtype"
    return f"{function}: {name} is a {kind}, whose {lost} would be lost; {way}"
