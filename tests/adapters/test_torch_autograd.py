"""Autograd: torch's own gradients to any order, from a graph that keeps little."""

import gc
import weakref

import cases
import numpy as np
import pytest

import pxops as px

torch = pytest.importorskip("torch")

from torch_twins import MASK, PACKED, ROW, TWINS, integers, results, way  # noqa: E402, F401

# Forward mode loads decompositions, which torch scripts with its own deprecated compiler.
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*torch.jit.script.*"),
    pytest.mark.usefixtures("way"),
]
on_kernels = pytest.mark.parametrize("way", ["kernels"], indirect=True)
each_twin = pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)


def leaves(tensors):
    return [tensor.clone().requires_grad_() for tensor in tensors]


def values_and_gradients(function, inputs):
    inputs, generator = leaves(inputs), torch.Generator().manual_seed(1)
    outputs = results(function(*inputs))
    grads = [integers(output.shape, output.dtype, generator) for output in outputs]
    return outputs, torch.autograd.grad(outputs, inputs, grads)


def test_every_differentiable_function_has_a_twin():
    expected = {name for name in cases.FUNCTIONS if "nonzero" not in name}
    covered = {name.partition("-")[0] for name in TWINS}
    assert covered == expected | {"Mask.compress", "Mask.decompress"}


@each_twin
@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64], ids=str
)
def test_values_and_gradients_are_torchs(twin, dtype):
    inputs = twin.inputs(dtype)
    expected = values_and_gradients(twin.theirs, inputs)
    torch.testing.assert_close(values_and_gradients(twin.ours, inputs), expected, rtol=0, atol=0)


@each_twin
@pytest.mark.parametrize(
    "dtype", [torch.float64, pytest.param(torch.complex128, marks=pytest.mark.slow)], ids=str
)
def test_gradcheck_and_gradgradcheck(twin, dtype):
    def function(*inputs):
        return tuple(results(twin.ours(*inputs)))

    inputs = leaves(twin.inputs(dtype))
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (px.where, torch.where),
        (lambda m, x, y: px.where(m[0], x, y[:, :1]), lambda m, x, y: x.where(m[0], y[:, :1])),
        (lambda m, x, y: px.masked_select(x + y, m), lambda m, x, y: (x + y).masked_select(m)),
        (lambda m, x, y: px.masked_scatter(x, m, y), lambda m, x, y: x.masked_scatter(m, y)),
        (
            lambda m, x, y: px.masked_fill(x.T, m.T, y[0, 0]),
            lambda m, x, y: x.T.masked_fill(m.T, y[0, 0]),
        ),
        (lambda m, x, y: px.stack([x, y], -1), lambda m, x, y: torch.stack([x, y], -1)),
    ],
)
def test_many_blocks_agree_with_torch(ours, theirs, density, rng):
    mask = torch.from_numpy(rng.random((301, 257)) < density)
    inputs = [torch.from_numpy(cases.small(rng, mask.shape, "f4")) for _ in range(2)]
    got = values_and_gradients(lambda x, y: ours(mask, x, y), inputs)
    expected = values_and_gradients(lambda x, y: theirs(mask, x, y), inputs)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_indices_and_counts_are_torchs():
    x = integers((5, 4, 3), torch.float32).requires_grad_()
    torch.testing.assert_close(px.nonzero(x), torch.nonzero(x, as_tuple=True))
    torch.testing.assert_close(px.where(x > 0), torch.where(x > 0))
    torch.testing.assert_close(px.flatnonzero(x), x.flatten().nonzero()[:, 0])
    for axis in (None, 1, (0, 2)):
        torch.testing.assert_close(px.count_nonzero(x, axis), torch.count_nonzero(x, axis))


def test_gradients_are_cast_to_each_inputs_dtype():
    x, y = leaves([torch.ones(3, dtype=torch.bfloat16), torch.ones(3, dtype=torch.float64)])
    px.where(ROW, x, y).sum().backward()
    px.stack([x, y, torch.arange(3), np.ones(3)]).sum().backward()
    torch.testing.assert_close(x.grad, torch.tensor([2, 1, 2], dtype=torch.bfloat16))
    torch.testing.assert_close(y.grad, torch.tensor([1, 2, 1], dtype=torch.float64))


def test_a_nan_gradient_does_not_reach_the_other_side():
    x, y = leaves([torch.ones(3), torch.ones(())])
    px.where(ROW, x, y).backward(torch.tensor([np.nan, 2, np.inf]))
    assert x.grad[1] == 0
    assert y.grad == 2


@each_twin
def test_inputs_and_results_may_change_after_the_forward_call(twin):
    inputs = leaves(twin.inputs())
    expected = torch.autograd.grad(sum(a.sum() for a in results(twin.ours(*inputs))), inputs)
    copies = [leaf * 1 for leaf in inputs]
    outputs = results(twin.ours(*copies))
    loss = sum(output.sum() for output in outputs)
    for tensor in (*copies, *outputs):
        tensor.detach().zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), expected)


