"""Inference, checks, studies and reports, each against its target."""

import tempfile
import time
from pathlib import Path

import numpy as np
from harness import (
    FOREST,
    SHARED,
    alone,
    answer,
    command,
    cost,
    forest_matrix,
    limit,
    main,
    numeric,
    peak_megabytes,
    race,
    seconds,
    shared,
    show,
)

import logitlab as ll


def inference():
    frame = shared("forest_mortality.csv")
    fit = ll.fit(FOREST, frame)
    cost("profile limits on forest mortality, in fits", fit.confint, lambda: answer(ll.fit(FOREST, frame)), 40, 1)
    # A square would need its own predictor beside it, and leave fewer subsets.
    curved = [f"abs({name} - {frame[name].median():.6f})" for name in frame.columns[1:]]
    ten = " + ".join(["mort_bin ~ Defnorm + live_bah + Defz0 + pos_x + pos_y", *curved])
    fit = ll.fit(ten, frame)
    assert len(ll.select(fit, "all").table) == 1024
    cost(
        "1,024 subsets of ten terms, in fits", lambda: ll.select(fit, "all"), lambda: answer(ll.fit(ten, frame)), 600, 1
    )


def million():
    frame = numeric(1_000_000, 20)
    fit = ll.fit("y ~ .", frame)
    calls = {
        "effect": (lambda: fit.effect("x3"), 2),
        'effect, kind="average"': (lambda: fit.effect("x3", kind="average"), 2),
        "marginal_effects": (fit.marginal_effects, 2),
        "10-fold validation": (lambda: fit.validate(seed=1), 10),
        "check": (lambda: fit.check(seed=1), 30),
    }
    for name, (call, most) in calls.items():
        cost(f"{name} on 1,000,000 x 20, in fits", call, lambda: answer(ll.fit("y ~ .", frame)), most, 0.5)


def auc():
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(0)
    score = random.random(10_000_000)
    observed = (random.random(len(score)) < score).astype(int)
    peer = {"scikit-learn": lambda: [roc_auc_score(observed, score)]}
    race("AUC of 10,000,000 scores", lambda: [ll.roc(observed, score).auc], peer, 10, 1e-9, 1)


def small():
    moose, snails = ll.fit("observed ~ voc + factor(year)", shared("moose.csv")), shared("snails.csv")
    limit("check on moose", lambda: moose.check(seed=1), 0.5, 0.5)
    formula = "deaths ~ species + surface(exposure, humidity, temp)"
    fit = ll.fit(formula, snails, trials="n")
    limit("linear_vs_logistic on snails", lambda: ll.linear_vs_logistic(formula, snails, "n"), 0.2, 0.5)
    limit("solve on snails", lambda: fit.solve("exposure", 0.1), 0.2, 0.5)
    limit("boundary on snails", lambda: fit.boundary("exposure", "humidity", 0.1), 0.2, 0.5)
    peatland, formula = (
        shared("methods/data/peatland_sim.csv"),
        "dead ~ I(1/dbh_mm) + balrat + g + g_b + dw + (1 | stand)",
    )
    limit("compare_methods on peatland_sim", lambda: ll.compare_methods(formula, peatland), 2, 0.5)


def balance():
    alone(__file__, "_balance")


def _balance():
    frame = shared("forest_mortality.csv")
    ll.balance_study(FOREST, frame, replicates=10, seed=1)
    start = time.perf_counter()
    ll.balance_study(FOREST, frame, replicates=100_000, seed=1)
    ours, memory = (time.perf_counter() - start) / 500_000, peak_megabytes()
    import fastlr

    matrix, response, random = forest_matrix(frame), frame["mort_bin"].to_numpy(float), np.random.default_rng(1)
    zeros, ones = np.flatnonzero(response == 0), np.flatnonzero(response)

    def loop():
        for count in [100, 300, 500, 700, 900] * 200:
            rows = np.append(
                random.choice(zeros, count, replace=False), random.choice(ones, 1000 - count, replace=False)
            )
            fastlr.fastlr(matrix[rows], response[rows])

    theirs = seconds(loop) / 1000
    detail = f"ours {1e6 * ours:.3g} us, a loop over fastlr {1e6 * theirs:.3g} us; "
    detail += f"{5e5 * ours:.2g} s and {memory:.0f} MB in all"
    show("one replicate of the class-balance study", f"{theirs / ours:.2f}x", "at least 5x", detail)


def reports():
    with tempfile.TemporaryDirectory() as folder:
        page, data = Path(folder, "report.html"), Path(folder, "data.csv")
        limit(
            "the report command on moose",
            command("report", SHARED / "data/moose.csv", "observed ~ voc + factor(year)", "-o", page),
            6,
            0,
        )
        numeric(1_000_000, 20).round(4).to_csv(data, index=False)
        limit("the report command on 1,000,000 x 20", command("report", data, "y ~ .", "-o", page), 60, 0)
        show("the size of that page", f"{page.stat().st_size / 1e6:.2f} MB", "under 3 MB")


if __name__ == "__main__":
    main([inference, million, auc, small, balance, _balance, reports])
