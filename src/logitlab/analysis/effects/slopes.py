"""Average marginal effects: the mean change in probability for each predictor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.effects.curves import averager_for, target_words
from logitlab.analysis.engine.averages import Averager, Quantity
from logitlab.analysis.engine.grid import levels_of, predictor_named, range_of, values_of
from logitlab.analysis.result import Result
from logitlab.design.coding import written_out
from logitlab.design.syntax import Name
from logitlab.errors import DataError, Note, require_names
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.threads import over_rows
from logitlab.numerics.statistics.distributions import two_sided_p
from logitlab.reading.cells import label

# The step of a central difference, as a share of the range: truncation and rounding then both err by about 1e-10.
_STEP = 1e-5


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffects(Result):
    """`table` has `variable`, `contrast` ("dY/dX", or two levels), `estimate`, `se`, `lower`, `upper` and `p`."""

    table: pd.DataFrame
    scale: str
    event: str
    conditions: str


def marginal_effects(
    fitted: Fitted,
    variables: Sequence[str] | str | None,
    scale: str,
    target: str | None,
    interval: float | None,
    level: float,
) -> MarginalEffects:
    averager, spec = averager_for(fitted, scale, target, interval), fitted.spec
    in_terms = [name for name in spec.sources if any(name in term.columns for term in spec.terms)]
    asked = None if variables is None else require_names("variables", variables)
    names = in_terms if asked is None else [predictor_named(spec, name, "variables=") for name in asked]
    slopes, rows = _Slopes(averager), []
    for name in names:
        for contrast, change in _changes(averager, slopes, name):
            rows.append((name, contrast, change.value, *change.limits(fitted, level)))
    table = pd.DataFrame(rows, columns=["variable", "contrast", "estimate", "se", "lower", "upper"])
    if fitted.estimate.draws is None:
        table["p"] = two_sided_p((table["estimate"] / table["se"]).astype(float), fitted.estimate.df)
    notes = [
        Note(f"{node.label} is a step, which a slope does not see. Its size is in odds_ratios() and effect().")
        for node in spec.formula.fixed.variables
        if spec.shapes[node.label].is_factor
        and any(name in names and levels_of(spec, name) is None for name in node.columns)
    ]
    conditions = "; ".join(target_words(fitted, averager.target, averager.interval))
    words = fitted.link.scale if averager.on_link else "probability"
    return MarginalEffects(table, words, fitted.event_label, conditions, notes=(*averager.notes, *notes))


def _changes(averager: Averager, slopes: "_Slopes", name: str) -> Iterator[tuple[str, Quantity]]:
    spec = averager.fitted.spec
    levels = levels_of(spec, name)
    if levels is None and (range_of(spec, name).low, range_of(spec, name).high) == (0, 1):
        levels = [0.0, 1.0] if np.isin(np.asarray(averager.rows.columns[name]), (0, 1)).all() else None
    if levels is None:
        yield "dY/dX", slopes.of(name)
        return
    first, *others = averager.at_each({name: levels})
    for level, mean in zip(levels[1:], others, strict=True):
        yield f"{label(level)} - {label(levels[0])}", mean.minus(first)


@dataclass
class _Slopes:
    """The mean derivative of the probability in a numeric predictor, through every variable that uses it."""

    averager: Averager

    def of(self, name: str) -> Quantity:
        fitted = self.averager.fitted
        plain = not fitted.estimate.groups and fitted.estimate.draws is None
        compute = self._by_chain_rule if plain else self._by_differences
        try:
            return compute(name, -np.inf)
        except DataError:  # A root or a log is undefined just below the least value.
            return compute(name, range_of(fitted.spec, name).low)

    def _nudged(self, name: str, x: Floats, floor: float) -> tuple[Floats, Floats]:
        source = range_of(self.averager.fitted.spec, name)
        width = source.high - source.low or 1.0
        step = _STEP * (np.minimum(x, width) if source.low > 0 else width)
        return np.maximum(x - step, floor), x + step

    def _by_differences(self, name: str, floor: float) -> Quantity:
        averager = self.averager
        rows, weights = averager.some_rows(2)
        below, above = self._nudged(name, np.asarray(rows.columns[name]), floor)
        low, high = (
            averager.over(averager.with_columns(rows, {name: x}), weights / (above - below)) for x in (below, above)
        )
        return high.minus(low)

    @cached_property
    def _derivatives(self) -> Floats:
        """Each row's weight times the first and the second derivative of its probability in the linear predictor."""
        averager, fitted = self.averager, self.averager.fitted
        if averager.on_link:
            return np.array([averager.weights, 0 * averager.weights])
        eta, weights = fitted.sample.design.times(fitted.estimate.coef, fitted.sample.offset), averager.weights
        out = np.empty((2, len(eta)))

        def part(start: int, stop: int) -> None:
            below, above = (fitted.link.slope(eta[start:stop] + side, averager.interval) for side in (-_STEP, _STEP))
            out[:, start:stop] = (
                weights[start:stop] * (above + below) / 2,
                weights[start:stop] * (above - below) / (2 * _STEP),
            )

        over_rows(part, len(eta))
        return out

    @cached_property
    def _curvature_gradient(self) -> Floats:
        return self.averager.fitted.sample.design.transposed_times(self._derivatives[1])

    def _by_chain_rule(self, name: str, floor: float) -> Quantity:
        """The same as by differences, touching only the columns that hold the predictor."""
        fitted, (first, second) = self.averager.fitted, self._derivatives
        spec, estimate = fitted.spec, fitted.estimate
        terms = [coded for coded in spec.coding.terms if name in coded.term.columns]
        offsets = [node for node in spec.formula.offsets if name in node.columns]
        columns = [column for coded in terms for column in coded.columns]
        coef, direct = np.zeros((2, len(spec.coding.names)))
        coef[spec.kept] = estimate.coef
        if not offsets and [coded.term.variables for coded in terms] == [(Name(0, name),)]:
            direct[columns] = first.sum()
            slope = coef[columns[0]]
            return Quantity(
                float(coef @ direct), (direct[spec.kept] + slope * self._curvature_gradient) @ estimate.root
            )
        nodes = {*(node for coded in terms for node in coded.term.variables), *offsets}
        data = {other: self.averager.rows.columns[other] for node in nodes for other in node.columns}
        slopes = np.empty(len(first))

        def part(start: int, stop: int) -> Floats:
            own, count = {other: column[start:stop] for other, column in data.items()}, stop - start
            below, above = self._nudged(name, np.asarray(own[name]), floor)
            low, high = (values_of(spec, own | {name: x}, count, nodes) for x in (below, above))
            # A step stays where it is: a row that stands right on it would otherwise have an infinite slope.
            high |= {node.label: low[node.label] for node in nodes if spec.shapes[node.label].is_factor}
            change = (written_out(terms, high, count) - written_out(terms, low, count)) / (above - below)
            moved = sum(np.asarray(high[node.label]) - np.asarray(low[node.label]) for node in offsets)
            slopes[start:stop] = np.einsum("j,ji->i", coef[columns], change) + moved / (above - below)
            return np.asarray(np.einsum("ji,i->j", change, first[start:stop]))

        direct[columns] = np.sum(over_rows(part, len(first)), axis=0)
        gradient = direct[spec.kept] + fitted.sample.design.transposed_times(second * slopes)
        return Quantity(float(np.einsum("i,i", first, slopes)), gradient @ estimate.root)
