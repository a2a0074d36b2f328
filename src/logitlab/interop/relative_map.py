"""The map of a fit with strata(): each cell's odds relative to those of a typical row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.scenario import given_rows
from logitlab.analysis.matched.relative import against_typical, columns_at, relative_odds
from logitlab.interop.mapper import Mapper
from logitlab.reading.table import Table


@dataclass(frozen=True)
class RelativeMapper(Mapper):
    @property
    def bands(self) -> tuple[str, ...]:
        return ("relative_odds", *super().bands[1:])

    def _predict(self, frame: pd.DataFrame) -> tuple[Any, ...]:
        fitted, rows = self.fitted, given_rows(self.fitted, Table(frame))
        differences = against_typical(fitted, columns_at(fitted.spec, rows.frame, rows.positions), rows.scenario.count)
        figures = relative_odds(fitted, differences, self.level)
        bands = (
            rows.in_place(figures[name]) if name in figures else None for name in ("relative_odds", "lower", "upper")
        )
        return *bands, rows.in_place(rows.scenario.outside | np.isnan(figures["relative_odds"]), False)
