"""Torch's promotion and casts, applied before the wrappers could apply NumPy's.

NumPy takes RAW_BFLOAT16 for a record of one integer, so no conversion to or from it may be left
to the wrappers.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from pxops._backend import DType
from pxops._ops._declare import Operation
from pxops._rules import RAW_BFLOAT16, Call, Role, as_array, is_bfloat16, is_number, stored

_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TO_NUMPY[torch.bfloat16] = RAW_BFLOAT16
_TO_TORCH: dict[DType, torch.dtype] = {numpy: own for own, numpy in _TO_NUMPY.items()}
_SHARED_FLOATS = frozenset({torch.float16, torch.float32, torch.float64})


def torch_dtype(function: str, name: str, dtype: DType | torch.dtype) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        found = dtype if dtype in _TO_NUMPY else None
    elif (found := _TO_TORCH.get(dtype)) is None:
        found = torch.bfloat16 if is_bfloat16(dtype) else _TO_TORCH.get(dtype.newbyteorder("="))
    if found is None:
        raise TypeError(f"{function}: {name} has dtype {dtype}, which tensors cannot have here")
    return found


def numpy_dtype(dtype: torch.dtype) -> DType:
    return _TO_NUMPY[dtype]


def aligned(operation: Operation, arguments: list[Any]) -> None:
    """Bring the data among the arguments to one dtype, by the roles that they are declared with."""
    function, names, places = operation.call.name, operation.names, operation.data_at
    role = operation.roles[places[0]] if places else None
    if role is Role.PROMOTED:
        first, second = places
        sides = {names[first]: arguments[first], names[second]: arguments[second]}
        arguments[first], arguments[second] = _promoted_pair(function, **sides)
    elif role is Role.PIECES or role is Role.GAPPED:
        _align_pieces(operation, arguments)
    elif len(places) > 1 or role is Role.VALUE:
        # A function without data gives indices.
        dtype = torch.int64
        for place in places:
            name, value = names[place], arguments[place]
            if operation.roles[place] is Role.VALUE:
                is_unused = "size" in names and arguments[names.index("size")] is None
                arguments[place] = 0 if is_unused else _stored(function, name, value, dtype)
            elif place == places[0]:
                arguments[place], dtype = operand(function, name, value)
            else:
                [arguments[place]] = _in_one_dtype(function, name, [value], dtype)


def _align_pieces(operation: Operation, arguments: list[Any]) -> None:
    function, [place], target = operation.call.name, operation.data_at, None
    options = dict(zip(operation.names, arguments, strict=True))
    if (dtype := options.get("dtype")) is not None:
        asked = dtype if isinstance(dtype, torch.dtype) else np.dtype(dtype)
        target = torch_dtype(function, "the result", asked)
        arguments[operation.names.index("dtype")] = numpy_dtype(target)
    elif "dtype" in options and isinstance(options["out"], (torch.Tensor, np.ndarray)):
        target = torch_dtype(function, "out", options["out"].dtype)
    pieces, casting = arguments[place], options.get("casting", "same_kind")
    given = [piece for piece in pieces if piece is not None]
    rest = iter(_in_one_dtype(function, operation.names[place], given, target, casting))
    arguments[place] = tuple([None if piece is None else next(rest) for piece in pieces])


def operand(function: str, name: str, value: Any) -> tuple[Any, torch.dtype]:
    """A data argument as a tensor or a NumPy array, and its dtype."""
    if not isinstance(value, torch.Tensor):
        value = as_array(Call(function), name, value)
    return value, torch_dtype(function, name, value.dtype)


def converted(function: str, name: str, value: Any, dtype: torch.dtype) -> Any:
    """`value` as it is stored into a tensor of `dtype`. Only a tensor gives a tensor."""
    if isinstance(value, torch.Tensor):
        return value if value.dtype is dtype else value.to(dtype)
    if dtype is not torch.bfloat16:
        return stored(Call(function), name, value, _TO_NUMPY[dtype])
    if type(value) is np.ndarray and is_bfloat16(value.dtype):
        return value.view(RAW_BFLOAT16)
    return _to_bfloat16(stored(Call(function), name, value, np.dtype(np.float32)))


def _stored(function: str, name: str, value: Any, dtype: torch.dtype) -> Any:
    """As `converted`, but a Python number is left to the wrappers where they can convert it."""
    if is_number(value) and dtype is not torch.bfloat16:
        return value
    return converted(function, name, value, dtype)


def _to_bfloat16(single: Any) -> Any:
    """Round to the nearest, ties to even. Under torch.func, torch's cast gives no plain memory."""
    bits = single.view(np.uint32).astype(np.uint64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(single), 0x7FC0, rounded).astype(np.uint16).view(RAW_BFLOAT16)


