"""The layers of a map: opening them, checking that they share a grid, and reading a window as columns."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import factor_of
from logitlab.design.spec import Labelled
from logitlab.errors import DataError, Note, OptionError
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Mask
from logitlab.reading.cells import is_number, label
from logitlab.wording import listing, plural, quoted, suggestion

# Two grids are the same if their corners lie within this share of a cell of each other.
_SAME_CORNER = 1e-3
_USUAL_NO_DATA = (-999, -9999, -32767, -32768, -99999)
_NO_REAL_VALUE = -1e38


@dataclass
class Layer:
    """One band of an open raster. `levels` are the labels that the model knows, if it holds class codes."""

    name: str
    dataset: Any
    band: int
    levels: tuple[str, ...] | None
    legend: Mapping[str, str] | None
    least: float = np.inf

    @property
    def title(self) -> str:
        return f"{quoted(self.name)} ({os.path.basename(self.dataset.name)})"

    def read(self, window: Any) -> tuple[Any, Mask]:
        """The window's values as they are stored, and the cells that have one."""
        from rasterio.enums import MaskFlags

        dataset, place = self.dataset, self.band - 1
        try:
            values = dataset.read(self.band, window=window)
            everywhere = MaskFlags.all_valid in dataset.mask_flag_enums[place]
            valid = np.ones(values.shape, bool) if everywhere else dataset.read_masks(self.band, window=window) > 0
        except OSError as error:
            raise DataError(
                f"Cannot read the layer {self.title}: {error.__cause__ or error}. The file may be cut short; copy "
                "or export it again."
            ) from error
        if values.dtype.kind == "f":
            valid &= ~np.isnan(values)
        return values, valid

    def column(self, stored: Any) -> Any:
        """Stored values as the model's column: unpacked numbers, or labels."""
        self.least = min(float(stored.min()), self.least)
        scale, offset = self.dataset.scales[self.band - 1], self.dataset.offsets[self.band - 1]
        values = stored if (scale, offset) == (1, 0) else stored.astype(np.float64) * scale + offset
        if self.levels is None and self.legend is None:
            return values
        codes = factor_of(values.astype(np.int64) if values.dtype.kind in "iu" else values)
        named = [self.legend.get(code, "") if self.legend else code for code in codes.levels]
        distinct = tuple(dict.fromkeys(filter(None, named)))
        labels = codes.recoded([distinct.index(text) if text else -1 for text in named], distinct)
        labels = labels if self.levels is None else labels.on_levels(self.levels)
        if (unknown := labels.codes < 0).any():
            raise self._unknown(codes[unknown].without_unused().levels)
        return pd.Categorical.from_codes(labels.codes, labels.levels, validate=False)

    def _unknown(self, codes: tuple[str, ...]) -> DataError:
        legend, levels = self.legend or {}, self.levels or ()
        shown = listing(f"{code} ({quoted(legend[code])})" if code in legend else code for code in codes)
        known = f" The model knows {listing(map(quoted, levels), most=10)}." if levels else ""
        if self.legend is None and not all(map(is_number, levels)):
            remedy = f"Say which level each code is, as in codes={{{quoted(self.name)}: {{1: {quoted(levels[0])}}}}}."
        else:
            remedy = "Correct codes=" if self.legend else "Reclassify those cells"
            remedy += ", make them no-data, or fit again with that class."
        return DataError(
            f"The layer {self.title} has the unknown class code{plural(len(codes), '', 's')} {shown}.{known} {remedy}"
        )

    def doubt(self) -> Note | None:
        """A doubt about a usual no-data value that the file does not declare as one."""
        if self.least not in _USUAL_NO_DATA and self.least > _NO_REAL_VALUE:
            return None
        text = (
            f"The layer {self.title} holds {self.least:g}, which the file does not declare as no-data, so it was "
            "taken as a value. If it marks empty cells, set it as the file's no-data value."
        )
        return Note(text, "missing_code", doubt=True)


def open_layers(
    fitted: Fitted, given: Any, codes: Any, interval: Any, stack: ExitStack
) -> tuple[list[Layer], dict[str, Any]]:
    """The rasters, open until `stack` closes, and the constants."""
    legends = _check_names(fitted, given, codes, interval)
    spec, rasters, constants = fitted.spec, [], {}
    for name, value in given.items():
        source = spec.sources.get(name)
        levels = source.levels if isinstance(source, Labelled) else None
        if _is_constant(value, levels, name in spec.formula.group_columns):
            constants[name] = _constant(name, value, levels, legends.get(name, {}))
        else:
            rasters.append(Layer(name, *_open(name, value, stack), levels, legends.get(name)))
    if not rasters:
        raise OptionError("Every layer is a constant, so there is no grid to map. Give at least one as a raster file.")
    for layer in rasters[1:]:
        _check_grid(layer, rasters[0])
    return rasters, constants


