"""A Bayesian fit as ArviZ takes it."""

from typing import Any

import numpy as np

from logitlab.analysis.posterior.loo import pointwise_loglik
from logitlab.analysis.posterior.summary import draws_of
from logitlab.errors import NotApplicableError, OptionError
from logitlab.models.bayes.diagnosis import parameter_names
from logitlab.models.bayes.nuts import library
from logitlab.models.draws import MOST_VALUES
from logitlab.models.fitted import Fitted

_MOST_VALUES_UNASKED = 25_000_000
_AXES = ("chain", "draw")
# A DataTree takes "/" for a path, so a name such as I(x/10) gets this sign, which looks the same.
_DIVISION_SLASH = "\u2215"


def as_arviz(fitted: Fitted, log_likelihood: bool | None) -> Any:
    (draws, run), spec = draws_of(fitted), fitted.spec
    names = [f"{name} (coefficient)" if name in _AXES else name for name in parameter_names(spec)]
    posterior = dict(zip(names, np.moveaxis(draws.parameters, -1, 0), strict=True))
    coords: dict[str, Any] = {}
    dims = {}
    for group, effects in zip(spec.formula.groups, draws.effects, strict=True):
        axis = f"{group.name} (group)" if group.name in (*names, *_AXES) else group.name
        coords[axis] = spec.group_labels(group.name)
        for k, effect in enumerate(spec.effect_names(group)):
            posterior[name := f"{effect} | {group.name}"], dims[name] = effects[..., k].copy(), [axis]
    groups = {"posterior": posterior, "sample_stats": {"diverging": run.diverging > 0, "energy": run.energy.copy()}}
    if log_likelihood or (log_likelihood is None and _suits_by_default(fitted, draws.count)):
        rows = _written_out(fitted, draws.count)
        loglik = pointwise_loglik(fitted)[rows]
        groups["log_likelihood"] = {"(response)": loglik.T.reshape(*draws.coef.shape[:2], -1)}
        groups["observed_data"] = {"(response)": fitted.sample.events[rows]}
        dims["(response)"] = ["(row)"]
    return _converted(groups, coords, dims)


def _converted(groups: dict[str, dict[str, Any]], coords: dict[str, Any], dims: dict[str, list[str]]) -> Any:
    """Python 3.11 can have only ArviZ 0.x, with its InferenceData. From 1.0 on ArviZ uses xarray's DataTree."""
    arviz = library("arviz")
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(
        {group: _for_a_tree(variables) for group, variables in groups.items()},
        sample_dims=_AXES,
        coords=_for_a_tree(coords),
        dims={name: [axis.replace("/", _DIVISION_SLASH) for axis in axes] for name, axes in _for_a_tree(dims).items()},
    )


def _for_a_tree(named: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("/", _DIVISION_SLASH): value for name, value in named.items()}


def _suits_by_default(fitted: Fitted, draws: int) -> bool:
    if fitted.data is None or not fitted.population.fairly_sampled:
        return False
    return not (fitted.sample.frequencies % 1).any() and fitted.sample.nobs * draws <= _MOST_VALUES_UNASKED


def _written_out(fitted: Fitted, draws: int) -> Any:
    """ArviZ knows no weights, so each row is repeated by its frequency."""
    sample = fitted.sample
    if (sample.frequencies % 1).any():
        raise NotApplicableError("ArviZ cannot take rows whose weights are not whole numbers. Use ll.compare.")
    if sample.nobs * draws > MOST_VALUES:
        raise OptionError(f"The log-likelihood would have more than {MOST_VALUES:,} values. Use ll.compare.")
    return np.repeat(np.arange(sample.rows), sample.frequencies.astype(np.intp))
