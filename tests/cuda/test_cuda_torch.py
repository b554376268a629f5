"""What is particular to CUDA tensors: autograd, lazy views and other devices."""

import pytest

import pxops as px

FUNCTIONS = {
    "where": lambda m, x, y: px.where(m, x, y[0]),
    "masked_fill": lambda m, x, y: px.masked_fill(x, m, y[0, 0]),
    "masked_select": lambda m, x, y: px.masked_select(x[0], m),
    "masked_select_sized": lambda m, x, y: px.masked_select(x, m, size=11, fill_value=y[0, 0]),
    "masked_scatter": lambda m, x, y: px.masked_scatter(x, m, y),
    "compress": lambda m, x, y: px.compress(m[0], x, 1),
    "rows": lambda m, x, y: px.Mask(m[:, 0]).decompress(px.Mask(m[:, 0]).compress(x), y[0]),
    "stack": lambda m, x, y: px.stack([x, y], -1),
    "unstack": lambda m, x, y: px.unstack(x, axis=1, copy=True),
    "concatenate": lambda m, x, y: px.concatenate([x, y], 1),
    "diag_embed": lambda m, x, y: px.diag_embed(x, 1),
    "diagonal": lambda m, x, y: px.diagonal(x, 1, copy=True),
}


@pytest.fixture
def torch(torch_gpu):
    return torch_gpu.xp


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_to_second_order(torch, name):
    mask = torch.arange(12, device="cuda").reshape(3, 4) % 3 != 1
    x, y = (torch.randn(3, 4, dtype=torch.float64, device="cuda").requires_grad_() for _ in "xy")
    assert torch.autograd.gradcheck(FUNCTIONS[name], (mask, x, y))
    assert torch.autograd.gradgradcheck(FUNCTIONS[name], (mask, x, y))


def test_lazy_views_are_resolved(torch):
    z = torch.randn(9, dtype=torch.complex64, device="cuda")
    mask = z.real > 0
    for x in (z, z.conj(), z.imag, z.conj().imag) * 2:
        assert torch.equal(px.where(mask, x, 0), torch.where(mask, x, 0))


def test_cpu_tensors_join_only_as_scalars(torch):
    x = torch.ones(3, device="cuda")
    assert px.masked_fill(x, x, torch.tensor(2.0)).tolist() == [2, 2, 2]
    with pytest.raises(TypeError, match="y is on the host"):
        px.where(x, x, x.cpu())


def test_tensors_without_dense_memory_are_refused(torch):
    x = torch.ones(3, device="cuda")
    with pytest.raises(TypeError, match="Sparse"):
        px.where(x, x.to_sparse(), x)
