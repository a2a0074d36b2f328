"""Pictures of how well a model predicts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitlab.analysis.scoring.evaluation import Evaluation
from logitlab.analysis.scoring.roc import Roc
from logitlab.analysis.scoring.validation import Validation
from logitlab.errors import NotApplicableError
from logitlab.present.document import in_parentheses
from logitlab.present.results.checking import measure_words
from logitlab.present.style import BLUE, GREY, INK, RED, add_legend, draw, name_axes, panels, picture, series_style

_Scores = Roc | Evaluation | Validation
_SQUARE = (4.6, 4.4)


def _evaluations(result: _Scores) -> dict[str, Evaluation]:
    if isinstance(result, Validation):
        return {"held out": result.held_out, "fitted": result.fitted}
    return {"": result} if isinstance(result, Evaluation) else {}


def _curves(result: _Scores) -> dict[str, Roc]:
    curves = (
        {"": result}
        if isinstance(result, Roc)
        else {name: own.roc for name, own in _evaluations(result).items() if own.roc}
    )
    if not curves:
        raise NotApplicableError("These rows have only one outcome, so there is no curve to draw.")
    return curves


def draw_roc(ax: Axes, curves: Mapping[str, pd.DataFrame], title: str = "ROC curve") -> None:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
    entries = {
        name: ax.plot(
            1 - curve["specificity"],
            curve["sensitivity"],
            linewidth=1.2 + 0.4 * (len(curves) - place),
            **series_style(place),
        )[0]
        for place, (name, curve) in enumerate(curves.items())
    }
    add_legend(ax, entries, loc="lower right", fontsize=8 if len(entries) > 3 else 9)
    name_axes(ax, "1 - specificity", "Sensitivity", title)


def _roc(ax: Axes, result: _Scores) -> None:
    draw_roc(ax, {f"{name} AUC {roc.auc:.3f}".strip(): _with_its_area(roc) for name, roc in _curves(result).items()})
    if isinstance(result, Evaluation):
        ax.plot(*result.table["value"][["commission", "sensitivity"]], "o", color=INK, markersize=5)


def _with_its_area(roc: Roc) -> pd.DataFrame:
    return roc.curve if roc.paired_curve is None else roc.paired_curve


def _precision_recall(ax: Axes, result: _Scores) -> None:
    entries = {}
    for place, (name, roc) in enumerate(_curves(result).items()):
        line = ax.step(
            roc.curve["recall"], roc.curve["precision"].ffill(), where="post", linewidth=1.6, **series_style(place)
        )
        entries[f"{name} average precision {roc.average_precision:.3f}".strip()] = line[0]
    entries["by chance"] = ax.axhline(roc.curve["precision"].iloc[0], color=GREY, linewidth=1, linestyle=":")
    ax.set_ylim(-0.02, 1.02)
    add_legend(ax, entries, loc="best")
    name_axes(ax, "Recall", "Precision", "Precision against recall")


def _thresholds(ax: Axes, result: _Scores) -> None:
    curve = next(iter(_curves(result).values())).curve[:-1]
    names = {"recall": "recall (sensitivity)", "precision": "precision", "specificity": "specificity"}
    entries = {
        words: ax.step(curve["threshold"], curve[name], where="pre", linewidth=1.6, **series_style(place))[0]
        for place, (name, words) in enumerate(names.items())
    }
    for own in list(_evaluations(result).values())[:1]:
        ax.axvline(min(own.threshold, 1), color=GREY, linewidth=1)
    add_legend(ax, entries, loc="best")
    name_axes(ax, "Threshold", "Share", "What the threshold does")


def _calibration(ax: Axes, result: _Scores) -> None:
    name, own = next(iter(_evaluations(result).items()))
    bins = own.calibration
    top = min(1.05 * max(bins["upper"].max(), bins["predicted"].max()), 1.0)
    ax.plot([0, top], [0, top], color=GREY, linewidth=1, linestyle=":")
    ax.vlines(bins["predicted"], bins["lower"], bins["upper"], BLUE, linewidth=1.2)
    ax.plot(bins["predicted"], bins["observed"], "o-", color=BLUE, markersize=4, linewidth=0.8)
    name_axes(ax, "Predicted probability", "Observed share", f"Calibration, {name}".strip(", "))


def _overview(result: _Scores, ax: Any) -> Figure:
    parts = [_roc, _precision_recall, _thresholds, _calibration][: 3 if isinstance(result, Roc) else 4]
    figure, axes = panels(ax, len(parts), columns=3 if len(parts) == 3 else 2, size=(3.7, 3.3))
    for part, own in zip(parts, axes, strict=True):
        part(own, result)
    return figure


def _alone(part: Callable[[Axes, Any], None]) -> Callable[[_Scores, Any], Figure]:
    def drawing(result: _Scores, ax: Any) -> Figure:
        figure, (ax,) = panels(ax, size=_SQUARE)
        part(ax, result)
        return figure

    return drawing


_KINDS = {"roc": _alone(_roc), "precision_recall": _alone(_precision_recall), "thresholds": _alone(_thresholds)}
for _kind, _drawing in (_KINDS | {"overview": _overview}).items():
    picture(Roc, _kind)(_drawing)
for _kind, _drawing in ({"overview": _overview} | _KINDS | {"calibration": _alone(_calibration)}).items():
    picture(Evaluation, _kind)(picture(Validation, _kind)(_drawing))


def _groups_of(result: Evaluation) -> pd.DataFrame:
    if result.groups is None:
        raise NotApplicableError('This picture is by group. Evaluate with by=, as in by="stand".')
    return result.groups


@picture(Evaluation, "roc_by_group")
def _roc_by_group(result: Evaluation, ax: Any) -> Figure:
    return draw_roc_by_group(result, ax, f"ROC curves by {result.by}")


def draw_roc_by_group(result: Evaluation, ax: Any, title: str) -> Figure:
    groups = _groups_of(result)
    figure, (ax,) = panels(ax, size=_SQUARE)
    curves = {} if result.group_curves is None else dict(list(result.group_curves.groupby("group", sort=False)))
    overall = {f"all rows, AUC {result.auc:.3f}": _curves(result)[""].curve}
    if len(curves) <= 6:
        draw_roc(ax, overall | curves, title)
        return figure
    for curve in curves.values():
        ax.plot(1 - curve["specificity"], curve["sensitivity"], color=GREY, linewidth=0.6, alpha=0.5)
    shown = f"{len(curves)} of {len(groups):,}" if len(curves) < len(groups) else ""
    draw_roc(ax, overall, in_parentheses(title, shown))
    return figure


@picture(Evaluation, "group_residuals")
def _group_residuals(result: Evaluation, ax: Any) -> Figure:
    figure, (ax,) = panels(ax)
    draw_group_residuals(ax, _groups_of(result), f"Residuals by {result.by}")
    return figure


def draw_group_residuals(ax: Axes, groups: pd.DataFrame, title: str) -> None:
    ax.axhline(0, color=GREY, linewidth=1)
    ax.scatter(groups["n"][:5000], groups["bias"][:5000], 16, BLUE, alpha=0.6, linewidths=0)
    name_axes(ax, f"Size of {groups.index.name}", "Observed - predicted share", title)


@picture(Evaluation, "boundary")
def _boundary(result: Evaluation, ax: Any, x: str | None = None, y: str | None = None) -> Figure:
    if result.boundary is None:
        raise NotApplicableError("This evaluation has no model to draw. Plot fit.boundary(x, y, threshold).")
    return draw(result.boundary(x, y), None, ax, safe=False)


@picture(Validation, "folds")
def _folds(result: Validation, ax: Any) -> Figure:
    names = ("auc", "brier", "calibration_slope")
    figure, axes = panels(ax, len(names), size=(2.6, 3.2))
    for own, name in zip(axes, names, strict=True):
        values = result.folds[name].dropna()[:500]
        spread = np.random.default_rng(0).uniform(-0.15, 0.15, len(values))
        entries = {
            "one fold": own.scatter(spread, values, 14, GREY, linewidths=0),
            "held out": own.axhline(result.table.loc[name, "held_out"], color=BLUE),
            "fitted": own.axhline(result.table.loc[name, "fitted"], color=RED, linestyle="--"),
        }
        own.set(xticks=[], xlim=(-0.6, 0.6))
        name_axes(own, title=measure_words(name))
    add_legend(own, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
