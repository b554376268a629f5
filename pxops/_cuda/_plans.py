"""Repeating a call's allocations and launches for other arrays of the same layouts.

Validation and the choice of kernels see only layouts, host values and a mask's count, and cost
several times what a launch does. So a call that wrote only new arrays need not pass through them
again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import prod
from operator import itemgetter
from typing import Any

from pxops._backend import Shape
from pxops._cuda._arrays import CudaArray, CudaBits, Scanned
from pxops._cuda._backend import CudaBackend
from pxops._cuda._queue import Counted

# From the owners of a call's allocations to its result.
_Finish = Callable[[list[Any]], Any]


class Plan:
    """A call that did not look at a count."""

    def __init__(self, backend: CudaBackend, finish: _Finish, rows: int) -> None:
        self.device, self._gpu, self._address = (
            backend.device,
            backend.gpu,
            backend.allocator.address,
        )
        self._allocations, self._finish, self._rows = backend.allocations, finish, rows
        self._launches: list[tuple[Any, ...]] = [
            (function, blocks, list(fields), _pointers(fields), _counted(fields))
            for function, blocks, fields in backend.launches
        ]

    def repeat(self, addresses: list[int], stream: int, bits: Any, rows: int) -> Any:
        """The result for the arguments at `addresses`, or None if the plan does not fit them.

        `rows` is the length of the argument that has a row for each element that `bits` selects.
        """
        gpu = self._gpu
        if rows != self._rows or not gpu.is_current():
            return None
        owners = []
        for make, shape in self._allocations:
            owners.append(owner := make(shape))
            addresses.append(self._address(owner))
        for function, blocks, template, pointers, _ in self._launches:
            fields = template.copy()
            for index, slot, offset in pointers:
                fields[index] = addresses[slot] + offset
            gpu.launch(function, blocks, stream, fields)
        return self._finish(owners)


class CountedPlan(Plan):
    """A call that looked at the count of its Mask argument."""

    def __init__(self, backend: CudaBackend, finish: _Finish, rows: int) -> None:
        super().__init__(backend, finish, rows)
        self._count = backend.used_count or 0
        self._scaled_axes = [_counted(shape) for _, shape in backend.allocations]
        # A count that sizes no array was only compared with something, so it must stay the same.
        sizes_an_array = rows > 1 or any(self._scaled_axes)
        self._is_scalable = backend.is_scalable and sizes_an_array and self._count > 0

    def repeat(self, addresses: list[int], stream: int, bits: Any, rows: int) -> Any:
        gpu, old = self._gpu, self._count
        if not gpu.is_current():
            return None
        # The GPU is idle from the count to the next launch, so whatever can come before does.
        owners = [
            None if axes else make(shape)
            for (make, shape), axes in zip(self._allocations, self._scaled_axes, strict=True)
        ]
        new = bits.count
        if (new, rows) != (old, self._rows):
            if not self._is_scalable or rows * old != self._rows * new:
                return None
        for index, axes in enumerate(self._scaled_axes):
            if axes:
                make, shape = self._allocations[index]
                owners[index] = make(tuple(_scaled(shape, axes, old, new)))
            addresses.append(self._address(owners[index]))
        for function, blocks, template, pointers, counted in self._launches:
            fields = _scaled(template, counted, old, new)
            for index, slot, offset in pointers:
                fields[index] = addresses[slot] + offset
            gpu.launch(function, blocks, stream, fields)
        return self._finish(owners)


def plan_of(backend: CudaBackend, result: Any, rows: int) -> Plan | None:
    """The plan of a finished call, if it has one."""
    if not backend.is_repeatable or (finish := _finish(backend, result)) is None:
        return None
    return (Plan if backend.used_count is None else CountedPlan)(backend, finish, rows)


def _finish(backend: CudaBackend, result: Any) -> _Finish | None:
    """None if the result holds an argument: whether `out` overlaps depends on the addresses."""
    arguments = len(backend.owners) - len(backend.allocations)
    if isinstance(result, CudaBits):
        if result.slot < arguments:
            return None
        return _new_bits(backend, result.slot - arguments, result.shape)
    if isinstance(result, CudaArray):
        return itemgetter(result.pointer[0] - arguments) if result.pointer[0] >= arguments else None
    indices = [None if array is None else array.pointer[0] - arguments for array in result]
    if any(index is not None and index < 0 for index in indices):
        return None
    return lambda owners: tuple([None if index is None else owners[index] for index in indices])


def _new_bits(backend: CudaBackend, index: int, shape: Shape) -> _Finish:
    allocator, device, size = backend.allocator, backend.device, prod(shape)

    def finish(owners: list[Any]) -> CudaBits:
        scanned = Scanned(size, with_words=True)
        scanned.owner, scanned.address = owners[index], allocator.address(owners[index])
        return CudaBits(CudaBackend(allocator, device), 0, scanned, shape)

    return finish


def _pointers(fields: Iterable[Any]) -> list[tuple[int, int, int]]:
    return [
        (index, field[0], field[1]) for index, field in enumerate(fields) if type(field) is tuple
    ]


def _counted(values: Iterable[Any]) -> list[int]:
    return [index for index, value in enumerate(values) if type(value) is Counted]


def _scaled(values: Iterable[Any], indices: list[int], old: int, new: int) -> list[Any]:
    result = list(values)
    if new != old:
        for index in indices:
            result[index] = int(result[index]) * new // old
    return result
