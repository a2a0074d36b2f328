"""Limits and p-values that allow for the number of comparisons in a set."""

from typing import NamedTuple

import numpy as np

from logitlab.arguments import require_choice
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.uncertainty.uncertainty import Uncertain, Uncertainty
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.statistics.distributions import Reference
from logitlab.numerics.statistics.largest import Largest, among_correlated, among_pairs

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni", "none")


class Adjusted(NamedTuple):
    """Each estimate over its standard error, with its p-value, and how far the limits `reach` on either side.

    `df` is None if every statistic is normal.
    """

    statistic: Floats
    df: Floats | None
    p: Floats
    reach: Floats


def read_adjustment(adjust: str | None, has_control: bool) -> str:
    """By default Tukey's for all pairs, and Dunnett's against a control. Neither holds for the other's comparisons."""
    if adjust is None:
        return "dunnett" if has_control else "tukey"
    require_choice("adjust", adjust, ADJUSTMENTS)
    if adjust == "tukey" and has_control:
        raise OptionError(f"Tukey's method is for all pairs. With {keyword('against')}, leave out {keyword('adjust')}.")
    if adjust == "dunnett" and not has_control:
        raise OptionError(
            f"Dunnett's method compares each level with a control. Use contrasts with {keyword('against')}."
        )
    return adjust


def adjusted(uncertainty: Uncertainty, differences: Uncertain, sets: Ints, method: str, level: float) -> Adjusted:
    """Each of the `sets` is adjusted by itself. A difference that is missing, or cannot vary, is not counted."""
    reference, root = uncertainty.reference(differences), uncertainty.covariance_root(differences)
    sd = np.linalg.norm(root, axis=1)
    se = sd * reference.widening
    statistic = differences.value / np.where(se > 0, se, np.nan)
    df = np.broadcast_to(np.inf if reference.df is None else reference.df, len(se)).astype(np.float64)
    p, critical = Reference(df).p(statistic), Reference(df).critical(level)
    tested = np.flatnonzero(~np.isnan(p))
    for rows in _adjusted_alike(tested, sets[tested], method):
        count = int(np.count_nonzero(sets[rows] == sets[rows[0]]))
        if method == "none" or count == 1:
            continue
        if method in ("holm", "bonferroni"):
            p[rows] = _stepped_down(p[rows]) if method == "holm" else count * p[rows]
            critical[rows] = Reference(df[rows]).critical(1 - (1 - level) / count)
            continue
        largest = among_pairs(count) if method == "tukey" else _against_control(root[rows], statistic[rows])
        p[rows], critical[rows] = largest.p(statistic[rows], df[rows]), largest.critical(level, df[rows])
    reach = np.where(se == 0, 0.0, critical * se)
    return Adjusted(statistic, None if reference.df is None else df, np.minimum(p, 1.0), reach)


def _adjusted_alike(rows: Ints, sets: Ints, method: str) -> list[Ints]:
    """The rows of each set. Tukey's method needs only a set's size, so sets of one size go together."""
    keys = np.bincount(sets)[sets] if method == "tukey" else sets
    return [rows[keys == key] for key in np.unique(keys)]


def _stepped_down(p: Floats) -> Floats:
    """Holm's p-values."""
    order, stepped = np.argsort(p), np.empty(len(p))
    stepped[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return stepped


def _against_control(root: Floats, statistic: Floats) -> Largest:
    """The comparisons are put in order of size, so that the order of the levels changes no digit."""
    ordered = root[np.argsort(np.abs(statistic), kind="stable")]
    units = ordered / np.linalg.norm(ordered, axis=1, keepdims=True)
    return among_correlated(units @ units.T)
