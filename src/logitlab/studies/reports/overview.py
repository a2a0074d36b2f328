"""A fit's summary with its odds ratios and term tests, as the `fit` command and the report show them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from logitlab.analysis.effects.ratios import OddsRatios, odds_ratios
from logitlab.analysis.inference.limits import is_quick_to_profile, uses_likelihood
from logitlab.analysis.inference.summary import Summary, summarize
from logitlab.analysis.inference.term_tests import term_tests
from logitlab.analysis.result import Result
from logitlab.errors import ConvergenceError, Note
from logitlab.models.fitted import Fitted


@dataclass(frozen=True, repr=False, eq=False)
class Overview(Result):
    """A Bayesian fit has no `tests`."""

    summary: Summary
    odds_ratios: OddsRatios
    tests: pd.DataFrame | None


def overview_of(fitted: Fitted, per: Mapping[str, float] | None = None, level: float = 0.95) -> Overview:
    """By the likelihood where that is quick, and otherwise by Wald's method, saying so."""

    def made(wald: bool, *notes: Note) -> Overview:
        ratios = odds_ratios(fitted, per, None, level, "wald" if wald else None)
        testable = fitted.uncertainty.has_tests and not fitted.is_published
        tests = term_tests(fitted, test="wald" if wald else None) if testable else None
        told = (*fitted.notes, *(note.as_fact() for note in ratios.notes), *notes)
        return Overview(summarize(fitted), ratios, tests, notes=told)

    if not uses_likelihood(fitted):
        return made(False)
    if not is_quick_to_profile(fitted):
        return made(
            True,
            Note(
                "Limits and tests are Wald's, since profiling a fit of this size takes long. confint() does it.", "wald"
            ),
        )
    try:
        return made(False)
    except ConvergenceError:
        return made(True, Note("Limits and tests are Wald's, since the likelihood could not be profiled.", "wald"))
