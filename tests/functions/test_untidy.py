"""Dtypes that move as bytes, casts inside a call, disagreeing orders and mostly empty results."""

import itertools
import warnings

import cases
import numpy as np
import pytest
from cases import call, check
from paths import DEFAULT_AND_FORCED, MAIN_PATHS, running, verify

import pxops as px

RECORD = np.dtype("f8,f8,f4,u2,u1,u1,f8,u2")
AS_BYTES = [*map(np.dtype, (">i2", ">f4", ">c16", ">m8[s]", "S1", "S5", "U3", "U4", "V3")), RECORD]
NUMBERS = [*cases.NUMBERS, *map(np.dtype, (">i2", ">f2", ">f4", ">u8", ">c8"))]
MOVES = [n for n in cases.NAMES if not n.startswith("Mask") and n not in cases.REDUCTIONS]
MOVES = [n for n in MOVES if "nonzero" not in n] + ["Mask.compress", "Mask.decompress"]


def only_moves(case):
    """Without Python numbers, data as a condition, or sums."""
    arrays = [a for a in case.args if isinstance(a, np.ndarray)]
    if case.name in ("where", "masked_fill", "Mask.decompress"):
        return len(arrays) == 3 and any(a.dtype == bool for a in arrays)
    return "fill_value" not in case.kwargs


@pytest.mark.parametrize("dtype", AS_BYTES, ids=str)
def test_any_fixed_width_moves_through_the_kernels(dtype, monkeypatch):
    monkeypatch.setattr(cases.Maker, "can_sum", False)
    monkeypatch.setattr(cases, "mixed", cases.noise)
    monkeypatch.setattr(cases, "small", cases.noise)
    calls = cases.sweep([dtype], shapes=[(7,), (9, 70), (3, 5, 19), ()], names=MOVES)
    verify(filter(only_moves, calls), outs=cases.OUT_LAYOUTS, packed=True)


def test_elements_wider_than_a_buffer(rng):
    x, y = cases.noise(rng, (2, 9, 4), "S20001")
    mask = cases.truths(rng, (9, 4))
    verify(
        [
            call("where", mask, x.T.copy().T, y[:1]),
            call("masked_select", x[:, ::-1], mask),
            call("masked_select_grad", x, mask, x[mask]),
            call("stack", [x, y], -1),
            call("diag_embed", x[:, ::2]),
            call("flatnonzero", np.where(mask, x, b"")[:, ::-1]),
        ],
        outs=["stepped", "fortran"],
    )


@pytest.mark.parametrize("dtype", [">f4", ">c8", "g", "S5", "U2", "U3"])
def test_truthiness(dtype, rng):
    values = np.where(rng.random((70, 90)) < 0.5, -0.0, 2.0).astype(dtype)
    values[values == np.array(-0.0).astype(dtype)] = "" if dtype[0] in "SU" else -0.0
    verify(call(name, a) for name in ("count_nonzero", "nonzero") for a in (values, values.T))


@pytest.mark.parametrize("memory", [np.ones(100, "i4,i4,i4"), np.ones(300, "i4")])
def test_writing_some_fields_leaves_the_others(memory):
    table = memory.view("i4,i4,i4")
    ends = table[["f0", "f2"]]
    px.masked_fill(ends, np.arange(100) < 50, np.zeros((), ends.dtype), out=ends)
    assert table.tolist() == [(0, 1, 0)] * 50 + [(1, 1, 1)] * 50


@pytest.mark.parametrize("first", NUMBERS, ids=str)
def test_mixed_dtypes(first, rng):
    calls = []
    for second, layout in zip(NUMBERS, itertools.cycle(cases.LAYOUTS)):
        try:
            np.result_type(first, second)
        except TypeError:
            continue
        x = cases.laid_out(cases.small(rng, (70, 130), first), layout, rng)
        y, mask = cases.small(rng, (70, 130), second), cases.truths(rng, (70, 130), "runs")
        calls += [call("where", mask, x, y), call("stack", [x, y, x], -1)]
        calls += [call("concatenate", [y, x], axis) for axis in (0, 1, None)]
        calls += [call("Mask.compare", x, "<=", y), call("Mask.compare", x, "==", y[0, 0, ...])]
        if np.can_cast(first, second, "same_kind"):
            calls.append(call("masked_scatter", y, mask, x))
    verify(calls)


@pytest.mark.parametrize("source", "?bhiqBHIQfdFD")
def test_every_safe_cast_has_numpys_bits(source, rng):
    x = cases.laid_out(cases.noise(rng, (1001,), source), "unaligned", rng)
    targets = [target for target in "bhiqBHIQefdFD" if np.can_cast(source, target)]
    # NumPy reports a signalling NaN.
    with np.errstate(invalid="ignore"):
        verify([call("concatenate", [x, x[:5]], dtype=target) for target in targets])


@pytest.mark.parametrize("pair", [("S2", "S5"), ("U2", "U3"), ("M8[s]", "M8[ms]"), ("U3", "i4")])
def test_casts_that_need_the_interpreter(pair, rng):
    x, y = (rng.integers(0, 99, 30_000).astype(dtype) for dtype in pair)
    verify([call("where", cases.truths(rng, x.shape), x, y), call("stack", [x, y], -1)])


