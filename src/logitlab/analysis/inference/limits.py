"""Limits for coefficients and their linear combinations: profile, Wald, bootstrap or posterior."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.inference.summary import term_index
from logitlab.arguments import require_choice, require_count
from logitlab.design.sample import Sample
from logitlab.errors import ConvergenceError, LogitlabError, NotApplicableError, Note, warn
from logitlab.messages import keyword
from logitlab.models.allowance import Directions
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of, refit
from logitlab.models.methods.family_parameters import joint_criterion
from logitlab.models.resampling import (
    as_single_trials,
    bootstrap_sample,
    failure_of,
    has_independent_trials,
    simulated_sample,
)
from logitlab.models.uncertainty.uncertainty import tails
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.optimize.roots import find_roots
from logitlab.numerics.runtime.replicates import MOST_REPLICATES, run_replicates
from logitlab.numerics.runtime.seeds import read_seed

# Once the signed root is this near its target, one more secant step leaves an error under 1e-7 SE.
_ROOT_TOLERANCE = 3e-5
# A profile that has not reached its target this many standard errors out never will.
_FARTHEST = 1e4
# Passes over the rows, times their cost, that a command may spend unasked: some seconds.
_UNASKED_WORK = 1e11


class LinearLimits(NamedTuple):
    """`kind` says how they were found: "profile", "wald" or "posterior"."""

    estimate: Floats
    lower: Floats
    upper: Floats
    kind: str


def uses_likelihood(fitted: Fitted) -> bool:
    """Whether limits and tests rest on the method's criterion by default. Otherwise they rest on the covariance."""
    return (
        fitted.partitions is None
        and fitted.method.has_criterion
        and fitted.estimate.smoothing is None
        and fitted.options.robust is None
        and fitted.estimate.loglik is not None
    )


def is_quick_to_profile(fitted: Fitted) -> bool:
    """Whether profiling every coefficient takes no more than some seconds."""
    if fitted.data is None:
        return False
    sample, width = fitted.sample, len(fitted.estimate.coef)
    cost = 1 if fitted.link.name == "logit" else 4
    per_row = (len(sample.design.dense) + 12) ** 2 * (60 if sample.groups else cost)
    return 12 * width * (sample.rows * per_row + 10 * width**3) < _UNASKED_WORK


def require_rows_to_profile(fitted: Fitted, option: str) -> None:
    """Falling back on Wald's method in silence would let saving change the answer."""
    if fitted.data is None and uses_likelihood(fitted):
        raise NotApplicableError(
            "This rests on the likelihood of the fitted rows, and a saved model does not hold them. Open it with "
            f"ll.load(path, data=...), or use {keyword(option, 'wald')}.",
            "needs_rows",
        )


def read_kind(fitted: Fitted, kind: str | None) -> str:
    if kind != "wald":
        require_rows_to_profile(fitted, "kind")
    if kind is None:
        return "profile" if uses_likelihood(fitted) else fitted.uncertainty.limits_kind
    require_choice("kind", kind, ("profile", "wald"))
    if kind == "profile" and not uses_likelihood(fitted):
        raise NotApplicableError(
            "There are no profile limits here: they need a likelihood, the data in memory, and neither smooths nor "
            "sandwich errors. Leave out kind=."
        )
    return kind


def linear_limits(fitted: Fitted, gradients: Floats, level: float, kind: str | None) -> LinearLimits:
    """Limits for the combinations of coefficients in the rows of `gradients`."""
    estimate, kind, uncertainty = fitted.estimate, read_kind(fitted, kind), fitted.uncertainty
    if kind == uncertainty.limits_kind:
        limits = uncertainty.limits(uncertainty.linear(gradients), level)
        return LinearLimits(limits.middle, limits.lower, limits.upper, kind)
    centre, se = gradients @ estimate.coef, estimate.se_of(gradients)
    directions = Directions(gradients, gradients @ estimate.root)
    reach = np.full((2, len(gradients)), estimate.reference(directions).critical(level))
    if kind == "profile" and len(estimate.coef):
        profiled = (se > 0) & fitted.population.likelihood_holds_for(gradients, fitted.sample)
        critical = reach[0] if estimate.allowance is None else estimate.allowance.profile_critical(directions, level)
        reach[:, profiled] = _profile_reach(fitted, gradients[profiled], critical[profiled], reach[0, profiled]).T
    return LinearLimits(centre, centre - reach[0] * se, centre + reach[1] * se, kind)


