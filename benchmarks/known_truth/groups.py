"""Models with group terms, and their projections."""

import numpy as np
from scipy import special

import logitlab as ll
from known_truth.independent import POINTS
from known_truth.layouts import FIXED, GROUPS, grouped
from known_truth.study import ALPHA, NORMAL, holds, limits, rejections, seed_from, study

MIXED = f"{FIXED} + (1 | g)"
NEW_STANDS, PERIODS = 20, 3
# With two effects, a group's trials are pooled into at most so many rows, which makes the profiles affordable.
CELLS = 10
FEWEST_GROUPS = {name: GROUPS[name] for name in ("small", "12", "8")}
PRECISION = 10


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
    (g, c), trials = np.unique([layout.codes, np.arange(len(layout.codes)) % CELLS], axis=1, return_counts=True)
    x = random.normal(size=len(g))
    other = random.normal(size=layout.groups)[g] * x if "x" in terms else random.normal(size=CELLS)[c]
    eta = layout.intercept + 0.5 * x + random.normal(size=layout.groups)[g] + 0.6 * other
    data = {"y": random.binomial(trials, special.expit(eta)), "n": trials, "x": x, "g": g, "c": c}
    fit = ll.fit(f"y ~ x + {terms}", data, trials="n")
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


def _between_groups(fit, layout, title):
    """For a fit that has z too. The coefficients of whole groups are those of the intercept, w and z."""
    held = holds(fit.confint(), [layout.intercept, 0.5, 0.5, 0.0])
    return {limits(f"Coefficients between groups, {title}"): held[[0, 2, 3]]}


@study(300, GROUPS)
def quasi_likelihood(random, layout):
    fit = ll.fit(f"{MIXED} + z", grouped(random, layout, random.normal(size=layout.groups))[0], method="pql2")
    rejected = fit.tests().loc["z", "p"] < ALPHA
    return _between_groups(fit, layout, "PQL2") | {rejections("A term between groups, PQL2"): rejected}


@study(150, FEWEST_GROUPS)
def beta_groups(random, layout):
    """Measured shares, of which a group has a fifth as many as it has rows in the other studies."""
    layout = layout._replace(sizes=np.ceil(layout.sizes / 5).astype(int))
    data, means = grouped(random, layout, random.normal(size=layout.groups))
    data["y"] = np.clip(random.beta(PRECISION * means, PRECISION * (1 - means)), 1e-12, 1 - 1e-12)
    return _between_groups(ll.fit(f"{MIXED} + z", data, family="beta"), layout, "beta")


@study(150, {"8": GROUPS["8"]})
def bayesian_groups(random, layout):
    """The chains are short, to save time."""
    data = grouped(random, layout, random.normal(size=layout.groups))[0]
    fit = ll.fit(f"{MIXED} + z", data, method=ll.Bayes(draws=500, chains=2, seed=seed_from(random)))
    sd = {limits("Group SD, Bayes"): holds(fit.variance_components, 1.0)}
    return _between_groups(fit, layout, "Bayes") | sd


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
