"""The public types. The wrappers take `Any`, since they accept anything and check it themselves.

Each function has overloads for another library's array in each place that decides the kind of the
result, and then one for NumPy. Those arrays are told by their methods, so that none of their
libraries has to be installed.
"""

# A tensor is also an ArrayLike, so the order of the overloads decides.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NoReturn, Protocol, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Buffer, TypeVar

__version__: str

_Kind = TypeVar("_Kind")
_Kind_co = TypeVar("_Kind_co", covariant=True)
_Item = TypeVar("_Item", bound=np.generic, default=Any)
_Item_co = TypeVar("_Item_co", bound=np.generic, covariant=True)

class _Tensor(Protocol[_Kind_co]):
    @property
    def __torch_function__(self) -> object: ...
    # Names the kind better than the class does: a Parameter gives a plain Tensor.
    def clone(self) -> _Kind_co: ...

class _DaskArray(Protocol[_Kind_co]):
    @property
    def numblocks(self) -> object: ...
    @property  # type: ignore[misc]
    def __class__(self) -> type[_Kind_co]: ...  # type: ignore[override]

class _CuPyArray(Protocol[_Kind_co]):
    @property
    def reduced_view(self) -> object: ...
    @property  # type: ignore[misc]
    def __class__(self) -> type[_Kind_co]: ...  # type: ignore[override]

class _Convertible(Protocol[_Item_co]):
    def __array__(self) -> NDArray[_Item_co]: ...

class _HasShape(Protocol):
    @property
    def shape(self) -> Sequence[int]: ...

_Other: TypeAlias = _Tensor[_Kind] | _DaskArray[_Kind] | _CuPyArray[_Kind]
# ArrayLike, but with the dtype where it is known.
_Host: TypeAlias = _Convertible[_Item] | Sequence[Any] | complex
_Out: TypeAlias = NDArray[_Item] | None
_Outs: TypeAlias = Sequence[NDArray[_Item] | None] | None
_Shaped: TypeAlias = ArrayLike | _HasShape
_Pieces: TypeAlias = Sequence[ArrayLike] | NDArray[Any]
_Axis: TypeAlias = SupportsIndex
_Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
_Size: TypeAlias = SupportsIndex | None
_Needs: TypeAlias = Sequence[bool | np.bool] | NDArray[np.bool] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Indices: TypeAlias = NDArray[np.intp]

