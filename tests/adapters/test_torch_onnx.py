"""Both of torch's exporters give a model that onnxruntime runs on other data of other shapes."""

import cases
import numpy as np
import pytest

import pxops as px

torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

from torch_calls import eager, onnx_model  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


def joined(x):
    return torch.cat([x, x[:, :1]], 1)


# Each takes a matrix and a mask of its shape.
MODES = ("raise", "wrap", "clip", "fill")
CALLS = {
    "where": lambda x, m: px.where(m, x, x[0]),
    "where-number": lambda x, m: px.where(m, 3, x),
    "where_grad": lambda x, m: px.where_grad(m, x, x[0], x),
    "masked_fill": lambda x, m: px.masked_fill(x, m[0], 0.1),
    "masked_fill_grad": lambda x, m: px.masked_fill_grad(x, m, 0.0, x),
    "masked_select": lambda x, m: px.masked_select(x, m[0]),
    "masked_select-size": lambda x, m: px.masked_select(x, m, size=9, fill_value=1),
    "masked_select_grad": lambda x, m: px.masked_select_grad(x, m, px.masked_select(x, m)),
    "masked_select_grad-size": lambda x, m: px.masked_select_grad(x, m, x[0], size=x.shape[1]),
    "masked_scatter": lambda x, m: px.masked_scatter(x, m, x),
    "masked_scatter_grad": lambda x, m: px.masked_scatter_grad(x, m, x, x),
    "compress": lambda x, m: (px.compress(m[0], x, 1), px.compress(m[0], x)),
    "compress_grad": lambda x, m: px.compress_grad(m[0], x, px.compress(m[0], x, 1), 1),
    "take": lambda x, m: tuple(px.take(x, m[0].long() - 1, 1, mode=mode) for mode in MODES),
    "take_grad": lambda x, m: px.take_grad(x, m[0].long() - 1, x, 1),
    "take_along_axis": lambda x, m: px.take_along_axis(x, m.long() - 1),
    "take_along_axis_grad": lambda x, m: px.take_along_axis_grad(x, m.long() - 1, x, 0),
    "nonzero": lambda x, m: (*px.nonzero(x), *px.where(m)),
    "flatnonzero": lambda x, m: (px.flatnonzero(m), px.flatnonzero(x, size=30, fill_value=-1)),
    "count_nonzero": lambda x, m: (px.count_nonzero(x), px.count_nonzero(m, 0, keepdims=True)),
    "masked_sum": lambda x, m: (px.masked_sum(x, m), px.masked_sum(x, m[0], 1)),
    "masked_sum_grad": lambda x, m: px.masked_sum_grad(x, m, x[0], 0),
    "masked_mean": lambda x, m: px.masked_mean(x, m, 0),
    "masked_mean_grad": lambda x, m: px.masked_mean_grad(x, m, x[:, :1], 1, keepdims=True),
    "stack": lambda x, m: px.stack([x, x], -1),
    "stack_grad": lambda x, m: px.stack_grad(torch.stack([x, x], 1), 1, needs=(False, True)),
    "unstack": lambda x, m: px.unstack(torch.stack([x, x])),
    "unstack_grad": lambda x, m: px.unstack_grad([x, None], 1),
    "concatenate": lambda x, m: (px.concatenate([x, x[:1]]), px.concatenate([x, x[0]], None)),
    "concatenate_grad": lambda x, m: px.concatenate_grad([x, x[:, :1]], joined(x), 1),
    "diag_embed": lambda x, m: px.diag_embed(x, -1, 0, 2),
    "diag_embed_grad": lambda x, m: px.diag_embed_grad(px.diag_embed(x, 1), 1),
    "diagonal": lambda x, m: (px.diagonal(x), px.diagonal(x, 1, 1, 0, copy=True)),
    "diagonal_grad": lambda x, m: px.diagonal_grad(x, px.diagonal(x, 1), 1),
    "Mask.compress": lambda x, m: px.Mask(m[:, 0]).compress(x),
    "Mask.decompress": lambda x, m: px.Mask(m).decompress(px.Mask(m).compress(x), 1),
    "Mask.compare": lambda x, m: px.Mask.compare(x, ">", 0) & m | ~px.Mask.between(x, 0, 2),
    "Mask.isnan": lambda x, m: px.Mask.isnan(x) ^ px.Mask.isfinite(x),
    "Mask.to_bits": lambda x, m: px.Mask(m).to_bits(),
}


def inputs(shape, dtype, density):
    rng = np.random.default_rng(shape)
    x = cases.small(rng, shape, dtype)
    if x.dtype.kind == "f":
        x[0, 1], x[-1, 0] = np.nan, np.inf
    return torch.from_numpy(x), torch.from_numpy(rng.random(shape) < density)


def exports():
    for name in CALLS:
        for is_dynamo in (False, True):
            for dtype in ("f4", "f2", "?") if is_dynamo else ("f4", "f2", "f8", "i8", "i2", "?"):
                is_quick = dtype == "f4" and (name in ("masked_scatter", "take") or not is_dynamo)
                yield pytest.param(
                    name, is_dynamo, dtype, marks=[pytest.mark.slow] * (not is_quick)
                )


def test_every_function_is_exported():
    assert set(cases.FUNCTIONS) <= set(CALLS)


@pytest.mark.parametrize(("name", "is_dynamo", "dtype"), list(exports()))
def test_the_model_runs_on_other_shapes(name, is_dynamo, dtype):
    model = onnx_model(CALLS[name], inputs((3, 4), dtype, 0.5), is_dynamo, [(0, 1)] * 2)
    for shape, density in ((3, 4), 0.7), ((7, 5), 0.5), ((2, 6), 0):
        given = inputs(shape, dtype, density)
        expected = eager(CALLS[name], given)
        torch.testing.assert_close(model(*given), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("name", "function", "is_dynamo"),
    [
        ("Mask.count", lambda x, m: x * px.Mask(m).count, False),
        ("Mask.reshape", lambda x, m: px.Mask(m).reshape(-1), False),
        *[
            pytest.param(name, function, is_dynamo, marks=[pytest.mark.slow] * is_dynamo)
            for is_dynamo in (False, True)
            for name, function in [
                ("Mask.from_bits", lambda x, m: px.Mask.from_bits(m[0].byte(), 8)),
                ("masked_fill", lambda x, m: px.masked_fill(torch.complex(x, x), m, 0).real),
            ]
        ],
    ],
)
def test_what_onnx_cannot_say_is_refused_by_name(name, function, is_dynamo):
    with pytest.raises(Exception, match=rf"{name}.*ONNX"):
        onnx_model(function, inputs((3, 4), "f4", 0.5), is_dynamo, [(0, 1)] * 2)
