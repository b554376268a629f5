"""Making and reading a Mask's truth values."""

from math import inf, prod
from operator import and_, eq, ge, gt, le, lt, ne, or_, xor
from typing import Any

import torch
from torch import Tensor

from pxops._adapters._torch import _dtypes
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._masks import SIGNED, TensorBits, chosen, resized, truth
from pxops._adapters._torch._state import has_memory, is_onnx_export, surely
from pxops._adapters._torch._steps import M, Spelling
from pxops._ops import _packing

_COMPARISONS = {"<": lt, "<=": le, "==": eq, "!=": ne, ">=": ge, ">": gt}
_CONNECTIVES = {"&": and_, "|": or_, "^": xor}
_BIT_VALUES = [1, 2, 4, 8, 16, 32, 64, 128]


# On a GPU, a smaller Mask stays a bool tensor, which needs no plan for its shape.
@Spelling(inf, 16 * M, makes_bits=True)
def pack(call: Context, mask: Any) -> Any:
    if call.is_trial and mask.is_cpu and has_memory(mask):
        return _packing.pack(_dtypes.unwrapped("Mask", mask))
    copy = truth(Context(call.name, keeps_mask=True), mask).contiguous()
    return TensorBits(copy, copy.is_cuda) if call.is_trial else copy


@Spelling(makes_bits=True)
def compare(call: Context, x: Any, symbol: Any, value: Any, name: str = "value") -> Tensor:
    is_known = isinstance(symbol, str) and symbol in _COMPARISONS
    call.require(is_known, "the operator is one of {}, got '{}'", [*_COMPARISONS], symbol)
    call.broadcast(f"x {name}", getattr(x, "shape", ()), getattr(value, "shape", ()))
    (x, value), _ = _dtypes.comparable(call, x, name, value)
    x, test = _dtypes.as_tensor(call, "x", x), _COMPARISONS[symbol]
    x = x.byte() if x.dtype is torch.bool else x
    if type(value) in _dtypes.NUMBERS:
        low, high = _dtypes.RANGES[x.dtype]
        if _dtypes.is_exact(x.dtype) and not low <= value <= high:
            # Torch would let it wrap.
            return torch.full_like(x, int(test(0, value)), dtype=torch.bool)
        value = _dtypes.scalar(value, x.dtype, x.device)
    value = _dtypes.as_tensor(call, name, value)
    if x.dtype in SIGNED or value.dtype in SIGNED:
        # Only the upper half of uint64 wraps in int64, and it keeps its own order there.
        x_up, value_up = [(a.long() < 0).long() * (a.dtype is torch.uint64) for a in (x, value)]
        return chosen(x_up == value_up, test(x.long(), value.long()), test(x_up, value_up))
    x, value = [side.to(torch.promote_types(x.dtype, value.dtype)) for side in (x, value)]
    if not x.is_complex() or test in (eq, ne):
        return test(x, value)
    # NumPy's order, which torch lacks.
    by_real = _COMPARISONS[symbol[0]](x.real, value.real) & ~(x.imag.isnan() | value.imag.isnan())
    return by_real | (x.real == value.real) & test(x.imag, value.imag)


@Spelling(makes_bits=True)
def between(call: Context, x: Any, low: Any, high: Any) -> Tensor:
    call.broadcast("x low high", *[getattr(a, "shape", ()) for a in (x, low, high)])
    return compare(call, x, ">=", low, "low") & compare(call, x, "<=", high, "high")


@Spelling(makes_bits=True)
def isnan(call: Context, x: Tensor) -> Tensor:
    return (x.float() if _dtypes.is_exact(x.dtype) else x).isnan()


@Spelling(makes_bits=True)
def isfinite(call: Context, x: Tensor) -> Tensor:
    return (x.float() if _dtypes.is_exact(x.dtype) else x).isfinite()


@Spelling(makes_bits=True)
def invert(call: Context, mask: Tensor) -> Tensor:
    return ~mask


@Spelling(makes_bits=True)
def _combine(call: Context, symbol: str, left: Tensor, right: Tensor) -> Tensor:
    call.broadcast("left right", left.shape, right.shape)
    return _CONNECTIVES[symbol](left, right)


@Spelling(makes_bits=True)
def from_bits(call: Context, bits: Tensor, shape: Any) -> Tensor:
    words = "here and in Mask.reshape, an ONNX model would keep the example's shape"
    call.require(not is_onnx_export(), words, kind=NotImplementedError)
    call.require(bits.dtype is torch.uint8, "bits must be uint8: {}", bits.dtype, kind=TypeError)
    needed = (prod(shape) + 7) // 8
    fits = bits.ndim == 1 and not surely(bits.shape[0] < needed)
    call.require(fits, "shape {} needs {} bytes in 1-D, got {}", shape, needed, bits.shape)
    truths = bits[:, None] & bits.new_tensor(_BIT_VALUES) > 0
    return truths.flatten()[: prod(shape)].view(shape)


@Spelling()
def to_bits(call: Context, mask: Tensor) -> Tensor:
    count = (mask.numel() + 7) // 8
    padded = resized(mask.flatten().long(), 8 * count).view(count, 8)
    return (padded * padded.new_tensor(_BIT_VALUES)).sum(1).to(torch.uint8)
