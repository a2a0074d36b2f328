"""Studies simulated under a model that is right, for the tests and for benchmarks/validity.py."""

import numpy as np
import pandas as pd
from scipy.special import expit

import logitlab as ll


def visits(random, spans=False, count=200):
    """Nests visited every 2 to 6 days until they fail or fledge. With `spans`, the days survived are one row."""
    rows = []
    for nest, x in enumerate(random.uniform(-1, 1, count)):
        daily, survived = expit(-3 + 0.8 * x), 0
        for days in random.integers(2, 7, random.integers(3, 8)):
            if random.random() > (1 - daily) ** days:
                rows.append((nest, x, days, 1))
                break
            if spans:
                survived += days
            else:
                rows.append((nest, x, days, 0))
        if survived:
            rows.append((nest, x, survived, 0))
    return pd.DataFrame(rows, columns=["nest", "x", "days", "failed"])


def _seasons(random):
    """Equal visits until death, fitted as a plain model."""
    rows = []
    for x in random.uniform(-1, 1, 150):
        death = random.geometric(expit(-1.5 + x))
        rows += [(x, int(season == death)) for season in range(1, min(death, 6) + 1)]
    return ll.fit("died ~ x", pd.DataFrame(rows, columns=["x", "died"]))


def _mayfield(random):
    """One row a nest, which is watched daily until it fails."""
    x = random.uniform(-1, 1, 150)
    death = random.geometric(expit(-3 + x))
    return ll.fit(
        "failed ~ x", {"x": x, "failed": (death <= 25).astype(int), "days": np.minimum(death, 25)}, trials="days"
    )


def _plain(random, trials=None, spread=0.0, **options):
    count = 150 if trials is None else 50
    x, plot = random.normal(size=count), np.arange(count) % 10
    eta = x - 0.5 + random.normal(0, spread, 10)[plot]
    frame = {"x": x, "plot": plot, "y": random.binomial(trials or 1, expit(eta))}
    return ll.fit("y ~ x + (1 | plot)" if spread else "y ~ x", frame, trials=trials, **options)


def _shares(random, family, ends=False, spread=0.0):
    """Shares with a precision of 8, which are measured or else counted among 20 trials."""
    x, plot = random.normal(size=50), np.arange(50) % 10
    eta = x - 0.5 + random.normal(0, spread, 10)[plot]
    y = random.beta(8 * expit(eta), 8 * expit(-eta)).clip(1e-12, 1 - 1e-12)
    if ends:
        latent = eta + random.logistic(size=50)
        y = np.select([latent < -2.5, latent > 2], [0.0, 1.0], y)
    trials = None if family == "beta" else 20
    frame = {"x": x, "plot": plot, "y": y if trials is None else random.binomial(trials, y)}
    return ll.fit("y ~ x + (1 | plot)" if spread else "y ~ x", frame, trials=trials, family=family)


def _nests(random, formula="failed ~ x", spans=False, survival=False):
    frame = visits(random, spans).assign(site=lambda rows: rows["nest"] % 12)
    return ll.fit(formula, frame, interval="days", event=0 if survival else 1, survival=survival)


LAYOUTS = {
    "0/1 rows": _plain,
    "counts": lambda random: _plain(random, 12),
    "counts, quasi": lambda random: _plain(random, 12, dispersion="quasi"),
    "counts in groups": lambda random: _plain(random, 12, 0.8),
    "beta-binomial counts": lambda random: _shares(random, "betabinomial"),
    "beta-binomial counts in groups": lambda random: _shares(random, "betabinomial", spread=0.8),
    "cover": lambda random: _shares(random, "beta"),
    "cover with zeros and ones": lambda random: _shares(random, "beta", ends=True),
    "case-control": lambda random: _plain(random, prevalence=0.05),
    "equal visits, no interval": _seasons,
    "days at risk as trials": _mayfield,
    "a row a visit": _nests,
    "a row a survived span": lambda random: _nests(random, spans=True),
    "a row a survived span, survival": lambda random: _nests(random, spans=True, survival=True),
    "a row a survived span, in groups": lambda random: _nests(random, "failed ~ x + (1 | site)", spans=True),
}


def false_alarms(layout, studies, replicates=None):
    """In how many studies a test of `check()` reports a problem."""
    checks = (
        LAYOUTS[layout](np.random.default_rng([3, study])).check(seed=study, replicates=replicates)
        for study in range(studies)
    )
    return sum(any(problem.p is not None for problem in check.problems) for check in checks)


def _sites(random, sites, size, between, slope):
    site = np.repeat(np.arange(sites), size)
    x = random.normal(size=sites)[site] if between else random.normal(size=sites * size)
    spread = 1.0 if size > 1 else 0.0
    return pd.DataFrame(
        {"site": site, "x": x, "y": random.binomial(1, expit(slope * x + random.normal(0, spread, sites)[site]))}
    )


# The sites, the rows in each, whether x varies only between sites, its slope, and the scheme if not the default.
DESIGNS = {
    "40 rows": (40, 1, False, 0.8, None),
    "40 rows, each left out": (40, 1, False, 0.8, ll.folds(40)),
    "200 rows": (200, 1, False, 0.5, None),
    "6 sites, x within them": (6, 60, False, 0.4, None),
    "12 sites, x between them": (12, 30, True, 1.0, None),
    "12 sites, x between them, bootstrap": (12, 30, True, 1.0, ll.bootstrap(30)),
    "120 sites, x between them": (120, 5, True, 0.8, None),
}


def held_out_aucs(design, studies):
    """For each study: the default AUC, the pooled one, and that of its fit on thousands of new sites."""
    sites, size, between, slope, scheme = DESIGNS[design]
    new = _sites(np.random.default_rng(0), 20_000, min(size, 2), between, slope)
    rising, found = ll.roc(new["y"], new["x"]).auc, []
    for study in range(studies):
        frame = _sites(np.random.default_rng([5, study]), sites, size, between, slope)
        fit = ll.fit("y ~ x + (1 | site)" if size > 1 else "y ~ x", frame)
        result = fit.validate(scheme, seed=study)
        found.append((result.auc, result.pooled_auc, rising if fit.coef["x"] > 0 else 1 - rising))
    return pd.DataFrame(found, columns=["default", "pooled", "new"])
