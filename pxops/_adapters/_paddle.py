"""Paddle's CPU tensors, seen as NumPy arrays over the same memory. `pxops.paddle` calls this."""

# mypy: allow-untyped-calls, disable-error-code="import-not-found, misc, unused-ignore"

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

from pxops._adapters._host import as_arrays, as_tensors, quietly
from pxops._adapters._linear import Linear, keep_shapes, kept
from pxops._backend import DType
from pxops._ops import stack
from pxops._ops._declare import Operation
from pxops._rules import RAW_BFLOAT16, Call, as_array, is_number, listed, require_cast, stored

_Map = Callable[..., tuple[Any, ...]]
_Tensor: Any = paddle.Tensor
# Those that Paddle computes with. It would take NumPy's uint16 for bfloat16.
_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bBhiqefdFD"}
_DTYPES["bfloat16"] = RAW_BFLOAT16
_SEQUENCES = ("out", "pieces", "gapped")
# Views are Paddle's own, so that it notices writes through them.
_VIEWS = SimpleNamespace(
    slices=lambda tensor, axis: tuple(tensor.unbind(axis)),
    diagonal=lambda tensor, place: tensor.diagonal(*place.arguments),
)


@paddle.jit.marker.force_dynamic
def run(operation: Operation, arguments: list[Any]) -> Any:
    call = operation.call
    if not paddle.in_dynamic_mode():
        raise RuntimeError(f"{call}: a static graph cannot hold pxops; use Paddle's own function")
    for place in operation.read_at:
        is_many = operation.roles[place] in _SEQUENCES and type(arguments[place]) in (list, tuple)
        items = arguments[place] if is_many else [arguments[place]]
        items = [_checked(call, operation.names[place], item) for item in items]
        arguments[place] = items if is_many else items[0]
    views = None
    if operation.gives_view(arguments) and isinstance(arguments[0], _Tensor):
        # Their own gradients lack second derivatives, and some dtypes.
        views = operation.wrapper(Call(call.name, _VIEWS), arguments[0].detach(), *arguments[1:])
    keep_shapes(operation, arguments, _Tensor)
    _align(operation, arguments)
    data, plain = operation.data_of(arguments), _arrays(arguments)
    out = operation.argument(arguments, "out")
    needs = [_is_tracked(item) for item in data]
    if out is not None and (any(needs) or any(map(_is_tracked, listed(out)))):
        raise RuntimeError(f"{call}: autograd cannot follow out=; drop it, or use paddle.no_grad()")
    if operation.transpose and any(needs):
        return _record(operation, plain, data, needs, views)
    result = quietly(operation.serve, *plain) if views is None else views
    result = as_tensors(result, partial(_tensor, call), out)
    for target in () if out is None else listed(result):
        if isinstance(target, _Tensor):
            target._bump_inplace_version()
    return result


def _checked(call: Call, name: str, value: Any) -> Any:
    """A list of tensors becomes one tensor, so that their dtypes and gradients count."""
    if type(value) in (list, tuple):
        items = [item if is_number(item) else _checked(call, name, item) for item in value]
        if any(isinstance(item, _Tensor) for item in items):
            return run(stack.operation, [items, 0, None, None, "same_kind"])  # type: ignore[attr-defined]
    elif isinstance(value, _Tensor):
        if not (value.place.is_cpu_place() and value.is_dense()):
            raise TypeError(f"{call}: {name} must be a dense CPU tensor")
        if _name(value.dtype) not in _DTYPES:
            raise TypeError(f"{call}: {name} is {_name(value.dtype)}; cast it with astype first")
    return value


def _is_tracked(value: Any) -> bool:
    return isinstance(value, _Tensor) and not value.stop_gradient and paddle.is_grad_enabled()


def _arrays(value: Any) -> Any:
    return as_arrays(value, _Tensor, _array)


def _array(tensor: Any) -> Any:
    if tensor.dtype == paddle.bfloat16:
        return np.from_dlpack(tensor.detach().view("int16")).view(RAW_BFLOAT16)
    return np.from_dlpack(tensor.detach())


def _tensor(call: Call, value: Any) -> Any:
    array = as_array(call, "the result", value)
    if array.dtype.kind == "u" and array.itemsize > 1:
        signed = np.dtype(np.int32 if array.itemsize == 2 else np.int64)
        stored(call, "the result", array.max(initial=0), signed)
        array = array.astype(signed)
    if (name := _name(array.dtype)) not in _DTYPES:
        raise TypeError(f"{call}: the result would be {array.dtype}, which Paddle lacks")
    if name == "bfloat16":
        return paddle.from_dlpack(array.view(np.int16)).view("bfloat16")
    # DLPack takes neither another byte order nor memory that is read-only.
    return paddle.from_dlpack(np.require(array, _DTYPES[name], "W"))


def _name(dtype: Any) -> str:
    """Of a dtype of Paddle's or NumPy's, in any of their spellings."""
    if "bfloat16" in str(dtype):
        return "bfloat16"
    return str(dtype).removeprefix("paddle.") if "paddle" in str(dtype) else np.dtype(dtype).name


