"""Whether the residuals of neighbouring places are alike, and over what distance."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.checks.simulation import MOST_GROUPED_ROWS, has_whole_trials
from logitlab.analysis.checks.spatial_reference import Compared, Pooling, by_linearizing, by_refitting, excess_events
from logitlab.analysis.result import Result
from logitlab.analysis.space.coordinates import Coordinates, read_coordinates, read_pair
from logitlab.analysis.space.neighbours import Neighbours, correlogram
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints
from logitlab.wording import counted

_FEWEST_PLACES = 9
# Enough for a p of 0.01. Large data get no more.
_FEWEST_REPLICATES = 99
# A correlation that has fallen to this share of the nearest class's is taken as gone.
_FADED = 0.1
# A suggested block fits this many times along the longer side of the region, so that there are folds to make.
_FEWEST_BLOCKS_ACROSS = 3
# Residuals below this are the rounding of a model that fits every place exactly.
_NO_RESIDUAL = 1e-7
# Below this skewness a gamma distribution is as good as normal.
_LEAST_SKEWNESS = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Spatial(Result):
    """Moran's I of the residuals among neighbouring places, its value `expected` under the model, and its `p`.

    `correlogram` has it by distance, and `places` has each place's coordinates and `residual`. `block_size` is a side
    for `spatial_blocks`. Distances are in the units of the `coordinates`, or in km if those are `degrees`.
    """

    statistic: float
    expected: float | None
    p: float | None
    remark: str
    correlogram: pd.DataFrame
    block_size: float
    coordinates: tuple[str, str]
    degrees: bool
    places: pd.DataFrame = field(repr=False)

    @property
    def distance_unit(self) -> str:
        return "km" if self.degrees else f"units of {self.coordinates[0]} and {self.coordinates[1]}"


def coordinates_of(fitted: Fitted, coordinates: object, degrees: bool | None) -> Coordinates | None:
    """Those of the fitted rows. A smooth of the same columns may already have said that they are degrees."""
    if coordinates is None:
        if degrees:
            raise OptionError(f"{keyword('degrees')} needs {keyword('coordinates', ('lon', 'lat'))}.")
        return None
    names = read_pair(coordinates)
    for term in fitted.spec.formula.smooths:
        assert term.smooth is not None
        is_on_earth = fitted.spec.constants[term.smooth.label].functions.in_degrees
        if degrees is None and is_on_earth and set(names) == {own.label for own in term.smooth.arguments}:
            names, degrees = (term.smooth.arguments[0].label, term.smooth.arguments[1].label), True
    with fitted.table.numbering_rows():
        return read_coordinates(fitted.table.frame, fitted.sample.table_rows, names, degrees)


def autocorrelation(
    fitted: Fitted,
    observed: Observed,
    followed: bool,
    rows: Coordinates,
    replicates: int,
    seed: int,
    executor: Executor | None,
) -> Spatial:
    """If individuals are `followed`, a place's time at risk depends on its outcomes, so it divides nothing."""
    sample, clusters = fitted.sample, _clusters(fitted)
    places, codes = _distinct(rows if clusters is None else _centres(rows, clusters), clusters is not None)
    units = observed.per_unit() if followed else observed
    sizes = np.ones(len(places.east)) if followed else np.sqrt(np.bincount(codes, sample.weighted(sample.trials)))
    by_table_row = np.zeros(len(fitted.table.frame), np.intp)
    by_table_row[sample.table_rows] = codes
    pooling = Pooling(by_table_row, sizes, Neighbours.of(places.points))
    count = _FEWEST_REPLICATES if sample.rows > MOST_GROUPED_ROWS else max(replicates, _FEWEST_REPLICATES)
    if not fitted.has_group_effects:
        compared = by_linearizing(fitted, units, pooling, count, seed, executor)
    elif fitted.family.continuous or has_whole_trials(sample):
        compared = by_refitting(fitted, followed, pooling, count, seed, executor)
    else:
        compared = Compared(pooling.of(units.sample, excess_events(units)), np.empty(0))
    if compared.residuals.std() < _NO_RESIDUAL:
        raise DataError(
            "The model fits every place exactly, as when the place is a predictor, so no residuals are left to "
            f"compare. Make the place a group term, or leave out {keyword('coordinates')}.",
            "bad_coordinates",
            columns=rows.names,
        )
    statistic = pooling.neighbours.moran(compared.residuals)
    simulated = compared.simulated[np.isfinite(compared.simulated)]
    is_tested = len(simulated) > count / 2
    table = correlogram(places, compared.residuals, pooling.neighbours.spacing)
    return Spatial(
        statistic,
        float(simulated.mean()) if is_tested else None,
        _p_value(statistic, simulated) if is_tested else None,
        f"By {len(simulated)} simulations." if is_tested else "Responses like these cannot be simulated and fitted.",
        table,
        _block_size(places, table),
        rows.names,
        rows.degrees,
        pd.DataFrame(
            np.column_stack([places.east, places.north, compared.residuals]), columns=[*rows.names, "residual"]
        ),
        notes=_notes(rows, clusters is not None),
    )


