"""Awkward arrays, and calls of every function on them with the results they must give.

    for case in cases.sweep(cases.DTYPES):
        cases.check(case.run(), case.expected, case)

Another kind of array passes `convert` to `Case.run` (`storage` helps it to keep the strides) and
`to_numpy` to `check`. Inputs of sums are small integers, so every result is exact to the byte.
"""

import operator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from math import prod

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

import pxops as px
from pxops import _reference

try:
    from ml_dtypes import bfloat16
except ImportError:
    BFLOAT16 = []
else:
    BFLOAT16 = [np.dtype(bfloat16)]

INTEGERS = [np.dtype(sign + width) for width in "1248" for sign in "iu"]
FLOATS = [*map(np.dtype, ("f2", "f4", "f8")), *BFLOAT16]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
NUMBERS = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]
DTYPES = [*NUMBERS, np.dtype("M8[ns]"), np.dtype("m8[s]")]
# One dtype for each element width, which is all that a kernel that moves data can tell apart.
WIDTHS = [*map(np.dtype, ("u1", "f2", "f4", "f8", "c16"))]

# Strides that are whole, non-negative numbers of elements, which every library can express.
COMMON_LAYOUTS = ("c", "fortran", "permuted", "stepped", "padded", "shifted", "broadcast")
LAYOUTS = (*COMMON_LAYOUTS, "reversed", "unaligned", "field", "readonly")
OUT_LAYOUTS = tuple(name for name in LAYOUTS if name not in ("broadcast", "readonly"))
PATTERNS = ("half", "sparse", "dense", "runs", "none", "all", "ends")
SHAPES = ((), (0,), (1,), (7,), (133,), (3, 0, 2), (1, 1), (5, 3), (9, 70), (67, 4), (3, 5, 19))

# Bytes of noise around a laid-out array, in which a stray vector store shows.
_MARGIN = 64

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def noise(rng, shape, dtype):
    """Random bits. One float in eight is a NaN with a payload, an infinity or a signed zero."""
    dtype, size = np.dtype(dtype), prod(shape)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    array = np.frombuffer(rng.bytes(size * dtype.itemsize), np.uint8).copy().view(dtype)
    if dtype in FLOATS or dtype in COMPLEX:
        real = np.dtype(f"f{dtype.itemsize // 2}") if dtype in COMPLEX else dtype
        words = array.view(f"u{real.itemsize}")
        infinity, sign = np.array([np.inf, -0.0], real).view(words.dtype)
        kind = rng.integers(0, 32, words.size, np.uint8)
        words[kind < 2] |= infinity
        words[kind == 2] = infinity
        words[kind == 3] &= sign
    return array.reshape(shape)


