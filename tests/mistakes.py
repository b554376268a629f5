"""Calls that must be refused, with the error's type and the words that it must contain."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from cases import Case, call
from numpy.exceptions import AxisError

import pxops as px


class Mistake(NamedTuple):
    kind: type | tuple
    words: tuple
    case: Case


def refused(kind, words, *args, **kwargs):
    """`words` are separated by bars."""
    return Mistake(kind, tuple(words.split("|")), call(*args, **kwargs))


def repeated(*shape, dtype="f4"):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)


x, v, w = np.ones((2, 3), "f4"), np.ones(3, "f4"), np.ones(4, "f4")
mask, flat = np.array([[True, False, True], [True, True, False]]), np.array([True, False, True])
at = np.array([0, 1])
u8, times = np.ones(3, "u1"), np.zeros((2, 3), "M8[s]")

SHAPES = [
    refused(ValueError, "broadcast|(2, 3)|y (4,)", "where", mask, x, w),
    refused(ValueError, "both or neither", "where", mask, x),
    refused(ValueError, "broadcast|y (4,)", "where_grad", mask, x, w, x),
    refused(ValueError, "out_grad|(3,)|(2, 3)", "where_grad", mask, x, x, v),
    refused(ValueError, "broadcast|x (4,)|mask (2, 3)", "masked_fill", w, mask, 0),
    refused(ValueError, "value|(2, 3)|(3,)", "masked_fill", v, flat, x),
    refused(ValueError, "value|(2, 3)|(3,)", "masked_fill_grad", v, flat, x, v),
    refused(ValueError, "out_grad|(3, 2)|(2, 3)", "masked_fill_grad", x, mask, 0, x.T),
    refused(ValueError, "broadcast|x (3, 2)|mask (2, 3)", "masked_select", x.T.copy(), mask),
    refused(ValueError, "size|-1", "masked_select", x, mask, size=-1),
    refused(ValueError, "fill_value|(3,)", "masked_select", x, mask, size=3, fill_value=v),
    refused(ValueError, "out_grad|3|4", "masked_select_grad", x, mask, v),
    refused(ValueError, "out_grad|4|2", "masked_select_grad", v, flat, w),
    refused(ValueError, "out_grad|0|4", "masked_select_grad", x, mask, v[:0]),
    refused(ValueError, "out_grad|(2, 2)|4", "masked_select_grad", x, mask, w.reshape(2, 2)),
    refused(ValueError, "out_grad|4|size|5", "masked_select_grad", x, mask, w, size=5),
    refused(ValueError, "source|3|4", "masked_scatter", x, mask, v),
    refused(ValueError, "source|3|4", "masked_scatter", x, flat, v),
    refused(ValueError, "source|3|4", "masked_scatter_grad", x, mask, v, x),
    refused(ValueError, "out_grad|(3,)|(2, 3)", "masked_scatter_grad", x, mask, w, v),
    refused(ValueError, "condition must be a 1-d|(2, 3)", "compress", mask, x),
    refused(ValueError, "condition must be a 1-d|()", "compress", True, x),
    refused(IndexError, "out of bounds for axis 0 with size 2", "compress", flat, x, 0),
    refused(IndexError, "out of bounds|size 2", "compress", flat, v[:2]),
    refused(IndexError, "out of bounds|size 2", "compress_grad", flat, x, x, 0),
    refused(ValueError, "out_grad|(2, 3)|(2, 2)", "compress_grad", flat, x, x, 1),
    refused(IndexError, "index 3|out of bounds for axis 1 with size 3", "take", x, at + 2, -1),
    refused(IndexError, "index -7|out of bounds for axis 0 with size 6", "take", x, at - 7),
    refused(IndexError, f"index {-(2**63)}|size 3", "take", v, np.array([0, -(2**63)])),
    refused(IndexError, f"index {2**64 - 1}|size 3", "take", v, np.array([0, 2**64 - 1], "u8")),
    refused(IndexError, "non-empty take from an empty", "take", v[:0], at, mode="wrap"),
    refused(IndexError, "index 3|axis 0 with size 3", "take_grad", v, at + 2, v[:2]),
    refused(IndexError, "index 3|axis 1 with size 3", "take_along_axis", x, at[None] + 2),
    refused(IndexError, "index -4|size 3", "take_along_axis_grad", v, at - 4, v[:2]),
    refused(IndexError, "broadcast|(2, 1)|(3, 2)", "take_along_axis", x, np.stack([at] * 3)),
    refused(IndexError, "must be an integer array|float32", "take_along_axis", v, v),
    refused(IndexError, "must be an integer array|bool", "take_along_axis", v, flat),
    refused(ValueError, "same number of dimensions|(2,)|(2, 3)", "take_along_axis", x, at),
    refused(ValueError, "mode|'nearest'", "take", v, at, mode="nearest"),
    refused(ValueError, "fill_value|(3,)", "take", v, at, mode="fill", fill_value=v),
    refused(ValueError, "out_grad|(3,)|(2, 3)", "take_grad", x, at, v, 0),
    refused(ValueError, "out_grad|(3,)|(2,)", "take_along_axis_grad", v, at, v),
    refused(ValueError, "0d arrays", "nonzero", np.array(True)),
    refused(ValueError, "size|-2", "flatnonzero", x, size=-2),
    refused(ValueError, "duplicate", "count_nonzero", x, (0, -2)),
    refused(ValueError, "need at least one array", "stack", []),
    refused(ValueError, "same shape|(3,)|(4,)", "stack", [v, w]),
    refused(ValueError, "same shape|(2, 3)|(3, 2)", "stack", [x, x.reshape(3, 2)]),
    refused(ValueError, "at least 1-d", "stack_grad", np.array(1.0)),
    refused(ValueError, "at least 1-d", "unstack", np.array(1.0)),
    refused(ValueError, "out_grads", "unstack_grad", [None, None]),
    refused(ValueError, "out_grads", "unstack_grad", []),
    refused(ValueError, "same shape|(3,)|(4,)", "unstack_grad", [v, None, w]),
    refused(ValueError, "need at least one array", "concatenate", []),
    refused(ValueError, "zero-dimensional", "concatenate", [np.array(1), np.array(2)]),
    refused(ValueError, "same number of dimensions|index 1", "concatenate", [x, v]),
    refused(ValueError, "match exactly|size 3|size 2", "concatenate", [x, x.reshape(3, 2)]),
    refused(ValueError, "out_grad|(4,)|(7,)", "concatenate_grad", [v, w], w),
    refused(ValueError, "x must|()", "diag_embed", np.array(1.0)),
    refused(ValueError, "dim1 and dim2", "diag_embed", v, 0, -1, 1),
    refused(ValueError, "out_grad|(2, 3)|square", "diag_embed_grad", x),
    refused(ValueError, "out_grad|(2, 2)|3", "diag_embed_grad", x[:, :2], 3),
    refused(ValueError, "at least two dimensions|(3,)", "diagonal", v),
    refused(ValueError, "axis1 and axis2 cannot be the same", "diagonal", x, 0, 0, -2),
    refused(ValueError, "axis1 and axis2", "diagonal", x, 0, 1, -1, copy=True),
    refused(ValueError, "out_grad|(3,)|(2,)", "diagonal_grad", x, v),
    refused(ValueError, "needs|1|2", "where_grad", mask, x, x, x, needs=[True]),
    refused(ValueError, "needs|2|3", "stack_grad", x, 1, needs=[True, True]),
    refused(ValueError, "'=<'", "Mask.compare", x, "=<", 1),
    refused(ValueError, "broadcast|x (2, 3)|value (4,)", "Mask.compare", x, "<", w),
    refused(ValueError, "broadcast|high (4,)", "Mask.between", x, 0, w),
    refused(ValueError, "(25,)|4 bytes|(3,)", "Mask.from_bits", u8, (25,)),
    refused(ValueError, "1-D|(1, 3)", "Mask.from_bits", u8[None], (8,)),
    refused(ValueError, "(-1, -1)", "Mask.from_bits", u8, (-1, -1)),
    refused(ValueError, "(2, 3)|(3,)", "Mask.compress", flat, x),
    refused(ValueError, "(3,)|(2, 3)", "Mask.compress", mask, v),
    refused(ValueError, "rows|(3,)|4", "Mask.decompress", mask, v),
    refused(ValueError, "fill_value|(4,)|(2, 3)", "Mask.decompress", mask, w, w),
]

AXES = [
    refused(AxisError, f"axis {axis} is out of bounds", *args, **kwargs)
    for axis in (2, -3)
    for args, kwargs in [
        (("compress", flat, x, axis), {}),
        (("compress_grad", flat, x, x, axis), {}),
        (("take", x, at, axis), {}),
        (("take_grad", x, at, x, axis), {}),
        (("take_along_axis", x, at[None], axis), {}),
        (("take_along_axis_grad", x, at[None], x, axis), {}),
        (("count_nonzero", x, axis), {}),
        (("count_nonzero", x, (0, axis)), {}),
        (("stack", [v, v], axis), {}),
        (("stack_grad", x, axis), {}),
        (("unstack", x), {"axis": axis}),
        (("unstack", x), {"axis": axis, "copy": True}),
        (("unstack_grad", [v, v], axis), {}),
        (("concatenate", [x, x], axis), {}),
        (("concatenate_grad", [x, x], x, axis), {}),
        (("diag_embed", v, 0, axis), {}),
        (("diag_embed_grad", x, 0, 0, axis), {}),
        (("diagonal", x, 0, axis), {}),
        (("diagonal_grad", x, v, 0, 0, axis), {}),
    ]
]

TYPES = [
    refused(OverflowError, "y|uint8", "where", flat, u8, -9999),
    refused(OverflowError, "value|uint8", "masked_fill", u8, flat, -1),
    refused(OverflowError, "fill_value|uint8", "masked_select", u8, flat, size=3, fill_value=256),
    refused(OverflowError, "fill_value", "flatnonzero", u8, size=3, fill_value=2**70),
    refused(OverflowError, "fill_value|uint8", "Mask.decompress", flat, u8[:2], -1),
    refused(ValueError, "value|uint8|NaN", "masked_fill", u8, flat, float("nan")),
    refused(TypeError, "value|float32|None", "masked_fill", x, mask, None),
    refused(TypeError, "value|float32|'1'", "masked_fill", x, mask, "1"),
    refused(TypeError, "value|None", "masked_fill", x, mask, [1, None, 2]),
    refused(TypeError, "fill_value|None", "masked_select", x, mask, size=5, fill_value=None),
    refused(TypeError, "fill_value|'a'", "Mask.decompress", mask, w, "a"),
    refused(TypeError, "source|float32|uint8|same_kind", "masked_scatter", u8, flat, v),
    refused(TypeError, "indices|float32", "take", x, v),
    refused(OverflowError, "fill_value|uint8", "take", u8, at, mode="fill", fill_value=-1),
    refused(TypeError, "a is a tuple", "take_grad", (3,), at, v[:2]),
    refused(TypeError, "sum|datetime64[s]", "take_grad", x, at, times, 0),
    refused(TypeError, "size|float", "masked_select", x, mask, size=2.0),
    refused(TypeError, "axis|float", "stack", [v, v], 0.0),
    refused(TypeError, "axis|NoneType", "stack_grad", x, None),
    refused(TypeError, "offset|float", "diag_embed", v, 1.0),
    refused(TypeError, "offset|str", "diagonal", x, "1"),
    refused(TypeError, "sequence|set", "stack", {1, 2}),
    refused(TypeError, "sequence|int", "concatenate", 3),
    refused(TypeError, "float32|int32|same_kind", "stack", [v, v], dtype="i4"),
    refused(TypeError, "`out` or `dtype`", "stack", [v, v], out=x.copy(), dtype="f4"),
    refused(TypeError, "needs|True", "where_grad", mask, x, x, x, needs=True),
    refused(TypeError, "uint8|float32", "Mask.from_bits", v, (3,)),
    refused(TypeError, "x is a tuple", "where_grad", mask, (2, 3), x, x),
    refused(TypeError, "y is a tuple", "where_grad", flat, v, (1.0, 2.0, 3.0), v),
    refused(TypeError, "value is a tuple", "masked_fill_grad", x, mask, (), x),
    refused(TypeError, "x is a tuple", "masked_select_grad", (2, 3), mask, w),
    refused(TypeError, "source is a tuple", "masked_scatter_grad", x, mask, (4,), x),
    refused(TypeError, "a is a tuple", "compress_grad", flat, (3,), v[:2]),
    refused(TypeError, "arrays is a tuple", "concatenate_grad", [(2,), (1,)], v),
    refused(TypeError, "a is a tuple", "diagonal_grad", (3, 3), v),
    refused(TypeError, "sum|datetime64[s]", "where_grad", mask, x, v, times),
    refused(TypeError, "sum|datetime64[s]", "masked_fill_grad", x, mask, 0, times),
    refused(TypeError, "sum|datetime64[s]", "masked_select_grad", v, mask, times[mask]),
    refused(TypeError, "sum|datetime64[s]", "masked_scatter_grad", v, mask, w, times),
]

MISTAKES = SHAPES + AXES + TYPES


def impossible(bits):
    """Calls whose result would have about 2**bits elements, from operands that take no memory."""
    side = 2 ** (bits // 2)
    row, column, whole = repeated(side), repeated(side, 1), SimpleNamespace(shape=(side, side))
    tall = repeated(side, 1, dtype=bool)
    return [
        call("where", True, row, column),
        call("masked_fill", row, tall, 0),
        call("masked_select", row, tall),
        call("masked_select", x, mask, size=2**bits),
        call("masked_select_grad", whole, False, v[:0]),
        call("masked_scatter", row, np.broadcast_to(False, tall.shape), v),
        call("masked_scatter_grad", x, mask, whole, x),
        call("compress_grad", flat[1:2], whole, v[:0]),
        call("take", row[None], repeated(side, dtype="u1"), 0, mode="clip"),
        call("take_grad", whole, at, v[:2]),
        call("flatnonzero", x, size=2**bits),
        call("stack", [repeated(2 ** (min(bits, 70) - 10), dtype="u1")] * 1024),
        call("concatenate", [repeated(2 ** (min(bits, 70) - 10), dtype="u1")] * 1024),
        call("diag_embed", row),
        call("diag_embed", v, side),
        call("diagonal_grad", whole, row),
        call("Mask.compare", row, "<", column),
        Case(
            "Mask.decompress",
            (px.Mask(np.zeros(1024, bool)), np.empty((0, 2 ** min(bits - 10, 62)), "u1")),
        ),
    ]
