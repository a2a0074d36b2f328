from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import (
    as_single_trials,
    close,
    data,
    each_of,
    each_reference,
    fit_reference,
    needs_shared,
    repeated,
    simulated,
)

import logitlab as ll
from logitlab.models.fitting import problem_of, refit
from logitlab.models.multilevel.igls import Igls
from logitlab.numerics.likelihood.links import LINKS

CASES = "methods/quasi-likelihood.json"
METHODS = ["mql1", "mql2", "pql1", "pql2"]


@pytest.fixture(scope="module")
def frame():
    """Plots within stands, with an intercept for each and a slope of x for each stand."""
    rows, random = simulated(480, seed=3), np.random.default_rng(5)
    plot = random.permutation(len(rows)) % 90
    stand = plot // 3
    effects = random.normal(0, 0.6, 90)[plot] + random.normal(0, 0.7, 30)[stand]
    chance = ll.inverse_logit(-0.5 + effects + (0.6 + random.normal(0, 0.5, 30)[stand]) * rows["x"])
    outcomes = {"y": random.binomial(1, chance), "k": random.binomial(rows["n"], chance)}
    return rows.assign(plot=plot, stand=stand, time=rows["z"] / 3, **outcomes)


def fit_case(case, number=1):
    method = (ll.Pql if case["method"][0] == "P" else ll.Mql)(int(case["method"][-1]), case["reml"])
    options = {"trials": case.get("trials"), "dispersion": "quasi" if case["dispersion"] else "binomial"}
    rows, formula = data(f"methods/{case['data']}"), case["formula"].format(k=number)
    return ll.fit(formula, rows, method=method, **options)


def figures(fit):
    """A fit under the names that the reference cases use."""
    fitted = fit._fitted
    names = [name.replace("(Intercept)", "Intercept") for name in fit.coef.index]
    found = {"coef": dict(zip(names, fit.coef, strict=True)), "se": dict(zip(names, fit.se, strict=True))}
    found |= {"varcomp": {}, "varcomp_se": {}, "sd": {}, "scale": fit.dispersion}
    found["scale_se"] = fitted.estimate.dispersion_se
    for term, rows, group in zip(fitted.spec.formula.groups, fitted.sample.groups, fitted.estimate.groups, strict=True):
        effects = [name.strip("()") for name in fitted.spec.effect_names(term)]
        for i, j in zip(*np.tril_indices(len(effects)), strict=True):
            key = f"{term.name}:var({effects[i]})" if i == j else f"{term.name}:cov({effects[j]},{effects[i]})"
            found["varcomp"][key], found["varcomp_se"][key] = group.covariance[i, j], group.covariance_se[i, j]
        z, code = rows.effects[:, 0], rows.codes[0]
        found["sd"][term.name] = group.factor[0, 0]
        found["first_row"] = {
            "random_part": z @ group.mode[code],
            "comparative_variance": z @ group.mode_covariance[code] @ z,
        }
    return found


def agree(found, expected, tolerance):
    for key in expected.keys() - {"first_three_fits", "fits_with_zero_family_variance"}:
        wanted, limit = expected[key], tolerance[key] if isinstance(tolerance, dict) else tolerance
        if isinstance(wanted, dict):
            close([found[key][name] for name in wanted], list(wanted.values()), 0, limit)
        else:
            close(found[key], wanted, 0, limit)


def numbers(fit):
    groups = fit._fitted.estimate.groups
    parts = [part for group in groups for part in (group.covariance, group.covariance_se, group.mode)]
    return np.concatenate([fit.coef, fit.se, [fit.dispersion], *parts], axis=None)


@each_of(CASES, lambda case: "summary" not in case)
def test_matches_mlwin_nlme_and_the_fixed_point(case):
    found = figures(fit_case(case))
    for source, tolerance in case["tolerance"].items():
        agree(found, case[source], tolerance)


@each_of(CASES, lambda case: "summary" in case)
def test_matches_the_means_of_a_hundred_simulations(case):
    fits = [figures(fit_case(case, number)) for number in range(1, 101)]
    means = {key: pd.DataFrame([fit[key] for fit in fits]).mean() for key in ("coef", "sd")}
    for source, tolerance in case["tolerance"].items():
        agree(means, case[source], tolerance)
    for found, expected in zip(fits, case["computed"]["first_three_fits"], strict=False):
        agree(found, expected, case["tolerance"]["computed"])
    assert sum(fit["sd"]["family"] == 0 for fit in fits) == case["computed"]["fits_with_zero_family_variance"]


@each_of(CASES, lambda case: "published_path" in case)
def test_follows_the_iterations_that_mlwin_stored(case):
    path, problem = case["published_path"], problem_of(fit_case(case)._fitted)
    model = Igls(problem, reml=False)
    model.choose(penalized=True, order=2)
    *coef, variance, scale = path["start"]
    state = model.start(problem.basis.to_working(np.array(coef)), np.array([variance]))
    # MLwiN's first variance step used the starting scale. With V = φ(D + Ω/φ), that is a step from Ω/φ.
    state = state._replace(variances=state.variances / scale)
    for expected in path["iterations"]:
        state = model.advance(state, model.expansion_point(state)).state
        close([*problem.basis.transform @ state.coef, *state.variances], expected[:-1], 0, path["tolerance"])


