"""Masking, selecting, stacking and diagonal operations with their gradients, at memory speed."""

from pxops._choose import masked_fill, masked_fill_grad, where, where_grad
from pxops._compress import compress, compress_grad
from pxops._config import get_num_threads, set_num_threads, show_config
from pxops._diagonal import diag_embed, diag_embed_grad, diagonal, diagonal_grad
from pxops._join import concatenate, concatenate_grad, stack, stack_grad, unstack, unstack_grad
from pxops._mask import Mask
from pxops._nonzero import count_nonzero, flatnonzero, nonzero
from pxops._select import masked_scatter, masked_scatter_grad, masked_select, masked_select_grad
from pxops._version import __version__ as __version__

__all__ = [
    "Mask",
    "compress",
    "compress_grad",
    "concatenate",
    "concatenate_grad",
    "count_nonzero",
    "diag_embed",
    "diag_embed_grad",
    "diagonal",
    "diagonal_grad",
    "flatnonzero",
    "get_num_threads",
    "masked_fill",
    "masked_fill_grad",
    "masked_scatter",
    "masked_scatter_grad",
    "masked_select",
    "masked_select_grad",
    "nonzero",
    "set_num_threads",
    "show_config",
    "stack",
    "stack_grad",
    "unstack",
    "unstack_grad",
    "where",
    "where_grad",
]
