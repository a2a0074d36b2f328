"""The conditional likelihood, against R, against enumeration, and on the data that it must refuse."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import attempt, close, data, each_reference, rdata

import logitlab as ll
from logitlab.numerics.likelihood.conditional import conditional_likelihood
from logitlab.numerics.likelihood.given_total import SetCounts, given_totals
from logitlab.numerics.linalg.matrix import Design

STEPS = "used ~ cover + log(road) + habitat + strata(step)"


def pairs(count=40, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    first = random.random(count) < special.expit(0.8 * (x[:, 0] - x[:, 1]))
    columns = {"y": np.column_stack([first, ~first]).astype(int), "x": x, "z": random.normal(size=(count, 2))}
    return pd.DataFrame({name: own.ravel() for name, own in columns.items()}).assign(pair=np.arange(count).repeat(2))


@each_reference("conditional")
def test_it_agrees_with_clogit(case):
    frame = rdata(*case["data"].split("/")) if "/" in case["data"] else data(case["data"])
    fit, expected = ll.fit(case["formula"], frame), case["expected"]
    assert list(fit.coef.index) == expected["terms"]
    for name in ("coef", "se", "loglik"):
        close(getattr(fit, name), expected[name], 1e-9)


def test_splines_offsets_and_clusters_agree_with_clogit():
    """survival 3.8: clogit(..., method = "breslow") with cluster(animal), whose sandwich lacks G / (G - 1)."""
    formula = "used ~ ns(cover, 3) + habitat + offset(log(road) / 2) + strata(step)"
    fit = ll.fit(formula, ll.example("steps"), robust=ll.Cluster("animal"), small_sample=False)
    close(fit.coef, [1.053152718, 2.823858499, 1.995608177, 0.6390924206, -0.6653396427], 1e-7)
    close(fit.se * np.sqrt(11 / 12), [0.2838114807, 0.8394008106, 0.376125071, 0.07291287637, 0.1131848292], 1e-7)
    close(fit.loglik, -1567.599973914, 1e-10)


@pytest.mark.parametrize("scale", [1, 40])
def test_the_likelihood_and_its_derivatives_are_those_of_enumeration(scale):
    random, sizes, cases = np.random.default_rng(1), [2, 5, 7, 9, 6, 4], [1, 1, 3, 7, 5, 2]
    starts, coef = np.cumsum([0, *sizes]), scale * np.array([0.7, -0.4])
    events = np.concatenate([np.arange(size) < own for size, own in zip(sizes, cases, strict=True)]).astype(float)
    x = random.normal(size=(starts[-1], 2))
    x -= x[starts[:-1]].repeat(sizes, axis=0)
    value, gradient, information = 0.0, np.zeros(2), np.zeros((2, 2))
    for start, size, own in zip(starts, sizes, cases, strict=False):
        sums = np.array([x[start + np.array(rows)].sum(axis=0) for rows in combinations(range(size), own)])
        shares = special.softmax(sums @ coef)
        value += sums[0] @ coef - special.logsumexp(sums @ coef)
        gradient += sums[0] - shares @ sums
        information += np.cov(sums.T, aweights=shares, ddof=0)
    found = conditional_likelihood(Design.of(x.T), None, SetCounts(starts, events, np.ones(len(x))))(coef)
    for own, expected in zip(found, (value, gradient, information), strict=True):
        close(own, expected, 1e-11, 1e-12)


def test_large_sets_follow_the_noncentral_hypergeometric_distribution():
    counts = SetCounts(np.array([0, 2]), np.array([1900.0, 1100.0]), np.array([4000.0, 5000.0]))
    found, exact = given_totals(counts, np.array([1.1, 0.0])), stats.nchypergeom_fisher(9000, 4000, 3000, np.exp(1.1))
    ways = sum(np.log(float(n) + 1) + special.betaln(k + 1, n - k + 1) for k, n in ((1900, 4000), (1100, 5000)))
    close(found.loglik - ways, exact.logpmf(1900), 1e-8)
    close(4000 * found.probability[0], exact.mean(), 1e-9)


def test_one_table_gives_fishers_conditional_odds_ratio():
    table = {"k": [12, 5], "n": [20, 25], "exposed": [1, 0], "study": [1, 1]}
    fit = ll.fit("k ~ exposed + strata(study)", table, trials="n")
    close(np.exp(fit.coef), stats.contingency.odds_ratio([[12, 8], [5, 20]]).statistic, 1e-7)


def test_an_extreme_control_or_case_does_not_overflow():
    frame = pairs(3000)
    frame.loc[frame.index[frame["y"] == 0][0], "x"] = 700.0
    frame.loc[frame.index[frame["y"] == 1][1], "x"] = 1e5
    frame["o"] = np.where(frame["x"] == 700, 600.0, 0.0)
    cases, controls = (frame[frame["y"] == own].set_index("pair")[["x", "o"]] for own in (1, 0))
    both = pd.concat([(cases - controls).assign(y=1), (controls - cases).assign(y=0)])
    expected = ll.fit("y ~ 0 + x + offset(o)", both, missing=[])
    fit = ll.fit("y ~ x + offset(o) + strata(pair)", frame, missing=[])
    close(fit.coef, expected.coef)
    close(fit.loglik, expected.loglik / 2)


def test_profile_limits_lie_where_the_likelihood_has_fallen_enough():
    frame = pairs()
    fit = ll.fit("y ~ x + z + strata(pair)", frame)
    for limit in fit.confint().loc["x"]:
        held = ll.fit("y ~ z + offset(held) + strata(pair)", frame.assign(held=limit * frame["x"]))
        close(2 * (fit.loglik - held.loglik), stats.chi2.ppf(0.95, 1), 1e-5)


def test_the_allowance_for_few_clusters_is_that_of_the_same_model_as_a_plain_logit():
    """A pair's likelihood is that of one 0/1 row of differences, without an intercept."""
    frame = pairs(120).assign(animal=lambda rows: (rows["pair"] ** 0.5).astype(int))
    first, second = (frame[side::2].reset_index(drop=True) for side in (0, 1))
    differences = first.assign(x=first["x"] - second["x"], z=first["z"] - second["z"])
    expected = ll.fit("y ~ 0 + x + z", differences, robust=ll.Cluster("animal")).summary().table
    fit = ll.fit("y ~ x + z + strata(pair)", frame, robust=ll.Cluster("animal"))
    close(fit.summary().table, expected)
    assert (expected["df"] < 10).all()


