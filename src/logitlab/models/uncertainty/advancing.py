"""Predictions over intervals within which some predictors advance."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from logitlab.design.advancing import from_the_start
from logitlab.design.spec import Predictors
from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.models.uncertainty.normal import NormalUncertainty
from logitlab.models.uncertainty.own_group import OwnEffects
from logitlab.models.uncertainty.uncertainty import Probabilities, Uncertainty, group_sd
from logitlab.numerics.advancing.design import AdvancingDesign
from logitlab.numerics.advancing.likelihood import equivalent_predictor, tangent_at
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.sites import LONGEST_STEP

# The trapezoid rule over a normal effect: its longest step and its reach, in SDs. A rare outcome gets most of its
# probability from up to one further SD for each unit of the effect's SD.
_STEP, _REACH, _MOST_FURTHER = 0.5, 7.5, 5.0

# Each row's effect at one node, and that node's weight.
Node = tuple[Floats, Floats | float]


class AdvancingUncertainty(NormalUncertainty):
    """Each probability is the exact product over the units. Its limits are those of the row of constant risk that has
    the same probability and the same slopes."""

    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        design = predictors.design
        if exposure is None or not len(exposure):
            return super().each_row(predictors, target, exposure, level)
        if exposure.max() <= 1:
            return super().each_row(from_the_start(predictors), target, exposure, level)
        if not isinstance(design, AdvancingDesign) or not np.array_equal(design.timeline.times, exposure):
            raise needs_constant_risk("This call")
        if not design.moving.any():
            return super().each_row(predictors, target, exposure, level)
        eta, nodes = design.times(self.estimate.coef, predictors.offset), self._nodes(predictors, target)
        exact = self._averaged(design, eta, exposure, nodes)
        probability = self.link.probability(exact, exposure)
        if level is None:
            return Probabilities(probability)
        lower, upper = (
            self.link.probability(exact + reach, exposure) for reach in self._reaches(predictors, design, target, level)
        )
        first_unit = super().each_row(from_the_start(predictors), target, None, level)
        return Probabilities(probability, lower, upper, first_unit.link, first_unit.link_se)

    def over_times(self, predictors: Predictors, target: str, times: Iterable[float]) -> Iterator[Floats]:
        return Uncertainty.over_times(self, predictors, target, times)

    def _reaches(self, predictors: Predictors, design: AdvancingDesign, target: str, level: float) -> list[Floats]:
        """From the constant linear predictor that gives the probability, to those that give its limits."""
        link, times = self.link, design.timeline.times
        tangent = tangent_at(design, predictors.offset, link, self.estimate.coef)
        rows = replace(predictors, design=tangent.design, offset=tangent.offset)
        # Without group effects the limits for one unit give those for any time, and keep their digits.
        over = times if self._has_effects and target != "typical" else None
        found = super().each_row(rows, target, over, level)
        centre, lower, upper = (self._constant(own, over) for own in found[:3])
        return [tangent.slope * (lower - centre), tangent.slope * (upper - centre)]

    def _constant(self, probability: Floats | None, times: Floats | None) -> Floats:
        """The constant linear predictor that gives this probability."""
        assert probability is not None
        held = np.clip(probability, np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        log_survival = np.log(held) if self.link.survival else np.log1p(-held)
        return self.link.of_log_survival(log_survival if times is None else log_survival / times)

    def _averaged(self, design: AdvancingDesign, eta: Floats, times: Floats, nodes: Iterable[Node] | None) -> Floats:
        """The constant linear predictor that gives the mean probability over the nodes."""
        link, coef = self.link, self.estimate.coef
        if nodes is None:
            return equivalent_predictor(design, link, coef, eta)
        shifts, timeline = design.shifts(coef), design.timeline
        survival, death = np.zeros((2, len(eta)))
        for effect, weight in nodes:
            log_survival = timeline.sums(timeline.lengths * link.log_survival((eta + effect)[timeline.owners] + shifts))
            survival += weight * np.exp(log_survival)
            death -= weight * np.expm1(log_survival)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_mean = np.where(death < survival, np.log1p(-death), np.log(np.maximum(survival, np.finfo(float).tiny)))
        return link.of_log_survival(log_mean / times)

    def _nodes(self, predictors: Predictors, target: str) -> Iterator[Node] | None:
        """The distribution of what the groups add to each row; None if they add nothing."""
        groups = predictors.groups
        if target == "typical" or not self._has_effects:
            return None
        if target == "population":
            return self._normal_nodes(0.0, group_sd(groups, [group.factor for group in self.estimate.groups]))
        posterior = self.posterior([group.size + 1 for group in groups])
        if (table := posterior.table) is None:
            own = OwnEffects(posterior, groups)
            return self._normal_nodes(own.mean, np.sqrt(own.variance))
        codes, loading = groups[0].codes, groups[0].effects[0]
        start, step = loading * table.start[codes], loading * table.step[codes]
        return ((start + node * step, table.weights[codes, place]) for place, node in enumerate(table.nodes))

    def _normal_nodes(self, mean: Floats | float, sd: Floats) -> Iterator[Node]:
        widest = max(float(sd.max()), 1e-12)
        step = min(_STEP, LONGEST_STEP[self.link.name] / 2 / widest)
        count = int((_REACH + min(widest, _MOST_FURTHER)) / step)
        scores = step * np.arange(-count, count + 1)
        weights = np.exp(-(scores**2) / 2)
        return ((mean + score * sd, weight) for score, weight in zip(scores, weights / weights.sum(), strict=True))


def needs_constant_risk(subject: str) -> NotApplicableError:
    return NotApplicableError(
        f"{subject} takes the risk to be constant through {keyword('interval')}, and with {keyword('advance')} it is "
        f"not. Leave out {keyword('interval')} for one unit of time; or use predict, means, solve or an effect curve "
        "with the other predictors held, which follow the whole interval.",
        "advancing",
    )
