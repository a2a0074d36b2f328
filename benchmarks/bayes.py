"""Bayesian fits against PyMC with nutpie, and the cost of using their draws."""

import time
import warnings

import harness
import numpy as np

import logitlab as ll


def forest():
    """Our whole call against their sampling alone, with the same priors, chains and draws."""
    frame = harness.shared("forest_mortality.csv")
    ll.fit("mort_bin ~ Defnorm", frame, method=ll.Bayes(500, seed=0))
    start = time.perf_counter()
    fit = ll.fit(harness.FOREST, frame, method=ll.Bayes(seed=1))
    own_time, sampling = time.perf_counter() - start, fit.sampling()
    centres, divisors = sampling.priors[["centre", "divisor"]].to_numpy().T
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz
        import nutpie
        import pymc

        with pymc.Model() as model:
            coef = pymc.Cauchy("coef", 0, np.array([10] + [2.5] * 5))
            columns = (harness.forest_matrix(frame) - centres) / divisors
            pymc.Bernoulli("y", logit_p=columns @ coef, observed=frame["mort_bin"].to_numpy())
        compiled = nutpie.compile_pymc_model(model)
    start = time.perf_counter()
    trace = nutpie.sample(compiled, draws=1000, chains=4, seed=1, progress_bar=False)
    their_time = time.perf_counter() - start
    slopes = trace.posterior["coef"].mean(["chain", "draw"]).to_numpy()[1:] / divisors[1:]
    assert (np.abs(slopes - fit.coef.iloc[1:]) < 0.2 * fit.se.iloc[1:]).all()
    ours, theirs = sampling.table["ess_bulk"].min() / own_time, float(arviz.ess(trace)["coef"].min()) / their_time
    detail = f"ours {ours:,.0f} a second in {own_time:.2f} s, PyMC with nutpie {theirs:,.1f} in {their_time:.1f} s"
    harness.show("Bayes on forest mortality, smallest effective size", f"{ours / theirs:.0f}x", "at least 20x", detail)


def moose():
    """Each run is a formula that the process has not seen."""
    frame, powers = harness.shared("moose.csv"), iter(np.linspace(1, 1.1, 1000))

    def fit():
        return ll.fit(f"observed ~ I(voc^{next(powers)}) + factor(year)", frame, method=ll.Bayes(seed=1))

    harness.limit("Bayes on moose", fit, 1)


def multilevel():
    for name, formula in [
        ("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"),
        ("culcita", "predation ~ ttt + (1 | block)"),
        ("toenail", "severe ~ treatment * time + (1 | patient)"),
    ]:
        frame, method = harness.shared(f"{name}.csv"), ll.Bayes(seed=1)
        sampling = ll.fit(formula, frame, method=method).sampling()
        start = time.perf_counter()
        ll.fit(formula, frame, method=method)
        detail = f"{sampling.divergences} divergences, smallest effective size {sampling.table['ess_bulk'].min():,.0f}"
        harness.show(f"Bayes on {name}", f"{time.perf_counter() - start:.2f} s", "", detail)


def predictions():
    harness.alone(__file__, "_predictions")


def _predictions():
    new = harness.numeric(1_000_000, 5).assign(g=np.arange(1_000_000) % 50)
    frame = harness.numeric(2000, 5, effects=np.linspace(-1.5, 1.5, 50)[np.arange(2000) % 50]).assign(g=new["g"])
    fit = ll.fit("y ~ x0 + x1 + x2 + x3 + x4 + (1 | g)", frame, method=ll.Bayes(seed=1))
    fit.predict(new[:10], "population")
    before = harness.peak_megabytes()
    for target, level in [("group", None), ("group", 0.95), ("population", 0.95)]:
        start = time.perf_counter()
        fit.predict(new, target, level=level)
        name = f"1,000,000 rows from 4,000 draws, {target}{', with limits' if level else ''}"
        detail = f"peak memory {harness.peak_megabytes() - before:.0f} MB higher"
        harness.show(name, f"{time.perf_counter() - start:.1f} s", "", detail)


if __name__ == "__main__":
    harness.main([forest, moose, multilevel, predictions, _predictions])
