"""Put operands on one grid of chunks, and run a kernel on each of its blocks."""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from functools import partial
from math import isnan
from types import SimpleNamespace
from typing import Any, TypeAlias

import dask.array.core as da
import numpy as np
from dask.array.blockwise import blockwise
from dask.array.utils import meta_from_array
from dask.array.wrap import empty
from dask.base import is_dask_collection, tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from pxops._backend import DType, Shape
from pxops._config import serial
from pxops._rules import Call, as_array, as_shaped, broadcast, compact, refuse_shape

# The lengths of the blocks along each axis. One that Dask does not know is NaN.
Chunks: TypeAlias = tuple[tuple[Any, ...], ...]
Kernel: TypeAlias = Callable[..., Any]

LEARN_SIZES = "call .compute_chunk_sizes() on it first"


class _Unknown(int):
    """Stands for an unknown length in the shape rules. As 1, it broadcasts with every other."""

    def __repr__(self) -> str:
        return "nan"


def shape_of(value: Any) -> Shape:
    return tuple(_Unknown(1) if isnan(length) else length for length in value.shape)


def is_known(lengths: Sequence[Any]) -> bool:
    return not isnan(sum(lengths))


def require_known(function: str, name: str, lengths: Sequence[Any]) -> None:
    if not is_known(lengths):
        raise ValueError(f"{function}: {name} has unknown chunk sizes; {LEARN_SIZES}")


def require_fit(function: str, name: str, shape: Sequence[Any], expected: Sequence[Any]) -> None:
    """As `require_shape`, where an unknown length fits any other."""
    pairs = zip(shape, expected, strict=False)
    if len(shape) != len(expected) or any(is_known(pair) and pair[0] != pair[1] for pair in pairs):
        refuse_shape(function, name, tuple(shape), tuple(expected))


def refuse_lazy(function: str, **values: Any) -> None:
    """Converting such a value would compute it."""
    for name, value in values.items():
        if is_dask_collection(value):
            raise TypeError(
                f"{function}: {name} is a lazy {type(value).__name__}, which would be computed "
                "here; compute it yourself, or pass one Dask array where data is expected"
            )
        if isinstance(value, (list, tuple)):
            for item in value:
                if not np.isscalar(item):
                    refuse_lazy(function, **{name: item})


def operand(function: str, name: str, value: Any, is_condition: bool = False) -> Any:
    """An argument whose data is read, as a Dask or NumPy array."""
    if not isinstance(value, da.Array):
        refuse_lazy(function, **{name: value})
        return as_array(Call(function), name, value, is_condition)
    if (kind := type(meta_from_array(value))) is not np.ndarray:
        raise TypeError(
            f"{function}: the chunks of {name} must be plain NumPy arrays, got {kind.__name__}; "
            "call pxops within map_blocks, or fill masked ones, with False for a condition"
        )
    return value


def shaped(function: str, name: str, value: Any) -> Any:
    """An argument whose shape is read. A Dask array stays, for its chunks."""
    if isinstance(value, da.Array):
        return value
    if not hasattr(value, "shape"):
        refuse_lazy(function, **{name: value})
    refuse_lazy(function, **{f"the shape of {name}": tuple(getattr(value, "shape", ()))})
    like = as_shaped(function, name, value)
    return SimpleNamespace(shape=like if isinstance(like, tuple) else np.shape(like))


def auto_chunks(shape: Sequence[Any], given: Sequence[Any], dtype: Any = np.float64) -> Chunks:
    """The `given` chunks, with Dask's choice on the axes where that is None."""
    if None in given and is_known(shape) and all(shape):
        asked = tuple("auto" if cuts is None else cuts for cuts in given)
        # Dask cannot size chunks of objects, which take one pointer each.
        sized = np.dtype((np.void, max(np.dtype(dtype).itemsize, 1)))
        return tuple(da.normalize_chunks(asked, tuple(shape), dtype=sized))
    return tuple((n,) if cuts is None else cuts for n, cuts in zip(shape, given, strict=True))


def common_chunks(function: str, **operands: Any) -> Chunks:
    """The grid of the broadcast operands. On each axis the first of the finest ones decides."""
    shape, seen = (), ""
    for name, value in operands.items():
        shape = broadcast(function, f"{seen or name} {name}", shape, shape_of(value))
        seen = f"{seen}/{name}".lstrip("/")
    lengths, given = [], []
    for axis in range(-len(shape), 0):
        spanning = {
            name: value
            for name, value in operands.items()
            if len(value.shape) >= -axis and value.shape[axis] != 1
        }
        cuts = [value.chunks[axis] for value in spanning.values() if isinstance(value, da.Array)]
        unknown = [name for name, value in spanning.items() if isnan(value.shape[axis])]
        if unknown and (len(unknown) < len(spanning) or len(set(map(len, cuts))) != 1):
            raise ValueError(
                f"{function}: {unknown[0]} has unknown chunk sizes, which cannot be lined up with "
                f"the other arguments; {LEARN_SIZES}"
            )
        lengths.append(np.nan if unknown else shape[axis])
        given.append(max(cuts, key=len, default=None))
    return auto_chunks(lengths, given)


