"""Every function on torch tensors: what it promotes, what it computes, and its transpose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

import pxops as px
from pxops import _compress, _kinds, _packing
from pxops._adapters import _torch_cpu
from pxops._adapters._torch_autograd import (
    Function,
    Operation,
    constant,
    differentiable,
    like,
    zeros,
)
from pxops._adapters._torch_compile import eager
from pxops._adapters._torch_dtypes import (
    comparable,
    in_one_dtype,
    numpy_dtype,
    operand,
    promoted_pair,
    stored,
    torch_dtype,
)
from pxops._call import Call
from pxops._kinds import MaskBase
from pxops._shapes import diagonal_of, unstacked


def _on_gpu(values: Iterable[Any]) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.is_cuda:
                return True
        elif isinstance(value, (list, tuple)):
            if _on_gpu(value):
                return True
        elif isinstance(value, MaskBase) and value._bits.adapter is not None:
            return True
    return False


def _run(function: Function, *args: Any, **kwargs: Any) -> Any:
    device = _kinds.adapter("torch_cuda") if _on_gpu((*args, *kwargs.values())) else _torch_cpu
    return device.run(function, *args, **kwargs)


def _or_zeros(grads: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The results of a gradient function, with zeros for those that were not needed."""
    model = next(grad for grad in grads if grad is not None)
    return [
        zeros(model, Call("").shape("", own)) if grad is None else grad
        for grad, own in zip(grads, inputs, strict=True)
    ]


# Choosing


@eager
def where(condition: Any, x: Any, y: Any, /, *, out: Any = None) -> Any:
    operation = Operation(
        "where",
        partial(_run, px.where),
        lambda mask, like, grad, needs: where_grad(mask, *like, grad, needs=needs),
        follows_layout=True,
    )
    return differentiable(operation, condition, promoted_pair("where", x=x, y=y), out)


