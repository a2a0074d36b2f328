"""The priors that a user can ask for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from logitlab.errors import OptionError
from logitlab.wording import quoted


@dataclass(frozen=True)
class _Law:
    """A distribution for the coefficient of (column - centre) / divisor. None leaves those to the data."""

    centre: float | None = field(default=None, kw_only=True)
    divisor: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for part in fields(self):
            value = getattr(self, part.name)
            if value is not None or not part.kw_only:
                object.__setattr__(self, part.name, _number(part.name, value, part.name in ("scale", "df", "divisor")))


def _number(name: str, value: Any, positive: bool) -> float:
    if isinstance(value, Real) and math.isfinite(value) and (float(value) > 0 or not positive):
        return float(value)
    raise OptionError(f"A prior's {name} must be a {'positive' if positive else 'finite'} number, not {value!r}.")


@dataclass(frozen=True)
class Normal(_Law):
    """A normal prior, for the coefficient of (column - centre) / divisor.

    Parameters
    ----------
    location, scale : float
        The mean and the SD (not the precision, as JAGS has it).
    centre, divisor : float, optional
        By default the column's mean, and twice its SD or, if it has two values, their difference.
        `divisor=1` puts the prior on the coefficient in the column's own units.

    Examples
    --------
    >>> print(ll.Normal(-0.03, 0.01, divisor=1))
    Normal(-0.03, 0.01)
    """

    location: float = 0.0
    scale: float = 2.5
    df = math.inf

    def __str__(self) -> str:
        return f"Normal({self.location:g}, {self.scale:g})"


@dataclass(frozen=True)
class StudentT(_Law):
    """A Student t prior on `df` degrees of freedom. `centre` and `divisor` are as for `Normal`.

    Examples
    --------
    >>> print(ll.StudentT(7, 0, 2.5))
    StudentT(7, 0, 2.5)
    """

    df: float = 3.0
    location: float = 0.0
    scale: float = 2.5

    def __str__(self) -> str:
        return f"StudentT({self.df:g}, {self.location:g}, {self.scale:g})"


@dataclass(frozen=True)
class Cauchy(_Law):
    """A Cauchy prior. `centre` and `divisor` are as for `Normal`.

    Examples
    --------
    >>> print(ll.Cauchy(0, 10))
    Cauchy(0, 10)
    """

    location: float = 0.0
    scale: float = 2.5
    df = 1.0

    def __str__(self) -> str:
        return f"Cauchy({self.location:g}, {self.scale:g})"


Distribution = Normal | StudentT | Cauchy
_BY_WORD = {"normal": Normal, "studentt": StudentT, "student_t": StudentT, "t": StudentT, "cauchy": Cauchy}
_WRITTEN = re.compile(r"\s*(\w+)\s*\(([^()]*)\)\s*")
# Gelman, Jakulin, Pittau and Su (2008).
_SLOPES, _INTERCEPT = Cauchy(0, 2.5), Cauchy(0, 10)
_SD = StudentT(3, 0, 2.5)


@dataclass(frozen=True)
class Prior:
    """All the priors of a model.

    Parameters
    ----------
    slopes, intercept : Normal, StudentT or Cauchy
        The intercept is the linear predictor with every column at its centre.
    terms : dict
        Priors for single coefficients or whole terms, by name.
    sd : Normal, StudentT or Cauchy
        Its positive part is the prior of each group SD. A slope's SD is for the column over its divisor.
    correlation : float
        The shape of the LKJ prior on correlations between a group's effects. 1 is uniform, and more favours zero.

    Examples
    --------
    >>> prior = ll.Prior(slopes=ll.Normal(0, 1), terms={"voc": ll.Normal(-0.03, 0.01, divisor=1)})
    >>> print(prior.intercept)
    Cauchy(0, 10)
    """

    slopes: Distribution = _SLOPES
    intercept: Distribution = _INTERCEPT
    terms: dict[str, Distribution] = field(default_factory=dict, hash=False)
    sd: Distribution = _SD
    correlation: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.terms, Mapping) or not all(isinstance(name, str) for name in self.terms):
            raise OptionError('Priors for single terms go in a dict by name, as in {"dose": ll.Normal(0, 1)}.')
        for name in ("slopes", "intercept", "sd"):
            object.__setattr__(self, name, _read_law(getattr(self, name)))
        object.__setattr__(self, "terms", {name: _read_law(distribution) for name, distribution in self.terms.items()})
        object.__setattr__(self, "correlation", _number("correlation", self.correlation, positive=True))


def read_prior(value: Any) -> Prior:
    """What `prior=` takes: a `Prior`, one distribution for every coefficient, a dict by term, or text."""
    if value is None or isinstance(value, Prior):
        return value or Prior()
    if isinstance(value, Mapping):
        return Prior(terms=dict(value))
    if isinstance(value, str):
        return _read_text(value)
    return Prior(value, value)


def _read_text(text: str) -> Prior:
    """Read "normal(0, 1); dose ~ cauchy(0, 5, divisor=1); sd ~ normal(0, 1)"."""
    named = {
        name.strip(): distribution
        for name, _, distribution in (part.rpartition("~") for part in text.split(";") if part.strip())
    }
    general: dict[str, Any] = dict.fromkeys(("slopes", "intercept"), named.pop("")) if "" in named else {}
    general |= {name: named.pop(name) for name in ("slopes", "intercept", "sd") if name in named}
    return Prior(terms={name: _read_law(distribution) for name, distribution in named.items()}, **general)


def _read_law(value: Any) -> Distribution:
    if isinstance(value, Distribution):
        return value
    if isinstance(value, str) and (written := _WRITTEN.fullmatch(value)):
        pairs = [part.rpartition("=")[::2] for part in written[2].split(",") if part.strip()]
        try:
            distribution: Distribution = _BY_WORD[written[1].lower()](
                *(float(number) for name, number in pairs if not name),
                **{name.strip(): float(number) for name, number in pairs if name},
            )
        except (KeyError, TypeError, ValueError):
            pass
        else:
            return distribution
    raise OptionError(
        f"{quoted(value)} is not a prior. Give ll.Normal(0, 1), ll.StudentT(3, 0, 2.5) or ll.Cauchy(0, 2.5), or as "
        'text "normal(0, 1)", or for one term "dose ~ normal(0, 1)".'
    )
