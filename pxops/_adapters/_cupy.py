"""Every function on CuPy arrays, with CuPy's allocator and current stream."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import cupy  # type: ignore[import-not-found,import-untyped,unused-ignore]

import pxops as px
from pxops import _compress, _packing
from pxops._backend import DType, Shape
from pxops._cuda._compiler import VECTOR
from pxops._cuda._library import Library, Memory
from pxops._cuda._queue import Maker
from pxops._dtypes import has_kernel
from pxops._shapes import diagonal_of, unstacked

_current_stream = cupy.cuda.get_current_stream


class _CuPy(Library):
    name = "cupy"
    array_type = cupy.ndarray

    def device(self, array: Any) -> Any:
        return array.data.device_id

    def memory(self, function: str, array: Any) -> Memory:
        if not has_kernel(array.dtype):
            raise TypeError(f"{function}: dtype {array.dtype} is not available on a GPU")
        return Memory(array, array.data.ptr, array.shape, array.strides, array.dtype)

    def signature(self, array: Any, addresses: list[int]) -> tuple[Any, ...]:
        data = array.data
        addresses.append(address := data.ptr)
        return array.shape, array.strides, array.dtype, data.device_id, address % VECTOR

    def maker(self, device: int, dtype: DType, strides: Shape | None) -> Maker:
        new = cupy.ndarray
        if strides is None:
            return lambda shape: new(shape, dtype)
        return lambda shape: new(shape, dtype, new(prod(shape), dtype).data, strides)

    def address(self, owner: Any) -> Any:
        return owner.data.ptr

    def stream(self, device: int) -> Any:
        return _current_stream(device).ptr

    def stream_owner(self, device: int) -> object:
        return _current_stream(device)


_run = _CuPy().run

where = partial(_run, px.where)
where_grad = partial(_run, px.where_grad)
masked_fill = partial(_run, px.masked_fill)
masked_fill_grad = partial(_run, px.masked_fill_grad)
masked_select = partial(_run, px.masked_select)
masked_select_grad = partial(_run, px.masked_select_grad)
masked_scatter = partial(_run, px.masked_scatter)
masked_scatter_grad = partial(_run, px.masked_scatter_grad)
compress = partial(_run, px.compress)
compress_grad = partial(_run, px.compress_grad)
compress_rows = partial(_run, _compress.compress_rows)
decompress_rows = partial(_run, _compress.decompress_rows)
nonzero = partial(_run, px.nonzero)
flatnonzero = partial(_run, px.flatnonzero)
count_nonzero = partial(_run, px.count_nonzero)
stack = partial(_run, px.stack)
stack_grad = partial(_run, px.stack_grad)
unstack_grad = partial(_run, px.unstack_grad)
concatenate = partial(_run, px.concatenate)
concatenate_grad = partial(_run, px.concatenate_grad)
diag_embed = partial(_run, px.diag_embed)
diag_embed_grad = partial(_run, px.diag_embed_grad)
diagonal_grad = partial(_run, px.diagonal_grad)
pack = partial(_run, _packing.pack)
compare = partial(_run, _packing.compare)
between = partial(_run, _packing.between)
isnan = partial(_run, _packing.isnan)
combine = partial(_run, _packing.combine)
invert = partial(_run, _packing.invert)
from_bits = partial(_run, _packing.from_bits)
to_bits = partial(_run, _packing.to_bits)


def unstack(x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    if copy:
        return _run(px.unstack, x, axis=axis, copy=True)
    return tuple(cupy.moveaxis(x, unstacked("unstack", x.shape, axis), 0))


def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False) -> Any:
    if copy:
        return _run(px.diagonal, a, offset, axis1, axis2, copy=True)
    place = diagonal_of("diagonal", a.shape, offset, axis1=axis1, axis2=axis2)
    shape, strides, start = place.view_layout(a.strides)
    return cupy.ndarray(shape, a.dtype, a.data + start, strides)
