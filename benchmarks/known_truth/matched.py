"""Matched sets, and steps of a few animals that differ in what they select."""

import numpy as np

import logitlab as ll
from known_truth.study import ALPHA, Row, holds, limits, rejections, study, three

FORMULA = "y ~ x + w + z + strata(s)"


def _sets(random, sets, size, cases, share, slopes=0.0):
    """x has the slope 0.5, and the indicator w, which a `share` of the rows have, 0.5. z has each set's `slopes`."""
    x, z = random.normal(size=(2, sets, size))
    w = 1.0 * (random.random((sets, size)) < share)
    eta = 0.5 * (x + w) + np.reshape(slopes, (-1, 1)) * z
    y, waiting = np.zeros((sets, size), dtype=int), np.arange(sets)
    chances = ll.inverse_logit(eta + np.log(cases / (size - cases)))
    while len(waiting):  # Independent rows, given their total.
        y[waiting] = random.random((len(waiting), size)) < chances[waiting]
        waiting = waiting[y[waiting].sum(axis=1) != cases]
    return {"y": y.ravel(), "x": x.ravel(), "w": w.ravel(), "z": z.ravel(), "s": np.arange(sets).repeat(size)}


@study(500, three((100, 6, 2, 0.5), (40, 2, 1, 0.5), (60, 21, 1, 0.1)))
def matched_sets(random, sets, size, cases, share):
    fit = ll.fit(FORMULA, _sets(random, sets, size, cases, share))
    curve = fit.effect("x", at={"x": [1.5]}, against=0).table
    alarms = {problem.check for problem in fit.check().problems} - {"few events"}
    return {
        limits("Coefficients, matched sets"): holds(fit.confint(), [0.5, 0.5, 0]),
        limits("Relative selection strength"): holds(curve, np.exp(0.75)),
        rejections("A term, matched sets"): fit.tests().loc["z", "p"] < ALPHA,
        Row("tests", "Any problem in check(), matched sets (at most 10%)", 0.0, 0.1): bool(alarms),
    }


@study(1000, three((20, 30, 0.5), (8, 30, 0.5), (12, 30, 0.05)))
def steps_of_animals(random, animals, steps, share):
    """Animals have 0.4 to 1.6 times so many steps. Their slopes of z have an SD of 0.4, and by symmetry a mean of 0."""
    animal = np.arange(animals).repeat(np.rint(steps * np.linspace(0.4, 1.6, animals)).astype(int))
    rows = _sets(random, len(animal), 11, 1, share, random.normal(0, 0.4, animals)[animal])
    fit = ll.fit(FORMULA, rows | {"animal": animal.repeat(11)}, robust=ll.Cluster("animal"))
    held = holds(fit.confint(), [0.5, 0.5, 0])
    return {
        limits("Selection that all animals share, clustered errors"): held[:2],
        limits("Selection that differs among animals, clustered errors"): held[2],
    }
