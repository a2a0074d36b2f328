"""The Bayesian method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitlab.arguments import require_count
from logitlab.design.spec import Grouping
from logitlab.errors import ConvergenceError, Note, OptionError
from logitlab.messages import keyword
from logitlab.models.bayes.density import Density
from logitlab.models.bayes.diagnosis import (
    LEAST_EFFECTIVE_SIZE,
    converged,
    diagnose,
    doubts_about,
    parameter_names,
    unmixed,
)
from logitlab.models.bayes.nuts import SamplerSettings, library, run_chains
from logitlab.models.bayes.smooths import SmoothDensity, smoothing_of, unit_precisions, with_smooth_priors
from logitlab.models.bayes.summaries import estimate_of
from logitlab.models.bayes.whitening import whitened
from logitlab.models.draws import MOST_VALUES, Draws, Run, shorten
from logitlab.models.estimate import Estimate
from logitlab.models.methods.method import Citation, Method
from logitlab.models.methods.ml import MaximumLikelihood, finite_optimum
from logitlab.models.multilevel.layout import arrange_groups
from logitlab.models.multilevel.likelihood import Laplace
from logitlab.models.priors.distributions import Distribution, Prior, read_prior
from logitlab.models.priors.scaling import PriorsUsed, match_priors
from logitlab.models.problem import Problem
from logitlab.models.separation import Separated
from logitlab.numerics.arrays import Floats, Mask
from logitlab.numerics.likelihood.separation import Separation
from logitlab.numerics.linalg.sparse import MOST_DENSE
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.wording import listing

LEAST_DRAWS, MOST_DRAWS, MOST_CHAINS = 100, 100_000, 64
# Whitening leaves little to tune. Group terms and separation leave curves, which need smaller steps, and
# separation leaves long tails, which need more of them.
_EASY, _GROUPED, _SEPARATED = SamplerSettings(300, 0.8), SamplerSettings(500, 0.9), SamplerSettings(1000, 0.9, 3)
# A run that diverges or mixes slowly is made again, at most twice, with smaller steps or more of them.
_RETRIES = 2
_FEWER_REJECTIONS = 5
_MOST_THINNING = 30
# A shorter run is a trial by the user's choice, and gets the warning at once.
_FULL_RUN = 2000

# The coordinates of smooths rest on a straight frame, so it is not bent along a cone of separation.
_NO_SEPARATION = Separation(np.empty(0, np.intp), np.empty(0, dtype=bool))

_DEFAULT_PRIORS = Citation(
    "Gelman et al. 2008",
    "Gelman, A., Jakulin, A., Pittau, M. G. & Su, Y.-S. (2008). A weakly informative default prior distribution "
    "for logistic and other regression models. Annals of Applied Statistics 2, 1360–1383.",
)


@dataclass(frozen=True)
class Bayes(Method):
    """Sample the posterior with NUTS. Needs the extra: pip install "logitlab[bayes]".

    Parameters
    ----------
    draws : int
        The draws kept from each chain, from 100 to 100,000.
    chains : int
        From 1 to 64.
    prior : optional
        One `Normal`, `StudentT` or `Cauchy` for every coefficient, a dict of them by term, or a `Prior`. By default
        Cauchy(0, 2.5) on slopes and Cauchy(0, 10) on the intercept, with numeric columns scaled to SD 0.5 and all
        columns centred. The prior of a group's SD is also that of each smooth's.
    seed : int, optional
        Without it one is drawn, and `fit.sampling().seed` gives it.

    Examples
    --------
    >>> method = ll.Bayes(draws=500, prior={"voc": ll.Normal(0, 1)}, seed=1)
    >>> ll.fit("observed ~ voc", ll.example("sightability"), method=method).draws.shape
    (4, 500, 2)
    """

    draws: int = 1000
    chains: int = 4
    prior: Prior | Distribution | dict[str, Distribution] | str | None = None
    seed: int | None = None
    name = "bayes"
    with_groups = True
    with_smooths = True
    compared_by = "loo"
    shrinks = True
    refits_quickly = False
    checks = frozenset({"predictive"})
    citation = Citation(
        "Hoffman & Gelman 2014",
        "Hoffman, M. D. & Gelman, A. (2014). The No-U-Turn sampler. Journal of Machine Learning Research 15, "
        "1593–1623.",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", require_count("draws", self.draws, LEAST_DRAWS, MOST_DRAWS))
        object.__setattr__(self, "chains", require_count("chains", self.chains, 1, MOST_CHAINS))
        object.__setattr__(self, "prior", None if self.prior is None else read_prior(self.prior))
        object.__setattr__(self, "seed", None if self.seed is None else read_seed(self.seed))

    @property
    def title(self) -> str:
        return "Bayesian sampling (NUTS)"

    @property
    def assumption(self) -> tuple[str, Citation | None]:
        return ("the priors tabulated above", None) if self.prior else ("default priors", _DEFAULT_PRIORS)

    def with_seed(self, seed: int) -> Method:
        return replace(self, seed=seed)

    def quick_stand_in(self, grouped: bool) -> Method:
        return Laplace() if grouped else MaximumLikelihood()

    def estimate(self, problem: Problem) -> Estimate:
        library("nutpie")
        if problem.quasi:
            raise OptionError(
                f"{keyword('dispersion', 'quasi')} has no likelihood, so it has no posterior. For extra-binomial "
                "variation in a Bayesian fit, add a column that numbers the rows, and the term (1 | row)."
            )
        _require_few_crossed(problem.sample.groups)
        priors = match_priors(read_prior(self.prior), problem.sample, problem.spec)
        if problem.sample.smooths:
            priors = with_smooth_priors(priors, unit_precisions(problem.sample).sum(axis=0))
        density, separation = Density.of(problem, priors), _separation(problem)
        unbounded = separation.infinite
        self._require_room(density.size)
        settings = _GROUPED if problem.sample.groups or problem.sample.smooths else _EASY
        if unbounded.any():
            settings = _SEPARATED
        target: Density | SmoothDensity = whitened(density, _NO_SEPARATION if problem.sample.smooths else separation)
        if problem.sample.smooths and isinstance(target, Density):
            target = SmoothDensity(target, read_prior(self.prior).sd)
        draws, run, log_sds = self._sample(target, settings, _may_lack_moments(priors, unbounded))
        count = run.diagnostics.shape[1]
        names = parameter_names(problem.spec) if problem.spec else [f"parameter {j + 1}" for j in range(count)]
        notes = _separation_doubts([names[j] for j in np.flatnonzero(unbounded)], run) + doubts_about(run, names)
        notes += _uninformed_doubts(problem)
        estimate = replace(estimate_of(draws), notes=tuple(notes))
        if not problem.sample.smooths:
            return estimate
        smoothing = smoothing_of(estimate, problem, log_sds)
        run = replace(run, priors=with_smooth_priors(priors, smoothing.penalty))
        return replace(estimate, draws=replace(draws, run=run), smoothing=smoothing)

    def _require_room(self, size: int) -> None:
        if self.chains * self.draws * size > MOST_VALUES:
            raise OptionError(
                f"{self.chains * self.draws:,} draws of {size:,} coefficients and group effects would be more than "
                f"{MOST_VALUES:,} values. Ask for at most {MOST_VALUES // size:,} draws over all chains, or fit by "
                "maximum likelihood."
            )

    def _sample(
        self, target: Density | SmoothDensity, settings: SamplerSettings, medians: bool
    ) -> tuple[Draws, Run, Floats]:
        """The last is the log of each smooth's SD in each draw."""
        seed, density = read_seed(self.seed), target if isinstance(target, Density) else target.inner
        for attempt in range(_RETRIES + 1):
            seeds = np.random.SeedSequence([seed, attempt]).spawn(self.chains)
            shared, effects, diverging, energy = map(
                np.concatenate, zip(*run_chains(target, self.draws, settings, seeds), strict=True)
            )
            lead, (log_sds, shared) = (self.chains, self.draws), np.hsplit(shared, [target.shared - density.shared])
            coef, factors, by_term = density.in_user_units(shared, effects)
            draws = Draws(_by_chain([coef], lead)[0], _by_chain(factors, lead), _by_chain(by_term, lead))
            traces = (diverging.reshape(lead), energy.reshape(lead), diagnose(draws.parameters))
            run = Run(seed, density.priors, settings.warmup, settings.thinning, *traces, medians)
            if converged(run) or draws.count < _FULL_RUN:
                break
            settings = _more_careful(settings, run)
        for own, factor in zip(draws.effects, draws.factors, strict=True):
            shorten(own, factor)
        return replace(draws, run=run), run, log_sds


