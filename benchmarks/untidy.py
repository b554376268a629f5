"""Calls on untidy data beside NumPy: a table of named jobs, and a short random search for losses.

The table has the ratio and the peak memory beyond the result at each size. The search runs on one
thread, over dtypes, shapes, layouts and masks.
"""

import argparse
import random
from statistics import geometric_mean

import numpy as np
from scaling import MIB, bytes_beyond_result
from tables import head, row, short

import pxops as px
from pxops._cli._bench import seconds_per_call, setting
from pxops._cli._workloads import scattered, values

POINT = np.dtype("f8,f8,f4,u2,u1,u1")
LAYOUTS = {
    "C": lambda a: a,
    "Fortran": np.asfortranarray,
    "stepped": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: a[..., ::-1],
}
DTYPES = ("?", "u1", "i2", "f2", "f4", "f8", "c16", ">f4", "S5", POINT)


def numbers(shape, dtype):
    return (100 * values(*shape)).astype("u1").astype(dtype)


def spread(shape, mask, rows):
    result = np.zeros(shape, rows.dtype)
    result[mask] = rows
    return result


def selecting(x, mask):
    return lambda: px.Mask(mask).compress(x), lambda: x[mask]


def spreading(x, mask):
    rows = x[mask]
    return lambda: px.Mask(mask).decompress(rows), lambda: spread(x.shape, mask, rows)


def choosing(x, mask, y):
    return lambda: px.where(mask, x, y), lambda: np.where(mask, x, y)


def filling(x, mask):
    zero = np.zeros((), x.dtype)
    return lambda: px.masked_fill(x, mask, zero), lambda: np.where(mask, zero, x)


def stacking(x, y):
    return lambda: px.stack([x, y], -1), lambda: np.stack([x, y], -1)


def comparing(x, y):
    return lambda: px.Mask.compare(x, "==", y), lambda: x == y


def volume(n):
    side = round((n / 50) ** (1 / 3))
    return numbers((50, side, side, side), "f4").T, scattered(side, side, side).T


def cube(n):
    shape = (round(n ** (1 / 3)),) * 3
    return numbers(shape, "f4").T, scattered(*shape).T


JOBS = {
    "Voxels of a Fortran volume": lambda n: selecting(*volume(n)),
    "Fill of a Fortran cube": lambda n: filling(*cube(n)),
    "Comparison of Fortran cubes": lambda n: comparing(cube(n)[0], cube(n)[0]),
    "Records of 24 bytes": lambda n: selecting(numbers((n // 6,), POINT), scattered(n // 6)),
    "Big-endian `where`": lambda n: choosing(
        numbers((n,), ">f4"), scattered(n), numbers((n,), ">f4")
    ),
    "`where` of int16 and float32": lambda n: choosing(
        numbers((n,), "i2"), scattered(n), values(n)
    ),
    "`stack` of uint8 and float32": lambda n: stacking(numbers((n // 2,), "u1"), values(n // 2)),
    "One row in 1,000 put back": lambda n: spreading(
        values(n // 1000, 1000), np.arange(n // 1000) < n // 10**6
    ),
}


def ratio(calls, seconds):
    ours, theirs = calls
    assert np.array_equal(np.asarray(ours()), theirs())
    return seconds_per_call(theirs, seconds) / seconds_per_call(ours, seconds)


def print_jobs(sizes, seconds):
    print(head("Job", *(f"{unit}, {short(n)}" for unit in ("Ratio", "MiB") for n in sizes)))
    for name, make in JOBS.items():
        ratios, peaks = [], []
        for calls in map(make, sizes):
            ratios.append(f"{ratio(calls, seconds):.1f}")
            peaks.append(f"{bytes_beyond_result(calls[0]) / MIB:.1f}")
        print(row(name, *ratios, *peaks), flush=True)


def random_call(pick):
    n, k = int(10 ** pick.uniform(3, 6.5)), pick.randint(2, 9)
    shape = pick.choice([(n,), (n // k, k), (k, n // k), (round(n ** (1 / 3)),) * 3])
    dtype, layout = pick.choice(DTYPES), pick.choice(list(LAYOUTS))
    share = pick.choice([0, 0.001, 0.5, 1])
    x, y = (LAYOUTS[layout](numbers(shape, dtype)) for _ in range(2))
    mask = LAYOUTS[layout](values(*shape, seed=3) < share)
    uses = [(selecting, mask), (spreading, mask), (choosing, mask, y), (filling, mask)]
    use, *others = pick.choice([*uses, (stacking, y), (comparing, y)])
    return (use.__name__, np.dtype(dtype).str, shape, layout, share), use(x, *others)


def print_losses(seed, count, seconds):
    px.set_num_threads(1)
    pick = random.Random(seed)
    found = [(ratio(calls, seconds), about) for about, calls in map(random_call, [pick] * count)]
    print(head("Call", "Dtype", "Shape", "Layout", "Share true", "Ratio", labels=4))
    for own, about in sorted(found, key=lambda pair: pair[0]):
        if own < 1 / 1.2:
            print(row(*about, f"{own:.2f}"))
    print(f"\nGeometric mean of {count} calls: {geometric_mean(own for own, _ in found):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**7, 10**8])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="of random calls")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each timing")
    options = parser.parse_args()
    print(f"{setting()}, thread limit {px.get_num_threads()}. MiB are beyond the result.\n")
    print_jobs(options.sizes, options.seconds)
    print()
    print_losses(options.seed, options.count, options.seconds)


if __name__ == "__main__":
    main()
