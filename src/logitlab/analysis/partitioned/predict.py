"""Predictions for a table in partitions, made only when they are computed."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from logitlab.analysis.effects.predict import predict
from logitlab.analysis.engine.scenario import own_interval
from logitlab.design.columns import find_column, has_column
from logitlab.errors import DataError
from logitlab.models.fitted import Fitted
from logitlab.reading.partitions import Partitions
from logitlab.reading.table import Table


@dataclass(frozen=True)
class _Predictor:
    fitted: Fitted
    options: tuple[Any, ...]

    def __call__(self, frame: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            result = predict(self.fitted, Table(frame), *self.options)
        except DataError as error:
            if partition_info is None:
                raise
            raise error.with_message(error.message.within(f"In partition {partition_info['number'] + 1:,}: ")) from None
        # Every partition must have the same types, whether or not it has a gap.
        return result.astype(
            {"class": pd.array(list(self.fitted.response.outcomes())).dtype} if "class" in result else {}
        )


def predict_partitions(
    fitted: Fitted,
    partitions: Partitions,
    target: str | None = None,
    interval: Any = None,
    threshold: float | None = None,
    level: float | None = 0.95,
) -> Any:
    """A Dask frame with the table's own partitions and index."""
    header = partitions.header
    groups = [name for name in fitted.spec.formula.group_columns if has_column(header, name)]
    time = own_interval(fitted, header) if interval is None else interval
    names = [*fitted.spec.sources, *groups, *([time] if isinstance(time, str) else [])]
    own = list(dict.fromkeys(find_column(header, name).name for name in names))
    predictor = _Predictor(fitted.without_rows(), (target, interval, threshold, level))
    return partitions.frame[own].map_partitions(predictor, meta=predictor(header[own]), enforce_metadata=False)
