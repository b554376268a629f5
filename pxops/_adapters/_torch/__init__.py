"""Torch tensors: promote as torch does, record the call for autograd, and run it on its device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from pxops._adapters._torch import _cpu, _cuda
from pxops._adapters._torch._autograd import Linear, constant, differentiable, is_plain, zeros
from pxops._adapters._torch._compile import eager
from pxops._adapters._torch._dtypes import aligned, comparable
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import Call, MaskBase, Role, as_shaped, listed, shape_of

_unwrap_if_dead = torch._C._functorch.unwrap_if_dead
# Views are torch's own, so that autograd follows writes through them.
_VIEWS = SimpleNamespace(
    slices=lambda tensor, axis: tensor.unbind(axis),
    diagonal=lambda tensor, place: tensor.diagonal(*place.arguments),
)


@eager
def run(operation: Operation, arguments: list[Any]) -> Any:
    name = operation.call.name
    _unwrap_dead(arguments)
    if operation.gives_view(arguments):
        return operation.wrapper(Call(name, _VIEWS), *arguments)
    if operation.compared_at:
        return _compare(operation, arguments)
    aligned(operation, arguments)
    for place in operation.shaped_at:
        like = tuple(
            [_like(name, operation.names[place], a) for a in _items(operation, place, arguments)]
        )
        arguments[place] = like if operation.roles[place] is Role.SHAPES else like[0]
    if operation.transpose is None:
        return constant(name, partial(_compute, operation), arguments)
    data = [item for place in operation.data_at for item in _items(operation, place, arguments)]
    out = arguments[operation.out_at] if operation.out_at >= 0 else None
    if out is None and is_plain(name, data):
        return _compute(operation, arguments)
    mask = None if operation.mask_at is None else arguments[operation.mask_at]
    return differentiable(_linear(operation, arguments), mask, data, out)


def _unwrap_dead(values: list[Any]) -> list[Any]:
    """Tensors that were saved under a finished transform arrive in wrappers without memory."""
    for place, value in enumerate(values):
        if isinstance(value, torch.Tensor):
            values[place] = _unwrap_if_dead(value)
        elif type(value) is tuple:
            values[place] = tuple(_unwrap_dead(list(value)))
    return values


def _items(operation: Operation, place: int, arguments: Sequence[Any]) -> Sequence[Any]:
    return arguments[place] if operation.roles[place] >= Role.PIECES else (arguments[place],)


def _like(function: str, name: str, value: Any) -> SimpleNamespace:
    """What a gradient reads of a forward argument, without a tensor's memory."""
    is_tensor = isinstance(value, torch.Tensor)
    return SimpleNamespace(shape=shape_of(value if is_tensor else as_shaped(function, name, value)))


def _compute(operation: Operation, arguments: list[Any]) -> Any:
    return (_cuda if _on_gpu(arguments) else _cpu).run(operation, arguments)


def _on_gpu(values: Sequence[Any]) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.is_cuda:
                return True
        elif isinstance(value, (list, tuple)):
            if _on_gpu(value):
                return True
        elif isinstance(value, MaskBase) and value._bits.adapter is not None:
            return True
    return False


def _compare(operation: Operation, arguments: list[Any]) -> Any:
    name, (x_at, *bounds_at) = operation.call.name, operation.compared_at
    pairs = [
        comparable(name, arguments[x_at], operation.names[at], arguments[at]) for at in bounds_at
    ]
    if pairs[0][0].dtype != pairs[-1][0].dtype:
        # Each bound promotes x in its own way, so they are compared one by one.
        first, second = (
            Mask.compare(x, operator, bound)
            for (x, bound), operator in zip(pairs, operation.bounds, strict=True)
        )
        return (first & second)._bits
    for place, (x, bound) in zip(bounds_at, pairs, strict=True):
        arguments[x_at], arguments[place] = x, bound
    return constant(name, partial(_compute, operation), arguments)


def _linear(operation: Operation, arguments: list[Any]) -> Linear:
    """The call as a function of its mask and data. It holds no tensor, so the graph may keep it."""
    kept = Role.SETTING, Role.SHAPED, Role.SHAPES
    pairs = zip(operation.roles, arguments, strict=True)
    template: list[Any] = [value if role in kept else None for role, value in pairs]
    # A gradient function has a result for each of these.
    shapes = [like.shape for at in operation.shaped_at for like in _items(operation, at, arguments)]

    def filled(mask: Any, data: Sequence[Any]) -> list[Any]:
        values = template.copy()
        if operation.mask_at is not None:
            values[operation.mask_at] = mask
        for index, place in enumerate(operation.data_at):
            values[place] = tuple(data) if operation.roles[place] >= Role.PIECES else data[index]
        return values

    def compute(mask: Any, *data: Any, out: Any = None) -> Any:
        values = _unwrap_dead(filled(mask, data))
        if out is not None:
            values[operation.out_at] = out
        return _compute(operation, values)

    def transpose(mask: Any, like: Sequence[Any], grad: Any, needs: Sequence[bool]) -> Any:
        saved = SimpleNamespace(**dict(zip(operation.names, filled(mask, like), strict=True)))
        saved.zeros = partial(zeros, next(each for each in listed(grad) if each is not None))
        if shapes and isinstance(grad, tuple):
            grad = [
                saved.zeros(shape) if g is None else g
                for g, shape in zip(grad, shapes, strict=True)
            ]
        assert operation.transpose is not None
        return operation.transpose(saved, grad, needs)

    return Linear(operation.call.name, compute, transpose, operation.follows_layout)
