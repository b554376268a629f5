"""HIPS autograd differentiates through the NumPy functions, in both modes and to any order."""

import numpy as np
import pytest

import pxops as px

autograd = pytest.importorskip("autograd")

import autograd.numpy as anp  # noqa: E402
from autograd.test_util import check_grads  # noqa: E402
from linear_calls import CALLS, MASK, inputs, results  # noqa: E402


@pytest.mark.parametrize("name", CALLS)
def test_derivatives_agree_with_finite_differences(name):
    shapes, call = CALLS[name]

    def cubed(arrays):
        return anp.concatenate([anp.ravel(own) for own in results(call(px, MASK, *arrays))]) ** 3

    check_grads(cubed, modes=["rev", "fwd"], order=2)(inputs(shapes))


def test_a_nan_does_not_reach_the_other_side():
    pull, _ = autograd.make_vjp(lambda y: px.where([True, False], 1.0, y))(np.ones(2))
    assert pull(np.array([np.nan, 2.0])).tolist() == [0, 2]


def test_gradients_have_their_inputs_dtype_and_shape():
    def loss(x, fill):
        return anp.sum(px.where(MASK, x, fill * np.ones(3)))

    x_grad, fill_grad = autograd.grad(loss, (0, 1))(np.ones((2, 1), "f4"), 1.0)
    assert (x_grad.dtype, x_grad.tolist(), fill_grad) == ("f4", [[2], [2]], 2)


def test_the_mask_may_change_after_the_forward_call():
    mask = np.array([True, False])
    pull, _ = autograd.make_vjp(lambda x: px.masked_select(x, mask))(np.ones(2))
    mask[:] = False, True
    assert pull(np.ones(1)).tolist() == [1, 0]


def test_boxes_serve_as_masks_and_shapes():
    def loss(x):
        positive = px.Mask.compare(x, ">", 0)
        ones = px.masked_select_grad(x, positive, np.ones(positive.count))
        return anp.sum(px.where(x, x, 0.0) * ones) * px.count_nonzero(x)

    assert autograd.grad(loss)(np.array([2.0, 0.0, -1.0])).tolist() == [2, 0, 0]


def test_out_is_refused():
    with pytest.raises(TypeError, match=r"masked_fill: .*out="):
        autograd.grad(lambda x: px.masked_fill(x, True, 0, out=np.ones(()))[()])(1.0)
