"""The variances of a fit's group terms, their limits, and what they mean on the scale of the outcome."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from logitlab.arguments import require_fraction
from logitlab.design.formula import INTERCEPT
from logitlab.errors import ConvergenceError, NotApplicableError, Note, warn
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import problem_of
from logitlab.models.methods.method import VarianceProfiles
from logitlab.models.multilevel.search import LARGEST_SD
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.optimize.roots import find_roots
from logitlab.numerics.statistics.distributions import chi_squared_p, critical_value

# A limit is found to this share of the normal quantile.
_LIMIT_TOLERANCE = 1e-4
# A smaller likelihood-ratio statistic is within the error of the searches.
_NO_GAIN = 1e-6

_found_limits: WeakKeyDictionary[Fitted, dict[float, Floats]] = WeakKeyDictionary()


class VaryingEffect(NamedTuple):
    """One effect of one group term: its places in the estimate, and its names."""

    block: int
    place: int
    group: str
    term: str


def each_effect(fitted: Fitted) -> Iterator[VaryingEffect]:
    for block, group in enumerate(fitted.spec.formula.groups):
        for place, term in enumerate(fitted.spec.effect_names(group)):
            yield VaryingEffect(block, place, group.name, term)


def require_groups(fitted: Fitted, what: str) -> None:
    if not fitted.estimate.groups:
        raise NotApplicableError(f"{what} needs a group term such as (1 | plot), and this model has none.")


def variance_table(fitted: Fitted) -> pd.DataFrame:
    """One row for each effect: `group`, `groups`, `term`, `sd` and `variance`, with no profiling.

    Where a term has several effects, `correlation` is with its first, `correlation_2` with its second, and so on.
    `variance_se` is there if the method gives it.
    """
    rows = []
    for block, place, name, term in each_effect(fitted):
        group = fitted.estimate.groups[block]
        covariance = group.covariance
        sds = np.sqrt(covariance.diagonal())
        row = {"group": name, "groups": len(group.mode), "term": term, "sd": sds[place]}
        row["variance"] = covariance[place, place]
        if group.covariance_se is not None:
            row["variance_se"] = group.covariance_se[place, place]
        for other in range(place):
            scale = sds[place] * sds[other]
            correlation = np.clip(covariance[place, other] / scale, -1, 1) if scale else np.nan
            row[f"correlation_{other + 1}" if other else "correlation"] = correlation
        rows.append(row)
    return pd.DataFrame(rows)


def variance_components(fitted: Fitted, level: float | None = 0.95) -> pd.DataFrame:
    """`variance_table`, with `lower` and `upper` limits of the SD where the fit can give them."""
    require_groups(fitted, "A table of variances")
    table = variance_table(fitted)
    limits = None if level is None else sd_limits(fitted, require_fraction("level", level))
    if limits is not None:
        table["lower"], table["upper"] = limits.T
    return table[["group", "term", *table.columns.drop(["group", "term", "groups"]), "groups"]]


def sd_limits(fitted: Fitted, level: float) -> Floats | None:
    """Each effect's limits: quantiles of draws, or profile limits, which are found once for a fit."""
    effects = list(each_effect(fitted))

    def sds(factors: Sequence[Floats]) -> Floats:
        return np.stack([np.linalg.norm(factors[own.block][..., own.place, :], axis=-1) for own in effects], axis=-1)

    if (limits := fitted.uncertainty.factor_limits(sds, level)) is not None:
        return limits.T
    known = _found_limits.setdefault(fitted, {})
    if level not in known:
        profiles = None if fitted.data is None else fitted.method.variance_profiles(problem_of(fitted))
        if profiles is None:
            return None
        known[level] = np.array([_profile_limits(fitted, profiles, effect, level) for effect in effects])
        for effect in compress(effects, np.isnan(known[level].sum(axis=1))):
            text = (
                f"A limit of the SD of {effect.term} by {effect.group} is left empty, since the fits on the way to it "
                "did not settle. The data say very little of it; simplify the group terms."
            )
            warn([Note(text, "profile_failed", doubt=True)])
    return known[level].copy()


def _profile_limits(
    fitted: Fitted, profiles: VarianceProfiles, effect: VaryingEffect, level: float
) -> tuple[float, float]:
    """With few groups the profile is REML's, whose peak lies above the estimate by about the variance's shortfall."""
    group, few = fitted.estimate.groups[effect.block], fitted.estimate.variance_error(effect.block)
    profile, quantile = profiles.of_sd(effect.block, effect.place, restricted=few is not None), critical_value(level)
    loadings, errors = group.factor[effect.place], group.factor_root[effect.place]
    sd, unit = float(np.linalg.norm(loadings)), profiles.unit(effect.block, effect.place)
    error = float(np.linalg.norm(loadings @ errors / sd if sd else errors))
    candidates = {sd} if few is None else {sd, math.hypot(sd, *few.shortfall[effect.place])}
    best, peak = max((profile(own), own) for own in sorted(candidates))
    reach = min(quantile * error, peak + unit) or unit

    def gap(_: Ints, sds: Floats) -> Floats:
        return np.array([math.sqrt(2 * max(best - profile(float(own)), 0.0)) - quantile for own in sds])

    def limit(first: float, end: float) -> float:
        start, start_gap, tolerance = np.array([peak]), np.array([-quantile]), _LIMIT_TOLERANCE * quantile
        try:
            found = find_roots(
                gap,
                start,
                start_gap,
                np.array([end]),
                np.array([first]),
                tolerance,
                resolution=1e-8,
                farthest=LARGEST_SD * unit,
            )
        except ConvergenceError:
            return math.nan
        return float(found.points[0])

    upper = limit(peak + reach, math.inf)
    # A sharp estimate is far from zero, where the fit would be slow; the search goes there only if it must.
    if sd == 0 or (reach > sd / 2 and 2 * (best - profile(0.0)) <= quantile**2):
        return 0.0, upper
    if few is not None and reach > sd / 2 and _test(fitted, profiles, effect).p > 1 - level:
        return 0.0, upper  # The test is the more cautious, and the limits must not contradict it.
    return float(np.minimum(limit(max(peak - reach, peak / 4), 0.0), sd)), upper