@each_reference("pql")
def test_matches_glmmpql(case):
    expected = case["expected"]
    for dispersion, wanted, rtol in [
        ("quasi", expected["fixed_point"], 1e-6),
        ("binomial", expected["fixed_point_dispersion_1"], 1e-6),
        ("quasi", expected, 2e-3),
    ]:
        fit = fit_reference(case, method="pql1", dispersion=dispersion)
        found = [*fit.coef[expected["terms"]], *fit.se[expected["terms"]], *figures(fit)["sd"].values(), fit.dispersion]
        close(found, [*wanted["coef"], *wanted["se"], wanted["sd"], wanted["dispersion"]], rtol)


@needs_shared
def test_a_divergence_is_reported():
    with pytest.raises(ll.ConvergenceError, match="MQL2 has no fit to report.*leave out method="):
        ll.fit(
            "dead ~ I(1/dbh_mm) + balrat + g + g_b + dw + (1 | stand)",
            data("methods/data/peatland_sim.csv"),
            method="mql2",
        )


@pytest.mark.parametrize(
    ("method", "link", "terms"),
    [
        (ll.Pql(2, reml=True), "logit", "(1 | plot) + (x | stand)"),
        (ll.Pql(2), "cloglog", "(1 | plot) + (x | stand)"),
        (ll.Mql(2, reml=True), "probit", "(1 | plot) + (x || stand)"),
        (ll.Pql(1), "probit", "(x || stand)"),
    ],
)
def test_is_a_fixed_point_of_the_steps_written_with_whole_matrices(frame, method, link, terms):
    options = {"trials": "n", "interval": "time", "link": link, "dispersion": "quasi"}
    fit = ll.fit(f"k ~ x + offset(z / 9) + {terms}", frame, method=method, **options)
    estimate, sample, penalized = fit._fitted.estimate, fit._fitted.sample, isinstance(method, ll.Pql)
    pairs, design = list(zip(sample.groups, estimate.groups, strict=True)), sample.design.to_array()
    own = sum(np.sum(rows.effects.T * group.mode[rows.codes], axis=1) for rows, group in pairs) * penalized
    eta, time, h = design @ estimate.coef + sample.offset + own, sample.exposure, 1e-5
    chance, slope = LINKS[link].probability(eta, time), LINKS[link].slope(eta, time)
    bend = (LINKS[link].slope(eta + h, time) - LINKS[link].slope(eta - h, time)) / (2 * h * slope)
    residual = own + (sample.events / sample.trials - chance) / slope
    parts = [np.diag(chance * (1 - chance) / sample.trials / slope**2)]
    covariance, left_out, same = fit.dispersion * parts[0], {}, {}
    for rows, group in pairs:
        z, same[rows.name] = rows.effects, rows.codes[:, None] == rows.codes
        covariance = covariance + z.T @ group.covariance @ z * same[rows.name]
        for i, j in zip(*np.tril_indices(len(z)), strict=True):
            parts.append((np.outer(z[i], z[j]) + (i != j) * np.outer(z[j], z[i])) * same[rows.name])
        unknown = group.mode_covariance[rows.codes] if penalized else group.covariance[None]
        left_out[rows.name] = left_out.get(rows.name, 0) + np.einsum("an,nab,bn->n", z, unknown, z)
    for name, variance in left_out.items() if method.order == 2 else ():
        residual = residual - bend * variance / 2
        covariance = covariance + np.outer(bend * variance, bend * variance) / 2 * same[name]
    inverse = np.linalg.inv(covariance)
    vcov, solved = np.linalg.inv(design.T @ inverse @ design), inverse @ residual
    projected = inverse - method.reml * inverse @ design @ vcov @ design.T @ inverse
    moves = [inverse @ part for part in parts]
    spread = np.linalg.inv([[np.sum(a * b.T) for a in moves] for b in moves])

    close(vcov @ design.T @ solved, 0, atol=1e-7)
    close(spread @ [solved @ part @ solved - np.sum(projected * part) for part in parts], 0, atol=1e-7)
    close(fit.vcov, vcov, 1e-6)
    errors = [group.covariance_se[np.tril_indices(len(group.factor))] for _, group in pairs]
    close(np.hstack([estimate.dispersion_se, *errors]), np.sqrt(2 * spread.diagonal()), 1e-6)
    assert estimate.df == len(frame) - 2
    for rows, group in pairs:
        gain = group.covariance @ (rows.effects * (rows.codes == 4))
        close(group.mode[4], gain @ solved, 1e-6)
        drift = gain @ inverse @ design
        close(group.mode_covariance[4], group.covariance - gain @ inverse @ gain.T + drift @ vcov @ drift.T, 1e-6)
        turned = np.einsum("ikm,jk->ijm", group.factor_root, group.factor)
        close(np.linalg.norm(turned + turned.swapaxes(0, 1), axis=2), group.covariance_se)


