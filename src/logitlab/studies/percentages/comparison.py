"""Linear against logistic regression for percentages, by the five methods of Zhao, Chen and Schaffner (2001)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.answers import each_row
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.scenario import Scenario
from logitlab.analysis.result import Result
from logitlab.analysis.selection.search import select
from logitlab.design.bases import weighted_quantiles
from logitlab.design.conditions import rows_where
from logitlab.design.sample import Sample, build_sample, learn_sample
from logitlab.design.spec import levels_of
from logitlab.errors import DataError, NotApplicableError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.options import Options
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.reading.table import Table
from logitlab.wording import counted, listing

_MOST_SHOWN, _CURVE_POINTS = 1500, 200
# A stepwise search among more terms than this is run only when asked for.
_MOST_TERMS_UNASKED = 30


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The five methods on one set of rows. `table` has the columns `linear` and `logistic`."""

    table: pd.DataFrame
    n: float
    share_zero: float
    n_linear_above_1: float
    n_linear_below_0: float
    n_logistic_closer: float
    n_excluded: float
    percent_logistic_closer: float | None
    n_out_of_range_where_linear_wins: float
    predictions: pd.DataFrame = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class LinearVsLogistic(Comparison):
    """Its own figures are those of the `held_out` rows if there are any, and otherwise of the `fitted` ones.

    `reduced` compares the logistic model `reduced_fit` with the full linear one on those same rows.
    """

    title = "Linear against logistic regression"

    conclusion: str
    fitted: Comparison
    held_out: Comparison | None
    reduced: Comparison | None
    fit: Fitted
    reduced_fit: Fitted | None
    reduced_formula: str | None
    linear_coef: pd.Series
    curves: pd.DataFrame | None = field(repr=False)
    points: pd.DataFrame | None = field(repr=False)


def linear_vs_logistic(
    formula: str, table: Table, options: Options, holdout: Any, reduced: str | bool | None
) -> LinearVsLogistic:
    held = None if holdout is None else rows_where(table.frame, holdout, keyword("holdout"))
    if held is not None and (held.all() or not held.any()):
        raise OptionError(
            f"{keyword('holdout')} takes {held.sum():,} of the {len(held):,} rows. Leave some to fit and some to score."
        )
    options = _with_equal_weights(formula, table, options)
    if held is None:
        return compare_with_linear(fit_table(formula, table, options), None, reduced)
    fitted = fit_table(formula, table.take(np.flatnonzero(~held)), options)
    return compare_with_linear(fitted, table.take(np.flatnonzero(held)), reduced)


def _with_equal_weights(formula: str, table: Table, options: Options) -> Options:
    """Proportions without trials need quasi dispersion to be fitted, which changes no prediction."""
    if options.roles.trials is not None or options.roles.weights is not None or options.family.has_parameters:
        return options
    quasi = replace(options, roles=replace(options.roles, quasi=True))
    return quasi if learn_sample(formula, table, quasi.roles).response.kind == "proportions" else options


def compare_with_linear(fitted: Fitted, held: Table | None, reduced: str | bool | None) -> LinearVsLogistic:
    fitted.require_probabilities()
    if fitted.spec.formula.groups or fitted.spec.formula.offsets:
        raise OptionError(
            "A straight line has no counterpart of an offset or a group term. Remove it from the formula."
        )
    if fitted.spec.smooths:
        raise NotApplicableError(
            "A straight line has no counterpart of a smooth. Compare a curve of fixed flexibility, such as ns(x, 4)."
        )
    if fitted.is_timed or not fitted.population.fairly_sampled:
        raise NotApplicableError(
            "A straight line describes the rows as they are, and this model describes one unit of time or another "
            "population. Compare a plain fit."
        )
    line, smaller = _least_squares(fitted.sample), _reduced(fitted, reduced)

    def compared(model: Fitted, rows: Table | None) -> Comparison:
        full, own = (_sample_of(fit, rows or fitted.table, fitted) for fit in (fitted, model))
        logistic = each_row(model, Scenario.of_sample(own), "population").probability
        return _five_methods(full, full.design.times(line), logistic)

    on_fitted, on_held = compared(fitted, None), None if held is None else compared(fitted, held)
    main, by_reduced = on_held or on_fitted, None if smaller is None else compared(smaller, held)
    notes = list(fitted.notes)
    if left_out := main.n - main.table.loc["n_in_shared_factors"].min():
        text = (
            f"The factors on shared rows leave out {counted(left_out, 'row')} observed at zero, or predicted at zero "
            "by either model."
        )
        notes.append(Note(text, "zeros_left_out"))
    return LinearVsLogistic(
        **{name: value for name, value in vars(main).items() if name != "notes"},
        conclusion=_conclusion(main, held is not None, by_reduced),
        fitted=on_fitted,
        held_out=on_held,
        reduced=by_reduced,
        fit=fitted,
        reduced_fit=smaller,
        reduced_formula=None if smaller is None else smaller.spec.text,
        linear_coef=pd.Series(line, pd.Index(fitted.spec.names, name="term"), name="coef"),
        **_picture(fitted, line),
        notes=tuple(notes),
    )