def test_sets_with_one_outcome_are_counted_and_change_nothing():
    frame = pairs()
    more = pd.DataFrame({"y": [0, 0, 1, 1, 1], "x": [50.0, 1, 2, 3, 4], "pair": [100, 100, 101, 101, 102]})
    fit = ll.fit("y ~ ns(x, 2) + strata(pair)", pd.concat([more, frame], ignore_index=True))
    assert fit.notes[0].startswith("Left out 3 of 43 sets (5 rows): 1 with no case and 2 with only cases.")
    close(fit.coef, ll.fit("y ~ ns(x, 2) + strata(pair)", frame).coef)
    assert fit.predict()["probability"].isna().tolist() == [True] * 5 + [False] * 80


def test_what_is_constant_within_sets_is_named_and_has_no_ratio():
    steps = ll.example("steps")
    with pytest.warns(ll.LogitlabWarning, match=r"sexmale \(the same within each set\)"):
        crossed = ll.fit("used ~ cover * sex + strata(step)", steps)
    for fit in (crossed, ll.fit("used ~ cover + cover:sex + strata(step)", steps)):
        assert list(fit.odds_ratios().table.index) == ["cover at sex = female", "cover at sex = male"]
        for call in (fit.contrasts, fit.effect):
            with pytest.raises(ll.NotApplicableError, match="sex is the same in all rows of a set"):
                call("sex")
        mixed = fit.predict({"cover": [1, 2], "sex": ["male", "female"], "step": [1, 1]})
        assert mixed["probability"].isna().all()


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_a_factor_may_interact_with_one_that_is_constant_within_sets():
    steps = ll.example("steps")
    crossed, without = (
        ll.fit(f"used ~ {own} + strata(step)", steps) for own in ("habitat * sex", "habitat + habitat:sex")
    )
    males = ll.fit("used ~ habitat + strata(step)", steps, subset='sex == "male"').odds_ratios().table
    for fit in (crossed, without):
        close(fit.odds_ratios().table["lower"].filter(like="= male"), males["lower"], 1e-6)
        close(fit.effect("habitat", by="sex").table["relative_odds"][4:], males["odds_ratio"])
        close(fit.predict()["probability"], crossed.predict()["probability"])
        assert fit.predict()["relative_odds"].notna().all()
        close(fit.tests().loc["habitat:sex"], crossed.tests().loc["habitat:sex"])


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
def test_a_search_finds_an_interaction_with_what_is_constant_within_sets():
    fit = ll.fit("used ~ cover + strata(step)", ll.example("steps"))
    assert ll.select(fit, scope="~ cover * sex").best.formula == "used ~ cover + cover:sex + strata(step)"


