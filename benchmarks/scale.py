"""Fits by partition and maps, against the time of only reading and writing their data.

The data are simulated into a temporary folder, which needs 4 GB. SCALE_SHARE=0.1 runs a tenth of each size.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import alone, main, numeric, peak_megabytes, show

import logitlab as ll

SHARE = float(os.environ.get("SCALE_SHARE", 1))
FILES, ROWS_PER_FILE = round(40 * SHARE), 1_000_000
SIDE = round(10_000 * SHARE**0.5)
LAYERS = ("x0", "x1", "x2", "soil")


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def in_folder(*parts):
    """Run each part in a process of its own, on the same temporary folder."""
    with tempfile.TemporaryDirectory() as os.environ["SCALE_FOLDER"]:
        for part in parts:
            alone(__file__, part.__name__)


def folder():
    return Path(os.environ["SCALE_FOLDER"])


def _write_parquet():
    for part in range(FILES):
        numeric(ROWS_PER_FILE, 10, seed=part).to_parquet(folder() / f"part.{part}.parquet")


def _fit_parquet(what, opened):
    import dask
    import dask.dataframe as dd

    def read():
        return dask.compute(*map(dask.delayed(len), dd.read_parquet(folder()).to_delayed()))

    ll.fit("y ~ .", dd.from_pandas(numeric(1000, 10), npartitions=2))
    fitting, fit = min((timed(lambda: ll.fit("y ~ .", opened(folder()))) for _ in range(2)), key=lambda run: run[0])
    memory, reading = peak_megabytes(), min(timed(read)[0] for _ in range(2))
    truth = np.append(-0.5, np.linspace(-1, 1, 10) / np.sqrt(10))
    assert fit.nobs == FILES * ROWS_PER_FILE
    assert (abs(fit.coef - truth) < 5 * fit.se).all()
    size = sum(file.stat().st_size for file in folder().iterdir()) / 1e9
    name = f"{fit.nobs:,} x 10 from {what} ({size:.1f} GB)"
    show(f"{name}, in reads", f"{fitting / reading:.2f}x", "at most 6x", f"{fitting:.3g} s against {reading:.3g} s")
    show(f"{name}, memory", f"{memory:.0f} MB", "under 1500 MB")


def _fit_folder():
    _fit_parquet("a folder", str)


def _fit_frame():
    import dask.dataframe as dd

    _fit_parquet("a Dask frame", dd.read_parquet)


def partitions():
    in_folder(_write_parquet, _fit_folder, _fit_frame)


def _write_rasters():
    """Smooth fields with noise, stored as GIS programs do by default: in strips, uncompressed."""
    import rasterio

    random, columns = np.random.default_rng(0), np.arange(SIDE)
    grid = {"width": SIDE, "height": SIDE, "crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 7e6)}
    for place, name in enumerate(LAYERS):
        kind = {"dtype": "uint8", "nodata": 0} if name == "soil" else {"dtype": "float32", "nodata": -9999}
        with rasterio.open(folder() / f"{name}.tif", "w", count=1, **grid, **kind) as file:
            for row in range(0, SIDE, 500):
                rows = np.arange(row, min(row + 500, SIDE))[:, None]
                values = np.sin(rows / (300 + 90 * place)) + np.cos(columns / (500 - 70 * place))
                values = np.floor(values + 3) if name == "soil" else values + random.normal(0, 0.2, values.shape)
                values[:, : SIDE // 50] = kind["nodata"]
                file.write(values.astype(kind["dtype"]), 1, window=((row, row + len(rows)), (0, SIDE)))


def _map_rasters():
    import rasterio

    from logitlab.interop.raster import FILE_FORMAT

    fit = ll.fit("y ~ x0 + x1 + x2 + factor(soil)", numeric(5000, 3).assign(soil=np.arange(5000) % 5 + 1))
    fit.predict({"x0": [0], "x1": 0, "x2": 0, "soil": 1})
    layers = {name: folder() / f"{name}.tif" for name in LAYERS}

    def copy():
        """Read every layer, and write the map's own values in its own format. Fetching those is not timed."""
        with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open(folder() / "map.tif", num_threads="all_cpus") as made:
            inputs, fetching = [rasterio.open(path) for path in layers.values()], 0.0
            options = made.meta | FILE_FORMAT | {"num_threads": "all_cpus"}
            with rasterio.open(folder() / "copy.tif", "w", **options) as file:
                for row in range(0, SIDE, 256):
                    window = ((row, min(row + 256, SIDE)), (0, SIDE))
                    for layer in inputs:
                        layer.read(1, window=window)
                    spent, values = timed(lambda window=window: made.read(window=window))
                    file.write(values, window=window)
                    fetching += spent
        return fetching

    mapping, _ = timed(lambda: ll.predict_raster(fit, layers, folder() / "map.tif"))
    memory, copying = peak_megabytes(), np.subtract(*timed(copy))
    name = f"a map of {SIDE:,} x {SIDE:,} from four layers"
    show(f"{name}, in copies", f"{mapping / copying:.2f}x", "at most 2x", f"{mapping:.3g} s against {copying:.3g} s")
    show(f"{name}, memory", f"{memory:.0f} MB", "under 500 MB")


def maps():
    in_folder(_write_rasters, _map_rasters)


if __name__ == "__main__":
    main([partitions, maps, _write_parquet, _fit_folder, _fit_frame, _write_rasters, _map_rasters])
