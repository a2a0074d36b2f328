"""Checks of a model's terms: curvature, collinearity, and how much they explain."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.inference.limits import uses_likelihood
from logitlab.design.advancing import columns_by_unit
from logitlab.design.coding import Shape
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import Term, Terms
from logitlab.design.syntax import Node
from logitlab.errors import LogitlabError
from logitlab.models.allowance import Directions
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.resampling import failure_of
from logitlab.models.statistics import null_loglik
from logitlab.models.uncertainty.uncertainty import group_sd
from logitlab.numerics.advancing.design import if_moving
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.runtime.threads import in_threads
from logitlab.numerics.statistics.distributions import chi_squared_p

# Rows times squared columns beyond which a square is tested by its score, and not by refitting.
_MOST_REFIT_WORK = 5e6


def straight_variables(fitted: Fitted) -> list[Node]:
    """The numeric variables that enter as a line: one column each, and no other variable of the same data."""
    spec = fitted.spec
    variables = Terms(True, spec.live_terms).variables
    uses = Counter(name for node in variables for name in node.columns)
    single = (node for node in variables if spec.shapes[node.label] == Shape(("",), is_factor=False))
    return [node for node in single if all(uses[name] == 1 for name in node.columns)]


def curvature(fitted: Fitted, observed: Observed, overdispersed: bool) -> pd.DataFrame:
    """The test of adding each variable's square. If the data are `overdispersed`, it allows for that."""
    nodes = straight_variables(fitted)
    rows = fitted.used_columns({name for node in nodes for name in node.columns})
    rows = columns_by_unit(rows, fitted.options.roles.advance, fitted.sample.design)
    observed = observed if observed.unit_eta is None else observed.per_unit()

    def test(node: Node) -> tuple[float, float]:
        evaluator = Evaluator(rows.columns, rows.count, rows.positions, fitted.spec.constants)
        values = np.asarray(evaluator.variable(node))
        centre = values.mean() if observed.sample.intercept else 0.0
        square = ((values - centre) / (values.std() or 1.0)) ** 2
        return _test_of_column(fitted, observed, square, overdispersed)

    results = map(test, nodes) if fitted.estimate.groups else in_threads(test, nodes)
    table = pd.DataFrame(
        list(results), pd.Index([node.label for node in nodes], name="term"), ["statistic", "p"], float
    )
    return table.dropna().assign(df=1)[["statistic", "df", "p"]]


def _test_of_column(fitted: Fitted, observed: Observed, column: Floats, overdispersed: bool) -> tuple[float, float]:
    sample, estimate, design = observed.sample, fitted.estimate, observed.basis.design
    weights = sample.weighted(observed.information)
    left = column - design.times(observed.root @ (design.transposed_times(weights * column) @ observed.root))
    information = float(np.einsum("i,i,i", weights, left, left))
    if information <= 1e-9 * np.einsum("i,i,i", weights, column, column):
        return np.nan, np.nan
    score = float(np.einsum("i,i", sample.weighted(observed.row_terms.score), left))
    independent = not fitted.has_dependent_rows
    is_large = sample.rows * design.width**2 > _MOST_REFIT_WORK
    if independent and (is_large or fitted.method.compared_by != "likelihood"):
        return _by_score(observed, score**2 / information, overdispersed or fitted.options.roles.quasi)
    try:
        larger = _with_column(fitted, column, quasi=overdispersed and independent)
    except LogitlabError as error:
        failure_of(error)
        return _by_score(observed, score**2 / information, overdispersed) if independent else (np.nan, np.nan)
    statistic = (larger.coef[-1] / larger.se[-1]) ** 2
    added = Directions(np.eye(len(larger.coef))[-1:], larger.root[-1:])
    by_ratio = uses_likelihood(fitted) and not fitted.method.penalized
    if by_ratio and larger.loglik is not None and estimate.loglik is not None:
        statistic = max(2 * (larger.loglik - estimate.loglik), 0.0) / larger.dispersion
        if larger.allowance is not None:
            wald, reference = larger.allowance.for_ratio(added, statistic)
            return float(statistic), float(reference.joint_p(wald, 1))
    return float(statistic), float(larger.reference(added).p(np.sqrt([statistic]))[0])


def _with_column(fitted: Fitted, column: Floats, quasi: bool) -> Estimate:
    sample, estimate = fitted.sample, fitted.estimate
    method = fitted.method.for_refits(estimate).quick_stand_in(bool(sample.groups))
    options = fitted.options.with_method(method, quasi=quasi or fitted.options.roles.quasi)
    root = np.vstack([estimate.root, estimate.root[:1]])
    start = replace(estimate, coef=np.append(estimate.coef, 0.0), root=root, draws=None)
    moving = if_moving(sample.design)
    wider = sample.design.appended(column[None]) if moving is None else moving.with_moving_column(column)
    return refit(replace(sample, design=wider), options, start)


