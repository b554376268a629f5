"""`pxops.paddle`: Paddle's values and gradients, from the kernels, without copies."""

import inspect
import tracemalloc
import warnings

import cases
import numpy as np
import pytest
from children import printed
from linear_calls import CALLS, MASK, inputs, results

import pxops as px

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    paddle = pytest.importorskip("paddle")

import pxops.paddle as pp

ENDS = paddle.to_tensor([True, False, True])


def leaves(arrays, dtype="float64"):
    tensors = [paddle.to_tensor(array).astype(dtype) for array in arrays]
    for tensor in tensors:
        tensor.stop_gradient = False
    return tensors


def values(tensors):
    return [(str(t.dtype), list(t.shape), t.astype("float64").numpy().tolist()) for t in tensors]


def step(function, arrays, dtype):
    tensors = leaves(arrays, dtype)
    outputs = results(function(*tensors))
    grads = [paddle.to_tensor(g).astype(dtype) for g in inputs([o.shape for o in outputs], 1)]
    return outputs, paddle.grad(outputs, tensors, grads)


def test_it_has_every_function_with_its_signature():
    assert set(pp.__all__) == {*cases.FUNCTIONS, "Mask"}
    assert {name for name in dir(pp) if not name.startswith("_")} == set(pp.__all__)
    for name in cases.FUNCTIONS:
        assert inspect.signature(getattr(pp, name)) == inspect.signature(getattr(px, name))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_values_are_numpys_and_gradients_their_transpose(name, dtype):
    shapes, call = CALLS[name]
    arrays = inputs(shapes)
    outputs, grads = step(lambda *data: call(pp, paddle.to_tensor(MASK), *data), arrays, dtype)
    expected = results(call(px, MASK, *arrays))
    assert values(outputs) == values(leaves(expected, dtype))
    cotangents = inputs([own.shape for own in expected], 1)

    def loss():
        return sum(
            (a * g).sum() for a, g in zip(results(call(px, MASK, *arrays)), cotangents, strict=True)
        )

    base = loss()
    for array, grad in zip(arrays, grads, strict=True):
        slopes = np.zeros(array.shape)
        for index in np.ndindex(array.shape):
            array[index] += 1
            slopes[index] = loss() - base
            array[index] -= 1
        assert values([grad]) == values(leaves([slopes], dtype))


@pytest.mark.parametrize(
    ("shapes", "call"),
    [
        ([(301, 257), (257,)], lambda own, m, x, y: own.where(m, x, y)),
        ([(301, 257)], lambda own, m, x: own.masked_fill(x, m, 3.0)),
        ([(301, 257)], lambda own, m, x: own.masked_select(x, m)),
        ([(301, 257)] * 2, lambda own, m, x, y: own.masked_scatter(x, m, y)),
        ([(301, 257)] * 2, lambda own, m, x, y: own.stack([x, y], -1)),
        ([(301, 257)], lambda own, m, x: own.diagonal(x, 3)),
    ],
)
def test_paddles_own_operations_agree(shapes, call, rng):
    mask = paddle.to_tensor(rng.random((301, 257)) < 0.5)
    ours, theirs = (
        step(lambda *data, own=own: call(own, mask, *data), inputs(shapes), "float32")
        for own in (pp, paddle)
    )
    assert values([*ours[0], *ours[1]]) == values([*theirs[0], *theirs[1]])


def test_second_order():
    [x] = leaves([np.array([1.0, 2.0, 3.0])])
    picked = pp.masked_select(x, ENDS)
    [slope] = paddle.grad((picked * picked * picked).sum(), x, create_graph=True)
    assert paddle.grad(slope.sum(), x)[0].tolist() == [6, 0, 18]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_nothing_is_copied_in_or_out(dtype):
    x = paddle.ones([2000, 2000]).astype(dtype).T
    mask = paddle.ones(x.shape, "bool")
    x.stop_gradient = False
    tracemalloc.start()
    try:
        result = pp.masked_fill(x, mask, 2.0)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    nbytes = 4 * 10**6 * result.element_size()
    assert nbytes <= held <= peak < nbytes * 1.5
    with paddle.no_grad():
        assert pp.masked_fill(x, mask, 5.0, out=x) is x
    assert (float(x[3, 4]), float(result[3, 4])) == (5, 2)


