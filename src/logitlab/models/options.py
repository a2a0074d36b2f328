"""The options of a fit, checked once."""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any

from logitlab.arguments import name_or_number, require_choice, require_flag, require_fraction
from logitlab.design.formula import Formula
from logitlab.design.sample import Sample
from logitlab.design.used_rows import Roles, read_advance
from logitlab.errors import OptionError
from logitlab.messages import keyword
from logitlab.models.estimate import Estimate
from logitlab.models.families.binomial import Binomial
from logitlab.models.families.family import Family
from logitlab.models.methods.method import Method
from logitlab.models.methods.ml import MaximumLikelihood
from logitlab.models.multilevel.likelihood import default_method
from logitlab.models.population import FAIR_SAMPLE, KnownPrevalence, Population
from logitlab.models.robust import SANDWICHES, Cluster
from logitlab.models.smoothing.reml import Reml
from logitlab.models.tables import FAMILIES, METHODS
from logitlab.numerics.likelihood.links import LINKS, Link, link_named
from logitlab.reading.cells import label
from logitlab.reading.missing import codes_as_written, read_codes
from logitlab.wording import listing, quoted

_DEFAULT_METHOD = MaximumLikelihood()


@dataclass(frozen=True)
class Options:
    """A fit's options. Unless `method_given`, the formula settles the method. `survival` is None if it was not said."""

    roles: Roles
    link_name: str = "logit"
    method: Method = _DEFAULT_METHOD
    method_given: bool = False
    robust: str | Cluster | None = None
    prevalence: float | None = None
    family: Family = field(default_factory=Binomial)
    survival: bool | None = None
    subset: str | None = None
    missing: tuple[str, ...] | None = None
    small_sample: bool = True
    matched: bool | None = None

    @property
    def link(self) -> Link:
        return link_named(self.link_name, bool(self.survival))

    @property
    def population(self) -> Population:
        return FAIR_SAMPLE if self.prevalence is None else KnownPrevalence(self.prevalence)

    def for_refits(self, estimate: Estimate) -> "Options":
        """For refits of which only the estimates are used, by the same approximation as this one."""
        return replace(self, method=self.method.for_refits(estimate), robust=None, small_sample=False)

    def with_method(self, method: Method, *, quasi: bool | None = None) -> "Options":
        roles = self.roles if quasi is None else replace(self.roles, quasi=quasi)
        return replace(self, roles=roles, method=method, method_given=True)

    def as_arguments(self) -> dict[str, Any]:
        """The arguments of `fit` that give these options, without those that have their defaults."""
        arguments = {
            "event": self.roles.event,
            "trials": self.roles.trials,
            "weights": self.roles.weights,
            "family": None if self.family.name == Binomial.name else self.family.name,
            "link": None if self.link_name == "logit" else self.link_name,
            "method": self.method if self.method_given else None,
            "dispersion": "quasi" if self.roles.quasi else None,
            "interval": self.roles.interval,
            "survival": self.survival,
            "advance": dict(self.roles.advance) or None,
            "prevalence": self.prevalence,
            "robust": self.robust,
            "subset": self.subset,
            "missing": None if self.missing is None else codes_as_written(self.missing),
            "small_sample": None if self.small_sample else False,
            "matched": self.matched,
        }
        return {name: value for name, value in arguments.items() if value is not None}


def read_options(
    *,
    event: object = None,
    trials: Any = None,
    weights: Any = None,
    family: str = "binomial",
    link: str = "logit",
    method: Any = None,
    dispersion: str = "binomial",
    interval: Any = None,
    survival: Any = None,
    advance: Any = None,
    prevalence: float | None = None,
    robust: Any = None,
    subset: Any = None,
    missing: Any = None,
    small_sample: Any = True,
    matched: Any = None,
) -> Options:
    """Check the arguments of `fit`."""
    require_choice("family", family, tuple(FAMILIES))
    require_choice("link", link, tuple(LINKS))
    require_choice("dispersion", dispersion, ("binomial", "quasi"))
    if weights is not None and not isinstance(weights, str):
        raise OptionError(
            f"{keyword('weights')} takes the name of a column. Add the weights to the table, and give their name."
        )
    if subset is not None and not isinstance(subset, str):
        raise OptionError(f"{keyword('subset')} takes a condition as text, as in {keyword('subset', 'dose > 0')}.")
    if (
        robust is not None
        and not isinstance(robust, Cluster)
        and not (isinstance(robust, str) and robust in SANDWICHES)
    ):
        raise OptionError(
            f'{keyword("robust")} must be "HC0", "HC1", "HC3" or ll.Cluster(column), not {quoted(robust)}.'
        )
    if survival is not None and interval is None:
        raise OptionError(
            f"{keyword('survival')} says how the event depends on time, so it needs {keyword('interval')}. Give that "
            "too."
        )
    chosen, distribution = _read_method(method), FAMILIES[family]()
    roles = Roles(
        None if event is None else label(event),
        name_or_number("trials", trials),
        weights,
        name_or_number("interval", interval),
        robust.column if isinstance(robust, Cluster) else chosen.cluster_column,
        dispersion == "quasi",
        distribution.continuous,
        advance=read_advance(advance),
    )
    options = Options(
        roles,
        link,
        chosen,
        method_given=method is not None,
        robust=robust,
        prevalence=None if prevalence is None else require_fraction("prevalence", prevalence),
        family=distribution,
        survival=None if survival is None else require_flag("survival", survival),
        subset=subset,
        missing=read_codes(missing),
        small_sample=require_flag("small_sample", small_sample),
        matched=None if matched is None else require_flag("matched", matched),
    )
    _require_options_to_suit_family(options)
    if roles.advance:
        _require_options_to_suit_advance(options)
    return options


