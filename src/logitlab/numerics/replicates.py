"""The one runner of many independent jobs: resamples, simulations, folds.

Replicates come in fixed batches, each with its own child of one seed, so the answer does not depend on who runs them.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from concurrent.futures import TimeoutError as StillRunning
from contextlib import ExitStack, closing
from typing import Any, TypeVar

import numpy as np

from logitlab.errors import OptionError
from logitlab.numerics.threads import shared_pool, thread_count

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

MOST_REPLICATES = 10_000_000
# Quicker work shows no progress bar.
_PATIENCE = 1.0
# Enough waiting jobs to keep a large cluster busy.
_QUEUED_ELSEWHERE = 512


def run_replicates(
    work: Callable[[S, np.random.Generator, int], R],
    shared: S,
    replicates: int,
    seed: int | Sequence[int],
    *,
    batch: int,
    title: str,
    executor: Executor | None = None,
) -> list[R]:
    """Call `work(shared, random, count)` for each batch. For other processes, `work` must be a module's function."""
    counts = [min(batch, replicates - start) for start in range(0, replicates, batch)]
    jobs = [
        (work, child, count)
        for child, count in zip(np.random.SeedSequence(seed).spawn(len(counts)), counts, strict=True)
    ]
    return run_jobs(_run_batch, shared, jobs, title=title, executor=executor)


def _run_batch(shared: Any, job: tuple[Callable[..., R], np.random.SeedSequence, int]) -> R:
    work, seed, count = job
    return work(shared, np.random.default_rng(seed), count)


def run_jobs(
    work: Callable[[S, T], R], shared: S, jobs: Sequence[T], *, title: str, executor: Executor | None = None
) -> list[R]:
    """Call `work(shared, job)` for each job, and return the results in order. Ctrl-C abandons those not begun."""
    if executor is not None and not isinstance(executor, Executor):
        raise OptionError("executor= takes a concurrent.futures.Executor. For Dask, give client.get_executor().")
    pool = executor or (shared_pool() if len(jobs) > 1 else None)
    results, started, advance = [], time.monotonic(), None
    with ExitStack() as stack:
        arriving = (work(shared, job) for job in jobs) if pool is None else _submitted(work, shared, jobs, pool)
        for result in stack.enter_context(closing(arriving)):  # type: ignore[type-var]
            results.append(result)
            if advance is None and time.monotonic() - started > _PATIENCE and len(results) < len(jobs):
                advance = _progress_bar(stack, title, len(jobs))
            if advance is not None:
                advance(len(results))
    return results


def _submitted(work: Callable[[S, T], R], shared: Any, jobs: Sequence[T], pool: Executor) -> Iterator[R]:
    # Dask's executor keeps its client here. Scattered data reach each worker once, not once a job.
    client = getattr(pool, "_client", None)
    if hasattr(client, "scatter") and client is not None:
        (shared,) = client.scatter([shared], broadcast=True, hash=False)
    queued = 2 * thread_count() + 2 if isinstance(pool, ThreadPoolExecutor) else _QUEUED_ELSEWHERE
    waiting: deque[Future[R]] = deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(work, shared, job))
            if len(waiting) >= queued:
                yield _next_result(waiting)
        while waiting:
            yield _next_result(waiting)
    finally:
        for future in waiting:
            future.cancel()


def _next_result(waiting: deque[Future[R]]) -> R:
    while not waiting[0].done():
        try:
            waiting[0].exception(timeout=0.2)  # On Windows an unlimited wait is deaf to Ctrl-C.
        except StillRunning:
            continue
    return waiting.popleft().result()


def _progress_bar(stack: ExitStack, title: str, total: int) -> Callable[[int], None]:
    """A bar on a terminal or in a notebook, which goes when `stack` closes."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_jupyter or sys.stderr.isatty()):
        return lambda done: None
    progress = stack.enter_context(Progress(console=console, transient=True, redirect_stdout=False))
    task = progress.add_task(title, total=total)
    return lambda done: progress.update(task, completed=done)
