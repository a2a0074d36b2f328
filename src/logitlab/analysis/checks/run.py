"""Running the checks that suit a fit's data, and gathering what they found."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from logitlab.analysis.checks import fit_tests, terms
from logitlab.analysis.checks.autocorrelation import Spatial, autocorrelation, coordinates_of
from logitlab.analysis.checks.catalogue import FIT_CHECKS, POSTERIOR_PREDICTIVE, TITLES, Evidence
from logitlab.analysis.checks.fit_tests import Test
from logitlab.analysis.checks.outliers import suspects
from logitlab.analysis.checks.problems import (
    ALARM,
    CheckProblem,
    find_problems,
    harmless_inflation,
    is_overdispersed,
    other_families,
)
from logitlab.analysis.checks.residuals import Observed, Panels, panels_of
from logitlab.analysis.checks.simulation import MOST_GROUPED_ROWS, Reference, most_rows_refitted, simulate_reference
from logitlab.analysis.checks.smooths import smooth_checks
from logitlab.analysis.posterior.predictive import predictive_check
from logitlab.analysis.result import Result
from logitlab.arguments import require_count
from logitlab.design.sample import Sample
from logitlab.errors import LogitlabError, Note
from logitlab.messages import keyword
from logitlab.models.exposure import SPANS, follows_individuals
from logitlab.models.fitted import Data, Fitted
from logitlab.models.fitting import refit
from logitlab.models.resampling import failure_of
from logitlab.numerics.runtime.replicates import MOST_REPLICATES
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.smoothing import evenly

_FEWEST_GROUPS_CHECKED = 50


@dataclass(frozen=True, repr=False, eq=False)
class Check(Result):
    """`problems` lists what is wrong, worst first. `table` has every test, with a `remark` where one does not apply.

    `pearson` and `deviance` are over covariate patterns. `dispersion` is Pearson's statistic over its degrees of
    freedom, for counts. `envelope` tests the half-normal plot. `predictive` is a Bayesian fit's posterior predictive
    check. `smooths` says of each smooth whether its `k` is enough, and how far other terms duplicate it. `spatial` is
    there if coordinates were given.
    """

    problems: list[CheckProblem]
    table: pd.DataFrame
    hosmer_lemeshow: Test
    le_cessie: Test
    pearson: Test
    deviance: Test
    pearson_simulated: Test
    overdispersion: Test
    underdispersion: Test
    envelope: Test
    dispersion: float | None
    curvature: pd.DataFrame
    smooths: pd.DataFrame
    spatial: Spatial | None
    vif: pd.DataFrame
    influential: pd.DataFrame
    binned: pd.DataFrame
    r2: pd.Series
    events_per_coefficient: float | None
    predictive: Result | None
    seed: int
    half_normal: pd.DataFrame | None = field(repr=False)
    panels: Panels = field(repr=False)


def check(
    fitted: Fitted,
    groups: int = 10,
    seed: int | None = None,
    replicates: int | None = None,
    executor: Executor | None = None,
    coordinates: tuple[str, str] | None = None,
    degrees: bool | None = None,
) -> Check:
    bins, seed, sample = require_count("groups", groups, 3, 1000), read_seed(seed), fitted.sample
    if replicates is None:
        replicates = 199 if sample.groups else 499
    count = require_count("replicates", replicates, 19, MOST_REPLICATES)
    followed = follows_individuals(sample, fitted.has_note(SPANS))
    observed = Observed.of(fitted, sample, fitted.estimate)
    places = coordinates_of(fitted, coordinates, degrees)
    spatial = None if places is None else autocorrelation(fitted, observed, followed, places, count, seed, executor)
    part, notes = _affordable_part(fitted)
    notes += () if spatial is None else spatial.notes
    in_part = observed if part is fitted else Observed.of(part, part.sample, part.estimate)
    reference = simulate_reference(part, in_part, followed, bins, count, seed, executor)
    is_bayesian = POSTERIOR_PREDICTIVE.applies(fitted)
    predictive = predictive_check(fitted, seed) if is_bayesian and not fitted.has_note(SPANS) else None
    evidence = Evidence(part, in_part, followed, bins, reference, predictive)
    tests = {own.name: own.result(evidence) for own in FIT_CHECKS}
    every_test = tests | ({"predictive": POSTERIOR_PREDICTIVE.result(evidence)} if is_bayesian else {})

    spread, overdispersed = tests["overdispersion"], is_overdispersed(tests["overdispersion"])
    units = evidence.units if part is fitted else replace(evidence, observed=observed).units
    curvature, inflation = terms.curvature(part, evidence.units, overdispersed), terms.inflation(fitted)
    influential = suspects(fitted, observed, followed, overdispersed)
    figures, slopes = fitted.statistics, round(fitted.estimate.effective_coefficients) - sample.first_slope
    has_events = slopes > 0 and not fitted.family.continuous
    cooks = None if sample.groups else observed.influence(fitted.estimate.dispersion)["cooks_distance"]
    dispersion = spread.statistic / spread.df if spread.statistic is not None and spread.df else None
    smooths = smooth_checks(fitted, observed, dispersion if overdispersed and dispersion else 1.0)
    problems = find_problems(fitted, every_test, curvature, influential, smooths, spatial)
    return Check(
        problems=problems,
        table=_table(every_test),
        **tests,
        dispersion=dispersion,
        curvature=curvature,
        smooths=smooths,
        spatial=spatial,
        vif=inflation,
        influential=influential,
        binned=fit_tests.binned_residuals(units, fitted.estimate.dispersion),
        r2=terms.pseudo_r2(fitted, units if fitted.has_note(SPANS) else observed),
        events_per_coefficient=min(figures.events, figures.trials - figures.events) / slopes if has_events else None,
        predictive=predictive,
        seed=seed,
        half_normal=None if reference is None else reference.half_normal,
        panels=panels_of(fitted, observed, cooks),
        notes=(*notes, *harmless_inflation(fitted, inflation), *other_families(fitted), *_too_few(reference, count)),
    )


def _too_few(reference: Reference | None, replicates: int) -> list[Note]:
    """A test by simulation has no p below 1 / (replicates + 1)."""
    if reference is None or not reference.refitted or 1 / (replicates + 1) <= min(ALARM.values()):
        return []
    text = (
        f"With only {replicates} simulations, some tests cannot give a p small enough to report a problem, however "
        f"badly the model fits. Leave out {keyword('replicates')}."
    )
    return [Note(text, "few_replicates")]


def _table(tests: dict[str, Test]) -> pd.DataFrame:
    rows = {TITLES[name]: (test.statistic, test.df, test.p, test.remark) for name, test in tests.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "df", "p", "remark"]).rename_axis("test")
    return table.astype({"statistic": float, "df": float, "p": float})


def _affordable_part(fitted: Fitted) -> tuple[Fitted, tuple[Note, ...]]:
    """Only independent trials have large-sample tests, so any other large fit is checked on some of its rows."""
    sample = fitted.sample
    if sample.groups and sample.rows > MOST_GROUPED_ROWS and fitted.method.refits_quickly:
        part, spread = _some_groups(sample), "the groups"
    elif not sample.groups and not fitted.family.independent_trials and sample.rows > most_rows_refitted(sample):
        part, spread = sample.take(evenly(sample.rows, most_rows_refitted(sample))), "the table"
    else:
        return fitted, ()
    try:
        estimate = refit(part, fitted.options.for_refits(fitted.estimate), fitted.estimate)
    except LogitlabError as error:
        failure_of(error)
        return fitted, ()
    text = f"The tests of fit and curvature use {part.rows:,} of the {sample.rows:,} rows, spread over {spread}."
    return replace(fitted, estimate=estimate, data=Data(fitted.table, part, fitted.table)), (
        Note(text, "part_checked"),
    )


def _some_groups(sample: Sample) -> Sample:
    finest = max(sample.groups, key=lambda group: group.size)
    wanted = max(finest.size * MOST_GROUPED_ROWS // sample.rows, _FEWEST_GROUPS_CHECKED)
    rows = np.flatnonzero(np.isin(finest.codes, evenly(finest.size, wanted)))
    part = sample.take(rows[evenly(len(rows), MOST_GROUPED_ROWS)])
    groups = []
    for group in part.groups:
        used, codes = np.unique(group.codes, return_inverse=True)
        groups.append(replace(group, codes=codes.astype(np.int32), size=len(used)))
    return replace(part, groups=tuple(groups))
