"""Passes over all partitions, and reporting bad input by its rows in the whole table."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.design.columns import find_column
from logitlab.errors import LogitlabError
from logitlab.numerics.arrays import Ints
from logitlab.numerics.runtime.progress import progress
from logitlab.reading.partitions import Partitions, reading
from logitlab.reading.types import stacked_frames
from logitlab.wording import counted

R = TypeVar("R")

# A slice's design stays in the processor's cache, and is too short to be shared among threads of our own.
_ROWS_PER_SLICE = 49_000
# Results are joined this many at a time and in a fixed order, so the answer does not depend on who ran what.
_JOINED_AT_ONCE = 8
# The most cells that are brought into memory to describe an error.
_CELLS_REPLAYED = 20_000_000


class _Failure(NamedTuple):
    """The partitions that raised an error, and the first one's error."""

    places: list[int]
    error: LogitlabError


class _Step:
    """Work on one partition. Dask does not look inside an object like this, which saves hashing what it holds."""

    def __init__(self, work: Callable[[pd.DataFrame, int], Any], combine: Callable[[Any, Any], Any]) -> None:
        self.work, self.combine = work, combine

    def run(self, frame: pd.DataFrame, place: int) -> Any:
        pa.default_memory_pool().release_unused()  # Or Arrow keeps the buffers through which partitions were read.
        try:
            return self.work(frame, place)
        except LogitlabError as error:
            return _Failure([place], error)

    def join(self, *results: Any) -> Any:
        if failures := [result for result in results if isinstance(result, _Failure)]:
            return _Failure([place for failure in failures for place in failure.places], failures[0].error)
        found = [result for result in results if result is not None]
        return reduce(self.combine, found) if found else None


def add(*parts: Any) -> Any:
    """The sum of numbers, arrays or frames, or of tuples of them; None if there are none."""
    if not parts:
        return None
    if isinstance(parts[0], tuple):
        return getattr(parts[0], "_make", tuple)(map(add, *parts))
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts).groupby(level=parts[0].index.names).sum()
    return reduce(operator.add, parts)


def slices(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    count = math.ceil(len(frame) / _ROWS_PER_SLICE)
    for part in range(count):
        yield frame.iloc[len(frame) * part // count : len(frame) * (part + 1) // count]


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Frames that are indexed by their places in the table, as one, in order and with each row once."""
    whole = stacked_frames(list(frames))
    if whole.index.is_monotonic_increasing and np.diff(whole.index).all():
        return whole
    return whole.iloc[np.unique(whole.index, return_index=True)[1]]


class Passes:
    """Runs work on some columns of every partition, on whichever scheduler Dask is set to use.

    Where the work raises an error, `replay` is given the offending partitions as one frame, together with the
    `pilot` rows, and should raise the error that the whole table would. That is then the one reported.
    """

    def __init__(self, partitions: Partitions, columns: Iterable[str], replay: Callable[[pd.DataFrame], Any]) -> None:
        wanted = {find_column(partitions.header, name).name for name in columns}
        if not wanted <= set(partitions.header.columns):  # One of them is the index.
            partitions = Partitions(partitions.frame.reset_index(), partitions.path)
        own = [name for name in partitions.header.columns if name in wanted]
        self.path, self.replay, self.width = partitions.path, replay, len(own)
        with reading(self.path):
            self.parts = partitions.frame[own].to_delayed()
        self.pilot: pd.DataFrame = partitions.header[own].reset_index(drop=True)

    @cached_property
    def lengths(self) -> list[int]:
        return self.each(lambda frame, place: len(frame))

    @property
    def starts(self) -> Ints:
        """Each partition's first row in the table."""
        return np.cumsum([0, *self.lengths[:-1]])

    def each(self, work: Callable[[pd.DataFrame, int], R]) -> list[R]:
        """`work(frame, place)` for each partition."""
        results: list[R] = self.combined(lambda frame, place: [work(frame, place)], operator.add)
        return results

    def combined(self, work: Callable[[pd.DataFrame, int], Any], combine: Callable[[Any, Any], Any] = add) -> Any:
        """The partitions' results, other than None, joined two at a time."""
        from dask import delayed

        step = _Step(work, combine)
        run, join = delayed(step.run, pure=False), delayed(step.join, pure=False)
        tasks = [run(part, place) for place, part in enumerate(self.parts)]
        while len(tasks) > 1:
            tasks = [join(*tasks[at : at + _JOINED_AT_ONCE]) for at in range(0, len(tasks), _JOINED_AT_ONCE)]
        with reading(self.path), progress("Reading the partitions", len(self.parts)) as advance:

            def on_done(key: Any, *_: Any) -> None:
                if str(key).startswith("run-"):
                    advance()

            result = tasks[0].compute(optimize_graph=False, callbacks=[(None, None, None, on_done, None)])
        if isinstance(result, _Failure):
            raise self.explained(result.error, result.places)
        return result

    def extend_pilot(self, frames: Sequence[pd.DataFrame]) -> bool:
        """Add rows from each partition, indexed by their places in it, and say whether any was new."""
        before = len(self.pilot)
        placed = [rows.set_axis(rows.index + start) for rows, start in zip(frames, self.starts, strict=True)]
        self.pilot = stacked([self.pilot, *placed] if before else [rows for rows in placed if len(rows)] or placed)
        return len(self.pilot) > before

    def on_pilot(self, work: Callable[[pd.DataFrame], R]) -> R:
        """Work on the pilot rows. An error that lists rows or counts values is looked for in all partitions."""
        try:
            return work(self.pilot)
        except LogitlabError as error:
            if not (len(error.rows) or (error.levels and error.code == "many_outcomes")):
                raise
            failed = _renumbered(error, self.pilot.index)
        first = failed.rows[0] if len(failed.rows) else 0
        place = int(np.searchsorted(self.starts, first, "right")) - 1
        raise self.explained(failed, [*range(place, len(self.parts)), *range(place)])

    def explained(self, error: LogitlabError, suspects: list[int]) -> LogitlabError:
        """The error that the table has, from as many of the suspect partitions as fit in memory."""
        import dask

        cells = np.cumsum([self.lengths[place] for place in suspects]) * self.width
        chosen = suspects[: max(int(np.searchsorted(cells, _CELLS_REPLAYED, "right")), 1)]
        with reading(self.path):
            frames = dask.compute(*(self.parts[place] for place in chosen))
        starts = self.starts[chosen]
        placed = [rows.set_axis(start + np.arange(len(rows))) for rows, start in zip(frames, starts, strict=True)]
        rows = stacked([*placed, self.pilot] if len(self.pilot) else placed)
        try:
            self.replay(rows)
        except LogitlabError as found:
            error = _renumbered(found, rows.index)
            if others := len(suspects) - len(chosen):
                error = error.with_message(
                    error.message.within(after=f" {counted(others, 'other partition')} may have more such rows.")
                )
            return error
        return error.with_message(error.message.within(f"In partition {suspects[0] + 1:,}: "))


def _renumbered(error: LogitlabError, places: pd.Index) -> LogitlabError:
    """The same error, for rows that have these places in the table. Notes on a part would miscount the whole."""
    renumbered = error.with_message(error.message.renumbered(places.to_numpy()))
    renumbered.notes = ()
    return renumbered
