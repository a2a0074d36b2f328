"""The ways to hold rows out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from logitlab.analysis.space.coordinates import read_coordinates
from logitlab.arguments import require_count, require_flag
from logitlab.design.columns import read_labels
from logitlab.design.conditions import rows_where
from logitlab.design.sample import Sample
from logitlab.errors import DataError, OptionError
from logitlab.messages import ROWS
from logitlab.models.resampling import drawn_frequencies
from logitlab.numerics.arrays import Codes, Floats, Ints
from logitlab.wording import counted

MOST_SPLITS = 20_000
# Up to this many blocks, each is left out in turn. More are dealt into ten folds.
_FEW_BLOCKS = 30
# NumPy's hypergeometric sampler takes no more.
_MOST_COPIES = 1e9


@dataclass(frozen=True)
class Split:
    """Which rows are held out: `copies` of each of `rows`. For a bootstrap, those that `resample` does not draw.

    The splits of one `repeat` share no row. `units` counts the rows or blocks that were dealt to this one.
    """

    name: str
    rows: Ints
    copies: Floats
    units: float = np.inf
    repeat: int = 0
    resample: int | None = None

    def joined(self, other: "Split") -> "Split":
        rows, places = np.unique(np.append(self.rows, other.rows), return_inverse=True)
        copies = np.bincount(places, np.append(self.copies, other.copies)).astype(np.float64)
        return Split(f"{self.name} and {other.name}", rows, copies)

    def frequencies(self, sample: Sample) -> tuple[Floats, Ints, Floats]:
        """How often each row is fitted to, the rows held out, and how often each of those is scored."""
        every = sample.frequencies
        if self.resample is None:
            training = every.copy()
            training[self.rows] -= self.copies
            return training, self.rows, self.copies
        random = np.random.default_rng(self.resample)
        units = resampled_groups(sample)
        if units is None:
            training = drawn_frequencies(every, random)
            # Of a row's copies, those that none of its draws hit.
            unused = every * (1 - 1 / np.maximum(every, 1)) ** training
        else:
            training = every * drawn_frequencies(np.ones(units.max() + 1), random)[units]
            unused = np.where(training == 0, every, 0.0)
        return training, np.flatnonzero(unused), unused[unused > 0]


def resampled_groups(sample: Sample) -> Codes | None:
    """Each row's group, if a bootstrap draws whole groups."""
    return sample.groups[-1].codes if sample.groups else sample.clusters


def has_whole_copies(sample: Sample) -> bool:
    """Whether the rows have frequencies that can be dealt out one by one."""
    weights = sample.weights
    return weights is not None and bool((np.rint(weights) == weights).all() and weights.sum() < _MOST_COPIES)


class Scheme(ABC):
    """A way to hold rows out, for `Fit.validate`."""

    splits_groups: ClassVar[bool] = False

    @abstractmethod
    def splits(self, sample: Sample, frame: pd.DataFrame, random: np.random.Generator) -> Iterator[Split]: ...

    @abstractmethod
    def words(self, splits: int) -> str: ...


def _whole_rows(sample: Sample, folds: Ints, names: list[str], units: float, repeat: int = 0) -> Iterator[Split]:
    order, frequencies = np.argsort(folds.astype(np.int16), kind="stable"), sample.frequencies
    for name, rows in zip(names, np.split(order, np.cumsum(np.bincount(folds))[:-1]), strict=True):
        yield Split(name, rows, frequencies[rows], units, repeat)


def _dealt(shares: Floats, folds: int, random: np.random.Generator) -> Ints:
    """Deal units to folds in order of their share of events, so that every fold gets its part of each kind."""
    order = random.permutation(len(shares))
    order = order[np.argsort(np.ceil(shares * 100).astype(np.int8)[order], kind="stable")]
    dealt = np.empty(len(shares), np.intp)
    dealt[order] = np.arange(len(shares)) % folds
    return dealt


