"""Simulated studies with small groups, and their exact maximum likelihood. Run this file to store the answers again.

The factor with the most groups is integrated out on a fixed grid. The other factors' effects are sampled by importance,
from scrambled Sobol points, in each connected part of the design. Of the package, only the row function enters the
answer: a fit gives the starting point, and its covariance scales the steps towards a score of zero.
"""

import json
import sys
import warnings
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

import logitlab as ll

STORED = Path(__file__).parent / "reference" / "small_groups.json"
# For each effect of the largest factor, by the number of its effects. The grid reaches 5.5 SD.
GRID_POINTS = {1: 61, 2: 19, 3: 15}
DRAWS, PILOT_DRAWS, REPEATS = 1024, 256, 4
# That of the beta families' rows.
PRECISION = 3.0


class Study(NamedTuple):
    """`sizes` are the numbers of groups of g, h and k, and `sds` theirs. A group of g has `rows` rows.

    A share within `least_share` of an end is recorded as that end.
    """

    terms: str
    sizes: tuple[int, ...]
    rows: int
    sds: tuple[float, ...]
    intercept: float = 0.0
    slope_sd: float = 0.0
    trials: int = 1
    options: dict = {}  # noqa: RUF012
    seed: int = 0
    least_share: float = 0.0


CROSSED, NESTED = "(1 | g) + (1 | h)", "(1 | k/h/g)"
STUDIES = {
    "pairs, crossed": Study(CROSSED, (200, 12), 2, (1.5, 1.0)),
    "pairs, large SD": Study(CROSSED, (200, 12), 2, (2.5, 1.0), seed=1),
    "both small": Study(CROSSED, (60, 60), 4, (1.2, 1.2)),
    "three crossed": Study(f"{CROSSED} + (1 | k)", (80, 30, 10), 5, (1.2, 1.0, 0.8), seed=2),
    "three nested": Study(NESTED, (240, 120, 60), 2, (1.2, 1.2, 1.2)),
    "three slopes": Study("(x + z | g)", (150,), 8, (1.3,), slope_sd=1.0),
    "slope, crossed": Study("(x | g) + (1 | h)", (60, 6), 6, (1.3, 0.8), slope_sd=1.0),
    "rare events": Study(CROSSED, (100, 10), 10, (1.5, 0.8), intercept=-4.0),
    "large SDs": Study(CROSSED, (70, 12), 7, (3.5, 1.5), intercept=-1.5, seed=1),
    "counts": Study(CROSSED, (60, 20), 2, (1.5, 1.0), intercept=-2.0, trials=5),
    "rare counts": Study(CROSSED, (80, 10), 2, (2.0, 0.8), intercept=-5.5, trials=25),
    "rare, nested": Study(NESTED, (80, 40, 20), 30, (1.5, 1.2, 1.2), intercept=-6.0),
    "rare, larger groups": Study(CROSSED, (60, 10), 40, (2.0, 0.8), intercept=-5.5),
    "rare, many partners": Study(CROSSED, (80, 25), 25, (2.0, 0.8), intercept=-5.0, seed=1),
    "probit": Study(CROSSED, (100, 20), 3, (1.0, 0.7), options={"link": "probit"}),
    "cloglog": Study(f"offset(log(t)) + {CROSSED}", (100, 20), 3, (1.2, 0.7), -1.5, options={"link": "cloglog"}),
    "interval": Study(CROSSED, (100, 20), 3, (1.3, 0.8), -2.0, options={"interval": "t", "survival": False}),
    "survival": Study(NESTED, (160, 80, 40), 3, (1.0, 1.0, 1.0), 2.0, options={"interval": "t", "survival": True}),
    "weights": Study(CROSSED, (80, 20), 3, (1.0, 0.8), options={"weights": "w"}),
    "beta-binomial": Study(CROSSED, (80, 12), 2, (1.3, 0.8), -1.5, trials=10, options={"family": "betabinomial"}),
    "beta": Study(CROSSED, (80, 12), 2, (1.0, 0.7), -1.0, options={"family": "beta"}),
    "ordered beta": Study(CROSSED, (80, 12), 3, (1.3, 0.8), -1.0, options={"family": "beta"}, least_share=0.05),
}
# Their SDs are too large for the default to come within 5%.
EXTREME = {
    "pairs, huge SD": Study(CROSSED, (150, 8), 2, (4.0, 1.0), seed=3),
    "huge SD": Study(CROSSED, (100, 8), 4, (5.0, 1.0), intercept=-3.0, seed=4),
}