def _profile_reach(fitted: Fitted, gradients: Floats, critical: Floats, guesses: Floats) -> Floats:
    """How many standard errors below and above each estimate the likelihood ratio's root reaches its critical value."""
    problem, estimate = problem_of(fitted), fitted.estimate
    criterion, basis = joint_criterion(fitted.method, problem), problem.basis
    best = criterion(basis.to_working(estimate.coef), np.eye(len(estimate.coef)))
    root, held = basis.to_working(estimate.root), gradients @ basis.transform
    along = held @ root @ root.T / np.linalg.norm(held @ root, axis=1)[:, None]
    # One search for each side of each combination. Each remembers how its profile curves away from a straight line.
    directions = np.stack([-along, along], axis=1).reshape(-1, len(root))
    bends = np.zeros(directions.shape)

    @lru_cache(maxsize=1)
    def free(row: int) -> Floats:
        return np.linalg.qr(held[row][:, None], mode="complete").Q[:, 1:]

    def signed_root(search: int, distance: float) -> float:
        straight = best.point + distance * directions[search]
        try:
            found = criterion(straight + bends[search] * distance**2, free(search // 2))
        except ConvergenceError:  # So far out that the likelihood has underflowed.
            return np.nan
        bends[search] = (found.point - straight) / distance**2
        return math.sqrt(max(2 * (best.value - found.value) / estimate.dispersion, 0.0))

    def gap(searches: Ints, distances: Floats) -> Floats:
        roots = [signed_root(*at) for at in zip(searches.tolist(), distances.tolist(), strict=True)]
        return np.asarray(np.array(roots) - critical[searches // 2])

    zero = np.zeros(len(directions))
    reach = find_roots(
        gap,
        zero,
        -np.repeat(critical, 2),
        zero + np.inf,
        np.repeat(guesses, 2),
        _ROOT_TOLERANCE,
        resolution=1e-9,
        farthest=_FARTHEST,
        start_slope=1.0,
    ).points
    if np.isnan(reach).any():
        raise ConvergenceError('A profile limit could not be found. Use kind="wald" or kind="bootstrap".')
    return reach.reshape(-1, 2)


def confint(
    fitted: Fitted, kind: str | None, level: float, replicates: int, seed: int | None, executor: Executor | None
) -> pd.DataFrame:
    """Limits for each coefficient. `attrs` say how they were found."""
    if kind is not None:
        require_choice("kind", kind, ("profile", "wald", "bootstrap"))
    if kind == "bootstrap":
        return _bootstrap_limits(fitted, tails(level), replicates, read_seed(seed), executor)
    limits = linear_limits(fitted, np.eye(len(fitted.estimate.coef)), level, kind)
    frame = pd.DataFrame({"lower": limits.lower, "upper": limits.upper}, term_index(fitted))
    frame.attrs["kind"] = limits.kind
    return frame


def _bootstrap_limits(
    fitted: Fitted, shares: list[float], replicates: int, seed: int, executor: Executor | None
) -> pd.DataFrame:
    if not fitted.method.refits_quickly:
        raise NotApplicableError(
            f"A fit by {fitted.method.title} has {fitted.uncertainty.limits_kind} limits, and needs no bootstrap. "
            "Leave out kind=."
        )
    sample = fitted.sample
    sample = as_single_trials(sample) if has_independent_trials(fitted) and not sample.groups else sample
    count, shared = require_count("replicates", replicates, 20, MOST_REPLICATES), (replace(fitted, data=None), sample)
    batch = max(1, min(100, 200_000 // sample.rows))
    batches = run_replicates(_refit_resamples, shared, count, seed, batch=batch, title="Bootstrap", executor=executor)
    results = [result for batch in batches for result in batch]
    failures = pd.Series([result for result in results if isinstance(result, str)], dtype="str").value_counts()
    causes = ", ".join(f"{number:,} {cause}" for cause, number in failures.items())
    if 2 * failures.sum() > count:
        raise ConvergenceError(
            f"Most resamples gave no fit ({causes}). Use profile limits, or {keyword('method', 'firth')}."
        )
    if failures.sum() > count * shares[0] / 5:
        text = (
            f"Of {count:,} resamples, {causes}. They are left out, which narrows the limits; profile limits are safer."
        )
        warn([Note(text, "failed_replicates", doubt=True)])
    limits = np.quantile([result for result in results if not isinstance(result, str)], shares, axis=0)
    frame = pd.DataFrame({"lower": limits[0], "upper": limits[1]}, term_index(fitted))
    frame.attrs |= {"kind": "bootstrap", "seed": seed, "replicates": count, "failed": int(failures.sum())}
    return frame


def _refit_resamples(shared: tuple[Fitted, Sample], random: np.random.Generator, count: int) -> list[Floats | str]:
    """Resample rows or clusters; with group terms, which may cross, draw from the model."""
    fitted, sample = shared
    options, results = replace(fitted.options, robust=None, small_sample=False), list[Floats | str]()
    for _ in range(count):
        drawn = simulated_sample(fitted, sample, random) if sample.groups else bootstrap_sample(sample, random)
        try:
            results.append(refit(drawn, options, fitted.estimate).coef)
        except LogitlabError as error:
            results.append(failure_of(error))
    return results
