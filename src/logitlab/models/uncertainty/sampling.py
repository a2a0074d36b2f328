"""Draws of a model's coefficients and of some groups' effects: the futures that a simulated projection follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitlab.design.spec import Grouping, Predictors
from logitlab.models.calibration import posterior_for
from logitlab.models.draws import pooled
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.own_group import allowance_for_sd
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import compacted, enclosing
from logitlab.numerics.groups.survival import add_effects
from logitlab.numerics.groups.tabulated import Tabulated
from logitlab.studies.stands.cohort import Plan

# One set of futures serves limits of any level. Their allowance for the error in an SD is that of 95% limits.
_SCORE = 1.96


def posterior_of(plan: Plan, groups: Sequence[Grouping]) -> Posterior:
    """The posterior of these groups, which for the population is everywhere the prior."""
    fitted, sizes = plan.fitted, [group.size for group in groups]
    if plan.target == "population":
        return Posterior().extended(sizes, fitted.link, fitted.estimate)
    return posterior_for(fitted, sizes)


def _places_among(used: Ints, rows: Grouping) -> Ints:
    """The place of each row's group among those `used`, or -1."""
    place = np.full(rows.size, -1, np.intp)
    place[used] = np.arange(len(used))
    return place[rows.codes]


@dataclass(frozen=True)
class _Term:
    """How to draw the effects of one term's known groups, which are the first of those `used`.

    Their errors are the `gains` times those of the groups that they lie within, plus `root` times fresh noise.
    `within` gives each such term, and the places of the groups there.
    """

    used: Ints
    mean: Floats
    drift: Floats
    root: Floats
    gains: Floats
    within: dict[int, Ints]
    table: Tabulated | None


