"""The estimator against R, against its formulas written out over all pairs, and against exact expectations."""

import itertools
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import attempt, close, data, each_reference

import logitlab as ll

pytestmark = pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")

FORMULA = "observed ~ voc + group_size"
FIGURES = ["estimate", "se", "lower", "upper", "sampling", "sightability", "model"]
TRIALS, SURVEY, STRATA = map(ll.example, ("sightability", "survey", "strata"))
ONE_SURVEY, ITS_STRATA = SURVEY[SURVEY["year"] == 2025], STRATA[STRATA["year"] == 2025]


@cache
def model():
    return ll.fit(FORMULA, TRIALS)


def written_out(fit, survey, strata, values):
    """Σ values × θ/π and the three parts of its variance, by Wong's (1996) sums over every pair of groups."""
    rows = survey.merge(strata, on=["year", "stratum"], how="left")
    x = np.column_stack([np.ones(len(rows)), rows["voc"], rows["group_size"]])
    n, plots = rows["sampled"].to_numpy(float), rows["plots"].to_numpy(float)
    c, share = x @ fit.vcov.to_numpy() @ x.T, n / plots
    m, a = np.exp(-x @ fit.coef.to_numpy() - c.diagonal() / 2), np.asarray(values) / share
    s, theta = np.outer(m, m) * (1 - np.exp(-c)), 1 + m
    g = np.outer(theta, theta) - s
    np.fill_diagonal(g, theta)
    cell, plot = (rows.groupby(keys).ngroup().to_numpy() for keys in (["year", "stratum"], ["year", "stratum", "plot"]))
    both = np.where(cell[:, None] == cell, n * (n - 1) / (plots * (plots - 1)), np.outer(share, share))
    both = np.where(plot[:, None] == plot, share, both)
    sampling = a @ ((1 - np.outer(share, share) / both) * g) @ a
    return a @ theta, np.array([sampling, a**2 @ (theta**2 - theta - s.diagonal()), a @ s @ a])


@each_reference("abundance")
def test_the_moose_surveys_agree_with_r(case):
    expected, fit = case["expected"], ll.fit(case["formula"], data(case["data"]))
    survey, strata, year = data("moose_survey.csv"), data("moose_strata.csv"), expected["year"]
    found = fit.abundance(survey[survey["year"] == year], strata[strata["year"] == year], count="animals")
    close([found.estimate, found.se**2], [expected["estimate"], expected["variance"]], 1e-5)
    close(found.variance, [expected[part] for part in ("sampling", "sightability", "model")], 1e-5)
    close([found.lower, found.upper], expected["limits"], 1e-5)
    together = fit.abundance(survey, strata, count="animals", by="year")
    close(together.table.loc[year, FIGURES], found.table[FIGURES].iloc[0], 1e-10)


def test_totals_ratios_and_changes_follow_the_formulas():
    """More distinct groups than one tile holds, with one plot that spans several strips."""
    random = np.random.default_rng(1)
    survey = SURVEY.sample(1400, replace=True, random_state=1).assign(voc=random.uniform(5, 90, 1400))
    survey.loc[(survey["stratum"] == "high").to_numpy() & (random.random(1400) < 0.7), "plot"] = 999
    strata, fit = STRATA.assign(sampled=STRATA["sampled"] + 1), model()
    found = fit.abundance(survey, strata, "animals", by="year")
    ratios = fit.abundance(survey, strata, "calves", per="cows", by="year")
    late, low = survey["year"] == 2025, survey["stratum"] == "low"
    close(
        found.table.loc[2025, ["estimate", *FIGURES[4:]]],
        np.hstack(written_out(fit, survey, strata, survey["animals"] * late)),
    )
    of_stratum = written_out(fit, survey, strata, survey["animals"] * (late & low))
    close(found.strata.loc[(2025, "low"), ["estimate", *FIGURES[4:]]], np.hstack(of_stratum))
    difference, parts = written_out(fit, survey, strata, survey["animals"] * np.where(late, 1, -1))
    close(found.changes[["difference", "se"]].iloc[0], [difference, np.sqrt(parts.sum())])
    calves, cows = (written_out(fit, survey, strata, survey[name] * late)[0] for name in ("calves", "cows"))
    tangent = late * (survey["calves"] - calves / cows * survey["cows"]) / cows
    close(ratios.estimate[2025], calves / cows)
    close(ratios.variance.loc[2025], written_out(fit, survey, strata, tangent)[1])