@dataclass(frozen=True)
class _Folds(Scheme):
    k: int
    repeats: int

    splits_groups = True

    def splits(self, sample: Sample, frame: pd.DataFrame, random: np.random.Generator) -> Iterator[Split]:
        shares, copies = sample.events / sample.trials, has_whole_copies(sample)
        if self.k > (units := sample.nobs if copies else sample.rows):
            raise OptionError(f"There are only {counted(units, 'row')}, too few for {self.k} folds. Use fewer.")
        for repeat in range(self.repeats):
            prefix = f"{repeat + 1}." if self.repeats > 1 else ""
            names = [f"{prefix}{fold + 1}" for fold in range(self.k)]
            if copies:
                yield from self._of_copies(sample, names, repeat, random)
            else:
                yield from _whole_rows(sample, _dealt(shares, self.k, random), names, units / self.k, repeat)

    def _of_copies(self, sample: Sample, names: list[str], repeat: int, random: np.random.Generator) -> Iterator[Split]:
        """With frequency weights, the copies of a row go their own ways."""
        left, high = sample.frequencies.astype(np.int64), sample.events > sample.trials / 2
        for fold, name in enumerate(names):
            held, size = np.zeros(sample.rows, np.int64), left.sum() // (self.k - fold)
            events = max(left[high].sum() // (self.k - fold), size - left[~high].sum())
            for rows, count in ((high, events), (~high, size - events)):
                held[rows] = random.multivariate_hypergeometric(left[rows], count) if count else 0
            left -= held
            yield Split(name, np.flatnonzero(held), held[held > 0].astype(np.float64), sample.nobs / self.k, repeat)

    def words(self, splits: int) -> str:
        once = f"{self.k}-fold cross-validation"
        return once if self.repeats == 1 else f"{once}, repeated {self.repeats} times"


@dataclass(frozen=True)
class Blocks(Scheme):
    """Blocks are the combinations of `columns`, or with a `size` the squares of a grid over them."""

    columns: tuple[str, ...]
    k: int | None = None
    size: float | None = None
    degrees: bool = False

    def splits(self, sample: Sample, frame: pd.DataFrame, random: np.random.Generator) -> Iterator[Split]:
        cells = pd.DataFrame(dict(zip(self.columns, self._cells(frame, sample.table_rows), strict=True)))
        if len(gaps := np.flatnonzero(cells.isna().any(axis=1))):
            raise DataError(
                f"{' or '.join(self.columns)} is missing in {ROWS}. Fill it in.",
                "missing_values",
                columns=self.columns,
                rows=sample.table_rows[gaps],
            )
        grouped = cells.groupby(list(cells), observed=True)
        blocks, count = grouped.ngroup().to_numpy(), grouped.ngroups
        k = self.k or (count if count <= _FEW_BLOCKS else 10)
        if not 2 <= k <= count:
            raise OptionError(
                f"That makes {counted(count, 'block')}, too few for {max(k, 2)} folds. Use smaller blocks."
            )
        if k == count:
            names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in grouped.size().index]
            return _whole_rows(sample, blocks, names, 1)
        events, trials = (np.bincount(blocks, sample.weighted(counts)) for counts in (sample.events, sample.trials))
        dealt = _dealt(np.asarray(events / trials, dtype=np.float64), k, random)
        return _whole_rows(sample, dealt[blocks], [str(fold + 1) for fold in range(k)], count / k)

    def _cells(self, frame: pd.DataFrame, rows: Ints) -> Sequence[Any]:
        if self.size is not None:
            return read_coordinates(frame, rows, (self.columns[0], self.columns[1]), self.degrees).squares(self.size)
        labels = (read_labels(frame, name) for name in self.columns)
        return [pd.Categorical.from_codes(own.codes[rows], own.levels) for own in labels]

    def words(self, splits: int) -> str:
        what = f"levels of {':'.join(self.columns)}" if self.size is None else f"squares of side {self.size:g}"
        return f"{splits} folds of whole {what}{' km' if self.degrees else ''}"


