import numpy as np
import pytest
from scipy import stats
from support import SHARED, close, data, each_reference, fit_reference, needs_shared, shared_json, simulated

import logitlab as ll


@each_reference("selection", method="step")
def test_steps_agree_with_r(case):
    options, expected = case["options"], case["expected"]
    criterion = "aic" if options["k"] == 2 else "bic"
    found = ll.select(fit_reference(case), criterion=criterion, direction=options["direction"], scope=options["scope"])
    assert list(found.table["step"]) == expected["steps"]
    close(found.table[[criterion, "deviance"]].T, [expected["criterion"], expected["deviance"]], 1e-6)
    assert found.best.formula == expected["final_formula"]
    close(found.best.coef, expected["coef"], 1e-6)
    assert "p-values are too small" in found.best.notes[-1]


def unordered(names):
    return [":".join(sorted(name.split(":"))) for name in names]


@each_reference("selection", method="all_subsets")
def test_all_subsets_agree_with_mumin(case):
    found, expected = ll.select(fit_reference(case), "all", "aicc"), case["expected"]
    for key in ("loglik", "aicc", "delta", "weight"):
        close(found.table[key], expected["table"][key], 1e-6, 1e-8)
    for table, key in ((found.average, "full_average"), (found.conditional_average, "conditional_average")):
        table = table.set_axis(unordered(table.index)).loc[unordered(expected[key]["terms"])]
        close(
            table[["estimate", "se", "adjusted_se"]].T, [expected[key][k] for k in ("coef", "se", "adjusted_se")], 1e-6
        )
    close(found.importance, expected["sum_of_weights"]["weight"], 1e-6)


def test_candidates_keep_marginality_and_one_set_of_rows():
    frame = simulated()
    frame.loc[:29, "z"] = np.nan
    found = ll.select(ll.fit("y ~ x", frame), "all", scope="~ (. + z)^2 + n", keep="x")
    assert len(found.table) == 6
    for formula, aic in zip(found.table["formula"], found.table["aic"], strict=True):
        close(ll.fit(formula, frame[30:]).aic, aic)
    assert found.best.nobs == 370


def test_forward_from_a_full_model_starts_empty():
    table = ll.select(ll.fit("y ~ x + n + f", simulated()), direction="forward").table
    assert list(table["step"][:2]) == ["", "+ x"]


def test_candidates_that_separate_are_accounted_for():
    frame = simulated().assign(tell=lambda rows: rows["y"] * (rows["x"] > 1))
    with pytest.warns(ll.LogitlabWarning, match="2 separated"):
        found = ll.select(ll.fit("y ~ x", frame), "all", scope="tell")
    assert list(found.failed["formula"]) == ["y ~ tell", "y ~ x + tell"]
    assert "tell" in ll.select(ll.fit("y ~ x", frame, method="firth"), scope="tell").best.coef


def test_too_many_subsets_are_refused():
    frame = simulated().assign(**{f"v{j}": np.random.default_rng(j + 1).normal(size=400) for j in range(20)})
    with pytest.raises(ll.OptionError, match="32,768 subsets"):
        ll.select(ll.fit("y ~ . - k", frame), "all")


def test_compare_tests_only_what_is_nested():
    frame = simulated()
    fits = [ll.fit(f"y ~ {right}", frame) for right in ("x", "poly(x, 2) + f", "z + w + n")]
    table = ll.compare(*fits)
    close(table["aic"], [fit.aic for fit in fits])
    close(table["aicc"].iloc[0], fits[0].aic + 12 / 397)
    close(table["weight"].iloc[0] / table["weight"].iloc[1], np.exp((fits[1].aic - fits[0].aic) / 2))
    assert table["against"].fillna("").tolist() == ["", "y ~ x", ""]
    close(table["p"].iloc[1], stats.chi2.sf(fits[0].deviance - fits[1].deviance, 3))


@pytest.mark.parametrize("options", [{"dispersion": "quasi"}, {"method": "firth"}, {"robust": "HC3"}])
def test_compare_gives_the_test_of_the_fits_own_kind(options):
    small, large = (ll.fit(formula, simulated(), trials="n", **options) for formula in ("k ~ x", "k ~ x + f"))
    table = ll.compare(small, large)
    expected = large.tests().loc["f"]
    close(table[expected.index].iloc[1], expected, 1e-6)
    if "dispersion" in options:
        close(table["qaic"].diff().iloc[1], (large.deviance - small.deviance) / large.dispersion + 4)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda frame: ll.fit("y ~ x", frame[1:]), "different rows.*dropna"),
        (lambda frame: ll.fit("y ~ x", frame, event=0), "different responses"),
        (lambda frame: ll.fit("y ~ x", frame, method="firth"), "differ in method="),
        (lambda frame: ll.fit("y ~ x", frame, method=ll.Ridge(1)), "no maximized likelihood"),
        (lambda frame: "y ~ x", "takes a fit"),
    ],
)
def test_compare_refuses_unlike_fits(other, words):
    with pytest.raises(ll.LogitlabError, match=words):
        ll.compare(ll.fit("y ~ 1", simulated()), other(simulated()))


@needs_shared
def test_the_hard_cases_of_comparison():
    cases = {case["name"]: case for case in shared_json("cases/cases.json")}

    def fit(name, formula=None, keep=lambda frame: frame):
        case = cases[name]
        return ll.fit(
            formula or case["formula"], keep(ll.read_table(SHARED / "cases" / case["file"])), **case["options"]
        )

    with pytest.raises(ll.OptionError, match="one form"):
        ll.compare(fit("frequency_weights"), fit("grouped_counts"))
    reduced = cases["missing_rows"]["expect"]["reduced"]
    with pytest.raises(ll.OptionError, match="different rows"):
        ll.compare(fit("missing_rows", reduced["formula"]), fit("missing_rows"))
    table = ll.compare(
        *(fit("missing_rows", formula, lambda frame: frame.dropna()) for formula in (reduced["formula"], None))
    )
    close(table["statistic"].iloc[1], reduced["lr_statistic"], 1e-6)


@needs_shared
def test_fits_with_group_terms_are_compared_by_one_approximation():
    small, large = "severe ~ time + (1 | patient)", "severe ~ treatment * time + (1 | patient)"
    toenail = data("toenail.csv")
    exact, approximate = (
        ll.fit(large, toenail),
        [ll.fit(formula, toenail, method="laplace") for formula in (small, large)],
    )
    close(approximate[1].aic - exact.aic, 4.8, 0, 0.05)
    close(ll.compare(approximate[0], exact)["aic"], [fit.aic for fit in approximate])
    close(ll.select(exact, "all").table.set_index("formula").loc[small, "aic"], ll.fit(small, toenail).aic, 0, 0.01)


def test_a_variance_is_tested_with_allowance_for_its_boundary():
    frame = simulated().assign(g=lambda rows: rows["x"].rank() // 40)
    table = ll.compare(ll.fit("y ~ z", frame), ll.fit("y ~ z + (1 | g)", frame))
    close(table["p"].iloc[1], stats.chi2.sf(table["statistic"].iloc[1], 1) / 2, 1e-9, 0)
