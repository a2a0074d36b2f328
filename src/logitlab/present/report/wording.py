"""The sentences of a fit's report. Each is made from the results, and none claims a cause."""

import math
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from logitlab.analysis.effects.ratios import OddsRatios
from logitlab.analysis.scoring.validation import Validation
from logitlab.errors import counted, listing
from logitlab.models.options import METHODS, with_seed
from logitlab.present.document import number, percent
from logitlab.present.results.inference import LIMIT_WORDS
from logitlab.studies.reports.content import Content
from logitlab.version import __version__

_MOST_SENTENCES = 12
_SOURCES = {
    "McCullagh & Nelder 1989": (
        "McCullagh, P. & Nelder, J. A. (1989). Generalized Linear Models, 2nd ed. Chapman & Hall."
    ),
    "Firth 1993": ("Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27–38."),
    "le Cessie & van Houwelingen 1992": (
        "le Cessie, S. & van Houwelingen, J. C. (1992). Ridge estimators in logistic regression. Applied Statistics "
        "41, 191–201."
    ),
    "Pinheiro & Bates 1995": (
        "Pinheiro, J. C. & Bates, D. M. (1995). Approximations to the log-likelihood function in the nonlinear mixed-"
        "effects model. Journal of Computational and Graphical Statistics 4, 12–35."
    ),
    "Goldstein & Rasbash 1996": (
        "Goldstein, H. & Rasbash, J. (1996). Improved approximations for multilevel models with binary responses. "
        "Journal of the Royal Statistical Society A 159, 505–513."
    ),
    "Liang & Zeger 1986": (
        "Liang, K.-Y. & Zeger, S. L. (1986). Longitudinal data analysis using generalized linear models. Biometrika "
        "73, 13–22."
    ),
    "Hoffman & Gelman 2014": (
        "Hoffman, M. D. & Gelman, A. (2014). The No-U-Turn sampler. Journal of Machine Learning Research 15, 1593–1623."
    ),
    "Gelman et al. 2008": (
        "Gelman, A., Jakulin, A., Pittau, M. G. & Su, Y.-S. (2008). A weakly informative default prior distribution "
        "for logistic and other regression models. Annals of Applied Statistics 2, 1360–1383."
    ),
    "Wedderburn 1974": (
        "Wedderburn, R. W. M. (1974). Quasi-likelihood functions, generalized linear models, and the Gauss-Newton "
        "method. Biometrika 61, 439–447."
    ),
    "King & Zeng 2001": (
        "King, G. & Zeng, L. (2001). Logistic regression in rare events data. Political Analysis 9, 137–163."
    ),
    "Hosmer et al. 2013": (
        "Hosmer, D. W., Lemeshow, S. & Sturdivant, R. X. (2013). Applied Logistic Regression, 3rd ed. Wiley."
    ),
}
_SOURCE_OF_METHOD = {
    "ml": "McCullagh & Nelder 1989",
    "firth": "Firth 1993",
    "ridge": "le Cessie & van Houwelingen 1992",
    "gee": "Liang & Zeger 1986",
    "bayes": "Hoffman & Gelman 2014",
    **dict.fromkeys(("laplace", "quadrature"), "Pinheiro & Bates 1995"),
    **dict.fromkeys(("mql1", "mql2", "pql1", "pql2"), "Goldstein & Rasbash 1996"),
}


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
    for ratio, lower, upper, comparison in ratios.table[:_MOST_SENTENCES].itertuples(index=False):
        step = re.fullmatch(r"(.*) \+ ([0-9.e+-]+)( at .*)?", comparison)
        opening = f"Where {step[1]} is higher by {step[2]}{step[3] or ''}" if step else f"For {comparison}"
        if move := re.fullmatch(r"(.*) from (\S+) to (\S+)( at .*)?", comparison):
            opening = f"Where {move[1]} is {move[3]} and not {move[2]}{move[4] or ''}"
        text = f"{opening}, {subject} {_change(ratio)}"
        if lower < 1 < upper:
            text += f", but the data allow anything from {_change(lower)} to {_change(upper)}"
        elif not math.isnan(lower):
            near, far = (lower, upper) if ratio > 1 else (upper, lower)
            first, second = _change(near).partition(" "), _change(far)
            text += f" (between {first[0] if second.endswith(first[2]) else ''.join(first)} and {second})"
        sentences.append(text + ".")
    return sentences


