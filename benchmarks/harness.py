"""Timing, memory and reporting for the benchmarks."""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import logitlab as ll

SHARED = Path(__file__).resolve().parents[2] / "shared"


def seconds(call, budget=2.0, least=3):
    """The best time of a call, once warm, over as many runs as the budget allows."""
    call()
    times = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def show(name, figure, target="", detail=""):
    print(f"{name:<58} {figure:>10}  {target:<14} {detail}", flush=True)


def race(name, ours, peers, target, rtol=1e-4, budget=2.0):
    """Print the fastest peer's time over ours, after checking that all give the same answer."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for peer in peers.values():
            if rtol:
                np.testing.assert_allclose(np.hstack(ours()), np.hstack(peer()), rtol=rtol, atol=rtol / 10)
        own, theirs = seconds(ours, budget), {label: seconds(peer, budget) for label, peer in peers.items()}
    times = ", ".join(f"{label} {1e3 * time:.4g} ms" for label, time in {"ours": own, **theirs}.items())
    show(name, f"{min(theirs.values()) / own:.2f}x", f"at least {target}x", times)


def cost(name, call, unit, most, budget=2.0):
    """Print a call's time in multiples of another's."""
    own, one = seconds(call, budget), seconds(unit, budget)
    show(name, f"{own / one:.2f}x", f"at most {most}x", f"{1e3 * own:.4g} ms against {1e3 * one:.4g} ms")


def limit(name, call, most, budget=2.0):
    show(name, f"{seconds(call, budget, least=1):.3g} s", f"under {most} s")


def command(*words, **options):
    """A call that runs `logitlab` as a process of its own."""
    line = [Path(sys.executable).with_name("logitlab"), *map(str, words)]
    return lambda: subprocess.run(line, check=True, capture_output=True, **options)


def peak_megabytes(restart=False):
    """The most memory that this process has held. On Linux, `restart` measures afresh from now."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    if restart:
        Path("/proc/self/clear_refs").write_text("5")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1e3


def alone(script, part):
    """Run one part of a benchmark in a fresh process, so that its peak memory is its own."""
    subprocess.run([sys.executable, script, part], check=True)


def main(parts):
    """Run the parts named on the command line, or all whose names are not private."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or [name for name in by_name if not name.startswith("_")]:
        by_name[name]()


def shared(name):
    path = SHARED / (name if "/" in name else f"data/{name}")
    if not path.exists():
        sys.exit(f"This benchmark needs ../shared/{path.relative_to(SHARED)}.")
    return ll.read_table(path)


def numeric(rows, columns, seed=0, effects=0.0, intercept=-0.5):
    """Standard normal predictors x0, x1, ... and a 0/1 response y."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{j}": random.normal(size=rows) for j in range(columns)})
    eta = intercept + effects + frame.to_numpy() @ np.linspace(-1, 1, columns) / np.sqrt(columns)
    return frame.assign(y=random.binomial(1, ll.inverse_logit(eta)))


def answer(fit):
    return fit.coef, fit.se


FOREST = "mort_bin ~ Defnorm + live_bah + I(live_bah^2) + Defz0 + Defnorm:live_bah"


def forest_matrix(frame):
    deficit, area = frame["Defnorm"].to_numpy(), frame["live_bah"].to_numpy()
    return np.array([np.ones(len(frame)), deficit, area, area**2, frame["Defz0"].to_numpy(), deficit * area]).T
