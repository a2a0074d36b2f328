"""The layers of a map: matching them to the model's predictors, and reading a window as columns."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import factor_of
from logitlab.design.spec import DesignSpec, Labelled, Measured, levels_of
from logitlab.errors import DataError, Note, OptionError
from logitlab.interop.bands import Band, open_band
from logitlab.interop.class_names import Legend, known_among, legend_for_levels, legend_for_numbers, legends_in
from logitlab.interop.empty_cells import UndeclaredCodes, has_transparency, is_masked
from logitlab.interop.grid import Grid
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask
from logitlab.reading.cells import is_number, label
from logitlab.reading.missing import numeric_codes
from logitlab.wording import listing, plural, quoted, suggestion

# The name of the layer that only says which cells to map. No column can have it.
MASK = "`mask`"


class Layer:
    """A band as one of the model's columns.

    `levels` are the labels that the model knows, if the column is a factor. `legend` names the band's class codes: it
    is the one that the user gave, or else the file's own.
    """

    def __init__(self, fitted: Fitted, name: str, bands: Mapping[str, Band], given: Legend | None) -> None:
        self.name, self.band, spec = name, bands[name], fitted.spec
        self.title = f"{'mask' if name == MASK else quoted(name)} ({os.path.basename(self.band.file)})"
        source, known = spec.sources.get(name), _known_labels(spec, name)
        self.levels = source.levels if isinstance(source, Labelled) else None
        with self._reading():
            self.grid = Grid.of(self.band.dataset)
            self._is_masked = is_masked(self.band, bands.values())
            legends = legends_in(self.band)
        own = legend_for_numbers(legends) if known is None else legend_for_levels(legends, known)
        self.legend, self._legend_is_given = given or own, bool(given)
        self._notes = list(self._opening_notes(legends, own, known))
        self._missing = self._stored_codes(fitted.options.missing or ())
        self._codes = None
        if known is None and self.legend is None:
            self._codes = UndeclaredCodes(self.band, source if isinstance(source, Measured) else None)

    @property
    def notes(self) -> list[Note]:
        """What was noticed in opening it, and in the windows read so far."""
        return self._notes + ([] if self._codes is None else self._codes.doubts(self.title))

    def _stored_codes(self, missing: tuple[str, ...]) -> Floats:
        """The stored values that mean one of the model's codes for a missing value."""
        if self.legend is not None:
            return numeric_codes(tuple(code for code, text in self.legend.items() if text in missing))
        codes = (numeric_codes(missing) - self.band.offset) / (self.band.scale or 1)
        if self.band.dataset.dtypes[self.band.number - 1] != "float32":
            return codes
        with np.errstate(over="ignore"):  # -99.9 stored in 32 bits is not the -99.9 that was typed.
            return codes.astype(np.float32).astype(np.float64)

    def _opening_notes(self, legends: list[Legend], own: Legend | None, known: Any) -> Iterator[Note]:
        if self._is_masked and has_transparency(self.band):
            text = f"The last band of the file for {self.title} is transparency, so cells where it is 0 are empty."
            yield Note(text, "transparency")
        if own is not None and self.legend is own:
            yield Note(f"The class codes of {self.title} were read by the names that the file gives.", "class_names")
        elif own is not None and self.legend is not None and known is not None:
            in_file, given = known_among(own, known), known_among(self.legend, known)
            if clashes := [code for code in given if in_file.get(code, given[code]) != given[code]]:
                named = listing(f"{code} {quoted(in_file[code])}" for code in clashes)
                text = f"The file for {self.title} calls the codes {named}, but codes= says otherwise, and was used."
                yield Note(text, "class_names", doubt=True)
        elif legends and self.legend is None and known is None:
            text = (
                f"The layer {self.title} holds classes ({listing(map(quoted, legends[0].values()))}), but the model "
                "takes numbers, so the class codes were used as they are. Check that the table has the same codes."
            )
            yield Note(text, "class_names", doubt=True)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(
                f"Cannot read the layer {self.title}: {error.__cause__ or error}. The file may be cut short; copy "
                "or export it again."
            ) from error

    def read(self, window: Any) -> tuple[Any, Mask]:
        """The window's values as they are stored, and the cells that have one."""
        dataset, number = self.band.dataset, self.band.number
        with self._reading():
            values = dataset.read(number, window=window)
            valid = dataset.read_masks(number, window=window) > 0 if self._is_masked else np.ones(values.shape, bool)
        if values.dtype.kind == "f":
            valid &= ~np.isnan(values)
        if len(self._missing):
            valid &= ~np.isin(values, self._missing)
        if self._codes is not None:
            self._codes.leave_out(values, valid)
        return values, valid

    def column(self, stored: Any) -> Any:
        """Stored values as the model's column: unpacked numbers, or labels."""
        scale, offset = self.band.scale, self.band.offset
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
        if not self._legend_is_given and not all(map(is_number, levels)):
            remedy = f"Say which level each code is, as in codes={{{quoted(self.name)}: {{1: {quoted(levels[0])}}}}}"
        else:
            remedy = "Correct codes=" if self._legend_is_given else "Reclassify the layer"
        remedy += ", make those cells no-data, or fit again with that class."
        return DataError(
            f"The layer {self.title} has the unknown class code{plural(len(codes), '', 's')} {shown}.{known} {remedy}"
        )


def open_layers(
    fitted: Fitted, given: Any, codes: Any, interval: Any, mask: Any, from_cells: Collection[str], stack: ExitStack
) -> tuple[list[Layer], dict[str, Any]]:
    """The rasters, open until `stack` closes, and the constants. Predictors that come `from_cells` need no layer."""
    legends = _check_names(fitted, given, codes, interval, from_cells)
    spec, bands, constants = fitted.spec, {}, {}
    for name, value in given.items():
        source = spec.sources.get(name)
        levels = source.levels if isinstance(source, Labelled) else None
        if _is_constant(value, levels, name in spec.formula.group_columns):
            constants[name] = _constant(name, value, levels, legends.get(name, {}))
        else:
            bands[name] = open_band(name, value, stack)
    if mask is not None:
        bands[MASK] = open_band(MASK, mask, stack)
    if not bands:
        raise OptionError(
            "Every layer is a constant, so there is no grid to map. Give at least one as a raster file, or any raster "
            f"of the region in {keyword('mask')}."
        )
    first, *others = rasters = [Layer(fitted, name, bands, legends.get(name)) for name in bands]
    for layer in others:
        if difference := layer.grid.difference_from(first.grid):
            raise DataError(
                f"The layer {layer.title} is not on the grid of {first.title}: {difference}. Resample it to that "
                "grid, for example with rio warp --like."
            )
    return rasters, constants


def _known_labels(spec: DesignSpec, name: str) -> tuple[str, ...] | None:
    """The levels of a factor or the labels of a grouping column; None for a column of measurements."""
    if name in spec.sources:
        levels = levels_of(spec, name)
        return None if levels is None else tuple(map(label, levels))
    for group in spec.formula.groups:
        if name in group.factors:
            return tuple(dict.fromkeys(spec.group_levels[group.name][group.factors.index(name)]))
    return None


def _check_names(
    fitted: Fitted, given: Any, codes: Any, interval: Any, from_cells: Collection[str]
) -> dict[str, dict[str, str]]:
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
    if absent := [name for name in needed if name not in given and name not in from_cells]:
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
