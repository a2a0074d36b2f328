"""What a list of trees says of each row: whether it is alive, and how many trees it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arguments import name_or_number, require_choice
from logitlab.design.columns import read_labels
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, OptionError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.studies.stands.censuses import stand_codes
from logitlab.studies.stands.cohort import LEFT
from logitlab.studies.stands.measures import METRES
from logitlab.studies.visits.fates import DEAD, REMOVED, Statuses
from logitlab.wording import quoted

_HECTARES = {"m2": 1e-4, "ha": 1.0, "ft2": 0.3048**2 * 1e-4, "acre": 43_560 * 0.3048**2 * 1e-4}
# In metres: the side of the square in which basal area is given, and the unit of diameter; and the land in hectares.
SYSTEMS = {"metric": (1.0, METRES["cm"], 1.0), "imperial": (0.3048, METRES["in"], _HECTARES["acre"])}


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
    time: str | bool | None
    id: str | Sequence[str] | None
    status: str | None
    event: Any
    removed: Any
    alive: Any
    fill: bool


def living_trees(frame: pd.DataFrame, inventory: Inventory) -> Mask:
    """A tree without a status counts, since leaving it out would make the totals too small."""
    if inventory.status is None:
        if inventory.removed is not None or inventory.alive is not None or inventory.event is not None:
            raise OptionError(f"Name the column of these values in {keyword('status')}.")
        return np.ones(len(frame), dtype=bool)
    event = 1 if inventory.event is None else inventory.event
    statuses = Statuses.read(inventory.status, event, inventory.removed, inventory.alive)
    status = read_labels(frame, inventory.status)
    fates = statuses.fates(status)
    statuses.require_living(status, fates, np.zeros(0, np.intp))
    living = np.asarray((fates != DEAD) & (fates != REMOVED))
    if not living.any():
        raise DataError(f"Every tree is dead or removed. Check {keyword('event')}, the status of the dead.")
    return living


def unit_size(option: str, name: str | None, sizes: dict[str, float]) -> float:
    if name is None:
        raise OptionError(f"Say which unit was used, with {keyword(option)} as one of {', '.join(map(quoted, sizes))}.")
    name = str(name).replace("²", "2").replace("^", "")
    require_choice(option, name, tuple(sizes))
    return sizes[name]


def _sizes(frame: pd.DataFrame, source: str | float, living: Mask, least: float = 0.0) -> Floats:
    """The living rows' plot areas or expansion factors."""
    values = read_amounts(frame, source)
    wrong = np.flatnonzero(living & ~((values >= least) & (values < 1e100)))
    if len(wrong):
        raise DataError(
            f"{quoted(source)} is {'zero, negative' if least > 0 else 'negative'} or missing in {ROWS}, so the totals "
            "of the stand would be wrong. Correct those rows.",
            "bad_amount",
            columns=[source],
            rows=wrong,
        )
    return np.asarray(values[living])


def per_hectare(frame: pd.DataFrame, inventory: Inventory, living: Mask, census: Ints) -> Floats:
    """How many living trees on a hectare each row stands for."""
    area, density = name_or_number("area", inventory.area), np.zeros(len(frame))
    if (area is None) == (inventory.expansion is None):
        raise OptionError(
            f"Give either {keyword('area')}, the size of the plot on which each tree was tallied, or "
            f"{keyword('expansion')}, the column that says how many trees on a hectare (or an acre, with "
            f"{keyword('units', 'imperial')}) each row stands for."
        )
    if area is None:
        if inventory.plot is not None:
            raise OptionError(
                f"{keyword('plot')} goes with {keyword('area')}. Expansion factors must already allow for the number "
                "of plots."
            )
        unit = inventory.area_unit
        land = SYSTEMS[inventory.units][2] if unit is None else unit_size("area_unit", unit, _HECTARES)
        density[living] = _sizes(frame, str(inventory.expansion), living) / land
        return density
    density[living] = 1 / (_sizes(frame, area, living, 1e-100) * unit_size("area_unit", inventory.area_unit, _HECTARES))
    if inventory.plot is not None:
        _, examples = np.unique(within(census, frame, [inventory.plot]), return_index=True)
        density /= np.bincount(census[examples])[census]
    if LEFT in frame.columns:  # Within a projection, only a part of each tree is left.
        density *= np.nan_to_num(read_amounts(frame, LEFT), nan=1.0)
    return density


def within(codes: Ints, frame: pd.DataFrame, names: Sequence[str]) -> Ints:
    """A code for each combination of these codes with the labels of some columns."""
    inner = stand_codes(frame, names)
    return np.asarray(pd.factorize(codes * (inner.max() + 1) + inner)[0])
