"""Pictures of residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.analysis.checks.problems import leaves_envelope
from logitlab.analysis.checks.residuals import Panels, Residuals
from logitlab.analysis.checks.run import Check
from logitlab.errors import NotApplicableError
from logitlab.messages import keyword
from logitlab.present.style import BAND, BLUE, GREY, INK, RED, add_legend, draw, name_axes, panels, picture


def _scatter(ax: Axes, data: Panels, name: str) -> None:
    residual = data.rows["residual"]
    ax.axhline(0, color=GREY, linewidth=1)
    ax.scatter(
        data.across[name], residual, 10, BLUE, alpha=float(np.clip(7 / np.sqrt(len(residual)), 0.15, 0.6)), linewidths=0
    )
    ax.plot(*data.smoothers[name], color=RED, linewidth=1.8)
    name_axes(ax, name, "Pearson residual")


def _against_fitted(ax: Axes, data: Panels) -> None:
    _scatter(ax, data, "fitted probability")
    name_axes(ax, "Fitted probability", "Pearson residual", "Residuals, with their local mean")


def _index(ax: Axes, data: Panels) -> None:
    rows, cooks = data.rows, "cooks_distance" in data.rows
    heights = rows["cooks_distance" if cooks else "residual"].fillna(0)
    ax.vlines(rows["row"], 0, heights, BLUE, linewidth=1)
    for place in heights.abs().nlargest(3).index:
        ax.annotate(
            str(rows["row"][place]),
            (rows["row"][place], heights[place]),
            (2, 1),
            textcoords="offset points",
            size=8,
            color=INK,
        )
    ax.margins(y=0.08)
    name_axes(ax, "Row", "Cook's distance" if cooks else "Pearson residual", "Influential rows")


def _binned(ax: Axes, result: Check) -> None:
    bins, reach = result.binned, result.binned["expected_half_width"]
    ax.axhline(0, color=GREY, linewidth=1)
    ax.fill_between(bins["mean_fitted"], -reach, reach, color=GREY, alpha=BAND, linewidth=0)
    colours, size = np.where(bins["outside_expected"], RED, BLUE), 18 if len(bins) < 100 else 6
    ax.scatter(bins["mean_fitted"], bins["mean_residual"], size, colours)
    if len(own := bins[bins["outside"]]):
        rings = ax.scatter(own["mean_fitted"], own["mean_residual"], 4 * size, "none", edgecolors=GREY, linewidths=0.7)
        add_legend(ax, {"outside its own band": rings}, loc="best", fontsize=8)
    name_axes(ax, "Mean fitted probability", "Mean residual", "Binned residuals, the model's 95% band")


def _half_normal(ax: Axes, result: Check) -> None:
    table = result.half_normal
    assert table is not None
    ax.fill_between(table["expected"], table["lower"], table["upper"], color=GREY, alpha=BAND + 0.08, linewidth=0)
    ax.plot(table["expected"], table["median"], color=GREY, linewidth=1)
    outside = (table["residual"] > table["upper"] + 1e-9) | (table["residual"] < table["lower"] - 1e-9)
    colours = np.where(outside, RED, BLUE) if leaves_envelope(result.envelope) else BLUE
    ax.scatter(table["expected"], table["residual"], 9, colours, linewidths=0)
    name_axes(ax, "Half-normal quantile", "|Deviance residual|", "Simulated 95% envelope")


@picture(Check, "overview")
def _overview(result: Check, ax: Any) -> Figure:
    figure, axes = panels(ax, 3 if result.half_normal is None else 4, columns=2, size=(3.7, 3.0))
    _against_fitted(axes[0], result.panels)
    _binned(axes[1], result)
    _index(axes[2], result.panels)
    if result.half_normal is not None:
        _half_normal(axes[3], result)
    return figure


@picture(Residuals, "residuals")
@picture(Check, "residuals")
def _residuals(result: Check | Residuals, ax: Any) -> Figure:
    count = len(result.panels.across)
    figure, axes = panels(ax, count, columns=2 if count == 4 else 3, sharey=True)
    for own, name in zip(axes, result.panels.across, strict=True):
        _scatter(own, result.panels, name)
    return figure


@picture(Residuals, "index")
@picture(Check, "index")
def _index_plot(result: Check | Residuals, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    _index(ax, result.panels)
    return figure


@picture(Residuals, "fitted")
@picture(Check, "fitted")
def _fitted_plot(result: Check | Residuals, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    _against_fitted(ax, result.panels)
    return figure


@picture(Check, "binned")
def _binned_plot(result: Check, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    _binned(ax, result)
    return figure


@picture(Check, "half_normal")
def _half_normal_plot(result: Check, ax: Any) -> Figure:
    if result.half_normal is None:
        raise NotApplicableError(
            'This fit has no simulated envelope, since rows like its own cannot be simulated. See "binned".'
        )
    figure, (ax,) = panels(ax)
    _half_normal(ax, result)
    return figure


@picture(Check, "predictive")
def _predictive(result: Check, ax: Any) -> Figure:
    if result.predictive is None:
        raise NotApplicableError('A posterior predictive check is of a Bayesian fit. Fit with method="bayes".')
    return draw(result.predictive, None, ax)


def _in_space(kind: str) -> None:
    @picture(Check, kind)
    def drawing(result: Check, ax: Any) -> Figure:
        if result.spatial is None:
            raise NotApplicableError(f"This picture needs a check with {keyword('coordinates', ('x', 'y'))}.")
        return draw(result.spatial, kind, ax)


for _kind in ("spatial", "map", "correlogram"):
    _in_space(_kind)
