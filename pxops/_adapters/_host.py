"""Between another library's tensors in host memory and NumPy's arrays, for whole arguments."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pxops._rules import RAW_BFLOAT16, is_bfloat16

# Their own sums overflow in silence: float16 gradients under a GradScaler do so by design.
quietly = np.errstate(all="ignore")(operator.call)


def as_arrays(value: Any, tensor_type: type, array: Callable[[Any], Any]) -> Any:
    """With each tensor as its `array`, and all bfloat16 in one dtype."""
    if isinstance(value, tensor_type):
        return array(value)
    if isinstance(value, (list, tuple)):
        items = [as_arrays(item, tensor_type, array) for item in value]
        return items if isinstance(value, list) else tuple(items)
    is_small_float = type(value) is np.ndarray and is_bfloat16(value.dtype)
    return value.view(RAW_BFLOAT16) if is_small_float else value


def as_tensors(result: Any, tensor: Callable[[Any], Any], out: Any = None) -> Any:
    """With each new array or scalar as its `tensor`, and `out` as it was given."""
    if type(result) is tuple:
        pairs = zip(result, out or [None] * len(result), strict=True)
        return tuple([as_tensors(own, tensor, target) for own, target in pairs])
    if not isinstance(result, (np.ndarray, np.generic, int)):
        return result
    return tensor(result) if out is None else out