@pytest.mark.filterwarnings("ignore::logitlab.LogitlabWarning")
@pytest.mark.parametrize("terms", ["1", "sex"])
def test_a_model_without_coefficients_gives_every_row_of_a_set_the_same_probability(terms):
    fit = ll.fit(f"used ~ {terms} + strata(step)", ll.example("steps").query("55 < step <= 65"))
    close(fit.loglik, -10 * np.log(11))
    assert fit.odds_ratios().table["odds_ratio"].isna().all()
    assert fit.confint().empty
    fit.report("null.html", seed=1)


def test_type_three_tests_average_over_a_factor_of_the_sets():
    steps = ll.example("steps").assign(sign=lambda rows: np.where(rows["sex"] == "male", 1, -1))
    whole = ll.fit("used ~ cover + cover:sex + habitat + strata(step)", steps)
    without = ll.fit("used ~ cover:sign + habitat + strata(step)", steps)
    close(whole.tests("type3").loc["cover", "statistic"], 2 * (whole.loglik - without.loglik))


@pytest.mark.parametrize("size", [2, 6, 60])
def test_separation_is_found_and_named(size):
    random = np.random.default_rng(size)
    frame = pd.DataFrame({"s": np.arange(20).repeat(size), "y": np.tile(np.arange(size) % 2, 20)})
    frame = frame.assign(x=random.normal(size=len(frame)), f=np.where(frame.index % 14 == 0, "lake", "forest"))
    with pytest.raises(ll.SeparationError, match='f = "lake"') as error:
        ll.fit("y ~ x + f + strata(s)", frame)
    assert error.value.infinite_terms == ["flake"]
    with pytest.raises(ll.SeparationError, match=f"w predicts the outcome perfectly in all {len(frame):,} rows"):
        ll.fit("y ~ w + strata(s)", frame.assign(w=frame["y"] + 10 * frame["s"] + random.random(len(frame)) / 2))


def test_sets_may_be_named_by_several_columns():
    steps = ll.example("steps")
    expected, afresh = ll.fit(STEPS, steps).coef, steps.assign(step=(steps["step"] - 1) % 60)
    for sets in ("strata(animal, step)", "strata(animal:step)", "strata(animal) + strata(factor(step))"):
        close(ll.fit(STEPS.replace("strata(step)", sets), afresh).coef, expected)
    with pytest.raises(ll.DataError, match=r"write strata\(animal, step\)"):
        ll.fit(STEPS, afresh, robust=ll.Cluster("animal"))
    assert list(ll.fit("y ~ . + strata(pair)", pairs()).coef.index) == ["x", "z"]


@pytest.mark.parametrize(
    ("more", "options", "words"),
    [
        (" + (1 | pair)", {}, "group term"),
        (" + s(z)", {}, r"ns\(z, 4\)"),
        ("", {"method": "firth"}, "Leave out method"),
        ("", {"method": "bayes"}, "Leave out method"),
        ("", {"link": "probit"}, "only under the logit"),
        ("", {"family": "betabinomial"}, "extra variation"),
        ("", {"dispersion": "quasi"}, "extra variation"),
        ("", {"interval": 2}, "offset"),
        ("", {"prevalence": 0.1}, "need no correction"),
        ("", {"robust": "HC3"}, r'Cluster\("pair"\)'),
    ],
)
def test_options_without_meaning_are_refused(more, options, words):
    with pytest.raises(ll.NotApplicableError, match=words):
        ll.fit(f"y ~ x + strata(pair){more}", pairs(), **options)