class Mask:
    __array_ufunc__: ClassVar[None]
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(cls, condition: ArrayLike) -> Mask: ...
    @classmethod
    def compare(
        cls, x: ArrayLike, op: Literal["<", "<=", "==", "!=", ">=", ">"], value: ArrayLike
    ) -> Mask: ...
    @classmethod
    def between(cls, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> Mask: ...
    @classmethod
    def isnan(cls, x: ArrayLike) -> Mask: ...
    @classmethod
    def from_bits(
        cls, bits: ArrayLike | Buffer, shape: SupportsIndex | Sequence[SupportsIndex]
    ) -> Mask: ...
    # A Mask on a GPU gives an array on that GPU.
    def to_bits(self) -> NDArray[np.uint8] | Any: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def count(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @overload
    def compress(self, a: _Other[_Kind], *, out: object = None) -> _Kind: ...
    @overload
    def compress(self, a: _Host[_Item], *, out: _Out[_Item] = None) -> NDArray[_Item]: ...
    @overload
    def decompress(
        self, rows: _Other[_Kind], fill_value: ArrayLike = 0, *, out: object = None
    ) -> _Kind: ...
    @overload
    def decompress(
        self, rows: _Host[_Item], fill_value: ArrayLike = 0, *, out: _Out[_Item] = None
    ) -> NDArray[_Item]: ...
    def __invert__(self) -> Mask: ...
    def __and__(self, other: ArrayLike) -> Mask: ...
    def __or__(self, other: ArrayLike) -> Mask: ...
    def __xor__(self, other: ArrayLike) -> Mask: ...
    def __rand__(self, other: ArrayLike) -> Mask: ...
    def __ror__(self, other: ArrayLike) -> Mask: ...
    def __rxor__(self, other: ArrayLike) -> Mask: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.bool]: ...
    def __bool__(self) -> NoReturn: ...

@overload
def where(condition: _Other[_Kind], /) -> tuple[_Kind, ...]: ...
@overload
def where(condition: ArrayLike, /) -> tuple[_Indices, ...]: ...
@overload
def where(
    condition: ArrayLike, x: _Other[_Kind], y: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def where(
    condition: ArrayLike, x: ArrayLike, y: _Other[_Kind], /, *, out: object = None
) -> _Kind: ...
@overload
def where(
    condition: _Other[_Kind], x: ArrayLike, y: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def where(
    condition: ArrayLike, x: ArrayLike, y: ArrayLike, /, *, out: _Out = None
) -> NDArray[Any]: ...
@overload
def where_grad(
    condition: ArrayLike,
    x: _Shaped,
    y: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def where_grad(
    condition: ArrayLike,
    x: _Shaped,
    y: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def where_grad(
    condition: _Other[_Kind],
    x: _Shaped,
    y: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def where_grad(
    condition: _Other[_Kind],
    x: _Shaped,
    y: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def where_grad(
    condition: ArrayLike,
    x: _Shaped,
    y: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: None = None,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item], NDArray[_Item]]: ...
@overload
def where_grad(
    condition: ArrayLike,
    x: _Shaped,
    y: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: _Needs,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item] | None, NDArray[_Item] | None]: ...
@overload
def masked_fill(
    x: _Other[_Kind], mask: ArrayLike, value: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def masked_fill(
    x: ArrayLike, mask: _Other[_Kind], value: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def masked_fill(
    x: _Host[_Item], mask: ArrayLike, value: ArrayLike, /, *, out: _Out[_Item] = None
) -> NDArray[_Item]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: ArrayLike,
    value: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: ArrayLike,
    value: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: _Other[_Kind],
    value: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: _Other[_Kind],
    value: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: ArrayLike,
    value: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: None = None,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item], NDArray[_Item]]: ...
@overload
def masked_fill_grad(
    x: _Shaped,
    mask: ArrayLike,
    value: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: _Needs,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item] | None, NDArray[_Item] | None]: ...
@overload
def masked_select(
    x: _Other[_Kind],
    mask: ArrayLike,
    /,
    *,
    size: _Size = None,
    fill_value: ArrayLike = 0,
    out: object = None,
) -> _Kind: ...
@overload
def masked_select(
    x: ArrayLike,
    mask: _Other[_Kind],
    /,
    *,
    size: _Size = None,
    fill_value: ArrayLike = 0,
    out: object = None,
) -> _Kind: ...
@overload
def masked_select(
    x: _Host[_Item],
    mask: ArrayLike,
    /,
    *,
    size: _Size = None,
    fill_value: ArrayLike = 0,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
@overload
def masked_select_grad(
    x: _Shaped,
    mask: ArrayLike,
    out_grad: _Other[_Kind],
    /,
    *,
    size: _Size = None,
    out: object = None,
) -> _Kind: ...
@overload
def masked_select_grad(
    x: _Shaped,
    mask: _Other[_Kind],
    out_grad: ArrayLike,
    /,
    *,
    size: _Size = None,
    out: object = None,
) -> _Kind: ...
@overload
def masked_select_grad(
    x: _Shaped,
    mask: ArrayLike,
    out_grad: _Host[_Item],
    /,
    *,
    size: _Size = None,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
@overload
def masked_scatter(
    x: _Other[_Kind], mask: ArrayLike, source: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def masked_scatter(
    x: ArrayLike, mask: _Other[_Kind], source: ArrayLike, /, *, out: object = None
) -> _Kind: ...
@overload
def masked_scatter(
    x: ArrayLike, mask: ArrayLike, source: _Other[_Kind], /, *, out: object = None
) -> _Kind: ...
@overload
def masked_scatter(
    x: _Host[_Item], mask: ArrayLike, source: ArrayLike, /, *, out: _Out[_Item] = None
) -> NDArray[_Item]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: ArrayLike,
    source: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: ArrayLike,
    source: _Shaped,
    out_grad: _Other[_Kind],
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: _Other[_Kind],
    source: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: _Other[_Kind],
    source: _Shaped,
    out_grad: ArrayLike,
    /,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, _Kind | None]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: ArrayLike,
    source: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: None = None,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item], NDArray[_Item]]: ...
@overload
def masked_scatter_grad(
    x: _Shaped,
    mask: ArrayLike,
    source: _Shaped,
    out_grad: _Host[_Item],
    /,
    *,
    needs: _Needs,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item] | None, NDArray[_Item] | None]: ...
@overload
def compress(
    condition: ArrayLike, a: _Other[_Kind], axis: _Axis | None = None, out: object = None
) -> _Kind: ...
@overload
def compress(
    condition: _Other[_Kind], a: ArrayLike, axis: _Axis | None = None, out: object = None
) -> _Kind: ...
@overload
def compress(
    condition: ArrayLike, a: _Host[_Item], axis: _Axis | None = None, out: _Out[_Item] = None
) -> NDArray[_Item]: ...
@overload
def compress_grad(
    condition: ArrayLike,
    a: _Shaped,
    out_grad: _Other[_Kind],
    /,
    axis: _Axis | None = None,
    *,
    out: object = None,
) -> _Kind: ...
@overload
def compress_grad(
    condition: _Other[_Kind],
    a: _Shaped,
    out_grad: ArrayLike,
    /,
    axis: _Axis | None = None,
    *,
    out: object = None,
) -> _Kind: ...
@overload
def compress_grad(
    condition: ArrayLike,
    a: _Shaped,
    out_grad: _Host[_Item],
    /,
    axis: _Axis | None = None,
    *,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
@overload
def nonzero(a: _Other[_Kind]) -> tuple[_Kind, ...]: ...
@overload
def nonzero(a: ArrayLike) -> tuple[_Indices, ...]: ...
@overload
def flatnonzero(a: _Other[_Kind], *, size: _Size = None, fill_value: ArrayLike = 0) -> _Kind: ...
@overload
def flatnonzero(a: ArrayLike, *, size: _Size = None, fill_value: ArrayLike = 0) -> _Indices: ...
@overload
def count_nonzero(a: _Other[_Kind], axis: _Axes = None, *, keepdims: bool = False) -> _Kind: ...
@overload
def count_nonzero(
    a: ArrayLike, axis: None = None, *, keepdims: Literal[False] = False
) -> np.intp: ...
@overload
def count_nonzero(
    a: ArrayLike, axis: _Axes = None, *, keepdims: bool = False
) -> _Indices | Any: ...
@overload
def stack(
    arrays: Sequence[_Other[_Kind]] | _Other[_Kind],
    axis: _Axis = 0,
    out: object = None,
    *,
    dtype: object = None,
    casting: _Casting = "same_kind",
) -> _Kind: ...
@overload
def stack(
    arrays: Sequence[NDArray[_Item]],
    axis: _Axis = 0,
    out: None = None,
    *,
    dtype: None = None,
    casting: _Casting = "same_kind",
) -> NDArray[_Item]: ...
@overload
def stack(
    arrays: _Pieces,
    axis: _Axis = 0,
    out: _Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: _Casting = "same_kind",
) -> NDArray[Any]: ...
@overload
def stack_grad(
    out_grad: _Other[_Kind], /, axis: _Axis = 0, *, needs: None = None, out: object = None
) -> tuple[_Kind, ...]: ...
@overload
def stack_grad(
    out_grad: _Other[_Kind], /, axis: _Axis = 0, *, needs: _Needs, out: object = None
) -> tuple[_Kind | None, ...]: ...
@overload
def stack_grad(
    out_grad: _Host[_Item], /, axis: _Axis = 0, *, needs: None = None, out: _Outs[_Item] = None
) -> tuple[NDArray[_Item], ...]: ...
@overload
def stack_grad(
    out_grad: _Host[_Item], /, axis: _Axis = 0, *, needs: _Needs, out: _Outs[_Item] = None
) -> tuple[NDArray[_Item] | None, ...]: ...
@overload
def unstack(x: _Other[_Kind], /, *, axis: _Axis = 0, copy: bool = False) -> tuple[_Kind, ...]: ...
@overload
def unstack(
    x: _Host[_Item], /, *, axis: _Axis = 0, copy: bool = False
) -> tuple[NDArray[_Item], ...]: ...
@overload
def unstack_grad(
    out_grads: Sequence[_Other[_Kind] | None], /, axis: _Axis = 0, *, out: object = None
) -> _Kind: ...
@overload
def unstack_grad(
    out_grads: Sequence[ArrayLike | None] | NDArray[Any], /, axis: _Axis = 0, *, out: _Out = None
) -> NDArray[Any]: ...
@overload
def concatenate(
    arrays: Sequence[_Other[_Kind]] | _Other[_Kind],
    /,
    axis: _Axis | None = 0,
    out: object = None,
    *,
    dtype: object = None,
    casting: _Casting = "same_kind",
) -> _Kind: ...
@overload
def concatenate(
    arrays: Sequence[NDArray[_Item]],
    /,
    axis: _Axis | None = 0,
    out: None = None,
    *,
    dtype: None = None,
    casting: _Casting = "same_kind",
) -> NDArray[_Item]: ...
@overload
def concatenate(
    arrays: _Pieces,
    /,
    axis: _Axis | None = 0,
    out: _Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: _Casting = "same_kind",
) -> NDArray[Any]: ...
@overload
def concatenate_grad(
    arrays: Sequence[_Shaped] | NDArray[Any],
    out_grad: _Other[_Kind],
    /,
    axis: _Axis | None = 0,
    *,
    needs: None = None,
    out: object = None,
) -> tuple[_Kind, ...]: ...
@overload
def concatenate_grad(
    arrays: Sequence[_Shaped] | NDArray[Any],
    out_grad: _Other[_Kind],
    /,
    axis: _Axis | None = 0,
    *,
    needs: _Needs,
    out: object = None,
) -> tuple[_Kind | None, ...]: ...
@overload
def concatenate_grad(
    arrays: Sequence[_Shaped] | NDArray[Any],
    out_grad: _Host[_Item],
    /,
    axis: _Axis | None = 0,
    *,
    needs: None = None,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item], ...]: ...
@overload
def concatenate_grad(
    arrays: Sequence[_Shaped] | NDArray[Any],
    out_grad: _Host[_Item],
    /,
    axis: _Axis | None = 0,
    *,
    needs: _Needs,
    out: _Outs[_Item] = None,
) -> tuple[NDArray[_Item] | None, ...]: ...
@overload
def diag_embed(
    x: _Other[_Kind],
    /,
    offset: SupportsIndex = 0,
    dim1: _Axis = -2,
    dim2: _Axis = -1,
    *,
    out: object = None,
) -> _Kind: ...
@overload
def diag_embed(
    x: _Host[_Item],
    /,
    offset: SupportsIndex = 0,
    dim1: _Axis = -2,
    dim2: _Axis = -1,
    *,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
@overload
def diag_embed_grad(
    out_grad: _Other[_Kind],
    /,
    offset: SupportsIndex = 0,
    dim1: _Axis = -2,
    dim2: _Axis = -1,
    *,
    out: object = None,
) -> _Kind: ...
@overload
def diag_embed_grad(
    out_grad: _Host[_Item],
    /,
    offset: SupportsIndex = 0,
    dim1: _Axis = -2,
    dim2: _Axis = -1,
    *,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
@overload
def diagonal(
    a: _Other[_Kind],
    offset: SupportsIndex = 0,
    axis1: _Axis = 0,
    axis2: _Axis = 1,
    *,
    copy: bool = False,
) -> _Kind: ...
@overload
def diagonal(
    a: _Host[_Item],
    offset: SupportsIndex = 0,
    axis1: _Axis = 0,
    axis2: _Axis = 1,
    *,
    copy: bool = False,
) -> NDArray[_Item]: ...
@overload
def diagonal_grad(
    a: _Shaped,
    out_grad: _Other[_Kind],
    /,
    offset: SupportsIndex = 0,
    axis1: _Axis = 0,
    axis2: _Axis = 1,
    *,
    out: object = None,
) -> _Kind: ...
@overload
def diagonal_grad(
    a: _Shaped,
    out_grad: _Host[_Item],
    /,
    offset: SupportsIndex = 0,
    axis1: _Axis = 0,
    axis2: _Axis = 1,
    *,
    out: _Out[_Item] = None,
) -> NDArray[_Item]: ...
def set_num_threads(n: SupportsIndex | None) -> None: ...
def get_num_threads() -> int: ...
@overload
def show_config(mode: Literal["stdout"] = "stdout") -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
