"""Clean a stack of noisy temperature frames and paint the hot spots. This is plain NumPy.

python examples/heat_map.py
pxops run examples/heat_map.py
"""

import zlib
from timeit import repeat

import numpy as np

FRAMES, DROPPED, HOT = 8, -999.0, 26.0


def generate(side):
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[:side, :side]
    frames = rng.standard_normal((FRAMES, side, side), np.float32) * 6
    frames += 22 + 5 * np.sin(rows / 90) * np.cos(columns / 60)
    frames[rng.random(frames.shape, np.float32) < 0.2] = DROPPED
    return frames


def paint(frames):
    """The picture, and the mean of the readings that were too hot."""
    readings = np.where(frames == DROPPED, np.nan, frames)
    readings[readings < 15] = 15
    mean = np.nansum(readings, 0) / np.maximum(np.count_nonzero(frames != DROPPED, 0), 1)
    grey = (mean * 6).clip(0, 255).astype(np.uint8)
    picture = np.dstack([grey, grey, grey])
    picture[mean > HOT] = (255, 0, 0)
    return picture, readings[readings > HOT].mean()


def main(side=1500):
    frames = generate(side)
    picture, excess = paint(frames)
    print(f"Picture {zlib.crc32(picture):08x}, hot readings {excess:.4f} on average")
    print(f"{min(repeat(lambda: paint(frames), number=1, repeat=5)) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
