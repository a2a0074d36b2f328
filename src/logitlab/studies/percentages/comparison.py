"""Linear against logistic regression for percentages, by the five methods of Zhao, Chen and Schaffner (2001)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.engine.grid import Grid, fitted_rows, levels_of, range_of
from logitlab.analysis.result import Result
from logitlab.analysis.selection.search import select
from logitlab.design.bases import weighted_quantiles
from logitlab.design.conditions import rows_where
from logitlab.design.sample import Sample, build_sample, learn_sample
from logitlab.errors import DataError, Note, OptionError, counted
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import fit_table
from logitlab.models.options import Options
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.basis import find_basis
from logitlab.numerics.statistics.smoothing import evenly
from logitlab.reading.table import Table

_MOST_SHOWN = 1500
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
    held = None if holdout is None else rows_where(table.frame, holdout, "holdout=")
    if held is not None and (held.all() or not held.any()):
        raise OptionError(
            f"holdout= takes {held.sum():,} of the {len(held):,} rows. Leave some to fit and some to score."
        )
    options = _with_equal_weights(formula, table, options)
    fitted = fit_table(formula, table if held is None else replace(table, frame=table.frame[~held]), options)
    return compare_with_linear(fitted, None if held is None else replace(table, frame=table.frame[held]), reduced)


def _with_equal_weights(formula: str, table: Table, options: Options) -> Options:
    """Proportions without trials need quasi dispersion to be fitted, which changes no prediction."""
    if options.roles.trials is not None or options.roles.weights is not None:
        return options
    quasi = replace(options, roles=replace(options.roles, quasi=True))
    return quasi if learn_sample(formula, table, quasi.roles).response.kind == "proportions" else options


def compare_with_linear(fitted: Fitted, held: Table | None, reduced: str | bool | None) -> LinearVsLogistic:
    if fitted.spec.formula.groups or fitted.spec.formula.offsets:
        raise OptionError(
            "A straight line has no counterpart of an offset or a group term. Remove it from the formula."
        )
    line, smaller = _least_squares(fitted.sample), _reduced(fitted, reduced)

    def compared(model: Fitted, rows: Table | None) -> Comparison:
        full, own = (_sample_of(fit, rows or fitted.table, fitted) for fit in (fitted, model))
        return _five_methods(
            full, full.design.times(line), model.link.probability(own.design.times(model.estimate.coef))
        )

    on_fitted, on_held = compared(fitted, None), None if held is None else compared(fitted, held)
    main, by_reduced = on_held or on_fitted, None if smaller is None else compared(smaller, held)
    notes = list(fitted.notes)
    if left_out := main.n - main.table.loc["n_in_factors"].min():
        notes.append(Note(f"The two factors leave out up to {counted(left_out, 'row')} observed or predicted at zero."))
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
        rows = replace(rows, frame=rows.frame.iloc[_sample_of(full, rows, full).table_rows])
    return (
        model.sample if rows is model.table else build_sample(model.spec, model.response, rows, model.options.roles)[0]
    )


def _least_squares(sample: Sample) -> Floats:
    """Every row weighs the same, whatever its trials."""
    basis = find_basis(sample.design, sample.intercept)
    products = basis.design.transposed_times(sample.weighted(sample.events / sample.trials))
    return np.asarray(basis.transform @ np.linalg.solve(basis.design.gram(sample.weights), products))


def _reduced(fitted: Fitted, reduced: str | bool | None) -> Fitted | None:
    if isinstance(reduced, str):
        smaller = fit_table(
            reduced, replace(fitted.table, frame=fitted.table.frame.iloc[fitted.sample.table_rows]), fitted.options
        )
        if (
            smaller.spec.formula.response != fitted.spec.formula.response
            or not smaller.spec.sources.keys() <= fitted.spec.sources.keys()
        ):
            raise DataError("The reduced formula must have the full one's response, and only predictors of it.")
        return smaller
    if (
        reduced is False
        or not fitted.method.comparable
        or (reduced is None and len(fitted.spec.terms) > _MOST_TERMS_UNASKED)
    ):
        return None
    return select(fitted).best


def _five_methods(sample: Sample, line: Floats, logistic: Floats) -> Comparison:
    observed, copies, clipped = sample.events / sample.trials, sample.frequencies, line.clip(0, 1)
    miss, clipped_miss, whole_miss = (np.abs(predicted - observed) for predicted in (logistic, clipped, line))
    closer, outside = miss < clipped_miss, clipped != line

    def count(rows: Any) -> float:
        total = float(copies[rows].sum())
        return int(total) if total % 1 == 0 else total

    # A row is left out if only clipping lets the line tie or win.
    n, excluded = count(slice(None)), count(~closer & (miss < whole_miss))
    table = pd.DataFrame(
        {name: _figures(own, observed, sample) for name, own in (("linear", clipped), ("logistic", logistic))}
    )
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


def _figures(predicted: Floats, observed: Floats, sample: Sample) -> dict[str, float]:
    errors, copies = predicted - observed, sample.frequencies
    low, q1, median, q3, high = weighted_quantiles(errors, np.linspace(0, 1, 5), sample.weights)
    (spread, shared), (_, own) = np.cov(observed, predicted, aweights=copies, bias=True)
    slope = shared / spread if spread else np.nan
    usable = (observed > 0) & (predicted > 0)
    ratios = np.log10(predicted[usable] / observed[usable])
    bias, accuracy = (
        10 ** np.average(own, weights=copies[usable]) if usable.any() else np.nan for own in (ratios, np.abs(ratios))
    )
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
        "n_in_factors": copies[usable].sum(),
        "n_zero_predictions_dropped": copies[(observed > 0) & (predicted <= 0)].sum(),
    }


def _conclusion(main: Comparison, held_out: bool, reduced: Comparison | None) -> str:
    (linear, logistic), table = main.table.loc["deviation"], main.table
    rows = "On the held-out rows" if held_out else "On the fitted rows"
    if abs(linear - logistic) <= 1e-9 * max(linear, 1e-9):
        return f"{rows} the two models predict alike: the sum of squared differences is {linear:.3g} for both."
    winner = "logistic" if logistic < linear else "linear"
    leads = [
        (main.percent_logistic_closer or 0) - 50,
        table.loc["range", "linear"] - table.loc["range", "logistic"],
        linear - logistic,
        table.loc["r2", "logistic"] - table.loc["r2", "linear"],
        table.loc["accuracy_factor", "linear"] - table.loc["accuracy_factor", "logistic"],
    ]
    wins = sum(lead > 0 if winner == "logistic" else lead < 0 for lead in leads)
    text = (
        f"{rows} the {winner} model has the smaller sum of squared differences ({min(linear, logistic):.3g} against "
        f"{max(linear, logistic):.3g}), and is the better by {wins} of the five methods."
    )
    if outside := main.n_linear_above_1 + main.n_linear_below_0:
        text += f" The linear model predicts outside 0 to 100% in {outside:,.10g} of {counted(main.n, 'row')}."
    if reduced is not None and abs((own := reduced.table.loc["deviation", "logistic"]) - logistic) > 1e-9 * logistic:
        verb = "beats" if own < linear else "does not beat"
        text += f" The reduced logistic model has {own:.3g}, so it {verb} the full linear one."
    return text


def _picture(fitted: Fitted, line: Floats) -> dict[str, Any]:
    """Both curves along the only predictor, or along the logistic model's linear predictor if there are several."""
    spec, sample, coef = fitted.spec, fitted.sample, fitted.estimate.coef
    numeric = [name for name in spec.sources if levels_of(spec, name) is None]
    if not spec.sources:
        return {"curves": None, "points": None}
    observed, some = sample.events / sample.trials, evenly(sample.rows, _MOST_SHOWN)
    if len(spec.sources) == 1 and numeric:
        name, span = numeric[0], range_of(spec, numeric[0])
        across, x = np.asarray(fitted_rows(fitted).columns[name]), np.linspace(span.low, span.high, 200)
        matrix = Grid.crossing(spec, {name: x.tolist()}).matrix
        straight, bent = matrix @ line, fitted.link.probability(matrix @ coef)
    else:
        name, across = f"{fitted.link.scale} from all predictors", sample.design.times(coef)
        x = np.linspace(across.min(), across.max(), 200)
        straight = np.zeros(200) + np.polyval(
            np.polyfit(across[some], sample.design.times(line)[some], 1 if np.ptp(across[some]) else 0), x
        )
        bent = fitted.link.probability(x)
    return {
        "curves": pd.DataFrame({"linear": straight, "logistic": bent}, pd.Index(x, name=name)),
        "points": pd.DataFrame(
            {"x": across[some], "share": observed[some], "trials": sample.weighted(sample.trials)[some]}
        ),
    }
