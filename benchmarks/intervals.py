"""Coverage of the default 95% limits and size of the default tests, on data simulated from known truth.

`python benchmarks/intervals.py [study[:design] ...]` prints the rows of the tables in docs/coverage.md. A study takes a
design and a generator, and returns for each row of the table whether its limits held, or its test rejected.
(The file is not called coverage.py, since numba would import it as the package of that name.)
"""

import sys
import warnings
import zlib
from collections import defaultdict

import numpy as np
from scipy import special

import logitlab as ll

DESIGNS = ("ordinary", "small", "rare")
ALPHA = 0.05
STUDIES = {}
# Equally likely points of a standard normal, which stand for a whole population.
NORMAL = special.ndtri((np.arange(2000) + 0.5) / 2000)
PLANE = NORMAL, NORMAL[np.arange(2000) * 1237 % 2000]


def study(replicates, *designs):
    """`replicates` is one number, or one for each design."""

    def register(function):
        plans = zip(np.broadcast_to(replicates, len(DESIGNS)).tolist(), designs, strict=True)
        STUDIES[function.__name__] = function, dict(zip(DESIGNS, plans, strict=True))
        return function

    return register


def holds(limits, truth):
    """Missing limits hold nothing."""
    return (np.asarray(limits["lower"], float) <= truth) & (truth <= np.asarray(limits["upper"], float))


def holds_auc(roc, chances, scores):
    """Against the AUC of these scores in a population with these chances."""
    events = chances[np.argsort(scores)]
    others = 1 - events
    truth = events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum())
    return roc is not None and roc.lower is not None and roc.lower <= truth <= roc.upper


# Independent rows: their number, and the intercept. The factor h has no effect.
ROWS = (400, -1.0), (50, -1.0), (1000, -4.6)
PLAIN = "y ~ x + t + h"
POINTS = {"x": np.array([-1.0, 0.0, 1.5]), "t": np.array([0, 1, 1]), "h": ["a", "b", "c"]}


def independent(random, rows, intercept):
    x, t = random.normal(size=rows), np.arange(rows) % 2
    y = random.binomial(1, special.expit(intercept + 0.8 * x + 0.7 * t))
    return {"y": y, "x": x, "t": t, "h": np.array(list("abc"))[np.arange(rows) % 3]}, [intercept, 0.8, 0.7, 0, 0]


@study(700, *ROWS)
def plain(random, rows, intercept):
    data, truth = independent(random, rows, intercept)
    fit, chances = ll.fit(PLAIN, data), special.expit(intercept + 0.8 * POINTS["x"] + 0.7 * POINTS["t"])
    ratio = fit.odds_ratios(per={"x": 2}).table.loc[["x"]]
    return {
        "Coefficients, maximum likelihood": holds(fit.confint(), truth),
        "Odds ratio for a step of 2": holds(ratio, np.exp(1.6)),
        "Predictions": holds(fit.predict(POINTS), chances),
        "`solve`": holds(fit.solve("x", chances[2], at={"t": 1, "h": "c"}), 1.5).any(),
        "Test of a term": fit.tests().loc["h", "p"] < ALPHA,
        "Test of contrasts, any of three": fit.contrasts("h").table["p"].min() < ALPHA,
    }


@study(1000, *ROWS)
def firth(random, rows, intercept):
    data, truth = independent(random, rows, intercept)
    fit = ll.fit(PLAIN, data, method="firth")
    return {
        "Coefficients, Firth": holds(fit.confint(), truth),
        "Test of a term, Firth": fit.tests().loc["h", "p"] < ALPHA,
    }


@study(1000, (80, -1.0), (15, -1.0), (100, -4.0))
def quasi(random, rows, intercept):
    """Beta-binomial counts out of 20, with 2.5 times the binomial variance."""
    x, z = random.normal(size=(2, rows))
    mean, size = special.expit(intercept + 0.8 * x), 19 / 1.5 - 1
    y = random.binomial(20, random.beta(mean * size, (1 - mean) * size))
    fit = ll.fit("y ~ x + z", {"y": y, "x": x, "z": z}, trials=20, dispersion="quasi")
    return {
        "Coefficients, quasi-binomial": holds(fit.confint(), [intercept, 0.8, 0]),
        "Test of a term, quasi-binomial": fit.tests().loc["z", "p"] < ALPHA,
    }


@study(2000, *ROWS)
def ranking(random, rows, intercept):
    """Two scores with the same AUC."""
    first, second = random.normal(size=(2, rows))
    y = random.binomial(1, special.expit(intercept + 0.8 * (first + second)))
    roc, chances = ll.roc(y, first), special.expit(intercept + 0.8 * sum(PLANE))
    return {
        "AUC": holds_auc(roc, chances, PLANE[0]),
        "Test of two AUCs": roc.compare(ll.roc(y, second)).p < ALPHA,
    }