class _Test(NamedTuple):
    sd: float
    statistic: float
    df: int
    p: float


def _test(fitted: Fitted, profiles: VarianceProfiles, effect: VaryingEffect) -> _Test:
    factor, profile = fitted.estimate.groups[effect.block].factor, profiles.of_sd(effect.block, effect.place)
    sd, df = float(np.linalg.norm(factor[effect.place])), len(factor)
    statistic = 2 * (profile(sd) - profile(0.0))
    if statistic <= _NO_GAIN:
        return _Test(sd, 0.0, df, 1.0)
    # Half of all samples put the variance itself on the boundary, where it adds nothing to the statistic.
    p = (chi_squared_p(statistic, df) + (chi_squared_p(statistic, df - 1) if df > 1 else 0.0)) / 2
    return _Test(sd, statistic, df, p)


def variance_tests(fitted: Fitted) -> pd.DataFrame:
    """For each effect, the likelihood-ratio test that its variance and its covariances are zero."""
    require_groups(fitted, "A test of a variance")
    profiles = fitted.method.variance_profiles(problem_of(fitted)) if fitted.method.has_criterion else None
    if profiles is None:
        raise NotApplicableError(
            f"A test of a variance compares likelihoods, which a fit by {fitted.method.title} does not maximize. Fit "
            f"again without {keyword('method')}."
        )
    rows = [(effect.group, effect.term, *_test(fitted, profiles, effect)) for effect in each_effect(fitted)]
    return pd.DataFrame(rows, columns=["group", "term", *_Test._fields])


def clustering(fitted: Fitted, level: float | None = 0.95) -> pd.DataFrame:
    """For each grouping, the intraclass correlation on the latent scale and the median odds ratio."""
    require_groups(fitted, "The intraclass correlation")
    effects = list(each_effect(fitted))
    names = list(dict.fromkeys(effect.group for effect in effects))
    intercepts = len(effects) == len(names) and all(effect.term == INTERCEPT for effect in effects)
    level = None if level is None else require_fraction("level", level)
    variances = _row_variances(fitted, names, [group.factor for group in fitted.estimate.groups])
    columns, limits = _measures(fitted, variances), {}

    def measures(factors: Sequence[Floats]) -> Floats:
        return np.stack(list(_measures(fitted, _row_variances(fitted, names, list(factors))).values()), axis=-1)

    if level is not None and (direct := fitted.uncertainty.factor_limits(measures, level)) is not None:
        limits = dict(zip(columns, np.moveaxis(direct, -1, 0), strict=True))
    elif level is not None and intercepts and (sds := sd_limits(fitted, level)) is not None:
        limits = _measures(fitted, sds.T**2)
        if len(names) > 1:  # It then depends on several variances, whose limits do not combine.
            del limits["icc"]
    table = {"variance": variances}
    for key, values in columns.items():
        table[key] = values
        if key in limits:
            table[f"{key}_lower"], table[f"{key}_upper"] = limits[key]
    return pd.DataFrame(table, pd.Index(names, name="group"))


def _row_variances(fitted: Fitted, names: list[str], factors: list[Floats]) -> Floats:
    """The variance that each grouping adds to the linear predictor, averaged over the rows where it has slopes."""
    out = np.zeros((*factors[0].shape[:-2], len(names)))
    for block, (group, factor) in enumerate(zip(fitted.spec.formula.groups, factors, strict=True)):
        root: Any = np.ones((1, 1))
        if fitted.spec.effect_names(group) != (INTERCEPT,):
            sample = fitted.sample
            root = np.linalg.qr((sample.groups[block].effects * np.sqrt(sample.frequencies / sample.nobs)).T, mode="r")
        out[..., names.index(group.name)] += np.sum((root @ factor) ** 2, axis=(-2, -1))
    return out


def _measures(fitted: Fitted, variances: Floats) -> dict[str, Floats]:
    with np.errstate(invalid="ignore", over="ignore"):
        share = variances / (variances.sum(axis=-1, keepdims=True) + fitted.latent_variance)
        measures = {"icc": np.where(np.isinf(variances), 1.0, share)}
        if fitted.link.name == "logit":
            measures["median_odds_ratio"] = np.exp(np.sqrt(2 * variances) * special.ndtri(0.75))
    return measures
