"""Limits and tests that allow for variances which were estimated from few groups, or a precision from few rows.

Maximum likelihood makes such a variance too small, and then treats it as known. So each quantity's variance is moved
to where one step towards REML would put it, and gets Satterthwaite's degrees of freedom. In a balanced linear model
that gives the exact t and F tests of the analysis of variance, and its likelihood ratio is a known function of those.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from logitlab.errors import Note
from logitlab.models.allowance import Allowance, Description, Directions, VarianceError
from logitlab.models.estimate import Estimate
from logitlab.models.multilevel.row_variance import Projected
from logitlab.models.multilevel.working import Term, WorkingModel, generalized_root, linearize
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.semidefinite import cells, clipped_root
from logitlab.numerics.statistics.distributions import Reference
from logitlab.wording import listing

# At 95%, the log of t² exceeds that of z² by about this over the degrees of freedom. It is (z² + 1) / 2.
_COST_OF_DF = 2.42
# REML knows nothing of a variance if it keeps less than this share of the full likelihood's information on it.
_USED_UP = 1e-6
# With more degrees of freedom than this, t is the normal to three decimals, and they are reported as infinite.
_ENDLESS_DF = 1e4
# Up to so many degrees of freedom, groups often agree by chance alone, and their agreement earns no further ones.
_CHANCE_DF = 2.0
# REML's variance is taken to exceed the fitted one by up to this factor without the step's showing it.
_USUAL_GROWTH = 2.0
# This keeps a statistic finite.
_LARGEST_EXPONENT = 600.0


class Scoring(NamedTuple):
    """One `step` of Fisher's scoring in the variance parameters, which may end below zero, and a `root` of their
    covariance."""

    step: Floats
    root: Floats


class _Change(NamedTuple):
    """For some quantities, the `ratio` by which a step changes their variance, and one over its degrees of freedom."""

    ratio: Floats
    inverse_df: Floats


class Calibration(NamedTuple):
    """What REML and the full likelihood each say of the variance of some quantities."""

    restricted: _Change
    full: _Change

    @property
    def _reached(self) -> Floats:
        """The share of the fitted variance that the groups show. It is below 1 only in a singular fit."""
        return np.asarray(np.clip(self.full.ratio, 0.0, 1.0))

    @property
    def reference(self) -> Reference:
        """That of Wald's statistic.

        Where groups vary less than chance alone would make them, the analysis of variance would give limits narrower
        than those of independent rows. These stop at that width, which would make them too wide on average. So the
        degrees of freedom rise as the groups fall short, at a rate that was chosen by simulation. With only one or two
        degrees of freedom they must not, or a 5% test would reject up to 19% of the time.
        """
        ratio, inverse_df = self.restricted
        shortfall = np.log(np.clip(ratio, np.finfo(float).tiny, 1.0))
        with np.errstate(divide="ignore"):
            rate = 2 * np.clip(1 / inverse_df - _CHANCE_DF, 0.0, 1.0)
            inverse_df = np.minimum(inverse_df * self._reached**rate + shortfall / _COST_OF_DF, 1.0)
            df = 1 / np.where(inverse_df < 1 / _ENDLESS_DF, 0.0, inverse_df)
        return Reference(df, np.sqrt(np.maximum(ratio, 1.0)))

    def _shape(self) -> tuple[Floats, Floats]:
        """The effective number of groups, and the statistic up to which a variance on the boundary stays there."""
        groups = 1 / np.maximum(self.full.inverse_df, _ENDLESS_DF**-2)
        return groups, groups * (1 - self._reached)

    def as_likelihood_ratio(self, wald: Floats) -> Floats:
        """The statistic that goes with Wald's. It is less: a variance grows to make up for a wrong coefficient."""
        groups, slack = self._shape()
        return np.asarray(np.minimum(wald, slack) + groups * np.log1p(np.maximum(wald - slack, 0.0) / groups))

    def as_wald(self, likelihood_ratio: Floats) -> Floats:
        groups, slack = self._shape()
        beyond = groups * special.expm1(np.clip((likelihood_ratio - slack) / groups, 0.0, _LARGEST_EXPONENT))
        return np.asarray(np.minimum(likelihood_ratio, slack) + beyond)


