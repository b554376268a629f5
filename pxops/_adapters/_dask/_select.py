"""`masked_select` and `masked_scatter`, on blocks that are runs of C order."""

# Dask leaves some of its functions without annotations.
# mypy: allow-untyped-calls

from functools import partial
from typing import Any

import dask.array.core as da
import numpy as np

from pxops import _ops as px
from pxops._adapters._dask._arguments import padding, probe, require_count
from pxops._adapters._dask._choose import picked
from pxops._adapters._dask._grid import (
    Chunks,
    common_chunks,
    grid_shape,
    lazy,
    mapped,
    on_grid,
    ones,
    regridded,
    require_fit,
    require_known,
)
from pxops._adapters._dask._runs import (
    block_sizes,
    dealt,
    fitted,
    flattened,
    in_runs,
    require_share,
    selected_lengths,
    sized,
    unflattened,
)
from pxops._adapters._dask._summed import gradient
from pxops._rules import Call, fixed_size, source_of, wanted


def _runs(function: str, x: Any, mask: Any) -> Chunks:
    """The grid of a selection. Its gradient finds the same one, even from the shape of `x`."""
    return in_runs(function, "x or mask", common_chunks(function, mask=mask, x=x))


def stretched(function: str, mask: Any, chunks: Chunks) -> Any:
    """The mask on every block of the grid, as views."""
    mask = on_grid(mask, chunks)
    pairs = zip(mask.shape, grid_shape(chunks), strict=False)
    if mask.ndim == len(chunks) and all(own != 1 or length == 1 for own, length in pairs):
        return mask
    require_known(function, "x, over which the mask is broadcast,", grid_shape(chunks))
    return da.broadcast_to(mask, grid_shape(chunks), chunks)


def masked_select(name: str, x: Any, mask: Any, size: Any, fill_value: Any) -> Any:
    size = fixed_size(name, size)
    fill, chunks = padding(name, fill_value, x.dtype, size), _runs(name, x, mask)
    operands = [on_grid(x, chunks), on_grid(mask, chunks)]
    blocks = mapped(name, px.masked_select, operands, ones(chunks), x.dtype)
    return sized(name, regridded(blocks, (selected_lengths(mask, chunks),)), size, fill)


def masked_select_grad(name: str, x: Any, mask: Any, out_grad: Any, size: Any) -> Any:
    size = fixed_size(name, size)
    grad, chunks = lazy(out_grad), _runs(name, x, mask)
    require_fit(name, "out_grad", grad.shape, (np.nan if size is None else size,))
    if size is not None:
        require_known(name, "out_grad", grad.shape)
    lengths, mask = selected_lengths(mask, chunks), stretched(name, mask, chunks)
    check = partial(require_count, name, "out_grad") if size is None else None
    shares = regridded(dealt(name, grad, 0, mask, lengths, check), ones(chunks))
    return gradient(name, partial(_expand, size is not None), mask, shares, chunks, x)


def _expand(may_run_out: bool, summed: Any, mask: Any, share: Any) -> Any:
    mask, size = px.Mask(mask), len(share) if may_run_out else None
    if size is None:
        require_share("masked_select_grad", "out_grad", len(share), mask.count)
    return px.masked_select_grad(summed(mask.shape), mask, share, size=size)


def _require_enough(function: str, length: int, count: int) -> None:
    if length < count:
        require_count(function, "source", length, count)


def masked_scatter(name: str, x: Any, mask: Any, source: Any) -> Any:
    if isinstance(source, (list, tuple)):
        # Its blocks will be arrays, which are not weak.
        source = px.masked_scatter(np.empty(np.size(source), x.dtype), True, source)
    elif not isinstance(source, da.Array):
        source = source_of(Call(name), source, x.dtype)
    source, chunks = lazy(source), _runs(name, x, mask)
    px.masked_scatter(probe(x), False, probe(source))
    lengths, mask = selected_lengths(mask, chunks), stretched(name, mask, chunks)
    stream = flattened(name, "source", source)
    shares = dealt(name, stream, 0, mask, lengths, partial(_require_enough, name))
    operands = [on_grid(x, chunks), mask, regridded(shares, ones(chunks))]
    return mapped(name, _scatter, operands, chunks, x.dtype)


def _scatter(x: Any, mask: Any, share: Any) -> Any:
    mask = px.Mask(mask)
    require_share("masked_scatter", "source", len(share), mask.count)
    return px.masked_scatter(x, mask, share)


def masked_scatter_grad(
    name: str, x: Any, mask: Any, source: Any, out_grad: Any, needs: Any
) -> Any:
    shape, needs = grid_shape(common_chunks(name, x=x, mask=mask)), wanted(name, needs, 2)
    [x_grad] = picked(name, mask, {False: x}, shape, out_grad, needs[:1])
    if not needs[1]:
        return x_grad, None
    require_known(name, "source", source.shape)
    runs = in_runs(name, "source", common_chunks(name, source=source))
    zero, check = np.zeros((), out_grad.dtype), partial(_require_room, name)
    selection = masked_select(name, out_grad, mask, None, 0)
    stream = fitted(name, selection, block_sizes(runs), zero, check)
    return x_grad, unflattened(name, stream, runs)


def _require_room(function: str, count: int, length: int) -> None:
    _require_enough(function, length, count)
