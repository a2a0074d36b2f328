"""Type III tests and tests of whole predictors. test_means.py compares the former with R."""

import numpy as np
import pytest
from scipy import stats
from support import close, simulated

import logitlab as ll

ROWS = simulated().assign(g=lambda rows: rows["w"].map({1: "u", 2: "v", 3: "w"}))


def test_a_predictor_is_tested_with_all_its_terms():
    rows = ll.example("growth")
    fit = ll.fit("positive ~ (temp + ph + salt)^2 + I(temp^2) + I(ph^2)", rows, trials="tubes")
    without = ll.fit("positive ~ temp * salt + I(temp^2)", rows, trials="tubes")
    rise = without.deviance - fit.deviance
    close(fit.tests("predictors").loc["ph"], [rise, 4, stats.chi2.sf(rise, 4)], 1e-6, 0)
    assert fit.tests().loc["ph", "p"] > 0.1 > 1e-80 > fit.tests("predictors").loc["ph", "p"]


@pytest.mark.parametrize(
    ("terms", "without_f"), [("x:f + x:g + z", "x:g + z"), ("0 + f + g", "0 + g"), ("f * g * x", "g * x")]
)
def test_it_is_the_fit_of_the_formula_without_them(terms, without_f):
    """In the first two, g has a reference level only as long as f is there."""
    fit, smaller = ll.fit(f"y ~ {terms}", ROWS), ll.fit(f"y ~ {without_f}", ROWS)
    expected = [smaller.deviance - fit.deviance, len(fit.coef) - len(smaller.coef)]
    close(fit.tests("predictors").loc["f", ["statistic", "df"]], expected, 1e-6)


@pytest.mark.parametrize(
    ("terms", "without_f"),
    [
        ("f / x", "x"),
        ("0 + f + f:x", "x"),
        ("f:x", "x"),
        ("0 + f", "1"),
        ("f:g", "g"),
        ("f / poly(x, 2)", "poly(x, 2)"),
    ],
)
@pytest.mark.filterwarnings("ignore:Dropped as aliased")
def test_a_factor_gets_no_credit_for_what_its_levels_share(terms, without_f):
    fit, smaller = ll.fit(f"y ~ {terms}", ROWS), ll.fit(f"y ~ {without_f}", ROWS)
    expected = [smaller.deviance - fit.deviance, len(fit.coef) - len(smaller.coef)]
    close(fit.tests("predictors").loc["f", ["statistic", "df"]], expected, 1e-6)


def test_a_remark_says_what_goes_with_a_predictor_and_what_stays():
    fit, smaller = ll.fit("y ~ f / g + z + offset(log(z))", ROWS), ll.fit("y ~ z + offset(log(z))", ROWS)
    tests = fit.tests("predictors")
    close(tests.loc["f", "statistic"], smaller.deviance - fit.deviance, 1e-6)
    assert "levels of g within it" in tests.loc["f", "remark"]
    assert tests.loc[["g", "z"], "remark"].tolist() == ["", "its offset stays in the model"]


@pytest.mark.parametrize("kind", ["type2", "type3", "drop1", "sequential"])
@pytest.mark.parametrize("terms", ["f", "x + f + g", "f * g + x", "f / x"])
def test_tests_are_the_same_where_a_factor_holds_the_constant(terms, kind):
    fits = ll.fit(f"y ~ 0 + {terms}", ROWS), ll.fit(f"y ~ {terms}", ROWS)
    for test in ("ratio", "wald"):
        close(*(fit.tests(kind, test=test) for fit in fits), 1e-6)


def test_a_line_through_the_origin_gains_no_constant():
    fit, smaller = ll.fit("y ~ 0 + x + z", ROWS), ll.fit("y ~ 0 + z", ROWS)
    close(fit.tests().loc["x", "statistic"], smaller.deviance - fit.deviance, 1e-6)


def test_type_three_ignores_the_reference_levels():
    found = ll.fit("y ~ factor(f, ref='c') * factor(g, ref='v') * x", ROWS).tests("type3")
    close(found, ll.fit("y ~ f * g * x", ROWS).tests("type3"), 1e-6)


def test_type_three_flags_a_zero_outside_the_data():
    with pytest.warns(ll.LogitlabWarning, match="tests f at a value of zero for z"):
        assert ll.fit("y ~ f * z", ROWS).tests("type3")["extrapolated"].tolist() == [True, False, False]
    assert "extrapolated" not in ll.fit("y ~ f * scale(z)", ROWS).tests("type3")


def test_type_three_says_what_an_empty_cell_takes_away():
    with pytest.warns(ll.LogitlabWarning, match="aliased"):
        fit = ll.fit("y ~ f * g", ROWS.query("g != 'w' and (f != 'a' or g != 'u')"))
    tests = fit.tests("type3")
    assert tests["df"].tolist() == [1, 0, 1]
    assert tests["remark"].str.contains("empty cell").tolist() == [True, False, True]
    assert "not estimable" in tests.loc["g", "remark"]
    close(fit.tests("type3", test="wald").loc["f", "p"], fit.contrasts("f").table["p"].dropna().item())


def test_a_column_that_is_aliased_in_any_data_is_no_empty_cell():
    with pytest.warns(ll.LogitlabWarning, match="aliased"):
        fit = ll.fit("y ~ f:g", ROWS)
    assert list(fit.tests("type3").columns) == ["statistic", "df", "p"]


def test_a_model_that_depends_on_its_reference_has_no_type_three_test():
    with pytest.raises(ll.NotApplicableError, match="lower terms"):
        ll.fit("y ~ f:x + f:g", ROWS).tests("type3")


def test_the_table_names_its_statistic_and_both_degrees_of_freedom():
    fit = ll.fit("k ~ f * x", ROWS, trials="n", dispersion="quasi")
    tests = fit.tests("predictors")
    assert repr(tests).startswith("F ")
    assert tests[["df", "df_denominator"]].to_numpy().tolist() == [[4, 394], [3, 394]]
    close(tests["p"], stats.f.sf(tests["statistic"], tests["df"], 394))
    assert repr(ll.fit("y ~ x", ROWS).tests()).startswith("likelihood-ratio chi-squared")


@pytest.mark.parametrize("kind", ["type2", "type3", "predictors"])
def test_with_clusters_a_test_of_one_coefficient_is_its_t_test(kind):
    fit = ll.fit("y ~ x + f", ROWS.assign(plot=np.arange(400) ** 2 // 3000), robust=ll.Cluster("plot"))
    close(fit.tests(kind).loc["x", "p"], fit.summary().table.loc["x", "p"], 1e-6)


def test_the_picture_shows_each_p():
    tests = ll.fit("y ~ z + f * g", ROWS).tests("type3")
    close(ll.plot(tests).axes[0].lines[1].get_xdata(), tests["p"])
