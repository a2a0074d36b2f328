"""The calls of a fit that concern its posterior draws."""

from typing import Any

from logitlab.analysis.posterior.export import as_arviz
from logitlab.analysis.posterior.summary import Sampling, sampling_of
from logitlab.api.fields import Fields
from logitlab.errors import warned
from logitlab.numerics.arrays import Floats


class BayesCalls(Fields):
    __slots__ = ()

    @property
    def draws(self) -> Floats | None:
        """A Bayesian fit's draws, as chain × draw × coefficient in the order of `coef`."""
        draws = self._fitted.estimate.draws
        return None if draws is None else draws.coef.copy()

    def sampling(self, level: float = 0.95) -> Sampling:
        """The posterior of each coefficient, group SD and correlation, with its prior and the sampler's diagnostics.

        Its pictures are "trace" and "prior".

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"), method=ll.Bayes(seed=1))
        >>> fit.sampling().converged, fit.sampling().priors["prior"].tolist()
        (True, ['Cauchy(0, 10)', 'Cauchy(0, 2.5)'])
        """
        return warned(sampling_of(self._fitted, level))

    def to_arviz(self, log_likelihood: bool | None = None) -> Any:
        """The draws as ArviZ's own object, with one variable for each row of `sampling().table`.

        Parameters
        ----------
        log_likelihood : bool, optional
            Whether to add each row's log-likelihood under each draw, which `arviz.loo` needs. By default it is
            added if the rows are at hand and it has at most 25 million values.

        Examples
        --------
        >>> fit = ll.fit("observed ~ voc", ll.example("sightability"), method=ll.Bayes(seed=1))
        >>> fit.to_arviz().posterior["voc"].shape
        (4, 1000)
        """
        return as_arviz(self._fitted, log_likelihood)
