"""Pictures of the studies."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.errors import NotApplicableError
from logitlab.present.plots.effects import draw_shares
from logitlab.present.results.inference import sentence_case
from logitlab.present.style import (
    BLUE,
    GREY,
    INK,
    RED,
    add_legend,
    name_axes,
    panels,
    picture,
    plain,
    series_style,
)
from logitlab.studies.balance.study import BalanceStudy
from logitlab.studies.percentages.comparison import Comparison, LinearVsLogistic

_MOST_TERMS = 8


@picture(BalanceStudy, "histograms")
def _histograms(result: BalanceStudy, ax: Any) -> Figure:
    estimates = result.estimates.set_index(["term", "zeros"])
    terms, shares = result.estimates["term"].unique()[:_MOST_TERMS], result.estimates["zeros"].unique()
    figure, axes = panels(ax, len(terms) * len(shares), len(shares), (max(1.9, 5 / len(shares)), 1.5), sharex="row")
    bins = dict(list(result.histograms.groupby(["term", "zeros"])))
    for place, own in enumerate(axes):
        key = terms[place // len(shares)], shares[place % len(shares)]
        if key in bins:
            edges = np.append(bins[key]["low"], bins[key]["high"].iloc[-1]).astype(float)
            own.stairs(bins[key]["density"].astype(float), edges, fill=True, color=BLUE, alpha=0.45)
        entries = {
            "population": own.axvline(estimates.loc[key, "population"], color=INK, linewidth=1.3),
            "mean": own.axvline(estimates.loc[key, "mean"], color=RED, linestyle="--", linewidth=1.3),
        }
        own.set_yticks([])
        own.locator_params(axis="x", nbins=3)
        own.tick_params(labelsize=8)
        own.grid(False)
        name_axes(own, title=f"{100 * key[1]:.3g}% zeros" if place < len(shares) else "")
        own.set_ylabel(plain(key[0], 16) if place % len(shares) == 0 else "", fontsize=9)
    add_legend(axes[len(shares) - 1], entries, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@picture(BalanceStudy, "errors")
def _errors(result: BalanceStudy, ax: Any) -> Figure:
    figure, axes = panels(ax, 3, size=(3.3, 3.2))
    titles = {"bias_percent": "Bias", "se_percent": "Standard error", "rmse_percent": "Root mean squared error"}
    for own, (column, title) in zip(axes, titles.items(), strict=True):
        entries = {
            term: own.plot(100 * rows["zeros"], rows[column], marker="o", markersize=3, **series_style(place))[0]
            for place, (term, rows) in enumerate(list(result.estimates.groupby("term", sort=False))[: 2 * _MOST_TERMS])
        }
        name_axes(own, "Zeros in the sample (%)", "Per cent of the population value" if own is axes[0] else "", title)
    add_legend(axes[-1], entries, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@picture(BalanceStudy, "prediction")
def _prediction(result: BalanceStudy, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    entries = {
        f"{measure}, {words}": ax.plot(100 * own["zeros"], own[measure], style, color=colour, markersize=4)[0]
        for measure, colour in (("sensitivity", BLUE), ("specificity", RED))
        for rows, words, style in (("sample", "in the sample", "o-"), ("rest", "in the rest", "x--"))
        for own in [result.prediction[result.prediction["rows"] == rows]]
    }
    add_legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    name_axes(ax, "Zeros in the sample (%)", "Per cent", f"At a threshold of {result.threshold:g}")
    return figure


def _against_observed(axes: list[Axes], parts: dict[str, Comparison]) -> None:
    for own, model in zip(axes, ("linear", "logistic"), strict=True):
        own.plot([0, 1], [0, 1], color=GREY, linewidth=1)
        entries = {
            name: own.scatter(
                part.predictions["observed"],
                part.predictions[model],
                16,
                colour,
                marker=marker,
                alpha=0.6,
                linewidths=0,
            )
            for (name, part), colour, marker in zip(parts.items(), (BLUE, RED), "o^", strict=False)
        }
        name_axes(own, "Observed", "Predicted", sentence_case(model))
    if len(entries) > 1:
        add_legend(axes[1], entries, loc="lower right")


@picture(LinearVsLogistic, "predicted")
@picture(Comparison, "predicted")
def _predicted(result: Comparison, ax: Any) -> Figure:
    figure, axes = panels(ax, 2, size=(3.7, 3.7), sharey=True)
    held_out = result.held_out if isinstance(result, LinearVsLogistic) else None
    _against_observed(
        axes, {"fitted": getattr(result, "fitted", result)} | ({"held out": held_out} if held_out else {})
    )
    return figure


@picture(LinearVsLogistic, "curves")
def _curves(result: LinearVsLogistic, ax: Any) -> Figure:
    if result.curves is None or result.points is None:
        raise NotApplicableError("The model has no predictor to draw a curve along.")
    figure, (ax,) = panels(ax)
    for edge in (0, 1):
        ax.axhline(edge, color=GREY, linewidth=0.8)
    points, curves = result.points, result.curves
    draw_shares(ax, points["x"].to_numpy(), points["share"].to_numpy(), points["trials"].to_numpy(), GREY)
    entries: dict[str, Any] = {}
    if "linear" in curves:
        (entries["linear"],) = ax.plot(curves.index, curves["linear"], "--", color=RED, linewidth=2)
    else:
        entries["linear, each row"] = ax.scatter(points["x"], points["linear"], 12, RED, marker="+", linewidths=0.8)
    (entries["logistic"],) = ax.plot(curves.index, curves["logistic"], color=BLUE, linewidth=2)
    add_legend(ax, entries, loc="best")
    name_axes(
        ax,
        sentence_case(result.curves.index.name) if " " in result.curves.index.name else result.curves.index.name,
        "Proportion",
    )
    return figure