@on_kernels
@pytest.mark.parametrize("name", sorted(TWINS.keys() - {"masked_mean_grad"}))
def test_the_graph_keeps_no_tensor(name):
    """Torch's own operations differentiate `masked_mean_grad`, and keep the mask and its counts."""
    twin = TWINS[name]
    inputs = [leaf * 1 for leaf in leaves(twin.inputs())]
    saved, references = [], [weakref.ref(x.untyped_storage()) for x in inputs]
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        outputs = results(twin.ours(*inputs))
    references += [weakref.ref(output.untyped_storage()) for output in outputs]
    loss = sum(output.sum() for output in outputs)
    del inputs, outputs
    assert saved == []
    assert [reference() for reference in references] == [None] * len(references)
    loss.backward()


@pytest.mark.parametrize("kind", [torch.clone, lambda mask: mask.numpy().copy()])
def test_the_graph_keeps_a_snapshot_of_the_mask(kind):
    x, mask = torch.ones(3, requires_grad=True), kind(ROW)
    loss = px.masked_select(x, mask).sum() * 2 + px.where(mask, x, 0.0).sum()
    loss = loss + px.masked_fill(x, mask, 1.0).sum() + px.masked_scatter(x, mask, x * 0).sum()
    mask[...] = False
    reference = weakref.ref(mask)
    del mask
    assert reference() is None
    loss.backward()
    assert x.grad.tolist() == [3, 2, 3]


@on_kernels
def test_a_finished_graph_is_freed_without_the_collector():
    gc.disable()
    try:
        result = px.masked_select(torch.ones(3, requires_grad=True), ROW)
        result.sum().backward()
        reference = weakref.ref(result.grad_fn)
        del result
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_may_be_changed_in_place(dtype):
    x = torch.ones(2, 3, dtype=dtype, requires_grad=True)
    first, _ = px.unstack(px.where(MASK, x, 0.0).mul_(2), copy=True)
    first.mul_(3).sum().backward()
    assert x.grad.tolist() == [[6, 0, 6], [0, 0, 0]]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_when_grad_is_off(mode):
    x = torch.nn.Parameter(torch.ones(3))
    with mode():
        result = px.masked_fill(x, ROW, 5)
        assert px.masked_fill(result, ~ROW, 6, out=result).tolist() == [5, 6, 5]
    assert not result.requires_grad


def test_checkpointing():
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(2, 3, requires_grad=True)
    square = checkpoint(lambda x: PACKED.compress(x * 3) ** 2, x, use_reentrant=False)
    square.sum().backward()
    torch.testing.assert_close(x.grad, MASK * 18.0)


def test_out_bumps_the_version_so_that_autograd_notices():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    px.masked_fill(x[:], ROW, 5, out=x[:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_what_is_written_gets_a_new_version():
    x, outs = torch.ones(3), [torch.ones(3), torch.ones(3)]
    px.where_grad(ROW, x, x, x, needs=(False, True), out=outs)
    assert [tensor._version for tensor in (x, *outs)] == [0, 0, 1]


@pytest.mark.parametrize("is_tracked", [True, False])
def test_out_may_be_an_input_that_is_no_leaf(is_tracked):
    def run(write):
        x, value = torch.ones(2, 3, requires_grad=is_tracked), torch.tensor(5.0, requires_grad=True)
        whole = x * 2
        row = whole[1]
        assert write(row, value) is row
        (whole**2).sum().backward()
        return whole, x.grad, value.grad

    expected = run(lambda row, value: row.masked_fill_(ROW, value))
    for write in (
        lambda row, value: px.masked_fill(row, ROW, value, out=row),
        lambda row, value: px.where(ROW, value, row, out=row),
        lambda row, value: px.masked_scatter(row, ROW, value.expand(2), out=row),
    ):
        torch.testing.assert_close(run(write), expected)


def test_broadcast_gradients_are_summed_in_float64():
    grad, nowhere = torch.tensor([1e8, 1, -1e8, 1] * 3), torch.zeros(12, dtype=torch.bool)
    for use in (
        lambda one: px.where(nowhere, 0.0, one),
        lambda one: px.masked_fill(grad, ~nowhere, one),
        lambda one: px.masked_fill(one, nowhere, 0.0),
        lambda one: px.masked_select(one, ~nowhere),
        lambda one: px.masked_scatter(one, nowhere, grad),
        lambda one: px.masked_select(grad, nowhere, size=12, fill_value=one),
        lambda one: px.Mask(nowhere).decompress(grad[:0], one),
    ):
        one = torch.ones((), requires_grad=True)
        assert torch.autograd.grad(use(one), one, grad)[0] == 6


def test_gradients_keep_channels_last():
    x = integers((2, 3, 4, 5), torch.float32).contiguous(memory_format=torch.channels_last)
    y = x[0, :, :1, :1].clone().requires_grad_()
    x.requires_grad_()
    for ours, theirs in [
        (px.where(x > 0, x, y), torch.where(x > 0, x, y)),
        (px.where(x > 0, x, 0.0), torch.where(x > 0, x, 0.0)),
        (px.masked_fill(x, x > 0, 1.0), x.masked_fill(x > 0, 1.0)),
        (px.concatenate([x, x], 1), torch.cat([x, x], 1)),
    ]:
        torch.testing.assert_close(ours, theirs, check_stride=True)
        got, expected = (torch.autograd.grad(a, x, a.detach())[0] for a in (ours, theirs))
        torch.testing.assert_close(got, expected)
        assert got.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("length", [3, 1 << 18, 1 << 21])
@pytest.mark.parametrize("join", [px.stack, px.concatenate])
def test_gradients_along_the_first_axis_are_views(join, length):
    first, last = leaves([torch.ones(length)] * 2)
    result = join([first, np.ones(length, "f4"), last])
    grad = torch.arange(3.0 * length).view(result.shape).requires_grad_()
    found = torch.autograd.grad(result, [first, last], grad, create_graph=True)
    expected = grad.view(3, length)[::2]
    assert [own.data_ptr() for own in found] == [own.data_ptr() for own in expected]
    assert torch.equal(torch.stack(found), expected)
    assert torch.autograd.grad(found[1].sum(), grad)[0].view(3, -1).mean(1).tolist() == [0, 0, 1]
    assert torch.autograd.grad(result, last, grad + 1, create_graph=True)[0].mul_(0).sum() == 0
    with pytest.raises(TypeError, match=f"{join.__name__}: arrays has dtype object"):
        join([first, None])


def test_the_axes_may_change_after_the_call():
    [x], axes = leaves([torch.ones(2, 2)]), [0]
    total = px.masked_sum(x, True, axes)
    axes[0] = 1
    total.backward(torch.tensor([1.0, 2.0]))
    assert x.grad.tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16], ids=str)
