"""Quasi-likelihood, GEE, calibration and projection: `python benchmarks/mortality.py [part ...]`."""

import time

import numpy as np
import pandas as pd
from harness import alone, cost, limit, main, peak_megabytes, show
from multilevel import PEATLAND, against_peers, peatland_trees

import logitlab as ll

FIXED = "dead ~ I(1/dbh) + crowding + birch"
COEF = [-6.0, 8.0, 0.1, 0.5]


def forest(rows, per_stand=50):
    """Simulated trees, in stands of five plots."""
    random = np.random.default_rng(0)
    plot = np.arange(rows) * 5 // per_stand
    stand = plot // 5
    crowding, own = random.uniform(5, 25, stand[-1] + 1), random.normal(0, 1.2, stand[-1] + 1)
    dbh, birch = (3 + random.gamma(4, 2, rows)).round(1), random.binomial(1, 0.2, rows)
    eta = COEF[0] + COEF[1] / dbh + COEF[2] * crowding[stand] + COEF[3] * birch + own[stand]
    dead = random.binomial(1, ll.inverse_logit(eta + random.normal(0, 0.4, plot[-1] + 1)[plot]))
    columns = {"stand": stand, "plot": plot, "dbh": dbh, "crowding": crowding[stand], "birch": birch, "dead": dead}
    return pd.DataFrame(columns)


def published(**variances):
    return ll.from_coefficients(FIXED, COEF, np.diag([0.04, 0.5, 1e-4, 0.01]), {"stand": 1.44} | variances)


def grow(trees):
    return trees.assign(dbh=trees["dbh"] + 0.8)


def pql2():
    against_peers(
        "PQL2 on peatland_sim.csv, against their Laplace", peatland_trees(), PEATLAND, ["stand"], 1, None, "pql2"
    )


def _tenfold(name, call):
    """`call(trees)` makes the call to time, here on 1,000,000 trees and on a tenth of them."""
    cost(f"{name}: 1,000,000 ÷ 100,000 rows", call(forest(1_000_000)), call(forest(100_000)), 15, budget=0.5)


def fits():
    _tenfold("PQL2", lambda trees: lambda: ll.fit(f"{FIXED} + (1 | stand)", trees, method="pql2"))
    _tenfold("GEE", lambda trees: lambda: ll.fit(FIXED, trees, method=ll.Gee("stand")))


def posteriors():
    trees = forest(1_000_000)
    for name, model in (("one effect", published()), ("nested", published(plot=0.16))):
        local = model.calibrate(trees)
        limit(f"calibrate on 1,000,000 trees, {name}", lambda model=model: model.calibrate(trees), 5, budget=0.5)
        limit(f"predict with own group and limits, {name}", lambda local=local: local.predict(trees), 2, budget=0.5)


def growth():
    _tenfold("projection", lambda trees: lambda: ll.project(published(), trees, 10))
    options = {"diameter_unit": "cm", "area": 400, "area_unit": "m2"}
    _tenfold("stand_metrics", lambda trees: lambda: ll.stand_metrics(trees, **options))


def _once(name, model, measured=False, **options):
    trees = forest(1_000_000)
    if measured:
        trees = ll.stand_metrics(trees, diameter_unit="cm", area=400, area_unit="m2")
        trees = trees[["stand", "dbh", "birch", "dead", "expansion", "basal_area"]]
    local = model.calibrate(trees[trees["stand"] % 10 == 0])
    del trees["dead"]  # So that all million are projected.
    ll.project(local, trees.iloc[:100], 2, **options)
    start = time.perf_counter()
    ll.project(local, trees, 10, **options)
    show(f"1,000,000 trees, 10 periods, {name}", f"{time.perf_counter() - start:.2f} s", "under 5 s")
    show("  peak memory of the process", f"{peak_megabytes():.0f} MB", "under 1,000 MB")


def _standing():
    _once("expected", published())


def _growing():
    _once("expected, with grow=", published(), grow=grow)


def _crowded():
    known = published()
    model = ll.from_coefficients(FIXED.replace("crowding", "basal_area"), COEF, known.vcov.to_numpy(), {"stand": 1.44})
    _once("expected, basal area follows", model, measured=True, grow={"dbh": 0.8})


def _nested():
    _once("expected, plots in stands", published(plot=0.16))


def projection():
    for part in ("_standing", "_growing", "_crowded", "_nested"):
        alone(__file__, part)


if __name__ == "__main__":
    main([pql2, fits, posteriors, projection, growth, _standing, _growing, _crowded, _nested])
