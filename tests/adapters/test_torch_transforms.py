"""torch.func, torch.compile, export and tracing see torch's own operations."""

import linear_calls
import numpy as np
import pytest
from children import printed

import pxops as px

torch = pytest.importorskip("torch")

from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap  # noqa: E402
from torch_twins import MASK, ROW, TWINS, integers, results  # noqa: E402

pytestmark = [
    # Torch's own use of its deprecated compiler.
    pytest.mark.filterwarnings("ignore:.*torch.jit.(script|trace).*"),
    # `linearize` causes this itself.
    pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr Node"),
    # The compiler looks at this after any break in a graph, and normally hides the warning.
    pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf"),
]
each_twin = pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
same = torch.testing.assert_close


def flat(function):
    return lambda *inputs: torch.cat([each.flatten() for each in results(function(*inputs))])


def cubed(function):
    return lambda *inputs: (flat(function)(*inputs) ** 3).sum()


@each_twin
def test_derivatives(twin):
    inputs, ours, theirs = twin.inputs(), flat(twin.ours), flat(twin.theirs)
    every = tuple(range(len(inputs)))
    jacobian = torch.autograd.functional.jacobian(theirs, inputs)
    same(jacrev(ours, every)(*inputs), jacobian)
    same(jacfwd(ours, every)(*inputs), jacobian)
    same(jacfwd(ours)(*inputs), jacobian[0])
    same(grad(cubed(ours), every)(*inputs), grad(cubed(theirs), every)(*inputs))
    expected = torch.autograd.functional.hessian(lambda x: cubed(theirs)(x, *inputs[1:]), inputs[0])
    same(hessian(cubed(ours))(*inputs), expected)


@each_twin
def test_vmap(twin):
    inputs = twin.inputs(batch=(2,))
    expected = torch.stack([flat(twin.theirs)(*sample) for sample in zip(*inputs, strict=True)])
    same(vmap(flat(twin.ours), -1)(*(x.movedim(0, -1) for x in inputs)), expected)


def clipped(library, x):
    return (library.where(x > 0, x, 0.5) ** 2).sum()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "transform",
    [
        grad,
        vmap,
        lambda f: vmap(grad(f)),
        lambda f: vmap(vmap(f)),
        lambda f: vmap(hessian(f)),
        lambda f: grad(lambda x: vmap(f)(x).sum()),
        lambda f: lambda x: jvp(vmap(f), (x,), (x + 1,)),
        lambda f: lambda x: vjp(vmap(f), x)[1](x[:, 0]),
    ],
)
def test_a_mask_that_depends_on_the_input(transform, dtype):
    x = integers((4, 3), dtype)
    same(transform(lambda x: clipped(px, x))(x), transform(lambda x: clipped(torch, x))(x))


def test_masks_counts_and_indices_inside_grad_and_jvp():
    def ours(x):
        mask = px.Mask.compare(x, ">", 0) & (x < 4)
        return mask.compress(x).sum() * px.count_nonzero(x) + x[px.flatnonzero(x)[0]]

    def theirs(x):
        return x[(x > 0) & (x < 4)].sum() * x.count_nonzero() + x[x.nonzero()[0, 0]]

    x = torch.tensor([0.0, 2, -1, 5, 3])
    same(grad(ours)(x), grad(theirs)(x))
    same(jvp(ours, (x,), (x + 1,)), jvp(theirs, (x,), (x + 1,)))


def test_vmap_over_masks():
    x, masks = torch.arange(3.0), torch.tensor([[True, False, True], [False, True, False]])
    assert vmap(lambda m: px.masked_select(x, m, size=2))(masks).tolist() == [[0, 2], [1, 0]]
    assert vmap(px.count_nonzero)(masks).tolist() == [2, 1]
    assert vmap(lambda m: px.where(m, x, x))(masks[:0]).shape == (0, 3)
    for select in (lambda m: px.masked_select(x, m), lambda m: px.Mask(m).compress(x)):
        assert vmap(select)(torch.eye(3) > 0).tolist() == [[0], [1], [2]]
        with pytest.raises(RuntimeError, match=r"different numbers.*size="):
            vmap(select)(masks)


@each_twin
def test_vmap_does_not_loop(twin):
    def operations(batch):
        inputs = twin.inputs(batch=(batch,))
        with torch.profiler.profile(acc_events=True) as profile:
            vmap(flat(twin.ours))(*inputs)
        return len(profile.events())

    # The first `vmap` of a process runs hundreds of operations to set itself up.
    operations(2)
    assert operations(50) < operations(2) + 40