def performance_sentence(validation: Validation) -> str:
    held, own = validation.held_out, validation.fitted
    if held.auc is None or own.auc is None:
        return f"By {validation.scheme}, the Brier score is {held.brier:.3g}."
    share = held.table["value"]["observed"]
    return (
        f"Tested by {validation.scheme}, the model ranks an event above a non-event {percent(held.auc, 2)} of the time "
        f"(AUC {held.auc:.2f}, against {own.auc:.2f} on the rows that it was fitted to; 0.5 is chance). Its Brier "
        f"score is {held.brier:.3g}, where always predicting the average gives {share * (1 - share):.3g}; "
        "lower is better."
    )


def methods_paragraph(content: Content) -> tuple[str, list[str]]:
    """A paragraph for a methods section, and the works that it cites."""
    fitted, summary = content.fitted, content.summary
    formula, options, figures = fitted.spec.formula, fitted.options, summary.statistics
    terms = listing((term.label for term in formula.fixed.terms), most=30) or "a constant alone"
    kind = f"{'multilevel ' * bool(formula.groups)}binomial regression with the {summary.link} link"
    text = [f"We modelled the probability of {fitted.event_label} by {kind}, with the terms {terms}."]
    if formula.groups:
        text.append(f"Normal group effects were included as {listing(group.text for group in formula.groups)}.")
    if options.roles.interval is not None:
        text.append("A row exposed for t units of time had the probability 1 − (1 − p)^t.")
    if figures is None:
        text.append("The coefficients were taken from a published equation.")
    else:
        dropped = f", after {counted(content.dropped, 'incomplete or empty row')} had been removed" * bool(
            content.dropped
        )
        source = _SOURCE_OF_METHOD[fitted.method.name]
        text.append(f"It was fitted to {counted(figures.rows, 'row')} by {summary.method} ({source}){dropped}.")
    if summary.sampling is not None:
        run: Any = summary.sampling
        priors = (
            "the priors tabulated above"
            if getattr(fitted.method, "prior", None)
            else "default priors (Gelman et al. 2008)"
        )
        text.append(f"We kept {run.draws:,} draws from each of {counted(run.chains, 'chain')}, under {priors}.")
    if options.roles.quasi:
        text.append(
            f"The variance was scaled by an estimated dispersion of {summary.dispersion:.3g} (Wedderburn 1974)."
        )
    if summary.errors:
        text.append(f"Standard errors were of the kind: {summary.errors}.")
    if options.prevalence is not None:
        text.append(
            f"The fit was corrected to a population prevalence of {percent(options.prevalence)} (King & Zeng 2001)."
        )
    if not isinstance(content.overview, str):
        tests = content.overview.tests
        tested = "" if tests is None or not len(tests) else f", and terms were tested by type II {tests.attrs['test']}"
        text.append(f"We give 95% {LIMIT_WORDS[content.overview.odds_ratios.limits]} limits{tested}.")
    if not isinstance(content.check, str):
        applied = list(content.check.table["p"].dropna().index)
        by_tests = f" and by the {listing(applied)} tests" * bool(applied)
        text.append(f"Fit was checked by residual plots{by_tests} (Hosmer et al. 2013).")
    if not isinstance(content.validation, str):
        text.append(f"Predictions were assessed by {content.validation.scheme}.")
    paragraph = " ".join([*text, f"The analysis used logitlab {__version__}."])
    return paragraph, sorted((source for key, source in _SOURCES.items() if f"({key})" in paragraph), key=str.lower)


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
    fitted, arguments = content.fitted, f"{Path(path).name!r}, seed={content.seed}" + f", per={per!r}" * bool(per)
    if fitted.data is None:
        return f"import logitlab as ll\n\n# fit is the saved or published model\nfit.report({arguments})"
    roles, method = fitted.options.roles, fitted.options.method
    run: Any = content.summary.sampling
    chosen: Any = method if run is None else with_seed(fitted.options, run.seed).method
    given = {
        "event": roles.event,
        "trials": roles.trials,
        "weights": roles.weights,
        "link": None if fitted.link.name == "logit" else fitted.link.name,
        "method": None if fitted.method.name == "ml" else chosen.name if chosen in METHODS.values() else chosen,
        "dispersion": "quasi" if roles.quasi else None,
        "interval": roles.interval,
        "prevalence": fitted.options.prevalence,
        "robust": fitted.options.robust,
    }
    options = "".join(f", {name}={_as_code(value)}" for name, value in given.items() if value is not None)
    data = repr(Path(fitted.source).name) if fitted.source else "data"
    return f"import logitlab as ll\n\nfit = ll.fit({fitted.spec.text!r}, {data}{options})\nfit.report({arguments})"
