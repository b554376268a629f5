"""CPU tensors: the bits that NumPy arrays give, without copies, promoted as in torch."""

import operator
import tracemalloc
from itertools import product

import adapted
import cases
import mistakes
import numpy as np
import pytest
from children import printed

import pxops as px

torch = pytest.importorskip("torch")

from torch_calls import array, tensor  # noqa: E402
from torch_twins import way  # noqa: E402, F401

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("way")
on_kernels = pytest.mark.parametrize("way", ["kernels"], indirect=True)
DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]
REAL = [dtype for dtype in DTYPES if not dtype.is_complex]
MASK = torch.tensor([True, False, True])


def check(got, case):
    on_host = case.name.startswith("Mask") and "compress" not in case.name
    adapted.check(got, case, np.asarray if on_host else array, is_torch=True)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", cases.NUMBERS, ids=str)
def test_every_function_gives_the_reference_bits(dtype, monkeypatch, way):
    monkeypatch.setenv("PXOPS_STRICT", "1")
    if way == "spelled" and dtype.kind == "u" and dtype.itemsize > 1:
        pytest.skip("torch has few operations for this dtype")
    shapes = cases.SHAPES[cases.NUMBERS.index(dtype) % 4 :]
    for case in cases.sweep([dtype], cases.COMMON_LAYOUTS, shapes):
        # NumPy warns when it orders complex NaNs.
        with np.errstate(invalid="ignore" if dtype.kind == "c" else "warn"):
            check(case.run(tensor), case)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), *cases.BFLOAT16], ids=str)
def test_numpy_arrays_and_masks_join_tensors(dtype):
    for case in cases.calls(dtype, (5, 3), names=list(cases.MASK_POSITION)):
        args, place = list(case.args), cases.MASK_POSITION[case.name]
        if not case.name.startswith("Mask"):
            args[place] = tensor(args[place])
            check(case.function(*args, **case.kwargs), case)
        if "nonzero" not in case.name:
            check(case.run(tensor, packed=True), case)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), *cases.BFLOAT16], ids=str)
def test_out_is_written_and_returned(dtype, rng):
    def blank(expected):
        if isinstance(expected, tuple):
            return [blank(each) for each in expected]
        if expected is not None:
            return tensor(cases.laid_out(cases.noise(rng, expected.shape, dtype), "stepped", rng))

    for case in cases.calls(dtype, (5, 3), names=cases.WITH_OUT):
        out = blank(adapted.expected(case, is_torch=True))
        got = case.run(tensor, out=out)
        check(got, case)
        assert got is out or all(map(operator.is_, got, out))