@dataclass(frozen=True)
class Sensitivity:
    """How the coefficients' covariance depends on the variance parameters, and what is known of those.

    In coordinates where that covariance is the identity, `slopes` holds its derivative in each parameter.
    """

    slopes: Floats
    restricted: Scoring
    full: Scoring

    def of_each(self, directions: Floats) -> Calibration:
        variances = np.einsum("np,np->n", directions, directions)
        slopes = np.array([np.einsum("np,np->n", directions @ own, directions) for own in self.slopes])
        slopes /= np.where(variances > 0, variances, np.inf)

        def change(scoring: Scoring) -> _Change:
            return _Change(1 + scoring.step @ slopes, np.sum((scoring.root.T @ slopes) ** 2, axis=0) / 2)

        return Calibration(change(self.restricted), change(self.full))

    def jointly(self, directions: Floats) -> Calibration:
        """The degrees of freedom are the leading term of Kenward and Roger's, which no coding of a factor changes."""
        axes, count = np.linalg.qr(directions.T).Q, len(directions)
        slopes = axes.T @ self.slopes @ axes
        traces = np.trace(slopes, axis1=1, axis2=2)

        def change(scoring: Scoring) -> _Change:
            squares = np.sum((traces @ scoring.root) ** 2) + 2 * np.sum(np.tensordot(scoring.root.T, slopes, 1) ** 2)
            return _Change(1 + scoring.step @ traces / count, squares / (2 * count * (count + 2)))

        return Calibration(change(self.restricted), change(self.full))


@dataclass(frozen=True)
class FewGroups(Allowance):
    """The first columns of the estimate's root are the coefficients' errors at given variances. `turn` takes a
    quantity's moves along those to the coordinates of the `sensitivity`.

    `terms` follows the formula's group terms, with None for those that have many groups.
    """

    turn: Floats
    sensitivity: Sensitivity
    terms: tuple[VarianceError | None, ...]

    @property
    def description(self) -> Description:
        work = (
            "Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance components. Biometrics "
            "Bulletin 2, 110–114."
        )
        few = "groups" if self.terms else "rows"
        words = f"allow for few {few}, by a step towards REML and degrees of freedom for each quantity"
        return Description(words, ("Satterthwaite 1946", work))

    def _directions(self, quantities: Directions) -> Floats:
        return quantities.moves[:, : len(self.turn)] @ self.turn

    def of_each(self, quantities: Directions) -> Reference:
        return self.sensitivity.of_each(self._directions(quantities)).reference

    def jointly(self, quantities: Directions) -> Reference:
        df, widening = self.sensitivity.jointly(self._directions(quantities)).reference
        return Reference(float(df), float(widening))

    def for_ratio(self, quantities: Directions, statistic: float) -> tuple[float, Reference]:
        wald = self.sensitivity.jointly(self._directions(quantities)).as_wald(np.array(statistic))
        return float(wald), self.jointly(quantities)

    def bears_on(self, quantities: Directions) -> bool:
        return bool(self.sensitivity.jointly(self._directions(quantities)).full.inverse_df > 1 / _ENDLESS_DF)

    def profile_critical(self, quantities: Directions, level: float) -> Floats:
        calibration = self.sensitivity.of_each(self._directions(quantities))
        return np.sqrt(calibration.as_likelihood_ratio(calibration.reference.critical(level) ** 2))

    def of_term(self, term: int) -> VarianceError | None:
        return self.terms[term]

    def suits(self, coefficients: int, directions: int) -> bool:
        slopes, count = self.sensitivity.slopes, len(self.sensitivity.slopes)
        shapes = [(self.turn, (coefficients, coefficients)), (slopes, (count, coefficients, coefficients))]
        for step, root in (self.sensitivity.restricted, self.sensitivity.full):
            shapes += [(step, (count,)), (root, (count, count))]
        sound = all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
        return sound and count > 0 and directions >= coefficients


class _Moments(NamedTuple):
    """For each variance parameter: the slope of the coefficients' covariance, the score, and its information in the
    full likelihood and in REML."""

    slopes: Floats
    score: Floats
    full: Floats
    restricted: Floats


def _moments(model: WorkingModel, products: Floats, root: Floats) -> _Moments:
    width = model.width
    shared, of_effects = products[width:, :width] @ root, products[width:, width:]
    of_groups = _Moments(
        model.by_parameter(shared),
        model.boundary_score(of_effects),
        model.information(of_effects),
        model.information(of_effects - shared @ shared.T),
    )
    if model.rows is None:
        return of_groups
    covariance = model.covariance()
    left = np.eye(len(products)) - covariance @ products
    by_effects, by_coefficients = left @ covariance, left[:, :width] @ root
    full = model.rows.projected(model.gram, by_effects)
    restricted = model.rows.projected(model.gram, by_effects + by_coefficients @ by_coefficients.T)

    def bordered(information: Floats, own: Projected) -> Floats:
        between = model.traces(own.products[width:, width:]) / 2
        return np.vstack([np.column_stack([information, between]), np.append(between, own.information)])

    return _Moments(
        np.concatenate([of_groups.slopes, [root.T @ full.products[:width, :width] @ root]]),
        np.append(of_groups.score, model.rows.boundary_score(full)),
        bordered(of_groups.full, full),
        bordered(of_groups.restricted, restricted),
    )


