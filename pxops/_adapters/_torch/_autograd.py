"""Make a call visible to autograd and torch.func, or refuse it where torch would miss it.

Once its mask is fixed, every differentiable function is linear in its data. So one
`autograd.Function` serves them all: the backward pass is the transposed function, and the tangent
is the function itself.
"""

# Torch leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from pxops._adapters._torch._compile import eager
from pxops._ops import Mask
from pxops._rules import listed

Function = Callable[..., Any]
_is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active


@dataclass(slots=True)
class Linear:
    """The graph keeps this, so neither function may hold on to a tensor.

    `compute(mask, *data, out=None)` takes plain tensors. `transpose(mask, like, grad, needs)`
    gives the data's gradients through differentiable calls: `like` has the data's shapes, and
    `grad` is a tuple if the result is.
    """

    name: str
    compute: Function
    transpose: Function | None
    # Whether the mask's strides have a say in the result's, which packed bits would lose.
    follows_layout: bool = False


class BatchedMaskError(RuntimeError):
    pass


def zeros(model: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return torch.zeros((), dtype=model.dtype, device=model.device).expand(shape)


def is_plain(name: str, data: Sequence[Any]) -> bool:
    """Whether torch has nothing to record or to unwrap."""
    _refuse_tracing(name)
    return not (_is_transformed() or _is_tracked(data))


def differentiable(linear: Linear, mask: Any, data: Sequence[Any], out: Any = None) -> Any:
    """Compute a call, and record it if a gradient or tangent can pass through."""
    _refuse_tracing(linear.name)
    if out is not None:
        return _write(linear, mask, data, out)
    if _is_transformed():
        return PxopsTransformed.apply(linear, _snapshot(mask), *data)
    if _is_tracked(data):
        kept = _snapshot(mask)
        is_strided = isinstance(mask, torch.Tensor) and not mask.is_contiguous()
        used = mask if linear.follows_layout and is_strided else kept
        return Pxops.apply(linear, (used, kept), *data)
    return linear.compute(mask, *data)


def constant(name: str, compute: Function, arguments: list[Any]) -> Any:
    """Compute bits, counts or indices, which have no gradient."""
    _refuse_tracing(name)
    if not _is_transformed():
        return compute(arguments)
    detached = [a.detach() if isinstance(a, torch.Tensor) else a for a in arguments]
    linear = Linear(name, lambda _, *plain: compute(list(plain)), None)
    return PxopsTransformed.apply(linear, None, *detached)


def _refuse_tracing(name: str) -> None:
    proxy = torch._C._TorchDispatchModeKey.PROXY
    if torch._C._is_tracing() or (
        torch._C._len_torch_dispatch_stack() and torch._C._get_dispatch_mode(proxy) is not None
    ):
        raise RuntimeError(
            f"{name}: a trace (torch.jit.trace, torch.export, make_fx, torch.func.linearize) "
            "would record the result as a constant; use torch's own function there"
        )


def _is_tracked(values: Sequence[Any]) -> bool:
    if torch.is_grad_enabled():
        for value in values:
            if isinstance(value, torch.Tensor) and value.requires_grad:
                return True
    return forward_ad._current_level >= 0 and any(
        isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None
        for value in values
    )


def _snapshot(mask: Any) -> Any:
    """The mask for both passes: packed, counted at most once, and safe from later writes."""
    if mask is None or isinstance(mask, Mask):
        return mask
    if not isinstance(mask, torch.Tensor):
        packed = Mask(mask)
        # A scalar may join tensors on a GPU, and a host Mask may not.
        return packed if packed.shape else np.asarray(packed)
    try:
        return Mask(mask)
    except BatchedMaskError:
        return mask.detach()


def _write(linear: Linear, mask: Any, data: Sequence[Any], out: Any) -> Any:
    given = listed(out)
    if _is_transformed() or _is_tracked([*data, *given]):
        raise RuntimeError(
            f"{linear.name}: out= does not support automatic differentiation or torch.func, "
            "and an argument requires grad or is transformed; drop out=, or use torch.no_grad()"
        )
    # A lazily negated or conjugated view is written through a resolved copy.
    plain = [a.resolve_conj().resolve_neg() if isinstance(a, torch.Tensor) else a for a in given]
    result = linear.compute(mask, *data, out=plain if given is out else plain[0])
    results = list(listed(result))
    for index, (target, written) in enumerate(zip(given, plain, strict=True)):
        if isinstance(target, torch.Tensor) and results[index] is not None:
            if written is not target:
                target.copy_(written)
            torch.autograd.graph.increment_version(target)
            results[index] = target
    return tuple(results) if isinstance(result, tuple) else results[0]


def _remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.linear, mask, *data = inputs
    ctx.like = [SimpleNamespace(shape=tuple(getattr(value, "shape", ()))) for value in data]
    ctx.absent = [value is None for value in data]
    ctx.has_many = isinstance(output, tuple)
    if isinstance(mask, torch.Tensor):
        ctx.save_for_backward(mask)
        ctx.save_for_forward(mask)
    else:
        ctx.mask = mask


def _mask_of(ctx: Any) -> Any:
    return ctx.mask if hasattr(ctx, "mask") else ctx.saved_tensors[0]


class Pxops(torch.autograd.Function):
    """Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, linear: Linear, masks: tuple[Any, Any], *data: Any) -> Any:
        used, kept = masks
        output = linear.compute(used, *data)
        _remember(ctx, (linear, kept, *data), output)
        return output

    @staticmethod
    @eager
    def backward(ctx: Any, *grads: Any) -> Any:
        grad, needs = grads if ctx.has_many else grads[0], ctx.needs_input_grad[2:]
        return None, None, *listed(ctx.linear.transpose(_mask_of(ctx), ctx.like, grad, needs))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        model = next(tangent for tangent in tangents[2:] if tangent is not None)
        data = [
            zeros(model, own.shape) if tangent is None and not is_absent else tangent
            for tangent, own, is_absent in zip(tangents[2:], ctx.like, ctx.absent, strict=True)
        ]
        return differentiable(ctx.linear, _mask_of(ctx), data)


class PxopsTransformed(Pxops):
    """The form that torch.func needs. Torch inspects its signature on every call, which is slow."""

    @staticmethod
    def forward(linear: Linear, *operands: Any) -> Any:  # type: ignore[override]
        return linear.compute(*operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(ctx, inputs, output)

    @staticmethod
    def vmap(info: Any, in_dims: Any, linear: Linear, *operands: Any) -> Any:
        """One call for each sample."""
        if info.batch_size == 0:
            raise RuntimeError(f"{linear.name}: vmap over an empty batch is not supported")
        columns = [
            value.unbind(dim) if isinstance(dim, int) else [value] * info.batch_size
            for value, dim in zip(operands, in_dims[1:], strict=True)
        ]
        samples = []
        for row in zip(*columns, strict=True):
            samples.append(PxopsTransformed.apply(linear, *row))
            if not isinstance(samples[0], (torch.Tensor, tuple)):
                raise BatchedMaskError(
                    f"{linear.name}: under vmap a Mask cannot differ between the samples; "
                    "pass the bool tensor itself"
                )
        if not isinstance(samples[0], tuple):
            return _batched(linear.name, samples), 0
        results = tuple(_batched(linear.name, each) for each in zip(*samples, strict=True))
        return results, tuple(None if result is None else 0 for result in results)


def _batched(name: str, samples: Sequence[Any]) -> torch.Tensor | None:
    if samples[0] is None:
        return None
    if any(sample.shape != samples[0].shape for sample in samples):
        raise RuntimeError(
            f"{name}: under vmap the samples select different numbers of elements; "
            "masked_select and flatnonzero take size= to make them equal"
        )
    return torch.stack(list(samples))
