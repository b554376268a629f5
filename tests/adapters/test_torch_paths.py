"""Under vmap, export and torch.compile, a call gives eager mode's bits and eager mode's errors."""

import warnings
from functools import partial

import cases
import mistakes
import numpy as np
import pytest
from children import printed

import pxops as px

torch = pytest.importorskip("torch")

from torch_calls import array, arrays_of, compiled, eager, export, lifted, vmap  # noqa: E402

# The second is torch 2.7's, for any constant in an exported program.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*", "ignore:.*get_attr.* Node")
slow = partial(pytest.param, marks=pytest.mark.slow)
PATHS = [eager, vmap, export, compiled]
each_path = pytest.mark.parametrize("path", PATHS)
ENDS = torch.tensor([True, False, True])
# The compiler cannot trace these, as the manual says.
UNTRACED = ("Mask.from_bits", "Mask.invert", "Mask.or", "Mask.xor")


def inductor(function, tensors):
    with warnings.catch_warnings():
        # Its own lowering of `diagonal` calls this.
        warnings.filterwarnings("ignore", "`torch._prims_common.check` is deprecated")
        return compiled(function, tensors, "inductor")


def same(got, expected, label=""):
    cases.check(got, tuple(map(array, expected)), label, array)


def tensors_can_make(mistake):
    arrays = arrays_of(mistake.case)
    return arrays and all(type(a) is np.ndarray and a.dtype.kind != "M" for a in arrays)


@pytest.mark.parametrize(
    ("path", "step"),
    [(eager, 1), (vmap, 1), (export, 5), (compiled, 17), slow(export, 1), slow(compiled, 1)],
)
def test_mistakes_are_refused(path, step):
    missed = []
    for kind, words, case in list(filter(tensors_can_make, mistakes.MISTAKES))[::step]:
        if path is compiled and case.name in UNTRACED:
            continue
        try:
            path(*lifted(case))
            missed.append((case, "accepted"))
        except Exception as error:
            text = str(error).replace("\\'", "'")
            # A graph checks a count when it runs, and the compiler wraps what is raised in it.
            is_late = path in (export, compiled) and text.startswith(f"{case.name}: ")
            is_kind = isinstance(error, kind) or path is compiled
            is_worded = is_kind and all(word in text for word in words)
            if not (is_worded or (is_late and type(error) is RuntimeError)):
                missed.append((case, repr(error)[:600]))
    assert not missed, "\n".join(map(str, missed))


def test_a_compiled_mistake_keeps_its_type_where_the_graph_may_break():
    step = torch.compile(lambda x: px.masked_sum(x * 2, x > 0, axis=5), backend="eager")
    with pytest.raises(np.exceptions.AxisError, match=r"masked_sum: .*axis 5"):
        step(torch.ones(2, 3))


@pytest.mark.parametrize("path", [export, compiled, slow(inductor)])
def test_a_graph_checks_counts_when_it_runs(path):
    x = torch.ones(3)
    with pytest.raises(RuntimeError, match="masked_scatter: source does not fit"):
        path(px.masked_scatter, (x, ENDS, x[:1].clone()))


@pytest.mark.parametrize(
    ("path", "dtype", "step"),
    [
        *[(vmap, dtype, 1) for dtype in ("?", "i1", "f2", "f8", "c8")],
        (export, "f4", 9),
        (compiled, "f2", 19),
        *[slow(path, dtype, 1) for path in (export, compiled) for dtype in ("i1", "f2", "c8")],
        slow(inductor, "f4", 5),
    ],
)
def test_values_are_eager_modes(path, dtype, step):
    for case in list(cases.calls(dtype, (5, 3)))[::step]:
        if path in (vmap, export) or case.name not in UNTRACED:
            function, tensors = lifted(case)
            with np.errstate(invalid="ignore"):
                expected = eager(function, tensors)
            if expected:
                got = path(function, tensors)
                # The NaN of an empty mean is made, not moved, so its bits are a device's.
                if case.name == "masked_mean":
                    got, expected = ([a.nan_to_num(99) for a in own] for own in (got, expected))
                same(tuple(got), expected, case)


@pytest.mark.parametrize("path", [*PATHS, slow(inductor)])
def test_numbers_are_rounded_once(path):
    value = 1 + 2**-11 + 2**-30

    def stores(x, mask, wide):
        return (
            px.masked_fill(x, mask, value)[0],
            px.where(mask, value, x)[0],
            px.masked_select(x, mask, size=3, fill_value=value)[2],
            px.masked_scatter(x, mask, [value, 0])[0],
            px.masked_fill(x, mask, wide[0])[0],
            px.masked_fill(x, mask, wide)[0],
            px.masked_sum(wide[:1], mask[:1], dtype=torch.float16),
            px.masked_mean(wide, mask, dtype=torch.float16),
        )

    wide = torch.full((3,), value, dtype=torch.float64)
    got = path(stores, (torch.zeros(3, dtype=torch.float16), ENDS, wide))
    assert [(own.item(), own.dtype) for own in got] == [(1 + 2**-10, torch.float16)] * 8


@each_path
@pytest.mark.parametrize(
    ("store", "expected"),
    [
        (px.masked_fill, [7, 1, 9]),
        (lambda x, m, v: px.masked_scatter(x, m, v[[0, 2, 1]]), [7, 1, 9]),
        (lambda x, m, v: px.Mask(~m).decompress(x[:1], v), [7, 1, 9]),
    ],
    ids=["masked_fill", "masked_scatter", "decompress"],
)
def test_only_selected_integers_have_to_fit(path, store, expected):
    x = torch.ones(3, dtype=torch.int8)
    assert path(store, (x, ENDS, torch.tensor([7, 300, 9])))[0].tolist() == expected
    with pytest.raises(OverflowError if path in (eager, vmap) else RuntimeError, match="int8"):
        path(store, (x, ENDS, torch.tensor([7, 8, -129])))