def _promoted_pair(function: str, **sides: Any) -> list[Any]:
    """Two operands in the dtype of `torch.result_type`, where scalars and 0-d arrays are weak."""
    first, second = sides.values()
    if _keeps_dtype(first, second) or _keeps_dtype(second, first):
        return [first, second]
    values = {name: _number_or_array(function, name, value) for name, value in sides.items()}
    dtype = _promotion(function, torch.result_type, *map(_promoted_as, values.values()))
    has_array = any(not is_number(value) for value in values.values())
    convert = _stored if has_array else converted
    return [convert(function, name, value, dtype) for name, value in values.items()]


def _keeps_dtype(tensor: Any, other: Any) -> bool:
    """The usual cases, in which NumPy promotes as torch does."""
    if not isinstance(tensor, torch.Tensor):
        return False
    if type(other) is float or type(other) is int:
        return tensor.dtype in _SHARED_FLOATS
    return isinstance(other, torch.Tensor) and other.dtype is tensor.dtype


def comparable(function: str, x: Any, name: str, value: Any) -> list[Any]:
    """The sides of a comparison. Torch would wrap an integer that does not fit; these do not."""
    x, dtype = operand(function, "x", x)
    value = _number_or_array(function, name, value)
    if is_number(value):
        is_exact = isinstance(value, int)
    else:
        is_exact = _is_exact(torch_dtype(function, name, value.dtype))
    if is_exact and _is_exact(dtype):
        return [x, value]
    return _promoted_pair(function, x=x, **{name: value})


def _is_exact(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _number_or_array(function: str, name: str, value: Any) -> Any:
    # Torch reads a NumPy scalar as a Python number.
    if isinstance(value, (np.bool_, np.number)) and value.dtype.kind != "m":
        value = value.item()
    return value if is_number(value) else operand(function, name, value)[0]


def _promoted_as(value: Any) -> Any:
    """What stands for `value` in `torch.result_type`, which refuses arrays and large ints."""
    if isinstance(value, np.ndarray):
        dtype = torch_dtype("", "", value.dtype)
        return torch.empty((0,) if value.ndim else (), dtype=dtype, device="cpu")
    return 0 if type(value) is int else value


def _promotion(function: str, rule: Any, *arguments: Any) -> torch.dtype:
    try:
        return torch_dtype(function, "the result", rule(*arguments))
    except RuntimeError as error:
        raise TypeError(f"{function}: {error}") from None


def _in_one_dtype(
    function: str,
    name: str,
    values: Sequence[Any],
    target: torch.dtype | None = None,
    casting: Any = "same_kind",
) -> list[Any]:
    """Operands cast to `target`, or else promoted as by `torch.cat`."""
    seen = {value.dtype if isinstance(value, torch.Tensor) else None for value in values}
    if None not in seen and len(seen if target is None else seen | {target}) <= 1:
        return list(values)
    pairs = [operand(function, name, value) for value in values]
    dtypes = list(dict.fromkeys(dtype for _, dtype in pairs))
    if target is None:
        target = _promotion(function, reduce, torch.promote_types, dtypes)
    for dtype in dtypes:
        if dtype is not target and not _can_cast(dtype, target, casting):
            raise TypeError(
                f"{function}: Cannot cast {name} from {dtype} to {target} according to the rule "
                f"{casting!r}"
            )
    return [converted(function, name, value, target) for value, _ in pairs]


def _can_cast(source: torch.dtype, target: torch.dtype, casting: Any) -> bool:
    """NumPy's rule between two different dtypes."""
    if torch.bfloat16 in (source, target):
        if casting in ("no", "equiv") or (casting == "safe" and source is torch.float16):
            return False
        # bfloat16 fits where float32 does, and holds the same integer types as float16.
        source = torch.float32 if source is torch.bfloat16 else source
        target = torch.float16 if target is torch.bfloat16 else target
    return bool(np.can_cast(_TO_NUMPY[source], _TO_NUMPY[target], casting))
