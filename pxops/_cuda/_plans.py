"""Repeating a call's allocations and launches for other arrays of the same layouts.

Validation and the choice of kernels see only layouts and host values, and cost several times what
a launch does. So a call that read nothing from the GPU and wrote only new arrays need not pass
through them again.
"""

from __future__ import annotations

from typing import Any

from pxops._cuda._arrays import CudaArray
from pxops._cuda._queue import Queue


class Plan:
    __slots__ = ("address", "device", "launch", "launches", "makers", "results")

    def __init__(self, queue: Queue, results: int | tuple[int | None, ...]) -> None:
        """`results` holds which of the allocations the call returns."""
        self.device, self.makers, self.results = queue.device, queue.makers, results
        self.address, self.launch = queue.allocator.address, queue.gpu.launch
        self.launches = [
            (function, blocks, list(fields), _pointers(fields))
            for function, blocks, fields in queue.launches
        ]

    @classmethod
    def of(cls, queue: Queue, result: Any) -> Plan | None:
        """The plan of a finished call, if it has one."""
        if not queue.is_repeatable:
            return None
        first_new = len(queue.owners) - len(queue.makers)
        arrays = result if isinstance(result, tuple) else (result,)
        for array in arrays:
            if array is not None:
                if not isinstance(array, CudaArray) or array.pointer[0] < first_new:
                    return None
        if arrays is not result:
            return cls(queue, result.pointer[0] - first_new)
        return cls(queue, tuple(array and array.pointer[0] - first_new for array in arrays))

    def repeat(self, addresses: list[int], stream: int) -> Any:
        """`addresses` holds those of the arguments, and gets the new ones."""
        owners = []
        for make in self.makers:
            owners.append(owner := make())
            addresses.append(self.address(owner))
        for function, blocks, template, pointers in self.launches:
            fields = template.copy()
            for index, slot, offset in pointers:
                fields[index] = addresses[slot] + offset
            self.launch(function, blocks, stream, fields)
        if isinstance(self.results, int):
            return owners[self.results]
        return tuple([None if index is None else owners[index] for index in self.results])


def _pointers(fields: Any) -> list[tuple[int, int, int]]:
    return [(index, *field) for index, field in enumerate(fields) if isinstance(field, tuple)]
