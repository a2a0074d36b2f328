"""The bias-reduced sandwich and its degrees of freedom, against the published formulas written with whole matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats
from support import close, fit_reference, reference

import logitlab as ll
from logitlab.models import few_clusters
from logitlab.numerics.likelihood.links import LINKS
from logitlab.numerics.statistics import satterthwaite

FORMULA = "y ~ x + w"
SANDWICHES = {"clustered": {"robust": ll.Cluster("g")}, "gee": {"method": ll.Gee("g")}}
each_sandwich = pytest.mark.parametrize("options", SANDWICHES.values(), ids=SANDWICHES)


def study(clusters=10, seed=0, sizes=(6, 40)):
    """Unequal clusters. x varies within them; w, which is skewed, and the treatment f only between them."""
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(clusters), np.geomspace(*sizes, clusters).round().astype(int))
    x, w = random.normal(size=len(g)), random.lognormal(0, 0.75, clusters)[g]
    y = random.binomial(1, ll.inverse_logit(0.5 * (x + w) - 1 + random.normal(size=clusters)[g]))
    return pd.DataFrame({"y": y, "x": x, "w": w, "g": g, "f": np.array(list("abc"))[g % 3]})


class WholeMatrices:
    """Bell and McCaffrey (2002) on the linear model at the fit, with its rows whitened by the working covariance."""

    def __init__(self, fit, rows, link="logit"):
        design = np.c_[np.ones(len(rows)), rows[["x", "w"]]]
        eta, same = design @ fit.coef.to_numpy(), np.equal.outer(*[rows["g"].to_numpy()] * 2)
        chance, alpha = LINKS[link].probability(eta, None), fit.summary().correlation or 0.0
        sd = np.sqrt(chance * (1 - chance))
        root = np.linalg.cholesky(np.outer(sd, sd) * (alpha * same + (1 - alpha) * np.eye(len(rows))))
        design = np.linalg.solve(root, design * LINKS[link].slope(eta, None)[:, None])
        bread = np.linalg.inv(design.T @ design)
        self.left = np.eye(len(rows)) - design @ bread @ design.T
        self.members = [np.flatnonzero(rows["g"] == g) for g in rows["g"].unique()]
        self.weights = [bread @ design[own].T @ self._inverse_root(own) for own in self.members]
        residuals = np.linalg.solve(root, rows["y"].to_numpy() - chance)
        self.influences = np.array([w @ residuals[own] for w, own in zip(self.weights, self.members, strict=True)])
        self.vcov = self.influences.T @ self.influences

    def _inverse_root(self, own):
        return np.linalg.inv(linalg.sqrtm(self.left[np.ix_(own, own)]).real)

    def chi_square_weights(self, contrast):
        """The estimated variance is a sum of chi-squares with these weights, which add up to 1."""
        parts = np.array([contrast @ w @ self.left[own] for w, own in zip(self.weights, self.members, strict=True)])
        values = np.linalg.eigvalsh(parts @ parts.T)
        return values / values.sum()

    def df(self, contrast):
        """As docs/clusters.md states them."""
        target = np.log1p(8 * self.chi_square_weights(contrast)).sum()
        df = min(optimize.brentq(lambda df: df * np.log1p(8 / df) - target, 0.1, 1e6), len(self.members) - 1)
        shares = (self.influences @ contrast) ** 2 / (contrast @ self.vcov @ contrast)
        excess = max(shares @ shares - 3 / (df + 2), 0)
        return min(df, max(1 / (1 / df + 3 * excess), 4))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # sqrt(diag(sandwich::vcovCL(m, cluster, type = "HC2")))
        ("cbpp_cluster", [0.286713607626, 0.461971509325, 0.515158940185, 0.408988322909]),
        # The same of lm(residuals(m, "pearson") ~ 0 + I(model.matrix(m) * sqrt(m$weights))), the linear model at the
        # fit. Given this glm itself, R differs by about 0.1%.
        (
            "contraception_cluster",
            [0.197739014, 0.00854095233, 0.000685839692, 0.19813705, 0.18358847, 0.168671998, 0.206794286],
        ),
    ],
)
def test_the_errors_are_those_of_r(name, expected):
    case = reference("robust", name)
    close(fit_reference(case, robust=ll.Cluster(case["options"]["cluster"])).se, expected, 1e-6)


@each_sandwich
@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_errors_and_degrees_of_freedom_are_those_of_whole_matrices(options, link):
    rows = study()
    fit = ll.fit(FORMULA, rows, link=link, **options)
    plain = WholeMatrices(fit, rows, link)
    close(fit.vcov, plain.vcov, 1e-6)
    df = [plain.df(contrast) for contrast in np.eye(3)]
    close(fit.summary().table["df"], df, 1e-3)
    close(fit.confint()["upper"] - fit.coef, stats.t.ppf(0.975, df) * fit.se, 1e-3)
    close(fit.coef, ll.fit(FORMULA, rows, link=link, small_sample=False, **options).coef)


def test_without_a_tilt_the_degrees_of_freedom_are_satterthwaites():
    rows = study()
    fit = ll.fit(FORMULA, rows, robust=ll.Cluster("g"))
    plain, allowance = WholeMatrices(fit, rows), fit._fitted.estimate.allowance
    contrasts = allowance.whitening / np.linalg.norm(allowance.whitening, axis=1, keepdims=True)
    published = [1 / np.sum(plain.chi_square_weights(contrast) ** 2) for contrast in np.eye(3)]
    close(satterthwaite.each_df(allowance.leverages, contrasts, tilt=1e-3)[0], published, 1e-3)


@each_sandwich
def test_a_prediction_has_its_own_degrees_of_freedom(options):
    rows, points = study(), np.array([[1, 0, 1.0], [1, 2, 0.5], [1, -1, 3]])
    fit = ll.fit(FORMULA, rows, **options)
    plain = WholeMatrices(fit, rows)
    reach = [stats.t.ppf(0.975, plain.df(point)) * np.sqrt(point @ plain.vcov @ point) for point in points]
    upper = fit.predict({"x": points[:, 1], "w": points[:, 2]})["upper"]
    close(upper, ll.inverse_logit(points @ fit.coef + reach), 1e-4)


@each_sandwich
@pytest.mark.parametrize("clusters", [60, 160])
def test_the_shortcuts_for_many_clusters_move_a_limit_by_little(options, clusters):
    rows = study(clusters, sizes=(2, 10))
    fit = ll.fit(FORMULA, rows, **options)
    plain = WholeMatrices(fit, rows)
    se = np.sqrt(np.diag(plain.vcov))
    close(fit.se, se, 0.0247 / 4)
    close(fit.confint()["upper"] - fit.coef, stats.t.ppf(0.975, [plain.df(own) for own in np.eye(3)]) * se, 0.025)


def test_thousands_of_clusters_leave_nothing_to_store_and_little_to_allow_for():
    rows = study(3000, sizes=(3, 3)).assign(w=lambda rows: rows["g"] % 2)
    fit, plain = (ll.fit(FORMULA, rows, robust=ll.Cluster("g"), small_sample=flag) for flag in (True, False))
    assert fit._fitted.estimate.allowance.common.df > 500
    close(fit.confint(), plain.confint(), atol=1e-3)
    close(fit.predict(rows[:9])["upper"], plain.predict(rows[:9])["upper"], 1e-3)
    fit.save("model.json")
    assert ll.load("model.json").predict(rows[:9]).equals(fit.predict(rows[:9]))


def test_equal_clusters_give_the_t_test_of_their_means():
    counts = np.array([3, 5, 6, 8, 9, 11, 12, 14])
    fit = ll.fit("k ~ 1", {"k": counts, "g": range(8)}, trials=20, robust=ll.Cluster("g"))
    mean = counts.mean() / 20
    close(fit.se, [stats.sem(counts / 20) / (mean * (1 - mean))])
    close(fit.summary().table["df"], [7], 1e-6)


def test_a_penalty_takes_away_no_degrees_of_freedom():
    """Eight equal clusters, in which the slope is too steep or too flat by turns."""
    rows = {"k": [6, 14, 9, 11] * 4, "x": [0, 1] * 8, "g": np.repeat(range(8), 2)}
    fit = ll.fit("k ~ x", rows, trials=20, robust=ll.Cluster("g"), method=ll.Ridge(1000))
    close(fit.summary().table.loc["x", "df"], 7)


def test_a_joint_test_within_equal_clusters_is_hotellings(monkeypatch):
    monkeypatch.setattr(few_clusters, "_JOINT_EXCESS_WEIGHT", 0.0)
    counts = np.random.default_rng(1).binomial(30, [0.3, 0.35, 0.45], (12, 3))
    rows = {"k": counts.ravel(), "f": list("abc") * 12, "g": np.repeat(range(12), 3)}
    fit = ll.fit("k ~ f", rows, trials=30, robust=ll.Cluster("g"))
    t_squared = fit.coef[1:] @ np.linalg.solve(np.asarray(fit.vcov)[1:, 1:], fit.coef[1:])
    close(fit.tests().loc["f", "p"], stats.f.sf(t_squared * (12 - 2) / (2 * (12 - 1)), 2, 12 - 2), 1e-6)


@each_sandwich
@pytest.mark.parametrize("clusters", [12, 60, 160])
def test_units_origins_and_the_order_of_rows_and_levels_change_nothing(options, clusters):
    rows = study(clusters, sizes=(4, 20))
    other = rows.assign(
        x=1990 + rows["x"] / 7, w=-1000 * rows["w"], g=(-rows["g"]).astype(str), f=rows["f"].replace("a", "z")
    )
    first = ll.fit(f"{FORMULA} + f", rows, **options)
    second = ll.fit(f"{FORMULA} + f", other.sample(frac=1, random_state=0), **options)
    close(first.tests()["p"], second.tests()["p"], 1e-6)
    close(first.predict(rows)[["lower", "upper"]], second.predict(other)[["lower", "upper"]], 1e-6)
    close(*(np.sort(fit.contrasts("f").table["p"]) for fit in (first, second)), 1e-6)


@pytest.mark.parametrize("clusters", [12, 160])
def test_partitions_and_saved_models_give_the_same_limits_and_tests(clusters):
    dask = pytest.importorskip("dask.dataframe")
    rows = study(clusters).sample(frac=1, random_state=0, ignore_index=True)
    fit = ll.fit(f"{FORMULA} + f", rows, robust=ll.Cluster("g"))
    fit.save("model.json")
    in_parts = ll.fit(f"{FORMULA} + f", dask.from_pandas(rows, 3), robust=ll.Cluster("g"))
    for other in (ll.load("model.json"), in_parts):
        close(other.summary().table, fit.summary().table, 1e-6)
        close(other.tests(), fit.tests(), 1e-6)
        close(other.predict(rows)["lower"], fit.predict(rows)["lower"], 1e-6)


@each_sandwich
def test_a_level_in_one_cluster_is_flagged_and_gets_wider_limits_than_its_error_gives(options):
    rows = study().assign(f=lambda rows: np.where(rows["g"] == 9, "b", "a"))
    with pytest.warns(ll.LogitlabWarning, match="single cluster"):
        fit = ll.fit("y ~ f", rows, **options)
    df = fit.summary().table["df"].iloc[1]
    assert (fit.confint()["upper"] - fit.coef).iloc[1] > 1.5 * stats.t.ppf(0.975, df) * fit.se.iloc[1]


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_a_level_in_one_cluster_does_not_hide_the_difference_of_the_others():
    counts = [*range(425, 505, 4), *range(455, 535, 4), 478]
    rows = pd.DataFrame({"g": range(41), "f": list("a" * 20 + "b" * 20 + "c"), "k": counts, "n": 1000})
    test = ll.fit("k ~ f", rows, trials="n", robust=ll.Cluster("g")).tests().loc["f"]
    close(test["statistic"], stats.f_oneway(counts[:20], counts[20:40], counts[40:]).statistic, 0.1)


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
@pytest.mark.parametrize("formula", ["y ~ f", "y ~ f + x"])
def test_a_term_that_compares_two_lone_clusters_has_no_test(formula):
    rows = study().assign(f=lambda rows: rows["g"].clip(lower=7).astype(str) + "th")
    assert np.isnan(ll.fit(formula, rows, robust=ll.Cluster("g")).tests().loc["f", "p"])


@each_sandwich
def test_five_clusters_bring_a_warning(options):
    with pytest.warns(ll.LogitlabWarning, match="only 5 clusters"):
        ll.fit("y ~ x", study(5, sizes=(30, 40)), **options)


def test_the_name_of_a_test_rounds_its_degrees_of_freedom():
    tests = ll.fit("y ~ x", study(), robust=ll.Cluster("g")).tests()
    assert f"on {tests['df_denominator'].iloc[0]:.1f} denominator" in tests.attrs["test"]


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_a_term_with_as_many_levels_as_clusters_has_no_test():
    tests = ll.fit("y ~ x + factor(g)", study(6, sizes=(30, 40)), robust=ll.Cluster("g")).tests()
    assert 0 < tests["p"].iloc[0] < 1
    assert tests[["statistic", "p"]].iloc[1].isna().all()
    assert "too few clusters" in tests["remark"].iloc[1]


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_limits_between_eight_clusters_cover_where_the_plain_ones_do_not():
    """w is drawn anew, so it has no effect. The Monte Carlo error is 1.3 points at 95%."""
    missed = np.zeros(2)
    for seed in range(300):
        rows = study(8, seed)
        rows["w"] = np.random.default_rng([1, seed]).lognormal(0, 0.75, 8)[rows["g"]]
        for place, small_sample in enumerate((True, False)):
            lower, upper = ll.fit("y ~ w", rows, robust=ll.Cluster("g"), small_sample=small_sample).confint().loc["w"]
            missed[place] += not lower < 0 < upper
    assert 0.02 < missed[0] / 300 < 0.08 < missed[1] / 300


def test_weighted_classes_count_each_row_as_the_model_expects_too():
    """The sandwich of a cloglog fit, with each row's outcome mixed with its chance in such a sample."""
    x, y = np.random.default_rng(0).normal(np.repeat([0.8, 0], [20, 30])), np.repeat([1.0, 0.0], [20, 30])
    fit = ll.fit("y ~ x", {"y": y, "x": x}, link="cloglog", prevalence=0.1)
    design, weights = np.c_[np.ones(50), x], np.array([0.9 / 0.6, 0.1 / 0.4])
    hazard = np.exp(design @ fit.coef.to_numpy())
    chance, slope = -np.expm1(-hazard), hazard * np.exp(-hazard)
    bread = np.linalg.inv((design.T * weights[y.astype(int)] * slope**2 / (chance * (1 - chance))) @ design)
    sampled = chance / weights[1] / (chance / weights[1] + (1 - chance) / weights[0])
    events, meat = y + 1000 / 1020 * (sampled - y), 0
    for counts, score in ((1 - events, -weights[0] * hazard), (events, weights[1] * slope / chance)):
        meat += counts.sum() * np.cov(design.T * score, aweights=counts, ddof=0)
    close(fit.vcov, bread @ meat @ bread, 1e-6)
    welch = (1 / 20 + 1 / 30) ** 2 / (1 / (20**2 * 19) + 1 / (30**2 * 29))
    close(fit.confint()["upper"] - fit.coef, stats.t.ppf(0.975, welch) * fit.se)
