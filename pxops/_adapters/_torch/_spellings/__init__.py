"""Each function in torch's own operations, under the name and with the arguments of its wrapper.

They serve small tensors, compilers, `vmap`, subclasses and devices without kernels. Data arrives in
one dtype, but for integers that are yet to be `fitted`, and `out` is left to the caller. Only in a
trial may a mask be a Mask, and data a number.
"""

from . import _choose, _diagonal, _join, _packing, _reduce, _select, _take  # noqa: F401
