"""Run a call on the kernels, and record it for autograd."""

# Torch leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._linear import Linear
from pxops._adapters._torch import _cpu, _cuda
from pxops._adapters._torch._masks import TensorBits
from pxops._adapters._torch._state import eager, has_memory, is_traced, is_tracked
from pxops._ops import Mask, _packing, where
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, listed, mask_of

_PACK: Operation = _packing.pack.operation  # type: ignore[attr-defined]
_WHERE: Operation = where.operation  # type: ignore[attr-defined]
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def compute(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    return (_cuda if on_gpu else _cpu).run(operation, arguments)


def packed(bits: TensorBits) -> Mask:
    """A Mask for the kernels, which on a GPU need not wait for a count that is known."""
    truth, *places = bits.tensors()
    own = compute(_PACK, [truth], truth.is_cuda)
    if places and truth.is_cuda:
        own.storage.count = len(places[0])
    return mask_of(Mask, own)


class Unpacked(torch.autograd.Function):
    """A GPU Mask as a bool tensor. Only in here does a transform let new tensors have memory."""

    generate_vmap_rule = True

    @staticmethod
    def forward(mask: Mask) -> Any:
        return _cuda.run(_WHERE, [mask, True, False, None])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Truth values have no gradient."""


def record(operation: Operation, arguments: list[Any], data: Sequence[Any], on_gpu: bool) -> Any:
    """The graph keeps the mask packed, counted at most once, and safe from later writes."""
    mask: Any = None if operation.mask_at is None else arguments[operation.mask_at]
    if isinstance(mask, Tensor) and mask.is_cuda == on_gpu:
        mask = mask_of(Mask, compute(_PACK, [mask], on_gpu))
    elif operation.mask_at is not None and not isinstance(mask, MaskBase):
        mask = Mask(mask)
        # A scalar may join tensors on a GPU, and a host Mask may not.
        mask = mask if mask.shape else np.asarray(mask)
    return Pxops.apply((Linear(operation, arguments, data), mask, on_gpu), *data)


def write(operation: Operation, arguments: list[Any], on_gpu: bool) -> Any:
    out = arguments[operation.out_at]
    given = listed(out)
    # A lazily negated or conjugated view is written through a resolved copy.
    plain = [a.resolve_conj().resolve_neg() if isinstance(a, Tensor) else a for a in given]
    arguments[operation.out_at] = plain if given is out else plain[0]
    result = compute(operation, arguments, on_gpu)
    results = list(listed(result))
    for index, (target, written) in enumerate(zip(given, plain, strict=True)):
        if isinstance(target, Tensor) and results[index] is not None:
            if written is not target:
                target.copy_(written)
            torch.autograd.graph.increment_version(target)
            results[index] = target
    return tuple(results) if isinstance(result, tuple) else results[0]


def _zeros(models: Sequence[Any], shape: Sequence[int]) -> Tensor:
    model = next(each for each in models if each is not None)
    return torch.zeros((), dtype=model.dtype, device=model.device).expand(shape)


def _format(value: Any) -> torch.memory_format | None:
    """Channels last, if that is its layout."""
    own = _CHANNELS_LAST.get(value.ndim) if isinstance(value, Tensor) else None
    return (
        own
        if own and not value.is_contiguous() and value.is_contiguous(memory_format=own)
        else None
    )


def _is_final(grad: Any) -> bool:
    """Whether it is a plain CPU tensor that nothing differentiates further."""
    if type(grad) is not Tensor or not grad.is_cpu or grad.layout is not torch.strided:
        return False
    return has_memory(grad) and not (is_tracked([grad]) or is_traced([grad]))


def _is_padded(linear: Linear) -> bool:
    """The gradient of a padding stores numbers, which only the adapter converts to bfloat16."""
    at = linear.operation.size_at
    return at is not None and linear.template[at] is not None


class Pxops(torch.autograd.Function):
    """Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Linear, Any, bool], *data: Any) -> Any:
        linear, mask, on_gpu = call
        output = compute(linear.operation, linear.arguments(mask, data), on_gpu)
        ctx.kept = linear, mask, type(output) is tuple, [_format(item) for item in data]
        ctx.absent = [item is None for item in data]
        return output

    @staticmethod
    @eager
    def backward(ctx: Any, *grads: Any) -> Any:
        linear, mask, has_many, formats = ctx.kept
        grad, needs = grads if has_many else grads[0], ctx.needs_input_grad[1:]
        if not has_many and _is_final(grad) and not _is_padded(linear):
            # Nothing has to be recorded or converted, so the adapter is spared a second visit.
            arrays = linear.transposed(mask, _cpu.unwrapped("", grad), needs, np.zeros)
            results = [_cpu.wrapped("", array) for array in arrays]
        else:
            results = linear.transposed(mask, grad, needs, partial(_zeros, grads))
        if any(formats):
            pairs = zip(results, formats, strict=True)
            results = [g if g is None or not f else g.contiguous(memory_format=f) for g, f in pairs]
        return None, *results

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        linear, mask, *_rest = ctx.kept
        data = [
            _zeros(tangents, own.shape) if tangent is None and not is_absent else tangent
            for tangent, own, is_absent in zip(tangents, linear.like, ctx.absent, strict=True)
        ]
        return linear.operation.dispatch(*linear.arguments(mask, data))
