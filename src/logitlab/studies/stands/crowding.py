"""Which columns of a list of trees are measures of its stands, and keeping them so while the trees grow and die.

A column counts if it has the name of a measure and varies as that measure does. Its units are never needed: in each
stand it keeps the ratio that it had at the start to the measure as it is computed from the rows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.design.columns import find_column, has_column, read_labels
from logitlab.design.used_rows import read_amounts
from logitlab.errors import DataError, LogitlabError
from logitlab.messages import ROWS, keyword
from logitlab.numerics.arrays import Codes, Floats, Mask
from logitlab.studies.stands.measures import MEASURES, SHARE, Stems, cross_section
from logitlab.studies.stands.units import Units, with_columns
from logitlab.wording import quoted

_DIAMETER_NAME = re.compile(
    r"(dbh|diam|diameter|dap|bhd|dhp|dia|d1[._]?30?|d)([ _.(\[]+(mm|cm|m|in)\W?)?", re.IGNORECASE
)
_OF_EACH_TREE = ("basal_area_larger", "larger_share")
# Rounding, or a few trees that have since been left out, move a measure by less than this share.
_TOLERANCE = 0.1
# Plots of unknown sizes spoil the proportion among stands. From so many stands on, this correlation must remain.
_ENOUGH_STANDS, _LEAST_CORRELATION = 10, 0.4


@dataclass(frozen=True)
class Measure:
    """A column that is `factors` (one a stand) times its measure. A share names its `species` column.

    `scatter` says how far the stands are from having one factor.
    """

    name: str
    stands: Units
    factors: Floats
    species: str | None = None
    scatter: float = 0.0


@dataclass(frozen=True)
class Crowding:
    """The `measures` that a table has, and for each other column of such a name the reason why it is none.

    With `area_factor`, that times a tree's cross-section is its basal area.
    """

    diameter: str | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    area_factor: float | None = None

    @property
    def knows_areas(self) -> bool:
        return self.area_factor is not None or "basal_area" in self.measures

    def areas(self, frame: pd.DataFrame) -> Floats:
        """The basal area of one tree in each row, which is missing where it cannot be told."""
        with suppress(DataError):  # The user's own function may have dropped a column.
            sections = cross_section(read_amounts(frame, str(self.diameter)))
            if self.area_factor is not None:
                return sections * self.area_factor
            measure = self.measures["basal_area"]
            return np.asarray(sections * np.append(measure.factors, np.nan)[measure.stands.find(frame)])
        return np.full(len(frame), np.nan)

    def updated(self, frame: pd.DataFrame, amounts: Floats, names: Iterable[str]) -> pd.DataFrame:
        """The rows with these measures as their diameters and amounts now make them."""
        measures = [self.measures[name] for name in names]
        if not measures or not len(frame):
            return frame
        needs_diameters = any(measure.name != "density" for measure in measures)
        diameters = complete_diameters(frame, str(self.diameter)) if needs_diameters else np.ones(len(frame))
        groupings = {measure.stands.names: measure.stands for measure in measures}
        stems = {key: Stems(stands.of(frame), diameters, amounts) for key, stands in groupings.items()}
        values = {}
        for measure in measures:
            own = stems[measure.stands.names]
            values[measure.name] = measure.factors[own.stand] * _computed(measure.name, own, frame, measure.species)
        return with_columns(frame, values)


class TreeList(NamedTuple):
    """The rows that a measure may have been computed from. Those that are not `living` have died since."""

    frame: pd.DataFrame
    amounts: Floats
    living: Mask


class Groupings(NamedTuple):
    """The sets of columns that are `likely` to name the stands. If the user `stated` one, no other is tried."""

    likely: Sequence[tuple[str, ...]]
    stated: bool


def is_measure_name(name: object) -> bool:
    return isinstance(name, str) and (name in MEASURES or name.startswith(SHARE))


def diameter_column(frame: pd.DataFrame) -> str | None:
    """The only column that is named like a diameter."""
    if has_column(frame, "dbh"):
        return "dbh"
    names = [str(name).strip() for name in frame.columns if _DIAMETER_NAME.fullmatch(str(name).strip())]
    return names[0] if len(names) == 1 else None


def complete_diameters(frame: pd.DataFrame, name: str) -> Floats:
    diameters = read_amounts(frame, name)
    if len(wrong := np.flatnonzero(~((diameters >= 0) & (diameters < 1e100)))):
        raise DataError(
            f"{quoted(name)} is negative or missing in {ROWS}, so the basal area would be wrong. Give every living "
            "tree a diameter.",
            "bad_amount",
            columns=[name],
            rows=wrong,
        )
    return diameters


def find_crowding(trees: TreeList, names: Iterable[str], diameter: str | None, groupings: Groupings) -> Crowding:
    """Which of the columns of these names are the measures that they are named for."""
    measures, reasons = {}, {}
    for name in names:
        if (
            name.startswith(SHARE)
            and not _species_columns(trees.frame, name)
            and (find_column(trees.frame, name) != 0).any()
        ):
            continue  # The share of something else, such as wetland.
        if diameter is None and name != "density":
            reasons[name] = f"no column is named like a diameter. Name it in {keyword('diameter')}"
        elif (measure := _as_measure(trees, name, diameter, groupings)) is not None:
            measures[name] = measure
        elif groupings.stated:
            reasons[name] = f"it does not vary as that measure does within the stands of {keyword('stand')}"
        else:
            reasons[name] = (
                "it does not vary as that measure of these trees does. If it is that measure, name the columns of "
                f"its stands in {keyword('stand')}"
            )
    return Crowding(diameter, measures, reasons)


def _as_measure(trees: TreeList, name: str, diameter: str | None, groupings: Groupings) -> Measure | None:
    """Measured with the trees that have died since, unless it agrees clearly better without them."""
    try:
        given = read_amounts(trees.frame, name)
        diameters = np.ones(len(given)) if diameter is None else read_amounts(trees.frame, diameter)
    except DataError:
        return None
    known = np.isfinite(given) & np.isfinite(diameters) & np.isfinite(trees.amounts)
    if not known[trees.living].all():
        return None
    for stands, is_likely in _candidates(trees.frame[trees.living], groupings, [name, diameter]):
        codes = stands.find(trees.frame)
        bases = [known & (codes >= 0)] if trees.living.all() else [known & (codes >= 0), trees.living]
        # Without diameters, a density is more often that of something else.
        trust = _Trust(groupings.stated, is_likely and diameter is not None)
        found = [
            _fitted_measure(name, stands, Stems(codes[rows], diameters[rows], trees.amounts[rows]), frame, trust)
            for rows in bases
            for frame in [trees.frame if rows.all() else trees.frame[rows]]
        ]
        if measures := [measure for measure in found if measure is not None]:
            return measures[-1] if 2 * measures[-1].scatter < measures[0].scatter else measures[0]
    return None


def _candidates(frame: pd.DataFrame, groupings: Groupings, not_these: list[str | None]) -> Iterator[tuple[Units, bool]]:
    """Each way to divide the rows into stands, and whether its columns make that likely. The coarsest come first."""

    def learned(sets: Iterable[tuple[str, ...]]) -> list[Units]:
        found = []
        for names in dict.fromkeys(sets):
            with suppress(LogitlabError):
                found.append(Units.learned(frame, names))
        # Where each row is alone, a tree's own basal area would pass for that of a stand.
        several = [units for units in found if units.count < len(frame) or units.names in ((), ("stand",))]
        return sorted(found if groupings.stated else several, key=lambda units: units.count)

    yield from ((units, True) for units in learned(groupings.likely))
    if not groupings.stated:
        yield from ((units, False) for units in learned((name,) for name in _labels(frame) if name not in not_these))
        if not groupings.likely:
            yield Units.learned(frame, ()), True


def _labels(frame: pd.DataFrame) -> list[str]:
    """The columns that could hold labels."""
    return [name for name, dtype in frame.dtypes.items() if isinstance(name, str) and dtype.kind != "f"]


class _Trust(NamedTuple):
    """Whether the stands were `stated`, and whether they are `likely` enough to need no proof from the values."""

    stated: bool
    likely: bool


def _fitted_measure(name: str, stands: Units, stems: Stems, frame: pd.DataFrame, trust: _Trust) -> Measure | None:
    given = read_amounts(frame, name)
    if name == "larger_share" or name.startswith(SHARE):
        return _fitted_share(name, stands, stems, frame, given)
    computed, sizes = stems.measure(name), np.bincount(stems.stand, minlength=stands.count)
    given_means, means = (np.bincount(stems.stand, own, stands.count) / sizes for own in (given, computed))
    usable = (given_means > 0) & (means > 0)
    if not usable.any():
        return None
    ratios = given_means[usable] / means[usable]
    factors = np.full(stands.count, np.median(ratios))
    factors[usable], scatter = ratios, float(np.std(np.log(ratios)))
    errors = np.abs(given - factors[stems.stand] * computed)
    if name in _OF_EACH_TREE:
        agrees = errors.sum() <= _TOLERANCE * np.abs(given).sum()
    else:
        is_constant = (errors <= _TOLERANCE / 10 * np.abs(given))[usable[stems.stand]].all()
        agrees = is_constant and (trust.stated or _varies_alike(given_means[usable], means[usable], trust.likely))
    return Measure(name, stands, factors, scatter=scatter) if agrees else None


def _varies_alike(given: Floats, computed: Floats, likely: bool) -> bool:
    """Whether the stands' values go with the measure of their trees. Few stands can hardly disprove that."""
    logs = np.log([given, computed])
    if np.ptp(logs[0] - logs[1]) <= _TOLERANCE:
        return likely or bool(np.ptp(logs[0]) > 0 or np.isclose(given, computed).all())
    if np.ptp(logs[0]) < 1e-9:
        return False
    if len(given) < _ENOUGH_STANDS or np.ptp(logs[1]) < 1e-9:  # Equal tallies on plots of unequal size.
        return likely
    return bool(np.corrcoef(logs)[0, 1] >= _LEAST_CORRELATION)


