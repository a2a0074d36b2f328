"""Beta-binomial fits against gpboost, from a frame to coefficients and standard errors."""

import warnings

import numpy as np
from harness import answer, cost, main, numeric, race

import logitlab as ll

PREDICTORS = [f"x{j}" for j in range(5)]
FIXED = "k ~ " + " + ".join(PREDICTORS)
TRIALS, PRECISION = 20, 8.0


def counts(rows, groups=0):
    """Five predictors, and perhaps unsorted groups whose effects have an SD of 0.8."""
    random, frame = np.random.default_rng(1), numeric(rows, len(PREDICTORS))
    eta = frame[PREDICTORS].to_numpy() @ np.linspace(-0.5, 0.5, len(PREDICTORS)) - 0.5
    if groups:
        frame["g"] = random.integers(0, groups, rows)
        eta += random.normal(0, 0.8, groups)[frame["g"]]
    mean = ll.inverse_logit(eta)
    share = random.beta(mean * PRECISION, (1 - mean) * PRECISION)
    return frame.assign(k=random.binomial(TRIALS, share), share=share)


def by_gpboost(frame):
    """With groups it needs a small starting variance."""
    import gpboost

    matrix = np.column_stack([np.ones(len(frame)), frame[PREDICTORS].to_numpy()])
    rows = {"group_data": frame["g"].to_numpy()} if "g" in frame else {"num_data": len(frame)}
    model = gpboost.GPModel(likelihood="beta_binomial", weights=np.full(len(frame), float(TRIALS)), **rows)
    start = {"init_cov_pars": np.array([0.1])} if "g" in frame else None
    model.fit(y=frame["k"].to_numpy() / TRIALS, X=matrix, params=start)
    return np.asarray(model.get_coef(std_err=True))


def ours(frame, formula=FIXED, **options):
    return answer(ll.fit(formula, frame, trials=TRIALS, family="betabinomial", **options))


def against_gpboost(name, frame, formula, **options):
    """gpboost stops its search sooner than we do, so its coefficients are checked to half a standard error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (coef, se), (their_coef, their_se) = ours(frame, formula, **options), by_gpboost(frame)
    assert (np.abs(their_coef - coef) < se / 2).all()
    np.testing.assert_allclose(their_se, se, rtol=0.05)
    race(name, lambda: ours(frame, formula, **options), {"gpboost": lambda: by_gpboost(frame)}, 5, None, budget=1.0)


def plain():
    against_gpboost("beta-binomial, 100,000 counts out of 20", counts(100_000), FIXED)


def grouped():
    against_gpboost("the same, 20,000 rows in 500 groups", counts(20_000, 500), f"{FIXED} + (1 | g)", method="laplace")


def growth():
    """Time should grow in proportion to the rows."""
    small, large = counts(100_000), counts(1_000_000)
    cost("beta-binomial, ten times the rows", lambda: ours(large), lambda: ours(small), 12, budget=0.5)
    small, large, formula = counts(20_000, 500), counts(200_000, 5000), f"{FIXED} + (1 | g)"
    cost(
        "the same with groups",
        lambda: ours(large, formula, method="laplace"),
        lambda: ours(small, formula, method="laplace"),
        12,
        budget=0.5,
    )


if __name__ == "__main__":
    main([plain, grouped, growth])
