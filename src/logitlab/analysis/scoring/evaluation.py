"""How well probabilities predict: ranking, classification, calibration and bias."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.grid import as_shown
from logitlab.analysis.engine.targets import chances_of, read_target
from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import Rule, read_threshold
from logitlab.analysis.scoring.clusters import fitted_clusters, labelled_clusters
from logitlab.analysis.scoring.roc import Roc, roc_of
from logitlab.analysis.scoring.scored import Scored, average_precision, classify
from logitlab.design.columns import Factor, read_labels
from logitlab.design.sample import Sample, build_sample
from logitlab.errors import NotApplicableError, Note, OptionError
from logitlab.models.fitted import Fitted
from logitlab.models.prevalence import class_sizes, class_weights
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.links import LINKS
from logitlab.numerics.likelihood.objective import Outcome, log_likelihood
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize import newton
from logitlab.numerics.statistics.distributions import critical_value
from logitlab.numerics.statistics.ranking import Tally
from logitlab.reading.table import Table

_CALIBRATION_BINS = 10
_MOST_GROUP_CURVES = 40
# A probability nearer than this to 0 or 1 is taken as this near, so that one miss leaves the log loss finite.
_NEAREST = 1e-15
IGNORES_GROUPS = Note("The AUC's limits take the rows as independent, so with groups they are too narrow.")
FITTED_ROWS = Note(
    "These are the rows that the model was fitted to, so the figures flatter it. validate() holds rows out."
)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """`table` lists every measure, and each can be read by its name: `.sensitivity`, `.kappa`, `.bias`.

    `confusion` is the classification table, and `calibration` the observed share in bins of the prediction.
    `groups` is there with `by=`. `auc_error` bounds the effect of binning, for data in partitions.
    """

    auc: float | None
    brier: float
    threshold: float
    table: pd.DataFrame
    confusion: pd.DataFrame
    calibration: pd.DataFrame
    roc: Roc | None
    event: str
    by: str | None = None
    groups: pd.DataFrame | None = None
    auc_error: float = 0.0
    group_curves: pd.DataFrame | None = field(default=None, repr=False)
    boundary: Callable[..., Result] | None = field(default=None, repr=False)

    def __getattr__(self, name: str) -> float | None:
        table = vars(self).get("table")
        if table is None or name not in table.index:
            raise AttributeError(f"An evaluation has no {name!r}")
        value = float(table.loc[name, "value"])
        return None if np.isnan(value) else value


def evaluate(
    fitted: Fitted,
    new: Table | None,
    threshold: Any = 0.5,
    by: str | None = None,
    target: str = "population",
    level: float = 0.95,
) -> Evaluation:
    check_by(by)
    chosen, rule = read_target(fitted, target), read_threshold(threshold)
    if new is None:
        if fitted.is_published:
            raise NotApplicableError("A published equation has no rows of its own. Give the rows to score.")
        table, sample = fitted.table, fitted.sample
        notes = [FITTED_ROWS]
    else:
        table, (sample, notes) = new, build_sample(fitted.spec, fitted.response, new, fitted.options.roles)
        if fitted.data is not None and _same_rows(sample, fitted.sample):
            return evaluate(fitted, None, threshold, by, target, level)
    clusters = fitted_clusters(sample) if new is None else labelled_clusters(fitted, new, sample)
    scored = replace(score(fitted, sample, chosen, reweighted=new is None), clusters=clusters)
    result = annotated_evaluation(fitted, scored, rule, level, notes)
    return (
        result
        if by is None
        else by_group(result, scored, by, read_labels(table.frame, by)[sample.table_rows].without_unused())
    )


def check_by(by: Any) -> None:
    if by is not None and not isinstance(by, str):
        raise OptionError('by= takes the name of a column, as in by="stand".')


def annotated_evaluation(fitted: Fitted, scored: Scored, rule: Any, level: float, notes: list[Note]) -> Evaluation:
    if scored.weights != (1.0, 1.0):
        notes.append(
            Note("The two classes are weighted to the population's prevalence, to which the predictions refer.")
        )
    if isinstance(rule, Rule):
        notes.append(
            Note("The threshold was chosen on these same rows. validate(threshold=...) chooses it within each fold.")
        )
    if any(codes.min() < codes.max() for codes in scored.clusters):
        notes.append(Note("The AUC's limits allow for the groups. Those of the calibration bins do not."))
    elif fitted.estimate.groups or fitted.options.roles.cluster:
        notes.append(IGNORES_GROUPS)
    return evaluation_of(scored, rule, fitted.event_label, level, tuple(notes))


def _same_rows(first: Sample, second: Sample) -> bool:
    return np.array_equal(first.events, second.events) and np.array_equal(first.design.dense, second.design.dense)


def score(fitted: Fitted, sample: Sample, target: str, reweighted: bool) -> Scored:
    """The sample's predictions, each over its own interval. A case-control sample may be `reweighted`."""
    chances = chances_of(fitted, sample.predictors, target, sample.exposure).probability
    weights = population_weights(fitted) if reweighted else (1.0, 1.0)
    return Scored(chances, sample.weighted(sample.events), sample.weighted(sample.trials - sample.events), weights)


