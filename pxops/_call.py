"""One call of a public function: who serves it, and its arguments as operands of a back end."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from pxops import _cpu, _kinds
from pxops._backend import Array, Backend, Bits, Condition, DeviceArray, DType, Shape
from pxops._dtypes import assigned, has_kernel, weak_scalar
from pxops._kinds import MaskBase
from pxops._shapes import possible


def backend_of(array: Array) -> Backend:
    return array.backend if isinstance(array, DeviceArray) else _cpu


def compact(array: Array) -> Array:
    """`array` with its broadcast axes cut to length 1, so that work on it is not repeated."""
    if 0 not in array.strides:
        return array
    shape = tuple(n if s else min(n, 1) for n, s in zip(array.shape, array.strides, strict=True))
    return backend_of(array).view(array, shape, array.strides)


def rebuilt(array: Array, rebuild: Callable[[Array], Array]) -> Array:
    """A copy made by `rebuild` in which broadcast axes stay broadcast."""
    small = rebuild(compact(array))
    if small.shape == array.shape:
        return small
    strides = tuple(
        new if old else 0 for new, old in zip(small.strides, array.strides, strict=True)
    )
    return backend_of(small).view(small, array.shape, strides)


def cast(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    return rebuilt(array, lambda small: backend_of(small).cast(small, dtype))


def selected(bits: Bits, shape: Shape) -> int:
    """How many places `bits` selects when broadcast to `shape`."""
    size = prod(shape)
    return size and bits.count * (size // prod(bits.shape))


class Call:
    """Built from the arguments whose data the function reads or writes.

    If `adapter` is set, the wrapper hands the call to it. Otherwise `backend` does the work.
    """

    __slots__ = ("adapter", "backend", "has_custom", "name")

    def __init__(self, name: str, *arguments: object) -> None:
        self.name = name
        self.backend: Backend = _cpu
        types = frozenset(map(type, arguments))
        self.adapter, self.has_custom = _kinds.sole_adapter(types) if types else None, False
        if self.adapter:
            return
        kinds = set(map(_kinds.kind_of, types))
        self.has_custom = _kinds.CUSTOM in kinds
        if _kinds.MASK in kinds or _kinds.UNWRAPPED in kinds:
            for argument in arguments:
                if isinstance(argument, MaskBase):
                    kinds.add(argument._bits.adapter or _kinds.PLAIN)
                elif isinstance(argument, (DeviceArray, Bits)):
                    self.backend = argument.backend
        if _kinds.PADDLE in kinds:
            self._check_paddle(arguments)
        adapted = kinds & _kinds.ADAPTED
        if len(adapted) > 1:
            raise TypeError(f"{name}: cannot mix {' and '.join(sorted(adapted))} arrays")
        self.adapter = _kinds.adapter(adapted.pop()) if adapted else None

    def _check_paddle(self, arguments: tuple[Any, ...]) -> None:
        for tensor in arguments:
            if _kinds.kind_of(tensor.__class__) != _kinds.PADDLE:
                continue
            if "bfloat16" in str(tensor.dtype).lower():
                raise TypeError(f"{self.name}: a bfloat16 Paddle tensor converts to raw uint16")
            if not tensor.stop_gradient:
                raise TypeError(f"{self.name}: a Paddle tensor that needs a gradient would lose it")
            if tensor.place.is_gpu_place():
                raise TypeError(f"{self.name}: move the Paddle tensor to the CPU first")

    def leave_to_numpy(self, reason: object) -> None:
        """Announce that NumPy is about to do a kernel's work, for a dtype or a stated reason."""
        if os.environ.get("PXOPS_STRICT", "0") not in ("", "0"):
            subject = f"dtype {reason}" if isinstance(reason, np.dtype) else reason
            raise NotImplementedError(f"{self.name}: no kernel for {subject} (PXOPS_STRICT is set)")

    def left_to_numpy(self, *arguments: Any) -> bool:
        """For a function that NumPy has: whether one of these arguments changes what it does."""
        if self.has_custom:
            for argument in arguments:
                if _kinds.kind_of(argument.__class__) == _kinds.CUSTOM:
                    self.leave_to_numpy(f"type {type(argument).__name__}")
                    return True
        return False

    def refuse_masked(self, name: str, value: object) -> None:
        masked = sys.modules.get("numpy.ma")
        if masked is not None and isinstance(value, masked.MaskedArray):
            raise TypeError(
                f"{self.name}: {name} is a MaskedArray, whose mask would be lost; "
                "pass its .data or .filled()"
            )

    def array(self, name: str, value: Any) -> Array:
        """An argument whose data is read."""
        if isinstance(value, DeviceArray):
            return value
        if self.has_custom:
            self.refuse_masked(name, value)
        array = np.asarray(value)
        if array.ndim and self.backend is not _cpu:
            raise TypeError(f"{self.name}: {name} is on the host, and other arguments are on a GPU")
        return array

    def shape(self, name: str, value: Any) -> Shape:
        """An argument of the forward call, of which a gradient reads only the shape."""
        self.refuse_masked(name, value)
        if isinstance(value, (np.ndarray, DeviceArray)):
            return value.shape
        if hasattr(value, "shape"):
            return possible(self.name, tuple(value.shape))
        if isinstance(value, tuple):
            raise TypeError(
                f"{self.name}: {name} is a tuple, which could be data or a shape; pass an array, "
                "or any object with a .shape"
            )
        return tuple(np.shape(value))

    def condition(self, name: str, value: Any) -> Condition:
        """An argument that is read by truthiness."""
        if isinstance(value, MaskBase):
            value = value._bits
        if isinstance(value, Bits):
            if value.adapter is None and self.backend is not _cpu:
                raise TypeError(f"{self.name}: {name} is a host Mask, and the data is on a GPU")
            return value
        array = self.array(name, value)
        return array if has_kernel(array.dtype) else cast(array, np.dtype(bool))

    def bits(self, condition: Condition) -> Bits:
        """Packed at a shape that broadcasts to the condition's own."""
        return condition if isinstance(condition, Bits) else self.backend.pack(compact(condition))

    def whole_bits(self, condition: Condition) -> Bits:
        """Packed at exactly the condition's shape."""
        return condition if isinstance(condition, Bits) else self.backend.pack(condition)

    def bools(self, condition: Condition) -> Any:
        """The condition as NumPy can read it."""
        if not isinstance(condition, Bits):
            return condition
        out = self.backend.empty(condition.shape, np.dtype(bool))
        self.backend.blend(condition, np.array(True), np.array(False), out)
        return out

    def number(self, name: str, value: Any, dtype: DType) -> Array:
        """A Python number that took part in promotion."""
        try:
            return weak_scalar(value, dtype)
        except OverflowError as error:
            raise OverflowError(f"{self.name}: {name} does not fit {dtype}: {error}") from None

    def value(self, name: str, value: Any, dtype: DType) -> Array:
        """An argument that is stored into an array of `dtype`, as by assignment."""
        self.refuse_masked(name, value)
        if isinstance(value, (np.ndarray, DeviceArray)):
            array = self.array(name, value)
            if has_kernel(array.dtype):
                return cast(array, dtype)
        try:
            return self.array(name, assigned(value, dtype))
        except (TypeError, ValueError, OverflowError) as error:
            kind = next(k for k in (TypeError, ValueError, OverflowError) if isinstance(error, k))
            raise kind(f"{self.name}: cannot store {name} as {dtype}: {error}") from None

    def fill_value(self, value: Any, dtype: DType) -> Array:
        if type(value) is int and value == 0:
            return np.zeros((), dtype)
        return self.value("fill_value", value, dtype)

    def padding(self, value: Any, dtype: DType, size: int | None) -> Array | None:
        """The `fill_value` that goes with `size=`."""
        if size is None:
            return None
        fill = self.fill_value(value, dtype)
        if fill.ndim:
            raise ValueError(f"{self.name}: fill_value must be a scalar, got shape {fill.shape}")
        return fill