def test_promotion_and_conversion():
    half, whole = paddle.ones([3]).astype("bfloat16"), paddle.to_tensor([1, 2, 3])
    assert pp.where(ENDS, half, 0.5).dtype == pp.where(ENDS, half, whole).dtype == paddle.bfloat16
    assert pp.where(ENDS, whole, 0.5).dtype == pp.where(ENDS, 1.0, 0).dtype == paddle.float32
    assert pp.stack([half, half.astype("float16")]).dtype == paddle.float32
    assert pp.concatenate([whole, [4]], dtype=paddle.bfloat16).dtype == paddle.bfloat16
    assert pp.masked_scatter(half, ENDS, [7, 8]).astype("int64").tolist() == [7, 1, 8]
    assert pp.Mask.compare(half, ">", 0.5).count == pp.Mask.isfinite(half).count == 3
    assert (~pp.Mask.between(whole, 1, high=2.5)).compress(whole).tolist() == [3]
    assert pp.masked_fill(whole * 0.5, ENDS, [half[0], 7, half[1]]).tolist() == [1, 1, 1]
    assert pp.where(ENDS)[0].tolist() == [0, 2]
    assert int(pp.count_nonzero(half)) == 3
    for value in (300, paddle.to_tensor(300)):
        with pytest.raises(OverflowError, match="masked_fill"):
            pp.masked_fill(whole.astype("int8"), ENDS, value)
    with pytest.raises(TypeError, match="Cannot cast source"):
        pp.masked_scatter(whole, ENDS, half)
    with pytest.warns(RuntimeWarning, match="overflow"):
        pp.masked_fill(half, ENDS, np.finfo("f4").min)


@pytest.mark.parametrize("dtype", [paddle.float64, paddle.bfloat16, "bfloat16", np.float16])
def test_sums_take_a_dtype_and_a_sequence_of_axes(dtype):
    [x] = leaves([np.array([[1.0, 2, 4], [3, 5, 8]])], "float32")
    mean = pp.masked_mean(x, ENDS, range(2), dtype=dtype)
    total = pp.masked_sum(x.astype("uint8"), ENDS, paddle.to_tensor([1]), dtype=dtype)
    assert mean.dtype == total.dtype == paddle.ones([], dtype).dtype
    assert (float(mean), total.astype("float32").tolist()) == (4, [5, 11])
    assert values(paddle.grad(mean, x)) == values(
        leaves([np.array([[0.25, 0, 0.25]] * 2)], "float32")
    )


@pytest.mark.filterwarnings("error")
def test_sums_overflow_in_silence():
    [x], [value] = leaves([np.full(3, 3e38)], "float32"), leaves([np.array(1.0)], "float32")
    with np.errstate(all="raise"):
        assert pp.masked_sum(x, ENDS).item() == pp.masked_sum(x.detach(), ENDS).item() == np.inf
        assert paddle.grad(pp.masked_fill(x, ENDS, value), value, x)[0].item() == np.inf


def test_a_selected_integer_has_to_fit():
    x, wide = paddle.zeros([3], "int8"), paddle.to_tensor([1, 300, 2])
    assert pp.masked_fill(x, ENDS, wide).tolist() == [1, 0, 2]
    assert pp.masked_scatter(x, [0, 1, 0], wide).tolist() == [0, 1, 0]
    for function in (pp.masked_fill, pp.masked_scatter):
        with pytest.raises(OverflowError, match="300"):
            function(x, True, wide, out=x)
    assert x.tolist() == [0, 0, 0]


