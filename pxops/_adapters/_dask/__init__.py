"""Every function on Dask arrays. Each builds a graph and computes nothing."""

# Callers look the functions up here by name.
# ruff: noqa: F401

from typing import Any, NoReturn

from pxops._adapters._dask._choose import masked_fill, masked_fill_grad, where, where_grad
from pxops._adapters._dask._compress import compress, compress_grad, compress_rows, decompress_rows
from pxops._adapters._dask._diagonal import diag_embed, diag_embed_grad, diagonal, diagonal_grad
from pxops._adapters._dask._join import (
    concatenate,
    concatenate_grad,
    stack,
    stack_grad,
    unstack,
    unstack_grad,
)
from pxops._adapters._dask._nonzero import count_nonzero, flatnonzero, nonzero
from pxops._adapters._dask._select import (
    masked_scatter,
    masked_scatter_grad,
    masked_select,
    masked_select_grad,
)


def _no_lazy_mask(*_: Any) -> NoReturn:
    raise TypeError(
        "Mask: a Mask is a snapshot in memory, so making one would compute the Dask array. Pass "
        "the lazy condition itself to the functions, or call .compute() on it first"
    )


pack = compare = between = isnan = combine = invert = from_bits = to_bits = _no_lazy_mask
