"""`Average`, the weighted mean of several fits."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

import pandas as pd

from logitlab.analysis.selection.averaging import AverageSummary, averaged_coefficients, summarize_average
from logitlab.api.fit import Fit, as_fit
from logitlab.arguments import require_fraction
from logitlab.errors import NotApplicableError
from logitlab.models.averaged import Averaged

P = ParamSpec("P")
R = TypeVar("R")


def _as_for_a_fit(call: Callable[Concatenate[Fit, P], R]) -> Callable[Concatenate["Average", P], R]:
    @wraps(call)
    def for_an_average(self: "Average", /, *arguments: P.args, **options: P.kwargs) -> R:
        answer: R = getattr(as_fit(self._averaged), call.__name__)(*arguments, **options)
        return answer

    # The examples are those of a fit, and are tested there.
    for_an_average.__doc__ = (call.__doc__ or "").partition("Examples\n")[0]
    return for_an_average


class Average:
    """An average of competing models, as `average` returns it. Its calls take the same options as those of a fit."""

    __slots__ = ("_averaged",)

    def __init__(self, averaged: Averaged) -> None:
        self._averaged = averaged

    predict = _as_for_a_fit(Fit.predict)
    effect = _as_for_a_fit(Fit.effect)
    means = _as_for_a_fit(Fit.means)
    contrasts = _as_for_a_fit(Fit.contrasts)
    marginal_effects = _as_for_a_fit(Fit.marginal_effects)
    solve = _as_for_a_fit(Fit.solve)
    boundary = _as_for_a_fit(Fit.boundary)
    abundance = _as_for_a_fit(Fit.abundance)
    save = _as_for_a_fit(Fit.save)
    export = _as_for_a_fit(Fit.export)

    @property
    def weights(self) -> pd.Series:
        """Each model's weight, in the order given. They sum to 1."""
        weights = {member.name: member.weight for member in self._averaged.members}
        return pd.Series(weights, name="weight").rename_axis("model")

    @property
    def fits(self) -> dict[str, Fit]:
        """The models, by name."""
        return {member.name: as_fit(member.fitted) for member in self._averaged.members}

    @property
    def coef(self) -> pd.Series:
        """The weighted mean of each coefficient, which counts as zero in a model that lacks it."""
        return averaged_coefficients(self._averaged, 0.95)["estimate"].rename("coef")

    @property
    def se(self) -> pd.Series:
        """The standard errors of `coef`, which include its scatter among the models."""
        return averaged_coefficients(self._averaged, 0.95)["se"]

    @property
    def event(self) -> Any:
        """The value of the response that was modelled."""
        return Fit(self._averaged).event

    @property
    def notes(self) -> list[str]:
        """Facts and doubts about the average."""
        return list(self._averaged.notes)

    def summary(self, level: float = 0.95) -> AverageSummary:
        """The models with their weights, each term's summed weight, and the mean coefficients with their limits."""
        return summarize_average(self._averaged, require_fraction("level", level))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(Fit, name):
            raise AttributeError(f"An average of models has no {name!r}.")
        raise NotApplicableError(
            f"{name} belongs to one model, and this is an average. Take a model from its .fits, and use {name} there."
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
