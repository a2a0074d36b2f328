import pytest
from support import as_single_trials, close, each_of, each_reference, fit_reference, simulated

import logitlab as ll


@each_of("reference/effects.json", lambda case: "focal" in case["options"])
def test_effects_agree_with_ggeffects(case):
    options, expected = case["options"], case["expected"]
    kind = {"ggeffect": "marginal", "ggpredict": "adjusted"}[options["kind"]]
    table = fit_reference(case).effect(options["focal"], kind=kind, at={options["focal"]: expected["x"]}).table
    found = table[[options["focal"], "probability", "link_se", "lower", "upper"]].T
    close(found, [expected[key] for key in ("x", "prob", "link_se", "lower", "upper")], 1e-6)


@each_reference("effects", kind="average_marginal_effect")
def test_marginal_effects_agree_with_r(case):
    table, expected = fit_reference(case).marginal_effects(case["options"]["variables"]).table, case["expected"]
    assert (list(table["variable"]), list(table["contrast"])) == (expected["variable"], expected["contrast"])
    close(table[["estimate", "se"]].T, [expected["estimate"], expected["se"]], 1e-6)


@pytest.mark.parametrize("rows", [400, 30_000])
@pytest.mark.parametrize("right", ["log(z) + x + f", "ns(z, 3) * f + x", "sqrt(z - 1) + x:z + offset(z / 9)"])
def test_averages_are_means_of_predictions(rows, right):
    frame = simulated(rows)
    fit = ll.fit(f"y ~ {right}", frame, link="probit")

    def mean(**changes):
        return fit.predict(frame.assign(**changes), level=None)["probability"].mean()

    close(fit.effect("z", kind="average", at={"z": [2, 4]}).table["probability"], [mean(z=2), mean(z=4)], 1e-6)
    slope = fit.marginal_effects("x").table["estimate"]
    close(slope, (mean(x=frame["x"] + 1e-5) - mean(x=frame["x"] - 1e-5)) / 2e-5, 1e-6)
    if "sqrt" not in right:
        close(
            fit.marginal_effects("z").table["estimate"],
            (mean(z=frame["z"] + 1e-5) - mean(z=frame["z"] - 1e-5)) / 2e-5,
            1e-6,
        )


def test_merging_rows_into_bins_keeps_the_limits(monkeypatch):
    fit = ll.fit("y ~ x + z + f", simulated(30_000))
    binned = fit.marginal_effects("f").table
    monkeypatch.setattr("logitlab.analysis.engine.averages._BINS", 10**6)
    close(binned[["estimate", "se"]], fit.marginal_effects("f").table[["estimate", "se"]], 1e-6)


def test_on_the_link_scale_a_slope_is_its_coefficient():
    fit = ll.fit("y ~ x + f", simulated())
    close(fit.marginal_effects(scale="link").table[["estimate", "se"]].T, [fit.coef[1:], fit.se[1:]], 1e-6)
    marginal, average = (fit.effect("x", kind=kind, scale="link").table for kind in ("marginal", "average"))
    close(marginal, average)


def test_counts_give_the_effects_of_the_rows_written_out():
    counts = ll.fit("k ~ x * f + z", simulated(120), trials="n")
    single = ll.fit("y ~ x * f + z", as_single_trials(simulated(120)))
    close(counts.marginal_effects().table.iloc[:, 2:], single.marginal_effects().table.iloc[:, 2:], 1e-6)
    for kind in ("marginal", "adjusted", "average"):
        close(counts.effect("x", kind=kind).table, single.effect("x", kind=kind).table, 1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x": "xx"}, 'Did you mean "x"'),
        ({"x": "x", "at": {"f": "d"}}, "its levels are a, b and c"),
        ({"x": "f", "at": {"x": "high"}}, "finite numbers"),
        ({"x": "f", "at": {"x": [1, 2]}}, "one value each"),
        ({"x": "x", "kind": "mean"}, '"average"'),
    ],
)
def test_mistakes_are_explained(options, words):
    with pytest.raises(ll.OptionError, match=words):
        ll.fit("y ~ x + f", simulated()).effect(**options)
