"""Every function on Dask arrays. Each builds a graph and computes nothing."""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NoReturn

import dask.array as da
import numpy as np

import pxops as px
from pxops._adapters._dask_diagonal import embedded_in, extracted
from pxops._adapters._dask_grid import (
    Chunks,
    auto_chunks,
    common_chunks,
    is_known,
    lazy,
    mapped,
    on_grid,
    ones,
    operand,
    per_block,
    refuse_lazy,
    regridded,
    require_fit,
    require_known,
    shape_of,
    shaped,
)
from pxops._adapters._dask_runs import (
    block_sizes,
    dealt,
    fitted,
    flattened,
    in_runs,
    recut,
    selected_lengths,
    sized,
    unflattened,
)
from pxops._adapters._dask_summed import gradient
from pxops._backend import DType
from pxops._call import Call
from pxops._dtypes import PYTHON_NUMBERS
from pxops._nonzero import counted_axes
from pxops._shapes import (
    axis_index,
    concatenated,
    diagonal_of,
    embedded,
    embedding,
    fixed_size,
    replaced,
    require_broadcast_to,
    stacked,
    unstacked,
    wanted,
)

_INDEX = np.dtype(np.intp)


def _check_options(function: str, out: Any = None, **options: Any) -> None:
    if out is not None:
        raise TypeError(
            f"{function}: a lazy result cannot be written to out=; use the returned array, or "
            "write it with dask.array.store"
        )
    refuse_lazy(function, **options)


def _probe(value: Any) -> Any:
    """An empty stand-in, on which a wrapper checks and promotes dtypes."""
    return value if type(value) in PYTHON_NUMBERS else np.empty(0, value.dtype)


def _value(function: str, name: str, value: Any, dtype: DType) -> Any:
    """An argument that is stored into an array of `dtype`."""
    if isinstance(value, da.Array):
        return operand(function, name, value)
    refuse_lazy(function, **{name: value})
    call = Call(function)
    return call.fill_value(value, dtype) if name == "fill_value" else call.value(name, value, dtype)


def _padding(function: str, value: Any, dtype: DType, size: int | None) -> Any:
    if size is None:
        return None
    fill = _value(function, "fill_value", value, dtype)
    require_fit(function, "fill_value", fill.shape, ())
    return fill


def _shape(chunks: Chunks) -> tuple[Any, ...]:
    return tuple(map(sum, chunks))


# Choosing


def where(condition: Any, x: Any, y: Any, /, *, out: Any = None) -> Any:
    _check_options("where", out)
    condition = operand("where", "condition", condition)
    sides = {
        name: value if type(value) in PYTHON_NUMBERS else operand("where", name, value)
        for name, value in (("x", x), ("y", y))
    }
    arrays = {name: value for name, value in sides.items() if hasattr(value, "shape")}
    chunks = common_chunks("where", condition=condition, **arrays)
    operands = [condition, *sides.values()]
    dtype = px.where(*map(_probe, operands)).dtype
    return mapped("where", px.where, [on_grid(value, chunks) for value in operands], chunks, dtype)


