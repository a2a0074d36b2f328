"""From the totals of the cells to what is reported, with limits: a total or a ratio, and its change between surveys."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.models.uncertainty.uncertainty import Uncertainty
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.statistics.distributions import Reference
from logitlab.numerics.statistics.pair_sums import sums_by
from logitlab.studies.surveys.layout import Layout
from logitlab.studies.surveys.totals import Totals

PARTS = ("sampling", "sightability", "model")
# Variances that cancel to within this share of an estimate's square are zero but for rounding.
_ROUNDING = 1e-12
# With so many degrees of freedom t is the normal distribution, to twelve digits.
_ENDLESS_DF = 1e13
# The limits of a difference are its extremes around an ellipse. These points find them to four digits of their reach.
_ANGLES = np.radians(np.arange(360.0))[:, None]


@dataclass(frozen=True)
class Estimates:
    """Some totals, or ratios of two, each over its own cells. `model` is a matrix, since they share that error.

    `own_error` is half the variance of the variance, as far as that is judged from few plots or groups.
    """

    value: Floats
    seen: Floats
    sampling: Floats
    sightability: Floats
    model: Floats
    gradients: Floats
    own_error: Floats
    is_ratio: bool

    @staticmethod
    def of(totals: Totals, layout: Layout, sets: Ints, has_covariance: bool, small_sample: bool) -> "Estimates":
        """One for each set of cells. A ratio's errors are those of its tangent."""
        size, is_ratio = int(sets.max()) + 1, totals.estimate.shape[1] == 2
        sums, seen = sums_by(sets, totals.estimate, size).T, sums_by(sets, totals.seen, size).T
        value, plain, slopes = sums[0], seen[0], np.ones((size, 1))
        if is_ratio:
            value, plain = _divided(*sums), _divided(*seen)
            slopes = np.column_stack([_divided(np.ones(size), sums[1]), -_divided(value, sums[1])])
        # A ratio that is missing must not spread to the others.
        own = np.nan_to_num(slopes)[sets]
        between_cells = np.einsum("ca,cadb,db->cd", own, totals.model, own)
        model = sums_by(sets, sums_by(sets, between_cells, size).T, size)
        in_cells = [np.einsum("ca,cab,cb->c", own, part, own) for part in (totals.sampling, totals.sightability)]
        sampling, sightability = (sums_by(sets, part, size) for part in in_cells)
        own_error = sums_by(sets, _plot_errors(layout, *in_cells), size) if small_sample else np.zeros(size)
        gradients = sums_by(sets, np.einsum("ca,cap->cp", own, totals.gradients), size)
        if is_ratio and small_sample:
            # A few heavy groups draw a ratio towards their own. Kish's effective number of them limits the freedom.
            groups = _divided(sums[1] ** 2, sums_by(sets, totals.squares[:, 1], size))
            own_error = np.fmax(own_error, (sampling + sightability) ** 2 / np.maximum(groups - 1, 1))
        if is_ratio:
            # Groups that all have one ratio show no error, and a single plot could show far too little.
            are_alike = np.abs(sampling) + sightability <= _ROUNDING * value**2
            sampling[are_alike] = sightability[are_alike] = np.nan
            sampling[sets[totals.single_plot]] = np.nan
        if not has_covariance:
            model = np.full(model.shape, np.nan)
        return Estimates(value, plain, sampling, sightability, model, gradients, own_error, is_ratio)

    @property
    def own_variance(self) -> Floats:
        """The part that no two estimates share."""
        return self.sampling + self.sightability


def _plot_errors(layout: Layout, sampling: Floats, sightability: Floats) -> Floats:
    """The scatter of the corrected plots, on n - 1 degrees of freedom, gives a cell this much of its variance."""
    from_scatter = sampling + (1 - layout.flown_share) * sightability
    return from_scatter**2 / np.where(layout.sampled > 1, layout.sampled - 1, np.inf)


