"""Generalized least squares under V = D + Σ U Γ U', summed over the units of nested levels, without forming V.

A unit adds UΓU' to the covariance A of what lies beneath it, and (A + UΓU')⁻¹ = A⁻¹ - A⁻¹U K U'A⁻¹ with
K = (Γ⁻¹ + U'A⁻¹U)⁻¹. So each level needs only the cross-products that the level below hands up. Levels run from
the lowest, and every array has the units along its last axis, where NumPy's loops are long.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitlab.numerics.arrays import Codes, Floats
from logitlab.numerics.likelihood.linearized import sum_by_code


class Tier(NamedTuple):
    """One level: its number of units, and each one's unit at the next level, if there is one."""

    size: int
    parents: Codes | None


class _Absorbed(NamedTuple):
    """A level's K, and its products C'A⁻¹[C, X, r], where C holds its own columns U and then those of its ancestors."""

    kept: Floats
    products: Floats


def times(left: Floats, right: Floats) -> Floats:
    """The matrix product for each unit. Any leading axes broadcast."""
    return np.asarray(np.einsum("...ijn,...jkn->...ikn", left, right))


def turned(matrices: Floats) -> Floats:
    """The transpose for each unit."""
    return matrices.swapaxes(-2, -3)


def conditional_covariance(root: Floats, information: Floats) -> Floats:
    """(Γ⁻¹ + information)⁻¹ for each unit, where Γ = root root' may be singular."""
    width, size = len(root), information.shape[-1]
    inner = (root.T @ (root.T @ information).reshape(width, -1)).reshape(width, width, size)
    columns, total = np.repeat(root[:, :, None], size, axis=2), np.zeros(information.shape)
    # Eliminating one effect at a time factors I + root' information root, whose pivots are at least 1.
    for j in range(width):
        inverse = 1 / (1 + inner[j, j])
        total += columns[:, None, j] * (columns[:, j] * inverse)
        if j + 1 < width:
            shares = inner[j, j + 1 :] * inverse
            columns[:, j + 1 :] -= columns[:, None, j] * shares
            inner[j + 1 :, j + 1 :] -= inner[j + 1 :, None, j] * shares
    return total


class NestedCovariance:
    """V for given roots of each level's Γ. `gram` is [X, r]'V⁻¹[X, r].

    `products` is C'D⁻¹[C, X, r] for each lowest unit, C being all levels' columns, and `totals` is [X, r]'D⁻¹[X, r].
    """

    def __init__(self, tiers: Sequence[Tier], roots: Sequence[Floats], products: Floats, totals: Floats) -> None:
        self._tiers, self._levels, self.gram = tiers, [], totals.copy()
        for level, root in enumerate(roots):
            own, path = len(root), len(products)
            kept = conditional_covariance(root, products[:own, :own])
            self._levels.append(_Absorbed(kept, products))
            gains = times(kept, products[:own, own:])
            self.gram -= np.add.reduce(products[:own, path:] @ gains[:, path - own :].swapaxes(1, 2))
            if own < path:
                products = self._handed_up(level, products[own:, own:] - times(products[own:, :own], gains))

    def _handed_up(self, level: int, values: Floats) -> Floats:
        parents = self._tiers[level].parents
        assert parents is not None
        return sum_by_code(values, parents, self._tiers[level + 1].size)

    def solved(self) -> list[tuple[Floats, Floats]]:
        """For each level, U'V⁻¹[X, r] and Γ times that, which are the effects that each column would predict."""
        found, above = [], np.empty(0)
        for tier, (kept, products) in zip(self._tiers[::-1], self._levels[::-1], strict=True):
            own, path = len(kept), len(products)
            left = products[:own, path:]
            if tier.parents is not None:
                above = above.take(tier.parents, axis=-1)
                left = left - times(products[:own, own:path], above)
            effects = times(kept, left)
            found.append((left - times(products[:own, :own], effects), effects))
            above = effects if tier.parents is None else np.concatenate([effects, above])
        return found[::-1]

    def effect_covariances(self) -> list[Floats]:
        """For each level, Γ - ΓU'V⁻¹UΓ: the covariance of a unit's effects, given the coefficients."""
        found, joint = [], np.empty(0)
        for tier, (kept, products) in zip(self._tiers[::-1], self._levels[::-1], strict=True):
            own, path = len(kept), len(products)
            if tier.parents is None:
                joint = kept
            else:
                above, gains = joint.take(tier.parents, axis=-1), times(kept, products[:own, own:path])
                joint = np.empty((path, path, tier.size))
                joint[own:, own:], joint[:own, own:] = above, -times(gains, above)
                joint[own:, :own] = turned(joint[:own, own:])
                joint[:own, :own] = kept - times(joint[:own, own:], turned(gains))
            found.append(joint[:own, :own])
        return found[::-1]

    def traces(self, directions: Sequence[Floats]) -> tuple[Floats, Floats]:
        """tr(V⁻¹Vₐ) and tr(V⁻¹VₐV⁻¹Vᵦ), where Vₐ = Σ U Eₐ U' and `directions` stacks each level's Eₐ.

        For the directions of lower levels, a level is handed Mₐ = C'A⁻¹VₐA⁻¹C and Nₐᵦ = C'A⁻¹VₐA⁻¹VᵦA⁻¹C. They
        carry the sum over all pairs of units at the cost of a sum over single ones.
        """
        count = sum(map(len, directions))
        single, double, done = np.zeros(count), np.zeros((count, count)), 0
        first = second = np.empty(0)
        for level, ((kept, products), stack) in enumerate(zip(self._levels, directions, strict=True)):
            own, path, stop = len(kept), len(products), done + len(stack)
            # With this level added, A⁻¹C becomes A⁻¹C times `remaining`.
            remaining = np.repeat(np.eye(path)[:, :, None], kept.shape[-1], axis=2)
            remaining[:own] -= times(kept, products[:own, :path])
            reach = times(products[:own, :path], remaining)
            moved = (stack @ reach.reshape(own, -1)).reshape(len(stack), *reach.shape)
            single[done:stop] = np.einsum("aiin->a", moved[:, :, :own])
            added = times(turned(reach), moved)
            if done:
                through = times(kept, first[:, :own])
                single[:done] -= np.einsum("aiin->a", through[:, :, :own])
                double[:done, :done] += np.einsum("aijn,bjin->ab", through[:, :, :own], through[:, :, :own])
                double[:done, :done] -= 2 * np.einsum("ijn,abjin->ab", kept, second[:, :, :own, :own])
                if own < path:
                    second = second - times(first[:, None, :, :own], through[None])
                    second = times(turned(remaining[:, own:]), times(second, remaining[:, own:]))
                added = np.concatenate([times(turned(remaining), times(first, remaining)), added])
            double[done:stop, :stop] = np.einsum("aij,bji->ab", stack, added[:, :own, :own].sum(axis=-1))
            double[:done, done:stop] = double[done:stop, :done].T
            if own < path:
                pairs = np.empty((stop, stop, path - own, path - own, kept.shape[-1]))
                pairs[done:] = times(turned(moved[:, None, :, own:]), added[None, :, :own, own:])
                if done:
                    pairs[:done, :done], pairs[:done, done:] = second, turned(pairs[done:, :done].swapaxes(0, 1))
                first, second = self._handed_up(level, added[:, own:, own:]), self._handed_up(level, pairs)
            done = stop
        return single, double
