"""Forest plots of ratios and slopes, and the table of a selection."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from logitlab.analysis.effects.contrasts import Contrasts
from logitlab.analysis.effects.ratios import OddsRatios
from logitlab.analysis.effects.slopes import MarginalEffects
from logitlab.analysis.engine.settings import describe_values
from logitlab.analysis.inference.summary import Summary
from logitlab.analysis.inference.term_tests import TermTests
from logitlab.analysis.selection.search import Selection
from logitlab.errors import NotApplicableError
from logitlab.present.document import p_value, percent
from logitlab.present.results.inference import LIMIT_WORDS, criterion_words, sentence_case, title_of_tests
from logitlab.present.style import BLUE, FAINT, GREY, INK, draw, name_axes, panels, picture, plain

_MOST_ROWS = 40
_USUAL_P, _LEAST_P = 0.05, 1e-16
_MOST_MODELS = 15


def forest(ax: Any, labels: Sequence[str], table: pd.DataFrame, value: str, null: float) -> tuple[Figure, Axes]:
    """One line an estimate, with its limits, and a rule at no effect."""
    if not len(table):
        raise NotApplicableError("There is nothing to draw, since the model has no predictors.")
    table, hidden = table[:_MOST_ROWS], len(table) - _MOST_ROWS
    figure, (ax,) = panels(ax, size=(6.4, 1.1 + 0.33 * len(table)))
    rows = np.arange(len(table))
    values = table[[value, "lower", "upper"]].to_numpy()
    drawable = values[(np.abs(values) < 1e100) & ((values > 1e-100) | (null == 0))]
    ax.axvline(null, color=GREY, linewidth=1)
    ax.hlines(
        rows, *np.clip(values[:, 1:].T, drawable.min(initial=null), drawable.max(initial=null)), BLUE, linewidth=1.8
    )
    ax.plot(table[value].where(np.isin(table[value], drawable)), rows, "o", color=BLUE)
    for row in rows[table[value].isna()]:
        ax.annotate("not estimable", (null, row), (5, -3), textcoords="offset points", size=8, color=GREY)
    ax.set_yticks(rows, [plain(text, 42) for text in labels[: len(table)]])
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.grid(False, axis="y")
    if hidden > 0:
        ax.set_title(f"{hidden:,} more are in the table", fontsize=9, loc="right")
    return figure, ax


def _ratio_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    spread = high / low
    ax.xaxis.set_major_locator(MaxNLocator(6) if spread < 6 else LogLocator(subs=(1, 2, 5) if spread < 500 else (1,)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


@picture(OddsRatios, "forest")
def _odds_ratios(result: OddsRatios, ax: Any) -> Figure:
    figure, ax = forest(ax, list(result.table["comparison"]), result.table, "odds_ratio", 1.0)
    _ratio_axis(ax)
    limits = f"{percent(result.level)} {LIMIT_WORDS[result.limits]} limits"
    name_axes(ax, f"{sentence_case(result.measure)} for {result.event}", title=f"With {limits}")
    return figure


def _at_levels(labels: pd.Series, table: pd.DataFrame, first_own: str) -> list[str]:
    """Each row's label, with its levels of `by`, whose columns come before our own."""
    levels = table.iloc[:, : table.columns.get_loc(first_own)]
    if levels.columns.empty:
        return list(labels)
    return [f"{text} at {describe_values(row)}" for text, row in zip(labels, levels.to_dict("records"), strict=True)]


@picture(Contrasts, "forest")
def _contrasts(result: Contrasts, ax: Any) -> Figure:
    table = result.table
    figure, ax = forest(ax, _at_levels(table["contrast"], table, "contrast"), table, "odds_ratio", 1.0)
    _ratio_axis(ax)
    name_axes(ax, f"{sentence_case(result.measure)} between levels of {result.factor} ({percent(result.level)} limits)")
    return figure


