"""A user's file. `--strict` reports an unused `type: ignore`, so each one asserts an error."""

from typing import Any, TypeAlias, assert_type

import numpy as np
from numpy.typing import NDArray

import pxops as px

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]

x: Floats = np.ones((2, 2), np.float32)
keep: NDArray[np.bool] = np.eye(2, dtype=np.bool)
mask = px.Mask(keep)

assert_type(px.where(keep, x, 0.0), NDArray[Any])
assert_type(px.where(mask), tuple[Indices, ...])
assert_type(px.where_grad(mask, x, 0.0, x), tuple[Floats, Floats])
assert_type(px.where_grad(keep, x, x, x, needs=(True, False)), tuple[Floats | None, Floats | None])
assert_type(px.masked_fill(x, keep, -1, out=x), Floats)
assert_type(px.masked_fill_grad(x, keep, -1, x, out=(x.copy(), None)), tuple[Floats, Floats])

selected = assert_type(px.masked_select(x, mask), Floats)
assert_type(px.masked_select([1, 2], [True, False], size=2), NDArray[Any])
assert_type(px.masked_select_grad(x, mask, selected), Floats)
assert_type(px.masked_scatter(x, mask, [1, 2]), Floats)
assert_type(px.masked_scatter_grad(x, mask, selected, x), tuple[Floats, Floats])
assert_type(px.compress([True, True], x, axis=0), Floats)
assert_type(px.compress_grad([True, True], x, x, axis=0), Floats)
assert_type(px.take(x, [0], axis=0, mode="fill"), Floats)
assert_type(px.take_grad(x, [0, 1], x, axis=0), Floats)
assert_type(px.take_along_axis(x, [[0]]), Floats)
assert_type(px.take_along_axis_grad(x, [[0]], x[:, :1]), Floats)

assert_type(px.nonzero(x), tuple[Indices, ...])
assert_type(px.flatnonzero(mask, size=3), Indices)
assert_type(px.count_nonzero(x), np.intp)

assert_type(px.stack([x, x], axis=-1), Floats)
assert_type(px.stack([x, x], dtype=np.float64), NDArray[Any])
assert_type(px.stack_grad(x), tuple[Floats, ...])
assert_type(px.unstack(x, copy=True), tuple[Floats, ...])
assert_type(px.unstack_grad([x, None]), NDArray[Any])
assert_type(px.concatenate((x, x), None), Floats)
assert_type(px.concatenate_grad([x], x, needs=[False]), tuple[Floats | None, ...])

assert_type(px.diag_embed(x, 1), Floats)
assert_type(px.diag_embed_grad(x), Floats)
assert_type(px.diagonal(x, copy=True), Floats)
assert_type(px.diagonal_grad(x, selected), Floats)

assert_type(~px.Mask.compare(x, ">", 0) & keep | px.Mask.between(x, 0, 1), px.Mask)
assert_type(px.Mask.isnan(x) ^ mask, px.Mask)
assert_type(px.Mask.from_bits(mask.to_bits(), mask.shape).count, int)
assert_type(mask.decompress(mask.compress(x), -1), Floats)
assert_type(px.show_config(mode="dicts"), dict[str, Any])


def mistakes() -> None:
    px.where(keep, x)  # type: ignore[call-overload]
    px.masked_select(x, mask=keep)  # type: ignore[call-overload]
    px.stack([x, x], axis=1.5)  # type: ignore[call-overload]
    px.stack([x, x], casting="none")  # type: ignore[call-overload]
    px.where_grad(keep, x, x, x, need=(True, False))  # type: ignore[call-overload]
    px.Mask.compare(x, "=>", 0)  # type: ignore[arg-type]
    mask.count = 0  # type: ignore[misc]
