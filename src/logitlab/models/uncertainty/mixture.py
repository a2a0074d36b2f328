"""A weighted mixture of models. Estimates are weighted means, and limits come from averaged tail areas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from logitlab.design.joint import Place
from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping, Predictors
from logitlab.errors import NotApplicableError
from logitlab.models.estimate import Estimate
from logitlab.models.families.family import Family
from logitlab.models.uncertainty.uncertainty import (
    Limits,
    ParameterFunction,
    Parameters,
    Probabilities,
    Share,
    Uncertain,
    Uncertainty,
    tails,
)
from logitlab.numerics.arrays import Floats, Ints, take_optional
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.runtime.replicates import run_jobs
from logitlab.numerics.statistics.distributions import Reference
from logitlab.numerics.statistics.tail_areas import Tail, limit_of_mean_area

# The most rows, times the models or the coefficients, that are held at one time.
_MOST_CELLS = 2_000_000
# A probability closer to 1 than this has lost too many digits to be taken back to the link scale.
_LEAST_COMPLEMENT = 1e-9
_LEAST_PROBABILITY = 1e-290
_SIDES = (-1, 1)


class Component(NamedTuple):
    """One model of a mixture, and its `place` in the design that the mixture is asked about."""

    weight: float
    uncertainty: Uncertainty
    place: Place

    @property
    def width(self) -> int:
        """That of its spreads."""
        return int(self.uncertainty.linear(np.zeros((0, len(self.place.columns)))).spread.shape[1])


class _Band(NamedTuple):
    """One model's answer for some rows: its tail on each side, on its own link scale for one unit of time."""

    found: Probabilities
    sides: dict[int, Tail]
    limits: dict[int, Floats]


