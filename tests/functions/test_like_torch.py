"""Values and gradients on NumPy arrays agree with PyTorch's own functions and its autograd."""

import cases
import pytest
from cases import check, small
from paths import each

import pxops as px

torch = pytest.importorskip("torch")

SHAPES = ((), (0,), (7,), (5, 3), (3, 0, 2), (4, 1, 6), (131, 257))


def tensor(array):
    return torch.from_numpy(array.copy())


# Each gives its data arguments, torch's function of them, ours, and our gradient.
def where(make, shape):
    mask, x, y = make.mask(shape), make.data(make.smaller(shape)), make.data(make.smaller(shape))
    return (
        (x, y),
        lambda x, y: torch.where(tensor(mask), x, y),
        lambda x, y: px.where(mask, x, y),
        lambda g: px.where_grad(mask, x, y, g),
    )


def masked_fill(make, shape):
    x, mask, value = make.data(shape), make.mask(make.smaller(shape)), make.data((), small)
    return (
        (x, value),
        lambda x, value: x.masked_fill(tensor(mask), value),
        lambda x, value: px.masked_fill(x, mask, value),
        lambda g: px.masked_fill_grad(x, mask, value, g),
    )


def masked_select(make, shape):
    x, mask = make.data(make.smaller(shape)), make.mask(make.smaller(shape))
    return (
        (x,),
        lambda x: torch.masked_select(x, tensor(mask)),
        lambda x: px.masked_select(x, mask),
        lambda g: px.masked_select_grad(x, mask, g),
    )


def masked_scatter(make, shape):
    x, mask = make.data(make.smaller(shape)), make.mask(shape)
    source = make.data((2, int(mask.sum()) // 2 + 2))
    return (
        (x, source),
        lambda x, source: x.masked_scatter(tensor(mask), source),
        lambda x, source: px.masked_scatter(x, mask, source),
        lambda g: px.masked_scatter_grad(x, mask, source, g),
    )


def compress(make, shape):
    a = make.data(shape or (1,))
    axis = make.axis(a.ndim)
    condition = make.mask((a.shape[axis],))
    return (
        (a,),
        lambda a: a.index_select(axis, tensor(condition).nonzero()[:, 0]),
        lambda a: px.compress(condition, a, axis),
        lambda g: px.compress_grad(condition, a, g, axis),
    )


def compress_rows(make, shape):
    a, mask = make.data((*shape, 3)), make.mask(shape)
    packed = px.Mask(mask)
    return (a,), lambda a: a[tensor(mask)], packed.compress, packed.decompress


def stack(make, shape):
    axis = make.axis(len(shape) + 1)
    return (
        [make.data(shape) for _ in range(3)],
        lambda *pieces: torch.stack(pieces, axis),
        lambda *pieces: px.stack(pieces, axis),
        lambda g: px.stack_grad(g, axis),
    )


def unstack(make, shape):
    return (
        (make.data((*shape, 3)),),
        lambda x: x.unbind(-1)[1],
        lambda x: px.unstack(x, axis=-1, copy=True)[1],
        lambda g: px.unstack_grad([None, g, None], -1),
    )


def concatenate(make, shape):
    arrays = [make.data((*shape, length)) for length in (3, 0, 1)]
    return (
        arrays,
        lambda *pieces: torch.cat(pieces, -1),
        lambda *pieces: px.concatenate(pieces, -1),
        lambda g: px.concatenate_grad(arrays, g, -1),
    )


def diag_embed(make, shape):
    x = make.data((*shape[:1], *shape[2:], make.pick((0, 1, 4))))
    place = (make.pick((-2, 0, 1)), *make.two_axes(x.ndim + 1))
    return (
        (x,),
        lambda x: torch.diag_embed(x, *place),
        lambda x: px.diag_embed(x, *place),
        lambda g: px.diag_embed_grad(g, *place),
    )


def diagonal(make, shape):
    a = make.data((*shape, 3, 4)[: max(len(shape), 2)])
    place = (make.pick((-2, 0, 1, 500)), *make.two_axes(a.ndim))
    return (
        (a,),
        lambda a: torch.diagonal(a, *place),
        lambda a: px.diagonal(a, *place, copy=True),
        lambda g: px.diagonal_grad(a, g, *place),
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(
    "operation",
    [
        *(where, masked_fill, masked_select, masked_scatter, compress, compress_rows),
        *(stack, unstack, concatenate, diag_embed, diagonal),
    ],
)
def test_values_and_gradients(operation, dtype):
    for seed, shape in enumerate(SHAPES * 3):
        make = cases.Maker(dtype, cases.LAYOUTS, cases.PATTERNS[seed % 5], seed)
        inputs, theirs, forward, backward = operation(make, shape)
        leaves = [tensor(x).requires_grad_() for x in inputs]
        wanted = theirs(*leaves)
        check(forward(*inputs), wanted.detach().numpy(), shape)
        g = make.data(tuple(wanted.shape), small)
        grads = torch.autograd.grad(wanted, leaves, tensor(g))
        check(each(backward(g)), tuple(grad.numpy() for grad in grads), shape)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_indices_and_counts(rng, shape):
    a = cases.mixed(rng, shape, "f4")
    check(px.nonzero(a), tuple(i.numpy() for i in torch.nonzero(tensor(a), as_tuple=True)))
    check(px.count_nonzero(a, -1), torch.count_nonzero(tensor(a), -1).numpy())
    padded = torch.nonzero_static(tensor(a).ravel(), size=9, fill_value=-1)[:, 0]
    check(px.flatnonzero(a, size=9, fill_value=-1), padded.numpy())