def _require_options_to_suit_family(options: Options) -> None:
    family, named = options.family, keyword("family", options.family.name)
    if family.has_parameters and not options.method.fits_any_family:
        raise OptionError(
            f"A fit by {options.method.title} cannot estimate the precision of {named}. Leave out {keyword('method')}; "
            f"or keep it, leave out {keyword('family')}, and allow for extra variation with "
            f"{keyword('dispersion', 'quasi')} or a group term."
        )
    if family.has_parameters and options.roles.quasi:
        raise OptionError(f"{named} already estimates the extra variation. Leave out {keyword('dispersion')}.")
    if not family.independent_trials and options.prevalence is not None:
        raise OptionError(
            f"{keyword('prevalence')} corrects for sampling events and non-events apart, which the rows of {named} "
            "cannot have been. Leave one of them out."
        )
    if family.continuous and options.roles.interval is not None:
        raise OptionError(
            f"{keyword('interval')} is for the risk of an event over time, and {named} describes a measured share. "
            "Use the time as a predictor."
        )


def _require_options_to_suit_advance(options: Options) -> None:
    advance = keyword("advance")
    if options.roles.interval is None:
        raise OptionError(f"{advance} moves predictors within an interval, so it needs {keyword('interval')} too.")
    obstacles = {
        keyword("family", options.family.name): options.family.name != Binomial.name,
        keyword("prevalence"): options.prevalence is not None,
    }
    for option, is_given in obstacles.items():
        if is_given:
            raise OptionError(f"{advance} cannot go with {option}. Leave one of them out.")
    if not options.method.follows_advance:
        raise OptionError(
            f"A fit by {options.method.title} cannot follow {advance} within an interval. Leave out "
            f"{keyword('method')}, or {advance}. Dependent rows can have a group term or {keyword('cluster', 'site')}."
        )


def _read_method(method: Any) -> Method:
    if method is None or isinstance(method, Method):
        return method or _DEFAULT_METHOD
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]()
    raise OptionError(
        f"{keyword('method')} must be {listing(map(quoted, METHODS), most=20, last='or')}, or an object such as "
        f"ll.Ridge(1.0), not {quoted(method)}."
    )


def options_of_method(name: str) -> set[str]:
    """The options that the method of this name takes; none if there is no such method."""
    return set(inspect.signature(METHODS[name]).parameters) if name in METHODS else set()


def _require_options_to_suit_smooths(options: Options, method: Method, smooth: str, sample: Sample) -> None:
    fixed_curve = "write a curve of fixed flexibility, such as ns(x, 4)"
    if not method.with_smooths:
        raise OptionError(
            f"A fit by {method.title} cannot have smooths such as {smooth}. Leave out {keyword('method')}, or "
            f"{fixed_curve}."
        )
    if options.robust is not None:
        raise OptionError(
            f"{keyword('robust')} cannot go with smooths such as {smooth}, whose smoothness rests on the likelihood. "
            f"Allow for dependence with a group term or {keyword('dispersion', 'quasi')}, or {fixed_curve}."
        )
    if options.population.weighs_classes(sample, options.link):
        raise OptionError(
            f"With smooths such as {smooth}, {keyword('prevalence')} needs the logit link, an intercept and no "
            f"{keyword('interval')}. Use those, or {fixed_curve}."
        )


def with_settled_method(options: Options, formula: Formula, sample: Sample) -> Options:
    """The options with the method that was asked for, or with the default for this model."""
    method = options.method if options.method_given else _DEFAULT_METHOD
    method = _DEFAULT_METHOD if method == Reml() else method
    if formula.groups and method.plain_likelihood:
        method = default_method(sample, options.family)
    if formula.smooths and options.roles.advance:
        raise OptionError(
            f"{keyword('advance')} cannot go with smooths such as {formula.smooths[0].label}. Write a curve of fixed "
            "flexibility, such as ns(age, 3)."
        )
    if formula.smooths:
        method = Reml() if method.plain_likelihood else method
        _require_options_to_suit_smooths(options, method, formula.smooths[0].label, sample)
    takes_sandwich = method.takes_sandwich and not formula.groups
    if options.robust is not None and not takes_sandwich:
        raise OptionError(
            f"{keyword('robust')} is for fits by maximum likelihood, Firth's method or ridge, without group terms. "
            "The other methods have their own allowance for dependence, so leave it out."
        )
    if not takes_sandwich and options.population.weighs_classes(sample, options.link):
        raise OptionError(
            f"With group terms, GEE or Bayes, {keyword('prevalence')} needs the logit link, an intercept and no "
            f"{keyword('interval')}. Use those, or fit without group terms and with {keyword('cluster', 'plot')}."
        )
    if formula.groups and not method.with_groups:
        raise OptionError(
            f"A fit by {method.title} cannot have group terms such as {formula.groups[0].text}. Remove them, or leave "
            f"out {keyword('method')}; under separation, use {keyword('method', 'bayes')}."
        )
    if not formula.groups and not method.without_groups:
        raise OptionError(
            f"{keyword('method', method.name)} needs a group term such as (1 | plot). Add one, or leave out "
            f"{keyword('method')}."
        )
    if method is options.method:
        return options
    return replace(options, method=method, method_given=False)
