"""The options of a fit, checked once, and the table of methods."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from logitlab.design.formula import Formula
from logitlab.design.sample import Sample
from logitlab.design.used_rows import Roles
from logitlab.errors import OptionError, listing, quoted, require_choice, require_fraction
from logitlab.models.bayes.method import Bayes
from logitlab.models.estimate import Estimate
from logitlab.models.methods.firth import Firth
from logitlab.models.methods.gee import Gee
from logitlab.models.methods.method import Published
from logitlab.models.methods.ml import MaximumLikelihood
from logitlab.models.multilevel.likelihood import Laplace, Quadrature, default_method
from logitlab.models.multilevel.quasi import Mql, Pql
from logitlab.models.penalties.ridge import Ridge
from logitlab.models.prevalence import needs_weights
from logitlab.models.robust import KINDS, Cluster
from logitlab.numerics.likelihood.links import LINKS, Link
from logitlab.reading.cells import label

AnyMethod = MaximumLikelihood | Firth | Ridge | Quadrature | Laplace | Mql | Pql | Gee | Bayes | Published
_NAMED: list[AnyMethod] = [
    MaximumLikelihood(),
    Firth(),
    Quadrature(),
    Laplace(),
    Mql(1),
    Mql(2),
    Pql(1),
    Pql(2),
    Bayes(),
]
METHODS = {method.name: method for method in _NAMED}


@dataclass(frozen=True)
class Options:
    """A fit's options. `method` is None until the formula has settled the default."""

    roles: Roles
    link_name: str = "logit"
    method: AnyMethod | None = None
    robust: str | Cluster | None = None
    prevalence: float | None = None

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]


def read_options(
    *,
    event: object = None,
    trials: Any = None,
    weights: Any = None,
    link: str = "logit",
    method: Any = None,
    dispersion: str = "binomial",
    interval: Any = None,
    prevalence: float | None = None,
    robust: Any = None,
) -> Options:
    """Check the arguments of `fit`."""
    require_choice("link", link, tuple(LINKS))
    require_choice("dispersion", dispersion, ("binomial", "quasi"))
    if weights is not None and not isinstance(weights, str):
        raise OptionError("weights= takes the name of a column. Add the weights to the table, and give their name.")
    if robust is not None and not isinstance(robust, Cluster) and not (isinstance(robust, str) and robust in KINDS):
        raise OptionError(f'robust= must be "HC0", "HC1", "HC3" or ll.Cluster(column), not {quoted(robust)}.')
    roles = Roles(
        None if event is None else label(event),
        name_or_number("trials", trials),
        weights,
        name_or_number("interval", interval),
        robust.column if isinstance(robust, Cluster) else getattr(method, "cluster", None),
        dispersion == "quasi",
    )
    share = None if prevalence is None else require_fraction("prevalence", prevalence)
    return Options(roles, link, _read_method(method), robust, share)


def name_or_number(option: str, value: Any) -> str | float | None:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < float("inf"):
        raise OptionError(f"{option}= takes the name of a column, or one positive number for all rows.")
    return float(value)


def _read_method(method: Any) -> AnyMethod | None:
    if method is None or isinstance(method, AnyMethod):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]
    raise OptionError(
        f"method= must be {listing(map(quoted, METHODS), most=20, last='or')}, or an object such as ll.Ridge(1.0), "
        f"not {quoted(method)}."
    )


def with_fixed_nodes(options: Options, estimate: Estimate) -> Options:
    """Options under which refits use the same approximation as this estimate."""
    return replace(options, method=Quadrature(estimate.nodes)) if isinstance(options.method, Quadrature) else options


def with_seed(options: Options, seed: int) -> Options:
    """Options under which refits repeat exactly."""
    return replace(options, method=replace(options.method, seed=seed)) if isinstance(options.method, Bayes) else options


def choose_method(options: Options, formula: Formula, sample: Sample) -> AnyMethod:
    """The method asked for, or the default for this model."""
    method = options.method
    plain = not formula.groups and (method is None or isinstance(method, MaximumLikelihood | Firth | Ridge))
    if options.robust is not None and not plain:
        raise OptionError(
            "robust= is for fits by maximum likelihood, Firth's method or ridge, without group terms. The other "
            "methods have their own allowance for dependence, so leave it out."
        )
    if options.prevalence is not None and needs_weights(sample, options.link) and not plain:
        raise OptionError(
            "With group terms, GEE or Bayes, prevalence= needs the logit link, an intercept and no interval=. "
            "Use those, or fit without group terms and with robust=ll.Cluster(column)."
        )
    if formula.groups and (method is None or method.name == "ml"):
        return default_method(sample)
    method = method or METHODS["ml"]
    if formula.groups and not method.with_groups:
        raise OptionError(
            f"A fit by {method.title} cannot have group terms such as {formula.groups[0].text}. Remove them, or leave "
            'out method=; under separation, use method="bayes".'
        )
    if not formula.groups and not method.without_groups:
        raise OptionError(
            f'method="{method.name}" needs a group term such as (1 | plot). Add one, or leave out method=.'
        )
    return method
