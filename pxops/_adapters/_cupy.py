"""CuPy arrays, with CuPy's allocator and current stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import gcd, prod
from types import SimpleNamespace
from typing import Any

import cupy  # type: ignore[import-not-found,import-untyped,unused-ignore]
import numpy as np

from pxops._adapters._gpu import Library, Memory
from pxops._backend import DType, Shape
from pxops._cuda._backend import CudaBackend
from pxops._cuda._compiler import VECTOR
from pxops._cuda._queue import Maker
from pxops._ops._declare import Operation
from pxops._ops._take import resolved
from pxops._rules import Call, Diagonal, has_kernel

_current_stream = cupy.cuda.get_current_stream


class _Backend(CudaBackend):
    """Going by index is left to CuPy's own functions, which no plan can repeat."""

    def _is_aligned(self, array: Any) -> bool:
        """CuPy's kernels need that, and one that faults ends all use of the device."""
        slot, start = array.pointer
        return not gcd(self.addresses[slot] + start, *array.strides) % array.dtype.itemsize

    def _aligned(self, array: Any) -> Any:
        if self._is_aligned(array):
            return array
        self.copy(array, staged := self.empty(array.shape, array.dtype))
        return staged

    @contextmanager
    def _written(self, out: Any) -> Iterator[Any]:
        staged = out if self._is_aligned(out) else self.empty(out.shape, out.dtype)
        yield self._own(staged)
        if staged is not out:
            self.copy(staged, out)

    def _own(self, array: Any, *layout: Any) -> Any:
        """Its values as CuPy's array. `layout` is a shape, strides and an offset."""
        self.is_repeatable = False
        if isinstance(array, np.ndarray):
            return cupy.asarray(array)
        array = self._aligned(array)
        slot, start = array.pointer
        shape, strides, offset = layout or (array.shape, array.strides, 0)
        return cupy.ndarray(shape, array.dtype, self.owners[slot].data + (start + offset), strides)

    def _offsets(self, source: Any, picks: Any, mode: str) -> tuple[Any, Any]:
        """In elements, and which of them are meant."""
        [(indices, length, stride)], width = picks, source.dtype.itemsize
        index = self._own(indices).astype(np.int64)
        offsets, inside = resolved(index, indices.dtype == np.uint64, length, mode)
        if stride is not None:
            offsets = offsets * (stride // width)
            for axis, n in enumerate(source.shape):
                steps = cupy.arange(n, dtype=np.int64) * (source.strides[axis] // width)
                offsets = offsets + steps.reshape(n, *[1] * (source.ndim - axis - 1))
        return offsets, inside

    def first_stray(self, indices: Any, length: int) -> int | None:
        own = self._own(indices).ravel()
        _, inside = resolved(own.astype(np.int64), own.dtype == np.uint64, length, "raise")
        return None if inside.all() else int(own[~inside][0])

    def take(self, source: Any, picks: Any, out: Any, mode: str, fill: Any) -> bool:
        [(indices, length, stride)], width = picks, source.dtype.itemsize
        if stride is None:
            offsets, inside = self._offsets(source, picks, mode)
            found = self._own(source).ravel().take(offsets)
        else:
            all_ = self.view(source, (length, *source.shape), (stride, *source.strides))
            all_ = self._aligned(all_)
            source = self.view(all_, source.shape, all_.strides[1:])
            offsets, inside = self._offsets(source, [(indices, length, all_.strides[0])], mode)
            ends = [(n - 1) * step for n, step in zip(all_.shape, all_.strides, strict=True)]
            lowest = sum(min(end, 0) for end in ends)
            memory = self._own(all_, (sum(map(abs, ends)) // width + 1,), (width,), lowest)
            found = memory.take(offsets - lowest // width)
        if fill is not None:
            # CuPy's choice between two bfloat16 changes the bits of a NaN.
            raw = np.uint16 if width == 2 else found.dtype
            found = cupy.where(inside, found.view(raw), self._own(fill).view(raw)).view(found.dtype)
        with self._written(out) as result:
            result[...] = found
        return mode != "raise" or bool(inside.all())

    def add_taken(self, grad: Any, source: Any, picks: Any, out: Any, mode: str, _: bool) -> bool:
        (offsets, inside), terms = self._offsets(source, picks, mode), self._own(grad)
        # What was filled goes to one more place. Of all dtypes, CuPy can scatter these two.
        offsets = offsets if inside is None else cupy.where(inside, offsets, out.size)
        wide = np.uint64 if terms.dtype.kind in "biu" else np.float64
        offsets = cupy.broadcast_to(offsets, grad.shape).ravel()
        with self._written(out) as result:
            pairs = [(terms, result)]
            if terms.dtype.kind == "c":
                pairs = [(terms.real, result.real), (terms.imag, result.imag)]
            for part, target in pairs:
                sums = cupy.zeros(out.size + 1, wide)
                cupy.add.at(sums, offsets, part.astype(wide).ravel())
                target[...] = sums[:-1].reshape(out.shape).astype(target.dtype)
        return mode != "raise" or bool(inside.all())


class _CuPy(Library):
    name = "cupy"
    array_type, backend_type = cupy.ndarray, _Backend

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
