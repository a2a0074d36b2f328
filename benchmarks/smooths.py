"""Fits with smooths against gamrs and mgcv's bam, from a frame to coefficients and standard errors.

bam is timed inside R, which must be on the path as Rscript, or named by the variable RSCRIPT.
"""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import answer, cost, main, seconds, shared, show

import logitlab as ll

# The peers approximate REML, and may stop at its lower peak. So their linear predictors may differ from ours by this
# many standard errors on average, and each row says by how many they do.
AGREEMENT = 1.0
_BAM = """
suppressMessages(library(mgcv)); given <- commandArgs(TRUE); d <- read.csv(given[1])
if ("g" %in% names(d)) d$g <- factor(d$g)
run <- function() system.time(m <<- bam(as.formula(given[2]), binomial, d, discrete = TRUE, nthreads = 2))[[3]]
cat(min(replicate(as.integer(given[3]), run())), head(m$linear.predictors, 1000))
"""


def cubic(*names):
    return " + ".join(f's({name}, bs = "cr")' for name in names)


def curves(rows, count, groups=0):
    """Curves of x0, x1, ..., lines in z0 and z1, and perhaps unsorted groups whose effects have an SD of 0.8."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame({f"x{j}": random.uniform(size=rows) for j in range(count)})
    eta = sum(np.sin((3 + 2 * j) * frame[f"x{j}"]) for j in range(count)) / 2 - 0.5
    if groups:
        frame["g"] = random.integers(0, groups, rows)
        eta += random.normal(0, 0.8, groups)[frame["g"]]
    else:
        frame["z0"], frame["z1"] = random.normal(size=(2, rows))
        eta += 0.4 * frame["z0"] - 0.2 * frame["z1"]
    return frame.assign(y=random.binomial(1, ll.inverse_logit(eta)))


def by_bam(formula, frame, runs=3):
    """Its best time, and its first linear predictors."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(file := Path(folder) / "rows.csv", index=False, float_format="%.8g")
        line = [os.environ.get("RSCRIPT", "Rscript"), "-e", _BAM.strip().replace("\n", "; "), file, formula, str(runs)]
        time, *eta = map(float, subprocess.run(line, check=True, capture_output=True).stdout.split())
    return time, np.array(eta)


def by_gamrs(frame, response, smooth, straight=(), groups=(), budget=1.0):
    import gamrs

    terms = [gamrs.CrTerm(name, k=10) for name in smooth]
    terms += [*map(gamrs.ParametricTerm, straight), *map(gamrs.ReTerm, groups)]
    columns, found = frame[[*smooth, *straight, *groups]], {}

    def fit():
        found["model"] = gamrs.Gam(terms=terms, family="binomial", method="fREML").fit(columns, frame[response])

    time = seconds(fit, budget, least=1)
    return time, ll.logit(np.asarray(found["model"].predict(columns[:1000])))


def against(name, formula, frame, peers, target, **options):
    """Each peer is its time and its linear predictors of the first rows."""
    own = seconds(lambda: answer(ll.fit(formula, frame, **options)), 1.0)
    predicted = ll.fit(formula, frame, **options).predict(frame[:1000], "group" if "g" in frame else None)
    detail = f"ours {1e3 * own:.4g} ms"
    for label, (time, eta) in peers.items():
        gap = np.mean(np.abs(eta - predicted["link"]) / predicted["link_se"])
        assert gap < AGREEMENT, f"{label} differs by {gap:.2f} standard errors"
        detail += f", {label} {1e3 * time:.4g} ms ({gap:.2f} SE away)"
    show(name, f"{min(time for time, _ in peers.values()) / own:.2f}x", f"at least {target}x", detail)


def forest():
    names = ["Defnorm", "live_bah", "Defz0"]
    frame, formula = shared("forest_mortality.csv")[["mort_bin", *names]].dropna(), f"mort_bin ~ {cubic(*names)}"
    peers = {"gamrs": by_gamrs(frame, "mort_bin", names), "bam": by_bam(formula, frame)}
    against("forest mortality, three smooths", formula, frame, peers, 3)


def million():
    names, frame = ["x0", "x1", "x2", "x3"], curves(1_000_000, 4)
    formula = f"y ~ {cubic(*names)} + z0 + z1"
    peers = {"gamrs": by_gamrs(frame, "y", names, ["z0", "z1"]), "bam": by_bam(formula, frame, runs=1)}
    against("1,000,000 rows, four smooths and two lines", formula, frame, peers, 6)


def spatial():
    frame = shared("forest_mortality.csv")[["mort_bin", "Defnorm", "live_bah", "pos_x", "pos_y"]].dropna()
    formula = f"mort_bin ~ {cubic('Defnorm', 'live_bah')} + s(pos_x, pos_y, k = 100)"
    against("forest mortality, two smooths and a surface", formula, frame, {"bam": by_bam(formula, frame)}, 2)


def grouped():
    frame, formula = curves(20_000, 2, 500), f"y ~ {cubic('x0', 'x1')} + (1 | g)"
    peers = {"gamrs": by_gamrs(frame, "y", ["x0", "x1"], groups=["g"])}
    against("20,000 rows, two smooths, 500 groups", formula, frame, peers, 3, method="laplace")


def growth():
    """Time should grow in proportion to the rows."""
    formula, small, large = f"y ~ {cubic('x0', 'x1', 'x2', 'x3')} + z0 + z1", curves(100_000, 4), curves(1_000_000, 4)
    cost("four smooths, ten times the rows", lambda: ll.fit(formula, large), lambda: ll.fit(formula, small), 12, 0.5)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main([forest, million, spatial, grouped, growth])
