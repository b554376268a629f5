"""Time single calls into libraries with and without the patch: `python benchmarks/unchanged.py`.

A program whose library is not installed is skipped. Exit status 1 means that a result differs.
"""

import argparse
import contextlib
import pickle
import statistics
import sys
import time

import numpy as np
from tables import head, row

import pxops as px

# As in a plain install, where pandas, xarray and astropy use NumPy's nan-functions.
sys.modules.update(bottleneck=None, numbagg=None)

rng = np.random.default_rng(0)


def readings(*shape, missing=0.0):
    values = rng.standard_normal(shape)
    values[rng.random(shape) < missing] = np.nan
    return values


def clip_outliers(n):
    """NumPy: zero the outliers, average the rest"""
    x = readings(n)

    def program():
        y = x.copy()
        y[abs(y) > 1] = 0
        return y[y != 0].mean()

    return program


def solid_region(n):
    """NumPy: read one solid region"""
    x, region = readings(n), np.arange(n) > n // 2
    return lambda: x[region]


def nan_statistics(n):
    """NumPy: `nanstd` by column"""
    x = readings(n // 100, 100, missing=0.15)
    return lambda: np.nanstd(x, 0)


def masked_arithmetic(n):
    """`np.ma`: a ratio, filled"""
    a, b = (np.ma.masked_less(readings(n), -0.5) for _ in "ab")
    return lambda: (a / b).filled(0)


def voxel_series(n):
    """NumPy: time series of a Fortran volume's voxels"""
    volume = np.asfortranarray(readings(40, 40, max(n // 80_000, 1), 50), np.float32)
    inside = volume[..., 0] > -0.3
    return lambda: volume[inside]


def catalogue(n):
    """NumPy: cut a big-endian record catalogue"""
    stars = np.zeros(n // 4, [("id", ">i8"), ("place", ">f8", 2), ("light", ">f4")])
    stars["light"] = readings(len(stars))
    return lambda: stars[stars["light"] > 0]


def frame_mask(n):
    """pandas: `DataFrame.mask`"""
    import pandas as pd

    frame = pd.DataFrame(readings(n // 8, 8))
    return lambda: frame.mask(frame < 0).to_numpy()


def anomaly(n):
    """xarray: `where`, then a sum"""
    import xarray as xr

    field = xr.DataArray(readings(20, n // 20), dims=("month", "cell"))
    return lambda: field.where(field > 0).sum("month").values


def density(n):
    """SciPy: `stats.rayleigh.cdf`"""
    from scipy import stats

    x = readings(n)
    return lambda: stats.rayleigh.cdf(x)


def colours(n):
    """scikit-image: `rgb2lab`"""
    from skimage import color

    picture = rng.random((max(n // 3000, 1), 1000, 3)) ** 3
    return lambda: color.rgb2lab(picture)


def imputation(n):
    """scikit-learn: `SimpleImputer`"""
    from sklearn.impute import SimpleImputer

    x = readings(n // 10, 10, missing=0.2)
    return lambda: SimpleImputer().fit_transform(x)


def sigma_clipping(n):
    """astropy: `sigma_clipped_stats`"""
    from astropy.stats import sigma_clipped_stats

    sky = readings(n)
    return lambda: sigma_clipped_stats(sky, sigma=2)


def small_loop(n):
    """NumPy: a loop over small arrays, where the patch only costs"""
    x = readings(4, 4)
    positive = x > 0
    return lambda: [
        (x[1, 2], x[1:], x[positive], np.where(positive, x, x)) for _ in range(n // 400)
    ][-1]


PROGRAMS = [
    *(clip_outliers, solid_region, nan_statistics, masked_arithmetic, voxel_series, catalogue),
    *(frame_mask, anomaly, density, colours, imputation, sigma_clipping, small_loop),
]


def timed(program, context):
    with context():
        start = time.perf_counter()
        result = program()
        return time.perf_counter() - start, pickle.dumps(result)


def main(programs, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", type=int, default=4_000_000, help="elements in the data")
    parser.add_argument("--rounds", type=int, default=7)
    options, ratios = parser.parse_args(), []
    print(head("Program", "Plain, ms", "Patched, ms", "Ratio"))
    for make in programs:
        try:
            program = make(options.size)
        except ImportError as error:
            print(row(make.__doc__, "", "", f"needs {error.name}"))
            continue
        plain = patched = float("inf")
        for _ in range(options.rounds):
            theirs, expected = timed(program, contextlib.nullcontext)
            ours, result = timed(program, px.patch_numpy)
            if result != expected:
                raise SystemExit(f"{make.__name__}: the results differ")
            plain, patched = min(plain, theirs), min(patched, ours)
        ratios.append(plain / patched)
        print(row(make.__doc__, f"{plain * 1e3:.1f}", f"{patched * 1e3:.1f}", f"{ratios[-1]:.2f}"))
    print(row("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"))


if __name__ == "__main__":
    main(PROGRAMS, __doc__)
