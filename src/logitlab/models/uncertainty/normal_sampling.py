"""Drawing group effects from their posterior, and parameters from their normal distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitlab.design.spec import Grouping
from logitlab.models.estimate import Estimate
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.own_group import OwnEffects, allowance_for_sd
from logitlab.models.uncertainty.row_references import reference_of_rows
from logitlab.models.uncertainty.sampling import DrawnEffects, Sampler
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.groups.cells import enclosing
from logitlab.numerics.groups.tabulated import Tabulated
from logitlab.numerics.linalg.matrix import Design

# One set of draws serves limits of any level. Their allowance for the error in an SD is that of 95% limits.
_SCORE = 1.96


@dataclass(frozen=True)
class _Term:
    """How to draw the effects of one term's known groups.

    Their deviations are the `gains` times those of the groups that they lie within, plus `root` times fresh noise.
    `within` gives each such term, and the places of the groups there.
    """

    mean: Floats
    drift: Floats
    root: Floats
    gains: Floats
    within: dict[int, Ints]
    table: Tabulated | None


class _Allowance(NamedTuple):
    """Noise that widens each group's limits for the error in the SD: each group's scale, and a root for all."""

    scales: Floats
    root: Floats


class NormalSampler(Sampler):
    """A replicate's parameters are its errors along the estimate's root, which are zero unless `with_errors`."""

    def __init__(
        self,
        estimate: Estimate,
        groups: Sequence[Grouping],
        target: str,
        with_errors: bool,
        find_posterior: Callable[[Sequence[int], str], Posterior],
    ) -> None:
        super().__init__(estimate, groups, target)
        self._with_errors, self._find_posterior = with_errors, find_posterior
        self._terms: dict[int, _Term] = {}
        self._allowances: dict[int, _Allowance] = {}
        if not groups or (target == "population" and not with_errors):
            return
        posterior = find_posterior([group.size for group in groups], target)
        for term in sorted(range(len(groups)), key=lambda term: len(self.used[term])):
            self._terms[term] = self._conditioned(term, posterior)
            if with_errors:
                self._allowances[term] = self._allowance(term, posterior)
        if sum(len(term.within) for term in self._terms.values()) < len(posterior.pairs):
            self.corrections = self._corrections(posterior)

    def for_groups(self, groups: Sequence[Grouping]) -> Sampler:
        return NormalSampler(self._estimate, groups, self._target, self._with_errors, self._find_posterior)

    def _allowance(self, term: int, posterior: Posterior) -> _Allowance:
        """As `allowance_for_sd` gives it for one of a group's rows.

        A new group has some already where the SD is drawn. That is not so with few groups, whose SD is far from normal.
        """
        group, used = self._estimate.groups[term], self.used[term]
        few = self._estimate.variance_error(term)
        errors = np.nan_to_num(group.factor_root).reshape(len(group.factor), -1) if few is None else np.hstack(few)
        effects = np.empty((len(group.factor), len(used)))
        effects[:, self.places[term]] = self.groups[term].effects
        variance = np.einsum("ag,gab,bg->g", effects, posterior.terms[term].covariance[used], effects)
        square = np.sum((errors.T @ effects) ** 2, axis=0)
        wanted = allowance_for_sd(self._estimate, term, effects, variance, _SCORE)
        shares = np.divide(wanted, square, np.zeros(len(used)), where=square > 0)
        if few is None:
            shares[len(self.known[term]) :] -= _SCORE**2 - 2
        return _Allowance(np.sqrt(np.maximum(shares, 0.0)), np.linalg.qr(errors.T).R.astype(np.float64))

    def _conditioned(self, term: int, posterior: Posterior) -> _Term:
        """The term given those that it is nested in. Crossed terms are drawn independently."""
        groups, known, codes = self.groups, self.known[term], {}
        for other in self._terms:
            if (home := enclosing(groups[term].codes, groups[other].codes, groups[term].size)) is not None:
                codes[other] = home[known]
        within = {other: np.searchsorted(self.used[other], own) for other, own in codes.items()}
        codes[term] = known.astype(np.int32)

        def block(a: int, b: int) -> Floats:
            if a == b:
                return posterior.terms[a].covariance[codes[a]]
            return posterior.pairs_of(a, b).between(codes[a], codes[b]) if a < b else block(b, a).mT

        joint, own = np.block([[block(a, b) for b in codes] for a in codes]), posterior.terms[term].take(known)
        split = joint.shape[1] - own.mean.shape[1]
        gains = joint[:, split:, :split] @ np.linalg.pinv(joint[:, :split, :split], 1e-13, hermitian=True)
        values, vectors = np.linalg.eigh(own.covariance - gains @ joint[:, :split, split:])
        root = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
        table = None if posterior.table is None else posterior.table.take(known)
        return _Term(own.mean, np.nan_to_num(own.drift), root, gains, within, table)

    def _corrections(self, posterior: Posterior) -> Floats:
        """Crossed groups that share a row are correlated, which independent draws miss. So each row's deviations are
        scaled to the variance that the posterior gives their sum."""
        is_known = [places < len(known) for places, known in zip(self.places, self.known, strict=True)]
        rows = tuple(
            replace(own, effects=np.where(known, own.effects, 0.0))
            for own, known in zip(self.groups, is_known, strict=True)
        )
        loadings, drawn = [own.effects.copy() for own in rows], np.zeros(len(is_known[0]))
        for place, term in reversed(self._terms.items()):
            known = np.flatnonzero(is_known[place])
            own, groups = loadings[place][:, known], self.places[place][known]
            drawn[known] += np.sum(np.einsum("an,nab->nb", own, term.root[groups]) ** 2, axis=1)
            passed_up, first = np.einsum("an,nab->bn", own, term.gains[groups]), 0
            for other in term.within:
                loadings[other][:, known] += passed_up[first : first + len(loadings[other])]
                first += len(loadings[other])
        wanted = OwnEffects(posterior, rows).variance
        return np.asarray(np.sqrt(np.divide(wanted, drawn, np.ones(len(drawn)), where=drawn > 0)) - 1)

    def parameters(self, random: np.random.Generator, count: int, design: Design | None = None) -> Floats:
        """The errors have the t distribution of an average row."""
        estimate, shape = self._estimate, (count, self._estimate.root.shape[1])
        if not self._with_errors:
            return np.zeros(shape)
        errors, df = random.standard_normal(shape), estimate.df
        if estimate.allowance is not None and design is not None:
            reference = reference_of_rows(estimate, design)
            inverse_df = np.mean(np.nan_to_num(1 / reference.df))
            df = 1 / inverse_df if inverse_df else None
            errors *= np.sqrt(np.mean(np.nan_to_num(reference.widening, nan=1.0) ** 2))
        return errors if df is None else errors * np.sqrt(df / random.chisquare(df, (count, 1)))

    def coefficients(self, parameters: Floats) -> Floats:
        return np.asarray(self._estimate.coef + parameters @ np.nan_to_num(self._estimate.root).T)

    def effects(self, parameters: Floats, random: np.random.Generator) -> DrawnEffects:
        deviations, values = self._deviations(len(parameters), random), []
        for place, group in enumerate(self._estimate.groups[: len(self.groups)]):
            factors = np.tile(group.factor, (len(parameters), 1, 1))
            if self._estimate.variance_error(place) is None:
                factors += np.einsum("abm,rm->rab", np.nan_to_num(group.factor_root), parameters)
            effects = self._of_new_groups(place, factors, random)
            if term := self._terms.get(place):
                known = term.mean + np.einsum("gam,rm->rga", term.drift, parameters)
                effects = np.concatenate([known + deviations[place][:, : len(term.mean)], effects], axis=1)
            if allowance := self._allowances.get(place):
                effects += allowance.scales[:, None] * (random.standard_normal(effects.shape) @ allowance.root)
            values.append(effects)
        return DrawnEffects(values, [deviations[place] for place in sorted(deviations)])

    def _deviations(self, count: int, random: np.random.Generator) -> dict[int, Floats]:
        """Each group's effects less their posterior mean; zero for a new group."""
        deviations: dict[int, Floats] = {}
        for place, term in self._terms.items():
            noise = random.standard_normal((count, *term.mean.shape))
            if term.table is not None and len(term.mean):
                own = term.table.at_scores(noise[..., 0].T).T[..., None] - term.mean
            else:
                own = np.einsum("gab,rgb->rga", term.root, noise)
            if term.within:
                above = np.concatenate([deviations[other][:, places] for other, places in term.within.items()], axis=2)
                own += np.einsum("gab,rgb->rga", term.gains, above)
            new_groups = len(self.used[place]) - len(term.mean)
            deviations[place] = np.ascontiguousarray(np.pad(own, ((0, 0), (0, new_groups), (0, 0))))
        return deviations
