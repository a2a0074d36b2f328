"""Turning windows of the layers into windows of the map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.scenario import scenario_of
from logitlab.analysis.engine.targets import chances_of
from logitlab.errors import DataError, listing
from logitlab.interop.layers import Layer
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.runtime.threads import in_threads
from logitlab.reading.table import Table

BANDS = ("probability", "lower", "upper", "extrapolated")
TILE = 256
# A window is one row of this many tiles.
_TILES_ACROSS = 8
# Several windows are read at once, up to the whole width, so that a file stored in strips is decoded once.
_VALUES_READ_AT_ONCE = 12_000_000
_CELLS_AT_ONCE = 66_000


@dataclass(frozen=True)
class Mapper:
    """Turns windows of the layers into windows of the map."""

    fitted: Fitted
    rasters: list[Layer]
    constants: dict[str, Any]
    target: str
    interval: str | float | None
    level: float | None

    @property
    def bands(self) -> tuple[str, ...]:
        return BANDS[:1] if self.level is None else BANDS

    @property
    def window_count(self) -> int:
        height, width = self.rasters[0].dataset.shape
        return len(range(0, height, TILE)) * len(range(0, width, TILE * _TILES_ACROSS))

    def windows(self) -> Iterator[tuple[Any, Any, Floats]]:
        """Each window, its bands, and its predicted cells, extrapolated cells and sum of probabilities."""
        from rasterio.windows import Window

        (height, width), across = self.rasters[0].dataset.shape, TILE * _TILES_ACROSS
        reach = across * max(_VALUES_READ_AT_ONCE // (len(self.rasters) * TILE * across), 1)
        for row, first in product(range(0, height, TILE), range(0, width, reach)):
            wide = Window(first, row, min(reach, width - first), min(TILE, height - row))
            read = [layer.read(wide) for layer in self.rasters]
            for start in range(0, wide.width, across):
                window = Window(first + start, row, min(across, wide.width - start), wide.height)
                stored, masks = ([pair[side][:, start : start + across].flatten() for pair in read] for side in (0, 1))
                yield window, *self._window(window, stored, masks)
            del read  # Or two would be held while the next is read.

    def _window(self, window: Any, stored: list[Any], masks: list[Mask]) -> tuple[Any, Floats]:
        groups = set(self.fitted.spec.formula.group_columns) - set(self.fitted.spec.sources)
        # A cell outside every known group still has a prediction, that of the population.
        needed = [mask for layer, mask in zip(self.rasters, masks, strict=True) if layer.name not in groups]
        valid = reduce(np.logical_and, needed or masks)
        out = np.full((len(self.bands), len(valid)), np.nan, np.float32)

        def frame_of(cells: Ints | slice) -> pd.DataFrame:
            columns = {
                layer.name: _column(layer, values[cells], mask[cells] if layer.name in groups else None)
                for layer, values, mask in zip(self.rasters, stored, masks, strict=True)
            }
            return pd.DataFrame(columns | self.constants, copy=False)

        def part(start: int) -> Floats:
            span = slice(start, start + _CELLS_AT_ONCE)
            cells = start + np.flatnonzero(valid[span])
            if not len(cells):
                return np.zeros(3)
            index = span if len(cells) == len(valid[span]) else cells
            frame = frame_of(index)
            try:
                bands = self._predict(frame)
            except DataError as error:
                raise self._located(error, frame, cells, window) from None
            for band, values in zip(out, bands, strict=False):
                band[index] = values
            return np.array([len(cells), np.count_nonzero(bands[-1]), bands[0].sum()])

        sums = np.sum(in_threads(part, range(0, len(valid), _CELLS_AT_ONCE)), axis=0)
        return out.reshape(-1, window.height, window.width), sums

    def _predict(self, frame: pd.DataFrame) -> tuple[Any, ...]:
        scenario = scenario_of(self.fitted, Table(frame))
        chances = chances_of(
            self.fitted, scenario.predictors, self.target, scenario.exposure(self.interval), self.level
        )
        return chances.probability, chances.lower, chances.upper, scenario.extrapolated

    def _located(self, error: DataError, frame: pd.DataFrame, cells: Ints, window: Any) -> DataError:
        """Halve the cells down to the first that cannot be predicted, and say where that is."""
        while True:
            half = max(len(cells) // 2, 1)
            try:
                self._predict(frame.iloc[:half])
            except DataError as narrower:
                error, frame, cells = narrower, frame.iloc[:half], cells[:half]
                if half == 1:
                    break
            else:
                frame, cells = frame.iloc[half:], cells[half:]
        row, column = np.add(divmod(cells[0], window.width), (window.row_off, window.col_off))
        x, y = self.rasters[0].dataset.xy(row, column)
        cause = str(error).replace("in row 1", f"at x = {x:.10g}, y = {y:.10g} (row {row + 1}, column {column + 1})")
        named = [layer.title for layer in self.rasters if layer.name in str(error).partition("in row 1")[0]]
        cause = cause.replace("those rows", "such cells").replace("leave them out", "make them no-data")
        return DataError(f"Cannot map the layer {listing(named or [self.rasters[0].title])}: {cause}")


def _column(layer: Layer, stored: Any, present: Mask | None) -> Any:
    if present is None or present.all():
        return layer.column(stored)
    known = layer.column(stored[present]) if present.any() else []
    return pd.Categorical(known).take(np.where(present, np.cumsum(present) - 1, -1), allow_fill=True)
