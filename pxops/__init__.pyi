"""The public types. The wrappers take `Any`, since they accept anything and check it themselves.

Each function has overloads for another library's array in each place that decides the kind of the
result, and then one for NumPy. Those arrays are told by their methods, so that none of their
libraries has to be installed.
"""

# A tensor is also an ArrayLike, so the order of the overloads decides.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, Literal, Never, Protocol, TypeAlias, overload

import numpy as np

# Their signatures are NumPy's.
from numpy import nanmax as nanmax
from numpy import nanmean as nanmean
from numpy import nanmin as nanmin
from numpy import nanstd as nanstd
from numpy import nansum as nansum
from numpy import nanvar as nanvar
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Buffer, SupportsIndex, TypedDict, TypeVar, Unpack

__version__: str

# The kind of array, and the type of its items.
_K = TypeVar("_K")
_K_co = TypeVar("_K_co", covariant=True)
_T = TypeVar("_T", bound=np.generic, default=Any)
_T_co = TypeVar("_T_co", bound=np.generic, covariant=True)
_V = TypeVar("_V", default=object)
# What may stand in for a gradient: None with `needs`, and nothing without.
_G = TypeVar("_G", default=Never)

class _Tensor(Protocol[_K_co]):
    @property
    def __torch_function__(self) -> object: ...
    # Names the kind better than the class does: a Parameter gives a plain Tensor.
    def clone(self) -> _K_co: ...

class _DaskArray(Protocol[_K_co]):
    @property
    def numblocks(self) -> object: ...
    @property  # type: ignore[misc]
    def __class__(self) -> type[_K_co]: ...  # type: ignore[override]

class _CuPyArray(Protocol[_K_co]):
    @property
    def reduced_view(self) -> object: ...
    @property  # type: ignore[misc]
    def __class__(self) -> type[_K_co]: ...  # type: ignore[override]

class _Convertible(Protocol[_T_co]):
    def __array__(self) -> NDArray[_T_co]: ...

class _Needs(Protocol[_K_co]):
    def __getitem__(self, index: int, /) -> bool | np.bool: ...
    # Every object has this, and it returns None.
    def __delattr__(self, name: str, /) -> _K_co: ...  # type: ignore[override]

class _HasShape(Protocol):
    @property
    def shape(self) -> Sequence[int]: ...

_Like: TypeAlias = ArrayLike
_Mode: TypeAlias = Literal["raise", "wrap", "clip", "fill"]
_Other: TypeAlias = _Tensor[_K] | _DaskArray[_K] | _CuPyArray[_K]
_Others: TypeAlias = Sequence[_Other[_K]] | _Other[_K]
# ArrayLike, but with the dtype where it is known.
_Host: TypeAlias = _Convertible[_T] | Sequence[Any] | complex
_Out: TypeAlias = NDArray[_T] | None
_Own: TypeAlias = _Grads[_G, Sequence[_Out[_T]] | None]
_Shaped: TypeAlias = ArrayLike | _HasShape
_Shapes: TypeAlias = Sequence[_Shaped] | NDArray[Any]
_Pieces: TypeAlias = Sequence[ArrayLike] | NDArray[Any]
_Ix: TypeAlias = SupportsIndex
_Opt: TypeAlias = SupportsIndex | None
_Axes: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
_Along: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_DType: TypeAlias = DTypeLike | None
_Indices: TypeAlias = NDArray[np.intp]

# Keywords that several functions share.
class _Grads(TypedDict, Generic[_G, _V], total=False):
    needs: _Needs[_G] | None
    out: _V

class _Keep(TypedDict, total=False):
    keepdims: bool
    out: object

class _Sum(_Keep, total=False):
    dtype: object

class _Cast(TypedDict, Generic[_V], total=False):
    dtype: _V
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"]

