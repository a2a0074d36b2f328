"""The sentences of a fit's report. Each is made from the results, and none claims a cause."""

import math
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from logitlab.analysis.effects.ratios import OddsRatios
from logitlab.analysis.scoring.validation import Validation
from logitlab.design.advancing import growth_words
from logitlab.models.fitted import Fitted
from logitlab.models.methods.method import Citation
from logitlab.models.smoothing.reml import SMOOTHNESS_BY_REML
from logitlab.models.tables import METHODS
from logitlab.present.document import number, percent
from logitlab.present.results.inference import LIMIT_WORDS, sentence_case
from logitlab.studies.reports.content import Content
from logitlab.version import __version__
from logitlab.wording import counted, listing

_MOST_SENTENCES = 12
_QUASI = Citation(
    "Wedderburn 1974",
    "Wedderburn, R. W. M. (1974). Quasi-likelihood functions, generalized linear models, and the Gauss-Newton "
    "method. Biometrika 61, 439–447.",
)
_CHECKS = Citation(
    "Hosmer et al. 2013",
    "Hosmer, D. W., Lemeshow, S. & Sturdivant, R. X. (2013). Applied Logistic Regression, 3rd ed. Wiley.",
)
_SIGHTABILITY = Citation(
    "Steinhorst & Samuel 1989",
    "Steinhorst, R. K. & Samuel, M. D. (1989). Sightability adjustment methods for aerial surveys of wildlife "
    "populations. Biometrics 45, 415–425.",
)
_WONG = Citation(
    "Fieberg 2012",
    "Fieberg, J. (2012). Estimating population abundance using sightability models: R SightabilityModel package. "
    "Journal of Statistical Software 51(9), 1–20.",
)


def _change(ratio: float) -> str:
    if ratio >= 2:
        return f"{number(ratio, 2)} times as high" if math.isfinite(ratio) else "without limit"
    size = f"{100 * abs(ratio - 1):.2g}%" if ratio > 0.01 else "over 99%"
    return f"{size.replace('1e+02', '100')} {'higher' if ratio >= 1 else 'lower'}"


def ratio_sentences(ratios: OddsRatios) -> list[str]:
    if ratios.measure not in ("odds ratio", "hazard ratio"):
        return []
    subject = (
        f"the odds of {ratios.event} are" if ratios.measure == "odds ratio" else f"the hazard of {ratios.event} is"
    )
    sentences = []
    for row, opening in zip(ratios.table[:_MOST_SENTENCES].itertuples(), ratios.openings, strict=False):
        ratio, lower, upper = row.odds_ratio, row.lower, row.upper
        if math.isnan(ratio):
            sentences.append(f"{opening}, the data give no estimate.")
            continue
        text = f"{opening}, {subject} {_change(ratio)}"
        if lower < 1 < upper:
            text += f", but the data allow anything from {_change(lower)} to {_change(upper)}"
        elif not math.isnan(lower):
            near, far = (lower, upper) if ratio > 1 else (upper, lower)
            first, second = _change(near).partition(" "), _change(far)
            text += f" (between {first[0] if second.endswith(first[2]) else ''.join(first)} and {second})"
        sentences.append(f"{text}. This rests on values outside the data." if row.extrapolated else f"{text}.")
    return sentences


def performance_sentence(validation: Validation, shares_are_measured: bool) -> str:
    held, own = validation.held_out, validation.fitted
    if shares_are_measured:
        return (
            f"Tested by {validation.scheme}, a prediction misses the observed share by {held.mae:.3g} on average, "
            f"against {own.mae:.3g} on the rows that the model was fitted to."
        )
    if held.auc is None or own.auc is None:
        return f"By {validation.scheme}, the Brier score is {held.brier:.3g}."
    share = held.table["value"]["observed"]
    return (
        f"Tested by {validation.scheme}, the model ranks an event above a non-event {percent(held.auc, 2)} of the time "
        f"(AUC {held.auc:.2f}, against {own.auc:.2f} on the rows that it was fitted to; 0.5 is chance). Its Brier "
        f"score is {held.brier:.3g}, where always predicting the average gives {share * (1 - share):.3g}; "
        "lower is better."
    )


