"""The tables of families and of methods. A new one is its own module and a line here."""

from collections.abc import Callable
from functools import partial

from logitlab.models.bayes.method import Bayes
from logitlab.models.families.beta import Beta
from logitlab.models.families.beta_binomial import BetaBinomial
from logitlab.models.families.binomial import Binomial
from logitlab.models.families.family import Family
from logitlab.models.methods.conditional import ConditionalLikelihood
from logitlab.models.methods.firth import Firth
from logitlab.models.methods.gee import Gee
from logitlab.models.methods.method import Method
from logitlab.models.methods.ml import MaximumLikelihood
from logitlab.models.multilevel.likelihood import Laplace, Propagation, Quadrature
from logitlab.models.multilevel.quasi import Mql, Pql
from logitlab.models.penalties.ridge import Ridge
from logitlab.models.smoothing.reml import Reml

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "betabinomial": BetaBinomial,
    "beta": Beta,
}

# Each line makes the method from its further options, if any. A penalty is a method too.
METHODS: dict[str, Callable[..., Method]] = {
    "ml": MaximumLikelihood,
    "reml": Reml,
    "conditional": ConditionalLikelihood,
    "firth": Firth,
    "ridge": partial(Ridge, penalty=1.0),
    "quadrature": Quadrature,
    "laplace": Laplace,
    "ep": Propagation,
    "mql1": partial(Mql, order=1),
    "mql2": partial(Mql, order=2),
    "pql1": partial(Pql, order=1),
    "pql2": partial(Pql, order=2),
    "gee": partial(Gee, cluster=""),
    "bayes": Bayes,
}
