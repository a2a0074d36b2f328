"""Turning windows of the layers into windows of the map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import each_row
from logitlab.analysis.engine.scenario import given_rows
from logitlab.errors import DataError
from logitlab.interop.coordinates import CellCoordinates
from logitlab.interop.grid import Grid
from logitlab.interop.layers import Layer
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.runtime.threads import in_threads
from logitlab.reading.table import Table
from logitlab.wording import listing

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
    coordinates: CellCoordinates | None

    @property
    def bands(self) -> tuple[str, ...]:
        return BANDS[:1] if self.level is None else BANDS

    @property
    def grid(self) -> Grid:
        return self.rasters[0].grid

    @property
    def window_count(self) -> int:
        height, width = self.grid.height, self.grid.width
        return len(range(0, height, TILE)) * len(range(0, width, TILE * _TILES_ACROSS))

    def windows(self) -> Iterator[tuple[Any, Any, Floats]]:
        """Each window, its bands, and its predicted cells, extrapolated cells and sum of probabilities."""
        from rasterio.windows import Window

        height, width, across = self.grid.height, self.grid.width, TILE * _TILES_ACROSS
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
            if self.coordinates is not None:
                row, column = np.divmod(np.arange(len(valid))[cells], window.width)
                columns |= self.coordinates.at(row + window.row_off, column + window.col_off)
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
                raise self._located(error, cells, window) from None
            for band, values in zip(out, bands, strict=False):
                band[index] = values
            predicted = ~np.isnan(bands[0])
            return np.array([predicted.sum(), np.count_nonzero(bands[-1][predicted]), bands[0][predicted].sum()])

        sums = np.sum(in_threads(part, range(0, len(valid), _CELLS_AT_ONCE)), axis=0)
        return out.reshape(-1, window.height, window.width), sums

    def _predict(self, frame: pd.DataFrame) -> tuple[Any, ...]:
        """A cell that the data cannot estimate has no probability, and is marked as extrapolated."""
        rows = given_rows(self.fitted, Table(frame), self.interval)
        answer = each_row(self.fitted, rows.scenario, self.target, self.level)
        figures = (
            None if own is None else rows.in_place(own) for own in (answer.probability, answer.lower, answer.upper)
        )
        return *figures, rows.in_place(answer.extrapolated, False)

    def _located(self, error: DataError, cells: Ints, window: Any) -> DataError:
        """The same error, with the place of its first cell where it would name rows."""
        place = ""
        if len(error.rows):
            row, column = np.add(divmod(cells[error.rows[0]], window.width), (window.row_off, window.col_off))
            x, y = self.grid.centres_of(row, column)
            place = f"the cell at x = {x:.10g}, y = {y:.10g} (row {row + 1}, column {column + 1})"
        titles = [layer.title for layer in self.rasters if layer.name in error.columns] or [self.rasters[0].title]
        about_cells = error.message.with_rows_named(place, "such cells (as no-data)")
        return error.with_message(about_cells.within(f"Cannot map the layer {listing(titles)}: "))


def _column(layer: Layer, stored: Any, present: Mask | None) -> Any:
    if present is None or present.all():
        return layer.column(stored)
    known = layer.column(stored[present]) if present.any() else []
    return pd.Categorical(known).take(np.where(present, np.cumsum(present) - 1, -1), allow_fill=True)
