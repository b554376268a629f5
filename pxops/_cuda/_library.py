"""Running a wrapper on another library's GPU arrays. An adapter fills in the abstract methods."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from struct import Struct
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pxops._backend import DType, Shape
from pxops._cuda._arrays import CudaArray, CudaBits
from pxops._cuda._backend import CudaBackend
from pxops._cuda._plans import Plan
from pxops._cuda._queue import Allocator
from pxops._dtypes import has_kernel
from pxops._kinds import MaskBase

_MAX_PLANS = 1024
# Longer sequences would make large keys and plans, and seldom come twice.
_MAX_PLANNED_ITEMS = 256
_EXACT_KEYS = frozenset({NoneType, bool, int, str})
# As keys, 0.0 equals -0.0 and a NaN equals nothing.
_float_bits = Struct("d").pack


class Memory(NamedTuple):
    owner: Any
    address: int
    shape: Shape
    strides: Shape
    dtype: DType


class Library(Allocator):
    array_type: type

    def __init__(self) -> None:
        self._plans: dict[Hashable, Plan] = {}

    @abstractmethod
    def device(self, array: Any) -> int:
        """The GPU's ordinal, or -1 for an array that is not on one."""

    @abstractmethod
    def memory(self, function: str, array: Any) -> Memory | np.ndarray[Any, Any]:
        """Where the values are. A NumPy array stands for an array that is not on a GPU."""

    @abstractmethod
    def signature(self, array: Any, addresses: list[int]) -> Hashable:
        """All but the address that `memory` depends on, with the address's remainder by VECTOR.

        The address goes to `addresses`. None means that the array cannot be read as it is.
        """

    def share(self, owner: Any) -> None:
        """Called when a Mask's memory is used on another stream than the one that made it."""

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """`function` on the unwrapped arguments, with its results as this library's arrays."""
        parts: list[Any] = [function, *kwargs]
        addresses: list[int] = []
        if not self._identify((*args, *kwargs.values()) if kwargs else args, parts, addresses):
            return self._call(function, args, kwargs, None)
        key = tuple(parts)
        if plan := self._plans.get(key):
            return plan.repeat(addresses, self.stream(plan.device))
        try:
            # A plan would not repeat the warning about a number that overflows its dtype.
            with np.errstate(all="raise"):
                return self._call(function, args, kwargs, key)
        except FloatingPointError:
            pass
        return self._call(function, args, kwargs, None)

    def _identify(self, values: Iterable[Any], key: list[Any], addresses: list[int]) -> bool:
        """Extend `key` with all that a wrapper can see of `values`, if that is possible."""
        for value in values:
            kind = type(value)
            if isinstance(value, self.array_type):
                key.append(signature := self.signature(value, addresses))
                if signature is None:
                    return False
            elif kind in _EXACT_KEYS:
                key += kind, value
            elif kind is list or kind is tuple:
                key += kind, len(value)
                if len(value) > _MAX_PLANNED_ITEMS or not self._identify(value, key, addresses):
                    return False
            elif kind is float:
                key += kind, _float_bits(value)
            elif kind is SimpleNamespace and type(getattr(value, "shape", None)) is tuple:
                key += kind, value.shape
            elif _is_real_scalar(value):
                key += kind, value.dtype, value.tobytes()
            else:
                return False
        return True

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any, key: Hashable) -> Any:
        name = function.__name__
        devices = self._devices((*args, *kwargs.values()), set())
        if len(devices) != 1:
            raise TypeError(f"{name}: the arguments are on different GPUs: {sorted(devices)}")
        backend = CudaBackend(self, devices.pop())
        try:
            result = function(
                *[self._unwrapped(name, backend, value) for value in args],
                **{k: self._unwrapped(name, backend, value) for k, value in kwargs.items()},
            )
            if key is not None and (plan := Plan.of(backend, result)):
                if len(self._plans) >= _MAX_PLANS:
                    self._plans.clear()
                self._plans[key] = plan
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
            elif isinstance(value, MaskBase) and isinstance(value._bits, CudaBits):
                found.add(value._bits.backend.device)
        return found

    def _unwrapped(self, function: str, backend: CudaBackend, value: Any) -> Any:
        if isinstance(value, self.array_type):
            memory = self.memory(function, value)
            if isinstance(memory, np.ndarray):
                return memory
            owner, address, shape, strides, dtype = memory
            return CudaArray(backend, (backend.hold(owner, address), 0), shape, strides, dtype)
        if isinstance(value, (list, tuple)):
            items = [self._unwrapped(function, backend, item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, MaskBase) and isinstance(bits := value._bits, CudaBits):
            scanned = bits.scanned
            if bits.backend.stream != backend.stream:
                self.share(scanned.owner)
            return CudaBits(backend, backend.hold(None, scanned.address), scanned, bits.shape)
        return value


def _is_real_scalar(value: Any) -> bool:
    is_scalar = isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim)
    return is_scalar and has_kernel(value.dtype) and value.dtype.kind != "c"


def _wrapped(backend: CudaBackend, result: Any) -> Any:
    """A wrapper returns new arrays and its `out` whole, so each result is a slot's owner."""
    if isinstance(result, tuple):
        return tuple(_wrapped(backend, each) for each in result)
    return backend.owners[result.pointer[0]] if isinstance(result, CudaArray) else result
