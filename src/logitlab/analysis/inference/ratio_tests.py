"""Likelihood-ratio tests of coefficients, where the variances of the group terms rest on few groups."""

from dataclasses import replace

import numpy as np

from logitlab.models.allowance import Directions
from logitlab.models.estimate import Estimate
from logitlab.models.fitted import Fitted
from logitlab.models.fitting import refit
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import Reference


def calibrated_ratio(fitted: Fitted, statistic: float, tested: Floats, larger: Floats) -> tuple[float, Reference]:
    """The statistic that stands for a fall in deviance, and what it is compared with.

    The `tested` combinations of coefficients are zero in the smaller model. The larger one confines the coefficients to
    the columns of `larger`. Its variances and degrees of freedom may differ from the fit's, so it is fitted if they
    matter.
    """
    estimate = fitted.estimate
    assert estimate.allowance is not None
    quantities = Directions(tested, tested @ estimate.root)
    if larger.shape[1] < len(larger) and estimate.allowance.bears_on(quantities):
        estimate, columns = _fit_within(fitted, larger)
        quantities = Directions(tested @ columns, tested @ columns @ estimate.root)
    if estimate.allowance is None:
        return statistic, Reference(np.inf)
    return estimate.allowance.for_ratio(quantities, statistic)


def _fit_within(fitted: Fitted, span: Floats) -> tuple[Estimate, Floats]:
    """The fit of a smaller model, and its columns as combinations of the whole model's."""
    is_plain = np.count_nonzero(span, axis=0) == 1
    plain, combined = np.flatnonzero(span[:, is_plain].any(axis=1)), span[:, ~is_plain]
    sample = fitted.sample.select(plain)
    if combined.size:
        further = np.array([fitted.sample.design.times(np.ascontiguousarray(own)) for own in combined.T])
        sample = replace(sample, design=sample.design.appended(further))
    options = replace(fitted.options.for_refits(fitted.estimate), small_sample=True)
    return refit(sample, options), np.hstack([np.eye(len(span))[:, plain], combined])
