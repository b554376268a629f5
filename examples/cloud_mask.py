"""Write a no-data value under the clouds in every band of a satellite image, in place."""

from timeit import repeat

import numpy as np

import pxops as px

BANDS, NO_DATA, CLOUDY = 12, 65535, 60


def generate(side):
    """A raster, and each pixel's chance of cloud in per cent: broad patches with ragged edges."""
    rng = np.random.default_rng(0)
    raster = rng.integers(0, 10_000, (BANDS, side, side), np.uint16)
    rows, columns = np.ogrid[:side, :side]
    patches = 50 + 40 * np.sin(rows / 70) * np.sin(columns / 45)
    return raster, (patches + rng.uniform(-8, 8, (side, side))).astype(np.uint8)


def with_numpy(raster, chance):
    # Much faster than the more usual raster[:, chance > CLOUDY] = NO_DATA.
    np.copyto(raster, NO_DATA, where=chance > CLOUDY)
    return raster


def with_pxops(raster, chance):
    return px.masked_fill(raster, px.Mask.compare(chance, ">", CLOUDY), NO_DATA, out=raster)


def main(side=2000):
    raster, chance = generate(side)
    expected = with_numpy(raster.copy(), chance)
    with_pxops(raster, chance)
    np.testing.assert_array_equal(raster, expected, strict=True)
    print(f"Masked {np.mean(raster[0] == NO_DATA):.0%} of {BANDS} bands of {side} x {side}")
    theirs = min(repeat(lambda: with_numpy(raster, chance), number=1, repeat=5))
    ours = min(repeat(lambda: with_pxops(raster, chance), number=1, repeat=5))
    print(f"NumPy {theirs * 1e3:.1f} ms, pxops {ours * 1e3:.1f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