@pytest.mark.parametrize("method", METHODS)
def test_counts_and_frequencies_are_the_rows_written_out(frame, method):
    formula = "{} ~ x + f + (1 | stand/plot)"
    counts = ll.fit(formula.format("k"), frame, trials="n", method=method)
    close(numbers(counts), numbers(ll.fit(formula.format("y"), as_single_trials(frame), method=method)), 1e-6, 1e-8)
    options = {"trials": "n", "method": method, "dispersion": "quasi"}
    short, long = (
        ll.fit(formula.format("k"), frame, weights="w", **options),
        ll.fit(formula.format("k"), repeated(frame, "w").iloc[::-1], **options),
    )
    close(numbers(short), numbers(long), 1e-6, 1e-8)
    assert counts.loglik is counts.aic is counts.deviance is None


def test_a_slope_on_a_raw_year_is_the_same_model(frame):
    rows = frame.assign(year=2000 + 3 * frame["x"])
    fits = [ll.fit(f"k ~ {x} + ({x} | stand)", rows, trials="n", method="pql2") for x in ("x", "year")]
    close(*(fit.predict(target="population")[["probability", "lower"]] for fit in fits), 1e-6)


def test_a_large_factor_kept_as_codes_gives_the_same_fit(frame):
    rows = frame.assign(site=[f"s{number % 25:02}" for number in range(len(frame))])
    indicators = pd.get_dummies(rows["site"], drop_first=True, dtype=float)
    coded = ll.fit("k ~ x + site + (1 | stand)", rows, trials="n", method="pql2")
    dense = ll.fit(f"k ~ x + {' + '.join(indicators)} + (1 | stand)", rows.join(indicators), trials="n", method="pql2")
    assert len(coded._fitted.sample.design.codes)
    close(numbers(coded), numbers(dense), 1e-6, 1e-8)


def test_a_refit_may_leave_groups_unused(frame):
    formula, kept = "k ~ x + (1 | stand/plot)", (frame["stand"] % 4 != 0).to_numpy()
    fitted = ll.fit(formula, frame, trials="n", method="pql2")._fitted
    again = refit(fitted.sample.take(kept), fitted.options, replace(fitted.estimate, groups=()))
    close(again.coef, ll.fit(formula, frame[kept], trials="n", method="pql2").coef)
    close(again.groups[1].mode[0], 0)
    close(again.groups[1].mode_covariance[0], again.groups[1].covariance)


def test_a_zero_variance_is_reported_and_gives_the_plain_fit():
    rows = pd.DataFrame({"k": [3, 6, 4, 5] * 8, "x": [0, 1, 0, 1] * 8, "tank": np.arange(32) // 4})
    fit = ll.fit("k ~ x + (1 | tank)", rows, trials=10, method="pql2")
    assert "tank is estimated as zero" in fit.notes[0]
    plain = ll.fit("k ~ x", rows, trials=10)
    close([*fit.coef, *fit.se], [*plain.coef, *plain.se])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["mql2", "pql2"])
def test_a_slope_without_variance_leaves_a_valid_covariance(seed, method):
    random, rows = np.random.default_rng(seed), simulated(600, seed).assign(g=np.arange(600) % 30)
    rows["y"] = random.binomial(1, ll.inverse_logit(random.normal(size=30)[rows["g"]] + rows["x"]))
    fit = ll.fit("y ~ x + (x | g)", rows, method=method)
    (group,) = fit._fitted.estimate.groups
    assert np.isfinite(group.factor_root).all()
    assert 0.2 < group.covariance[0, 0] < 3
    assert bool(fit.notes) == (group.factor[1, 1] == 0)


def test_what_cannot_be_fitted_is_explained(frame):
    with pytest.raises(ll.OptionError, match='nested groups.*method="laplace"'):
        ll.fit("y ~ x + (1 | stand) + (1 | f)", frame, method="pql2")
    with pytest.raises(ll.ConvergenceError, match="cannot tell its variances apart"):
        ll.fit("y ~ x + (1 | stand) + (1 | same)", frame.assign(same=-frame["stand"]), method="pql1")
    with pytest.raises(ll.DataError, match="tree has one 0/1 row in each"):
        ll.fit("y ~ x + (1 | tree)", frame.assign(tree=frame.index), method="mql1")
    with pytest.raises(ll.SeparationError, match='f = "c".*bayes'):
        ll.fit("y ~ f + (1 | stand)", frame.assign(y=frame["y"] * (frame["f"] != "c")), method="pql2")
    with pytest.raises(ll.OptionError, match="order"):
        ll.Pql(3)
