"""The measures of some scored rows: overall, in bins of the prediction, and by group."""

import numpy as np
import pandas as pd

from logitlab.analysis.scoring.boyce import boyce_index
from logitlab.analysis.scoring.scored import Scored, average_precision, classify
from logitlab.design.columns import Factor
from logitlab.models.population import ClassWeights
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import LOGIT_LINK
from logitlab.numerics.likelihood.objective import log_likelihood
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.numerics.statistics.distributions import critical_value
from logitlab.numerics.statistics.ranking import Tally

_CALIBRATION_BINS = 10
# A probability nearer than this to 0 or 1 is taken as this near, so that one miss leaves the log loss finite.
_NEAREST = 1e-15


def measures_of(scored: Scored, threshold: Floats | float) -> dict[str, float]:
    """Every measure, each trial counting once; NaN for one that needs both classes."""
    probability = scored.scores.clip(_NEAREST, 1 - _NEAREST)
    events, others = scored.counts
    observed, total = events.sum(), events.sum() + others.sum()

    def mean(for_events: Floats, for_others: Floats) -> float:
        return float((np.einsum("i,i", events, for_events) + np.einsum("i,i", others, for_others)) / total)

    complement = 1 - probability
    predicted = mean(probability, probability)
    auc = precision = boyce = intercept = slope = np.nan
    if 0 < observed < total:
        auc, precision = scored.ranking.area()[0], average_precision(scored.tally)
        boyce = boyce_index(scored.tally)
        intercept, slope = _calibration_line(np.log(probability / complement), events, events + others)
    return (
        {
            "auc": auc,
            "average_precision": precision,
            "boyce": boyce,
            "brier": mean(complement**2, probability**2),
            "log_loss": log_loss(scored),
            "calibration_intercept": intercept,
            "calibration_slope": slope,
            "observed": observed / total,
            "predicted": predicted,
            "bias": observed / total - predicted,
            "relative_bias": 1 - predicted * total / observed if observed else np.nan,
        }
        | _errors_of_shares(scored)
        | classify(scored, threshold)
    )


def log_loss(scored: Scored) -> float:
    """The mean over the trials of minus the log of the probability that was given to their outcome."""
    probability, (events, others) = scored.scores.clip(_NEAREST, 1 - _NEAREST), scored.counts
    total = np.einsum("i,i", events, np.log(probability)) + np.einsum("i,i", others, np.log(1 - probability))
    return float(-total / (events.sum() + others.sum()))


def _errors_of_shares(scored: Scored) -> dict[str, float]:
    """Where the row is the unit: how far its observed share lies from its prediction, each row counting once."""
    if scored.copies is None:
        return {}
    errors = scored.events / (scored.events + scored.others) - scored.scores
    squares, sizes = (float(np.average(own, weights=scored.copies)) for own in (errors**2, np.abs(errors)))
    return {"rmse": squares**0.5, "mae": sizes}


def _calibration_line(log_odds: Floats, events: Floats, trials: Floats) -> tuple[float, float]:
    """The intercept with the slope held at 1, and the slope with the intercept free (Cox 1958)."""
    design = Design.of(np.array([np.ones(len(events)), log_odds - log_odds.mean()]))
    likelihood = log_likelihood(design, Outcome.binomial(LOGIT_LINK, events, trials, log_odds))

    def last_of_free(count: int) -> float:
        within = newton.restricted(likelihood, np.zeros(2), np.eye(2, count))
        optimum = newton.maximize(within, np.zeros(count), 30, 1e-10)
        return float(optimum.point[-1]) if optimum.status == newton.SETTLED else np.nan

    return last_of_free(1), 1 + last_of_free(2) if _overlap(log_odds, events, trials) else np.nan


def _overlap(scores: Floats, events: Floats, trials: Floats) -> bool:
    ones, zeros = scores[events > 0], scores[events < trials]
    return bool(ones.min() < zeros.max() and zeros.min() < ones.max())


def calibration_bins(tally: Tally, weights: ClassWeights, level: float, dispersion: float = 1.0) -> pd.DataFrame:
    """Bins of about equal size that split no tie, with Wilson's limits for the observed share, whose variance is
    `dispersion` times the binomial's."""
    sampled = tally.events / weights.events + tally.others / weights.others
    ends = np.cumsum(sampled)
    starts = np.unique(np.searchsorted(ends, ends[-1] * np.arange(_CALIBRATION_BINS) / _CALIBRATION_BINS, "right"))
    trials = tally.events + tally.others
    events, size = np.add.reduceat(tally.events, starts), np.add.reduceat(sampled, starts)
    total, expected = np.add.reduceat(trials, starts), np.add.reduceat(trials * tally.scores, starts)
    share, z = events / weights.events / size, critical_value(level) * dispersion**0.5
    centre = share + z**2 / (2 * size)
    reach = z * np.sqrt(np.maximum(share * (1 - share), 0) / size + z**2 / (4 * size**2))
    limits = (np.array([centre - reach, centre + reach]) / (1 + z**2 / size)).clip(0, 1)
    lower, upper = limits * weights.events / (limits * weights.events + (1 - limits) * weights.others)
    columns = {"predicted": expected / total, "observed": events / total, "lower": lower, "upper": upper, "n": size}
    return pd.DataFrame(columns)


def group_table(scored: Scored, groups: Factor) -> pd.DataFrame:
    """Each group's size, observed and predicted share, bias and AUC."""
    events, others = scored.counts
    size, observed = groups.counts(events + others), groups.counts(events)
    expected = groups.counts((events + others) * scored.scores)
    table = pd.DataFrame({"n": size, "observed": observed / size, "predicted": expected / size})
    table["bias"] = table["observed"] - table["predicted"]
    table["relative_bias"] = table["bias"] / table["observed"].where(observed > 0)
    pairs = observed * groups.counts(others)
    table["auc"] = _pairs_ranked_rightly(scored, groups) / np.where(pairs > 0, pairs, np.nan)
    return table


def _pairs_ranked_rightly(scored: Scored, groups: Factor) -> Floats:
    """For every group from one sort, in which runs of equal group and score are the ties."""
    order = np.argsort(scored.scores)
    order = order[np.argsort(groups.codes[order], kind="stable")]
    codes, scores = groups.codes[order], scored.scores[order]
    starts = np.flatnonzero(np.append(True, (codes[1:] != codes[:-1]) | (scores[1:] != scores[:-1])))
    events, others = (np.add.reduceat(counts[order], starts) for counts in scored.counts)
    runs = groups[order[starts]]
    below = np.cumsum(others) - others
    below -= below[np.searchsorted(runs.codes, runs.codes)]
    return runs.counts(events * (below + others / 2))
