"""Plans: a call's allocations and launches, kept for other arrays of the same layouts.

Validation and the choice of kernels cost several times what a launch does. They see only layouts,
host values, a mask's count and how `out` lies to the other arrays, so a call that agrees with an
earlier one in those need not pass through them again.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from operator import itemgetter
from typing import Any

from pxops._backend import Shape
from pxops._cuda._arrays import CudaArray, CudaMask, MaskStorage
from pxops._cuda._queue import Counted, Queue
from pxops._cuda._replay import Plan
from pxops._rules import bounds, listed

# With many arrays in `out`, checking each pair would take quadratic time.
_MAX_DISTANCES = 1024

# From the owners of a call's slots to its result.
_Finish = Callable[[list[Any]], Any]


def plan_of(queue: Queue, result: Any, rows: int) -> Plan | None:
    """The plan of a finished call, if it has one. `rows` is as in `Plans.repeat`."""
    first_new = len(queue.owners) - len(queue.allocations)
    if not queue.is_repeatable or (isinstance(result, CudaMask) and result.slot < first_new):
        return None
    arrays = [array for array in listed(result) if isinstance(array, CudaArray)]
    outs = [array for array in arrays if array.pointer[0] < first_new]
    if len(outs) * len(queue.arguments) > _MAX_DISTANCES:
        return None
    distances = [
        _distance(out, other)
        for out in outs
        for other in queue.arguments
        if other is not out and other.size and out.size
    ]
    allocations = [
        (make, tuple(map(int, shape)), [a for a, n in enumerate(shape) if type(n) is Counted])
        for make, shape in queue.allocations
    ]
    # A count that sizes no array was only compared with something, so it must stay the same.
    sizes_an_array = rows > 1 or any(axes for _, _, axes in allocations)
    is_scalable = queue.is_scalable and sizes_an_array and bool(queue.used_count) and not outs
    return Plan(queue, allocations, distances, _finish(queue, result), rows, is_scalable)


def _distance(out: CudaArray, other: CudaArray) -> tuple[int, int, int, int, bool]:
    """Two slots, a range for the second's address less the first's, and whether it is inside.

    Arrays that are apart may be anywhere apart. Those that meet must lie exactly as they do now.
    """
    (low, high), (other_low, other_high) = bounds(out), bounds(other)
    distance = other.address - out.address
    meeting = distance + low - other_high + 1, distance + high - other_low - 1
    meet = meeting[0] <= distance <= meeting[1]
    return out.pointer[0], other.pointer[0], *((distance, distance) if meet else meeting), meet


def _finish(queue: Queue, result: Any) -> _Finish:
    if isinstance(result, CudaMask):
        return _new_bits(queue, result.slot, result.shape)
    if isinstance(result, CudaArray):
        return itemgetter(result.pointer[0])
    slots = [None if array is None else array.pointer[0] for array in result]
    return lambda owners: tuple([None if slot is None else owners[slot] for slot in slots])


def _new_bits(queue: Queue, slot: int, shape: Shape) -> _Finish:
    allocator, device, size = queue.allocator, queue.device, prod(shape)

    def finish(owners: list[Any]) -> CudaMask:
        storage = MaskStorage(size, with_words=True)
        storage.owner, storage.address = owners[slot], allocator.address(owners[slot])
        return CudaMask(Queue(allocator, device), 0, storage, shape)

    return finish