@picture(MarginalEffects, "forest")
def _marginal_effects(result: MarginalEffects, ax: Any) -> Figure:
    table = result.table
    labels = table["variable"] + " " + table["contrast"].replace("dY/dX", "+ 1")
    figure, ax = forest(ax, _at_levels(labels, table, "variable"), table, "estimate", 0.0)
    name_axes(ax, f"Average change in the {result.scale} of {result.event}")
    return figure


@picture(TermTests, "tests")
def _tests(result: TermTests, ax: Any) -> Figure:
    """Each p-value on a log scale, with the stronger evidence to the right."""
    if "p" not in result:
        raise NotApplicableError("This part of a table of tests has no column p to draw.")
    shown = np.maximum(result["p"], _LEAST_P)
    table = pd.DataFrame({"p": shown, "lower": shown, "upper": 1.0})
    figure, ax = forest(ax, list(result.index), table, "p", _USUAL_P)
    ax.set_xscale("log")
    ax.set_xlim(1.5, min(shown.min(), _USUAL_P) / 100 if shown.notna().any() else _LEAST_P)
    for row, (p, place) in enumerate(zip(result["p"][:_MOST_ROWS], shown, strict=False)):
        if not np.isnan(p):
            ax.annotate(p_value(p), (place, row), (6, 0), textcoords="offset points", va="center", size=8, color=INK)
    name_axes(ax, f"p, with a line at {_USUAL_P}", title=title_of_tests(result))
    return figure


@picture(Summary, "coefficients")
def _coefficients(result: Summary, ax: Any) -> Figure:
    table = result.table
    if result.sampling is None:
        table = table.assign(lower=table["estimate"] - 2 * table["se"], upper=table["estimate"] + 2 * table["se"])
    figure, ax = forest(ax, list(table.index), table, table.columns[0], 0.0)
    name_axes(ax, "Coefficient ± 2 standard errors" if result.sampling is None else "Posterior mean and interval")
    return figure


def _of_sampling(kind: str) -> None:
    @picture(Summary, kind)
    def forward(result: Summary, ax: Any, **options: Any) -> Figure:
        if result.sampling is None:
            raise NotApplicableError(f'The picture "{kind}" is of a Bayesian fit. Fit with method="bayes".')
        return draw(result.sampling, kind, ax, **options)


_of_sampling("trace")
_of_sampling("prior")


@picture(Selection, "table")
def _selection(result: Selection, ax: Any) -> Figure:
    """Which terms each model has, beside its criterion."""
    table, members = result.table[:_MOST_MODELS], result.members[:_MOST_MODELS]
    if result.search == "stepwise":
        table, members = result.table[-_MOST_MODELS:], result.members[-_MOST_MODELS:]
    width = max(3.4, 0.22 * members.shape[1] + 1.6)
    figure, (left, right) = panels(ax, 2, size=(width, 2.0 + 0.28 * len(table)), sharey=True)
    rows, columns = np.indices(members.shape)
    left.scatter(columns.ravel(), rows.ravel(), 90, np.where(members.to_numpy().ravel(), BLUE, FAINT), marker="s")
    left.set_xticks(range(members.shape[1]), [plain(term, 30) for term in members.columns], rotation=45, ha="right")
    names = table["step"].replace("", "start") if result.search == "stepwise" else table.index + 1
    left.set_yticks(range(len(table)), [plain(name, 30) for name in names])
    left.set(xlim=(-0.6, members.shape[1] - 0.4), ylim=(len(table) - 0.4, -0.6))
    left.grid(False)
    name_axes(left, y="Step" if result.search == "stepwise" else "Rank", title="Terms in the model")
    delta = table[result.criterion] - table[result.criterion].min()
    bars = right.barh(range(len(table)), delta, 0.6, color=BLUE)
    if "weight" in table:
        right.bar_label(bars, [f"weight {weight:.2f}" for weight in table["weight"]], padding=3, fontsize=8, color=INK)
    right.set(xlim=(0, 1.35 * max(delta.max(), 1)), ylim=left.get_ylim())
    right.grid(False, axis="y")
    name_axes(right, title=f"{criterion_words(result.criterion)} above the best")
    return figure
