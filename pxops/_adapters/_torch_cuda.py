"""Run a wrapper on CUDA tensors, with torch's allocator and current stream.

With a CUDA build of torch, calls arrive here first. Passing through `_torch` takes longer than a
launch, so those in which it has nothing to promote, convert or record skip it.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

import pxops as px
from pxops import _compress, _packing
from pxops._adapters import _torch, _torch_cpu
from pxops._adapters._torch_compile import eager
from pxops._adapters._torch_dtypes import numpy_dtype, torch_dtype
from pxops._backend import DType, Shape
from pxops._cuda._compiler import VECTOR
from pxops._cuda._library import COUNTING, Function, Library, Memory
from pxops._cuda._queue import Maker
from pxops._mask import Mask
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
        if array._is_zerotensor():
            # Autograd's lazy zeros have no memory.
            array = torch.zeros((), dtype=array.dtype, device=array.device).expand(array.shape)
        address = _address(array)
        if not address and array.numel():
            raise TypeError(
                f"{function}: cannot read the memory of this {type(array).__name__} as a dense "
                "array. Sparse, nested and fake tensors are not supported, nor is batching "
                "other than torch.func's"
            )
        strides = tuple([step * dtype.itemsize for step in array.stride()])
        return Memory(array, address, tuple(array.shape), strides, dtype)

    def signature(self, array: torch.Tensor, addresses: list[int]) -> tuple[Any, ...] | None:
        if (device := array.get_device()) < 0 or not (address := _address(array)):
            return None
        if array.is_neg() or array.is_conj():
            return None
        addresses.append(address)
        is_tracked = array.requires_grad and torch.is_grad_enabled()
        return array.shape, array.stride(), array.dtype, device, address % VECTOR, is_tracked

    def maker(self, device: int, dtype: DType, strides: Shape | None) -> Maker:
        # This spelling takes about half the time of torch.empty(shape, dtype=, device=).
        new = _model(device, dtype).new_empty_strided
        steps = strides and [stride // dtype.itemsize for stride in strides]

        def make(shape: Shape) -> torch.Tensor:
            try:
                return new(shape, steps or _c_steps(shape))
            except torch.OutOfMemoryError as error:
                raise OutOfMemoryError(*error.args) from None

        return make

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


def _address(tensor: Any) -> Any:
    """Zero for a tensor without dense memory of its own."""
    if tensor.is_nested or (type(tensor) is not torch.Tensor and tensor._python_dispatch):
        return 0
    try:
        return tensor.data_ptr()
    except RuntimeError:
        return 0


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """What torch's users catch, and what pxops raises everywhere else."""


run = _Torch().run
# Its plans are only for calls that need nothing of `_torch`.
_direct = _Torch()

_INERT = frozenset({type(None), bool, int, float, str})
_FLOATS = frozenset({torch.float16, torch.float32, torch.float64})
_is_transformed = torch._C._are_functorch_transforms_active
_is_tracing, _dispatch_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack


def _entry(function: Function, *promoted: int, out_at: int | None = None) -> Function:
    """`promoted` holds the positions of the arguments that are brought to one dtype."""
    adapted, repeat = getattr(_torch, function.__name__), _direct.plans.repeat
    # The others have their mask packed before a plan is sought.
    is_planned_as_given = function not in COUNTING

    def enter(*args: Any, **kwargs: Any) -> Any:
        if (
            _is_transformed()
            or _is_tracing()
            or _dispatch_modes()
            or forward_ad._current_level >= 0
        ):
            return adapted(*args, **kwargs)
        if is_planned_as_given and (result := repeat(function, args, kwargs)) is not None:
            return result
        is_direct = (
            _untracked_on_gpu(args)
            and _INERT.issuperset(map(type, kwargs.values()))
            and kwargs.get("size") is None
            and kwargs.get("dtype") is None
            and (out_at is None or args[out_at] is None)
            and (not promoted or _have_one_dtype([args[position] for position in promoted]))
        )
        return _direct.run(function, *args, **kwargs) if is_direct else adapted(*args, **kwargs)

    return eager(enter)


def _untracked_on_gpu(values: Iterable[Any]) -> bool:
    """Whether there are arrays, and all are on a GPU and out of autograd's sight."""
    found = False
    for value in values:
        if type(value) in _INERT:
            continue
        if isinstance(value, torch.Tensor):
            found = value.is_cuda and not (value.requires_grad and torch.is_grad_enabled())
            found = found and _address(value) != 0
        elif type(value) is Mask:
            found = value._bits.adapter is not None
        else:
            found = type(value) is list and _untracked_on_gpu(value)
        if not found:
            break
    return found


def _have_one_dtype(operands: list[Any]) -> bool:
    """Whether they are tensors of one dtype, and numbers that torch and NumPy both give it."""
    if len(operands) == 1 and type(operands[0]) is list:
        if not all(isinstance(item, torch.Tensor) for item in operands[0]):
            return False
        operands = operands[0]
    kinds = {each.dtype if isinstance(each, torch.Tensor) else type(each) for each in operands}
    dtypes = kinds - {int, float}
    is_one = len(dtypes) == 1 and isinstance(next(iter(dtypes)), torch.dtype)
    return is_one and (dtypes == kinds or dtypes <= _FLOATS)


where = _entry(px.where, 1, 2)
where_grad = _entry(px.where_grad)
masked_fill = _entry(px.masked_fill, 0, 2)
masked_fill_grad = _entry(px.masked_fill_grad)
masked_select = _entry(px.masked_select)
masked_select_grad = _entry(px.masked_select_grad)
masked_scatter = _entry(px.masked_scatter, 0, 2)
masked_scatter_grad = _entry(px.masked_scatter_grad)
compress = _entry(px.compress, out_at=3)
compress_grad = _entry(px.compress_grad)
compress_rows = _entry(_compress.compress_rows)
decompress_rows = _entry(_compress.decompress_rows, 1, 2)
nonzero = _entry(px.nonzero)
flatnonzero = _entry(px.flatnonzero)
count_nonzero = _entry(px.count_nonzero)
stack = _entry(px.stack, 0, out_at=2)
stack_grad = _entry(px.stack_grad)
unstack_grad = _entry(px.unstack_grad, 0)
concatenate = _entry(px.concatenate, 0, out_at=2)
concatenate_grad = _entry(px.concatenate_grad)
diag_embed = _entry(px.diag_embed)
diag_embed_grad = _entry(px.diag_embed_grad)
diagonal_grad = _entry(px.diagonal_grad)
pack = _entry(_packing.pack)
compare = _entry(_packing.compare, 0, 2)
between = _entry(_packing.between, 0, 1, 2)
isnan = _entry(_packing.isnan)
combine = _entry(_packing.combine)
invert = _entry(_packing.invert)
from_bits = _entry(_packing.from_bits)
to_bits = _entry(_packing.to_bits)
_unstack, _diagonal = _entry(px.unstack), _entry(px.diagonal)


@eager
def unstack(x: Any, /, *, axis: Any = 0, copy: bool = False) -> Any:
    return (_unstack if copy else _torch.unstack)(x, axis=axis, copy=copy)


@eager
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, *, copy: bool = False) -> Any:
    return (_diagonal if copy else _torch.diagonal)(a, offset, axis1, axis2, copy=copy)
