"""Where curves of the probability reach a given value, and where their confidence bands do (Fieller's limits)."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from logitlab.analysis.engine.answers import Answer, each_row
from logitlab.analysis.engine.grid import Grid
from logitlab.analysis.engine.question import Question
from logitlab.analysis.engine.settings import as_column, held_value, is_logarithmic, range_of, values_along
from logitlab.design.columns import Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import columns_of
from logitlab.design.spec import ANY_VALUE, DesignSpec, Measured, values_of
from logitlab.errors import DataError, OptionError
from logitlab.messages import keyword
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.optimize.roots import Gap, Roots, find_roots, roots_between

MOST_CURVES = 2000
_POINTS_INSIDE = 128
# In widths of the data's range: the places outside it at which a curve is looked at. The last few are for logarithms.
_NOT_FAR = np.concatenate([np.geomspace(1 / _POINTS_INSIDE, 10, 23), np.geomspace(30, 1e7, 7)])
_OUTWARD = np.concatenate([_NOT_FAR, np.geomspace(1e9, 1e90, 28)])
# A column that has grown this much beyond its size in the data shows all that it ever will.
_MOST_GROWTH = 1e8
# Roots within this many widths of the data's range are all reported.
_NEAR = 1.0
# On the logit scale. A last step then leaves about twelve digits.
_TOLERANCE = 1e-9
_ZOOMS, _ZOOM_POINTS = 4, 9


class _Scan(NamedTuple):
    """Values close together over the data and ever wider apart outside, and where the formula ends on each side."""

    x: Floats
    ends: tuple[float, float]


@dataclass(frozen=True)
class Curves:
    """The probability along the predictor `name`, once for each row of `others`."""

    name: str
    others: Grid
    question: Question

    def __post_init__(self) -> None:
        if self.others.count > MOST_CURVES:
            raise OptionError(
                f"That makes {self.others.count:,} combinations, and the limit is {MOST_CURVES:,}. Fix some in "
                f"{keyword('at')}."
            )

    @property
    def spec(self) -> DesignSpec:
        return self.others.fitted.spec

    def at(self, curves: Ints, x: Floats, level: float | None) -> Answer:
        scenario = self.others.take(curves, **{self.name: x}).scenario(self.question.exposure(len(x)))
        with np.errstate(all="ignore"):
            return each_row(self.others.fitted, scenario, self.question.target, level)

    @property
    def _has_range(self) -> bool:
        return self.spec.sources[self.name] != ANY_VALUE

    @property
    def span(self) -> Measured:
        """The data's range; for an equation without one, a stretch on which logs and roots are defined."""
        return range_of(self.spec, self.name) if self._has_range else Measured(1.0, 2.0, 1.5)

    def _sizes(self, x: Floats) -> Floats | None:
        """Columns × values: the size of each variable that holds the predictor. None if one is undefined somewhere."""
        spec, others = self.spec, self.others
        nodes = [node for node in spec.formula.variables if self.name in node.columns]
        names = set(columns_of(nodes)) - {self.name}
        count = others.count if names & others.given.keys() else 1
        curves = np.repeat(np.arange(count), len(x))
        columns = {name: others.given[name][curves] for name in names & others.given.keys()}
        for name in names - others.given.keys():
            columns[name] = as_column(spec, name, [held_value(spec, name)])[np.zeros(len(curves), np.intp)]
        try:
            values = values_of(
                spec, Evaluator(columns | {self.name: np.tile(x, count)}, len(curves), constants=spec.constants), nodes
            )
        except DataError:
            return None
        sizes = np.vstack(
            [np.ones(len(curves)), *(value for value in values.values() if not isinstance(value, Factor))]
        )
        return np.asarray(np.abs(sizes).reshape(-1, len(x)))

    def _outward(self, start: float, side: int, usual: Floats) -> tuple[Floats, float]:
        """The places to look at on one side of the data, and where the formula ends there."""
        x, end = start + side * (self.span.high - self.span.low or 1.0) * _OUTWARD, side * np.inf
        if start * side < 0 and self._sizes(np.zeros(1)) is None and self._sizes(np.array([1e-90 * start])) is not None:
            x, end = np.concatenate([x[x * start > 0], start / (1 + _OUTWARD)]), 0.0  # As for log(x) or 1/x.
        sizes = self._sizes(x)
        if sizes is None:
            x = x[np.argsort(side * x)]
            count = bisect_left(range(len(x)), True, key=lambda last: self._sizes(x[: last + 1]) is None)
            before = self._sizes(x[:count]) if count else None
            if before is not None and (before[:, -1] > _MOST_GROWTH * usual).any():
                x, sizes = x[:count], before  # It only overflowed, as exp(x) does.
            else:
                end = self._edge(x[count - 1] if count else start, x[count])
                x = np.concatenate([x[:count], end + (start - end) / (1 + _NOT_FAR), [end]])
                return x, round(end, 12) + 0.0
        return x[(sizes <= _MOST_GROWTH * usual[:, None]).all(axis=0)], end

    def _edge(self, defined: float, undefined: float) -> float:
        def gap(_: Ints, x: Floats) -> Floats:
            return np.array([np.nan if self._sizes(x) is None else -1.0])

        start, end = np.array([defined]), np.array([undefined])
        return float(find_roots(gap, start, -np.ones(1), end, (start + end) / 2, 0.0).points[0])

    @cached_property
    def scan(self) -> _Scan:
        span = self.span
        inside = (
            values_along(self.spec, self.name, _POINTS_INSIDE) if self._has_range else np.linspace(1, 2, _POINTS_INSIDE)
        )
        sizes = self._sizes(inside)
        if sizes is None:  # The curves themselves will say where.
            return _Scan(inside, (span.low, span.high))
        usual = np.maximum(sizes.max(axis=1), 1e-300)
        (below, low), (above, high) = self._outward(span.low, -1, usual), self._outward(span.high, 1, usual)
        return _Scan(np.unique(np.concatenate([below, inside, above])), (low, high))

    def beyond(self, x: Floats) -> Floats:
        """How many widths of the data's range these values lie outside it, on the scale of the plot."""
        if not self._has_range:
            return np.zeros(len(x))
        scale = np.log if is_logarithmic(self.spec, self.name) else np.positive
        with np.errstate(all="ignore"):
            low, high, values = scale(self.span.low), scale(self.span.high), np.nan_to_num(scale(x), nan=-np.inf)
            return np.asarray(np.maximum(np.maximum(low - values, values - high), 0.0) / (high - low or 1.0))


