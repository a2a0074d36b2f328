"""Sharing work among threads, in parts that do not depend on how many threads there are."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Handing a part to a thread costs about as much as a pass over 10,000 rows.
_ROWS_PER_PART = 25_000
_MOST_PARTS = 16

_this_thread = threading.local()


def thread_count() -> int:
    """The cores that this process may use, or LOGITLAB_THREADS if that is set."""
    asked = os.environ.get("LOGITLAB_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "logitlab", initializer=setattr, initargs=(_this_thread, "in_pool", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.


def shared_pool() -> ThreadPoolExecutor | None:
    """The package's threads; None if there is one core or the caller is one of them, where waiting would deadlock."""
    threads = thread_count()
    return None if threads == 1 or hasattr(_this_thread, "in_pool") else _pool(threads)


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `work`, which should release the GIL, to each item. Results keep the items' order."""
    pool = shared_pool() if len(items) > 1 else None
    return list(map(work, items) if pool is None else pool.map(work, items))


def over_columns(work: Callable[[T], R], items: Sequence[T], rows: int) -> list[R]:
    """`in_threads`, where each item is a column of `rows` rows, if they are long enough to gain by it."""
    return in_threads(work, items) if rows >= 4 * _ROWS_PER_PART else [work(item) for item in items]


def over_rows(work: Callable[[int, int], R], rows: int) -> list[R]:
    """Apply `work(start, stop)` to consecutive parts of `rows` rows."""
    if rows < 2 * _ROWS_PER_PART:
        return [work(0, rows)]
    parts = min(_MOST_PARTS, 1 << (rows // _ROWS_PER_PART).bit_length() - 1)
    return in_threads(lambda part: work(rows * part // parts, rows * (part + 1) // parts), range(parts))
