"""The arguments that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.errors import OptionError

Data = Annotated[str, Parameter(help="A CSV, xlsx, xls, ods or Parquet file, or example:NAME.")]
Formula = Annotated[str, Parameter(help='The model in R\'s notation, in quotes: "dead ~ log(dose) + sex".')]
SavedModel = Annotated[str, Parameter(help="A model that `logitlab fit --save` wrote.")]
Level = Annotated[float, Parameter(help="The level of the limits.")]
Seed = Annotated[int | None, Parameter(help="Makes the random part repeat exactly.")]


def number_or_text(text: str | None) -> str | float | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True, kw_only=True)
class Reading:
    sheet: Annotated[str | None, Parameter(help="A workbook's sheet, by name or number.")] = None
    missing: Annotated[
        list[str] | None,
        Parameter(
            help="A text or number that means missing, in place of NA. May be repeated.", allow_leading_hyphen=True
        ),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(help="The decimal mark, if it is in doubt.")] = None

    def read(self, data: str, keep_codes: bool = False) -> Any:
        from logitlab.reading.table import Table, read_file

        if data.startswith("example:"):
            return Table(ll.example(data.removeprefix("example:")))
        return read_file(data, self.sheet, self.missing, self.decimal, keep_codes)


@Parameter(name="*", group="The response")
@dataclass(frozen=True, kw_only=True)
class Response:
    event: Annotated[str | None, Parameter(help="The value of the response to model.")] = None
    trials: Annotated[str | None, Parameter(help="For counts or proportions: the column of trials, or a number.")] = (
        None
    )
    weights: Annotated[str | None, Parameter(help="The column that says how often each row occurred.")] = None
    link: Annotated[Literal["logit", "probit", "cloglog"], Parameter(help="The link function.")] = "logit"
    interval: Annotated[str | None, Parameter(help="The time each row was exposed: a column, or a number.")] = None

    @property
    def options(self) -> dict[str, Any]:
        return vars(self) | {"trials": number_or_text(self.trials), "interval": number_or_text(self.interval)}


@Parameter(name="*", group="The method")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    method: Annotated[str | None, Parameter(help="ml, firth or ridge.")] = None
    dispersion: Annotated[Literal["binomial", "quasi"], Parameter(help="quasi estimates the scale.")] = "binomial"
    flic: Annotated[bool | None, Parameter(help="firth: correct the intercept.")] = None
    penalty: Annotated[float | None, Parameter(help="ridge: the penalty.")] = None

    @property
    def options(self) -> dict[str, Any]:
        return {"method": self._method(), "dispersion": self.dispersion}

    def _method(self) -> Any:
        given = {name: value for name in ("flic", "penalty") if (value := getattr(self, name)) is not None}
        makers: dict[str, tuple[Any, tuple[str, ...]]] = {
            "firth": (ll.Firth, ("flic",)),
            "ridge": (lambda penalty=1.0: ll.Ridge(penalty), ("penalty",)),
        }
        make, own = makers.get(self.method or "", (lambda: self.method, ()))
        for name in given.keys() - own:
            owners = " or ".join(method for method, (_, names) in makers.items() if name in names)
            raise OptionError(f"--{name} belongs to --method {owners}. Add that, or leave --{name} out.")
        return make(**given)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Model:
    """Everything that goes from a file and a formula to a fit."""

    reading: Reading = Reading()
    response: Response = Response()
    fitting: Fitting = Fitting()

    def fit(self, formula: str, data: Any) -> "ll.Fit":
        table = self.reading.read(data) if isinstance(data, str) else data
        return ll.fit(formula, table, **self.response.options, **self.fitting.options)
