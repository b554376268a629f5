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

from pxops._adapters._bfloat16 import stored_as, warn_of_overflow
from pxops._adapters._torch._state import has_memory, is_traced, is_tracked
from pxops._backend import DType
from pxops._ops._declare import Operation
from pxops._rules import RAW_BFLOAT16, Call, Role, as_array, is_bfloat16, is_number, source_of

_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TO_NUMPY[torch.bfloat16] = RAW_BFLOAT16
_TO_TORCH: dict[DType, torch.dtype] = {numpy: own for own, numpy in _TO_NUMPY.items()}
DTYPES = frozenset(_TO_NUMPY)
_SHARED_FLOATS = frozenset({torch.float32, torch.float64})
_HALVES = frozenset({torch.float16, torch.bfloat16})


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
                is_unused = operation.size_at is not None and arguments[operation.size_at] is None
                arguments[place] = 0 if is_unused else _stored(function, name, value, dtype)
            elif place == places[0]:
                arguments[place], dtype = operand(function, name, value)
            else:
                arguments[place] = _source(function, name, value, dtype)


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
    if not isinstance(value, torch.Tensor):
        return stored_as(Call(function), name, value, _TO_NUMPY[dtype])
    if value.dtype is dtype:
        return value
    # Looking at the values would make a GPU wait.
    is_seen = value.is_cpu and has_memory(value) and not is_traced([value])
    if is_seen and not value.ndim:
        scalar = converted(function, name, value.item(), dtype)
        return value.to(dtype) if is_tracked([value]) else scalar
    result = value.to(dtype)
    if is_seen and dtype.is_floating_point and torch.promote_types(value.dtype, dtype) is not dtype:
        warn_of_overflow(value.isfinite() > result.isfinite())
    return result


def _source(function: str, name: str, value: Any, dtype: torch.dtype) -> Any:
    """Lists and scalars are weak, however they arrive."""
    if getattr(value, "ndim", 0):
        value, own = operand(function, name, value)
        _require_cast(function, name, own, dtype, "same_kind")
    elif not isinstance(value, torch.Tensor) or value.dtype is not dtype:
        # Only its kind is judged here.
        kind = value.dtype if isinstance(value, torch.Tensor) else None
        probe = value if kind is None else torch.zeros((), dtype=kind, device="cpu").item()
        wide = torch.float64 if dtype.is_floating_point else dtype
        source_of(Call(function), probe, _TO_NUMPY[wide])
    return converted(function, name, value, dtype)


def _stored(function: str, name: str, value: Any, dtype: torch.dtype) -> Any:
    """As `converted`, but a Python number stays one where NumPy and torch convert it alike."""
    if is_number(value) and dtype not in _HALVES:
        return value
    return converted(function, name, value, dtype)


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
        _require_cast(function, name, dtype, target, casting)
    return [
        a.to(target) if isinstance(a, torch.Tensor) else converted(function, name, a, target)
        for a, _ in pairs
    ]


def _require_cast(function: str, name: str, own: Any, target: Any, casting: Any) -> None:
    if own is not target and not _can_cast(own, target, casting):
        raise TypeError(
            f"{function}: Cannot cast {name} from {own} to {target} according to the rule "
            f"{casting!r}"
        )


def _can_cast(source: torch.dtype, target: torch.dtype, casting: Any) -> bool:
    """NumPy's rule between two different dtypes."""
    if torch.bfloat16 in (source, target):
        if casting in ("no", "equiv") or (casting == "safe" and source is torch.float16):
            return False
        # bfloat16 fits where float32 does, and holds the same integer types as float16.
        source = torch.float32 if source is torch.bfloat16 else source
        target = torch.float16 if target is torch.bfloat16 else target
    return bool(np.can_cast(_TO_NUMPY[source], _TO_NUMPY[target], casting))