def _by_score(observed: Observed, statistic: float, scaled: bool) -> tuple[float, float]:
    df = observed.sample.nobs - observed.coefficients - 1
    if not scaled or df < 1:
        return statistic, float(chi_squared_p(statistic, 1))
    statistic /= max(observed.pearson_statistic - statistic, 1e-300) / df
    return statistic, float(chi_squared_p(statistic, 1, df))


def inflation(fitted: Fitted) -> pd.DataFrame:
    """Fox and Monette's (1992) generalized VIF of each term, from the coefficients' correlations."""
    return _inflation(
        fitted, {term.label: fitted.spec.columns_of(term) for term in fitted.spec.terms if term.smooth is None}
    )


def inflation_among_predictors(fitted: Fitted) -> pd.DataFrame:
    """The same without interactions and powers, and with the terms of one predictor under the first of them.

    A term is bound to be collinear with its own square or interaction, and no harm comes of that. Smooths have a check
    of their own.
    """
    spec, blocks = fitted.spec, defaultdict[tuple[str, ...], list[Term]](list)
    for term in spec.live_terms:
        if term.smooth is None and not any(term.needs(other) for other in spec.live_terms):
            blocks[term.columns].append(term)
    columns = {terms[0].label: np.concatenate([spec.columns_of(term) for term in terms]) for terms in blocks.values()}
    return _inflation(fitted, columns)


def _inflation(fitted: Fitted, blocks: Mapping[str, Ints]) -> pd.DataFrame:
    """In the model that has only the intercept and these blocks of columns."""
    estimate, rows = fitted.estimate, {}
    blocks = {name: columns for name, columns in blocks.items() if len(columns)}
    fixed = fitted.spec.formula.fixed
    first = 1 if fixed.intercept else 0
    if len(blocks) > 1 and (fixed.intercept or fixed.within_sets) and (estimate.se[first:] > 0).all():
        # R = U U', whose inverse comes from the root without squaring its condition.
        units = estimate.root / np.maximum(estimate.se, 1e-300)[:, None]
        present = np.sort(np.concatenate(list(blocks.values())))
        absent = np.linalg.qr(units[np.setdiff1d(np.arange(first, len(units)), present)].T).Q
        units = units[present] - units[present] @ absent @ absent.T
        inverse = np.linalg.pinv(units, rcond=1e-14).T
        for name, columns in blocks.items():
            own = np.searchsorted(present, columns)
            singular = (np.linalg.svd(part[own], compute_uv=False) for part in (units, inverse))
            gvif = float(np.prod(math.prod(singular)) ** 2)
            rows[name] = (gvif, len(columns), gvif ** (0.5 / len(columns)))
    return pd.DataFrame.from_dict(rows, "index", columns=["gvif", "df", "gvif_adjusted"]).rename_axis("term")


def pseudo_r2(fitted: Fitted, observed: Observed) -> pd.Series:
    """Independent trials are written out. With group terms, Nakagawa and Schielzeth's two, on the latent scale."""
    sample, estimate, probability = observed.sample, fitted.estimate, observed.probability
    events, trials = sample.weighted(sample.events), sample.weighted(sample.trials)
    total, share = trials.sum(), events.sum() / trials.sum()
    fixed = sample.design.times(estimate.coef, sample.offset)
    explained = np.average((fixed - np.average(fixed, weights=trials)) ** 2, weights=trials)
    latent = fitted.latent_variance
    if sample.groups:
        grouped = np.average(group_sd(sample.groups, [group.factor for group in estimate.groups]) ** 2, weights=trials)
        whole = explained + grouped + latent
        return pd.Series({"marginal": explained / whole, "conditional": (explained + grouped) / whole}, name="r2")
    if not fitted.family.independent_trials:
        return _r2_of_shares(observed, explained / (explained + latent))
    link, exposure = observed.outcome.link, observed.outcome.exposure
    outcome = observed.family.outcome(link, sample.events, sample.trials, sample.offset, exposure, sample.weights)
    loglik, null = outcome.row_terms(observed.eta).loglik.sum(), null_loglik(observed.family, outcome, sample.intercept)
    brier = np.sum(events * (1 - probability) ** 2 + (trials - events) * probability**2) / total
    cox_snell = -np.expm1(2 * (null - loglik) / total)
    measures = {
        "mcfadden": 1 - loglik / null,
        "mcfadden_adjusted": 1 - (loglik - estimate.effective_coefficients) / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -np.expm1(2 * null / total),
        "tjur": np.average(probability, weights=events) - np.average(probability, weights=trials - events),
        "efron": 1 - brier / (share * (1 - share)),
        "mckelvey_zavoina": explained / (explained + latent),
    }
    return pd.Series(measures, name="r2")


def _r2_of_shares(observed: Observed, on_latent_scale: float) -> pd.Series:
    """Efron's is the share of the variance of the rows' observed shares that the model explains."""
    sample = observed.sample
    shares, weights = sample.events / sample.trials, sample.weighted(sample.trials)
    left, whole = (
        np.average((shares - own) ** 2, weights=weights)
        for own in (observed.probability, np.average(shares, weights=weights))
    )
    return pd.Series({"efron": 1 - left / whole if whole else np.nan, "mckelvey_zavoina": on_latent_scale}, name="r2")
