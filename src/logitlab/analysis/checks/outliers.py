"""The rows that most disagree with a model or most move it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.checks.residuals import Observed
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.resampling import failure_of, with_frequencies
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.statistics.distributions import chi_squared_p, two_sided_p

_SUSPECTS = 3
# Below this leverage, the one-step estimate of a row's removal is as good as a refit.
_SLIGHT_LEVERAGE = 0.005
# A single outcome that had a greater probability than this is no gross error, however few like it there are.
_SURPRISING = 0.005


def suspects(fitted: Fitted, observed: Observed, followed: bool, overdispersed: bool) -> pd.DataFrame:
    """The rows with the largest residuals and Cook's distances, indexed by row number.

    `p` is the probability that any row at all would be so far from a model fitted without it.
    """
    sample = observed.sample
    drops = np.nan_to_num(observed.deviance**2 if sample.groups else observed.deletion_drop)
    columns = {"observed": sample.events / sample.trials, "fitted": observed.probability}
    if not sample.groups:
        influence = observed.influence(fitted.estimate.dispersion)
        columns |= {name: influence[name] for name in ("leverage", "cooks_distance")}
    rows = np.union1d(_largest(drops), _largest(np.nan_to_num(columns.get("cooks_distance", drops))))
    table = pd.DataFrame(
        {name: own[rows] for name, own in columns.items()}, pd.Index(fitted.row_numbers[rows], name="row")
    )
    scaled = overdispersed or fitted.options.roles.quasi
    table["p"] = [_Deleted.of(fitted, observed, row, drops[row]).p(fitted, followed, scaled) for row in rows]
    return table.sort_values(["p", table.columns[-2]], ascending=[True, False])


def _largest(values: Floats) -> Ints:
    count = min(_SUSPECTS, len(values))
    return np.argpartition(-values, count - 1)[:count]


class _Deleted(NamedTuple):
    """The data under the fit `without` one copy of a row, the frequencies of the `rest`, and the deviance's `drop`."""

    row: int
    without: Observed
    rest: Floats
    drop: float

    @staticmethod
    def of(fitted: Fitted, observed: Observed, row: int, estimated_drop: float) -> "_Deleted":
        sample, rest = observed.sample, observed.sample.frequencies.copy()
        rest[row] = max(rest[row] - 1, 0)
        # A far row lowers a precision whatever its leverage, and so would hide itself.
        lowers_precision = fitted.family.has_parameters and sample.nobs * _SLIGHT_LEVERAGE < 1
        if fitted.method.plain_likelihood and (lowers_precision or observed.leverage[row] > _SLIGHT_LEVERAGE):
            try:
                estimate = refit(
                    with_frequencies(sample, rest), fitted.options.for_refits(fitted.estimate), fitted.estimate
                )
                without = Observed.of(fitted, sample, estimate)
                if without.family.names != observed.family.names:  # It was the only row at its end of the scale.
                    return _Deleted(row, observed, rest, float(estimated_drop))
                drop = np.sum(sample.weighted(observed.deviance**2)) - np.sum(rest * without.deviance**2)
                return _Deleted(row, without, rest, float(drop))
            except LogitlabError as error:
                failure_of(error)
        return _Deleted(row, observed, rest, float(estimated_drop))

    def p(self, fitted: Fitted, followed: bool, scaled: bool) -> float:
        sample = self.without.sample
        if (sample.trials == 1).all() and fitted.response.kind == "binary":
            return self._of_one_outcome(followed)
        df = sample.nobs - self.without.coefficients - 1
        if fitted.family.has_parameters:
            return self._by_its_tail(df)
        if not scaled or df < 1:
            return min(float(chi_squared_p(self.drop, 1)) * sample.nobs, 1.0)
        squares = max(np.sum(self.rest * self.without.pearson**2), np.sum(self.rest * self.without.deviance**2))
        return min(float(chi_squared_p(self.drop / max(squares / df, 1e-300), 1, df)) * sample.nobs, 1.0)

    def _by_its_tail(self, df: float) -> float:
        """The row's tail probability as a normal score, which is then read as a studentized residual. That allows for
        the errors in the coefficients and the precision, exactly so where the rows are close to normal."""
        without, row = self.without, self.row
        tails = without.tails(np.array([row]))
        score = np.abs(without.deviance[row])
        if tails is not None:
            score = -special.ndtri(np.clip(min(tails.below[0], tails.above[0]) + tails.at[0], 1e-300, 0.5))
        if df < 1:
            return 1.0
        remaining = 1.0 if without.sample.groups else 1 - without.leverage[row]
        studentized = score * np.sqrt(remaining * df / (without.sample.nobs - 1))
        return min(float(two_sided_p(studentized, df)) * without.sample.nobs, 1.0)

    def _of_one_outcome(self, followed: bool) -> float:
        """From the expected number of outcomes that are at least as unlikely, which is a Poisson mean."""
        own = np.exp(-self.drop / 2)
        if own >= _SURPRISING:
            return 1.0
        rarer = np.minimum(self.without.probability, 1 - self.without.probability)
        expected = np.sum((self.rest * rarer)[rarer <= own])
        if followed:
            # A long row stands for many short ones, so all the time spent at no more than this row's risk counts.
            outcome = self.without.outcome
            hazard = -outcome.link.log_survival(self.without.eta)
            if outcome.exposure is not None and (outcome.events[self.row] == 1) != outcome.link.survival:
                expected = np.sum((self.rest * outcome.exposure * hazard)[hazard <= hazard[self.row]])
        return float(-np.expm1(-own - expected))
