"""More than 2**32 elements. Each test needs up to 30 GB on the GPU."""

import pytest

import pxops as px

pytestmark = pytest.mark.slow
PERIOD = 251
ROWS = 2**32 // PERIOD + 1000


@pytest.fixture
def torch(torch_gpu):
    yield torch_gpu.xp
    torch_gpu.xp.cuda.empty_cache()


@pytest.fixture
def row(torch):
    return torch.arange(PERIOD, dtype=torch.uint8, device="cuda")


def repeats(array, row):
    return array.numel() == ROWS * row.numel() and bool((array.view(ROWS, -1) == row).all())


def test_selecting(row):
    x = row.repeat(ROWS)
    mask = px.Mask.compare(x, "!=", 7) | (x == 8)
    assert mask.count == px.count_nonzero(x).item() == ROWS * (PERIOD - 1)
    everything = px.masked_select(x, mask | ~mask)
    assert repeats(everything, row)
    assert repeats(px.masked_select_grad(x, mask | ~mask, everything), row)
    del everything
    assert repeats(px.masked_select(x, mask), row[row != 7])
    assert repeats(px.masked_select(x.view(ROWS, -1), row > 9), row[10:])
    assert repeats(px.where(mask, x, 0), row * (row != 7))
    assert px.flatnonzero(~mask)[-1].item() == (ROWS - 1) * PERIOD + 7
    [summed, _] = px.where_grad(True, row, x.view(ROWS, -1), x.view(ROWS, -1), needs=(True, False))
    assert summed.tolist() == [value * ROWS % 256 for value in range(PERIOD)]


def test_joining(torch, row):
    x = row.repeat(ROWS)
    pairs = px.stack([x, x + 1], -1)
    assert repeats(pairs, torch.stack([row, row + 1], -1).ravel())
    assert repeats(px.stack_grad(pairs, -1, needs=(False, True))[1], row + 1)
    assert repeats(px.masked_fill(pairs[:, 1], False, 0), row + 1)
    del pairs
    assert repeats(px.concatenate([row, x[PERIOD:]]), row)


def test_diagonals(torch, row):
    squares = px.diag_embed(row[1:17].repeat(ROWS, 1))
    assert repeats(squares, torch.diag(row[1:17]).ravel())
    assert repeats(px.diag_embed_grad(squares), row[1:17])
