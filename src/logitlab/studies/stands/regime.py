"""From the options of `ll.project` to the regime that changes the rows."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from logitlab.arguments import require_choice, require_names
from logitlab.design.columns import find_column, has_column
from logitlab.design.spec import Labelled
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.studies.stands.cohort import ProjectionPlan, Regime
from logitlab.studies.stands.crowding import (
    Crowding,
    Groupings,
    TreeList,
    complete_diameters,
    diameter_column,
    find_crowding,
    is_measure_name,
)
from logitlab.studies.stands.management import PERIOD, Ingrowth, Thinning, read_growth
from logitlab.studies.stands.measures import METRES
from logitlab.studies.stands.units import Units, with_columns

_INCHES_A_FOOT = 12


@dataclass(frozen=True)
class Management:
    """The options of `ll.project` that concern growth and the stand, as they were given."""

    grow: Callable[..., Any] | Mapping[str, Any] | None
    thin: float | str | None
    thin_where: str | None
    ingrowth: float | str | None
    recruits: Any
    stand: str | Sequence[str] | None
    diameter: str | None
    diameter_unit: str | None
    hold: str | Sequence[str] | None

    @property
    def has_ingrowth(self) -> bool:
        return self.ingrowth is not None or self.recruits is not None


def model_groupings(fitted: Fitted, frame: pd.DataFrame) -> list[tuple[str, ...]]:
    """The model's groupings that the rows have, those of fewest columns first: stand, and then plot within stand."""
    cluster = fitted.options.roles.cluster
    groupings = [tuple(group.factors) for group in fitted.spec.formula.groups] + ([(cluster,)] if cluster else [])
    return sorted((names for names in groupings if all(has_column(frame, name) for name in names)), key=len)


def stand_groupings(fitted: Fitted, frame: pd.DataFrame, stand: Any) -> Groupings:
    if stand is not None:
        return Groupings([Units.learned(frame, require_names("stand", stand)).names], stated=True)
    named = tuple(name for name in ("stand", "plot") if has_column(frame, name))
    by_name = [named[: count + 1] for count in range(len(named))]
    return Groupings([*by_name[:1], *model_groupings(fitted, frame), *by_name[1:]], stated=False)


def read_regime(plan: ProjectionPlan, frame: pd.DataFrame, trees: TreeList, given: Management) -> Regime:
    """The regime of the living rows in `frame`, which are among the `trees`."""
    regime = _growth(given.grow, frame, plan.column)
    regime = replace(regime, thinning=Thinning.read(given.thin, given.thin_where, frame))
    held = tuple(require_names("hold", given.hold))
    for name in held:
        find_column(frame, name)
        if name in regime.growth or name in plan.advance:
            raise OptionError(f"{keyword('hold')} is for measures of the stand, and {name} is said to grow.")
    groupings = stand_groupings(plan.fitted, frame, given.stand)
    diameter = diameter_column(frame) if given.diameter is None else str(find_column(frame, given.diameter).name)
    changes = regime.is_active or given.has_ingrowth or diameter in plan.advance
    names = [name for name in map(str.strip, map(str, frame.columns)) if is_measure_name(name)]
    names = [name for name in names if name == "basal_area" or changes]
    crowding = _with_unit(find_crowding(trees, names, diameter, groupings), given.diameter_unit, frame)
    if given.has_ingrowth:
        if frame.columns.has_duplicates:
            find_column(frame, str(frame.columns[frame.columns.duplicated()][0]))  # It raises the usual error.
        stands = [measure.stands for measure in crowding.measures.values()][:1]
        stands = stands or [Units.learned(frame, groupings.likely[0] if groupings.likely else ())]
        regime = replace(regime, ingrowth=Ingrowth.read(given.ingrowth, given.recruits, frame, stands[0], plan.column))
    used = used_columns(plan, regime)
    following = [name for name in used if changes and is_measure_name(name) and name not in (*held, *regime.growth)]
    if regime.function is None and diameter is not None and set(following) - {"density"}:
        complete_diameters(frame, diameter)
    following = [name for name in following if name in crowding.measures]
    regime = replace(regime, crowding=crowding, following=tuple(following), held=held)
    _try_expressions(plan, regime, frame)
    return regime


