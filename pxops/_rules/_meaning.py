"""What an array of another type means beyond its values, told by protocols and not by library."""

import sys
from typing import Any, NamedTuple

import numpy as np

_ATTRIBUTES = "unit, scale, mask or other attributes"
# What a class has without defining anything.
_BARE = {*vars(type("Bare", (np.ndarray,), {})), "__new__", "__firstlineno__"}
_BARE |= {"__slots__", "__static_attributes__"}
_WAYS_ON = {
    "missing values": "fill or drop them first, with False for a condition",
    "shape and sparsity": "pass its .toarray()",
}


class Meaning(NamedTuple):
    # The values, if NumPy holds every one unchanged: a MaskedArray if some may be missing.
    array: Any
    # What that array lacks, and the object whose indexing and operators keep it.
    lost: str = ""
    own: Any = None


def meaning(value: Any) -> Meaning:
    if isinstance(value, (list, tuple)):
        is_custom = all(map(_has_functions, value))
        return meaning(np.stack(value)) if is_custom else _together(value, 0, None)
    if isinstance(value, np.ndarray) and _is_bare(value):
        return Meaning(np.asarray(value))
    if type(value) in (np.ma.MaskedArray, type(np.ma.masked)) and _is_bare(value.data):
        return Meaning(value, "", value)
    if isinstance(value, np.ndarray) or _has_functions(value) or _has_unit(value):
        return Meaning(None, _ATTRIBUTES, value)
    # A labelled array may hold one that carries more, which its `__array__` would strip.
    if hasattr(type(value), "dims") and _has_functions(inner := getattr(value, "data", None)):
        return meaning(inner)
    if hasattr(type(value), "as_py") and (arrow := sys.modules.get("pyarrow")):
        # NumPy takes Arrow's scalar for an object, or for its bytes. It means what a column does.
        array, lost, _ = meaning(arrow.repeat(value, 1))
        return Meaning(None, lost) if lost else meaning(array.reshape(()))
    if is_table(value):
        return _of_table(value)
    array = np.asanyarray(value)
    if type(array) is not np.ndarray:
        is_full = type(array) is np.ma.MaskedArray and not np.ma.is_masked(array)
        return meaning(array.data if is_full else array)
    if array.dtype == object and not array.ndim and getattr(value, "shape", ()):
        return Meaning(None, "shape and sparsity", value)
    dtype = element_type(value)
    return Meaning(array) if isinstance(dtype, np.dtype | None) else _of_column(value, array, dtype)


def _is_bare(array: Any) -> bool:
    added = {name for cls in type(array).__mro__[:-2] for name in vars(cls)}
    is_numpys = type(array) in (np.memmap, np.matrix, np.recarray)
    return is_numpys or added | set(getattr(array, "__dict__", ())) <= _BARE


def _has_functions(value: Any) -> bool:
    """Whether it serves NumPy's functions itself. A lazy array only puts off the same values."""
    inherited = np.ndarray.__array_function__
    is_own = getattr(type(value), "__array_function__", inherited) is not inherited
    return is_own and getattr(value, "__dask_graph__", lambda: None)() is None


def _has_unit(value: Any) -> bool:
    """Text is a remark, or a resolution of time, which the dtype keeps."""
    units = [getattr(value, name, None) for name in ("unit", "units") if hasattr(type(value), name)]
    units.append(getattr(element_type(value), "units", None))
    # astropy's tables keep units and masks in their columns.
    return hasattr(type(value), "colnames") or not all(isinstance(a, str | None) for a in units)


def is_table(value: Any) -> bool:
    return hasattr(type(value), "columns") and len(getattr(value, "shape", ())) == 2


def element_type(value: Any) -> Any:
    """Its dtype, which Arrow calls `type`, or None."""
    is_arrow = hasattr(type(value), "type") and not hasattr(type(value), "dtype")
    return getattr(value, "type" if is_arrow else "dtype", None)


def rows_of(own: Any, places: Any) -> Any:
    """By position. The `take` of columns and tables does that, and an array's flattens."""
    is_columnar = hasattr(type(own), "take") and not hasattr(own, "__array_function__")
    return own.take(places) if is_columnar else own[places]


def _of_column(column: Any, array: Any, dtype: Any) -> Meaning:
    dtype, lost = getattr(dtype, "pyarrow_dtype", dtype), ""
    gaps = np.asarray(getattr(column, "isna", getattr(column, "is_null", bool))(), bool)
    if getattr(dtype, "num_fields", 0) or getattr(dtype, "is_nested", bool)():
        # Rows of one length are an array, unless a null has changed their dtype.
        if gaps.any() or not str(getattr(dtype, "inner", "")).lower().startswith(array.dtype.name):
            return Meaning(None, "nested values", column)
    elif gaps.any():
        # Converted alone, the values that are present keep their dtype. One stands in for the rest.
        present = np.asarray(rows_of(column, np.flatnonzero(~gaps)))
        array = np.ma.array(np.resize(present[:1], len(gaps)), mask=gaps)
        array.data[~gaps] = present
    # A width would cut longer text that is stored later.
    array = array.astype(object) if array.dtype.kind == "U" else array
    if getattr(dtype, "ordered", hasattr(dtype, "categories")):
        lost = "category order"
    elif array.dtype.kind == "M" and getattr(dtype, "tz", getattr(dtype, "time_zone", None)):
        lost = "time zone"
    return Meaning(array, lost, column)


def _columns(table: Any) -> list[Any]:
    return [own for _, own in table.items()] if hasattr(table, "items") else list(table)


def _of_table(table: Any) -> Meaning:
    dtypes = set(table.dtypes if hasattr(table, "dtypes") else map(element_type, _columns(table)))
    if len(dtypes) < 2 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return Meaning(np.asarray(table))
    if len(dtypes) == 1 and np.ndim((found := _together(_columns(table), 1, table)).array) == 2:
        return found
    # Only objects hold the values of all columns unchanged, and pandas may make such.
    is_exact = hasattr(table, "iloc") and np.asarray(table.iloc[:1]).dtype == object
    return Meaning(np.asarray(table) if is_exact else None, "columns' own dtypes", table)


def _together(items: Any, axis: int, own: Any) -> Meaning:
    parts = [meaning(item) for item in items]
    arrays, lost = [part.array for part in parts], max([part.lost for part in parts], default="")
    if any(array is None for array in arrays):
        return Meaning(None, lost, own)
    join = np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.array
    array = np.moveaxis(join(arrays), 0, axis)
    return Meaning(array, lost, own if lost or axis else array)


def truths(found: Meaning) -> Any:
    """A condition as a NumPy array that is false where a value is missing, or None."""
    array, _, own = found
    if is_table(own):
        columns = [truths(meaning(column)) for column in _columns(own)]
        return np.stack(columns, 1) if set(map(np.ndim, columns)) == {1} else None
    if array is not None:
        return np.ma.filled(array.astype(bool), False) if np.ma.isMA(array) else array
    if hasattr(own, "todense"):
        return np.asarray(own.todense())
    if not hasattr(own, "__array_function__"):
        return None
    # A scale or an offset has a say in what zero is.
    own = own != 0 if getattr(element_type(own), "kind", "f") in "iufc" else own
    return np.asarray(own.astype(bool).filled(False) if hasattr(own, "filled") else own)


def refusal(function: Any, name: str, value: Any, lost: str) -> str:
    way = "use its own library, or pass plain arrays that share one unit, scale and dtype"
    kind, lost = type(value).__name__, lost or "missing values"
    return f"{function}: {name} is a {kind}, whose {lost} would be lost; {_WAYS_ON.get(lost, way)}"