def where_grad(
    condition: Any, x: Any, y: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    name = "where_grad"
    _check_options(name, out, needs=needs)
    condition = operand(name, "condition", condition)
    x, y = shaped(name, "x", x), shaped(name, "y", y)
    shape = _shape(common_chunks(name, condition=condition, x=x, y=y))
    return _picked(name, condition, {True: x, False: y}, shape, out_grad, wanted(name, needs, 2))


def masked_fill(x: Any, mask: Any, value: Any, /, *, out: Any = None) -> Any:
    name = "masked_fill"
    _check_options(name, out)
    x, mask = operand(name, "x", x), operand(name, "mask", mask)
    value = _value(name, "value", value, x.dtype)
    _require_within(name, "value", value, common_chunks(name, x=x, mask=mask))
    chunks = common_chunks(name, x=x, mask=mask, value=value)
    operands = [on_grid(array, chunks) for array in (x, mask, value)]
    return mapped(name, px.masked_fill, operands, chunks, x.dtype)


def masked_fill_grad(
    x: Any, mask: Any, value: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    name = "masked_fill_grad"
    _check_options(name, out, needs=needs)
    x, mask, value = shaped(name, "x", x), operand(name, "mask", mask), shaped(name, "value", value)
    chunks = common_chunks(name, x=x, mask=mask)
    _require_within(name, "value", value, chunks)
    sides = {False: x, True: value}
    return _picked(name, mask, sides, _shape(chunks), out_grad, wanted(name, needs, 2))


def _require_within(function: str, name: str, value: Any, chunks: Chunks) -> None:
    """`value` broadcasts to the grid without enlarging it."""
    require_broadcast_to(function, name, tuple(value.shape), _known_as(_shape(chunks), value.shape))


def _known_as(shape: Sequence[Any], other: Sequence[Any]) -> tuple[Any, ...]:
    """`shape`, where its unknown lengths are those of `other`; they align at the last axis."""
    padded = (*(1,) * len(shape), *other)[len(other) :]
    return tuple(n if is_known([n]) else m for n, m in zip(shape, padded, strict=True))


def _picked(
    function: str,
    mask: Any,
    sides: dict[bool, Any],
    shape: Sequence[Any],
    out_grad: Any,
    needs: Sequence[bool],
) -> tuple[Any, ...]:
    """`sides` maps the mask's value that picks an input to that input."""
    grad = operand(function, "out_grad", out_grad)
    require_fit(function, "out_grad", grad.shape, shape)
    chunks = common_chunks(function, out_grad=grad, mask=mask)
    mask, grad = on_grid(mask, chunks), on_grid(grad, chunks)
    return tuple(
        gradient(function, partial(_pick, side), mask, grad, chunks, own) if need else None
        for (side, own), need in zip(sides.items(), needs, strict=True)
    )


def _pick(side: bool, summed: Any, mask: Any, grad: Any) -> Any:
    if side:
        return px.where_grad(mask, summed(grad.shape), grad, grad, needs=(True, False))[0]
    return px.where_grad(mask, grad, summed(grad.shape), grad, needs=(False, True))[1]


# Selecting


def _runs(function: str, x: Any, mask: Any) -> Chunks:
    """The grid of a selection. Its gradient finds the same one, even from the shape of `x`."""
    return in_runs(function, "x or mask", common_chunks(function, mask=mask, x=x))


def _stretched(function: str, mask: Any, chunks: Chunks) -> Any:
    """The mask on every block of the grid, as views."""
    mask = on_grid(mask, chunks)
    pairs = zip(mask.shape, _shape(chunks), strict=False)
    if mask.ndim == len(chunks) and all(own != 1 or length == 1 for own, length in pairs):
        return mask
    require_known(function, "x, over which the mask is broadcast,", _shape(chunks))
    return da.broadcast_to(mask, _shape(chunks), chunks)


def masked_select(
    x: Any, mask: Any, /, *, size: Any = None, fill_value: Any = 0, out: Any = None
) -> Any:
    name = "masked_select"
    _check_options(name, out, size=size)
    x, mask, size = operand(name, "x", x), operand(name, "mask", mask), fixed_size(name, size)
    fill, chunks = _padding(name, fill_value, x.dtype, size), _runs(name, x, mask)
    operands = [on_grid(x, chunks), on_grid(mask, chunks)]
    blocks = mapped(name, px.masked_select, operands, ones(chunks), x.dtype)
    return sized(name, regridded(blocks, (selected_lengths(mask, chunks),)), size, fill)


def masked_select_grad(
    x: Any, mask: Any, out_grad: Any, /, *, size: Any = None, out: Any = None
) -> Any:
    name = "masked_select_grad"
    _check_options(name, out, size=size)
    x, mask, size = shaped(name, "x", x), operand(name, "mask", mask), fixed_size(name, size)
    grad, chunks = lazy(operand(name, "out_grad", out_grad)), _runs(name, x, mask)
    require_fit(name, "out_grad", grad.shape, (np.nan if size is None else size,))
    if size is not None:
        require_known(name, "out_grad", grad.shape)
    lengths, mask = selected_lengths(mask, chunks), _stretched(name, mask, chunks)
    check = partial(_require_count, name, "out_grad") if size is None else None
    shares = regridded(dealt(name, grad, 0, mask, lengths, check), ones(chunks))
    return gradient(name, partial(_expand, size is not None), mask, shares, chunks, x)


def _expand(may_run_out: bool, summed: Any, mask: Any, share: Any) -> Any:
    size = len(share) if may_run_out else None
    return px.masked_select_grad(summed(np.shape(mask)), mask, share, size=size)


def _require_count(function: str, name: str, length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"{function}: {name} has length {length}, but the mask selects {count}")


def _require_enough(function: str, length: int, count: int) -> None:
    if length < count:
        _require_count(function, "source", length, count)


def masked_scatter(x: Any, mask: Any, source: Any, /, *, out: Any = None) -> Any:
    name = "masked_scatter"
    _check_options(name, out)
    x, mask = operand(name, "x", x), operand(name, "mask", mask)
    source, chunks = lazy(operand(name, "source", source)), _runs(name, x, mask)
    px.masked_scatter(_probe(x), False, _probe(source))
    lengths, mask = selected_lengths(mask, chunks), _stretched(name, mask, chunks)
    stream = flattened(name, "source", source)
    shares = dealt(name, stream, 0, mask, lengths, partial(_require_enough, name))
    operands = [on_grid(x, chunks), mask, regridded(shares, ones(chunks))]
    return mapped(name, _scatter, operands, chunks, x.dtype)


def _scatter(x: Any, mask: Any, share: Any) -> Any:
    mask = px.Mask(mask)
    if len(share) != mask.count:
        raise ValueError(
            f"masked_scatter: a chunk of source has length {len(share)}, but the mask's chunk "
            f"selects {mask.count}; call .compute_chunk_sizes() on source first"
        )
    return px.masked_scatter(x, mask, share)


def masked_scatter_grad(
    x: Any, mask: Any, source: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    name = "masked_scatter_grad"
    _check_options(name, out, needs=needs)
    x, source = shaped(name, "x", x), shaped(name, "source", source)
    mask, grad = operand(name, "mask", mask), operand(name, "out_grad", out_grad)
    shape, needs = _shape(common_chunks(name, x=x, mask=mask)), wanted(name, needs, 2)
    [x_grad] = _picked(name, mask, {False: x}, shape, grad, needs[:1])
    if not needs[1]:
        return x_grad, None
    require_known(name, "source", source.shape)
    runs = in_runs(name, "source", common_chunks(name, source=source))
    zero, check = np.zeros((), grad.dtype), partial(_require_room, name)
    stream = fitted(name, masked_select(grad, mask), block_sizes(runs), zero, check)
    return x_grad, unflattened(name, stream, runs)


def _require_room(function: str, count: int, length: int) -> None:
    _require_enough(function, length, count)


def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    name = "compress"
    _check_options(name, out, axis=axis)
    a = lazy(operand(name, "a", a))
    index = 0 if axis is None else axis_index(name, axis, a.ndim or 1)
    if axis is None or a.ndim == 0:
        a = flattened(name, "a", a)
    return _compress(name, operand(name, "condition", condition), a, index)


def _compress(function: str, condition: Any, a: Any, axis: int) -> Any:
    condition, lengths = _along_axis(function, condition, a.chunks[axis])
    chunks = (*a.chunks[:axis], lengths, *a.chunks[axis + 1 :])
    kernel = partial(px.compress, axis=axis)
    return mapped(function, kernel, [(condition, axis), a], chunks, a.dtype)


def _along_axis(function: str, condition: Any, cuts: tuple[Any, ...]) -> tuple[Any, Any]:
    """A condition in blocks that go with these, and how many slices each block selects."""
    if condition.ndim != 1:
        raise ValueError(f"{function}: condition must be a 1-d array, got shape {condition.shape}")
    unknown = (np.nan,) * len(cuts)
    if not is_known(cuts):
        if is_known(condition.shape) or condition.numblocks != (len(cuts),):
            require_known(function, "a", cuts)
        return condition, unknown
    if condition.shape[0] == sum(cuts):
        blocks = on_grid(condition, (cuts,))
    else:
        # The last block takes any surplus, for the kernel to check.
        blocks = recut(function, lazy(condition), 0, (*cuts[:-1], sys.maxsize - sum(cuts)))
    if isinstance(condition, da.Array):
        return blocks, unknown
    if condition[sum(cuts) :].any():
        px.compress(condition, np.broadcast_to(False, sum(cuts)))  # Raises the IndexError.
    spans = pairwise(accumulate(cuts, initial=0))
    return blocks, tuple(int(px.count_nonzero(condition[start:stop])) for start, stop in spans)


def compress_grad(
    condition: Any, a: Any, out_grad: Any, /, axis: Any = None, *, out: Any = None
) -> Any:
    name = "compress_grad"
    _check_options(name, out, axis=axis)
    a, grad = shaped(name, "a", a), lazy(operand(name, "out_grad", out_grad))
    condition = operand(name, "condition", condition)
    chunks = a.chunks if isinstance(a, da.Array) else common_chunks(name, a=a)
    index = 0 if axis is None else axis_index(name, axis, len(chunks) or 1)
    if len(chunks) == 1 or (axis is not None and chunks):
        require_fit(name, "out_grad", grad.shape, replaced(a.shape, index, np.nan))  # type: ignore[arg-type]
        return _decompress(name, "out_grad", condition, grad, index, chunks[index])
    require_known(name, "a", a.shape)
    require_fit(name, "out_grad", grad.shape, (np.nan,))
    runs = in_runs(name, "a", chunks)
    stream = _decompress(name, "out_grad", condition, grad, 0, block_sizes(runs))
    return unflattened(name, stream, runs)


def _decompress(
    function: str, name: str, condition: Any, slices: Any, axis: int, cuts: tuple[Any, ...]
) -> Any:
    """`slices` back at their places along an axis that has these chunks."""
    condition, lengths = _along_axis(function, condition, cuts)
    check = partial(_require_count, function, name)
    shares = dealt(function, slices, axis, condition, lengths, check)
    spans = per_block([n if is_known([n]) else -1 for n in cuts], (cuts,))
    chunks = (*slices.chunks[:axis], cuts, *slices.chunks[axis + 1 :])
    operands = [(condition, axis), (spans, axis), shares]
    return mapped(function, partial(_spread, axis), operands, chunks, slices.dtype)


def _spread(axis: int, condition: Any, span: Any, share: Any) -> Any:
    length = len(condition) if span.item() < 0 else span.item()
    like = np.broadcast_to(False, replaced(share.shape, axis, length))
    return px.compress_grad(condition, like, share, axis)


def compress_rows(mask: Any, a: Any, *, out: Any = None) -> Any:
    name = "Mask.compress"
    _check_options(name, out)
    mask, a = operand(name, "mask", mask), operand(name, "a", a)
    require_known(name, "a", a.shape[: mask.ndim])
    require_fit(name, "a", a.shape, mask.shape + a.shape[mask.ndim :])
    return _compress(name, mask.reshape(-1), flattened(name, "a", a, mask.ndim), 0)


def decompress_rows(mask: Any, rows: Any, fill_value: Any = 0, *, out: Any = None) -> Any:
    name = "Mask.decompress"
    _check_options(name, out)
    mask, rows = operand(name, "mask", mask), lazy(operand(name, "rows", rows))
    require_fit(name, "rows", rows.shape, (np.nan, *rows.shape[1:]))
    fill, shape = _value(name, "fill_value", fill_value, rows.dtype), mask.shape + rows.shape[1:]
    chunks = auto_chunks(shape, (None,) * mask.ndim + rows.chunks[1:], rows.dtype)
    _require_within(name, "fill_value", fill, chunks)
    runs = in_runs(name, "rows", chunks, mask.ndim)[: mask.ndim]
    stream = _decompress(name, "rows", mask.reshape(-1), rows, 0, block_sizes(runs))
    result = unflattened(name, stream, runs)
    if type(fill_value) is int and fill_value == 0:
        return result
    return masked_fill(result, ~mask.reshape(mask.shape + (1,) * (rows.ndim - 1)), fill)


# Finding and counting


def _indices(function: str, a: Any) -> Any:
    a = operand(function, "a", a)
    require_known(function, "a", a.shape)
    chunks = in_runs(function, "a", lazy(a).chunks)
    starts = per_block(list(accumulate(block_sizes(chunks), initial=0))[:-1], chunks)
    blocks = mapped(function, _shifted_indices, [on_grid(a, chunks), starts], ones(chunks), _INDEX)
    return regridded(blocks, (selected_lengths(a, chunks),))


def _shifted_indices(block: Any, start: Any) -> Any:
    indices = px.flatnonzero(block)
    indices += start.item()
    return indices


def flatnonzero(a: Any, *, size: Any = None, fill_value: Any = 0) -> Any:
    name = "flatnonzero"
    _check_options(name, size=size)
    size = fixed_size(name, size)
    return sized(name, _indices(name, a), size, _padding(name, fill_value, _INDEX, size))


def nonzero(a: Any) -> Any:
    px.nonzero(np.zeros((0,) * a.ndim))
    flat = _indices("nonzero", a)
    if a.ndim == 1 or a.size == 0:
        return (flat,) * a.ndim
    return tuple(flat // prod(a.shape[axis + 1 :]) % a.shape[axis] for axis in range(a.ndim))


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    name = "count_nonzero"
    _check_options(name, axis=axis)
    a = operand(name, "a", a)
    axes = tuple(sorted(counted_axes(name, a.shape, axis) & set(range(a.ndim))))
    chunks = tuple((1,) * len(cuts) if i in axes else cuts for i, cuts in enumerate(a.chunks))
    kernel = partial(px.count_nonzero, axis=axes, keepdims=True)
    return mapped(name, kernel, [a], chunks, _INDEX).sum(axes, _INDEX, keepdims)


# Joining and taking apart. These only rearrange chunks, so Dask's own operations do it.


def _pieces(function: Any, arrays: Any, dtype: Any, casting: Any) -> list[Any]:
    """The arrays, cast as the public `function` would."""
    pieces = [operand(function.__name__, "arrays", array) for array in arrays]
    probes = [np.empty(0, own) for own in dict.fromkeys(piece.dtype for piece in pieces)]
    target = function(probes, dtype=dtype, casting=casting).dtype
    return [piece if piece.dtype == target else piece.astype(target) for piece in pieces]


def _stack(function: str, pieces: Sequence[Any], axis: Any) -> Any:
    if len({tuple(is_known([n]) for n in piece.shape) for piece in pieces}) > 1:
        require_known(function, "an array", [n for piece in pieces for n in piece.shape])
    _, index = stacked(function, [shape_of(piece) for piece in pieces], axis)
    chunks = common_chunks(function, **{f"arrays[{i}]": piece for i, piece in enumerate(pieces)})
    pieces = [on_grid(piece, chunks) for piece in pieces]
    if is_known(_shape(chunks)):
        return da.stack(pieces, index)
    # Dask cannot check that unknown lengths agree, and a task that sees all the pieces can.
    slabs = [piece[(slice(None),) * index + (None,)] for piece in pieces]
    chunks = (*chunks[:index], (len(pieces),), *chunks[index:])
    return mapped(function, partial(_joined, index), slabs, chunks, pieces[0].dtype)


def _joined(axis: int, *blocks: Any) -> Any:
    return px.concatenate(blocks, axis)


def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    _check_options("stack", out, axis=axis)
    return _stack("stack", _pieces(px.stack, arrays, dtype, casting), axis)


def _slices(function: str, name: str, array: Any, axis: Any, needs: Any) -> tuple[Any, ...]:
    index = unstacked(function, array.shape, axis)
    require_known(function, name, array.chunks[index])
    return tuple(
        array[(slice(None),) * index + (i,)] if need else None
        for i, need in enumerate(wanted(function, needs, array.shape[index]))
    )


def stack_grad(out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None) -> Any:
    _check_options("stack_grad", out, axis=axis, needs=needs)
    grad = operand("stack_grad", "out_grad", out_grad)
    return _slices("stack_grad", "out_grad", grad, axis, needs)


def unstack(x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    _check_options("unstack", axis=axis)
    return _slices("unstack", "x", x, axis, None)


def unstack_grad(out_grads: Any, /, axis: Any = 0, *, out: Any = None) -> Any:
    name = "unstack_grad"
    _check_options(name, out, axis=axis)
    given = [operand(name, "out_grads", grad) for grad in out_grads if grad is not None]
    given = _pieces(px.stack, given, None, "same_kind")
    zeros = da.zeros_like(next(grad for grad in given if isinstance(grad, da.Array)))
    rest = iter(given)
    return _stack(name, [zeros if grad is None else next(rest) for grad in out_grads], axis)


def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    name = "concatenate"
    _check_options(name, out, axis=axis)
    pieces = [lazy(piece) for piece in _pieces(px.concatenate, arrays, dtype, casting)]
    if axis is None:
        return da.concatenate([flattened(name, "an array", piece) for piece in pieces])
    _, index = concatenated(name, [(1,) * piece.ndim for piece in pieces], axis)
    assert index is not None
    for piece in pieces:
        require_known(name, "an array", replaced(piece.shape, index))
    concatenated(name, [shape_of(piece) for piece in pieces], axis)
    return da.concatenate(pieces, index)


def concatenate_grad(
    arrays: Any, out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None
) -> Any:
    name = "concatenate_grad"
    _check_options(name, out, axis=axis, needs=needs)
    arrays = [shaped(name, "arrays", array) for array in arrays]
    grad = operand(name, "out_grad", out_grad)
    require_known(name, "an array", [n for array in arrays for n in array.shape])
    require_known(name, "out_grad", grad.shape)
    shape, index = concatenated(name, [array.shape for array in arrays], axis)
    require_fit(name, "out_grad", grad.shape, shape)
    lengths = [prod(array.shape) if index is None else array.shape[index] for array in arrays]
    spans = pairwise(accumulate(lengths, initial=0))
    results = []
    for array, span, need in zip(arrays, spans, wanted(name, needs, len(arrays)), strict=True):
        part = grad[(slice(None),) * (index or 0) + (slice(*span),)] if need else None
        if part is not None and index is None:
            runs = in_runs(name, "arrays", common_chunks(name, arrays=array))
            part = unflattened(name, recut(name, part, 0, block_sizes(runs)), runs)
        results.append(part)
    return tuple(results)


# Diagonals


def diag_embed(
    x: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    name = "diag_embed"
    _check_options(name, out, offset=offset, dim1=dim1, dim2=dim2)
    require_known(name, "x", operand(name, "x", x).shape)
    return embedded_in(name, x, embedding(name, x.shape, offset, dim1, dim2))


def diag_embed_grad(
    out_grad: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    name = "diag_embed_grad"
    _check_options(name, out, offset=offset, dim1=dim1, dim2=dim2)
    require_known(name, "out_grad", operand(name, "out_grad", out_grad).shape)
    return extracted(name, "out_grad", out_grad, embedded(name, out_grad.shape, offset, dim1, dim2))


def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False) -> Any:
    name = "diagonal"
    _check_options(name, offset=offset, axis1=axis1, axis2=axis2)
    place = diagonal_of(name, shape_of(operand(name, "a", a)), offset, axis1=axis1, axis2=axis2)
    return extracted(name, "a", a, place)


def diagonal_grad(
    a: Any, out_grad: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, out: Any = None
) -> Any:
    name = "diagonal_grad"
    _check_options(name, out, offset=offset, axis1=axis1, axis2=axis2)
    a, grad = shaped(name, "a", a), operand(name, "out_grad", out_grad)
    require_known(name, "a", a.shape)
    require_known(name, "out_grad", grad.shape)
    place = diagonal_of(name, a.shape, offset, axis1=axis1, axis2=axis2)
    require_fit(name, "out_grad", grad.shape, place.view_shape)
    return embedded_in(name, grad, place, a)


# Behind Mask


def _no_lazy_mask(*_: Any) -> NoReturn:
    raise TypeError(
        "Mask: a Mask is a snapshot in memory, so making one would compute the Dask array. Pass "
        "the lazy condition itself to the functions, or call .compute() on it first"
    )


pack = compare = between = isnan = combine = invert = from_bits = to_bits = _no_lazy_mask