def _check_names(fitted: Fitted, given: Any, codes: Any, interval: Any) -> dict[str, dict[str, str]]:
    """Check that the layers are those that the model reads, and return each legend from code to label."""
    codes = {} if codes is None else codes
    if not isinstance(given, Mapping):
        raise OptionError('layers= maps each predictor to a file or a constant: {"depth": "depth.tif", "year": 2024}.')
    if not isinstance(codes, Mapping) or not all(isinstance(legend, Mapping) for legend in codes.values()):
        raise OptionError('codes= gives the labels of each layer\'s class codes: {"soil": {1: "clay", 2: "sand"}}.')
    needed = [*fitted.spec.sources, *([interval] if isinstance(interval, str) else [])]
    allowed = [*needed, *fitted.spec.formula.group_columns]
    for name in (*given, *codes):
        if name not in allowed:
            raise OptionError(
                f"The model has no predictor {quoted(name)}.{suggestion(str(name), allowed)} "
                f"It takes layers for {listing(allowed, most=15) or 'nothing'}."
            )
    if absent := [name for name in needed if name not in given]:
        raise OptionError(f"There is no layer for {listing(map(quoted, absent))}. Give each a raster or a constant.")
    return {name: {label(code): label(text) for code, text in legend.items()} for name, legend in codes.items()}


def _is_constant(value: Any, levels: tuple[str, ...] | None, is_group: bool) -> bool:
    if not isinstance(value, str):
        return isinstance(value, Real | np.bool_)
    if value in (levels or ()) or is_number(value):
        return True
    return (is_group or levels is not None) and not os.path.exists(value) and not os.path.splitext(value)[1]


def _constant(name: str, value: Any, levels: tuple[str, ...] | None, legend: Mapping[str, str]) -> Any:
    if not isinstance(value, str) and not np.isfinite(value):
        raise OptionError(f"The constant for {quoted(name)} is {value}. Give a finite number.")
    value = legend.get(label(value), value)
    if levels is not None and factor_of(pd.Series([value])).on_levels(levels).codes[0] < 0:
        raise DataError(
            f"The constant {quoted(label(value))} for {quoted(name)} is not a level that the model knows."
            f"{suggestion(label(value), levels)} Give {listing(map(quoted, levels), most=10, last='or')}, or a file."
        )
    return value


def _open(name: str, value: Any, stack: ExitStack) -> tuple[Any, int]:
    import rasterio

    path, band = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The layer {quoted(name)} must be a file, a pair (file, band) or a constant.")
    file = os.path.expanduser(path)
    if not os.path.exists(file):
        raise DataError(f"There is no file {quoted(path)} for the layer {quoted(name)}. Check its name and folder.")
    try:
        dataset = stack.enter_context(rasterio.open(os.path.abspath(file)))
    except OSError as error:
        raise DataError(f"Cannot open the layer {quoted(name)}: {error} Give a raster, such as a GeoTIFF.") from error
    if band is None and dataset.count == 1:
        band = 1
    elif band is None or isinstance(band, str):
        if (band or name) not in dataset.descriptions:
            raise OptionError(
                f"The file {path} for the layer {quoted(name)} has {dataset.count} bands, and none is named "
                f"{quoted(band or name)}. Say which to use: (file, 2) in Python, or FILE:2 on the command line."
            )
        band = dataset.descriptions.index(band or name) + 1
    if not hasattr(band, "__index__") or not 1 <= band <= dataset.count:
        raise OptionError(f"The layer {quoted(name)} has no band {band}. Give a number from 1 to {dataset.count}.")
    if "complex" in dataset.dtypes[band - 1]:
        raise DataError(f"The layer {quoted(name)} holds complex numbers. Give a raster of real ones.")
    return dataset, int(band)


def _check_grid(layer: Layer, first: Layer) -> None:
    own, other = layer.dataset, first.dataset
    corners = np.array([[0, own.width, 0], [0, 0, own.height], [1, 1, 1]])
    in_other = np.linalg.solve(np.reshape(other.transform, (3, 3)), np.reshape(own.transform, (3, 3)) @ corners)
    if own.crs != other.crs:
        difference = f"its coordinate system is {own.crs or 'not set'}, not {other.crs or 'unset'}"
    elif own.shape != other.shape:
        difference = f"it has {own.width:,} × {own.height:,} cells, not {other.width:,} × {other.height:,}"
    elif not np.allclose(in_other, corners, 0, _SAME_CORNER):
        extents = [", ".join(f"{edge:.10g}" for edge in dataset.bounds) for dataset in (own, other)]
        difference = f"its bounds are ({extents[0]}), not ({extents[1]})"
    else:
        return
    raise DataError(
        f"The layer {layer.title} is not on the grid of {first.title}: {difference}. Resample it to that grid, "
        "for example with rio warp --like."
    )
