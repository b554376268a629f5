"""Elements meet by position, which is right only if the labels of their axes agree."""

from typing import Any

import numpy as np

from pxops._ops._declare import Operation
from pxops._rules import MaskBase, as_array, reduced_axes
from pxops._rules._meaning import is_table


def require_agreement(operation: Operation, arguments: list[Any]) -> None:
    call, named = operation.call, dict(zip(operation.names, arguments, strict=True))
    places = (
        operation.masks_at + operation.compared_at + operation.places("indices") + operation.data_at
    )
    if operation.masks_at:
        # A gradient's mask has to suit the arguments of the forward call.
        places = operation.shaped_at + places
    met: dict[tuple[int, str], tuple[str, Any]] = {}
    for place in sorted(places, key=lambda at: operation.names[at] == operation.counted):
        name = operation.names[place]
        for value in arguments[place] if operation.joins else [arguments[place]]:
            labels = _labels(value)
            axes = _axes(operation, named, place, len(labels))
            for axis, kinds in zip(axes, labels, strict=True):
                for kind, own in kinds.items():
                    other, expected = met.setdefault((axis, kind), (name, own))
                    if name == operation.counted != other:
                        own, expected = _counted(operation, named, axis, axes, own, expected)
                    _require_equal(f"{call}: {name} and {other}", kind, axis, own, expected)


def common(ndim: int, sources: Any) -> tuple[dict[str, Any], ...]:
    """The labels of a Mask, to whose shape these were broadcast."""
    found: list[dict[str, Any]] = [{} for _ in range(ndim)]
    for labels in map(_labels, sources):
        for axis, kinds in enumerate(labels, -len(labels)):
            for kind, own in kinds.items():
                _require_equal(
                    "Mask: both sides", kind, axis, own, found[axis].setdefault(kind, own)
                )
    return tuple(found)


def _counted(
    operation: Operation, named: dict[str, Any], axis: int, axes: list[int], own: Any, whole: Any
) -> tuple[Any, Any]:
    """The labels of what has a row for each selected element, and those that it should have."""
    assert operation.mask_at is not None
    name = operation.names[operation.mask_at]
    mask = as_array(operation.call, name, named[name], True)
    if mask.ndim > (1 if _is_leading(operation) and axis == axes[0] else len(axes)):
        # The rows are in C order, and have no axis in common with the mask.
        return (), ()
    along = _axes(operation, named, operation.mask_at, 1) if "axis" in named else axes
    if axis != along[0] or mask.shape != (len(whole),) or not hasattr(whole, "take"):
        return own, whole
    selected = whole.take(np.flatnonzero(mask)[: len(own)])
    return own[: len(selected)], selected


def _labels(value: Any) -> list[dict[str, Any]]:
    """For each axis, its name and its index, as far as it has them."""
    if isinstance(value, MaskBase):
        return list(value._labels or ())
    if hasattr(type(value), "dims"):
        indexes = getattr(value, "indexes", {})
        return [
            {"name": [dim], **({"index": indexes[dim]} if dim in indexes else {})}
            for dim in value.dims
        ]
    if hasattr(type(value), "axes") and hasattr(type(value), "iloc"):
        return [{"index": index} for index in value.axes]
    if is_table(value):
        return [{}, {"index": getattr(value, "column_names", value.columns)}]
    return []


def _axes(operation: Operation, named: dict[str, Any], place: int, ndim: int) -> list[int]:
    """Where an argument's axes lie among those of the call, counted from the end."""
    axis = named.get("axis")
    if operation.roles[place] == "indices" and axis is not None and "mode" in named:
        # The indices stand in for one axis, and the later ones follow them.
        whole = len(np.shape(named[operation.names[operation.shaped_at[0]]])) or 1
        later = whole - 1 - reduced_axes(operation.call, whole, axis)[0]
        return list(range(-ndim - later, -later))
    if ndim and place in operation.masks_at and _is_leading(operation):
        whole = (
            len(np.shape(named["a"])) if "a" in named else len(np.shape(named["rows"])[1:]) + ndim
        )
        return list(range(-whole, ndim - whole))
    if ndim and axis is not None and operation.shaped_at and operation.masks_at:
        others = operation.shaped_at + operation.masks_at
        whole = max(len(np.shape(named[operation.names[at]])) for at in others)
        along = [at - whole for at in reduced_axes(operation.call, max(whole, 1), axis)]
        if place in operation.masks_at and "keepdims" not in named:
            # A condition lies along the axis.
            return along * ndim
        if place in operation.data_at and ndim + len(along) == whole:
            # The gradient of a sum lacks the axes that were added up.
            return [at for at in range(-whole, 0) if at not in along]
    return list(range(-ndim, 0))


def _is_leading(operation: Operation) -> bool:
    """Whether its mask covers the first axes of the data, and not the last."""
    return operation.mask_at == 0 and bool(operation.counted) and "axis" not in operation.names


def _require_equal(subject: str, kind: str, axis: int, a: Any, b: Any) -> None:
    if not (a.equals(b) if hasattr(a, "equals") and hasattr(b, "equals") else list(a) == list(b)):
        raise ValueError(
            f"{subject} disagree in the {kind} of axis {axis}; "
            "line them up first, or pass plain arrays to go by position"
        )
