"""The calls that differ for a fit with strata(). They keep the arguments of every other fit."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NoReturn

import pandas as pd

from logitlab.analysis.matched import checks, ranking, validation
from logitlab.analysis.matched.predict import predict, simulate
from logitlab.analysis.matched.strength import selection_strength
from logitlab.analysis.scoring.schemes import Scheme
from logitlab.api.fields import Fields
from logitlab.arguments import require_flag
from logitlab.design.sets import needs_probabilities
from logitlab.errors import NotApplicableError, warned
from logitlab.messages import keyword
from logitlab.present.export import side_by_side
from logitlab.reading.partitions import as_partitions, needs_memory
from logitlab.reading.table import optional_table, without_missing

# What each option is when it is not given.
_UNSAID: Mapping[str, Sequence[Any]] = {"target": (None, "population"), "threshold": (None, 0.5)}


def _refuse(**options: Any) -> None:
    for name, value in options.items():
        if value not in _UNSAID.get(name, (None,)):
            raise NotApplicableError(f"{keyword(name)} has no meaning for a fit with strata(). Leave it out.")


def _in_memory(new: Any) -> Any:
    if new is not None and as_partitions(new) is not None:
        raise needs_memory("A model with strata()")
    return new


class MatchedCalls(Fields):
    __slots__ = ()

    def predict(
        self,
        new: Any = None,
        target: str | None = None,
        interval: str | float | None = None,
        threshold: float | None = None,
        level: float | None = 0.95,
        *,
        with_data: bool = False,
    ) -> pd.DataFrame:
        """Predict each row's relative odds, and its probability of being a case within its set.

        Returns
        -------
        DataFrame
            `relative_odds` compares the row with one whose predictors are at their means, and has the limits `lower`
            and `upper`; `link` is its logarithm. If the rows name their sets, `probability` sums to the number of
            `cases` in each: as many as its response has, and without a response one.

        Examples
        --------
        >>> fit = ll.fit("used ~ cover + strata(step)", ll.example("steps"))
        >>> float(fit.predict({"cover": [10, 50, 90], "step": [1, 1, 1]})["probability"].sum().round(9))
        1.0
        """
        if threshold is not None:
            raise needs_probabilities()
        _refuse(target=target, interval=interval)
        fitted, with_data = self._fitted, require_flag("with_data", with_data)
        table = optional_table(_in_memory(new), fitted.options.missing, keep_codes=True, as_typed=with_data)
        result = predict(fitted, table, level)
        return side_by_side(fitted.given_cells if table is None else table.cells, result) if with_data else result

    def simulate(
        self, new: Any = None, n: int = 1, seed: int | None = None, target: str = "population"
    ) -> pd.DataFrame:
        """Draw which rows are the cases, `n` times. Each set has as many as in `predict`."""
        _refuse(target=target)
        return simulate(self._fitted, optional_table(new, self._fitted.options.missing), n, seed)

    def effect(
        self,
        x: str,
        by: str | None = None,
        kind: str = "marginal",
        at: Mapping[str, Any] | None = None,
        *,
        scale: str = "probability",
        target: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
        against: Any = None,
    ) -> Any:
        """The relative selection strength along a predictor: the odds at each value over those at `against`.

        By default that is the predictor's mean, or a factor's reference level. Each curve of `by` is 1 there. With
        `scale="link"` the table has logarithms.

        Examples
        --------
        >>> fit = ll.fit("used ~ cover + strata(step)", ll.example("steps"))
        >>> fit.effect("cover", at={"cover": [0]}, against=0).table["relative_odds"].tolist()
        [1.0]
        """
        _refuse(target=target, interval=interval)
        return warned(selection_strength(self._fitted, x, by, kind, at, scale, against, level))

    def residuals(self, seed: int | None = None) -> Any:
        """Each row's residuals within its set, and in `.sets` each set's deviance, leverage and Cook's distance."""
        return checks.residuals(self._fitted)

    def check(
        self,
        groups: int = 10,
        seed: int | None = None,
        *,
        replicates: int | None = None,
        executor: Executor | None = None,
        **others: Any,
    ) -> Any:
        """Look for curves, misfit, outliers, too few cases and collinearity. `groups` counts the bins of the picture.

        Nothing here is random, so the other options change nothing.
        """
        _refuse(**others)
        return warned(checks.check(self._fitted, groups))

    def evaluate(
        self,
        new: Any = None,
        threshold: Any = 0.5,
        by: str | None = None,
        target: str = "population",
        level: float = 0.95,
    ) -> Any:
        """Rank each case among the controls of its own set, in the fitted sets or in `new` ones.

        Examples
        --------
        >>> ll.fit("used ~ cover + strata(step)", ll.example("steps")).evaluate().auc > 0.5
        True
        """
        _refuse(threshold=threshold, target=target)
        table = None if new is None else without_missing(_in_memory(new), self._fitted.options.missing)
        return warned(ranking.evaluate(self._fitted, table, by, level))

    def validate(
        self,
        scheme: Scheme | None = None,
        seed: int | None = None,
        *,
        threshold: Any = 0.5,
        executor: Executor | None = None,
    ) -> Any:
        """Rank the cases of held-out sets. By default there are ten folds of whole sets, or whole clusters if there are
        any. Under every scheme a set stays whole, and goes where its first case does."""
        _refuse(threshold=threshold)
        return warned(validation.validate(self._fitted, scheme, seed, executor))

    def _needs_probabilities(self, *arguments: Any, **options: Any) -> NoReturn:
        """A fit with strata() has no probabilities of the event itself, so this raises `NotApplicableError`."""
        raise needs_probabilities()

    means = marginal_effects = solve = boundary = abundance = _needs_probabilities
