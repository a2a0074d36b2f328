"""Traces, posteriors against priors, and the predictive check."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from logitlab.analysis.posterior.predictive import PredictiveCheck
from logitlab.analysis.posterior.summary import Sampling
from logitlab.errors import OptionError
from logitlab.present.document import p_value
from logitlab.present.style import (
    BLUE,
    GREY,
    INK,
    MOST_POINTS,
    RED,
    add_legend,
    name_axes,
    panels,
    picture,
    plain,
    series_style,
)
from logitlab.wording import quoted, suggestion

_MOST_PANELS = 12
_MOST_IN_LEGEND = 8
_BINS = 30
# Draws that span this many times their middle 95% are drawn on an axis that is logarithmic far from zero.
_LONG_TAIL = 5


def _chosen(known: list[str], terms: str | Sequence[str] | None) -> list[str]:
    """The terms asked for; or the first few, and the last, since those are the SDs."""
    if terms is None:
        return known if len(known) <= _MOST_PANELS else known[: _MOST_PANELS - 3] + known[-3:]
    chosen = [terms] if isinstance(terms, str) else list(terms)
    for name in chosen or [""]:
        if name not in known:
            raise OptionError(f"terms= names {quoted(name)}, which this picture lacks.{suggestion(str(name), known)}")
    return chosen


def _count_hidden(figure: Figure, ax: Any, shown: int, known: int) -> None:
    if ax is None and shown == _MOST_PANELS < known:
        figure.supxlabel(f"{shown} of {known} terms. Choose others with terms=[...].", fontsize=9, color=GREY)


@picture(Sampling, "trace")
def _trace(sampling: Sampling, ax: Any, terms: str | Sequence[str] | None = None) -> Figure:
    known = list(sampling.table.index)
    names = _chosen(known, terms)
    figure, axes = panels(ax, len(names), columns=2, size=(5.0, 2.3))
    shown = slice(None, None, -(-sampling.draws * sampling.chains // (2 * MOST_POINTS)))
    for own, name in zip(axes, names, strict=True):
        values, row = sampling.values[:, shown, known.index(name)], sampling.table.loc[name]
        lines = {
            f"chain {chain + 1}": own.plot(
                np.arange(1, sampling.draws + 1)[shown], trace, linewidth=0.5, alpha=0.7, **series_style(chain)
            )[0]
            for chain, trace in enumerate(values)
        }
        if np.ptp(values) > _LONG_TAIL * (row["upper"] - row["lower"]):
            own.set_yscale("symlog", linthresh=10 ** np.round(np.log10(row["sd"])))
        name_axes(own, "draw", "", f"{name}   R-hat {row['r_hat']:.3f}")
        own.margins(x=0, y=0.15)
        if own is axes[0] and len(lines) <= _MOST_IN_LEGEND:
            add_legend(own, lines, ncols=4, loc="upper center", borderaxespad=0, columnspacing=1, handlelength=1)
    _count_hidden(figure, ax, len(names), len(known))
    return figure


@picture(Sampling, "prior")
def _prior(sampling: Sampling, ax: Any, terms: str | Sequence[str] | None = None) -> Figure:
    parts = sampling.densities.groupby("term", sort=False)
    curves = {name.removesuffix(", at the centres"): part for name, part in parts}
    names = _chosen(list(curves), terms)
    figure, axes = panels(ax, len(names))
    for own, name in zip(axes, names, strict=True):
        curve = curves[name]
        posterior = own.fill_between(curve["value"], curve["posterior"], step="mid", color=BLUE, alpha=0.5, linewidth=0)
        (prior,) = own.plot(curve["value"], curve["prior"], color=RED, linewidth=1.8, clip_on=False)
        name_axes(own, curve["term"].iloc[0], "density" if own is axes[0] else "")
        own.margins(x=0)
        own.set_ylim(bottom=0)
        own.xaxis.set_major_locator(MaxNLocator(5))
        if own is axes[0]:
            add_legend(own, {"posterior": posterior, "prior": prior}, handlelength=1)
    _count_hidden(figure, ax, len(names), len(curves))
    return figure


@picture(PredictiveCheck, "predictive")
def _predictive(check: PredictiveCheck, ax: Any) -> Figure:
    figure, axes = panels(ax, len(check.table), size=(3.6, 2.6))
    for own, (name, row) in zip(axes, check.table.iterrows(), strict=True):
        values = check.replicates[name].to_numpy()
        bars = own.hist(values, _edges(values), color=BLUE, alpha=0.5)[2]
        line = own.axvline(row["observed"], color=RED if name in check.misfits else INK, linewidth=2)
        name_axes(own, "", "simulations" if own is axes[0] else "", f"p = {p_value(row['p'])}")
        own.set_xlabel(plain(name, 42), fontsize=10, color=INK)
        own.xaxis.set_major_locator(MaxNLocator(5, integer=not (values % 1).any()))
        if own is axes[0]:
            add_legend(own, {"simulated": bars, "observed": line}, handlelength=1)
    return figure


def _edges(values: Any) -> Any:
    """Bins that each hold the same number of the values that a count or a share can take."""
    distinct = np.unique(values)
    gap = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    width = gap * max(1.0, np.ceil(np.ptp(values) / gap / _BINS))
    return distinct[0] - gap / 2 + width * np.arange(np.ptp(values) // width + 3)