class Law:
    """The joint distribution of the parameters and of the effects of the groups in some rows."""

    def __init__(self, plan: Plan, groups: Sequence[Grouping]) -> None:
        self.plan, self.groups, self._estimate = plan, groups, plan.fitted.estimate
        compact = [compacted(group.codes, group.size) for group in groups]
        self.used, self.places = [used for used, _ in compact], [places.astype(np.intp) for _, places in compact]
        known = [0 if plan.target == "population" else len(group.mode) for group in self._estimate.groups]
        self._known = [used[used < size] for used, size in zip(self.used, known, strict=False)]
        self._terms: dict[int, _Term] = {}
        self._allowances: dict[int, tuple[Floats, Floats]] = {}
        if groups and self._estimate.draws is None:
            posterior = posterior_of(plan, groups)
            for term in sorted(range(len(groups)), key=lambda term: len(self.used[term])):
                self._terms[term] = self._conditioned(term, groups, posterior)
                self._allowances[term] = self._allowance(term, posterior)

    def _allowance(self, term: int, posterior: Posterior) -> tuple[Floats, Floats]:
        """Noise that widens each group's limits for the error in the SD, as `allowance_for_sd` does for one of its
        rows: each group's scale, and a root for all. A new group has some of that already, from drawing the SD."""
        group, used, rows = self._estimate.groups[term], self.used[term], self.groups[term]
        errors, effects = (
            np.nan_to_num(group.factor_root).reshape(len(group.factor), -1),
            np.empty((len(group.factor), len(used))),
        )
        effects[:, self.places[term]] = rows.effects
        variance = np.einsum("ag,gab,bg->g", effects, posterior.terms[term].covariance[used], effects)
        square = np.sum((errors.T @ effects) ** 2, axis=0)
        shares = np.divide(
            allowance_for_sd(group, effects, variance, _SCORE), square, np.zeros(len(used)), where=square > 0
        )
        shares[len(self._known[term]) :] -= _SCORE**2 - 2
        return np.sqrt(np.maximum(shares, 0.0)), np.linalg.qr(errors.T).R.astype(np.float64)

    def _conditioned(self, term: int, groups: Sequence[Grouping], posterior: Posterior) -> _Term:
        """Crossed terms are drawn independently given the parameters, which makes their limits slightly wide."""
        used, codes = self._known[term], {}
        for other in self._terms:
            if (home := enclosing(groups[term].codes, groups[other].codes, groups[term].size)) is not None:
                codes[other] = home[used]
        within = {other: np.searchsorted(self.used[other], own) for other, own in codes.items()}
        codes[term] = used.astype(np.int32)

        def block(a: int, b: int) -> Floats:
            if a == b:
                return posterior.terms[a].covariance[codes[a]]
            return posterior.pairs_of(a, b).between(codes[a], codes[b]) if a < b else block(b, a).mT

        joint, own = np.block([[block(a, b) for b in codes] for a in codes]), posterior.terms[term].take(used)
        split = joint.shape[1] - own.mean.shape[1]
        gains = joint[:, split:, :split] @ np.linalg.pinv(joint[:, :split, :split], 1e-13, hermitian=True)
        values, vectors = np.linalg.eigh(own.covariance - gains @ joint[:, :split, split:])
        root, table = (
            vectors * np.sqrt(np.maximum(values, 0.0))[:, None],
            posterior.table and posterior.table.take(used),
        )
        return _Term(used, own.mean, np.nan_to_num(own.drift), root, gains, within, table)

    def parameters(self, random: np.random.Generator, count: int) -> Floats:
        """For each future, its error along the estimate's root; or for a Bayesian fit, the number of a draw."""
        estimate = self._estimate
        if estimate.draws is not None:
            return np.resize(random.permutation(estimate.draws.count), count).astype(np.float64)
        errors = random.standard_normal((count, estimate.root.shape[1]))
        if estimate.df is not None:
            errors *= np.sqrt(estimate.df / random.chisquare(estimate.df, (count, 1)))
        return errors

    def coefficients(self, parameters: Floats) -> Floats:
        estimate = self._estimate
        if estimate.draws is not None:
            return pooled(estimate.draws.coef)[parameters.astype(np.intp)]
        return np.asarray(estimate.coef + parameters @ np.nan_to_num(estimate.root).T)

    def effects(self, parameters: Floats, random: np.random.Generator) -> list[Floats]:
        """For each term, the effects of the groups `used` (futures × groups × q)."""
        draws, count, found = self._estimate.draws, len(parameters), []
        known = self._from_posterior(parameters, random) if draws is None else {}
        for term, (used, group) in enumerate(zip(self.used, self._estimate.groups, strict=False)):
            if draws is None:
                factors = group.factor + np.einsum("abm,rm->rab", np.nan_to_num(group.factor_root), parameters)
            else:
                picks = parameters.astype(np.intp)
                factors = pooled(draws.factors[term])[picks]
                known[term] = pooled(draws.effects[term])[picks[:, None], self._known[term]]
            noise = random.standard_normal((count, len(used) - len(self._known[term]), len(group.factor)))
            found.append(np.concatenate([known[term], noise @ factors.mT], axis=1))
            if draws is None:
                scales, root = self._allowances[term]
                found[-1] += scales[:, None] * (random.standard_normal(found[-1].shape) @ root)
        return found

    def _from_posterior(self, parameters: Floats, random: np.random.Generator) -> dict[int, Floats]:
        errors: dict[int, Floats] = {}
        effects = {}
        for place, term in self._terms.items():
            noise = random.standard_normal((len(parameters), *term.mean.shape))
            if term.table is not None and len(term.used):
                error = term.table.at_scores(noise[..., 0].T).T[..., None] - term.mean
            else:
                error = np.einsum("gab,rgb->rga", term.root, noise)
            if term.within:
                above = np.concatenate([errors[other][:, places] for other, places in term.within.items()], axis=2)
                error += np.einsum("gab,rgb->rga", term.gains, above)
            errors[place] = np.pad(error, ((0, 0), (0, len(self.used[place]) - len(term.used)), (0, 0)))
            effects[place] = term.mean + error + np.einsum("gam,rm->rga", term.drift, parameters)
        return effects


class Futures:
    """Some draws from a law. A group keeps its effects in every period, and one that appears later gets its own."""

    def __init__(self, law: Law, parameters: Floats, random: np.random.Generator) -> None:
        self._law, self._random, self._parameters = law, random, parameters
        self._coef, self._used = law.coefficients(self._parameters), list(law.used)
        self._effects = law.effects(self._parameters, random)

    def linear_predictors(self, predictors: Predictors) -> Floats:
        """Futures × rows."""
        design, padded = predictors.design, np.pad(self._coef, ((0, 0), (0, 1)))
        eta: Floats = np.einsum("rj,jn->rn", self._coef[:, design.positions], design.dense, order="C")
        for codes in design.codes:
            eta += padded.take(codes, axis=1)
        if predictors.offset is not None:
            eta += predictors.offset
        for term, rows in enumerate(predictors.groups):
            same = predictors.groups is self._law.groups
            places = self._law.places[term] if same else self._places(term, predictors.groups)
            add_effects(
                np.ascontiguousarray(self._effects[term]), places, np.require(rows.effects, None, ["C", "W"]), eta
            )
        return eta

    def _places(self, term: int, groups: Sequence[Grouping]) -> Ints:
        places = _places_among(self._used[term], groups[term])
        if places.min(initial=0) >= 0:
            return places
        law = Law(self._law.plan, groups)
        new = ~np.isin(law.used[term], self._used[term])
        self._used[term] = np.append(self._used[term], law.used[term][new])
        self._effects[term] = np.hstack(
            [self._effects[term], law.effects(self._parameters, self._random)[term][:, new]]
        )
        return self._places(term, groups)
