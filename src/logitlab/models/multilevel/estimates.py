"""From the maximum of a marginal likelihood to an estimate in the user's units, with its notes."""

from dataclasses import replace

import numpy as np

from logitlab.errors import Note
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate, GroupEstimate
from logitlab.models.multilevel.layout import Block, Layout
from logitlab.models.multilevel.search import MarginalMaximum
from logitlab.models.multilevel.starts import OVERLAPPING
from logitlab.models.problem import Problem
from logitlab.models.smoothing.choice import with_smoothing
from logitlab.numerics.arrays import Floats
from logitlab.numerics.linalg.semidefinite import lower_factor, without_rotation
from logitlab.wording import listing

# A change of this size, in the log-likelihood or in standard errors, could show in a printed table.
_VISIBLE = 0.01
_FEW_GROUPS = 5


def estimate_of(problem: Problem, layout: Layout, maximum: MarginalMaximum) -> Estimate:
    transform, width = problem.basis.transform, layout.width
    layout.marginal.move_to(maximum.point)
    mode, inverse = layout.marginal.modes()
    groups = tuple(_group_estimate(layout, block, maximum, mode, inverse) for block in layout.blocks)
    notes = [*_boundary_notes(problem, layout, maximum), *_quadrature_notes(maximum)]
    estimate = Estimate(
        transform @ maximum.point[:width],
        transform @ maximum.root[:width],
        maximum.value,
        maximum.steps,
        notes=tuple(dict.fromkeys(notes)),
        groups=groups,
    )
    estimate, found = layout.with_family(estimate, maximum.point, maximum.root), maximum.smoothness
    if found is None:
        return estimate
    loglik = maximum.value + float(found.penalty @ maximum.point[:width] ** 2) / 2
    return with_smoothing(replace(estimate, loglik=loglik), problem, found, found.local.information)


def _group_estimate(
    layout: Layout, block: Block, maximum: MarginalMaximum, mode: Floats, inverse: Floats
) -> GroupEstimate:
    effects, size = layout.marginal.effects, len(block.effects)
    loadings = block.mixing.T @ maximum.point[block.entries]
    factor, turn = lower_factor(loadings)
    changes = maximum.root[block.entries].transpose(2, 0, 1)
    changes = block.mixing.T @ without_rotation(maximum.point[block.entries], changes) @ turn
    cell = np.empty(len(block.used), np.intp)
    cell[block.codes] = np.arange(len(block.codes))
    modes, covariances = np.zeros((block.grouping.size, size)), np.tile(np.eye(size), (block.grouping.size, 1, 1))
    for j, a in enumerate(block.effects):
        modes[block.used, j] = mode[effects.columns[a, cell]]
        for k, b in enumerate(block.effects):
            covariances[block.used, j, k] = inverse[effects.slots[a][b][cell]]
    in_units = covariances.reshape(len(modes), -1) @ np.kron(loadings, loadings).T
    factor_root = np.ascontiguousarray(changes.transpose(1, 2, 0))
    return GroupEstimate(factor, factor_root, modes @ loadings.T + 0.0, in_units.reshape(covariances.shape))


def _boundary_notes(problem: Problem, layout: Layout, maximum: MarginalMaximum) -> list[Note]:
    notes, spec = [], problem.spec
    named = spec is not None and len(spec.formula.groups) == len(layout.blocks)
    for place, block in enumerate(layout.blocks):
        loadings, name = maximum.point[block.entries], block.grouping.name
        term = f" in {spec.formula.groups[place].text}" if spec and named else ""
        if not loadings.any():
            notes.append(
                Note(
                    f"The variance of {name}{term} is estimated as zero (a singular fit): its groups differ no more "
                    "than chance would make them. The coefficients are those of the model without that term.",
                    "singular_fit",
                    columns=[name],
                )
            )
        elif not loadings.diagonal().all():
            notes.append(
                Note(
                    f"The effects of {name}{term} are estimated as perfectly correlated (a singular fit): the data do "
                    "not support so many variances. The fit is valid; a simpler group term may do as well.",
                    "singular_fit",
                    columns=[name],
                )
            )
        if len(block.used) < _FEW_GROUPS:
            notes.append(
                Note(
                    f"{name} has only {len(block.used)} groups, which say little of a variance. Consider it as a "
                    "predictor.",
                    "few_groups",
                    columns=[name],
                )
            )
    overlaps = zip(layout.blocks, layout.overlaps(), strict=True)
    if twins := [block.grouping.name for block, overlap in overlaps if overlap >= OVERLAPPING]:
        text = (
            f"The effects of {listing(dict.fromkeys(twins))} are taken as independent where the slope's predictor is "
            "0, which is far outside the data. Centre that predictor, as with scale(), or write | in place of ||."
        )
        notes.append(Note(text, "singular", doubt=True))
    elif maximum.flat is not None:
        flat = np.abs(maximum.flat[layout.width :]).max()
        names = [b.grouping.name for b in layout.blocks if np.abs(maximum.flat[b.entries]).max() > 0.05 * flat]
        text = (
            f"The data cannot tell apart the variances of {listing(dict.fromkeys(names))}: other values fit as well. "
            "Remove a group term that repeats another, or a slope that does not vary within its groups."
        )
        notes.append(Note(text, "flat_likelihood", doubt=True))
    return notes


def _quadrature_notes(maximum: MarginalMaximum) -> list[Note]:
    if maximum.unsettled <= _VISIBLE:
        return []
    text = (
        f"The quadrature had not settled at {maximum.nodes} nodes, where the answer still moved by "
        f"{maximum.unsettled:.2g}: the variances are very large. Check the fit with {keyword('method', 'bayes')}."
    )
    return [Note(text, "approximation", doubt=True)]
