"""Each function of `pxops.paddle` under each of Paddle's ways to differentiate.

Every call is affine, so its matrix, found with NumPy, says what each of them has to give.
"""

import gc
import tracemalloc
import warnings

import numpy as np
import pytest
from linear_calls import CALLS, MASK, inputs, results
from numpy.testing import assert_allclose

import pxops as px

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    paddle = pytest.importorskip("paddle")
    from paddle.distributed.fleet.utils import recompute

import pxops.paddle as pp

ENDS = paddle.to_tensor([True, False, True])


def leaf(array, dtype="float64"):
    tensor = paddle.to_tensor(array).astype(dtype)
    tensor.stop_gradient = False
    return tensor


class Affine:
    """A call with its results in one vector, and a loss of half their squares."""

    def __init__(self, name):
        shapes, self.call = CALLS[name]
        arrays = inputs(shapes)
        self.leaves, self.value = [leaf(array) for array in arrays], self.by_numpy(arrays)
        self.matrices = []
        for array in arrays:
            columns = []
            for index in np.ndindex(array.shape):
                array[index] += 1
                columns.append(self.by_numpy(arrays) - self.value)
                array[index] -= 1
            self.matrices.append(np.stack(columns, 1))
        self.slopes = [self.value @ matrix for matrix in self.matrices]

    def by_numpy(self, arrays):
        return np.concatenate([np.ravel(own) for own in results(self.call(px, MASK, *arrays))])

    def __call__(self, *data):
        outputs = results(self.call(pp, paddle.to_tensor(MASK), *data))
        return paddle.concat([own.reshape([-1]) for own in outputs])

    def loss(self, *data):
        vector = self(*(data or self.leaves))
        return (vector * vector).sum() / 2

    def check(self, grads, times=1):
        for grad, tensor, slope in zip(grads, self.leaves, self.slopes, strict=True):
            assert (grad.shape, grad.dtype) == (tensor.shape, tensor.dtype)
            assert_allclose(grad.numpy().ravel(), times * slope)

    def check_leaves(self, times=1):
        self.check([tensor.grad for tensor in self.leaves], times)


@pytest.fixture(params=CALLS)
def f(request):
    return Affine(request.param)


def test_a_retained_graph_runs_again(f):
    loss = f.loss()
    loss.backward(retain_graph=True)
    f.check(paddle.grad(loss, f.leaves, retain_graph=True))
    loss.backward(retain_graph=True)
    loss.backward()
    f.check_leaves(3)


def test_the_gradient_of_one_input(f):
    f.check([paddle.grad(f.loss(), tensor)[0] for tensor in f.leaves])
    loss = f.loss()
    for tensor, slope in zip(f.leaves, f.slopes, strict=True):
        others = [other for other in f.leaves if other is not tensor]
        [grad] = paddle.grad(loss, tensor, retain_graph=True, no_grad_vars=others)
        assert_allclose(grad.numpy().ravel(), slope)
    assert all(tensor.grad is None for tensor in f.leaves)


def test_one_result_at_a_time(f):
    outputs = results(f.call(pp, MASK, *f.leaves))
    for output in outputs:
        output.backward(output.detach(), retain_graph=True)
    f.check_leaves()


def test_jacobian_and_hessian(f):
    first, *_ = f.leaves
    # Paddle's take one axis.
    flat = leaf(first.numpy().ravel())
    data, matrix = [flat.reshape(first.shape), *f.leaves[1:]], f.matrices[0]
    assert_allclose(paddle.autograd.jacobian(f(*data), flat)[:].numpy(), matrix)
    assert_allclose(paddle.autograd.hessian(f.loss(*data), flat)[:].numpy(), matrix.T @ matrix)


def test_a_gradient_penalty_goes_backward_twice(f):
    grads = paddle.grad(f.loss(), f.leaves, create_graph=True)
    penalty = sum((grad * grad).sum() for grad in grads) / 2
    penalty.backward(retain_graph=True)
    penalty.backward()
    moved = sum(matrix @ slope for matrix, slope in zip(f.matrices, f.slopes, strict=True))
    f.slopes = [moved @ matrix for matrix in f.matrices]
    f.check_leaves(2)


def test_jvp_and_vjp(f):
    functional = paddle.incubate.autograd
    _, tangent = functional.jvp(f, f.leaves, [tensor.detach() for tensor in f.leaves])
    pairs = zip(f.matrices, f.leaves, strict=True)
    assert_allclose(np.ravel(tangent), sum(a @ tensor.numpy().ravel() for a, tensor in pairs))
    f.check(functional.vjp(f, f.leaves, paddle.to_tensor(f.value))[1])


