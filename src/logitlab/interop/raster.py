"""Predicting every cell of a grid, one window at a time."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from logitlab.analysis.effects.maps import Map
from logitlab.analysis.engine.question import read_target
from logitlab.api.average import Average
from logitlab.api.fields import predictor_of
from logitlab.api.fit import Fit
from logitlab.arguments import name_or_number, require_extra, require_fraction
from logitlab.design.sets import needs_probabilities
from logitlab.errors import Note, OptionError, warned
from logitlab.files import PathLike, as_path, writing
from logitlab.interop.coordinates import CellCoordinates, coordinate_names
from logitlab.interop.layers import open_layers
from logitlab.interop.mapper import TILE, Mapper
from logitlab.interop.relative_map import RelativeMapper
from logitlab.numerics.runtime.progress import progress
from logitlab.numerics.runtime.threads import thread_count
from logitlab.wording import counted

# Predictor 3 is the one for floating point. With it, the quickest level of deflate packs as tightly as the others.
FILE_FORMAT = {
    "driver": "GTiff",
    "dtype": "float32",
    "nodata": np.nan,
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "interleave": "band",
    "compress": "deflate",
    "predictor": 3,
    "zlevel": 1,
    "bigtiff": "if_safer",
}
# GDAL's own default is a twentieth of the machine's memory.
_CACHE_BYTES = 24 << 20
_PREVIEW_CELLS = 600


def predict_raster(
    fit: Fit | Average,
    layers: Mapping[str, Any],
    path: PathLike,
    *,
    codes: Mapping[str, Mapping[Any, str]] | None = None,
    coordinates: tuple[str, str] | None = None,
    mask: Any = None,
    target: str | None = None,
    interval: str | float | None = None,
    level: float | None = 0.95,
) -> Map:
    """Write a GeoTIFF with the bands probability, lower, upper and extrapolated.

    A cell that is no-data in any layer is no-data (NaN) in the map. `plot` draws a preview of the result.

    Parameters
    ----------
    fit : Fit or Average
    layers : dict
        For each predictor a raster file, a pair (file, band), or a constant. In a NetCDF file, (file, variable) or
        (file, variable, band). The rasters must share one grid. A grouping column may have a layer too.
    path : str or path
    codes : dict, optional
        For a layer of classes, the level that each code stands for: `{"soil": {1: "clay", 2: "sand"}}`. By default
        the names that the file gives its classes are used.
    coordinates : (str, str), optional
        The two predictors that get each cell's x and y. By default those of a smooth such as `s(x, y)`, if neither has
        a layer.
    mask : path, optional
        A raster whose no-data cells are left empty. It gives the grid where no predictor has a raster.
    target, interval
        As in `Fit.predict`. `interval` may name a layer.
    level : float or None
        The level of the limits. None writes the probability alone.

    Examples
    --------
    >>> _ = Path("cover.asc").write_text("ncols 3\\nnrows 1\\nxllcorner 0\\nyllcorner 0\\ncellsize 30\\n10 50 120\\n")
    >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
    >>> result = ll.predict_raster(fit, {"voc": "cover.asc", "year": 2023}, "seen.tif")
    >>> result.predicted, result.extrapolated
    (3, 1)
    """
    rasterio = require_extra("rasterio", "raster", "Making a map")
    if not isinstance(fit, Fit | Average):
        raise OptionError("predict_raster takes a fit or an average first. Open a saved model with ll.load(path).")
    if as_path(path).suffix.lower() not in (".tif", ".tiff"):
        raise OptionError(f"A map is written as GeoTIFF, so {path} needs a name that ends in .tif.")
    fitted, interval = predictor_of(fit), name_or_number("interval", interval)
    own = fitted.options.roles.interval
    if interval is None and isinstance(own, str) and isinstance(layers, Mapping) and own in layers:
        interval = own
    level = None if level is None else require_fraction("level", level)
    is_relative = bool(fitted.spec.formula.strata)
    if is_relative and (target is not None or interval is not None):
        raise needs_probabilities()
    target = "population" if is_relative else read_target(fitted, target, default="group")
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
        for harmless in (rasterio.errors.NotGeoreferencedWarning, rasterio.errors.NodataShadowWarning):
            stack.enter_context(warnings.catch_warnings(action="ignore", category=harmless))
        names = coordinate_names(fitted.spec, layers if isinstance(layers, Mapping) else (), coordinates)
        rasters, constants = open_layers(fitted, layers, codes, interval, mask, names or (), stack)
        cells = None if names is None else CellCoordinates.of(fitted.spec, names, rasters[0].grid)
        mapper = (RelativeMapper if is_relative else Mapper)(fitted, rasters, constants, target, interval, level, cells)
        with writing(path, [fitted.source, *(file for layer in rasters for file in layer.band.dataset.files)]) as draft:
            draft.touch()  # Fails with the system's own reason, where GDAL would name the draft.
            result = _write(mapper, draft, str(path))
    # A GIS would go on showing the statistics and overviews of the map that was replaced.
    for sidecar in (".aux.xml", ".ovr"):
        Path(os.path.expanduser(path) + sidecar).unlink(missing_ok=True)
    return warned(result)


def _write(mapper: Mapper, draft: Path, path: str) -> Map:
    import rasterio

    grid, bands = mapper.grid, mapper.bands
    windows = mapper.windows()
    step = -(-max(grid.height, grid.width) // _PREVIEW_CELLS)
    preview, sums = np.empty((len(bands), -(-grid.height // step), -(-grid.width // step))), np.zeros(3)
    with (
        rasterio.open(draft, "w", count=len(bands), num_threads=thread_count(), **grid.profile, **FILE_FORMAT) as file,
        progress("Mapping", mapper.window_count) as advance,
        ThreadPoolExecutor(1) as ahead,
    ):
        file.descriptions = bands
        file.update_tags(formula=mapper.fitted.spec.text, target=mapper.target, level=mapper.level)
        coming = ahead.submit(next, windows, None)
        while (arrived := coming.result()) is not None:
            coming = ahead.submit(next, windows, None)  # It is computed while this one is compressed.
            window, values, more = arrived
            file.write(values, window=window)
            sums += more
            some = values[:, -window.row_off % step :: step, -window.col_off % step :: step]
            row, column = -(-window.row_off // step), -(-window.col_off // step)
            preview[:, row : row + some.shape[1], column : column + some.shape[2]] = some
            advance()
    _check_whole(draft)
    cells, flagged_cells, total_probability = sums
    predicted, extrapolated = int(cells), int(flagged_cells)
    return Map(
        path,
        mapper.fitted.event_label,
        mapper.fitted.mean_word,
        bands,
        mapper.level,
        grid.width,
        grid.height,
        grid.crs_name,
        predicted,
        extrapolated,
        float(total_probability / predicted) if predicted and not isinstance(mapper, RelativeMapper) else None,
        preview,
        tuple(np.multiply(grid.transform[:6], (step, step, 1) * 2).tolist()),
        grid.axis_names,
        notes=_notes(mapper, predicted, extrapolated),
    )


def _check_whole(draft: Path) -> None:
    """GDAL only logs a failure to write its last tiles, as on a full disk."""
    import rasterio

    size = draft.stat().st_size
    with rasterio.open(draft) as file:
        for band in file.indexes:
            for (row, column), _ in file.block_windows(band):
                start, length = (
                    int(file.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not length or start + length > size:
                    raise OSError("the file was cut short")


def _notes(mapper: Mapper, predicted: int, extrapolated: int) -> tuple[Note, ...]:
    notes = [note for layer in mapper.rasters for note in layer.notes]
    notes += () if mapper.coordinates is None else mapper.coordinates.notes
    if not predicted:
        text = "No cell has a value in every layer, so the map is empty. Check the layers' no-data values."
        notes.append(Note(text, "empty_map", doubt=True))
    elif extrapolated == predicted > 1:
        text = (
            f"All {counted(predicted, 'cell')} lie outside the range of the fitted data. Check that the layers and "
            "constants are in the units of the table."
        )
        notes.append(Note(text, "extrapolated", doubt=True))
    return tuple(notes)