@each_path
def test_a_tensor_without_axes_converts_as_its_number(path):
    x, number = torch.zeros(3), 2**60 + 2**36 + 1
    assert path(px.masked_fill, (x, ENDS, torch.tensor(number)))[0][0] == np.float32(float(number))
    with pytest.raises(OverflowError if path in (eager, vmap) else RuntimeError, match="int64"):
        path(px.masked_fill, (x.long(), ENDS, torch.tensor(2.0**63)))


@each_path
@pytest.mark.parametrize("dtype", ["u2", slow("u4"), "u8"])
def test_wide_unsigned_integers(path, dtype):
    def calls(x, mask, signed):
        return (
            px.masked_select(x, mask, size=3, fill_value=1),
            px.masked_scatter(x, mask, x),
            px.take(x, signed, mode="fill"),
            px.where(px.Mask.compare(x, ">", 2), 1, 0),
            px.where(px.Mask.compare(signed, ">=", x), 1, 0),
        )

    arrays = np.array([np.iinfo(dtype).max, 2, 0], dtype), ENDS.numpy(), np.array([-1, 2, 0])
    cases.check(path(calls, tuple(map(torch.from_numpy, arrays))), calls(*arrays), "", array)


def test_the_compiler_drops_no_mask():
    fill = torch.compile(lambda x, mask, v: px.masked_fill(x * 2, mask, v), backend="eager")
    holed = np.ma.masked_equal([7.0, -999, 7], -999)
    assert fill(torch.ones(3), holed < 9, 5.0).tolist() == [5, 2, 5]
    with pytest.raises(TypeError, match="masked_fill: value is a MaskedArray"):
        fill(torch.ones(3), ENDS, holed)


@each_path
def test_sums_take_a_dtype_and_any_sequence_of_axes(path):
    def sums(x, mask):
        return (
            px.masked_sum(x, mask, [0, 1], dtype=torch.float32),
            px.masked_mean(x, mask, range(2), dtype=torch.complex64),
            px.masked_sum(x.to(torch.uint8), mask, [-1], dtype=torch.int8)[0],
            px.masked_mean(x.int(), mask, dtype=torch.bfloat16),
        )

    x = torch.tensor([[255, np.inf, 3], [254, 0, 1]], dtype=torch.bfloat16)
    dtypes = torch.float32, torch.complex64, torch.int8, torch.bfloat16
    expected = [
        torch.tensor(n, dtype=own) for n, own in zip((513, 128.25, 2, 128), dtypes, strict=True)
    ]
    same(path(sums, (x, ENDS)), expected)
    for reduce, dtype in ((px.masked_sum, x.dtype), (px.masked_mean, torch.int32)):
        with pytest.raises(Exception, match="Cannot cast"):
            path(partial(reduce, dtype=torch.int64), (x.nan_to_num(0, 0).to(dtype), ENDS))


@each_path
@pytest.mark.parametrize("dtype", [torch.float16, slow(torch.float32)], ids=str)
def test_sums_ignore_autocast(path, dtype):
    def sums(x, mask):
        with torch.autocast("cpu", torch.bfloat16):
            return (
                px.masked_sum(x, mask),
                px.masked_mean(x, mask),
                px.masked_fill_grad(x, mask, 0, x)[1],
            )

    x = torch.tensor([2048, 1, 1, 1, 1, -2048, 1025, 0], dtype=dtype)
    expected = torch.tensor([1029, 1029 / 8, 1029], dtype=dtype).unbind()
    same(path(sums, (x, torch.ones(8, dtype=torch.bool))), expected)


@pytest.mark.skipif(torch.__version__ < "2.8", reason="DTensor lacks indexing")
def test_a_dtensor_stays_one():
    code = """
import torch, torch.distributed as dist
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore
import pxops as px

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
mesh = init_device_mesh("cpu", (1,))
x = torch.arange(6.0).reshape(2, 3)
calls = {
    "where": lambda x, m: px.where(m, x, 0.5),
    "where_grad": lambda x, m: px.where_grad(m, x, 0.0, x)[1],
    "masked_fill": lambda x, m: px.masked_fill(x, m, x[0, 1]),
    "masked_select": lambda x, m: px.masked_select(x, m, size=5, fill_value=-1),
    "masked_scatter": lambda x, m: px.masked_scatter(x, m, x),
    "masked_sum": lambda x, m: px.masked_sum(x, m, 1),
    "masked_mean": lambda x, m: px.masked_mean(x, px.Mask.compare(x, ">", 1)),
    "decompress": lambda x, m: px.Mask(m[0]).decompress(x[:1], 7),
    "stack": lambda x, m: px.stack([x, x], -1),
    "concatenate": lambda x, m: px.concatenate([x, x], 1),
    "unstack": lambda x, m: torch.add(*px.unstack(x, copy=True)),
    "diag_embed": lambda x, m: px.diag_embed(x, 1),
    "diagonal": lambda x, m: px.diagonal(x, 1, copy=True),
    "diagonal_grad": lambda x, m: px.diagonal_grad(x, x[0, :2]),
}

def step(call, x, mask):
    result = call(x.requires_grad_(), mask)
    return result, torch.autograd.grad(result.sum(), x)[0]

wrong = []
for name, call in calls.items():
    got = step(call, *[distribute_tensor(a.detach(), mesh, [Replicate()]) for a in (x, x > 1)])
    for own, expected in zip(got, step(call, x, x > 1)):
        if type(own) is not DTensor or not torch.equal(own.full_tensor(), expected):
            wrong.append(name)
dist.destroy_process_group()
print(wrong)
"""
    assert printed(code) == []
