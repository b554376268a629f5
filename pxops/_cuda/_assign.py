"""Writing each element of an array from a sequence."""

from typing import Any

from pxops._cuda._arrays import CudaArray, ceil_divide
from pxops._cuda._compiler import THREADS
from pxops._cuda._operands import Operand, Order, composed, memory_order, view
from pxops._cuda._queue import Queue


def assign(queue: Queue, source: Operand, out: CudaArray, order: Order = None) -> None:
    """`source` lists the elements of `out` with the axes in `order`."""
    target = view(out, order=order)
    length = min(source.pack_length, target.pack_length)
    job = composed("Assign", source, target, options=f",{length}", more=(out.size,))
    queue.launch("assign.cu", job.type, ceil_divide(out.size, THREADS * length), job.fields)


def copy(queue: Queue, source: Any, out: CudaArray) -> None:
    order = memory_order(out)
    assign(queue, view(source, out.shape, order), out, order)
