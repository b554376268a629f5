"""The CPU back end: `pxops._backend.Backend` for NumPy arrays."""

from pxops._cpu._arrays import address, cast, empty, view
from pxops._cpu._bits import from_bytes, resize, to_bytes
from pxops._cpu._comparisons import compare
from pxops._cpu._compress import compress, indices
from pxops._cpu._embed import embed
from pxops._cpu._expand import expand
from pxops._cpu._join import join, split
from pxops._cpu._produce import blend, copy
from pxops._cpu._selector import combine, invert, pack
from pxops._cpu._sum import count, sum_blend, sum_expand

to_host = to_bytes

__all__ = [
    "address",
    "blend",
    "cast",
    "combine",
    "compare",
    "compress",
    "copy",
    "count",
    "embed",
    "empty",
    "expand",
    "from_bytes",
    "indices",
    "invert",
    "join",
    "pack",
    "resize",
    "split",
    "sum_blend",
    "sum_expand",
    "to_bytes",
    "to_host",
    "view",
]
