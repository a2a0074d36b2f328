"""Simulated rows with groups, and a plain dense version of their marginal likelihood to check against."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import logitlab as ll


def grouped_rows(groups=30, size=8, sd=1.0, slope=0.6, seed=0):
    """Unsorted rows in groups g, which lie within h and cross c. y is 0/1 and k counts n trials, over time t."""
    random = np.random.default_rng(seed)
    g = random.permutation(np.repeat(np.arange(groups), size))
    rows = len(g)
    frame = pd.DataFrame({"g": g, "h": g // 3, "c": random.integers(0, 7, rows), "x": random.normal(size=rows)})
    frame = frame.assign(z=random.normal(size=rows), n=random.integers(1, 7, rows), w=random.integers(1, 4, rows))
    effects = random.normal(size=(4, max(groups, 7)))
    shared = effects[0, g] + 0.8 * effects[1, g // 3] + 0.5 * effects[2, frame["c"]]
    chance = ll.inverse_logit(-0.4 + (0.7 + slope * effects[3, g]) * frame["x"] + sd * shared)
    times = random.uniform(0.5, 3, rows)
    return frame.assign(y=random.binomial(1, chance), k=random.binomial(frame["n"], chance), t=times)


def row_logliks(eta, events, trials, link="logit", time=1.0):
    survival = {"logit": special.log_expit(-eta), "probit": special.log_ndtr(-eta), "cloglog": -np.exp(eta)}[link]
    return stats.binom.logpmf(events, trials, np.clip(-np.expm1(time * survival), 1e-300, 1 - 1e-16))


def dense_laplace(fit, frame, events="k", trials="n"):
    """The Laplace log-likelihood of a logit fit at its estimates, with each term's modes and their covariances."""
    sample, estimate = fit._fitted.sample, fit._fitted.estimate
    parts = [
        (np.eye(term.size)[term.codes][:, :, None] * (term.effects.T @ group.factor)[:, None, :]).reshape(
            len(frame), -1
        )
        for term, group in zip(sample.groups, estimate.groups, strict=True)
    ]
    matrix, fixed, y, n = np.hstack(parts), sample.design.times(estimate.coef), *frame[[events, trials]].to_numpy().T

    def precision(u):
        chance = special.expit(fixed + matrix @ u)
        return np.eye(len(u)) + matrix.T * (n * chance * (1 - chance)) @ matrix

    def fall(u):
        return u - matrix.T @ (y - n * special.expit(fixed + matrix @ u))

    u = optimize.root(fall, np.zeros(matrix.shape[1]), jac=precision, tol=1e-13).x
    value = row_logliks(fixed + matrix @ u, y, n).sum() - u @ u / 2 - np.linalg.slogdet(precision(u))[1] / 2
    inverse, first, terms = np.linalg.inv(precision(u)), 0, []
    for part, group in zip(parts, estimate.groups, strict=True):
        places = first + np.arange(part.shape[1]).reshape(-1, len(group.factor))
        blocks = inverse[places[:, :, None], places[:, None, :]]
        terms.append((u[places] @ group.factor.T, group.factor @ blocks @ group.factor.T))
        first += part.shape[1]
    return value, terms


def huge_counts(trials, slope=0.0):
    """Twenty groups whose effects are all but known. Their slopes of x differ by `slope` times their intercepts."""
    random = np.random.default_rng(0)
    g, x = np.repeat(np.arange(20), 6), random.normal(size=120)
    own = random.normal(0, 0.8, 20)
    events = random.binomial(trials, special.expit(-1 + 0.5 * x + own[g] * (1 + slope * x)))
    return pd.DataFrame({"g": g, "x": x, "k": events, "n": trials}), own
