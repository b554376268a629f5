"""Tensors as arrays and back, and torch's promotion and casts, for kernels and spellings alike.

Compilers trace the casts. NumPy takes RAW_BFLOAT16 for a record of one integer, so no conversion to
or from it may be left to the wrappers.
"""

from contextlib import suppress
from functools import reduce
from math import copysign, frexp, inf
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._state import PLAIN_TYPES, is_concrete, is_tracked
from pxops._backend import DType
from pxops._ops._declare import Operation
from pxops._rules import (
    RAW_BFLOAT16,
    Call,
    as_array,
    compact,
    is_bfloat16,
    stored,
    warn_of_overflow,
)

_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
TO_NUMPY[torch.bfloat16] = RAW_BFLOAT16
_TO_TORCH: dict[DType, torch.dtype] = {numpy: own for own, numpy in TO_NUMPY.items()}
NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat)


def is_exact(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


RANGES = {
    dtype: (info.min, info.max)
    for dtype in TO_NUMPY.keys() - {torch.bool}
    for info in [torch.iinfo(dtype) if is_exact(dtype) else torch.finfo(dtype)]
}


def find_dtype(dtype: Any) -> torch.dtype | None:
    if isinstance(dtype, torch.dtype):
        return dtype if dtype in TO_NUMPY else None
    dtype = np.dtype(dtype)
    return torch.bfloat16 if is_bfloat16(dtype) else _TO_TORCH.get(dtype.newbyteorder("="))


def torch_dtype(function: str, name: str, dtype: Any) -> torch.dtype:
    if (found := find_dtype(dtype)) is None:
        raise TypeError(f"{function}: {name} has dtype {dtype}, which tensors cannot have here")
    return found


def find_promotion(*operands: Any) -> torch.dtype | None:
    """Of two numbers or (dtype, has axes) pairs by `result_type`, or of dtypes as by `cat`."""
    like: Any = [torch.empty([0] * a[1], dtype=a[0]) if type(a) is tuple else a for a in operands]
    with suppress(RuntimeError):
        is_join = isinstance(operands[0], torch.dtype)
        return reduce(torch.promote_types, like) if is_join else torch.result_type(*like)
    return None


def _promotion(call: Context, *operands: Any) -> torch.dtype:
    if (dtype := find_promotion(*operands)) is None:
        raise TypeError(f"{call.name}: Promotion is not supported in torch for {operands}")
    return torch_dtype(call.name, "the result", dtype)


def can_cast(source: torch.dtype, target: torch.dtype, casting: Any = "safe") -> bool:
    """NumPy's rule."""
    if source is not target and torch.bfloat16 in (source, target):
        if casting in ("no", "equiv") or (casting == "safe" and source is torch.float16):
            return False
        # bfloat16 fits where float32 does, and holds the same integer types as float16.
        source = torch.float32 if source is torch.bfloat16 else source
        target = torch.float16 if target is torch.bfloat16 else target
    return bool(np.can_cast(TO_NUMPY[source], TO_NUMPY[target], casting))


def require_cast(call: Context, name: str, own: Any, target: Any, rule: Any = "same_kind") -> None:
    words = "Cannot cast {} from {} to {} according to the rule '{}'"
    call.require(can_cast(own, target, rule), words, name, own, target, rule, kind=TypeError)


def wrapped(function: str, result: Any) -> Tensor:
    """A NumPy array or scalar as a tensor over the same memory."""
    dtype = torch_dtype(function, "the result", (array := np.asarray(result)).dtype)
    if dtype is torch.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(dtype)
    return torch.from_numpy(array.astype(TO_NUMPY[dtype], copy=False))


def unwrapped(function: str, tensor: Tensor, is_written: bool = False) -> Any:
    if torch_dtype(function, "a tensor", tensor.dtype) is torch.bfloat16:
        bits = tensor.resolve_neg().view(torch.int16)
        return unwrapped(function, bits, is_written).view(RAW_BFLOAT16)
    # `numpy()` forbids resizing the storage ever after, so plain inputs go through DLPack.
    if is_written or tensor.is_conj() or tensor.is_neg() or type(tensor) not in PLAIN_TYPES:
        # On the CPU, `force` only detaches and resolves what is lazy.
        return tensor.numpy(force=True)
    # `Tensor.__dlpack__` takes three times as long, and refuses autograd.
    return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: to_dlpack(tensor)))


