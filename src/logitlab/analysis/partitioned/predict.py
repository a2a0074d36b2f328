"""Predictions for a table in partitions, made only when they are computed."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from logitlab.analysis.effects.predict import predict
from logitlab.design.columns import find_column, has_column
from logitlab.errors import DataError
from logitlab.models.fitted import Fitted
from logitlab.reading.partitions import Partitions
from logitlab.reading.table import Table


def without_rows(fitted: Fitted) -> Fitted:
    """The fit as a worker needs it."""
    estimate = fitted.estimate
    has_posterior = estimate.groups and estimate.draws is None and not fitted.method.population_averaged
    return replace(fitted, data=None, partitions=None, saved_posterior=fitted.posterior if has_posterior else None)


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
            raise DataError(f"In partition {partition_info['number'] + 1:,}: {error}") from None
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
    names = [*fitted.spec.sources, *groups, *([interval] if isinstance(interval, str) else [])]
    own = list(dict.fromkeys(find_column(header, name).name for name in names))
    predictor = _Predictor(without_rows(fitted), (target, interval, threshold, level))
    return partitions.frame[own].map_partitions(predictor, meta=predictor(header[own]), enforce_metadata=False)
