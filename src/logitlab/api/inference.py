"""The calls of a fit that test it, explain it and draw its effects."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from logitlab.analysis.effects.contrasts import Contrasts, contrasts
from logitlab.analysis.effects.curves import Effect, effect
from logitlab.analysis.effects.means import Means, means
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
        """Test each term or each predictor: `statistic`, `df` and `p`.

        The table's corner names the statistic. If that is F, its second degrees of freedom are in `df_denominator`.

        Parameters
        ----------
        kind : {"type2", "type3", "predictors", "drop1", "sequential"}
            "type2" tests each term after all that do not contain it. "type3" tests it after all others, averaged
            equally over the factors that it interacts with, and at zero of the numbers. "predictors" drops each
            predictor with all the terms that hold it. "drop1" tests only the terms that no other contains, and
            "sequential" each after those before it.
        test : {"ratio", "wald"}, optional
            By default the likelihood ratio (penalized for Firth), and Wald's test where `confint` uses Wald's limits.

        Examples
        --------
        >>> ll.fit("observed ~ voc + factor(year)", ll.example("sightability")).tests()["df"].tolist()
        [1, 2]
        """
        return term_tests(self._fitted, kind, test)

    def means(
        self,
        factors: Sequence[str] | str,
        by: Sequence[str] | str | None = None,
        weights: str = "equal",
        at: Mapping[str, Any] | None = None,
        target: str | None = None,
        *,
        adjust: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
    ) -> Means:
        """The probability at each level of some factors, with limits and letters: estimated marginal means.

        Two means share a letter exactly when `contrasts` with the same options finds no significant difference.

        Parameters
        ----------
        factors : str or list of str
            With several, there is a mean for each combination. The first varies fastest.
        by : str or list of str, optional
            Give means and letters within each level of these predictors.
        weights : {"equal", "proportional"}
            How the levels of the other factors count: equally, or by their shares of the trials. They are averaged
            on the link scale.
        at : dict, optional
            The levels to use of `factors` and `by`, or one value for any other predictor. By default numeric ones are
            at their means, and one with just two values is averaged like a factor.
        target : {"population", "typical"}, optional
            With group terms; the population's average by default. Typical means are in the ratios of `contrasts`.
        adjust : {"tukey", "holm", "bonferroni", "none"}, optional
            For the letters; Tukey's method by default. The limits of a mean are not adjusted.
        interval : float, optional
            The time over which to give the probability.
        level : float
            Of the limits, and of the letters: 0.95 tests at 5%.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.means("year").table["year"].tolist()
        [2021, 2022, 2023]
        """
        return warned(means(self._fitted, factors, by, weights, at, target, adjust, interval, level))

    def contrasts(
        self,
        factor: Sequence[str] | str,
        by: Sequence[str] | str | None = None,
        against: Any = None,
        *,
        weights: str = "equal",
        at: Mapping[str, Any] | None = None,
        adjust: str | None = None,
        level: float = 0.95,
    ) -> Contrasts:
        """Odds ratios between the `means` of a factor's levels, with Wald limits and p adjusted for their number.

        With group terms they compare levels within one group.

        Parameters
        ----------
        factor : str or list of str
            With several, their combinations are compared.
        by : str or list of str, optional
            Compare within each level of these predictors. Each level is adjusted by itself.
        against : optional
            The control's level, or a list with a level of each factor. By default all pairs are compared.
        weights, at
            As in `means`.
        adjust : {"tukey", "dunnett", "holm", "bonferroni", "none"}, optional
            By default Tukey's method, or Dunnett's against a control. Holm's has no limits of its own, and gets
            Bonferroni's.
        level : float

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.contrasts("year").table["contrast"].tolist()
        ['2022 / 2021', '2023 / 2021', '2023 / 2022']
        >>> fit.contrasts("year", against=2023).table["contrast"].tolist()
        ['2021 / 2023', '2022 / 2023']
        """
        return warned(contrasts(self._fitted, factor, by, against, at, weights, adjust, level))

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
            One curve for each level of this predictor, or for each of its quartiles. With a grouping, as in
            (x | plot), each group's own curve; `at` may choose the groups.
        kind : {"marginal", "adjusted", "average"}
            "marginal" holds other numeric predictors at their means and mixes each factor's levels by their
            shares, on the link scale (R's ggeffect). "adjusted" uses the reference levels (ggpredict).
            "average" sets `x` in every row and averages the probabilities.
        at : dict, optional
            The values of `x` and `by`, or one value for any other predictor.
        scale : {"probability", "link"}
        target : {"population", "typical", "group"}, optional
            With group terms; the population's average by default. "group" makes `by` the grouping where a column is
            both that and a predictor.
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
        by: Sequence[str] | str | None = None,
        scale: str = "probability",
        target: str | None = None,
        interval: float | None = None,
        level: float = 0.95,
    ) -> MarginalEffects:
        """The change in probability per unit of each predictor, or from its first level, averaged over all trials.

        With `by`, a factor, a list of factors or a grouping, the average is over the rows of each level, combination
        or group in turn. A group has its own effects, and limits from a fixed set of random draws. The other options
        are those of `effect`.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc + factor(year)", ll.example("sightability"))
        >>> fit.marginal_effects().table["contrast"].tolist()
        ['dY/dX', '2022 - 2021', '2023 - 2021']
        """
        return warned(marginal_effects(self._fitted, variables, scale, target, interval, level, by))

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