class _Paragraph:
    """Sentences, and the works that they cite."""

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self.works: set[str] = set()

    def add(self, text: str, citation: Citation | None = None, rest: str = "") -> None:
        if citation is not None:
            text += f" ({citation.short})"
            self.works.add(citation.full)
        self.sentences.append(f"{text}{rest}.")


def methods_paragraph(content: Content) -> tuple[str, list[str]]:
    """A paragraph for a methods section, and the works that it cites."""
    paragraph = _Paragraph()
    _say_what_was_modelled(paragraph, content.fitted)
    _say_how_it_was_fitted(paragraph, content)
    if not isinstance(content.overview, str):
        tests = content.overview.tests
        tested = "" if tests is None or not len(tests) else f", and terms were tested by type II {tests.attrs['test']}"
        paragraph.add(f"We give 95% {LIMIT_WORDS[content.overview.odds_ratios.limits]} limits{tested}")
    if not isinstance(content.check, str):
        applied = list(content.check.table["p"].dropna().index)
        by_tests = f" and by the {listing(applied, most=12)} tests" if applied else ""
        paragraph.add(f"Fit was checked by residual plots{by_tests}", _CHECKS)
    if content.spatial is not None and content.spatial.p is not None:
        paragraph.add(
            "Spatial autocorrelation of the residuals was tested by Moran's I among nearest neighbours, "
            "against responses simulated from the model"
        )
    if not isinstance(content.validation, str):
        paragraph.add(f"Predictions were assessed by {content.validation.scheme}")
    if content.abundance is not None:
        unflown = "" if content.abundance.is_census else " and for the plots that were not flown"
        corrected = f"The survey's counts were corrected for missed groups{unflown}"
        paragraph.add(f"{corrected} by a modified Horvitz–Thompson estimator", _SIGHTABILITY)
        paragraph.add("Its variance was Wong's, and its limits were log-normal", _WONG)
    if content.sets is not None and not isinstance(content.sets.check, str):
        paragraph.add("Fit was checked by tests of curvature and by the influence of each set", _CHECKS)
    if content.sets is not None and not isinstance(content.sets.validation, str):
        paragraph.add(f"Cases were ranked within held-out sets, by {content.sets.validation.scheme}")
    paragraph.add(f"The analysis used logitlab {__version__}")
    return " ".join(paragraph.sentences), sorted(paragraph.works, key=str.lower)


def _say_what_was_modelled(paragraph: _Paragraph, fitted: Fitted) -> None:
    formula = fitted.spec.formula
    terms = listing((term.label for term in formula.fixed.terms), most=30) or "a constant alone"
    kind = f"{fitted.family.description.title} regression with the {fitted.link.name} link"
    if formula.groups:
        kind = f"multilevel {kind}"
    if formula.strata:
        kind = f"conditional logistic regression within sets of {listing(formula.strata)}"
    source = fitted.family.description.citation
    paragraph.add(
        f"We modelled the {fitted.mean_word} of {fitted.event_over(None)} by {kind}",
        None if source is None else Citation(*source),
        f", with the terms {terms}",
    )
    if formula.groups:
        paragraph.add(f"Normal group effects were included as {listing(group.text for group in formula.groups)}")
    if steps := fitted.options.roles.advance:
        paragraph.add(
            f"A row's survival was the product of its survival through each {fitted.time_unit.name or 'unit of time'} "
            f"of its interval, after each of which {growth_words(steps)}"
        )
    elif fitted.is_timed:
        over_time = "p^t" if fitted.link.survival else "1 − (1 − p)^t"
        paragraph.add(f"A row exposed for t units of time had the probability {over_time}")