def test_the_estimate_and_its_parts_have_no_bias():
    """Over every sample of two plots of three, and every set of groups that might be seen, with a known model."""
    fit = ll.from_coefficients("seen ~ x", {"(Intercept)": 0.5, "x": -1}, vcov=np.zeros((2, 2)))
    groups = pd.DataFrame({"plot": [1, 1, 2, 3], "x": [0.0, 1.5, 1.0, -1.0], "count": [2, 1, 5, 3]})
    groups["p"] = ll.inverse_logit(0.5 - groups["x"])
    chances, found = [], []
    for plots in itertools.combinations([1, 2, 3], 2):
        present = groups[groups["plot"].isin(plots)]
        for seen in map(np.array, itertools.product([False, True], repeat=len(present))):
            chances.append(np.where(seen, present["p"], 1 - present["p"]).prod() / 3)
            result = fit.abundance(present[seen], {"plots": [3], "sampled": [2]})
            found.append([result.estimate, (result.estimate - 11) ** 2, *result.variance])
    estimate, square_error, sampling, sightability, of_model = np.array(chances) @ np.array(found)
    close([estimate, sampling + sightability, of_model], [11, square_error, 0])
    close(sampling, 3**2 * (1 - 2 / 3) * np.var([3, 5, 3], ddof=1) / 2)  # That of a simple random sample.


def test_a_census_needs_neither_strata_nor_plots():
    found = model().abundance(ONE_SURVEY.drop(columns=["plot", "stratum"]), count="animals")
    whole = model().abundance(ONE_SURVEY, ITS_STRATA.assign(plots=ITS_STRATA["sampled"]), "animals")
    close(found.table[FIGURES], whole.table[FIGURES])
    assert (found.variance["sampling"], found.strata, found.seen) == (0, None, ONE_SURVEY["animals"].sum())
    close(model().abundance(ONE_SURVEY, count="animals").strata["estimate"], whole.strata["estimate"])


def test_a_plot_is_known_by_its_stratum_and_its_label():
    renumbered = ONE_SURVEY.assign(plot=ONE_SURVEY.groupby("stratum")["plot"].rank(method="dense"))
    unique = ONE_SURVEY.assign(plot=ONE_SURVEY["stratum"] + ONE_SURVEY["plot"].astype(str))
    close(*(model().abundance(survey, ITS_STRATA, "animals").table[FIGURES] for survey in (renumbered, unique)))


def test_empty_plots_and_strata_add_nothing():
    empty = pd.DataFrame({"stratum": ["bare"], "plot": [1], "animals": [0]})
    strata = pd.concat([ITS_STRATA, pd.DataFrame({"stratum": ["bare", "ice"], "plots": 50, "sampled": 5})])
    found = model().abundance(pd.concat([empty, ONE_SURVEY]), strata, "animals")
    close(found.table[FIGURES], model().abundance(ONE_SURVEY, ITS_STRATA, "animals").table[FIGURES])
    assert found.strata.loc["ice", "estimate"] == 0
    assert np.isnan(found.strata.loc["ice", "upper"])
    ratios = model().abundance(ONE_SURVEY, strata, "calves", per="cows")
    assert "no ratio" in ratios.strata.loc["ice", "remark"]
    assert 0 < ratios.lower < ratios.estimate < ratios.upper


def test_a_survey_that_saw_nothing():
    found = model().abundance(ONE_SURVEY[:0], ITS_STRATA, "animals")
    assert (found.estimate, found.lower, found.upper) == (0, 0, None)
    survey = SURVEY.assign(animals=SURVEY["animals"] * (SURVEY["year"] == 2024))
    change = model().abundance(survey, STRATA, "animals", by="year").changes.iloc[0]
    assert change["ratio"] == 0
    assert change[["lower", "upper", "ratio_lower", "ratio_upper", "p"]].isna().all()


def test_a_stratum_with_one_plot():
    """With no pairs of plots, the variance is (1 - π) times the square of the total."""
    fit = ll.from_coefficients("seen ~ 1", {"(Intercept)": 40}, vcov=[[0]])
    survey, strata = {"plot": [1, 1], "count": [2, 3], "cows": [1, 2]}, {"plots": [10], "sampled": [1]}
    found = fit.abundance(survey, strata)
    close([found.estimate, found.se**2], [50, 0.9 * 50**2])
    assert "single_plot" in [note.code for note in found.notes]
    assert fit.abundance(survey, strata, per="cows").upper is None