@dataclass(frozen=True, eq=False)
class _Holdout(Scheme):
    rows: Any

    def splits(self, sample: Sample, frame: pd.DataFrame, random: np.random.Generator) -> Iterator[Split]:
        held = np.flatnonzero(rows_where(frame, self.rows, "holdout")[sample.table_rows])
        if not 0 < len(held) < sample.rows:
            raise OptionError(
                f"That holds out {len(held):,} of {sample.rows:,} rows. Leave some to fit and some to score."
            )
        yield Split("held out", held, sample.frequencies[held])

    def words(self, splits: int) -> str:
        return f"holding out {self.rows}" if isinstance(self.rows, str) else "holding out the given rows"


@dataclass(frozen=True)
class _Bootstrap(Scheme):
    n: int

    def splits(self, sample: Sample, frame: pd.DataFrame, random: np.random.Generator) -> Iterator[Split]:
        for number, seed in enumerate(random.integers(0, 2**62, self.n).tolist()):
            yield Split(str(number + 1), np.empty(0, np.intp), np.empty(0), repeat=number, resample=seed)

    def words(self, splits: int) -> str:
        return f"the rows left out of {self.n:,} bootstrap samples"


def folds(k: int = 10, repeats: int = 1) -> Scheme:
    """Cross-validation in `k` folds, each with about the same share of events. A row of counts stays whole.

    Examples
    --------
    >>> len(ll.fit("observed ~ voc", ll.example("sightability")).validate(ll.folds(5, repeats=2), seed=1).folds)
    10
    """
    k = require_count("k", k, 2, MOST_SPLITS)
    return _Folds(k, require_count("repeats", repeats, 1, MOST_SPLITS // k))


def blocks(column: str, k: int | None = None) -> Scheme:
    """Hold out whole levels of a column: each in turn if there are up to 30, and otherwise in `k` (ten) folds.

    Examples
    --------
    >>> fit = ll.fit("status ~ nitrate", ll.example("kelp"), event="healthy")
    >>> len(fit.validate(ll.blocks("reef", 5), seed=1).folds)
    5
    """
    return Blocks(_names(column), None if k is None else require_count("k", k, 2, MOST_SPLITS))


def spatial_blocks(x: str, y: str, size: float, k: int | None = None, *, degrees: bool = False) -> Scheme:
    """Like `blocks`, for the squares of a grid whose side is `size`, in the units of the coordinates.

    With `degrees=True`, `x` and `y` are longitude and latitude, and `size` is in km.

    Examples
    --------
    >>> fit = ll.fit("status ~ nitrate", ll.example("kelp"), event="healthy")
    >>> fit.validate(ll.spatial_blocks("east", "north", 25, k=4), seed=1).scheme
    '4 folds of whole squares of side 25'
    """
    if not isinstance(size, Real) or not 0 < size < np.inf:
        raise OptionError(f"size must be a positive number, the side of a block in the units of {x} and {y}.")
    return Blocks(
        _names(x, y),
        None if k is None else require_count("k", k, 2, MOST_SPLITS),
        float(size),
        require_flag("degrees", degrees),
    )


def _names(*columns: str) -> tuple[str, ...]:
    if not all(isinstance(column, str) for column in columns):
        raise OptionError('Blocks are given by the names of columns, as in ll.blocks("site").')
    return columns


def holdout(rows: Any) -> Scheme:
    """Hold out one set of rows: a condition in the formula language, a mask, or positions from 0.

    Examples
    --------
    >>> fit = ll.fit("observed ~ voc", ll.example("sightability"))
    >>> fit.validate(ll.holdout("year == 2023")).folds["n"].tolist()
    [50.0]
    """
    return _Holdout(rows)


def bootstrap(n: int = 200) -> Scheme:
    """Fit `n` resamples of the rows, or of whole groups, and score each on what it left out.

    A resample holds 63% of the distinct rows, so the figures are a little pessimistic.

    Examples
    --------
    >>> len(ll.fit("observed ~ voc", ll.example("sightability")).validate(ll.bootstrap(50), seed=1).folds)
    50
    """
    return _Bootstrap(require_count("n", n, 2, MOST_SPLITS))