def _sample_of(model: Fitted, rows: Table, full: Fitted) -> Sample:
    """The model's design on those of the rows that the full model can use."""
    if model is not full:
        rows = rows.take(_sample_of(full, rows, full).table_rows)
    if rows is model.table:
        return model.sample
    with rows.numbering_rows():
        return build_sample(model.spec, model.response, rows, model.options.roles)[0]


def _least_squares(sample: Sample) -> Floats:
    """Every row weighs the same, whatever its trials."""
    basis = find_basis(sample.design, sample.intercept)
    products = basis.design.transposed_times(sample.weighted(sample.events / sample.trials))
    return np.asarray(basis.transform @ np.linalg.solve(basis.design.gram(sample.weights), products))


def _reduced(fitted: Fitted, reduced: str | bool | None) -> Fitted | None:
    if isinstance(reduced, str):
        smaller = fit_table(reduced, fitted.table.take(fitted.sample.table_rows), fitted.options)
        same_response = smaller.spec.formula.response == fitted.spec.formula.response
        if not same_response or not smaller.spec.sources.keys() <= fitted.spec.sources.keys():
            raise DataError("The reduced formula must have the full one's response, and only predictors of it.")
        return smaller
    wanted = len(fitted.spec.terms) <= _MOST_TERMS_UNASKED if reduced is None else reduced
    return select(fitted).best if wanted and fitted.method.compared_by == "likelihood" else None


def _five_methods(sample: Sample, line: Floats, logistic: Floats) -> Comparison:
    observed, copies, clipped = sample.events / sample.trials, sample.frequencies, line.clip(0, 1)
    miss, clipped_miss, whole_miss = (np.abs(predicted - observed) for predicted in (logistic, clipped, line))
    closer, outside = miss < clipped_miss, clipped != line

    def count(rows: Any) -> float:
        total = float(copies[rows].sum())
        return int(total) if total % 1 == 0 else total

    # A row is left out if only clipping lets the line tie or win.
    n, excluded = count(slice(None)), count(~closer & (miss < whole_miss))
    usable = (observed > 0) & (clipped > 0) & (logistic > 0)
    predictions = {"linear": clipped, "logistic": logistic}
    table = pd.DataFrame({name: _figures(own, observed, usable, sample) for name, own in predictions.items()})
    some = evenly(sample.rows, _MOST_SHOWN)
    return Comparison(
        table.rename_axis("measure"),
        n,
        count(observed == 0) / n,
        count(line > 1),
        count(line < 0),
        count(closer),
        excluded,
        100 * count(closer) / (n - excluded) if n > excluded else None,
        count(outside & ~closer),
        pd.DataFrame({"observed": observed[some], "linear": line[some], "logistic": logistic[some]}),
    )


def _figures(predicted: Floats, observed: Floats, usable: Mask, sample: Sample) -> dict[str, float]:
    """The factors are ratios, so they leave out zeros. The shared ones use only the rows `usable` for both models."""
    errors, copies = predicted - observed, sample.frequencies
    low, q1, median, q3, high = weighted_quantiles(errors, np.linspace(0, 1, 5), sample.weights)
    (spread, shared), (_, own) = np.cov(observed, predicted, aweights=copies, bias=True)
    slope = shared / spread if spread else np.nan

    def factors(rows: Mask) -> tuple[float, float]:
        if not rows.any():
            return np.nan, np.nan
        logs = np.log10(predicted[rows] / observed[rows])
        return 10 ** np.average(logs, weights=copies[rows]), 10 ** np.average(np.abs(logs), weights=copies[rows])

    positive = (observed > 0) & (predicted > 0)
    (bias, accuracy), (shared_bias, shared_accuracy) = factors(positive), factors(usable)
    return {
        "min": low,
        "q1": q1,
        "median": median,
        "mean": np.average(errors, weights=copies),
        "q3": q3,
        "max": high,
        "range": high - low,
        "iqr": q3 - q1,
        "deviation": np.sum(copies * errors**2),
        "intercept": np.average(predicted, weights=copies) - slope * np.average(observed, weights=copies),
        "slope": slope,
        "r2": slope * shared / own if own > 1e-30 else np.nan,
        "bias_factor": bias,
        "accuracy_factor": accuracy,
        "n_in_factors": copies[positive].sum(),
        "n_zero_predictions_dropped": copies[(observed > 0) & (predicted <= 0)].sum(),
        "shared_bias_factor": shared_bias,
        "shared_accuracy_factor": shared_accuracy,
        "n_in_shared_factors": copies[usable].sum(),
    }


