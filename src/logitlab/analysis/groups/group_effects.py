"""Each group's predicted effects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.analysis.groups.variances import each_effect, require_groups
from logitlab.analysis.result import Result
from logitlab.design.spec import Grouping
from logitlab.errors import require_fraction
from logitlab.models.fitted import Fitted
from logitlab.models.uncertainty.group_posterior import Posterior
from logitlab.models.uncertainty.own_group import OwnEffects
from logitlab.numerics.arrays import Floats
from logitlab.numerics.statistics.distributions import critical_value


@dataclass(frozen=True, repr=False, eq=False)
class GroupEffects(Result):
    """`table` has one row for each group and effect: `group`, `level`, `term`, `estimate`, `se`, `lower`, `upper`.

    The effects are departures from the coefficients on the link's `scale`. `drawn` says that they are posterior
    means and quantiles; otherwise they are conditional modes, whose `se` takes the parameters as known and whose
    limits do not.
    """

    table: pd.DataFrame
    scale: str
    level: float
    drawn: bool


def group_effects(fitted: Fitted, level: float = 0.95) -> GroupEffects:
    require_groups(fitted, "A table of group effects")
    level, draws, parts = require_fraction("level", level), fitted.estimate.draws, []
    drawn = () if draws is None else draws.effects
    for block, place, name, term in each_effect(fitted):
        group = fitted.estimate.groups[block]
        estimate, se = group.mode[:, place], np.sqrt(np.maximum(group.mode_covariance[:, place, place], 0.0))
        if drawn:
            lower, upper = np.quantile(drawn[block][..., place], [0.5 - level / 2, 0.5 + level / 2], axis=(0, 1))
        elif fitted.method.population_averaged or not len(estimate):
            lower, upper = estimate - critical_value(level) * se, estimate + critical_value(level) * se
        else:
            lower, upper = _limits(fitted, block, place, level)
            lower, upper = np.minimum(lower, estimate), np.maximum(upper, estimate)
        labels = fitted.spec.group_labels(name) if len(estimate) else []
        names = {"group": name, "level": labels, "term": term}
        parts.append(pd.DataFrame(names | {"estimate": estimate, "se": se, "lower": lower, "upper": upper}))
    return GroupEffects(pd.concat(parts, ignore_index=True), fitted.link.scale, level, bool(drawn))


def _limits(fitted: Fitted, block: int, place: int, level: float) -> Floats:
    """Those of a row in each group that has this one effect and nothing else."""
    term, estimate = fitted.posterior.terms[block], fitted.estimate
    count, width = term.mean.shape
    rows = Grouping("", np.arange(count, dtype=np.int32), count, np.eye(width)[:, np.full(count, place)])
    own = OwnEffects(Posterior((term,), table=fitted.posterior.table), (rows,))
    return own.limits(replace(estimate, groups=(estimate.groups[block],)), level)[0]