@on_kernels
def test_out_may_be_a_numpy_array_or_the_only_tensor():
    out = np.zeros(3, np.float32)[::-1]
    assert px.where(MASK, torch.ones(3), 2.0, out=out) is out
    assert out.tolist() == [1, 2, 1]
    out = torch.zeros(3, dtype=torch.float64)
    assert px.where(MASK.numpy(), np.ones(3), 2.0, out=out) is out
    assert out.tolist() == [1, 2, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@on_kernels
def test_nothing_is_copied_in_or_out(dtype):
    x = torch.ones(2000, 2000, dtype=dtype).T[::2]
    mask = torch.ones(x.shape, dtype=torch.bool)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        tracemalloc.start()
        try:
            result = px.where(mask, x, 0.0)
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert sum(max(event.cpu_memory_usage, 0) for event in profile.events()) < 1000
    assert result.nbytes <= held <= peak < result.nbytes * 1.5


def test_inputs_stay_resizable():
    x, mask = torch.ones(3), MASK.clone()
    px.masked_select(x, mask)
    assert x.resize_(1000).shape == mask.resize_(1000).shape == (1000,)


def test_a_tensor_of_zeros_without_memory():
    assert px.where(MASK, torch._efficientzerotensor(4)[1:], 1.0).tolist() == [0, 1, 0]


def test_views_share_memory_and_copies_do_not():
    x = torch.zeros(3, 3)
    px.diagonal(x, 1).fill_(1)
    px.unstack(x, axis=1)[0].fill_(2)
    px.diagonal(x, copy=True).fill_(9)
    px.unstack(x, copy=True)[0].fill_(9)
    assert x.tolist() == [[2, 1, 0], [2, 0, 1], [2, 0, 0]]


def test_where_keeps_the_memory_format():
    for requires_grad in (False, True):
        x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
        result = px.where(x > 0, x.requires_grad_(requires_grad), 0.0)
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_lazy_negation_and_conjugation_are_resolved():
    z = torch.tensor([1 + 2j, 3 - 4j, 5 + 6j])
    for view in (z.conj(), z.conj().imag, z.imag.bfloat16()._neg_view()):
        assert view.is_conj() or view.is_neg()
        same(px.masked_select(view, MASK), view[MASK])
        same(px.stack([view, view], -1), torch.stack([view, view], -1))
        same(px.masked_fill(view, MASK, view[1]), view[1].expand(3))
    assert px.Mask.compare(z.conj().imag, ">", 0).count == 1


def test_a_lazily_conjugated_out_reads_back_right():
    z = torch.tensor([1 + 2j, 3 - 4j, 5 + 6j])
    out = z.clone().conj()
    assert px.masked_fill(out, MASK, 7j, out=out) is out
    assert out.tolist() == [7j, 3 + 4j, 7j]


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_where_promotes_as_torch():
    vectors = [torch.tensor([0, 1, 3]).to(dtype) for dtype in DTYPES]
    operands = [*vectors, *(v[2] for v in vectors), True, 2, 0.1, 0.1j, np.float64(0.1)]
    for x, y in product(operands, repeat=2):
        if torch.result_type(x, y) is torch.complex32:
            with pytest.raises(TypeError, match="complex32"):
                px.where(MASK, x, y)
        else:
            same(px.where(MASK, x, y), torch.where(MASK, x, y))


def test_numpy_arrays_promote_as_tensors_of_their_dtype():
    half = torch.ones(3, dtype=torch.bfloat16)
    for other in (np.array([1, 2, 301])[::-1], np.array(0.1), np.array([0.1] * 3, ">f4")):
        native = torch.tensor(other.astype(other.dtype.newbyteorder("=")))
        same(px.where(MASK, half, other), torch.where(MASK, half, native))


def test_joins_promote_as_torch():
    for dtypes in product(DTYPES, repeat=2):
        pieces = [torch.tensor([0, 1, 3]).to(dtype) for dtype in dtypes]
        same(px.stack(pieces, 1), torch.stack(pieces, 1))
        same(px.concatenate(pieces), torch.cat(pieces))
        same(px.unstack_grad(pieces), torch.stack(pieces))


def test_joins_cast_to_dtype_or_out():
    pieces = [torch.tensor([1.5, 301.0]), torch.tensor([2, 3])]
    expected = torch.stack(pieces)
    same(px.stack(pieces, dtype=torch.bfloat16), expected.bfloat16())
    same(px.stack(pieces, dtype=np.float64), expected.double())
    same(px.stack(pieces, dtype=torch.int32, casting="unsafe"), expected.int())
    same(px.stack(pieces, out=torch.empty(2, 2, dtype=torch.bfloat16)), expected.bfloat16())
    with pytest.raises(TypeError, match="not both"):
        px.stack(pieces, out=torch.empty(2, 2), dtype=torch.float32)


@pytest.mark.parametrize(
    ("source", "target", "casting", "allowed"),
    [
        (torch.float32, torch.int32, "same_kind", False),
        (torch.bfloat16, torch.int64, "same_kind", False),
        (torch.bfloat16, torch.float32, "safe", True),
        (torch.bfloat16, torch.float32, "no", False),
        (torch.bfloat16, torch.float16, "safe", False),
        (torch.float16, torch.bfloat16, "safe", False),
        (torch.uint8, torch.bfloat16, "safe", True),
        (torch.int16, torch.bfloat16, "safe", False),
    ],
)
def test_casting_rules(source, target, casting, allowed):
    pieces = [torch.ones(2, dtype=source)]
    if allowed:
        same(px.concatenate(pieces, dtype=target, casting=casting), pieces[0].to(target))
    else:
        with pytest.raises(TypeError, match=r"concatenate: Cannot cast .*" + casting):
            px.concatenate(pieces, dtype=target, casting=casting)


@pytest.mark.parametrize("value", [1.5, -3, 257, 259, 0.1, -0.0, 3.39e38, np.inf, np.nan, True])
def test_values_are_rounded_to_bfloat16_as_by_torch(value):
    x, expected = torch.zeros(3, dtype=torch.bfloat16), torch.tensor(value).bfloat16()
    for given in (value, np.array(value), torch.tensor(value)):
        same(px.masked_fill(x, MASK, given)[0], expected)
        same(px.masked_select(x, MASK, size=3, fill_value=given)[2], expected)
        same(px.Mask(MASK).decompress(x[:2], given)[1], expected)
        same(px.masked_scatter(x[:1], True, given)[0], expected)


@pytest.mark.parametrize("op", cases.COMPARISONS)
def test_comparisons_agree_with_torch(op):
    values = torch.tensor([0, 0.1, 1, 2, 100], dtype=torch.float64)
    vectors = [values.to(dtype) for dtype in REAL]
    for x, value in product(vectors, [*vectors, *(v[1] for v in vectors), 0.1, 1, True]):
        expected = cases.COMPARISONS[op](x, value)
        assert np.asarray(px.Mask.compare(x, op, value)).tolist() == expected.tolist()


def test_between_promotes_each_end_by_itself():
    x = torch.tensor([2**24, 2**24 + 1])
    assert np.asarray(px.Mask.between(x, 2**24 + 1, 1e9)).tolist() == [False, True]


def test_integers_that_do_not_fit_never_wrap():
    x = torch.tensor([0, 1, 255], dtype=torch.uint8)
    assert px.Mask.compare(x, ">", -1).count == 3
    with pytest.raises(OverflowError, match="where"):
        px.where(MASK, x, -1)
    with pytest.raises(OverflowError, match="masked_fill"):
        px.masked_fill(x, MASK, 256)


def test_a_tensor_on_either_side_of_a_mask():
    other = px.Mask([True, True, False])
    assert np.asarray(MASK & other).tolist() == [True, False, False]
    assert np.asarray(other ^ MASK).tolist() == [False, True, True]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, device="meta"),
        lambda: torch.ones(3).to_sparse(),
        lambda: torch.ones(3).to_mkldnn(),
        lambda: torch.ones(3).to(torch.float8_e4m3fn),
        lambda: np.array(["a", "b", "c"]),
        lambda: np.ma.masked_array([1, 2, 3]),
    ],
    ids=["meta", "sparse", "mkldnn", "float8", "text", "masked"],
)
def test_what_has_no_dense_numeric_memory_is_refused(make):
    with pytest.raises(TypeError, match="masked_select: "):
        px.masked_select(make(), MASK)
    with pytest.raises(TypeError, match="stack: "):
        px.stack([make(), torch.ones(3)])


