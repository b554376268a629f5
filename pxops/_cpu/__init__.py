"""The CPU back end: `pxops._backend.Backend` for NumPy arrays."""

# ruff: noqa: F401

from pxops._cpu._compare import compare
from pxops._cpu._diag_embed import diagonal, embed
from pxops._cpu._masked_select import compress, indices
from pxops._cpu._masked_select_grad import expand
from pxops._cpu._masks import from_bytes, resize, to_bytes
from pxops._cpu._packing import combine, pack, window
from pxops._cpu._put import put
from pxops._cpu._stack_grad import join, slices, split
from pxops._cpu._sums import count
from pxops._cpu._take import take
from pxops._cpu._take_grad import add_taken
from pxops._cpu._team import prefault
from pxops._cpu._where import blend, copy, total
