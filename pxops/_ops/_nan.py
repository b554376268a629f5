"""NumPy's nan-functions in one pass, with its bits and its warnings."""

import sys
import warnings
from typing import Any

import numpy as np

from pxops import _cpu
from pxops._cpu._nan import Event, skip_nan
from pxops._rules import Call, MaskBase, NoKernel, leave_to_numpy, reduction_output

__all__ = ["nanmax", "nanmean", "nanmin", "nanstd", "nansum", "nanvar"]

UNSET: Any = np._NoValue
_CALLS = {name: Call(name, _cpu) for name in __all__}
# NumPy's, by place and then by name only. `inspect` would tell them, but is slow to import.
_PARAMETERS = {
    name: (by_place.split(), {*by_place.split(), *by_name.split()})
    for names, by_place, by_name in [
        (["nansum"], "a axis dtype out keepdims initial where", ""),
        (["nanmean"], "a axis dtype out keepdims", "where"),
        (["nanvar", "nanstd"], "a axis dtype out ddof keepdims", "where mean correction"),
        (["nanmin", "nanmax"], "a axis out keepdims initial where", ""),
    ]
    for name in names
}
_FLOATS = {code: np.dtype(code) for code in "fd"}
# Then NumPy adds a buffer's length at a time even if it needs no buffer, and may take the extreme
# of a memmap in another way, with other warnings.
_IS_BEFORE_2_3 = tuple(map(int, np.__version__.split(".")[:2])) < (2, 3)
_USUAL_BUFFER = 8192
_TOO_FEW = {"nanmean": "Mean of empty slice", "nanvar": "Degrees of freedom <= 0 for slice."}
# A warning names the first frame beyond these. The patch may call through torch's.
_GO_BETWEENS = "pxops.", "torch._dynamo.eval_frame"


def _like_numpy(name: str, what: str, example: str) -> Any:
    def function(*arguments: Any, **keywords: Any) -> Any:
        try:
            return on_kernels(name, *arguments, **keywords)
        except NoKernel as error:
            reason = error.args[0]
        kinds = type(arguments[0] if arguments else keywords.get("a")).__mro__
        if any(cls.__module__.partition(".")[0] in ("torch", "paddle") for cls in kinds):
            raise TypeError(f"{name}: a is a tensor; use masked_sum or masked_mean with ~a.isnan()")
        if reason:
            leave_to_numpy(name, reason)
        own = {key: _unpacked(value) for key, value in keywords.items()}
        return getattr(np, name)(*map(_unpacked, arguments), **own)

    function.__name__ = function.__qualname__ = name
    function.__wrapped__ = getattr(np, name)  # type: ignore[attr-defined]
    function.__doc__ = f"""The {what} of what is not NaN, with the bits of `numpy.{name}`.

    >>> px.{name}(np.array([[1.0, np.nan, 5.0], [3.0, 3.0, np.nan]]), axis=1)
    array([{example}])
    """
    return function


def _unpacked(value: Any) -> Any:
    """NumPy's ufuncs refuse a Mask as `where`."""
    return np.asarray(value) if isinstance(value, MaskBase) else value


nansum = _like_numpy("nansum", "sum", "6., 6.")
nanmean = _like_numpy("nanmean", "mean", "3., 3.")
nanvar = _like_numpy("nanvar", "variance", "4., 0.")
nanstd = _like_numpy("nanstd", "standard deviation", "2., 0.")
nanmin = _like_numpy("nanmin", "minimum", "1., 3.")
nanmax = _like_numpy("nanmax", "maximum", "5., 3.")


