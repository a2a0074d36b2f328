"""The one runner of many independent jobs: resamples, simulations, folds.

Replicates come in fixed batches, each with its own child of one seed, so the answer does not depend on who runs them.
"""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from concurrent.futures import TimeoutError as StillRunning
from contextlib import closing
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from logitlab.errors import OptionError
from logitlab.numerics.runtime.progress import progress
from logitlab.numerics.runtime.threads import shared_pool, thread_count

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

MOST_REPLICATES = 10_000_000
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
    arriving = (work(shared, job) for job in jobs) if pool is None else _submitted(work, shared, jobs, pool)
    results = []
    with progress(title, len(jobs)) as advance, closing(arriving):
        for result in arriving:
            results.append(result)
            advance()
    return results


class _Parcel:
    """A value that travels between processes as bytes, and is unpacked once in each."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    @cached_property
    def content(self) -> Any:
        return pickle.loads(self.packed)  # noqa: S301 (the bytes are those that the caller's own process packed)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Parcel, (self.packed,)

    def __sizeof__(self) -> int:
        return len(self.packed)


def _run_on_worker(work: Callable[[S, T], R], job: T, parcel: _Parcel) -> R:
    return work(parcel.content, job)


def _submitter(work: Callable[[S, T], R], shared: S, pool: Executor) -> Callable[[T], Future[R]]:
    # Dask's executor has no public name for its client. Without it every job carries the data, which only costs time.
    client = getattr(pool, "_client", None)
    if client is None or not hasattr(client, "scatter"):
        # Within a partial, Dask does not take a job apart in search of its own objects.
        return lambda job: pool.submit(partial(work, shared, job))
    # As a task's result, the data reach each worker once, and the scheduler can make them again. Scattered data
    # would be lost with a worker, since the scheduler drops copies that are not in use.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(_Parcel, pickle.dumps(shared, pickle.HIGHEST_PROTOCOL), pure=False)
    submit: Any = pool.submit
    return lambda job: submit(partial(_run_on_worker, work, job), parcel, pure=False)


def _submitted(work: Callable[[S, T], R], shared: S, jobs: Sequence[T], pool: Executor) -> Generator[R, None, None]:
    submit = _submitter(work, shared, pool)
    queued = 2 * thread_count() + 2 if isinstance(pool, ThreadPoolExecutor) else _QUEUED_ELSEWHERE
    waiting: deque[Future[R]] = deque()
    try:
        for job in jobs:
            waiting.append(submit(job))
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
