"""Each differentiable call of pxops beside the same thing in torch's own functions."""

from typing import NamedTuple

import pytest
import torch

import pxops as px
from pxops._adapters import _torch
from pxops._adapters._torch import _steps


@pytest.fixture(params=["small", "kernels", "spelled"])
def way(request, monkeypatch):
    """Make calls of any size take one of the adapter's three ways, where they can."""
    if request.param != "small":
        monkeypatch.setattr(_torch, "_trial", lambda *_: None)
    for spelling in _steps.SPELLINGS.values() if request.param == "spelled" else ():
        if spelling is not _steps.SPELLINGS["pack"]:
            monkeypatch.setattr(spelling, "prefers", lambda *_: True)
    return request.param


MASK = torch.tensor([[True, False, True], [False, True, True]])
ROW = torch.tensor([True, False, True])
# Older releases of torch refuse `tolist` inside a transform.
LISTED = ROW.tolist()
PACKED = px.Mask(MASK)
AT = torch.tensor([[2, 2], [0, 1]])
FULL, COLUMN = torch.empty(2, 3), torch.empty(2, 1)


class Twin(NamedTuple):
    shapes: list
    ours: object
    theirs: object

    def inputs(self, dtype=torch.float64, batch=()):
        """Small integers, whose sums are exact in any order and any dtype."""
        generator = torch.Generator().manual_seed(0)
        return tuple(integers((*batch, *shape), dtype, generator) for shape in self.shapes)


def integers(shape, dtype, generator=None):
    parts = torch.randint(-4, 5, (2, *shape), generator=generator)
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


def results(value):
    return [each for each in (value if isinstance(value, tuple) else [value]) if each is not None]


def scattered(shape, mask, values):
    return values.new_zeros(shape).masked_scatter(mask, values)


def picked(mask, grad, shape):
    return torch.where(mask, grad, 0).sum_to_size(shape)


def selected(x, mask):
    """`masked_select` by a fixed index, which torch can batch."""
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten().nonzero()[:, 0]]