def sensitivity_of(model: WorkingModel) -> tuple[Sensitivity, Floats]:
    """With the root of the covariance of the model's coefficients that gives the sensitivity's coordinates."""
    products, width = model.products(), model.width
    root = generalized_root(products[:width, :width])
    moments = _moments(model, products, root)
    slopes, score, full = moments.slopes, moments.score, generalized_root(moments.full)
    kept = full.T @ moments.restricted @ full
    restricted = full @ generalized_root(kept, _USED_UP)
    restricted_score = score + np.trace(slopes, axis1=1, axis2=2) / 2
    towards_reml = Scoring(restricted @ (restricted_score @ restricted), restricted)
    return Sensitivity(slopes, towards_reml, Scoring(full @ (score @ full), full)), root


def allowing_for_few_groups(estimate: Estimate, problem: Problem, is_restricted: bool = False) -> Estimate:
    """The estimate with its allowance, if it needs one. `is_restricted` says that its variances are REML's already."""
    model = linearize(problem, estimate)
    if model is None:
        return estimate
    sensitivity, root = sensitivity_of(model)
    if is_restricted:
        sensitivity = replace(sensitivity, restricted=sensitivity.restricted._replace(step=sensitivity.full.step))
    errors: list[VarianceError | None] = [None] * len(estimate.groups)
    for term, span in zip(model.terms, model.parameter_spans, strict=True):
        errors[term.place] = _variance_error(term, sensitivity, span)
    turn = np.linalg.lstsq(problem.basis.to_working(estimate.root[:, : model.width]), root)[0].astype(np.float64)
    notes = (*estimate.notes, *_notes(problem, model, sensitivity))
    return replace(estimate, allowance=FewGroups(turn, sensitivity, tuple(errors)), notes=notes)


def _variance_error(term: Term, sensitivity: Sensitivity, span: slice) -> VarianceError:
    """If a covariance S has Wishart's distribution, the squares of its errors add up to (q + 1) / 2 times the square
    of the matrix that is wanted: S times the relative standard error of any variance."""
    size = len(term.factor)

    def squares(scoring: Scoring) -> Floats:
        errors = np.tensordot(scoring.root[span].T, cells(size), 1)
        return np.asarray(np.sum(errors @ errors, axis=0) * 2 / (size + 1))

    values, vectors = np.linalg.eigh(squares(sensitivity.full))
    shortfall = clipped_root(np.tensordot(sensitivity.restricted.step[span], cells(size), 1))
    if not values.any():
        return VarianceError(term.mixing.T @ shortfall, np.zeros((size, size)))
    # Among equal groups, this is their number over REML's degrees of freedom, and REML's variance is larger by as much.
    loss = max(np.trace(squares(sensitivity.restricted)) / values.sum(), 1.0)
    errors = np.sqrt(np.maximum(values * loss, 0.0))
    # A group that holds most of the rows makes the loss huge, and not the variance. That grows only by the step, and
    # its standard error by no more than √2 times the step, which is the rate for one degree of freedom.
    growth = min(loss, max(1 + np.sqrt(2) * np.sum(shortfall**2) / errors.sum(), _USUAL_GROWTH))
    error = vectors * np.sqrt(errors * growth)
    return VarianceError(term.mixing.T @ shortfall, term.mixing.T @ error)


def _notes(problem: Problem, model: WorkingModel, sensitivity: Sensitivity) -> list[Note]:
    """REML's errors are no smaller than the full likelihood's, unless it has had to leave a variance out."""
    restricted, full = (np.sum(own.root**2, axis=1) for own in (sensitivity.restricted, sensitivity.full))
    lost = restricted < full / 2
    spans = zip(model.terms, model.parameter_spans, strict=True)
    names = list(dict.fromkeys(problem.sample.groups[term.place].name for term, span in spans if lost[span].any()))
    if not names:
        return []
    text = (
        f"The predictors can fit every group of {listing(names)} exactly, so nothing is left to show how much such "
        "groups vary. Limits and tests describe only these particular groups. To generalize, use fewer predictors of "
        "whole groups, or study more groups."
    )
    return [Note(text, "groups_used_up", doubt=True, columns=names)]