def test_the_wrappers_errors_come_through():
    x = torch.ones(3)
    with pytest.raises(ValueError, match=r"where: .*broadcast.*\(3,\).*\(2,\)"):
        px.where(MASK, x, torch.ones(2))
    with pytest.raises(np.exceptions.AxisError, match="unstack"):
        px.unstack(x, axis=1)
    with pytest.raises(ValueError, match="overlaps itself"):
        px.where(MASK, x, x, out=torch.ones(1).expand(3))
    with pytest.raises(TypeError, match="tuple"):
        px.masked_select_grad((3,), MASK, torch.ones(2))
    with pytest.raises(TypeError, match="masked_fill"):
        px.masked_fill(x.bfloat16(), MASK, None)
    with pytest.raises(TypeError, match="compress: out has dtype"):
        px.compress(MASK, x.bfloat16(), out=torch.ones(2))
    with pytest.raises(ValueError, match="out has 1 entries"):
        px.where_grad(MASK, x, x, x, out=[x])


def test_wrong_shapes_and_axes_raise_as_for_arrays():
    for kind, words, case in mistakes.SHAPES + mistakes.AXES:
        with pytest.raises(kind) as caught:
            case.run(tensor)
        assert all(word in str(caught.value) for word in words), (case, caught.value)


def stores(x, value):
    yield lambda: px.masked_fill(x, MASK, value)[0]
    yield lambda: px.masked_select(x, MASK, size=3, fill_value=value)[2]
    yield lambda: px.Mask(MASK).decompress(x[:2], value)[1]
    yield lambda: px.masked_scatter(x[:1], True, value)[0]


