"""A user's file: Dask arrays come back as Dask arrays."""

from typing import assert_type

import numpy as np
from dask.array import Array, ones

import pxops as px

x: Array = ones((2, 2), chunks=1)
keep = np.eye(2, dtype=np.bool)

selected = assert_type(px.masked_select(x, keep), Array)
assert_type(px.where(keep, 0.0, x), Array)
assert_type(px.where_grad(keep, x, x, x), tuple[Array, Array])
assert_type(px.concatenate([x, x]), Array)
assert_type(px.count_nonzero(x), Array)
assert_type(px.masked_mean(x, keep), Array)
