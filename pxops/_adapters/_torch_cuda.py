"""Run a wrapper on CUDA tensors, with torch's allocator and current stream."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from pxops._adapters import _torch_cpu
from pxops._adapters._torch_dtypes import numpy_dtype, torch_dtype
from pxops._backend import DType, Shape
from pxops._cuda._compiler import VECTOR
from pxops._cuda._library import Library, Memory
from pxops._cuda._queue import Maker
from pxops._order import c_strides


class _Torch(Library):
    name = "torch"
    array_type = torch.Tensor

    def device(self, array: torch.Tensor) -> int:
        return array.get_device() if array.is_cuda else -1

    def memory(self, function: str, array: torch.Tensor) -> Memory | np.ndarray[Any, Any]:
        dtype = numpy_dtype(torch_dtype(function, "a tensor", array.dtype))
        if not array.is_cuda:
            # The wrappers take a scalar, read a gradient argument's shape, and refuse the rest.
            if array.ndim:
                return np.broadcast_to(np.zeros((), dtype), array.shape)
            return np.asarray(_torch_cpu._unwrapped(function, array))
        if array.is_neg() or array.is_conj():
            array = array.resolve_neg().resolve_conj()
        address = _address(array)
        if not address and array.numel():
            raise TypeError(
                f"{function}: cannot read the memory of this {type(array).__name__} as a dense "
                "array. Sparse and fake tensors are not supported, nor is batching other than "
                "torch.func's"
            )
        strides = tuple([step * dtype.itemsize for step in array.stride()])
        return Memory(array, address, tuple(array.shape), strides, dtype)

    def signature(self, array: torch.Tensor, addresses: list[int]) -> tuple[Any, ...] | None:
        address, device = _address(array), array.get_device()
        if not address or device < 0 or array.is_neg() or array.is_conj():
            return None
        addresses.append(address)
        return array.shape, array.stride(), array.dtype, device, address % VECTOR

    def maker(self, device: int, dtype: DType, strides: Shape | None) -> Maker:
        # This spelling takes about half the time of torch.empty(shape, dtype=, device=).
        new = _model(device, dtype).new_empty_strided
        if strides is None:
            return lambda shape: new(shape, _c_steps(shape))
        steps = [stride // dtype.itemsize for stride in strides]
        return lambda shape: new(shape, steps)

    def address(self, owner: torch.Tensor) -> int:
        return owner.data_ptr()

    def stream(self, device: int) -> int:
        # torch.cuda.current_stream() builds an object, which takes longer than a launch.
        return torch._C._cuda_getCurrentRawStream(device)

    def stream_owner(self, device: int) -> None:
        """Torch never destroys its streams."""

    def share(self, owner: torch.Tensor) -> None:
        owner.record_stream(torch.cuda.current_stream(owner.device))


@cache
def _model(device: int, dtype: DType) -> torch.Tensor:
    own = torch_dtype("pxops", "the result", dtype)
    return torch.empty(0, dtype=own, device=torch.device("cuda", device))


@lru_cache(maxsize=1024)
def _c_steps(shape: Shape) -> Shape:
    return c_strides(shape, 1)


def _address(tensor: torch.Tensor) -> int:
    """Zero for a tensor without dense memory of its own."""
    try:
        return tensor.data_ptr()
    except RuntimeError:
        return 0


run = _Torch().run