@eager
def where_grad(
    condition: Any, x: Any, y: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    sides = like(x), like(y)
    operation = Operation(
        "where_grad",
        lambda mask, grad, out=None: _run(px.where_grad, mask, *sides, grad, needs=needs, out=out),
        lambda mask, _, grads, __: where(mask, *_or_zeros(grads, sides)),
    )
    return differentiable(operation, condition, [out_grad], out)


@eager
def masked_fill(x: Any, mask: Any, value: Any, /, *, out: Any = None) -> Any:
    x, dtype = operand("masked_fill", "x", x)
    operation = Operation(
        "masked_fill",
        lambda mask, x, value, out=None: _run(px.masked_fill, x, mask, value, out=out),
        lambda mask, like, grad, needs: masked_fill_grad(like[0], mask, like[1], grad, needs=needs),
    )
    return differentiable(operation, mask, [x, stored("masked_fill", "value", value, dtype)], out)


@eager
def masked_fill_grad(
    x: Any, mask: Any, value: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    x, value = like(x), like(value)

    def compute(mask: Any, grad: Any, out: Any = None) -> Any:
        return _run(px.masked_fill_grad, x, mask, value, grad, needs=needs, out=out)

    def transpose(mask: Any, _: Any, grads: Any, __: Any) -> Any:
        kept, filled = _or_zeros(grads, (x, value))
        return masked_fill(kept, mask, filled)

    return differentiable(Operation("masked_fill_grad", compute, transpose), mask, [out_grad], out)


# Selecting


@eager
def masked_select(
    x: Any, mask: Any, /, *, size: Any = None, fill_value: Any = 0, out: Any = None
) -> Any:
    x, dtype = operand("masked_select", "x", x)
    fill = 0 if size is None else stored("masked_select", "fill_value", fill_value, dtype)

    def compute(mask: Any, x: Any, fill: Any, out: Any = None) -> Any:
        return _run(px.masked_select, x, mask, size=size, fill_value=fill, out=out)

    def transpose(mask: Any, like: Any, grad: Any, needs: Any) -> Any:
        needs = needs or (True, True)
        x_grad = masked_select_grad(like[0], mask, grad, size=size) if needs[0] else None
        if not needs[1]:
            return x_grad, None
        # Finding the padding this way does not wait for a GPU's count.
        nowhere = torch.zeros((), dtype=torch.bool, device=grad.device).expand(like[0].shape)
        padding = masked_select(nowhere, mask, size=size, fill_value=True)
        return x_grad, masked_fill_grad(grad, padding, like[1], grad, needs=(False, True))[1]

    return differentiable(Operation("masked_select", compute, transpose), mask, [x, fill], out)


@eager
def masked_select_grad(
    x: Any, mask: Any, out_grad: Any, /, *, size: Any = None, out: Any = None
) -> Any:
    x = like(x)
    operation = Operation(
        "masked_select_grad",
        lambda mask, grad, out=None: _run(px.masked_select_grad, x, mask, grad, size=size, out=out),
        lambda mask, _, grad, __: masked_select(grad, mask, size=size),
    )
    return differentiable(operation, mask, [out_grad], out)


@eager
def masked_scatter(x: Any, mask: Any, source: Any, /, *, out: Any = None) -> Any:
    x, dtype = operand("masked_scatter", "x", x)
    [source] = in_one_dtype("masked_scatter", "source", [source], dtype)

    def compute(mask: Any, x: Any, source: Any, out: Any = None) -> Any:
        return _run(px.masked_scatter, x, mask, source, out=out)

    def transpose(mask: Any, like: Any, grad: Any, needs: Any) -> Any:
        return masked_scatter_grad(like[0], mask, like[1], grad, needs=needs)

    return differentiable(Operation("masked_scatter", compute, transpose), mask, [x, source], out)


@eager
def masked_scatter_grad(
    x: Any, mask: Any, source: Any, out_grad: Any, /, *, needs: Any = None, out: Any = None
) -> Any:
    x, source = like(x), like(source)

    def compute(mask: Any, grad: Any, out: Any = None) -> Any:
        return _run(px.masked_scatter_grad, x, mask, source, grad, needs=needs, out=out)

    def transpose(mask: Any, _: Any, grads: Any, __: Any) -> Any:
        kept, scattered = _or_zeros(grads, (x, source))
        return masked_scatter(kept, mask, scattered)

    operation = Operation("masked_scatter_grad", compute, transpose)
    return differentiable(operation, mask, [out_grad], out)


@eager
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    a, dtype = operand("compress", "a", a)
    if isinstance(out, (torch.Tensor, np.ndarray)):
        target = torch_dtype("compress", "out", out.dtype)
        if target is not dtype and torch.bfloat16 in (target, dtype):
            raise TypeError(f"compress: out has dtype {target}, expected {dtype}")
    operation = Operation(
        "compress",
        lambda mask, a, out=None: _run(px.compress, mask, a, axis, out=out),
        lambda mask, like, grad, _: compress_grad(mask, *like, grad, axis),
    )
    return differentiable(operation, condition, [a], out)


@eager
def compress_grad(
    condition: Any, a: Any, out_grad: Any, /, axis: Any = None, *, out: Any = None
) -> Any:
    a = like(a)
    operation = Operation(
        "compress_grad",
        lambda mask, grad, out=None: _run(px.compress_grad, mask, a, grad, axis, out=out),
        lambda mask, _, grad, __: compress(mask, grad, axis),
    )
    return differentiable(operation, condition, [out_grad], out)


@eager
def compress_rows(mask: Any, a: Any, *, out: Any = None) -> Any:
    operation = Operation(
        "Mask.compress",
        partial(_run, _compress.compress_rows),
        lambda mask, _, grad, __: decompress_rows(mask, grad),
    )
    return differentiable(operation, mask, [a], out)


@eager
def decompress_rows(mask: Any, rows: Any, fill_value: Any = 0, *, out: Any = None) -> Any:
    def transpose(mask: Any, like: Any, grad: Any, needs: Any) -> Any:
        needs = needs or (True, True)
        rows_grad = compress_rows(mask, grad) if needs[0] else None
        if not needs[1]:
            return rows_grad, None
        shape = mask.shape + (1,) * (grad.ndim - len(mask.shape))
        over_rows = px.Mask.from_bits(mask.to_bits(), shape)
        return rows_grad, where_grad(over_rows, grad, like[1], grad, needs=(False, True))[1]

    name = "Mask.decompress"
    rows, dtype = operand(name, "rows", rows)
    operation = Operation(name, partial(_run, _compress.decompress_rows), transpose)
    data = [rows, stored(name, "fill_value", fill_value, dtype)]
    return differentiable(operation, mask, data, out)


# Finding and counting


@eager
def nonzero(a: Any) -> Any:
    return constant("nonzero", partial(_run, px.nonzero), a)


@eager
def flatnonzero(a: Any, *, size: Any = None, fill_value: Any = 0) -> Any:
    def compute(a: Any, fill: Any) -> Any:
        return _run(px.flatnonzero, a, size=size, fill_value=fill)

    fill = 0 if size is None else stored("flatnonzero", "fill_value", fill_value, torch.int64)
    return constant("flatnonzero", compute, a, fill)


@eager
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    compute = partial(_run, px.count_nonzero, axis=axis, keepdims=keepdims)
    return constant("count_nonzero", compute, a)


# Joining and taking apart


def _join(
    function: Function,
    transpose: Function,
    arrays: Any,
    axis: Any,
    out: Any,
    dtype: Any,
    casting: Any,
) -> Any:
    name, target = function.__name__, None
    if dtype is not None:
        asked = dtype if isinstance(dtype, torch.dtype) else np.dtype(dtype)
        target = torch_dtype(name, "the result", asked)
        dtype = numpy_dtype(target)
    elif isinstance(out, (torch.Tensor, np.ndarray)):
        target = torch_dtype(name, "out", out.dtype)

    def compute(_: None, *pieces: Any, out: Any = None) -> Any:
        return _run(function, pieces, axis, out=out, dtype=dtype, casting=casting)

    pieces = in_one_dtype(name, "arrays", arrays, target, casting)
    return differentiable(Operation(name, compute, transpose), None, pieces, out)


@eager
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    def transpose(_: None, __: Any, grad: Any, needs: Any) -> Any:
        return stack_grad(grad, axis, needs=needs)

    return _join(px.stack, transpose, arrays, axis, out, dtype, casting)


@eager
def stack_grad(out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None) -> Any:
    operation = Operation(
        "stack_grad",
        lambda _, grad, out=None: _run(px.stack_grad, grad, axis, needs=needs, out=out),
        lambda _, __, grads, ___: unstack_grad(grads, axis),
    )
    return differentiable(operation, None, [out_grad], out)


@eager
def unstack(x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    index = unstacked("unstack", tuple(x.shape), axis)
    # Views are torch's own, so that autograd follows writes through them.
    return stack_grad(x, index) if copy else x.unbind(index)


@eager
def unstack_grad(out_grads: Any, /, axis: Any = 0, *, out: Any = None) -> Any:
    operation = Operation(
        "unstack_grad",
        lambda _, *grads, out=None: _run(px.unstack_grad, grads, axis, out=out),
        lambda _, __, grad, needs: stack_grad(grad, axis, needs=needs),
    )
    given = iter(in_one_dtype("unstack_grad", "out_grads", [g for g in out_grads if g is not None]))
    grads = [None if grad is None else next(given) for grad in out_grads]
    return differentiable(operation, None, grads, out)


@eager
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    def transpose(_: None, like: Any, grad: Any, needs: Any) -> Any:
        return concatenate_grad(like, grad, axis, needs=needs)

    return _join(px.concatenate, transpose, arrays, axis, out, dtype, casting)


@eager
def concatenate_grad(
    arrays: Any, out_grad: Any, /, axis: Any = 0, *, needs: Any = None, out: Any = None
) -> Any:
    arrays = [like(array) for array in arrays]

    def compute(_: None, grad: Any, out: Any = None) -> Any:
        return _run(px.concatenate_grad, arrays, grad, axis, needs=needs, out=out)

    def transpose(_: None, __: Any, grads: Any, ___: Any) -> Any:
        return concatenate(_or_zeros(grads, arrays), axis)

    return differentiable(Operation("concatenate_grad", compute, transpose), None, [out_grad], out)


# Diagonals


@eager
def diag_embed(
    x: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    operation = Operation(
        "diag_embed",
        lambda _, x, out=None: _run(px.diag_embed, x, offset, dim1, dim2, out=out),
        lambda _, __, grad, ___: diag_embed_grad(grad, offset, dim1, dim2),
    )
    return differentiable(operation, None, [x], out)


@eager
def diag_embed_grad(
    out_grad: Any, /, offset: Any = 0, dim1: Any = -2, dim2: Any = -1, *, out: Any = None
) -> Any:
    operation = Operation(
        "diag_embed_grad",
        lambda _, grad, out=None: _run(px.diag_embed_grad, grad, offset, dim1, dim2, out=out),
        lambda _, __, grad, ___: diag_embed(grad, offset, dim1, dim2),
    )
    return differentiable(operation, None, [out_grad], out)


@eager
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False) -> Any:
    place = diagonal_of("diagonal", tuple(a.shape), offset, axis1=axis1, axis2=axis2)[1:]
    if not copy:
        return a.diagonal(*place)
    operation = Operation(
        "diagonal",
        lambda _, a: _run(px.diagonal, a, *place, copy=True),
        lambda _, like, grad, __: diagonal_grad(*like, grad, *place),
    )
    return differentiable(operation, None, [a])


@eager
def diagonal_grad(
    a: Any, out_grad: Any, /, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, out: Any = None
) -> Any:
    a = like(a)
    operation = Operation(
        "diagonal_grad",
        lambda _, grad, out=None: _run(px.diagonal_grad, a, grad, offset, axis1, axis2, out=out),
        lambda _, __, grad, ___: diagonal(grad, offset, axis1, axis2, copy=True),
    )
    return differentiable(operation, None, [out_grad], out)


# Behind Mask


@eager
def pack(condition: Any) -> Any:
    return constant("Mask", partial(_run, _packing.pack), condition)


@eager
def compare(x: Any, operator: str, value: Any) -> Any:
    x, value = comparable("Mask.compare", x, "value", value)
    return constant("Mask.compare", partial(_run, _packing.compare), x, operator, value)


@eager
def between(x: Any, low: Any, high: Any) -> Any:
    name = "Mask.between"
    (above, low), (below, high) = comparable(name, x, "low", low), comparable(name, x, "high", high)
    if above.dtype == below.dtype:
        return constant(name, partial(_run, _packing.between), above, low, high)
    return combine("&", px.Mask.compare(above, ">=", low), px.Mask.compare(below, "<=", high))


@eager
def isnan(x: Any) -> Any:
    return constant("Mask.isnan", partial(_run, _packing.isnan), x)


@eager
def combine(operator: str, left: Any, right: Any) -> Any:
    return constant(f"Mask {operator}", partial(_run, _packing.combine), operator, left, right)


@eager
def invert(mask: Any) -> Any:
    return constant("Mask ~", partial(_run, _packing.invert), mask)


@eager
def from_bits(bits: Any, shape: Any) -> Any:
    return constant("Mask.from_bits", lambda bits: _run(_packing.from_bits, bits, shape), bits)


@eager
def to_bits(mask: Any) -> Any:
    return constant("Mask.to_bits", partial(_run, _packing.to_bits), mask)