TWINS = {
    "where": Twin(
        [(2, 3), (2, 3)], lambda x, y: px.where(MASK, x, y), lambda x, y: torch.where(MASK, x, y)
    ),
    "where-broadcast": Twin(
        [(2, 1), ()], lambda x, y: px.where(ROW, x, y), lambda x, y: torch.where(ROW, x, y)
    ),
    "where-number": Twin(
        [(3,)], lambda y: px.where(PACKED, 2.0, y), lambda y: torch.where(MASK, 2.0, y)
    ),
    "where_grad": Twin(
        [(2, 3)],
        lambda g: px.where_grad(MASK, COLUMN, 0.0, g),
        lambda g: (picked(MASK, g, (2, 1)), picked(~MASK, g, ())),
    ),
    "where_grad-needs": Twin(
        [(2, 3)],
        lambda g: px.where_grad(ROW, FULL, ROW, g, needs=(False, True)),
        lambda g: picked(~ROW, g, (3,)),
    ),
    "masked_fill": Twin(
        [(3,), ()], lambda x, v: px.masked_fill(x, MASK, v), lambda x, v: torch.where(MASK, v, x)
    ),
    "masked_fill-number": Twin(
        [(2, 3)], lambda x: px.masked_fill(x, ROW, 7), lambda x: x.masked_fill(ROW, 7)
    ),
    "masked_fill_grad": Twin(
        [(2, 3)],
        lambda g: px.masked_fill_grad(FULL, ROW, COLUMN, g),
        lambda g: (picked(~ROW, g, (2, 3)), picked(ROW, g, (2, 1))),
    ),
    "masked_fill_grad-needs": Twin(
        [(2, 3)],
        lambda g: px.masked_fill_grad(FULL, ROW, 0.0, g, needs=(False, True)),
        lambda g: picked(ROW, g, ()),
    ),
    "masked_select": Twin(
        [(2, 3)], lambda x: px.masked_select(x, MASK), lambda x: torch.masked_select(x, MASK)
    ),
    "masked_select-broadcast": Twin(
        [(2, 1)], lambda x: px.masked_select(x, LISTED), lambda x: selected(x, ROW)
    ),
    "masked_select-cut": Twin(
        [(2, 3)], lambda x: px.masked_select(x, MASK, size=3), lambda x: x[MASK][:3]
    ),
    "masked_select-padded": Twin(
        [(2, 3), ()],
        lambda x, fill: px.masked_select(x, ROW, size=7, fill_value=fill),
        lambda x, fill: torch.cat([selected(x, ROW), fill.expand(3)]),
    ),
    "masked_select_grad": Twin(
        [(4,)],
        lambda g: px.masked_select_grad(ROW, MASK, g),
        lambda g: scattered((2, 3), MASK, g).sum(0),
    ),
    "masked_select_grad-padded": Twin(
        [(6,)],
        lambda g: px.masked_select_grad(FULL, MASK, g, size=6),
        lambda g: scattered((2, 3), MASK, g),
    ),
    "masked_scatter": Twin(
        [(2, 3), (1, 5)],
        lambda x, s: px.masked_scatter(x, ROW, s),
        lambda x, s: x.masked_scatter(ROW, s),
    ),
    "masked_scatter_grad": Twin(
        [(2, 3)],
        lambda g: px.masked_scatter_grad(ROW, MASK, torch.empty(5), g),
        lambda g: (picked(~MASK, g, (3,)), torch.cat([g[MASK], g.new_zeros(1)])),
    ),
    "masked_scatter_grad-needs": Twin(
        [(2, 3)],
        lambda g: px.masked_scatter_grad(FULL, MASK, FULL, g, needs=(True, False)),
        lambda g: picked(~MASK, g, (2, 3)),
    ),
    "masked_sum": Twin(
        [(2, 3)], lambda x: px.masked_sum(x, ROW, 0), lambda x: torch.where(ROW, x, 0).sum(0)
    ),
    "masked_sum_grad": Twin(
        [(2,)],
        lambda g: px.masked_sum_grad(COLUMN, MASK, g, 1),
        lambda g: picked(MASK, g[:, None], (2, 1)),
    ),
    "masked_mean": Twin(
        [(3,)], lambda x: px.masked_mean(x, MASK), lambda x: torch.where(MASK, x, 0).sum() / 4
    ),
    "masked_mean_grad": Twin(
        [(2, 1)],
        lambda g: px.masked_mean_grad(FULL, MASK, g, -1, keepdims=True),
        lambda g: torch.where(MASK, g / 2, 0),
    ),
    "compress": Twin([(2, 3)], lambda a: px.compress(ROW, a, 1), lambda a: a[:, ROW]),
    "compress-flat": Twin([(2, 3)], lambda a: px.compress(ROW, a), lambda a: a[0, ROW]),
    "compress_grad": Twin(
        [(2, 2)],
        lambda g: px.compress_grad(ROW, FULL, g, 1),
        lambda g: scattered((2, 3), ROW, g),
    ),
    "take": Twin([(2, 3)], lambda a: px.take(a, AT - 1, 1), lambda a: a[:, AT - 1]),
    "take-filled": Twin(
        [(3,), ()],
        lambda a, fill: px.take(a, AT - 1, mode="fill", fill_value=fill),
        lambda a, fill: torch.cat([fill[None], a])[AT],
    ),
    "take_grad": Twin(
        [(2, 2, 2)],
        lambda g: px.take_grad(FULL, AT, g, 1),
        lambda g: g.new_zeros(2, 3).index_add(1, AT.flatten(), g.flatten(1)),
    ),
    "take_along_axis": Twin(
        [(1, 3)], lambda a: px.take_along_axis(a, AT), lambda a: a.expand(2, 3).gather(1, AT)
    ),
    "take_along_axis_grad": Twin(
        [(2, 2)],
        lambda g: px.take_along_axis_grad(FULL, AT, g),
        lambda g: g.new_zeros(2, 3).scatter_add(1, AT, g),
    ),
    "Mask.compress": Twin([(2, 3, 2)], PACKED.compress, lambda a: a[MASK]),
    "Mask.decompress": Twin(
        [(4, 2), (2,)],
        PACKED.decompress,
        lambda rows, fill: fill.expand(2, 3, 2).masked_scatter(MASK[..., None], rows),
    ),
    "stack": Twin([(2, 3)] * 3, lambda *xs: px.stack(xs, -1), lambda *xs: torch.stack(xs, -1)),
    "stack-repeated": Twin([()], lambda x: px.stack([x, x]), lambda x: torch.stack([x, x])),
    "stack_grad": Twin(
        [(2, 3)],
        lambda g: px.stack_grad(g, 1, needs=(True, False, True)),
        lambda g: g.unbind(1)[::2],
    ),
    "unstack": Twin([(2, 3)], lambda x: px.unstack(x, axis=1), lambda x: x.unbind(1)),
    "unstack-copy": Twin([(3,)], lambda x: px.unstack(x, copy=True), torch.unbind),
    "unstack_grad": Twin(
        [(3,), (3,)],
        lambda g, h: px.unstack_grad([g, None, h], 1),
        lambda g, h: torch.stack([g, torch.zeros_like(g), h], 1),
    ),
    "concatenate": Twin(
        [(2, 3), (2, 0), (2, 1)], lambda *xs: px.concatenate(xs, 1), lambda *xs: torch.cat(xs, 1)
    ),
    "concatenate-flat": Twin(
        [(2, 3), ()],
        lambda *xs: px.concatenate(xs, None),
        lambda *xs: torch.cat([x.flatten() for x in xs]),
    ),
    "concatenate_grad": Twin(
        [(2, 5)],
        lambda g: px.concatenate_grad([FULL, COLUMN, COLUMN], g, 1, needs=(True, False, True)),
        lambda g: (g[:, :3], g[:, 4:]),
    ),
    "diag_embed": Twin(
        [(2, 3)], lambda x: px.diag_embed(x, -1, 2, 0), lambda x: torch.diag_embed(x, -1, 2, 0)
    ),
    "diag_embed_grad": Twin(
        [(3, 2, 3)], lambda g: px.diag_embed_grad(g, 1, 0, 2), lambda g: g.diagonal(1, 0, 2)
    ),
    "diagonal": Twin([(3, 4)], lambda a: px.diagonal(a, 2), lambda a: a.diagonal(2)),
    "diagonal-copy": Twin(
        [(3, 2, 4)], lambda a: px.diagonal(a, -1, 2, 0, copy=True), lambda a: a.diagonal(-1, 2, 0)
    ),
    "diagonal_grad": Twin(
        [(2,)],
        lambda g: px.diagonal_grad(FULL, g, 1),
        lambda g: torch.diag_embed(g, 1)[:2],
    ),
}
