"""Drawing a sample with a chosen share of events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.analysis.result import Result
from logitlab.arguments import require_count, require_fraction
from logitlab.design.columns import has_column
from logitlab.design.sample import learn_sample
from logitlab.design.syntax import spell_name
from logitlab.design.used_rows import Roles
from logitlab.errors import DataError, Note, OptionError
from logitlab.messages import keyword
from logitlab.numerics.runtime.seeds import read_seed
from logitlab.reading.cells import label
from logitlab.reading.table import Table


@dataclass(frozen=True, repr=False, eq=False)
class Balanced(Result):
    """The `sample`, the `rest` of the rows, and the event's share of the data, to give `fit` as `prevalence=`."""

    sample: pd.DataFrame
    rest: pd.DataFrame
    prevalence: float
    seed: int


def sample_sizes(size: int, share_of_zeros: float, zeros: int, ones: int) -> tuple[int, int]:
    """The non-events and the events of a sample, if the data can supply them."""
    wanted = round(size * share_of_zeros)
    if wanted > zeros or size - wanted > ones:
        low, high = max(size - ones, 0) / size, min(zeros, size) / size
        shares = f", or at this size a share of zeros from {low:.3g} to {high:.3g}" if low <= high else ""
        raise OptionError(
            f"A sample of {size:,} with {100 * share_of_zeros:.3g}% zeros needs {wanted:,} zeros and "
            f"{size - wanted:,} ones, and the data have {zeros:,} and {ones:,}. The largest they can supply is "
            f"size={largest_size(share_of_zeros, zeros, ones)}{shares}."
        )
    if not 0 < wanted < size:
        raise OptionError(f"A sample of {size:,} with that share would have only one outcome. Use a larger size.")
    return wanted, size - wanted


def largest_size(share_of_zeros: float, zeros: int, ones: int) -> int:
    return int(min(zeros / share_of_zeros, ones / (1 - share_of_zeros)) + 1e-9)


def balance(table: Table, response: str, share: float, event: object, seed: int | None, size: int | None) -> Balanced:
    if not isinstance(response, str):
        raise OptionError("response takes the name of the column that holds the outcome.")
    share, seed = require_fraction("share", share), read_seed(seed)
    formula = f"{spell_name(response) if has_column(table.frame, response) else response} ~ 1"
    _, kind, sample, notes = learn_sample(formula, table, Roles(None if event is None else label(event)))
    if kind.kind != "binary":
        raise DataError("Only rows of one trial each can be balanced. Counts are already weighted by their trials.")
    zeros, ones = (sample.table_rows[sample.events == outcome] for outcome in (0, 1))
    size = largest_size(1 - share, len(zeros), len(ones)) if size is None else require_count("size", size, 2, 2**62)
    wanted, random, chosen = (
        sample_sizes(size, 1 - share, len(zeros), len(ones)),
        np.random.default_rng(seed),
        np.zeros(len(table.frame), bool),
    )
    for rows, count in zip((zeros, ones), wanted, strict=True):
        chosen[random.choice(rows, count, replace=False)] = True
    if wanted[0] == len(zeros) or wanted[1] == len(ones):
        notes.append(
            Note(
                "The sample has all rows of the rarer outcome. To validate on the rest, leave some with "
                f"{keyword('size')}.",
                "whole_class",
            )
        )
    return Balanced(table.cells[chosen], table.cells[~chosen], len(ones) / sample.rows, seed, notes=tuple(notes))
