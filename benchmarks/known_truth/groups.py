"""Models with group terms, and their projections."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.independent import POINTS
from known_truth.layouts import FIXED, GROUPS, grouped
from known_truth.study import ALPHA, NORMAL, holds, limits, rejections, seed_from, study

MIXED = f"{FIXED} + (1 | g)"
NEW_STANDS, PERIODS = 20, 3


@study(500, GROUPS)
def multilevel(random, layout):
    effects, intercept = random.normal(size=layout.groups), layout.intercept
    data, chances = grouped(random, layout, effects)
    fit, points = ll.fit(MIXED, data), {"x": POINTS["x"], "w": np.array([0.0, 0.0, 1.0])}
    eta, held = intercept + 0.5 * (points["x"] + points["w"]), holds(fit.confint(), [intercept, 0.5, 0.5])
    population = special.expit(eta[:, None] + NORMAL).mean(axis=1)
    return {
        limits("Coefficient within groups, `(1 | g)`"): held[1],
        limits("Coefficients between groups, `(1 | g)`"): held[[0, 2]],
        limits("Group SD, `(1 | g)`"): holds(fit.variance_components, 1.0),
        limits("Group effects"): holds(fit.group_effects.table, effects),
        limits('Predictions, `"population"`'): holds(fit.predict(points, "population"), population),
        limits('Predictions, `"typical"`'): holds(fit.predict(points, "typical"), special.expit(eta)),
        limits('Predictions, `"group"`'): holds(fit.predict(target="group"), chances),
    }


@study(500, GROUPS)
def null_groups(random, layout):
    """A predictor of whole groups that has no effect; then groups that do not differ."""
    fit = ll.fit(f"{MIXED} + z", grouped(random, layout, random.normal(size=layout.groups))[0])
    alike = ll.fit(MIXED, grouped(random, layout, np.zeros(layout.groups))[0])
    return {
        rejections("A term between groups, `(1 | g)`"): fit.tests().loc["z", "p"] < ALPHA,
        rejections("A variance", may_reject_less=True): alike.variance_tests()["p"].iloc[0] < ALPHA,
    }


def _two_effects(random, layout, terms):
    """Beside the intercept's SD of 1, an SD of 0.6 for a slope, or for a factor crossed with the groups."""
    g, levels = layout.codes, int(np.median(layout.sizes))
    c, x = np.arange(len(g)) % levels, random.normal(size=len(g))
    other = random.normal(size=layout.groups)[g] * x if "x" in terms else random.normal(size=levels)[c]
    eta = layout.intercept + 0.5 * x + random.normal(size=layout.groups)[g] + 0.6 * other
    fit = ll.fit(f"y ~ x + {terms}", {"y": random.binomial(1, special.expit(eta)), "x": x, "g": g, "c": c})
    return {
        limits(f"Coefficients, `{terms}`"): holds(fit.confint(), [layout.intercept, 0.5]),
        limits(f"Group SDs, `{terms}`"): holds(fit.variance_components, [1.0, 0.6]),
    }


@study(200, GROUPS)
def slopes(random, layout):
    return _two_effects(random, layout, "(x | g)")


@study(200, GROUPS)
def crossed(random, layout):
    return _two_effects(random, layout, "(1 | g) + (1 | c)")


@study(125, GROUPS)
def projection(random, layout):
    """Thirty further trees in each stand of the fit, and in some stands that it never saw."""
    known, stands = layout.groups, layout.groups + NEW_STANDS
    effects, w = random.normal(size=stands), layout.between(random.normal(size=stands))
    fit = ll.fit(MIXED, grouped(random, layout, effects[:known], w[:known])[0])
    trees, chances = grouped(random, layout._replace(sizes=np.full(stands, 30)), effects, w)
    del trees["y"]
    survival, found = (1 - chances) ** PERIODS, {}
    for mode, alive in (("expected", survival), ("stochastic", random.binomial(1, survival))):
        table = ll.project(fit, trees, PERIODS, mode=mode, seed=seed_from(random)).table
        held = holds(table[table["period"] == PERIODS], np.bincount(trees["g"], alive))
        whole_counts = mode == "stochastic"
        found[limits(f"Projection, {mode}: a known stand", whole_counts)] = held[:known]
        found[limits(f"Projection, {mode}: a new stand", whole_counts)] = held[known:]
    return found
