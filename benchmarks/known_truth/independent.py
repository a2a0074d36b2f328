"""Independent rows."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, NORMAL, SPACE, holds, holds_auc, limits, rejections, study, three

# Independent rows: their number, and the intercept. The factor h has no effect.
ROWS = three((400, -1.0), (50, -1.0), (1000, -4.6))
PLAIN = "y ~ x + t + h"
POINTS = {"x": np.array([-1.0, 0.0, 1.5]), "t": np.array([0, 1, 1]), "h": ["a", "b", "c"]}


def independent(random, rows, intercept):
    x, t = random.normal(size=rows), np.arange(rows) % 2
    y = random.binomial(1, special.expit(intercept + 0.8 * x + 0.7 * t))
    return {"y": y, "x": x, "t": t, "h": np.array(list("abc"))[np.arange(rows) % 3]}, [intercept, 0.8, 0.7, 0, 0]


@study(1000, ROWS)
def plain(random, rows, intercept):
    data, truth = independent(random, rows, intercept)
    fit, chances = ll.fit(PLAIN, data), special.expit(intercept + 0.8 * POINTS["x"] + 0.7 * POINTS["t"])
    ratio = fit.odds_ratios(per={"x": 2}).table.loc[["x"]]
    return {
        limits("Coefficients, maximum likelihood"): holds(fit.confint(), truth),
        limits("Odds ratio for a step of 2"): holds(ratio, np.exp(1.6)),
        limits("Predictions"): holds(fit.predict(POINTS), chances),
        limits("`solve`"): holds(fit.solve("x", chances[2], at={"t": 1, "h": "c"}), 1.5).any(),
        rejections("A term"): fit.tests().loc["h", "p"] < ALPHA,
        rejections("Contrasts, any of three"): fit.contrasts("h").table["p"].min() < ALPHA,
    }


@study(1000, ROWS)
def firth(random, rows, intercept):
    data, truth = independent(random, rows, intercept)
    fit = ll.fit(PLAIN, data, method="firth")
    return {
        limits("Coefficients, Firth"): holds(fit.confint(), truth),
        rejections("A term, Firth"): fit.tests().loc["h", "p"] < ALPHA,
    }


@study(1000, three((80, -1.0), (15, -1.0), (100, -4.0)))
def quasi(random, rows, intercept):
    """Beta-binomial counts out of 20, with 2.5 times the binomial variance."""
    x, z = random.normal(size=(2, rows))
    mean, size = special.expit(intercept + 0.8 * x), 19 / 1.5 - 1
    y = random.binomial(20, random.beta(mean * size, (1 - mean) * size))
    fit = ll.fit("y ~ x + z", {"y": y, "x": x, "z": z}, trials=20, dispersion="quasi")
    return {
        limits("Coefficients, quasi-binomial"): holds(fit.confint(), [intercept, 0.8, 0]),
        rejections("A term, quasi-binomial"): fit.tests().loc["z", "p"] < ALPHA,
    }


@study(2000, ROWS)
def ranking(random, rows, intercept):
    """Two scores with the same AUC."""
    first, second = random.normal(size=(2, rows))
    y = random.binomial(1, special.expit(intercept + 0.8 * (first + second)))
    roc, chances = ll.roc(y, first), special.expit(intercept + 0.8 * (SPACE[0] + SPACE[1]))
    return {
        limits("AUC"): holds_auc(roc, chances, SPACE[0]),
        rejections("Two AUCs"): roc.compare(ll.roc(y, second)).p < ALPHA,
    }


@study(1000, three((200, -2.5), (25, -2.5), (100, -5.5)))
def prevalence(random, size, intercept):
    """As many cases as controls, from a population with a known share of events."""
    found = {}
    for name, link, inverse in (
        ("shifted", "logit", special.expit),
        ("weighted", "cloglog", lambda eta: -np.expm1(-np.exp(eta))),
    ):
        chances = inverse(intercept + 0.8 * NORMAL)
        x = np.concatenate([random.choice(NORMAL, size, p=own / own.sum()) for own in (chances, 1 - chances)])
        fit = ll.fit("y ~ x", {"y": np.repeat([1, 0], size), "x": x}, link=link, prevalence=chances.mean())
        found[limits(f"`prevalence=`, {name}: coefficients")] = holds(fit.confint(), [intercept, 0.8])
        found[limits(f"`prevalence=`, {name}: predictions")] = holds(
            fit.predict(POINTS), inverse(intercept + 0.8 * POINTS["x"])
        )
    return found
