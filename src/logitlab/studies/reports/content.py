"""Everything that a fit's report shows. A part that does not apply is the sentence that says why."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from logitlab.analysis.checks.autocorrelation import Spatial
from logitlab.analysis.checks.problems import SPATIAL_ALARM
from logitlab.analysis.checks.run import Check, check
from logitlab.analysis.effects.curves import Effect, effect
from logitlab.analysis.effects.partial import PartialEffects, partial_effects
from logitlab.analysis.effects.solve import solve
from logitlab.analysis.engine.settings import typical_values
from logitlab.analysis.groups.group_effects import GroupEffects, group_effects
from logitlab.analysis.groups.variances import clustering, variance_components
from logitlab.analysis.inference.limits import is_quick_to_profile
from logitlab.analysis.inference.summary import Summary, summarize
from logitlab.analysis.matched import checks, strength
from logitlab.analysis.matched.validation import validate as validate_sets
from logitlab.analysis.scoring.classification import Rule, typed_threshold
from logitlab.analysis.scoring.importance import Importance, importance, predictors_of
from logitlab.analysis.scoring.roc import Roc, roc_of
from logitlab.analysis.scoring.schemes import spatial_blocks
from logitlab.analysis.scoring.validation import Validation, default_scheme, validate
from logitlab.arguments import require_mapping
from logitlab.design.spec import ANY_VALUE, Labelled, levels_of
from logitlab.errors import LogitlabError
from logitlab.models.fitted import Fitted
from logitlab.models.population import UNWEIGHTED
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.studies.percentages.comparison import LinearVsLogistic, compare_with_linear
from logitlab.studies.reports.matched import SetContent
from logitlab.studies.reports.overview import Overview, overview_of
from logitlab.studies.surveys.abundance import Abundance, require_own_estimate

T = TypeVar("T")

MOST_CURVES = 12
RARE = 0.15
_MOST_MIDPOINTS = 3
_SHUFFLES = 5
_MOST_LEVELS_DRAWN = 6


@dataclass(frozen=True)
class Groups:
    variances: pd.DataFrame
    clustering: pd.DataFrame | str
    effects: GroupEffects


@dataclass(frozen=True)
class Classifications:
    """One row a threshold, and the curve that they lie on. Its cells count the sample, even if it is `weighted`."""

    table: pd.DataFrame
    curve: pd.DataFrame
    weighted: bool


@dataclass(frozen=True)
class Content:
    """`slider` has the held-out classification at each threshold, and `thresholds` at a few, for a rare event.

    Like the rest of the page, both are for one unit of time. With strata(), `sets` takes the place of the check, the
    effects and the validation.
    """

    fitted: Fitted
    summary: Summary
    dropped: int
    check: Check | str
    overview: Overview | str
    effects: list[Effect] | str
    validation: Validation | str
    slider: Classifications | None
    groups: Groups | str | None
    linear: LinearVsLogistic | str | None
    midpoints: dict[str, pd.DataFrame]
    thresholds: pd.DataFrame | None
    ranges: pd.DataFrame
    seed: int
    abundance: Abundance | None = None
    sets: SetContent | None = None
    smooths: PartialEffects | None = None
    importance: Importance | str | None = None

    @property
    def spatial(self) -> Spatial | None:
        return None if isinstance(self.check, str) else self.check.spatial


def _or_why_not(compute: Callable[[], T]) -> T | str:
    try:
        return compute()
    except LogitlabError as error:
        return str(error)


def content_of(
    fitted: Fitted,
    seed: int | None,
    per: Mapping[str, float] | None = None,
    abundance: Abundance | None = None,
    coordinates: tuple[str, str] | None = None,
    degrees: bool | None = None,
) -> Content:
    if abundance is not None:
        require_own_estimate(fitted, abundance)
    seed = read_seed(seed)
    per = require_mapping("per", per, '{"dose": 10}')
    steps = round_steps(fitted) | per
    # A mistake in per= is the caller's to hear of, and not a part that does not apply.
    overview = overview_of(fitted, steps) if per else _or_why_not(lambda: overview_of(fitted, steps))
    in_space = coordinates is not None or bool(degrees)
    if in_space:
        fitted.require_probabilities()
    if fitted.spec.formula.strata:
        return _content_of_sets(fitted, overview, seed)
    checking = partial(check, fitted, seed=seed, coordinates=coordinates, degrees=degrees)
    checked = checking() if in_space else _or_why_not(checking)
    spatial = None if isinstance(checked, str) else checked.spatial
    validation = _or_why_not(lambda: validate(fitted, _scheme(fitted, spatial), seed))
    # Importance fits every fold again, so it is kept for models whose odds ratios cannot rank the predictors.
    ranked = None
    if (in_space or fitted.spec.smooths) and len(predictors_of(fitted.spec)) > 1:
        ranked = _or_why_not(lambda: importance(fitted, _scheme(fitted, spatial), seed, None, _SHUFFLES, None))
    # A measured share has no classes, and so no threshold to choose.
    roc = None if isinstance(validation, str) or fitted.family.continuous else _held_out_roc(validation)
    grouped = fitted.response.kind != "binary"
    return Content(
        fitted,
        summarize(fitted) if isinstance(overview, str) else overview.summary,
        0 if fitted.data is None else len(fitted.table.frame) - fitted.sample.rows,
        checked,
        overview,
        _or_why_not(lambda: [_curve(fitted, name) for name in _predictors(fitted)[:MOST_CURVES]]),
        validation,
        None if roc is None else _slider(roc),
        _or_why_not(lambda: _groups(fitted)) if fitted.estimate.groups else None,
        _or_why_not(lambda: compare_with_linear(fitted, None, False)) if grouped else None,
        _midpoints(fitted) if grouped else {},
        None if roc is None else _thresholds(roc),
        _ranges(fitted),
        seed,
        abundance=abundance,
        smooths=partial_effects(fitted) if fitted.spec.smooths else None,
        importance=ranked,
    )


def _content_of_sets(fitted: Fitted, overview: Overview | str, seed: int) -> Content:
    def curve(name: str) -> strength.SelectionStrength:
        return strength.selection_strength(
            fitted, name, _partner(fitted, name), "marginal", None, "probability", None, 0.95
        )

    names = [name for name in _predictors(fitted) if name not in fitted.spec.between_sets]
    sets = SetContent(
        _or_why_not(lambda: checks.check(fitted, groups=10)),
        _or_why_not(lambda: [curve(name) for name in names[:MOST_CURVES]]),
        _or_why_not(lambda: validate_sets(fitted, None, seed, None)),
    )
    dropped = 0 if fitted.data is None else len(fitted.table.frame) - fitted.sample.rows
    absent: dict[str, Any] = dict.fromkeys(("slider", "groups", "linear", "thresholds"))
    absent |= {"check": "", "effects": "", "validation": "", "midpoints": {}}
    summary, ranges = summarize(fitted), _ranges(fitted)
    return Content(fitted, summary, dropped, overview=overview, ranges=ranges, seed=seed, sets=sets, **absent)


def _predictors(fitted: Fitted) -> list[str]:
    return list(dict.fromkeys(name for term in fitted.spec.live_terms for name in term.columns))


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


def _scheme(fitted: Fitted, spatial: Spatial | None) -> Any:
    """Five folds where each fit is slow. Squares are held out if neighbours are alike, unless they could cut groups."""
    if spatial is not None and spatial.p is not None and spatial.p <= SPATIAL_ALARM and not fitted.has_dependent_rows:
        return spatial_blocks(*spatial.coordinates, spatial.block_size, degrees=spatial.degrees)
    scheme: Any = default_scheme(fitted)
    return scheme if fitted.method.refits_quickly else replace(scheme, k=min(scheme.k, 5))


def _partner(fitted: Fitted, name: str) -> str | None:
    """A factor that a predictor interacts with, and whose levels get a curve each."""
    partners = (
        other for term in fitted.spec.live_terms if name in term.columns for other in term.columns if other != name
    )
    return next(
        (other for other in partners if 0 < len(levels_of(fitted.spec, other) or ()) <= _MOST_LEVELS_DRAWN), None
    )


def _curve(fitted: Fitted, name: str) -> Effect:
    return effect(fitted, name, _partner(fitted, name), "adjusted" if fitted.data is None else "marginal")


def _groups(fitted: Fitted) -> Groups:
    level = 0.95 if not fitted.method.has_criterion or is_quick_to_profile(fitted) else None
    return Groups(
        variance_components(fitted, level), _or_why_not(lambda: clustering(fitted, None)), group_effects(fitted)
    )


def _midpoints(fitted: Fitted) -> dict[str, pd.DataFrame]:
    numeric = [name for name in _predictors(fitted) if levels_of(fitted.spec, name) is None][:_MOST_MIDPOINTS]
    solved = {name: _or_why_not(partial(solve, fitted, name, 0.5)) for name in numeric}
    return {name: found[0] for name, found in solved.items() if not isinstance(found, str)}


def _held_out_roc(validation: Validation) -> Roc | None:
    if validation.per_unit is None:
        return validation.held_out.roc
    return roc_of(validation.per_unit) if validation.per_unit.has_both_outcomes else None


def _share_of_events(roc: Roc) -> float:
    tally = roc.scored.tally
    return float(tally.events.sum() / (tally.events.sum() + tally.others.sum()))


def _slider(roc: Roc) -> Classifications:
    """Steps of 0.01, and finer ones near the end where a rare outcome's probabilities lie."""
    share, thresholds, weights = _share_of_events(roc), np.arange(1, 100) / 100, roc.scored.weights
    if (rarer := min(share, 1 - share)) < RARE:
        finer = np.array([float(f"{value:.2g}") for value in np.geomspace(rarer / 10, 0.1, 40)])
        thresholds = np.append(thresholds, finer if share < 0.5 else 1 - finer)
    table = roc.at(np.unique(thresholds.round(10)))
    table[["tp", "fn"]] /= weights.events
    table[["fp", "tn"]] /= weights.others
    return Classifications(table, roc.curve, weights != UNWEIGHTED)


def _thresholds(roc: Roc) -> pd.DataFrame | None:
    """Each is rounded first, so that its row is that of the number shown."""
    share, tally = _share_of_events(roc), roc.scored.tally
    if min(share, 1 - share) >= RARE:
        return None
    best = typed_threshold(tally, Rule("youden").threshold(tally))
    chosen = {
        "the usual 0.5": 0.5,
        "the event's share": round(share, min(2 - math.floor(math.log10(min(share, 1 - share))), 6)),
        "best sum of the two": float(f"{best:.6g}"),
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
