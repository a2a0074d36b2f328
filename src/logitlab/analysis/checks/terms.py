"""Checks of a model's terms: curvature, collinearity, and how much they explain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.analysis.chances import group_sd
from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.engine.grid import fitted_rows, values_of
from logitlab.analysis.inference.limits import uses_likelihood
from logitlab.design.syntax import Node
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.models.multilevel.likelihood import Laplace
from logitlab.models.options import with_fixed_nodes
from logitlab.models.resampling import failure_of
from logitlab.models.statistics import null_loglik
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.objective import Outcome
from logitlab.numerics.runtime.threads import in_threads
from logitlab.numerics.statistics.distributions import chi_squared_p

# The variance of the latent error under each link.
LATENT_VARIANCE = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
# Rows times squared columns beyond which a square is tested by its score, and not by refitting.
_MOST_REFIT_WORK = 5e6


def straight_variables(fitted: Fitted) -> list[Node]:
    """The numeric variables that enter as a line: one column each, and no other variable of the same data."""
    spec, variables = fitted.spec, fitted.spec.formula.fixed.variables
    uses = [name for node in variables for name in node.columns]
    single = (
        node
        for node in variables
        if spec.shapes[node.label].suffixes == ("",) and not spec.shapes[node.label].is_factor
    )
    return [node for node in single if all(uses.count(name) == 1 for name in node.columns)]


def curvature(fitted: Fitted, observed: Observed, overdispersed: bool) -> pd.DataFrame:
    """The test of adding each variable's square. If the data are `overdispersed`, it allows for that."""
    nodes = straight_variables(fitted)
    rows = fitted_rows(fitted, {name for node in nodes for name in node.columns})

    def test(node: Node) -> tuple[float, float]:
        values = np.asarray(values_of(fitted.spec, rows.columns, rows.count, [node])[node.label])
        square = ((values - values.mean() * observed.sample.intercept) / (values.std() or 1.0)) ** 2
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
    scores = sample.weighted(observed.pearson * np.sqrt(observed.information)) * left
    independent = not sample.groups and sample.clusters is None
    if independent and (
        sample.rows * design.width**2 > _MOST_REFIT_WORK or estimate.draws is not None or not fitted.method.comparable
    ):
        return _by_score(observed, scores, information, overdispersed or fitted.options.roles.quasi)
    options = with_fixed_nodes(fitted.options, estimate)
    if estimate.draws is not None:  # A sampler's run for each predictor would take too long.
        options = replace(options, method=Laplace())
    if overdispersed and independent:
        options = replace(options, roles=replace(options.roles, quasi=True))
    start = replace(
        estimate, coef=np.append(estimate.coef, 0.0), root=np.vstack([estimate.root, estimate.root[:1]]), draws=None
    )
    try:
        larger = refit(replace(sample, design=sample.design.appended(column[None])), options, start)
    except LogitlabError as error:
        failure_of(error)
        return _by_score(observed, scores, information, overdispersed) if independent else (np.nan, np.nan)
    statistic = (larger.coef[-1] / larger.se[-1]) ** 2
    if (
        uses_likelihood(fitted)
        and not fitted.method.penalized
        and larger.loglik is not None
        and estimate.loglik is not None
    ):
        statistic = max(2 * (larger.loglik - estimate.loglik), 0.0) / larger.dispersion
    return float(statistic), float(chi_squared_p(statistic, 1, larger.df))


def _by_score(observed: Observed, scores: Floats, information: float, scaled: bool) -> tuple[float, float]:
    sample, statistic = observed.sample, float(scores.sum() ** 2 / information)
    df = sample.nobs - sample.design.width - 1
    if not scaled or df < 1:
        return statistic, float(chi_squared_p(statistic, 1))
    statistic /= max(float(sample.weighted(observed.pearson**2).sum()) - statistic, 1e-300) / df
    return statistic, float(chi_squared_p(statistic, 1, df))


def inflation(fitted: Fitted) -> pd.DataFrame:
    """Fox and Monette's (1992) generalized VIF of each term, from the coefficients' correlations."""
    spec, first = fitted.spec, int(fitted.spec.coding.intercept)
    terms = [(term.label, spec.columns_of(term) - first) for term in spec.terms if len(spec.columns_of(term))]
    rows = {}
    if len(terms) > 1 and first and (fitted.estimate.se[first:] > 0).all():
        # R = U U', whose inverse comes from the root without squaring its condition.
        units = fitted.estimate.root[first:] / fitted.estimate.se[first:, None]
        inverse = np.linalg.pinv(units, rcond=1e-14).T
        for name, columns in terms:
            gvif = float(np.prod(np.linalg.svd(units[columns])[1] * np.linalg.svd(inverse[columns])[1]) ** 2)
            rows[name] = (gvif, len(columns), gvif ** (0.5 / len(columns)))
    return pd.DataFrame.from_dict(rows, "index", columns=["gvif", "df", "gvif_adjusted"]).rename_axis("term")


def pseudo_r2(fitted: Fitted, observed: Observed) -> pd.Series:
    """On the trials written out. With group terms, Nakagawa and Schielzeth's two, on the latent scale."""
    sample, estimate, chance = observed.sample, fitted.estimate, observed.chance
    events, trials = sample.weighted(sample.events), sample.weighted(sample.trials)
    total, share = trials.sum(), events.sum() / trials.sum()
    fixed = sample.design.times(estimate.coef, sample.offset)
    explained, latent = (
        np.average((fixed - np.average(fixed, weights=trials)) ** 2, weights=trials),
        LATENT_VARIANCE[fitted.link.name],
    )
    if sample.groups:
        grouped = np.average(group_sd(sample.groups, [group.factor for group in estimate.groups]) ** 2, weights=trials)
        whole = explained + grouped + latent
        return pd.Series({"marginal": explained / whole, "conditional": (explained + grouped) / whole}, name="r2")
    outcome = Outcome(observed.outcome.link, events, trials, sample.offset, observed.outcome.exposure)
    loglik, null = outcome.row_terms(observed.eta).loglik.sum(), null_loglik(outcome, sample.intercept)
    brier = np.sum(events * (1 - chance) ** 2 + (trials - events) * chance**2) / total
    cox_snell = -np.expm1(2 * (null - loglik) / total)
    measures = {
        "mcfadden": 1 - loglik / null,
        "mcfadden_adjusted": 1 - (loglik - len(estimate.coef)) / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -np.expm1(2 * null / total),
        "tjur": np.average(chance, weights=events) - np.average(chance, weights=trials - events),
        "efron": 1 - brier / (share * (1 - share)),
        "mckelvey_zavoina": explained / (explained + latent),
    }
    return pd.Series(measures, name="r2")
