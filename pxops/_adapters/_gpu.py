"""Running a call on another library's GPU arrays. An adapter fills in the abstract methods."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from math import prod
from struct import Struct
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pxops._backend import DType, Shape
from pxops._cuda._arrays import CudaArray, CudaMask
from pxops._cuda._backend import CudaBackend
from pxops._cuda._plans import plan_of
from pxops._cuda._queue import Allocator, Counted
from pxops._cuda._replay import Plans
from pxops._ops import _packing
from pxops._ops._declare import Operation
from pxops._rules import Call, MaskBase, has_kernel

# As keys, 0.0 equals -0.0 and a NaN equals nothing.
_float_bits = Struct("d").pack
_PACK: Operation = _packing.pack.operation  # type: ignore[attr-defined]
# It has other plans than `Mask(mask)`, which takes broadcast masks too.
_PACK_EARLY = Operation(_PACK.wrapper, name=_PACK.call.name, mask="condition")


class Memory(NamedTuple):
    owner: Any
    address: int
    shape: Shape
    strides: Shape
    dtype: DType


class _Rows:
    """An argument whose length follows a count, and so is no part of a plan's key."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


class Library(Allocator):
    array_type: type[Any]
    backend_type = CudaBackend

    def __init__(self) -> None:
        self.plans = Plans(self)

    @abstractmethod
    def device(self, array: Any) -> int:
        """The GPU's ordinal, or -1 for an array that is not on one."""

    @abstractmethod
    def memory(self, function: str, array: Any) -> Memory | np.ndarray[Any, Any]:
        """Where the values are. A NumPy array stands for an array that is not on a GPU."""

    @abstractmethod
    def signature(self, array: Any, addresses: list[int]) -> tuple[Any, ...] | None:
        """The shape, the strides, and all else that `memory` depends on, but for the address.

        That goes to `addresses`, and only its remainder by VECTOR is kept. None means that the
        array cannot be read as it is.
        """

    def share(self, owner: Any) -> None:
        """Called when a Mask's memory is used on another stream than the one that made it."""

    def run(self, operation: Operation, arguments: list[Any]) -> Any:
        """The call on the unwrapped arguments, with its results as this library's arrays."""
        bits, rows = self._pack_first(operation, arguments) if operation.counted else (None, 0)
        if (result := self.plans.repeat(operation, arguments, bits, rows)) is not None:
            return result
        if (key := self.plans.key(operation, arguments, [], [])) is None:
            return self._call(operation, arguments)
        # A plan would not repeat the warning about a number that overflows its dtype.
        with suppress(FloatingPointError), np.errstate(all="raise"):
            return self._call(operation, arguments, key, rows)
        return self._call(operation, arguments)

    def _pack_first(self, operation: Operation, arguments: list[Any]) -> tuple[Any, int]:
        """So that no plan has to wait halfway. Returns the bits, and the length of the `_Rows`."""
        mask_at, rows_at = operation.mask_at or 0, operation.rows_at
        bits = arguments[mask_at]
        if operation.argument(arguments, "size") is not None:
            return None, 0
        if isinstance(bits, MaskBase):
            bits = bits._bits
        elif isinstance(bits, self.array_type):
            bits = self._packed(bits)
        if type(bits) is not CudaMask:
            return None, 0
        arguments[mask_at] = bits
        if rows_at is None or not isinstance(rows := arguments[rows_at], self.array_type):
            return bits, 0
        # A source as large as the result spares the call the count.
        is_source = rows_at != operation.data_at[0]
        if not (shape := rows.shape) or (is_source and prod(shape) >= bits.size):
            return bits, 0
        arguments[rows_at] = _Rows(rows)
        return bits, shape[0]

    def _packed(self, mask: Any) -> Any:
        """Its bits, or None to leave it to the wrapper, which names itself in errors."""
        if (bits := self.plans.repeat(_PACK_EARLY, [mask])) is not None:
            return bits
        signature = self.signature(mask, [])
        # The wrapper packs a broadcast mask at its smaller shape.
        if signature is None or 0 in signature[1]:
            return None
        with suppress(TypeError):
            return self.run(_PACK_EARLY, [mask])

    def identify(self, value: Any, addresses: list[int]) -> tuple[Any, ...] | None:
        """As `signature`, for what is no array, sequence, int, string or None."""
        kind = type(value)
        if kind is float or kind is bool:
            return kind, _float_bits(value)
        if (bits := _device_bits(value)) is not None:
            addresses.append(self._address_of(bits))
            return CudaMask, bits.shape, bits.queue.device, bits.storage.count is None
        if isinstance(value, np.dtype):
            return kind, value
        if kind is _Rows:
            signature = self.signature(value.array, addresses)
            return signature and (kind, signature[0][1:], signature[1:])
        if kind is SimpleNamespace and type(getattr(value, "shape", None)) is tuple:
            return kind, value.shape
        return (kind, value.dtype, value.tobytes()) if _is_real_scalar(value) else None

    def _address_of(self, bits: CudaMask) -> int:
        if bits.queue.stream != self.stream(bits.queue.device):
            self.share(bits.storage.owner)
        return bits.storage.address

    def _call(
        self, operation: Operation, arguments: list[Any], key: Any = None, rows: int = 0
    ) -> Any:
        name, devices = operation.call.name, self._devices(arguments, set())
        if len(devices) != 1:
            raise TypeError(f"{name}: the arguments are on different GPUs: {sorted(devices)}")
        backend = self.backend_type(self, devices.pop())
        if not backend.gpu.context.is_current():
            with backend.gpu.made_current():
                return self._call(operation, arguments, key, rows)
        try:
            operands = [self._unwrapped(name, backend, value) for value in arguments]
            result = operation.apply(Call(name, backend, is_on_host=False), operands)
            if isinstance(result, CudaMask):
                result.rank()
            if key is not None and (plan := plan_of(backend, result, rows)):
                self.plans.keep(key, plan)
            return _wrapped(backend, result)
        finally:
            backend.close()

    def _devices(self, values: Iterable[Any], found: set[int]) -> set[int]:
        for value in values:
            if isinstance(value, self.array_type):
                if (device := self.device(value)) >= 0:
                    found.add(device)
            elif isinstance(value, (list, tuple)):
                self._devices(value, found)
            elif type(value) is _Rows:
                self._devices([value.array], found)
            elif (bits := _device_bits(value)) is not None:
                found.add(bits.queue.device)
        return found

    def _unwrapped(self, function: str, backend: CudaBackend, value: Any) -> Any:
        if isinstance(value, (self.array_type, _Rows)):
            memory = self.memory(function, value.array if type(value) is _Rows else value)
            if isinstance(memory, np.ndarray):
                return memory
            owner, address, shape, strides, dtype = memory
            if type(value) is _Rows:
                shape = (Counted(shape[0]), *shape[1:])
            array = CudaArray(backend, (backend.hold(owner, address), 0), shape, strides, dtype)
            backend.arguments.append(array)
            return array
        if isinstance(value, (list, tuple)):
            items = [self._unwrapped(function, backend, item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if (bits := _device_bits(value)) is not None:
            slot = backend.hold(None, self._address_of(bits))
            return CudaMask(backend, slot, bits.storage, bits.shape)
        return value


def _device_bits(value: Any) -> CudaMask | None:
    bits = value._bits if isinstance(value, MaskBase) else value
    return bits if type(bits) is CudaMask else None


def _is_real_scalar(value: Any) -> bool:
    is_scalar = isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim)
    return is_scalar and has_kernel(value.dtype) and value.dtype.kind != "c"


def _wrapped(backend: CudaBackend, result: Any) -> Any:
    """A wrapper returns new arrays and its `out` whole, so each result is a slot's owner."""
    if isinstance(result, tuple):
        return tuple(_wrapped(backend, each) for each in result)
    return backend.owners[result.pointer[0]] if isinstance(result, CudaArray) else result
