"""Residuals and checks of a fit with strata()."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from logitlab.analysis.checks import problems, terms
from logitlab.analysis.checks.problems import ALARM, CheckProblem
from logitlab.analysis.inference.limits import uses_likelihood
from logitlab.analysis.result import Result
from logitlab.arguments import require_count
from logitlab.design.columns import find_column
from logitlab.design.expressions import Evaluator
from logitlab.errors import LogitlabError
from logitlab.models.allowance import Directions
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of, refit
from logitlab.models.methods.conditional import MatchedProblem
from logitlab.models.resampling import failure_of
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.given_total import given_totals
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.statistics.distributions import chi_squared_p
from logitlab.wording import counted, listing

_MOST_LISTED = 5
_SHAPE = "shape of the linear predictor"


@dataclass(frozen=True, repr=False, eq=False)
class SetResiduals(Result):
    """`table` has a row for each row of the data: its `fitted` probability within its set, and the `response` and
    `pearson` residuals. `sets` has each set's `deviance`, `leverage` and `cooks_distance`, under its labels."""

    table: pd.DataFrame
    sets: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class SetCheck(Result):
    """`problems` lists what is wrong, worst first. `table` has the tests of fit, and `curvature` those of squares.
    `influential` has the sets with the largest Cook's distances. `binned` sets the share of cases among rows
    beside their probability within their sets."""

    problems: list[CheckProblem]
    table: pd.DataFrame
    curvature: pd.DataFrame
    vif: pd.DataFrame
    influential: pd.DataFrame
    binned: pd.DataFrame
    r2: pd.Series
    events_per_coefficient: float | None
    sets: pd.DataFrame = field(repr=False)


def _linear_predictor(fitted: Fitted) -> Floats:
    """In the order of the layout."""
    sample = fitted.sample
    return sample.informative_design.times(fitted.estimate.coef, sample.informative_offset)


def _probabilities(fitted: Fitted) -> Floats:
    layout = fitted.sample.layout
    return layout.unsorted(given_totals(layout.counts, _linear_predictor(fitted)).probability)


def residuals(fitted: Fitted) -> SetResiduals:
    sample, frame, probability = fitted.sample, fitted.table.frame, _probabilities(fitted)
    response = sample.events / sample.trials - probability
    pearson = response * np.sqrt(sample.trials / np.maximum(probability * (1 - probability), 1e-300))
    values = np.full((len(frame), 3), np.nan)
    values[sample.table_rows] = np.column_stack([probability, response, pearson])
    return SetResiduals(pd.DataFrame(values, frame.index, ["fitted", "response", "pearson"]), _influence(fitted))


def _influence(fitted: Fitted) -> pd.DataFrame:
    """Cook's distance is that of one step of Newton's method without the set, with its leverage as one number."""
    sample, problem, layout = fitted.sample, problem_of(fitted), fitted.sample.layout
    assert isinstance(problem, MatchedProblem)
    counts, width = layout.counts, sample.design.width
    leverage, distance = np.zeros((2, counts.count))
    if width:
        point = problem.basis.to_working(fitted.estimate.coef)
        root = inverse_root(problem.expected(point)[2])
        assert root is not None
        totals = problem.by_sets(point, np.arange(counts.count, dtype=np.int32)).totals(root)
        leverage = totals.leverages
        distance = np.sum((totals.scores @ root) ** 2, axis=1) / width / np.maximum(1 - leverage / width, 1e-8) ** 2
    rows, strata = sample.table_rows[layout.first_cases], fitted.spec.formula.strata
    labels = pd.DataFrame({name: find_column(fitted.table.frame, name).array.take(rows) for name in strata})
    columns = {
        "rows": np.diff(counts.starts),
        "cases": counts.cases,
        "deviance": np.maximum(-2 * given_totals(counts, _linear_predictor(fitted)).loglik, 0.0),
        "leverage": leverage,
        "cooks_distance": distance,
    }
    return pd.DataFrame(columns, labels.set_index(list(strata)).index)


def check(fitted: Fitted, groups: int) -> SetCheck:
    bins, probability, sets = require_count("groups", groups, 3, 1000), _probabilities(fitted), _influence(fitted)
    # A sandwich from few clusters has chance correlations, which would pass for collinearity.
    plain = replace(fitted, estimate=refit(fitted.sample, fitted.options.for_refits(fitted.estimate), fitted.estimate))
    curvature, shape, inflation = _curvature(fitted), _test_of_shape(fitted), terms.inflation(plain)
    odd_rows, outlier_p = _least_likely(fitted, probability)
    found = [*_outliers(odd_rows, outlier_p), *problems.curves(fitted, curvature)]
    found = sorted(found, key=lambda problem: problem.p or 0.0) or list(_lack_of_fit(shape[1]))
    tests = {_SHAPE: (*shape,), "least likely row": (np.nan, outlier_p)}
    table = pd.DataFrame.from_dict(tests, "index", columns=["statistic", "p"]).rename_axis("test")
    width, comparisons = len(fitted.estimate.coef), fitted.sample.layout.comparisons
    return SetCheck(
        [*found, *_too_few_cases(comparisons, width), *problems.collinear(plain)],
        table,
        curvature,
        inflation,
        sets.nlargest(_MOST_LISTED, "cooks_distance"),
        _binned(fitted, probability, bins),
        pseudo_r2(fitted),
        comparisons / width if width else None,
        sets,
        notes=tuple(problems.harmless_inflation(plain, inflation)),
    )


