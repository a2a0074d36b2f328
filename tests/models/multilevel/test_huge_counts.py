"""With millions of trials the groups' effects are known, so their SD and its error are those of a normal sample."""

import numpy as np
import pytest
from multilevel_data import huge_counts
from support import close

import logitlab as ll

SHAPES = [("(1 | g)", 10**9, 0), ("(x | g)", 10**7, 0), ("(x | g)", 10**9, 0), ("(x | g)", 10**7, 0.5)]


@pytest.mark.parametrize("method", [None, "laplace", "pql1", "pql2"])
@pytest.mark.parametrize(("term", "trials", "slope"), SHAPES)
def test_the_variance_is_that_of_the_true_effects(method, term, trials, slope):
    frame, effects = huge_counts(trials, slope)
    fit = ll.fit(f"k ~ x + {term}", frame, trials="n", method=method)
    group, sd = fit._fitted.estimate.groups[0], effects.std()
    assert not any(note.doubt for note in fit.notes)
    # PQL2 corrects by up to half the variance of a predicted effect, which keeps that of the intercept.
    allowed = 1 / np.sqrt(trials) + (sd**2 / 20 / 2 if method == "pql2" else 0.0)
    close([fit.coef.iloc[0], group.factor[0, 0]], [effects.mean() - 1, sd], 0, allowed)
    close([fit.se.iloc[0], np.linalg.norm(group.factor_root[0, 0])], group.factor[0, 0] / np.sqrt([20, 40]), 0.01)