def on_kernels(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Raises `NoKernel` before it has any effect: with no reason if NumPy has no work to do."""
    by_place, known = _PARAMETERS[name]
    given = dict(zip(by_place, arguments, strict=False), **keywords)
    is_known = "a" in given and given.keys() <= known
    if not is_known or len(given) < len(arguments) + len(keywords):
        raise NoKernel("")
    return _reduce(name, **given)


def _reduce(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = UNSET,
    correction: Any = UNSET,
    **rare: Any,
) -> Any:
    is_extreme = name in ("nanmin", "nanmax")
    if type(a) is not np.ndarray and (type(a) is not np.memmap or (is_extreme and _IS_BEFORE_2_3)):
        raise NoKernel(f"type {type(a).__name__}")
    if not (a.ndim and a.size and are_axes(axis, a.ndim)):
        raise NoKernel("")
    if correction is not UNSET and type(ddof) is int and not ddof:
        ddof, correction = correction, UNSET
    is_usual = isinstance(ddof, (int, float, np.integer)) and -(2**31) < ddof < 2**31
    is_usual &= correction is UNSET and (keepdims is UNSET or type(keepdims) in (bool, int))
    if not is_usual or any(value is not UNSET for value in rare.values()):
        raise NoKernel("rare options")
    dtype = _result_dtype(a.dtype, dtype)
    chunk = np.getbufsize() if (_IS_BEFORE_2_3 or a.dtype != dtype) and not is_extreme else a.size
    if chunk < min(_USUAL_BUFFER, a.size):
        raise NoKernel("a small np.setbufsize")
    keepdims = keepdims is not UNSET and keepdims
    # A view, whose shape nobody else can change.
    x = a.view(np.ndarray)
    result, with_all_axes = reduction_output(_CALLS[name], x, axis, keepdims, dtype, is_extreme)
    if out is not None and not _is_like(out, result):
        raise NoKernel("an out of another type, dtype or order")
    events = skip_nan(name, x, with_all_axes, ddof, chunk)
    if events:
        _report_errors(name, events, type(a))
    if name == "nanstd":
        np.sqrt(result, out=result)
    if out is not None:
        out[...] = result
    if events & Event.TOO_FEW:
        _warn_of_too_few(name)
    # A scalar, or for a memmap a view, as from NumPy.
    return (
        out if out is not None else result if result.ndim and type(a) is np.ndarray else result[()]
    )


def are_axes(axis: Any, ndim: int) -> bool:
    """Whether NumPy takes them, which it is left to say otherwise."""
    axes = () if axis is None else axis if type(axis) is tuple else (axis,)
    valid = [own for own in axes if type(own) is int or isinstance(own, np.integer)]
    return len({int(own) % ndim for own in valid if -ndim <= own < ndim}) == len(axes)


def _result_dtype(own: Any, wanted: Any) -> Any:
    dtype = own if wanted is None else np.dtype(wanted)
    is_plain = own.metadata is dtype.metadata is None and (wanted is None or dtype.isnative)
    if not (is_plain and own.char in _FLOATS and dtype.char in (own.char, "d")):
        raise NoKernel(f"dtype {own}" if wanted is None else f"dtype {own} as {dtype}")
    return _FLOATS[dtype.char]


def _is_like(out: Any, result: Any) -> bool:
    """NumPy adds in the dtype of `out`, and its layout has a say in the order."""
    if type(out) is not np.ndarray or (out.dtype, out.shape) != (result.dtype, result.shape):
        return False
    is_ordered = out.ndim < 2 or out.strides == result.strides
    return bool(is_ordered and out.flags.behaved and 0 not in out.strides)


def _report_errors(name: str, events: int, kind: Any) -> None:
    """NumPy reports an invalid step itself, on a slice that has the same one."""
    if events & Event.OVERFLOW or (events & Event.UNDERFLOW and np.geterr()["under"] != "ignore"):
        # Only NumPy's separate passes tell in which step it was.
        raise NoKernel("an overflow or underflow")
    if events & Event.CANCELLED:
        getattr(np, name)(np.array([np.inf, -np.inf]).view(kind))
    if events & Event.INFINITE and name in ("nanvar", "nanstd"):
        np.nanvar(np.array([np.inf]).view(kind))


def _warn_of_too_few(name: str) -> None:
    if name == "nanstd":
        # This warning names a line of NumPy's.
        np.nanstd(np.array([np.nan]))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_GO_BETWEENS):
        frame, level = frame.f_back, level + 1
    warnings.warn(_TOO_FEW.get(name, "All-NaN slice encountered"), RuntimeWarning, level)