def population_weights(fitted: Fitted) -> tuple[float, float]:
    """What an event and a non-event among the fitted rows stand for."""
    prevalence = fitted.options.prevalence
    return (1.0, 1.0) if prevalence is None else class_weights(*class_sizes(fitted.sample), prevalence)[::-1]


def measures_of(scored: Scored, threshold: Floats | float) -> dict[str, float]:
    """Every measure, each trial counting once; NaN for one that needs both classes."""
    chance, (events, others) = scored.scores.clip(_NEAREST, 1 - _NEAREST), scored.counts
    observed, total = events.sum(), events.sum() + others.sum()
    both = 0 < observed < total

    def mean(for_events: Floats, for_others: Floats) -> float:
        return float((np.einsum("i,i", events, for_events) + np.einsum("i,i", others, for_others)) / total)

    complement = 1 - chance
    logs, predicted = (np.log(chance), np.log(complement)), mean(chance, chance)
    intercept, slope = _calibration_line(logs[0] - logs[1], events, events + others) if both else (np.nan, np.nan)
    return {
        "auc": scored.ranking.area()[0] if both else np.nan,
        "average_precision": average_precision(scored.tally) if both else np.nan,
        "brier": mean(complement**2, chance**2),
        "log_loss": -mean(*logs),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "observed": observed / total,
        "predicted": predicted,
        "bias": observed / total - predicted,
        "relative_bias": 1 - predicted * total / observed if observed else np.nan,
    } | classify(scored, threshold)


def _calibration_line(log_odds: Floats, events: Floats, trials: Floats) -> tuple[float, float]:
    """The intercept with the slope held at 1, and the slope with the intercept free (Cox 1958)."""
    columns, outcome = (
        np.array([np.ones(len(events)), log_odds - log_odds.mean()]),
        Outcome(LINKS["logit"], events, trials, log_odds),
    )
    likelihood, found = log_likelihood(Design.of(columns), outcome), []
    for free in (1, 2):
        optimum = newton.maximize(
            newton.restricted(likelihood, np.zeros(2), np.eye(2, free)), np.zeros(free), 30, 1e-10
        )
        finite = optimum.status == newton.SETTLED and (free == 1 or _overlap(log_odds, events, trials))
        found.append(float(optimum.point[-1]) if finite else np.nan)
    return found[0], 1 + found[1]


def _overlap(scores: Floats, events: Floats, trials: Floats) -> bool:
    ones, zeros = scores[events > 0], scores[events < trials]
    return bool(ones.min() < zeros.max() and zeros.min() < ones.max())


def evaluation_of(
    scored: Scored, threshold: Any, event: str, level: float = 0.95, notes: tuple[Note, ...] = ()
) -> Evaluation:
    """`threshold` is a number, a rule, or one number for each row."""
    both = min(scored.ranking.sizes) > 0
    if not both:
        notes += (Note("These rows have only one outcome, so there is no ROC curve.", doubt=True),)
    if isinstance(threshold, Rule):
        threshold = threshold.threshold(scored.tally) if both else 0.5
    measures = measures_of(scored, threshold)
    confusion = pd.DataFrame(
        {"observed event": [measures["tp"], measures["fn"]], "observed non-event": [measures["fp"], measures["tn"]]},
        pd.Index(["event", "non-event"], name="predicted"),
    )
    return Evaluation(
        measures["auc"] if both else None,
        measures["brier"],
        float(np.median(threshold)),
        pd.Series(measures, name="value").rename_axis("measure").to_frame(),
        confusion,
        _calibration_bins(scored.tally, scored.weights, level),
        roc_of(scored, level) if both else None,
        event,
        notes=notes,
    )


