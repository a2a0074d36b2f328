"""What `predict` gives for a row of a new group, as one expression."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from logitlab.design.aliasing import RELATION_TOLERANCE
from logitlab.design.coding import code_terms
from logitlab.design.smooth_blocks import blocks_of
from logitlab.design.spec import DesignSpec
from logitlab.models.averaged import Averaged
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.present.standalone import links
from logitlab.present.standalone.arithmetic import (
    Axis,
    Entry,
    Expression,
    Interval,
    Number,
    Parameter,
    Step,
    Table,
    Total,
    apply,
    named,
    sum_of,
)
from logitlab.present.standalone.rows import NewRows, only_where
from logitlab.present.standalone.variables import cannot_export

# Those whose mean is all that their link says it is.
_FAMILIES = ("binomial", "betabinomial", "beta")


@dataclass(frozen=True)
class Prediction:
    """`outside` counts a row's predictors that are outside the range of the fitted rows."""

    probability: Expression
    outside: Expression
    interval: Interval | None


def prediction_of(fitted: Fitted, target: str) -> Prediction:
    rows = NewRows(fitted)
    if isinstance(fitted, Averaged):
        shares = [
            Parameter(f"weight of {member.name}", member.weight)
            * Step(f"prediction of {member.name}", _Model(member.fitted, rows, f" in {member.name}").mean(target))
            for member in fitted.members
        ]
        probability = sum_of("mean of the models", shares)
    else:
        probability = _Model(fitted, rows).mean(target)
    return Prediction(probability, rows.outside(), rows.interval)


class _Model:
    """One model on the rows. `whose` ends the titles of its parameters, to tell it from others in an average."""

    def __init__(self, fitted: Fitted, rows: NewRows, whose: str = "") -> None:
        if fitted.family.name not in _FAMILIES:
            raise cannot_export(f"A model of the {fitted.family.description.title} family")
        self._fitted, self._rows, self._whose = fitted, rows, whose
        # Each has one row for each draw, or else the one estimate.
        self._coef, self._factors = fitted.uncertainty.parameter_sets()
        self._draw = Axis("draw", Number(len(self._coef))) if fitted.uncertainty.averages_parameters else None

    def _parameter(self, title: str, values: Floats) -> Expression:
        if self._draw is None:
            return Parameter(title + self._whose, float(values[0]))
        return Entry(Table.of(title + self._whose, values), self._draw)

    def mean(self, target: str) -> Expression:
        fitted, eta = self._fitted, self._linear_predictor()
        if fitted.has_group_effects and target != "typical":
            is_steep = fitted.is_timed or fitted.link.name == "cloglog"
            mean = links.over_groups(self._group_sd(), is_steep, partial(self._in_group, eta))
        else:
            mean = self._probability(eta)
        return mean if self._draw is None else Total("sum over draws", mean, self._draw) / self._draw.count

    def _in_group(self, eta: Expression, effect: Expression) -> Expression:
        return self._probability(Step("linear predictor in a group", eta + effect))

    def _probability(self, eta: Expression) -> Expression:
        link = self._fitted.link
        if self._rows.time is None:
            return links.mean_of(link, eta)
        in_one_unit = Step("log of survival in one unit", links.log_survival_of(link, eta))
        return links.event_of(link, self._rows.over_time(in_one_unit))

    def _linear_predictor(self) -> Expression:
        spec, variables, title = self._fitted.spec, self._rows.variables, "linear predictor" + self._whose
        columns = list(map(variables.product, spec.coding.keys))
        curves, in_curves = self._curves()
        terms = [
            self._parameter(f"coefficient of {name}", values) * columns[column]
            for name, values, column in zip(spec.names, self._coef.T, spec.kept, strict=True)
            if column not in in_curves
        ]
        terms += curves
        terms += [variables.parts[node.label][0] for node in spec.formula.offsets]
        estimable = only_where("estimable" + self._whose, _relations_hold(spec, columns))
        return named(title, sum_of(title, terms) * self._rows.usable * estimable)

    def _curves(self) -> tuple[list[Expression], set[int]]:
        """The smooths, each with its coefficients taken in, and their columns. Under draws they stay columns."""
        spec, variables = self._fitted.spec, self._rows.variables
        blocks = () if self._draw is not None else blocks_of(spec.coding, spec.shapes, spec.constants)
        curves, whole = [], np.zeros(len(spec.coding.names))
        whole[spec.kept] = self._coef[0]
        for block in blocks:
            smooth, *by = (node.label for node in block.term.variables)
            curve = variables.smooths[smooth](block.label + self._whose, whole[block.columns])
            if block.level is not None:
                curve *= variables.parts[by[0]][spec.shapes[by[0]].suffixes.index(block.level)]
            curves.append(curve)
        return curves, {column for block in blocks for column in block.columns.tolist()}

    def _group_sd(self) -> Expression:
        """That of all the group terms together, each of which is its effects times its factor times normal scores."""
        spec, spreads = self._fitted.spec, []
        for group, factor in zip(spec.formula.groups, self._factors, strict=True):
            coding = code_terms(group.effects, spec.shapes)
            effects = list(map(self._rows.variables.product, coding.keys))
            for column in range(len(effects)):
                terms = []
                for row in np.flatnonzero(factor[:, :, column].any(axis=0)):
                    title = f"SD of {group.text}"
                    if len(effects) > 1:
                        title = f"root of the covariance of {group.text}, row {row + 1}, column {column + 1}"
                    terms.append(self._parameter(title, factor[:, row, column]) * effects[row])
                spreads.append(apply("^", sum_of(group.text, terms), 2))
        return apply("sqrt", sum_of("variance among groups", spreads))


def _relations_hold(spec: DesignSpec, columns: list[Expression]) -> list[Expression]:
    """The conditions under which a row needs no coefficient that was dropped as aliased."""
    if not spec.has_gaps:
        return []
    conditions, title = [], "relation among aliased columns"
    for relation in spec.dependences.relations[spec.dependences.binding]:
        terms = [columns[column] * float(relation[column]) for column in np.flatnonzero(relation)]
        size = sum_of(title, (apply("abs", term) for term in terms))
        conditions.append(named(title, apply("<=", apply("abs", sum_of(title, terms)), size * RELATION_TOLERANCE)))
    return conditions