def test_vmap_joins_float16_under_autocast():
    x = integers((4, 3), torch.float16)
    with torch.autocast("cpu", torch.bfloat16):
        stacked = vmap(lambda row: px.stack([row, px.masked_select(row, ROW, size=3)]))(x)
    same(stacked, torch.stack([x, x[:, [0, 2, 0]] * torch.tensor([1, 1, 0])], 1))


def test_a_mask_outlives_its_transform():
    made = []
    vmap(lambda row: made.append(px.Mask(ROW)) or row)(torch.ones(2, 3))
    assert px.masked_select(torch.arange(3.0), made[0], size=2).tolist() == [0, 2]


def test_errors_are_the_wrappers_under_vmap():
    with pytest.raises(ValueError, match=r"where: .*broadcast"):
        vmap(lambda row: px.where(ROW, row, 0.0))(torch.ones(2, 4))
    with pytest.raises(ValueError, match=r"masked_select_grad: .*mask makes it \(2,\)"):
        vmap(lambda row: px.masked_select_grad(row, ROW, row))(torch.ones(2, 3))


def test_tensors_without_memory_and_traces():
    def fill(x):
        y = x * 2
        return px.masked_fill(y, px.Mask.compare(x, ">", 1) & ~px.Mask.isnan(x), 7.0, out=y)

    x, other = torch.tensor([1.0, 2, 0]), torch.tensor([3.0, 1, 4])
    make_fx = torch.fx.experimental.proxy_tensor.make_fx
    for function in (
        torch.func.functionalize(fill),
        lambda x: vmap(fill)(x[None])[0],
        lambda x: torch._from_functional_tensor(fill(torch._to_functional_tensor(x))),
        torch.jit.trace(lambda x: px.where(x > 1, 7.0, x * 2), x),
        make_fx(fill)(x),
        make_fx(fill, pre_dispatch=True)(x),
        make_fx(fill, tracing_mode="symbolic")(x),
    ):
        assert function(other).tolist() == [7, 2, 7]
    assert torch.func.linearize(fill, x)[1](other).tolist() == [6, 0, 8]
    jacobian = torch.autograd.functional.jacobian(fill, x, vectorize=True)
    assert jacobian.diagonal().tolist() == [2, 0, 2]


def tensor_mask(name):
    """A call as a module of its mask and its data, and those."""
    shapes, call = linear_calls.CALLS[name]

    class Module(torch.nn.Module):
        def forward(self, mask, *data):
            return tuple(results(call(px, mask, *data)))

    data = [torch.from_numpy(array).requires_grad_() for array in linear_calls.inputs(shapes)]
    return Module(), MASK.clone(), data


def with_gradients(function, mask, data):
    outputs = function(mask, *data)
    return outputs, torch.autograd.grad(sum((own**2).sum() for own in outputs), data)


@pytest.mark.parametrize("name", linear_calls.CALLS)
def test_meta_tensors(name):
    module, mask, data = tensor_mask(name)
    on_meta = mask.to("meta"), *(own.to("meta") for own in data)
    if name in ("masked_select", "compress", "Mask.compress"):
        with pytest.raises(NotImplementedError, match="nonzero"):
            module(*on_meta)
    else:
        same(module(*on_meta), [own.to("meta") for own in module(mask, *data)])


@pytest.mark.slow
@pytest.mark.parametrize("name", linear_calls.CALLS)
def test_an_exported_graph_holds_only_torch(name):
    module, mask, data = tensor_mask(name)
    program = torch.export.export(module, (mask, *data), strict=False)
    assert not any("pxops" in str(node.target) for node in program.graph.nodes)
    same(*(with_gradients(f, mask.flip(0), data) for f in (program.module(), module)))


def test_export_keeps_lengths_dynamic():
    class Module(torch.nn.Module):
        def forward(self, x):
            present = px.Mask(x[:, 0] > 0)
            rows = present.decompress(present.compress(x) * 2, -1)
            joined = px.concatenate([rows, px.masked_fill(x, x < 0, 0)], 1)
            return joined, px.masked_select(x, x > 0), px.flatnonzero(x, size=x.shape[0])

    lengths = ({0: torch.export.Dim("length", min=2, max=1000)},)
    program = torch.export.export(
        Module(), (torch.randn(5, 3),), dynamic_shapes=lengths, strict=False
    )
    x = integers((9, 3), torch.float32)
    same(program.module()(x), Module()(x))


def model(library, x, y):
    kept = library.masked_select(x.sin(), x > y)
    return (library.stack([kept, kept * 2], -1) ** 2).sum() + library.where(MASK, x, y).cos().sum()


@pytest.fixture
def _fresh_compiler():
    torch.compiler.reset()
    # Older releases need this for a length that depends on data, as for torch's own `nonzero`.
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        yield
    torch.compiler.reset()


