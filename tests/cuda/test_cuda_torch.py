"""What is particular to CUDA tensors: autograd, lazy views and other devices."""

import cases
import gpus
import mistakes
import numpy as np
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
    "padded": lambda m, x, y: px.Mask(m[:, 0]).decompress(px.Mask(m[:, 0]).compress(x)),
    "masked_mean": lambda m, x, y: px.masked_mean(x, m, 1),
    "stack": lambda m, x, y: px.stack([x, y], -1),
    "unstack": lambda m, x, y: px.unstack(x, axis=1, copy=True),
    "concatenate": lambda m, x, y: px.concatenate([x, y], 1),
    "diag_embed": lambda m, x, y: px.diag_embed(x, 1),
    "diagonal": lambda m, x, y: px.diagonal(x, 1, copy=True),
}


@pytest.fixture(params=["small", "kernels"])
def way(request, torch_gpu, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr("pxops._adapters._torch._trial", lambda *_: None)


@pytest.fixture
def torch(torch_gpu, way):
    return torch_gpu.xp


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_to_second_order(torch, name):
    mask = torch.arange(12, device="cuda").reshape(3, 4) % 3 != 1
    x, y = (torch.randn(3, 4, dtype=torch.float64, device="cuda").requires_grad_() for _ in "xy")
    assert torch.autograd.gradcheck(FUNCTIONS[name], (mask, x, y))
    assert torch.autograd.gradgradcheck(FUNCTIONS[name], (mask, x, y))


@pytest.mark.parametrize("way", ["small"], indirect=True)
@pytest.mark.parametrize("dtype", ["?", "u2", "f2", "f4"])
def test_torchs_own_operations_give_the_same_bits(torch_gpu, way, dtype):
    for case in cases.calls(dtype, (5, 8)):
        gpus.check(torch_gpu, case)
        if case.name in cases.MASK_POSITION:
            gpus.check(torch_gpu, case, packed=True)


def test_mistakes_raise_before_the_device_could_assert(torch_gpu, way):
    for kind, _, case in mistakes.SHAPES + mistakes.AXES:
        with pytest.raises(kind):
            case.run(torch_gpu.send)
    torch_gpu.synchronize()


@pytest.mark.parametrize("way", ["small"], indirect=True)
def test_a_batch_of_a_new_length_needs_no_plan(torch, monkeypatch):
    monkeypatch.delattr("pxops._adapters._torch._cuda.run")
    for length in (5, 9):
        x = torch.randn(2, length, 8, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        mask = x[..., 0] > 0
        present = px.Mask(mask)
        result = present.decompress(present.compress(x))
        assert torch.equal(result, torch.where(mask[..., None], x, 0))
        assert torch.equal(torch.autograd.grad(result, x, x.detach())[0], result)


def test_a_mask_with_a_known_count_may_be_captured(torch, torch_gpu):
    x = torch.arange(6.0, device="cuda")
    mask = px.Mask(x > 3)
    assert mask.count == 2
    with torch_gpu.capture() as replay:
        results = mask.compress(x), px.where(mask, x, 0.0)
    x += 1
    replay()
    assert [own.tolist() for own in results] == [[5, 6], [0, 0, 0, 0, 5, 6]]


def test_transforms_take_a_packed_mask(torch):
    x = torch.arange(3.0, device="cuda")
    mask = px.Mask.compare(x, ">", 0)
    assert torch.func.grad(lambda x: mask.compress(x).sum())(x).tolist() == [0, 1, 1]
    with torch.autocast("cuda", torch.bfloat16):
        rows = torch.func.vmap(lambda row: mask.decompress(row[1:]))(x.half()[None])
    np.testing.assert_array_equal(rows.cpu(), np.array([[0, 1, 2]], "f2"), strict=True)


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