def operand(call: Context, name: str, value: Any) -> tuple[Any, torch.dtype]:
    """A data argument as a tensor or a NumPy array, and its dtype."""
    if not isinstance(value, Tensor):
        if torch.compiler.is_dynamo_compiling():
            value = torch.as_tensor(np.asarray(value))
        else:
            value = as_array(Call(call.name), name, value)
    return value, torch_dtype(call.name, name, value.dtype)


def as_tensor(call: Context, name: str, value: Any) -> Tensor:
    value = operand(call, name, value)[0]
    if isinstance(value, Tensor):
        return value
    # A tensor cannot have every layout of an array.
    return wrapped(call.name, np.array(compact(value))).expand(value.shape)


def scalar(number: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    # The sign makes an int of a bool, which TorchScript cannot trace here.
    return torch.full((), +number, dtype=dtype, device=device)


def element(call: Context, name: str, value: Any, dtype: torch.dtype) -> Any:
    """The number that NumPy would store. Torch lets -1 wrap, and refuses to round to infinity."""
    if dtype is torch.bool:
        return bool(value)
    low, high = RANGES[dtype]
    if isinstance(value, complex):
        if not dtype.is_complex:
            raise TypeError(f"{call.name}: cannot store {name} as {dtype}: it is a complex number")
        return complex(*[element(call, name, part, dtype) for part in (value.real, value.imag)])
    if isinstance(low, int):
        if value != value:
            raise ValueError(f"{call.name}: cannot store {name} as {dtype}: it is NaN")
        if not low - 1 < value < high + 1:
            raise OverflowError(f"{call.name}: cannot store {name} as {dtype}: it is out of bounds")
        return value if isinstance(value, torch.SymInt) else int(value)
    if not (0 < abs(value) < inf and (dtype.itemsize == 2 or abs(value) > high)):
        return value * 1.0
    # Torch and NumPy take a double to bfloat16 through float32, but only torch to float16.
    near = _nearest(_nearest(value, torch.float32) if dtype is torch.bfloat16 else value, dtype)
    if abs(near) > high and not torch.compiler.is_dynamo_compiling():
        warn_of_overflow(np.True_)
    return copysign(inf if abs(near) > high else near, value)


def _nearest(value: float, dtype: torch.dtype) -> float:
    """As if the dtype had no greatest number."""
    info, value = torch.finfo(dtype), min(abs(value), 2.0**200)
    step = max(2.0 ** (frexp(value)[1] - 1), info.tiny) * info.eps
    return round(value / step) * step


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounded once. Torch takes a double to a half through float32."""
    if x.dtype is torch.float64 and dtype in (torch.float16, torch.bfloat16):
        own = x.detach()
        step = 2.0 ** (own.abs().clamp(2.0**-126, 2.0**127).log2().floor() - 14)
        # Whatever lies between two steps goes to their middle, which is no tie and fits float32.
        excess = own - ((own / step).floor() + (own / step).ceil()) * step / 2
        x = x - torch.where(excess == excess, excess, torch.zeros_like(excess))
    return x.to(dtype)


def fitted(call: Context, name: str, value: Tensor, dtype: Any, is_used: Any = True) -> Tensor:
    """`value` in `dtype`. If that is a change, they are integers, which must fit where used."""
    if value.dtype is dtype:
        return value
    wide = value.long() if (is_whole := is_exact(value.dtype)) else value.double().trunc()
    # What wraps in int64 fits no other dtype than its own.
    low, high = 0 if value.dtype is torch.uint64 else RANGES[dtype][0], RANGES[dtype][1]
    fits = (wide >= low) & (wide <= min(high, 2**63 - 1) if is_whole else wide < high + 1.0)
    words = f"cannot store {name} as {dtype}: it is out of bounds"
    call.values(~(~fits & is_used), OverflowError, words)
    return value.to(dtype)


def _number_or_array(call: Context, name: str, value: Any) -> Any:
    # Torch reads a NumPy scalar as a Python number.
    if isinstance(value, (np.bool_, np.number)) and not isinstance(value, np.timedelta64):
        value = value.item()
    return value if type(value) in NUMBERS else operand(call, name, value)[0]


def _stored(call: Context, name: str, value: Any, dtype: torch.dtype) -> Any:
    """`value` in `dtype`, or as a number that it holds.

    Integers on the host that may not fit stay as they are, since only those that are used have to.
    """
    if type(value) in NUMBERS:
        return element(call, name, value, dtype)
    if not (isinstance(value, Tensor) or torch.compiler.is_dynamo_compiling()):
        return stored(Call(call.name), name, value, TO_NUMPY[dtype])
    for item in value if isinstance(value, (list, tuple)) else [value]:
        if item is None or isinstance(item, str):
            raise TypeError(f"{call.name}: cannot store {name} as {dtype}: {item!r} is no number")
    is_weak, value = not getattr(value, "ndim", 0), as_tensor(call, name, value)
    if value.dtype is dtype:
        return value
    # Looking at the values would make a GPU wait.
    is_seen = value.is_cpu and is_concrete(value)
    if is_weak:
        number = element(call, name, value.item() if is_seen else _kind(value.dtype), dtype)
        if is_seen and not is_tracked([value]):
            return number
        # A Python integer becomes a float through a double.
        if value.dtype in (torch.int64, torch.uint64) and not (is_exact(dtype) or value.is_mps):
            value = value.double()
    is_narrowed = not can_cast(value.dtype, dtype)
    if is_narrowed and value.is_cpu and type(_kind(dtype)) is int:
        if value.ndim and is_exact(value.dtype):
            return value
        if is_weak:
            return fitted(call, name, value, dtype)
    result = rounded(value, dtype) if dtype is torch.float16 else value.to(dtype)
    if is_narrowed and is_seen and not is_weak and dtype.is_floating_point:
        warn_of_overflow(value.isfinite() > result.isfinite())
    return result


def _kind(of: Any) -> Any:
    """A small Python number of the kind of a number or a dtype."""
    if isinstance(of, torch.dtype):
        return 1j if of.is_complex else 0.0 if of.is_floating_point else of is torch.bool or 0
    return {bool: True, complex: 1j, int: 0, torch.SymInt: 0}.get(type(of), 0.0)


def _source(call: Context, name: str, value: Any, dtype: torch.dtype) -> Any:
    """Of lists and scalars only the kind counts, however they arrive."""
    is_weak = not getattr(value, "ndim", 0)
    seen, own = (value, torch.int64) if type(value) is int else operand(call, name, value)
    is_integer = type(_kind(own)) is int and dtype is not torch.bool
    if not (is_weak and (is_integer or (isinstance(value, (list, tuple)) and not value))):
        require_cast(call, name, own, dtype)
    found = _stored(call, name, value if is_weak or isinstance(value, Tensor) else seen, dtype)
    # As an array, a list that has yet to fit would no longer be weak.
    is_unfitted = is_weak and is_integer and is_exact(dtype) and getattr(found, "shape", None)
    return value if is_unfitted else found


def promoted(call: Context, names: Any, *sides: Any) -> tuple[list[Any], torch.dtype]:
    """Two operands in the dtype of `torch.result_type`, where scalars and 0-d arrays are weak."""
    values = [_number_or_array(call, names[at], side) for at, side in enumerate(sides)]
    kinds = [_kind(a) if type(a) in NUMBERS else (find_dtype(a.dtype), a.ndim > 0) for a in values]
    dtype = _promotion(call, *kinds)
    return [_stored(call, names[at], a, dtype) for at, a in enumerate(values)], dtype


def comparable(call: Context, x: Any, name: str, value: Any) -> tuple[list[Any], torch.dtype]:
    """The sides of a comparison. Torch would wrap an integer that does not fit; these do not."""
    (x, dtype), value = operand(call, "x", x), _number_or_array(call, name, value)
    own = _kind(value if type(value) in NUMBERS else find_dtype(value.dtype))
    if isinstance(own, int) and is_exact(dtype):
        return [x, value], dtype
    return promoted(call, ("x", name), x, value)


def aligned(call: Context, operation: Operation, arguments: list[Any]) -> Any:
    """Bring the data to one dtype, by their roles, and return that. `dtype=` becomes torch's."""
    at = operation.names.index("dtype") if "dtype" in operation.names else None
    if at and arguments[at] is not None:
        arguments[at] = torch_dtype(call.name, "the result", arguments[at])
    dtype = _common(call, operation, arguments)
    if at and arguments[at] is None and not operation.joins:
        for_integers = torch.int64 if operation.spelling is np.sum else torch.get_default_dtype()
        arguments[at] = for_integers if is_exact(dtype) else dtype
    return dtype


def _common(call: Context, operation: Operation, arguments: list[Any]) -> Any:
    names, places, data = operation.names, operation.data_at, operation.data_of(arguments)
    own = [a.dtype for a in data if isinstance(a, Tensor)]
    is_cast = operation.joins and any(arguments[a] is not usual for a, usual in operation.options)
    if len(own) == len(data) and len(set(own)) == 1 and not is_cast:
        return torch_dtype(call.name, names[places[0]], own[0])
    if operation.joins:
        return _align_pieces(call, operation, arguments)
    if operation.compared_at:
        return _align_sides(call, operation, arguments)
    if "promoted" in operation.roles:
        x, y = places
        (arguments[x], arguments[y]), dtype = promoted(call, (names[x], names[y]), *data)
        return dtype
    # A function without data gives indices.
    dtype = torch.int64
    for place in places:
        name, value = names[place], arguments[place]
        if operation.roles[place] == "value":
            is_unused = operation.argument(arguments, "size", 0) is None
            arguments[place] = 0 if is_unused else _stored(call, name, value, dtype)
        elif place == places[0]:
            arguments[place], dtype = operand(call, name, value)
        else:
            arguments[place] = _source(call, name, value, dtype)
    return dtype


def _align_sides(call: Context, operation: Operation, arguments: list[Any]) -> Any:
    """Of a comparison. If its bounds would differ in dtype they stay, and this gives None."""
    x_at, *bounds_at = operation.compared_at
    found = [comparable(call, arguments[x_at], operation.names[a], arguments[a]) for a in bounds_at]
    if found[0][1] is not found[-1][1]:
        return None
    for at, place in enumerate(bounds_at):
        arguments[x_at], arguments[place] = found[at][0]
    return found[0][1]


def _align_pieces(call: Context, operation: Operation, arguments: list[Any]) -> Any:
    """Cast to the dtype that is asked for, or else promoted as by `torch.cat`."""
    options = dict(zip(operation.names, arguments))  # noqa: B905
    [place], target, out = operation.data_at, options.get("dtype"), options["out"]
    name, casting = operation.names[place], options.get("casting", "same_kind")
    if "dtype" in options and isinstance(out, (Tensor, np.ndarray)):
        if target is not None:
            raise TypeError(f"{call.name}: only takes `out` or `dtype` as an argument, not both")
        target = torch_dtype(call.name, "out", out.dtype)
    given, has_gaps = arguments[place], "gapped" in operation.roles
    pairs = [(a, None) if a is None and has_gaps else operand(call, name, a) for a in given]
    dtypes = list({dtype: None for _, dtype in pairs if dtype is not None})
    if target is None and dtypes:
        target = dtypes[0] if len(dtypes) == 1 else _promotion(call, *dtypes)
    for dtype in dtypes:
        require_cast(call, name, dtype, target, casting)
    arguments[place] = tuple(
        [a if own in (None, target) else as_tensor(call, name, a).to(target) for a, own in pairs]
    )
    return target
