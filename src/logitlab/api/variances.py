"""The calls of a fit that concern the variances of its group terms."""

import pandas as pd

from logitlab.analysis.groups.group_effects import GroupEffects, group_effects
from logitlab.analysis.groups.variances import clustering, variance_components, variance_tests
from logitlab.api.fields import Fields
from logitlab.errors import warned


class VarianceCalls(Fields):
    __slots__ = ()

    @property
    def variance_components(self) -> pd.DataFrame | None:
        """The table of `variances()`, with 95% limits. None without group terms."""
        return self.variances() if self._fitted.estimate.groups else None

    @property
    def group_effects(self) -> GroupEffects | None:
        """Each group's predicted effects with 95% limits, in `.table`. None without group terms.

        Examples
        --------
        >>> fit = ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"))
        >>> list(fit.group_effects.table.columns)
        ['group', 'level', 'term', 'estimate', 'se', 'lower', 'upper']
        >>> ll.plot(fit.group_effects).savefig("stands.png")
        """
        return warned(group_effects(self._fitted)) if self._fitted.estimate.groups else None

    def variances(self, level: float | None = 0.95) -> pd.DataFrame:
        """The standard deviation and variance of each effect that varies among groups.

        Parameters
        ----------
        level : float or None
            The level of the limits. None leaves them out, which saves the refits that they take.

        Returns
        -------
        DataFrame
            `group`, `term`, `sd`, `variance`, the number of `groups`, and each slope's `correlation` with its term's
            first effect. `lower` and `upper` are limits of the SD: profile limits for a likelihood fit that has its
            rows, and quantiles for a Bayesian one. A quasi-likelihood fit has `variance_se` in their place.

        Examples
        --------
        >>> table = ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines")).variances(level=0.9)
        >>> bool(0 < table["lower"][0] < table["sd"][0] < table["upper"][0])
        True
        """
        return variance_components(self._fitted, level)

    def variance_tests(self) -> pd.DataFrame:
        """Test each variance against zero by the likelihood ratio, with this fit's approximation on both sides.

        Returns
        -------
        DataFrame
            `group`, `term`, `sd`, `statistic`, `df` (the variance and its covariances) and `p`. Zero is on the
            boundary, so `p` comes from an equal mixture of chi-squared on `df` and `df` − 1 degrees of freedom.

        Examples
        --------
        >>> fit = ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"))
        >>> bool(fit.variance_tests()["p"][0] < 0.001)
        True
        """
        return variance_tests(self._fitted)

    def icc(self, level: float | None = 0.95) -> pd.DataFrame:
        """The intraclass correlation and the median odds ratio of each grouping.

        Returns
        -------
        DataFrame
            Indexed by group. `variance` is what the grouping adds to the linear predictor, averaged over the rows
            if it has slopes. `icc` is its share of all the variance on the latent scale. `median_odds_ratio`, under
            the logit link, compares the riskier of two random groups with the other. Limits, where they are defined,
            are in columns that end in `_lower` and `_upper`.

        Examples
        --------
        >>> fit = ll.fit("dead ~ dbh + (1 | stand)", ll.example("pines"))
        >>> list(fit.icc(level=None).columns)
        ['variance', 'icc', 'median_odds_ratio']
        """
        return clustering(self._fitted, level)