def _clusters(fitted: Fitted) -> Ints | None:
    """Sets of rows that the fit lets be alike in any way, so that only whole sets can be compared."""
    sample = fitted.sample
    if sample.groups and not fitted.has_group_effects:
        return min(sample.groups, key=lambda group: group.size).codes.astype(np.intp)
    return None if sample.clusters is None else sample.clusters.astype(np.intp)


def _centres(rows: Coordinates, clusters: Ints) -> Coordinates:
    means = pd.DataFrame({"east": rows.east, "north": rows.north}).groupby(clusters).transform("mean")
    return replace(rows, east=means["east"].to_numpy(), north=means["north"].to_numpy())


def _distinct(rows: Coordinates, are_clusters: bool) -> tuple[Coordinates, Ints]:
    """The places in sorted order, and each row's."""
    distinct, codes = np.unique(rows.east + 1j * rows.north, return_inverse=True)
    if len(distinct) < _FEWEST_PLACES:
        raise DataError(
            f"The {'clusters' if are_clusters else 'rows'} lie at {counted(len(distinct), 'place')}, and a test in "
            f"space needs at least {_FEWEST_PLACES}. Leave out {keyword('coordinates')}.",
            "bad_coordinates",
            columns=rows.names,
        )
    return replace(rows, east=distinct.real, north=distinct.imag), codes


def _p_value(statistic: float, simulated: Floats) -> float:
    """By rank. Beyond every simulation, by the gamma distribution that has their first three moments."""
    by_rank = (1 + np.sum(simulated >= statistic - 1e-9)) / (1 + len(simulated))
    if statistic <= simulated.max() + 1e-9:
        return float(by_rank)
    mean, sd = simulated.mean(), simulated.std(ddof=1)
    shape = 4 / max(np.mean(((simulated - mean) / sd) ** 3), _LEAST_SKEWNESS) ** 2
    return float(min(by_rank, special.gammaincc(shape, shape + np.sqrt(shape) * (statistic - mean) / sd)))


def _block_size(places: Coordinates, table: pd.DataFrame) -> float:
    """The end of the first class of distance in which the correlation has faded, to two digits."""
    size = float(places.true_distances(np.ptp(places.points, axis=0)).max()) / _FEWEST_BLOCKS_ACROSS
    if len(table):
        correlation = table["statistic"]
        # One class may dip into its band by chance, so the next must be there too.
        faded = correlation <= np.maximum(table["band_upper"], _FADED * correlation.max())
        size = min([size, *table["to"][faded & faded.shift(-1, fill_value=True)]])
    return round(size, 1 - math.floor(math.log10(size)))


def _notes(rows: Coordinates, are_clusters: bool) -> tuple[Note, ...]:
    notes = []
    if rows.degrees:
        text = f"{rows.names[0]} and {rows.names[1]} were taken as longitude and latitude, so distances are in km."
        notes.append(Note(text, "degrees"))
    if are_clusters:
        text = "The fit allows for likeness within a cluster, so in space each counts as one place, at its centre."
        notes.append(Note(text, "clusters_as_places"))
    return tuple(notes)
