"""Time whole jobs with and without the patch: `python benchmarks/jobs.py`.

Each has the arithmetic, sorting and grouping that go with its selecting, which the patch leaves
alone. They are model-written, after the ways in which these libraries are commonly used.
"""

import numpy as np
from unchanged import main, readings, rng


def trips(rows):
    import pandas as pd

    return pd.DataFrame(
        {
            "driver": rng.integers(0, rows // 50, rows),
            "zone": rng.integers(0, 250, rows, np.int16),
            "start": np.datetime64("2024-01-01", "s") + rng.integers(0, 3 * 10**7, rows),
            "km": rng.exponential(4, rows),
            "fare": 10 + 3 * readings(rows, missing=0.03),
            "tip": abs(readings(rows, missing=0.2)),
            "is_shared": rng.random(rows) < 0.15,
        }
    )


def columns(frame):
    return [frame.index.to_numpy().copy(), *(frame[name].to_numpy().copy() for name in frame)]


def clean_and_group(n):
    """pandas: drop gaps and outliers, then group"""
    frame = trips(n // 3)

    def job():
        kept = frame.dropna(subset=["fare"])
        kept = kept[kept.km.between(0.2, 30) & ~kept.is_shared]
        return columns(kept.groupby("zone")[["fare", "tip"]].mean())

    return job


def join_and_rank(n):
    """pandas: join two tables, sort, and keep the top"""
    import pandas as pd

    frame, count = trips(n // 4), n // 200
    drivers = pd.DataFrame({"driver": rng.permutation(count), "score": readings(count)})
    return lambda: columns(frame.merge(drivers).sort_values("start").head(1000))


def bootstrap(n):
    """pandas: means of three resamples"""
    frame = trips(n // 4)
    return lambda: [
        frame.sample(frac=1, replace=True, random_state=seed)[["km", "fare"]].mean().to_numpy()
        for seed in range(3)
    ]


def heat_waves(n):
    """xarray: standardise a field with gaps, and count hot days"""
    import xarray as xr

    field = xr.DataArray(
        readings(100, 200, n // 20_000, missing=0.1).astype("f4"), dims=("day", "y", "x")
    )

    def job():
        scores = (field - field.mean("day")) / field.std("day")
        return (scores > 1.5).sum("day").values, scores.where(scores > 0).mean(("y", "x")).values

    return job


def prepare_features(n):
    """scikit-learn: split, impute and scale"""
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler

    table = readings(n // 25, 25, missing=0.05)

    def job():
        train, test = train_test_split(table, random_state=1)
        imputer, scaler = SimpleImputer(), StandardScaler()
        scaler.fit(imputer.fit_transform(train))
        return scaler.transform(imputer.transform(test))

    return job


def combine_exposures(n):
    """NumPy: clip and average a stack of exposures"""
    frames = readings(16, 500, n // 8000, missing=0.02).astype("f4")

    def job():
        stack = frames.copy()
        for _ in range(2):
            stack[abs(stack - np.nanmean(stack, 0)) > 2.5 * np.nanstd(stack, 0)] = np.nan
        return np.nanmean(stack, 0)

    return job


def k_means(n):
    """NumPy: two steps of k-means"""
    points = readings(n // 8, 8)

    def job():
        centres = points[:12]
        for _ in range(2):
            nearest = np.argmin((centres**2).sum(1) - 2 * points @ centres.T, 1)
            sums = np.zeros_like(centres)
            np.add.at(sums, nearest, points)
            centres = sums / np.bincount(nearest)[:, None]
        return centres, ((points - centres[nearest]) ** 2).sum()

    return job


def thin_a_cloud(n):
    """NumPy: crop a point cloud, and keep a point for each voxel"""
    cloud = readings(n // 4, 4).astype("f4")

    def job():
        near = cloud[(abs(cloud[:, :3]) < 1.8).all(1)]
        voxels = ((near[:, :3] + 2) * 16).astype(np.int64) @ [4096, 64, 1]
        return near[np.unique(voxels, return_index=True)[1]]

    return job


def segment(n):
    """SciPy: threshold an image, drop small regions, and colour the rest"""
    from scipy import ndimage

    picture = ndimage.gaussian_filter(readings(1000, n // 1000).astype("f4"), 2)
    colours = rng.integers(0, 256, (n, 3), np.uint8)

    def job():
        regions, _ = ndimage.label(picture > 0.05)
        regions[(np.bincount(regions.ravel()) < 40)[regions]] = 0
        return colours[regions]

    return job


def light_curves(n):
    """astropy: cut a table, and clip its magnitudes"""
    from astropy.stats import sigma_clip
    from astropy.table import Table

    stars = Table({name: readings(n // 6) for name in "ugrizy"})

    def job():
        blue = stars[stars["u"] - stars["g"] < 0.8]
        return [float(sigma_clip(blue[name].data, cenfunc="mean").mean()) for name in "gri"]

    return job


JOBS = [
    *(clean_and_group, join_and_rank, bootstrap, heat_waves, prepare_features),
    *(combine_exposures, k_means, thin_a_cloud, segment, light_curves),
]

if __name__ == "__main__":
    main(JOBS, __doc__)