def _require_few_crossed(groups: tuple[Grouping, ...]) -> None:
    """The limit of the other methods, whose Laplace fit stands in for this one in a check."""
    if len(groups) > 1 and sum(group.size * len(group.effects) for group in groups) > MOST_DENSE:
        arrange_groups(groups)


def _more_careful(settings: SamplerSettings, run: Run) -> SamplerSettings:
    """Smaller steps after a divergence, and enough of them for about three times the effective size that is needed."""
    rejection = (1 - settings.acceptance) / (_FEWER_REJECTIONS if run.diverging.any() else 1)
    shortfall = 3 * LEAST_EFFECTIVE_SIZE / max(float(np.nan_to_num(run.diagnostics[1:]).min()), 1.0)
    factor = int(np.clip(np.ceil(shortfall), 2, 10)) if unmixed(run).any() else 1
    return SamplerSettings(2 * settings.warmup, 1 - rejection, min(settings.thinning * factor, _MOST_THINNING))


def _by_chain(arrays: Sequence[Floats], lead: tuple[int, int]) -> tuple[Floats, ...]:
    return tuple(array.reshape(*lead, *array.shape[1:]) for array in arrays)


def _separation(problem: Problem) -> Separation:
    """The rows predicted perfectly, and the coefficients that the data alone would make infinite."""
    try:
        finite_optimum(replace(problem, start=None))
    except Separated as separated:
        return separated.found
    except ConvergenceError:
        pass  # The sampler does not need this optimum, and its own diagnostics judge it.
    return Separation(np.empty(0, np.intp), np.zeros(problem.sample.design.width, dtype=bool))


def _may_lack_moments(priors: PriorsUsed, unbounded: Mask) -> bool:
    """Where the likelihood is flat the posterior has its prior's tail, and t on 2 df or fewer has no variance."""
    return any(distribution.df <= 2 for distribution, flat in zip(priors.coef, unbounded, strict=True) if flat)


def _uninformed_doubts(problem: Problem) -> list[Note]:
    trials = problem.outcome.trials
    return [
        Note(
            f"Every group of {name} has a single trial, so the data cannot tell its SD from the size of the "
            "coefficients, and the priors set both. Remove that group term.",
            "uninformed_variance",
            doubt=True,
            columns=[name],
        )
        for name, codes in {group.name: group.codes for group in problem.sample.groups}.items()
        if np.bincount(codes, trials).max() <= 1
    ]


def _separation_doubts(names: list[str], run: Run) -> list[Note]:
    if not names:
        return []
    text = (
        f"Some rows are predicted perfectly (separation), so the prior, not the data, sets the size of "
        f"{listing(names)}. Try another prior to see how much that matters."
    )
    if run.medians:
        text += " The posterior may have no mean or SD, so coef and se are medians and scaled MADs."
    return [Note(text, "separation", doubt=True)]