def _divided(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def _standard_error(variance: Floats, size: Floats | float) -> Floats:
    """The variance is an unbiased estimate, which can be negative. There is then no standard error."""
    return np.asarray(np.sqrt(np.where(variance < -_ROUNDING * size**2, np.nan, np.maximum(variance, 0.0))))


def _reference(
    uncertainty: Uncertainty, gradients: Floats, model: Floats, rest: Floats, own_error: Floats
) -> Reference:
    """By Satterthwaite's rule. What a fit allows for its few clusters holds for the `model`'s part of a variance."""
    own = uncertainty.reference(uncertainty.linear(gradients))
    model, rest = np.fmax(model, 0.0), np.fmax(rest, 0.0)
    widened = model * np.nan_to_num(own.widening, nan=1.0) ** 2
    widening = np.sqrt(np.nan_to_num(_divided(rest + widened, rest + model), nan=1.0))
    model_error = 0.0 if own.df is None else np.nan_to_num(widened**2 / own.df)
    inverse_df = np.nan_to_num(_divided(np.nan_to_num(own_error) + model_error, (rest + widened) ** 2))
    return Reference(1 / inverse_df.clip(1 / _ENDLESS_DF, 1.0), widening)


def table_of(estimates: Estimates, uncertainty: Uncertainty, level: float) -> pd.DataFrame:
    """A total's limits take the animals that were not seen as log-normal, and a ratio's the ratio itself."""
    value, seen, model = estimates.value, estimates.seen, estimates.model.diagonal()
    se = _standard_error(estimates.own_variance + model, value)
    reference = _reference(uncertainty, estimates.gradients, model, estimates.own_variance, estimates.own_error)
    critical = Reference(reference.df).critical(level)
    if estimates.is_ratio:
        reach = critical * reference.widening * _divided(se, value)
        with np.errstate(over="ignore"):
            lower, upper = value * np.exp(-reach), value * np.exp(reach)
    else:
        unseen = np.maximum(value - seen, 0.0)
        log_variance = np.log1p((reference.widening * se / np.where(unseen > 0, unseen, np.inf)) ** 2)
        lower, upper = (
            seen + unseen * np.exp(log_variance / 2 + side * critical * np.sqrt(log_variance)) for side in (-1, 1)
        )
        # With a very large error, or at a low level, the formula's lower limit passes the estimate.
        lower = np.minimum(lower, value)
    nothing = ~(value > 0)
    columns: dict[str, Any] = {"seen": seen, "estimate": value, "se": np.where(np.isnan(value), np.nan, se)}
    columns |= {"lower": np.where(nothing, value, lower), "upper": np.where(nothing, np.nan, upper)}
    for name, part in zip(PARTS, (estimates.sampling, estimates.sightability, model), strict=True):
        columns[name] = np.where(np.isnan(value), np.nan, part)
    remarks = {
        "no ratio: none of its denominator was seen": np.isnan(value),
        "none was seen, so there is no upper limit": nothing,
        "no limits: the model has no covariance": np.isnan(model),
        "no limits: all groups have the same ratio": np.isnan(estimates.sightability),
        "no limits: a stratum has only one plot": np.isnan(estimates.sampling),
        "no limits: the variance was estimated as negative": np.isnan(se),
    }
    return pd.DataFrame(columns | {"remark": _first_of(remarks)})


def _first_of(remarks: dict[str, Mask]) -> Any:
    return np.select(list(remarks.values()), list(remarks), "")


def changes_of(
    estimates: Estimates, earlier: Ints, later: Ints, uncertainty: Uncertainty, level: float
) -> pd.DataFrame:
    """The logs of two estimates are taken as jointly normal. Both kinds of limits and the test follow from that, so
    they agree on whether there was a change."""
    value, model = estimates.value, estimates.model
    first, second, shared = value[earlier], value[later], model[earlier, later]
    variance, own = estimates.own_variance + model.diagonal(), _divided(estimates.own_variance, value**2)
    of_logs, between_logs = _divided(variance, value**2), _divided(shared, first * second)
    of_log_ratio, own = of_logs[earlier] + of_logs[later] - 2 * between_logs, own[earlier] + own[later]
    by_log = np.nan_to_num(_divided(estimates.gradients, value[:, None]))
    own_error = _divided(estimates.own_error, value**4)
    reference = _reference(
        uncertainty, by_log[later] - by_log[earlier], of_log_ratio - own, own, own_error[earlier] + own_error[later]
    )
    ratio, critical, log_se = _divided(second, first), reference.critical(level), _standard_error(of_log_ratio, 1.0)
    # The error in the first log, as the part that goes with the error in the ratio's log, and the rest.
    along = np.nan_to_num(_divided(between_logs - of_logs[earlier], log_se))
    across = np.sqrt(np.maximum(of_logs[earlier] - along**2, 0.0))
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = ratio * np.exp(critical * log_se * np.cos(_ANGLES))
        differences = first * np.exp(critical * (along * np.cos(_ANGLES) + across * np.sin(_ANGLES))) * (ratios - 1)
    se = _standard_error(variance[earlier] + variance[later] - 2 * shared, first + second)
    remarks = {
        "no limits: none was seen in one of the surveys": ~((first > 0) & (second > 0)),
        "no limits: the model has no covariance": np.isnan(shared),
        "no limits: one of the surveys has none": np.isnan(own),
        "no limits: the variance was estimated as negative": np.isnan(log_se),
    }
    return pd.DataFrame(
        {
            "difference": second - first,
            "se": np.where(np.isnan(log_se), np.nan, se),
            "lower": differences.min(axis=0),
            "upper": differences.max(axis=0),
            "ratio": ratio,
            "ratio_lower": ratios.min(axis=0),
            "ratio_upper": ratios.max(axis=0),
            "p": reference.p(_divided(np.log(np.where(ratio > 0, ratio, np.nan)), log_se)),
            "remark": _first_of(remarks),
        }
    )
