"""The measures of crowding that mortality models use, from a list of trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arguments import name_or_number, require_choice, require_names
from logitlab.design.columns import case_doubt
from logitlab.design.new_groups import distinct_rows
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.table import Table
from logitlab.studies.stands.cohort import LEFT, complete_labels
from logitlab.wording import quoted

_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_HECTARES = {"m2": 1e-4, "ha": 1.0, "ft2": 0.3048**2 * 1e-4, "acre": 43_560 * 0.3048**2 * 1e-4}
# In metres: the side of the square in which basal area is given, and the unit of diameter; and the land in hectares.
_SYSTEMS = {"metric": (1.0, _METRES["cm"], 1.0), "imperial": (0.3048, _METRES["in"], _HECTARES["acre"])}
# A median basal area (m²/ha) outside these belongs to no forest, and is a unit out by a factor of ten or more.
_PLAUSIBLE = (0.02, 350.0)
_MOST_SPECIES = 200
_SHARES = "species_shares"


@dataclass(frozen=True)
class Inventory:
    """The options of `ll.stand_metrics`, as they were given."""

    stand: str | Sequence[str] | None
    diameter: str
    diameter_unit: str | None
    area: str | float | None
    area_unit: str | None
    plot: str | None
    species: str | None
    expansion: str | None
    units: str


def stand_metrics(trees: Table, inventory: Inventory) -> tuple[pd.DataFrame, list[Note]]:
    """The trees with their stand's measures as further columns, and any doubts."""
    require_choice("units", inventory.units, tuple(_SYSTEMS))
    frame, (side, girth, land) = trees.frame, _SYSTEMS[inventory.units]
    if not len(frame):
        raise DataError("There are no trees. Give one row for each living tree.")
    names = require_names("stand", inventory.stand)
    stands = [complete_labels(frame, name) for name in names]
    _, stand = distinct_rows(stands, len(frame))
    diameter = _measured(frame, inventory.diameter) * _unit("diameter_unit", inventory.diameter_unit, _METRES)
    density = _per_hectare(frame, inventory)
    if inventory.plot is not None:
        if inventory.area is None:
            raise OptionError("plot= goes with area=. Expansion factors must already allow for the number of plots.")
        examples, _ = distinct_rows([*stands, complete_labels(frame, inventory.plot)], len(frame))
        density = density / np.bincount(stand[examples])[stand]
    if LEFT in frame.columns and inventory.area is not None:  # Within a projection, only a part of each tree is left.
        density = density * np.nan_to_num(read_amounts(frame, LEFT), nan=1.0)
    own = math.pi / 4 * diameter**2 * density
    total, stems, larger = np.bincount(stand, own), np.bincount(stand, density), _in_larger_trees(stand, diameter, own)
    whole = np.where(total > 0, total, np.inf)
    columns = {
        "expansion": density * land,
        "density": (stems * land)[stand],
        "basal_area": (total * land / side**2)[stand],
        "basal_area_larger": larger * land / side**2,
        "larger_share": larger / whole[stand],
        "quadratic_mean_diameter": (np.sqrt(4 / math.pi * total / np.maximum(stems, 1e-300)) / girth)[stand],
    }
    if LEFT in frame.columns:
        del columns["expansion"]  # The projection keeps its count of the survivors there.
    notes = [*trees.notes_on([inventory.diameter, *names]), *_unit_doubts(float(np.median(total)))]
    if inventory.species is not None:
        species = complete_labels(frame, inventory.species)
        if len(species.levels) > _MOST_SPECIES:
            raise DataError(
                f"{quoted(inventory.species)} has {len(species.levels):,} values, and each would get a column. Merge "
                f"them into at most {_MOST_SPECIES} groups of species."
            )
        for code, name in enumerate(species.levels):
            columns[f"share_{name}"] = (np.bincount(stand, np.where(species.codes == code, own, 0.0)) / whole)[stand]
        notes += filter(None, [case_doubt(inventory.species, species)])
        # A species that has died out since the last call now has a share of zero, and not its old one.
        gone = [name for name in frame.attrs.get(_SHARES, ()) if name in frame.columns and name not in columns]
        columns |= {name: np.zeros(len(frame)) for name in gone}
    added = pd.DataFrame(columns, frame.index, copy=False)
    result = pd.concat([frame.drop(columns=list(columns), errors="ignore"), added], axis=1)
    result.attrs = frame.attrs | {_SHARES: [name for name in columns if name.startswith("share_")]}
    return result, notes


def _unit(option: str, name: str | None, sizes: dict[str, float]) -> float:
    if name is None:
        raise OptionError(f"Say which unit was used, with {option}= as one of {', '.join(map(quoted, sizes))}.")
    name = str(name).replace("²", "2").replace("^", "")
    require_choice(option, name, tuple(sizes))
    return sizes[name]


def _measured(frame: pd.DataFrame, source: str | float, least: float = 0.0) -> Floats:
    values = read_amounts(frame, source)
    wrong = np.flatnonzero(~((values >= least) & (values < 1e100)))
    if len(wrong):
        raise DataError(
            f"{quoted(source)} is {'zero, negative' if least > 0 else 'negative'} or missing in {ROWS}, so the totals "
            "of the stand would be wrong. Correct those rows, or remove them.",
            "bad_amount",
            columns=[source],
            rows=wrong,
        )
    return values


def _per_hectare(frame: pd.DataFrame, inventory: Inventory) -> Floats:
    """How many trees on a hectare each row stands for."""
    area = name_or_number("area", inventory.area)
    if (area is None) == (inventory.expansion is None):
        raise OptionError(
            f"Give either area=, the size of the plot on which each tree was tallied, or {keyword('expansion')}, the "
            'column that says how many trees on a hectare (or an acre, with units="imperial") each row stands for.'
        )
    if area is not None:
        return 1 / (_measured(frame, area, 1e-100) * _unit("area_unit", inventory.area_unit, _HECTARES))
    if inventory.area_unit is None:
        return _measured(frame, str(inventory.expansion)) / _SYSTEMS[inventory.units][2]
    return _measured(frame, str(inventory.expansion)) / _unit("area_unit", inventory.area_unit, _HECTARES)


def _in_larger_trees(stand: Ints, diameter: Floats, own: Floats) -> Floats:
    """For each tree, the sum of `own` over the strictly thicker trees of its stand."""
    sizes, rank = np.unique(-diameter, return_inverse=True)
    keys, place = np.unique(stand * len(sizes) + rank, return_inverse=True)
    sums = pd.Series(np.bincount(place, own))
    return np.asarray((sums.groupby(keys // len(sizes)).cumsum() - sums).to_numpy()[place])


def _unit_doubts(median: float) -> list[Note]:
    text = f"The median stand has a basal area of {median:.3g} m²/ha. Check diameter_unit= and area_unit=."
    is_plausible = median <= 0 or _PLAUSIBLE[0] <= median <= _PLAUSIBLE[1]
    return [] if is_plausible else [Note(text, "implausible_units", doubt=True)]