@study(1000, (200, -2.5), (25, -2.5), (100, -5.5))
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
        found[f"`prevalence=`, {name}: coefficients"] = holds(fit.confint(), [intercept, 0.8])
        found[f"`prevalence=`, {name}: predictions"] = holds(
            fit.predict(POINTS), inverse(intercept + 0.8 * POINTS["x"])
        )
    return found


# Grouped rows: the groups, the rows in each, and the intercept. x varies within groups, and w only between them.
GROUPS = (40, 25, -1.0), (15, 10, -1.0), (60, 50, -4.6)
FIXED, NEW_STANDS, PERIODS = "y ~ x + w", 20, 3
MIXED = f"{FIXED} + (1 | g)"


def grouped(random, effects, size, intercept, w=None, scale=1.0):
    """The rows, and their true chances."""
    g, w = np.repeat(np.arange(len(effects)), size), random.normal(size=len(effects)) if w is None else w
    x = random.normal(size=len(g))
    chances = special.expit((intercept + 0.5 * x + 0.5 * w[g]) / scale + effects[g])
    return {"y": random.binomial(1, chances), "x": x, "w": w[g], "g": g}, chances


@study(1000, *GROUPS)
def clustered(random, groups, size, intercept):
    """Effects from the bridge distribution, with an SD near 1, under which the population's curve is logistic."""
    scale = 0.875

    def draw():
        angle = scale * np.pi * random.random(groups)
        effects = np.log(np.sin(angle) / np.sin(scale * np.pi - angle)) / scale
        return grouped(random, effects, size, intercept, scale=scale)[0] | {
            "z": random.normal(size=groups).repeat(size)
        }

    data, found = draw(), {}
    for name, options in (("GEE", {"method": ll.Gee("g")}), ("clustered errors", {"robust": ll.Cluster("g")})):
        fit = ll.fit(f"{FIXED} + z", data, **options)
        held = holds(fit.confint(), [intercept, 0.5, 0.5, 0])
        found[f"Coefficient within clusters, {name}"] = held[1]
        found[f"Coefficients between clusters, {name}"] = held[[0, 2, 3]]
        found[f"Test of a term between clusters, {name}"] = fit.tests().loc["z", "p"] < ALPHA
    x, w = PLANE
    scores = fit.coef["x"] * x + fit.coef["w"] * w + fit.coef["z"] * NORMAL[np.arange(2000) * 1459 % 2000]
    chances = special.expit(intercept + 0.5 * (x + w))
    return found | {"AUC on new clusters": holds_auc(fit.evaluate(draw()).roc, chances, scores)}


@study(400, *GROUPS)
def multilevel(random, groups, size, intercept):
    effects = random.normal(size=groups)
    data, chances = grouped(random, effects, size, intercept)
    fit, points = ll.fit(MIXED, data), {"x": POINTS["x"], "w": np.array([0.0, 0.0, 1.0])}
    eta, held = intercept + 0.5 * (points["x"] + points["w"]), holds(fit.confint(), [intercept, 0.5, 0.5])
    population = special.expit(eta[:, None] + NORMAL).mean(axis=1)
    return {
        "Coefficient within groups, `(1 | g)`": held[1],
        "Coefficients between groups, `(1 | g)`": held[[0, 2]],
        "Group effects": holds(fit.group_effects.table, effects),
        'Predictions, `"population"`': holds(fit.predict(points, "population"), population),
        'Predictions, `"typical"`': holds(fit.predict(points, "typical"), special.expit(eta)),
        'Predictions, `"group"`': holds(fit.predict(target="group"), chances),
    }


@study(1000, *GROUPS)
def spread(random, groups, size, intercept):
    fit = ll.fit(MIXED, grouped(random, random.normal(size=groups), size, intercept)[0])
    return {"Group SD, `(1 | g)`": holds(fit.variance_components, 1.0)}


@study(500, *GROUPS)
def null_groups(random, groups, size, intercept):
    """A predictor of whole groups that has no effect; then groups that do not differ."""
    data = grouped(random, random.normal(size=groups), size, intercept)[0]
    fit = ll.fit(f"{MIXED} + z", data | {"z": random.normal(size=groups).repeat(size)})
    alike = ll.fit(MIXED, grouped(random, np.zeros(groups), size, intercept)[0])
    return {
        "Test of a term between groups, `(1 | g)`": fit.tests().loc["z", "p"] < ALPHA,
        "Test of a variance": alike.variance_tests()["p"].iloc[0] < ALPHA,
    }