def test_a_ratio_from_few_groups():
    """Four groups that are equally easy to see, with a cow each, leave three degrees of freedom."""
    fit = ll.from_coefficients("seen ~ 1", {"(Intercept)": 0}, vcov=[[0]])
    found = fit.abundance({"count": [0, 1, 1, 2], "cows": [1, 1, 1, 1]}, per="cows")
    close([found.estimate, found.se, np.log(found.upper)], [1, 0.25, 3.182446 * 0.25], 1e-6)
    alike = fit.abundance({"count": [1, 2], "cows": [2, 4]}, per="cows")
    assert (alike.estimate, alike.se, alike.lower, alike.upper) == (0.5, None, None, None)


def test_a_published_equation_with_and_without_its_covariance():
    fit = model()
    published = ll.from_coefficients(FORMULA, fit.coef, fit.vcov).abundance(ONE_SURVEY, ITS_STRATA, "animals")
    close(published.table[FIGURES], fit.abundance(ONE_SURVEY, ITS_STRATA, "animals").table[FIGURES])
    found, _, warned = attempt(lambda: ll.from_coefficients(FORMULA, fit.coef).abundance(ONE_SURVEY, count="animals"))
    close(found.estimate, (ONE_SURVEY["animals"] / fit.predict(ONE_SURVEY)["probability"]).sum())
    assert (found.se, found.lower, found.upper) == (None, None, None)
    assert found.variance.isna().tolist() == [False, False, True]
    assert "no covariance" in warned[0]


def test_an_average_adds_the_scatter_of_its_models():
    average = ll.average([model(), ll.fit("observed ~ voc", TRIALS), ll.fit("observed ~ ns(voc, 2)", TRIALS)])
    each = pd.concat(fit.abundance(ONE_SURVEY, ITS_STRATA, "animals").table for fit in average.fits.values())
    found, weights = average.abundance(ONE_SURVEY, ITS_STRATA, "animals"), average.weights.to_numpy()
    close(found.estimate, weights @ each["estimate"])
    close(found.se**2, weights @ (each["se"] ** 2 + (each["estimate"] - found.estimate) ** 2))


def test_limits_allow_for_few_clusters_and_few_plots():
    def spans(fit):
        found = fit.abundance(SURVEY, STRATA, "animals", by="year")
        tables = found.table, found.strata, found.changes
        return [((table["upper"] - table["lower"]) / table["se"]).to_numpy() for table in tables]

    default, plain = spans(model()), spans(model().update(small_sample=False))
    close(default[0], plain[0])
    assert (default[1] > plain[1]).all()
    assert (default[2] > plain[2]).all()
    clustered = ll.fit(FORMULA, TRIALS.assign(animal=TRIALS.index % 5), robust=ll.Cluster("animal"))
    assert (spans(clustered)[0] > spans(ll.from_coefficients(FORMULA, clustered.coef, clustered.vcov))[0]).all()
    # Of a great many like groups, all the error is the model's, and the limits have the reach of its own.
    group = {"voc": [60], "group_size": [2]}
    found, row = clustered.abundance(pd.DataFrame(group).loc[[0] * 100_000], count=1), clustered.predict(group).iloc[0]
    log_sd = np.sqrt(np.log1p((found.se / (found.estimate - found.seen)) ** 2))
    reach = np.log((found.upper - found.seen) / (found.lower - found.seen)) / 2 / log_sd
    close(reach, (ll.logit(row["upper"]) - row["link"]) / row["link_se"], 0.01)


def test_the_limits_of_a_change_without_shared_error():
    """Two exact censuses of groups that are seen half the time: each log has a variance of 1/(2n)."""
    fit = ll.from_coefficients("seen ~ 1", {"(Intercept)": 0}, vcov=[[0]])
    change = fit.abundance({"year": [1] * 50 + [2] * 25}, count=1, by="year").changes.iloc[0]
    reach = 1.959964 * np.sqrt(1 / 100 + 1 / 50)
    close(change[["ratio_lower", "ratio", "ratio_upper"]], 0.5 * np.exp([-reach, 0, reach]), 1e-6)
    assert change["lower"] < -50 < change["upper"] < 0


def test_many_groups_need_no_matrix_of_their_pairs():
    random = np.random.default_rng(0)
    survey = {"voc": random.uniform(5, 90, 10_000), "group_size": np.ones(10_000), "plot": np.arange(10_000) % 700}
    fit = model()
    fit.abundance(ONE_SURVEY, ITS_STRATA, "animals")
    tracemalloc.start()
    fit.abundance(survey, {"plots": [2000], "sampled": [700]}, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The matrix would take 800 MB.
