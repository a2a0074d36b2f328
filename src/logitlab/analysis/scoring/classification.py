"""The measures of a classification table, and the rules that choose a threshold."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from numbers import Real
from typing import Any

import numpy as np

from logitlab.arguments import require_choice, require_fraction
from logitlab.errors import OptionError
from logitlab.numerics.statistics.ranking import Tally

RULES = ("youden", "equal", "correct", "prevalence", "recall", "costs")
# Two thresholds whose merits differ by less than this tie, and the lower is taken.
_TIE = 1e-12
_FEWEST_DIGITS = 4


def rates(tp: Any, fp: Any, fn: Any, tn: Any) -> dict[str, Any]:
    """Every measure of one table or of arrays of them; NaN where one would divide by zero.

    Commission and omission errors are the false positive and false negative rates (Fielding & Bell 1997).
    """
    tp, fp, fn, tn = (np.asarray(cell, dtype=np.float64) for cell in (tp, fp, fn, tn))
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
        return {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": tp / (tp + fp),
            "recall": sensitivity,
            "f1": 2 * tp / (2 * tp + fp + fn),
            "correct": (tp + tn) / (tp + fp + fn + tn),
            "commission": 1 - specificity,
            "omission": 1 - sensitivity,
            "kappa": 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "tss": sensitivity + specificity - 1,
        }


def cells(tally: Tally) -> dict[str, Any]:
    """The four cells with each distinct score as the threshold, and last with nothing called positive."""
    fn, tn = (np.append(0.0, np.cumsum(counts)) for counts in (tally.events, tally.others))
    return {"threshold": np.append(tally.scores, np.inf), "tp": fn[-1] - fn, "fp": tn[-1] - tn, "fn": fn, "tn": tn}


@dataclass(frozen=True)
class Rule:
    """A way to choose a threshold. `costs` are those of a false positive and of a false negative."""

    name: str
    recall: float = 0.0
    costs: tuple[float, float] = (1.0, 1.0)

    @staticmethod
    def of(name: Any, recall: Any = None, costs: Any = None) -> "Rule":
        if not name and recall is not None:
            name = "recall"
        elif not name:
            name = "youden" if costs is None else "costs"
        require_choice("rule", name, RULES)
        if (name == "recall") != (recall is not None) or (name == "costs") != (costs is not None):
            raise OptionError(
                'The rule "recall" goes with recall=0.9, and "costs" with costs=(false positive, false negative).'
            )
        if name == "recall":
            return Rule(name, require_fraction("recall", recall, ends=True))
        if name != "costs":
            return Rule(name)
        if np.shape(costs) != (2,) or not all(isinstance(cost, Real) and 0 < float(cost) < np.inf for cost in costs):
            raise OptionError("costs= takes two positive numbers: that of a false positive, and of a false negative.")
        return Rule(name, costs=(float(costs[0]), float(costs[1])))

    def threshold(self, tally: Tally) -> float:
        """A row is positive if its score is at least this."""
        table = cells(tally)
        events, others = table["fn"][-1], table["tn"][-1]
        if self.name == "prevalence":
            return float(events / (events + others))
        sensitivity, specificity = table["tp"] / events, table["tn"] / others
        if self.name == "recall":
            return float(table["threshold"][np.flatnonzero(sensitivity >= self.recall - _TIE)[-1]])
        if self.name in ("youden", "equal"):
            merit = sensitivity + specificity if self.name == "youden" else -np.abs(sensitivity - specificity)
        else:
            merit = -(self.costs[0] * table["fp"] + self.costs[1] * table["fn"]) / (sum(self.costs) * (events + others))
        return float(table["threshold"][np.argmax(merit >= merit.max() - _TIE)])


def read_threshold(threshold: Any) -> float | Rule:
    """A probability, a rule's name, {"recall": 0.9} or {"costs": (1, 5)}, or what `Roc.best` returned."""
    if isinstance(threshold, str):
        return Rule.of(threshold)
    if isinstance(threshold, Mapping) and set(threshold) in ({"recall"}, {"costs"}):
        return Rule.of(None, **threshold)
    value = getattr(threshold, "threshold", threshold)
    return np.inf if isinstance(value, float) and value == np.inf else require_fraction("threshold", value, ends=True)


def typed_threshold(tally: Tally, threshold: float) -> float:
    """The threshold rounded down to as few digits as leave every score on its side, so that it can be typed back in."""
    if not 0 < abs(threshold) < np.inf:
        return threshold
    place = np.searchsorted(tally.scores, threshold)
    next_below = tally.scores[place - 1] if place else -np.inf
    for digits in range(_FEWEST_DIGITS, sys.float_info.dig + 1):
        rounded = float(Context(digits, ROUND_FLOOR).create_decimal(repr(threshold)))
        if rounded > next_below:
            return rounded
    return threshold