def on_grid(value: Any, chunks: Chunks) -> Any:
    """An array cut like the grid that it broadcasts to. A Python number stays as it is."""
    if not hasattr(value, "shape"):
        return value
    own = tuple(
        (1,) if length == 1 and sum(cuts) != 1 else cuts
        for length, cuts in zip(value.shape, chunks[len(chunks) - value.ndim :], strict=True)
    )
    if 0 in value.shape and is_known(value.shape):
        # Dask does not rechunk an array whose axes are all empty.
        return empty(value.shape, dtype=value.dtype, chunks=own)
    if not isinstance(value, da.Array):
        # Dask would copy a broadcast array at its full size.
        if (small := compact(np.asarray(value))).shape != value.shape:
            return da.broadcast_to(on_grid(small, chunks), value.shape, own)
        # Dask's own name would tell neither NaN payloads apart in a 0-d array, nor a square one
        # from its transpose.
        token = tokenize(value.tolist() if value.dtype.hasobject else value.ravel(), own)
        return da.from_array(value, own, name=f"pxops-array-{token}")
    changed = {a: cuts for a, cuts in enumerate(own) if is_known(cuts) and cuts != value.chunks[a]}
    return value.rechunk(changed) if changed else value


def lazy(value: Any) -> Any:
    if isinstance(value, da.Array):
        return value
    return on_grid(value, auto_chunks(value.shape, [None] * value.ndim, value.dtype))


def grid_shape(chunks: Chunks) -> tuple[Any, ...]:
    return tuple(map(sum, chunks))


def ones(chunks: Chunks) -> Chunks:
    """A grid with as many blocks, for blocks whose real shapes do not concern Dask."""
    return tuple((1,) * len(cuts) for cuts in chunks)


def per_block(values: Sequence[int], chunks: Chunks) -> Any:
    """One integer for each block of the grid, in C order."""
    return on_grid(np.reshape(values, tuple(map(len, chunks))), ones(chunks))


def keys(array: Any) -> list[Any]:
    """The keys of the blocks, in C order."""
    return list(flatten(array.__dask_keys__()))


def assembled(
    name: str, graph: dict[Any, Any], inputs: Sequence[Any], chunks: Chunks, dtype: DType
) -> Any:
    layers = HighLevelGraph.from_collections(name, graph, inputs)
    return da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def regridded(array: Any, chunks: Chunks) -> Any:
    """The same blocks in C order, declared to form another grid."""
    numblocks = tuple(map(len, chunks))
    if numblocks == array.numblocks:
        return da.Array(array.dask, array.name, chunks, meta=meta_from_array(array))
    name = f"pxops-regrid-{tokenize(array.name, numblocks)}"
    places = ((name, *place) for place in np.ndindex(numblocks))
    graph = dict(zip(places, keys(array), strict=True))
    return assembled(name, graph, [array], chunks, array.dtype)


def task(kernel: Kernel, *blocks: Any) -> Any:
    """Dask already runs a task on every core, so a kernel starts no threads."""
    with serial():
        return kernel(*blocks)


def mapped(
    function: str, kernel: Kernel, operands: Sequence[Any], chunks: Chunks, dtype: DType
) -> Any:
    """The array whose blocks are `kernel` of the operands' blocks, which are already lined up.

    An operand is a number, an array on the last axes, or a 1-D array paired with its axis.
    """
    axes, token = tuple(range(len(chunks))), f"pxops-{function}"
    arguments: list[Any] = []
    unknown: dict[int, list[tuple[int, int]]] = {}
    for position, value in enumerate(operands):
        if isinstance(value, tuple):
            array, own = value[0], value[1:]
        elif isinstance(value, da.Array):
            array, own = value, axes[len(axes) - value.ndim :]
        else:
            arguments += value, None
            # To Dask's tokens, all NaNs are one.
            token += f"-{tokenize(np.array([value]))}"
            continue
        arguments += array, own
        for index, axis in enumerate(own):
            if isnan(array.shape[index]):
                unknown.setdefault(axis, []).append((position, index))
    if groups := [group for group in unknown.values() if len(group) > 1]:
        kernel = partial(_if_lined_up, function, groups, kernel)
    return blockwise(
        partial(task, kernel),
        axes,
        *arguments,
        token=token,
        align_arrays=False,
        adjust_chunks=dict(enumerate(chunks)),
        dtype=dtype,
        meta=np.empty((0,) * len(chunks), dtype),
    )


def _if_lined_up(
    function: str, groups: list[list[tuple[int, int]]], kernel: Kernel, *blocks: Any
) -> Any:
    """Unknown lengths were taken to be equal. Unchecked, a block of length 1 would broadcast."""
    for group in groups:
        lengths = [blocks[position].shape[axis] for position, axis in group]
        if len(set(lengths)) > 1:
            raise ValueError(
                f"{function}: chunks of unknown size turned out to have the lengths {lengths}; "
                "call .compute_chunk_sizes() on the arguments first"
            )
    return kernel(*blocks)