def _say_how_it_was_fitted(paragraph: _Paragraph, content: Content) -> None:
    fitted, summary = content.fitted, content.summary
    if summary.statistics is None:
        paragraph.add("The coefficients were taken from a published equation")
    else:
        rows = counted(summary.statistics.rows, "row")
        if fitted.options.subset is not None:
            rows += f" with {fitted.options.subset}"
        lost = "incomplete or empty row" if content.sets is None else "incomplete or uninformative row"
        rows += f" in {counted(summary.statistics.sets, 'set')}" if summary.statistics.sets else ""
        dropped = f", after {counted(content.dropped, lost)} had been removed"
        paragraph.add(
            f"It was fitted to {rows} by {summary.method}", fitted.method.citation, dropped if content.dropped else ""
        )
    if summary.sampling is not None and fitted.method.assumption is not None:
        run: Any = summary.sampling
        priors, citation = fitted.method.assumption
        paragraph.add(
            f"We kept {run.draws:,} draws from each of {counted(run.chains, 'chain')}, under {priors}", citation
        )
    if summary.smooths is not None:
        _say_how_smooth(paragraph, summary.smooths["edf"].to_dict(), is_sampled=summary.sampling is not None)
    if fitted.options.roles.quasi:
        paragraph.add(f"The variance was scaled by an estimated dispersion of {summary.dispersion:.3g}", _QUASI)
    if summary.family_parameters is not None:
        values = summary.family_parameters["estimate"].items()
        shown = (f"the {name} was {'infinite' if math.isinf(own) else f'{own:.3g}'}" for name, own in values)
        paragraph.add(sentence_case(listing(shown)))
    if summary.errors:
        paragraph.add(f"Standard errors were of the kind: {summary.errors}")
    if fitted.estimate.allowance is not None:
        words, work = fitted.estimate.allowance.description
        paragraph.add(f"Limits and tests {words}", Citation(*work))
    if (correction := fitted.population.correction) is not None:
        paragraph.add(*correction)


def _say_how_smooth(paragraph: _Paragraph, edf: dict[str, float], is_sampled: bool) -> None:
    sizes = listing((f"{own:.1f} for {name}" for name, own in edf.items()), most=30)
    paragraph.add(f"Smooths were penalized regression splines, with effective degrees of freedom of {sizes}")
    if is_sampled:
        paragraph.add("The SD of each smooth's penalized coefficients had a half-t prior")
    else:
        paragraph.add("Limits and AIC allow for the choice of the smoothness by REML", SMOOTHNESS_BY_REML)


def _as_code(value: Any) -> str:
    if is_dataclass(value):
        given = (
            f"{part.name}={_as_code(getattr(value, part.name))}"
            for part in fields(value)
            if getattr(value, part.name) != part.default
        )
        return f"ll.{type(value).__name__}({', '.join(given)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_code(item)}" for key, item in value.items()) + "}"
    return repr(int(value) if isinstance(value, float) and value % 1 == 0 else value)


def python_code(content: Content, path: Any, per: Any) -> str:
    """Python that makes the page again. Files go by their names alone, since the page may be shared."""
    fitted, arguments = content.fitted, f"{Path(path).name!r}, seed={content.seed}"
    if per:
        arguments += f", per={per!r}"
    if content.abundance is not None:
        arguments += f", abundance={content.abundance.call}"
    if content.spatial is not None:
        arguments += f", coordinates={content.spatial.coordinates!r}, degrees={content.spatial.degrees}"
    if fitted.data is None:
        return f"import logitlab as ll\n\n# fit is the saved or published model\nfit.report({arguments})"
    given, method = fitted.options.as_arguments(), fitted.method
    if "method" in given:
        run: Any = content.summary.sampling
        method = method if run is None else method.with_seed(run.seed)
        given["method"] = method.name if method.cluster_column is None and method == METHODS[method.name]() else method
    options = "".join(f", {name}={_as_code(value)}" for name, value in given.items())
    data = repr(Path(fitted.source).name) if fitted.source else "data"
    return f"import logitlab as ll\n\nfit = ll.fit({fitted.spec.text!r}, {data}{options})\nfit.report({arguments})"