def two_effects(random, groups, size, intercept, terms):
    """Beside the intercept's SD of 1, an SD of 0.6 for a slope, or for a factor crossed with the groups."""
    g, c, x = np.repeat(np.arange(groups), size), np.tile(np.arange(size), groups), random.normal(size=groups * size)
    other = random.normal(size=groups)[g] * x if "x" in terms else random.normal(size=size)[c]
    y = random.binomial(1, special.expit(intercept + 0.5 * x + random.normal(size=groups)[g] + 0.6 * other))
    fit = ll.fit(f"y ~ x + {terms}", {"y": y, "x": x, "g": g, "c": c})
    return {
        f"Coefficients, `{terms}`": holds(fit.confint(), [intercept, 0.5]),
        f"Group SDs, `{terms}`": holds(fit.variance_components, [1.0, 0.6]),
    }


@study((150, 150, 40), *GROUPS)
def slopes(random, *design):
    return two_effects(random, *design, "(x | g)")


@study(150, *GROUPS)
def crossed(random, *design):
    return two_effects(random, *design, "(1 | g) + (1 | c)")


@study(100, *GROUPS)
def projection(random, groups, size, intercept):
    """Thirty further trees in each stand of the fit, and in some stands that it never saw."""
    effects, w = random.normal(size=(2, groups + NEW_STANDS))
    fit = ll.fit(MIXED, grouped(random, effects[:groups], size, intercept, w[:groups])[0])
    trees, chances = grouped(random, effects, 30, intercept, w)
    survival, found = (1 - chances) ** PERIODS, {}
    for mode, alive in (("expected", survival), ("stochastic", random.binomial(1, survival))):
        table = ll.project(
            fit,
            {name: trees[name] for name in trees if name != "y"},
            PERIODS,
            mode=mode,
            seed=int(random.integers(2**31)),
        ).table
        held = holds(table[table["period"] == PERIODS], np.bincount(trees["g"], alive))
        found[f"Projection, {mode}: a known stand"] = held[:groups]
        found[f"Projection, {mode}: a new stand"] = held[groups:]
    return found


@study((200, 200, 100), *ROWS)
def checks(random, rows, intercept):
    check = ll.fit(PLAIN, independent(random, rows, intercept)[0]).check(seed=int(random.integers(2**31)))
    return {"Test of Hosmer and Lemeshow": check.hosmer_lemeshow.p < ALPHA, "Test by `check()`": alarmed(check)}


@study(30, *GROUPS)
def group_checks(random, groups, size, intercept):
    fit = ll.fit(MIXED, grouped(random, random.normal(size=groups), size, intercept)[0])
    return {"Test by `check()`, `(1 | g)`": alarmed(fit.check(seed=int(random.integers(2**31))))}


def alarmed(check):
    """Whether it finds fault with the model. That the data are few is true, and no false alarm."""
    return any(problem.check not in ("few events", "collinearity") for problem in check.problems)


def run(name, design):
    """Each row's share in every replicate that gave a fit, and the number that did not."""
    function, plans = STUDIES[name]
    (replicates, settings), shares, refused = plans[design], defaultdict(list), 0
    for seed in np.random.SeedSequence(zlib.crc32(f"{name}:{design}".encode())).spawn(replicates):
        try:
            found = function(np.random.default_rng(seed), *settings)
        except (ll.SeparationError, ll.ConvergenceError):
            refused += 1
            continue
        for row, held in found.items():
            shares[row].append(np.mean(held))
    return shares, refused


def percent(shares):
    """With its Monte Carlo standard error, for which only the replicates count as independent."""
    return f"{100 * np.mean(shares):.1f} ± {100 * np.std(shares, ddof=1) / np.sqrt(len(shares)):.1f}"


def main(wanted):
    warnings.simplefilter("ignore", ll.LogitlabWarning)
    for name, _, only in (word.partition(":") for word in wanted or STUDIES):
        designs = [only] if only else DESIGNS
        runs = [run(name, design) for design in designs]
        replicates = [f"{STUDIES[name][1][design][0]:,}" for design in designs]
        for row in runs[0][0]:
            cells = [
                row.replace("|", r"\|"),
                *(percent(shares[row]) for shares, _ in runs),
                " / ".join(replicates[:1] if len(set(replicates)) == 1 else replicates),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
        if any(refused for _, refused in runs):
            print(f"{name}: no fit in {', '.join(str(refused) for _, refused in runs)} replicates", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
