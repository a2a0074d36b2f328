"""One multilevel model by every method, in the two tables of Alenius, Hökkä, Salminen and Jutras (2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.checks.fit_tests import binned_chi_squared, hosmer_lemeshow_bins
from logitlab.analysis.groups.variances import variance_table
from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import typed_threshold
from logitlab.analysis.scoring.evaluation import PER_UNIT, Evaluation, by_group, evaluation_of
from logitlab.analysis.scoring.roc import roc_of
from logitlab.analysis.scoring.scored import Scored, classify, score
from logitlab.arguments import require_fraction, require_names
from logitlab.design.columns import Factor
from logitlab.design.formula import INTERCEPT
from logitlab.design.sample import learn_sample
from logitlab.design.spec import DesignSpec
from logitlab.errors import LogitlabError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.exposure import SPANS, in_units_of_time
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.matched.detection import check_for_matched_sets
from logitlab.models.multilevel.layout import suits_quadrature
from logitlab.models.options import Options
from logitlab.models.tables import METHODS
from logitlab.numerics.statistics.distributions import chi_squared_p
from logitlab.reading.table import Table
from logitlab.wording import listing, quoted

# "ml" is the model without its group terms, and "_quasi" frees the scale.
_USUAL_METHODS = ("ml", "mql1", "mql1_quasi", "pql2", "pql2_quasi", "laplace")
_KNOWN = (
    *(name for name in METHODS if name not in ("ridge", "gee")),
    *(f"{name}_quasi" for name in ("ml", "mql1", "mql2", "pql1", "pql2")),
)
_PARTS = {"fixed": "typical", "population": "population"}
_HOSMER_LEMESHOW_BINS = 10
_INDEPENDENT_ROWS = Note(
    "The Hosmer-Lemeshow p-values take the rows as independent, as published comparisons do. With groups they tend to "
    "be too small, so test the chosen model with check().",
    "ignores_groups",
)


@dataclass(frozen=True, repr=False, eq=False)
class MethodComparison(Result):
    """One column a method. `measures` is indexed by the `part` that predicts, "fixed" or "population", and `measure`.

    A method that failed has its reason in the row `failure`. `evaluation` is by group, for the `method` that
    came last of those that did not. `scores` has each method's population averages, and `groups` each row's group.
    """

    title = "Multilevel methods compared"

    estimates: pd.DataFrame
    measures: pd.DataFrame
    conclusion: str
    threshold: float
    printed_threshold: float
    group: str
    method: str
    fits: dict[str, Fitted] = field(repr=False)
    scores: dict[str, Scored] = field(repr=False)
    groups: Factor = field(repr=False)
    curves: dict[str, pd.DataFrame] = field(repr=False)
    evaluation: Evaluation = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return pd.concat([pd.concat({"estimate": self.estimates}), self.measures]).rename_axis(["part", "measure"])


def compare_methods(
    formula: str, table: Table, options: Options, methods: Sequence[str] | None, threshold: float | None
) -> MethodComparison:
    names = list(dict.fromkeys(_USUAL_METHODS if methods is None else require_names("methods", methods)))
    if not names or any(name not in _KNOWN for name in names):
        raise OptionError(f"{keyword('methods')} takes some of {listing(map(quoted, _KNOWN), most=20)}.")
    spec, response, sample, notes = learn_sample(formula, table, options.roles)
    notes += check_for_matched_sets(spec, response, sample, options, lambda tally: tally(table.frame))
    if not sample.groups:
        raise OptionError("The methods differ only for a model with a group term. Add one, as in (1 | stand).")
    if methods is None:  # The most accurate likelihood that these group terms allow.
        names.append("quadrature" if suits_quadrature(sample.groups) else "ep")
    used = table if sample.positions is None else replace(table.take(sample.positions), notes=())
    fits, failures = _fit_by_each(names, spec, used, options)
    per_unit = any(fit.has_note(SPANS) for fit in fits.values())
    zeros, ones = (in_units_of_time(sample, options.link) if per_unit else sample).class_sizes()
    cut = ones / (zeros + ones) if threshold is None else require_fraction("threshold", threshold)
    if per_unit:
        notes.append(PER_UNIT)
    grouping = min(sample.groups, key=lambda group: group.size)
    groups = Factor(grouping.codes, tuple(spec.group_labels(grouping.name)))
    scores = {
        name: {part: score(fit, fit.sample, target, per_unit=per_unit) for part, target in _PARTS.items()}
        for name, fit in fits.items()
    }
    measures = {
        name: pd.concat({part: _measures(own, cut, groups) for part, own in parts.items()})
        for name, parts in scores.items()
    }
    last = list(fits)[-1]
    evaluation = evaluation_of(scores[last]["population"], cut, fits[last].event_label)
    notes += [note.within(f"{name}: ") for name, fit in fits.items() for note in fit.estimate.notes]
    notes += [
        Note(f"{name} failed: {error.message.template}", error.code, rows=error.rows)
        for name, error in failures.items()
    ]
    notes.append(_INDEPENDENT_ROWS)
    estimates = {name: _estimates(fit) for name, fit in fits.items()}
    return MethodComparison(
        estimates=_side_by_side(estimates, failures, names, "failure").rename_axis("estimate"),
        measures=_side_by_side(measures, failures, names, ("failure", "reason")).rename_axis(["part", "measure"]),
        conclusion=_conclusion(measures, fits),
        threshold=cut,
        printed_threshold=max(typed_threshold(own.tally, cut) for parts in scores.values() for own in parts.values()),
        group=grouping.name,
        method=last,
        fits=fits,
        scores={name: parts["population"] for name, parts in scores.items()},
        groups=groups,
        curves={
            f"{name}, AUC {measures[name]['population', 'auc']:.3f}": roc_of(parts["population"]).curve
            for name, parts in scores.items()
        },
        evaluation=by_group(evaluation, scores[last]["population"], grouping.name, groups),
        notes=tuple(notes),
    )


def _fit_by_each(
    names: list[str], spec: DesignSpec, table: Table, options: Options
) -> tuple[dict[str, Fitted], dict[str, LogitlabError]]:
    fits, failures = {}, {}
    for name in names:
        method = METHODS[name.removesuffix("_quasi")]()
        formula = spec.text if method.with_groups else spec.formula.rewritten(groups=())
        try:
            fits[name] = fit_table(formula, table, options.with_method(method, quasi=name.endswith("_quasi")))
        except LogitlabError as error:
            failures[name] = error
    if not fits:
        raise failures[names[0]]
    return fits, failures


def _side_by_side(
    columns: Mapping[str, pd.Series], failures: Mapping[str, Exception], names: list[str], row: Any
) -> pd.DataFrame:
    rows = list(dict.fromkeys(key for own in sorted(columns.values(), key=len, reverse=True) for key in own.index))
    index = pd.Index([*rows, row] if failures else rows)
    reasons = {name: pd.Series([np.nan] * len(rows) + [str(error)], index, object) for name, error in failures.items()}
    return pd.DataFrame({name: reasons[name] if name in reasons else columns[name].reindex(index) for name in names})


def _estimates(fitted: Fitted) -> pd.Series:
    estimate, rows = fitted.estimate, dict[str, Any]()
    for name, coef, se in zip(fitted.spec.names, estimate.coef, estimate.se, strict=True):
        rows |= {name: coef, f"se({name})": se}
    if estimate.groups:
        # Where a method gives no error for a variance, the delta method does.
        errors = [np.linalg.norm(2 * np.einsum("ab,abm->am", g.factor, g.factor_root), axis=1) for g in estimate.groups]
        for effect, se in zip(variance_table(fitted).to_dict("records"), np.concatenate(errors), strict=True):
            name = f"variance({effect['group']}{'' if effect['term'] == INTERCEPT else ', ' + effect['term']})"
            rows |= {name: effect["variance"], f"se({name})": effect.get("variance_se", se)}
    return pd.Series(rows | {"scale": estimate.dispersion, "se(scale)": estimate.dispersion_se}, dtype=float)


def _measures(scored: Scored, threshold: float, groups: Factor) -> pd.Series:
    probability, (events, others) = scored.scores, scored.counts
    trials, classes = events + others, classify(scored, threshold)
    excess, sizes = events - trials * probability, groups.counts(events + others)
    by_group, observed_by_group = np.mean(groups.counts(excess) / sizes), np.mean(groups.counts(events) / sizes)
    bins = hosmer_lemeshow_bins(probability, events, trials, _HOSMER_LEMESHOW_BINS)
    statistic, df = binned_chi_squared(bins), len(bins["n"]) - 2
    measures = {
        "pearson": np.sum(
            (events * (1 - probability) ** 2 + others * probability**2)
            / np.maximum(probability * (1 - probability), 1e-300)
        ),
        "hosmer_lemeshow": statistic,
        "hosmer_lemeshow_p": chi_squared_p(statistic, df) if df > 0 else np.nan,
        **{name: classes[name] for name in ("sensitivity", "specificity", "correct")},
        "auc": scored.ranking.area()[0],
        "bias": excess.sum() / trials.sum(),
        "relative_bias": excess.sum() / events.sum(),
        "group_bias": by_group,
        "relative_group_bias": by_group / observed_by_group,
    }
    return pd.Series(measures, dtype=float)


def _conclusion(measures: Mapping[str, pd.Series], fits: Mapping[str, Fitted]) -> str:
    conditional = [name for name, fit in fits.items() if fit.has_group_effects]
    if not conditional:
        return "These methods all describe the population, so the fixed part is their population average."
    name = "pql2" if "pql2" in conditional else conditional[-1]
    fixed, averaged = (100 * measures[name][part, "relative_bias"] for part in _PARTS)
    return (
        f"Observed less predicted, as a share of the observed, is {fixed:+.1f}% from the fixed part of {name} and "
        f"{averaged:+.1f}% from its population average. The fixed part describes a group whose effect is zero, which "
        "is not the mean over groups; predict() therefore averages."
    )
