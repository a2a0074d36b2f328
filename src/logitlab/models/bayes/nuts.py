"""Running nutpie's NUTS on a density."""

import threading
import warnings
from collections import deque
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from logitlab.arguments import require_extra
from logitlab.errors import ConvergenceError
from logitlab.models.bayes.density import Density
from logitlab.models.bayes.smooths import SmoothDensity
from logitlab.numerics.arrays import Floats
from logitlab.numerics.runtime.progress import progress
from logitlab.numerics.runtime.threads import shared_pool, thread_count

# With fewer rows, chains on several threads lose more in passing the GIL than they gain.
_ROWS_FOR_THREADS = 3000
_POLL_SECONDS = 0.1
_BAR_STEPS = 1000
_importing = threading.Lock()


class SamplerSettings(NamedTuple):
    """The draws spent on tuning, the acceptance rate aimed at, and how many draws are made for each one kept."""

    warmup: int
    acceptance: float
    thinning: int = 1


class ChainDraws(NamedTuple):
    """One row a draw. `diverging` marks a draw if it, or one left out before it, diverged."""

    shared: Floats
    effects: Floats
    diverging: Floats
    energy: Floats


def library(module: str) -> Any:
    """One of the extra's modules, without the notices that ArviZ gives when it is imported."""
    with _importing:
        return _imported(module)


@cache
def _imported(module: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return require_extra(module, "bayes", "Bayesian sampling")


class _Running:
    """One chain in nutpie's background thread. It records its own draws, so that nutpie stores none."""

    def __init__(
        self, density: Density | SmoothDensity, draws: int, settings: SamplerSettings, seed: np.random.SeedSequence
    ) -> None:
        self.made, self._density, self._settings = 0, density, settings
        self._points, self._effects = (
            np.empty((draws, density.shared)),
            np.empty((draws, density.size - density.shared)),
        )
        self._evaluate, _, self._current_effects = density.evaluator()
        model = library("nutpie.compiled_pyfunc").from_pyfunc(
            density.size,
            lambda: self._evaluate,
            lambda *_: self._record,
            [],
            [],
            [],
            # Wider than the posterior, so that R-hat can tell when the chains have not met.
            make_initial_point_fn=lambda own: np.random.default_rng(own).uniform(-2, 2, density.size),
        )
        self.sampler = library("nutpie").sample(
            model,
            draws=draws * settings.thinning,
            tune=settings.warmup,
            chains=1,
            cores=1,
            seed=int(seed.generate_state(1)[0]),
            target_accept=settings.acceptance,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )

    def _record(self, point: Floats) -> dict[str, Any]:
        self.made += 1
        kept, skipped = divmod(self.made - self._settings.warmup, self._settings.thinning)
        if kept > 0 and not skipped:
            self._points[kept - 1] = self._density.stretched(point)[: self._density.shared]
            if len(self._current_effects):
                self._evaluate(point)
                self._effects[kept - 1] = self._current_effects
        return {}

    def finished(self) -> ChainDraws | None:
        try:
            trace = self.sampler.wait(timeout=_POLL_SECONDS)
        except TimeoutError:
            return None
        except RuntimeError as error:
            raise ConvergenceError(
                "The sampler could not explore the posterior. Look for extreme values in the predictors or the "
                "offset, or give narrower priors."
            ) from error
        (statistics,) = trace.get_arrow_trace()[1]
        diverging, energy = (
            np.array(statistics.column(name).to_pylist())[self._settings.warmup :].reshape(len(self._points), -1)
            for name in ("diverging", "energy")
        )
        marks = np.asarray(diverging.any(axis=1), np.float64)
        return ChainDraws(self._density.shared_at(self._points), self._effects, marks, energy[:, -1])


def run_chains(
    density: Density | SmoothDensity, draws: int, settings: SamplerSettings, seeds: list[np.random.SeedSequence]
) -> list[ChainDraws]:
    """One chain for each seed, so that the draws do not depend on how many run at once."""
    at_once = thread_count() if shared_pool() and density.problem.sample.rows >= _ROWS_FOR_THREADS else 1
    length, shown = settings.warmup + draws * settings.thinning, 0
    # A fit on another thread is part of a job that has a bar of its own.
    watched = threading.current_thread() is threading.main_thread()
    chains: list[ChainDraws] = []
    running: deque[_Running] = deque()
    try:
        with progress("Sampling", _BAR_STEPS) as advance:
            while len(chains) < len(seeds):
                for seed in seeds[len(chains) + len(running) : len(chains) + at_once]:
                    running.append(_Running(density, draws, settings, seed))
                if (chain := running[0].finished()) is not None:
                    running.popleft()
                    chains.append(chain)
                done = (len(chains) + sum(other.made for other in running) / length) / len(seeds)
                while watched and shown < done * _BAR_STEPS:
                    shown += 1
                    advance()
    finally:
        for abandoned in running:
            abandoned.sampler.cancel()
    return chains
