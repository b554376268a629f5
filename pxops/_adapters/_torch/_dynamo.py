"""What a public function does while torch.compile traces it. Only then is this imported."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch import _twins
from pxops._adapters._torch._compile import by_twin, device_of
from pxops._adapters._torch._state import eager
from pxops._ops import Mask, _compress, _packing
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, mask_of

# The length of their result is a count, unless they have a `size`.
_COUNTING = ("masked_select", "compress", "nonzero", "flatnonzero")


def traced(operation: Operation, arguments: list[Any]) -> Any:
    operands = [value.truth if isinstance(value, GraphMask) else value for value in arguments]
    items = [item for v in operands for item in (v if isinstance(v, (list, tuple)) else (v,))]
    tensors, key = [item for item in items if isinstance(item, Tensor)], operation.key
    # After a break in the graph, the compiler may leave this function to the interpreter.
    is_compiled = torch.compiler.is_dynamo_compiling()
    if not (is_compiled and tensors) or any(isinstance(item, MaskBase) for item in items):
        return _untraced(operation.serve, *operands)
    is_sized = operation.size_at is not None and arguments[operation.size_at] is not None
    breaks = key in _COUNTING and not is_sized and not _captures_counts()
    if (breaks or operation.makes_bits) and not _is_one_graph():
        # The graph would break anyway, so the kernels may as well do it.
        return _untraced(operation.serve, *operands)
    if key == "where" and type(arguments[1]) is type(arguments[2]) is object:
        return _twins.nonzero(tensors[0].bool())
    return by_twin(operation, operands, device_of(tensors))


@eager
def _untraced(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


@torch.compiler.assume_constant_result
def _is_one_graph() -> bool:
    """Whether a break in the graph is an error. Without this private hook, take it for one."""
    try:
        return bool(torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().one_graph)
    except AttributeError:
        return True


@torch.compiler.assume_constant_result
def _captures_counts() -> bool:
    return bool(torch._dynamo.config.capture_dynamic_output_shape_ops)


class GraphMask:
    """A Mask that is made inside a single graph, where no compiled class can be."""

    __array_ufunc__ = None

    def __init__(self, truth: Tensor) -> None:
        self.truth, self.shape = truth, tuple(truth.shape)
        self.ndim, self.size = truth.ndim, truth.numel()

    def _operand(self) -> Any:
        """Once the graph has returned it, it serves through a real Mask."""
        return self.truth if torch.compiler.is_dynamo_compiling() else Mask(self.truth)

    def compress(self, a: Any, *, out: Any = None) -> Any:
        return _compress.compress_rows(self._operand(), a, out=out)

    def decompress(self, rows: Any, fill_value: Any = 0, *, out: Any = None) -> Any:
        return _compress.decompress_rows(self._operand(), rows, fill_value, out=out)

    def to_bits(self) -> Any:
        return _packing.to_bits(self._operand())

    def reshape(self, *shape: Any) -> GraphMask:
        return GraphMask(self.truth.reshape(*shape))

    @property
    def count(self) -> Any:
        return self.truth.sum().item()

    def __invert__(self) -> GraphMask:
        return GraphMask(~self.truth)

    def __and__(self, other: Any) -> GraphMask:
        return GraphMask(self.truth & getattr(other, "truth", other))

    def __or__(self, other: Any) -> GraphMask:
        return GraphMask(self.truth | getattr(other, "truth", other))

    def __xor__(self, other: Any) -> GraphMask:
        return GraphMask(self.truth ^ getattr(other, "truth", other))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    any, all, __bool__ = Mask.any, Mask.all, Mask.__bool__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(Mask(self.truth), dtype)


def _mask_of(cls: Any, bits: Any) -> Any:
    return GraphMask(bits) if isinstance(bits, Tensor) else _untraced(mask_of, cls, bits)


torch.compiler.substitute_in_graph(mask_of, skip_signature_check=True)(_mask_of)
