"""How well probabilities predict: ranking, classification, calibration and bias."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.effects.boundary import Points, decision_boundary
from logitlab.analysis.engine.question import Question, read_target
from logitlab.analysis.engine.settings import as_shown
from logitlab.analysis.result import Result
from logitlab.analysis.scoring.classification import Rule, read_threshold, typed_threshold
from logitlab.analysis.scoring.clusters import fitted_clusters, labelled_clusters
from logitlab.analysis.scoring.measures import calibration_bins, group_table, measures_of
from logitlab.analysis.scoring.roc import Roc, roc_of
from logitlab.analysis.scoring.scored import Scored, lengths_reveal_outcomes, score
from logitlab.design.columns import Factor, read_labels
from logitlab.design.identity import RowIdentity
from logitlab.design.missing_codes import refuse_new_codes
from logitlab.design.sample import Sample, build_sample
from logitlab.errors import NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.population import UNWEIGHTED
from logitlab.reading.table import Table

_MOST_GROUP_CURVES = 40
IGNORES_GROUPS = Note(
    "The AUC's limits take the rows as independent, so with groups they are too narrow.", "ignores_groups"
)
FITTED_ROWS = Note(
    "These are the rows that the model was fitted to, so the figures flatter it. validate() holds rows out.",
    "fitted_rows",
)
CHOSEN_HERE = Note(
    "The threshold was chosen on these same rows. validate() chooses it within each fold, if given the same rule.",
    "chosen_here",
)
SHARES_AS_TRIALS = Note(
    "RMSE and MAE compare each share with its prediction. The other measures take a share of 0.3 as 0.3 of an event "
    "and 0.7 of a non-event, so they describe a random point in a plot, and even perfect predictions have an AUC "
    "below 1.",
    "shares_as_trials",
)
PER_UNIT = Note(
    "A row's length gives its outcome away, so each unit of time at risk is scored as one trial. The probabilities "
    "and the threshold are for one unit.",
    "scored_per_unit",
)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """`table` lists every measure, and each can be read by its name: `.sensitivity`, `.kappa`, `.bias`.

    `confusion` is the classification table, and `calibration` the observed share in bins of the prediction.
    `groups` is there with `by=`. `auc_error` bounds the effect of binning, for data in partitions.
    `printed_threshold` is the shortest number that classifies these rows as `threshold` does.
    """

    auc: float | None
    brier: float
    threshold: float
    printed_threshold: float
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
    notes: list[Note] = []
    if new is not None:
        table = new
        sample, notes = build_sample(fitted.spec, fitted.response, new, fitted.options.roles)
        refuse_new_codes(fitted.spec, sample, new.frame, fitted.options.roles, fitted.options.missing)
        clusters = labelled_clusters(fitted, new, sample)
    elif fitted.is_published:
        raise NotApplicableError("A published equation has no rows of its own. Give the rows to score.")
    else:
        table, sample = fitted.table, fitted.sample
        clusters = fitted_clusters(sample)
    identity, weights = fitted.identity_of(table, sample), UNWEIGHTED
    if _are_the_fitted_rows(fitted, sample, identity):
        weights = fitted.population.class_weights(sample)
        notes.append(FITTED_ROWS)
    per_unit = lengths_reveal_outcomes(fitted, sample)
    if per_unit:
        notes.append(PER_UNIT)
    scored = score(fitted, sample, chosen, weights, per_unit).within(clusters).of_rows(identity)
    result = annotated_evaluation(fitted, scored, rule, chosen, level, notes)
    points = Points(table.frame, replace(sample, exposure=None) if per_unit else sample)
    picture = partial(_decision_boundary, fitted, points, result.threshold, chosen)
    result = replace(result, boundary=picture)
    if by is None:
        return result
    return by_group(
        result, scored, by, read_labels(table.frame, by)[scored.by_score(sample.table_rows)].without_unused()
    )


def _are_the_fitted_rows(fitted: Fitted, sample: Sample, identity: RowIdentity) -> bool:
    """If so they were drawn as the fit says, even if they have since been sorted, or a predictor has been changed."""
    if fitted.data is None:
        return False
    own = fitted.sample
    if sample is own:
        return True
    if sample.rows != own.rows or not np.allclose(sample.class_sizes(), own.class_sizes()):
        return False
    if np.array_equal(sample.events, own.events) and identity.matches(fitted.identity_of(fitted.table, own)):
        return True
    # Each row as a point of its linear predictor and its events, which sort by both.
    given, known = (
        np.sort(rows.design.times(fitted.estimate.coef, rows.offset) + 1j * rows.events) for rows in (sample, own)
    )
    return bool(np.allclose(given, known))


def _decision_boundary(
    fitted: Fitted, points: Points, threshold: float, target: str, x: str | None = None, y: str | None = None
) -> Result:
    times = points.sample.exposure
    if target == "group" or (times is not None and times.min() < times.max()):
        what = "group" if target == "group" else "interval"
        raise NotApplicableError(
            f"Each row was classified by its own {what}, so no one boundary divides the classes. Draw one for a "
            f"chosen {what} with fit.boundary()."
        )
    question = Question(target, None if times is None else float(times[0]))
    return decision_boundary(fitted, points, threshold, question, x, y)


def check_by(by: Any) -> None:
    if by is not None and not isinstance(by, str):
        raise OptionError(f"{keyword('by')} takes the name of a column, as in {keyword('by', 'stand')}.")


def annotated_evaluation(
    fitted: Fitted, scored: Scored, rule: Any, target: str, level: float, notes: list[Note]
) -> Evaluation:
    if scored.weights != UNWEIGHTED:
        text = "The two classes are weighted to the population's prevalence, to which the predictions refer."
        notes.append(Note(text, "weighted_classes"))
    if fitted.has_group_effects:
        notes.append(Note(f"The scores are those that predict() gives with {keyword('target', target)}.", "target"))
    if fitted.family.continuous:
        notes.append(SHARES_AS_TRIALS)
    if isinstance(rule, Rule):
        notes.append(CHOSEN_HERE)
    groupings = scored.clusters if scored.copies is None else scored.clusters[:-1]  # The last is then the rows.
    if any(codes.min() < codes.max() for codes in groupings):
        notes.append(
            Note("The AUC's limits allow for the groups. Those of the calibration bins do not.", "clustered_auc")
        )
    elif fitted.has_dependent_rows:
        notes.append(IGNORES_GROUPS)
    return evaluation_of(scored, rule, fitted.event_label, level, tuple(notes))


def evaluation_of(
    scored: Scored, threshold: Any, event: str, level: float = 0.95, notes: tuple[Note, ...] = ()
) -> Evaluation:
    """`threshold` is a number, a rule, or one number for each row."""
    both = scored.has_both_outcomes
    if not both:
        notes += (Note("These rows have only one outcome, so there is no ROC curve.", "one_outcome", doubt=True),)
    if isinstance(threshold, Rule):
        threshold = threshold.threshold(scored.tally) if both else 0.5
    measures, middle = measures_of(scored, threshold), float(np.median(threshold))
    confusion = pd.DataFrame(
        {"observed event": [measures["tp"], measures["fn"]], "observed non-event": [measures["fp"], measures["tn"]]},
        pd.Index(["event", "non-event"], name="predicted"),
    )
    return Evaluation(
        auc=measures["auc"] if both else None,
        brier=measures["brier"],
        threshold=middle,
        printed_threshold=typed_threshold(scored.tally, middle),
        table=pd.Series(measures, name="value").rename_axis("measure").to_frame(),
        confusion=confusion,
        calibration=calibration_bins(scored.tally, scored.weights, level, scored.dispersion),
        roc=roc_of(scored, level) if both else None,
        event=event,
        notes=notes,
    )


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
