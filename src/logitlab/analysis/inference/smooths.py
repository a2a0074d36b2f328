"""Each smooth's effective degrees of freedom, and tests of hypotheses that involve penalized coefficients."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Mask

# In standard errors, a smaller part of a tested combination is rounding.
_NO_PART = 1e-8
# A direction that its penalty has removed keeps this much freedom, so that a test of such directions alone is defined.
_LEAST_FREEDOM = 1e-14


class SmoothTest(NamedTuple):
    """The `statistic` is about chi-squared on `df`, or F if there is a `df_denominator`."""

    statistic: float
    df: float
    df_denominator: float | None
    p: float


def smooth_table(fitted: Fitted) -> pd.DataFrame | None:
    """One row for each curve or surface. A fit without p-values has only the degrees of freedom."""
    smoothing, blocks = fitted.estimate.smoothing, fitted.spec.smooths
    if smoothing is None:
        return None
    index = pd.Index([block.label for block in blocks], name="smooth")
    table = pd.DataFrame({"edf": [smoothing.edf[block.columns].sum() for block in blocks]}, index)
    if not fitted.uncertainty.has_tests:
        return table
    tests = pd.DataFrame([smooth_test(fitted, np.eye(len(smoothing.edf))[block.columns]) for block in blocks], index)
    return table.join(tests.drop(columns="df_denominator") if tests["df_denominator"].isna().all() else tests)


def is_penalized_in(fitted: Fitted, tested: Floats) -> bool:
    """Whether any of these combinations of coefficients, one a row, holds a penalized one."""
    smoothing = fitted.estimate.smoothing
    return smoothing is not None and bool(smoothing.penalty[_involved(tested, smoothing.root)].any())


def _involved(tested: Floats, root: Floats) -> Mask:
    sizes = np.abs(tested) * np.linalg.norm(root, axis=1)
    return np.asarray((sizes > _NO_PART * sizes.max(axis=1, keepdims=True, initial=0.0)).any(axis=0))


def smooth_test(fitted: Fitted, tested: Floats) -> SmoothTest:
    """The test that some independent combinations of coefficients, one a row, are all zero.

    They are turned into uncorrelated directions, each with the share of a degree of freedom that the penalty leaves
    it. Wald's statistic is summed over the freest ones, as many as the smooth has degrees of freedom, since the others
    would only take away power (Wood 2013a). If every direction is penalized, that number may be zero. Each then counts
    by its freedom, as in the test of a variance (Wood 2013b).
    """
    estimate, smoothing = fitted.estimate, fitted.estimate.smoothing
    assert smoothing is not None
    root, involved = smoothing.root, _involved(tested, smoothing.root)
    axes, triangle = np.linalg.qr((tested @ root).T)
    shrunk = np.sqrt(smoothing.penalty[involved] / (estimate.dispersion or 1.0))[:, None] * (root[involved] @ axes)
    shrinkage, turn = np.linalg.eigh(shrunk.T @ shrunk)
    freedom = np.clip(1 - shrinkage, _LEAST_FREEDOM, 1.0)
    directions = turn.T @ np.linalg.solve(triangle.T, tested)
    squares = (directions @ estimate.coef) ** 2
    if smoothing.penalty[involved].all():
        weights = (freedom / freedom[0]) ** 2
        statistic = weights @ (squares / freedom)
    else:
        weights = np.clip(max(np.sum(freedom * (2 - freedom)), 1.0) - np.arange(len(freedom)), 0.0, 1.0)
        statistic = weights @ squares
    uncertainty = fitted.uncertainty
    reference = uncertainty.joint_reference(uncertainty.linear(directions[weights >= 0.5]))
    statistic /= reference.widening**2
    # A weighted sum of chi-squares is taken as the one chi-squared that has the same first three moments.
    mean, second, third = (float(np.sum(weights**power)) for power in (1, 2, 3))
    df = second**3 / third**2
    matched = max(df + (statistic - mean) * second / third, 0.0)
    p = float(reference._replace(widening=1.0).joint_p(matched, df))
    return SmoothTest(float(statistic if reference.df is None else statistic / mean), mean, reference.df, p)
