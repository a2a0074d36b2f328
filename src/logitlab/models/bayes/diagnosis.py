"""Whether a run can be trusted, by the measures of Vehtari and others (2021)."""

from collections.abc import Sequence

import numpy as np

from logitlab.design.spec import DesignSpec
from logitlab.errors import Note
from logitlab.models.bayes.nuts import library
from logitlab.models.draws import Run
from logitlab.numerics.arrays import Floats, Mask
from logitlab.wording import counted, listing

MOST_R_HAT = 1.01
LEAST_EFFECTIVE_SIZE = 400


def diagnose(parameters: Floats) -> Floats:
    """R-hat, and the bulk and tail effective sizes, of an array of chain × draw × parameter."""
    statistics, by_parameter = library("arviz_stats.base").array_stats, np.moveaxis(parameters, -1, 0)
    # R-hat needs two chains, so a single one is judged by its halves.
    half = parameters.shape[1] // 2
    compared = by_parameter if len(parameters) > 1 else by_parameter[:, 0, : 2 * half].reshape(-1, 2, half)
    # arviz-stats takes a range under 1e-15 for a constant, and a coefficient's units are the user's.
    spread = np.maximum(np.ptp(by_parameter, axis=(1, 2), keepdims=True), 1e-300)
    with np.errstate(all="ignore"):
        return np.array(
            [
                statistics.rhat(compared / spread),
                statistics.ess(by_parameter / spread),
                statistics.ess(by_parameter / spread, method="tail", prob=(0.05, 0.95)),
            ]
        )


def unmixed(run: Run) -> Mask:
    """The parameters on which the chains disagree, or of which they hold too few effective draws."""
    r_hat, *sizes = run.diagnostics
    return np.asarray(~(r_hat <= MOST_R_HAT) | ~(np.min(sizes, axis=0) >= LEAST_EFFECTIVE_SIZE))


def converged(run: Run) -> bool:
    return not unmixed(run).any() and not run.diverging.any()


def parameter_names(spec: DesignSpec) -> list[str]:
    """The names of `Draws.parameters`."""
    names = list(spec.names)
    for group in spec.formula.groups:
        effects = spec.effect_names(group)
        names += [f"sd({effect} | {group.name})" for effect in effects]
        pairs = zip(*np.tril_indices(len(effects), -1), strict=True)
        names += [f"cor({effects[left]}, {effects[below]} | {group.name})" for below, left in pairs]
    return names


def doubts_about(run: Run, names: Sequence[str]) -> list[Note]:
    texts, poor, (chains, draws) = [], unmixed(run), run.diverging.shape
    narrower = "narrower priors, such as ll.Normal(0, 2.5)"
    if poor.any():
        r_hat, size = run.diagnostics[0].max(), run.diagnostics[1:].min()
        causes = []
        if not r_hat <= MOST_R_HAT:
            causes.append(f"R-hat is up to {r_hat:.3f} (it should be at most {MOST_R_HAT})")
        if not size >= LEAST_EFFECTIVE_SIZE:
            causes.append(f"the effective size is down to {size:,.0f} (it should be at least {LEAST_EFFECTIVE_SIZE})")
        texts.append(
            f"The chains have not converged for {listing(np.array(names)[poor], most=4)}: {listing(causes)}. Do not "
            f"rely on these figures. Make more draws, with ll.Bayes(draws={max(1000, 4 * draws)}, "
            f"chains={max(chains, 4)}), or give {narrower}."
        )
    if run.diverging.any():
        remedy = "fewer group terms or a narrower prior on their SDs, such as ll.Prior(sd=ll.Normal(0, 1))"
        texts.append(
            f"The sampler diverged in {run.diverging.sum():,.0f} of {counted(run.diverging.size, 'draw')}, so it may "
            f"have missed part of the posterior. Use {remedy if run.priors.sds else narrower}."
        )
    return [Note(text, "sampler_not_converged", doubt=True) for text in texts]
