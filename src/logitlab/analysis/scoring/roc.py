"""ROC and precision-recall curves, the AUC with DeLong's interval, and chosen thresholds."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import Rule, cells, rates, typed_threshold
from logitlab.analysis.scoring.clusters import ByClass, clustered_error
from logitlab.analysis.scoring.scored import Scored, average_precision, classify
from logitlab.arguments import require_count
from logitlab.design.columns import column_of
from logitlab.design.sample import learn_sample
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError, Note, OptionError
from logitlab.models.population import UNWEIGHTED, ClassWeights
from logitlab.models.uncertainty.uncertainty import tails
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import MOST_REPLICATES, run_replicates
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.distributions import Reference
from logitlab.numerics.statistics.ranking import Tally
from logitlab.reading.cells import label
from logitlab.reading.table import as_table
from logitlab.wording import counted

# For its bootstrap, a threshold is sought among at most this many candidates.
_MOST_CANDIDATES = 4000
_CURVE_POINTS = 400


@dataclass(frozen=True, repr=False, eq=False)
class Threshold(Result):
    """A chosen threshold with its bootstrap limits, and in `table` the measures that it gives.

    `printed_threshold` is the shortest number that classifies these rows in the same way.
    """

    threshold: float
    printed_threshold: float
    lower: float
    upper: float
    rule: str
    sensitivity: float
    specificity: float
    table: pd.DataFrame
    seed: int

    def __float__(self) -> float:
        return self.threshold


@dataclass(frozen=True, repr=False, eq=False)
class AucTest(Result):
    """DeLong's test of two AUCs on the same rows. The limits are those of the `difference`, first minus second."""

    difference: float
    lower: float
    upper: float
    statistic: float | None
    p: float | None


