"""CuPy arrays, with CuPy's allocator and current stream."""

from math import prod
from types import SimpleNamespace
from typing import Any

import cupy  # type: ignore[import-not-found,import-untyped,unused-ignore]

from pxops._adapters._gpu import Library, Memory
from pxops._backend import DType, Shape
from pxops._cuda._compiler import VECTOR
from pxops._cuda._queue import Maker
from pxops._ops._declare import Operation
from pxops._rules import Call, Diagonal, has_kernel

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


def _diagonal(array: Any, place: Diagonal) -> Any:
    shape, strides, start = place.view_layout(array.strides)
    return cupy.ndarray(shape, array.dtype, array.data + start, strides)


_LIBRARY = _CuPy()
_VIEWS = SimpleNamespace(
    slices=lambda a, axis: tuple(cupy.moveaxis(a, axis, 0)), diagonal=_diagonal
)


def run(operation: Operation, arguments: list[Any]) -> Any:
    if operation.gives_view(arguments):
        return operation.wrapper(Call(operation.call.name, _VIEWS), *arguments)
    return _LIBRARY.run(operation, arguments)