def used_columns(plan: ProjectionPlan, regime: Regime) -> list[str]:
    """The columns that the model or an expression reads."""
    names = [*plan.fitted.spec.sources]
    names += [name for amount in regime.growth.values() for name in amount.columns]
    if regime.thinning is not None:
        names += regime.thinning.columns
    if regime.ingrowth is not None and regime.ingrowth.number is not None:
        names += regime.ingrowth.number.columns
    return [name for name in dict.fromkeys(names) if name != PERIOD or name in plan.fitted.spec.sources]


def _growth(grow: Any, frame: pd.DataFrame, amounts: str) -> Regime:
    if grow is None:
        return Regime()
    if isinstance(grow, Mapping):
        return Regime(growth=read_growth(grow, frame, amounts))
    if not callable(grow):
        raise OptionError(
            "grow= takes a function, which is given the table of trees and returns it a period older, or what each "
            'column gains in a period, as in {"dbh": 0.8}.'
        )
    return Regime(grow, _takes_period(grow))


def _takes_period(grow: Callable[..., Any]) -> bool:
    """Whether `grow` has a second argument that it needs, or that it calls period."""
    try:
        parameters = inspect.signature(grow).parameters.values()
    except ValueError:
        return False
    second = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:2]
    return any(p.default is p.empty or p.name == "period" for p in second)


def _with_unit(crowding: Crowding, unit: str | None, frame: pd.DataFrame) -> Crowding:
    """With a unit, basal areas are in m², or in ft² for diameters in inches."""
    if unit is None:
        return crowding
    require_choice("diameter_unit", unit, tuple(METRES))
    if crowding.diameter is None:
        raise OptionError(f"No column is named like a diameter. Name it in {keyword('diameter')}.")
    complete_diameters(frame, crowding.diameter)
    return replace(crowding, area_factor=math.pow(1 / _INCHES_A_FOOT if unit == "in" else METRES[unit], 2))


def _try_expressions(plan: ProjectionPlan, regime: Regime, frame: pd.DataFrame) -> None:
    """Find a slip in a name or a label before any work, among the first rows, their recruits and the fit's levels."""
    crowding = regime.crowding
    if regime.ingrowth is not None:
        needed = [*used_columns(plan, regime), *regime.growth, *plan.units.names]
        needed += [name for name in plan.fitted.spec.formula.group_columns if has_column(frame, name)]
        needed += [crowding.diameter] if crowding.diameter and (crowding.measures or crowding.knows_areas) else []
        for measure in crowding.measures.values():
            needed += [*measure.stands.names, *filter(None, [measure.species])]
        for name in needed:
            find_column(frame, name)
        regime.ingrowth.require([name for name in dict.fromkeys(needed) if name not in regime.following])
        new = regime.ingrowth.recruits(frame, 1)[0]
        frame = pd.concat([frame, new], ignore_index=True).fillna(dict.fromkeys(regime.following, 1.0))
    if any(amount.columns for amount in regime.growth.values()) or regime.thinning is not None:
        frame = _with_fitted_levels(plan.fitted, frame)
    for amount in regime.growth.values():
        amount.of(frame, 1, whole_table=True)
    if regime.thinning is not None:
        regime.thinning.shares(frame, 1, whole_table=True)


def _with_fitted_levels(fitted: Fitted, frame: pd.DataFrame) -> pd.DataFrame:
    """With a further row for each level that the model knows: a rule for birches is no slip in a stand of pines."""
    added = [
        with_columns(frame.iloc[[0] * len(source.levels)], {name: list(source.levels)})
        for name, source in fitted.spec.sources.items()
        if isinstance(source, Labelled) and find_column(frame, name).dtype.kind == "O"
    ]
    return pd.concat([frame, *added]) if added else frame