@pytest.mark.parametrize(
    "odd", [np.ndarray(2, "S0"), np.array(["a", "b"], "T"), np.array([b"a", b"b"])], ids=repr
)
def test_sources_that_are_cast_first(odd):
    text, mask = np.array(["xyz", "uvw"]), np.array([True, False])
    expected = [odd.astype("U3")[0], "uvw"]
    assert px.masked_scatter(text, mask, odd).tolist() == expected
    assert px.where(mask, odd, text).tolist() == expected
    assert px.concatenate([odd[:1], text[1:]], out=np.empty(2, "U3")).tolist() == expected


def test_objects_are_cast_into_out():
    out = px.concatenate([np.array([1.5, 2], object)], out=np.zeros(2), casting="unsafe")
    assert out.tolist() == [1.5, 2]


def test_a_cast_that_fails_writes_nothing():
    out, source = np.full(50_001, "z"), np.array([b"a"] * 50_000 + [b"\xff"])
    with pytest.raises(UnicodeDecodeError):
        px.masked_scatter(out, True, source, out=out)
    with pytest.raises(UnicodeDecodeError):
        px.where(True, source, out, out=out)
    assert (out == "z").all()


@pytest.mark.parametrize("size", [3, 200_000])
def test_a_source_that_overflows_raises_before_the_write_unless_it_is_surplus(size):
    out, source = np.zeros(size, "f4"), np.ones(size + 1)
    source[size - 1] = 1e300
    with np.errstate(over="raise"):
        with pytest.raises(FloatingPointError):
            px.masked_scatter(out, True, source, out=out)
        assert not out.any()
        assert px.masked_scatter(out, True, np.roll(source, 1), out=out).all()


@pytest.mark.parametrize("path", DEFAULT_AND_FORCED)
def test_a_cast_reports_what_numpy_would(path):
    large = np.ones(200_000)
    large[-1] = 1e300
    with running(path):
        with pytest.warns(RuntimeWarning, match="overflow encountered in cast"):
            assert px.concatenate([large, large], dtype="f4")[-1] == np.inf
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            px.masked_scatter(np.zeros(large.size, "f4"), True, large)
        with pytest.warns(np.exceptions.ComplexWarning):
            px.stack([large + 1j], dtype="f8", casting="unsafe")
        with warnings.catch_warnings(action="error"):
            px.concatenate([large[:-1]], dtype="f4")


@pytest.mark.parametrize(
    "shape", [(67, 45), (3, 700), (700, 3), (130, 129), (13, 11, 9, 7), (2,) * 12, (33, 1, 65)]
)
@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_orders_that_disagree(dtype, shape):
    for seed, pattern in enumerate(("half", "runs", "sparse")):
        layouts = ("c", "fortran", "fortran", "permuted")
        calls = cases.calls(dtype, shape, layouts, pattern, seed=seed)
        verify(calls, DEFAULT_AND_FORCED, outs=("c", "fortran", "permuted"), packed=True)


@pytest.mark.parametrize("dtype", ["u1", "f4", "S5"])
def test_a_fortran_volume_under_a_voxel_mask(dtype, rng):
    volume = np.asfortranarray(cases.noise(rng, (45, 51, 43, 30), dtype))
    voxels = np.asfortranarray(cases.truths(rng, volume.shape[:3], "runs"))
    calls = [
        call("Mask.compress", voxels, volume),
        call("Mask.decompress", voxels, np.asfortranarray(volume[voxels])),
        call("masked_fill", volume, voxels[..., None], volume[0, 0, 0, 0, ...]),
    ]
    verify(calls, outs=["fortran"])


@pytest.mark.parametrize("layout", ["c", "fortran", "stepped", "padded", "reversed"])
@pytest.mark.parametrize("pattern", cases.PATTERNS)
@pytest.mark.parametrize("dtype", ["i2", "f8", "S3"])
def test_in_place(dtype, pattern, layout, rng):
    x, mask = cases.noise(rng, (150, 140), dtype), cases.truths(rng, (150, 140), pattern)
    for path, name, value in itertools.product(MAIN_PATHS, ("masked_fill", "masked_scatter"), [x]):
        own = cases.laid_out(x, layout, rng)
        case = call(name, x, mask, value[0, 0, ...] if name == "masked_fill" else value[::-1])
        with running(path):
            case.function(own, *case.args[1:], out=own)
        check(own, case.expected, case)


@pytest.mark.parametrize("columns", [1, 3, 100])
def test_mostly_empty_results(columns, rng):
    keep = cases.truths(rng, (400_000 // columns,), "sparse")
    rows, whole = cases.noise(rng, (keep.sum(), columns), "f4"), np.empty((keep.size, columns))
    verify(
        [
            call("Mask.decompress", keep, rows),
            call("Mask.decompress", keep, rows, -0.0),
            call("compress_grad", keep, whole, rows, 0),
            call("compress_grad", keep, whole.T, rows.T, 1),
            call("masked_select_grad", whole, keep[:, None], rows.ravel()),
        ]
    )
