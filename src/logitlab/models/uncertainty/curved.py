"""Normal parameters, where the family's own parameters shape the mean, as the cutpoints of an ordered beta do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from logitlab.design.spec import Predictors
from logitlab.models.allowance import Allowance, Description, Directions, VarianceError
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.normal import NormalUncertainty
from logitlab.models.uncertainty.uncertainty import ParameterFunction, Probabilities, Uncertain, group_sd
from logitlab.numerics.arrays import Floats
from logitlab.numerics.groups.averaging import averaged
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.statistics.distributions import Reference

# The step of the differences in the family's parameters. Only standard errors use them, and err by about as much.
_STEP = 1e-6


@dataclass(frozen=True)
class _ForWiderRows(Allowance):
    """An allowance for rows that have further columns after the `width` of the coefficients."""

    allowance: Allowance
    width: int

    @property
    def description(self) -> Description:
        return self.allowance.description

    def _narrowed(self, quantities: Directions) -> Directions:
        return quantities._replace(gradients=quantities.gradients[:, : self.width])

    def of_each(self, quantities: Directions) -> Reference:
        return self.allowance.of_each(self._narrowed(quantities))

    def jointly(self, quantities: Directions) -> Reference:
        return self.allowance.jointly(self._narrowed(quantities))

    def of_term(self, term: int) -> VarianceError | None:
        return self.allowance.of_term(term)

    def suits(self, coefficients: int, directions: int) -> bool:
        return self.allowance.suits(self.width, directions)


class CurvedUncertainty(NormalUncertainty):
    """Adds the error of the curve itself to that of the linear predictor."""

    def __init__(
        self, estimate: Estimate, link: Link, has_effects: bool, find_posterior: Callable[[], Posterior], family: Family
    ) -> None:
        super().__init__(estimate, link, has_effects, find_posterior)
        self._family = family

    def with_curve_held(self) -> NormalUncertainty:
        return NormalUncertainty(self.estimate, self.link, self._has_effects, self._find_posterior)

    def _moved_links(self) -> Iterator[tuple[Link, Floats]]:
        """For each parameter that shapes the curve: the link one step on, and the parameter's row of the root."""
        parameters = np.array(self._family.parameters)
        for step, errors in zip(_STEP * np.eye(len(parameters)), self.estimate.family_root, strict=True):
            moved = self._family.at(parameters + step).mean_link(self.link.plain)
            if moved.curve != self.link.curve:
                yield moved, errors

    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        """A parameter moves a row's mean as some shift of its linear predictor would. So it becomes one more column of
        the design, which holds those shifts and has a coefficient of zero with the parameter's error."""
        with_curve_held = super().each_row(predictors, target, exposure, level)
        if level is None:
            return with_curve_held
        estimate, (eta, sd) = self.estimate, self._linear_predictors(predictors, target)
        mean, (links, errors) = averaged(self.link, eta, sd, exposure), zip(*self._moved_links(), strict=True)
        shifts = []
        for link in links:
            moved = averaged(link, eta, sd, exposure, slopes=False)
            low = mean.probability < 0.5  # The smaller of the two has the digits.
            change = np.where(low, moved.probability - mean.probability, mean.complement - moved.complement)
            shifts.append(change / (_STEP * mean.by_mean))
        wider = replace(
            estimate,
            coef=np.append(estimate.coef, np.zeros(len(links))),
            root=np.vstack([estimate.root, *errors]),
            allowance=estimate.allowance and _ForWiderRows(estimate.allowance, len(estimate.coef)),
        )
        rows = replace(predictors, design=predictors.design.appended(np.array(shifts)))
        plain = NormalUncertainty(wider, self.link, self._has_effects, self._find_posterior)
        return plain.each_row(rows, target, exposure, level)._replace(link_se=with_curve_held.link_se)

    def _linear_predictors(self, predictors: Predictors, target: str) -> tuple[Floats, Floats]:
        """The mean and the SD of each row's linear predictor, over the group effects that the target averages."""
        eta = predictors.design.times(self.estimate.coef, predictors.offset)
        if target == "typical" or not self._has_effects:
            return eta, np.zeros(len(eta))
        if target == "population":
            return eta, group_sd(predictors.groups, [group.factor for group in self.estimate.groups])
        own = self._own_effects(predictors)
        return eta + own.mean, np.sqrt(own.variance)

    def of(self, function: ParameterFunction, most_evaluations: int) -> Uncertain:
        found, at_estimate = super().of(function, most_evaluations), self.parameter_sets()
        spread = found.spread.copy()
        for link, errors in self._moved_links():
            moved = function.with_link(link)
            spread[:, : len(errors)] += np.outer((moved.linearized(at_estimate)[0] - found.value) / _STEP, errors)
        return found._replace(spread=spread)

    def drawn_probabilities(self, eta: Floats, parameters: Floats, exposure: float | None) -> Floats:
        """Each replicate has its own curve. Its `parameters` are its errors along the estimate's root."""
        drawn = np.array(self._family.parameters) + parameters @ np.nan_to_num(self.estimate.family_root).T
        links = (self._family.at(own).mean_link(self.link.plain) for own in drawn)
        return np.array([link.probability(row, exposure) for link, row in zip(links, eta, strict=True)])