@pytest.mark.usefixtures("_fresh_compiler")
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile(backend):
    compiled = torch.compile(lambda x, y: model(px, x, y), backend=backend)
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        inputs = [torch.randn(2, 3, generator=generator, requires_grad=True) for _ in range(2)]
        got, expected = compiled(*inputs), model(torch, *inputs)
        same(got, expected)
        same(torch.autograd.grad(got, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.slow
def test_the_first_tensor_may_arrive_under_compile():
    code = """
import torch
import pxops as px
step = torch.compile(lambda x: px.where(x > 0, x * 2, 0.5).sum(), backend="eager", fullgraph=True)
x = torch.tensor([1.0, -1.0], requires_grad=True)
step(x).backward()
print([x.grad.tolist(), step(-x.detach() * 3).item()])
"""
    assert printed(code) == [[2, 0], 6.5]


@pytest.mark.slow
@pytest.mark.usefixtures("_fresh_compiler")
@each_twin
def test_compile_every_function(twin):
    def step(function, *inputs):
        loss = cubed(function)(*(x * 2 for x in inputs))
        return loss, torch.autograd.grad(loss, inputs)

    compiled = torch.compile(step, backend="aot_eager")
    for shift in range(2):
        inputs = [(x + shift).requires_grad_() for x in twin.inputs()]
        same(compiled(twin.ours, *inputs), step(twin.theirs, *inputs))


@pytest.mark.usefixtures("_fresh_compiler")
def test_compile_sees_a_write_through_out():
    def doubled(x):
        y = x * 2
        px.masked_fill(y, ROW, 7.0, out=y)
        return y + 1

    assert torch.compile(doubled, backend="aot_eager")(torch.ones(3)).tolist() == [8, 3, 8]


@pytest.mark.usefixtures("_fresh_compiler")
@pytest.mark.slow
def test_compile_does_not_freeze_a_mask():
    def step(x, given, array):
        mask = px.Mask.compare(x * 2, ">", 3) & given | px.Mask(x < 0)
        return mask.compress(x + 1) * mask.count, px.masked_fill(x, array, x.sum())

    compiled, generator = torch.compile(step, backend="aot_eager"), torch.Generator().manual_seed(0)
    for length in (9, 9, 12):
        x, y = integers((2, length), torch.float32, generator)
        arguments = x, px.Mask(y > -2), y.numpy() > 0
        same(compiled(*arguments), step(*arguments))


@pytest.mark.usefixtures("_fresh_compiler")
@pytest.mark.parametrize(
    ("name", "backend"),
    [
        *[(name, "eager") for name in list(linear_calls.CALLS)[::4]],
        *[pytest.param(name, "aot_eager", marks=pytest.mark.slow) for name in linear_calls.CALLS],
    ],
)
def test_one_graph_with_dynamic_shapes(name, backend):
    module, mask, data = tensor_mask(name)
    compiled = torch.compile(module, backend=backend, fullgraph=True, dynamic=True)
    for own in (mask, mask.flip(0)):
        same(with_gradients(compiled, own, data), with_gradients(module, own, data))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="it may not trace the operators of a class")
@pytest.mark.usefixtures("_fresh_compiler")
def test_masks_in_one_graph():
    def step(x):
        finite = px.Mask.isfinite(x) | px.Mask.isnan(x)
        mask = (finite & px.Mask.between(x, -2, 3) | px.Mask(x > 3)).reshape(-1)
        rows, columns = px.Mask.isnan(x).any(1), px.Mask(x > 0).all(axis=0)
        x = px.masked_fill(x, rows.reshape(2, 1) & columns, 0)
        return px.masked_mean(x.flatten(), mask), mask.compress(x.flatten()), mask.ndim, mask.size

    x = torch.tensor([[1.0, np.nan, -3], [np.inf, 2, 4]]).clamp(max=9)
    same(torch.compile(step, backend="eager", fullgraph=True)(x), step(x))
    assert type(torch.compile(lambda x: px.Mask(x > 0), backend="eager")(x)) is px.Mask


@pytest.mark.usefixtures("_fresh_compiler")
def test_indices_and_conversions_in_one_graph_for_all_lengths():
    def step(x):
        half = px.masked_fill(x.half(), x > 0, -1e9), px.where([True, False, True], x, 1)
        indices = *px.nonzero(x), *px.where(x > 0), px.flatnonzero(x, size=4, fill_value=-1)
        return *half, *indices, px.count_nonzero(x, -1), px.stack([x, x], dtype=torch.float64)

    graphs = []
    compiled = torch.compile(
        step, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=True
    )
    for length in (5, 9):
        x = integers((length, 3), torch.float32)
        with np.errstate(over="ignore"):
            same(compiled(x), step(x))
    assert len(graphs) == 1
