"""Seeded random calls with and without the patch: `python benchmarks/patched_calls.py`.

It lists the calls that lose, and `--only FORM --first SEED --calls 1` repeats one of them.
Exit status 1: a target is missed. A new form is a function of a `Draw`, listed in `FORMS`.
"""

import argparse
import contextlib
import math
import random
import statistics
import time
import timeit
import tracemalloc
import warnings

import numpy as np
from tables import head, row

import pxops as px

# A call is slow beyond the first ratio, and fails alone beyond the second. Differences below
# NOISE seconds do not count.
SLOW, TOO_SLOW, MOST_SLOW_SHARE, NOISE = 1.3, 3, 0.01, 10e-6
LEAST_SIZE, MOST_SIZE, MOST_BYTES = 10_000, 4_000_000, 32 << 20
NUMBERS = ["?", "u1", "i2", "f2", "i4", "f4", "f4", "i8", "f8", "f8", "f8", "c8", "c16"]
OTHERS = [">f4", ">i8", "M8[s]", "S5", "U8", "i4,f8"]
UNIFORM = np.random.default_rng(0).random(2 * MOST_SIZE, np.float32)


class Draw(random.Random):
    """Makes the arguments of one call."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = np.dtype(self.choice(OTHERS if self.random() < 0.15 else NUMBERS))
        self.order = self.choice("CCCCF?")
        self.size = self.between(LEAST_SIZE, min(MOST_SIZE, MOST_BYTES // self.dtype.itemsize))
        lengths = [self.size]
        for _ in range(self.choice([0, 0, 1, 1, 1, 2, 2, 3])):
            length = self.between(2, max(lengths[0] ** 0.5, 2))
            lengths = [max(lengths[0] // length, 1), *lengths[1:], length]
        self.shape = tuple(lengths if self.random() < 0.5 else self.sample(lengths, len(lengths)))
        self.axis = self.randrange(len(lengths))

    def between(self, low, high):
        return round(low * (high / low) ** self.random())

    def laid_out(self, shape, make):
        """`make(n)` gives the elements in the order of memory. Most arrays share one order."""
        order, axes = self.order if self.random() < 0.85 else self.choice("CF?"), range(len(shape))
        axes = {"C": axes, "F": axes[::-1], "?": self.sample(axes, len(axes))}[order]
        array = make(math.prod(shape)).reshape([shape[axis] for axis in axes])
        if shape and self.random() < 0.15:
            step = self.choice([2, 2, -1])
            array = np.repeat(array, abs(step), -1)[..., ::step]
        return array.transpose(np.argsort(axes))

    def array(self, shape, dtype=None):
        return self.laid_out(shape, lambda n: np.full(n, np.ones((), dtype or self.dtype)))

    def mask(self, shape):
        """From one element to all: scattered, in runs, or in one block."""

        def make(n):
            count = self.choice([1, n, self.between(1, n), *[round(self.random() * n)] * 3])
            count = self.choice([count, count, self.between(max(n // 300, 1), n)])
            run = self.choice([1, 1, 1, self.between(2, 1000), n])
            if run >= count:
                start, mask = self.randint(0, n - count), np.zeros(n, bool)
                mask[start : start + count] = True
                return mask
            start = self.randrange(MOST_SIZE // 2)
            return np.repeat(UNIFORM[start : start - (-n // run)] < count / n, run)[:n]

        return self.laid_out(shape, make)

    def condition(self, shape):
        mask = self.mask(shape)
        return mask.astype(self.choice(NUMBERS)) if self.random() < 0.2 else mask

    def part_of(self, shape):
        """A shape that broadcasts to it."""
        return shape if self.random() < 0.7 else tuple(self.choice([1, n]) for n in shape)

    def value(self, shape):
        is_number = self.dtype.kind in "iuf"
        if self.random() < 0.35:
            return 1 if is_number else np.ones((), self.dtype)[()]
        is_cast = is_number and self.random() < 0.25
        return self.array(shape, self.choice(["u1", "i8", "f4", "f8"]) if is_cast else None)

    def key(self):
        if self.random() < 0.35:
            return self.mask(self.shape)
        first = self.choice([0, self.axis])
        end = self.choice([first + 1, self.randint(first + 1, len(self.shape))])
        items = [self.choice([np.s_[:]] * 7 + [0, np.s_[1:], np.s_[::2]]) for _ in self.shape]
        items[first:end] = [self.mask(self.shape[first:end])]
        return items[0] if not first and self.random() < 0.6 else tuple(items)

    def indices(self, shape, length):
        """Scattered, sorted, or with few distinct values."""
        dtype = self.choice(["i8"] * 5 + ["i4", np.min_scalar_type(length)])
        length = self.choice([length] * 4 + [min(length, 10)])
        order = self.choice([np.asarray, np.asarray, np.sort])
        return self.laid_out(shape, lambda n: order(UNIFORM[:n] * (length - 0.5)).astype(dtype))

    def table(self):
        """An array to index along `axis`, which may be much shorter than the indices."""
        shape = list(self.shape)
        shape[self.axis] = self.choice([shape[self.axis]] * 2 + [self.between(1, shape[self.axis])])
        return self.array(tuple(shape))

    def index_key(self, x):
        """Along one axis, pairs, a grid as of `np.ix_`, or as of `take_along_axis`."""
        form, axis = self.choice(["axis"] * 3 + ["pairs", "grid", "along"]), self.axis
        counts = [self.choice([n, n, self.between(1, n)]) for n in self.shape]
        if form == "pairs":
            count = math.prod(counts[:2])
            return tuple(self.indices((count,), n) for n in x.shape[:2])
        if form == "grid":
            return np.ix_(*map(self.indices, zip(counts[:2]), x.shape))
        if form == "along":
            key = list(np.indices(x.shape, sparse=True))
            key[axis] = self.indices(self.shape, x.shape[axis])
            return tuple(key)
        items = [self.choice([np.s_[:]] * 9 + [0, np.s_[1:], np.s_[::2]]) for _ in self.shape]
        shape = self.choice([(counts[axis],)] * 4 + [(counts[axis] // 3 + 1, 3)])
        items[axis] = self.indices(shape, x.shape[axis])
        return items[0] if not axis and self.random() < 0.6 else tuple(items)


def reading(draw):
    return "x[key]", {"x": draw.array(draw.shape), "key": draw.key()}


def assignment(draw):
    x, key = draw.array(draw.shape), draw.key()
    selected = x[key].shape
    shape = selected if len(selected) == 1 else draw.part_of(selected)
    return "x[key] = v", {"x": x, "key": key, "v": draw.value(shape)}


def gathering(draw):
    x = draw.table()
    return "x[key]", {"x": x, "key": draw.index_key(x)}


def scattering(draw, line="x[key] = v"):
    x = draw.table()
    key = draw.index_key(x)
    return line, {"x": x, "key": key, "v": draw.value(draw.part_of(x[key].shape))}


def at(draw):
    draw.dtype = np.dtype(draw.choice(NUMBERS))
    # NumPy takes up to 100 ns for an element.
    draw.shape = tuple(max(n // 8, 1) if n == max(draw.shape) else n for n in draw.shape)
    return scattering(draw, f"np.{draw.choice(['add', 'add', 'maximum'])}.at(x, key, v)")


def take(draw):
    x, axis = draw.table(), draw.choice([draw.axis] * 3 + [None])
    count = draw.size if axis is None else draw.shape[axis]
    count, mode = (
        draw.choice([count, draw.between(1, count)]),
        draw.choice(["raise"] * 3 + ["clip"]),
    )
    i = draw.indices((count,), x.size if axis is None else x.shape[axis])
    out = draw.array(x.take(i, axis).shape) if draw.random() < 0.1 else None
    return "x.take(i, axis, out, mode)", {"x": x, "i": i, "axis": axis, "out": out, "mode": mode}


def pandas_take(draw):
    from pandas.api.extensions import take

    draw.dtype, draw.axis = np.dtype(draw.choice(NUMBERS)), min(draw.axis, 1)
    draw.shape = (draw.shape[0], math.prod(draw.shape[1:]))[: len(draw.shape)]
    x, count = draw.table(), draw.shape[draw.axis]
    i = draw.indices((draw.choice([count, draw.between(1, count)]),), x.shape[draw.axis]).astype(
        int
    )
    i[:: draw.between(2, 100)] = draw.choice([0, -1])
    return "take(x, i, axis, True)", {"take": take, "x": x, "i": i, "axis": draw.axis}


def where(draw):
    x, y = draw.value(draw.part_of(draw.shape)), draw.array(draw.part_of(draw.shape))
    return "np.where(m, x, y)", {"m": draw.condition(draw.part_of(draw.shape)), "x": x, "y": y}


def copyto(draw):
    m, v = draw.mask(draw.part_of(draw.shape)), draw.value(draw.part_of(draw.shape))
    return "np.copyto(x, v, 'unsafe', m)", {"x": draw.array(draw.shape), "m": m, "v": v}


def putmask(draw):
    x, m = draw.array(draw.shape), draw.condition(draw.shape)
    v = draw.array(draw.choice([(), (3,), x.shape, x.shape]))
    return "np.putmask(x, m, v)", {"x": x, "m": m, "v": v}


def place(draw):
    x, m = draw.array(draw.shape), draw.condition(draw.shape)
    v = draw.array((draw.choice([1, 3, *[np.count_nonzero(m) or 1] * 3]),))
    return "np.place(x, m, v)", {"x": x, "m": m, "v": v}


def extract(draw):
    return "np.extract(m, x)", {"x": draw.array(draw.shape), "m": draw.condition(draw.shape)}


def compress(draw):
    x, axis = draw.array(draw.shape), draw.choice([draw.axis] * 3 + [None])
    m = draw.condition((x.size if axis is None else x.shape[axis],))
    out = draw.array(x.compress(m, axis).shape) if draw.random() < 0.1 else None
    return "x.compress(m, axis, out)", {"x": x, "m": m, "axis": axis, "out": out}


def choose(draw):
    count, mode = draw.choice([2, 2, 3, 5, 8]), draw.choice(["raise", "raise", "clip", "wrap"])
    shape, dtype = draw.part_of(draw.shape), draw.choice(["u1", "i4", "i8", "i8"])
    index = (draw.mask(shape) * np.uint8(count - 1)).astype(dtype)
    if draw.random() < 0.5:
        index = draw.laid_out(shape, lambda n: (UNIFORM[:n] * (count - 0.01)).astype(dtype))
    choices = [draw.array(draw.choice([(), draw.part_of(draw.shape)])) for _ in range(count)]
    return "i.choose(choices, mode=mode)", {"i": index, "choices": choices, "mode": mode}


def nonzero(draw):
    line = draw.choice(["m.nonzero()", "np.where(m)", "np.flatnonzero(m)", "np.argwhere(m)"])
    return line, {"m": draw.condition(draw.shape)}


def count_nonzero(draw):
    axis = draw.choice([None, draw.axis])
    return "np.count_nonzero(m, axis)", {"m": draw.condition(draw.shape), "axis": axis}


def concatenate(draw):
    """Pieces of one length, or one large piece and many of length 1."""
    shape, axis = draw.shape, draw.axis
    count = min(draw.choice([2, 2, 3, draw.between(2, 5000)]), shape[axis])
    lengths = draw.choice([[shape[axis] // count] * count, [shape[axis]] + [1] * count])
    pieces = [draw.array((*shape[:axis], n, *shape[axis + 1 :])) for n in lengths]
    if draw.dtype.kind in "iuf" and draw.random() < 0.15:
        pieces[0] = pieces[0].astype("u1")
    if lengths[0] == lengths[-1] and draw.random() < 0.5:
        return "np.stack(pieces, axis)", {"pieces": pieces, "axis": draw.choice([axis, -1])}
    return "np.concatenate(pieces, axis)", {
        "pieces": pieces,
        "axis": draw.choice([axis] * 9 + [None]),
    }


def reduced_axes(draw):
    some = tuple(axis for axis in range(len(draw.shape)) if draw.random() < 0.5)
    return draw.choice([None, draw.axis, draw.axis, some])


def skipping_nan(draw):
    name, share = draw.choice(["sum", "mean", "var", "std", "min", "max"]), draw.choice([0, 0.01])
    dtype = draw.choice(["f4", "f4", "f8", "f8", ">f4"])
    x = draw.laid_out(
        draw.shape, lambda n: np.where(UNIFORM[:n] < share, np.nan, UNIFORM[:n]).astype(dtype)
    )
    return f"np.nan{name}(x, axis)", {"x": x, "axis": reduced_axes(draw)}


def reducing_bools(draw):
    line = f"m.{draw.choice(['sum', 'any', 'all'])}(axis)"
    return line, {"m": draw.mask(draw.shape), "axis": reduced_axes(draw)}


FORMS = {
    form.__name__: form
    for form in (
        *(reading, assignment, where, copyto, putmask, place, extract, compress, choose),
        *(nonzero, count_nonzero, concatenate),
        *(gathering, scattering, at, take, pandas_take),
        *(skipping_nan, reducing_bools),
    )
}
CONTEXTS = contextlib.nullcontext, px.patch_numpy


def times(timer, rounds):
    """The least seconds without the patch, and with it."""
    seconds = {context: [] for context in CONTEXTS}
    for context in CONTEXTS * rounds:
        with context():
            seconds[context] += timer.repeat(2, 1)
    return [min(own) for own in seconds.values()]


def peak(timer, context):
    with context():
        tracemalloc.start()
        timer.timeit(1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return most


def described(value):
    if isinstance(value, np.ndarray):
        steps = [step // value.itemsize for step in value.strides]
        share = f" {value.mean():.2g} true" if value.dtype == bool and value.size else ""
        return f"<{value.dtype} {value.shape} by {steps}{share}>"
    if isinstance(value, tuple | list):
        return (
            f"[{', '.join(map(described, value[:4]))}{f', {len(value)} in all' * (len(value) > 4)}]"
        )
    return repr(value)


def measured(form, seed, clock):
    """How many times faster the patch makes it, whether it is slow, and whether it is large."""
    draw = Draw(f"{form} {seed}")
    line, names = FORMS[form](draw)
    timer = timeit.Timer(line, timer=clock, globals={"np": np, **names})
    plain, patched = times(timer, 2)
    if patched > SLOW * plain + NOISE:
        plain, patched = times(timer, 8)
    extra = peak(timer, px.patch_numpy) - peak(timer, contextlib.nullcontext)
    is_slow = patched > SLOW * plain + NOISE
    is_large = extra > draw.size / 8 + px.get_num_threads() * 2**20
    if is_slow or is_large:
        print(
            f"{form} {seed}: {plain * 1e6:.0f} to {patched * 1e6:.0f} us, {extra / 2**20:+.1f} MiB"
        )
        print(f"    {line}", *(f"{name}={described(value)}" for name, value in names.items()))
    return plain / patched, is_slow, is_large


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300, help="of each form")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", choices=FORMS, nargs="+", default=list(FORMS), metavar="FORM")
    parser.add_argument(
        "--cpu", action="store_true", help="one thread's CPU time: for a busy machine"
    )
    parser.add_argument("--no-targets", action="store_true", help="always exit with status 0")
    options = parser.parse_args()
    # Of slices that are all NaN.
    warnings.simplefilter("ignore", RuntimeWarning)
    clock = time.thread_time if options.cpu else time.perf_counter
    px.set_num_threads(1 if options.cpu else None)
    seeds = range(options.first, options.first + options.calls)
    results = {form: [measured(form, seed, clock) for seed in seeds] for form in options.only}
    results["All"] = [result for own in results.values() for result in own]
    print(head("Form", "Calls", "Mean ratio", "Worst slow call", "Slow", "More memory"))
    for form, own in results.items():
        ratios, slow, large = zip(*own, strict=True)
        worst = min((ratio for ratio, is_slow, _ in own if is_slow), default=1)
        mean = statistics.geometric_mean(ratios)
        print(row(form, len(own), f"{mean:.2f}", f"{worst:.2f}" * any(slow), sum(slow), sum(large)))
    is_met = statistics.mean(slow) < MOST_SLOW_SHARE and worst > 1 / TOO_SLOW and not any(large)
    return int(not (is_met or options.no_targets))


if __name__ == "__main__":
    raise SystemExit(main())
