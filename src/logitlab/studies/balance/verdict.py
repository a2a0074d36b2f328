"""The class-balance study's answer, in sentences computed from its figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from logitlab.studies.balance.subsampling import SourcePopulation


def verdict_of(
    estimates: pd.DataFrame, figures: pd.Series, population: SourcePopulation, size: int, slopes: Sequence[str]
) -> str:
    """Precision is judged by the fits' own errors: draws that take much of a class vary too little to show it."""
    errors = estimates[estimates["term"].isin(slopes)].pivot(index="zeros", columns="term", values="mean_se")
    own = np.exp(np.log(errors).mean(axis=1))
    best, worst, rarer = own.idxmin(), own.idxmax(), min(population.zeros, population.ones)
    text = f"At a fixed size of {size:,} rows, {100 * best:.3g}% zeros gives the smallest standard errors"
    text += (
        f"; at {100 * worst:.3g}% they are {100 * (own.max() / own.min() - 1):.0f}% larger." if best != worst else "."
    )
    surplus = population.sample.rows - 2 * rarer
    measure = "sensitivity" if population.zeros > population.ones else "specificity"
    if surplus < 0.1 * population.sample.rows:
        return f"{text} The data already collected are about balanced, so nothing is gained by discarding rows."
    if np.isnan(figures["se_ratio"]):
        return (
            f"{text} With the data already collected, a balanced sample was too small to fit at all, so keep every row."
        )
    plain, balanced, moved = (100 * figures[f"{measure}_{name}"] for name in ("all", "balanced", "moved"))
    text += (
        f" With the data already collected, throwing away {surplus:,} {'zeros' if measure == 'sensitivity' else 'ones'}"
        f" to balance them {'raises' if figures['se_ratio'] >= 1 else 'lowers'} the standard errors by "
        f"{100 * abs(figures['se_ratio'] - 1):.0f}%. It takes {measure} at a threshold of {population.threshold:g} "
        "from "
        f"{plain:.0f}% to {balanced:.0f}%, while keeping every row and moving the threshold to "
        f"{figures['moved_threshold']:.2g} gives {moved:.0f}%"
    )
    if balanced - plain < 1:
        return f"{text}. Balancing gains nothing here, so keep every row."
    share = (moved - plain) / (balanced - plain)
    how_much = "all" if share > 0.995 else f"{100 * max(share, 0):.0f}%"
    text += f", which is {how_much} of that gain for free."
    return f"{text} Keep every row, and move the threshold." if share > 0.8 and figures["se_ratio"] >= 1 else text
