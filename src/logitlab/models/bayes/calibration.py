"""New draws of groups' effects, given other rows.

Each draw keeps its coefficients and variances, and gets effects from their posterior given those and the new rows.
That target changes from draw to draw, which nutpie cannot follow. But in a density's own coordinates it is always
close to a standard normal, so a few Hamiltonian moves from the last draw's effects reach it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitlab.design.sample import Sample
from logitlab.design.spec import Grouping
from logitlab.errors import ConvergenceError, NotApplicableError, OptionError
from logitlab.models.bayes.density import Density
from logitlab.models.bayes.whitening import anchored_at_mode, evened_out
from logitlab.models.draws import MOST_VALUES, Draws, lower_root, pooled, shorten
from logitlab.models.families.family import Family
from logitlab.models.problem import Problem
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.links import Link
from logitlab.numerics.linalg.basis import Basis
from logitlab.numerics.runtime.replicates import run_jobs

_DRAWS_PER_JOB = 250
_TUNING_MOVES = 60
# More moves are made for each draw while an effect is this closely correlated with its value in the last one.
_MOVES_PER_DRAW, _MOST_MEMORY = (3, 12, 48), 0.5
# With fewer draws, that correlation is mostly noise.
_FEWEST_TO_JUDGE = 100
_ACCEPTANCE = 0.9
_MOST_STEPS = 40
_ANCHOR_ROUNDS = 3
# A row whose fixed part has an SD above this over the draws, as under separation, has no typical predictor.
_RANGING_SD = 5.0


def calibrate_draws(draws: Draws, history: Sample, family: Family, link: Link) -> Draws:
    """Groups with rows in `history` get the posterior that the prior and those rows alone give. The others keep
    their draws, or if they are new take the prior. The fit's own seed is used, so the answer repeats."""
    if draws.run is None or not draws.effects:
        raise NotApplicableError("Only a fit with a group term, such as (1 | plot), can be calibrated.")
    if draws.count * sum(group.size * len(group.effects) for group in history.groups) > MOST_VALUES:
        raise OptionError(f"The groups' draws would be more than {MOST_VALUES:,} values. Calibrate fewer at a time.")
    levels, groups = zip(*map(_with_used_codes, history.groups), strict=True)
    sample, width = replace(history, groups=groups), history.design.width
    basis = Basis(sample.design, np.eye(width), np.arange(width), sample.intercept)
    density = Density.of(Problem(sample, basis, family, link), draws.run.priors)
    shared = density.shared_of(pooled(draws.coef), [pooled(factor) for factor in draws.factors])
    density = _held_at(density, np.median(shared, axis=0))
    spread = lower_root((shared - shared.mean(axis=0)).T[:width]) / math.sqrt(draws.count)
    ranging = np.flatnonzero(sample.design.row_variances(spread) > _RANGING_SD**2)
    for _ in range(_ANCHOR_ROUNDS):
        density, mode = anchored_at_mode(density, ranging)
    density = evened_out(density, mode, density.shared)
    starts = range(0, draws.count, _DRAWS_PER_JOB)
    prior_seed, *seeds = np.random.SeedSequence(draws.run.seed).spawn(1 + len(starts))
    jobs = [(shared[start : start + _DRAWS_PER_JOB], seed) for start, seed in zip(starts, seeds, strict=True)]
    _, _, found = density.in_user_units(shared, np.concatenate(run_jobs(_redraw, density, jobs, title="Calibrating")))
    random, effects = np.random.default_rng(prior_seed), []
    for old, factor, group, used, new in zip(draws.effects, draws.factors, history.groups, levels, found, strict=True):
        lead, (known, q) = old.shape[:2], old.shape[2:]
        added, own = random.standard_normal((*lead, group.size - known, q)) @ factor.mT, new.reshape(*lead, -1, q)
        shorten(added, factor)
        shorten(own, factor)
        effects.append(np.concatenate([old, added], axis=2))
        effects[-1][:, :, used] = own[:, :, : len(used)]
    return replace(draws, effects=tuple(effects))


def _with_used_codes(group: Grouping) -> tuple[Ints, Grouping]:
    """The groups that have rows, numbered afresh. A row without a group is one of its own, after those."""
    codes = np.where(group.codes >= 0, group.codes, group.size + np.arange(len(group.codes)))
    used, codes = np.unique(codes, return_inverse=True)
    return used[used < group.size], replace(group, codes=codes.astype(np.int32), size=len(used))


def _held_at(density: Density, shared: Floats) -> Density:
    return replace(density, frame=density.frame._replace(origin=shared.copy(), root=np.zeros(density.frame.root.shape)))


class _Place(NamedTuple):
    point: Floats
    value: float
    gradient: Floats


def _redraw(density: Density, job: tuple[Floats, np.random.SeedSequence]) -> Floats:
    draws, seed = job
    random = np.random.default_rng(seed)
    density = _held_at(density, density.frame.origin)
    evaluate, _, effects = density.evaluator()
    point, step = np.zeros(density.size), 0.5
    place = _Place(point, *evaluate(point))
    for move in range(_TUNING_MOVES):
        place, acceptance = _move(evaluate, place, step, random)
        step = min(step * math.exp(2 * (acceptance - _ACCEPTANCE) / math.sqrt(move + 4)), 0.8)
    out, visited = np.empty((2, len(draws), len(effects)))
    for moves in _MOVES_PER_DRAW:
        for draw, shared in enumerate(draws):
            density.frame.origin[:] = shared
            place = _Place(place.point, *evaluate(place.point))
            for _ in range(moves):
                place, acceptance = _move(evaluate, place, step, random)
            evaluate(place.point)
            out[draw], visited[draw] = effects, place.point[density.shared :]
        if len(draws) < _FEWEST_TO_JUDGE or _memory(visited) < _MOST_MEMORY:
            return np.asarray(out)
    raise ConvergenceError(
        "The groups' new effects could not be drawn. Calibrate fewer groups at a time, or use a fit by maximum "
        "likelihood."
    )


def _memory(visited: Floats) -> float:
    """The greatest correlation of any coordinate with itself one draw earlier; 1 if it never moved."""
    centred = visited - visited.mean(axis=0)
    steps, spread = np.sum(np.diff(centred, axis=0) ** 2, axis=0), np.sum(centred**2, axis=0)
    return float(np.max(1 - steps / np.maximum(2 * spread, 1e-300)))


def _move(
    evaluate: Callable[[Floats], tuple[float, Floats]], start: _Place, step: float, random: np.random.Generator
) -> tuple[_Place, float]:
    """About a quarter turn, which takes a standard normal to an independent point; and its acceptance rate."""
    step *= random.uniform(0.5, 1.2)
    (point, value, gradient), momentum = start, random.standard_normal(len(start.point))
    energy = momentum @ momentum / 2 - value
    with np.errstate(all="ignore"):
        for _ in range(min(math.ceil(1.4 / step), _MOST_STEPS)):
            momentum += step / 2 * gradient
            point = point + step * momentum
            value, gradient = evaluate(point)
            momentum += step / 2 * gradient
        gain = energy - (momentum @ momentum / 2 - value)
    acceptance = 0.0 if math.isnan(gain) else math.exp(min(float(gain), 0.0))
    return (_Place(point, value, gradient) if random.random() < acceptance else start), acceptance
