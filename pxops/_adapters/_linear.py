"""Once its mask or indices are fixed, every differentiable function is linear in its data.

So one rule serves them all in any autograd: the backward pass is the declared transpose, and the
tangent is the function itself.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np

from pxops._ops import Mask
from pxops._ops._declare import Operation
from pxops._rules import MaskBase, as_shaped, listed, shape_of


def keep_shapes(operation: Operation, arguments: list[Any], array_type: type) -> None:
    """Of the arguments whose shape is read, keep only that. An array's own may be symbolic."""
    for place in operation.shaped_at:
        name, is_many = operation.names[place], operation.roles[place] == "shapes"
        shapes = [
            shape_of(a if isinstance(a, array_type) else as_shaped(operation.name, name, a))
            for a in (arguments[place] if is_many else [arguments[place]])
        ]
        like = tuple([SimpleNamespace(shape=shape) for shape in shapes])
        arguments[place] = like if is_many else like[0]


def kept(operation: Operation, given: Any) -> Any:
    """For the backward pass: the mask packed, or the indices, and safe from later writes."""
    if operation.mask_at is None or isinstance(given, MaskBase):
        return deepcopy(given)
    # A scalar may join arrays on a GPU, and a host Mask may not.
    return mask if (mask := Mask(given)).shape else np.asarray(mask)


class Linear:
    """A call as a function of its mask and data. It holds no array, so a graph may keep it."""

    __slots__ = ("gaps", "like", "operation", "template")

    def __init__(self, operation: Operation, arguments: Sequence[Any], data: Sequence[Any]) -> None:
        """The arguments have been through `keep_shapes`."""
        self.operation, self.template = operation, list(arguments)
        for place in operation.read_at:
            self.template[place] = None
        # The caller may go on to change a list of axes.
        self.template = [deepcopy(a) if hasattr(a, "__setitem__") else a for a in self.template]
        shapes = [
            np.shape(a) if type(a) in (list, tuple) else getattr(a, "shape", ()) for a in data
        ]
        self.like = [SimpleNamespace(shape=tuple(shape)) for shape in shapes]

    def arguments(self, mask: Any, data: Sequence[Any]) -> list[Any]:
        operation, values = self.operation, self.template.copy()
        if operation.selector_at is not None:
            values[operation.selector_at] = mask
        for place, item in zip(operation.data_at, data, strict=False):
            values[place] = tuple(data) if operation.joins else item
        return values

    def present(self, result: Any) -> tuple[Any, ...]:
        """The arrays of a result, for an autograd that cannot carry None."""
        self.gaps = [own is None for own in result] if type(result) is tuple else None
        return tuple([own for own in listed(result) if own is not None])

    def whole(self, arrays: Any) -> Any:
        """The inverse of `present`."""
        rest = iter(arrays)
        if self.gaps is None:
            return next(rest)
        return tuple([None if is_gap else next(rest) for is_gap in self.gaps])

    def transposed(
        self, mask: Any, grad: Any, needs: Sequence[bool], zeros: Callable[..., Any]
    ) -> Sequence[Any]:
        """The data's gradients. `grad` is a tuple if the result is, and may have gaps then."""
        operation, values = self.operation, self.arguments(mask, self.like)
        saved = SimpleNamespace(zeros=zeros, **dict(zip(operation.names, values, strict=True)))
        if operation.shaped_at and type(grad) is tuple:
            # A gradient function has a result for each of these.
            shapes = [like.shape for at in operation.shaped_at for like in listed(values[at])]
            grad = [zeros(s) if g is None else g for g, s in zip(grad, shapes, strict=True)]
        assert operation.transpose is not None
        return listed(operation.transpose(saved, grad, needs))
