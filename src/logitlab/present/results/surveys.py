"""How an estimate of abundance reads."""

import math
from typing import Any

import pandas as pd

from logitlab.present.document import Block, Facts, Heading, TableBlock, cell, describe, number, percent
from logitlab.reading.cells import label
from logitlab.studies.surveys.abundance import Abundance
from logitlab.studies.surveys.estimates import PARTS

_MOST_SENTENCES, _MOST_GROUPS = 3, 10


def variance_shares(table: pd.DataFrame) -> pd.DataFrame:
    parts = table[list(PARTS)]
    total = parts.sum(axis=1, skipna=False)
    return parts.div(total.where(total > 0), axis=0)


def headline(result: Abundance) -> str:
    """The estimate in a sentence. Of many surveys, those of the first and the last."""
    sentences, table = [], result.table
    for survey, row in (table if len(table) <= _MOST_SENTENCES else table.iloc[[0, -1]]).iterrows():
        place = "" if result.by is None else f" for {result.by} {label(survey)}"
        sentences.append(f"The estimate of {result.quantity}{place} {_estimate_words(result, row)}.")
    return " ".join(sentences)


def _estimate_words(result: Abundance, row: Any) -> str:
    if math.isnan(row["estimate"]):
        return "is missing, since none of its denominator was seen"
    words = f"is {number(row['estimate'], 3)}"
    if not math.isnan(row["upper"]):
        words += f" ({percent(result.level)} limits {number(row['lower'], 3)} to {number(row['upper'], 3)})"
    if result.per is None:
        return f"{words}, from {cell(row['seen'])} seen"
    return f"{words}, against {number(row['seen'], 3)} among those seen"


def _shown(table: pd.DataFrame) -> TableBlock:
    """With the parts of the variance as shares of it, where those are known."""
    shares = variance_shares(table).map(lambda share: "" if math.isnan(share) else f"{round(100 * share)}%")
    return TableBlock(table.assign(**{name: shares[name] for name in PARTS}), most=100)


def survey_tables(result: Abundance) -> list[Block]:
    facts = [
        ("Model", result.formula),
        ("Seen means", result.sighting),
        ("Groups seen", f"{len(result.groups):,}"),
    ]
    blocks: list[Block] = [Facts(facts), Heading("The estimate, and the parts of its variance"), _shown(result.table)]
    if result.strata is not None:
        blocks += [Heading("By stratum"), _shown(result.strata)]
    if result.changes is not None and len(result.changes):
        blocks += [Heading("Changes between surveys"), TableBlock(result.changes)]
    flagged = result.groups[result.groups["extrapolated"] | result.groups["dominant"]]
    if len(flagged):
        heaviest = flagged.sort_values("share", ascending=False, kind="stable").reset_index(drop=True)
        blocks += [Heading("Groups to check"), TableBlock(heaviest, _MOST_GROUPS)]
    return blocks


@describe.register
def _abundance(result: Abundance) -> list[Block]:
    return [headline(result), *survey_tables(result)]
