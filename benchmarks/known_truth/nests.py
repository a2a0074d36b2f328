"""Nest survival, with the nest's age advancing between visits."""

import numpy as np
import pandas as pd
from scipy import special

import logitlab as ll
from known_truth.study import ALPHA, NORMAL, holds, limits, rejections, study, three

# The nests, and the intercept of daily survival. In the last design few nests fail.
NESTS = three((300, 2.3), (60, 2.3), (300, 4.5))
# The same, and the number of sites.
SITES = three((300, 2.3, 25), (80, 2.3, 8), (300, 4.0, 20))
PERIOD, BETWEEN_VISITS, BY_AGE, BY_COVER, SITE_SD = 28, 5, 0.04, 0.4, 0.5
AGES = np.arange(1, PERIOD + 1)
OPTIONS = {"interval": "interval", "event": 0, "survival": True, "advance": {"age": 1}}
NEW = {"age": [1, 1], "cover": np.array([-1.0, 1.0])}


def _visited(random, eta, **columns):
    """MARK's one row a nest, as intervals. Each nest is found alive at some age, and then visited until its end."""
    found = random.integers(1, 15, len(eta))
    fails = (random.random((len(eta), PERIOD)) > special.expit(eta[:, None] + BY_AGE * AGES)) & (found[:, None] <= AGES)
    failed = fails.any(axis=1)
    visits_survived = (AGES[fails.argmax(axis=1)] - found) // BETWEEN_VISITS
    last_alive = np.where(failed, found + BETWEEN_VISITS * visits_survived, PERIOD + 1)
    last_checked = np.minimum(last_alive + BETWEEN_VISITS, PERIOD + 1)
    times = {"found": found, "last_alive": last_alive, "last_checked": last_checked}
    table = pd.DataFrame(times | {"failed": failed.astype(int), "age": found} | columns)
    return ll.remeasurements(table, time=list(times), status="failed", advance={"age": 1})


def _success(eta):
    return special.expit(eta[..., None] + BY_AGE * AGES).prod(axis=-1)


@study(300, NESTS)
def nest_survival(random, nests, intercept):
    cover = random.normal(size=nests)
    fit = ll.fit("failed ~ age + cover", _visited(random, intercept + BY_COVER * cover, cover=cover), **OPTIONS)
    success = _success(intercept + BY_COVER * NEW["cover"])
    return {
        limits("Coefficients, `advance=`"): holds(fit.confint(), [intercept, BY_AGE, BY_COVER]),
        limits("Nest success over the period"): holds(fit.predict(NEW, interval=PERIOD), success),
        rejections("A curve in an advancing age"): fit.update(". ~ . + I(age^2)").tests().loc["I(age^2)", "p"] < ALPHA,
    }


@study(150, SITES)
def nest_survival_at_sites(random, nests, intercept, sites):
    cover, site, effects = random.normal(size=nests), np.arange(nests) % sites, random.normal(0, SITE_SD, sites)
    rows = _visited(random, intercept + BY_COVER * cover + effects[site], cover=cover, site=site)
    fit, centres = ll.fit("failed ~ age + cover + (1 | site)", rows, **OPTIONS), intercept + BY_COVER * NEW["cover"]
    each_site = {"age": [1] * sites, "cover": [0.0] * sites, "site": np.arange(sites)}
    return {
        limits("Nest success over all sites"): holds(
            fit.predict(NEW, "population", PERIOD), _success(centres[:, None] + SITE_SD * NORMAL).mean(axis=1)
        ),
        limits("Nest success at each site", may_run_wide=True): holds(
            fit.predict(each_site, "group", PERIOD), _success(intercept + effects)
        ),
    }
