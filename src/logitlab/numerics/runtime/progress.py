"""The progress bar of long work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Quicker work shows no progress bar.
_PATIENCE = 1.0


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield the call that counts one step. A bar shows on a terminal or in a notebook, and goes at the end."""
    started, done, show = time.monotonic(), 0, None

    def advance() -> None:
        nonlocal done, show
        done += 1
        if show is None and done < total and time.monotonic() - started > _PATIENCE:
            show = _bar(stack, title, total)
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


def _bar(stack: ExitStack, title: str, total: int) -> Callable[[int], None]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_jupyter or sys.stderr.isatty()):
        return lambda done: None
    bar = stack.enter_context(Progress(console=console, transient=True, redirect_stdout=False))
    task = bar.add_task(title, total=total)
    return lambda done: bar.update(task, completed=done)
