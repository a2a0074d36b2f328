"""Each group's predicted effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.analysis.groups.variances import each_effect, require_groups
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.models.fitted import Fitted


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
    level, uncertainty, parts = require_fraction("level", level), fitted.uncertainty, []
    for block, place, name, term in each_effect(fitted):
        group = fitted.estimate.groups[block]
        estimate, se = group.mode[:, place], np.sqrt(np.maximum(group.mode_covariance[:, place, place], 0.0))
        lower, upper = uncertainty.effect_limits(block, place, level)
        labels = fitted.spec.group_labels(name) if len(estimate) else []
        names = {"group": name, "level": labels, "term": term}
        parts.append(pd.DataFrame(names | {"estimate": estimate, "se": se, "lower": lower, "upper": upper}))
    return GroupEffects(pd.concat(parts, ignore_index=True), fitted.link.scale, level, uncertainty.averages_parameters)
