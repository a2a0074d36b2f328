"""Likelihood fits with group terms against the fastest peers, from a frame to coefficients and standard errors."""

import time
import warnings
from functools import partial

import numpy as np
from harness import SHARED, alone, answer, cost, limit, main, numeric, peak_megabytes, race, shared, show
from plain import by_glmm, first_run

import logitlab as ll

PEATLAND = "dead ~ inverse_dbh + balrat + g + g_b + dw + (1 | stand)"
# Mothers' labels are unique, so this is (1 | comm/mom), which takes glmm eight times as long.
GUIMMUN = "immun ~ kid2p + mom25p + rural + pcInd81 + (1 | comm) + (1 | mom)"
FIXED = "y ~ x0 + x1 + x2 + x3"
# glmm stops its search sooner than we do.
AGREEMENT = 5e-3


def grouped(rows, slope=0.0, nested=False, in_order=False, **sizes):
    """Four predictors, and a normal effect for each grouping. The first grouping may have a slope on x0."""
    random = np.random.default_rng(1)
    codes, previous = {}, None
    for name, size in sizes.items():
        previous = previous % size if nested and previous is not None else random.integers(0, size, rows)
        codes[name] = np.sort(previous) if in_order else previous
    effects = sum(random.normal(0, 0.8, sizes[name])[code] for name, code in codes.items())
    if slope:
        first = next(iter(sizes))
        effects = effects + random.normal(0, slope, sizes[first])[codes[first]] * numeric(rows, 1)["x0"].to_numpy()
    return numeric(rows, 4, effects=effects).assign(**codes)


def peatland_trees():
    frame = shared("methods/data/peatland_sim.csv")
    return frame.assign(inverse_dbh=100 / frame["dbh_mm"])


def by_gpboost(frame, formula, groups, slope=None):
    import gpboost

    response, *columns = formula.replace("~", "+").partition("+ (")[0].replace(" ", "").split("+")
    matrix = np.column_stack([np.ones(len(frame)), frame[columns].to_numpy(float)])
    slopes = {"group_rand_coef_data": frame[[slope]].to_numpy(), "ind_effect_group_rand_coef": [1]} if slope else {}
    model = gpboost.GPModel(group_data=frame[groups].to_numpy(), likelihood="bernoulli_logit", **slopes)
    model.fit(y=frame[response].to_numpy(float), X=matrix)
    return np.asarray(model.get_coef(std_err=True))


