"""The nine sections of a fit's report, and a tenth for a survey."""

from typing import Any

import pandas as pd

from logitlab.analysis.checks.problems import CheckProblem
from logitlab.analysis.engine.settings import describe_held
from logitlab.files import PathLike
from logitlab.present.document import Bullets, Facts, Heading, TableBlock, Verbatim, describe, percent
from logitlab.present.equation import assumptions, equation_parts
from logitlab.present.report.matched import sections_of_sets
from logitlab.present.report.page import (
    Gallery,
    Part,
    Problems,
    Section,
    Slider,
    all_pictures,
    panel,
    whole_picture,
    write_page,
)
from logitlab.present.report.wording import methods_paragraph, performance_sentence, python_code, ratio_sentences
from logitlab.present.results.checking import SMOOTH_CHECKS, measure_words, smooth_table, tests_of_fit
from logitlab.present.results.inference import blocks_of_tests, sentence_case
from logitlab.present.results.space import spatial_facts
from logitlab.present.results.summary import model_facts
from logitlab.present.results.surveys import headline, survey_tables
from logitlab.studies.reports.content import MOST_CURVES, Content, Groups
from logitlab.studies.surveys.abundance import Abundance
from logitlab.wording import counted, listing

_MOST_PROBLEMS = 3


def write_report(content: Content, path: PathLike, command: str | None, per: Any) -> None:
    mean = sentence_case(content.fitted.mean_word)
    sections = [
        Section("What was modelled", _modelled(content)),
        Section("Problems", _problems(content)),
        Section("The model and its assumptions", _equation(content)),
        Section("Odds ratios and tests" if content.summary.link == "logit" else "Effects and tests", _ratios(content)),
        *(_sections_of_probabilities(content) if content.sets is None else sections_of_sets(content.sets)),
        *([] if content.abundance is None else [Section("How many are there?", _abundance(content.abundance))]),
        Section("Using and citing this model", _closing(content, command or python_code(content, path, per))),
    ]
    write_page(
        path, f"{mean} of {content.fitted.event_over(None)}", content.summary.formula, sections, [content.fitted.source]
    )


def _sections_of_probabilities(content: Content) -> list[Section]:
    return [
        Section(f"{sentence_case(content.fitted.mean_word)} along each predictor", _curves(content)),
        Section("Does the model fit?", _fit(content)),
        Section("How well does it predict new data?", _performance(content)),
        Section("A closer look", _closer_look(content)),
    ]


def _absent(why: str) -> list[Part]:
    return [f"This does not apply. {why}"]


def _modelled(content: Content) -> list[Part]:
    summary, figures = content.summary, content.summary.statistics
    rows = None if figures is None else f"{figures.rows:,} used"
    if content.fitted.data is not None:
        rows = f"{rows}, {content.dropped:,} dropped"
    facts = Facts([("Event", summary.modelled), ("Rows", rows), *model_facts(summary).items])
    return [facts, Bullets(summary.notes)] if summary.notes else [facts]


def _problems(content: Content) -> list[Part]:
    check = content.check if content.sets is None else content.sets.check
    if isinstance(check, str):
        return _absent(check)
    found: list[Any] = [*check.problems]
    run: Any = content.summary.sampling
    if run is not None and not run.converged:
        found.insert(
            0,
            CheckProblem(
                "convergence", "The sampler did not converge, so no figure here can be trusted.", "See the notes above."
            ),
        )
    if not found:
        return [
            "The checks found no problem. They cannot show that no predictor is missing, or that rows are independent."
        ]
    if len(found) <= _MOST_PROBLEMS:
        return [Problems(found)]
    return [Problems(found[:_MOST_PROBLEMS]), f"There are {len(found) - _MOST_PROBLEMS} more, which check() lists."]


def _equation(content: Content) -> list[Part]:
    lines, meaning, symbols = equation_parts(content.fitted)
    table = pd.DataFrame(symbols, columns=["symbol", "estimate", "belongs to"])
    table["estimate"] = table["estimate"].str.replace("-", "\u2212")  # A hyphen would start a formula in a spreadsheet.
    return [
        Verbatim(lines),
        meaning,
        TableBlock(table),
        Heading("It assumes that"),
        Bullets(assumptions(content.fitted)),
    ]


