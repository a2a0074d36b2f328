"""What a projection assumed, and what its user should doubt."""

import numpy as np

from logitlab.design.columns import has_column
from logitlab.errors import Note
from logitlab.messages import keyword
from logitlab.models.exposure import sounds_like_survival
from logitlab.studies.stands.cohort import Cohort, Course, Ledger, ProjectionPlan
from logitlab.studies.stands.crowding import is_measure_name
from logitlab.studies.stands.regime import used_columns
from logitlab.wording import counted, listing, quoted

_MOST_NAMED = 20


def doubts(plan: ProjectionPlan) -> list[Note]:
    fitted, notes = plan.fitted, []
    if fitted.options.survival is None and sounds_like_survival(fitted.spec.formula.response, fitted.response):
        text = (
            f"The event must be the death, but this model's is {fitted.event_label}, which sounds like survival. "
            f"If it is, these are not the survivors: fit again with {keyword('interval')} and "
            f"{keyword('survival', True)}, or with {keyword('event')} naming the death."
        )
        notes.append(Note(text, "survival_unclear", doubt=True))
    if fitted.method.population_averaged and plan.periods > 1:
        text = (
            f"A fit by {fitted.method.title} has no group effect that could persist, so this understates long-term "
            "survival, and its limits are for the mean over groups. Use a group term with the default method."
        )
        notes.append(Note(text, "population_averaged", doubt=True))
    if not fitted.family.independent_trials:
        text = (
            f"The {fitted.family.description.title} model does not say which individuals share their luck, or for how "
            "long. Here each lives or dies on its own at the mean risk, so the limits are for the mean over such sets. "
            "To project one set, name it in a group term."
        )
        notes.append(Note(text, "variation_left_out", doubt=True))
    return notes


def facts(plan: ProjectionPlan, cohort: Cohort, course: Course, interval_given: bool) -> list[Note]:
    fitted, notes = plan.fitted, []
    absent = [name for name in fitted.spec.formula.group_columns if not has_column(cohort.frame, name)]
    if plan.has_effects and absent:
        text = f"The rows have no column {listing(map(quoted, absent))}, so they are taken to share a new group."
        notes.append(Note(text, "new_groups", columns=absent))
    elif plan.has_effects and plan.target == "group":
        pairs = zip(cohort.predictors.groups, fitted.estimate.groups, strict=True)
        for name, new in {rows.name: rows.size - len(group.mode) for rows, group in pairs}.items():
            if new:
                text = f"The model knows nothing of {counted(new, 'group')} of {name}. calibrate() can add that."
                notes.append(Note(text, "new_groups"))
    if fitted.is_timed and not interval_given:
        notes.append(
            Note(
                f"A period is one unit of the model's time. Give {keyword('interval')} for longer periods.", "interval"
            )
        )
    if course.extrapolated.any():
        first, rows = np.flatnonzero(course.extrapolated)[0] + 1, counted(course.extrapolated.max(), "row")
        text = f"From period {first}, up to {rows} had a predictor outside the range that the model was fitted to."
        notes.append(Note(text, "extrapolated"))
    if not plan.has_limits:
        text = "The model has no covariance for its coefficients, so there are no limits. Give vcov= for them."
        notes.append(Note(text, "no_covariance"))
    return notes


def movements(plan: ProjectionPlan, ledger: Ledger) -> dict[str, list[str]]:
    """The columns that moved, under the words for what moved them."""
    regime = plan.regime
    grown = [*regime.growth, *(name for name in plan.fitted.spec.sources if name in ledger.changed)]
    causes = {
        f"by {keyword('grow')}": grown,
        "with time, as in the fit": [name for name in plan.advance if name not in grown],
        "with the stand's trees": [name for name in regime.following if name not in ledger.changed],
    }
    return {cause: names for cause, names in causes.items() if names}


def movement_notes(plan: ProjectionPlan, course: Course, held: tuple[str, ...], stochastic: bool) -> list[Note]:
    regime, ledger, notes = plan.regime, course.ledger, []
    if plan.stands_still:
        text = (
            f"Nothing grows, so every predictor is held still, crowding too. With {keyword('grow')}, the measures of "
            "the stand follow growth and deaths."
        )
        return [Note(text, "moved")] if plan.periods > 1 and any(map(is_measure_name, held)) else []
    moved = [f"{listing(names, _MOST_NAMED)} {cause}" for cause, names in movements(plan, ledger).items()]
    text = f"Moved: {'; '.join(moved) or 'nothing'}. Held still: {listing(held, _MOST_NAMED) or 'nothing'}."
    notes.append(Note(text, "moved"))
    if not stochastic and plan.feeds_back and not course.has_feedback:
        text = (
            "The limits leave out that a stand with many deaths becomes less crowded, so they grow too wide with time. "
            f"Those of {keyword('mode', 'stochastic')} include that."
        )
        notes.append(Note(text, "one_course"))
    settled = {*regime.held, *regime.growth, *ledger.changed}
    for name in used_columns(plan, regime):
        if name in regime.crowding.reasons and name not in settled and plan.periods > 1 and regime.is_active:
            text = (
                f"{quoted(name)} does not follow growth and deaths, since {regime.crowding.reasons[name]}. If it "
                f"should stay as it is, say so with {keyword('hold', name)}."
            )
            notes.append(Note(text, "held_measure", doubt=True, columns=[name]))
    if regime.function is not None and ledger.basal_area is not None and plan.periods:
        text = (
            "A function in grow= is not called after the last period. So that period has no basal area, and the final "
            "trees have the diameters of its start."
        )
        notes.append(Note(text, "last_growth"))
    return notes