def small(rng, shape, dtype):
    """Small integers: they cast without a warning, tie often, and add up exactly in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    values = rng.integers(0 if dtype.kind == "u" else -3, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return np.asarray(values).astype(dtype)


def mixed(rng, shape, dtype):
    """`noise` and `small` together, for functions that look at values."""
    return np.where(rng.random(shape) < 0.5, noise(rng, shape, dtype), small(rng, shape, dtype))


def truths(rng, shape, pattern="half"):
    """A bool array in one of the PATTERNS."""
    size = prod(shape)
    if pattern == "runs":
        lengths = rng.integers(1, size // 3 + 2, 12)
        flat = np.resize(np.repeat(np.arange(12) % 2 == rng.integers(2), lengths), size)
    elif pattern == "ends":
        flat = np.zeros(size, bool)
        flat[:1] = flat[-1:] = True
    else:
        share = {"half": 0.5, "sparse": 0.02, "dense": 0.98, "none": 0, "all": 1}[pattern]
        flat = rng.random(size, np.float32) < share
    return flat.reshape(shape)


def laid_out(array, layout, rng):
    """A copy in one of the LAYOUTS, amid noise. Only "broadcast" changes the values."""
    shape, width = array.shape, array.itemsize
    if layout == "broadcast":
        keep = [slice(None)] * array.ndim
        if array.ndim:
            keep[rng.integers(array.ndim)] = slice(1)
        part = array[(*keep, ...)].copy()
        return as_strided(part, shape, np.broadcast_to(part, shape).strides)

    fastest_first = list(range(array.ndim))[::-1]
    if layout == "fortran":
        fastest_first.reverse()
    elif layout == "permuted":
        rng.shuffle(fastest_first)
    step = {"stepped": 3 * width, "field": width + 1}.get(layout, width)
    start = _MARGIN + {"shifted": 3 * width, "unaligned": 1}.get(layout, 0)
    strides = [0] * array.ndim
    for axis in fastest_first:
        strides[axis] = step
        step *= max(shape[axis], 1) + (layout == "padded" and axis == fastest_first[0])
    memory = np.frombuffer(rng.bytes(start + step + _MARGIN), np.uint8).copy()
    result = np.ndarray(shape, array.dtype, memory, start, strides)
    if layout == "reversed" and array.ndim:
        result = np.flip(result, (-1,) if rng.integers(2) else None)
    result[...] = array
    result.flags.writeable = layout != "readonly"
    return result


def storage(array):
    """A uint8 copy of the memory that `array` spans, and the offset of its first element there.

    The offset keeps the array's alignment, modulo 16.
    """
    if array.size == 0:
        return np.zeros(0, np.uint8), 0
    low, high = byte_bounds(array)
    offset = array.__array_interface__["data"][0] - low + low % 16
    memory = np.zeros(high - low + low % 16, np.uint8)
    np.ndarray(array.shape, array.dtype, memory, offset, array.strides)[...] = array
    return memory, offset


def mapped(convert, value):
    """`value` with `convert` applied to each NumPy array in it."""
    if isinstance(value, np.ndarray):
        return convert(value)
    if isinstance(value, (list, tuple)):
        return type(value)(mapped(convert, item) for item in value)
    if isinstance(value, dict):
        return {key: mapped(convert, item) for key, item in value.items()}
    return value


def _truth(condition):
    return np.asarray(condition).astype(bool)


def _packed(condition):
    return np.packbits(_truth(condition), axis=None, bitorder="little")


def _unpacked(bits, shape):
    return np.unpackbits(bits, bitorder="little")[: prod(shape)].reshape(shape).view(bool)


# Each way to make or use a Mask as a function of arrays, beside its reference.
_MASK_CALLS = {
    "Mask": (px.Mask, _truth),
    "Mask.compare": (px.Mask.compare, lambda x, op, value: COMPARISONS[op](x, value)),
    "Mask.between": (px.Mask.between, lambda x, low, high: (x >= low) & (x <= high)),
    "Mask.isnan": (px.Mask.isnan, np.isnan),
    "Mask.from_bits": (px.Mask.from_bits, _unpacked),
    "Mask.to_bits": (lambda m: px.Mask(m).to_bits(), _packed),
    "Mask.invert": (lambda m: ~px.Mask(m), lambda m: ~_truth(m)),
    "Mask.and": (lambda m, n: px.Mask(m) & px.Mask(n), lambda m, n: _truth(m) & _truth(n)),
    "Mask.or": (lambda m, n: px.Mask(m) | n, lambda m, n: _truth(m) | _truth(n)),
    "Mask.xor": (lambda m, n: px.Mask(m) ^ n, lambda m, n: _truth(m) ^ _truth(n)),
    "Mask.compress": (lambda m, *a, **k: px.Mask(m).compress(*a, **k), _reference.compress_rows),
    "Mask.decompress": (
        lambda m, *a, **k: px.Mask(m).decompress(*a, **k),
        _reference.decompress_rows,
    ),
}

# Which positional argument is the mask or condition.
MASK_POSITION = {
    **dict.fromkeys(["where", "where_grad", "compress", "compress_grad"], 0),
    **dict.fromkeys(["nonzero", "flatnonzero", "count_nonzero"], 0),
    **dict.fromkeys(["Mask", "Mask.compress", "Mask.decompress"], 0),
    **{
        f"masked_{verb}{suffix}": 1
        for verb in ("fill", "select", "scatter", "sum", "mean")
        for suffix in ("", "_grad")
    },
}


@dataclass(repr=False, eq=False)
class Case:
    """One call: `name` is a function of pxops, or one of the "Mask..." names above."""

    name: str
    args: tuple
    kwargs: dict = field(default_factory=dict)

    @cached_property
    def expected(self):
        """An array or a tuple of arrays and Nones. A bool array stands for a Mask."""
        name = self.name
        function = _MASK_CALLS[name][1] if name in _MASK_CALLS else getattr(_reference, name)
        with np.errstate(all="ignore"):
            return function(*self.args, **self.kwargs)

    @property
    def function(self):
        return _MASK_CALLS[self.name][0] if self.name in _MASK_CALLS else getattr(px, self.name)

    @property
    def takes_out(self):
        return self.name in WITH_OUT

    def run(self, convert=None, *, packed=False, **options):
        """Call pxops, after `convert` on each array. With `packed`, the mask goes as a Mask."""
        args, kwargs = list(self.args), self.kwargs
        if convert is not None:
            args, kwargs = mapped(convert, (args, kwargs))
        if packed:
            args[MASK_POSITION[self.name]] = px.Mask(args[MASK_POSITION[self.name]])
        return self.function(*args, **{**kwargs, **options})

    def __repr__(self):
        shown = mapped(lambda a: f"{a.dtype}{list(a.shape)}@{a.strides}", (self.args, self.kwargs))
        return f"{self.name}{shown}".replace("'", "")[:1000]


def call(name, *args, **kwargs):
    return Case(name, args, kwargs)


def check(got, expected, label="", to_numpy=np.asarray):
    """Assert equal shapes, dtypes and bytes."""
    __tracebackhide__ = True
    if expected is None:
        assert got is None, f"{label}: expected None"
        return
    if isinstance(expected, tuple):
        assert isinstance(got, tuple), f"{label}: expected a tuple, got {type(got)}"
        assert len(got) == len(expected), f"{label}: {len(got)} results, not {len(expected)}"
        for each, wanted in zip(got, expected, strict=True):
            check(each, wanted, label, to_numpy)
        return
    expected = np.asarray(expected)
    if isinstance(got, px.Mask):
        assert got.shape == expected.shape, f"{label}: shape {got.shape}, not {expected.shape}"
        assert got.count == np.count_nonzero(expected), f"{label}: wrong count {got.count}"
        got, expected = got.to_bits(), _packed(expected)
    got = to_numpy(got)
    assert got.shape == expected.shape, f"{label}: shape {got.shape}, not {expected.shape}"
    assert got.dtype == expected.dtype, f"{label}: dtype {got.dtype}, not {expected.dtype}"
    got, expected = got.ravel(), expected.ravel()
    if got.dtype.hasobject:
        assert got.tolist() == expected.tolist(), f"{label}: {got}, not {expected}"
    elif got.tobytes() != expected.tobytes():
        ours, theirs = (np.frombuffer(a.tobytes(), f"V{a.itemsize}") for a in (got, expected))
        wrong = np.flatnonzero(ours != theirs)
        raise AssertionError(
            f"{label}: {wrong.size} of {got.size} elements differ, first at {wrong[:8]}: "
            f"{got[wrong[:4]]}, not {expected[wrong[:4]]}"
        )


class Maker:
    """Operands of one dtype, each in a layout drawn from `layouts`."""

    def __init__(self, dtype, layouts="c", pattern="half", seed=0):
        self.dtype, self.pattern = np.dtype(dtype), pattern
        self.layouts = (layouts,) if isinstance(layouts, str) else tuple(layouts)
        self.rng = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def place(self, array):
        layout = self.pick(self.layouts)
        return array if layout == "c" else laid_out(array, layout, self.rng)

    def data(self, shape, values=noise, dtype=None):
        return self.place(values(self.rng, shape, self.dtype if dtype is None else dtype))

    def mask(self, shape):
        return self.place(truths(self.rng, shape, self.pattern))

    def indices(self, shape, low, high):
        """From `low` to before `high`, as far as a dtype that is drawn holds them."""
        room = np.iinfo(self.pick(("i8", "i8", "i4", "i2", "i1", "u1")))
        low, high = max(low, room.min), min(high, room.max + 1)
        return self.place(np.asarray(self.rng.integers(low, max(high, 1), shape), room.dtype))

    def smaller(self, shape):
        """A shape that broadcasts to `shape`."""
        lengths = tuple(self.pick((1, length)) for length in shape)
        return lengths[self.pick((0, 0, 1)) :]

    def axis(self, ndim):
        return int(self.rng.integers(-ndim, ndim))

    def two_axes(self, ndim):
        return tuple(int(a) - self.pick((0, ndim)) for a in self.rng.permutation(ndim)[:2])

    def needs(self, count):
        return [self.pick((True, False)) for _ in range(count)]

    @property
    def can_sum(self):
        return self.dtype.kind != "M"


def _count(mask, *shapes):
    return int(np.broadcast_to(mask, np.broadcast_shapes(mask.shape, *shapes)).sum())


def _with(shape, axis, length):
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def _where(make, shape):
    yield make.mask(shape), make.data(shape), make.data(shape)
    yield make.mask(shape), make.data(shape), make.data(())
    yield make.mask(make.smaller(shape)), make.data(make.smaller(shape)), make.data(shape)
    yield make.data(shape, mixed), make.data(()), make.data(make.smaller(shape))
    if make.dtype.kind != "M":
        yield make.mask(shape), True, make.data(shape, small)


def _where_grad(make, shape):
    x = make.data(shape)
    yield make.mask(shape), x, x, make.data(shape)
    yield make.mask(make.smaller(shape)), x, x, make.data(shape), {"needs": make.needs(2)}
    if make.can_sum:
        yield make.mask(shape), make.data(make.smaller(shape)), 0.0, make.data(shape, small)
        yield make.mask(make.smaller(shape)), x, make.data(()), make.data(shape, small)


def _masked_fill(make, shape):
    yield make.data(shape), make.mask(shape), make.data(())
    yield make.data(shape), make.mask(make.smaller(shape)), 1
    yield make.data(make.smaller(shape)), make.mask(shape), make.data(make.smaller(shape))


def _masked_fill_grad(make, shape):
    x = make.data(shape)
    yield x, make.mask(shape), x, make.data(shape)
    yield x, make.mask(make.smaller(shape)), 0.0, make.data(shape), {"needs": (True, False)}
    if make.can_sum:
        yield make.data(make.smaller(shape)), make.mask(shape), 0.0, make.data(shape, small)


def _masked_select(make, shape):
    x, mask = make.data(shape), make.mask(shape)
    yield x, mask
    yield x, make.mask(make.smaller(shape))
    yield make.data(make.smaller(shape)), mask
    yield x, mask, {"size": _count(mask) * 2 // 3}
    yield x, mask, {"size": _count(mask) + 5, "fill_value": 1}


def _masked_select_grad(make, shape):
    x, mask, part = make.data(shape), make.mask(shape), make.mask(make.smaller(shape))
    yield x, mask, make.data((_count(mask),))
    yield x, part, make.data((_count(part, shape),))
    for size in (_count(mask) * 2 // 3, _count(mask) + 5):
        yield x, mask, make.data((size,)), {"size": size}
    if make.can_sum:
        yield make.data(make.smaller(shape)), mask, make.data((_count(mask),), small)


def _masked_scatter(make, shape):
    x, mask, part = make.data(shape), make.mask(shape), make.mask(make.smaller(shape))
    yield x, mask, make.data((_count(mask),))
    yield x, part, make.data((_count(part, shape) + 3,))
    yield make.data(make.smaller(shape)), mask, make.data(shape)


def _masked_scatter_grad(make, shape):
    x, mask, part = make.data(shape), make.mask(shape), make.mask(make.smaller(shape))
    yield x, mask, make.data((_count(mask),)), make.data(shape)
    yield x, part, x, make.data(shape), {"needs": make.needs(2)}
    if make.can_sum:
        yield make.data(make.smaller(shape)), mask, x, make.data(shape, small)


def _compress(make, shape):
    a = make.data(shape)
    yield make.mask((a.size,)), a
    yield make.mask((a.size * 2 // 3,)), a
    for axis, length in enumerate(shape):
        yield (
            make.mask((make.pick((length, length, length // 2)),)),
            a,
            axis - make.pick((0, a.ndim)),
        )


def _compress_grad(make, shape):
    for condition, a, *axis in _compress(make, shape):
        count = _count(condition)
        yield condition, a, make.data(_with(shape, axis[0], count) if axis else (count,)), *axis


def _take(make, shape):
    a = make.data(shape)
    for axis in (None, *range(a.ndim)):
        length = a.size if axis is None else shape[axis]
        axis = axis if axis is None else axis - make.pick((0, a.ndim))
        count = min(length, 300) + 3 if axis is not None else length
        own = make.pick(((count,), (count,), (2, count // 2), ())) if length else (0,)
        yield a, make.indices(own, -length, length), axis
        mode = make.pick(("wrap", "clip", "fill")) if length else "fill"
        fill = {"fill_value": make.pick((0, 1))} if mode == "fill" else {}
        yield a, make.indices((5, 2), -2 * length - 2, 2 * length + 2), axis, {"mode": mode, **fill}


def _take_grad(make, shape):
    for a, indices, axis, *options in _take(make, shape) if make.can_sum else ():
        mode = options[0]["mode"] if options else "raise"
        taken = np.shape(_reference.take(a, indices, axis, mode=mode))
        yield a, indices, make.data(taken, small), axis, {"mode": mode}


def _take_along_axis(make, shape):
    arr = make.data(shape)
    for axis, length in enumerate(shape):
        own = _with(shape, axis, make.pick((1, length, length + 2)) if length else 0)
        yield arr, make.indices(own, -length, length), axis - make.pick((0, arr.ndim))
    yield arr, make.indices((min(arr.size, 9),), -arr.size, arr.size), None
    if shape and shape[-1]:
        yield arr, np.argsort(make.rng.random(shape)), -1
        some, others = [[make.pick((1, n)) for n in shape[:-1]] for _ in range(2)]
        yield make.data((*some, shape[-1])), make.indices((*others, 4), 0, shape[-1]), -1


def _take_along_axis_grad(make, shape):
    for arr, indices, axis in _take_along_axis(make, shape) if make.can_sum else ():
        yield arr, indices, make.data(np.take_along_axis(arr, indices, axis).shape, small), axis


def _nonzero(make, shape):
    yield (make.mask(shape or (1,)),)
    yield (make.data(shape or (1,), mixed),)


def _flatnonzero(make, shape):
    mask = make.mask(shape)
    yield (mask,)
    yield (make.data(shape, mixed),)
    yield mask, {"size": _count(mask) * 2 // 3}
    yield mask, {"size": _count(mask) + 5, "fill_value": -1}


def _count_nonzero(make, shape):
    for a in (make.mask(shape), make.data(shape, mixed)):
        yield (a,)
        yield a, tuple(axis for axis in range(a.ndim) if make.pick((0, 1))), {"keepdims": True}
        if shape:
            yield a, make.axis(a.ndim)


def _reductions(make, shape):
    """The shapes of x and the mask, and the other arguments."""
    some = tuple(axis for axis in range(len(shape)) if make.pick((0, 1)))
    for axis in range(len(shape)):
        yield shape, shape, {"axis": axis - make.pick((0, len(shape)))}
    yield shape, make.smaller(shape), {"axis": some, "keepdims": True}
    yield make.smaller(shape), shape, {"axis": some}
    yield shape, shape, {}


def _masked_sum(make, shape):
    for own, masks, options in _reductions(make, shape) if make.can_sum else ():
        yield make.data(own, small), make.mask(masks), options


def _masked_sum_grad(make, shape):
    for x, mask, options in _masked_sum(make, shape):
        yield x, mask, make.data(np.sum(np.empty(shape, bool), **options).shape, small), options


def _masked_mean_grad(make, shape):
    """Shares are not whole numbers, so their sums would depend on the order."""
    yield from (args for args in _masked_sum_grad(make, shape) if args[0].shape == shape)


def _stack(make, shape):
    for axis in (0, -1, make.axis(len(shape) + 1)):
        yield [make.data(shape) for _ in range(make.pick((1, 2, 3, 4, 5)))], axis


def _stack_grad(make, shape):
    count = make.pick((2, 3, 4, 5))
    yield make.data((count, *shape)), 0
    yield make.data((*shape, count)), -1
    axis = int(make.rng.integers(len(shape) + 1))
    yield make.data((*shape[:axis], count, *shape[axis:])), axis, {"needs": make.needs(count)}


def _unstack(make, shape):
    x = make.data((*shape, make.pick((2, 3, 4))))
    yield x, {"axis": -1}
    yield x, {"axis": -1, "copy": True}
    yield make.data((3, *shape)), {"copy": True}


def _unstack_grad(make, shape):
    yield [make.data(shape), make.data(shape)], -1
    yield [None, make.data(shape), None], make.axis(len(shape) + 1)


def _concatenate(make, shape):
    yield [make.data(shape), make.data(make.smaller(shape))], None
    for axis, length in enumerate(shape):
        lengths = (length, make.pick((0, 1, 2)), length // 2)
        yield [make.data(_with(shape, axis, n)) for n in lengths], axis - make.pick((0, len(shape)))


def _concatenate_grad(make, shape):
    for arrays, axis in _concatenate(make, shape):
        needs = make.pick((None, make.needs(len(arrays))))
        yield arrays, make.data(np.concatenate(arrays, axis).shape), axis, {"needs": needs}


def _diag_embed(make, shape):
    # The result is quadratic in the last axis.
    *batch, length = shape or (1,)
    shape = (*batch, min(length, max(3, 300 // max(prod(batch), 1))))
    yield (make.data(shape),)
    yield make.data(shape), make.pick((-2, -1, 1, 3)), *make.two_axes(len(shape) + 1)


def _diag_embed_grad(make, shape):
    for x, *place in _diag_embed(make, shape):
        yield make.data(_reference.diag_embed(x, *place).shape), *place


def _diagonal(make, shape):
    a = make.data((*shape, 3, 2)[: max(len(shape), 2)])
    yield (a,)
    yield a, {"copy": True}
    yield a, make.pick((-4, -1, 1, 2, 99)), *make.two_axes(a.ndim), {"copy": True}


def _diagonal_grad(make, shape):
    a = make.data((*shape, 3, 2)[: max(len(shape), 2)])
    for place in ((), (make.pick((-4, -1, 1, 2, 99)), *make.two_axes(a.ndim))):
        yield a, make.data(a.diagonal(*place).shape), *place


def _one_mask(make, shape):
    yield (make.mask(shape),)
    yield (make.data(shape, mixed),)


def _two_masks(make, shape):
    yield make.mask(shape), make.mask(shape)
    yield make.mask(make.smaller(shape)), make.mask(make.smaller(shape))


def _compare(make, shape):
    x = make.data(shape, mixed)
    for op in COMPARISONS:
        yield x, op, make.data(make.pick(((), shape, make.smaller(shape))), mixed)
    if make.dtype.kind not in "mM":
        yield x, make.pick(list(COMPARISONS)), 1


def _between(make, shape):
    x = make.data(shape, mixed)
    yield x, make.data((), small), make.data((), small)
    yield x, make.data(make.smaller(shape), mixed), make.data(shape, mixed)
    if make.dtype.kind not in "mM":
        yield x, 0, 2


def _isnan(make, shape):
    yield (make.data(shape),)


def _from_bits(make, shape):
    yield make.data((-(-prod(shape) // 8) + make.pick((0, 3)),), dtype=np.uint8), shape


def _compress_rows(make, shape):
    a = make.data(shape)
    for covered in range(min(a.ndim, 1), a.ndim + 1):
        yield make.mask(shape[:covered]), a


def _decompress_rows(make, shape):
    for mask, _ in _compress_rows(make, shape):
        rows = make.data((_count(mask), *shape[mask.ndim :]))
        yield mask, rows, make.pick((0, 1, make.data(())))


# Each builder yields positional arguments, with a dict of keywords at the end if there are any.
_BUILDERS = {
    "where": _where,
    "where_grad": _where_grad,
    "masked_fill": _masked_fill,
    "masked_fill_grad": _masked_fill_grad,
    "masked_select": _masked_select,
    "masked_select_grad": _masked_select_grad,
    "masked_scatter": _masked_scatter,
    "masked_scatter_grad": _masked_scatter_grad,
    "compress": _compress,
    "compress_grad": _compress_grad,
    "take": _take,
    "take_grad": _take_grad,
    "take_along_axis": _take_along_axis,
    "take_along_axis_grad": _take_along_axis_grad,
    "nonzero": _nonzero,
    "flatnonzero": _flatnonzero,
    "count_nonzero": _count_nonzero,
    "masked_sum": _masked_sum,
    "masked_sum_grad": _masked_sum_grad,
    "masked_mean": _masked_sum,
    "masked_mean_grad": _masked_mean_grad,
    "stack": _stack,
    "stack_grad": _stack_grad,
    "unstack": _unstack,
    "unstack_grad": _unstack_grad,
    "concatenate": _concatenate,
    "concatenate_grad": _concatenate_grad,
    "diag_embed": _diag_embed,
    "diag_embed_grad": _diag_embed_grad,
    "diagonal": _diagonal,
    "diagonal_grad": _diagonal_grad,
    "Mask": _one_mask,
    "Mask.compare": _compare,
    "Mask.between": _between,
    "Mask.isnan": _isnan,
    "Mask.from_bits": _from_bits,
    "Mask.to_bits": _one_mask,
    "Mask.invert": _one_mask,
    "Mask.and": _two_masks,
    "Mask.or": _two_masks,
    "Mask.xor": _two_masks,
    "Mask.compress": _compress_rows,
    "Mask.decompress": _decompress_rows,
}
NAMES = tuple(_BUILDERS)
FUNCTIONS = tuple(name for name in NAMES if name not in _MASK_CALLS)
REDUCTIONS = tuple(name for name in NAMES if name.startswith(("masked_sum", "masked_mean")))
ALWAYS_ADD = (*REDUCTIONS, "take_grad", "take_along_axis_grad")
WITH_OUT = (
    *(n for n in FUNCTIONS if "nonzero" not in n and n not in ("unstack", "diagonal")),
    "Mask.compress",
    "Mask.decompress",
)


def calls(dtype, shape, layouts="c", pattern="half", *, names=NAMES, seed=0):
    """A few calls of each named function, on operands of about this shape."""
    make = Maker(dtype, layouts, pattern, seed)
    for name in [names] if isinstance(names, str) else names:
        for args in _BUILDERS[name](make, shape):
            if isinstance(args[-1], dict):
                yield Case(name, args[:-1], args[-1])
            else:
                yield Case(name, args)


def sweep(dtypes=DTYPES, layouts=LAYOUTS, shapes=SHAPES, *, names=NAMES, rounds=1):
    """`calls` for each dtype in each layout and in a mixture of them.

    Shapes and mask patterns take turns, so `rounds=len(shapes)` gives the whole product.
    """
    patterns, seed = cycle(PATTERNS), 0
    for row, dtype in enumerate(dtypes):
        for column, layout in enumerate([*layouts, layouts]):
            for turn in range(rounds):
                shape, seed = shapes[(row + column + turn) % len(shapes)], seed + 1
                yield from calls(dtype, shape, layout, next(patterns), names=names, seed=seed)
