"""The calls of a fit that test it, explain it and draw its effects."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from logitlab.analysis.effects.contrasts import Contrasts, contrasts
from logitlab.analysis.effects.curves import Effect, effect
from logitlab.analysis.effects.ratios import OddsRatios, odds_ratios
from logitlab.analysis.effects.slopes import MarginalEffects, marginal_effects
from logitlab.analysis.inference.limits import confint
from logitlab.analysis.inference.term_tests import term_tests
from logitlab.api.fields import Fields
from logitlab.errors import warned


class InferenceCalls(Fields):
    __slots__ = ()

    def confint(
        self,
        kind: str | None = None,
        level: float = 0.95,
        *,
        replicates: int = 2000,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> pd.DataFrame:
        """Limits for the coefficients, as the columns `lower` and `upper`.

        Parameters
        ----------
        kind : {"profile", "wald", "bootstrap"}, optional
            By default the profile likelihood (penalized for Firth); Wald's where the fit has no likelihood or has
            robust errors; posterior quantiles for a Bayesian fit. `attrs["kind"]` of the result says which.
        level : float
        replicates, seed, executor
            For the bootstrap, whose limits are percentiles. It draws rows, whole clusters if there are any, and
            new responses from the model if that has group terms.

        Examples
        --------
        >>> limits = ll.fit("observed ~ voc", ll.example("sightability")).confint()
        >>> bool(limits.loc["voc", "upper"] < 0)
        True
        """
        return confint(self._fitted, kind, level, replicates, seed, executor)

    def odds_ratios(
        self,
        per: Mapping[str, float] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        kind: str | None = None,
    ) -> OddsRatios:
        """Odds ratios with their limits. One that depends on other values is given at stated values of them.

        Parameters
        ----------
        per : dict, optional
            The step of a numeric predictor. By default 1, or a round step inside its range if that is narrower.
        at : dict, optional
            The values at which to state ratios that depend on them. By default every level, and the quartiles.
        level : float
        kind : {"profile", "wald"}, optional
            As in `confint`.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
        >>> fit.odds_ratios(per={"voc": 10}).table.loc["voc", "comparison"]
        'voc + 10'
        """
        return warned(odds_ratios(self._fitted, per, at, level, kind))

    def tests(self, kind: str = "type2", *, test: str | None = None) -> pd.DataFrame:
        """Test each term: `statistic`, `df` and `p`. The statistic is F under quasi dispersion or clustered errors.

        Parameters
        ----------
        kind : {"type2", "drop1", "sequential"}
            Each term after all that do not contain it; only the terms that no other contains; or each after
            those before it.
        test : {"ratio", "wald"}, optional
            By default the likelihood ratio (penalized for Firth), and Wald's test where `confint` uses Wald's limits.

        Examples
        --------
        >>> ll.fit("observed ~ voc + factor(year)", ll.example("sightability")).tests()["df"].tolist()
        [1, 2]
        """
        return term_tests(self._fitted, kind, test)

    def contrasts(
        self,
        factor: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        adjust: str = "tukey",
        level: float = 0.95,
    ) -> Contrasts:
        """Odds ratios between all pairs of a factor's levels, with Wald limits and p adjusted for their number.

        Parameters
        ----------
        factor : str
        by : str, optional
            Compare within each level of this predictor. Each level is adjusted by itself.
        at : dict, optional
            Values of other predictors. By default numeric ones are at their means, and levels weigh equally.
        adjust : {"tukey", "holm", "bonferroni", "none"}
            Holm's method has no limits of its own, and gets Bonferroni's.
        level : float

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.contrasts("year").table["contrast"].tolist()
        ['2022 / 2021', '2023 / 2021', '2023 / 2022']
        """
        return warned(contrasts(self._fitted, factor, by, at, adjust, level))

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
    ) -> Effect:
        """The probability along a predictor, through every term that it enters.

        Parameters
        ----------
        x : str
            A column of the data.
        by : str, optional
            One curve for each level of this predictor, or for each of its quartiles.
        kind : {"marginal", "adjusted", "average"}
            "marginal" holds other numeric predictors at their means and mixes each factor's levels by their
            shares, on the link scale (R's ggeffect). "adjusted" uses the reference levels (ggpredict).
            "average" sets `x` in every row and averages the probabilities.
        at : dict, optional
            The values of `x` and `by`, or one value for any other predictor.
        scale : {"probability", "link"}
        target : {"population", "typical"}, optional
            With group terms; the population's average by default.
        interval : float, optional
            The time over which to give the probability.
        level : float

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.effect("voc", by="year", at={"voc": [0, 50]}).table.shape
        (6, 8)
        """
        return warned(effect(self._fitted, x, by, kind, at, scale, target, interval, level))

    def marginal_effects(
        self,
        variables: Sequence[str] | str | None = None,
        *,
        scale: str = "probability",
        target: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
    ) -> MarginalEffects:
        """The change in probability per unit of each predictor, or from its first level, averaged over all trials.

        The options are those of `effect`.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.marginal_effects().table["contrast"].tolist()
        ['dY/dX', '2022 - 2021', '2023 - 2021']
        """
        return warned(marginal_effects(self._fitted, variables, scale, target, interval, level))

    def equation(self, format: str = "text") -> str:
        """The model and its assumptions, with each symbol tied to its estimate.

        Parameters
        ----------
        format : {"text", "latex"}
            The LaTeX needs the package amsmath.

        Examples
        --------
        >>> ll.fit("observed ~ voc", ll.example("sightability")).equation()
        y[i] ~ Bernoulli(p[i])
        logit(p[i]) = β0 + β1·voc[i]
        ...
        """
        from logitlab.present.equation import equation

        return equation(self._fitted, format)