def _ratios(content: Content) -> list[Part]:
    if isinstance(content.overview, str):
        return _absent(content.overview)
    ratios, tests = content.overview.odds_ratios, content.overview.tests
    parts: list[Part] = [*describe(ratios)]
    if len(ratios.table):
        sentences = ratio_sentences(ratios)
        lead = "These are associations in the data, with the other predictors held equal; they need not be causes."
        caption = "A line that crosses 1 means that the data leave the direction open."
        parts = [lead, Bullets(sentences), Gallery([whole_picture(ratios, None, caption)]), *parts]
    if tests is None:
        parts.append("There are no tests of terms for this kind of fit. Judge each by its limits.")
    else:
        parts += blocks_of_tests(tests)
    return parts + [note for note in content.overview.notes if note not in content.summary.notes]


def _curves(content: Content) -> list[Part]:
    if isinstance(content.effects, str) or not content.effects:
        return _absent(str(content.effects or "The model has no predictors."))
    text = (
        f"Each shows the model's {content.fitted.mean_word} with its 95% limits, at the stated values of the other "
        "predictors."
    )
    if any(effect.observed is not None for effect in content.effects):
        ends = "" if content.fitted.family.continuous else ", with events along the top"
        text += (
            f" The points are the data{ends}. The dashed line is their local mean; it holds no other predictor fixed, "
            "so it need not follow the curve."
        )
    if len(content.fitted.spec.sources) > MOST_CURVES:
        text += f" Only the first {MOST_CURVES} predictors are drawn."
    return [
        text,
        Gallery([panel(effect, None, "", (5.6, 3.4) if effect.by else (4.6, 3.3)) for effect in content.effects]),
        *_smooths(content),
    ]


def _smooths(content: Content) -> list[Part]:
    if content.smooths is None:
        return []
    caption = (
        "A curve has its 95% band, and any points about it are partial residuals, with their means in black. A surface "
        "is blank far from the data."
    )
    return [Heading("What each smooth adds"), Gallery([whole_picture(content.smooths, None, caption)])]


def _fit(content: Content) -> list[Part]:
    check = content.check
    if isinstance(check, str):
        return _absent(check)
    images = []
    if not isinstance(content.validation, str):
        images.append(
            panel(
                content.validation,
                "calibration",
                "Calibration: points near the diagonal mean that the probabilities can be taken at face value.",
            )
        )
    images.append(panel(check, "binned", "About 95% of the points should lie in the band, with no trend."))
    images.append(panel(check, "fitted", "The red line should stay near zero."))
    if check.half_normal is not None:
        images.append(
            panel(
                check,
                "half_normal",
                "Neighbouring points leave the band together by chance. They are red only if the test of the whole "
                "curve finds a problem.",
            )
        )
    if check.predictive is not None:
        images += all_pictures(check.predictive)
    dispersion = "Dispersion cannot be judged from these data."
    if content.fitted.family.has_parameters:
        dispersion = "How much rows vary about their mean is part of this model: see its precision."
    elif check.dispersion is not None:
        dispersion = f"The counts vary {check.dispersion:.2g} times as much as binomial ones would (the dispersion)."
    elif check.overdispersion.p is not None:
        dispersion = "Dispersion is tested below, by simulation."
    parts: list[Part] = [Gallery(images), dispersion, Heading("Tests of fit (a small p is a sign of misfit)")]
    parts += tests_of_fit(check)
    if len(check.smooths):
        parts += [Heading(SMOOTH_CHECKS), TableBlock(smooth_table(check))]
    if check.spatial is not None:
        pictures = [
            whole_picture(check.spatial, "map", "Patches of one colour mean that something is missing from the model."),
            panel(check.spatial, "correlogram", "Red points are distances at which places are still alike."),
        ]
        parts += [*spatial_facts(check.spatial), *check.spatial.notes, Gallery(pictures)]
    return parts


def _performance(content: Content) -> list[Part]:
    validation = content.validation
    if isinstance(validation, str):
        return _absent(validation)
    names = {"fitted": "fitted rows", "held_out": "held-out rows", "fold_sd": "SD over folds"}
    table = validation.table.loc[:"calibration_slope", list(names)].round(9).rename(index=measure_words, columns=names)
    parts: list[Part] = [
        performance_sentence(validation, content.fitted.family.continuous),
        TableBlock(table),
        *validation.notes,
    ]
    if isinstance(content.importance, str):
        parts += [Heading("Importance"), *_absent(content.importance)]
    elif content.importance is not None:
        parts += [*describe(content.importance), Gallery(all_pictures(content.importance))]
    if content.slider is None:
        return parts
    parts.append(Heading("Choosing a threshold"))
    if content.fitted.is_timed:
        parts.append("The probabilities are for one unit of time, and the table counts units of time at risk.")
    if content.slider.weighted:
        parts.append("The table counts the sample. The percentages are those of the population, at its prevalence.")
    return [*parts, Slider(content.slider.table, content.slider.curve)]


