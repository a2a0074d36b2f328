"""Inverse prediction: the value of a predictor at which the probability is reached, with Fieller's limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.chances import Chances
from logitlab.analysis.effects.curves import beside, is_logarithmic
from logitlab.analysis.engine.grid import (
    Grid,
    Settings,
    describe_held,
    levels_of,
    predictor_named,
    range_of,
    read_settings,
)
from logitlab.analysis.engine.targets import chances_of, read_target
from logitlab.design.columns import Factor
from logitlab.design.spec import Measured
from logitlab.errors import DataError, Note, OptionError, listing, quoted, require_fraction
from logitlab.models.fitted import Fitted
from logitlab.models.options import name_or_number
from logitlab.models.published import ANY_VALUE
from logitlab.numerics.arrays import Floats, Ints
from logitlab.reading.cells import label

_POINTS_INSIDE, _POINTS_OUTSIDE = 160, 70
# In widths of the data's range: how far out a root counts as near, how far one is sought if none is near, and how
# far a limit is followed before it is called infinite.
_NEAR, _FARTHEST_ROOT, _FARTHEST_LIMIT = 1.0, 10.0, 1e7
# Each round cuts a bracket into this many parts. A secant then finishes it to about twelve digits.
_PARTS, _ROUNDS = 12, 4
MOST_CURVES = 2000


@dataclass(frozen=True)
class Curves:
    """The probability along `name`, once for each row of `others`. `groups` holds a code for each group term."""

    fitted: Fitted
    name: str
    others: Grid
    target: str
    groups: tuple[int, ...]
    interval: float | None

    @staticmethod
    def of(
        fitted: Fitted, name: str, settings: Settings, at: Mapping[str, Any] | None, target: str | None, interval: Any
    ) -> "Curves":
        spec, time = fitted.spec, name_or_number("interval", interval)
        codes = tuple(_group_code(fitted, group.factors, at or {}) for group in spec.formula.groups)
        chosen = read_target(fitted, target, default="group" if max(codes, default=-1) >= 0 else "population")
        if chosen == "group" and max(codes) < 0:
            raise OptionError(
                f'target="group" needs the group in at=, as in at={{"{spec.formula.group_columns[0]}": ...}}.'
            )
        if isinstance(time, str):
            raise OptionError("Here interval= is one number, the time over which the probability is reached.")
        inside = 1.0 if spec.sources[name] == ANY_VALUE else range_of(spec, name).mean
        others = Grid.crossing(spec, settings | {name: [inside]})
        if others.count > MOST_CURVES:
            raise OptionError(
                f"That makes {others.count:,} combinations, and the limit is {MOST_CURVES:,}. Fix some in at=."
            )
        return Curves(fitted, name, others, chosen, codes, time)

    def grid_at(self, curves: Ints, x: Floats) -> Grid:
        columns = {name: np.array(values, dtype=object)[curves] for name, values in self.others.columns.items()}
        return Grid.of(self.fitted.spec, columns | {self.name: x}, len(x))

    def at(self, curves: Ints, x: Floats, level: float | None) -> Chances:
        predictors = self.grid_at(curves, x).predictors
        groups = (
            replace(own, codes=np.full(len(x), code, np.int32))
            for own, code in zip(predictors.groups, self.groups, strict=True)
        )
        exposure = None if self.interval is None else np.full(len(x), self.interval)
        with np.errstate(all="ignore"):
            return chances_of(self.fitted, replace(predictors, groups=tuple(groups)), self.target, exposure, level)

    @property
    def span(self) -> Measured:
        """The data's range; for an equation without one, a stretch on which logs and roots are defined."""
        source = self.fitted.spec.sources[self.name]
        return Measured(1.0, 2.0, 1.5) if source == ANY_VALUE else range_of(self.fitted.spec, self.name)

    def edge(self, side: int) -> float:
        """The farthest value on this side at which the formula is defined, within the reach of a limit."""
        span = self.span
        good = span.low if side < 0 else span.high
        far = good + side * _FARTHEST_LIMIT * (span.high - span.low or 1.0)
        bad = next((x for x in ([0.0] if far * good < 0 else []) + [far] if not self._is_defined(x)), None)
        if bad is None:
            return far
        if bad == 0 and self._is_defined(1e-30 * good):
            return 1e-30 * good
        for _ in range(70):
            good, bad = ((good + bad) / 2, bad) if self._is_defined((good + bad) / 2) else (good, (good + bad) / 2)
        return good

    def _is_defined(self, x: float) -> bool:
        try:
            return bool(np.abs(self.grid_at(np.zeros(1, np.intp), np.array([x])).matrix).max() < 1e100)
        except DataError:
            return False

    def scan(self) -> Floats:
        """Values close together over the data, and ever wider apart out to the edges."""
        span, low, high = self.span, self.edge(-1), self.edge(1)
        width = span.high - span.low or 1.0
        steps = width * np.geomspace(1 / _POINTS_INSIDE, _FARTHEST_LIMIT, _POINTS_OUTSIDE)
        inside = (np.geomspace if is_logarithmic(self.fitted, self.name) else np.linspace)(
            span.low, span.high, _POINTS_INSIDE
        )
        near_edge: Any = (
            low + (span.low - low) * np.geomspace(1e-28, 1, _POINTS_OUTSIDE) if span.low - low <= 100 * width else []
        )
        return np.unique(
            np.concatenate([[low, high], span.low - steps, inside, span.high + steps, near_edge]).clip(low, high)
        )

    def beyond(self, x: Floats) -> Floats:
        """How many widths of the data's range these values lie outside it, on the scale of the plot."""
        if self.fitted.spec.sources[self.name] == ANY_VALUE:
            return np.zeros(len(x))
        scale = np.log if is_logarithmic(self.fitted, self.name) else np.positive
        low, high, values = scale(self.span.low), scale(self.span.high), scale(x)
        return np.asarray(np.maximum(np.maximum(low - values, values - high), 0.0) / (high - low or 1.0))