def test_hooks_see_and_change_whole_gradients(f):
    data, seen = [tensor * 1 for tensor in f.leaves], []
    outputs = results(f.call(pp, MASK, *data))
    for tensor in data:
        tensor.register_hook(lambda grad: grad * 3)
    for output in outputs:
        output.retain_grads()
        output.register_hook(lambda grad: seen.append(grad.shape) or grad * 2)
    sum((output * output).sum() / 2 for output in outputs).backward()
    f.check_leaves(6)
    assert sorted(seen) == sorted(output.shape for output in outputs)
    assert all(output.grad.shape == output.shape for output in outputs)


def test_the_gradient_of_a_result(f):
    output, *_ = results(f.call(pp, MASK, *f.leaves))
    loss = (output * output).sum() / 2
    assert paddle.grad(loss, output, retain_graph=True)[0].tolist() == output.tolist()
    assert paddle.grad(loss, [output, *f.leaves])[0].tolist() == output.tolist()


def test_no_grad(f):
    with paddle.no_grad():
        assert f(*f.leaves).stop_gradient
    loss = f.loss()
    with paddle.no_grad():
        loss.backward()
    f.check_leaves()


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_recompute(f, is_reentrant):
    recompute(f.loss, *f.leaves, use_reentrant=is_reentrant, preserve_rng_state=False).backward()
    f.check_leaves()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_mixed_precision(f, level):
    with paddle.amp.auto_cast(level=level, dtype="bfloat16"):
        f.loss().backward()
    f.check_leaves()


@pytest.mark.filterwarnings("ignore")
def test_to_static_leaves_the_calls_dynamic():
    def loss(x):
        positive = pp.Mask.compare(x, ">", 0)
        return pp.masked_sum(x * x, x > 0) + (positive.compress(x * 2) * 3).sum()

    compiled = paddle.jit.to_static(loss, full_graph=False)
    for given, slopes in [([1.0, -2, 3], [8, 0, 12]), ([-1.0, 2, -3], [0, 10, 0])]:
        compiled(x := leaf(given)).backward()
        assert x.grad.tolist() == slopes


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64", "complex128"])
def test_gradients_have_their_inputs_dtypes(dtype):
    x, y = leaf([1.0, 2, 3], dtype), leaf(5.0)
    result = pp.where(ENDS, x, y)
    for _ in range(2):
        result.backward(retain_graph=True)
    assert (x.grad.dtype, y.grad.dtype) == (x.dtype, y.dtype)
    assert (x.grad.astype("float32").tolist(), y.grad.item()) == ([2, 0, 2], 2)


def test_nothing_selected_and_nothing_given():
    x, empty = leaf([1.0, 2, 3]), leaf(np.ones(0))
    none = pp.masked_select(x, False)
    assert none.shape == [0]
    (none.sum() + pp.masked_scatter(x, False, empty).sum() + pp.masked_sum(empty, True)).backward()
    assert (x.grad.tolist(), empty.grad.shape) == ([1, 1, 1], [0])
    [grad] = paddle.grad(pp.concatenate([empty, pp.masked_select(x, False), x]).sum(), x)
    assert grad.tolist() == [1, 1, 1]


def test_one_tensor_twice_and_tensors_in_lists():
    x, a = leaf([1.0, 2, 3]), leaf(7.0)
    (pp.where(ENDS, x, x) + pp.masked_scatter(x, ENDS, [a, 2 * a])).sum().backward()
    assert (x.grad.tolist(), a.grad.item()) == ([1, 2, 1], 3)


def test_views_share_memory_with_their_input():
    x = leaf(np.zeros((2, 3))) + 0
    diagonal, (_, column, _) = pp.diagonal(x), pp.unstack(x, axis=1)
    with paddle.no_grad():
        pp.masked_fill(x, True, 7, out=x)
    assert diagonal.tolist() == column.tolist() == [7, 7]


def test_an_input_may_be_changed_in_place():
    weight = leaf([1.0, 2, 3])
    x = weight + 0
    loss = pp.masked_sum(x, ENDS)
    x.scale_(2)
    loss.backward()
    assert weight.grad.tolist() == [1, 0, 1]


def test_a_result_may_be_changed_in_place():
    x = leaf([1.0, 2, 3])
    picked = pp.masked_select(x, ENDS)
    picked.scale_(2)
    picked[0] = 0
    picked.sum().backward()
    assert x.grad.tolist() == [0, 0, 2]


def test_gradients_accumulate_into_memory_of_their_own():
    x, grad = leaf(np.ones((2, 3))), paddle.ones([2, 3], "float64")
    for _ in range(3):
        pp.masked_fill(x, ENDS, 0).backward(grad)
    assert (x.grad.tolist(), grad.sum().item()) == ([[0, 3, 0]] * 2, 6)


def test_a_graph_is_freed_without_the_collector():
    x = leaf(np.ones(10**6))
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(3):
            paddle.grad(pp.where(x > 0, x, x * 2).sum(), x)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 10**5
