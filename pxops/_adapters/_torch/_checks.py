"""A wrapper's errors for a call that torch's own operations will do.

Errors come before the first write, so the wrapper runs on arrays without memory until it would
write, or needs a count that is not known.
"""

from __future__ import annotations

from contextlib import suppress
from math import prod
from typing import Any, NoReturn

import numpy as np
from torch import Tensor

from pxops._adapters._torch._dtypes import numpy_dtype, torch_dtype
from pxops._adapters._torch._state import has_memory
from pxops._ops._declare import Operation
from pxops._rules import Call, NoKernel, PackedMask, Role, view

# Of the functions that count, those with an argument whose length has to fit.
_COUNTED = ("_grad", "masked_scatter", "compress", "decompress_rows")


class _Enough(Exception):
    """Nothing more can be checked."""


class _Bits(PackedMask):
    def __init__(self, shape: Any, truth: Any) -> None:
        super().__init__(shape, "torch")
        self.truth = truth

    @property
    def count(self) -> int:
        return _stop() if self.truth is None else int((self.truth != 0).sum())


class _Backend:
    def __init__(self, truth: Any) -> None:
        self.truth = truth

    def pack(self, condition: Any, is_whole: bool = False) -> _Bits:
        return _Bits(condition.shape, self.truth)

    def resize(self, bits: _Bits, shape: Any) -> _Bits:
        return _Bits(shape, None if self.truth is None else self.truth[: prod(shape)])

    def prefault(self, array: Any) -> None:
        """The result is never touched, so it takes no memory."""

    def __getattr__(self, kernel: str) -> Any:
        return _stop


def _stop(*arguments: Any) -> NoReturn:
    raise _Enough


def validate(operation: Operation, arguments: list[Any], may_count: bool = False) -> None:
    """Masks are tensors or arrays here. But for a join's, `out` is left to `delivered`."""
    name, truth = operation.name, None
    if may_count and operation.counted and operation.key.endswith(_COUNTED):
        mask = arguments[operation.masks_at[0]]
        truth = mask if not isinstance(mask, Tensor) or has_memory(mask) else None
    with suppress(_Enough, NoKernel, MemoryError):
        operands: list[Any] = [
            None if role is Role.OUT else _stand_in(name, value)
            for role, value in zip(operation.roles, arguments, strict=True)
        ]
        if operation.joins and (out := arguments[operation.out_at]) is not None:
            operands[operation.out_at] = np.empty_like(_stand_in(name, out))
        if operation.key == "concatenate" and operands[1] is not None:
            # As torch does, for a cache that starts as `torch.tensor([])`.
            operands[0] = tuple([a for a in operands[0] if a.shape != (0,)]) or operands[0]
        operation.wrapper(Call(name, _Backend(truth)), *operands)


def _stand_in(function: str, value: Any) -> Any:
    if type(value) is tuple:
        return tuple([_stand_in(function, item) for item in value])
    shape = getattr(value, "shape", ())
    if type(value).__name__.startswith("Sym") or any(type(n) is not int for n in shape):
        # Reading a symbolic length would freeze it.
        raise _Enough
    if not isinstance(value, (Tensor, np.ndarray)):
        return value
    dtype = numpy_dtype(torch_dtype(function, "a tensor", value.dtype))
    return view(np.zeros((), dtype), tuple(shape), (0,) * len(shape))
