import numpy as np
import pytest
from support import close, each_reference, fit_reference, repeated, simulated

import logitlab as ll
from logitlab.numerics.likelihood.links import LINKS


@pytest.fixture
def frame():
    rows = simulated(300)
    return rows.assign(plot=np.random.default_rng(1).integers(0, 35, len(rows)), time=rows["z"] / 2)


@each_reference("gee")
def test_matches_geepack(case):
    options, expected = case["options"], case["expected"]
    fit = fit_reference(case, method=ll.Gee(options["cluster"], options["corstr"]), small_sample=False)
    estimate = fit._fitted.estimate
    close(fit.coef[expected["terms"]], expected["coef"], 1e-6)
    close(fit.se[expected["terms"]], expected["se"], 1e-6)
    close(fit.dispersion, expected["scale"], 1e-6)
    if expected["alpha"] is None:
        assert estimate.correlation is None
    else:
        close(estimate.correlation, expected["alpha"], 1e-6)
    assert estimate.df == expected["n_clusters"] - 1
    assert fit.loglik is fit.aic is None


@pytest.mark.parametrize("link", LINKS)
def test_solves_the_equations_written_with_whole_matrices(frame, link):
    options = {"trials": "n", "interval": "time", "link": link, "method": ll.Gee("plot"), "small_sample": False}
    fit = ll.fit("k ~ x + offset(z / 9)", frame, **options)
    alpha, bread, scores = fit._fitted.estimate.correlation, 0, []
    for _, rows in frame.groupby("plot"):
        design, n, time = np.c_[np.ones(len(rows)), rows["x"]], rows["n"].to_numpy(), rows["time"].to_numpy()
        eta = design @ fit.coef + rows["z"].to_numpy() / 9
        chance, slopes = LINKS[link].probability(eta, time), design * LINKS[link].slope(eta, time)[:, None]
        sd = np.sqrt(chance * (1 - chance) / n)
        weighted = np.linalg.solve(np.outer(sd, sd) * (alpha + (1 - alpha) * np.eye(len(rows))), slopes).T
        bread = bread + weighted @ slopes
        scores.append(weighted @ (rows["k"].to_numpy() / n - chance))
    influences = np.linalg.solve(bread, np.transpose(scores))
    close(influences.sum(axis=1), 0, atol=1e-8)
    close(fit.vcov, influences @ influences.T, 1e-6)


def test_frequencies_are_the_rows_written_out_in_any_order(frame):
    short = ll.fit("y ~ x + f", frame, weights="w", method=ll.Gee("plot"))
    long = ll.fit("y ~ x + f", repeated(frame, "w").sample(frac=1, random_state=0), method=ll.Gee("plot"))
    close([*short.coef, *short.se, short.dispersion], [*long.coef, *long.se, long.dispersion])


def test_clusters_of_one_row_give_maximum_likelihood(frame):
    close(ll.fit("y ~ x", frame.assign(plot=frame.index), method=ll.Gee("plot")).coef, ll.fit("y ~ x", frame).coef)


def test_a_saved_fit_predicts_the_same_and_refuses_a_group(frame):
    fit = ll.fit("y ~ x", frame, method=ll.Gee("plot"))
    fit.save("model.json")
    assert ll.load("model.json").predict(frame).equals(fit.predict(frame))
    with pytest.raises(ll.NotApplicableError, match="whole population"):
        fit.predict(target="group")


def test_a_correlation_that_runs_away_gives_way_to_independence():
    random = np.random.default_rng(33)
    own, w, z = random.normal(size=(3, 20))
    rows = {"g": np.repeat(range(20), 25), "w": w.repeat(25), "z": z.repeat(25), "x": random.normal(size=500)}
    rows["y"] = random.binomial(1, ll.inverse_logit((w + 1.5 * own - 3).repeat(25) + rows["x"]))
    independent = ll.fit("y ~ x + w + z", rows, method=ll.Gee("g", "independence"))
    close(independent.coef, ll.fit("y ~ x + w + z", rows).coef)
    default = ll.fit("y ~ x + w + z", rows, method=ll.Gee("g"))
    close(default.confint(), independent.confint())
    assert default.summary().correlation == 0
    assert "working correlation was set to 0" in " ".join(str(default.summary()).split())


def test_an_impossible_correlation_gives_way_to_independence():
    twins = {"y": [0, 0, 1, 1] * 10, "pair": np.arange(40) // 2}
    fit = ll.fit("y ~ 1", twins, method=ll.Gee("pair"), small_sample=False)
    assert fit.summary().correlation == 0
    close(fit.se, [(20 * 0.25) ** -0.5])  # As for 20 single rows with a probability of one half.


def test_bad_clusters_are_explained(frame):
    with pytest.raises(ll.DataError, match="at least two clusters"):
        ll.fit("y ~ x", frame.assign(plot=1), method=ll.Gee("plot"))
    with pytest.warns(ll.LogitlabWarning, match="3 clusters of f cannot support"):
        ll.fit("y ~ x + z", frame, method=ll.Gee("f", "independence"))
    with pytest.raises(ll.OptionError, match="exchangeable"):
        ll.Gee("plot", "ar1")