def _closer_look(content: Content) -> list[Part]:
    parts: list[Part] = []
    if content.groups is not None:
        parts += [
            Heading("Variation among groups"),
            *(_absent(content.groups) if isinstance(content.groups, str) else _groups(content.groups)),
        ]
    if content.linear is not None:
        parts.append(Heading("A straight line against the S-curve"))
        linear = content.linear
        parts += (
            _absent(linear)
            if isinstance(linear, str)
            else [linear.conclusion, Gallery(all_pictures(linear)), *describe(linear.fitted)]
        )
    for name, roots in content.midpoints.items():
        title = f"The {name} at which the {content.fitted.mean_word} is 50%"
        if roots["estimate"].isna().all() or roots["extrapolated"].all():
            parts += [Heading(title), "It lies outside the tested range."]
            continue
        if held := roots.attrs["held"]:
            title += f", at {describe_held(held)}"
        parts += [Heading(title), TableBlock(roots.drop(columns="probability"), 20)]
    if content.thresholds is not None:
        parts += [Heading("What the threshold does for a rare outcome"), *_rare(content.thresholds)]
    if content.summary.sampling is not None:
        run: Any = content.summary.sampling
        answer = "Yes: the chains agree (R-hat near 1), and none diverged." if run.converged else "No. See the notes."
        parts += [Heading("Did the sampler converge?"), answer, *describe(run), Gallery(all_pictures(run))]
    return parts or [
        "Nothing more is called for: the data have no groups, proportions or rare event, and the fit is not Bayesian."
    ]


def _groups(groups: Groups) -> list[Part]:
    limits = {"lower": "sd, lower limit", "upper": "sd, upper limit"}
    parts: list[Part] = [
        "The SD is on the scale of the coefficients.",
        TableBlock(groups.variances.rename(columns=limits)),
    ]
    if not isinstance(groups.clustering, str):
        for name, row in groups.clustering.iterrows():
            text = f"Differences among levels of {name} make up {percent(row['icc'], 2)} of the unexplained variation."
            if pd.notna(ratio := row.get("median_odds_ratio")):
                text += f" Between two of them taken at random, the odds differ by a median factor of {ratio:.2g}."
            parts.append(text)
    return [
        *parts,
        Gallery([whole_picture(groups.effects, None, "Each group's predicted departure from the typical one.")]),
    ]


def _rare(table: pd.DataFrame) -> list[Part]:
    usual, moved = table.iloc[0], table.iloc[1]
    return [
        f"On held-out rows, a threshold of 0.5 finds {percent(usual['sensitivity'], 2)} of the events and "
        f"{percent(usual['specificity'], 2)} of the non-events. At {moved['threshold']:g}, the event's share, "
        "it finds "
        f"{percent(moved['sensitivity'], 2)} and {percent(moved['specificity'], 2)}. Moving the threshold needs no "
        "rebalancing of the data.",
        TableBlock(table.rename(columns=measure_words)),
    ]


def _abundance(result: Abundance) -> list[Part]:
    parts: list[Part] = [headline(result), Gallery(all_pictures(result)), *survey_tables(result)]
    return [*parts, Bullets(result.notes)] if result.notes else parts


def _closing(content: Content, code: str) -> list[Part]:
    ranges = [
        (str(name), f"{low:.6g} to {high:.6g}" if levels is None else listing(levels, most=12))
        for name, levels, low, high in content.ranges.itertuples()
    ]
    ranges += [(name, counted(len(levels[0]), "group")) for name, levels in content.fitted.spec.group_levels.items()]
    paragraph, sources = methods_paragraph(content)
    return [
        Heading("Where it holds"),
        *(
            ["Beyond these values a prediction is an extrapolation.", Facts(ranges)]
            if ranges
            else ["No ranges are known."]
        ),
        Heading("Methods"),
        sentence_case(paragraph),
        Bullets(sources),
        Heading("To make this page again"),
        Verbatim(code),
        f"The seed was {content.seed}.",
    ]
