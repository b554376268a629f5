"""Run a call on CUDA tensors, with torch's allocator and current stream."""

from typing import Any

import numpy as np
import torch

from pxops._adapters._gpu import Library, Memory
from pxops._adapters._torch._dtypes import TO_NUMPY, torch_dtype, unwrapped
from pxops._adapters._torch._state import current_stream
from pxops._backend import DType, Shape
from pxops._cuda._compiler import VECTOR
from pxops._cuda._queue import Maker


class _Torch(Library):
    name = "torch"
    array_type = torch.Tensor

    def device(self, array: torch.Tensor) -> int:
        return array.get_device() if array.is_cuda else -1

    def memory(self, function: str, array: torch.Tensor) -> Memory | np.ndarray[Any, Any]:
        dtype = TO_NUMPY[torch_dtype(function, "a tensor", array.dtype)]
        if not array.is_cuda:
            # The wrappers take a scalar, read a gradient argument's shape, and refuse the rest.
            if array.ndim:
                return np.broadcast_to(np.zeros((), dtype), array.shape)
            return np.asarray(unwrapped(function, array))
        array = array.resolve_neg().resolve_conj()
        strides = tuple([step * dtype.itemsize for step in array.stride()])
        return Memory(array, array.data_ptr(), tuple(array.shape), strides, dtype)

    def signature(self, array: torch.Tensor, addresses: list[int]) -> tuple[Any, ...] | None:
        if (device := array.get_device()) < 0 or not (address := array.data_ptr()):
            return None
        if array.is_neg() or array.is_conj():
            return None
        addresses.append(address)
        return array.shape, array.stride(), array.dtype, device, address % VECTOR

    def maker(self, device: int, dtype: DType, strides: Shape | None) -> Maker:
        # A model's methods take about half the time of torch.empty(shape, dtype=, device=).
        model = torch.empty(0, dtype=torch_dtype("pxops", "the result", dtype), device=device)
        steps = strides and [stride // dtype.itemsize for stride in strides]

        def make(shape: Shape) -> torch.Tensor:
            try:
                return model.new_empty_strided(shape, steps) if steps else model.new_empty(shape)
            except torch.OutOfMemoryError as error:
                raise OutOfMemoryError(*error.args) from None

        return make

    def address(self, owner: torch.Tensor) -> int:
        return owner.data_ptr()

    def stream(self, device: int) -> int:
        return current_stream(device)

    def share(self, owner: torch.Tensor) -> None:
        owner.record_stream(torch.cuda.current_stream(owner.device))


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """What torch's users catch, and what pxops raises everywhere else."""


run = _Torch().run
