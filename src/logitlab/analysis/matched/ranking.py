"""How high a model ranks each case among the controls of its own set."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from logitlab.analysis.engine.settings import shown_column
from logitlab.analysis.matched.relative import comparable_sets
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.design.columns import read_labels
from logitlab.design.missing_codes import refuse_new_codes
from logitlab.design.sample import Sample, build_sample, used_columns
from logitlab.errors import DataError, Note
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints
from logitlab.numerics.likelihood.given_total import given_totals
from logitlab.numerics.statistics.distributions import Reference
from logitlab.reading.table import Table
from logitlab.wording import counted

# Linear predictors that agree to so many decimals are tied.
_DECIMALS = 9
# Sets of one size up to this get a bar for each rank. Others get tenths.
_MOST_RANKS, _BINS = 26, 10
_FLATTERED = Note(
    "These are the sets that the model was fitted to, which flatter it. validate() holds sets out.", "fitted"
)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Result):
    """`table` has each measure's `value`, and what `chance` would give. `ranks` has the share of cases at each rank.

    `auc` is the share of its set's controls that a case outranks, on average, with a tie as one half. Its limits allow
    for the dependence within sets, or within clusters if there are any. `first` is the share of cases that outrank all
    their controls. `by` has the measures for each level of a column.
    """

    auc: float
    lower: float
    upper: float
    first: float
    mean_rank: float
    sets: int
    table: pd.DataFrame
    ranks: pd.DataFrame = field(repr=False)
    level: float
    by: pd.DataFrame | None = None


def ranked_cases(sample: Sample, coef: Floats) -> pd.DataFrame:
    """A row for each row with cases: their `copies`, and how many of the set's `controls` lie `above` or are `tied`.

    `loss` is the case's share of its set's negative log-likelihood. `row` is its place in the sample, `set` its set's
    code, and `unit` that of its cluster or else its set.
    """
    layout, counts = sample.layout, sample.layout.counts
    eta = layout.differences(sample.design.times(coef, sample.offset)[None])[0].round(_DECIMALS)
    falling = np.lexsort((-eta, counts.codes))
    is_new = np.append(True, (np.diff(eta[falling]) != 0) | (np.diff(counts.codes) != 0))
    controls, tie = (counts.trials - counts.events)[falling], np.cumsum(is_new) - 1
    before = np.cumsum(controls) - controls
    cases = np.flatnonzero(counts.events[falling] > 0)
    sets, rows = counts.codes[cases], layout.sorted(np.arange(sample.rows))[falling[cases]]
    arrangements = -np.log1p(counts.sizes) - special.betaln(counts.cases + 1, counts.sizes - counts.cases + 1)
    columns = {
        "copies": counts.events[falling[cases]],
        "above": before[is_new][tie[cases]] - before[counts.starts[sets]],
        "tied": np.bincount(tie, controls)[tie[cases]],
        "controls": (counts.sizes - counts.cases)[sets],
        "loss": -(given_totals(counts, eta).loglik / counts.cases)[sets],
        "chance_loss": (arrangements / counts.cases)[sets],
    }
    assert sample.sets is not None
    return pd.DataFrame(columns | {"row": rows, "set": sample.sets[rows], "unit": _units(sample, rows)})


def _units(sample: Sample, rows: Ints) -> Ints:
    assert sample.sets is not None
    alone = -1 - sample.sets[rows].astype(np.intp)
    return alone if sample.clusters is None else np.where(sample.clusters[rows] < 0, alone, sample.clusters[rows])


def _outranked(cases: pd.DataFrame) -> pd.Series:
    return 1 - (cases["above"] + cases["tied"] / 2) / cases["controls"]


def measures_of(cases: pd.DataFrame) -> pd.DataFrame:
    """Means over the cases."""
    controls = cases["controls"]
    each = {
        "auc": (_outranked(cases), 0.5),
        "first": ((cases["above"] == 0) / (cases["tied"] + 1), 1 / (controls + 1)),
        "mean_rank": (1 + cases["above"] + cases["tied"] / 2, 1 + controls / 2),
        "log_loss": (cases["loss"], cases["chance_loss"]),
    }
    shares = cases["copies"] / cases["copies"].sum()
    rows = {name: [float((shares * values).sum()) for values in both] for name, both in each.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["value", "chance"]).rename_axis("measure")


def _limits(cases: pd.DataFrame, auc: float, level: float) -> Floats:
    """From the jackknife over units, on the logit scale."""
    sums = cases.assign(excess=cases["copies"] * (_outranked(cases) - auc)).groupby("unit")[["excess", "copies"]].sum()
    count, rest = len(sums), sums["copies"].sum() - sums["copies"]
    if count < 2 or not 1e-12 < auc < 1 - 1e-12:
        return np.full(2, np.nan)
    se = np.sqrt((count - 1) * (sums["excess"] / rest).var(ddof=0))
    reach = Reference(count - 1).critical(level) * se / (auc * (1 - auc))
    return np.asarray(special.expit(special.logit(auc) + np.array([-reach, reach])))


def _ranks(cases: pd.DataFrame) -> pd.DataFrame:
    """A case that ties with some controls is shared evenly among their ranks."""
    places = cases["controls"] + 1
    is_one_size = places.min() == places.max() <= _MOST_RANKS
    bins = int(places.min()) if is_one_size else _BINS
    start, width = cases["above"] / places, (cases["tied"] + 1) / places
    within = [cases["copies"] @ ((edge - start) / width).clip(0, 1) for edge in np.linspace(0, 1, bins + 1)]
    index = pd.RangeIndex(1, bins + 1, name="rank" if is_one_size else "tenth")
    return pd.DataFrame({"share": np.diff(within) / cases["copies"].sum(), "chance": 1 / bins}, index)


def ranking_of(
    cases: pd.DataFrame, level: float = 0.95, by: pd.DataFrame | None = None, notes: tuple[Note, ...] = ()
) -> Ranking:
    table = measures_of(cases)
    auc, first, mean_rank = table["value"][["auc", "first", "mean_rank"]].tolist()
    lower, upper = _limits(cases, auc, require_fraction("level", level)).tolist()
    sets = cases["set"].nunique()
    return Ranking(auc, lower, upper, first, mean_rank, sets, table, _ranks(cases), level, by, notes=notes)


def evaluate(fitted: Fitted, new: Table | None, by: str | None, level: float) -> Ranking:
    table = fitted.table if new is None else new
    sample, notes = (fitted.sample, [_FLATTERED]) if new is None else _new_sample(fitted, new)
    cases, levels = ranked_cases(sample, fitted.estimate.coef), None
    if by is not None:
        labels = read_labels(table.frame, by)[sample.table_rows[cases["row"]]]
        known = labels.codes >= 0
        groups = cases[known].groupby(np.asarray(shown_column(labels[known])))
        rows = {name: {"sets": own["set"].nunique(), **measures_of(own)["value"]} for name, own in groups}
        levels = pd.DataFrame.from_dict(rows, "index").rename_axis(by)
    return ranking_of(cases, level, levels, tuple(notes))


def _new_sample(fitted: Fitted, new: Table) -> tuple[Sample, list[Note]]:
    spec, options = fitted.spec, fitted.options
    sample, notes = build_sample(spec, fitted.response, new, options.roles)
    refuse_new_codes(spec, sample, new.frame, options.roles, options.missing)
    comparable = comparable_sets(fitted, used_columns(spec, sample, new.frame).columns, sample.layout)
    if comparable.all():
        return sample, notes
    cause = "whose rows differ in a way that the fitted sets never did"
    if not comparable.any():
        raise DataError(f"There are only sets {cause}, so none can be scored. Fit the model to these rows instead.")
    note = Note(f"{counted(int((~comparable).sum()), 'set')} left out, {cause}.", "not_estimable", doubt=True)
    return sample.take(sample.layout.of_rows(comparable)), [*notes, note]