def _group_code(fitted: Fitted, factors: tuple[str, ...], at: Mapping[str, Any]) -> int:
    if not all(name in at for name in factors) or set(factors) & set(fitted.spec.sources):
        return -1
    wanted = ":".join(label(at[name]) for name in factors)
    code = int(
        Factor(np.zeros(1, np.int32), (wanted,)).on_levels(tuple(fitted.spec.group_labels(":".join(factors)))).codes[0]
    )
    if code < 0:
        raise OptionError(
            f"The model knows no {':'.join(factors)} {quoted(wanted)}. Leave it out of at=, or use calibrate()."
        )
    return code


def predictor_settings(fitted: Fitted, at: Mapping[str, Any] | None) -> Settings:
    """`at=` without the columns that only name a group."""
    spec = fitted.spec
    if isinstance(at, Mapping):
        at = {
            name: value for name, value in at.items() if name in spec.sources or name not in spec.formula.group_columns
        }
    return read_settings(spec, at)


def _refine(gap: Any, curves: Ints, start: Floats, end: Floats) -> Floats:
    """Where `gap(curves, x)` first changes sign on the way from each start to its end."""
    rows = np.arange(len(curves))
    for _ in range(_ROUNDS if len(curves) else 0):
        points = np.linspace(start, end, _PARTS + 1, axis=1)
        values = gap(np.repeat(curves, _PARTS + 1), points.ravel()).reshape(points.shape)
        after = np.argmax((values[:, 1:] > 0) != (values[:, :1] > 0), axis=1) + 1
        start, end, before, behind = (
            points[rows, after - 1],
            points[rows, after],
            values[rows, after - 1],
            values[rows, after],
        )
    if not len(curves):
        return start
    return np.asarray(
        start + (end - start) * np.divide(before, before - behind, np.zeros(len(rows)), where=before != behind)
    )


