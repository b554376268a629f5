"""Crop a point cloud to a box, and keep each point's other fields in step."""

from timeit import repeat

import numpy as np

import pxops as px

LOW, HIGH = (-30.0, -40.0, -2.0), (45.0, 40.0, 3.0)


def generate(count):
    rng = np.random.default_rng(0)
    return {
        "xyz": rng.standard_normal((count, 3), np.float32) * np.float32([30, 30, 2]),
        "colour": rng.integers(0, 256, (count, 3), np.uint8),
        "intensity": rng.random(count, np.float32),
        "time": np.linspace(0, 60, count),
    }


def with_numpy(cloud):
    inside = np.ones(len(cloud["xyz"]), bool)
    for column, low, high in zip(cloud["xyz"].T, LOW, HIGH, strict=True):
        inside &= (column >= low) & (column <= high)
    return {name: field[inside] for name, field in cloud.items()}


def with_pxops(cloud):
    x, y, z = map(px.Mask.between, cloud["xyz"].T, LOW, HIGH)
    inside = x & y & z
    return {name: inside.compress(field) for name, field in cloud.items()}


def main(count=2_000_000):
    cloud = generate(count)
    cropped = with_pxops(cloud)
    np.testing.assert_equal(cropped, with_numpy(cloud))
    print(f"Kept {len(cropped['xyz']):,} of {count:,} points")
    theirs = min(repeat(lambda: with_numpy(cloud), number=1, repeat=5))
    ours = min(repeat(lambda: with_pxops(cloud), number=1, repeat=5))
    print(f"NumPy {theirs * 1e3:.1f} ms, pxops {ours * 1e3:.1f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
