"""The rows that most disagree with a model or most move it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.analysis.checks.residuals import Observed
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.resampling import failure_of, with_frequencies
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import chi_squared_p

_SUSPECTS = 3
# Below this leverage, the one-step estimate of a row's removal is as good as a refit.
_SLIGHT_LEVERAGE = 0.005
# A single outcome that had a greater chance than this is no gross error, however few like it there are.
_SURPRISING = 0.005


def suspects(fitted: Fitted, observed: Observed, overdispersed: bool) -> pd.DataFrame:
    """The rows with the largest residuals and Cook's distances, indexed by row number.

    `p` is the chance that any row at all would be so far from a model fitted without it.
    """
    sample = observed.sample
    drops = observed.deviance**2 if sample.groups else observed.deletion_drop
    columns = {"observed": sample.events / sample.trials, "fitted": observed.chance}
    if not sample.groups:
        influence = observed.influence(fitted.estimate.dispersion)
        columns |= {name: influence[name] for name in ("leverage", "cooks_distance")}
    count = min(_SUSPECTS, sample.rows)
    tops = (
        np.argpartition(-np.nan_to_num(own), count - 1)[:count] for own in (drops, columns.get("cooks_distance", drops))
    )
    rows = np.union1d(*tops)
    table = pd.DataFrame(
        {name: own[rows] for name, own in columns.items()}, pd.Index(sample.table_rows[rows] + 1, name="row")
    )
    table["p"] = [_surprise(fitted, observed, row, drops, overdispersed) for row in rows]
    return table.sort_values(["p", table.columns[-2]], ascending=[True, False])


def _surprise(fitted: Fitted, observed: Observed, row: int, drops: Floats, overdispersed: bool) -> float:
    sample, drop, without = observed.sample, float(np.nan_to_num(drops[row])), observed
    rest = sample.frequencies.copy()
    rest[row] = max(rest[row] - 1, 0)
    if fitted.method.name == "ml" and observed.leverage[row] > _SLIGHT_LEVERAGE:
        try:
            estimate = refit(with_frequencies(sample, rest), replace(fitted.options, robust=None), fitted.estimate)
            without = Observed.of(fitted, sample, estimate)
            drop = float(np.sum(sample.weighted(observed.deviance**2)) - np.sum(rest * without.deviance**2))
        except LogitlabError as error:
            failure_of(error)
    df = sample.nobs - sample.design.width - 1
    scaled = overdispersed or fitted.options.roles.quasi
    if (sample.trials == 1).all() and fitted.response.kind == "binary":
        # Only rows whose rarer outcome is this rare could have been this surprising.
        chance, rarer = np.exp(-drop / 2), np.minimum(without.chance, 1 - without.chance)
        return float(-np.expm1(-chance - np.sum((rest * rarer)[rarer <= chance]))) if chance < _SURPRISING else 1.0
    if scaled and df >= 1:
        scale = max(np.sum(rest * without.pearson**2), np.sum(rest * without.deviance**2)) / df
        return min(float(chi_squared_p(drop / max(scale, 1e-300), 1, df)) * sample.nobs, 1.0)
    return min(float(chi_squared_p(drop, 1)) * sample.nobs, 1.0)
