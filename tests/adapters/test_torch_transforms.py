"""Under torch.func, torch.compile and tracing, the result is right or the error is clear."""

import pytest
from children import printed

import pxops as px

torch = pytest.importorskip("torch")

from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap  # noqa: E402
from torch_twins import MASK, ROW, TWINS, integers, results  # noqa: E402

pytestmark = [
    # Torch's own use of its deprecated compiler, and the twins' missing batching rules.
    pytest.mark.filterwarnings("ignore:.*torch.jit.(script|trace).*"),
    pytest.mark.filterwarnings("ignore:There is a performance drop"),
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
    with pytest.raises(RuntimeError, match=r"masked_select: .*different numbers.*size="):
        vmap(lambda m: px.masked_select(x, m))(masks)
    with pytest.raises(RuntimeError, match="a Mask cannot differ between the samples"):
        vmap(lambda m: px.Mask(m).compress(x))(masks)
    with pytest.raises(RuntimeError, match="empty batch"):
        vmap(lambda m: px.where(m, x, x))(masks[:0])


def test_what_cannot_work_says_so():
    x = torch.ones(3)

    def fill(x):
        return px.masked_fill(x, ROW, 2.0)

    with pytest.raises(RuntimeError, match="out= does not support"):
        vmap(lambda row: px.masked_fill(row, ROW, 2.0, out=row))(torch.ones(2, 3))
    with pytest.raises(RuntimeError, match="Functionalize"):
        torch.func.functionalize(fill)(x)
    with pytest.raises(TypeError, match=r"batching other than torch\.func"):
        torch.autograd.functional.jacobian(fill, x, vectorize=True)
    with pytest.raises(TypeError, match="fake tensors are not supported"):
        torch.export.export(
            type("Fill", (torch.nn.Module,), {"forward": staticmethod(fill)})(), (x,), strict=False
        )
    for trace in (
        lambda: torch.jit.trace(fill, x),
        lambda: torch.fx.experimental.proxy_tensor.make_fx(fill)(x),
        lambda: torch.func.linearize(fill, x),
    ):
        with pytest.raises(RuntimeError, match=r"masked_fill: a trace .* as a constant"):
            trace()


def model(library, x, y):
    kept = library.masked_select(x.sin(), x > y)
    return (library.stack([kept, kept * 2], -1) ** 2).sum() + library.where(MASK, x, y).cos().sum()


@pytest.fixture
def _fresh_compiler():
    # Until its first tensor arrives, pxops cannot tell the compiler to stay out.
    px.count_nonzero(ROW)
    torch.compiler.reset()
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
step = torch.compile(lambda x: px.where(x > 0, x * 2, 0.5).sum(), backend="aot_eager")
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


@pytest.mark.slow
@pytest.mark.usefixtures("_fresh_compiler")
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
def test_a_single_graph_is_refused():
    compiled = torch.compile(lambda x: px.where(ROW, x, 0.0), backend="eager", fullgraph=True)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        compiled(torch.ones(3))
