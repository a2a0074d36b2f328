"""The commands `from-coefficients` and `evaluate`, which make and score a model without its rows."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.cli.checking import Costs, Recall, Threshold, threshold_rule
from logitlab.cli.inputs import Data, Formula, Level, Reading, SavedModel, assignments, number_or_text
from logitlab.cli.outputs import Output, PicturedOutput
from logitlab.errors import OptionError
from logitlab.wording import quoted


def from_coefficients(
    formula: Formula,
    /,
    *,
    coef: Annotated[
        list[str],
        Parameter(help='TERM=NUMBER for each coefficient, as in "(Intercept)=-6.4"; or a file of terms and numbers.'),
    ],
    save: Annotated[Path, Parameter(help="Save the model to this JSON file.")],
    vcov: Annotated[
        str | None, Parameter(help="A file of the coefficients' covariance, with their names as its header.")
    ] = None,
    variances: Annotated[
        list[str] | None, Parameter(help="A grouping's variance (not its SD), as in stand=1.5. May be repeated.")
    ] = None,
    levels: Annotated[
        list[str] | None, Parameter(help="A factor's levels, the reference first: species=birch,pine. May be repeated.")
    ] = None,
    ranges: Annotated[
        list[str] | None, Parameter(help="The range that the equation was fitted to: dbh=3,40. May be repeated.")
    ] = None,
    link: Annotated[Literal["logit", "probit", "cloglog"], Parameter(help="The link function.")] = "logit",
    trials: Annotated[str | None, Parameter(help="The trials of the rows that it will be given.")] = None,
    interval: Annotated[
        str | None, Parameter(help="The time of those rows, in the equation's units: a column, or a number.")
    ] = None,
    survival: Annotated[bool | None, Parameter(help="The equation gives the probability of surviving.")] = None,
    out: Output = Output(),
) -> None:
    """Save a published equation as a model, to predict, calibrate or project with."""
    file = coef[0] if len(coef) == 1 and ("=" not in coef[0] or os.path.isfile(coef[0])) else None
    out.guard(file, vcov, save=save)
    fit = ll.from_coefficients(
        formula,
        _typed_coefficients(coef) if file is None else _listed_coefficients(file),
        None if vcov is None else _covariance(vcov),
        {name: _as_matrix(values) for name, values in (assignments("variances", variances, float) or {}).items()},
        assignments("levels", levels),
        link,
        ranges=assignments("ranges", ranges, float),
        trials=number_or_text(trials),
        interval=number_or_text(interval),
        survival=survival,
    )
    fit.save(save)
    out.show(fit.summary())


def _typed_coefficients(texts: list[str]) -> dict[str, float]:
    """A term may hold = and commas itself, so its number is what follows the last =."""
    pairs = [(term.strip(), number_or_text(value)) for text in texts for term, _, value in [text.rpartition("=")]]
    for text, (term, value) in zip(texts, pairs, strict=True):
        if not term or not isinstance(value, float):
            raise OptionError(f"--coef takes TERM=NUMBER with a decimal point, as in dbh=-0.12, not {quoted(text)}.")
    return _each_once(pairs)


def _listed_coefficients(path: str) -> dict[str, float]:
    from logitlab.design.used_rows import read_amounts

    table = ll.read_table(path)
    if table.shape[1] < 2:
        raise OptionError(
            "A file for --coef has a header, the terms in its first column and the numbers in its second."
        )
    column = "estimate" if "estimate" in table.columns else table.columns[1]
    return _each_once(list(zip(map(str, table.iloc[:, 0]), read_amounts(table, column), strict=True)))


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, float]:
    if len(dict(pairs)) < len(pairs):
        raise OptionError("--coef has a term twice. Give each once.")
    return dict(pairs)


def _covariance(path: str) -> Any:
    """A first column of the terms, as R and pandas write it, names the rows."""
    table = ll.read_table(path)
    return table.set_index(table.columns[0]) if table.shape[1] > len(table) else table


def _as_matrix(values: Any) -> Any:
    """Several effects have their variances, or their whole covariance row by row, which is symmetric."""
    import numpy as np

    side = int(np.size(values) ** 0.5)
    if side < 2 or side**2 != np.size(values):
        return values
    matrix = np.reshape(values, (side, side))
    return matrix if (matrix == matrix.T).all() else values


def evaluate(
    model: SavedModel,
    data: Data,
    /,
    *,
    threshold: Threshold = "0.5",
    recall: Recall = None,
    costs: Costs = None,
    by: Annotated[str | None, Parameter(help="A column by whose groups to give bias and AUC too.")] = None,
    target: Annotated[
        Literal["population", "typical", "group"], Parameter(help="With group terms: whose probability to score.")
    ] = "population",
    level: Level = 0.95,
    reading: Reading = Reading(),
    out: PicturedOutput = PicturedOutput(),
) -> None:
    """Score a saved model on a file that has the outcomes: AUC, classification, calibration and bias."""
    out.guard(model, data)
    fit = ll.load(model)
    table = data if os.path.isdir(data) else reading.for_model(fit).read(data, keep_codes=True)
    out.show(fit.evaluate(table, threshold_rule(threshold, recall, costs), by, target, level))
