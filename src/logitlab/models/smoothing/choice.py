"""What every fit with smooths does: choose their smoothness, and allow for that choice in the estimate."""

from dataclasses import replace

import numpy as np

from logitlab.design.smooth_blocks import penalty_rows
from logitlab.errors import ConvergenceError, Note, SeparationError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate, Smoothing
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats
from logitlab.numerics.likelihood.outcome import Outcome
from logitlab.numerics.linalg.cholesky import inverse_root
from logitlab.numerics.linalg.matrix import Design
from logitlab.numerics.optimize.smoothness import Expansion, Local, Smoothness, choose_smoothness
from logitlab.wording import listing

# A smooth that reaches this height on the scale of the link makes an outcome certain to 13 digits.
_CERTAIN = 30.0
# Fewer such rows are only the tail of a skewed predictor.
_MANY_CERTAIN = 0.1


def first_model(design: Design, outcome: Outcome, point: Floats) -> Local:
    """The likelihood near a start, such as the fit in which every smooth is straight."""
    rows = outcome.row_terms(design.times(point, outcome.offset))
    return Local(point, design.transposed_times(rows.score), design.gram(rows.information), np.zeros(len(point)))


def penalized_root(problem: Problem, information: Floats, penalty: Floats) -> Floats:
    """A root of the inverse of the penalized information."""
    root = inverse_root(information + np.diag(penalty))
    if root is None:
        raise unsettled(problem)
    return root


def chosen_smoothness(
    problem: Problem, expand: Expansion, first: Local, tolerance: float, rho: Floats | None = None
) -> Smoothness:
    penalties = penalty_rows(problem.sample.smooths, len(first.point))
    found = choose_smoothness(expand, first, penalties, tolerance, rho)
    if found is None:
        raise unsettled(problem)
    return found


def unsettled(problem: Problem) -> ConvergenceError:
    return ConvergenceError(
        f"The search for the smoothness of {_names(problem)} did not settle, so there is no fit to report. Look for "
        "extreme values, or a range of a predictor in which the outcome never varies. A smaller k or fewer smooths "
        "may help."
    )


def require_overlap(problem: Problem, eta: Floats) -> None:
    """If a curve can pass between the events and the other rows, nothing in the data limits its height."""
    sample = problem.sample
    is_event = sample.events == sample.trials
    if not (is_event | (sample.events == 0)).all() or is_event.all() or not is_event.any():
        return
    shift = eta if sample.offset is None else eta - sample.offset
    if sample.intercept and shift[is_event].min() > shift[~is_event].max():
        raise SeparationError(
            f"With {_names(problem)}, the model predicts the outcome perfectly in all {sample.rows:,} rows, so the "
            "data set no limit to the height of a curve (separation). Use plain terms, such as poly(x, 2), with "
            f"{keyword('method', 'firth')}.",
            separated_rows=sample.rows,
            columns=dict.fromkeys(name for block in sample.smooths for name in block.term.columns),
        )


def _height_doubts(problem: Problem, coef: Floats) -> list[Note]:
    doubts, sample = [], problem.sample
    for block in sample.smooths:
        if np.abs(coef[block.columns]).sum() < _CERTAIN / 10:  # No column is more than about 10 in many rows.
            continue
        heights = sample.design.times(np.where(np.isin(np.arange(len(coef)), block.columns), coef, 0.0))
        if np.average(np.abs(heights) > _CERTAIN, weights=sample.weights) > _MANY_CERTAIN:
            text = (
                f"{block.label} predicts a part of the rows all but perfectly, so the data say little of its height "
                "there. Its limits are then very wide, and its p-value too large. Use a smaller k, or leave out the "
                f"range in which the outcome never varies with {keyword('subset')}."
            )
            doubts.append(Note(text, "steep_smooth", doubt=True, columns=block.term.columns))
    return doubts


def _names(problem: Problem) -> str:
    return listing(block.label for block in problem.sample.smooths)


def degrees_of_freedom(root: Floats, penalty: Floats) -> Floats:
    """Each coefficient's effective degrees of freedom, from a root of the inverse of the penalized information."""
    return np.asarray(np.maximum(1 - penalty * np.sum(root**2, axis=1), 0.0))


def with_smoothing(estimate: Estimate, problem: Problem, found: Smoothness, information: Floats) -> Estimate:
    """From an estimate that takes the smoothness as known. `information` is that of its working coefficients.

    The error of the smoothness adds columns to the root, and parameters to the count for AIC. That count is no more
    than tr(2F - FF), where the trace of F is the effective degrees of freedom (Wood, Pya & Säfken 2016).
    """
    penalty, further = found.penalty, found.further_root()
    root = penalized_root(problem, information, penalty)
    edf, scaled = degrees_of_freedom(root, penalty), np.sqrt(penalty)[:, None] * root
    most = len(edf) - np.sum((scaled @ scaled.T) ** 2)
    count = min(edf.sum() + np.sum(information @ further * further) / estimate.dispersion, most)
    padding = (0, further.shape[1])
    return replace(
        estimate.with_family_root(np.pad(estimate.family_root, ((0, 0), padding))),
        root=np.hstack([estimate.root, problem.basis.transform @ further]),
        groups=tuple(
            replace(group, factor_root=np.pad(group.factor_root, ((0, 0), (0, 0), padding)))
            for group in estimate.groups
        ),
        notes=(*estimate.notes, *_height_doubts(problem, estimate.coef)),
        smoothing=Smoothing(penalty, edf, float(count), estimate.root),
    )
