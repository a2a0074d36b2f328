import pytest
from support import close, data, needs_shared, simulated

import logitlab as ll

PINES = ll.example("pines")


@needs_shared
def test_the_bias_of_pql2_comes_with_the_fixed_part_and_goes_with_the_average():
    result = ll.compare_methods(
        "dead ~ I(1/dbh_mm) + balrat + g + g_b + dw + (1 | stand)", data("methods/data/peatland_sim.csv")
    )
    assert result.estimates.shape[1] == 7
    assert result.measures.loc[("fixed", "relative_bias"), "pql2"] > 0.35
    assert abs(result.measures.loc[("population", "relative_bias"), "pql2"]) < 0.1
    close(result.estimates.loc[["variance(stand)", "scale"], "pql2_quasi"], [1.794, 0.7706], 1e-3)


def test_each_column_is_that_methods_own_fit():
    result = ll.compare_methods("dead ~ dbh + (1 | stand)", PINES, ["ml", "laplace"], interval="years")
    for name, formula in (("ml", "dead ~ dbh"), ("laplace", "dead ~ dbh + (1 | stand)")):
        fit = ll.fit(formula, PINES, method=name, interval="years")
        close(result.estimates.loc[["dbh", "se(dbh)"], name], [fit.coef["dbh"], fit.se["dbh"]])
        scores = fit.evaluate(threshold=PINES["dead"].mean(), by="stand", target="typical")
        shared = ["sensitivity", "correct", "auc", "relative_bias", "group_bias", "relative_group_bias"]
        close(result.measures[name]["fixed"][shared], scores.table["value"][shared], 1e-6, 1e-9)


def test_a_method_that_fails_has_its_reason_in_its_column():
    frame = simulated(600).assign(a=lambda rows: rows.index % 15, b=lambda rows: rows.index % 14)
    result = ll.compare_methods("k ~ x + (1 | a) + (1 | b)", frame, trials="n")
    assert "nested" in result.estimates.loc["failure", "pql2"]
    assert result.estimates.loc["x", "laplace"] == pytest.approx(0.9, abs=0.15)
    assert "pql2 failed" in repr(result)