def rows_of(study):
    """Unsorted rows. y counts the events among n trials, over the time t."""
    random = np.random.default_rng(study.seed)
    g = random.permutation(np.repeat(np.arange(study.sizes[0]), study.rows))
    count, frame = len(g), pd.DataFrame({"g": g})
    for name, size in zip("hk", study.sizes[1:], strict=False):
        frame[name] = g * size // study.sizes[0] if "/" in study.terms else random.permutation(count) % size
    x, z = random.normal(size=(2, count))
    frame = frame.assign(x=x, z=z, t=random.uniform(1, 5, count), w=random.integers(1, 3, count), n=study.trials)
    eta = study.intercept + 0.7 * x
    for name, size, sd in zip("ghk", study.sizes, study.sds, strict=False):
        eta += random.normal(0, sd, size)[frame[name]]
    first, second = random.normal(0, study.slope_sd, (2, study.sizes[0]))[:, g]
    eta += first * x + ((0.6 * first + 0.8 * second) * z if "z" in study.terms else 0.0)
    links = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
    p = links[study.options.get("link", "logit")](eta + (np.log(frame["t"]) if "offset" in study.terms else 0.0))
    if "interval" in study.options:
        p = p ** frame["t"] if study.options["survival"] else 1 - (1 - p) ** frame["t"]
    if "family" in study.options:
        p = random.beta(PRECISION * p, PRECISION * (1 - p)).clip(1e-12, 1 - 1e-12)
    if study.options.get("family") == "beta":
        return frame.assign(y=np.where(np.minimum(p, 1 - p) < study.least_share, p.round(), p))
    return frame.assign(y=random.binomial(study.trials, p))


def fit_study(study, frame=None, **options):
    frame = rows_of(study) if frame is None else frame
    trials = None if study.options.get("family") == "beta" else "n"
    return ll.fit(f"y ~ x + {study.terms}", frame, trials=trials, **(study.options | options))


def variances_of(fit):
    return np.concatenate([group.covariance.diagonal() for group in fit._fitted.estimate.groups])


class Part:
    """Some rows that share no group with the others. `inner` is the term with the most groups."""

    def __init__(self, fitted, rows, inner):
        self.sample, self.inner = fitted.sample.take(rows), inner
        self.outcome = fitted.family.outcome_of(self.sample, fitted.link)
        self.codes = [np.unique(term.codes, return_inverse=True)[1] for term in self.sample.groups]
        self.places, self.size = {}, 0
        for place, (term, codes) in enumerate(zip(self.sample.groups, self.codes, strict=True)):
            if place != inner:
                self.places[place] = self.size + codes[:, None] * len(term.effects) + np.arange(len(term.effects))
                self.size = self.places[place].max() + 1
        width = len(self.sample.groups[inner].effects)
        self.grid = np.array(list(product(np.linspace(-5.5, 5.5, GRID_POINTS[width]), repeat=width)))
        self.grid = self.grid[np.linalg.norm(self.grid, axis=1) < 5.6]
        self.log_weights = special.log_softmax(-np.sum(self.grid**2, axis=1) / 2)
        self.tiled = self.outcome.take(np.repeat(np.arange(len(rows)), len(self.grid)))
        self.members = sparse.csr_array((np.ones(len(rows)), (self.codes[inner], np.arange(len(rows)))))
        self.mean, self.root = np.zeros(self.size), np.eye(self.size)

    def given(self, outer, parameters):
        """Given the outer effects: the log-likelihood, and its gradients in the parameters and in those effects."""
        coef, factors, own = parameters
        terms, eta = self.sample.groups, self.sample.design.times(coef, self.sample.offset)
        loadings = [term.effects.T @ factor for term, factor in zip(terms, factors, strict=True)]
        eta = eta + sum(np.sum(loadings[term] * outer[places], axis=1) for term, places in self.places.items())
        on_grid = eta[:, None] + loadings[self.inner] @ self.grid.T
        found = self.tiled.at(own).row_terms(on_grid.ravel())
        logs = self.members @ found.loglik.reshape(on_grid.shape) + self.log_weights
        largest = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - largest)
        totals = weights.sum(axis=1, keepdims=True)
        posterior = (weights / totals)[self.codes[self.inner]]
        scores = posterior * found.score.reshape(on_grid.shape)
        score, by_outer = scores.sum(axis=1), np.zeros(self.size)
        gradient = [self.sample.design.transposed_times(score)]
        for place, term in enumerate(terms):
            moved = scores @ self.grid if place == self.inner else score[:, None] * outer[self.places[place]]
            gradient.append((term.effects @ moved).ravel())
        by_own = [self.tiled.at(own, along).row_terms(on_grid.ravel()).score for along in range(len(own))]
        gradient.append([score @ posterior.ravel() for score in by_own])
        for term, places in self.places.items():
            np.add.at(by_outer, places, score[:, None] * loadings[term])
        return np.sum(largest + np.log(totals)), np.concatenate(gradient), by_outer

    def adapt(self, parameters):
        """Make the proposal the normal under which the log posterior's mean slope is zero, with its mean curvature."""
        for number in range(6 if self.size else 0):
            draws = self.draws(PILOT_DRAWS if number > 3 else 2 * self.size + 8, number, np.inf)[0]
            slopes = np.array([self.given(draw, parameters)[2] for draw in draws])
            line = np.linalg.lstsq(np.column_stack([np.ones(len(draws)), draws - self.mean]), slopes)[0]
            curvatures, directions = np.linalg.eigh(-(line[1:] + line[1:].T) / 2)
            self.root = directions / np.sqrt(1 + np.maximum(curvatures, 0))
            self.mean = self.mean + self.root @ self.root.T @ (line[0] - self.mean)

    def draws(self, count, seed, df):
        """Pairs of opposite draws, with t tails in each direction, and the logs of the prior over their density."""
        sobol = stats.qmc.Sobol(self.size, rng=seed).random_base2(int(np.ceil(np.log2(count / 2))))
        standard = stats.t.ppf(np.vstack([sobol, 1 - sobol]).clip(1e-12, 1 - 1e-12), df)
        draws = self.mean + standard @ self.root.T
        density = stats.t.logpdf(standard, df).sum(axis=1) - np.linalg.slogdet(self.root)[1]
        return draws, stats.norm.logpdf(draws).sum(axis=1) - density

    def integrated(self, parameters, seed):
        if not self.size:
            return self.given(self.mean, parameters)[:2]
        draws, logs = self.draws(DRAWS, seed, 8 + self.size)
        logliks, gradients, _ = zip(*(self.given(draw, parameters) for draw in draws), strict=True)
        logs += logliks
        return special.logsumexp(logs) - np.log(len(logs)), special.softmax(logs) @ np.array(gradients)