def arrivals(value):
    dtype = torch.float64 if type(value) is float else None
    return value, np.array(value), torch.tensor(value, dtype=dtype)


@pytest.mark.parametrize(("dtype", "value"), [(torch.float16, -1e9), (torch.bfloat16, -3.4e38)])
def test_an_overflow_warns_however_the_value_arrives(dtype, value):
    x = torch.ones(3, dtype=dtype)
    whole = torch.full((3,), value)
    uses = [lambda: px.masked_fill(x, MASK, whole)[0], lambda: px.where(MASK, value, x)[0]]
    for use in uses + [use for given in arrivals(value) for use in stores(x, given)]:
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert use() == -np.inf


def test_an_integer_has_to_fit_however_it_arrives():
    x = torch.ones(3, dtype=torch.uint8)
    for given in arrivals(200):
        assert [use() for use in stores(x, given)] == [200] * 4
    for use in [
        use for value in (-1, 300) for given in arrivals(value) for use in stores(x, given)
    ]:
        with pytest.raises(OverflowError):
            use()
    assert px.masked_scatter(x, MASK, [7, 8]).tolist() == [7, 1, 8]
    with pytest.raises(OverflowError):
        px.masked_scatter(x, MASK, [7, 300])
    with pytest.raises(TypeError, match="Cannot cast source"):
        px.masked_scatter(x, MASK, [7.5, 8])


def test_a_number_is_rounded_to_float16_once():
    value, x = 1 + 2**-11 + 2**-30, torch.zeros(3, dtype=torch.float16)
    assert [use() for use in stores(x, value)] == [1 + 2**-10] * 4
    assert px.where(MASK, value, x)[0] == 1 + 2**-10


def test_joins_have_torchs_shapes_and_layouts():
    images = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    turned, empty = torch.ones(5, 4, 3, 2).permute(3, 2, 1, 0), torch.tensor([])
    for pieces, axis in product([[images] * 2, [turned] * 2, [images, turned]], (0, 1, -1)):
        assert px.stack(pieces, axis).stride() == torch.stack(pieces, axis).stride()
        assert px.concatenate(pieces, axis).stride() == torch.cat(pieces, axis).stride()
    for piece in (images, images.contiguous(), images.half()):
        expected = torch.cat([empty, piece], -2)
        same(px.concatenate([empty, piece], -2), expected)
        same(px.concatenate([empty, piece], -2, torch.empty_like(expected)), expected)


def test_a_subclass_gets_what_its_own_operations_give():
    class Tagged(torch.Tensor):
        pass

    x = torch.arange(3.0).as_subclass(Tagged)
    assert type(px.masked_fill(x, MASK, 1)) is type(px.Mask(MASK).compress(x)) is Tagged
    assert np.asarray(px.Mask(x)).tolist() == [False, True, True]


def test_an_inference_tensor_is_not_written_outside_its_mode():
    with torch.inference_mode():
        x = torch.ones(3)
    with pytest.raises(RuntimeError, match="inference"):
        px.masked_fill(x, MASK, 5, out=x)
    assert x.tolist() == [1, 1, 1]


def test_a_gradient_reads_only_the_shape_of_a_tensor():
    like = torch.empty(3, device="meta")
    assert px.masked_select_grad(like, MASK, torch.ones(2)).tolist() == [1, 0, 1]


@on_kernels
def test_torch_is_loaded_on_demand_and_needs_neither_ml_dtypes_nor_its_compiler():
    code = """
import sys
sys.modules["ml_dtypes"] = None
import pxops as px
px.where([True], [1], [2])
loaded_early = "torch" in sys.modules
import torch
x = torch.tensor([1.5, -2, 3], dtype=torch.bfloat16, requires_grad=True)
fill = torch.tensor(0.5, dtype=torch.bfloat16, requires_grad=True)
y = px.masked_fill(x, px.Mask.compare(x, ">", 0.1), fill)
y.sum().backward()
print([loaded_early, "torch._dynamo" in sys.modules, y.tolist(), x.grad.tolist(), fill.grad.item()])
"""
    assert printed(code) == [False, False, [0.5, -2, 0.5], [0, 1, 0], 2]