def test_reductions_have_torchs_dtype(dtype):
    x = torch.tensor([1, 1, 0]).to(dtype)
    torch.testing.assert_close(px.masked_sum(x, ROW), x[ROW].sum())
    torch.testing.assert_close(px.masked_mean(x, ROW), x[ROW].sum() / 2)
    out = torch.empty_like(x[ROW].sum())
    assert px.masked_sum(x, ROW, out=out) is out
    assert out == 1


def test_sums_overflow_in_silence_as_in_torch():
    large, one = torch.full((3,), 3e38), torch.ones((), requires_grad=True)
    with np.errstate(all="raise"):
        assert px.masked_sum(large, ROW) == np.inf
        assert torch.autograd.grad(px.where(ROW, one, large), one, large)[0] == np.inf


def test_the_mean_of_nothing_has_no_gradient():
    x = torch.full((2, 3), np.nan, requires_grad=True)
    mean = px.masked_mean(x, torch.zeros(3, dtype=torch.bool), 1)
    mean.sum().backward()
    assert mean.isnan().all()
    assert not x.grad.any()


def test_higher_derivatives_of_the_mean_of_nothing_are_zero():
    x, weights = leaves([torch.ones(2, 3), torch.ones(2)])
    mask = torch.tensor([[True] * 3, [False] * 3])
    (first,) = torch.autograd.grad(px.masked_mean(x, mask, 1), x, weights, create_graph=True)
    assert torch.autograd.grad(first.sum(), weights)[0].tolist() == [1, 0]
    with torch.autograd.forward_ad.dual_level():
        mean = px.masked_mean(torch.autograd.forward_ad.make_dual(x, x * 2), mask, 1)
        assert torch.autograd.forward_ad.unpack_dual(mean).tangent.tolist() == [2, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.complex64], ids=str)
def test_the_gradient_of_a_mean_has_xs_precision_whatever_the_dtype(dtype):
    x = torch.ones(3, requires_grad=True)
    mean = px.masked_mean(x, torch.ones(3, dtype=torch.bool), dtype=dtype)
    assert mean.dtype is dtype
    assert torch.equal(torch.autograd.grad(mean, x, torch.ones_like(mean))[0], x / 3)


def test_out_is_refused_where_autograd_would_need_it():
    tracked, plain = torch.ones(3, requires_grad=True), torch.zeros(3)
    for call in (
        lambda: px.where(ROW, tracked, 2.0, out=plain),
        lambda: px.where(ROW, plain, 2.0, out=tracked),
        lambda: px.where(ROW, plain, 2.0, out=tracked * 1),
        lambda: px.concatenate([tracked], out=plain),
        lambda: px.where_grad(ROW, plain, plain, tracked, out=[plain, None]),
    ):
        with pytest.raises(RuntimeError, match="out= does not support automatic differentiation"):
            call()
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3))
        for x, out in ((dual, plain), (plain, dual)):
            with pytest.raises(RuntimeError, match="out= does not support"):
                px.masked_fill(x, ROW, 2.0, out=out)
    assert plain.tolist() == [0, 0, 0]
    with torch.no_grad():
        assert px.masked_fill(tracked, ROW, 2.0, out=tracked).tolist() == [2, 1, 2]
