"""Surveys of wildlife, corrected by a sightability model."""

import numpy as np
import pandas as pd
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, holds, limits, rejections, study, three

PLOTS = np.array([200, 150, 40])
GROUPS_ON_A_PLOT = np.array([3.0, 9.0, 20.0])
COWS, CALVES_OF_A_COW = 0.5, 0.5
# The trials, the plots flown in each stratum, and the density of groups as a share of that above.
DESIGNS = three((250, (20, 25, 15), 1.0), (60, (10, 10, 6), 1.0), (250, (20, 25, 15), 0.2))


def sightings(random, count):
    """Groups under more or less cover, of which about half are seen, and a seventh under the most."""
    cover = random.uniform(0, 100, count)
    return cover, random.binomial(1, special.expit(1.8 - 0.036 * cover))


def population(random, density):
    """Every group in the area, on plots that differ more than by chance."""
    stratum = np.repeat(np.arange(len(PLOTS)), PLOTS)
    counts = random.poisson(density * GROUPS_ON_A_PLOT[stratum] * random.gamma(4, 1 / 4, len(stratum)))
    plot = np.repeat(np.arange(len(stratum)), counts)
    adults = 1 + random.poisson(0.7, len(plot))
    cows = random.binomial(adults, COWS)
    calves = random.binomial(cows, CALVES_OF_A_COW)
    return pd.DataFrame(
        {"stratum": stratum[plot], "plot": plot, "animals": adults + calves, "cows": cows, "calves": calves}
    )


def flown(random, groups, sampled):
    """The groups that one survey sees."""
    firsts = np.cumsum(PLOTS) - PLOTS
    chosen = [
        first + random.permutation(plots)[:count] for first, plots, count in zip(firsts, PLOTS, sampled, strict=True)
    ]
    present = groups[groups["plot"].isin(np.concatenate(chosen))]
    cover, seen = sightings(random, len(present))
    return present.assign(cover=cover)[seen == 1]


@study(600, DESIGNS)
def abundance(random, trials, sampled, density):
    """Two surveys of one population, and one of a population that has fallen by about a third."""
    cover, seen = sightings(random, trials)
    fit = ll.fit("seen ~ cover", {"seen": seen, "cover": cover})
    first, fallen = population(random, density), population(random, density * 2 / 3)
    survey = pd.concat(
        [flown(random, own, sampled).assign(year=year) for year, own in enumerate([first, first, fallen])]
    )
    strata = {"stratum": np.arange(len(PLOTS)), "plots": PLOTS, "sampled": sampled}
    totals = fit.abundance(survey, strata, "animals", by="year")
    ratios = fit.abundance(survey, strata, "calves", per="cows", by="year")
    before, after, change = first["animals"].sum(), fallen["animals"].sum(), totals.changes.loc[(0, 2)]
    of_strata = np.bincount(first["stratum"], first["animals"])
    of_change = {"lower": change["ratio_lower"], "upper": change["ratio_upper"]}
    return {
        limits("`abundance`: total"): holds(totals.table.loc[:1], before),
        limits("`abundance`: a stratum"): holds(totals.strata.loc[0], of_strata),
        limits("`abundance`: calves per cow"): holds(ratios.table.loc[:1], first["calves"].sum() / first["cows"].sum()),
        limits("`abundance`: difference between surveys"): holds(change, after - before),
        limits("`abundance`: ratio between surveys"): holds(of_change, after / before),
        rejections("A change in abundance"): totals.changes.loc[(0, 1), "p"] < ALPHA,
    }
