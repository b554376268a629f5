"""Seeded calls, valid and not, give the same with the patch as without, in all that can be seen."""

import contextlib
import operator
import random
import traceback
import warnings

import numpy as np
import pytest
from eager import eagerly_patched, taken

from pxops._cpu import _team
from pxops._patch import _hooks, _profile

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "l", "q", "u8", "f2", "f4", "f8", "c8", "c16"]
OTHERS = [
    *(">f4", ">f8", ">i2", ">c8", "M8[s]", "M8[ms]", "m8[s]", ">m8[s]", "S3", "S8", "U2", ">U3"),
    "V5",
    "O",
    np.dtypes.StringDType(),
    np.dtype("f4", metadata={"unit": "m"}),
    np.dtype([("a", ">i4"), ("b", "f4", (2,)), ("c", "S3")]),
    np.dtype([("a", "i4"), ("b", "f4")]),
    np.dtype((np.record, [("a", "i4"), ("b", "f4")])),
    np.dtype([("a", "u1"), ("b", "f8")], align=True),
    np.dtype([("a", "i2"), ("b", "i2"), ("c", "i4")])[["a", "c"]],
]
SCALARS = [
    *(0, 1, -1, 7, 300, 2**31, 2**53 + 1, 2**63, 2**70, True, 0.5, -0.0, -2.5, 1e-300, 1e300, 2j),
    *(float("nan"), float("inf"), None, "ab", "12", b"xyz", "2020-01-01T00Z", (1, 2), (255, 0, 0)),
    *(np.float64(1e300), np.float32(1.5), np.int64(300), np.uint8(3), np.int8(-1), np.True_),
    *(np.complex64(1j), np.float64("nan"), np.datetime64(5, "D"), np.timedelta64(3, "ms")),
    *(np.str_("q"), np.ma.masked, [], [3], [[1], [2]], [1.5, np.complex64(1)], [1, [2]]),
]
CONVERTED = []


class Logged(np.ndarray):
    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", None)
        self.seen = type(parent), np.shape(parent), self.shape, type(self.base)


class Urgent(Logged):
    __array_priority__ = 1


class Column:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        CONVERTED.append(self.array.shape)
        return self.array