class _Brackets(NamedTuple):
    """Stretches of curves over which a gap changes sign."""

    curve: Ints
    start: Floats
    start_gap: Floats
    end: Floats
    end_gap: Floats

    @staticmethod
    def within(curves: Ints, x: Floats, gaps: Floats) -> "_Brackets":
        """From one row of places and of gaps for each of the curves."""
        known = ~np.isnan(gaps)
        row, place = np.nonzero(((gaps[:, 1:] > 0) != (gaps[:, :-1] > 0)) & known[:, 1:] & known[:, :-1])
        return _Brackets(curves[row], x[row, place], gaps[row, place], x[row, place + 1], gaps[row, place + 1])

    def roots(self, gap: Gap) -> Roots:
        def own(which: Ints, x: Floats) -> Floats:
            return gap(self.curve[which], x)

        return roots_between(own, self.start, self.start_gap, self.end, self.end_gap, _TOLERANCE)


class _Found(NamedTuple):
    """Places where curves pass the probability. Where one `jumps`, it does not take that value."""

    curve: Ints
    point: Floats
    rising: Mask
    jumps: Mask


def _log_odds(probability: Any) -> Floats:
    return np.asarray(special.logit(np.clip(probability, 1e-300, 1 - 1e-16)))


class Crossings:
    """Each root's `curve`, its `estimate`, and whether the probability is `rising` there.

    All roots near the data are kept. Where a curve has none, so is its nearest on each side, up to `reach` widths out.
    For each curve, `stays_above` says on which side it is within the data, `estimable` whether it is known there, and
    `jump` where it steps over the probability without taking it.
    """

    def __init__(self, curves: Curves, probability: float, reach: float = np.inf) -> None:
        self._curves, self._target = curves, _log_odds(probability)
        count, near = curves.others.count, self._scan_within(min(reach, _NEAR))
        x = curves.scan.x[near]
        found, gaps = self._search(np.arange(count), x)
        inside = gaps[:, curves.beyond(x) == 0]
        self.stays_above, self.estimable = inside[:, 0] > 0, np.asarray(~np.isnan(inside).any(axis=1))
        # Far places cost the most, so only the curves without a root near the data are followed there.
        lacking = self.estimable.copy()
        lacking[found.curve[~found.jumps & (curves.beyond(found.point) <= _NEAR)]] = False
        if reach > _NEAR and lacking.any():
            far, _ = self._search(np.flatnonzero(lacking), curves.scan.x[self._scan_within(reach)])
            settled = ~lacking[found.curve]
            found = _Found(*(np.append(own[settled], more) for own, more in zip(found, far, strict=True)))
        kept = np.flatnonzero(~found.jumps & np.isfinite(found.point))
        kept = kept[self._worth_keeping(found.curve[kept], found.point[kept], reach)]
        kept = kept[np.lexsort((found.point[kept], found.curve[kept]))]
        self.curve, self.estimate, self.rising = found.curve[kept], found.point[kept], found.rising[kept]
        self.jump = np.full(count, np.nan)
        self.jump[found.curve[found.jumps]] = found.point[found.jumps]

    def _scan_within(self, reach: float) -> slice:
        """The places up to this many widths outside the data, and the next on each side."""
        within = np.flatnonzero(self._curves.beyond(self._curves.scan.x) <= reach)
        return slice(max(within[0] - 1, 0), within[-1] + 2)

    def _search(self, curves: Ints, x: Floats) -> tuple[_Found, Floats]:
        """What lies between these places, and the gaps at them."""
        places = np.tile(x, (len(curves), 1))
        gaps = self._gap(np.repeat(curves, len(x)), places.ravel()).reshape(places.shape)
        parts = [_Brackets.within(curves, places, gaps), *self._within_dips(curves, places, gaps)]
        brackets = _Brackets(*map(np.concatenate, zip(*parts, strict=True)))
        roots = brackets.roots(self._gap)
        return _Found(brackets.curve, roots.points, brackets.end_gap > 0, roots.jumps), gaps

    def _gap(self, curves: Ints, x: Floats) -> Floats:
        return _log_odds(self._curves.at(curves, x, None).probability) - self._target

    def _within_dips(self, curves: Ints, x: Floats, gaps: Floats) -> Iterator[_Brackets]:
        """A curve can cross and come back between two places. So look closer wherever it turns near the probability."""

        for _ in range(_ZOOMS):
            sides = np.where(gaps[:, 1:-1] > 0, 1.0, -1.0)
            middle, before, after = sides * gaps[:, 1:-1], sides * gaps[:, :-2], sides * gaps[:, 2:]
            row, place = np.nonzero((middle < before) & (middle <= after) & (middle < np.maximum(before, after) / 2))
            if not len(row):
                return
            curves, x = curves[row], np.linspace(x[row, place], x[row, place + 2], _ZOOM_POINTS, axis=1)
            gaps = self._gap(np.repeat(curves, _ZOOM_POINTS), x.ravel()).reshape(x.shape)
            yield _Brackets.within(curves, x, gaps)
            still = (gaps > 0).all(axis=1) | (gaps <= 0).all(axis=1)
            curves, x, gaps = curves[still], x[still], gaps[still]

    def _worth_keeping(self, curve: Ints, roots: Floats, reach: float) -> Mask:
        distance, side = self._curves.beyond(roots), (roots > self._curves.span.mean).astype(np.intp)
        nearest = np.full((self._curves.others.count, 2), np.inf)
        np.minimum.at(nearest, (curve, side), distance)
        has_near = nearest.min(axis=1)[curve] <= _NEAR
        return np.asarray(np.where(has_near, distance <= _NEAR, distance == nearest[curve, side]) & (distance <= reach))

    def limits(self, level: float) -> Floats:
        """The ends of the stretch around each root where the band holds the probability; one row a side.

        Where the band never leaves it, the limit is infinite, or the place where the formula itself ends.
        """

        def excess(curves: Ints, x: Floats) -> Floats:
            band = self._curves.at(curves, x, level)
            return np.asarray(np.maximum(_log_odds(band.lower) - self._target, self._target - _log_odds(band.upper)))

        (x, ends), count = self._curves.scan, len(self.curve)
        if not count or not self._curves.others.fitted.estimate.has_covariance:
            return np.full((2, count), np.nan)
        gaps, at_root = self._scanned(excess), np.minimum(excess(self.curve, self.estimate), 0.0)
        limits, sides, brackets = np.repeat(np.array(ends)[:, None], count, axis=1), [], []
        for side, direction in enumerate((-1, 1)):
            onward, own = x[::direction], gaps[:, ::direction]
            past_root = direction * onward > direction * self.estimate[:, None]
            excluded = (own > 0) & past_root
            rows = np.flatnonzero(excluded.any(axis=1))
            place = np.argmax(excluded[rows], axis=1)
            from_root = (place == 0) | ~past_root[rows, place - 1]
            start = np.where(from_root, self.estimate[rows], onward[place - 1])
            start_gap = np.where(from_root, at_root[rows], own[rows, place - 1])
            brackets.append(_Brackets(self.curve[rows], start, start_gap, onward[place], own[rows, place]))
            sides.append(side * count + rows)
        limits.flat[np.concatenate(sides)] = (
            _Brackets(*map(np.concatenate, zip(*brackets, strict=True))).roots(excess).points
        )
        return limits

    def _scanned(self, excess: Gap) -> Floats:
        """Roots × places. It is missing at the far places of a side on which the band leaves the probability sooner."""
        x, near = self._curves.scan.x, self._scan_within(_NEAR)
        used, row_of = np.unique(self.curve, return_inverse=True)
        gaps = np.full((len(used), len(x)), np.nan)

        def fill(rows: Ints, places: slice) -> None:
            if len(rows) and (size := len(x[places])):
                found = excess(np.repeat(used[rows], size), np.tile(x[places], len(rows)))
                gaps[rows, places] = found.reshape(-1, size)

        fill(np.arange(len(used)), near)
        for far, past_root in (
            (slice(0, near.start), x < self.estimate[:, None]),
            (slice(near.stop, None), x > self.estimate[:, None]),
        ):
            is_open = ~((gaps[row_of] > 0) & past_root).any(axis=1)
            fill(np.unique(row_of[is_open]), far)
        return np.asarray(gaps[row_of])
