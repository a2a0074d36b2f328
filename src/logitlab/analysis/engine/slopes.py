"""The mean derivative of the probability in a numeric predictor, through every variable that uses it.

With P a function of the linear predictor's mean m and of the variance v that groups add, the slope in a row is
P' dm + P'' dv/2, since averaging over a normal makes dP/dv = P''/2. Primes are derivatives in m.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.analysis.engine.answers import DROPPED, NOT_ESTIMABLE
from logitlab.analysis.engine.averages import Averager, by_factor, linear_predictors
from logitlab.analysis.engine.question import Question
from logitlab.design.coding import CodedTerm, code_terms, written_out
from logitlab.design.columns import Column
from logitlab.design.derivatives import derivative
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import columns_of
from logitlab.design.spec import Grouping, Predictors, keep_rows, values_of
from logitlab.design.syntax import Name
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.uncertainty import Parameters, Uncertain, group_sd
from logitlab.numerics.arrays import Floats, Ints, Mask
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.runtime.threads import over_rows

# On the link scale. Only standard errors use differences over this step, and they err by about its square.
_STEP = 1e-3


class Tangent(NamedTuple):
    """How some rows change with one predictor: the design's `columns` that do, their `changes`, and those of the
    offset and of each group term's covariates. An array that is the same in all rows has only one."""

    columns: Ints
    changes: Floats
    offset: Floats
    effects: list[Floats] | None
    reason: str = ""

    def of_mean(self, coef: Floats) -> Floats:
        """Sets × rows."""
        return np.asarray(np.einsum("sj,jn->sn", coef[:, self.columns], self.changes) + self.offset)

    def of_variance(self, groups: Sequence[Grouping], factors: Sequence[Floats]) -> Floats:
        """Half the change in each row's variance."""
        parts = zip(groups, self.effects or (), factors, strict=True)
        return np.asarray(
            sum(np.sum((own.mT @ rows.effects) * (own.mT @ change), axis=-2) for rows, change, own in parts)
        )


def _changes_of(
    terms: Sequence[CodedTerm], values: Mapping[str, Column], slopes: Mapping[str, Floats], count: int
) -> Floats:
    """The product rule, for the columns of some terms."""
    blocks = [np.empty((0, count))]
    for coded in terms:
        moving = [node.label for node in coded.term.variables if node.label in slopes]
        parts = (written_out([coded], {**values, name: slopes[name]}, count) for name in moving)
        blocks.append(sum(parts, np.zeros((len(coded.columns), count))))
    return np.concatenate(blocks)


def tangent_of(fitted: Fitted, name: str, chosen: Mask | None) -> Tangent:
    """That of the fitted rows, all or those `chosen`. Steps stay where they are."""
    spec, formula = fitted.spec, fitted.spec.formula
    terms = [coded for coded in spec.coding.terms if name in coded.term.columns]
    offsets = [node for node in formula.offsets if name in node.columns]
    group_nodes = [node for group in formula.groups for node in group.effects.variables]
    in_groups = name in columns_of(group_nodes)
    columns = np.array([column for coded in terms for column in coded.columns], np.intp)
    changes, offset, effects = np.ones((1, 1)), np.zeros(1), None
    if offsets or in_groups or [coded.term.variables for coded in terms] != [(Name(0, name),)]:
        nodes = {
            *(node for coded in terms for node in coded.term.variables),
            *offsets,
            *(group_nodes if in_groups else ()),
        }
        rows = keep_rows(fitted.used_columns(columns_of(nodes)), chosen)
        evaluator = Evaluator(rows.columns, rows.count, constants=spec.constants)
        moving = [node for node in nodes if name in node.columns and not spec.shapes[node.label].is_factor]
        slopes = {node.label: derivative(evaluator, node, name) for node in moving}
        if not all(np.isfinite(slope).all() for slope in slopes.values()):
            return Tangent(columns[:0], np.empty((0, 1)), offset, None, "the slope is infinite in some rows")
        shared = {node for coded in terms if len(coded.term.variables) > 1 for node in coded.term.variables}
        values = values_of(spec, evaluator, nodes if in_groups else shared)
        changes = _changes_of(terms, values, slopes, rows.count)
        offset = sum((slopes[node.label] for node in offsets), offset)
        if in_groups:
            codings = [code_terms(group.effects, spec.shapes) for group in formula.groups]
            effects = [
                np.pad(
                    _changes_of(coding.terms, values, slopes, rows.count), (((1 if coding.intercept else 0), 0), (0, 0))
                )
                for coding in codings
            ]
    reason = DROPPED if name in spec.idle_columns else ""
    if spec.has_gaps and spec.dependences.broken(Design.of(changes, columns, width=len(spec.coding.names)))[1].any():
        reason = NOT_ESTIMABLE
    kept = np.isin(columns, spec.kept)
    return Tangent(
        np.searchsorted(spec.kept, columns[kept]), changes if kept.all() else changes[kept], offset, effects, reason
    )


