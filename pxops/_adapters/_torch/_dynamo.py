"""What a public function does while torch.compile traces it. Only then is this imported."""

from __future__ import annotations

from operator import and_, or_, xor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pxops._adapters._torch import _dtypes, _spelled
from pxops._adapters._torch._checks import Context
from pxops._adapters._torch._state import eager, is_onnx_export
from pxops._adapters._torch._steps import SPELLINGS
from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import is_custom, mask_of

# These ask about dtypes and settings, which the compiler knows.
for _question in (_dtypes.find_dtype, _dtypes.find_promotion, _dtypes.can_cast, is_onnx_export):
    torch.compiler.assume_constant_result(_question)


def traced(operation: Operation, arguments: list[Any]) -> Any:
    operands = [value.truth if isinstance(value, GraphMask) else value for value in arguments]
    read = [operands[place] for place in operation.read_at + operation.shaped_at]
    items = [item for v in read for item in (v if isinstance(v, (list, tuple)) else (v,))]
    tensors, spelling = [a for a in items if isinstance(a, Tensor)], SPELLINGS[operation.key]
    # The compiler cannot see into a Mask, and would drop what a MaskedArray or a Series adds.
    others = [a for a in items if not isinstance(a, Tensor) and type(a) is not np.ndarray]
    opaque = [a for a in others if a is not None and hasattr(type(a), "__array__")]
    # After a break in the graph, it may leave this function to the interpreter.
    if not (torch.compiler.is_dynamo_compiling() and tensors) or opaque:
        return _untraced(operation.serve, *operands)
    is_sized = operation.argument(arguments, "size") is not None
    if _breaks_graph(operation.counted == "result" and not is_sized, spelling.makes_bits):
        # So the kernels may as well do it.
        return _untraced(operation.serve, *operands)

    def run(*given: Any) -> Any:
        call, own = Context(operation.name), list(given)
        _spelled.is_recorded_write(operation, own)
        return _spelled.run(call, operation, own, tensors, _dtypes.aligned(call, operation, own))

    return operation.intercept(run, *operands) if operation.intercept else run(*operands)


@eager
def _untraced(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


@torch.compiler.assume_constant_result
def _breaks_graph(counts: bool, makes_mask: bool) -> bool:
    """Whether a call with such a result would. With `fullgraph=True`, nothing does."""
    if torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().one_graph:
        return False
    return makes_mask or (counts and not torch._dynamo.config.capture_dynamic_output_shape_ops)


def _borrowed(method: Any) -> Any:
    """Once the graph has returned a GraphMask, it serves through a real Mask."""

    def own(self: GraphMask, *arguments: Any, **named: Any) -> Any:
        mask = self.truth if torch.compiler.is_dynamo_compiling() else Mask(self.truth)
        return method(mask, *arguments, **named)

    return own


def _lifted(function: Any) -> Any:
    return lambda *sides: GraphMask(function(*[getattr(side, "truth", side) for side in sides]))


class GraphMask:
    """A Mask that is made inside a single graph, where no compiled class can be."""

    __array_ufunc__, __bool__, __invert__ = None, Mask.__bool__, _lifted(torch.logical_not)
    __and__, __or__, __xor__ = __rand__, __ror__, __rxor__ = tuple(map(_lifted, (and_, or_, xor)))
    compress, decompress = _borrowed(Mask.compress), _borrowed(Mask.decompress)
    to_bits, __array__ = _borrowed(Mask.to_bits), _borrowed(Mask.__array__)
    reshape = _lifted(lambda truth, *shape: truth.reshape(*shape))

    def __init__(self, truth: Tensor) -> None:
        self.truth, self.shape = truth, tuple(truth.shape)
        self.ndim, self.size = truth.ndim, truth.numel()

    def any(self, axis: Any = None) -> Any:
        return self.count > 0 if axis is None else GraphMask(self.truth.any(axis))

    def all(self, axis: Any = None) -> Any:
        return self.count == self.size if axis is None else GraphMask(self.truth.all(axis))

    @property
    def count(self) -> Any:
        return self.truth.sum().item()


def _mask_of(cls: Any, bits: Any, *sources: Any) -> Any:
    return GraphMask(bits) if isinstance(bits, Tensor) else _untraced(mask_of, cls, bits, *sources)


torch.compiler.substitute_in_graph(mask_of, skip_signature_check=True)(_mask_of)
torch.compiler.substitute_in_graph(is_custom, skip_signature_check=True)(lambda _: False)