def _fitted_share(name: str, stands: Units, stems: Stems, frame: pd.DataFrame, given: Floats) -> Measure | None:
    """A share has no units, so it must equal its measure, as a fraction or in per cent."""
    species: list[str | None] = [None]
    if name.startswith(SHARE):
        species = [*_species_columns(frame, name), *(["species"] if has_column(frame, "species") else [])]
    whole = 100.0 if given.max() > 1 + 1e-9 else 1.0
    for column in species:
        error = float(np.mean(np.abs(given / whole - _computed(name, stems, frame, column))))
        if error <= _TOLERANCE / 2 * min(1.0, 2 * given.mean() / whole) + 1e-9:
            return Measure(name, stands, np.full(stands.count, whole), column, error)
    return None


def _species_columns(frame: pd.DataFrame, share: str) -> list[str]:
    """Those that have the label which a share is named for."""
    return [name for name in _labels(frame) if _has_level(frame, name, share.removeprefix(SHARE))]


def _has_level(frame: pd.DataFrame, name: str, level: str) -> bool:
    with suppress(LogitlabError):
        return find_column(frame, name).dtype.kind != "M" and level in read_labels(frame, name).levels
    return False


def _computed(name: str, stems: Stems, frame: pd.DataFrame, species: str | None) -> Floats:
    if species is None:
        return stems.measure(name)
    codes: Codes = read_labels(frame, species).on_levels((name.removeprefix(SHARE),)).codes
    return stems.share(codes == 0)
