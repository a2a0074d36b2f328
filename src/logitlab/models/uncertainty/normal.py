"""Parameters that are normal about their estimates, with limits by the delta method."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping, Predictors
from logitlab.models.advancing import with_outcome_at
from logitlab.models.allowance import Directions
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.uncertainty.conditional import Conditional
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.normal_sampling import NormalSampler
from logitlab.models.uncertainty.own_group import OwnEffects
from logitlab.models.uncertainty.row_references import reference_of_rows
from logitlab.models.uncertainty.sampling import Sampler
from logitlab.models.uncertainty.uncertainty import (
    Limits,
    ParameterFunction,
    Probabilities,
    Uncertain,
    Uncertainty,
    group_sd,
    with_modes,
)
from logitlab.numerics.arrays import Floats, Mask, take_optional
from logitlab.numerics.groups.averaging import OnLink, averaged, averaged_on_link
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.runtime.threads import over_columns
from logitlab.numerics.statistics.distributions import Reference, critical_value


class NormalUncertainty(Uncertainty):
    """A spread is a quantity's movement along each column of the estimate's root. If the estimate has an allowance,
    the quantity's gradient in the coefficients follows.

    `find_posterior` gives the groups' posterior, which is only worked out if it is needed.
    """

    limits_kind = "wald"
    spread_name = "SE"
    has_tests = True
    averages_parameters = False

    def __init__(
        self, estimate: Estimate, link: Link, has_effects: bool, find_posterior: Callable[[], Posterior]
    ) -> None:
        super().__init__(estimate, link)
        self._has_effects, self._find_posterior = has_effects, find_posterior

    @property
    def needs_posterior(self) -> bool:
        return self._has_effects

    def posterior(self, sizes: Sequence[int], target: str = "group") -> Posterior:
        """The groups' posteriors, followed by the prior up to these numbers. For the population, all have the prior."""
        known = target == "group" and any(len(group.mode) for group in self.estimate.groups)
        return (self._find_posterior() if known else Posterior()).extended(sizes, self.link, self.estimate)

    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        if target == "typical" or not self._has_effects:
            return self._of_fixed_part(predictors, exposure, level)
        known = in_known_group(predictors)
        if target == "population" or not known.any():
            return self._of_population(predictors, exposure, level)
        if known.all():
            return self._of_own_groups(predictors, exposure, level)
        own = self._of_own_groups(predictors.take(known), take_optional(exposure, known), level)
        others = self._of_population(predictors.take(~known), take_optional(exposure, ~known), level)
        merged = np.empty((1 if level is None else len(own), len(known)))
        merged[:, known], merged[:, ~known] = own[: len(merged)], others[: len(merged)]
        return Probabilities(*merged)

    def over_times(self, predictors: Predictors, target: str, times: Iterable[float]) -> Iterator[Floats]:
        """The same as row by row, with the groups' effects gathered only once."""
        if target != "group" or not self._has_effects:
            yield from super().over_times(predictors, target, times)
            return
        own, fixed = self._own_effects(predictors), predictors.design.times(self.estimate.coef, predictors.offset)
        for time in times:
            yield own.average(self.link, fixed, np.full(len(fixed), time)).probability

    def _own_effects(self, predictors: Predictors) -> OwnEffects:
        if all(group.codes.min(initial=0) >= 0 for group in predictors.groups):
            return OwnEffects(self._find_posterior(), predictors.groups)
        return OwnEffects(self.posterior([group.size + 1 for group in predictors.groups]), predictors.groups)

    def _of_fixed_part(self, predictors: Predictors, exposure: Floats | None, level: float | None) -> Probabilities:
        estimate, link = self.estimate, self.link
        eta = predictors.design.times(estimate.coef, predictors.offset)
        if level is None:
            return Probabilities(link.probability(eta, exposure))
        se = np.sqrt(predictors.design.row_variances(estimate.root))
        reach = reference_of_rows(estimate, predictors.design).critical(level) * se
        probability, lower, upper = over_columns(
            lambda side: link.probability(eta + side * reach if side else eta, exposure),
            (0, -1, 1),
            len(eta),
        )
        return Probabilities(probability, lower, upper, eta, se)

    def _of_population(self, predictors: Predictors, exposure: Floats | None, level: float | None) -> Probabilities:
        estimate, link, design = self.estimate, self.link, predictors.design
        eta = design.times(estimate.coef, predictors.offset)
        sd = group_sd(predictors.groups, [group.factor for group in estimate.groups])
        if level is None:
            return Probabilities(averaged(link, eta, sd, exposure, slopes=False).probability)
        sd_moves = self._moves_of_sd(predictors, sd)
        eta_variance, sd_variance = design.row_variances(estimate.root), np.sum(sd_moves**2, axis=1)
        pairs = zip(estimate.root.T, sd_moves.T, strict=True)
        covariance = sum(design.times(column) * moves for column, moves in pairs if moves.any())

        def link_se(mean: OnLink) -> Floats:
            variance = mean.by_mean**2 * eta_variance + mean.by_sd**2 * sd_variance
            return np.asarray(np.sqrt(np.maximum(variance + 2 * mean.by_mean * mean.by_sd * covariance, 0.0)))

        mean = averaged_on_link(link, eta, sd, exposure)
        reference = reference_of_rows(
            estimate, design, lambda rows: (mean.by_sd[rows] / mean.by_mean[rows])[:, None] * sd_moves[rows]
        )
        reach = reference.critical(level) * link_se(mean)
        if link.symmetric:
            lower, upper = link.probability(mean.link - reach), link.probability(mean.link + reach)
        else:
            # Far out, the cloglog of an average grows only as the log of eta, and limits on its scale would close in
            # however little is known of eta. So they are made on the scale of eta itself.
            shift = reach / mean.by_mean
            lower, upper = (
                np.where(np.isnan(shift), np.nan, averaged(link, eta + side, sd, exposure, slopes=False).probability)
                for side in (-shift, shift)
            )
        one_unit = mean if exposure is None else averaged_on_link(link, eta, sd, None)
        return Probabilities(mean.probability, lower, upper, one_unit.link, link_se(one_unit))

    def _moves_of_sd(self, predictors: Predictors, sd: Floats) -> Floats:
        """How each row's SD moves along the columns of the estimate's root."""
        total = sum(
            np.einsum("an,bn,abm->nm", rows.effects, group.factor.T @ rows.effects, group.factor_root, optimize=True)
            for rows, group in zip(predictors.groups, self.estimate.groups, strict=True)
        )
        return np.asarray(total / np.where(sd > 0, sd, np.inf)[:, None])

    def _of_own_groups(self, predictors: Predictors, exposure: Floats | None, level: float | None) -> Probabilities:
        """The limits are for the group's true probability."""
        estimate, link, own = self.estimate, self.link, self._own_effects(predictors)
        fixed = predictors.design.times(estimate.coef, predictors.offset)
        mean = own.average(link, fixed, exposure)
        if level is None:
            return Probabilities(mean.probability)
        sides, parameter_variance = own.limits(estimate, level, predictors.design)
        lower, upper = (link.probability(fixed + side, exposure) for side in sides)
        # The mean of a tiny and very uncertain probability can lie beyond its quantiles, and limits should hold it.
        lower, upper = np.minimum(lower, mean.probability), np.maximum(upper, mean.probability)
        one_unit = mean if exposure is None else own.average(link, fixed, None)
        on_link = link.of_both(one_unit.probability, one_unit.complement)
        return Probabilities(mean.probability, lower, upper, on_link, np.sqrt(own.variance + parameter_variance))

    def linear(self, gradients: Floats, shifts: Floats | float = 0.0) -> Uncertain:
        directions = Directions(gradients, gradients @ self.estimate.root)
        return Uncertain(gradients @ self.estimate.coef + shifts, self._spread_of(directions))

    def _spread_of(self, directions: Directions) -> Floats:
        if self.estimate.allowance is None:
            return directions.moves
        return np.hstack([directions.moves, directions.gradients])

    def _directions_of(self, quantities: Uncertain) -> Directions:
        moves = self.covariance_root(quantities)
        return Directions(quantities.spread[:, moves.shape[1] :], moves)

    def covariance_root(self, quantities: Uncertain) -> Floats:
        return quantities.spread[:, : self.estimate.root.shape[1]]

    def reference(self, quantities: Uncertain) -> Reference:
        return self.estimate.reference(self._directions_of(quantities))

    def joint_reference(self, quantities: Uncertain) -> Reference:
        if self.estimate.allowance is None:
            return super().joint_reference(quantities)
        return self.estimate.allowance.jointly(self._directions_of(quantities))

    def of(self, function: ParameterFunction, most_evaluations: int) -> Uncertain:
        estimate = self.estimate
        value, gradient = function.linearized(self.parameter_sets())
        moves = gradient.coef @ estimate.root
        for by_factor, group in zip(gradient.factors, estimate.groups, strict=False):
            moves += np.einsum("kab,abm->km", by_factor, group.factor_root)
        return Uncertain(value, self._spread_of(Directions(gradient.coef, moves)))

    def limits(self, quantities: Uncertain, level: float, of_probabilities: bool = False) -> Limits:
        value, se = quantities.value, np.sqrt(np.add.reduce(self.covariance_root(quantities) ** 2, axis=1))
        reach = self.reference(quantities).critical(level) * se
        if not of_probabilities:
            return Limits(value, se, value - reach, value + reach)
        centre = self.link.of_both(value, 1 - value)  # Made on the link scale, the limits stay within 0 and 1.
        reach /= self.link.slope(centre)
        return Limits(value, se, self.link.probability(centre - reach), self.link.probability(centre + reach))

    def factor_limits(self, function: Callable[[Sequence[Floats]], Floats], level: float) -> None:
        return None

    def effect_limits(self, term: int, effect: int, level: float) -> Floats:
        """Those of a row in each group that has this one effect and nothing else."""
        group = self.estimate.groups[term]
        mode, count = group.mode[:, effect], len(group.mode)
        if not self._has_effects or not count:
            reach = critical_value(level) * np.sqrt(np.maximum(group.mode_covariance[:, effect, effect], 0.0))
            return np.array([mode - reach, mode + reach])
        posterior, alone = self._find_posterior(), np.eye(len(group.factor))[:, np.full(count, effect)]
        rows = Grouping("", np.arange(count, dtype=np.int32), count, alone)
        own = OwnEffects(Posterior((posterior.terms[term],), table=posterior.table), (rows,), places=(term,))
        (lower, upper), _ = own.limits(self.estimate, level)
        return np.array([np.minimum(lower, mode), np.maximum(upper, mode)])

    def sampler(self, groups: Sequence[Grouping], target: str, with_errors: bool = False) -> Sampler:
        return NormalSampler(self.estimate, groups, target, with_errors, self.posterior)

    def calibrated(self, history: Sample, family: Family) -> tuple[Estimate, Posterior]:
        estimate = self.estimate
        conditional = Conditional(*with_outcome_at(history, family, self.link, estimate.coef), estimate)
        groups = []
        for term, (group, rows) in enumerate(zip(estimate.groups, history.groups, strict=True)):
            _, covariances = conditional.covariance(term, term)
            groups.append(with_modes(group, rows.size, conditional.used[term], conditional.mean(term), covariances))
        posterior = self.posterior([rows.size for rows in history.groups]).updated(conditional)
        return replace(estimate, groups=tuple(groups)), posterior


def in_known_group(predictors: Predictors) -> Mask:
    """The rows that belong to a known group of at least one group term."""
    return np.asarray(np.any([group.codes >= 0 for group in predictors.groups], axis=0))