def _calibration_bins(tally: Tally, weights: tuple[float, float], level: float) -> pd.DataFrame:
    """Bins of about equal size that split no tie, with Wilson's limits for the observed share."""
    sampled = tally.events / weights[0] + tally.others / weights[1]
    ends = np.cumsum(sampled)
    starts = np.unique(np.searchsorted(ends, ends[-1] * np.arange(_CALIBRATION_BINS) / _CALIBRATION_BINS, "right"))
    trials = tally.events + tally.others
    events, size, total, expected = (
        np.add.reduceat(own, starts) for own in (tally.events, sampled, trials, trials * tally.scores)
    )
    share, z = events / weights[0] / size, critical_value(level)
    reach = z * np.sqrt(np.maximum(share * (1 - share), 0) / size + z**2 / (4 * size**2))
    limits = ((share + z**2 / (2 * size) + np.array([[-1], [1]]) * reach) / (1 + z**2 / size)).clip(0, 1)
    lower, upper = limits * weights[0] / (limits * weights[0] + (1 - limits) * weights[1])
    return pd.DataFrame(
        {"predicted": expected / total, "observed": events / total, "lower": lower, "upper": upper, "n": size}
    )


def group_table(scored: Scored, groups: Factor) -> pd.DataFrame:
    """Each group's size, observed and predicted share, bias and AUC."""
    events, others = scored.counts
    size, observed, expected = (
        groups.counts(own) for own in (events + others, events, (events + others) * scored.scores)
    )
    table = pd.DataFrame({"n": size, "observed": observed / size, "predicted": expected / size})
    table["bias"] = table["observed"] - table["predicted"]
    table["relative_bias"] = table["bias"] / table["observed"].where(observed > 0)
    # Every group's AUC from one sort, in which runs of equal group and score are the ties.
    order = np.argsort(scored.scores)
    order = order[np.argsort(groups.codes[order], kind="stable")]
    codes, scores = groups.codes[order], scored.scores[order]
    starts = np.flatnonzero(np.append(True, (codes[1:] != codes[:-1]) | (scores[1:] != scores[:-1])))
    ones, zeros, runs = (
        np.add.reduceat(events[order], starts),
        np.add.reduceat(others[order], starts),
        groups[order[starts]],
    )
    below = np.cumsum(zeros) - zeros
    below -= below[np.searchsorted(runs.codes, runs.codes)]
    pairs = observed * groups.counts(others)
    table["auc"] = runs.counts(ones * (below + zeros / 2)) / np.where(pairs > 0, pairs, np.nan)
    return table


def by_group(result: Evaluation, scored: Scored, by: str, groups: Factor) -> Evaluation:
    table = group_table(scored, groups).set_axis(pd.Index(as_shown(groups.levels), name=by))
    bias, observed = table["bias"].mean(), table["observed"].mean()
    added = pd.DataFrame(
        {"value": [bias, bias / observed if observed else np.nan]}, ["group_bias", "relative_group_bias"]
    )
    # Curves are drawn for the groups with most of their rarer outcome.
    rarer = (table["n"] * np.minimum(table["observed"], 1 - table["observed"])).to_numpy()
    curves = [
        roc_of(scored.take(groups.codes == code))
        .curve[["sensitivity", "specificity"]]
        .assign(group=groups.levels[code])
        for code in np.sort(np.argsort(-rarer, kind="stable")[:_MOST_GROUP_CURVES])
        if table["auc"].notna().iloc[code]
    ]
    everything = pd.concat([result.table, added]).rename_axis("measure")
    return replace(result, table=everything, by=by, groups=table, group_curves=pd.concat(curves) if curves else None)
