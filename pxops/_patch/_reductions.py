"""The nan-functions, and the sum, any and all of bools."""

from functools import cache, partial
from typing import Any

import numpy as np

from pxops._ops import _nan
from pxops._patch._hooks import Declined
from pxops._patch._operands import kernels, require
from pxops._patch._table import serves
from pxops._rules import Call, NoKernel, reduction_output

_CALL = Call("reduce", kernels)
_BOOL, _INDEX = np.dtype(bool), np.dtype(np.intp)


def _skipping_nan(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    # It would get its values from a second array, and later than NumPy's errors.
    out_at = slice(2, 3) if name in ("nanmin", "nanmax") else slice(3, 4)
    require(all(out is None for out in (*arguments[out_at], keywords.get("out"))), "out")
    try:
        return _nan.on_kernels(name, *arguments, **keywords)
    except NoKernel as error:
        reason = error.args[0]
    raise Declined(reason or "empty or invalid")


@cache
def _telling() -> Any:
    """Rows beyond NumPy's buffer, whose sums tell by their bits in which order they were added."""
    x = np.sin(np.arange(4 * 9000, dtype=np.float32)).reshape(4, -1)
    # Each square that is added straight to one of these is lost.
    x[:, :2], x[1, 5::7] = (4096, -4096), np.nan
    return x


for _name in _nan.__all__:
    serves(
        _name,
        lambda *_: (_telling(), 1),
        lambda *_: (_telling()[:1].astype(">f4"), 1),
        lambda *_: (_telling()[:, :150].reshape(30, 2, 10), (0, 2)),
        lambda *_: (_telling()[:, :150].reshape(60, 10), 0),
    )(partial(_skipping_nan, _name))


@serves("reduce", lambda x, mask: (np.add, mask, 1), lambda x, mask: (np.logical_and, mask, 1))
def reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _nan.UNSET,
    where: Any = True,
) -> Any:
    """`sum`, `any` and `all` end here, as functions and methods. The hook passes only bools."""
    own, kind = (_INDEX, int) if ufunc is np.add else (_BOOL, bool)
    require(any(dtype is spelling for spelling in (None, own, own.type, kind)), "dtype=")
    require(out is None and initial is _nan.UNSET and where is True, "rare options")
    require(type(keepdims) is bool and array.dtype is _BOOL, "unusual call")
    require(array.ndim and array.size and _nan.are_axes(axis, array.ndim), "empty or invalid")
    result, whole = reduction_output(_CALL, array, axis, keepdims, own)
    if ufunc is np.add:
        kernels.count(array, whole)
    else:
        length = array.size // result.size
        counts = whole.view(np.uint8) if length < 256 else np.empty_like(whole, np.intp)
        kernels.count(array, counts)
        # In place and in one dtype, these need no temporary.
        if ufunc is np.logical_or:
            np.minimum(counts, 1, out=counts)
        else:
            np.floor_divide(counts, length, out=counts)
        if length >= 256:
            whole[...] = counts
    return result if result.ndim else result[()]
