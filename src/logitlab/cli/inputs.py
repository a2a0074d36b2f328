"""The arguments that several commands share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import logitlab as ll
from logitlab.errors import OptionError

Data = Annotated[
    str, Parameter(help="A CSV, xlsx, xls, ods or Parquet file, a folder of Parquet files, or example:NAME.")
]
Formula = Annotated[str, Parameter(help='The model in R\'s notation, in quotes: "dead ~ log(dose) + sex".')]
SavedModel = Annotated[str, Parameter(help="A model that `logitlab fit --save` wrote.")]
Level = Annotated[float, Parameter(help="The level of the limits.")]
Per = Annotated[list[str] | None, Parameter(help="The step of an odds ratio: NAME=STEP. May be repeated.")]
At = Annotated[list[str] | None, Parameter(help="Hold a predictor at a value: NAME=VALUE. May be repeated.")]
Seed = Annotated[int | None, Parameter(help="Makes the random part repeat exactly.")]
# The options that belong to some methods only.
_METHOD_OPTIONS = ("flic", "penalty", "nodes", "reml", "correlation", "draws", "chains", "prior")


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
            help='A text or number that means missing. May be repeated. "" says that nothing else does, not even NA.',
            allow_leading_hyphen=True,
        ),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(help="The decimal mark, if it is in doubt.")] = None
    encoding: Annotated[
        str | None, Parameter(help="That of a text file, if it is not UTF-8, UTF-16 or Windows-1252: cp1251.")
    ] = None

    def for_model(self, fit: "ll.Fit") -> "Reading":
        """For rows that a saved model is used on: if its own data had NA as a label, so do they."""
        from logitlab.api.fields import predictor_of
        from logitlab.reading.missing import NOTHING_ELSE

        if NOTHING_ELSE not in (predictor_of(fit).options.missing or ()):
            return self
        return replace(self, missing=[*(self.missing or ()), NOTHING_ELSE])

    def read(self, data: str, keep_codes: bool = False, as_typed: bool = False, folders: bool = False) -> Any:
        from logitlab.reading.missing import read_codes
        from logitlab.reading.table import Table, read_file

        if data.startswith("example:"):
            return Table(ll.example(data.removeprefix("example:")))
        missing = read_codes(self.missing) or ()
        return read_file(data, self.sheet, missing, self.decimal, self.encoding, keep_codes, as_typed, folders)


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
    survival: Annotated[
        bool | None, Parameter(negative="--no-survival", help="With --interval: the event is surviving it, or is not.")
    ] = None
    matched: Annotated[
        bool | None, Parameter(negative="--no-matched", help="The rows are matched sets for strata(), or are not.")
    ] = None

    @property
    def options(self) -> dict[str, Any]:
        return vars(self) | {"trials": number_or_text(self.trials), "interval": number_or_text(self.interval)}


@Parameter(name="*", group="The method")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    method: Annotated[
        str | None,
        Parameter(help="ml, reml, firth, ridge, quadrature, ep, laplace, mql1, mql2, pql1, pql2, gee or bayes."),
    ] = None
    dispersion: Annotated[Literal["binomial", "quasi"], Parameter(help="quasi estimates the scale.")] = "binomial"
    prevalence: Annotated[
        float | None, Parameter(help="The event's share of the population, for a balanced sample.")
    ] = None
    robust: Annotated[Literal["HC0", "HC1", "HC3"] | None, Parameter(help="Sandwich standard errors.")] = None
    flic: Annotated[bool | None, Parameter(help="firth: correct the intercept.")] = None
    penalty: Annotated[float | None, Parameter(help="ridge: the penalty.")] = None
    nodes: Annotated[int | None, Parameter(help="quadrature: a fixed number of nodes.")] = None
    reml: Annotated[bool | None, Parameter(help="mql and pql: restricted estimation (RIGLS).")] = None
    cluster: Annotated[str | None, Parameter(help="The column of clusters, for gee or for clustered errors.")] = None
    correlation: Annotated[Literal["exchangeable", "independence"] | None, Parameter(help="gee: within clusters.")] = (
        None
    )
    draws: Annotated[int | None, Parameter(help="bayes: draws kept from each chain.")] = None
    chains: Annotated[int | None, Parameter(help="bayes: the number of chains.")] = None
    prior: Annotated[
        str | None,
        Parameter(help='bayes: "normal(0, 1)" for every coefficient, or "dose ~ normal(0, 1); sd ~ normal(0, 2)".'),
    ] = None
    small_sample: Annotated[
        bool, Parameter(negative="--no-small-sample", help="Limits and tests allow for few groups, clusters or cases.")
    ] = True
    seed: Seed = None

    @property
    def options(self) -> dict[str, Any]:
        robust: Any = self.robust
        if self.cluster is not None and "cluster" not in self._method_takes:
            if robust is not None:
                raise OptionError("--robust and --cluster are two kinds of standard error. Give one of them.")
            robust = ll.Cluster(self.cluster)
        return {
            "method": self._method(),
            "dispersion": self.dispersion,
            "prevalence": self.prevalence,
            "robust": robust,
            "small_sample": self.small_sample,
        }

    @property
    def _method_takes(self) -> set[str]:
        from logitlab.models.options import options_of_method

        return options_of_method((self.method or "").lower())

    def _method(self) -> Any:
        from logitlab.models.options import options_of_method
        from logitlab.models.tables import METHODS

        name, takes = (self.method or "").lower(), self._method_takes
        given = {option: value for option in _METHOD_OPTIONS if (value := getattr(self, option)) is not None}
        for option in sorted(given.keys() - takes):
            owners = " or ".join(owner for owner in METHODS if option in options_of_method(owner))
            raise OptionError(f"--{option} belongs to --method {owners}. Add that, or leave it out.")
        if "cluster" in takes and self.cluster is None:
            raise OptionError(f"--method {name} needs --cluster, the column that says which rows belong together.")
        given |= {option: getattr(self, option) for option in takes & {"cluster", "seed"}}
        return METHODS[name](**given) if name in METHODS else self.method


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Model:
    """Everything that goes from a file and a formula to a fit."""

    reading: Reading = Reading()
    response: Response = Response()
    fitting: Fitting = Fitting()
    advance: Annotated[
        list[str] | None,
        Parameter(help="With --interval: a column that grows by so much in each unit of time, as in age=1."),
    ] = None
    subset: Annotated[str | None, Parameter(help='Use only the rows that meet a condition: "dose > 0".')] = None
    family: Annotated[
        str, Parameter(help="binomial; betabinomial for overdispersed counts; beta for percentages without trials.")
    ] = "binomial"
    scheduler: Annotated[str | None, Parameter(help="For a folder of Parquet files: a Dask scheduler's address.")] = (
        None
    )

    def fit(self, formula: str, data: Any) -> "ll.Fit":
        from logitlab.reading.partitions import on_cluster

        in_folder = isinstance(data, str) and os.path.isdir(data)
        if self.scheduler is not None and not in_folder:
            raise OptionError("--scheduler applies to a folder of Parquet files. Give one, or leave it out.")
        if in_folder and self.reading != Reading(missing=self.reading.missing):
            raise OptionError(
                "--sheet, --decimal and --encoding do not apply to a folder of Parquet files. Leave them out."
            )
        table = self.reading.read(data) if isinstance(data, str) and not in_folder else data
        with on_cluster(self.scheduler):
            return ll.fit(
                formula,
                table,
                subset=self.subset,
                advance=assignments("advance", self.advance, float),
                missing=self.reading.missing,
                family=self.family,
                **self.response.options,
                **self.fitting.options,
            )


def numbers(option: str, texts: list[str]) -> list[float]:
    """Numbers given apart by spaces or commas."""
    try:
        return [float(part) for part in ",".join(texts).split(",")]
    except ValueError as error:
        raise OptionError(f"--{option} takes numbers such as 0.1,0.5, not {' '.join(texts)!r}.") from error


def assignments(option: str, texts: list[str] | None, convert: Callable[[str], Any] = str) -> dict[str, Any] | None:
    """NAME=VALUE pairs as a dict. Values apart by commas, or a name given twice, make a list."""
    values: dict[str, list[Any]] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        try:
            values.setdefault(name.strip(), []).extend(map(convert, value.split(",")))
        except ValueError:
            equals = ""
        if not equals:
            raise OptionError(f"--{option} takes NAME=VALUE, as in --{option} temp=20, not {text!r}.")
    return {name: own[0] if len(own) == 1 else own for name, own in values.items()} or None