def test_bad_sets_and_weights_are_refused():
    frame = pairs().assign(row=np.arange(80), half=0.5, times=lambda rows: 1 + rows["pair"] % 3)
    for formula, options, code in [
        ("y ~ x + strata(row)", {}, "no_informative_sets"),
        ("y ~ x + strata(pair)", {"weights": "half"}, "fractional_cases"),
        ("y ~ x + strata(pair)", {"weights": "times"}, "weights_of_sets"),
        ("y ~ x:strata(pair)", {}, "bad_formula"),
        ("y ~ x + strata(pair + 1)", {}, "bad_formula"),
        ("y ~ x + strata(pair)", {"matched": False}, "bad_option"),
        ("y ~ x", {"matched": True}, "bad_option"),
    ]:
        with pytest.raises(ll.LogitlabError) as error:
            ll.fit(formula, frame, **options)
        assert error.value.code == code


@pytest.mark.parametrize("term", ["factor(pair)", "(1 | pair)", "factor(a):factor(b)"])
def test_matched_pairs_are_not_fitted_as_a_factor_or_a_grouping(term):
    frame = pairs(20).assign(a=lambda rows: rows["pair"] // 5, b=lambda rows: rows["pair"] % 5)
    lacking = frame.assign(x=frame["x"].mask(frame.index == 3))
    for rows in (frame, lacking):
        with pytest.raises(ll.DataError, match=r"Write strata\((pair|a, b)\).*matched=False") as error:
            ll.fit(f"y ~ x + {term}", rows)
        assert error.value.code == "matched_sets"


def test_a_comparison_of_methods_stops_at_matched_pairs_too():
    with pytest.raises(ll.DataError, match="matched=False"):
        ll.compare_methods("y ~ x + (1 | pair)", pairs(), ["ml", "mql1"])
    assert "mql1" in ll.compare_methods("y ~ x + (1 | pair)", pairs(), ["ml", "mql1"], matched=False).fits


def test_matched_pairs_are_noticed_in_partitions():
    frame = pytest.importorskip("dask.dataframe").from_pandas(pairs().sample(frac=1, random_state=1), npartitions=3)
    with pytest.raises(ll.DataError, match="Each of the 40 levels of pair"):
        ll.fit("y ~ x + factor(pair)", frame)
    with pytest.raises(ll.NotApplicableError, match=r"strata\(\)"):
        ll.fit("y ~ x + strata(pair)", frame)


def test_other_data_are_not_taken_for_matched_sets():
    frame, formula = pairs(), "y ~ x + factor(pair)"
    unmatched = ll.fit(formula, frame, matched=False)
    close(unmatched.coef["x"], 2 * ll.fit("y ~ x + strata(pair)", frame).coef["x"])  # Breslow and Day, section 7.1.
    assert unmatched.update(". ~ . + z").nobs == 80
    assert ll.fit(formula, frame[:38]).nobs == 38
    assert ll.fit(formula, frame, interval=2, survival=False).nobs == 80
    assert ll.fit(formula, frame.assign(pair=frame["pair"].clip(8))).nobs == 80


def test_matched_pairs_of_which_one_is_broken_are_doubted():
    frame = pairs()
    with pytest.warns(ll.LogitlabWarning, match=r"38 of the 39 levels of pair.*strata\(pair\)"):
        ll.fit("y ~ x + factor(pair)", frame.assign(pair=frame["pair"].clip(1)))
    for formula, method in [("y ~ x + (1 | pair)", None), ("y ~ x + factor(pair)", "firth")]:
        _, _, warned = attempt(partial(ll.fit, formula, frame[1:], method=method))
        assert any("39 of the 40 levels of pair" in text for text in warned)
    with pytest.raises(ll.SeparationError, match=r"strata\(pair\)"):
        ll.fit("y ~ x + factor(pair)", frame[1:])
