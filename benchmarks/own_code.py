"""Each piece of numerical code of our own, beside the library's way or the simple way."""

import subprocess
import sys
import time
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from scipy import optimize, stats

import logitlab as ll
from logitlab.models.bayes import whitening
from logitlab.numerics.bayes import ensemble
from logitlab.numerics.optimize import newton, secant
from logitlab.numerics.statistics import largest


def best_time(call, repeats=3):
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def by_scipy(function, start, information, decrement, most_steps=300):
    """SciPy's BFGS from the same start, in coordinates that the same first guess at the information whitens."""
    function(start)
    root = np.linalg.cholesky(np.linalg.inv(information() if callable(information) else information))

    def loss(z):
        value, gradient = function(start + root @ z)
        return -value, -gradient @ root

    found = optimize.minimize(loss, np.zeros(len(start)), jac=True, method="BFGS", options={"gtol": decrement**0.5})
    known = np.linalg.inv(root @ found.hess_inv @ root.T)
    return newton.Optimum(start + root @ found.x, -found.fun, known, found.nit, newton.SETTLED)


def search(pines):
    def fit():
        return ll.fit("dead ~ dbh + basal_area + (dbh | stand)", pines, method="laplace")

    ours, own = best_time(fit, 7)
    with mock.patch.object(secant, "maximize", by_scipy):
        theirs, other = best_time(fit, 7)
    assert abs(own.loglik - other.loglik) < 1e-3
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import scipy.special"], check=True)
    middle = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import scipy.special, scipy.optimize"], check=True)
    importing = time.perf_counter() - 2 * middle + start
    print(f"BFGS search: {1e3 * ours:.1f} ms; SciPy's {1e3 * theirs:.1f} ms, and {1e3 * importing:.0f} ms to import it")


def interpolation(fit, pines):
    def predict():
        return fit.predict(pines[:1000], "population")

    ours, own = best_time(predict)
    with mock.patch.object(
        ensemble, "interpolated", lambda exact, eta, sd, *_, **__: exact(np.arange(len(eta)), eta, sd)
    ):
        direct, other = best_time(predict, 1)
    error = np.abs(own["probability"] / other["probability"] - 1).max()
    print(f"Chebyshev interpolation: {ours:.3f} s; at every draw {direct:.2f} s; relative difference {error:.0e}")


def stretching():
    random = np.random.default_rng(0)
    a, b, x = random.integers(0, 40, 6000), random.integers(0, 30, 6000), random.normal(size=6000)
    y = random.binomial(1, ll.inverse_logit(x + random.normal(size=40)[a] + random.normal(size=30)[b]))

    def rate():
        start = time.perf_counter()
        fit = ll.fit("y ~ x + (1 | a) + (1 | b)", {"y": y, "x": x, "a": a, "b": b}, method=ll.Bayes(seed=1))
        return fit.sampling().table["ess_bulk"].min() / (time.perf_counter() - start)

    rate()
    ours = rate()
    with mock.patch.object(whitening, "evened_out", lambda density, *_: density):
        print(f"Lanczos stretching: {ours:.0f} effective draws a second; without it {rate():.0f}")


def calibration(fit, formula, pines):
    history = pines[pines["stand"] == 7].assign(stand=0)
    ours, _ = best_time(lambda: fit.calibrate(history))
    again, _ = best_time(lambda: ll.fit(formula, pd.concat([pines, history]), method=fit._fitted.method), 1)
    print(f"Hamiltonian moves in calibrate: {ours:.2f} s; fitting again with the new rows {again:.2f} s")


def adjustments():
    rows = pd.DataFrame({"f": np.repeat([f"v{number}" for number in range(30)], 4), "n": 50})
    rows["k"] = np.random.default_rng(0).binomial(50, np.repeat(np.linspace(0.3, 0.6, 30), 4))
    fit = ll.fit("k ~ f", rows, trials="n", dispersion="quasi")

    def afresh():
        largest.among_pairs.cache_clear()
        return fit.contrasts("f").table

    ours, table = best_time(afresh)
    sizes = np.sqrt(2) * table["statistic"].abs()
    theirs, p = best_time(lambda: stats.studentized_range.sf(sizes, 30, fit.df_residual), 1)
    print(f"Tukey's 435 p-values: {ours:.3f} s; SciPy's {theirs:.1f} s; difference {np.abs(table['p'] - p).max():.0e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    data, model = ll.example("pines"), "dead ~ dbh + basal_area + (1 | stand)"
    search(data)
    adjustments()
    bayesian = ll.fit(model, data, method=ll.Bayes(seed=1))
    interpolation(bayesian, data)
    stretching()
    calibration(bayesian, model, data)
