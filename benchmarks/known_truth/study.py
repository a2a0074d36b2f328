"""A study, the rows that it adds to the tables, and running it until its Monte Carlo errors are small enough."""

import json
import time
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

import logitlab as ll

ALPHA = 0.05
# A study goes on, so many replicates at a time, until every row's Monte Carlo error rounds to less than one point.
LARGEST_ERROR, BATCH = 0.0095, 25
STUDIES = {}
# Equally likely points of a standard normal, which stand for a whole population; and three independent orders of them.
NORMAL = special.ndtri((np.arange(2000) + 0.5) / 2000)
SPACE = tuple(NORMAL[np.arange(2000) * stride % 2000] for stride in (1, 1237, 1459))


class Row(NamedTuple):
    """A row of a table, and the band in which its shares should lie."""

    table: str
    title: str
    least: float = 0.0
    most: float = 1.0

    def allows(self, cell):
        """Whether the share, as it is printed, lies in the band."""
        return self.least <= round(cell.mean, 3) <= self.most


def limits(title, may_run_wide=False):
    return Row("limits", title, 0.925, 1.0 if may_run_wide else 0.98)


def rejections(title, may_reject_less=False):
    return Row("tests", title, 0.0 if may_reject_less else 0.025, 0.075)


class Study(NamedTuple):
    replicate: Callable
    fewest: int
    designs: dict


def study(fewest, designs):
    """Register a function that simulates one replicate. Cheap ones can ask for more than the `fewest` needed.

    `designs` has its arguments, after the generator, for each column. It returns for each `Row` whether the limits held
    or the test rejected; several such answers are averaged.
    """

    def register(function):
        STUDIES[function.__name__] = Study(function, fewest, designs)
        return function

    return register


def three(ordinary, small, rare):
    return {"ordinary": ordinary, "small": small, "rare": rare}


def holds(found, truth):
    """Missing limits hold nothing."""
    return (np.asarray(found["lower"], float) <= truth) & (truth <= np.asarray(found["upper"], float))


def holds_auc(roc, chances, scores):
    """Against the AUC of these scores in a population with these chances."""
    events = chances[np.argsort(scores)]
    others = 1 - events
    truth = events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum())
    return roc is not None and roc.lower is not None and roc.lower <= truth <= roc.upper


def seed_from(random):
    return int(random.integers(2**31))


class Cell(NamedTuple):
    """Only the replicates count as independent in the `error`."""

    mean: float
    error: float


class Run(NamedTuple):
    """One study on one design. The `refused` replicates gave an error in place of a fit, and are left out."""

    cells: dict
    replicates: int
    refused: int
    seconds: float


def run(name, design, replicates=None):
    """With a number of `replicates` it runs just so many."""
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    chosen, start = STUDIES[name], time.process_time()
    seeds = np.random.SeedSequence(zlib.crc32(f"{name}:{design}".encode()))
    values, done, refused, batch = defaultdict(list), 0, 0, replicates or chosen.fewest
    while True:
        for seed in seeds.spawn(batch):
            try:
                found = chosen.replicate(np.random.default_rng(seed), *chosen.designs[design])
            except (ll.SeparationError, ll.ConvergenceError):
                refused += 1
                continue
            for row, value in found.items():
                values[row].append(np.mean(value))
        done, batch = done + batch, BATCH
        cells = {row: Cell(np.mean(own), np.std(own, ddof=1) / np.sqrt(len(own))) for row, own in values.items()}
        if replicates or all(_is_precise(cell, len(values[row])) for row, cell in cells.items()):
            return Run(cells, done, refused, time.process_time() - start)


def kept_or_run(name, design, replicates, folder):
    """If there is a `folder`, a result is read from it or stored in it."""
    if folder is None:
        return run(name, design, replicates)
    file = folder / f"{name}-{design}-{replicates or 'all'}.json"
    if not file.exists():
        found = run(name, design, replicates)
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found._replace(cells=list(found.cells.items()))._asdict()), "utf-8")
    kept = Run(**json.loads(file.read_text("utf-8")))
    return kept._replace(cells={Row(*row): Cell(*cell) for row, cell in kept.cells})


def _is_precise(cell, count):
    """The error is taken as if one more replicate had failed wholly, lest a lucky start should end the run."""
    return not np.hypot(cell.error, 1 / count) >= LARGEST_ERROR