def _conclusion(main: Comparison, held_out: bool, reduced: Comparison | None) -> str:
    linear, logistic = main.table.loc["deviation"]
    rows = "On the held-out rows" if held_out else "On the fitted rows"
    if abs(linear - logistic) <= 1e-9 * max(linear, 1e-9):
        return f"{rows} the two models predict alike: the sum of squared differences is {linear:.3g} for both."
    winner, loser = ("logistic", "linear") if logistic < linear else ("linear", "logistic")
    methods, (ahead, behind) = _faults_by_method(main), (1, 0) if logistic < linear else (0, 1)
    wins = sum(all(fault[ahead] < fault[behind] for fault in measures.values()) for measures in methods)
    lost = [name for measures in methods for name, fault in measures.items() if fault[behind] < fault[ahead]]
    text = (
        f"{rows} the {winner} model has the smaller sum of squared differences ({min(linear, logistic):.3g} against "
        f"{max(linear, logistic):.3g}), and is the better on every measure in {wins} of the five methods."
    )
    if lost:
        text += f" The {loser} model is the better in {listing(lost, most=12)}."
    if outside := main.n_linear_above_1 + main.n_linear_below_0:
        text += f" The linear model predicts outside 0 to 100% in {outside:,.10g} of {counted(main.n, 'row')}."
    if reduced is not None and abs((own := reduced.table.loc["deviation", "logistic"]) - logistic) > 1e-9 * logistic:
        verb = "beats" if own < linear else "does not beat"
        text += f" The reduced logistic model has {own:.3g}, so it {verb} the full linear one."
    return text


def _faults_by_method(comparison: Comparison) -> list[dict[str, Floats]]:
    """For each method, its measures of the linear and the logistic model, turned so that less is better."""
    rows = dict(zip(comparison.table.index, comparison.table.to_numpy(), strict=True))
    closer = 50.0 if comparison.percent_logistic_closer is None else comparison.percent_logistic_closer
    bias, accuracy = np.abs(np.log(rows["shared_bias_factor"])), rows["shared_accuracy_factor"]
    return [
        {"the share of closer predictions": np.array([closer, 100 - closer])},
        {"the range of errors": rows["range"], "their interquartile range": rows["iqr"]},
        {"the sum of squares": rows["deviation"]},
        {"the intercept": np.abs(rows["intercept"]), "the slope": np.abs(rows["slope"] - 1), "R²": 1 - rows["r2"]},
        {"the bias factor": bias, "the accuracy factor": accuracy},
    ]


def _picture(fitted: Fitted, line: Floats) -> dict[str, Any]:
    """Both curves along the only predictor.

    With several, the axis is the logistic model's linear predictor. The linear model is no curve along that, so its
    predictions are a column of the points.
    """
    spec, sample = fitted.spec, fitted.sample
    if not spec.sources:
        return {"curves": None, "points": None}
    some, name = evenly(sample.rows, _MOST_SHOWN), next(iter(spec.sources))
    points = {"share": (sample.events / sample.trials)[some], "trials": sample.weighted(sample.trials)[some]}
    if len(spec.sources) == 1 and levels_of(spec, name) is None:
        across = np.asarray(fitted.used_columns().columns[name])
        x = np.linspace(across.min(), across.max(), _CURVE_POINTS)
        grid = Grid.crossing(fitted, {name: x.tolist()}).scenario()
        curves = {
            "linear": grid.predictors.design.times(line),
            "logistic": each_row(fitted, grid, "population").probability,
        }
    else:
        name, across = f"{fitted.link.scale} from all predictors", sample.design.times(fitted.estimate.coef)
        x = np.linspace(across.min(), across.max(), _CURVE_POINTS)
        curves, points["linear"] = {"logistic": fitted.link.probability(x)}, sample.design.times(line)[some]
    return {
        "curves": pd.DataFrame(curves, pd.Index(x, name=name)),
        "points": pd.DataFrame({"x": across[some]} | points),
    }
