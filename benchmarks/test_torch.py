"""Forward plus backward on CPU tensors, beside torch's own functions.

pytest benchmarks/test_torch.py -k 4000000
"""

import pytest

import pxops as px

torch = pytest.importorskip("torch")

# Each takes a library, a scattered mask that is half true, and two float32 tensors.
FORWARD = {
    "masked_select": lambda library, mask, x, y: library.masked_select(x, mask),
    "where": lambda library, mask, x, y: library.where(mask, x, y),
    "stack": lambda library, mask, x, y: library.stack([x, y], -1),
}


@pytest.mark.parametrize("size", [1000, 32_000, 4_000_000])
@pytest.mark.parametrize("name", FORWARD)
@pytest.mark.parametrize("library", [px, torch], ids=["pxops", "torch"])
def test_forward_and_backward(benchmark, library, name, size):
    torch.manual_seed(0)
    mask = torch.rand(size) < 0.5
    x, y = (torch.randn(size, requires_grad=True) for _ in range(2))
    out_grad = torch.randn_like(FORWARD[name](torch, mask, x, y))

    def step(library):
        # `backward` also counts the copy that torch makes of a strided gradient for `.grad`.
        x.grad = y.grad = None
        result = FORWARD[name](library, mask, x, y)
        result.backward(out_grad)
        return result, x.grad, y.grad

    benchmark.group = f"{name}, forward and backward, {size:,} float32"
    torch.testing.assert_close(benchmark(step, library), step(torch), rtol=0, atol=0)