class Draw(random.Random):
    """Makes arguments, and remembers the memory under them."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers, self.buffers = np.random.default_rng(seed), []
        self.usual, self.by_index = self.any_dtype(), seed % 2

    def rarely(self, share=0.05):
        return self.random() < share

    def any_dtype(self):
        return np.dtype(self.choice(OTHERS if self.rarely(0.3) else NUMBERS))

    def shape(self, least=1):
        lengths = [0] + [1, 2, 2, 3, 3, 4, 5] * 6
        shape = [self.choice(lengths) for _ in range(self.randint(least, 4))]
        if shape and self.rarely(0.2):
            shape[self.randrange(len(shape))] = self.choice([65, 300])
        return tuple(shape)

    def part_of(self, shape):
        """A shape that broadcasts to it, as a rule."""
        if self.rarely(0.03):
            return self.choice([self.shape(0), (1, *shape)])
        if self.rarely(0.6):
            return shape
        return tuple(1 if self.rarely(0.3) else n for n in shape[self.randint(0, len(shape)) :])

    def filled(self, size, dtype):
        if dtype.kind in "OTSU" or (dtype.kind != "V" and self.rarely(0.7)):
            return self.numbers.integers(-2, 9, size).astype("i1").astype(dtype)
        return np.frombuffer(bytearray(self.numbers.bytes(size * dtype.itemsize)), dtype)

    def laid_out(self, shape, make):
        order = list(range(len(shape)))
        if self.rarely(0.5):
            order = order[::-1] if self.rarely(0.5) else self.sample(order, len(order))
        steps = [self.choice([2, -1]) if self.rarely(0.12) else 1 for _ in shape]
        whole = [shape[axis] * abs(steps[axis]) for axis in order]
        flat = make(int(np.prod(whole)))
        if flat.dtype.kind in "iufc" and flat.size and self.rarely():
            flat = np.frombuffer(bytearray(b"\0" + flat.tobytes()), flat.dtype, offset=1)
        self.buffers.append(flat)
        array = flat.reshape(whole).transpose(np.argsort(order))
        array = array[(..., *[slice(None, None, step) for step in steps])]
        if array.size and shape and self.rarely(0.04):
            array = (
                np.lib.stride_tricks.as_strided(
                    flat, (*shape,), [0] * len(shape), writeable=self.rarely(0.5)
                )
                if flat.dtype.kind in "biufc"
                else np.broadcast_to(array[:1], shape)
            )
        elif self.rarely(0.01):
            array = np.broadcast_arrays(array, np.empty((1, *shape)))[0]
        if self.rarely(0.12):
            array = array.view(self.choice([Logged, Logged, Urgent, np.memmap, np.recarray]))
            with contextlib.suppress(AttributeError):
                array.tag = self.random()
        return array

    def array(self, shape, dtype=None):
        if dtype is None:
            dtype = self.any_dtype() if self.rarely(0.25) else self.usual
        return self.laid_out(shape, lambda size: self.filled(size, np.dtype(dtype)))

    def mask(self, shape):
        share, true = self.choice([0, 0.1, 0.5, 0.5, 0.9, 1]), np.uint8(self.choice([1, 1, 255]))
        return self.laid_out(shape, lambda n: ((self.numbers.random(n) < share) * true).view(bool))

    def condition(self, shape):
        return self.array(shape, self.any_dtype()) if self.rarely(0.2) else self.mask(shape)

    def value(self, shape, *others):
        if self.rarely(0.3):
            return self.choice(SCALARS[:4] if self.rarely(0.3) else SCALARS)
        if others and self.rarely():
            return self.choice(others)[::-1]
        array = self.array(self.part_of(shape))
        if self.rarely(0.1):
            return array.tolist() if self.rarely(0.5) or not array.size else array.flat[0]
        return array

    def axis(self, ndim):
        if self.rarely(0.15):
            return self.choice([None, None, None, ndim, True, 0.0, np.int8(0), (0,), (0, -1)])
        return self.randrange(-ndim, ndim) if ndim else 0

    def key(self, x):
        return self.index_key(x) if self.by_index else self.mask_key(x)

    def mask_key(self, x):
        first = 0 if self.rarely(0.5) else self.randrange(x.ndim)
        end = x.ndim if self.rarely(0.4) else self.randint(first + 1, x.ndim)
        mask = self.mask(self.shape() if self.rarely(0.03) else x.shape[first:end])
        if x.dtype == bool and self.rarely(0.2):
            mask = x
        if not first and self.rarely(0.6):
            return mask
        sides = [[self.item(n) for n in part] for part in (x.shape[:first], x.shape[end:])]
        side = self.choice(sides)
        if self.rarely(0.4):
            start = self.randint(0, len(side))
            side[start : self.randint(start, len(side))] = [...]
        elif self.rarely(0.3):
            del sides[1][self.randint(0, len(sides[1])) :]
        key = [*sides[0], mask, *sides[1]]
        while self.rarely(0.2):
            extra = self.choice([None] * 8 + [..., True, [0], mask, 0.5, np.array(0)])
            key.insert(self.randint(0, len(key)), extra)
        return tuple(key)

    def indices(self, shape, length):
        """With repeats, and now and then one that is out of bounds."""
        dtype = self.choice([*["i8"] * 6, "i4", "i1", "u1", "u2", "u8", ">i4", ">u8"])
        dtype = self.choice(["?", "f4", "m8[s]"]) if self.rarely(0.02) else dtype
        low = -length if np.dtype(dtype).kind == "i" and self.rarely(0.3) else 0
        stray = self.choice([length, -length - 1, -1, -(2**63)]) if self.rarely(0.03) else None

        def make(size):
            values = self.numbers.integers(low, max(length, 1), size)
            if size and stray is not None:
                values[self.randrange(size)] = stray
            return values.astype(dtype)

        indices = self.laid_out(shape, make)
        return indices.tolist() if self.rarely(0.1) else indices

    def index_key(self, x):
        shape = self.shape()[: self.choice([1, 1, 2, 3])]
        shape = shape if x.size < 1000 else tuple(min(n, 5) for n in shape)
        if self.rarely(0.3):
            return self.indices(shape, len(x))
        axes = self.sample(range(x.ndim), self.choice([1, x.ndim, self.randint(1, x.ndim)]))
        key = [
            self.indices(self.part_of(shape), n) if axis in axes else self.item(n)
            for axis, n in enumerate(x.shape)
        ]
        if self.rarely(0.3):
            start = self.randint(0, x.ndim)
            end = min([axis for axis in axes if axis >= start], default=x.ndim)
            key[start : self.randint(start, end)] = [...]
        elif self.rarely(0.3):
            del key[max(axes) + 1 :]
        while self.rarely(0.15):
            extra = self.choice(
                [None] * 8 + [..., True, [True], np.ones(2, bool), 0.5, np.array(0)]
            )
            key.insert(self.randint(0, len(key)), extra)
        return tuple(key)

    def item(self, length):
        if self.rarely(0.35):
            return self.choice([int, np.int16])(
                self.randint(-length, max(length - self.rarely(0.9), 0))
            )
        ends = [None] * 5 + [0, 1, -1, np.int64(2), 10**30]
        return slice(self.choice(ends), self.choice(ends), self.choice([None] * 5 + [2, -1, -2]))

    def out(self, function, *arguments):
        """Keywords with an `out` that fits, as a rule."""
        if self.rarely(0.2):
            with contextlib.suppress(Exception):
                model = function(*arguments)
                dtype = self.any_dtype() if self.rarely(0.2) else model.dtype
                shape = self.shape() if self.rarely() else model.shape
                # NumPy's own `choose` may crash on objects.
                return {} if dtype.hasobject else {"out": self.array(shape, dtype)}
        return {}


def reading(draw):
    x = draw.array(draw.shape())
    return draw.choice([operator.getitem, np.ndarray.__getitem__]), (x, draw.key(x)), {}


def assignment(draw):
    x = draw.array(draw.shape(), draw.usual)
    key, shape = draw.key(x), ()
    with contextlib.suppress(Exception):
        shape = np.empty(x.shape, bool)[key].shape
    function = increase if draw.rarely(0.1) and x.dtype.kind in "iu" else operator.setitem
    value = draw.value(shape, x)
    # NumPy 2.4 itself can crash when it assigns an integer to variable-width strings.
    return (
        function,
        (x, key, str(value) if x.dtype.kind == "T" and type(value) is int else value),
        {},
    )


def at(draw):
    ufunc = draw.choice([*[np.add] * 4, np.subtract, np.maximum, np.minimum, np.multiply])
    if draw.rarely(0.9):
        draw.usual = np.dtype(draw.choice([*NUMBERS, *["i4", "l", "f4", "f8"] * 3]))
    x = draw.array(draw.shape(draw.choice([1, 2, 2])), draw.usual)
    key, shape = draw.index_key(x) if draw.rarely(0.95) else draw.mask_key(x), ()
    with contextlib.suppress(Exception):
        shape = np.empty(x.shape, bool)[key].shape
    value = draw.choice([1, 0.5, -0.0, 0.1]) if draw.rarely(0.1) else draw.value(shape, x)
    axes = np.array(value, object).ndim
    if axes > len(shape) or (axes and x.ndim == 1 < len(shape)):
        # NumPy reads beyond values with surplus axes, and for one axis beyond broadcast ones.
        value = draw.array(shape)
    return ufunc.at, (x, key, value), {}


def take(draw):
    x = draw.array(draw.shape(0))
    axis = draw.axis(x.ndim)
    length = x.shape[axis] if type(axis) is int and axis < x.ndim else x.size
    mode = {"mode": draw.choice(["raise", "wrap", "clip", "fill", 0])} if draw.rarely(0.4) else {}
    indices = draw.indices(tuple(min(n, 9) for n in draw.shape(0)[:2]), length * (1 + len(mode)))
    if mode.get("mode") == "wrap" and np.any(np.abs(np.asarray(indices).astype("f8")) > 1e6):
        # NumPy wraps by repeated subtraction.
        mode = {}
    function = draw.choice([np.take, np.ndarray.take])
    return function, (x, indices, axis), mode | draw.out(function, x, indices, axis)


def increase(x, key, value):
    x[key] += value


def where(draw):
    shape = draw.shape(0)
    sides = [draw.value(shape) for _ in range(draw.choice([2] * 20 + [0, 0, 1]))]
    arguments = [draw.condition(draw.part_of(shape)), *sides]
    wrapped = [Column(a) if isinstance(a, np.ndarray) and draw.rarely() else a for a in arguments]
    return np.where, wrapped, {}


def copyto(draw):
    x = draw.array(draw.shape(0), draw.usual)
    keywords = {"where": draw.condition(draw.part_of(x.shape))}
    if draw.rarely(0.4):
        keywords["casting"] = draw.choice(["no", "equiv", "safe", "unsafe", "unsafe", "wrong"])
    return np.copyto, (x, draw.value(x.shape, *[x] * bool(x.ndim))), keywords


def in_c_order(function):
    def make(draw):
        # NumPy's own `place` crashes on StringDType, and both write what a temporary has in gaps.
        while draw.usual.kind == "T" or (draw.usual.names and draw.usual.itemsize in (8, 16)):
            draw.usual = draw.any_dtype()
        x = draw.array(draw.shape(), draw.usual)
        mask = draw.condition(draw.choice([x.shape] * 8 + [(x.size,), x.shape[::-1], (2,)]))
        if function is np.extract:
            return function, (mask, x), {}
        shape = draw.choice([x.shape, (x.size,), (np.count_nonzero(np.asarray(mask)),), (2,)])
        return function, (x, mask, draw.value(shape, x)), {}

    return make


def compress(draw):
    x = draw.array(draw.shape(0))
    axis = draw.axis(x.ndim)
    length = x.shape[axis] if type(axis) is int and axis < x.ndim else x.size
    mask = draw.condition((max(length + draw.choice([0, 0, 0, 0, -1, 1]), 0),))
    function, *arguments = draw.choice([(np.compress, mask, x), (np.ndarray.compress, x, mask)])
    return function, (*arguments, axis), draw.out(function, *arguments, axis)


def choose(draw):
    shape, count = draw.shape(0), draw.choice([1, 2, 2, 2, 3, 3, 6, 12])
    choices = [draw.array(draw.part_of(shape), draw.usual) for _ in range(count)]
    choices[draw.randrange(count)] = draw.value(shape)
    if draw.rarely(0.3):
        choices = draw.array((count, *draw.part_of(shape)))
    beyond, dtype = draw.rarely(0.2), draw.choice(["?", "u1", "i1", *["i8"] * 5, "u8", ">i2", "f4"])
    index = draw.laid_out(
        draw.part_of(shape),
        lambda n: draw.numbers.integers(-beyond, count + beyond, n).astype(dtype),
    )
    mode = {"mode": draw.choice(["raise", "wrap", "clip", "c", 0])} if draw.rarely(0.4) else {}
    function = draw.choice([np.choose, np.ndarray.choose])
    # With both, some releases of NumPy write beyond a strided `out`.
    return function, (index, choices), mode or draw.out(function, index, choices)


def nonzero(draw):
    function = draw.choice([np.nonzero, np.ndarray.nonzero, np.argwhere, np.flatnonzero])
    return function, (draw.condition(draw.shape(0)),), {}


def count_nonzero(draw):
    x = draw.condition(draw.shape(0))
    keywords = {"axis": draw.axis(x.ndim)} if draw.rarely(0.7) else {}
    if draw.rarely(0.3):
        keywords["keepdims"] = draw.choice([True, True, False, 1, None])
    return np.count_nonzero, (x,), keywords


def concatenate(draw):
    shape, pieces = list(draw.shape()), []
    axis = draw.axis(len(shape))
    function = np.stack if draw.rarely(0.3) else np.concatenate
    for _ in range(draw.choice([1, 2, 2, 3, 20])):
        if function is np.concatenate and type(axis) is int and axis < len(shape):
            shape[axis] = draw.randint(0, 4)
        piece = draw.array(shape, draw.usual if len(pieces) > 1 else None)
        pieces.append(draw.value(tuple(shape)) if draw.rarely(0.03) else piece)
    keywords = draw.out(function, pieces, axis)
    if draw.rarely(0.15):
        keywords["dtype"] = draw.choice([draw.any_dtype(), draw.usual, float, "f4", np.str_])
    if draw.rarely(0.15):
        keywords["casting"] = draw.choice(["no", "equiv", "safe", "unsafe", "wrong"])
    return function, (pieces, axis), keywords


def reduction_options(draw, ndim):
    axes = tuple(draw.sample(range(ndim), draw.randint(0, ndim)))
    keywords = {"axis": axes if draw.rarely(0.3) else draw.axis(ndim)} if draw.rarely(0.8) else {}
    if draw.rarely(0.3):
        keywords["keepdims"] = draw.choice([True, True, False, 1, None])
    if draw.rarely(0.15):
        keywords["dtype"] = draw.choice([None, float, "f4", bool, int, np.intp, "u1"])
    if draw.rarely():
        keywords[draw.choice(["where", "initial"])] = draw.choice([True, False])
    return keywords


def skipping_nan(function):
    def make(draw):
        # Which NaN or zero results is not promised, so there is one of each.
        pool = [0, 0.1, -2.7, 1e3 / 3, *[np.nan] * draw.choice([0, 1, 9])]
        pool += draw.choice([[]] * 6 + [[np.inf], [np.inf, -np.inf], [3e38], [1e-30]])
        dtype = draw.choice(
            ["f4", "f4", "f8", "f8", ">f4", "c8", np.dtype("f8", metadata={"a": 1})]
        )
        x = draw.laid_out(draw.shape(0), lambda n: draw.numbers.choice(pool, n).astype(dtype))
        keywords = reduction_options(draw, x.ndim)
        if function in (np.nanvar, np.nanstd) and draw.rarely(0.4):
            keywords[draw.choice(["ddof", "correction"])] = draw.choice([1, 2, 0.5, None])
        with warnings.catch_warnings(action="ignore"):
            return function, (x,), keywords | draw.out(function, x, keywords.get("axis"))

    return make


def reduce(draw):
    x = draw.condition(draw.shape(0))
    functions = [np.sum, np.any, np.all, np.ndarray.sum, np.ndarray.any, np.ndarray.all]
    function = draw.choice([*functions, np.add.reduce, np.logical_or.reduce, np.maximum.reduce])
    return function, (x,), reduction_options(draw, x.ndim) | draw.out(function, x)


MAKERS = {
    **{
        name: skipping_nan(getattr(np, name))
        for name in ("nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax")
    },
    "reduce": reduce,
    "__getitem__": reading,
    "__setitem__": assignment,
    "where": where,
    "copyto": copyto,
    "putmask": in_c_order(np.putmask),
    "place": in_c_order(np.place),
    "extract": in_c_order(np.extract),
    "compress": compress,
    "take": take,
    "at": at,
    "choose": choose,
    "nonzero": nonzero,
    "count_nonzero": count_nonzero,
    "concatenate": concatenate,
}


def bits(array):
    """Without the padding of records, which NumPy leaves to chance in a new array."""
    if array.dtype.names:
        return [bits(array[name]) for name in array.dtype.names]
    return repr(array.tolist()) if array.dtype.hasobject else array.tobytes()


def gaps(buffer):
    """The bytes between the fields of a view of some fields."""
    if not buffer.dtype.names or buffer.dtype.isalignedstruct or buffer.dtype.hasobject:
        return None
    is_gap = np.ones(buffer.itemsize, bool)
    for dtype, offset, *_ in buffer.dtype.fields.values():
        is_gap[offset : offset + dtype.itemsize] = False
    return buffer.view(np.uint8).reshape(-1, buffer.itemsize)[:, is_gap].tobytes()


def facts(result, given):
    if type(result) is tuple:
        return [facts(item, given) for item in result]
    if not isinstance(result, np.ndarray):
        return type(result), repr(result)
    if any(result is argument for argument in given):
        return "an argument"
    return {
        "type": (type(result), getattr(result, "tag", None), getattr(result, "seen", None)),
        "dtype": (result.dtype, result.dtype.type, result.dtype.str, result.dtype.metadata),
        "layout": (result.shape, result.strides, result.flags.num),
        "bits": bits(np.asarray(result)),
        "base": facts(result.base, given),
    }


def outcome(name, seed, context):
    with warnings.catch_warnings(action="ignore"):
        draw = Draw(seed)
        function, arguments, keywords = MAKERS[name](draw)
    CONVERTED.clear()
    old_gaps = [gaps(buffer) for buffer in draw.buffers]
    errors = draw.choice([{}, {}, {"all": "raise"}, {"all": "ignore"}, {"all": "warn"}])
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(**errors):
        try:
            with context():
                result = function(*arguments, **keywords)
        except Exception as error:
            result = error
    failed = isinstance(result, Exception)
    return {
        "converted": list(CONVERTED),
        "result": repr((result, result.__context__)) if failed else None,
        "facts": None if failed else facts(result, [*arguments, *keywords.values()]),
        "warnings": [(w.category, str(w.message), w.filename, w.lineno) for w in caught],
        "memory": [bits(buffer) for buffer in draw.buffers],
        # Where NumPy writes to them, it writes what a temporary happened to hold.
        "keeps gaps": [gaps(buffer) for buffer in draw.buffers] == old_gaps,
    }


def compare(name, seeds):
    before = taken()[name]
    for seed in seeds:
        expected = outcome(name, seed, contextlib.nullcontext)
        assert outcome(name, seed, eagerly_patched) == expected, f"seed {seed}"
    assert taken()[name] - before > len(seeds) / 8


@pytest.mark.parametrize("name", MAKERS)
def test_a_program_cannot_tell(name):
    compare(name, range(1200 if name.startswith("__") else 600))


@pytest.mark.parametrize("name", MAKERS)
def test_nor_under_the_profile(name, monkeypatch):
    monkeypatch.setattr(_profile, "_SAMPLE_BYTES", 400)
    profile = _profile.Profile(0)
    try:
        for seed in range(200):
            expected = outcome(name, seed, contextlib.nullcontext)
            assert outcome(name, seed, eagerly_patched) == expected, f"seed {seed}"
            # Only the first calls of a line are sampled.
            profile.rows.clear()
    finally:
        _hooks.observe(None)


@pytest.mark.parametrize("name", ["__setitem__", "at"])
def test_nor_when_threads_share_out_the_target(name):
    _team.force(True)
    try:
        compare(name, range(601, 1200, 2))
    finally:
        _team.force(False)


@pytest.mark.parametrize("errors", ["warn", "raise", "call"])
@pytest.mark.parametrize("row", [(), (1,), (3,)])
def test_at_reports_for_the_callers_line_once_all_is_written(errors, row):
    def seen(context):
        x, heard = np.full((2, *row), 3e38, "f4"), []
        terms = np.ones((4, *row), "f4") * np.float32([3e38, -np.inf, 1, -3e38]).reshape(
            -1, *[1] * len(row)
        )
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            np.errstate(all=errors, call=lambda *what: heard.append(what)),
            context(),
        ):
            try:
                np.add.at(x, np.array([0, 0, 1, 1]), terms)
            except FloatingPointError as error:
                heard.append((str(error), len(traceback.extract_tb(error.__traceback__))))
        assert heard or caught
        return x.tobytes(), heard, [(str(w.message), w.filename, w.lineno) for w in caught]

    before = taken()["at"]
    assert seen(eagerly_patched) == seen(contextlib.nullcontext)
    assert taken()["at"] - before == len(row)


@pytest.mark.parametrize(("value", "calls"), [(255, 1), (-1, 0), (300, 0)])
def test_at_leaves_a_python_integer_that_does_not_fit_to_numpy(value, calls):
    # Its releases differ: some wrap it, and some raise.
    before = taken()["at"]
    with eagerly_patched(), contextlib.suppress(OverflowError):
        np.add.at(np.zeros((2, 3), "u1"), [0, 1], value)
    assert taken()["at"] - before == calls


def test_where_keeps_numpys_byte_order_for_times():
    times = np.arange(3).astype(">m8[s]")
    expected = np.where([True, False, True], times, 7)
    with eagerly_patched():
        assert facts(np.where([True, False, True], times, 7), ()) == facts(expected, ())


SIGNALLING = np.array([0x7F800001, 0], np.uint32).view(np.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.putmask(np.zeros(2), SIGNALLING, 1),
        lambda: np.place(np.zeros(2), SIGNALLING, 1),
        lambda: np.count_nonzero(SIGNALLING, 0),
        lambda: np.copyto(np.zeros(2, np.int16), 2j, "unsafe", np.ones(2, bool)),
        lambda: np.concatenate([np.array(["a"], ">U3")] * 2, dtype=np.str_).dtype,
    ],
)
def test_rare_warnings_and_dtypes_are_numpys(call):
    def seen(context):
        with warnings.catch_warnings(record=True, action="always") as caught, context():
            try:
                result = repr(call())
            except TypeError as error:
                result = str(error)
        return result, [(w.category, w.filename, w.lineno) for w in caught]

    assert seen(eagerly_patched) == seen(contextlib.nullcontext)


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
def test_a_program_cannot_tell_in_many_more_calls(name):
    compare(name, range(600, 15_000))