def _dtype(dtype: Any) -> DType:
    return _DTYPES.get(_name(dtype)) or np.dtype(dtype)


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
    places, asked = operation.data_at or operation.compared_at, named.get("dtype")
    if asked is not None:
        if _name(asked) not in _DTYPES:
            raise TypeError(f"{call}: Paddle cannot compute with dtype {_name(asked)}")
        arguments[operation.names.index("dtype")] = _dtype(asked)
    elif "dtype" in named and operation.joins:
        asked = getattr(named["out"], "dtype", None)
    elif "dtype" in named and getattr(named["out"], "dtype", None) == paddle.int64:
        # NumPy would add uint8 up to uint64.
        is_unsigned = getattr(arguments[places[0]], "dtype", None) == paddle.uint8
        arguments[operation.names.index("dtype")] = np.int64 if is_unsigned else None
    # A bare object stands for an argument that was left out.
    if object in map(type, arguments) or (len(places) < 2 and not operation.joins):
        return
    if named.get("size", 0) is None:
        arguments[places[-1]] = 0
    role = operation.roles[places[0]]

    def operand(place: int, value: Any) -> Any:
        is_kept = (
            isinstance(value, _Tensor) or value is None or (is_number(value) and role != "data")
        )
        return value if is_kept else _arrays(as_array(call, operation.names[place], value))

    def cast(place: int, value: Any) -> Any:
        name, own = operation.names[place], getattr(value, "dtype", None)
        if value is None and operation.joins:
            return None
        if own is not None and (operation.joins or operation.roles[place] == "data"):
            casting = named.get("casting", "same_kind")
            require_cast(call, name, _wide(_dtype(own)), _wide(dtype), casting)
        if role == "data" and dtype.kind in "iu" and "bfloat16" not in str(own):
            # The wrapper knows which values are selected, and so have to fit.
            return value
        if not isinstance(value, _Tensor):
            return stored(call, name, value, dtype)
        if _dtype(own) == dtype:
            return value
        if not value.ndim and not operation.joins:
            stored(call, name, value.item(), dtype)
        return value.astype(_name(dtype))

    if operation.joins:
        pieces = [operand(places[0], piece) for piece in arguments[places[0]]]
        given = [piece for piece in pieces if piece is not None]
        dtype = _promoted(given) if asked is None else _dtype(asked)
        arguments[places[0]] = [cast(places[0], piece) for piece in pieces]
        return
    deciding = places[:1] if role == "data" else places
    for place in deciding:
        arguments[place] = operand(place, arguments[place])
    values = [arguments[place] for place in deciding]
    dtype = _promoted(values)
    # NumPy's comparisons are exact, but know no bfloat16.
    if role != "compared" or any("bfloat16" in str(getattr(a, "dtype", "")) for a in values):
        for place in places:
            arguments[place] = cast(place, arguments[place])


def _record(
    operation: Operation, plain: list[Any], data: Any, needs: list[bool], views: Any
) -> Any:
    mask = kept(operation, operation.selector_of(plain))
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
        values = [next(rest) if need else None for need in needs]
        return applied([z if a is None else a for a, z in zip(values, constants, strict=True)])

    def now(*_: Any) -> tuple[Any, ...]:
        return applied(arrays) if views is None else linear.present(views)

    return linear.whole(_mapped(operation.call, now, transpose, tangent, *tracked))


def _mapped(call: Call, now: _Map, backward: _Map, forward: _Map, *tensors: Any) -> Sequence[Any]:
    """Of two linear maps each is the other's backward pass, which gives every order."""
    results = as_tensors(quietly(now, *_arrays(tensors)), partial(_tensor, call))
    if not any(map(_is_tracked, tensors)):
        return results  # type: ignore[no-any-return]
    return _connected(tensors, results, partial(_mapped, call, backward, forward, backward))


def _connected(inputs: Sequence[Any], results: Sequence[Any], backward: Any) -> list[Any]:
    """The results, with `backward` from their gradients (None if unused) to those of the inputs.

    A PyLayer cannot do this: its node crashes when it runs twice, and refuses `paddle.grad` of some
    of its inputs. So the graph is made of Paddle's own nodes on single numbers. They decide what
    runs and when, and their hooks hand the gradients on.
    """
    dtypes = {at: tensor.dtype for at, tensor in enumerate(inputs) if _is_tracked(tensor)}
    arrived, found = {}, {}

    def collect(at: int, grad: Any) -> Any:
        arrived[at] = grad
        return paddle.ones([], grad.dtype)

    def turn(used: Any) -> Any:
        grads = backward(*[arrived.pop(at) if n else None for at, n in enumerate(used.tolist())])
        found.update({at: grads[at].astype(dtype) for at, dtype in dtypes.items()})
        return paddle.ones([])

    def enter(at: int) -> Any:
        number = paddle.ones([], dtypes[at])
        return _disguised(inputs[at], number, lambda _: found.pop(at)).astype("float32")

    hub = _disguised(reduce(paddle.add, map(enter, dtypes)), paddle.ones([len(results)]), turn)
    # The caller's hooks get a node of their own, on which the gradient is still whole.
    return [
        _alias(_disguised(number.astype(result.dtype), result, partial(collect, at)))
        for at, (number, result) in enumerate(zip(hub.unbind(), results, strict=True))
    ]


def _alias(tensor: Any) -> Any:
    """A new node, which copies in neither direction. `paddle.reshape` would return the tensor."""
    return paddle._C_ops.reshape(tensor, tensor.shape)


def _disguised(source: Any, data: Any, hook: Any) -> Any:
    """`data` in the graph after `source`. `hook` makes the latter's gradient of the former's."""
    tensor = _alias(source)
    tensor._set_impl(data)
    tensor.register_hook(hook)
    return tensor
