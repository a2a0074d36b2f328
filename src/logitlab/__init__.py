"""Logistic regression from a spreadsheet to a result you can defend.

Names load on first use, so that importing the package and asking for help stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from logitlab.analysis.result import Result as _Result
from logitlab.version import __version__ as __version__

if TYPE_CHECKING:
    from logitlab.analysis.scoring.schemes import blocks as blocks
    from logitlab.analysis.scoring.schemes import bootstrap as bootstrap
    from logitlab.analysis.scoring.schemes import folds as folds
    from logitlab.analysis.scoring.schemes import holdout as holdout
    from logitlab.analysis.scoring.schemes import spatial_blocks as spatial_blocks
    from logitlab.api.average import Average as Average
    from logitlab.api.checking import roc as roc
    from logitlab.api.data import inverse_logit as inverse_logit
    from logitlab.api.data import logit as logit
    from logitlab.api.data import odds as odds
    from logitlab.api.data import read_table as read_table
    from logitlab.api.fit import Fit as Fit
    from logitlab.api.fitting import fit as fit
    from logitlab.api.fitting import from_coefficients as from_coefficients
    from logitlab.api.fitting import load as load
    from logitlab.api.plot import plot as plot
    from logitlab.api.several import average as average
    from logitlab.api.several import compare as compare
    from logitlab.api.several import select as select
    from logitlab.api.stands import project as project
    from logitlab.api.stands import stand_metrics as stand_metrics
    from logitlab.api.studies import balance as balance
    from logitlab.api.studies import balance_study as balance_study
    from logitlab.api.studies import compare_methods as compare_methods
    from logitlab.api.studies import linear_vs_logistic as linear_vs_logistic
    from logitlab.api.visits import remeasurements as remeasurements
    from logitlab.errors import ConvergenceError as ConvergenceError
    from logitlab.errors import DataError as DataError
    from logitlab.errors import FormulaError as FormulaError
    from logitlab.errors import LogitlabError as LogitlabError
    from logitlab.errors import LogitlabWarning as LogitlabWarning
    from logitlab.errors import MissingExtraError as MissingExtraError
    from logitlab.errors import ModelFileError as ModelFileError
    from logitlab.errors import NotApplicableError as NotApplicableError
    from logitlab.errors import OptionError as OptionError
    from logitlab.errors import SeparationError as SeparationError
    from logitlab.interop.raster import predict_raster as predict_raster
    from logitlab.models.bayes.method import Bayes as Bayes
    from logitlab.models.methods.firth import Firth as Firth
    from logitlab.models.methods.gee import Gee as Gee
    from logitlab.models.multilevel.likelihood import Quadrature as Quadrature
    from logitlab.models.multilevel.quasi import Mql as Mql
    from logitlab.models.multilevel.quasi import Pql as Pql
    from logitlab.models.penalties.ridge import Ridge as Ridge
    from logitlab.models.priors.distributions import Cauchy as Cauchy
    from logitlab.models.priors.distributions import Normal as Normal
    from logitlab.models.priors.distributions import Prior as Prior
    from logitlab.models.priors.distributions import StudentT as StudentT
    from logitlab.models.robust import Cluster as Cluster
    from logitlab.studies.examples import example as example

_HOMES = {
    "analysis.scoring.schemes": "blocks bootstrap folds holdout spatial_blocks",
    "api.average": "Average",
    "api.data": "inverse_logit logit odds read_table",
    "api.fit": "Fit",
    "api.fitting": "fit from_coefficients load",
    "api.plot": "plot",
    "api.several": "average compare select",
    "api.checking": "roc",
    "api.stands": "project stand_metrics",
    "api.studies": "balance balance_study compare_methods linear_vs_logistic",
    "api.visits": "remeasurements",
    "errors": "ConvergenceError DataError FormulaError LogitlabError LogitlabWarning MissingExtraError "
    "ModelFileError NotApplicableError OptionError SeparationError",
    "interop.raster": "predict_raster",
    "models.bayes.method": "Bayes",
    "models.priors.distributions": "Cauchy Normal Prior StudentT",
    "models.methods.firth": "Firth",
    "models.methods.gee": "Gee",
    "models.multilevel.likelihood": "Quadrature",
    "models.multilevel.quasi": "Mql Pql",
    "models.penalties.ridge": "Ridge",
    "models.robust": "Cluster",
    "studies.examples": "example",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _load(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'logitlab' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"logitlab.{_HOME_OF[name]}"), name)
    return globals()[name]


def _load_presenter() -> Any:
    return importlib.import_module("logitlab.present.presenter")


_Result.load_presenter = _load_presenter

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelled name.
    __getattr__ = _load
