"""Each smooth by itself, on the scale of the link: its curve or surface, and the partial residuals about a curve."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from logitlab.analysis.checks.residuals import Observed
from logitlab.analysis.result import Result
from logitlab.arguments import require_fraction
from logitlab.design.expressions import Evaluator
from logitlab.design.smooth_blocks import SmoothBlock, blocks_of
from logitlab.design.smooths.smooth import Smooth
from logitlab.design.spec import values_of
from logitlab.errors import NotApplicableError
from logitlab.models.exposure import SPANS
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats, Ints

_CURVE_POINTS, _SURFACE_POINTS = 200, 80
# A smooth of three predictors is cut at these shares of the last one's range.
_SLICES = (0.25, 0.5, 0.75)
# The slope of the link is taken as at least this, so that a row whose outcome is certain has a finite residual.
_LEAST_SLOPE = 1e-12


@dataclass(frozen=True)
class SmoothShape:
    """One curve or surface. `values` has its `arguments`, and then `estimate`, `lower` and `upper`, on a grid.

    `rows` has the arguments of the fitted rows, if they are at hand, and for a curve their partial `residual` and its
    `weight`.
    """

    label: str
    arguments: tuple[str, ...]
    edf: float | None
    values: pd.DataFrame
    rows: pd.DataFrame | None
    is_map: bool
    degrees: bool


@dataclass(frozen=True, repr=False, eq=False)
class PartialEffects(Result):
    """`table` has every smooth's `estimate` with its limits, at the values `x`, `y` and `z` of its predictors.

    A smooth averages zero over the fitted rows. A surface is missing where it is far from any data.
    """

    table: pd.DataFrame
    link: str
    event: str
    level: float
    shapes: tuple[SmoothShape, ...] = field(repr=False)


def partial_effects(fitted: Fitted, level: float = 0.95) -> PartialEffects:
    level, spec = require_fraction("level", level), fitted.spec
    if not spec.smooths:
        raise NotApplicableError("The model has no smooths. To draw the effect of a predictor, plot fit.effect(x).")
    whole = {block.label: block for block in blocks_of(spec.coding, spec.shapes, spec.constants)}
    observed = None if fitted.data is None else Observed.of(fitted, fitted.sample, fitted.estimate)
    shapes = tuple(_shape(fitted, whole[block.label], block.columns, observed, level) for block in spec.smooths)
    table = pd.concat({shape.label: shape.values for shape in shapes}, names=["smooth", None])
    order = [name for name in ("x", "y", "z", "estimate", "lower", "upper") if name in table]
    table = table[order].reset_index("smooth").reset_index(drop=True)
    return PartialEffects(table, fitted.options.link.name, fitted.event_label, level, shapes)


def _shape(fitted: Fitted, block: SmoothBlock, kept: Ints, observed: Observed | None, level: float) -> SmoothShape:
    """`block` lies among all the formula's columns, and `kept` are the places of its coefficients."""
    call, estimate = block.term.smooth, fitted.estimate
    assert call is not None
    smooth: Smooth = fitted.spec.constants[call.label]
    has_coefficient = np.isin(block.columns, fitted.spec.kept)
    rows = None if observed is None else _rows(fitted, block, kept, observed)
    grid = _grid(smooth.ranges)
    gradients = np.zeros((len(grid[0]), len(estimate.coef)))
    gradients[:, kept] = smooth.columns(grid)[has_coefficient].T
    uncertainty = fitted.uncertainty
    limits = uncertainty.limits(uncertainty.linear(gradients), level)
    values = pd.DataFrame({"estimate": limits.middle, "lower": limits.lower, "upper": limits.upper})
    values.loc[smooth.is_far(grid)] = np.nan
    return SmoothShape(
        block.label,
        tuple(node.label for node in call.arguments),
        None if estimate.smoothing is None else float(estimate.smoothing.edf[kept].sum()),
        pd.DataFrame(dict(zip("xyz", grid, strict=False))).join(values),
        rows,
        is_map=call.function == "s" and len(grid) == 2,
        degrees=smooth.functions.in_degrees,
    )


def _grid(ranges: Floats) -> list[Floats]:
    """The first argument varies fastest."""
    axes = [np.linspace(low, high, _CURVE_POINTS if len(ranges) == 1 else _SURFACE_POINTS) for low, high in ranges[:2]]
    axes += [low + (high - low) * np.array(_SLICES) for low, high in ranges[2:]]
    return [own.ravel(order="F") for own in np.meshgrid(*axes, indexing="ij")]


def _rows(fitted: Fitted, block: SmoothBlock, kept: Ints, observed: Observed) -> pd.DataFrame:
    call, spec, used = block.term.smooth, fitted.spec, fitted.used_columns(block.term.columns)
    assert call is not None
    evaluator = Evaluator(used.columns, used.count, used.positions, spec.constants)
    rows = pd.DataFrame(dict(zip("xyz", evaluator.smooth_arguments(call), strict=False)))
    if len(call.arguments) == 1:
        units = observed.per_unit() if fitted.has_note(SPANS) else observed
        sample, slope = units.sample, units.outcome.link.slope(units.eta, units.outcome.exposure)
        slope = np.copysign(np.maximum(np.abs(slope), _LEAST_SLOPE), slope)
        own_part = sample.design.select(kept).times(fitted.estimate.coef[kept])
        rows["residual"] = own_part + (sample.events / sample.trials - units.probability) / slope
        rows["weight"] = sample.weighted(slope**2 / np.maximum(units.variance_of_share, _LEAST_SLOPE))
    if block.term.by is None:
        return rows
    factor = values_of(spec, evaluator, [block.term.by])[block.term.by.label]
    return rows[pd.Categorical.from_codes(factor.codes, factor.levels) == block.level]  # type: ignore[union-attr]
