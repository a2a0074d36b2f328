"""Reading the rows to predict, and moving them through an interval."""

from logitlab.design.spec import ANY_VALUE, Labelled, Measured
from logitlab.models.fitted import Fitted
from logitlab.present.standalone import labels
from logitlab.present.standalone.arithmetic import (
    MISSING,
    Axis,
    Expression,
    Input,
    Interval,
    Number,
    Step,
    Total,
    apply,
    product_of,
    sum_of,
    where,
)
from logitlab.present.standalone.labels import Labels
from logitlab.present.standalone.variables import Variables
from logitlab.reading.missing import numeric_codes

# Under `advance=` each unit of time is a term of a sum, so a longer interval gets no prediction.
MOST_UNITS = 5000
# As in a fit, an interval that passes a whole number by no more than this gets no further unit.
_ROUNDING = 1e-9


def only_where(title: str, conditions: list[Expression]) -> Expression:
    """1 where all the conditions hold, and otherwise missing."""
    if not conditions:
        return Number(1.0)
    return Step(title, where(product_of(title, conditions), 1, MISSING))


class NewRows:
    """The user's rows, read and turned into the formula's variables. `usable` is 1, or else missing."""

    def __init__(self, fitted: Fitted) -> None:
        self._spec, self._codes = fitted.spec, numeric_codes(fitted.options.missing or ())
        self._conditions: list[Expression] = []
        self._columns = {name: self._read(name, source) for name, source in fitted.spec.sources.items()}
        self.interval: Interval | None = None
        self.time: Expression | None = None
        if fitted.is_timed:
            column = fitted.options.roles.interval
            self.interval = Interval(column if isinstance(column, str) else None)
            self.time = self._present(Step("time", self.interval))
            self._conditions.append(apply(">", self.time, 0))
        self._steps = {name: step for name, step in fitted.options.roles.advance if step and name in self._columns}
        self.unit = self._units() if self._steps else None
        self.variables = Variables(fitted.spec, self._columns if self.unit is None else self._after(self.unit))
        conditions = self._conditions + self.variables.conditions
        at_start = only_where("usable", [own for own in conditions if not own.axes])
        self.usable = at_start * only_where("usable in this unit", [own for own in conditions if own.axes])

    def _units(self) -> Axis:
        """The units of time in each row's interval, of which the last may be a part."""
        assert self.time is not None
        is_usual = apply("&", apply(">", self.time, 0), apply("<=", self.time, MOST_UNITS))
        self._conditions.append(is_usual)
        count = apply("pmax", apply("ceiling", self.time - _ROUNDING), 1)
        return Axis("unit of time", Step("number of units", where(is_usual, count, MISSING)))

    def _after(self, units: Expression) -> dict[str, Expression | Labels]:
        """The columns, so many units after the start."""
        return {
            name: Step(f"{name}, advanced", value + units * self._steps[name])
            if name in self._steps and isinstance(value, Expression)
            else value
            for name, value in self._columns.items()
        }

    def over_time(self, log_survival: Expression) -> Expression:
        """That of a whole interval, from that of one unit."""
        assert self.time is not None
        if self.unit is None or self.unit not in log_survival.axes:
            return log_survival * self.time
        share = Step("share of the unit", apply("pmin", self.time - self.unit, 1))
        is_past = apply(">=", self.unit, self.unit.count)
        return Total("log of survival", where(is_past, 0, log_survival * share), self.unit)

    def _read(self, name: str, source: Measured | Labelled) -> Expression | Labels:
        if isinstance(source, Labelled):
            place = labels.read_place(name, source.levels)
            self._conditions.append(apply(">", place, 0))
            return labels.of_places(name, place, source.levels)
        if name in self._spec.formula.date_columns:
            return self._present(Step(f"{name}: day of the year", apply("day_of_year", Input(name))))
        return self._present(Step(f"{name}: value", apply("number", Input(name))))

    def _present(self, value: Expression) -> Expression:
        self._conditions += [apply("finite", value), *(apply("!=", value, code) for code in self._codes)]
        return value

    def outside(self) -> Expression:
        ends = [self._columns] if self.unit is None else [self._columns, self._after(self.unit.count - 1)]
        flags = [
            apply("indicator", apply("|", apply("<", value, source.low), apply(">", value, source.high)))
            for columns in ends
            for name, source in self._spec.sources.items()
            if isinstance(source, Measured) and source != ANY_VALUE and isinstance(value := columns[name], Expression)
        ]
        return sum_of("outside the data", flags)
