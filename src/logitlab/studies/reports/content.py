"""Everything that a fit's report shows. A part that does not apply is the sentence that says why."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from logitlab.analysis.checks.run import Check, check
from logitlab.analysis.effects.curves import Effect, effect
from logitlab.analysis.effects.solve import solve
from logitlab.analysis.engine.grid import levels_of, typical_values
from logitlab.analysis.groups.group_effects import GroupEffects, group_effects
from logitlab.analysis.groups.variances import clustering, variance_components
from logitlab.analysis.inference.limits import is_quick_to_profile
from logitlab.analysis.inference.summary import Summary, summarize
from logitlab.analysis.scoring.classification import Rule
from logitlab.analysis.scoring.roc import Roc
from logitlab.analysis.scoring.validation import Validation, default_scheme, validate
from logitlab.design.spec import Labelled
from logitlab.errors import LogitlabError, require_mapping
from logitlab.models.fitted import Fitted
from logitlab.models.published import ANY_VALUE
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.studies.percentages.comparison import LinearVsLogistic, compare_with_linear
from logitlab.studies.reports.overview import Overview, overview_of

T = TypeVar("T")

MOST_CURVES = 12
RARE = 0.15
_MOST_MIDPOINTS = 3
_MOST_LEVELS_DRAWN = 6


@dataclass(frozen=True)
class Groups:
    variances: pd.DataFrame
    clustering: pd.DataFrame | str
    effects: GroupEffects


@dataclass(frozen=True)
class Content:
    """`slider` has the held-out classification at each threshold, and `thresholds` at a few, for a rare event."""

    fitted: Fitted
    summary: Summary
    dropped: int
    check: Check | str
    overview: Overview | str
    effects: list[Effect] | str
    validation: Validation | str
    slider: pd.DataFrame | None
    groups: Groups | str | None
    linear: LinearVsLogistic | str | None
    midpoints: dict[str, pd.DataFrame]
    thresholds: pd.DataFrame | None
    ranges: pd.DataFrame
    seed: int


def _or_why_not(compute: Callable[[], T]) -> T | str:
    try:
        return compute()
    except LogitlabError as error:
        return str(error)


def content_of(fitted: Fitted, seed: int | None, per: Mapping[str, float] | None = None) -> Content:
    seed, figures = read_seed(seed), fitted.known_statistics
    per = require_mapping("per", per, '{"dose": 10}')
    steps = round_steps(fitted) | per
    # A mistake in per= is the caller's to hear of, and not a part that does not apply.
    overview = overview_of(fitted, steps) if per else _or_why_not(lambda: overview_of(fitted, steps))
    validation = _or_why_not(lambda: validate(fitted, _scheme(fitted), seed))
    roc = None if isinstance(validation, str) else validation.held_out.roc
    share = 0.5 if figures is None else fitted.options.prevalence or figures.events / figures.trials
    grouped = fitted.response.kind != "binary"
    return Content(
        fitted,
        summarize(fitted) if isinstance(overview, str) else overview.summary,
        0 if fitted.data is None else len(fitted.table.frame) - fitted.sample.rows,
        _or_why_not(lambda: check(fitted, seed=seed)),
        overview,
        _or_why_not(lambda: [_curve(fitted, name) for name in _predictors(fitted)[:MOST_CURVES]]),
        validation,
        None if roc is None else _slider(roc, share),
        _or_why_not(lambda: _groups(fitted)) if fitted.estimate.groups else None,
        _or_why_not(lambda: compare_with_linear(fitted, None, False)) if grouped else None,
        _midpoints(fitted) if grouped else {},
        _thresholds(roc, share) if roc is not None and min(share, 1 - share) < RARE else None,
        _ranges(fitted),
        seed,
    )


def _predictors(fitted: Fitted) -> list[str]:
    return list(dict.fromkeys(name for term in fitted.spec.terms for name in term.columns))


def round_steps(fitted: Fitted) -> dict[str, float]:
    """For each numeric predictor, the power of ten just under its interquartile range, to make ratios readable."""
    steps, spec = {}, fitted.spec
    for name in _predictors(fitted):
        source = spec.sources[name]
        if isinstance(source, Labelled) or source == ANY_VALUE or levels_of(spec, name):
            continue
        spread = float(np.ptp(typical_values(fitted, name))) or source.high - source.low or 1.0
        steps[name] = float(10 ** np.floor(np.log10(spread) + 1e-9))
    return steps


def _scheme(fitted: Fitted) -> Any:
    """Five folds for a Bayesian fit, since each is a run of the sampler."""
    scheme: Any = default_scheme(fitted)
    return scheme if fitted.estimate.draws is None else replace(scheme, k=min(scheme.k, 5))


def _curve(fitted: Fitted, name: str) -> Effect:
    """Along one predictor, apart for the levels of a factor that it interacts with."""
    partners = (other for term in fitted.spec.terms if name in term.columns for other in term.columns if other != name)
    by = next((other for other in partners if 0 < len(levels_of(fitted.spec, other) or ()) <= _MOST_LEVELS_DRAWN), None)
    return effect(fitted, name, by, "adjusted" if fitted.data is None else "marginal")


def _groups(fitted: Fitted) -> Groups:
    level = 0.95 if fitted.estimate.draws is not None or is_quick_to_profile(fitted) else None
    return Groups(
        variance_components(fitted, level), _or_why_not(lambda: clustering(fitted, None)), group_effects(fitted)
    )


def _midpoints(fitted: Fitted) -> dict[str, pd.DataFrame]:
    numeric = [name for name in _predictors(fitted) if levels_of(fitted.spec, name) is None][:_MOST_MIDPOINTS]
    solved = {name: _or_why_not(partial(solve, fitted, name, 0.5)) for name in numeric}
    return {name: found[0] for name, found in solved.items() if not isinstance(found, str)}


def _slider(roc: Roc, share: float) -> pd.DataFrame:
    """Steps of 0.01, and finer ones near the end where a rare outcome's probabilities lie."""
    finer = np.array([float(f"{value:.2g}") for value in np.geomspace(min(share, 1 - share) / 10, 0.1, 40)])
    near_end = [] if min(share, 1 - share) >= RARE else finer if share < 0.5 else 1 - finer
    thresholds = np.unique(np.concatenate([np.arange(1, 100) / 100, near_end]).round(10))
    return roc.at(thresholds)


def _thresholds(roc: Roc, share: float) -> pd.DataFrame:
    chosen = {
        "the usual 0.5": 0.5,
        "the event's share": share,
        "best sum of the two": Rule("youden").threshold(roc.scored.tally),
    }
    table = roc.at(np.array(list(chosen.values()))).set_axis(pd.Index(chosen, name="choice"))
    return table[["threshold", "sensitivity", "specificity", "precision", "correct"]]


def _ranges(fitted: Fitted) -> pd.DataFrame:
    rows = {
        name: (list(source.levels), np.nan, np.nan) if isinstance(source, Labelled) else (None, source.low, source.high)
        for name, source in fitted.spec.sources.items()
        if source != ANY_VALUE
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["levels", "low", "high"]).rename_axis("predictor")
