"""The sections of a report that differ for a fit with strata()."""

from logitlab.present.document import describe
from logitlab.present.report.page import Gallery, Part, Section, panel
from logitlab.present.results.matched import tests_of_sets
from logitlab.studies.reports.matched import SetContent


def sections_of_sets(content: SetContent) -> list[Section]:
    return [
        Section("Relative selection strength along each predictor", _curves(content)),
        Section("Does the model fit?", _fit(content)),
        Section("How well does it predict new data?", _performance(content)),
    ]


def _curves(content: SetContent) -> list[Part]:
    if isinstance(content.effects, str) or not content.effects:
        return [f"This does not apply. {content.effects or 'The model has no predictors.'}"]
    text = (
        "Each shows the odds that a row is the case, over those of a row in the same set that differs only in this "
        "predictor, with 95% limits. Above 1 is selection, and below 1 avoidance. Marks along the top are some of the "
        "cases, and those along the bottom some of the controls."
    )
    return [text, Gallery([panel(own, None, "", (5.6, 3.4) if own.by else (4.6, 3.3)) for own in content.effects])]


def _fit(content: SetContent) -> list[Part]:
    if isinstance(content.check, str):
        return [f"This does not apply. {content.check}"]
    images = [
        panel(content.check, "calibration", "Points near the diagonal mean that the probabilities within sets hold."),
        panel(content.check, "influence", "A set far above the others moves the estimates most."),
    ]
    return [Gallery(images), *tests_of_sets(content.check)]


def _performance(content: SetContent) -> list[Part]:
    if isinstance(content.validation, str):
        return [f"This does not apply. {content.validation}"]
    sentence, *tables = describe(content.validation)
    images = [
        panel(content.validation, "ranks", "A useful model puts most cases at the left."),
        panel(content.validation, "folds", "Each point is one held-out part of the data."),
    ]
    return [sentence, Gallery(images), *tables, *content.validation.notes]