def test_results_have_dtypes_that_paddle_computes_with():
    small = paddle.to_tensor([200, 1, 200], "uint8")
    assert (pp.masked_sum(small, ENDS) + 1).item() == 401
    assert pp.masked_sum(small, ENDS, out=paddle.zeros([], "int64")).item() == 400
    assert (pp.masked_select(np.arange(3, dtype=">u2"), ENDS) + 1).tolist() == [1, 3]
    with pytest.raises(OverflowError, match="masked_select"):
        pp.masked_select(np.full(3, 2**63, "u8"), ENDS)
    for attempt in [
        lambda: pp.masked_sum(small, ENDS, dtype="uint16"),
        lambda: pp.masked_select(np.zeros(3, "M8[s]"), ENDS),
        lambda: pp.diag_embed(np.ma.array([1, 2], mask=[0, 1])),
    ]:
        with pytest.raises(TypeError, match=r"^(masked_s|diag_embed)"):
            attempt()


@pytest.mark.parametrize(
    ("own", "dtype"), [(px, "bfloat16"), (px, "float8_e4m3fn"), (pp, "float8_e5m2")]
)
def test_small_floats_are_never_raw_integers(own, dtype):
    x, plain = paddle.ones([3]).astype(dtype), np.ones(3)
    for attempt in [
        lambda: own.masked_select(x, ENDS),
        lambda: own.count_nonzero(x),
        lambda: own.stack([[x], [x]]),
        lambda: own.masked_fill(plain, ENDS, x),
        lambda: own.masked_scatter(plain, ENDS, [x]),
        lambda: own.where(ENDS, np.ma.ones(3), x),
        lambda: own.Mask.compare(plain, "==", x),
    ]:
        with pytest.raises(TypeError, match=f"{dtype}.*astype"):
            attempt()


def test_out_is_refused_under_autograd_and_noticed_outside_it():
    [weight], x = leaves([np.ones(3)]), paddle.ones([3], "float64")
    with pytest.raises(RuntimeError, match="out="):
        pp.masked_fill(weight, ENDS, 0, out=x)
    loss = (weight * x).sum()
    pp.masked_fill(x, ENDS, 0, out=x)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_the_mask_may_change_after_the_forward_call():
    [x], mask = leaves([np.ones(3)]), ENDS.clone()
    loss = pp.masked_select(x, mask).sum()
    mask[:] = False
    loss.backward()
    assert x.grad.tolist() == [1, 0, 1]


def test_a_static_graph_is_refused():
    paddle.enable_static()
    try:
        x = paddle.static.data("x", [3])
        with pytest.raises(RuntimeError, match="where: a static graph"):
            pp.where(x > 0, x, x)
    finally:
        paddle.disable_static()


def test_a_gpu_tensor_is_refused(monkeypatch):
    monkeypatch.setattr(type(ENDS.place), "is_cpu_place", lambda place: False)
    with pytest.raises(TypeError, match="nonzero: a must be a dense CPU tensor"):
        pp.nonzero(ENDS)


def test_a_model_trains_on_padded_batches():
    paddle.seed(0)
    x, mask = paddle.randn([8, 12, 4]), paddle.rand([8, 12]) < 0.7
    target = x.sum(-1)
    x, present = pp.masked_fill(x, ~mask[..., None], np.nan), pp.Mask(mask)
    layer = paddle.nn.Linear(4, 1)
    optimizer = paddle.optimizer.SGD(0.2, layer.parameters())
    for _ in range(40):
        guess = present.decompress(layer(present.compress(x)))[..., 0]
        loss = pp.masked_mean((guess - target) ** 2, present)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    np.testing.assert_allclose(layer.weight.numpy(), 1, atol=1e-3)


def test_the_top_level_functions_keep_to_numpy():
    assert type(px.masked_select(paddle.ones([3]), ENDS)) is np.ndarray
    code = "import sys, pxops; print([name in sys.modules for name in ('paddle', 'autograd')])"
    assert printed(code) == [False, False]
