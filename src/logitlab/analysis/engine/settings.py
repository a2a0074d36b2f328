"""The values of predictors that a call is given, or chooses, and how it shows them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from logitlab.design.columns import Column, Factor
from logitlab.design.expressions import Evaluator
from logitlab.design.formula import columns_of
from logitlab.design.functions import LOGARITHMS
from logitlab.design.spec import ANY_VALUE, DesignSpec, Labelled, Measured, levels_of, values_of
from logitlab.design.syntax import is_call
from logitlab.errors import DataError, NotApplicableError, OptionError
from logitlab.messages import keyword
from logitlab.models.fitted import Fitted
from logitlab.numerics.arrays import Floats
from logitlab.reading.cells import label
from logitlab.wording import listing, quoted, suggestion

# For each predictor, the values to use: numbers, or levels as their labels.
Settings = dict[str, list[Any]]


def predictor_named(spec: DesignSpec, name: Any, option: str) -> str:
    """The column meant by a name, which may also be a variable of the formula such as `factor(year)`."""
    if isinstance(name, str):
        if name in spec.sources:
            return name
        columns = columns_of(node for node in spec.formula.variables if node.label == name)
        if len(columns) == 1:
            return columns[0]
    if isinstance(name, list | tuple):
        raise OptionError(f"{option} takes one name here, and not a list.")
    raise OptionError(
        f"{option} names {quoted(name)}, which is not a predictor of this model.{suggestion(str(name), spec.sources)} "
        f"The predictors are {listing(spec.sources, most=15) or 'none'}."
    )


def require_to_vary_within_sets(spec: DesignSpec, name: str) -> None:
    if name in spec.between_sets:
        raise NotApplicableError(
            f"{name} is the same in all rows of a set, so its own effect cannot be estimated. If it interacts with "
            f"another predictor, ask for that one with {keyword('by', name)}.",
            "constant_within_sets",
            columns=[name],
        )


def range_of(spec: DesignSpec, name: str, option: str = "at") -> Measured:
    """The fitted range of a numeric predictor."""
    source = spec.sources[name]
    if not isinstance(source, Measured) or levels_of(spec, name) is not None:
        raise OptionError(f"{name} is a factor, and this needs a numeric predictor.")
    if source == ANY_VALUE:
        raise OptionError(
            f"The usual values of {name} are not known. Give them in {keyword(option)}, or ranges= in "
            "from_coefficients."
        )
    return source


def read_settings(spec: DesignSpec, at: Mapping[str, Any] | None) -> Settings:
    """Check `at=`, which gives each predictor a value or a list of them."""
    if at is not None and not isinstance(at, Mapping):
        raise OptionError(f'{keyword("at")} maps predictors to values, as in at={{"temp": 20}}.')
    settings = {}
    for key, given in (at or {}).items():
        name, values = (
            predictor_named(spec, key, keyword("at")),
            list(given) if pd.api.types.is_list_like(given) else [given],
        )
        levels = levels_of(spec, name)
        if levels is None:
            settings[name] = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float).tolist()
            if not values or not np.isfinite(settings[name]).all():
                raise OptionError(f"{keyword('at')} must give {name} finite numbers, not {quoted(given)}.")
        else:
            wanted = Factor(np.arange(len(values), dtype=np.int32), tuple(map(label, values)))
            codes = wanted.on_levels(tuple(map(label, levels))).codes
            if not values or codes.min() < 0:
                raise OptionError(
                    f"{keyword('at')} gives {name} the value {quoted(given)}; its levels are "
                    f"{listing(map(label, levels))}."
                )
            settings[name] = [levels[code] for code in codes]
    return settings


def held_value(spec: DesignSpec, name: str) -> Any:
    """A numeric predictor's mean, or a factor's reference level."""
    levels = levels_of(spec, name)
    return range_of(spec, name).mean if levels is None else levels[0]


def typical_values(fitted: Fitted, name: str) -> list[Any]:
    """A factor's levels; a numeric predictor's values if it has up to three, or else its quartiles, rounded."""
    if (levels := levels_of(fitted.spec, name)) is not None:
        return levels
    source = range_of(fitted.spec, name)
    if few := fitted.typical.few_values(name):
        return list(few)
    if classes := classes_of(fitted.spec, name):
        return list(classes.values())
    width = source.high - source.low
    values = np.array(fitted.typical.quartiles(name) or source.low + width * np.array([0.25, 0.5, 0.75]))
    digits = 1 - int(np.floor(np.log10(np.ptp(values) or width or 1.0)))
    return list(dict.fromkeys(np.clip(values.round(digits), source.low, source.high).tolist()))


def classes_of(spec: DesignSpec, name: str) -> dict[str, float]:
    """If a numeric predictor enters only through classes, as by cut(): each class's name, and a value within it."""
    source, nodes = spec.sources[name], [node for node in spec.formula.variables if name in node.columns]
    only_classes = all(spec.shapes[node.label].is_factor and node.columns == (name,) for node in nodes)
    if not only_classes or not isinstance(source, Measured) or source == ANY_VALUE or levels_of(spec, name) is not None:
        return {}
    spaced = np.linspace(source.low, source.high, _CLASS_PROBES)
    probes = np.unique(np.clip([float(f"{value:.6g}") for value in spaced], source.low, source.high))
    members = defaultdict(list)
    for probe in probes.tolist():
        with suppress(DataError):  # No fitted row was in that class.
            factors = values_of(spec, Evaluator({name: np.array([probe])}, 1, constants=spec.constants), nodes)
            members[", ".join(str(value_at(factor, 0)) for factor in factors.values())].append(probe)
    return {title: values[len(values) // 2] for title, values in members.items()} if len(members) > 1 else {}


def two_values(fitted: Fitted, name: str) -> list[float] | None:
    """Those of a numeric predictor that has just two, whose mean is a value that nothing has."""
    few = fitted.typical.few_values(name) if levels_of(fitted.spec, name) is None else ()
    return list(few) if len(few) == 2 else None


# Over a range wider than this ratio, points are spaced by ratio so that a curve in log(x) is drawn well.
_WIDE_RATIO = 30
_CLASS_PROBES = 401


def is_logarithmic(spec: DesignSpec, name: str) -> bool:
    source = spec.sources[name]
    logged = any(name in node.columns and is_call(node, *LOGARITHMS) for node in spec.formula.variables)
    return logged and isinstance(source, Measured) and 0 < _WIDE_RATIO * source.low < source.high


def values_along(spec: DesignSpec, name: str, count: int) -> Floats:
    source = range_of(spec, name)
    space = np.geomspace if is_logarithmic(spec, name) else np.linspace
    return np.asarray(space(source.low, source.high, count))


def value_at(column: Column, row: int) -> Any:
    return column.levels[column.codes[row]] if isinstance(column, Factor) else float(column[row])


def shown_column(column: Column) -> Any:
    if not isinstance(column, Factor):
        return column
    used = column.without_unused()
    return pd.Series(as_shown(used.levels)).take(used.codes).array


def beside(given: pd.DataFrame, figures: Mapping[str, Any]) -> pd.DataFrame:
    """The user's columns and then ours. One of theirs that has one of our names gets an underscore after it."""
    return given.rename(columns=lambda name: f"{name}_" if name in figures else name).assign(**figures)


def as_column(spec: DesignSpec, name: str, values: Sequence[Any]) -> Column:
    source = spec.sources[name]
    if isinstance(source, Labelled):
        code_of = {level: code for code, level in enumerate(source.levels)}
        return Factor(np.array([code_of[value] for value in values], np.int32), source.levels)
    return np.array(values, dtype=np.float64)


def as_shown(values: Sequence[Any]) -> list[Any]:
    """Values for a table: levels that are plain numbers become numbers again."""
    if all(isinstance(value, str) for value in values):
        numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").tolist()
        if all(pd.notna(number) and label(number) == value for number, value in zip(numbers, values, strict=True)):
            return list(numbers)
    return list(values)


def describe_values(values: Mapping[str, Any], digits: int = 6) -> str:
    def spelled(value: Any) -> str:
        return value if isinstance(value, str) else f"{float(f'{value:.{digits}g}'):.6g}"

    return ", ".join(f"{name} = {spelled(value)}" for name, value in values.items())


def describe_held(values: Mapping[str, Any]) -> str:
    """Values at which predictors are held. Most are means, whose further digits say nothing."""
    return describe_values(values, 4)
