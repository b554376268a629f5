"""Paddle's CPU tensors, seen as NumPy arrays over the same memory. `pxops.paddle` calls this."""

# mypy: allow-untyped-calls, disable-error-code="import-not-found, misc, unused-ignore"

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

from pxops._adapters._bfloat16 import stored_as
from pxops._adapters._linear import Linear, keep_shapes
from pxops._backend import DType
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import (
    RAW_BFLOAT16,
    Call,
    MaskBase,
    Role,
    as_array,
    is_bfloat16,
    is_number,
    listed,
    require_cast,
)

_Map = Callable[..., tuple[Any, ...]]
_Tensor: Any = paddle.Tensor
# Views are Paddle's own, so that autograd follows writes through them.
_VIEWS = SimpleNamespace(
    slices=lambda tensor, axis: tuple(tensor.unbind(axis)),
    diagonal=lambda tensor, place: tensor.diagonal(*place.arguments),
)


def run(operation: Operation, arguments: list[Any]) -> Any:
    call = operation.call
    if not paddle.in_dynamic_mode():
        raise RuntimeError(f"{call}: a static graph cannot hold pxops; use Paddle's own function")
    for place in operation.read_at:
        for item in listed(arguments[place]):
            if isinstance(item, _Tensor) and not (item.place.is_cpu_place() and item.is_dense()):
                raise TypeError(f"{call}: {operation.names[place]} must be a dense CPU tensor")
    if operation.gives_view(arguments) and isinstance(arguments[0], _Tensor):
        return operation.wrapper(Call(call.name, _VIEWS), *arguments)
    keep_shapes(operation, arguments, _Tensor)
    _align(operation, arguments)
    data, plain = operation.data_of(arguments), [_array(value) for value in arguments]
    out = arguments[operation.out_at] if operation.out_at >= 0 else None
    needs = [_is_tracked(item) for item in data]
    if out is not None and (any(needs) or any(map(_is_tracked, listed(out)))):
        raise RuntimeError(f"{call}: autograd cannot follow out=; drop it, or use paddle.no_grad()")
    if operation.transpose and any(needs):
        return _record(operation, plain, data, needs)
    result = operation.serve(*plain)
    if out is None:
        return _tensor(result)
    results = list(listed(result))
    for index, target in enumerate(listed(out)):
        is_written = results[index] is not None and target is not None
        results[index] = target if is_written else _tensor(results[index])
        if is_written and isinstance(target, _Tensor):
            target._bump_inplace_version()
    return tuple(results) if type(result) is tuple else results[0]


def _is_tracked(value: Any) -> bool:
    return isinstance(value, _Tensor) and not value.stop_gradient and paddle.is_grad_enabled()


def _array(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return (
            type(value)([_array(item) for item in value]) if type(value) in (list, tuple) else value
        )
    if type(value) is np.ndarray and is_bfloat16(value.dtype):
        return value.view(RAW_BFLOAT16)
    if not isinstance(value, _Tensor):
        return value
    if value.dtype == paddle.bfloat16:
        return np.from_dlpack(value.detach().view("int16")).view(RAW_BFLOAT16)
    return np.from_dlpack(value.detach())


def _tensor(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_tensor, value))
    if not isinstance(value, (np.ndarray, np.generic, int)):
        return value
    if is_bfloat16((array := np.asarray(value)).dtype):
        return paddle.from_dlpack(array.view(np.int16)).view("bfloat16")
    return paddle.from_dlpack(array)


def _dtype(dtype: Any) -> DType:
    name = str(dtype).removeprefix("paddle.")
    return (
        RAW_BFLOAT16 if "bfloat16" in name else np.dtype(name if "paddle" in str(dtype) else dtype)
    )


