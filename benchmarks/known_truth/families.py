"""The beta-binomial, beta and ordered beta families."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, NORMAL, holds, limits, rejections, study, three

# A trial of 4 treatments on 3 soils: the dishes in each cell, and the intercept. The soils do not differ.
DISHES = three((12, -0.5), (3, -0.5), (6, -3.0))
TREATMENTS, SOILS = np.array([0.0, 0.0, 0.6, 1.2]), 3
# The blocks, the rows in each, and the intercept.
BLOCKS = three((30, 8, -0.5), (8, 4, -0.5), (20, 8, -3.0))
SEEDS, BLOCK_SD = 25, 0.7
# The ordered beta's cutpoints lie this far below and above the intercept.
BELOW, ABOVE = 1.5, 3.0


class Response:
    """How one family's rows are drawn, what their mean is, and how they are fitted."""

    def __init__(self, title, precision, trials=None, has_ends=False):
        self.title, self.precision, self.trials, self.has_ends = title, precision, trials, has_ends

    def ends(self, eta, intercept):
        """The probabilities of an exact 0, and of an exact 1."""
        if not self.has_ends:
            return 0.0, 0.0
        return special.expit(intercept - BELOW - eta), special.expit(eta - intercept - ABOVE)

    def mean(self, eta, intercept):
        zero, one = self.ends(eta, intercept)
        return (1 - zero - one) * special.expit(eta) + one

    def fit(self, random, formula, columns, eta, intercept):
        y = random.beta(self.precision * special.expit(eta), self.precision * special.expit(-eta))
        (zero, one), chance = self.ends(eta, intercept), random.random(len(eta))
        y = np.select([chance < zero, 1 - chance < one], [0.0, 1.0], y.clip(1e-300, 1 - 1e-15))
        if self.trials is None:
            return ll.fit(formula, columns | {"y": y}, family="beta")
        counts = random.binomial(self.trials, y)
        return ll.fit(formula, columns | {"y": counts}, trials=self.trials, family="betabinomial")


BETA_BINOMIAL = Response("beta-binomial", 15.0, SEEDS)
BETA, ORDERED_BETA = Response("beta", 15.0), Response("ordered beta", 15.0, has_ends=True)


def _trial(random, response, dishes, intercept):
    soil, treatment = np.indices((SOILS, len(TREATMENTS), dishes))[:2].reshape(2, -1)
    columns = {"treatment": np.array(list("abcd"))[treatment], "soil": np.array(list("xyz"))[soil]}
    fit = response.fit(random, "y ~ treatment * soil", columns, intercept + TREATMENTS[treatment], intercept)
    means, title = response.mean(intercept + TREATMENTS, intercept), response.title
    return {
        limits(f"Means of cells, {title}"): holds(fit.means(["treatment", "soil"]).table, np.tile(means, SOILS)),
        rejections(f"A term, {title}"): fit.tests().loc[["soil", "treatment:soil"], "p"] < ALPHA,
        rejections(f"Contrasts, any of three, {title}"): fit.contrasts("soil").table["p"].min() < ALPHA,
    }


def _blocks(random, response, blocks, size, intercept):
    """The predictor x varies within blocks, and w between them."""
    g, x = np.repeat(np.arange(blocks), size), random.normal(size=blocks * size)
    w = g % 2
    eta = intercept + 0.5 * (x + w) + random.normal(0, BLOCK_SD, blocks)[g]
    fit, title = response.fit(random, "y ~ x + w + (1 | g)", {"x": x, "w": w, "g": g}, eta, intercept), response.title
    points = {"x": np.array([-1.0, 1.0]), "w": np.array([0, 1])}
    centres = intercept + 0.5 * (points["x"] + points["w"])
    means = response.mean(centres[:, None] + BLOCK_SD * NORMAL, intercept).mean(axis=1)
    return {
        limits(f"Coefficients, {title} with `(1 | g)`"): holds(fit.confint(), [intercept, 0.5, 0.5]),
        limits(f"Predictions, {title} with `(1 | g)`"): holds(fit.predict(points, "population"), means),
    }


@study(300, DISHES)
def beta_binomial(random, *design):
    return _trial(random, BETA_BINOMIAL, *design)


@study(300, DISHES)
def beta(random, *design):
    return _trial(random, BETA, *design)


@study(300, DISHES)
def ordered_beta(random, *design):
    return _trial(random, ORDERED_BETA, *design)


@study(150, BLOCKS)
def beta_binomial_in_blocks(random, *design):
    return _blocks(random, BETA_BINOMIAL, *design)


@study(150, BLOCKS)
def ordered_beta_in_blocks(random, *design):
    return _blocks(random, ORDERED_BETA, *design)
