"""The progress bar of long work."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")

# Quicker work shows no progress bar.
_PATIENCE = 1.0
# Held by the outermost work, so that the fits inside a validation draw no bars over its own.
_OUTERMOST = threading.Lock()


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yield the call that counts one step. A bar shows on a terminal or in a notebook, and goes at the end.

    Where the `total` is not known, as in a search, the bar gives the steps and the time so far.
    """
    started, done, show = time.monotonic(), 0, None

    def advance() -> None:
        nonlocal done, show
        done += 1
        if show is None and (total is None or done < total) and time.monotonic() - started > _PATIENCE:
            show = _bar(stack, title, total)
        if show is not None:
            show(done)

    with ExitStack() as stack:
        if multiprocessing.parent_process() is None and _OUTERMOST.acquire(blocking=False):
            stack.callback(_OUTERMOST.release)
            yield advance
        else:
            yield lambda: None


def counting(function: Callable[[A], R], advance: Callable[[], None]) -> Callable[[A], R]:
    """The function, with each call counted as a step."""

    def counted(argument: A) -> R:
        advance()
        return function(argument)

    return counted


def _bar(stack: ExitStack, title: str, total: int | None) -> Callable[[int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if not (console.is_jupyter or sys.stderr.isatty()):
        return lambda done: None
    so_far = ("{task.description}", BarColumn(), "step {task.completed}", TimeElapsedColumn())
    columns = so_far if total is None else Progress.get_default_columns()
    bar = stack.enter_context(Progress(*columns, console=console, transient=True, redirect_stdout=False))
    task = bar.add_task(title, total=total)
    return lambda done: bar.update(task, completed=done)
