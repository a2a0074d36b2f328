"""Running the checks that suit a fit's data, and saying why the others do not apply."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from logitlab.analysis.checks import fit_tests, terms
from logitlab.analysis.checks.fit_tests import Patterns, Test
from logitlab.analysis.checks.outliers import suspects
from logitlab.analysis.checks.problems import Problem, find_problems, is_overdispersed
from logitlab.analysis.checks.residuals import Observed, Panels, panels_of
from logitlab.analysis.checks.simulation import Reference, simulate_reference
from logitlab.analysis.result import Result
from logitlab.errors import LogitlabError, Note, require_count
from logitlab.models.fitted import Data, Fitted
from logitlab.models.fitting import refit
from logitlab.models.options import with_fixed_nodes
from logitlab.models.resampling import failure_of
from logitlab.numerics.runtime.replicates import MOST_REPLICATES
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.numerics.statistics.smoothing import evenly

# Simulation with refitting is used up to this many rows, or rows times squared columns.
_MOST_ROWS_SIMULATED, _MOST_SIMULATED_WORK = 5000, 3e6
_MOST_GROUPED_ROWS = 20_000


@dataclass(frozen=True, repr=False, eq=False)
class Check(Result):
    """`problems` lists what is wrong, worst first. `table` has every test, with a `remark` where one does not apply.

    `pearson` and `deviance` are over covariate patterns. `dispersion` is Pearson's statistic over its degrees of
    freedom, for counts. `predictive` is a Bayesian fit's posterior predictive check.
    """

    problems: list[Problem]
    table: pd.DataFrame
    hosmer_lemeshow: Test
    le_cessie: Test
    pearson: Test
    deviance: Test
    pearson_simulated: Test
    overdispersion: Test
    dispersion: float | None
    curvature: pd.DataFrame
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
) -> Check:
    groups, seed = require_count("groups", groups, 3, 1000), read_seed(seed)
    count = require_count(
        "replicates", (199 if fitted.sample.groups else 499) if replicates is None else replicates, 19, MOST_REPLICATES
    )
    observed = Observed.of(fitted, fitted.sample, fitted.estimate)
    part, notes = _affordable_part(fitted)
    in_part = observed if part is fitted else Observed.of(part, part.sample, part.estimate)
    reference, refitted = _reference(part, in_part, groups, count, seed, executor)
    tests = _tests(part, in_part, groups, reference if refitted else None)
    predictive = None
    if fitted.estimate.draws is not None:
        from logitlab.analysis.posterior.predictive import predictive_check

        predictive = predictive_check(fitted, seed)
        p = predictive.table["p"].dropna()
        tests["posterior predictive"] = Test(
            p=min(float(p.min()) * len(p), 1.0), remark="The least p among its statistics, allowing for their number."
        )
    overdispersed = is_overdispersed(tests["overdispersion"])
    curvature, inflation = terms.curvature(part, in_part, overdispersed), terms.inflation(fitted)
    influential = suspects(fitted, observed, overdispersed)
    figures, slopes = fitted.statistics, len(fitted.estimate.coef) - fitted.sample.intercept
    spread = tests["overdispersion"]
    return Check(
        find_problems(fitted, tests, curvature, influential, inflation),
        _table(tests),
        tests["Hosmer-Lemeshow"],
        tests["le Cessie-van Houwelingen"],
        tests["Pearson"],
        tests["deviance"],
        tests["simulated Pearson"],
        spread,
        spread.statistic / spread.df if spread.statistic is not None and spread.df else None,
        curvature,
        inflation,
        influential,
        fit_tests.binned_residuals(observed, fitted.estimate.dispersion),
        terms.pseudo_r2(fitted, observed),
        min(figures.events, figures.trials - figures.events) / slopes if slopes else None,
        predictive,
        seed,
        reference and reference.half_normal,
        panels_of(
            fitted,
            observed,
            None if fitted.sample.groups else observed.influence(fitted.estimate.dispersion)["cooks_distance"],
        ),
        notes=notes,
    )


def _table(tests: dict[str, Test]) -> pd.DataFrame:
    rows = {name: (test.statistic, test.df, test.p, test.remark) for name, test in tests.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "df", "p", "remark"]).rename_axis("test")
    return table.astype({"statistic": float, "df": float, "p": float})


def _affordable_part(fitted: Fitted) -> tuple[Fitted, tuple[Note, ...]]:
    """A multilevel fit has no large-sample tests, so a large one is checked on some of its groups."""
    sample = fitted.sample
    if not sample.groups or sample.rows <= _MOST_GROUPED_ROWS or fitted.estimate.draws is not None:
        return fitted, ()
    finest = max(sample.groups, key=lambda group: group.size)
    wanted = max(finest.size * _MOST_GROUPED_ROWS // sample.rows, 50)
    rows = np.flatnonzero(np.isin(finest.codes, evenly(finest.size, wanted)))
    part = sample.take(rows[evenly(len(rows), _MOST_GROUPED_ROWS)])
    groups = []
    for group in part.groups:
        used, codes = np.unique(group.codes, return_inverse=True)
        groups.append(replace(group, codes=codes.astype(np.int32), size=len(used)))
    part = replace(part, groups=tuple(groups))
    try:
        estimate = refit(part, with_fixed_nodes(fitted.options, fitted.estimate), fitted.estimate)
    except LogitlabError as error:
        failure_of(error)
        return fitted, ()
    note = Note(
        f"The tests of fit and curvature use {part.rows:,} of the {sample.rows:,} rows, spread over the groups."
    )
    return replace(fitted, estimate=estimate, data=Data(fitted.table, part)), (note,)


def _reference(
    fitted: Fitted, observed: Observed, groups: int, count: int, seed: int, executor: Executor | None
) -> tuple[Reference | None, bool]:
    """The simulations, and whether they were refitted. Those that were not serve only the half-normal plot."""
    sample = fitted.sample
    if fitted.estimate.draws is not None or sample.clusters is not None or not _has_whole_counts(fitted):
        return None, False
    written_out = sample.rows if (sample.trials == 1).all() else sample.nobs
    small = written_out <= _MOST_ROWS_SIMULATED and written_out * sample.design.width**2 <= _MOST_SIMULATED_WORK
    if small or (sample.groups and written_out <= _MOST_GROUPED_ROWS):
        return simulate_reference(fitted, observed, groups, count, seed, executor), True
    if sample.groups or fitted.options.prevalence is not None:
        return None, False
    some = replace(sample.take(evenly(sample.rows, _MOST_ROWS_SIMULATED)), weights=None)
    return simulate_reference(
        fitted, Observed.of(fitted, some, fitted.estimate), groups, 39, seed, executor, refitting=False
    ), False


def _has_whole_counts(fitted: Fitted) -> bool:
    sample = fitted.sample
    return all(np.abs(own - np.rint(own)).max() < 1e-9 for own in (sample.trials, sample.events)) or (
        sample.trials.max() > 1 and bool((sample.trials == np.rint(sample.trials)).all())
    )


def _tests(fitted: Fitted, observed: Observed, groups: int, reference: Reference | None) -> dict[str, Test]:
    sample, binned = observed.sample, fit_tests.hosmer_lemeshow(observed, groups)
    by_row, df = float(sample.weighted(observed.pearson**2).sum()), sample.nobs - sample.design.width
    spread = Test(remark="Rows of one trial cannot show it.")
    if sample.groups or sample.clusters is not None or fitted.options.roles.quasi:
        why = (
            "It assumes independent rows."
            if sample.groups or sample.clusters is not None
            else "It assumes binomial variance."
        )
        others = [Test(remark=why)] * 4
        usable = binned.p is not None
        binned = replace(binned, df=None, p=None, remark=why) if usable else binned
        if reference is not None and sample.groups:
            others[3] = reference.test("by_row", None)
            binned = (
                replace(reference.test("binned", None), groups=binned.groups, table=binned.table) if usable else binned
            )
        if fitted.response.kind != "binary":
            spread = Test(by_row, df, None, "The fit already allows for it.") if not sample.groups else others[3]
    else:
        patterns = Patterns.of(observed)
        pearson, deviance = fit_tests.pattern_tests(observed, patterns)
        if reference is not None:
            simulated = reference.test("by_pattern", pearson.df)
        else:
            trials = sample.weighted(sample.trials)
            pooled = np.bincount(patterns.codes, trials).astype(np.float64)[patterns.codes]
            simulated = fit_tests.pearson_by_moments(observed, pearson.statistic or 0.0, trials / pooled, pooled)
        others = [fit_tests.le_cessie(observed), pearson, deviance, simulated]
        if sample.trials.max() > 1:
            spread = (
                fit_tests.pearson_by_moments(observed, by_row, sample.frequencies, sample.trials)
                if reference is None
                else reference.test("by_row", df)
            )
    names = (
        "Hosmer-Lemeshow",
        "le Cessie-van Houwelingen",
        "Pearson",
        "deviance",
        "simulated Pearson",
        "overdispersion",
    )
    return dict(zip(names, [binned, *others, spread], strict=True))