class MixtureUncertainty(Uncertainty):
    """A spread holds, for each model in turn, the quantity's value and its spread under that model.

    `estimate` is in the joint design's columns, and `link` is that of the model with the most weight.
    """

    limits_kind = "tail_area"
    spread_name = "SE"
    has_tests = True
    averages_parameters = False
    rests_on_one_estimate = False

    def __init__(self, estimate: Estimate, link: Link, components: Sequence[Component]) -> None:
        super().__init__(estimate, link)
        self._components = components
        self._weights = np.array([component.weight for component in components])

    def with_curve_held(self) -> Uncertainty:
        held = [own._replace(uncertainty=own.uncertainty.with_curve_held()) for own in self._components]
        return MixtureUncertainty(self.estimate, self.link, held)

    def each_row(
        self, predictors: Predictors, target: str, exposure: Floats | None, level: float | None
    ) -> Probabilities:
        count, design = predictors.design.rows, predictors.design
        step = max(_MOST_CELLS // max(len(self._components), design.width), 1)

        def answer(_: None, start: int) -> Probabilities:
            rows = slice(start, start + step)
            some, times = predictors.take(rows), take_optional(exposure, rows)
            if level is not None:
                return self._with_limits(some, target, times, level)
            each = (
                own.uncertainty.each_row(own.place.predictors(some), target, times, None) for own in self._components
            )
            return Probabilities(self._mean([found.probability for found in each]).clip(0.0, 1.0))

        parts = run_jobs(answer, None, range(0, max(count, 1), step), title="Averaging predictions")
        return Probabilities(*(np.concatenate(field) for field in zip(*parts, strict=True) if field[0] is not None))

    def _mean(self, values: Sequence[Floats]) -> Floats:
        return np.asarray(np.einsum("m,mn->n", self._weights, np.array(values)))

    def _with_limits(self, predictors: Predictors, target: str, exposure: Floats | None, level: float) -> Probabilities:
        bands = [_band_of(own, predictors, target, exposure, level) for own in self._components]
        links = [own.uncertainty.link for own in self._components]

        def limit(side: int) -> Floats:
            def area(rows: Ints, x: Floats) -> Floats:
                on_scale = {link: _converted(x, self.link, link) for link in set(links)}
                return self._mean(
                    [b.sides[side].area(rows, on_scale[link], side) for b, link in zip(bands, links, strict=True)]
                )

            own = [_converted(band.limits[side], link, self.link) for band, link in zip(bands, links, strict=True)]
            return self.link.probability(limit_of_mean_area(area, own, tails(level)[0]), exposure)

        probability = self._mean([band.found.probability for band in bands]).clip(0.0, 1.0)
        # A model of little weight but with a far larger probability can take the mean beyond the tail areas' limit.
        lower, upper = np.minimum(limit(-1), probability), np.maximum(limit(1), probability)
        return Probabilities(probability, lower, upper, *self._on_link([band.found for band in bands], links))

    def _on_link(self, found: Sequence[Probabilities], links: Sequence[Link]) -> tuple[Floats, Floats]:
        """The link of the mean probability for one unit of time, and the models' errors and scatter about it."""
        etas, ses = [], []
        for own, link in zip(found, links, strict=True):
            assert own.link is not None
            assert own.link_se is not None
            etas.append(_converted(own.link, link, self.link))
            with np.errstate(all="ignore"):
                stretch = (
                    1.0
                    if link == self.link
                    else np.nan_to_num(link.slope(own.link) / self.link.slope(etas[-1]), nan=1.0)
                )
            ses.append(own.link_se * stretch)
        event, other = zip(*map(self.link.both_outcomes, etas), strict=True)
        centre = self.link.of_both(self._mean(event), self._mean(other))
        centre = centre.clip(np.min(etas, axis=0), np.max(etas, axis=0))  # In case the mean has rounded to 0 or 1.
        variances = [se**2 + (eta - centre) ** 2 for eta, se in zip(etas, ses, strict=True)]
        return centre, np.sqrt(self._mean(variances))

    def linear(self, gradients: Floats, shifts: Floats | float = 0.0) -> Uncertain:
        self._require_one_link()
        return self._joined(
            lambda own: own.uncertainty.linear(gradients[:, own.place.columns], gradients @ own.place.offsets + shifts)
        )

    def of(self, function: ParameterFunction, most_evaluations: int) -> Uncertain:
        def of_one(own: Component) -> Uncertain:
            alone = _OfOneModel(function.with_link(own.uncertainty.link), own.place, self.estimate)
            return own.uncertainty.of(alone, most_evaluations)

        if function.on_link:
            self._require_one_link()
        return self._joined(of_one)

    def _require_one_link(self) -> None:
        if any(own.uncertainty.link.plain != self.link.plain for own in self._components):
            raise NotApplicableError(
                "These models have different links, so they share no scale for this call. Use predict(), solve(), "
                "means(), effect() or marginal_effects() on the probability scale, or average models with one link.",
                "different_links",
            )

    def _joined(self, quantities_of: Callable[[Component], Uncertain]) -> Uncertain:
        parts = [quantities_of(own) for own in self._components]
        spreads = [np.column_stack([part.value, part.spread]) for part in parts]
        return Uncertain(self._mean([part.value for part in parts]), np.hstack(spreads))

    def _apart(self, quantities: Uncertain) -> list[tuple[Uncertainty, Uncertain]]:
        ends = np.cumsum([1 + own.width for own in self._components])
        blocks = np.split(quantities.spread, ends[:-1], axis=1)
        return [
            (own.uncertainty, Uncertain(block[:, 0], block[:, 1:]))
            for own, block in zip(self._components, blocks, strict=True)
        ]

    def _tails(self, quantities: Uncertain, of_probabilities: bool = False) -> list[Tail]:
        found = []
        for uncertainty, own in self._apart(quantities):
            reference, centre = uncertainty.reference(own), own.value
            scale = reference.widening * np.linalg.norm(uncertainty.covariance_root(own), axis=1)
            if of_probabilities:
                centre = self.link.of_both(own.value, 1 - own.value)
                scale /= self.link.slope(centre)
            found.append(Tail(centre, scale, reference.df))
        return found

    def limits(self, quantities: Uncertain, level: float, of_probabilities: bool = False) -> Limits:
        each, value = self._tails(quantities, of_probabilities), quantities.value
        reaches = [Reference(tail.df).critical(level) * tail.scale for tail in each]

        def limit(side: int) -> Floats:
            own = [tail.centre + side * reach for tail, reach in zip(each, reaches, strict=True)]
            found = limit_of_mean_area(
                lambda rows, x: self._mean([tail.area(rows, x, side) for tail in each]), own, tails(level)[0]
            )
            return self.link.probability(found) if of_probabilities else found

        se = np.linalg.norm(self.covariance_root(quantities), axis=1)
        return Limits(value, se, np.minimum(limit(-1), value), np.maximum(limit(1), value))

    def p_values(self, quantities: Uncertain) -> Floats:
        """Twice the smaller mean tail area beyond zero, so that a test agrees with the limits."""
        each, rows = self._tails(quantities), np.arange(len(quantities.value))
        areas = [self._mean([tail.area(rows, np.zeros(len(rows)), side) for tail in each]) for side in _SIDES]
        can_vary = np.any([tail.scale > 0 for tail in each], axis=0)
        return np.where(can_vary, np.minimum(2 * np.minimum(*areas), 1.0), np.nan)

    def covariance_root(self, quantities: Uncertain) -> Floats:
        """Of each model's covariance and its distance from the mean (Burnham and Anderson's unconditional one)."""
        roots = [
            np.sqrt(weight) * np.column_stack([own.value - quantities.value, uncertainty.covariance_root(own)])
            for weight, (uncertainty, own) in zip(self._weights, self._apart(quantities), strict=True)
        ]
        return np.hstack(roots)

    def reference(self, quantities: Uncertain) -> Reference:
        """For adjusted comparisons, which need one t for each quantity. It pools the models' own."""
        each, variance = self._tails(quantities), np.sum(self.covariance_root(quantities) ** 2, axis=1)
        widened = self._mean([tail.scale**2 + (tail.centre - quantities.value) ** 2 for tail in each])
        widening = np.sqrt(np.divide(widened, variance, out=np.ones(len(variance)), where=variance > 0))
        if all(tail.df is None for tail in each):
            return Reference(None, widening)
        inverses = [np.where(tail.scale > 0, 0.0 if tail.df is None else 1 / tail.df, 0.0) for tail in each]
        with np.errstate(divide="ignore"):
            return Reference(1 / self._mean(inverses), widening)

    def joint_reference(self, quantities: Uncertain) -> NoReturn:
        _refuse("a joint test")

    def factor_limits(self, function: Callable[[Sequence[Floats]], Floats], level: float) -> NoReturn:
        _refuse("variances of its own")

    def effect_limits(self, term: int, effect: int, level: float) -> NoReturn:
        _refuse("group effects of its own")

    def shares(self, on_link: bool) -> list[Share]:
        if on_link:
            self._require_one_link()
        return [Share(own.weight, own.uncertainty, own.place.predictors) for own in self._components]

    def sampler(self, groups: Sequence[Grouping], target: str, with_errors: bool = False) -> NoReturn:
        _refuse("parameters to draw")

    def calibrated(self, history: Sample, family: Family) -> NoReturn:
        _refuse("group effects to calibrate")


def _refuse(what: str) -> NoReturn:
    raise NotApplicableError(f"An average of models does not have {what}. Use one of its fits.")


@dataclass(frozen=True)
class _OfOneModel:
    """A function of the joint parameters, as one of a single model's. A group term that it lacks has no variance."""

    function: ParameterFunction
    place: Place
    joint: Estimate

    @property
    def on_link(self) -> bool:
        return self.function.on_link

    def with_link(self, link: Link) -> "_OfOneModel":
        return replace(self, function=self.function.with_link(link))

    def _as_joint(self, own: Parameters) -> Parameters:
        factors = [np.zeros((len(own.coef), *group.factor.shape)) for group in self.joint.groups]
        for term, factor in zip(self.place.groups, own.factors, strict=True):
            factors[term] = factor
        return own._replace(coef=self.place.coefficients(own.coef), factors=tuple(factors))

    def at(self, parameters: Parameters) -> Floats:
        return self.function.at(self._as_joint(parameters))

    def linearized(self, parameters: Parameters) -> tuple[Floats, Parameters]:
        value, gradient = self.function.linearized(self._as_joint(parameters))
        factors = tuple(gradient.factors[term] for term in self.place.groups) if gradient.factors else ()
        return value, gradient._replace(coef=gradient.coef[:, self.place.columns], factors=factors)


def _band_of(own: Component, joint: Predictors, target: str, exposure: Floats | None, level: float) -> _Band:
    """Each tail passes through the model's own limit, however that was made."""
    uncertainty, link, predictors = own.uncertainty, own.uncertainty.link, own.place.predictors(joint)
    found = uncertainty.each_row(predictors, target, exposure, level)
    assert found.link is not None
    assert found.link_se is not None
    reference = Reference(uncertainty.estimate.df)
    if uncertainty.estimate.allowance is not None:
        reference = uncertainty.reference(uncertainty.linear(predictors.design.to_array()))
    critical = Reference(reference.df).critical(level)
    centre = _for_one_unit(link, found.probability, exposure, otherwise=found.link)
    sides, limits = {}, {}
    for side, limit in zip(_SIDES, (found.lower, found.upper), strict=True):
        assert limit is not None
        nominal = centre + side * critical * reference.widening * found.link_se
        limits[side] = _for_one_unit(link, limit, exposure, otherwise=nominal)
        sides[side] = Tail(centre, np.abs(limits[side] - centre) / critical, reference.df)
    return _Band(found, sides, limits)


def _for_one_unit(link: Link, probability: Floats, exposure: Floats | None, otherwise: Floats) -> Floats:
    """The linear predictor that gives this probability over the exposure, unless that is too near 0 or 1 to tell."""
    known = (probability > _LEAST_PROBABILITY) & (probability < 1 - _LEAST_COMPLEMENT)
    usable = np.where(known, probability, 0.5)
    log_survival = np.log(usable) if link.survival else np.log1p(-usable)
    return np.where(known, link.of_log_survival(log_survival / (1.0 if exposure is None else exposure)), otherwise)


def _converted(eta: Floats, source: Link, wanted: Link) -> Floats:
    """The linear predictor that gives the same probability under another link."""
    return eta if source == wanted else wanted.of_both(*source.both_outcomes(eta))
