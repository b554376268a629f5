"""Forward and backward on Paddle's CPU tensors, beside Paddle's own functions.

pytest benchmarks/test_paddle.py -k 1048576
"""

import warnings

import pytest

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    paddle = pytest.importorskip("paddle")

import pxops.paddle

# Each takes a library, a scattered mask that is half true, and two float32 tensors.
FORWARD = {
    "masked_select": lambda library, mask, x, y: library.masked_select(x, mask),
    "masked_scatter": lambda library, mask, x, y: library.masked_scatter(x, mask, y),
    "masked_fill": lambda library, mask, x, y: library.masked_fill(x, mask, -1e4),
    "where": lambda library, mask, x, y: library.where(mask, x, y),
    "stack": lambda library, mask, x, y: library.stack([x, y], -1),
}


@pytest.mark.parametrize("size", [1 << 10, 1 << 20, 1 << 23])
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("name", FORWARD)
@pytest.mark.parametrize("library", [pxops.paddle, paddle], ids=["pxops", "Paddle"])
def test_pass(benchmark, library, name, direction, size):
    paddle.seed(0)
    mask, x, y = paddle.rand([size]) < 0.5, paddle.randn([size]), paddle.randn([size])
    x.stop_gradient = y.stop_gradient = False
    out_grad = paddle.randn(FORWARD[name](paddle, mask, x, y).shape)

    def timed(library):
        result = FORWARD[name](library, mask, x, y)
        if direction == "forward":
            return lambda: [FORWARD[name](library, mask, x, y)]
        return lambda: paddle.grad(result, [x, y], out_grad, retain_graph=True, allow_unused=True)

    benchmark.group = f"{name}, {direction}, {size:,} float32"
    for got, expected in zip(benchmark(timed(library)), timed(paddle)(), strict=True):
        assert got is expected is None or paddle.equal_all(got, expected)
