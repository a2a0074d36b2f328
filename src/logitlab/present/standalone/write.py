"""Exporting a model: choosing the language, and saying in words what the file computes."""

from logitlab.analysis.engine.question import Question, read_target
from logitlab.design.response import event_label
from logitlab.design.spec import ANY_VALUE, Labelled
from logitlab.errors import NotApplicableError, Note, OptionError
from logitlab.files import PathLike, as_path, writing
from logitlab.messages import keyword
from logitlab.models.averaged import Averaged
from logitlab.models.fitted import Fitted
from logitlab.present.standalone.prediction import prediction_of
from logitlab.present.standalone.python import Python
from logitlab.present.standalone.r import R
from logitlab.reading.cells import label
from logitlab.version import __version__
from logitlab.wording import listing, one_line, quoted

_SCRIPTS = {".py": Python, ".r": R}
_WORKBOOK = ".xlsx"
_LEVELS_LISTED = 30


def export(fitted: Fitted, path: PathLike, target: str | None = None) -> None:
    suffix = as_path(path).suffix.lower()
    if suffix not in (*_SCRIPTS, _WORKBOOK):
        raise OptionError(
            f"A model is exported as a workbook or as a function, so the name must end in .xlsx, .py or .R, and "
            f"{quoted(as_path(path).name)} does not."
        )
    if isinstance(target, str) and target == "group":
        raise NotApplicableError(
            f'An exported model predicts for a new group, so {keyword("target")} is "population" or "typical". For '
            "the groups that were fitted, use predict()."
        )
    chosen = read_target(fitted, target)
    try:
        with writing(path, [fitted.source]) as draft:
            prediction, description = prediction_of(fitted, chosen), _description(fitted, chosen, suffix)
            if suffix == _WORKBOOK:
                from logitlab.present.standalone.workbook import write_workbook

                write_workbook(draft, fitted.spec, prediction, description)
            else:
                draft.write_text(_SCRIPTS[suffix]().source(prediction, description), encoding="utf-8")
    except RecursionError:
        raise NotApplicableError(
            "A term of this formula is too long to be exported. Compute it as a column, and fit again."
        ) from None


def _description(fitted: Fitted, target: str, suffix: str) -> list[str]:
    """Paragraphs, of which the empty ones set the others apart."""
    in_workbook = suffix == _WORKBOOK
    doubts = [f"Warning: {note}" for note in fitted.notes if isinstance(note, Note) and note.doubt]
    parts = [
        [*_models(fitted), f"Exported by logitlab {__version__}."],
        _meaning(fitted, target),
        _use_of_workbook(fitted) if in_workbook else _use_of_function(fitted),
        [_column(fitted, name) for name in fitted.spec.sources],
        doubts,
    ]
    return [paragraph for part in parts if part for paragraph in (*part, "")][:-1]


def _models(fitted: Fitted) -> list[str]:
    if isinstance(fitted, Averaged):
        return [
            "A weighted average of these models.",
            *(line for own in fitted.members for line in _models(own.fitted)),
        ]
    return [f"Model: {one_line(fitted.spec.text)}, with the {fitted.link.name} link, by {fitted.method.title}."]


def _meaning(fitted: Fitted, target: str) -> list[str]:
    what = f"The result is the {fitted.mean_word} ({event_label(fitted.spec.formula.response, fitted.response)})"
    if fitted.is_timed:
        what += " over the whole interval"
    if fitted.has_group_effects:
        what += f", {Question(target).words(fitted)[0]}. No row gets the effect of its own group"
    sentences = [f"{what}."]
    if fitted.is_timed:
        sentences.append(f"An interval of 1 is {fitted.time_unit.span()}.")
    if fitted.uncertainty.averages_parameters:
        sentences.append(f"It is the mean over the {fitted.uncertainty.evaluations:,} posterior draws.")
    return [" ".join([*sentences, *fitted.population.assumptions])]


def _use_of_function(fitted: Fitted) -> list[str]:
    paragraphs = [
        "predict(frame) gives one result for each row of a data frame. It is missing where a value is missing, a level "
        "is unknown, or the fitted data say nothing of that combination of predictors. Nothing warns of a value "
        "outside the ranges below."
    ]
    if fitted.is_timed:
        column = fitted.options.roles.interval
        own = f"each row's {column} if the frame has that column, and otherwise " if isinstance(column, str) else ""
        paragraphs.append(
            f"The time to predict over is the argument interval, a number or a column's name. "
            f"By default it is {own}one unit."
        )
    return paragraphs


def _use_of_workbook(fitted: Fitted) -> list[str]:
    paragraphs = [
        "On the sheet Predict, type or paste your values under the yellow headings, in place of the example. The "
        "results are under the green headings, and the working under the grey ones. For more rows, copy a whole row "
        "and paste it below. If the results are empty, enable editing.",
        "A result is #N/A where a value is missing, a level is unknown, or the fitted data say nothing of that "
        "combination of predictors. The column extrapolated marks a value outside the ranges below. Type a "
        "percentage in the units of its range, without the % sign.",
    ]
    if fitted.is_timed:
        paragraphs.append("Each row needs its interval, the time to predict over.")
    if fitted.uncertainty.averages_parameters and fitted.has_group_effects:
        paragraphs.append("Averaging over groups under every draw takes seconds for each row, so fill only a few rows.")
    return paragraphs


def _column(fitted: Fitted, name: str) -> str:
    source = fitted.spec.sources[name]
    if isinstance(source, Labelled):
        return f"Column {name}: {listing(map(quoted, source.levels), _LEVELS_LISTED, 'or')}."
    kind = "a date, or the day of the year" if name in fitted.spec.formula.date_columns else "a number"
    extent = "" if source == ANY_VALUE else f", fitted from {label(source.low)} to {label(source.high)}"
    step = dict(fitted.options.roles.advance).get(name)
    moves = f" Give its value at the start; it grows by {label(step)} in each further unit of time." if step else ""
    return f"Column {name}: {kind}{extent}.{moves}"
