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
    assert list(result.estimates.columns[-2:]) == ["laplace", "ep"]
    close(
        result.estimates.loc["x", "ep"], ll.fit("k ~ x + (1 | a) + (1 | b)", frame, trials="n", method="ep").coef["x"]
    )


@pytest.fixture(scope="module")
def compared():
    return ll.compare_methods("dead ~ dbh + (1 | stand)", PINES, ["ml", "laplace"])


def test_the_hosmer_lemeshow_p_is_that_of_a_check(compared):
    test = ll.fit("dead ~ dbh", PINES).check(seed=1, replicates=19).hosmer_lemeshow
    close(compared.measures["ml"]["fixed"][["hosmer_lemeshow", "hosmer_lemeshow_p"]], [test.statistic, test.p], 1e-6)


@pytest.mark.parametrize(("method", "shown"), [(None, "laplace"), ("ml", "ml")])
def test_pictures_name_their_groups_and_their_method(compared, method, shown):
    stands = compared.fits[shown].evaluate(PINES, by="stand").groups
    first, second = stands["auc"].nlargest(2).index

    def drawn(kind, **options):
        (axes,) = ll.plot(compared, kind, method=method, **options).axes
        return axes, " ".join(axes.get_title("left").split())

    axes, title = drawn("roc_by_group", groups=[first, second])
    assert title.endswith(f"from {shown}")
    assert drawn("roc_by_group")[1].startswith(title)
    names = [text.get_text() for text in axes.get_legend().texts[1:]]
    assert names == [f"stand {stand}, AUC {stands.loc[stand, 'auc']:.3f}" for stand in (first, second)]
    axes, title = drawn("group_residuals", groups=first)
    assert title.endswith(f"of {shown}")
    close(axes.texts[0].xy, stands.loc[first, ["n", "bias"]])
    axes, title = drawn("roc", groups=first)
    assert axes.get_legend().texts[-1].get_text() == f"{shown}, AUC {stands.loc[first, 'auc']:.3f}"
    with pytest.raises(ll.OptionError, match="groups="):
        drawn("roc_by_group", groups="nowhere")
