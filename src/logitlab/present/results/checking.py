"""How checks, scores and validations read."""

import pandas as pd

from logitlab.analysis.checks.fit_tests import Test
from logitlab.analysis.checks.residuals import Residuals
from logitlab.analysis.checks.run import Check
from logitlab.analysis.scoring.evaluation import Evaluation
from logitlab.analysis.scoring.roc import AucTest, Roc, Threshold
from logitlab.analysis.scoring.validation import Validation
from logitlab.present.document import Block, Bullets, Facts, Heading, TableBlock, describe, number, p_value, percent
from logitlab.present.results.inference import sentence_case
from logitlab.present.results.space import spatial_facts
from logitlab.wording import listing

MEASURE_WORDS = {
    "auc": "AUC",
    "brier": "Brier score",
    "f1": "F1",
    "rmse": "RMSE of the shares",
    "mae": "MAE of the shares",
    "correct": "correct rate",
    "commission": "commission error",
    "omission": "omission error",
    "tss": "TSS",
    "boyce": "Boyce index",
    "bias": "bias (observed - predicted)",
    "observed": "observed share",
    "predicted": "predicted share",
}
SMOOTH_CHECKS = "Smooths: the test of a larger k, and the share that other terms duplicate (concurvity)"
_AT_THRESHOLD = ("sensitivity", "specificity", "precision", "f1", "correct", "commission", "omission", "kappa", "tss")


def measure_words(name: str) -> str:
    return MEASURE_WORDS.get(name, name.replace("_", " "))


def _facts(values: pd.Series) -> Facts:
    return Facts([(measure_words(str(name)), round(value, 9)) for name, value in values.dropna().items()])


def smooth_table(check: Check) -> pd.DataFrame:
    return check.smooths[["k", "edf", "larger_edf", "p", "concurvity"]].rename(columns={"larger_edf": "edf, larger k"})


def tests_of_fit(check: Check) -> list[Block]:
    """The tests that apply, and then why each of the others does not."""
    table = check.table
    applied, remarks = table[table["p"].notna()], dict[str, list[str]]()
    for name, row in table[table["remark"] != ""].iterrows():
        remarks.setdefault(("Not applicable. " if pd.isna(row["p"]) else "") + row["remark"], []).append(str(name))
    lines = [f"{sentence_case(listing(names))}: {remark}" for remark, names in remarks.items()]
    blocks: list[Block] = [TableBlock(applied.drop(columns="remark"))] if len(applied) else []
    return [*blocks, Bullets(lines)] if lines else blocks


@describe.register
def _check(result: Check) -> list[Block]:
    blocks: list[Block] = (
        [Heading("Problems, worst first"), Bullets(result.problems)] if result.problems else ["No problem was found."]
    )
    blocks += [Heading("Tests of fit"), *tests_of_fit(result)]
    blocks += describe(result.predictive) if result.predictive is not None else []
    blocks += spatial_facts(result.spatial) if result.spatial is not None else []
    tables = {
        "Curvature: the test of adding each square": result.curvature,
        SMOOTH_CHECKS: smooth_table(result),
        "Collinearity": result.vif,
        "The most unusual rows (p allows for the number of rows)": result.influential,
    }
    for title, table in tables.items():
        blocks += [Heading(title), TableBlock(table)] if len(table) else []
    bins = result.binned
    facts = [
        ("Dispersion", result.dispersion),
        ("Events per coefficient", result.events_per_coefficient),
        ("Binned residuals", f"{bins['outside'].sum()} of {len(bins)} outside the 95% bands from their own spread"),
        ("By the model's bands", f"{bins['outside_expected'].sum()} outside; trust these where a bin has one outcome"),
        *(
            (f"R², {name.replace('_', ' ').title()}".replace("Mcf", "McF").replace("Mck", "McK"), r2)
            for name, r2 in result.r2.items()
        ),
        ("Seed", result.seed),
    ]
    return [*blocks, Facts(facts)]


@describe.register
def _test(result: Test) -> list[Block]:
    p = "does not apply" if result.p is None else p_value(result.p)
    return [Facts([("statistic", result.statistic), ("df", result.df), ("p", p), ("remark", result.remark or None)])]


@describe.register
def _residuals(result: Residuals) -> list[Block]:
    return [TableBlock(result.table, most=10)]


def auc_words(roc: Roc) -> str:
    limits = (
        ""
        if roc.lower is None or roc.upper is None
        else f" ({percent(roc.level)} limits {roc.lower:.3f} to {roc.upper:.3f})"
    )
    return f"{roc.auc:.3f}{limits}"


@describe.register
def _roc(result: Roc) -> list[Block]:
    return [Facts([("AUC", auc_words(result)), ("average precision", result.average_precision)])]


@describe.register
def _threshold(result: Threshold) -> list[Block]:
    limits = f"bootstrap limits {number(result.lower)} to {number(result.upper)}"
    return [
        f'Threshold by the rule "{result.rule}": {result.printed_threshold} ({limits})',
        _facts(result.table["value"]),
    ]


@describe.register
def _auc_test(result: AucTest) -> list[Block]:
    difference = f"{number(result.difference)} (limits {number(result.lower)} to {number(result.upper)})"
    return [Facts([("Difference in AUC", difference), ("z", result.statistic), ("p", result.p and p_value(result.p))])]


@describe.register
def _evaluation(result: Evaluation) -> list[Block]:
    values = result.table["value"]
    overall = _facts(values.drop(["auc", "tp", "fp", "fn", "tn", "recall", *_AT_THRESHOLD])).items
    error = f"; binning may move it by {result.auc_error:.1g}" if result.auc_error > 0 else ""
    blocks: list[Block] = [
        Heading(f"Predictions of {result.event}"),
        Facts([("AUC", result.roc and auc_words(result.roc) + error), *overall]),
        Heading(f"Classified as the event at a probability of {result.printed_threshold} or more"),
        TableBlock(result.confusion),
        _facts(values[list(_AT_THRESHOLD)]),
    ]
    return (
        blocks if result.groups is None else [*blocks, Heading(f"By {result.by}"), TableBlock(result.groups, most=20)]
    )


@describe.register
def _validation(result: Validation) -> list[Block]:
    table = result.table.round(9).rename(index=measure_words).dropna(axis=1, how="all")
    threshold = result.held_out.threshold if result.rule is None else f'chosen in each fold by the rule "{result.rule}"'
    title = f"Validation by {result.scheme}; threshold {threshold}, seed {result.seed}"
    return [Heading(title), TableBlock(table.rename(columns=lambda name: name.replace("_", " ")))]