def parts_of(fitted):
    terms = fitted.sample.groups
    incidence = sparse.hstack([sparse.csr_array(np.eye(term.size)[term.codes]) for term in terms])
    labels = sparse.csgraph.connected_components(incidence @ incidence.T)[1] if len(terms) > 1 else 0 * terms[0].codes
    inner = int(np.argmax([term.size for term in terms]))
    return [Part(fitted, np.flatnonzero(labels == label), inner) for label in np.unique(labels)]


def exact_maximum(fit):
    """The coefficients, variances and log-likelihood, with the Monte Carlo errors of the last two."""
    fitted, estimate = fit._fitted, fit._fitted.estimate
    root = np.vstack([estimate.root, *(group.factor_root.reshape(group.factor.size, -1) for group in estimate.groups)])
    point = np.hstack([estimate.coef, *(group.factor.ravel() for group in estimate.groups)])
    root, point = np.vstack([root, estimate.family_root]), np.append(point, fitted.family.parameters)
    ends = np.cumsum([len(estimate.coef), *(group.factor.size for group in estimate.groups)])

    def split(point):
        coef, *factors, own = np.split(point, ends)
        shapes = [group.factor.shape for group in estimate.groups]
        return coef, list(map(np.reshape, factors, shapes)), own

    def stepped(point, seed):
        found = [part.integrated(split(point), 1000 * seed + place) for place, part in enumerate(parts)]
        loglik, gradient = (sum(own) for own in zip(*found, strict=True))
        return point + root @ (gradient @ root), loglik + np.sum((gradient @ root) ** 2) / 2

    parts = parts_of(fitted)
    for part in parts:
        part.adapt(split(point))
    point = stepped(point, REPEATS)[0]
    points, logliks = zip(*(stepped(point, seed) for seed in range(REPEATS)), strict=True)
    variances = np.array([np.hstack([np.sum(factor**2, axis=1) for factor in split(own)[1]]) for own in points])
    return {
        "events": float(fitted.sample.events.sum()),
        "coef": split(np.mean(points, axis=0))[0].round(4).tolist(),
        "variances": variances.mean(axis=0).round(4).tolist(),
        "variances_error": stats.sem(variances).round(4).tolist(),
        "loglik": round(np.mean(logliks) + fitted.family.constant(fitted.sample), 3),
        "loglik_error": round(stats.sem(logliks), 3),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    studies = STUDIES | EXTREME
    for name in sys.argv[1:] or studies:
        fits = {method: fit_study(studies[name], method=method) for method in ("ep", "laplace")}
        exact = stored[name] = exact_maximum(fits["ep"])
        print(f"{name}: variances {exact['variances']} ± {exact['variances_error']}")
        for method, fit in fits.items():
            errors = np.round(100 * (variances_of(fit) / exact["variances"] - 1), 1)
            print(f"  {method}: {errors}%, log-likelihood {fit.loglik - exact['loglik']:+.2f}", flush=True)
        lines = [f" {json.dumps(name)}: {json.dumps(answer)}" for name, answer in stored.items()]
        STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