def against_peers(name, frame, formula, groups, target, slope=None, method="laplace"):
    """gpboost has no correlated slopes and solves crossed models roughly, so only its coefficients are checked."""

    def ours(method=method):
        return answer(ll.fit(formula, frame, method=method))

    peers = {"glmm": lambda: by_glmm(frame, formula), "gpboost": lambda: by_gpboost(frame, formula, groups, slope)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        coef, se = ours("laplace")
        np.testing.assert_allclose(np.hstack(peers["glmm"]()), np.hstack([coef, se]), AGREEMENT, AGREEMENT / 10)
        assert (np.abs(peers["gpboost"]()[0] - coef) < se / 2).all()
    race(name, ours, peers, target, rtol=None, budget=0.5)


def peatland():
    frame = peatland_trees()
    against_peers("17,293 rows in 295 groups", frame, PEATLAND, ["stand"], 3)
    against_peers("the same by default quadrature, against their Laplace", frame, PEATLAND, ["stand"], 1, method=None)


def large():
    against_peers("500,000 rows in 10,000 groups", grouped(500_000, g=10_000), f"{FIXED} + (1 | g)", ["g"], 3)


def slope():
    frame = grouped(50_000, slope=0.5, g=500)
    against_peers("50,000 rows, 500 groups, a random slope", frame, f"{FIXED} + (1 + x0 | g)", ["g"], 3, slope="x0")


def nested():
    frame = shared("guimmun.csv")
    frame = frame.assign(**{name: (frame[name] == "Y").astype(int) for name in ("immun", "kid2p", "mom25p", "rural")})
    against_peers("guimmun, nested", frame, GUIMMUN, ["comm", "mom"], 2)


def crossed():
    frame = grouped(50_000, a=1000, b=100)
    against_peers("50,000 rows, 1,000 x 100 crossed", frame, f"{FIXED} + (1 | a) + (1 | b)", ["a", "b"], 2)


def small_groups():
    """The default where Laplace's is biased. `python tests/small_groups.py` measures its accuracy."""
    frame = shared("salamander.csv")
    limit("salamander.csv, crossed", lambda: ll.fit("Mate ~ 0 + Cross + (1 | Female) + (1 | Male)", frame), 1)
    nested = grouped(50_000, nested=True, a=5000, b=500, c=50)
    for name, rows, terms in (
        ("50,000 rows, 10,000 x 100 crossed", grouped(50_000, a=10_000, b=100), "(1 | a) + (1 | b)"),
        ("50,000 rows, 5,000 in 500 in 50 nested", nested, "(1 | a) + (1 | b) + (1 | c)"),
    ):
        default, laplace = (partial(ll.fit, f"{FIXED} + {terms}", rows, method=own) for own in (None, "laplace"))
        limit(name, default, 10, budget=0)
        limit("the same by Laplace", laplace, 10, budget=0)


def compiling():
    path = SHARED / "methods/data/peatland_sim.csv"
    first_run("first multilevel fit, compiling", 25, "fit", path, "dead ~ balrat + (1 | stand)")


def memory():
    alone(__file__, "_memory")


def _memory():
    frame = grouped(5_000_000, g=100_000)
    for method in ("laplace", "quadrature"):
        start = time.perf_counter()
        ll.fit(f"{FIXED} + (1 | g)", frame, method=method)
        took = f"{time.perf_counter() - start:.3g} s"
        show(f"5,000,000 rows in 100,000 groups, {method}", f"{peak_megabytes():.0f} MB", "under 2000 MB", took)


def growth():
    for terms, sizes in (("(1 | g)", {"g": 1000}), ("(1 + x0 | g)", {"g": 500}), ("(1 | g) + (1 | b)", {"g": 1000})):
        small, big = (grouped(50_000 * k, slope=0.5, g=sizes["g"] * k, b=100) for k in (1, 10))
        fits = [
            lambda rows=rows, terms=terms: ll.fit(f"{FIXED} + {terms}", rows, method="laplace") for rows in (big, small)
        ]
        cost(f"ten times the rows and groups, {terms}", *fits, 15, budget=0.5)


def shapes():
    """Structures that the kernels were not tuned to, each by its default method."""
    three = "(1 | a) + (1 | b) + (1 | c)"
    for name, frame, terms in (
        ("500,000 rows in 8 groups", grouped(500_000, g=8), "(1 | g)"),
        ("50,000 rows, 500 groups, a fixed factor of 100 levels", grouped(50_000, g=500, f=100), "factor(f) + (1 | g)"),
        ("200,000 rows in 50,000 groups", grouped(200_000, g=50_000), "(1 | g)"),
        ("50,000 rows, 500 groups with slopes", grouped(50_000, slope=0.5, g=500), "(1 + x0 | g)"),
        ("100,000 rows, 10,000 in 500 nested", grouped(100_000, nested=True, a=10_000, b=500), "(1 | a) + (1 | b)"),
        ("200,000 rows, three nested factors", grouped(200_000, nested=True, a=20_000, b=2000, c=100), three),
        ("100,000 rows, 5,000 x 1,000 crossed", grouped(100_000, a=5000, b=1000), "(1 | a) + (1 | b)"),
    ):
        limit(name, lambda frame=frame, terms=terms: ll.fit(f"{FIXED} + {terms}", frame), 10, budget=0)
    frame = grouped(400_000, a=40_000, b=20_000)

    def refused():
        try:
            ll.fit(f"{FIXED} + (1 | a) + (1 | b)", frame)
        except ll.NotApplicableError:
            return
        raise AssertionError("This fit is past the limit.")

    limit("refusing 40,000 x 20,000 crossed", refused, 2, budget=0)


def limits():
    frame = peatland_trees()

    def fit():
        return ll.fit(PEATLAND, frame)

    cost("a fit with profile limits of its SD, in fits", lambda: fit().variance_components, fit, 4, budget=0.5)


if __name__ == "__main__":
    main([peatland, large, slope, nested, crossed, small_groups, compiling, memory, _memory, growth, shapes, limits])