def pseudo_r2(fitted: Fitted) -> pd.Series:
    """McFadden's, against a model that has only the offset."""
    figures = fitted.statistics
    assert figures.deviance is not None
    assert figures.null_deviance is not None
    deviances = {"mcfadden": figures.deviance, "mcfadden_adjusted": figures.deviance + 2 * figures.parameters}
    return 1 - pd.Series(deviances, name="r2") / figures.null_deviance


def _test_of_column(fitted: Fitted, column: Floats) -> tuple[float, float]:
    """The fit's usual test of one more column: by the likelihood ratio, or by Wald's method if errors are clustered."""
    sample, estimate = fitted.sample, fitted.estimate
    start = replace(estimate, coef=np.append(estimate.coef, 0.0))
    try:
        larger = refit(replace(sample, design=sample.design.appended(column[None])), fitted.options, start)
    except LogitlabError as error:
        failure_of(error)
        return np.nan, np.nan
    if uses_likelihood(fitted):
        statistic = max(2 * ((larger.loglik or 0.0) - (estimate.loglik or 0.0)), 0.0)
        return statistic, float(chi_squared_p(statistic, 1))
    ratio, added = larger.coef[-1:] / larger.se[-1:], Directions(np.eye(len(larger.coef))[-1:], larger.root[-1:])
    return float(ratio[0] ** 2), float(larger.reference(added).p(ratio)[0])


def _curvature(fitted: Fitted) -> pd.DataFrame:
    nodes, rows = terms.straight_variables(fitted), fitted.used_columns()
    evaluator, tests = Evaluator(rows.columns, rows.count, rows.positions, fitted.spec.constants), {}
    for node in nodes:
        values = np.asarray(evaluator.variable(node))
        tests[node.label] = _test_of_column(fitted, ((values - values.mean()) / (values.std() or 1.0)) ** 2)
    table = pd.DataFrame.from_dict(tests, "index", float, ["statistic", "p"]).rename_axis("term")
    return table.dropna().assign(df=1)[["statistic", "df", "p"]]


def _test_of_shape(fitted: Fitted) -> tuple[float, float]:
    """Pregibon's test of the link: adding the square of the linear predictor, centred within each set."""
    layout, eta = fitted.sample.layout, _linear_predictor(fitted)
    counts = layout.counts
    centred = eta - (counts.sums(counts.trials * eta) / counts.sizes)[counts.codes]
    return _test_of_column(fitted, layout.unsorted(centred.round(12) ** 2))


def _least_likely(fitted: Fitted, probability: Floats) -> tuple[list[int], float]:
    """The numbers of the rows whose outcome is too unlikely, and the p-value of the worst.

    That is the expected number of rows with an outcome as unlikely, which bounds the probability of any.
    """
    sample = fitted.sample
    rarer = np.minimum(probability, 1 - probability)
    rising = np.argsort(rarer)
    expected = np.cumsum((rarer * sample.weighted(sample.trials))[rising])
    p = np.minimum(expected[np.searchsorted(rarer[rising], rarer, "right") - 1], 1.0)
    p[~np.where(probability < 0.5, sample.events > 0, sample.events < sample.trials)] = 1.0
    odd = np.flatnonzero(p < ALARM["outlier"])
    return fitted.row_numbers[odd[np.argsort(p[odd])]].tolist(), float(p.min())


def _outliers(rows: list[int], p: float) -> Iterator[CheckProblem]:
    if rows:
        yield CheckProblem(
            "outlier",
            f"The model all but rules out the outcome of {'row' if len(rows) == 1 else 'rows'} {listing(rows)} "
            f"({problems.p_words(p)}).",
            "Check for a recording error, and see what changes in a fit without that set.",
            p,
        )


def _lack_of_fit(p: float) -> Iterator[CheckProblem]:
    if p < ALARM["lack of fit"]:
        yield CheckProblem(
            "lack of fit",
            f"The odds within sets do not rise with the linear predictor as the model says ({problems.p_words(p)}).",
            "Look for a missing interaction or curve.",
            p,
        )


def _too_few_cases(cases: float, coefficients: int) -> Iterator[CheckProblem]:
    if cases < problems.EVENTS_PER_COEFFICIENT * coefficients:
        yield CheckProblem(
            "few events",
            f"There are only {counted(round(cases), 'case')} for {counted(coefficients, 'coefficient')}, under "
            f"{problems.EVENTS_PER_COEFFICIENT} each, so estimates tend to be too large.",
            "Use fewer terms.",
        )


def _binned(fitted: Fitted, probability: Floats, bins: int) -> pd.DataFrame:
    """Each bin has about the same number of expected cases."""
    sample = fitted.sample
    trials = sample.weighted(sample.trials)
    rows = pd.DataFrame({"n": trials, "fitted": trials * probability, "observed": sample.weighted(sample.events)})
    rows = rows.assign(se=rows["fitted"] * (1 - probability)).groupby(probability.round(12)).sum()
    middles = (rows["fitted"].cumsum() - rows["fitted"] / 2) / rows["fitted"].sum()
    table = rows.groupby(np.minimum(np.floor(middles * bins), bins - 1)).sum().reset_index(drop=True)
    table["se"] = np.sqrt(table["se"])
    table[["fitted", "observed", "se"]] = table[["fitted", "observed", "se"]].div(table["n"], axis=0)
    return table
