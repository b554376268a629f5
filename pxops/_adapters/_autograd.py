"""HIPS autograd: one primitive, whose derivatives come from the declarations."""

# mypy: disable-error-code="import-untyped, import-not-found, untyped-decorator"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from pxops._adapters._linear import Linear, keep_shapes, kept
from pxops._ops._declare import Operation


def run(operation: Operation, arguments: list[Any]) -> Any:
    # A list that is being differentiated is boxed as a whole.
    data = [
        anp.array(a) if isbox(a) and not hasattr(a, "shape") else a
        for a in operation.data_of(arguments)
    ]
    plain = [tuple(map(getval, a)) if type(a) is tuple else getval(a) for a in arguments]
    keep_shapes(operation, plain, np.ndarray)
    if operation.argument(arguments, "out") is not None:
        raise TypeError(f"{operation.name}: autograd cannot follow a write; drop out=")
    if operation.transpose is None or not any(map(isbox, data)):
        return operation.dispatch(*plain)
    linear = Linear(operation, plain, data)
    return linear.whole(_applied(linear, kept(operation, operation.selector_of(plain)), *data))


@primitive
def _applied(linear: Linear, mask: Any, *data: Any) -> tuple[Any, ...]:
    return linear.present(linear.operation.dispatch(*linear.arguments(mask, data)))


def _backward(places: Sequence[int], results: Any, arguments: Any, _: Any) -> Any:
    linear, mask, *data = arguments
    needs, dtype = [at + 2 in places for at in range(len(data))], results[0].dtype
    dtypes = [anp.result_type(getval(data[at - 2])) for at in places]

    def gradients(grads: Any) -> list[Any]:
        found = linear.transposed(mask, linear.whole(grads), needs, lambda s: np.zeros(s, dtype))
        return [_cast(found[at - 2], own) for at, own in zip(places, dtypes, strict=True)]

    return gradients


def _cast(grad: Any, dtype: np.dtype[Any]) -> Any:
    grad = grad if dtype.kind == "c" or grad.dtype.kind != "c" else anp.real(grad)
    return grad if grad.dtype == dtype else grad.astype(dtype)


def _forward(places: Sequence[int], tangents: Any, results: Any, arguments: Any, _: Any) -> Any:
    linear, mask, *data = arguments
    own = dict(zip(places, tangents, strict=True))
    zeros = [a if a is None else np.zeros(np.shape(getval(a)), results[0].dtype) for a in data]
    return _applied(linear, mask, *[own.get(at + 2, zero) for at, zero in enumerate(zeros)])


defvjp_argnums(_applied, _backward)
defjvp_argnums(_applied, _forward)