def _wide(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype is RAW_BFLOAT16 else dtype


def _promoted(values: list[Any]) -> DType:
    """As in Paddle, floats outrank integers of any width, and Python's numbers are weak."""
    dtypes = {_dtype(value.dtype) for value in values if not is_number(value)}
    dtypes = {own for own in dtypes if _wide(own).kind in "fc"} or dtypes or {np.dtype(bool)}
    dtype = np.result_type(*map(_wide, dtypes)) if len(dtypes) > 1 else dtypes.pop()
    for number in filter(is_number, values):
        is_default = _wide(dtype).kind not in "fc" and isinstance(number, (float, complex))
        dtype = _dtype(paddle.get_default_dtype()) if is_default else dtype
        widened = np.result_type(_wide(dtype), number)
        dtype = dtype if widened == _wide(dtype) else widened
    return dtype


def _align(operation: Operation, arguments: list[Any]) -> None:
    """Bring the data to one dtype. Paddle casts its tensors, so that autograd sees that."""
    call, named = operation.call, dict(zip(operation.names, arguments, strict=True))
    places = operation.data_at or operation.compared_at
    if operation.key == "where" and object in map(type, arguments):
        return
    if len(places) < 2 and not operation.joins:
        return
    if named.get("size", 0) is None:
        arguments[places[-1]] = 0
    role = operation.roles[places[0]]

    def operand(place: int, value: Any) -> Any:
        is_kept = (
            isinstance(value, _Tensor)
            or value is None
            or (is_number(value) and role is not Role.DATA)
        )
        return value if is_kept else _array(as_array(call, operation.names[place], value))

    def cast(place: int, value: Any) -> Any:
        name, is_tensor = operation.names[place], isinstance(value, _Tensor)
        if value is None and operation.joins:
            return None
        if (operation.joins or name == "source") and hasattr(value, "dtype"):
            require_cast(
                call,
                name,
                _wide(_dtype(value.dtype)),
                _wide(dtype),
                named.get("casting", "same_kind"),
            )
        if not is_tensor:
            return (
                value
                if name == "source" and dtype is not RAW_BFLOAT16
                else stored_as(call, name, value, dtype)
            )
        if _dtype(value.dtype) == dtype:
            return value
        if not value.ndim and not operation.joins:
            stored_as(call, name, value.item(), dtype)
        return value.astype("bfloat16" if dtype is RAW_BFLOAT16 else dtype.name)

    if operation.joins:
        pieces = [operand(places[0], piece) for piece in arguments[places[0]]]
        asked = named.get("dtype") or ("dtype" in named and getattr(named["out"], "dtype", None))
        dtype = _dtype(asked) if asked else _promoted([a for a in pieces if a is not None])
        arguments[places[0]] = [cast(places[0], piece) for piece in pieces]
        if named.get("dtype"):
            arguments[operation.names.index("dtype")] = dtype
        return
    deciding = places[:1] if role is Role.DATA else places
    for place in deciding:
        arguments[place] = operand(place, arguments[place])
    values = [arguments[place] for place in deciding]
    dtype = _promoted(values)
    # NumPy's comparisons are exact, but know no bfloat16.
    if role is not Role.COMPARED or any("bfloat16" in str(getattr(a, "dtype", "")) for a in values):
        for place in places:
            arguments[place] = cast(place, arguments[place])


def _record(operation: Operation, plain: list[Any], data: Any, needs: list[bool]) -> Any:
    mask = None if operation.mask_at is None else plain[operation.mask_at]
    # The backward pass gets the mask packed, and safe from later writes.
    mask = mask if operation.mask_at is None or isinstance(mask, MaskBase) else Mask(mask)
    linear, tracked = (
        Linear(operation, plain, data),
        [a for a, n in zip(data, needs, strict=True) if n],
    )
    arrays, dtype = operation.data_of(plain), _dtype(tracked[0].dtype)

    def zeros(shape: Any) -> Any:
        return np.broadcast_to(np.zeros((), dtype), shape)

    constants = [
        a if a is None else zeros(like.shape) for a, like in zip(arrays, linear.like, strict=True)
    ]

    def applied(values: Any) -> tuple[Any, ...]:
        return linear.present(operation.dispatch(*linear.arguments(mask, values)))

    def transpose(*grads: Any) -> tuple[Any, ...]:
        found = linear.transposed(mask, linear.whole(grads), needs, zeros)
        return tuple([grad for grad, need in zip(found, needs, strict=True) if need])

    def tangent(*given: Any) -> tuple[Any, ...]:
        rest = iter(given)
        return applied([next(rest) if n else own for own, n in zip(constants, needs, strict=True)])

    return linear.whole(
        listed(Pxops.apply(lambda *_: applied(arrays), transpose, tangent, *tracked))
    )


class Pxops(paddle.autograd.PyLayer):
    """Of two linear maps each is the other's backward pass, which gives every order."""

    @staticmethod
    def forward(ctx: Any, now: _Map, backward: _Map, forward: _Map, *tensors: Any) -> Any:
        ctx.maps = backward, forward, backward
        ctx.constant = [tensor.stop_gradient for tensor in tensors]
        return _tensor(now(*map(_array, tensors)))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        found = listed(Pxops.apply(*ctx.maps, *grads))
        return tuple([None if c else grad for grad, c in zip(found, ctx.constant, strict=True)])
