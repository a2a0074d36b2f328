"""Limits for coefficients and their linear combinations: profile, Wald, bootstrap or posterior."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.effects.simulate import simulated_sample
from logitlab.analysis.inference.summary import term_index
from logitlab.design.sample import Sample
from logitlab.errors import (
    ConvergenceError,
    LogitlabError,
    NotApplicableError,
    Note,
    require_choice,
    require_count,
    require_fraction,
    warn,
)
from logitlab.models.draws import pooled
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of, refit
from logitlab.models.resampling import as_single_trials, bootstrap_sample, failure_of, has_independent_trials
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.replicates import MOST_REPLICATES, run_replicates
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.distributions import critical_value

# Once the signed root is this near its target, one more secant step leaves an error under 1e-7 SE.
_ROOT_TOLERANCE = 3e-5
# A profile that has not reached its target this many standard errors out never will.
_FARTHEST = 1e4
# Passes over the rows, times their cost, that a command may spend unasked: some seconds.
_UNASKED_WORK = 1e11


class Limits(NamedTuple):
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
        and fitted.options.robust is None
        and fitted.estimate.loglik is not None
    )


def is_quick_to_profile(fitted: Fitted) -> bool:
    """Whether profiling every coefficient takes no more than some seconds."""
    if fitted.data is None:
        return False
    sample, width = fitted.sample, len(fitted.estimate.coef)
    per_row = (len(sample.design.dense) + 12) ** 2 * (60 if sample.groups else 1 if fitted.link.name == "logit" else 4)
    return 12 * width * (sample.rows * per_row + 10 * width**3) < _UNASKED_WORK


def read_kind(fitted: Fitted, kind: str | None) -> str:
    if fitted.estimate.draws is not None and kind is None:
        return "posterior"
    if kind is None:
        return "profile" if uses_likelihood(fitted) else "wald"
    require_choice("kind", kind, ("profile", "wald"))
    if kind == "profile" and not uses_likelihood(fitted):
        raise NotApplicableError(
            "There are no profile limits here: they need a likelihood, the data in memory, and no sandwich errors. "
            "Leave out kind=."
        )
    return kind


def tails(level: float) -> list[float]:
    return [(1 - require_fraction("level", level)) / 2, (1 + level) / 2]


def linear_limits(fitted: Fitted, gradients: Floats, level: float, kind: str | None) -> Limits:
    """Limits for the combinations of coefficients in the rows of `gradients`."""
    estimate, kind = fitted.estimate, read_kind(fitted, kind)
    if kind == "posterior" and estimate.draws is not None:
        middle, lower, upper = np.quantile(pooled(estimate.draws.coef) @ gradients.T, [0.5, *tails(level)], axis=0)
        return Limits(middle, lower, upper, kind)
    critical, centre, se = critical_value(level, estimate.df), gradients @ estimate.coef, estimate.se_of(gradients)
    reach = np.full((2, len(gradients)), critical)
    if kind == "profile":
        # The likelihood does not know that a case-control design fixed the classes' sizes, as the intercept's SE does.
        by_design = (gradients[:, 0] != 0) & (fitted.options.prevalence is not None)
        profiled = np.flatnonzero((se > 0) & ~by_design)
        reach[:, profiled] = _profile_reach(fitted, gradients[profiled], critical).T
    return Limits(centre, centre - reach[0] * se, centre + reach[1] * se, kind)


def _profile_reach(fitted: Fitted, gradients: Floats, critical: float) -> Floats:
    """How many standard errors below and above each estimate the likelihood ratio reaches its critical value."""
    problem, estimate = problem_of(fitted), fitted.estimate
    criterion, basis = fitted.method.criterion(problem), problem.basis
    assert criterion is not None
    top = criterion(basis.to_working(estimate.coef), np.eye(len(estimate.coef)))
    root, reach = basis.to_working(estimate.root), np.empty((len(gradients), 2))
    for out, gradient in zip(reach, gradients, strict=True):
        held = gradient @ basis.transform
        free = np.linalg.qr(held[:, None], mode="complete").Q[:, 1:]
        along = root @ (held @ root) / np.linalg.norm(held @ root)
        for side, direction in enumerate((-along, along)):
            bend = np.zeros(len(held))

            def signed_root(
                distance: float, direction: Floats = direction, bend: Floats = bend, free: Floats = free
            ) -> float:
                straight = top.point + distance * direction
                peak = criterion(straight + bend * distance**2, free)
                bend[:] = (peak.point - straight) / distance**2  # The next start follows the profile's curve.
                return float(np.sqrt(max(2 * (top.value - peak.value) / estimate.dispersion, 0.0)))

            out[side] = _crossing(signed_root, critical)
    return reach


def _crossing(rising: Callable[[float], float], target: float) -> float:
    """Where a function that starts at 0 with slope about 1 reaches `target`, by safeguarded secant steps."""
    low, high, previous, at = 0.0, np.inf, (0.0, 0.0), target
    for _ in range(100):
        try:
            value = rising(at)
        except ConvergenceError:  # So far out that the likelihood has underflowed.
            high, at = at, (low + at) / 2
            continue
        low, high = (at, high) if value < target else (low, at)
        # The first secant, through the origin, has half the curvature's effect on the slope.
        slope = (value - previous[1]) / (at - previous[0]) if previous[0] else 2 * value / at - 1
        step = (target - value) / slope if slope > 0 else np.inf
        if abs(value - target) < _ROOT_TOLERANCE or high - low < 1e-9 * at:
            return at + step if abs(step) < 0.01 * at else at
        previous, at = (at, value), at + step if low < at + step < min(high, 4 * at) else min((low + high) / 2, 4 * at)
        if at > _FARTHEST:
            return np.inf
    raise ConvergenceError('A profile limit could not be found. Use kind="wald" or kind="bootstrap".')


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
    if fitted.estimate.draws is not None:
        raise NotApplicableError("A Bayesian fit has posterior limits, and needs no bootstrap. Leave out kind=.")
    sample = fitted.sample
    sample = as_single_trials(sample) if has_independent_trials(fitted) and not sample.groups else sample
    count, shared = require_count("replicates", replicates, 20, MOST_REPLICATES), (replace(fitted, data=None), sample)
    batch = max(1, min(100, 200_000 // sample.rows))
    batches = run_replicates(_refit_resamples, shared, count, seed, batch=batch, title="Bootstrap", executor=executor)
    results = [result for batch in batches for result in batch]
    failures = pd.Series([result for result in results if isinstance(result, str)], dtype="str").value_counts()
    causes = ", ".join(f"{number:,} {cause}" for cause, number in failures.items())
    if 2 * failures.sum() > count:
        raise ConvergenceError(f'Most resamples gave no fit ({causes}). Use profile limits, or method="firth".')
    if failures.sum() > count * shares[0] / 5:
        text = (
            f"Of {count:,} resamples, {causes}. They are left out, which narrows the limits; profile limits are safer."
        )
        warn([Note(text, doubt=True)])
    limits = np.quantile([result for result in results if not isinstance(result, str)], shares, axis=0)
    frame = pd.DataFrame({"lower": limits[0], "upper": limits[1]}, term_index(fitted))
    frame.attrs |= {"kind": "bootstrap", "seed": seed, "replicates": count, "failed": int(failures.sum())}
    return frame


def _refit_resamples(shared: tuple[Fitted, Sample], random: np.random.Generator, count: int) -> list[Floats | str]:
    """Resample rows or clusters; with group terms, which may cross, draw from the model."""
    fitted, sample = shared
    options, results = replace(fitted.options, robust=None), list[Floats | str]()
    for _ in range(count):
        drawn = simulated_sample(fitted, sample, random) if sample.groups else bootstrap_sample(sample, random)
        try:
            results.append(refit(drawn, options, fitted.estimate).coef)
        except LogitlabError as error:
            results.append(failure_of(error))
    return results