@dataclass(frozen=True)
class _MeanSlopes:
    """The weighted mean slope along each tangent, as a function of the parameters."""

    predictors: Predictors
    weights: Floats
    link: Link
    question: Question
    over_groups: bool
    tangents: Callable[[], Iterable[Tangent]]

    @property
    def on_link(self) -> bool:
        return self.question.on_link

    def with_link(self, link: Link) -> "_MeanSlopes":
        return replace(self, link=link)

    def _derivatives(self, eta: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """P' and P'' of an average over groups."""
        mean = averaged(self.link, eta.ravel(), sd.ravel(), self.question.exposure(eta.size))
        flat = sd.ravel() < _STEP  # Here the ratio would be mostly rounding, and the average changes nothing.
        second = mean.by_sd / np.where(flat, 1.0, sd.ravel())
        second[flat] = mean.by_mean[flat] * self.link.bend(eta.ravel()[flat], self.question.interval)
        return mean.by_mean.reshape(eta.shape), second.reshape(eta.shape)

    def at(self, parameters: Parameters) -> Floats:
        groups, eta = self.predictors.groups, linear_predictors(self.predictors, parameters.coef)
        if self.over_groups:
            first, second = self._derivatives(eta, group_sd(groups, parameters.factors))
        else:
            first = np.ones(eta.shape) if self.question.on_link else self.link.slope(eta, self.question.interval)
        means = []
        for tangent in self.tangents():
            slopes = first * tangent.of_mean(parameters.coef)
            if self.over_groups and tangent.effects is not None:
                slopes += second * tangent.of_variance(groups, parameters.factors)
            means.append(slopes @ self.weights)
        return np.array(means)

    def _weighted_derivatives(self, parameters: Parameters) -> Floats:
        """Each row's weight times P' and P'', and with groups also times the next two derivatives."""
        predictors, link, interval = self.predictors, self.link, self.question.interval
        if self.question.on_link:
            return np.array([self.weights, np.zeros(len(self.weights))])
        eta = predictors.design.times(parameters.coef[0], predictors.offset)
        if self.over_groups:
            (sd,) = group_sd(predictors.groups, parameters.factors)
            (first, second), (_, below), (_, above) = (self._derivatives(eta + side, sd) for side in (0, -_STEP, _STEP))
            third, fourth = (above - below) / (2 * _STEP), (above + below - 2 * second) / _STEP**2
            return np.asarray(self.weights * np.array([first, second, third, fourth]))
        out = np.empty((2, len(eta)))

        def part(start: int, stop: int) -> None:
            out[0, start:stop] = self.weights[start:stop] * link.slope(eta[start:stop], interval)
            out[1, start:stop] = out[0, start:stop] * link.bend(eta[start:stop], interval)

        over_rows(part, len(eta))
        return out

    def linearized(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        design, (first, second, *higher) = self.predictors.design, self._weighted_derivatives(parameters)
        total, through_mean = first.sum(), design.transposed_times(second)
        values, by_coef, by_factors = [], [], []
        for tangent in self.tangents():
            (mean_change,) = tangent.of_mean(parameters.coef)
            if len(mean_change) == 1:  # A plain term has one slope, and needs no pass over the rows.
                value, gradient = mean_change[0] * total, mean_change[0] * through_mean
            else:
                value, gradient = np.einsum("n,n", first, mean_change), design.transposed_times(second * mean_change)
            same = tangent.changes.shape[1] == 1
            gradient[tangent.columns] += (
                tangent.changes[:, 0] * total if same else np.einsum("jn,n->j", tangent.changes, first)
            )
            if self.over_groups:
                more, more_gradient, factors = self._through_variance(tangent, mean_change, parameters, second, *higher)
                value, gradient = value + more, gradient + more_gradient
                by_factors.append(factors)
            values.append(value)
            by_coef.append(gradient)
        return np.array(values), Parameters(
            np.array(by_coef), tuple(map(np.concatenate, zip(*by_factors, strict=True)))
        )

    def _through_variance(
        self,
        tangent: Tangent,
        mean_change: Floats,
        parameters: Parameters,
        second: Floats,
        third: Floats,
        fourth: Floats,
    ) -> tuple[float, Floats | float, tuple[Floats, ...]]:
        """What the groups' variance adds to a slope and to its gradient in the coefficients; its gradient in the
        factors.
        """
        predictors, factors = self.predictors, parameters.factors
        if tangent.effects is None:
            return 0.0, 0.0, by_factor(predictors, factors, third * mean_change / 2)
        (half_change,) = tangent.of_variance(predictors.groups, factors)
        indirect = by_factor(predictors, factors, (third * mean_change + fourth * half_change) / 2)
        products = [
            (rows.effects * second) @ change.T for rows, change in zip(predictors.groups, tangent.effects, strict=True)
        ]
        whole = tuple(
            part + (own + own.T) @ factor for part, own, factor in zip(indirect, products, factors, strict=True)
        )
        return float(np.sum(second * half_change)), predictors.design.transposed_times(third * half_change), whole


def mean_slopes(averager: Averager, names: Sequence[str]) -> tuple[Uncertain, list[str]]:
    """Each predictor's slope averaged over the fitted rows; and why it is missing, where it is."""
    fitted, (chosen, weights), reasons = averager.fitted, averager.some_rows(1), list[str]()
    predictors = fitted.sample.predictors if chosen is None else fitted.sample.predictors.take(chosen)

    def tangents() -> Iterator[Tangent]:  # One at a time, since each may be as large as the design.
        reasons.clear()
        for name in names:
            tangent = tangent_of(fitted, name, chosen)
            reasons.append(tangent.reason)
            yield tangent

    function = _MeanSlopes(predictors, weights, fitted.link, averager.question, averager.over_groups, tangents)
    slopes = averager.evaluate(function, len(weights))
    return slopes.missing_where(np.array(reasons) != ""), reasons