@dataclass(frozen=True, repr=False, eq=False)
class Roc(Result):
    """A ROC curve. A higher score always means the event, so a score that ranks backwards has an AUC below 0.5.

    After validation, `paired_curve` has the sensitivity and specificity whose area is `auc`. It compares only scores
    from one fit, whereas `table` pools those of all folds.
    """

    auc: float
    se: float | None
    lower: float | None
    upper: float | None
    level: float
    scored: Scored = field(repr=False)
    paired_curve: pd.DataFrame | None = field(default=None, repr=False)

    def with_area(self, auc: float, curve: pd.DataFrame) -> "Roc":
        """With another estimate of the AUC, whose error is about the same."""
        if self.lower is None or self.upper is None:
            return replace(self, auc=auc, paired_curve=curve)
        reach = max(self.auc - self.lower, self.upper - self.auc)
        return replace(self, auc=auc, lower=max(auc - reach, 0.0), upper=min(auc + reach, 1.0), paired_curve=curve)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every threshold from the lowest up, with its four cells and their measures."""
        return table_of(cells(self.scored.tally))

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Enough rows of `table` to draw it."""
        columns = cells(self.scored.tally)
        length = columns["fn"] / columns["fn"][-1] + columns["tn"] / columns["tn"][-1]
        rows = np.unique(np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS)))
        return table_of(columns if len(length) <= _CURVE_POINTS else {name: own[rows] for name, own in columns.items()})

    def at(self, thresholds: Any) -> pd.DataFrame:
        """The rows of `table` for thresholds of your own."""
        columns, wanted = cells(self.scored.tally), np.atleast_1d(np.asarray(thresholds, dtype=np.float64))
        rows = np.searchsorted(columns["threshold"], wanted)
        return table_of({name: own[rows] for name, own in columns.items()} | {"threshold": wanted})

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, as steps."""
        return average_precision(self.scored.tally)

    def best(
        self,
        rule: str | None = None,
        *,
        recall: float | None = None,
        costs: tuple[float, float] | None = None,
        replicates: int = 1000,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> Threshold:
        """Choose a threshold, with limits from resampling each class.

        Parameters
        ----------
        rule : {"youden", "equal", "correct", "prevalence", "recall", "costs"}
            The greatest sensitivity plus specificity (the default); the two nearest equal; the highest correct
            rate; the share of events; the highest threshold that reaches `recall`; or the least total of `costs`,
            which are those of a false positive and of a false negative.

        Examples
        --------
        >>> ll.roc([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.7, 0.9]).best(recall=1.0, seed=1).threshold
        0.3
        """
        chosen, seed = Rule.of(rule, recall, costs), read_seed(seed)
        threshold = chosen.threshold(self.scored.tally)
        count = require_count("replicates", replicates, 20, MOST_REPLICATES)
        shared = (chosen, _coarse(self.scored.ranking.tally()), self.scored.weights)
        batches = run_replicates(_thresholds, shared, count, seed, batch=100, title="Bootstrap", executor=executor)
        lower, upper = np.quantile(np.concatenate(batches), tails(self.level), method="inverted_cdf").tolist()
        measures = classify(self.scored, threshold)
        table = pd.Series(measures, name="value").rename_axis("measure").to_frame()
        printed = typed_threshold(self.scored.tally, threshold)
        figures = measures["sensitivity"], measures["specificity"]
        return Threshold(threshold, printed, lower, upper, chosen.name, *figures, table, seed)

    def compare(self, other: "Roc") -> AucTest:
        """DeLong's paired test against another score of the same rows.

        Examples
        --------
        >>> data = ll.example("sightability")
        >>> cover, size = ll.roc(data["observed"], -data["voc"]), ll.roc(data["observed"], data["group_size"])
        >>> cover.compare(size).difference > 0
        True
        """
        other = getattr(other, "roc", other)
        if not isinstance(other, Roc) or not _are_same_rows(self.scored, other.scored):
            raise OptionError(
                "A paired test needs two ROC curves of the same rows in the same order. Score one table with both.",
                "different_rows",
            )
        first, second, variance = self.scored, other.scored, 0.0
        classes = zip((first.events, first.others), _placements(first), _placements(second), strict=True)
        for counts, own, others in classes:
            gap = own - others - np.average(own - others, weights=counts)
            variance += np.average(gap**2, weights=counts) / max(np.sum(counts) - 1, 1)
        se, reference = float(np.sqrt(variance)), Reference()
        if clusters := first.clusters or second.clusters:
            (counts, own), (_, others) = _influences(first), _influences(second)
            small_sample = first.small_sample and second.small_sample
            se, reference = clustered_error(ByClass(counts, own - others), clusters, small_sample) or (se, reference)
        difference, reach = self.auc - other.auc, reference.critical(self.level) * se
        z = difference / se if se > 0 else None
        p = None if z is None else float(reference.p(z))
        return AucTest(difference, difference - reach, difference + reach, z, p)


def _are_same_rows(first: Scored, second: Scored) -> bool:
    """Bare arrays have only their outcomes to go by."""
    if not (np.array_equal(first.events, second.events) and np.array_equal(first.others, second.others)):
        return False
    return first.identity is None or second.identity is None or first.identity.matches(second.identity)


def table_of(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns | rates(*(columns[cell] for cell in ("tp", "fp", "fn", "tn"))), copy=False)


def _placements(scored: Scored) -> tuple[Floats, Floats]:
    """For each row, the share of non-events below its score and the share of events above it, ties counting half."""
    scores, events, others = scored.ranking.tally()
    order = np.argsort(scored.scores)
    place = np.empty(len(order), np.intp)
    place[order] = np.searchsorted(scores, scored.scores[order])
    others_below = (np.cumsum(others) - others / 2) / others.sum()
    events_above = 1 - (np.cumsum(events) - events / 2) / events.sum()
    return others_below[place], events_above[place]


def _influences(scored: Scored) -> ByClass:
    """Each row's share of the AUC's error."""
    counts, placements = np.array([scored.events, scored.others], dtype=np.float64), np.array(_placements(scored))
    weights = counts / counts.sum(axis=1, keepdims=True)
    return ByClass(counts, weights * (placements - np.sum(weights * placements, axis=1, keepdims=True)))


def _coarse(tally: Tally) -> Tally:
    if len(tally.scores) <= _MOST_CANDIDATES:
        return tally
    length = np.cumsum(tally.events / tally.events.sum() + tally.others / tally.others.sum())
    starts = np.unique(np.searchsorted(length, np.linspace(0, 2, _MOST_CANDIDATES, endpoint=False)))
    return Tally(tally.scores[starts], np.add.reduceat(tally.events, starts), np.add.reduceat(tally.others, starts))


def _thresholds(shared: tuple[Rule, Tally, ClassWeights], random: np.random.Generator, count: int) -> list[float]:
    rule, (scores, *classes), weights = shared
    if rule.name in ("youden", "equal", "recall") or weights != UNWEIGHTED:
        sizes = np.tile([own.sum() for own in classes], (count, 1))
    else:  # These rules depend on the share of events, which must then vary too.
        total = classes[0].sum() + classes[1].sum()
        events = random.binomial(round(total), classes[0].sum() / total, count)
        sizes = np.column_stack([events, total - events])
    drawn = [
        random.multinomial(np.maximum(np.rint(size), 1).astype(np.int64), own / own.sum()) * weight
        for own, size, weight in zip(classes, sizes.T, weights, strict=True)
    ]
    return [
        rule.threshold(Tally(*(column[events + others > 0] for column in (scores, events, others))))
        for events, others in zip(*drawn, strict=True)
    ]


def roc_of(scored: Scored, level: float = 0.95, notes: tuple[Note, ...] = ()) -> Roc:
    auc, se = scored.ranking.area()
    if np.isnan(se):
        return Roc(auc, None, None, None, level, scored, notes=notes)
    clustered = clustered_error(_influences(scored), scored.clusters, scored.small_sample) if scored.clusters else None
    se, reference = clustered or (se, Reference())
    reach = reference.critical(level) * se
    if np.isnan(reach):  # One cluster has all the events, and another all the rest.
        return Roc(auc, None, None, None, level, scored, notes=notes)
    if clustered and scored.small_sample and 0 < auc < 1:
        # An AUC that is too high has too small an error as well. On the scale of its log-odds it has not.
        lower, upper = special.expit(special.logit(auc) + np.array([-reach, reach]) / (auc * (1 - auc))).tolist()
        return Roc(auc, se, lower, upper, level, scored, notes=notes)
    return Roc(auc, se, max(auc - reach, 0.0), min(auc + reach, 1.0), level, scored, notes=notes)


def roc_of_arrays(observed: Any, score: Any, event: object, trials: Any, weights: Any, level: float) -> Roc:
    """`observed` follows the rules for a model's response."""
    given = {"observed": observed, "score": score, "trials": trials, "weights": weights}
    wide = any(isinstance(values, str | pd.DataFrame) or getattr(values, "ndim", 1) > 1 for values in given.values())
    if wide or observed is None or score is None:
        raise OptionError(
            'll.roc takes single columns of values, as in ll.roc(data["dead"], predicted["probability"]).'
        )
    table = as_table({name: values for name, values in given.items() if values is not None})
    scores = np.asarray(column_of(table.frame["score"], "score", numeric=True))
    outcomes = table.frame["observed"].to_numpy()
    notes = []
    if len(scores) and np.isnan(scores.min()):
        known = ~np.isnan(scores)
        notes.append(Note(f"{counted((~known).sum(), 'row')} dropped: the score is missing.", "dropped_rows"))
        table, scores, outcomes = as_table(table.frame[known]), scores[known], outcomes[known]
    if not len(scores):
        raise DataError("There are no scores. Give one for each observed outcome.")
    if event is None and len(table.frame.columns) == 2 and _are_zeros_and_ones(outcomes):
        ones = outcomes == 1
        return roc_of(Scored(scores, ones, ~ones), level, tuple(notes))
    for_trials, for_weights = (name if name in table.frame else None for name in ("trials", "weights"))
    roles = Roles(None if event is None else label(event), for_trials, for_weights)
    _, _, sample, dropped = learn_sample("observed ~ 1", table, roles)
    counts = sample.weighted(sample.events), sample.weighted(sample.trials - sample.events)
    return roc_of(Scored(scores[sample.table_rows], *counts), level, (*notes, *dropped))


def _are_zeros_and_ones(outcomes: Any) -> bool:
    """The usual case, which needs no reading."""
    if outcomes.dtype.kind not in "biuf":
        return False
    ones, zeros = np.count_nonzero(outcomes == 1), np.count_nonzero(outcomes == 0)
    return bool(ones and zeros and ones + zeros == len(outcomes))
