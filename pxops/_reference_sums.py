"""The reductions of `_reference`, in plain NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from pxops._rules import summed_dtype


def _wide(array: Any, is_mean: bool) -> Any:
    """In the dtype in which it is added."""
    if array.dtype.kind in "mO" or (array.dtype.kind in "biu" and not is_mean):
        return array.astype(summed_dtype("sum", array.dtype, False))
    return array.astype(np.result_type(array.dtype if array.dtype.kind in "fc" else float, float))


def _total(terms: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    picked = np.where(np.asarray(mask, bool), terms, np.zeros((), terms.dtype))
    return np.asarray(picked.sum(axis, keepdims=keepdims), terms.dtype)


def _counts(shape: Any, mask: Any, axis: Any, keepdims: bool) -> Any:
    return _total(np.ones(shape, np.intp), mask, axis, keepdims)


def _over(totals: Any, counts: Any) -> Any:
    """With one NaN for an empty selection, whatever the processor."""
    if totals.dtype.kind == "c":
        parts = np.stack([_over(totals.real, counts), _over(totals.imag, counts)], -1)
        return parts.view(totals.dtype)[..., 0]
    nothing = np.array("NaT" if totals.dtype.kind == "m" else np.nan, totals.dtype)
    shares = np.asarray(totals / np.maximum(counts, 1), totals.dtype)
    return np.where(counts > 0, shares, nothing)


def masked_sum(x: Any, mask: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    totals = _total(_wide(x, False), mask, axis, keepdims)
    return totals.astype(summed_dtype("masked_sum", x.dtype, False), order="C")[()]


def masked_mean(x: Any, mask: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    totals = _total(_wide(x, True), mask, axis, keepdims)
    means = _over(totals, _counts(x.shape, mask, axis, keepdims))
    return means.astype(summed_dtype("masked_mean", x.dtype, True), order="C")[()]


def masked_sum_grad(x: Any, mask: Any, out_grad: Any, axis: Any = None, **_: Any) -> Any:
    grad, own = np.asarray(out_grad), x.shape if hasattr(x, "shape") else np.shape(x)
    counts = _counts(own, mask, axis, True)
    picked = np.where(np.asarray(mask, bool), grad.reshape(counts.shape), np.zeros(own, grad.dtype))
    if picked.size != np.prod(own):
        padded = (1,) * (picked.ndim - len(own)) + tuple(own)
        axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
        picked = _total(_wide(picked, False), True, axes, True)
    return picked.astype(grad.dtype, order="C").reshape(own)


def masked_mean_grad(x: Any, mask: Any, out_grad: Any, axis: Any = None, **_: Any) -> Any:
    grad, own = np.asarray(out_grad), x.shape if hasattr(x, "shape") else np.shape(x)
    counts = _counts(own, mask, axis, True)
    shares = _over(_wide(grad, True).reshape(counts.shape), counts)
    result = masked_sum_grad(x, mask, shares, axis)
    return result if grad.dtype.kind in "biu" else result.astype(grad.dtype)