class Crossings:
    """Each root's `curve`, its `estimate`, and whether the probability is `rising` there."""

    def __init__(self, curves: Curves, probability: float, reach: float = _FARTHEST_ROOT) -> None:
        self.curves, self.probability, self.x = curves, probability, curves.scan()
        count = curves.others.count
        above = (self._gap(np.repeat(np.arange(count), len(self.x)), np.tile(self.x, count)) > 0).reshape(count, -1)
        curve, place = np.nonzero(above[:, 1:] != above[:, :-1])
        roots = _refine(self._gap, curve, self.x[place], self.x[place + 1])
        distance = curves.beyond(roots)
        nearest = np.full(count, np.inf)
        np.minimum.at(nearest, curve, distance)
        kept = distance <= np.minimum(np.maximum(nearest[curve], _NEAR), reach)
        self.curve, self.estimate, self.rising = curve[kept], roots[kept], above[curve, place + 1][kept]
        self.stays_above = above[:, np.searchsorted(self.x, curves.span.low)]

    def _gap(self, curves: Ints, x: Floats) -> Floats:
        return self.curves.at(curves, x, None).probability - self.probability

    def limits(self, level: float) -> Floats:
        """The ends of the stretch around each root where the band holds the probability; one row a side."""

        def outside(curves: Ints, x: Floats) -> Floats:
            lower, upper = np.array(self.curves.at(curves, x, level)[1:3])
            return np.asarray(np.maximum(lower - self.probability, self.probability - upper))

        x, count = self.x, len(self.curve)
        if not count or not np.isfinite(self.curves.fitted.estimate.root).all():
            return np.full((2, count), np.nan)
        excluded = (outside(np.repeat(self.curve, len(x)), np.tile(x, count)) > 0).reshape(count, -1)
        limits = np.empty((2, count))
        for out, side in zip(limits, (-1, 1), strict=True):
            onward = x[::side]
            candidates = excluded[:, ::side] & (side * onward > side * self.estimate[:, None])
            bounded, place = candidates.any(axis=1), np.argmax(candidates, axis=1)
            start = side * np.maximum(side * onward[place - 1], side * self.estimate)
            # Where the formula itself ends, as log(x) does at 0, that is the limit.
            out[:] = side * np.inf if _is_far(self.curves, onward[-1]) else _tidy(onward[-1])
            out[bounded] = _refine(outside, self.curve[bounded], start[bounded], onward[place[bounded]])
        return limits


def _is_far(curves: Curves, x: float) -> bool:
    span = curves.span
    return bool(abs(x - span.mean) > 0.5 * _FARTHEST_LIMIT * (span.high - span.low))


def _tidy(edge: float) -> float:
    return round(float(edge), 12) + 0.0


def solve(
    fitted: Fitted,
    x: str,
    probability: Any,
    at: Mapping[str, Any] | None = None,
    target: str | None = None,
    interval: float | None = None,
    level: float = 0.95,
) -> tuple[pd.DataFrame, list[Note]]:
    """One row a root, for each probability and each level of every factor that `at` leaves free."""
    spec, settings = fitted.spec, predictor_settings(fitted, at)
    name = predictor_named(spec, x, "x")
    if name in settings or levels_of(spec, name) is not None:
        raise OptionError(f"The predictor to solve for must be numeric, and not be held in at=; {name} is not so.")
    factors = {other: levels for other in spec.sources if other not in settings and (levels := levels_of(spec, other))}
    curves = Curves.of(fitted, name, factors | settings, at, target, interval)
    shares = [
        require_fraction("probability", share) for share in (probability if np.ndim(probability) else [probability])
    ]
    if not shares:
        raise OptionError("Give at least one probability, such as 0.5.")
    table = pd.concat([_roots(curves, share, require_fraction("level", level)) for share in shares], ignore_index=True)
    table.attrs["held"] = curves.others.held
    return table, _notes(curves, table)


def _roots(curves: Curves, probability: float, level: float) -> pd.DataFrame:
    found = Crossings(curves, probability)
    lower, upper = found.limits(level)
    outside = curves.beyond(found.estimate) > 0
    roots = pd.DataFrame(
        {"estimate": found.estimate, "lower": lower, "upper": upper, "extrapolated": outside}, found.curve
    )
    roots = pd.DataFrame(index=range(curves.others.count)).join(roots)
    stays = np.where(found.stays_above[roots.index], "above", "below")
    figures: dict[str, Any] = {"probability": probability} | {name: values.to_numpy() for name, values in roots.items()}
    figures["extrapolated"] = roots["extrapolated"].eq(True).to_numpy()
    figures["remark"] = np.select(
        [roots["estimate"].isna(), figures["extrapolated"], np.isinf(roots[["lower", "upper"]]).any(axis=1)],
        [
            np.char.add("no root: the probability stays ", stays),
            *map(np.array, ("outside the data's range", "the data set no limit")),
        ],
        "",
    )
    return beside(curves.others.frame.drop(columns=curves.name).iloc[roots.index], figures)


def _notes(curves: Curves, table: pd.DataFrame) -> list[Note]:
    held = curves.others.held
    notes = [Note(f"Held at their means: {describe_held(held)}.")] * bool(held)
    if (missing := table["estimate"].isna()).any():
        shares = listing(map(label, table["probability"][missing].unique()), last="or")
        where = f" in {missing.sum()} of the {len(table)} rows" * (not missing.all())
        notes.append(
            Note(f"There is no root{where}: no {curves.name} in or near the data's range gives {shares}.", doubt=True)
        )
    return notes
