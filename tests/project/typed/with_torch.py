"""A user's file: tensors come back as tensors."""

from typing import assert_type

import numpy as np
import torch
from torch import Tensor

import pxops as px

x = torch.ones(2, 2)
keep = x > 0

selected = assert_type(px.masked_select(x, keep), Tensor)
assert_type(px.masked_select(np.ones(2), keep), Tensor)
assert_type(px.masked_fill(torch.nn.Parameter(x), keep.numpy(), 0.0), Tensor)
assert_type(px.where(keep, 0.0, x), Tensor)
assert_type(px.where(keep), tuple[Tensor, ...])
assert_type(px.where_grad(keep, x, x, x), tuple[Tensor, Tensor])
assert_type(px.stack([x, x], -1), Tensor)
assert_type(px.stack_grad(x, needs=[True, False]), tuple[Tensor | None, ...])
assert_type(px.unstack_grad([x, None]), Tensor)
assert_type(px.diag_embed(x), Tensor)
assert_type(px.Mask(keep).compress(x), Tensor)