class Mask:
    __array_ufunc__: ClassVar[None]
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(cls, condition: _Like) -> Mask: ...
    @classmethod
    def compare(
        cls, x: _Like, op: Literal["<", "<=", "==", "!=", ">=", ">"], value: _Like
    ) -> Mask: ...
    @classmethod
    def between(cls, x: _Like, low: _Like, high: _Like) -> Mask: ...
    @classmethod
    def isnan(cls, x: _Like) -> Mask: ...
    @classmethod
    def isfinite(cls, x: _Like) -> Mask: ...
    @classmethod
    def from_bits(
        cls, bits: _Like | Buffer, shape: _Ix | Sequence[_Ix], *, offset: _Ix = 0
    ) -> Mask: ...
    # A Mask on a GPU gives an array on that GPU.
    def to_bits(self) -> NDArray[np.uint8] | Any: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def count(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @overload
    def any(self, axis: None = None) -> bool: ...
    @overload
    def any(self, axis: _Ix | Sequence[_Ix]) -> Mask: ...
    @overload
    def all(self, axis: None = None) -> bool: ...
    @overload
    def all(self, axis: _Ix | Sequence[_Ix]) -> Mask: ...
    def reshape(self, *shape: _Ix | Sequence[_Ix]) -> Mask: ...
    @overload
    def compress(self, a: _Other[_K], *, out: object = None) -> _K: ...
    @overload
    def compress(self, a: _Host[_T], *, out: _Out[_T] = None) -> NDArray[_T]: ...
    @overload
    def decompress(self, rows: _Other[_K], fill_value: _Like = 0, *, out: object = None) -> _K: ...
    @overload
    def decompress(
        self, rows: _Host[_T], fill_value: _Like = 0, *, out: _Out[_T] = None
    ) -> NDArray[_T]: ...
    def __invert__(self) -> Mask: ...
    def __and__(self, other: _Like) -> Mask: ...
    def __or__(self, other: _Like) -> Mask: ...
    def __xor__(self, other: _Like) -> Mask: ...
    def __rand__(self, other: _Like) -> Mask: ...
    def __ror__(self, other: _Like) -> Mask: ...
    def __rxor__(self, other: _Like) -> Mask: ...
    def __array__(self, dtype: _DType = None, copy: bool | None = None) -> NDArray[np.bool]: ...
    def __bool__(self) -> Never: ...

@overload
def where(condition: _Other[_K], /) -> tuple[_K, ...]: ...
@overload
def where(condition: _Like, /) -> tuple[_Indices, ...]: ...
@overload
def where(condition: _Like, x: _Other[_K], y: _Like, /, *, out: object = None) -> _K: ...
@overload
def where(condition: _Like, x: _Like, y: _Other[_K], /, *, out: object = None) -> _K: ...
@overload
def where(condition: _Other[_K], x: _Like, y: _Like, /, *, out: object = None) -> _K: ...
@overload
def where(condition: _Like, x: _Like, y: _Like, /, *, out: _Out = None) -> NDArray[Any]: ...
@overload
def where_grad(
    condition: _Like, x: _Shaped, y: _Shaped, out_grad: _Other[_K], /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def where_grad(
    condition: _Other[_K], x: _Shaped, y: _Shaped, out_grad: _Like, /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def where_grad(
    condition: _Like, x: _Shaped, y: _Shaped, out_grad: _Host[_T], /, **kw: Unpack[_Own[_G, _T]]
) -> tuple[NDArray[_T] | _G, NDArray[_T] | _G]: ...
@overload
def masked_fill(x: _Other[_K], mask: _Like, value: _Like, /, *, out: object = None) -> _K: ...
@overload
def masked_fill(x: _Like, mask: _Other[_K], value: _Like, /, *, out: object = None) -> _K: ...
@overload
def masked_fill(
    x: _Host[_T], mask: _Like, value: _Like, /, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def masked_fill_grad(
    x: _Shaped, mask: _Like, value: _Shaped, out_grad: _Other[_K], /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def masked_fill_grad(
    x: _Shaped, mask: _Other[_K], value: _Shaped, out_grad: _Like, /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def masked_fill_grad(
    x: _Shaped, mask: _Like, value: _Shaped, out_grad: _Host[_T], /, **kw: Unpack[_Own[_G, _T]]
) -> tuple[NDArray[_T] | _G, NDArray[_T] | _G]: ...
@overload
def masked_select(
    x: _Other[_K], mask: _Like, /, *, size: _Opt = None, fill_value: _Like = 0, out: object = None
) -> _K: ...
@overload
def masked_select(
    x: _Like, mask: _Other[_K], /, *, size: _Opt = None, fill_value: _Like = 0, out: object = None
) -> _K: ...
@overload
def masked_select(
    x: _Host[_T], mask: _Like, /, *, size: _Opt = None, fill_value: _Like = 0, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def masked_select_grad(
    x: _Shaped, mask: _Like, out_grad: _Other[_K], /, *, size: _Opt = None, out: object = None
) -> _K: ...
@overload
def masked_select_grad(
    x: _Shaped, mask: _Other[_K], out_grad: _Like, /, *, size: _Opt = None, out: object = None
) -> _K: ...
@overload
def masked_select_grad(
    x: _Shaped, mask: _Like, out_grad: _Host[_T], /, *, size: _Opt = None, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def masked_sum(x: _Other[_K], mask: _Like, /, axis: _Along = None, **kw: Unpack[_Sum]) -> _K: ...
@overload
def masked_sum(x: _Like, mask: _Other[_K], /, axis: _Along = None, **kw: Unpack[_Sum]) -> _K: ...
@overload
def masked_sum(x: _Like, mask: _Like, /, axis: _Along = None, **kw: Unpack[_Sum]) -> Any: ...
@overload
def masked_sum_grad(
    x: _Shaped, mask: _Like, out_grad: _Other[_K], /, axis: _Along = None, **kw: Unpack[_Keep]
) -> _K: ...
@overload
def masked_sum_grad(
    x: _Shaped, mask: _Other[_K], out_grad: _Like, /, axis: _Along = None, **kw: Unpack[_Keep]
) -> _K: ...
@overload
def masked_sum_grad(
    x: _Shaped, mask: _Like, out_grad: _Like, /, axis: _Along = None, **kw: Unpack[_Keep]
) -> NDArray[Any]: ...

masked_mean = masked_sum
masked_mean_grad = masked_sum_grad

@overload
def masked_scatter(x: _Other[_K], mask: _Like, source: _Like, /, *, out: object = None) -> _K: ...
@overload
def masked_scatter(x: _Like, mask: _Other[_K], source: _Like, /, *, out: object = None) -> _K: ...
@overload
def masked_scatter(x: _Like, mask: _Like, source: _Other[_K], /, *, out: object = None) -> _K: ...
@overload
def masked_scatter(
    x: _Host[_T], mask: _Like, source: _Like, /, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def masked_scatter_grad(
    x: _Shaped, mask: _Like, source: _Shaped, out_grad: _Other[_K], /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def masked_scatter_grad(
    x: _Shaped, mask: _Other[_K], source: _Shaped, out_grad: _Like, /, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, _K | _G]: ...
@overload
def masked_scatter_grad(
    x: _Shaped, mask: _Like, source: _Shaped, out_grad: _Host[_T], /, **kw: Unpack[_Own[_G, _T]]
) -> tuple[NDArray[_T] | _G, NDArray[_T] | _G]: ...
@overload
def compress(condition: _Like, a: _Other[_K], axis: _Opt = None, out: object = None) -> _K: ...
@overload
def compress(condition: _Other[_K], a: _Like, axis: _Opt = None, out: object = None) -> _K: ...
@overload
def compress(
    condition: _Like, a: _Host[_T], axis: _Opt = None, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def compress_grad(
    condition: _Like, a: _Shaped, out_grad: _Other[_K], /, axis: _Opt = None, *, out: object = None
) -> _K: ...
@overload
def compress_grad(
    condition: _Other[_K], a: _Shaped, out_grad: _Like, /, axis: _Opt = None, *, out: object = None
) -> _K: ...
@overload
def compress_grad(
    condition: _Like, a: _Shaped, out_grad: _Host[_T], /, axis: _Opt = None, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def take(
    a: _Other[_K],
    indices: _Like,
    axis: _Opt = None,
    out: object = None,
    mode: _Mode = "raise",
    *,
    fill_value: _Like = 0,
) -> _K: ...
@overload
def take(
    a: _Like,
    indices: _Other[_K],
    axis: _Opt = None,
    out: object = None,
    mode: _Mode = "raise",
    *,
    fill_value: _Like = 0,
) -> _K: ...
@overload
def take(
    a: _Host[_T],
    indices: _Like,
    axis: _Opt = None,
    out: _Out[_T] = None,
    mode: _Mode = "raise",
    *,
    fill_value: _Like = 0,
) -> NDArray[_T]: ...
@overload
def take_grad(
    a: _Shaped,
    indices: _Like,
    out_grad: _Other[_K],
    /,
    axis: _Opt = None,
    *,
    mode: _Mode = "raise",
    out: object = None,
) -> _K: ...
@overload
def take_grad(
    a: _Shaped,
    indices: _Other[_K],
    out_grad: _Like,
    /,
    axis: _Opt = None,
    *,
    mode: _Mode = "raise",
    out: object = None,
) -> _K: ...
@overload
def take_grad(
    a: _Shaped,
    indices: _Like,
    out_grad: _Host[_T],
    /,
    axis: _Opt = None,
    *,
    mode: _Mode = "raise",
    out: _Out[_T] = None,
) -> NDArray[_T]: ...
@overload
def take_along_axis(
    arr: _Other[_K], indices: _Like, axis: _Opt = -1, *, out: object = None
) -> _K: ...
@overload
def take_along_axis(
    arr: _Like, indices: _Other[_K], axis: _Opt = -1, *, out: object = None
) -> _K: ...
@overload
def take_along_axis(
    arr: _Host[_T], indices: _Like, axis: _Opt = -1, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def take_along_axis_grad(
    arr: _Shaped, indices: _Like, out_grad: _Other[_K], /, axis: _Opt = -1, *, out: object = None
) -> _K: ...
@overload
def take_along_axis_grad(
    arr: _Shaped, indices: _Other[_K], out_grad: _Like, /, axis: _Opt = -1, *, out: object = None
) -> _K: ...
@overload
def take_along_axis_grad(
    arr: _Shaped, indices: _Like, out_grad: _Host[_T], /, axis: _Opt = -1, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def nonzero(a: _Other[_K]) -> tuple[_K, ...]: ...
@overload
def nonzero(a: _Like) -> tuple[_Indices, ...]: ...
@overload
def flatnonzero(a: _Other[_K], *, size: _Opt = None, fill_value: _Like = 0) -> _K: ...
@overload
def flatnonzero(a: _Like, *, size: _Opt = None, fill_value: _Like = 0) -> _Indices: ...
@overload
def count_nonzero(a: _Other[_K], axis: _Axes = None, *, keepdims: bool = False) -> _K: ...
@overload
def count_nonzero(a: _Like, axis: None = None, *, keepdims: Literal[False] = False) -> np.intp: ...
@overload
def count_nonzero(a: _Like, axis: _Axes = None, *, keepdims: bool = False) -> _Indices | Any: ...
@overload
def stack(arrays: _Others[_K], axis: _Ix = 0, out: object = None, **kw: Unpack[_Cast]) -> _K: ...
@overload
def stack(
    arrays: Sequence[NDArray[_T]], axis: _Ix = 0, out: None = None, **kw: Unpack[_Cast[None]]
) -> NDArray[_T]: ...
@overload
def stack(
    arrays: _Pieces, axis: _Ix = 0, out: _Out = None, **kw: Unpack[_Cast[_DType]]
) -> NDArray[Any]: ...
@overload
def stack_grad(
    out_grad: _Other[_K], /, axis: _Ix = 0, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, ...]: ...
@overload
def stack_grad(
    out_grad: _Host[_T], /, axis: _Ix = 0, **kw: Unpack[_Own[_G, _T]]
) -> tuple[NDArray[_T] | _G, ...]: ...
@overload
def unstack(x: _Other[_K], /, *, axis: _Ix = 0, copy: bool = False) -> tuple[_K, ...]: ...
@overload
def unstack(x: _Host[_T], /, *, axis: _Ix = 0, copy: bool = False) -> tuple[NDArray[_T], ...]: ...
@overload
def unstack_grad(
    out_grads: Sequence[_Other[_K] | None], /, axis: _Ix = 0, *, out: object = None
) -> _K: ...
@overload
def unstack_grad(
    out_grads: Sequence[_Like | None] | NDArray[Any], /, axis: _Ix = 0, *, out: _Out = None
) -> NDArray[Any]: ...
@overload
def concatenate(
    arrays: _Others[_K], /, axis: _Opt = 0, out: object = None, **kw: Unpack[_Cast]
) -> _K: ...
@overload
def concatenate(
    arrays: Sequence[NDArray[_T]], /, axis: _Opt = 0, out: None = None, **kw: Unpack[_Cast[None]]
) -> NDArray[_T]: ...
@overload
def concatenate(
    arrays: _Pieces, /, axis: _Opt = 0, out: _Out = None, **kw: Unpack[_Cast[_DType]]
) -> NDArray[Any]: ...
@overload
def concatenate_grad(
    arrays: _Shapes, out_grad: _Other[_K], /, axis: _Opt = 0, **kw: Unpack[_Grads[_G]]
) -> tuple[_K | _G, ...]: ...
@overload
def concatenate_grad(
    arrays: _Shapes, out_grad: _Host[_T], /, axis: _Opt = 0, **kw: Unpack[_Own[_G, _T]]
) -> tuple[NDArray[_T] | _G, ...]: ...
@overload
def diag_embed(
    x: _Other[_K], /, offset: _Ix = 0, dim1: _Ix = -2, dim2: _Ix = -1, *, out: object = None
) -> _K: ...
@overload
def diag_embed(
    x: _Host[_T], /, offset: _Ix = 0, dim1: _Ix = -2, dim2: _Ix = -1, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def diag_embed_grad(
    out_grad: _Other[_K], /, offset: _Ix = 0, dim1: _Ix = -2, dim2: _Ix = -1, *, out: object = None
) -> _K: ...
@overload
def diag_embed_grad(
    out_grad: _Host[_T], /, offset: _Ix = 0, dim1: _Ix = -2, dim2: _Ix = -1, *, out: _Out[_T] = None
) -> NDArray[_T]: ...
@overload
def diagonal(
    a: _Other[_K], offset: _Ix = 0, axis1: _Ix = 0, axis2: _Ix = 1, *, copy: bool = False
) -> _K: ...
@overload
def diagonal(
    a: _Host[_T], offset: _Ix = 0, axis1: _Ix = 0, axis2: _Ix = 1, *, copy: bool = False
) -> NDArray[_T]: ...
@overload
def diagonal_grad(
    a: _Shaped,
    out_grad: _Other[_K],
    /,
    offset: _Ix = 0,
    axis1: _Ix = 0,
    axis2: _Ix = 1,
    *,
    out: object = None,
) -> _K: ...
@overload
def diagonal_grad(
    a: _Shaped,
    out_grad: _Host[_T],
    /,
    offset: _Ix = 0,
    axis1: _Ix = 0,
    axis2: _Ix = 1,
    *,
    out: _Out[_T] = None,
) -> NDArray[_T]: ...
def set_num_threads(n: _Opt) -> None: ...
def get_num_threads() -> int: ...
@overload
def show_config(mode: Literal["stdout"] = "stdout") -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
def patch_numpy() -> AbstractContextManager[None]: ...
def unpatch_numpy() -> None: ...
def numpy_is_patched() -> bool: ...
